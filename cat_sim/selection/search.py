"""The one search for each student's best open items, which never builds a table of scores.

It is exact: it picks what the rule's `scores` would, and settles ties by the same draws.
"""

from typing import NamedTuple

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Keys
from cat_sim.data.availability import Availability, is_available
from cat_sim.data.bank import Bank
from cat_sim.data.options import Options
from cat_sim.draws import StudentDraws, subkey
from cat_sim.jit import kernel
from cat_sim.protocols import View
from cat_sim.selection import bin_search, bound_search
from cat_sim.selection.gains import Gain, by_length
from cat_sim.tracking import IRT


class Criterion(NamedTuple):
    """A rule's score, as the search knows it."""

    gain: Gain
    sharpness: float = 0.0


class Searchable(Options):
    """A rule whose `scores` the search can stand in for."""

    def criterion(self, bank: Bank) -> Criterion | None:
        """None where the search cannot."""
        return None

    def seen(self, view: View) -> View:
        """The view that the criterion is applied to."""
        return view

    def search(
        self,
        view: View,
        availability: Availability,
        draws: StudentDraws,
        ties: Keys,
        n: int = 1,
        places: Floats | None = None,
    ) -> tuple[Ints, bool] | None:
        """Each student's best item, or the one of their n best that `places` draws."""
        # A user's subclass may score otherwise than its parent's criterion does.
        own = vars(type(self)).keys() & {"scores", "criterion"} != {"scores"}
        criterion = self.criterion(view.bank) if own and view.tracker.offers >= IRT else None
        return criterion and _best_open(
            criterion, self.seen(view), availability, draws, ties, n, places
        )


def _best_open(
    criterion: Criterion,
    view: View,
    availability: Availability,
    draws: StudentDraws,
    ties: Keys,
    n: int,
    places: Floats | None,
) -> tuple[Ints, bool]:
    bank, n = view.bank, min(n, len(view.bank))
    places = np.zeros(len(view)) if places is None else np.ascontiguousarray(places)
    means, asked = np.ascontiguousarray(view.belief.mean), np.ascontiguousarray(view.items)
    if bank.dimensions == 1 and criterion.gain in (Gain.DETERMINANT, Gain.TRACE, Gain.VARIANCE):
        return bin_search.search(bin_search.bins(bank), means, asked, availability, n, places, ties)
    covariances = np.ascontiguousarray(view.belief.covariance)
    return bound_search.search(
        by_length(bank),
        int(criterion.gain),
        float(criterion.sharpness),
        means,
        covariances,
        covariances @ covariances if criterion.gain == Gain.VARIANCE else covariances,
        asked,
        availability,
        n,
        places,
        draws.keys,
        ties,
    )


@kernel
def random_items(items: int, asked: Ints, availability: Availability, keys: Keys) -> Ints:
    """The open item with each student's highest uniform."""
    picks, drawn = np.full(len(keys), NO_ITEM, np.int32), np.empty(items + 1, np.uint64)
    for row, key in enumerate(keys):
        for item in range(items):  # On its own, this loop uses vector instructions.
            drawn[item] = subkey(key, item)
        for column in range(asked.shape[1]):
            drawn[asked[row, column]] = 0
        highest = np.uint64(0)
        for item in range(items):
            if drawn[item] > highest and is_available(availability, row, item):
                highest, picks[row] = drawn[item], item
    return picks
