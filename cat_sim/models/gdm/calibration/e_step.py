"""The E step of variational EM: each student's normal posterior, and what it says of the items."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats, Ints, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.response_models.logistic import plain_derivatives
from cat_sim.data.response_models.packed import LOGISTIC
from cat_sim.jit import kernel, leaf
from cat_sim.models.gdm.calibration.specification import Layout, Specification, answer_derivatives
from cat_sim.models.gdm.quadrature import gauss_hermite
from cat_sim.models.gdm.scoring.modes import ModeFinder, logit_moments
from cat_sim.tracking import Belief

_MAX_STEPS = 20
_TOLERANCE = 0.01

_POINTS = 11
"""Expectations take quadrature. The usual closed form is too flat, and inflates the slopes."""


class Derivatives(NamedTuple):
    """The expected derivatives of each answer's log-likelihood, under its student's posterior."""

    residuals: Floats
    """The gradient in z = slopes . ability."""
    observed: Floats
    """The curvature in z, which guessing can make negative."""
    weights: Floats
    """The same, but with guessing it is the Fisher information, and so never negative."""
    gradients: Floats
    """(answers, curve parameters)"""
    curvatures: Floats
    """(answers, curve parameters, curve parameters), never negative either."""


class Block(NamedTuple):
    """Some students, with their converged posteriors."""

    rows: slice
    answers: Answers
    posterior: Belief
    derivatives: Derivatives
    z: Floats
    """The posterior mean of each answer's z."""
    variances: Floats
    """Its posterior variance."""


class ItemSums(NamedTuple):
    """The items' gradients and curvatures, end to end. An item's curve parameters come first."""

    gradient: Floats
    gradient_starts: Ints
    curvature: Floats
    """The block of slopes by curve parameters is left at 0, since its mirror image has it."""
    curvature_starts: Ints
    information: Floats
    """Like `curvature`, but less what is lost because the abilities are unknown."""

    @classmethod
    def zeros(cls, layout: Layout) -> "ItemSums":
        widths = np.diff(layout.curve_starts) + np.diff(layout.slope_starts)
        rows, cells = (np.append(0, np.cumsum(size)) for size in (widths, widths**2))
        return cls(np.zeros(rows[-1]), rows, np.zeros(cells[-1]), cells, np.zeros(cells[-1]))


class StudentPosteriors:
    """The students' posteriors, which start at the prior and are improved in place.

    Only their `means`, and the variance of each answer's logit, are kept between rounds.
    """

    def __init__(self, spec: Specification, answers: Answers) -> None:
        self.spec, self.answers = spec, answers
        self.means = np.zeros((len(answers), len(spec.pool.concepts)))
        self._widest = int(np.diff(spec.layout.curve_starts).max())
        self._template = Bank.of(spec.pool.needs, np.zeros(len(spec.pool)))
        width = self.means.shape[1] ** 2 + int(answers.counts.mean()) * self._widest**2
        parts = [(rows, answers.take(rows)) for rows in blocks(len(answers), width)]
        self._blocks = [(rows, part, np.ones(len(part.item))) for rows, part in parts]

    def improve(self, values: Floats, centre: Floats, covariance: Floats, sums: ItemSums) -> Floats:
        """Take one Newton step for each student, under a prior with that centre and covariance.

        Add to the items' `sums`, and return the sum of the students' second moments.
        """
        finder, second_moment = self._finder(values, covariance), np.zeros_like(covariance)
        for rows, answers, variances in self._blocks:
            block = self._step(finder, values, centre, rows, answers, variances)
            means, covariances = block.posterior.mean, block.posterior.covariance
            given = answers.starts, answers.item, variances, block.derivatives
            _add_to_items(self.spec.layout, values, means, covariances, *given, sums)
            second_moment += covariances.sum(axis=0) + means.T @ means
        return second_moment

    def converge(self, values: Floats, centres: Floats, covariance: Floats) -> Iterator[Block]:
        """Yield the best normal posteriors, given one prior mean or one for each student."""
        finder = self._finder(values, covariance)
        centres = np.broadcast_to(centres, self.means.shape)
        for rows, answers, variances in self._blocks:
            for _ in range(_MAX_STEPS):
                before = self.means[rows].copy()
                block = self._step(finder, values, centres[rows], rows, answers, variances)
                if np.abs(self.means[rows] - before).max() < _TOLERANCE:
                    break
            yield block

    def _finder(self, values: Floats, covariance: Floats) -> ModeFinder:
        """Return a solver on a bank whose logits are z plus the item's first step."""
        slopes, first = self.spec.slope_table(values), values[self.spec.layout.curve_starts[:-1]]
        return ModeFinder(replace(self._template, slopes=slopes, intercepts=first), covariance)

    def _step(
        self,
        finder: ModeFinder,
        values: Floats,
        centres: Floats,
        rows: slice,
        answers: Answers,
        variances: Floats,
    ) -> Block:
        bank, means = finder.bank, self.means[rows]
        logits, _ = logit_moments(bank, answers, means)
        found = self._derivatives(values, answers, logits, variances)
        covariances = finder.covariances(answers, found.weights)
        gradient = answers.matrix(found.residuals, len(bank)) @ bank.slopes
        gradient -= (means - centres) @ finder.precision
        step = (covariances @ gradient[:, :, None])[:, :, 0]
        if len(self.spec.guesses):
            # A slip by an able student bends the posterior more than its information says.
            safe = np.maximum(found.observed, found.weights)
            step *= ((1 + answers.sums(found.weights)) / (1 + answers.sums(safe)))[:, None]
        means += step / np.maximum(1, np.abs(step).max(axis=1, keepdims=True))

        logits, variances[:] = logit_moments(bank, answers, means, covariances)
        found = self._derivatives(values, answers, logits, variances)
        z = logits - bank.intercepts[answers.item]
        return Block(rows, answers, Belief(means, covariances), found, z, variances)

    def _derivatives(
        self, values: Floats, answers: Answers, logits: Floats, variances: Floats
    ) -> Derivatives:
        count, normals = len(logits), (logits, np.sqrt(variances), *gauss_hermite(_POINTS))
        if self.spec.is_plain:
            residuals, weights = np.zeros((2, count))
            _add_plain_derivatives(answers.correct, *normals, residuals, weights)
            by_step = residuals.reshape(-1, 1), weights.reshape(-1, 1, 1)
            return Derivatives(residuals, weights, weights, *by_step)
        shape = count, self._widest, self._widest
        found = Derivatives._make([*np.zeros((3, count)), np.zeros(shape[:2]), np.zeros(shape)])
        _add_derivatives(self.spec.layout, values, answers.item, answers.correct, *normals, found)
        return found


