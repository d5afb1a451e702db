"""The E step of variational EM: each student's normal posterior, and what it says of the items."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats, Ints, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.response_models.packed import PackedBank, logit_at
from cat_sim.jit import kernel, leaf
from cat_sim.models.gdm.calibration.curves import GUESSING, Layout, derivatives
from cat_sim.models.gdm.calibration.design import Design
from cat_sim.models.gdm.newton import logistic_derivatives
from cat_sim.models.gdm.posterior import Posterior
from cat_sim.protocols import Belief

_MAX_STEPS = 20
_SETTLED = 0.01

# By quadrature: the usual closed form is too flat in the tails, and inflates the slopes.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(11)
_WEIGHTS /= _WEIGHTS.sum()


class Sites(NamedTuple):
    """The expected derivatives of each answer's log-likelihood, under its student's posterior."""

    residuals: Floats
    """The slope in z."""
    bends: Floats
    """The curvature in z, which guessing can make negative."""
    weights: Floats
    """The same, but never negative."""
    gradients: Floats
    """(answers, own parameters)"""
    curvatures: Floats
    """(answers, own parameters, own parameters), never negative either."""


class Block(NamedTuple):
    rows: slice
    answers: Answers
    posterior: Belief
    sites: Sites
    z: Floats
    """Each answer's slopes . ability, at its student's mean."""
    variances: Floats
    """Of z."""


class Sums(NamedTuple):
    """The items' gradients and curvatures, end to end. An item's own parameters come first."""

    gradient: Floats
    gradient_starts: Ints
    curvature: Floats
    """The block of slopes by own parameters is left at 0: its mirror image has it."""
    curvature_starts: Ints
    information: Floats
    """Laid out as `curvature`, which takes abilities as known. This is what the answers show."""

    @classmethod
    def empty(cls, layout: Layout) -> "Sums":
        widths = np.diff(layout.own_starts) + np.diff(layout.slope_starts)
        rows, cells = (np.concatenate([[0], np.cumsum(size)]) for size in (widths, widths**2))
        return cls(np.zeros(rows[-1]), rows, np.zeros(cells[-1]), cells, np.zeros(cells[-1]))


@dataclass(frozen=True, eq=False)
class Posteriors:
    """The students' posteriors. Only what the next round starts from is kept, and changed there."""

    design: Design
    answers: Answers
    means: Floats
    variances: Floats
    """Of each answer's logit."""

    @classmethod
    def at_prior(cls, design: Design, answers: Answers) -> "Posteriors":
        means = np.zeros((len(answers), len(design.pool.concepts)))
        return cls(design, answers, means, np.ones(len(answers.item)))

    def improve(self, values: Floats, centre: Floats, prior: Floats, sums: Sums) -> Floats:
        """Take a Newton step for each student, whose prior has that centre and covariance.

        Add to the items' `sums`, and give the students' second moment.
        """
        layout, posterior = self.design.layout, self._solver(values, prior)
        second_moment = np.zeros_like(prior)
        for rows, block in self._blocks:
            belief, sites = self._step(posterior, values, rows, block, centre)
            mean, covariance = belief.mean, belief.covariance
            given = block.starts, block.item, self.variances[self._span(rows)]
            _add_to_items(layout, values, mean, covariance, *given, sites, sums)
            second_moment += covariance.sum(axis=0) + mean.T @ mean
        return second_moment

    def settled(
        self, values: Floats, covariance: Floats, centres: Floats | None = None
    ) -> Iterator[Block]:
        """The best normal posteriors, for some students at a time. `centres` are prior means."""
        posterior = self._solver(values, covariance)
        first_steps = values[self.design.layout.own_starts[:-1]]
        for rows, block in self._blocks:
            centre = 0.0 if centres is None else centres[rows]
            for _ in range(_MAX_STEPS):
                before = self.means[rows].copy()
                belief, sites = self._step(posterior, values, rows, block, centre)
                if np.abs(belief.mean - before).max() < _SETTLED:
                    break
            logits, variances = posterior.logits(belief, block)
            yield Block(rows, block, belief, sites, logits - first_steps[block.item], variances)

    @cached_property
    def _blocks(self) -> list[tuple[slice, Answers]]:
        width = self.means.shape[1] ** 2 + int(self.answers.counts.mean()) * self._widest**2
        return [(rows, self.answers.take(rows)) for rows in blocks(len(self.answers), width)]

    def _span(self, rows: slice) -> slice:
        """Where the answers of some students lie."""
        return slice(self.answers.starts[rows.start], self.answers.starts[rows.stop])

    def _solver(self, values: Floats, correlation: Floats) -> Posterior:
        """Its logits are z plus the item's first step."""
        slopes, first = self.design.slope_table(values), values[self.design.layout.own_starts[:-1]]
        return Posterior(
            replace(self._outline, slopes=slopes, intercepts=first, correlation=correlation)
        )

    def _step(
        self,
        posterior: Posterior,
        values: Floats,
        rows: slice,
        block: Answers,
        centre: Floats | float,
    ) -> tuple[Belief, Sites]:
        """Improve the posteriors of `rows`, whose answers are `block`."""
        bank, mean, at = posterior.bank, self.means[rows], self._span(rows)
        logits = _mean_logits(bank.packed, mean, block.starts, block.item)
        sites = self._sites(values, block, logits, self.variances[at])
        covariance = posterior.covariances(block, sites.weights)
        pull = block.matrix(sites.residuals, len(bank)) @ bank.slopes
        pull -= (mean - centre) @ posterior.precision
        step = (covariance @ pull[:, :, None])[:, :, 0]
        if len(self.design.guesses):
            # A slip by an able student bends the posterior more than its information says.
            safe = np.maximum(sites.bends, sites.weights)
            step *= ((1 + block.sums(sites.weights)) / (1 + block.sums(safe)))[:, None]
        mean += step / np.maximum(1, np.abs(step).max(axis=1, keepdims=True))

        logits, self.variances[at] = posterior.logits(Belief(mean, covariance), block)
        return Belief(mean, covariance), self._sites(values, block, logits, self.variances[at])

    def _sites(self, values: Floats, block: Answers, logits: Floats, variances: Floats) -> Sites:
        if self.design.logistic:
            slope, bend = _logistic_sites(block.correct, logits, variances)
            return Sites(slope, bend, bend, slope.reshape(-1, 1), bend.reshape(-1, 1, 1))
        shape = len(logits), self._widest, self._widest
        sites = Sites._make([*np.zeros((3, len(logits))), np.zeros(shape[:2]), np.zeros(shape)])
        _fill_sites(self.design.layout, values, block.item, block.correct, logits, variances, sites)
        return sites

    @cached_property
    def _widest(self) -> int:
        return int(np.diff(self.design.layout.own_starts).max())

    @cached_property
    def _outline(self) -> Bank:
        return Bank.of(self.design.pool.needs, np.zeros(len(self.design.pool)))


