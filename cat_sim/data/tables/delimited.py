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

from cat_sim.data.tables import limits
from cat_sim.data.tables.headers import HEAD_ROWS, first_row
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
    from bs4 import UnicodeDammit

    try:
        text = (
            raw.decode(encoding or "utf-8").removeprefix("\ufeff")
            if encoding or not raw
            else UnicodeDammit(raw, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
        )
    except UnicodeError as error:
        raise InputError(
            f"{source} is not in {encoding} ({error}). Change `encoding`.", option="encoding"
        ) from error
    if "\0" in text:
        raise InputError(
            f"{source} is not CSV, gzip, xlsx, Parquet or SPSS. Save it as one of them or, "
            "if it is text, name its `encoding`, such as utf-16-le.",
            option="encoding",
        )
    return text


def delimited_table(utf8: bytes, source: str, has_header: bool | None = None) -> Table:
    start = utf8[:_HEAD_BYTES].decode(errors="ignore")
    separator = _separator(start)
    if separator == " ":
        utf8 = _PADDING.sub(rb"\1", utf8)
        start = utf8[:_HEAD_BYTES].decode(errors="ignore")
    head = _head(start, separator)
    if not any(cell.strip() for row in head for cell in row):
        raise InputError(f"{source} is empty, or starts with no table. It needs a header and rows.")
    width, _ = _usual_width(head)
    candidates = [row if len(row) >= width - 1 else [] for row in head]
    if separator == " ":
        candidates = [["", *row] if len(row) < width else row for row in candidates]
    at, headed = first_row(candidates, source, has_header)
    header = _fitted(head[at], head[at + 1 :])
    limits.check_shape(source, max(utf8.count(b"\n"), utf8.count(b"\r")), len(header))

    skipped, uneven = [], []

    def skip_if_empty(row: arrow_csv.InvalidRow) -> str:
        if row.number > at + 1 and row.text.replace(separator, "").strip():
            uneven.append(row)
            return "error"
        skipped.append(row.number)
        return "skip"

    places = [str(place) for place in range(len(header))]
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
        if uneven:
            row = uneven[0]
            problem = (
                f", row {row.number}: {row.text[:60]!r} has {row.actual_columns} cells, "
                f"but the header in row {at + 1} has {len(header)}"
            )
        raise InputError(
            f"{source}{problem}. Look for a stray separator or quotation mark, "
            "a remark below the table, or a file that was cut off."
        ) from error
    rows = np.arange(1, len(cells) + len(skipped) + 1, dtype=np.int32)
    rows = np.delete(rows, np.array(skipped, int) - 1)
    above = int(np.searchsorted(rows, at + headed + 1))
    return Table.of(source, header, cells.slice(above).columns, rows[above:], at + headed, headed)


def _head(start: str, separator: str) -> list[list[str]]:
    head: list[list[str]] = []
    # The wrong separator can make one cell of a whole file, which the csv module refuses.
    with suppress(csv.Error):
        rows = csv.reader(io.StringIO(start, newline=""), delimiter=separator)
        for row in islice(rows, HEAD_ROWS):
            head.append(row)
    return head


def _usual_width(head: list[list[str]]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    widths = Counter(len(row) for row in head if len(row) > 1)
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    single = sum(len(row) == 1 and bool(row[0].strip()) for row in head)
    return (width, widths[width]) if single <= widths.total() + _TITLE_ROWS else (1, 0)


def _separator(start: str) -> str:
    """The one that cuts the most rows alike. A decimal comma cuts them into fewer cells."""
    cuts = {mark: _usual_width(_head(start, mark)) for mark in _SEPARATORS}
    most = max(rows for _, rows in cuts.values())
    if most < 2:
        words = [cells for row in _head(start, " ") if (cells := [*filter(None, row)])]
        # Spaces also cut a date from its time, and the title above a single column.
        single = not words or len(words[-1]) == 1 or _ONE_TIME.fullmatch(" ".join(words[-1]))
        if not single and _usual_width(words)[1] > most:
            return " "
    even = [mark for mark, (_, rows) in cuts.items() if rows >= max(most - _TITLE_ROWS, most / 2)]
    widest, evenest = max(even, key=cuts.__getitem__), max(even, key=lambda mark: cuts[mark][::-1])
    # Commas within cells, as in lists, cut the rows but not the header.
    return widest if widest in start.lstrip().partition("\n")[0] else evenest


def _fitted(header: list[str], below: list[list[str]]) -> list[str]:
    """The header, with a name for each cell of the rows below it."""
    body = [row for row in below if any(row)]
    if body and all(len(row) == len(header) + 1 for row in body):
        # R's write.table has no name for its row names; other programs end rows with a separator.
        return ["", *header] if any(row[-1].strip() for row in body) else [*header, ""]
    if body and not any(header[len(body[0]) :]):
        return header[: len(body[0])]
    return header
