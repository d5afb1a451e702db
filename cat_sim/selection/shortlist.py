"""The best n items that a search has met so far, and the pick among them."""

from typing import NamedTuple

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Index, Ints
from cat_sim.draws import uniform_at
from cat_sim.jit import inlined
from cat_sim.protocols import TIE


class Shortlists(NamedTuple):
    """Working space with a row for each student who is being searched for."""

    best: Floats
    """(rows, n) the highest scores, in falling order."""
    items: Ints
    """(rows, J) every item that was among the best, or tied with them, when it was met."""
    scores: Floats
    """(rows, J) the scores of those items."""
    counts: Ints
    """(rows,) how many items are listed."""


@inlined
def clear(lists: Shortlists, row: int) -> None:
    lists.counts[row] = 0
    for place in range(lists.best.shape[1]):
        lists.best[row, place] = -np.inf


@inlined
def enter(lists: Shortlists, row: int, item: Index, score: float) -> float:
    """Put an item on the list, and return the score below which no other can matter."""
    best, count = lists.best[row], lists.counts[row]
    lists.items[row, count], lists.scores[row, count], lists.counts[row] = item, score, count + 1
    for place in range(len(best)):
        best[place], score = max(best[place], score), min(best[place], score)
    return best[-1] - 10 * TIE * abs(best[-1])


@inlined
def pick(lists: Shortlists, row: int, uniform: float, key: np.uint64) -> tuple[int, bool]:
    """Pick the item that `uniform` draws among the best, and say whether `key` broke a tie."""
    count = lists.counts[row]
    if not count:
        return NO_ITEM, False
    drawn = lists.best[row, int(uniform * min(count, lists.best.shape[1]))]
    picked, tied = NO_ITEM, False
    for at in range(count):
        if abs(lists.scores[row, at] - drawn) <= TIE * abs(drawn):
            item, tied = lists.items[row, at], picked != NO_ITEM
            if not tied or uniform_at(key, item) > uniform_at(key, picked):
                picked = item
    return picked, tied
