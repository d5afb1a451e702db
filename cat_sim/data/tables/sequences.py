"""The formats of knowledge tracing, in which a student's answers are a list.

Each is first read into pyKT's table, which has a row for each student and lists in its cells.
`explode_lists` then gives that a row for each answer.
"""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cat_sim.arrays import Ints, Mask
from cat_sim.data.numerals import code_of, number_in
from cat_sim.data.read_options import ReadOptions
from cat_sim.data.tables import names
from cat_sim.data.tables.headers import HEAD_ROWS
from cat_sim.data.tables.table import Table, text_column
from cat_sim.errors import InputError, note

_BLOCKS = (
    ("questions", "responses"),
    ("questions", "concepts", "responses"),
    ("questions", "concepts", "responses", "timestamps", "usetimes"),
)
"""The lines that may follow a student's first, under pyKT's names."""
_SCORE_LISTS = (*names.CORRECT, "responses")
_WHOLE = re.compile(r"^(-?[0-9]+)[.,]0+$")
_TITLE_ROWS = 5
_PADDING = "-1"

_Line = tuple[int, list[str]]
"""A line's number in the file, and its cells."""


def read_line_blocks(rows: Iterable[Sequence[str]], source: str) -> Table | None:
    """Read a file that has three, four or six lines for each student. Return None for any other."""
    rest = _filled_lines(rows)
    head = [*islice(rest, _TITLE_ROWS + 1)]
    titles = sum(1 for _ in takewhile(_is_title, head))
    starts = [at for at, (_, line) in enumerate(head[: titles + 1]) if len(line) <= 2]
    head += islice(rest, HEAD_ROWS if starts else 0)
    forms = ((at, block) for at in starts if (block := _find_block(head[at:])))
    start, block = next(forms, (0, ()))
    if not block:
        return None
    lines, size = [*head[start:], *rest], len(block) + 1
    for at in range(0, len(lines), size):
        if not _fits(lines[at : at + size], block):
            raise InputError(
                f"{source}, line {lines[at][0]}: each student has {size} lines in this file, but "
                f"these do not fit. After the student's own line come {', '.join(block)}, with as "
                "many of each. Look for a lost line, or a file that was cut off."
            )
    cells = {
        name: [_as_list(line) for _, line in lines[at::size]] for at, name in enumerate(block, 1)
    }
    if size == 4:
        # Programs differ in which of the two comes first. There are more questions than concepts.
        kinds = [len({one for _, line in lines[at::size] for one in line}) for at in (1, 2)]
        if swapped := kinds[0] < kinds[1]:
            cells["questions"], cells["concepts"] = cells["concepts"], cells["questions"]
        order = "concepts, items" if swapped else "items, concepts"
        note(f"{source}: each student's lines are read as {order} and scores.")
    scores = 1 + block.index("responses")
    _refuse_stray_text([line for at in range(1, scores) for line in lines[at::size]], source)
    lengths = [len(line) for _, line in lines[scores::size]]
    cells = {"uid": _student_ids(lines[::size], lengths, source), **cells}
    return _table(source, cells, [row for row, _ in lines[::size]])


def read_pair_lines(utf8: bytes, source: str) -> Table:
    """Read EduData's format, which has a line such as `[[5, 1], [6, 0]]` for each student."""
    lines = {row: line for row, line in enumerate(utf8.splitlines(), 1) if line.strip(b"[] \t")}
    cells: dict[str, list[str]] = {"uid": [*map(str, lines)], "questions": [], "responses": []}
    for row, line in lines.items():
        try:
            items, scores = zip(*json.loads(line), strict=True)
            cells["questions"].append(_as_list([*map(str, items)]))
            cells["responses"].append(_as_list([f"{score:g}" for score in scores]))
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{source}, line {row}: this is no list of pairs. Give a line such as "
                "[[5, 1], [6, 0]] for each student, with an item and its score in each pair."
            ) from error
    return _table(source, cells, [*lines])