@kernel
def _mean_logits(bank: PackedBank, means: Floats, starts: Ints, items: Ints) -> Floats:
    logits = np.empty(len(items))
    for student, mean in enumerate(means):
        for at in range(starts[student], starts[student + 1]):
            logits[at] = logit_at(bank, items[at], mean)
    return logits


@kernel
def _logistic_sites(correct: Ints, logits: Floats, variances: Floats) -> tuple[Floats, Floats]:
    sums, at_node = np.zeros((2, len(logits))), np.empty((2, len(logits)))
    spread = np.sqrt(variances)
    for node in range(len(_NODES)):
        logistic_derivatives(logits + _NODES[node] * spread, correct, at_node[0], at_node[1])
        for row in range(2):
            for at in range(len(logits)):
                sums[row, at] += _WEIGHTS[node] * at_node[row, at]
    return sums[0], sums[1]


@kernel
def _fill_sites(
    layout: Layout,
    values: Floats,
    items: Ints,
    scores: Ints,
    logits: Floats,
    variances: Floats,
    sites: Sites,
) -> None:
    widest = sites.gradients.shape[1]
    gradient, curvature = np.empty(widest), np.empty((widest, widest))
    for at, item in enumerate(items):
        start, top = layout.own_starts[item], layout.top[item]
        own, spread = layout.own_starts[item + 1] - start, np.sqrt(variances[at])
        for node in range(len(_NODES)):
            z, weight = logits[at] - values[start] + _NODES[node] * spread, _WEIGHTS[node]
            log_chance = derivatives(layout, values, item, scores[at], z, gradient, curvature)
            # With guessing, Fisher's information stands in for the curvature.
            guessing = layout.family[item] == GUESSING
            odds = 1 / max(np.expm1(-log_chance), 1e-12) if guessing else 0.0
            for row in range(own):
                sites.gradients[at, row] += weight * gradient[row]
                sites.residuals[at] += weight * gradient[row] if row < top else 0.0
                for column in range(own):
                    observed = curvature[row, column]
                    safe = odds * gradient[row] * gradient[column] if guessing else observed
                    sites.curvatures[at, row, column] += weight * safe
                    if row < top and column < top:
                        sites.bends[at] += weight * observed
                        sites.weights[at] += weight * safe
        sites.weights[at] = max(sites.weights[at], 0.0)


@leaf
def _add_to_items(
    layout: Layout,
    values: Floats,
    means: Floats,
    covariances: Floats,
    starts: Ints,
    items: Ints,
    variances: Floats,
    sites: Sites,
    sums: Sums,
) -> None:
    for student in range(len(means)):
        mean, covariance = means[student], covariances[student]
        for at in range(np.uint64(starts[student]), np.uint64(starts[student + 1])):
            # Unsigned indices spare the test for negative ones.
            item, following = np.uint32(items[at]), np.uint32(items[at] + 1)
            span = slice(layout.slope_starts[item], layout.slope_starts[following])
            concepts, slopes = layout.concept[span], values[span]
            own = np.uint32(layout.own_starts[following] - layout.own_starts[item])
            width = np.uint32(own + len(slopes))
            rows, cells = (
                np.uint32(sums.gradient_starts[item]),
                np.uint32(sums.curvature_starts[item]),
            )
            residual, bend, weight = sites.residuals[at], sites.bends[at], sites.weights[at]
            # The rest of an answer's information goes into its student's ability.
            share = max(1 - weight * variances[at], 0.0)
            for row in range(own):
                sums.gradient[rows + row] += sites.gradients[at, row]
                with_z = 0.0
                for column in range(width):
                    if column < own:
                        term = sites.curvatures[at, row, column]
                        with_z += term if column < layout.top[item] else 0.0
                    else:
                        term = with_z * mean[concepts[column - own]]
                    sums.curvature[cells + row * width + column] += term
                    sums.information[cells + row * width + column] += share * term
            for row in range(own, width):
                concept = concepts[row - own]
                total = sums.gradient[rows + row] + residual * mean[concept]
                for column in range(own, width):
                    other = concepts[column - own]
                    shared, product = covariance[concept, other], mean[concept] * mean[other]
                    total -= bend * shared * slopes[column - own]
                    sums.curvature[cells + row * width + column] += weight * (shared + product)
                    sums.information[cells + row * width + column] += share * weight * product
                sums.gradient[rows + row] = total
