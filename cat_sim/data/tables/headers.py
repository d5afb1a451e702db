"""Which of a file's first rows is its header, and whether it has one at all."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from cat_sim.data.numerals import code_of, number_in
from cat_sim.data.tables import names
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, note

HEAD_ROWS = 200
"""How many rows are looked at to find the header."""

_Rows = Sequence[Sequence[str]]


def first_row(head: _Rows, source: str, header: bool | None) -> tuple[int, bool]:
    """Where the table starts, and whether that row is a header. `header` is the user's word."""
    at = _header_position(head)
    rows = [[cell.strip() for cell in row[:100]] for row in head[at:] if any(row)]
    if not rows or header:
        return at, True
    columns = [{row[n] for row in rows[1:] if n < len(row)} for n in range(len(rows[0]))]
    # One option serves several files, so a header that is plainly there stays one.
    if _is_named(rows[0], columns):
        return at, True
    if header is False:
        return next(n for n, row in enumerate(head) if any(row)), False
    if _is_data(rows[0], columns):
        raise InputError(
            f"{source}, row {at + 1}: this row looks like data, so add a header above it, or set "
            "`header: false`. If it is the header, set `header: true`.",
            option="header",
        )
    return at, True


def _header_position(head: _Rows) -> int:
    """A title fills few of the table's columns."""
    filled = [[at for at, cell in enumerate(row) if cell.strip()] for row in head]
    first_column = min((cells[0] for cells in filled if cells), default=0)
    # Row names have an empty cell above them.
    reach = [len(cells) + (cells[0] == first_column + 1) if cells else 0 for cells in filled]
    most = max(reach, default=0)
    full = [at for at, count in enumerate(reach) if count > 2 / 3 * most]
    for at in full[:10]:
        # Below Qualtrics' header come the questions' texts, which may look more like one.
        if "responseid" in map(names.slugify, head[at][:100]):
            return at
        if len(names.KNOWN.intersection(map(names.slugify, head[at][:100]))) >= 2:
            return at
    for at in full[:10]:
        if names.slugify(head[at][filled[at][0]]) in names.LEADING:
            return at
        if any(cell.strip() in ("0", "1") for cell in head[at]):
            break
    return full[0] if full else 0


def _is_named(row: list[str], columns: list[set[str]]) -> bool:
    """Whether it has usual names, or a word above each column of numbers."""
    above = [top for top, cells in zip(row, columns, strict=True) if top and _numbers(cells)]
    words = [top for top in above if code_of(top) not in names.MISSING and number_in(top) is None]
    usual = names.LEADING.intersection(map(names.slugify, row))
    return bool(usual) or 0 < len(words) == len(above)


def _numbers(cells: set[str]) -> bool:
    valued = [cell for cell in cells if code_of(cell) not in names.MISSING]
    return bool(valued) and all(number_in(cell) is not None for cell in valued)


def _is_data(row: list[str], columns: list[set[str]]) -> bool:
    numbers = [number for cell in row if (number := number_in(cell)) is not None]
    first = int(len(numbers) < 3 or numbers[0] != 0)
    counted = len(numbers) > 1 and numbers == list(range(first, first + len(numbers)))
    if counted or not row[0] or not numbers:
        return False
    again = sum(
        code_of(top) in map(code_of, cells) for top, cells in zip(row, columns, strict=True)
    )
    return again > len(row) / 2 or (
        len(numbers) == len(row) > 1 and (numbers[-1] in (0, 1) or min(numbers) < 0)
    )


_LABEL = re.compile(
    r"((class|grand|item) )?(totals?|sum|average|mean|median)( score| correct)?"
    r"|(max\.?|maximum) (points|marks?|score)|maximum|points possible|out of|(%|percent) correct"
    r"|answer key"
)
_ALSO_IDS = ("sum", "average", "mean", "median", "maximum")
"""Items of a test in statistics, and surnames."""
_FIGURE = re.compile(r"[-+0-9.,eE %\N{MINUS SIGN}]*")


def without_summaries(table: Table, keep_key: bool = False) -> Table:
    if table.slugs[0] in names.CONCEPT:  # Mean and Sum are topics too.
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


def _label(table: Table, row: int) -> str | None:
    """The word that starts a summary, in which all else is figures."""
    cells = filter(None, (column[row].as_py() for column in table.columns))
    label = next(cells)
    if not _LABEL.fullmatch(label.casefold().rstrip(":")):
        return None
    figures = set(cells)
    an_id = label.casefold() in _ALSO_IDS and figures <= {"0", "1"}
    return label if all(map(_FIGURE.fullmatch, figures)) and not an_id else None
