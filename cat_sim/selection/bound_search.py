"""The best items in any number of dimensions, by branch and bound.

Items are tried from the longest slope vector down, on a group of students at once, against a bound
that needs no exponential. Only those that pass are scored, and the search ends when no shorter item
can win.
"""

import numpy as np

from cat_sim.arrays import Floats, Ints, Keys
from cat_sim.data.availability import Availability, is_available
from cat_sim.jit import kernel, leaf, lowest_bit
from cat_sim.selection import gains, shortlist
from cat_sim.selection.gains import (
    DIVERGENCE,
    TEMPERED,
    TRACE,
    UNCERTAINTY,
    VARIANCE,
    Lanes,
    Ranking,
)

_LANES = 32
_MAX_CONCEPTS_IN_LANES = 100
"""Beyond this, laying covariances side by side costs more than it saves."""


@kernel
def search(
    ranking: Ranking,
    gain: int,
    sharpness: float,
    means: Floats,
    covariances: Floats,
    squared: Floats,
    asked: Ints,
    availability: Availability,
    n: int,
    places: Floats,
    keys: Keys,
    ties: Keys,
) -> tuple[Ints, bool]:
    students, size = means.shape
    width = max(1, min(students, _LANES if size <= _MAX_CONCEPTS_IN_LANES else 1))
    rows = np.zeros((6, width))
    lanes = Lanes(
        np.zeros((size, width)),
        np.zeros((size, size, width)),
        np.zeros((size, size, width if gain == VARIANCE else 0)),
        rows[0],
        rows[1],
        rows[2],
        rows[3],
        rows[4],
        rows[5],
    )
    lists = shortlist.shortlists(width, n, len(ranking.items))
    asked_by = np.zeros(len(ranking.items) + 1, np.int64)
    picks, any_tie = np.empty(students, np.int32), False
    for first in range(0, students, width):
        group = slice(first, min(first + width, students))
        _load(lanes, gain, ranking, means[group], covariances[group], squared[group])
        for lane in range(group.stop - first):
            shortlist.clear(lists, lane)
            for column in range(asked.shape[1]):
                asked_by[asked[first + lane, column]] |= 1 << lane
        _scan(ranking, gain, sharpness, lanes, first, asked_by, availability, keys[group], lists)
        for row in range(first, group.stop):
            picks[row], tied = shortlist.pick(lists, row - first, places[row], ties[row])
            any_tie |= tied
            for column in range(asked.shape[1]):
                asked_by[asked[row, column]] = 0
    return picks, any_tie


@leaf
def _load(
    lanes: Lanes, gain: int, ranking: Ranking, means: Floats, covariances: Floats, squared: Floats
) -> None:
    for lane in range(len(lanes.level)):
        lanes.level[lane] = lanes.gate[lane] = np.inf
    for lane in range(len(means)):
        lanes.level[lane], lanes.gate[lane] = -np.inf, gains.gate_for(gain, -np.inf)
        if gain in (TEMPERED, UNCERTAINTY):
            lanes.reach[lane] = 1e300
        elif gain == TRACE:
            lanes.reach[lane] = 1.0
        else:
            halved = 0.5 if gain == DIVERGENCE else 1.0
            largest = _largest_variance(squared[lane], ranking.widest, ranking.signed)
            lanes.reach[lane] = halved * largest
        for row in range(means.shape[1]):
            lanes.mean[row, lane] = means[lane, row]
            for column in range(row + 1):
                lanes.covariance[row, column, lane] = covariances[lane, row, column]
                if gain == VARIANCE:
                    lanes.squared[row, column, lane] = squared[lane, row, column]


@leaf
def _scan(
    ranking: Ranking,
    gain: int,
    sharpness: float,
    lanes: Lanes,
    first: int,
    asked_by: Ints,
    availability: Availability,
    keys: Keys,
    lists: shortlist.Shortlists,
) -> None:
    level = lanes.level
    for rank in range(len(ranking.items)):
        if rank % 8 == 0:
            hopeful, most = 0, ranking.lengths[rank] * ranking.peaks[rank] + 1e-200
            for lane in range(len(level)):
                hopeful += lanes.reach[lane] * most >= level[lane]
            if not hopeful:
                break
        item = ranking.items[rank]
        gains.set_moments(ranking, rank, gain, lanes)
        passed = gains.passing(ranking, rank, gain, sharpness, lanes, keys)
        passed &= ~asked_by[item] & ((1 << len(keys)) - 1)
        while passed:
            lane = lowest_bit(passed)
            passed &= passed - 1
            if is_available(availability, first + lane, item):
                score = gains.score_of(ranking, rank, gain, sharpness, lanes, lane, keys)
                if score >= level[lane]:
                    level[lane] = shortlist.enter(lists, lane, item, score)
                    lanes.gate[lane] = gains.gate_for(gain, level[lane])


@leaf
def _largest_variance(covariance: Floats, widest: int, signed: bool) -> float:
    """Gershgorin's bound on a' C a for unit vectors a with at most `widest` entries.

    Unless a is `signed`, negative covariances only lower it. Answers make most of them negative.
    """
    bound = 0.0
    for row in range(len(covariance)):
        total = largest = 0.0
        for column in range(len(covariance)):
            entry = covariance[row, column] if column != row else 0.0
            size = abs(entry) if signed else max(entry, 0.0)
            total += size
            largest = max(largest, size)
        bound = max(bound, covariance[row, row] + min(total, (widest - 1) * largest))
    return bound
