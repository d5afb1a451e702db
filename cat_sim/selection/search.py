"""Finding each student's best available items without a table of all their scores.

The search is exact: it picks what the rule's `scores` would, and breaks ties by the same draws.
`bin_search` does it for one concept, and `bound_search` for any number.
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Keys
from cat_sim.data.availability import Availability, is_available
from cat_sim.data.bank import Bank
from cat_sim.draws import StudentDraws, subkey
from cat_sim.jit import kernel
from cat_sim.protocols import View
from cat_sim.selection import bin_search, bound_search
from cat_sim.selection.base import Rule
from cat_sim.selection.gains import Gain, sort_bank
from cat_sim.tracking import IRT


class Criterion(NamedTuple):
    """A rule's score, as the search knows it."""

    gain: Gain
    sharpness: float = 0.0


class Searchable(Rule):
    """A rule whose `scores` the search can stand in for."""

    def search(
        self,
        view: View,
        availability: Availability,
        draws: StudentDraws,
        ties: Keys,
        n: int = 1,
        uniforms: Floats | None = None,
    ) -> tuple[Ints, bool] | None:
        """Pick what `scores` would pick, without a table of scores. Only the engine calls this.

        Args:
            view: What is known of B students.
            availability: Which items each may be asked.
            draws: The draws that `scores` would be given.
            ties: (B,) the keys of the draws that break ties.
            n: Pick among each student's n best items.
            uniforms: (B,) the draws that say which of those.

        Returns:
            (B,) items, with -1 where none is available, and whether any tie was broken. None means
            that the search cannot serve here.
        """
        if not view.tracker.offers >= IRT or _overrides_scores(type(self)):
            return None
        if (criterion := self._criterion(view.bank)) is None:
            return None
        view, bank, n, gain = self._view(view), view.bank, min(n, len(view.bank)), criterion.gain
        uniforms = np.zeros(len(view)) if uniforms is None else np.ascontiguousarray(uniforms)
        means, asked = np.ascontiguousarray(view.belief.mean), np.ascontiguousarray(view.items)
        if bank.dimensions == 1 and gain in (Gain.DETERMINANT, Gain.TRACE, Gain.VARIANCE):
            bins = bin_search.make_bins(bank)
            return bin_search.search(bins, means, asked, availability, n, uniforms, ties)
        covariances = np.ascontiguousarray(view.belief.covariance)
        squared = covariances @ covariances if gain == Gain.VARIANCE else covariances
        rule = sort_bank(bank), int(gain), float(criterion.sharpness)
        return bound_search.search(
            *rule, means, covariances, squared, asked, availability, n, uniforms, draws.keys, ties
        )

    @abstractmethod
    def _criterion(self, bank: Bank) -> Criterion | None:
        """Describe the score to the search, or give None if it cannot compute it on this bank."""

    def _view(self, view: View) -> View:
        """Return the view that the criterion is applied to."""
        return view


def _overrides_scores(cls: type) -> bool:
    """Whether a user's subclass has `scores` of its own, which no criterion describes."""
    owner = next(base for base in cls.__mro__ if "scores" in vars(base))
    return "_criterion" not in vars(owner)


@kernel
def random_items(items: int, asked: Ints, availability: Availability, keys: Keys) -> Ints:
    """Pick the available item with each student's highest uniform, or -1."""
    # The extra entry of `drawn` is where the padding of `asked`, -1, is written.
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
