"""The search for the best items on any number of concepts, by branch and bound.

Items are tried from the longest slope vector down, on a group of students at once, against an upper
bound that needs no exponential. Only those that pass it are scored, and the search ends when no
shorter item can win.
"""

import numpy as np

from cat_sim.arrays import Floats, Ints, Keys
from cat_sim.data.availability import Availability, is_available
from cat_sim.jit import inlined, kernel, lowest_bit
from cat_sim.selection import gains, shortlist
from cat_sim.selection.gains import (
    DIVERGENCE,
    TEMPERED,
    TRACE,
    UNCERTAINTY,
    VARIANCE,
    Group,
    SortedBank,
)

_GROUP_SIZE = 32
_MAX_CONCEPTS_FOR_GROUPS = 100
"""Beyond this, laying covariances side by side costs more than it saves."""


@kernel
def search(
    items: SortedBank,
    gain: int,
    sharpness: float,
    means: Floats,
    covariances: Floats,
    squared: Floats,
    asked: Ints,
    availability: Availability,
    n: int,
    uniforms: Floats,
    keys: Keys,
    ties: Keys,
) -> tuple[Ints, bool]:
    """Pick each student's item as `Searchable.search` describes."""
    (students, concepts), size = means.shape, len(items.items)
    width = max(1, min(students, _GROUP_SIZE if concepts <= _MAX_CONCEPTS_FOR_GROUPS else 1))
    mean, rows = np.zeros((concepts, width)), np.zeros((6, width))
    covariance = np.zeros((concepts, concepts, width))
    square = np.zeros((concepts, concepts, width if gain == VARIANCE else 0))
    group = Group(mean, covariance, square, rows[0], rows[1], rows[2], rows[3], rows[4], rows[5])
    best, scores = np.empty((width, n)), np.empty((width, size))
    lists = shortlist.Shortlists(
        best, np.empty((width, size), np.int32), scores, np.zeros(width, np.int64)
    )
    # `asked_by` has a bit for each student of the group who had the item, and an entry for -1.
    picks, asked_by, any_tie = np.empty(students, np.int32), np.zeros(size + 1, np.int64), False
    for first in range(0, students, width):
        end = min(first + width, students)
        _load_group(
            group, gain, items, means[first:end], covariances[first:end], squared[first:end]
        )
        for row in range(first, end):
            shortlist.clear(lists, row - first)
            for column in range(asked.shape[1]):
                asked_by[asked[row, column]] |= 1 << (row - first)
        _scan(items, gain, sharpness, group, first, asked_by, availability, keys[first:end], lists)
        for row in range(first, end):
            picks[row], tied = shortlist.pick(lists, row - first, uniforms[row], ties[row])
            any_tie |= tied
            for column in range(asked.shape[1]):
                asked_by[asked[row, column]] = 0
    return picks, any_tie


@inlined
def _load_group(
    group: Group, gain: int, items: SortedBank, means: Floats, covariances: Floats, squared: Floats
) -> None:
    """Lay some students side by side. The places left over get a threshold that nothing passes."""
    for student in range(len(group.min_score)):
        group.min_score[student] = group.threshold[student] = np.inf
    for student in range(len(means)):
        group.min_score[student] = -np.inf
        group.threshold[student] = gains.threshold_for(gain, -np.inf)
        if gain in (TEMPERED, UNCERTAINTY):  # Under these, an item of any length can win.
            group.upper_bound[student] = 1e300
        elif gain == TRACE:
            group.upper_bound[student] = 1.0
        else:
            largest = _largest_variance(squared[student], items)
            group.upper_bound[student] = largest / 2 if gain == DIVERGENCE else largest
        for row in range(means.shape[1]):
            group.mean[row, student] = means[student, row]
            for column in range(row + 1):
                group.covariance[row, column, student] = covariances[student, row, column]
                if gain == VARIANCE:
                    group.squared[row, column, student] = squared[student, row, column]


@inlined
def _scan(
    items: SortedBank,
    gain: int,
    sharpness: float,
    group: Group,
    first: int,
    asked_by: Ints,
    availability: Availability,
    keys: Keys,
    lists: shortlist.Shortlists,
) -> None:
    """Fill the shortlists of a group, whose first student is in row `first` of the batch."""
    min_score = group.min_score
    for rank in range(len(items.items)):
        if rank % 8 == 0:
            can_improve, most = 0, items.squared_lengths[rank] * items.max_weights[rank] + 1e-200
            for student in range(len(min_score)):
                can_improve += group.upper_bound[student] * most >= min_score[student]
            if not can_improve:
                break
        item = items.items[rank]
        gains.load_item(items, rank, gain, group)
        passed = gains.screen(items, rank, gain, sharpness, group, keys)
        passed &= ~asked_by[item] & ((1 << len(keys)) - 1)
        while passed:
            student = lowest_bit(passed)
            passed &= passed - 1
            if is_available(availability, first + student, item):
                score = gains.exact_score(items, rank, gain, sharpness, group, student, keys)
                if score >= min_score[student]:
                    min_score[student] = shortlist.enter(lists, student, item, score)
                    group.threshold[student] = gains.threshold_for(gain, min_score[student])


@inlined
def _largest_variance(covariance: Floats, items: SortedBank) -> float:
    """Bound a'Ca over unit vectors a with at most `max_concepts` entries, by Gershgorin's theorem.

    Without negative slopes, a negative covariance only lowers it. Answers make most negative.
    """
    bound = 0.0
    for row in range(len(covariance)):
        total = largest = 0.0
        for column in range(len(covariance)):
            entry = covariance[row, column] if column != row else 0.0
            size = abs(entry) if items.has_negative_slopes else max(entry, 0.0)
            total += size
            largest = max(largest, size)
        bound = max(bound, covariance[row, row] + min(total, (items.max_concepts - 1) * largest))
    return bound
