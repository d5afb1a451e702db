"""The search for the most informative items on one concept.

The ability scale is cut into bins. Each lists the items by an upper bound on the information that
they give anywhere in it, so a search can end after a few of them.
"""

from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats, Ints, Keys, cached_per_object
from cat_sim.data.availability import Availability, is_available
from cat_sim.data.bank import Bank
from cat_sim.data.response_models.packed import PackedBank, information_at
from cat_sim.jit import inlined, kernel
from cat_sim.selection import shortlist
from cat_sim.selection.gains import max_weights, overshoot

_RANGE_IN_SDS = 4.5
"""The bins cover this much on either side of the mean. One more serves all abilities beyond."""
_MIN_BINS, _MAX_BINS, _CELLS = 16, 256, 1 << 21


class Bins(NamedTuple):
    bank: PackedBank
    slopes: Floats
    lowest: float
    width: float
    items: Ints
    """(bins + 1, J) the items, in falling order of their upper bounds."""
    upper_bounds: Floats


@cached_per_object
def make_bins(bank: Bank) -> Bins:
    count = int(np.clip(_CELLS // len(bank), _MIN_BINS, _MAX_BINS))
    edges, width = np.linspace(-_RANGE_IN_SDS, _RANGE_IN_SDS, count + 1, retstep=True)
    edges, width, slopes = bank.mean + bank.sd * edges, bank.sd * width, bank.slopes[:, 0].copy()
    at_edges, anywhere = bank.information(edges[:, None]), max_weights(bank)
    within = np.maximum(at_edges[:-1], at_edges[1:]) * overshoot(bank, slopes * width)
    bounds = np.vstack([np.minimum(within, anywhere), anywhere]) * slopes**2
    items = np.argsort(-bounds, axis=1).astype(np.int32)
    ordered = np.take_along_axis(bounds, items, axis=1)
    return Bins(bank.packed, slopes, float(edges[0]), float(width), items, ordered)


@kernel
def search(
    bins: Bins,
    means: Floats,
    asked: Ints,
    availability: Availability,
    n: int,
    uniforms: Floats,
    ties: Keys,
) -> tuple[Ints, bool]:
    """Pick each student's item as `Searchable.search` describes."""
    size = len(bins.slopes)
    lists = shortlist.Shortlists(
        np.empty((1, n)), np.empty((1, size), np.int32), np.empty((1, size)), np.zeros(1, np.int64)
    )
    # `asked_by` has the latest student to have been asked each item, and an entry for -1.
    picks, asked_by = np.empty(len(means), np.int32), np.full(size + 1, -1)
    tied = _fill_picks(bins, means, asked, availability, uniforms, ties, lists, asked_by, picks)
    return picks, tied


@inlined
def _fill_picks(
    bins: Bins,
    means: Floats,
    asked: Ints,
    availability: Availability,
    uniforms: Floats,
    ties: Keys,
    lists: shortlist.Shortlists,
    asked_by: Ints,
    picks: Ints,
) -> bool:
    """Do the search. It is kept apart from the allocations, so that it counts no references."""
    size, last_bin, any_tie = len(bins.slopes), len(bins.items) - 1, False
    for row in range(len(means)):
        for column in range(asked.shape[1]):
            asked_by[asked[row, column]] = row
        ability, min_score = means[row, 0], -np.inf
        position = (ability - bins.lowest) / bins.width
        own_bin = int(position) if 0 <= position < last_bin else last_bin
        shortlist.clear(lists, 0)
        for rank in range(size):
            if bins.upper_bounds[own_bin, rank] < min_score:
                break
            item = np.uint32(bins.items[own_bin, rank])
            if asked_by[item] != row and is_available(availability, row, item):
                slope = bins.slopes[item]
                logit = slope * ability + bins.bank.intercepts[item]
                score = slope**2 * information_at(bins.bank, item, logit)
                if score >= min_score:
                    min_score = shortlist.enter(lists, 0, item, score)
        picks[row], tied = shortlist.pick(lists, 0, uniforms[row], ties[row])
        any_tie |= tied
    return any_tie
