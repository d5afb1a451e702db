"""Which of a file's first rows is its header, and whether it has one at all."""

from collections.abc import Sequence

from cat_sim.data.readers import names
from cat_sim.data.readers.options import code_of, number_in
from cat_sim.errors import InputError

HEAD_ROWS = 200
"""How many rows are looked at to find the header."""

Rows = Sequence[Sequence[str]]


def first_row(head: Rows, source: str, header: bool | None) -> tuple[int, bool]:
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


def _header_position(head: Rows) -> int:
    """A title fills few of the table's columns."""
    filled = [[at for at, cell in enumerate(row) if cell.strip()] for row in head]
    first_column = min((cells[0] for cells in filled if cells), default=0)
    # Row names have an empty cell above them.
    reach = [len(cells) + (cells[0] == first_column + 1) if cells else 0 for cells in filled]
    most = max(reach, default=0)
    full = [at for at, count in enumerate(reach) if count > 2 / 3 * most]
    for at in full[:10]:
        # Below Qualtrics' header come the questions' texts, which may look more like one.
        if "responseid" in map(names.key_of, head[at][:100]):
            return at
        if len(names.KNOWN.intersection(map(names.key_of, head[at][:100]))) >= 2:
            return at
    for at in full[:10]:
        if names.key_of(head[at][filled[at][0]]) in names.LEADING:
            return at
        if any(cell.strip() in ("0", "1") for cell in head[at]):
            break
    return full[0] if full else 0


def _is_named(row: list[str], columns: list[set[str]]) -> bool:
    """Whether it has usual names, or a word above each column of numbers."""
    above = [top for top, cells in zip(row, columns, strict=True) if top and _numbers(cells)]
    words = [top for top in above if code_of(top) not in names.MISSING and number_in(top) is None]
    usual = names.LEADING.intersection(map(names.key_of, row))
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
