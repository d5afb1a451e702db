"""From a path or a DataFrame to a `Table`. A file's first bytes tell its format, not its name."""

import gzip
import json
import re
import zipfile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cat_sim.data.read_options import ReadOptions, TableOptions
from cat_sim.data.tables import limits, roles
from cat_sim.data.tables.delimited import decode_text, read_delimited
from cat_sim.data.tables.headers import HEAD_ROWS, drop_summary_rows, find_header
from cat_sim.data.tables.names import slugify
from cat_sim.data.tables.sequences import read_line_blocks, read_pair_lines, split_lines
from cat_sim.data.tables.table import Table, text_column
from cat_sim.errors import InputError, listing, note, suggestion

Source: TypeAlias = str | Path | pd.DataFrame

_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    b"PK\x03\x04": "a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"PAR1\x15": "Parquet",
    b"$FL2": "SPSS",
    b"$FL3": "SPSS",
}
_JSON = re.compile(rb'((#|//|```).*\n)?\s*(\[\s*)?\{\s*"')
_SHEET_OPTIONS = {"responses": "sheet", "qmatrix": "qmatrix_sheet", "bank": "bank_sheet"}
_XLSX_COLUMN = re.compile(rb'c r="([A-Z]{1,3})')
_XLSX_ROW = re.compile(rb'row r="([0-9]{1,9})')
_LARGEST_INTEGER = 2.0**63


def read_table(source: Source, content: str, options: TableOptions) -> Table:
    """Read a table. Its `content`, such as `qmatrix`, is also the usual name of its sheet."""
    # The other tables cannot do without a header, so that option is not meant for them.
    header = options.header if content in _SHEET_OPTIONS else True
    if isinstance(source, pd.DataFrame):
        table = _from_frame(source, f"the DataFrame `{content}`", header)
    else:
        table = _read_file(Path(source), content, options, header)
    has_key = isinstance(options, ReadOptions) and options.key is not None
    table = drop_summary_rows(table, keep_key=has_key)
    roles.record_columns(table.source, table.header)
    return table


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


def _read_file(path: Path, content: str, options: TableOptions, header: bool | None) -> Table:
    check_file(path)
    with path.open("rb") as file:
        start = file.read(8)
    kind = next((kind for mark, kind in _SIGNATURES.items() if start.startswith(mark)), "text")
    try:
        if kind == "a workbook":
            return _read_workbook(path, content, options, header)
        if kind in ("Parquet", "SPSS"):
            frame = _read_spss(path) if kind == "SPSS" else _read_parquet(path)
            return _from_frame(frame, str(path))
        read = _gunzip if kind == "gzip" else Path.read_bytes
        # This is one expression, so that no more than two copies of a large file exist at once.
        utf8 = decode_text(read(path), str(path), options.encoding).encode()
        return _read_text(utf8, str(path), content, header)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise InputError(
            f"{path} cannot be read as {kind} ({error}). It may be damaged, cut off or locked "
            "with a password. Save it again, or as CSV."
        ) from error


def _gunzip(path: Path) -> bytes:
    with path.open("rb") as packed, gzip.open(packed) as file:
        return b"".join(limits.Unpacking(str(path), packed).pieces(file))


def _read_text(utf8: bytes, source: str, content: str, header: bool | None) -> Table:
    if _JSON.match(utf8):
        return _from_frame(_read_json(utf8, source), source)
    if content == "responses" and utf8.startswith(b"[["):
        return read_pair_lines(utf8, source)
    if content == "responses" and (table := read_line_blocks(split_lines(utf8), source)):
        return table
    return read_delimited(utf8, source, header)


def _read_json(utf8: bytes, source: str) -> pd.DataFrame:
    """Read a list of objects, or one object on each line. Numbers stay as they were written."""
    is_list = utf8.lstrip().startswith(b"[")
    records = []
    for line, text in enumerate([utf8] if is_list else utf8.splitlines()):
        try:
            records += [json.loads(text, parse_float=str, parse_int=str)] if text.strip() else []
        except json.JSONDecodeError as error:
            raise InputError(
                f"{source}, line {line + error.lineno}: this is JSON, but not a whole record "
                f"({error.msg}). Give one object on each line, or a list of objects."
            ) from error
    return pd.json_normalize(records[0] if is_list else records)


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    about = parquet.read_metadata(path)
    limits.check_shape(str(path), about.num_rows, about.num_columns)
    size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    limits.check(str(path), size, limits.MAX_BYTES, "bytes unpacked", "Keep fewer columns.")
    return pd.read_parquet(path, dtype_backend="pyarrow")


