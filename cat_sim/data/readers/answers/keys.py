"""Scoring the options that students chose against an answer key."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from cat_sim.arrays import NO_ITEM, Ints, Labels
from cat_sim.data.numerals import code_of
from cat_sim.data.read_options import ReadOptions
from cat_sim.data.readers.answers.layouts import NO_ANSWER, RIGHT, WRONG
from cat_sim.data.tables import names
from cat_sim.data.tables.files import read_table, text_column
from cat_sim.data.tables.ids import as_seen, positions
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, listing, note

Key: TypeAlias = dict[str, tuple[str, ...]]
"""Item -> its right options."""

_EITHER = re.compile(r"\w(\s*(\||/| or )\s*[^\W\d])+")
_TOGETHER = re.compile(r"[^\W\d]([,;+ ]+[^\W\d])+")
_ENOUGH_ANSWERS = 10


def without_key_rows(table: Table, options: ReadOptions) -> tuple[Table, Table | None]:
    """The students' rows, and the key's. Beside another key, a row `KEY` is still no student."""
    if options.key is None:
        return table, None
    own = isinstance(options.key, str)
    named = map(table.position, options.named("student").get("student", ()))
    people = {*names.STUDENT, *names.FULL_NAME, *names.NAME_PARTS}
    usual = [at for at, key in enumerate(table.slugs) if key in people]
    _check_one_version(table, options)
    likely = [*(at for at in named if at is not None), *usual, 0]
    for column in (*likely, *range(1, min(3, len(table.header)))):
        which, texts = table.distinct(column)
        folded = np.array([as_seen(text).casefold() for text in texts], object)
        if own:
            rows = (folded == as_seen(str(options.key)).casefold())[which]
        else:
            rows = np.isin([*map(names.slugify, texts)], names.KEY_ROW)[which]
            rows &= column not in usual or table.slugs[column] not in names.NAME_PARTS
        if column not in likely and rows.sum() > 1:
            continue
        if rows.all():
            raise InputError(f"{table.source} has a key, but no students. Give their answers too.")
        if rows.any():
            # The key's own id is no right option.
            key_rows = table.where(rows)
            cells = [*key_rows.columns]
            cells[column] = text_column([""] * len(key_rows))
            return table.where(~rows), replace(key_rows, columns=cells)
    if own:
        raise InputError(
            f"{table.source} has no row with the id '{options.key}', which `key` names, and there "
            "is no such file. Give the id of the row that holds the right options, or a file that "
            "does.",
            option="key",
        )
    return table, None


def _check_one_version(table: Table, options: ReadOptions) -> None:
    table = table.without(options.ignore_columns)
    column = table.find(("version", "keyversion", "testversion"))
    if column is not None and len(versions := {*table.distinct(column)[1]} - {""}) > 1:
        raise InputError(
            f"{table.source} has the versions {listing(sorted(versions))}, but there is one key. "
            "Give each version a file and item names of its own or, if the key is right for all, "
            f"add {table.header[column]!r} to `ignore_columns`.",
            option="ignore_columns",
        )


def key_of_rows(rows: Table, item: int | None = None, option: int = 0) -> Key:
    """From a row for each `item` and right `option`, or else from one row across the items."""
    if item is not None:
        return _key(zip(rows.texts(item), rows.texts(option), strict=True))
    if len(rows) > 1:
        raise InputError(
            f"{rows.source} has keys in the rows {listing(rows.rows)}. Give one row of right "
            "options, or the columns item and key. Each version of a test needs a file of its own.",
            option="key",
        )
    return _key(zip(rows.header, (cells[0].as_py() for cells in rows.columns), strict=True))


def settled_key(options: ReadOptions, in_file: Key | None) -> Key | None:
    """The key that `options` gives. `in_file` is the one in the responses' own rows."""
    if options.key is None or isinstance(options.key, str):
        return in_file
    if isinstance(options.key, dict):
        key = _key((item, one) for item, right in options.key.items() for one in right)
    else:
        key = _key_in_file(options.key, options)
    differing = [
        item
        for item, right in (in_file or {}).items()
        if item in key and not _options(right) <= _options(key[item])
    ]
    if differing := [item for item in differing if names.slugify(item) not in names.ABOUT_STUDENTS]:
        raise InputError(
            f"the responses have a row of right options, which differs from `key` on the items "
            f"{listing(differing)}. To use that row, set `key` to its id. Otherwise remove it.",
            option="key",
        )
    return key


def _key_in_file(source: Path | pd.DataFrame, options: ReadOptions) -> Key:
    table = read_table(source, "key", options)
    option = table.column("key", names.RIGHT_OPTION)
    item = table.column("item", (*names.ITEM, "id", *names.ROW_NUMBER))
    if option is not None:
        return key_of_rows(table, int(option == 0) if item is None else item, option)
    if len(table.header) == 2 and len(table) > 1:
        return key_of_rows(table, item or 0, 1 - (item or 0))
    return key_of_rows(table)


