"""The observed information of the marginal likelihood, by Louis's formula.

It is the information if abilities were known, less the posterior covariance of the gradient.
"""

import numpy as np

from cat_sim.arrays import Floats, Index, Ints
from cat_sim.jit import kernel, leaf
from cat_sim.models.gdm.calibration import Estimate
from cat_sim.models.gdm.calibration.curves import Layout, derivatives
from cat_sim.models.gdm.calibration.groups import LOG_SD_PRECISION, MEAN_PRECISION
from cat_sim.models.gdm.evidence.quadrature import Nodes

_NEGLIGIBLE = 1e-10


class Information:
    """Of all the items' parameters on the standard scale, of the correlations, and of the groups.

    Each group has its means and then its log SD.
    """

    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate
        self.pairs = np.triu_indices(len(estimate.correlation) * estimate.correlated, 1)
        self._precision = np.linalg.inv(estimate.correlation)
        self._correlations = len(estimate.values) + np.arange(len(self.pairs[0]))
        groups, start = estimate.groups, len(estimate.values) + len(self.pairs[0])
        width = len(estimate.correlation) + 1 if len(groups) > 1 else 0
        self.of_groups = start + np.arange(len(groups) * width).reshape(len(groups), width)
        """The positions of each group's parameters. A lone group has none."""
        self._sums = np.zeros((start + self.of_groups.size,) * 2)
        self._moment, self._students = np.zeros_like(self._precision), 0

    def add(self, nodes: Nodes, group: int) -> None:
        mean, sd = self.estimate.groups.means[group], self.estimate.groups.sds[group]
        away = (nodes.abilities - mean) / sd
        pulls = away @ self._precision
        by_others = pulls.take(self.pairs[0], axis=2) * pulls.take(self.pairs[1], axis=2)
        if self.of_groups.size:
            by_others = np.dstack([by_others, pulls / sd, (pulls * away).sum(axis=2)])
        others = by_others, np.append(self._correlations, self.of_groups[group])
        self._moment += np.tensordot(pulls * nodes.weights[:, :, None], pulls, ([0, 1], [0, 1]))
        self._students += len(pulls)
        given = nodes.answers.starts, nodes.answers.item, nodes.answers.correct
        known = self.estimate.design.layout, self.estimate.values
        _add_students(*known, *given, nodes.abilities, nodes.weights, *others, self._sums)

    def matrix(self) -> Floats:
        """With the curvature of every prior but the items'."""
        first, second = self.pairs

        def paired(left: Floats, right: Floats) -> Floats:
            straight = left[np.ix_(first, first)] * right[np.ix_(second, second)]
            return straight + left[np.ix_(first, second)] * right[np.ix_(second, first)]

        precision, groups = self._precision, self.estimate.groups
        count = self._students - 2 * self.estimate.prior.asked.correlation_weight
        matrix, correlations = self._sums.copy(), np.ix_(self._correlations, self._correlations)
        matrix[correlations] += paired(precision, self._moment - count * precision)
        matrix[correlations] += paired(self._moment, precision)
        for own, size, sd in zip(self.of_groups, groups.sizes, groups.sds, strict=True):
            if len(own):
                matrix[np.ix_(own[:-1], own[:-1])] += (size / sd**2 + MEAN_PRECISION) * precision
                matrix[own[-1], own[-1]] += 2 * size * len(precision) + LOG_SD_PRECISION
        return matrix


@kernel
def _add_students(
    layout: Layout,
    values: Floats,
    starts: Ints,
    items: Ints,
    scores: Ints,
    abilities: Floats,
    weights: Floats,
    by_others: Floats,
    others: Ints,
    information: Floats,
) -> None:
    widest = layout.top.max() + 1
    gradient, curvature = np.empty(widest), np.empty((widest, widest))
    places = np.empty(len(information), np.int64)
    for student in range(len(weights)):
        size = 0
        for item in items[starts[student] : starts[student + 1]]:
            for bounds in (layout.own_starts, layout.slope_starts):
                for place in range(bounds[item], bounds[item + 1]):
                    places[size] = place
                    size += 1
        for place in others:
            places[size] = place
            size += 1
        gradients, mean = np.zeros((weights.shape[1], size)), np.zeros(size)
        for node, weight in enumerate(weights[student]):
            first = 0
            for at in range(starts[student], starts[student + 1] if weight > _NEGLIGIBLE else 0):
                answer = items[at], scores[at], abilities[student, node], weight
                scratch = gradient, curvature
                first += _add_answer(
                    layout, values, *answer, *scratch, gradients[node, first:], information
                )
            for other in range(len(others) if first else 0):
                gradients[node, first + other] = by_others[student, node, other]
            for column in range(size):
                mean[column] += weight * gradients[node, column]
                gradients[node, column] *= np.sqrt(weight)
        moments = gradients.T @ gradients
        for row in range(size):
            for column in range(size):
                missing = moments[row, column] - mean[row] * mean[column]
                information[places[row], places[column]] -= missing


@leaf
def _add_answer(
    layout: Layout,
    values: Floats,
    item: Index,
    score: int,
    ability: Floats,
    weight: float,
    gradient: Floats,
    curvature: Floats,
    out: Floats,
    information: Floats,
) -> int:
    """Add its weighted curvature, write its gradient to `out`, and say how long that is."""
    first, top = layout.own_starts[item], layout.top[item]
    own = layout.own_starts[item + 1] - first
    slopes = range(layout.slope_starts[item], layout.slope_starts[item + 1])
    z = by_z = bend = 0.0
    for slope in slopes:
        z += values[slope] * ability[layout.concept[slope]]
    derivatives(layout, values, item, score, z, gradient, curvature)
    for row in range(own):
        out[row], with_z = gradient[row], 0.0
        for column in range(own):
            information[first + row, first + column] += weight * curvature[row, column]
            with_z += weight * curvature[row, column] if column < top else 0.0
        if row < top:
            by_z, bend = by_z + gradient[row], bend + with_z
        for slope in slopes:
            information[first + row, slope] += with_z * ability[layout.concept[slope]]
            information[slope, first + row] += with_z * ability[layout.concept[slope]]
    length = own
    for slope in slopes:
        level = ability[layout.concept[slope]]
        out[length] = by_z * level
        length += 1
        for other in slopes:
            information[slope, other] += bend * level * ability[layout.concept[other]]
    return length