def _table(source: str, cells: dict[str, list[str]], rows: list[int]) -> Table:
    return Table.of(source, [*cells], map(text_column, cells.values()), np.array(rows), 0)


def split_lines(utf8: bytes) -> Iterator[list[str]]:
    """Cut each line of a text into cells. The lines may differ in length."""
    start = utf8[: 1 << 16]
    mark = next((chr(mark) for mark in b"\t;|," if mark in start), None)
    for line in io.TextIOWrapper(io.BytesIO(utf8), "utf-8"):
        yield line.replace('"', "").split(mark)


def _filled_lines(rows: Iterable[Sequence[str]]) -> Iterator[_Line]:
    for row, cells in enumerate(rows, 1):
        filled = [at for at, cell in enumerate(cells) if cell.strip()]
        if filled:
            yield row, [_WHOLE.sub(r"\1", one.strip()) for one in cells[filled[0] : filled[-1] + 1]]


def _is_title(line: _Line) -> bool:
    """Tell whether a line has words in one or two cells. With more cells it is a header."""
    return len(line[1]) <= 2 and any(number_in(cell) is None for cell in line[1])


def _as_list(cells: list[str]) -> str:
    return cells[0] if cells == ["NA"] else f"[{','.join(one.replace(',', '.') for one in cells)}]"


def _fits(lines: Sequence[_Line], block: tuple[str, ...]) -> bool:
    if len(lines) != len(block) + 1 or len(lines[0][1]) > 2:
        return False
    cells = dict(zip(block, (line for _, line in lines[1:]), strict=True))
    count = len(cells["responses"])
    return all(len(line) == count or line == ["NA"] for line in cells.values())


def _find_block(head: list[_Line]) -> tuple[str, ...] | None:
    """Find the block that fits the most lines, unless its fit could be an accident."""

    def fitting(block: tuple[str, ...]) -> int:
        size, at, scores = len(block) + 1, 0, 1 + block.index("responses")
        while _fits(head[at : at + size], block) and _are_scores(head[at + scores][1]):
            at += size
        return at

    block = max(_BLOCKS, key=fitting)
    lines, size = head[: fitting(block)], len(block) + 1
    if not any(len(line) > 2 for _, line in lines):
        # A lone number on every third line tells the form, even if the first student's is broken.
        first_lines = [line for _, line in head[:9:3] if len(line) == 1 and line[0].isdecimal()]
        return _BLOCKS[0] if len(first_lines) == 3 and len(head[1][1]) > 2 else None
    # A title and two rows of a table fit too, but a title does not count their cells.
    counted = code_of(head[0][1][-1]) == str(len(head[1 + block.index("responses")][1]))
    return block if counted or (len(lines) > size and len(head) - len(lines) < size) else None


def _are_scores(cells: list[str]) -> bool:
    return all(re.fullmatch(r"-?[0-9.]+|true|false|nan?|n/a|", code_of(cell)) for cell in cells)


def _refuse_stray_text(lines: list[_Line], source: str) -> None:
    """Refuse a stray text among numbered items, where it would pass for one more item."""
    ids = Counter(cell for _, line in lines if line != ["NA"] for cell in line)
    stray = {one for one in ids if not re.fullmatch("-?[0-9_]+", one)}
    if sum(map(ids.__getitem__, stray)) > ids.total() / 10:
        # So many are names, unless a spreadsheet has rewritten numbers.
        stray = {one for one in stray if re.fullmatch(r"[0-9.,]+[eE]\+[0-9]+", one)}
    if stray:
        row, cell = min((row, cell) for row, line in lines for cell in line if cell in stray)
        raise InputError(
            f"{source}, line {row}: {cell[:60]!r} stands among ids that are whole numbers. "
            "Correct it."
        )


