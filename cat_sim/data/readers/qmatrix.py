"""Q-matrices, with a column for each concept (wide) or a row for each item and concept (long)."""

import re
from dataclasses import replace
from unicodedata import normalize

import numpy as np
import pandas as pd

from cat_sim.arrays import NO_ITEM, Ints, Labels, Mask
from cat_sim.data.numerals import code_of, number_in
from cat_sim.data.pool import ItemPool
from cat_sim.data.read_options import ReadOptions
from cat_sim.data.tables import limits, names
from cat_sim.data.tables.ids import (
    match_ids,
    merge_spellings,
    natural_order,
    normalize_text,
    note_look_alikes,
)
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, listing, note

_TICKS = dict.fromkeys((*names.MISSING, "0", "false"), 0)
_TICKS |= dict.fromkeys(("1", "true", "x", "\N{CHECK MARK}", "\N{HEAVY CHECK MARK}"), 1)
_TICK_COLUMNS = ("needs", "required", "value", "weight", "q")
_UNTAGGED = "untagged"

# ASSISTments writes two skills as 10_13, Python as [10, 13], and DataShop as add~~carry.
_NUMBER_LIST = re.compile(r"[0-9]+(_[0-9]+)+|\[[0-9, ]*\]")
_LIST_MARK = re.compile(r"[;|]|^\[.*,")
_PROSE = re.compile(r"[?!=+]|\S \S+ \S")


def read_qmatrix(table: Table, options: ReadOptions) -> tuple[ItemPool, bool]:
    """Return the pool, and whether the table has ids. Without them, the rows are numbered."""
    if (students := table.find(("student", "studentid", "userid"))) is not None:
        raise InputError(
            f"{table.source} is given as the Q-matrix, but it has the column "
            f"{table.header[students]!r}, as responses do. Exchange the two files if they are "
            "swapped, or else rename the column."
        )
    table = table.with_roles(options.named("concept"))
    ids = item_column(table, options)
    if ids is None and not _are_ticks(table, [0]):
        ids = 1 if len(table.slugs) == 2 and table.slugs[0] in names.CONCEPT else 0
    row_names = 0 if names.is_unnamed(table.header[0]) else None
    rest = [at for at in range(len(table.header)) if at not in (ids, row_names)]
    if not rest:
        raise InputError(
            f"{table.source} names no concept. Give it a column of 0 and 1 for each concept, "
            "or the two columns item and concept."
        )
    concept = _concept_column(table, rest)
    if ids is not None and concept is not None:
        return _read_long(table, ids, concept), True
    items = row_ids(len(table), options.first_id) if ids is None else distinct_items(table, ids)
    limits.check_concepts(table.source, len(items), len(rest))
    rest = _drop_remarks(table, rest)
    table.read_as("concepts", *rest)
    pool = _build_pool(table, items, table.labels(rest, "concept"), _read_ticks(table, rest))
    return pool, ids is not None


def name_items(
    pool: ItemPool, items: Labels, source: str, first_id: int | None, wide: bool
) -> ItemPool:
    """Give a Q-matrix without ids those of the responses' `items`, by number or else by order."""
    numbers, count = set(map(code_of, items)), len(pool)
    firsts = [0, 1] if first_id is None else [first_id]
    fitting = [first for first in firsts if numbers <= set(row_ids(count, first))]
    if len(fitting) > 1:
        raise InputError(
            f"{source} has no item ids, and the responses do not tell whether its first row is "
            "item 0 or item 1. Set `first_id: 0` or `first_id: 1`, or give it a column `item`.",
            option="first_id",
        )
    if fitting:
        pool = replace(pool, items=row_ids(count, fitting[0]))
    if fitting or not wide or len(items) != count:
        first, last = pool.items[[0, -1]]
        note(f"{source} has no item ids, so its rows are items {first} to {last} (`first_id`).")
        return pool
    rows = match_ids(items, pool.items)
    if (rows == NO_ITEM).any():
        rows = np.arange(len(items), dtype=np.int32)
        note(f"{source} has no item ids, so its rows are taken in order as {listing(items, 3)}.")
    order = natural_order(items)
    return ItemPool(items[order], pool.concepts, pool.needs[rows[order]])


