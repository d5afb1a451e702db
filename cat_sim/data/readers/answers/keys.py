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
from cat_sim.data.readers.answers.scoring import NO_ANSWER, RIGHT, WRONG
from cat_sim.data.tables import names
from cat_sim.data.tables.files import read_table
from cat_sim.data.tables.ids import match_ids, normalize_text
from cat_sim.data.tables.table import Table, text_column
from cat_sim.errors import InputError, listing

Key: TypeAlias = dict[str, tuple[str, ...]]
"""Each item's right options."""

_EITHER = re.compile(r"\w(\s*(\||/| or )\s*[^\W\d])+")
_TOGETHER = re.compile(r"[^\W\d]([,;+ ]+[^\W\d])+")
_ENOUGH_ANSWERS = 10


def split_key_rows(table: Table, options: ReadOptions) -> tuple[Table, Table | None]:
    """Separate the students' rows from the key's. Beside a key file, a row `KEY` is no student."""
    if options.key is None:
        return table, None
    _refuse_several_versions(table.without(options.ignore_columns))
    key_id = normalize_text(options.key).casefold() if isinstance(options.key, str) else None
    named = map(table.position, options.named("student").get("student", ()))
    usual = [at for at, slug in enumerate(table.slugs) if slug in names.ID_OR_NAME]
    likely = [*(at for at in named if at is not None), *usual, 0]
    for column in (*likely, *range(1, min(3, len(table.header)))):
        if key_id is not None:
            rows = table.apply(lambda text: normalize_text(text).casefold() == key_id, column)
        else:
            rows = table.apply(lambda text: names.slugify(text) in names.KEY_ROW, column)
            rows &= table.slugs[column] not in names.NAME_PARTS  # Key is a surname too.
        if column not in likely and rows.sum() > 1:
            continue
        if rows.all():
            raise InputError(f"{table.source} has a key, but no students. Give their answers too.")
        if rows.any():
            key_rows = table.where(rows)
            cells = [*key_rows.columns]
            cells[column] = text_column([""] * len(key_rows))  # Its id is no right option.
            return table.where(~rows), replace(key_rows, columns=cells)
    if key_id is not None:
        raise InputError(
            f"{table.source} has no row with the id '{options.key}', which `key` names, and there "
            "is no such file. Give the id of the row that holds the right options, or a file that "
            "does.",
            option="key",
        )
    return table, None


def find_key_row(table: Table) -> str | None:
    """Return the id of a first or last row that calls itself the key."""
    cells = (column[row].as_py() for row in (0, len(table) - 1) for column in table.columns[:3])
    return next((text for text in cells if names.slugify(text) in names.KEY_ROW), None)


def read_long_key(table: Table, item: int, option: int) -> Key:
    """Read a key from the columns of items and of their right options."""
    return _collect_key(zip(table.texts(item), table.texts(option), strict=True))


def read_wide_key(table: Table) -> Key:
    """Read a key from one row below the items' names."""
    if len(table) > 1:
        raise InputError(
            f"{table.source} has keys in the rows {listing(table.rows)}. Give one row of right "
            "options, or the columns item and key. Each version of a test needs a file of its own.",
            option="key",
        )
    return _collect_key((item, table.cell(0, at)) for at, item in enumerate(table.header))


def resolve_key(options: ReadOptions, in_responses: Key | None) -> Key | None:
    """Return the key that `options` names, and check it against any in the responses' own rows."""
    if options.key is None or isinstance(options.key, str):
        return in_responses
    if isinstance(options.key, dict):
        key = _collect_key((item, one) for item, right in options.key.items() for one in right)
    else:
        key = _read_key_file(options.key, options)
    differing = [
        item
        for item, right in (in_responses or {}).items()
        if item in key and not _accepted(right) <= _accepted(key[item])
        if names.slugify(item) not in names.ABOUT_STUDENTS
    ]
    if differing:
        raise InputError(
            f"the responses have a row of right options, which differs from `key` on the items "
            f"{listing(differing)}. To use that row, set `key` to its id. Otherwise remove it.",
            option="key",
        )
    return key


def right_options(key: Key, items: Sequence[str] | Labels) -> list[tuple[str, ...]]:
    """List each item's right options. An item that the key lacks has none."""
    right = [*key.values()]
    found = match_ids(np.array(items, object), np.array([*key], object))
    return [() if at == NO_ITEM else right[at] for at in found]


