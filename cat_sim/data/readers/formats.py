"""From a path or a DataFrame to a table. A file's first bytes tell its format, not its name."""

import gzip
import json
import re
from collections import deque
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from cat_sim.data.readers import limits, roles
from cat_sim.data.readers.delimited import decoded, delimited_table
from cat_sim.data.readers.frames import frame_table
from cat_sim.data.readers.options import ReadOptions, TableOptions
from cat_sim.data.readers.sequences import lines_table, pairs_table, rows_in
from cat_sim.data.readers.summaries import without_summaries
from cat_sim.data.readers.table import Table
from cat_sim.data.readers.workbook import SHEET_OPTIONS, workbook_table
from cat_sim.errors import InputError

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
            utf8 = decoded(read(path), str(path), options.encoding).encode()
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
