"""From a path or a DataFrame to a table. A file's first bytes tell its format, not its name."""

import gzip
import json
import re
import zipfile
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cat_sim.data.read_options import ReadOptions, TableOptions
from cat_sim.data.tables import limits, roles
from cat_sim.data.tables.delimited import decode_text, delimited_table
from cat_sim.data.tables.headers import HEAD_ROWS, first_row, without_summaries
from cat_sim.data.tables.names import slugify
from cat_sim.data.tables.sequences import lines_table, pairs_table, rows_in
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, listing, note, suggestion

Source: TypeAlias = str | Path | pd.DataFrame

_JSON = re.compile(rb'((#|//|```).*\n)?\s*(\[\s*)?\{\s*"')
_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    b"PK\x03\x04": "a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"PAR1\x15": "Parquet",
    b"$FL2": "SPSS",
    b"$FL3": "SPSS",
}


def read_table(source: Source, role: str, options: TableOptions) -> Table:
    """`role` is what the table holds, and the name of its sheet in a workbook that has several."""
    keyed = isinstance(options, ReadOptions) and options.key is not None
    table = without_summaries(_whole_table(source, role, options), keep_key=keyed)
    roles.opened(table.source, table.header)
    return table


def _whole_table(source: Source, role: str, options: TableOptions) -> Table:
    # Any other table is known by its header alone.
    header = options.header if role in SHEET_OPTIONS else True
    if isinstance(source, pd.DataFrame):
        return frame_table(source, f"the DataFrame `{role}`", header)
    path = Path(source)
    kind = _format(path)
    try:
        if kind == "a workbook":
            sheet = getattr(options, SHEET_OPTIONS.get(role, ""), None)
            return workbook_table(path, role, sheet, header)
        if kind in ("text", "gzip"):
            read = _gunzipped if kind == "gzip" else Path.read_bytes
            # In one expression, so that no more than two copies of a large file exist at once.
            utf8 = decode_text(read(path), str(path), options.encoding).encode()
            if _JSON.match(utf8):
                return frame_table(_json(utf8, str(path)), str(path))
            if role == "responses" and utf8.startswith(b"[["):
                return pairs_table(utf8, str(path))
            if role == "responses" and (students := lines_table(rows_in(utf8), str(path))):
                return students
            return delimited_table(utf8, str(path), header)
        return frame_table(_parquet(path) if kind == "Parquet" else _spss(path), str(path))
    except (InputError, MemoryError):
        raise
    except Exception as error:
        # Each library has errors of its own for a damaged file.
        raise InputError(
            f"{path} cannot be read as {kind} ({error}). It may be damaged, cut off or locked "
            "with a password. Save it again, or as CSV."
        ) from error


def check_file(path: Path) -> None:
    """Refuse what is not a readable file within the limit, before any of it is read."""
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise InputError(f"{path} is not a file. Name the file that holds the table.")
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    limits.check(str(path), size, limits.MAX_BYTES, "bytes", "Keep only the columns in use.")


def _format(path: Path) -> str:
    check_file(path)
    with path.open("rb") as file:
        start = file.read(8)
    return next((kind for mark, kind in _SIGNATURES.items() if start.startswith(mark)), "text")


def _gunzipped(path: Path) -> bytes:
    with path.open("rb") as packed, gzip.open(packed) as file:
        # Measured first, so that a file above the limit never fills the memory.
        deque(limits.Unpacking(str(path), packed).pieces(file), maxlen=0)
        file.seek(0)
        return file.read()


def _json(utf8: bytes, source: str) -> pd.DataFrame:
    """A list of objects, or one on each line. Numbers stay as they were written."""
    listed = utf8.lstrip().startswith(b"[")
    records = []
    for line, text in enumerate([utf8] if listed else utf8.splitlines()):
        try:
            records += [json.loads(text, parse_float=str, parse_int=str)] if text.strip() else []
        except json.JSONDecodeError as error:
            raise InputError(
                f"{source}, line {line + error.lineno}: this is JSON, but not a whole record "
                f"({error.msg}). Give one object on each line, or a list of objects."
            ) from error
    return pd.json_normalize(records[0] if listed else records)


def _parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    about = parquet.read_metadata(path)
    limits.check_shape(str(path), about.num_rows, about.num_columns)
    size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    limits.check(str(path), size, limits.MAX_BYTES, "bytes unpacked", "Keep fewer columns.")
    return pd.read_parquet(path, dtype_backend="pyarrow")


def _spss(path: Path) -> pd.DataFrame:
    try:
        import pyreadstat
    except ImportError as error:
        raise InputError(
            f"{path} is an SPSS file, which needs the extra `spss`. Install cat-sim with it, as "
            "in: pip install '.[spss]'"
        ) from error
    _, about = pyreadstat.read_sav(path, metadataonly=True)
    limits.check_shape(str(path), about.number_rows or 0, about.number_columns or 0)
    return pyreadstat.read_sav(path)[0]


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
        wanted = slugify(role if chosen is None else chosen)
        named = [name for name in book.sheet_names if slugify(name) == wanted]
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
    return (role == "responses" and lines_table(rows, source)) or _grid_table(grid, source, header)


def _grid_table(grid: list[list[Any]], source: str, header: bool | None) -> Table:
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


_WHOLE_BELOW = 2.0**63


def frame_table(frame: pd.DataFrame, source: str, has_header: bool | None = None) -> Table:
    """Rows are numbered from 1. An index that does more than count them is the first column."""
    limits.check_shape(source, *frame.shape)
    index = frame.index
    header, columns = list(frame.columns), [column for _, column in frame.items()]
    if any(index.names) or not index.equals(pd.RangeIndex(len(index))):
        levels = [at for at, name in enumerate(index.names) if name not in header]
        header = [index.names[at] for at in levels] + header
        columns = [index.get_level_values(at).to_series() for at in levels] + columns
    rows = np.arange(1, len(frame) + 1, dtype=np.int32)
    headed = has_header is not False or any(isinstance(name, str) for name in header)
    return Table.of(source, [*map(text_of, header)], map(_texts, columns), rows, 0, headed)


def text_of(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, np.ndarray):
        return str(cell.tolist())
    if pd.isna(cell) is True:
        return ""
    whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < _WHOLE_BELOW
    return str(int(cell) if whole else cell)


def text_column(cells: Iterable[Any]) -> pa.ChunkedArray:
    return pa.chunked_array([[text_of(cell) for cell in cells]], pa.string())


def _texts(column: pd.Series) -> pa.ChunkedArray:
    """`text_column`, at Arrow's speed where the cells are of one type."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    try:
        cells = pa.table([pa.array(column, from_pandas=True)], ["cells"])["cells"]
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        texts = cells.cast(pa.string())
        if pa.types.is_floating(cells.type):
            whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), _WHOLE_BELOW))
            texts = pc.if_else(whole, cells.cast(pa.int64(), safe=False).cast(pa.string()), texts)
    except (pa.ArrowException, OverflowError):
        return text_column(column)
    return texts.fill_null("")
