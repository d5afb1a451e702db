"""One sheet of a spreadsheet."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from cat_sim.data.readers import limits
from cat_sim.data.readers.frames import text_column, text_of
from cat_sim.data.readers.headers import HEAD_ROWS, first_row
from cat_sim.data.readers.names import key_of
from cat_sim.data.readers.sequences import lines_table
from cat_sim.data.readers.table import Table
from cat_sim.errors import InputError, listing, note, suggestion

SHEET_OPTIONS = {"responses": "sheet", "qmatrix": "qmatrix_sheet", "bank": "bank_sheet"}

_COLUMN = re.compile(rb'c r="([A-Z]{1,3})')
_ROW = re.compile(rb'row r="([0-9]{1,9})')


def workbook_table(path: Path, role: str, chosen: str | None, header: bool | None) -> Table:
    """The `chosen` sheet, the one that is named after its `role`, or else the only table."""
    from python_calamine import CalamineWorkbook

    if zipfile.is_zipfile(path):
        _check_cells(path)
    option = SHEET_OPTIONS.get(role)
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        wanted = key_of(role if chosen is None else chosen)
        named = [name for name in book.sheet_names if key_of(name) == wanted]
        named = [chosen] if chosen in named else named
        if chosen is not None and not named:
            raise InputError(
                f"{path} has no sheet '{chosen}', which `{option}` names. "
                f"{suggestion(chosen, book.sheet_names)}",
                option=option,
            )
        sheets = [book.get_sheet_by_name(name) for name in named or book.sheet_names]
        tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1]
        if len(tables) > 1:
            raise InputError(
                f"{path} has tables on the sheets {listing(repr(table.name) for table in tables)}. "
                + (f"Choose one with `{option}`." if option else f"Call the right one '{role}'."),
                option=option,
            )
        sheet = tables[0] if tables else max(sheets, key=lambda sheet: sheet.height)
        grid = sheet.to_python(skip_empty_area=False)
    source, rows = f"{path}, sheet '{sheet.name}'", ([*map(text_of, row)] for row in grid)
    return (role == "responses" and lines_table(rows, source)) or _table(grid, source, header)


def _table(grid: list[list[Any]], source: str, header: bool | None) -> Table:
    head = [[text_of(cell) for cell in row] for row in grid[:HEAD_ROWS]] or [[]]
    at, headed = first_row(head, source, header)
    body = grid[at + headed :]
    columns = (text_column(row[column] for row in body) for column in range(len(head[at])))
    return Table.of(
        source, head[at], columns, np.arange(len(body)) + at + headed + 1, at + headed, headed
    )


def _check_cells(path: Path) -> None:
    """A sheet is read as a full grid, so one cell in its far corner would fill the memory."""
    errors = 0
    with path.open("rb") as packed, zipfile.ZipFile(packed) as archive:
        unpacking = limits.Unpacking(str(path), packed)
        for entry in archive.infolist():
            rows = columns = 0
            with archive.open(entry) as member:
                for piece in unpacking.pieces(member):
                    rows = max([rows, *map(int, _ROW.findall(piece))])
                    columns = max([columns, *map(_column_number, set(_COLUMN.findall(piece)))])
                    errors += piece.count(b' t="e"') if "worksheets" in entry.filename else 0
            cure = "Delete the rows and columns outside the table, or save it as CSV."
            limits.check(str(path), rows * columns, limits.MAX_SHEET_CELLS, "cells", cure)
    if errors:
        note(f"{path}: cells that show an error, such as #REF!, are read as empty: {errors:,}.")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
