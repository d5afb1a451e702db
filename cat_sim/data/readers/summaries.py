"""Rows of totals and averages, which people add at the top or the foot of a table."""

import re
from collections.abc import Container
from itertools import takewhile

import numpy as np

from cat_sim.data.readers import names
from cat_sim.data.readers.table import Table
from cat_sim.errors import InputError, note

_LABEL = re.compile(
    r"((class|grand|item) )?(totals?|sum|average|mean|median)( score| correct)?"
    r"|(max\.?|maximum) (points|marks?|score)|maximum|points possible|out of|(%|percent) correct"
    r"|answer key"
)
_ALSO_IDS = ("sum", "average", "mean", "median", "maximum")
"""Items of a test in statistics, and surnames."""
_FIGURE = re.compile(r"[-+0-9.,eE %\N{MINUS SIGN}]*")


def without_summaries(table: Table, keep_key: bool = False) -> Table:
    if table.keys[0] in names.CONCEPT:  # Mean and Sum are topics too.
        return table
    rows = range(len(table))
    ends = (takewhile(lambda row: _label(table, row), end) for end in (rows, reversed(rows)))
    labels = {row: _label(table, row) for end in ends for row in end}
    if keep_key:
        labels = {row: text for row, text in labels.items() if "key" not in str(text).casefold()}
    # A label that comes twice is someone's id.
    if not len(labels) == len(set(labels.values())) < len(table):
        return table
    keep = np.ones(len(table), bool)
    for row, label in sorted(labels.items()):
        note(f"{table.source}: row {table.rows[row]}, {label!r}, is left out as a summary.")
        keep[row] = False
    return table.where(keep)


def without_averages(table: Table, questions: Container[int]) -> Table:
    """A quiz export ends in rows with only a label and a grade, where others have a student."""
    which, texts = table.distinct(0)
    average = np.array([bool(re.match(r"(?i)(overall|group) average", t)) for t in texts])[which]
    details = np.sum([table.filled(at) & (at not in questions) for at in range(len(table.keys))], 0)
    foot = np.logical_and.accumulate(details[::-1] <= 2)[::-1]
    if not foot.all() and details[~foot].min() > 3:
        average |= foot
    if average.all():
        raise InputError(f"{table.source} has averages but no attempts. Export it again.")
    return table.where(~average)


def _label(table: Table, row: int) -> str | None:
    """The word that starts a summary, in which all else is figures."""
    cells = filter(None, (column[row].as_py() for column in table.columns))
    label = next(cells)
    if not _LABEL.fullmatch(label.casefold().rstrip(":")):
        return None
    figures = set(cells)
    an_id = label.casefold() in _ALSO_IDS and figures <= {"0", "1"}
    return label if all(map(_FIGURE.fullmatch, figures)) and not an_id else None