def unidimensional_pool(items: Labels) -> ItemPool:
    needs = np.ones((len(items), 1), bool)
    return ItemPool(items[natural_order(items)], np.array(["ability"], object), needs)


def pool_from_ticks(table: Table, item: Ints, items: Labels, columns: list[int]) -> ItemPool:
    """Read the Q-matrix from a log in which each answer repeats its item's row of 0 and 1."""
    table.read_as("concepts", *columns)
    needs = np.zeros((len(items), len(columns)), bool)
    np.logical_or.at(needs, item, _read_ticks(table, columns))
    return _build_pool(table, items, table.labels(columns, "concept"), needs)


def pool_from_tags(
    table: Table, item: Ints, items: Labels, column: int, allow_untagged: bool = False
) -> ItemPool:
    """Read the Q-matrix from rows whose `column` names one or more concepts of their `item`."""
    tag, tags = table.factorize(column)
    links = [(at, concept) for at, text in enumerate(tags) for concept in _split_tag(text)]
    concept, concepts = merge_spellings(
        np.array([name for _, name in links], object),
        lambda name: normalize_text(normalize("NFKC", name)).casefold(),
    )
    limits.check_concepts(table.source, len(items), len(concepts))
    meanings = pd.DataFrame({"tag": [at for at, _ in links], "concept": concept}, dtype=int)
    pairs = pd.DataFrame({"item": item, "tag": tag}).drop_duplicates().merge(meanings)
    needs = np.zeros((len(items), len(concepts)), bool)
    needs[pairs["item"], pairs["concept"]] = True
    order = natural_order(concepts)
    concepts, needs = concepts[order], needs[:, order]

    known = set(concepts)
    if lists := [name for name in concepts if _looks_like_list(name, known)]:
        table.note(
            f"{lists[0]!r} is read as one concept. If it is several, give the item a row for each."
        )
    note_look_alikes(concepts, table.source, "concept")
    if allow_untagged and (untagged := ~needs.any(axis=1)).any():
        table.note(
            f"items without a {table.header[column]} share the concept '{_UNTAGGED}': "
            f"{listing(items[untagged])}."
        )
        if _UNTAGGED not in known:
            concepts, needs = np.append(concepts, _UNTAGGED), np.column_stack([needs, untagged])
        needs[untagged, [*concepts].index(_UNTAGGED)] = True
    return _build_pool(table, items, concepts, needs)


def item_column(table: Table, options: ReadOptions) -> int | None:
    """Find the ids in any table about items: a Q-matrix, a bank, attributes or features."""

    def holds_ids(column: int) -> bool:
        return table.slugs[column] in ("item", "itemid", "id") or not _are_ticks(table, [column])

    def holds_prose(column: int) -> bool:
        return any(map(_PROSE.search, table.unique(column)[:100]))

    if (column := _named_item_column(table, options)) is None:
        found = (table.find([slug]) for slug in (*names.ITEM, "id"))
        usual = [at for at in found if at is not None and holds_ids(at)]
        short = [at for at in usual if table.slugs[at] == "item" or not holds_prose(at)]
        row_names = 0 if names.is_unnamed(table.header[0]) else None
        column = next(iter(short or usual), row_names)
    if column is not None:
        table.read_as("item", column)
    return column


def distinct_items(table: Table, column: int, what: str = "item") -> Labels:
    """Read the ids of a table that must have one row for each item, or other `what`."""
    table.read_as(what, column)
    which, ids = table.ids(column, what, gaps=[""])
    if len(ids) < len(table):
        row = int((which != np.arange(len(table))).argmax())
        problem = (
            f"{what} {table.quoted(row, column)} is also in row {table.rows[which[row]]}. "
            f"Give each {what} one row, or name the ids with `columns: {{{what}: HEADER}}`."
        )
        raise table.error(row, column, problem, "columns")
    return ids


def row_ids(count: int, first_id: int | None) -> Labels:
    """Number rows that have no ids, from 1 by default."""
    first = 1 if first_id is None else first_id
    return np.array([str(number) for number in range(first, first + count)], object)