def _key(pairs: Iterable[tuple[str, str]]) -> Key:
    key: Key = {}
    for item, option in pairs:
        if code_of(option) not in names.MISSING:
            key[item] = (*key.get(item, ()), option)
    return key


def keys_for(key: Key, items: Sequence[str] | Labels) -> list[tuple[str, ...]]:
    """Each item's right options. An item that the key lacks has none."""
    right = [*key.values()]
    place = positions(np.array(items, object), np.array([*key], object))
    return [() if at == NO_ITEM else right[at] for at in place]


def marked(
    table: Table, columns: Sequence[int], item: Ints, items: Labels, key: Key, options: ReadOptions
) -> tuple[Ints, Key]:
    """(rows, columns) of scores, and the key of these `items`. `item` is each cell's among them."""
    right = keys_for(key, items)
    if unkeyed := [name for name, options in zip(items, right, strict=True) if not options]:
        raise InputError(
            f"{table.source}: `key` has no right option for the items {listing(unkeyed)}. Add "
            "them there, below a header, or remove their answers (`ignore_columns` in a wide "
            "file).",
            option="key",
        )
    which, texts = table.distinct(*columns)
    code, codes = pd.factorize(np.array([_option(text) for text in texts], object))
    cells = code[which].reshape(len(columns), len(table)).T
    number = {option: at for at, option in enumerate(codes)}
    pairs = [
        at * len(codes) + number[option]
        for at, own in enumerate(right)
        for option in _options(own) & number.keys()
    ]
    scores = np.isin(item.astype(np.int64) * len(codes) + cells, pairs).astype(np.int8)

    meanings = _meanings(options)
    for option in meanings.keys() & number.keys():
        scores[cells == number[option]] = meanings[option]
    _check_fit(table, np.broadcast_to(item, scores.shape), items, scores)
    _note_other_codes(table, set(codes) - set(meanings), set().union(*map(_options, right)))
    return scores, dict(zip(items, right, strict=True))


def mark(text: str, right: tuple[str, ...], options: ReadOptions) -> int:
    """`marked`, for one answer to an item with these right options."""
    option = _option(text)
    return _meanings(options).get(option, int(option in _options(right)))


def _meanings(options: ReadOptions) -> dict[str, int]:
    """The codes that mean the same whatever the key is."""
    meant = {NO_ANSWER: names.MISSING, WRONG: options.wrong, RIGHT: options.right}
    meanings = {_option(text): score for score, given in meant.items() for text in given}
    return meanings | dict.fromkeys(map(_option, options.missing), NO_ANSWER)


def _option(text: str) -> str:
    """One spelling of a choice, so that `C, a` is `A;C`."""
    code = code_of(as_seen(text))
    return ",".join(sorted(re.findall(r"\w", code))) if _TOGETHER.fullmatch(code) else code


def _options(right: Iterable[str]) -> set[str]:
    """In a key, `B|C` and `B or C` accept either."""
    spelt = {_option(text) for text in right}
    either = (re.split(r"\s*(?:\||/| or )\s*", text) for text in spelt if _EITHER.fullmatch(text))
    return spelt.union(*either)


def _check_fit(table: Table, item: Ints, items: Labels, scores: Ints) -> None:
    """A key in letters makes every answer in numbers wrong."""
    asked = np.bincount(item[scores != NO_ANSWER], minlength=len(items))
    never = np.bincount(item[scores == RIGHT], minlength=len(items)) == 0
    judged = asked >= _ENOUGH_ANSWERS
    if (never & judged).sum() > judged.sum() / 2 or (
        never.all() and asked.sum() >= _ENOUGH_ANSWERS
    ):
        raise InputError(
            f"{table.source}: no one chose the option that `key` has for the items "
            f"{listing(items[never & (asked > 0)])}. Write the key's options as the answers are "
            "written or, if the answers are scored already, remove `key`.",
            option="key",
        )
    if (never & judged).any():
        note(
            f"{table.source}: no one chose the option that `key` has for these items: "
            f"{listing(items[never & judged])}."
        )


def _note_other_codes(table: Table, chosen: set[str], right: set[str]) -> None:
    if all(re.fullmatch("[a-h]", option) for option in right):
        others = [code for code in chosen if not re.fullmatch("[a-h](,?[a-h])*", code)]
    elif all(re.fullmatch("[0-6]", option) for option in right):
        others = [code for code in chosen if not re.fullmatch("[1-6]", code) and code not in right]
    else:
        return
    if others:
        note(
            f"{table.source}: the codes {listing(map(repr, sorted(others)))} count as wrong. "
            "List any that mean no answer under `missing`."
        )
