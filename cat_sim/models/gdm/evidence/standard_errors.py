"""Standard errors of the items' parameters, from the observed information."""

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from scipy.linalg.lapack import dpotrf, dpotri
from scipy.sparse import block_diag, eye_array, hstack

from cat_sim.arrays import Floats, Index, Ints
from cat_sim.data.answers import Answers
from cat_sim.data.readers.banks.write import parameter_table
from cat_sim.errors import note
from cat_sim.jit import inlined, kernel
from cat_sim.models.gdm.calibration.empirical_bayes import Hyperprior
from cat_sim.models.gdm.calibration.linked_forms import LOG_SD_PRECISION, MEAN_PRECISION
from cat_sim.models.gdm.calibration.specification import Layout, Specification, answer_derivatives
from cat_sim.models.gdm.calibration.variational import Estimate
from cat_sim.models.gdm.quadrature import Integrals

_MAX_PARAMETERS = 5000
_MAX_PRODUCTS = 2e11
_NEGLIGIBLE_WEIGHT = 1e-10
_DIFFERENCE = 1e-5
"""The step of a numerical derivative."""


class Information:
    """The observed information of the marginal likelihood, by Louis's formula.

    It is the information if abilities were known, less the posterior covariance of the gradient.
    Its rows are all the items' parameters on the standard scale, then the correlations, and then
    each group's means and log SD, unless there is only one group.
    """

    def __init__(self, estimate: Estimate) -> None:
        self.estimate, concepts, groups = estimate, len(estimate.correlation), len(estimate.groups)
        self.pairs = np.triu_indices(concepts * estimate.correlated, 1)
        self._correlation_rows = len(estimate.values) + np.arange(len(self.pairs[0]))
        start, width = len(estimate.values) + len(self.pairs[0]), (concepts + 1) * (groups > 1)
        self.group_rows = start + np.arange(groups * width).reshape(groups, width)
        self._precision = np.linalg.inv(estimate.correlation)
        self._sums = np.zeros((start + self.group_rows.size,) * 2)
        self._moment, self._students = np.zeros_like(self._precision), 0

    def add(self, answers: Answers, integrals: Integrals, group: int) -> None:
        """Add some students of one group."""
        mean, sd = self.estimate.groups.means[group], self.estimate.groups.sds[group]
        abilities, weights = integrals.abilities.swapaxes(1, 2).copy(), integrals.weights
        within = (abilities - mean) / sd
        whitened = within @ self._precision
        # The gradients of the abilities' log density at each node, each up to a constant.
        gradients = whitened.take(self.pairs[0], axis=2) * whitened.take(self.pairs[1], axis=2)
        if self.group_rows.size:
            gradients = np.dstack([gradients, whitened / sd, (whitened * within).sum(axis=2)])
        population = gradients, np.append(self._correlation_rows, self.group_rows[group])
        self._moment += np.tensordot(whitened * weights[:, :, None], whitened, ([0, 1], [0, 1]))
        self._students += len(answers)
        items = self.estimate.spec.layout, self.estimate.values
        given = answers.starts, answers.item, answers.correct
        _add_students(*items, *given, abilities, weights, *population, self._sums)

    def matrix(self) -> Floats:
        """Return the information, plus the curvature of every prior but the items'."""
        first, second = self.pairs

        def by_pairs(left: Floats, right: Floats) -> Floats:
            straight = left[np.ix_(first, first)] * right[np.ix_(second, second)]
            return straight + left[np.ix_(first, second)] * right[np.ix_(second, first)]

        matrix, precision, groups = self._sums.copy(), self._precision, self.estimate.groups
        count = self._students - 2 * self.estimate.prior.settings.correlation_weight
        correlations = np.ix_(self._correlation_rows, self._correlation_rows)
        matrix[correlations] += by_pairs(precision, self._moment - count * precision)
        matrix[correlations] += by_pairs(self._moment, precision)
        for rows, size, sd in zip(self.group_rows, groups.sizes, groups.sds, strict=True):
            if len(rows):
                matrix[np.ix_(rows[:-1], rows[:-1])] += (size / sd**2 + MEAN_PRECISION) * precision
                matrix[rows[-1], rows[-1]] += 2 * size * len(precision) + LOG_SD_PRECISION
        return matrix


def obstacle_to_errors(spec: Specification, answers: Answers, nodes: int) -> str | None:
    if len(spec.free) > _MAX_PARAMETERS:
        return (
            f"the items have {len(spec.free):,} parameters, and the information matrix is "
            f"inverted for at most {_MAX_PARAMETERS:,}"
        )
    sizes = answers.sums(np.bincount(spec.item)[answers.item]) + len(spec.pool.concepts) ** 2 / 2
    if sizes @ sizes * nodes > _MAX_PRODUCTS:
        return "the information matrix would take too long to sum over so many answers and concepts"
    return None


def standard_errors(information: Information) -> tuple[pd.DataFrame, Floats] | None:
    """Return the errors of `parameter_table`, and those of the students' mean and SD.

    What was not estimated has an error of 0. The result is None if the estimate is no maximum.
    """
    estimate, spec = information.estimate, information.estimate.spec
    matrix, items = information.matrix(), slice(len(spec.free))
    matrix[items, items] += estimate.prior.curvature().toarray()
    if estimate.prior.settings.learned:
        matrix[items, items] -= Hyperprior(estimate.prior).lost_precision(estimate.prior)

    # Change to what was estimated: free and population parameters, correlations, and contrasts of
    # the groups, whose parameters average 0.
    of_items = hstack([eye_array(len(spec.free), format="csc")[:, spec.free], spec.ties])
    contrasts = null_space(estimate.groups.shares[None])
    of_groups = np.kron(contrasts, np.eye(information.group_rows.shape[1]))
    jacobian = block_diag([of_items, eye_array(len(information.pairs[0])), of_groups], "csr")
    curvature, wanted = jacobian.T @ (jacobian.T @ matrix).T, slice(of_items.shape[1])
    covariance = _inverse(curvature)
    if covariance is None and (covariance := _inverse(curvature[wanted, wanted])) is not None:
        note(
            "These answers do not pin down the correlations between the concepts. The standard "
            "errors take them as known, and so are too small."
        )
    return None if covariance is None else _delta_method(estimate, covariance[wanted, wanted])


