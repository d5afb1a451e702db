"""The order of ids, and how the items of two files are matched."""

import re
from collections import Counter

import numpy as np

from cat_sim.arrays import NO_ITEM, Ints, Labels
from cat_sim.errors import note

_DIGITS = re.compile(r"[0-9]+")


def natural_order(ids: Labels) -> Ints:
    """The order in which Item2 comes before Item10, whatever order the ids came in."""
    keys = [f"{_DIGITS.sub(_by_size, text.casefold())}\0{text}" for text in ids]
    return np.array(sorted(range(len(ids)), key=keys.__getitem__), np.int32)


def positions(items: Labels, known: Labels) -> Ints:
    """Where each of the distinct `items` is among the `known` ones, or -1."""
    place = {text: at for at, text in enumerate(known)}
    # Letter case is overlooked only where it tells no two ids apart.
    known_as, asked_as = Counter(map(str.casefold, known)), Counter(map(str.casefold, items))
    folded = {
        text.casefold(): at
        for text, at in place.items()
        if known_as[text.casefold()] == asked_as[text.casefold()] == 1
    }
    found = np.array([place.get(text, folded.get(text.casefold(), NO_ITEM)) for text in items])

    # R and SPSS cannot call a column 7, so it becomes X7 or Item.7.
    prefixes = {text.rstrip("0123456789") for text in items}
    if (found == NO_ITEM).all() and len(prefixes) == 1:
        numbers = [text.removeprefix(*prefixes) for text in items]
        if all(number in place for number in numbers):
            note(f"Items were matched by their numbers: {items[0]} is item {numbers[0]}.")
            found = np.array([place[number] for number in numbers])
    return found.astype(np.int32)


def _by_size(digits: re.Match[str]) -> str:
    number = digits[0].lstrip("0")
    return f"{len(number):09}{number}"