def _read_spss(path: Path) -> pd.DataFrame:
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


def _read_workbook(path: Path, content: str, options: TableOptions, header: bool | None) -> Table:
    if zipfile.is_zipfile(path):
        _check_xlsx(path)
    name, grid = _read_sheet(path, content, options)
    source, rows = f"{path}, sheet '{name}'", ([*map(_text_of, row)] for row in grid)
    if content == "responses" and (table := read_line_blocks(rows, source)):
        return table
    head = [[*map(_text_of, row)] for row in grid[:HEAD_ROWS]] or [[]]
    at, headed = find_header(head, source, header)
    above = at + headed
    body = grid[above:]
    columns = (text_column(_text_of(row[n]) for row in body) for n in range(len(head[at])))
    return Table.of(source, head[at], columns, np.arange(len(body)) + above + 1, above, headed)


def _read_sheet(path: Path, content: str, options: TableOptions) -> tuple[str, list[list[Any]]]:
    """Read the sheet that the user chose, the one named after its content, or the only table."""
    from python_calamine import CalamineWorkbook

    option = _SHEET_OPTIONS.get(content)
    chosen = getattr(options, option or "", None)
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        wanted = slugify(content if chosen is None else chosen)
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
            found = listing(repr(sheet.name) for sheet in tables)
            advice = f"Choose one with `{option}`" if option else f"Call the right one '{content}'"
            raise InputError(f"{path} has tables on the sheets {found}. {advice}.", option=option)
        sheet = tables[0] if tables else max(sheets, key=lambda sheet: sheet.height)
        return sheet.name, sheet.to_python(skip_empty_area=False)


def _check_xlsx(path: Path) -> None:
    """Refuse a sheet that is too large to read as a full grid, up to its farthest cell."""
    errors = 0
    with path.open("rb") as packed, zipfile.ZipFile(packed) as archive:
        unpacking = limits.Unpacking(str(path), packed)
        for entry in archive.infolist():
            rows = columns = 0
            with archive.open(entry) as member:
                for piece in unpacking.pieces(member):
                    letters = set(_XLSX_COLUMN.findall(piece))
                    rows = max([rows, *map(int, _XLSX_ROW.findall(piece))])
                    columns = max([columns, *map(_column_number, letters)])
                    errors += piece.count(b' t="e"') if "worksheets" in entry.filename else 0
            advice = "Delete the rows and columns outside the table, or save it as CSV."
            limits.check(str(path), rows * columns, limits.MAX_SHEET_CELLS, "cells", advice)
    if errors:
        note(f"{path}: cells that show an error, such as #REF!, are read as empty: {errors:,}.")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _from_frame(frame: pd.DataFrame, source: str, has_header: bool | None = None) -> Table:
    """Read a DataFrame. An index that does more than count the rows becomes the first column."""
    limits.check_shape(source, *frame.shape)
    index = frame.index
    header, columns = list(frame.columns), [column for _, column in frame.items()]
    if any(index.names) or not index.equals(pd.RangeIndex(len(index))):
        levels = [at for at, name in enumerate(index.names) if name not in header]
        header = [index.names[at] for at in levels] + header
        columns = [index.get_level_values(at).to_series() for at in levels] + columns
    rows = np.arange(1, len(frame) + 1, dtype=np.int32)
    headed = has_header is not False or any(isinstance(name, str) for name in header)
    return Table.of(source, [*map(_text_of, header)], map(_texts_of, columns), rows, 0, headed)


def _text_of(cell: Any) -> str:
    """Write a typed cell as a person would read it, so that 7.0 is `7`."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, np.ndarray):
        return str(cell.tolist())
    if pd.isna(cell) is True:
        return ""
    whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < _LARGEST_INTEGER
    return str(int(cell) if whole else cell)


def _texts_of(column: pd.Series) -> pa.ChunkedArray:
    """Apply `_text_of` to a column, at Arrow's speed if the cells are of one type."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    try:
        cells = pa.table([pa.array(column, from_pandas=True)], ["cells"])["cells"]
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        texts = cells.cast(pa.string())
        if pa.types.is_floating(cells.type):
            in_range = pc.less(pc.abs(cells), _LARGEST_INTEGER)
            whole = pc.and_(pc.equal(pc.floor(cells), cells), in_range)
            texts = pc.if_else(whole, cells.cast(pa.int64(), safe=False).cast(pa.string()), texts)
    except (pa.ArrowException, OverflowError):
        return text_column(map(_text_of, column))
    return texts.fill_null("")
