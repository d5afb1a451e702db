"""The most informative items on one dimension.

The ability scale is cut into bins. Each lists the items by the most information that they give
anywhere in it, so a search can end after a few of them.
"""

from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats, Ints, Keys, cached_per_object
from cat_sim.data.availability import Availability, is_available
from cat_sim.data.bank import Bank
from cat_sim.data.response_models.packed import PackedBank, information_at
from cat_sim.jit import kernel, leaf
from cat_sim.selection import shortlist
from cat_sim.selection.ceilings import overshoot, peak_information

_REACH = 4.5
"""In standard deviations of the population. One more bin serves all abilities beyond."""
_MIN_BINS, _MAX_BINS, _CELLS = 16, 256, 1 << 21


class Bins(NamedTuple):
    bank: PackedBank
    slopes: Floats
    lowest: float
    width: float
    items: Ints
    """(bins + 1, J) items, in falling order of `ceilings`."""
    ceilings: Floats


@cached_per_object
def bins(bank: Bank) -> Bins:
    count, slopes = (
        int(np.clip(_CELLS // len(bank), _MIN_BINS, _MAX_BINS)),
        bank.slopes[:, 0].copy(),
    )
    edges, width = np.linspace(-_REACH, _REACH, count + 1, retstep=True)
    edges, width = bank.mean + bank.sd * edges, bank.sd * width
    at_edges, peaks = bank.information(edges[:, None]), peak_information(bank)
    within = np.maximum(at_edges[:-1], at_edges[1:]) * overshoot(bank, slopes * width)
    ceilings = np.vstack([np.minimum(within, peaks), peaks]) * slopes**2
    items = np.argsort(-ceilings, axis=1).astype(np.int32)
    ordered = np.take_along_axis(ceilings, items, axis=1)
    return Bins(bank.packed, slopes, float(edges[0]), float(width), items, ordered)


@kernel
def search(
    bins: Bins,
    means: Floats,
    asked: Ints,
    availability: Availability,
    n: int,
    places: Floats,
    ties: Keys,
) -> tuple[Ints, bool]:
    picks, asked_by = np.empty(len(means), np.int32), np.full(len(bins.slopes) + 1, -1)
    lists = shortlist.shortlists(1, n, len(bins.slopes))
    return picks, _search(bins, means, asked, availability, places, ties, lists, asked_by, picks)


@leaf
def _search(
    bins: Bins,
    means: Floats,
    asked: Ints,
    availability: Availability,
    places: Floats,
    ties: Keys,
    lists: shortlist.Shortlists,
    asked_by: Ints,
    picks: Ints,
) -> bool:
    any_tie, beyond = False, len(bins.items) - 1
    for row in range(len(means)):
        for column in range(asked.shape[1]):
            asked_by[asked[row, column]] = row
        ability, level = means[row, 0], -np.inf
        position = (ability - bins.lowest) / bins.width
        own = int(position) if 0 <= position < beyond else beyond
        items, ceilings = bins.items[own], bins.ceilings[own]
        shortlist.clear(lists, 0)
        for rank in range(len(items)):
            if ceilings[rank] < level:
                break
            item = np.uint32(items[rank])
            if asked_by[item] != row and is_available(availability, row, item):
                slope = bins.slopes[item]
                logit = slope * ability + bins.bank.intercepts[item]
                score = slope**2 * information_at(bins.bank, item, logit)
                if score >= level:
                    level = shortlist.enter(lists, 0, item, score)
        picks[row], tied = shortlist.pick(lists, 0, places[row], ties[row])
        any_tie |= tied
    return any_tie
