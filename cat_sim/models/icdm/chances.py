"""The mean chance of a right answer on each concept's items, without a students-by-items array."""

import numpy as np
from scipy.sparse import csr_array

from cat_sim.arrays import Floats, Ints
from cat_sim.jit import inlined, kernel

_SIDE_BY_SIDE = 128
_SparseRows = tuple[Ints, Ints, Floats]


def mean_chances(states: Floats, slopes: csr_array, shares: csr_array) -> Floats:
    """`expit(states @ slopes.T) @ shares` in single precision, rounded alike in every batch."""
    means = np.empty((len(states), shares.shape[1]))
    slope_rows, share_rows = ((one.indptr, one.indices, one.data) for one in (slopes, shares))
    for start in range(0, len(states), _SIDE_BY_SIDE):
        block = slice(start, start + _SIDE_BY_SIDE)
        lanes = np.ascontiguousarray(states[block].T, np.float32)
        means[block] = _mean_chances(lanes, slope_rows, share_rows, shares.shape[1]).T
    return np.clip(means, 0, 1)


@inlined
def _logistic(logit: np.float32) -> np.float32:
    """In single precision: the series of exp(x / 32) - 1, whose argument is doubled five times."""
    one, two, limit = np.float32(1), np.float32(2), np.float32(17)
    small, rise = min(max(-logit, -limit), limit) * np.float32(1 / 32), np.float32(0)
    for term in range(7, 0, -1):
        rise = (one + rise) * (small * np.float32(1 / term))
    for _ in range(5):
        rise *= rise + two
    return one / (two + rise)


@kernel
def _mean_chances(
    states: Floats, slopes: _SparseRows, shares: _SparseRows, concepts: int
) -> Floats:
    """(concepts, students). Students come last, so the inner loops are vector instructions."""
    students = states.shape[1]
    means = np.zeros((concepts, students))
    logits, chances = np.empty(students, np.float32), np.empty(students, np.float32)
    (slope_starts, levels, slope), (share_starts, needed, share) = slopes, shares
    for item in range(len(slope_starts) - 1):
        logits[:] = 0
        for at in range(slope_starts[item], slope_starts[item + 1]):
            weight, level = slope[at], np.uint64(levels[at])
            for student in range(students):
                logits[student] += weight * states[level, student]
        for student in range(students):
            chances[student] = _logistic(logits[student])
        for at in range(share_starts[item], share_starts[item + 1]):
            part, concept = share[at], np.uint64(needed[at])
            for student in range(students):
                means[concept, student] += part * chances[student]
    return means
