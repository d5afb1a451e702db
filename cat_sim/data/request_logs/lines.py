"""Logs with a request on each line, as text or as JSON. They are read a block at a time."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cat_sim.arrays import Ints
from cat_sim.data.read_options import LogOptions
from cat_sim.data.request_logs.formats import LAYOUTS, LINE_FORMATS
from cat_sim.data.request_logs.patterns import LineFormat
from cat_sim.data.tables import limits, names, roles
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, note

_BLOCK_BYTES = 1 << 23
_LINES_THAT_DECIDE = 500
_REQUEST_LINE = re.compile(r'"[A-Z]+ \S+ HTTP/|\[\d\d/[A-Z][a-z]{2}/\d{4}:')
_SERVER_MESSAGE = (
    r"^([IWEF]\d{4} \d\d:|\d{4}/\d\d/\d\d [\d:]{8} \[[a-z]+\] |time=\S+ level=|-{20}"
    r"|NGINX Ingress controller$|(Release|Build|Repository|nginx version): )"
)
"""What nginx, its Kubernetes controller and Traefik print between the requests."""
_USUAL_HEADERS = (
    *(*names.TIME, *names.VISITOR, *names.KIND, *names.LATENCY, *names.STATUS),
    *(*names.CLIENT, *names.METHOD, *names.COUNT, "success"),
)
_LAYOUT_HEADERS = {names.slugify(header) for layout in LAYOUTS for header in layout.headers}
_GIVE_FORMAT = "give the server's own format as `log_format`"

Columns = dict[str, pa.Array]
Wanted = Callable[[str], bool]


@dataclass(frozen=True, eq=False)
class _Block:
    """Some lines of a log, without empty ones, comments and the server's own messages."""

    lines: pa.Array
    numbers: Ints
    """Each line's number in the file."""
    messages: int
    """How many of the server's messages were left out."""
    fields: list[str]
    """Each `#Fields:` directive, which names the columns of a W3C log."""


def is_line_log(path: Path) -> bool:
    """Return whether a file starts as a server's text log does, in a known format or not."""
    with suppress(InputError), closing(_blocks(path, None)) as blocks:
        if (first := next(blocks, None)) is not None and len(first.lines):
            line = first.lines[0].as_py()
            return bool(first.fields or (_REQUEST_LINE.search(line) and not line.startswith("{")))
    return False


def line_table(path: Path, options: LogOptions) -> tuple[Table, LineFormat | None] | None:
    """Read a text log with its format, or a log of JSON lines. Return None for any other file."""
    source = str(path)
    with closing(_blocks(path, options.encoding)) as blocks:
        if (first := next(blocks, None)) is None or not len(first.lines):
            return None
        is_json = not options.log_format and _is_json_object(first.lines[0].as_py())
        line_format = None if is_json else _format_of(first, options, source)
        if not (is_json or line_format):
            return None

        def split(block: _Block, wanted: Wanted) -> Columns:
            if other := set(block.fields) - set(first.fields[:1]):
                raise InputError(
                    f"{source}: its columns change to {min(other)[:60]!r}. Cut the file in two "
                    "at that `#Fields:` line."
                )
            if line_format is None:
                return _json_columns(block, wanted, source)
            return _text_columns(block, line_format, wanted, source)

        pieces, numbers, messages = [split(first, lambda _: True)], [first.numbers], first.messages
        wanted = _columns_to_keep(pieces[0], options)
        for block in blocks:
            pieces.append(_without_queries(split(block, wanted), options))
            numbers.append(block.numbers)
            messages += block.messages
            pa.default_memory_pool().release_unused()
            lines = sum(map(len, numbers))
            limits.check(source, lines, limits.MAX_ROWS, "lines or more", "Use a part of it.")
    if messages:
        note(f"{source}: {messages:,} lines are the server's own messages, and are left out.")
    header = [name for name in dict.fromkeys(chain(*pieces)) if len(pieces) == 1 or wanted(name)]
    columns = (
        pa.chunked_array(
            piece[name] if name in piece else pa.repeat("", len(rows))
            for piece, rows in zip(pieces, numbers, strict=True)
        )
        for name in header
    )
    table = Table.of(source, header, columns, np.concatenate(numbers), 0)
    roles.record_columns(source, table.header)
    return table, line_format


def _columns_to_keep(first: Columns, options: LogOptions) -> Wanted:
    """Choose the columns that are kept of a long log, so that it fits the memory."""
    given = [*chain(*options.columns.values()), *options.where]
    stamps = [name for name, cells in first.items() if re.search(r"\d:\d\d:", cells[0].as_py())]
    other_latencies = [key for key in names.LATENCY if key in map(names.slugify, first)][1:]
    keys = {*_USUAL_HEADERS} - {*other_latencies}
    keys |= {*_LAYOUT_HEADERS, *map(names.slugify, given + stamps)}
    return cache(lambda name: names.slugify(name) in keys)


def _without_queries(columns: Columns, options: LogOptions) -> Columns:
    """Drop the paths' query strings to save memory, unless `where` may ask about them."""
    paths = [name for name in columns if names.slugify(name) in names.KIND and not options.where]
    return columns | {one: pc.replace_substring_regex(columns[one], r"\?.*", "") for one in paths}


