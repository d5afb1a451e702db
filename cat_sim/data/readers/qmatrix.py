"""Q-matrices, with a column for each concept or a row for each item and concept."""

import re
from dataclasses import replace
from unicodedata import normalize

import numpy as np
from scipy.sparse import coo_array

from cat_sim.arrays import NO_ITEM, Ints, Labels, Mask
from cat_sim.data.numerals import code_of, number_in
from cat_sim.data.pool import ItemPool
from cat_sim.data.read_options import ReadOptions
from cat_sim.data.tables import limits, names
from cat_sim.data.tables.ids import as_seen, merged, natural_order, note_look_alikes, positions
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, listing, note

_TICKS = dict.fromkeys((*names.MISSING, "0", "false"), 0)
_TICKS |= dict.fromkeys(("1", "true", "x", "\N{CHECK MARK}", "\N{HEAVY CHECK MARK}"), 1)
_TICK_COLUMNS = ("needs", "required", "value", "weight", "q")

# ASSISTments writes two skills as 10_13, Python as [10, 13], and DataShop as add~~carry.
_NUMBER_LIST = re.compile(r"[0-9]+(_[0-9]+)+|\[[0-9, ]*\]")
_LIST_MARK = re.compile(r"[;|]|^\[.*,")
_PROSE = re.compile(r"[?!=+]|\S \S+ \S")


def qmatrix_of(table: Table, options: ReadOptions) -> tuple[ItemPool, bool]:
    """The pool, and whether the table has ids. Without them, items are numbered from `first_id`."""
    if (people := table.find(("student", "studentid", "userid"))) is not None:
        raise InputError(
            f"{table.source} is given as the Q-matrix, but it has the column "
            f"{table.header[people]!r}, as responses do. Exchange the two files if they are "
            "swapped, or else rename the column."
        )
    table = table.with_roles(options.named("concept"))
    column = _id_column(table, options)
    rest = [
        at
        for at, name in enumerate(table.header)
        if at != column and (at > 0 or not names.is_unnamed(name))
    ]
    if not rest:
        raise InputError(
            f"{table.source} names no concept. Give it a column of 0 and 1 for each concept, "
            "or the two columns item and concept."
        )
    concept = _concept_column(table, rest)
    if column is not None and concept is not None:
        return _long(table, column, concept), True
    items = row_ids(table, options) if column is None else distinct_items(table, column)
    limits.check_concepts(table.source, len(items), len(rest))
    rest = _without_remarks(table, rest)
    table.read_as("concepts", *rest)
    pool = _checked(table, items, table.labels(rest, "concept"), _ticks(table, rest))
    return pool, column is not None


def row_ids(table: Table, options: ReadOptions) -> Labels:
    return _counted(len(table), 1 if options.first_id is None else options.first_id)


def _counted(count: int, first: int) -> Labels:
    return np.array([str(number) for number in range(first, first + count)], object)


def named_after(
    qmatrix: ItemPool, items: Labels, source: str, first_id: int | None, wide: bool
) -> ItemPool:
    """A Q-matrix without ids, under the numbers or the columns of the responses' items."""
    numbers, count = set(map(code_of, items)), len(qmatrix)
    firsts = [0, 1] if first_id is None else [first_id]
    fitting = [first for first in firsts if numbers <= set(_counted(count, first))]
    if len(fitting) > 1:
        raise InputError(
            f"{source} has no item ids, and the responses do not tell whether its first row is "
            "item 0 or item 1. Set `first_id: 0` or `first_id: 1`, or give it a column `item`.",
            option="first_id",
        )
    if fitting:
        qmatrix = replace(qmatrix, items=_counted(count, *fitting))
    if fitting or not wide or len(items) != count:
        first, last = qmatrix.items[[0, -1]]
        note(f"{source} has no item ids, so its rows are items {first} to {last} (`first_id`).")
        return qmatrix
    rows = positions(items, qmatrix.items)
    if (rows == NO_ITEM).any():
        rows = np.arange(len(items), dtype=np.int32)
        note(f"{source} has no item ids, so its rows are taken in order as {listing(items, 3)}.")
    order = natural_order(items)
    return ItemPool(items[order], qmatrix.concepts, qmatrix.needs[rows[order]])