def _student_ids(first_lines: list[_Line], lengths: list[int], source: str) -> list[str]:
    """Read each student's first line, which has their id, their number of answers, or both."""
    last_cells = np.array([code_of(line[-1]) for _, line in first_lines])
    is_count = last_cells == np.array(lengths).astype(str)
    repeated = len({tuple(line) for _, line in first_lines}) <= len(first_lines) / 2
    if (is_count.mean() >= 0.5 or repeated) and not is_count.all():
        row, line = first_lines[at := int(is_count.argmin())]
        raise InputError(
            f"{source}, line {row}: it announces {line[-1]} answers, but {lengths[at]} follow. "
            "Correct it."
        )
    ids = [line[: -1 if is_count.all() else None] for _, line in first_lines]
    return [line[-1] if line else str(number) for number, line in enumerate(ids, 1)]


def explode_lists(table: Table, options: ReadOptions) -> Table:
    """Give each answer a row, if a cell lists a student's scores. Other tables stay as they are."""
    named = options.named("correct").get("correct", ())
    usual = [table.slugs.index(slug) for slug in _SCORE_LISTS if slug in table.slugs]
    scores = next(iter([*map(table.position, named)] or usual), None)
    if scores is None or not _holds_lists(table, scores):
        return table
    # Without a list of items beside it, it holds several options that were chosen together.
    if not any(_holds_lists(table, at) for at in range(len(table.header)) if at != scores):
        return table
    lengths = _lengths(_split(table.columns[scores]))
    origin = np.repeat(np.arange(len(table)), lengths)
    columns = [_explode_column(table, at, lengths, origin) for at in range(len(table.header))]
    table = replace(table, columns=columns, rows=table.rows[origin])
    table = table.only([at for at in range(len(columns)) if table.has_value(at).any()])

    def flagged(slug: str, value: str) -> Mask:
        if slug not in table.slugs:
            return np.zeros(len(table), bool)
        return np.asarray(pc.equal(table.columns[table.slugs.index(slug)], value))

    # pyKT repeats an answer for each of its concepts, and pads its lists to one length.
    if "orderid" not in table.slugs:
        attempt = pa.chunked_array([np.cumsum(~flagged("isrepeat", "1"))]).cast(pa.string())
        table = table.with_column("order_id", attempt)
    padded = flagged("questions", _PADDING) | flagged("concepts", _PADDING)
    unused = flagged("selectmasks", _PADDING) | (padded & flagged("responses", _PADDING))
    if unused.all():
        raise InputError(f"{table.source} holds no answers, only padding.")
    return table.where(~unused)


def _holds_lists(table: Table, column: int) -> bool:
    # Two values without brackets may be a number with a decimal comma.
    cells, pattern = table.columns[column].slice(0, HEAD_ROWS), r"^\[.*\]$|,.*,"
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _split(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.split_pattern(pc.utf8_trim(cells, "[], "), ",")


def _lengths(lists: pa.ChunkedArray) -> Ints:
    return pc.list_value_length(lists).to_numpy()


def _explode_column(table: Table, column: int, lengths: Ints, origin: Ints) -> pa.ChunkedArray:
    """Put a column's lists end to end, or repeat its single values for each answer."""
    lists = _split(table.columns[column])
    own, given, several = _lengths(lists), table.has_value(column), lengths > 1
    uneven = (own != lengths) & given
    sequence = table.slugs[column] in (*_BLOCKS[-1], *names.ITEM, *names.CONCEPT)
    if (own == 1).all() or (not sequence and uneven[several].sum() >= several.sum() / 2):
        return table.columns[column].take(origin)
    if uneven.any():
        row = int(uneven.argmax())
        raise table.error(
            row, column, f"this lists {own[row]} values for {lengths[row]} scores. Give as many."
        )
    # A list that is missing as a whole gives its one cell to each answer.
    place = np.arange(len(origin)) - (np.cumsum(lengths) - lengths)[origin]
    cells = pc.list_flatten(lists).take((np.cumsum(own) - own)[origin] + place * given[origin])
    return pc.utf8_trim(cells, " '\"")