def _format_of(block: _Block, options: LogOptions, source: str) -> LineFormat | None:
    """Return the user's format, the file's own, or the known one that fits the most lines."""
    if options.log_format:
        return LineFormat("`log_format`", options.log_format)
    if block.fields:
        variables = (re.sub(r"\W", "_", name, flags=re.ASCII) for name in block.fields[0].split())
        return LineFormat("`#Fields:`", " ".join(f"${name}" for name in variables))
    head = block.lines[:_LINES_THAT_DECIDE]
    requests = [bool(_REQUEST_LINE.search(line)) for line in head[:5].to_pylist()]
    if not any(requests):
        return None
    known = [LineFormat(*one) for one in LINE_FORMATS]
    fits = [pc.match_substring_regex(head, one.pattern()).true_count for one in known]
    if not max(fits) and requests[0]:
        raise InputError(
            f"{source}, line {block.numbers[0]}: this is in no log format that cat-sim knows, so "
            f"it cannot tell which field is the latency. To read it, {_GIVE_FORMAT}.",
            option="log_format",
        )
    return known[int(np.argmax(fits))] if max(fits) else None


def _text_columns(block: _Block, line_format: LineFormat, wanted: Wanted, source: str) -> Columns:
    if "(?P<" not in (pattern := line_format.pattern(wanted)):
        raise InputError(
            "`log_format` has no variables. Write it as nginx or Apache does, as in "
            "'$remote_user [$time_local] \"$request\" $request_time'.",
            option="log_format",
        )
    fields = pc.extract_regex(block.lines, pattern)
    if fields.null_count:
        at = pc.index(fields.is_null(), True).as_py()
        raise InputError(
            f"{source}, line {block.numbers[at]}: {block.lines[at].as_py()[:60]!r} does not fit "
            f"the {line_format.name} format, {line_format.template!r}. Remove the line, or "
            f"{_GIVE_FORMAT}.",
            option="log_format",
        )
    columns = zip((field.name for field in fields.type), fields.flatten(), strict=True)
    return {name: pc.if_else(pc.equal(cells, "-"), "", cells) for name, cells in columns}


def _is_json_object(line: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(line), dict)
    return False


def _json_columns(block: _Block, wanted: Wanted, source: str) -> Columns:
    """Parse JSON lines as text. An inner object's keys are named as in `data.time`."""
    columns: dict[str, list[str]] = defaultdict(lambda: [""] * len(block.lines))
    decode = json.JSONDecoder(parse_float=str, parse_int=str).decode

    def flatten(record: dict[str, Any], prefix: str, row: int) -> None:
        for key, value in record.items():
            if isinstance(value, dict):
                flatten(value, f"{prefix}{key}.", row)
            elif wanted(name := prefix + key):
                columns[name][row] = "" if value is None or value == "-" else str(value)

    for row, line in enumerate(block.lines.to_pylist()):
        try:
            flatten(decode(line), "", row)
        except (ValueError, AttributeError, RecursionError):
            raise InputError(
                f"{source}, line {block.numbers[row]}: {line[:60]!r} is not a whole JSON record, "
                "as the first line is. Give one object on each line."
            ) from None
        limits.check_shape(source, len(block.lines), len(columns))
    return {name: _strings(cells) for name, cells in columns.items()}


def _strings(cells: list[str]) -> pa.Array:
    try:
        return pa.array(cells, pa.string())
    except UnicodeError:  # JSON can spell half of a character.
        return pa.array([cell.encode(errors="replace") for cell in cells], pa.string())


def _blocks(path: Path, encoding: str | None) -> Generator[_Block, None, None]:
    done = 0
    for whole in _whole_lines(path, encoding):
        lines = pc.utf8_trim_whitespace(pc.split_pattern(pa.array([whole]), "\n").flatten())
        comments = pc.starts_with(lines, "#")
        messages = pc.match_substring_regex(lines, _SERVER_MESSAGE)
        kept = pc.invert(pc.or_(pc.or_(comments, messages), pc.equal(lines, "")))
        directives = (line.partition("#Fields:") for line in lines.filter(comments).to_pylist())
        numbers = (done + 1 + np.flatnonzero(kept.to_numpy(False))).astype(np.int32)
        done += len(lines)
        if len(numbers):
            fields = [listed.strip() for before, mark, listed in directives if mark and not before]
            yield _Block(lines.filter(kept), numbers, messages.true_count, fields)


def _whole_lines(path: Path, encoding: str | None) -> Iterator[str]:
    """Decode a file in pieces that each end at the end of a line."""
    from bs4.dammit import EncodingDetector

    pieces, rest = _bytes(path), ""
    piece, marked_encoding = EncodingDetector.strip_byte_order_mark(next(pieces, b""))
    if not marked_encoding and (b"\0" in piece[:1000] or "\n".encode(encoding or "utf-8") != b"\n"):
        return  # A workbook, or text that only the reader of tables takes.
    encoding = marked_encoding or encoding or "utf-8"
    decoder = codecs.getincrementaldecoder(encoding)("backslashreplace")
    newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
    for following in pieces:
        whole, ended, rest = (rest + newlines.decode(piece)).rpartition("\n")
        if ended:
            yield whole
        elif len(rest) > _BLOCK_BYTES:
            # It is no log. Whoever reads this line will say so.
            yield rest
            return
        piece = following
    yield rest + newlines.decode(piece, final=True)


def _bytes(path: Path) -> Iterator[bytes]:
    """Yield a file's bytes, unzipped. An unreadable one has none: `read_table` then says why."""
    if not path.is_file():
        return
    with suppress(PermissionError), path.open("rb") as file:
        if not file.peek(2).startswith(b"\x1f\x8b"):
            yield from iter(lambda: file.read(_BLOCK_BYTES), b"")
            return
        try:
            with gzip.open(file) as unpacked:
                yield from limits.Unpacking(str(path), file).pieces(unpacked)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(
                f"{path} cannot be read as gzip ({error}). It may be damaged or cut off."
            ) from error