def one_concept(items: Labels) -> ItemPool:
    needs = np.ones((len(items), 1), bool)
    return ItemPool(items[natural_order(items)], np.array(["ability"], object), needs)


def item_column(table: Table, options: ReadOptions) -> int | None:
    """The ids in a table about items. The user's choice may be meant for the responses alone."""

    def names_items(column: int) -> bool:
        return table.slugs[column] in ("item", "itemid", "id") or not _ticked(table, [column])

    def is_no_prose(column: int) -> bool:
        return not any(map(_PROSE.search, table.distinct(column)[1][:100]))

    if (column := _chosen_ids(table, options)) is None:
        found = (table.find([key]) for key in (*names.ITEM, "id"))
        usual = [at for at in found if at is not None and names_items(at)]
        short = [at for at in usual if table.slugs[at] == "item" or is_no_prose(at)]
        row_names = 0 if names.is_unnamed(table.header[0]) else None
        column = next(iter(short or usual), row_names)
    if column is not None:
        table.read_as("item", column)
    return column


def _chosen_ids(table: Table, options: ReadOptions) -> int | None:
    name, *joined = options.named("item").get("item", ("",))
    column = None if joined or not name else table.position(name)
    if column is None or not name.isdecimal():
        return column
    # A position may be one in the responses, so here the content must agree.
    differ = len(table.distinct(column)[1]) == len(table) and not _ticked(table, [column])
    return column if differ else None


def distinct_items(table: Table, column: int, what: str = "item") -> Labels:
    """The ids of a table that has one row for each item, in its order."""
    table.read_as(what, column)
    which, items = table.ids(column, what, gaps=[""])
    if len(items) < len(table):
        row = int((which != np.arange(len(table))).argmax())
        raise table.error(
            row,
            column,
            f"{what} {table.quoted(row, column)} is also in row {table.rows[which[row]]}. "
            f"Give each {what} one row, or name the ids with `columns: {{{what}: HEADER}}`.",
            "columns",
        )
    return items


def ticked_qmatrix(table: Table, item: Ints, items: Labels, columns: list[int]) -> ItemPool:
    """From rows of responses that repeat their item's row of the Q-matrix."""
    table.read_as("concepts", *columns)
    needs = np.zeros((len(items), len(columns)), bool)
    np.logical_or.at(needs, item, _ticks(table, columns))
    return _checked(table, items, table.labels(columns, "concept"), needs)


def tagged_qmatrix(
    table: Table, item: Ints, items: Labels, column: int, untagged: str | None = None
) -> ItemPool:
    """From rows that pair an item with a concept. Items without any get the concept `untagged`."""
    tag, tags = table.distinct(column)
    listed = [(at, concept) for at, text in enumerate(tags) for concept in _concepts_in(text)]
    same, spelt = merged(
        np.array([concept for _, concept in listed], object),
        lambda text: as_seen(normalize("NFKC", text)).casefold(),
    )
    pairs = [(at, spelt[one]) for (at, _), one in zip(listed, same, strict=True)]
    concepts = np.array(list({concept for _, concept in pairs}), object)
    concepts = concepts[natural_order(concepts)]
    limits.check_concepts(table.source, len(items), len(concepts))
    place = {concept: at for at, concept in enumerate(concepts)}
    links = np.array([(at, place[concept]) for at, concept in pairs], int).reshape(-1, 2).T
    meaning = coo_array((np.ones(len(pairs), bool), tuple(links)), (len(tags), len(concepts)))
    tagging = coo_array((np.ones(len(item), bool), (item, tag)), (len(items), len(tags)))
    needs = (tagging @ meaning).toarray()

    if lists := [text for text in concepts if _lists_others(text, place)]:
        note(
            f"{table.source}: {lists[0]!r} is read as one concept. "
            "If it is several, give the item a row for each."
        )
    note_look_alikes(concepts, table.source, "concept")
    if untagged and (bare := ~needs.any(axis=1)).any():
        note(
            f"{table.source}: items without a {table.header[column]} share the concept "
            f"'{untagged}': {listing(items[bare])}."
        )
        if untagged not in place:
            concepts, needs = np.append(concepts, untagged), np.column_stack([needs, bare])
        needs[bare, place.get(untagged, -1)] = True
    return _checked(table, items, concepts, needs)


