"""The posterior of one ability on an even grid. An answer multiplies it by one row of a table."""

from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats, Ints, Mask, cached_per_object
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.response_models.packed import PackedBank, logit_at, probability_at
from cat_sim.jit import kernel, leaf, vectorized
from cat_sim.tracking import Belief

_REACH = 6.0
"""In standard deviations of the population."""
_MIN_SIDE, _MAX_SIDE = 60, 1000
"""Nodes on each side of the population's mean."""
_LOGITS_A_NODE = 0.8
"""An even grid integrates a logistic curve to about exp(-2 pi^2 / this)."""
_VECTOR = 16
# Products of these floors stay clear of subnormal numbers, on which a processor crawls.
_MIN_LIKELIHOOD, _MIN_WEIGHT = 1e-100, 1e-150


class Grid(NamedTuple):
    bank: PackedBank
    middle: float
    reach: float
    offsets: Floats
    """The nodes, less `middle`. Those beyond `reach` only fill up a vector, and weigh nothing."""
    likelihood: Floats
    """(J, scores, nodes). An item's rows are filled in when it is first answered."""
    filled: Mask

    def prior(self, centres: Floats, variance: float) -> Floats:
        density = np.exp(-0.5 * (self.middle + self.offsets - centres[:, None]) ** 2 / variance)
        return density * (self.offsets < self.reach * (1 + 1e-9)) + _MIN_WEIGHT

    def update(self, density: Floats, rows: Ints, answers: Answers) -> tuple[Floats, Belief]:
        """The densities in `rows` after one student's `answers` each, and their moments."""
        updated, moments = np.empty((len(rows), len(self.offsets))), np.empty((2, len(rows)))
        _fill(self, answers.item)
        _update(
            self, density, rows, answers.starts, answers.item, answers.correct, updated, moments
        )
        return updated, Belief(moments[0, :, None], moments[1, :, None, None])

    def unresolved(self, moments: Belief) -> Ints:
        """The students whose posterior is narrower than the spacing, or runs off an end."""
        variance, room = (
            moments.covariance[:, 0, 0],
            self.reach - abs(moments.mean[:, 0] - self.middle),
        )
        spacing = self.offsets[1] - self.offsets[0]
        return np.flatnonzero((variance <= spacing**2) | (room**2 < 4 * variance))


@cached_per_object
def of(bank: Bank) -> Grid:
    packed = bank.packed
    sharpest = (np.abs(bank.slopes[:, 0]) * np.sqrt(packed.top, dtype=float)).max() * bank.sd
    side = int(np.clip(np.ceil(_REACH * sharpest / _LOGITS_A_NODE), _MIN_SIDE, _MAX_SIDE))
    reach, nodes = _REACH * bank.sd, -(-(2 * side + 1) // _VECTOR) * _VECTOR
    offsets = (np.arange(nodes) - side) * (reach / side)
    likelihood = np.empty((len(bank), packed.steps.shape[1] + 1, nodes))
    return Grid(packed, float(bank.mean), reach, offsets, likelihood, np.zeros(len(bank), bool))


@kernel
def _fill(grid: Grid, items: Ints) -> None:
    bank, filled, nodes = grid.bank, grid.filled, grid.middle + grid.offsets
    for item in items:
        if not filled[item]:
            for node in range(len(grid.offsets)):
                logit = logit_at(bank, item, nodes[node : node + 1])
                for score in range(bank.top[item] + 1):
                    probability = probability_at(bank, item, logit, score)
                    grid.likelihood[item, score, node] = max(probability, _MIN_LIKELIHOOD)
            filled[item] = True


@vectorized
def _update(
    grid: Grid,
    density: Floats,
    rows: Ints,
    starts: Ints,
    items: Ints,
    scores: Ints,
    updated: Floats,
    moments: Floats,
) -> None:
    offsets = grid.offsets
    for student in range(len(rows)):
        before, weights = density[rows[student]], updated[student]
        start, stop = starts[student], starts[student + 1]
        total = first = second = 0.0
        if stop - start == 1:  # A step of a test, in one pass.
            likelihood = grid.likelihood[items[start], scores[start]]
            for node in range(len(offsets)):
                weights[node] = weight = before[node] * likelihood[node] + _MIN_WEIGHT
                moment = weight * offsets[node]
                total, first, second = (
                    total + weight,
                    first + moment,
                    second + moment * offsets[node],
                )
            _keep_in_range(weights, total)
        else:
            for node in range(len(offsets)):
                weights[node] = before[node]
            for at in range(start, stop):
                likelihood, mass = grid.likelihood[items[at], scores[at]], 0.0
                for node in range(len(offsets)):
                    weights[node] = weights[node] * likelihood[node] + _MIN_WEIGHT
                    mass += weights[node]
                _keep_in_range(weights, mass)
            for node in range(len(offsets)):
                moment = weights[node] * offsets[node]
                total, first = total + weights[node], first + moment
                second += moment * offsets[node]
        moments[0, student] = grid.middle + first / total
        moments[1, student] = second / total - (first / total) ** 2


@leaf
def _keep_in_range(weights: Floats, total: float) -> None:
    if total < 1e-20:
        for node in range(len(weights)):
            weights[node] *= 1 / total