@leaf
def _add_plain_derivatives(
    scores: Ints,
    logits: Floats,
    sds: Floats,
    points: Floats,
    point_weights: Floats,
    residuals: Floats,
    weights: Floats,
) -> None:
    for node in range(len(points)):
        point, weight = points[node], point_weights[node]
        for at in range(len(logits)):
            gradient, curvature = plain_derivatives(logits[at] + point * sds[at], scores[at])
            residuals[at] += weight * gradient
            weights[at] += weight * curvature


@kernel
def _add_derivatives(
    layout: Layout,
    values: Floats,
    items: Ints,
    scores: Ints,
    logits: Floats,
    sds: Floats,
    points: Floats,
    point_weights: Floats,
    out: Derivatives,
) -> None:
    widest = out.gradients.shape[1]
    gradient, curvature = np.empty(widest), np.empty((widest, widest))
    for at, item in enumerate(items):
        start, top = layout.curve_starts[item], layout.top[item]
        size, guessing = layout.curve_starts[item + 1] - start, layout.model[item] == LOGISTIC
        for node in range(len(points)):
            z, weight = logits[at] - values[start] + points[node] * sds[at], point_weights[node]
            log_p = answer_derivatives(layout, values, item, z, scores[at], gradient, curvature)
            # With two scores, the Fisher information is either's odds times its squared gradient.
            odds = 1 / max(np.expm1(-log_p), 1e-12) if guessing else 0.0
            for row in range(size):
                out.gradients[at, row] += weight * gradient[row]
                out.residuals[at] += weight * gradient[row] if row < top else 0.0
                for column in range(size):
                    observed = curvature[row, column]
                    safe = odds * gradient[row] * gradient[column] if guessing else observed
                    out.curvatures[at, row, column] += weight * safe
                    if row < top and column < top:
                        out.observed[at] += weight * observed
                        out.weights[at] += weight * safe
        out.weights[at] = max(out.weights[at], 0.0)


@leaf
def _add_to_items(
    layout: Layout,
    values: Floats,
    means: Floats,
    covariances: Floats,
    starts: Ints,
    items: Ints,
    variances: Floats,
    found: Derivatives,
    sums: ItemSums,
) -> None:
    """Add each answer's expected gradient and curvature to those of its item."""
    for student in range(len(means)):
        mean, covariance = means[student], covariances[student]
        for at in range(np.uint64(starts[student]), np.uint64(starts[student + 1])):
            # Unsigned indices spare the test for negative ones.
            item, following = np.uint32(items[at]), np.uint32(items[at] + 1)
            span = slice(layout.slope_starts[item], layout.slope_starts[following])
            concepts, slopes = layout.concept[span], values[span]
            curve = np.uint32(layout.curve_starts[following] - layout.curve_starts[item])
            width = np.uint32(curve + len(slopes))
            rows = np.uint32(sums.gradient_starts[item])
            cells = np.uint32(sums.curvature_starts[item])
            residual, observed, weight = found.residuals[at], found.observed[at], found.weights[at]
            # The rest of an answer's information goes into its student's ability.
            share = max(1 - weight * variances[at], 0.0)
            for row in range(curve):
                sums.gradient[rows + row] += found.gradients[at, row]
                with_z = 0.0
                for column in range(width):
                    if column < curve:
                        term = found.curvatures[at, row, column]
                        with_z += term if column < layout.top[item] else 0.0
                    else:
                        term = with_z * mean[concepts[column - curve]]
                    sums.curvature[cells + row * width + column] += term
                    sums.information[cells + row * width + column] += share * term
            for row in range(curve, width):
                concept = concepts[row - curve]
                total = sums.gradient[rows + row] + residual * mean[concept]
                for column in range(curve, width):
                    other = concepts[column - curve]
                    shared, product = covariance[concept, other], mean[concept] * mean[other]
                    total -= observed * shared * slopes[column - curve]
                    sums.curvature[cells + row * width + column] += weight * (shared + product)
                    sums.information[cells + row * width + column] += share * weight * product
                sums.gradient[rows + row] = total