def _inverse(matrix: Floats) -> Floats | None:
    """Invert a matrix, or return None if it is not positive definite."""
    factor, failed = dpotrf(matrix)
    if failed:
        return None
    upper = dpotri(factor, overwrite_c=True)[0]
    return upper + np.triu(upper, 1).T


def _delta_method(estimate: Estimate, covariance: Floats) -> tuple[pd.DataFrame, Floats]:
    """Carry the covariance of the free and the population parameters over to the bank's scale.

    An item's figures depend only on its own parameters and the population's. So one numerical
    derivative serves for every item's first parameter, another for the second, and so on.
    """
    spec, owners = estimate.spec, estimate.spec.item[estimate.spec.free]
    ranks = pd.Series(owners).groupby(owners).cumcount().to_numpy()
    widest, population = ranks.max(initial=-1) + 1, np.arange(len(owners), len(covariance))
    directions = np.zeros((widest, len(spec.free)))
    directions[ranks, np.flatnonzero(spec.free)] = 1
    directions = np.vstack([directions, spec.ties.T.toarray()])
    # Where an item has no such parameter its figures do not move, so any row will do.
    rows = np.zeros((len(spec.pool), len(directions)), np.int64)
    rows[owners, ranks], rows[:, widest:] = np.arange(len(owners)), population

    table = parameter_table(estimate.bank)
    banks = [estimate.bank_at(estimate.values + _DIFFERENCE * one) for one in directions]
    jacobians = np.stack([(parameter_table(bank) - table) / _DIFFERENCE for bank in banks], axis=2)
    variances = (jacobians @ covariance[rows[:, :, None], rows[:, None, :]] * jacobians).sum(axis=2)
    errors = pd.DataFrame(np.sqrt(variances), columns=table.columns)

    scales = np.array([(bank.mean, bank.sd) for bank in banks])[widest:]
    jacobian = (scales - (estimate.bank.mean, estimate.bank.sd)) / _DIFFERENCE
    of_scale = jacobian.T @ covariance[np.ix_(population, population)] @ jacobian
    return errors, np.sqrt(np.diag(of_scale))


@kernel
def _add_students(
    layout: Layout,
    values: Floats,
    starts: Ints,
    items: Ints,
    scores: Ints,
    abilities: Floats,
    weights: Floats,
    by_population: Floats,
    population_rows: Ints,
    information: Floats,
) -> None:
    """Add each student's expected curvature, and subtract the covariance of their gradient."""
    widest = layout.top.max() + 1
    scratch = np.empty(widest), np.empty((widest, widest))
    rows = np.empty(len(information), np.int64)
    for student in range(len(weights)):
        # The student's gradient has entries only in these rows.
        size = 0
        for item in items[starts[student] : starts[student + 1]]:
            for bounds in (layout.curve_starts, layout.slope_starts):
                for row in range(bounds[item], bounds[item + 1]):
                    rows[size] = row
                    size += 1
        for row in population_rows:
            rows[size] = row
            size += 1
        gradients, mean = np.zeros((weights.shape[1], size)), np.zeros(size)
        for node, weight in enumerate(weights[student]):
            if weight <= _NEGLIGIBLE_WEIGHT:
                continue
            gradient, used = gradients[node], 0
            for at in range(starts[student], starts[student + 1]):
                answer = items[at], scores[at], abilities[student, node], weight
                used += _add_answer(layout, values, *answer, *scratch, gradient[used:], information)
            for other in range(len(population_rows)):
                gradient[used + other] = by_population[student, node, other]
            for column in range(size):
                mean[column] += weight * gradient[column]
                gradient[column] *= np.sqrt(weight)
        moments = gradients.T @ gradients
        for row in range(size):
            for column in range(size):
                missing = moments[row, column] - mean[row] * mean[column]
                information[rows[row], rows[column]] -= missing


@inlined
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
    """Add an answer's weighted curvature, write its gradient to `out`, and return that length."""
    first, top = layout.curve_starts[item], layout.top[item]
    curve = layout.curve_starts[item + 1] - first
    slopes = range(layout.slope_starts[item], layout.slope_starts[item + 1])
    z = by_z = curvature_in_z = 0.0
    for slope in slopes:
        z += values[slope] * ability[layout.concept[slope]]
    answer_derivatives(layout, values, item, z, score, gradient, curvature)
    for row in range(curve):
        out[row], with_z = gradient[row], 0.0
        for column in range(curve):
            information[first + row, first + column] += weight * curvature[row, column]
            with_z += weight * curvature[row, column] if column < top else 0.0
        if row < top:
            by_z, curvature_in_z = by_z + gradient[row], curvature_in_z + with_z
        for slope in slopes:
            information[first + row, slope] += with_z * ability[layout.concept[slope]]
            information[slope, first + row] += with_z * ability[layout.concept[slope]]
    length = curve
    for slope in slopes:
        level = ability[layout.concept[slope]]
        out[length] = by_z * level
        length += 1
        for other in slopes:
            information[slope, other] += curvature_in_z * level * ability[layout.concept[other]]
    return length
