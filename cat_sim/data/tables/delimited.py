"""Text files with commas, semicolons, tabs, bars or spaces between their cells."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from cat_sim.arrays import Ints
from cat_sim.data.tables import limits
from cat_sim.data.tables.headers import HEAD_ROWS, find_header
from cat_sim.data.tables.table import Table
from cat_sim.data.tables.times import DATE, TIME_OF_DAY
from cat_sim.errors import InputError

_SEPARATORS = "\t;|,"
_TITLE_ROWS = 3
_HEAD_BYTES = 1 << 23
_BLOCK_BYTES = 1 << 24
_PADDING = re.compile(rb'("[^"]*")|^ +| +(?= |\r|$)', re.MULTILINE)
_ONE_TIME = re.compile(
    rf"(((Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?{DATE},? |[A-Z][a-z]{{2}} \d\d? )?"
    rf"{TIME_OF_DAY}( ?([A-Z]+|[-+][\d:]+))?"
)


def decode_text(raw: bytes, source: str, encoding: str | None) -> str:
    """Decode a file in the user's `encoding`, or else in UTF-8, UTF-16 or Windows-1252."""
    from bs4 import UnicodeDammit  # It is slow to import.

    try:
        if encoding or not raw:
            text = raw.decode(encoding or "utf-8").removeprefix("\ufeff")
        else:
            text = UnicodeDammit(raw, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    except UnicodeError as error:
        problem = f"{source} is not in {encoding} ({error}). Change `encoding`."
        raise InputError(problem, option="encoding") from error
    if "\0" in text:
        raise InputError(
            f"{source} is not CSV, gzip, xlsx, Parquet or SPSS. Save it as one of them or, "
            "if it is text, name its `encoding`, such as utf-16-le.",
            option="encoding",
        )
    return text


def read_delimited(utf8: bytes, source: str, has_header: bool | None = None) -> Table:
    """Find a text's separator and its header, and read the rows below."""
    start = utf8[:_HEAD_BYTES].decode(errors="ignore")
    separator = _find_separator(start)
    if separator == " ":
        utf8 = _PADDING.sub(rb"\1", utf8)
        start = utf8[:_HEAD_BYTES].decode(errors="ignore")
    head = _split_head(start, separator)
    if not any(cell.strip() for row in head for cell in row):
        raise InputError(f"{source} is empty, or starts with no table. It needs a header and rows.")
    width, _ = _usual_width(head)
    candidates = [row if len(row) >= width - 1 else [] for row in head]
    if separator == " ":
        candidates = [["", *row] if len(row) < width else row for row in candidates]
    at, headed = find_header(candidates, source, has_header)
    header = _fit_header(head[at], head[at + 1 :])
    limits.check_shape(source, max(utf8.count(b"\n"), utf8.count(b"\r")), len(header))
    cells, rows = _parse(utf8, source, separator, len(header), header_row=at + 1)
    above = int(np.searchsorted(rows, at + headed + 1))
    return Table.of(source, header, cells.slice(above).columns, rows[above:], at + headed, headed)


def _parse(
    utf8: bytes, source: str, separator: str, width: int, header_row: int
) -> tuple[pa.Table, Ints]:
    """Return the rows of this width, and their numbers. Only titles and empty rows may differ."""
    skipped, ragged = [], []

    def skip_if_empty(row: arrow_csv.InvalidRow) -> str:
        if row.number > header_row and row.text.replace(separator, "").strip():
            ragged.append(row)
            return "error"
        skipped.append(row.number)
        return "skip"

    places = [str(place) for place in range(width)]
    try:
        cells = arrow_csv.read_csv(
            pa.BufferReader(utf8),
            # Only one thread can number the rows.
            arrow_csv.ReadOptions(column_names=places, use_threads=False, block_size=_BLOCK_BYTES),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip_if_empty,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
        )
    except pa.ArrowInvalid as error:
        problem = ": a row has no end"
        if ragged:
            row = ragged[0]
            problem = (
                f", row {row.number}: {row.text[:60]!r} has {row.actual_columns} cells, "
                f"but the header in row {header_row} has {width}"
            )
        raise InputError(
            f"{source}{problem}. Look for a stray separator or quotation mark, "
            "a remark below the table, or a file that was cut off."
        ) from error
    rows = np.arange(1, len(cells) + len(skipped) + 1, dtype=np.int32)
    return cells, np.delete(rows, np.array(skipped, int) - 1)


def _split_head(start: str, separator: str) -> list[list[str]]:
    """Cut the first rows of a text into cells."""
    head: list[list[str]] = []
    # The wrong separator can make one cell of a whole file, which the csv module refuses.
    with suppress(csv.Error):
        rows = csv.reader(io.StringIO(start, newline=""), delimiter=separator)
        for row in islice(rows, HEAD_ROWS):
            head.append(row)
    return head


def _usual_width(head: list[list[str]]) -> tuple[int, int]:
    """Return the commonest number of cells in a row, and how many rows have it."""
    widths = Counter(len(row) for row in head if len(row) > 1)
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    single = sum(len(row) == 1 and bool(row[0].strip()) for row in head)
    return (width, widths[width]) if single <= widths.total() + _TITLE_ROWS else (1, 0)


def _find_separator(start: str) -> str:
    """Find the separator that cuts the most rows alike, and then into the most cells.

    `csv.Sniffer` is misled by titles above the header, and by decimal commas.
    """
    cuts = {mark: _usual_width(_split_head(start, mark)) for mark in _SEPARATORS}
    most = max(rows for _, rows in cuts.values())
    if most < 2:
        words = [cells for row in _split_head(start, " ") if (cells := [*filter(None, row)])]
        # Spaces also cut a date from its time, and the title above a single column.
        single = not words or len(words[-1]) == 1 or _ONE_TIME.fullmatch(" ".join(words[-1]))
        if not single and _usual_width(words)[1] > most:
            return " "
    even = [mark for mark, (_, rows) in cuts.items() if rows >= max(most - _TITLE_ROWS, most / 2)]
    widest, evenest = max(even, key=cuts.__getitem__), max(even, key=lambda mark: cuts[mark][::-1])
    # Commas within cells, as in lists, cut the rows but not the header.
    return widest if widest in start.lstrip().partition("\n")[0] else evenest


def _fit_header(header: list[str], below: list[list[str]]) -> list[str]:
    """Pad or cut the header, so that it has a name for each cell of the rows below it."""
    body = [row for row in below if any(row)]
    if body and all(len(row) == len(header) + 1 for row in body):
        # R's write.table has no name for its row names; other programs end rows with a separator.
        return ["", *header] if any(row[-1].strip() for row in body) else [*header, ""]
    if body and not any(header[len(body[0]) :]):
        return header[: len(body[0])]
    return header
