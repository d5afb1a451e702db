"""Where a file's data starts and ends: below any title and header, and without rows of totals."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from cat_sim.data.numerals import code_of, number_in
from cat_sim.data.tables import names
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError

HEAD_ROWS = 200
"""How many rows are looked at to tell a file's form."""

_FAMILIAR = frozenset((*names.STUDENT, *names.ITEM, *names.CORRECT, *names.CONCEPT))
_LEADING = frozenset((*names.ID_OR_NAME, *names.ITEM, *names.SECONDS, *names.ORDER, "time"))
"""What a header often starts with, and a row of data does not."""

_SUMMARY = re.compile(
    r"((class|grand|item) )?(totals?|sum|average|mean|median)( score| correct)?"
    r"|(max\.?|maximum) (points|marks?|score)|maximum|points possible|out of|(%|percent) correct"
    r"|answer key"
)
_MAY_BE_IDS = ("sum", "average", "mean", "median", "maximum")
"""These are also surnames, and items of a test in statistics."""
_FIGURE = re.compile(r"[-+0-9.,eE %\N{MINUS SIGN}]*")


def find_header(head: Sequence[list[str]], source: str, header: bool | None) -> tuple[int, bool]:
    """Return the row at which the table starts, and whether it is a header.

    `head` holds the file's first rows, and `header` is the user's option.
    """
    at = _skip_titles(head)
    rows = [[cell.strip() for cell in row[:100]] for row in head[at:] if any(row)]
    if not rows or header:
        return at, True
    columns = [{row[n] for row in rows[1:] if n < len(row)} for n in range(len(rows[0]))]
    # One option serves several files, so a header that is plainly there stays one.
    if _looks_like_header(rows[0], columns):
        return at, True
    if header is False:
        return next(n for n, row in enumerate(head) if any(row)), False
    if _looks_like_data(rows[0], columns):
        raise InputError(
            f"{source}, row {at + 1}: this row looks like data, so add a header above it, or set "
            "`header: false`. If it is the header, set `header: true`.",
            option="header",
        )
    return at, True


def drop_summary_rows(table: Table, keep_key: bool = False) -> Table:
    """Leave out the rows of totals and averages that people add at the top or the foot."""
    if table.slugs[0] in names.CONCEPT:  # Mean and Sum are topics too.
        return table
    rows = range(len(table))
    ends = (takewhile(lambda row: _summary_label(table, row), end) for end in (rows, rows[::-1]))
    labels = {row: _summary_label(table, row) for end in ends for row in end}
    if keep_key:
        labels = {row: text for row, text in labels.items() if "key" not in text.casefold()}
    # A label that comes twice is someone's id.
    if not len(labels) == len(set(labels.values())) < len(table):
        return table
    keep = np.ones(len(table), bool)
    for row, label in sorted(labels.items()):
        table.note(f"row {table.rows[row]}, {label!r}, is left out as a summary.")
        keep[row] = False
    return table.where(keep)


def _skip_titles(head: Sequence[list[str]]) -> int:
    """Find the table's first row. A title above it fills few of the table's columns."""
    filled = [[at for at, cell in enumerate(row) if cell.strip()] for row in head]
    first_column = min((cells[0] for cells in filled if cells), default=0)
    # The empty cell above row names counts as filled.
    widths = [len(cells) + (cells[0] == first_column + 1) if cells else 0 for cells in filled]
    widest = max(widths, default=0)
    full = [at for at, width in enumerate(widths) if width > 2 / 3 * widest][:10]
    for at in full:
        slugs = set(map(names.slugify, head[at][:100]))
        # Below Qualtrics' header come the questions' texts, which may look more like one.
        if "responseid" in slugs or len(slugs & _FAMILIAR) >= 2:
            return at
    for at in full:
        if names.slugify(head[at][filled[at][0]]) in _LEADING:
            return at
        if any(cell.strip() in ("0", "1") for cell in head[at]):
            break
    return full[0] if full else 0


def _looks_like_header(row: list[str], columns: list[set[str]]) -> bool:
    """Tell whether a row has a usual name, or a word above each column of numbers."""
    above = [top for top, cells in zip(row, columns, strict=True) if top and _are_numbers(cells)]
    words = [top for top in above if code_of(top) not in names.MISSING and number_in(top) is None]
    return not _LEADING.isdisjoint(map(names.slugify, row)) or 0 < len(words) == len(above)


def _are_numbers(cells: set[str]) -> bool:
    values = [cell for cell in cells if code_of(cell) not in names.MISSING]
    return bool(values) and all(number_in(cell) is not None for cell in values)


def _looks_like_data(row: list[str], columns: list[set[str]]) -> bool:
    """Tell whether a row is like the rows below or like scores, and does not count the columns."""
    numbers = [number for cell in row if (number := number_in(cell)) is not None]
    first = int(len(numbers) < 3 or numbers[0] != 0)
    counts_columns = len(numbers) > 1 and numbers == list(range(first, first + len(numbers)))
    if counts_columns or not row[0] or not numbers:
        return False
    pairs = zip(row, columns, strict=True)
    if sum(code_of(top) in map(code_of, cells) for top, cells in pairs) > len(row) / 2:
        return True
    return len(numbers) == len(row) > 1 and (numbers[-1] in (0, 1) or min(numbers) < 0)


def _summary_label(table: Table, row: int) -> str:
    """Return the word, such as Total, that starts a row of figures. Return '' for any other row."""
    cells = filter(None, (column[row].as_py() for column in table.columns))
    label = next(cells)
    if not _SUMMARY.fullmatch(label.casefold().rstrip(":")):
        return ""
    figures = set(cells)
    is_id = label.casefold() in _MAY_BE_IDS and figures <= {"0", "1"}
    return label if all(map(_FIGURE.fullmatch, figures)) and not is_id else ""