def score_choices(
    table: Table, columns: Sequence[int], item: Ints, items: Labels, key: Key, options: ReadOptions
) -> tuple[Ints, Key]:
    """Return (rows, columns) of scores, and the key under the ids of `items`.

    `item` broadcasts to that shape, and is the position of each cell's item among `items`.
    """
    right = right_options(key, items)
    if unkeyed := [name for name, own in zip(items, right, strict=True) if not own]:
        raise InputError(
            f"{table.source}: `key` has no right option for the items {listing(unkeyed)}. Add "
            "them there, below a header, or remove their answers (`ignore_columns` in a wide "
            "file).",
            option="key",
        )
    which, texts = table.factorize(*columns)
    choice, choices = pd.factorize(np.array([_spell_choice(text) for text in texts], object))
    cells = choice[which].reshape(len(columns), len(table)).T
    number = {text: at for at, text in enumerate(choices)}
    right_pairs = [
        at * len(choices) + number[text]
        for at, own in enumerate(right)
        for text in _accepted(own) & number.keys()
    ]
    scores = np.isin(item.astype(np.int64) * len(choices) + cells, right_pairs).astype(np.int8)

    fixed = _fixed_scores(options)
    for text in fixed.keys() & number.keys():
        scores[cells == number[text]] = fixed[text]
    _check_key_fits(table, np.broadcast_to(item, scores.shape), items, scores)
    _note_other_codes(table, set(choices) - set(fixed), set().union(*map(_accepted, right)))
    return scores, dict(zip(items, right, strict=True))


def score_choice(text: str, right: tuple[str, ...], options: ReadOptions) -> int:
    """Score one answer to an item that has these right options."""
    choice = _spell_choice(text)
    return _fixed_scores(options).get(choice, int(choice in _accepted(right)))


def _refuse_several_versions(table: Table) -> None:
    column = table.find(("version", "keyversion", "testversion"))
    if column is not None and len(versions := {*table.unique(column)} - {""}) > 1:
        raise InputError(
            f"{table.source} has the versions {listing(sorted(versions))}, but there is one key. "
            "Give each version a file and item names of its own or, if the key is right for all, "
            f"add {table.header[column]!r} to `ignore_columns`.",
            option="ignore_columns",
        )


def _read_key_file(source: Path | pd.DataFrame, options: ReadOptions) -> Key:
    table = read_table(source, "key", options)
    option = table.column("key", names.RIGHT_OPTION)
    item = table.column("item", (*names.ITEM, "id", *names.ROW_NUMBER))
    if option is not None:
        return read_long_key(table, int(option == 0) if item is None else item, option)
    if len(table.header) == 2 and len(table) > 1:
        return read_long_key(table, item or 0, 1 - (item or 0))
    return read_wide_key(table)


def _collect_key(pairs: Iterable[tuple[str, str]]) -> Key:
    key: Key = {}
    for item, option in pairs:
        if code_of(option) not in names.MISSING:
            key[item] = (*key.get(item, ()), option)
    return key


def _fixed_scores(options: ReadOptions) -> dict[str, int]:
    """Return the score of each code that means the same whatever the key is."""
    codes = {NO_ANSWER: names.MISSING, WRONG: options.wrong, RIGHT: options.right}
    scores = {_spell_choice(text): score for score, texts in codes.items() for text in texts}
    return scores | dict.fromkeys(map(_spell_choice, options.missing), NO_ANSWER)


def _spell_choice(text: str) -> str:
    """Spell a choice in one way, so that `C, a` is `A;C`."""
    code = code_of(normalize_text(text))
    return ",".join(sorted(re.findall(r"\w", code))) if _TOGETHER.fullmatch(code) else code


def _accepted(right: Iterable[str]) -> set[str]:
    """Return the choices that these entries of a key accept. `B|C` and `B or C` accept either."""
    texts = set(map(_spell_choice, right))
    either = (re.split(r"\s*(?:\||/| or )\s*", text) for text in texts if _EITHER.fullmatch(text))
    return texts.union(*either)


def _check_key_fits(table: Table, item: Ints, items: Labels, scores: Ints) -> None:
    """Question a key whose options nobody chose, such as letters beside answers in numbers."""
    asked = np.bincount(item[scores != NO_ANSWER], minlength=len(items))
    never_right = np.bincount(item[scores == RIGHT], minlength=len(items)) == 0
    judged = asked >= _ENOUGH_ANSWERS
    suspect = never_right & judged
    if suspect.sum() > judged.sum() / 2 or (never_right.all() and asked.sum() >= _ENOUGH_ANSWERS):
        raise InputError(
            f"{table.source}: no one chose the option that `key` has for the items "
            f"{listing(items[never_right & (asked > 0)])}. Write the key's options as the answers "
            "are written or, if the answers are scored already, remove `key`.",
            option="key",
        )
    if unchosen := listing(items[suspect]):
        table.note(f"no one chose the option that `key` has for these items: {unchosen}.")


def _note_other_codes(table: Table, chosen: set[str], right: set[str]) -> None:
    """Point out any code beside the options A to H or 1 to 6, since it may mean no answer."""
    if all(re.fullmatch("[a-h]", option) for option in right):
        others = [code for code in chosen if not re.fullmatch("[a-h](,?[a-h])*", code)]
    elif all(re.fullmatch("[0-6]", option) for option in right):
        others = [code for code in chosen if not re.fullmatch("[1-6]", code) and code not in right]
    else:
        return
    if others:
        table.note(
            f"the codes {listing(map(repr, sorted(others)))} count as wrong. "
            "List any that mean no answer under `missing`."
        )
