"""The posterior of one ability on an even grid. An answer multiplies it by one row of a table."""

from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats, Ints, Mask, cached_per_object
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.response_models.packed import PackedBank, logit_at, probability_at
from cat_sim.jit import inlined, leaf, vectorized
from cat_sim.tracking import Belief

_RADIUS = 6.0
"""How far the grid extends from the population's mean, in its standard deviations."""
_MIN_SIDE, _MAX_SIDE = 60, 1000
"""The number of nodes on each side of that mean."""
_MAX_LOGIT_SPACING = 0.8
"""An even grid integrates a logistic curve with an error of about exp(-2 pi^2 / this)."""
_VECTOR_LENGTH = 16

# Products of these floors stay clear of subnormal numbers, on which a processor is very slow.
_MIN_LIKELIHOOD, _MIN_WEIGHT = 1e-100, 1e-150


class Grid(NamedTuple):
    bank: PackedBank
    middle: float
    radius: float
    offsets: Floats
    """The nodes, less `middle`. Those beyond `radius` only fill up a vector, and weigh nothing."""
    likelihood: Floats
    """(J, scores, nodes). An item's rows are filled in when it is first answered."""
    filled: Mask

    def prior(self, centres: Floats, variance: float) -> Floats:
        density = np.exp(-0.5 * (self.middle + self.offsets - centres[:, None]) ** 2 / variance)
        return density * (self.offsets < self.radius * (1 + 1e-9)) + _MIN_WEIGHT

    def update(self, density: Floats, rows: Ints, answers: Answers) -> tuple[Floats, Belief]:
        """Return each `density[rows[i]]` after the answers of student i, and their moments."""
        updated, moments = np.empty((len(rows), len(self.offsets))), np.empty((2, len(rows)))
        given = answers.starts, answers.item, answers.correct
        _fill_likelihood(self, (self.middle + self.offsets)[:, None], answers.item)
        _update(self, density, rows, *given, updated, moments)
        return updated, Belief(moments[0, :, None], moments[1, :, None, None])

    def unresolved(self, moments: Belief) -> Ints:
        """Return the students whose posterior is narrower than the spacing, or runs off an end."""
        variance, spacing = moments.covariance[:, 0, 0], self.offsets[1] - self.offsets[0]
        margin = self.radius - abs(moments.mean[:, 0] - self.middle)
        return np.flatnonzero((variance <= spacing**2) | (margin**2 < 4 * variance))


@cached_per_object
def grid_for(bank: Bank) -> Grid:
    """Return a grid that is fine enough for the bank's steepest item."""
    packed = bank.packed
    steepest = (np.abs(bank.slopes[:, 0]) * np.sqrt(packed.top, dtype=float)).max() * bank.sd
    side = int(np.clip(np.ceil(_RADIUS * steepest / _MAX_LOGIT_SPACING), _MIN_SIDE, _MAX_SIDE))
    radius, nodes = _RADIUS * bank.sd, -(-(2 * side + 1) // _VECTOR_LENGTH) * _VECTOR_LENGTH
    offsets = (np.arange(nodes) - side) * (radius / side)
    likelihood = np.empty((len(bank), packed.steps.shape[1] + 1, nodes))
    return Grid(packed, float(bank.mean), radius, offsets, likelihood, np.zeros(len(bank), bool))


@leaf
def _fill_likelihood(grid: Grid, abilities: Floats, items: Ints) -> None:
    for item in items:
        if not grid.filled[item]:
            for node in range(len(abilities)):
                logit = logit_at(grid.bank, item, abilities[node])
                for score in range(grid.bank.top[item] + 1):
                    probability = probability_at(grid.bank, item, logit, score)
                    grid.likelihood[item, score, node] = max(probability, _MIN_LIKELIHOOD)
            grid.filled[item] = True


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
        if stop - start == 1:  # One step of a test, which is worth doing in a single pass.
            likelihood = grid.likelihood[items[start], scores[start]]
            for node in range(len(offsets)):
                weights[node] = weight = before[node] * likelihood[node] + _MIN_WEIGHT
                moment = weight * offsets[node]
                total, first = total + weight, first + moment
                second += moment * offsets[node]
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


@inlined
def _keep_in_range(weights: Floats, total: float) -> None:
    if total < 1e-20:
        for node in range(len(weights)):
            weights[node] *= 1 / total
