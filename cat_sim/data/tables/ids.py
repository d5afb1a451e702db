"""The order of ids, which spellings are the same id, and how the ids of two files are matched."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from string import digits
from unicodedata import normalize

import numpy as np
import pandas as pd

from cat_sim.arrays import NO_ITEM, Ints, Labels
from cat_sim.data.tables.names import MOODLE_QUESTION
from cat_sim.errors import note

_DIGITS = re.compile(r"[0-9]+")
_WHOLE_NUMBER = re.compile(r"^([0-9]+)[.,]0+$")
_BEFORE_NUMBER = re.compile(r"(?<=[^\W\d_])[ ._]+(?=[0-9])")


def natural_order(ids: Labels) -> Ints:
    """Return the indices that sort ids so that Item2 comes before Item10."""
    keys = [f"{_DIGITS.sub(_sortable_number, text.casefold())}\0{text}" for text in ids]
    return np.array(sorted(range(len(ids)), key=keys.__getitem__), np.int32)


def normalize_text(text: str) -> str:
    """Spell texts alike that look alike, whatever their Unicode form, spaces or apostrophes."""
    return " ".join(normalize("NFC", text).split()).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def merge_spellings(texts: Labels, key: Callable[[str], str]) -> tuple[Ints, Labels]:
    """Group the texts that have the same `key`. Return each one's group, and a name for each."""
    group, keys = pd.factorize(np.array([key(text) for text in texts], object))
    if len(keys) == len(texts):
        return group, texts
    return group, pd.Series(texts).groupby(group).min().to_numpy(object)


def note_look_alikes(ids: Iterable[str], source: str, what: str) -> None:
    """Point out two ids that differ only as `Ann`, `ann` and `Ann.` or `7` and `7.0` do."""
    seen: dict[str, str] = {}
    for text in ids:
        key = normalize("NFKC", text).casefold().removesuffix(".0").rstrip(".,;:")
        if (first := seen.setdefault(key, text)) != text:
            note(
                f"{source}: {first!r} and {text!r} are read as two {what}s. "
                "If they are one, spell them alike."
            )
            return


def match_ids(ids: Labels, known: Labels) -> Ints:
    """Return the position of each of the distinct `ids` among the `known` ones, or -1."""
    position = {text: at for at, text in enumerate(known)}
    if not all(text in position for text in ids):
        position = _match_loosely(ids, known) | position
    found = np.array([position.get(text, NO_ITEM) for text in ids], np.int32)

    # R and SPSS cannot call a column 7, so it becomes X7 or Item.7.
    if (found == NO_ITEM).all() and len(prefixes := {text.rstrip(digits) for text in ids}) == 1:
        numbers = [text.removeprefix(*prefixes) for text in ids]
        if set(numbers) == set(known):
            note(f"Items were matched by their numbers: {ids[0]} is item {numbers[0]}.")
            found = np.array([position[number] for number in numbers], np.int32)
    return found


def _match_loosely(ids: Labels, known: Labels) -> dict[str, int]:
    """Match `ITEM 1` with `Item.1` and `7.0` with `7`, unless one file has both spellings."""
    ours, theirs = [*map(_loose_key, ids)], [*map(_loose_key, known)]
    in_ours, in_theirs = Counter(ours), Counter(theirs)
    position = {key: at for at, key in enumerate(theirs)}
    return {
        text: position[key]
        for text, key in zip(ids, ours, strict=True)
        if in_ours[key] == in_theirs[key] == 1
    }


def _loose_key(text: str) -> str:
    plain = normalize_text(normalize("NFKC", MOODLE_QUESTION.sub(r"\1", text))).casefold()
    return _BEFORE_NUMBER.sub("", _WHOLE_NUMBER.sub(r"\1", plain))


def _sortable_number(match: re.Match[str]) -> str:
    number = match[0].lstrip("0")
    return f"{len(number):09}{number}"
