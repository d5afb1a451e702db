"""The order of ids, which of them are the same, and how the items of two files are matched."""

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
    """The order in which Item2 comes before Item10, whatever order the ids came in."""
    keys = [f"{_DIGITS.sub(_by_size, text.casefold())}\0{text}" for text in ids]
    return np.array(sorted(range(len(ids)), key=keys.__getitem__), np.int32)


def as_seen(text: str) -> str:
    """One spelling for texts that a reader cannot tell apart."""
    return " ".join(normalize("NFC", text).split()).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def merged(texts: Labels, key: Callable[[str], str]) -> tuple[Ints, Labels]:
    """Each text's place among one spelling for each `key`, in the order of their first use."""
    place, keys = pd.factorize(np.array([key(text) for text in texts], object))
    if len(keys) == len(texts):
        return place, texts
    return place, pd.Series(texts).groupby(place).min().to_numpy(object)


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


def positions(items: Labels, known: Labels) -> Ints:
    """Where each of the distinct `items` is among the `known` ones, or -1."""
    place = {text: at for at, text in enumerate(known)}
    if not all(text in place for text in items):
        place = _loose_matches(items, known) | place
    found = np.array([place.get(text, NO_ITEM) for text in items], np.int32)

    # R and SPSS cannot call a column 7, so it becomes X7 or Item.7.
    if (found == NO_ITEM).all() and len(prefixes := {t.rstrip(digits) for t in items}) == 1:
        numbers = [text.removeprefix(*prefixes) for text in items]
        if set(numbers) == set(known):
            note(f"Items were matched by their numbers: {items[0]} is item {numbers[0]}.")
            found = np.array([place[number] for number in numbers], np.int32)
    return found


def _loose_matches(items: Labels, known: Labels) -> dict[str, int]:
    """`ITEM 1` is `Item.1` and `7.0` is `7`, as long as that tells no two ids of a file apart."""
    asked, offered = [_loosely(text) for text in items], [_loosely(text) for text in known]
    times_asked, times_offered = Counter(asked), Counter(offered)
    place = {key: at for at, key in enumerate(offered)}
    return {
        text: place[key]
        for text, key in zip(items, asked, strict=True)
        if times_asked[key] == times_offered[key] == 1
    }


def _loosely(item: str) -> str:
    plain = as_seen(normalize("NFKC", MOODLE_QUESTION.sub(r"\1", item))).casefold()
    return _BEFORE_NUMBER.sub("", _WHOLE_NUMBER.sub(r"\1", plain))


def _by_size(match: re.Match[str]) -> str:
    number = match[0].lstrip("0")
    return f"{len(number):09}{number}"