def _named_item_column(table: Table, options: ReadOptions) -> int | None:
    """Find the column that the user named for `item`, unless that is meant for the responses."""
    name, *joined = options.named("item").get("item", ("",))
    column = None if joined or not name else table.position(name)
    if column is None or not name.isdecimal():
        return column
    # Any table has a column at a given position, so here the content must agree.
    holds_ids = len(table.unique(column)) == len(table) and not _are_ticks(table, [column])
    return column if holds_ids else None


def _concept_column(table: Table, rest: list[int]) -> int | None:
    """Find the column that lists concepts. Return None if each concept has a column."""
    column = table.column("concept", names.CONCEPT)
    if "concept" not in table.chosen and _are_ticks(table, rest):
        # Here a lone column `skill` holds the skills' numbers, unless they are all 1.
        lone = len(rest) == 1 and not _read_ticks(table, rest).all()
        return column if lone else None
    if column is None and len(rest) == 1 and not {"0", "1"} <= set(table.unique(*rest)):
        return rest[0]
    return column


def _read_long(table: Table, ids: int, concept: int) -> ItemPool:
    item, items = table.ids(ids, "item", gaps=[""])
    table.read_as("item", ids)
    table.read_as("concept", concept)
    # A wide matrix that was melted keeps its zeros.
    ticks = table.find(_TICK_COLUMNS)
    if ticks not in (None, ids, concept) and (needed := _read_ticks(table, [ticks])[:, 0]).any():
        table, item = table.where(needed), item[needed]
    return pool_from_tags(table, item, items, concept)


def _drop_remarks(table: Table, columns: list[int]) -> list[int]:
    """Leave out a total, empty columns, and columns of words beside those of 0 and 1."""

    def is_remark(column: int) -> bool:
        texts = [text for text in table.unique(column) if text]
        words = all(code_of(text) not in _TICKS and number_in(text) is None for text in texts)
        return table.slugs[column] == "total" or words

    dropped = [column for column in columns if is_remark(column)]
    # Beside a single column of ones, such as the marks, the words may be the concepts.
    if len(columns) - len(dropped) < 2:
        dropped = [column for column in columns if not table.filled(column).any()]
    if len(dropped) in (0, len(columns)):
        return columns
    table.note(f"these columns are not read as concepts: {table.listed(dropped)}.")
    return [column for column in columns if column not in dropped]


def _split_tag(text: str) -> list[str]:
    if _NUMBER_LIST.fullmatch(text):
        return re.findall("[0-9]+", text)
    return [] if text in ("", "NA") else text.split("~~")


def _looks_like_list(name: str, concepts: set[str]) -> bool:
    """Tell whether a name seems to be several. A comma counts only between known concepts."""
    parts = re.split(r"\s*,\s*", name)
    return bool(_LIST_MARK.search(name)) or (len(parts) > 1 and concepts.issuperset(parts))


def _are_ticks(table: Table, columns: list[int]) -> bool:
    return all(code_of(text) in _TICKS for text in table.unique(*columns))


def _read_ticks(table: Table, columns: list[int]) -> Mask:
    which, texts = table.factorize(*columns)
    meanings = np.array([_TICKS.get(code_of(text), -1) for text in texts], np.int8)
    ticks = meanings[which].reshape(len(columns), len(table)).T
    if (meanings < 0).any():
        row, at = divmod(int((ticks < 0).argmax()), len(columns))
        problem = (
            f"{table.quoted(row, columns[at])} is not 0 or 1. Change it, or name the column in "
            "`ignore_columns` or, if it lists concepts, in `columns: {concept: HEADER}`."
        )
        raise table.error(row, columns[at], problem, "ignore_columns")
    return ticks > 0


def _build_pool(table: Table, items: Labels, concepts: Labels, needs: Mask) -> ItemPool:
    order = natural_order(items)
    items, needs = items[order], np.ascontiguousarray(needs[order])
    if len(untagged := items[~needs.any(axis=1)]):
        raise InputError(
            f"{table.source}: no concept is marked for item {listing(untagged)}. "
            "Give each item at least one, or remove it here and from the responses."
        )
    return ItemPool(items, concepts, needs)