def _id_column(table: Table, options: ReadOptions) -> int | None:
    column = item_column(table, options)
    if column is not None or _ticked(table, [0]):
        return column
    return int(len(table.slugs) == 2 and table.slugs[0] in names.CONCEPT)


def _without_remarks(table: Table, columns: list[int]) -> list[int]:
    """A total is no concept, nor is an empty column, or one of words beside those of 0 and 1."""

    def remark(column: int) -> bool:
        words = [text for text in table.distinct(column)[1] if text]
        prose = all(code_of(word) not in _TICKS and number_in(word) is None for word in words)
        return table.slugs[column] == "total" or (bool(words) and prose)

    empty = [column for column in columns if not table.filled(column).any()]
    aside = [column for column in columns if column in empty or remark(column)]
    # Beside a single column of ones, such as the marks, the words may be the concepts.
    if len(columns) - len(aside) < 2:
        aside = empty
    if len(aside) in (0, len(columns)):
        return columns
    left_out = listing(table.header[at] or f"column {at + 1}" for at in aside)
    note(f"{table.source}: these columns are not read as concepts: {left_out}.")
    return [column for column in columns if column not in aside]


def _concept_column(table: Table, rest: list[int]) -> int | None:
    """The column that lists concepts, or None if each concept has a column."""
    column = table.column("concept", names.CONCEPT)
    if "concept" not in table.chosen and _ticked(table, rest):
        # Here a lone column `skill` holds the skills' numbers, unless they are all 1.
        lone = len(rest) == 1 and not _ticks(table, rest).all()
        return column if lone else None
    if column is None and len(rest) == 1 and not {"0", "1"} <= set(table.distinct(*rest)[1]):
        return rest[0]
    return column


def _long(table: Table, column: int, concept: int) -> ItemPool:
    item, items = table.ids(column, "item", gaps=[""])
    table.read_as("item", column)
    table.read_as("concept", concept)
    # A wide matrix that was melted keeps its zeros.
    ticks = table.find(_TICK_COLUMNS)
    if ticks not in (None, column, concept) and (needed := _ticks(table, [ticks])[:, 0]).any():
        table, item = table.where(needed), item[needed]
    return tagged_qmatrix(table, item, items, concept)


def _concepts_in(text: str) -> list[str]:
    if _NUMBER_LIST.fullmatch(text):
        return re.findall("[0-9]+", text)
    return [] if text in ("", "NA") else text.split("~~")


def _lists_others(text: str, concepts: dict[str, int]) -> bool:
    """A comma may also be part of a name."""
    parts = re.split(r"\s*,\s*", text)
    return bool(_LIST_MARK.search(text)) or (len(parts) > 1 and all(p in concepts for p in parts))


def _ticked(table: Table, columns: list[int]) -> bool:
    return all(code_of(text) in _TICKS for text in table.distinct(*columns)[1])


def _ticks(table: Table, columns: list[int]) -> Mask:
    which, texts = table.distinct(*columns)
    meanings = np.array([_TICKS.get(code_of(text), -1) for text in texts], np.int8)
    ticks = meanings[which].reshape(len(columns), len(table)).T
    if (meanings < 0).any():
        row, at = divmod(int((ticks < 0).argmax()), len(columns))
        raise table.error(
            row,
            columns[at],
            f"{table.quoted(row, columns[at])} is not 0 or 1. Change it, or name the column in "
            "`ignore_columns` or, if it lists concepts, in `columns: {concept: HEADER}`.",
            "ignore_columns",
        )
    return ticks > 0


def _checked(table: Table, items: Labels, concepts: Labels, needs: Mask) -> ItemPool:
    order = natural_order(items)
    items, needs = items[order], np.ascontiguousarray(needs[order])
    if len(bare := items[~needs.any(axis=1)]):
        raise InputError(
            f"{table.source}: no concept is marked for item {listing(bare)}. "
            "Give each item at least one, or remove it here and from the responses."
        )
    return ItemPool(items, concepts, needs)
