"""Integrating over each student's abilities, on nodes laid round their own posterior."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, logsumexp, ndtr, ndtri

from cat_sim.arrays import Floats, Ints, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.response_models.packed import PackedBank, logit_at, probability_at
from cat_sim.jit import kernel
from cat_sim.protocols import Belief

# Concepts -> Gauss-Hermite points on each axis, for few answers and for many. More concepts are
# integrated by importance sampling.
_POINTS = {1: (41, 15), 2: (15, 9), 3: (9, 6)}
_DRAWS = 512, 128
_NORMAL_SCORES = np.linspace(-7, 7, 561)
_MANY_ANSWERS = 200_000

# Draws a little wider than the normal approximation also cover a skewed posterior's long tail.
_WIDENING = 1.1


class Nodes(NamedTuple):
    """The posteriors of B students, on Q points each."""

    answers: Answers
    abilities: Floats
    """(B, Q, D)"""
    weights: Floats
    """(B, Q), summing to 1 for each student."""
    log_likelihood: float
    error_variance: float
    """Of the log-likelihood, where the points are random."""

    def moments(self) -> tuple[Floats, Floats]:
        """(B, D) posterior means and variances."""
        means = np.einsum("bq,bqd->bd", self.weights, self.abilities)
        return means, np.einsum("bq,bqd->bd", self.weights, self.abilities**2) - means**2


class Quadrature:
    """For a bank on the standard scale. It gives the same result every time."""

    def __init__(self, bank: Bank, answers: int) -> None:
        self.bank, many = bank, answers > _MANY_ANSWERS
        self.sampled = bank.dimensions not in _POINTS
        if self.sampled:
            self.size, self._rng = _DRAWS[many], np.random.default_rng(0)
        else:
            self._grid = _gauss_hermite(_POINTS[bank.dimensions][many], bank.dimensions)
            self.size = len(self._grid[0])

    def nodes(
        self, answers: Answers, approximation: Belief, mean: Floats, sd: float
    ) -> Iterator[Nodes]:
        """For students of one group, which has that mean and SD."""
        for rows in blocks(len(answers), 4 * self.size * self.bank.dimensions):
            yield self._nodes(answers.take(rows), approximation.take(rows), mean, sd)

    def _nodes(self, answers: Answers, approximation: Belief, mean: Floats, sd: float) -> Nodes:
        standard, log_weights = self._draws(len(answers)) if self.sampled else self._grid
        factor = np.linalg.cholesky(approximation.covariance) * (_WIDENING if self.sampled else 1)
        abilities = approximation.mean[:, None] + standard @ factor.transpose(0, 2, 1)
        prior_factor = sd * np.linalg.cholesky(self.bank.correlation)
        whitened = (abilities - mean) @ np.linalg.inv(prior_factor).T
        volumes = np.log(np.diagonal(factor, 0, 1, 2) / np.diag(prior_factor)).sum(axis=1)
        given = answers.starts, answers.item, answers.correct
        joint = _log_likelihoods(self.bank.packed, *given, abilities) + log_weights
        joint += ((standard**2).sum(axis=-1) - (whitened**2).sum(axis=-1)) / 2 + volumes[:, None]
        totals = logsumexp(joint, axis=1, keepdims=True)
        weights = np.exp(joint - totals)
        # The two halves of the draws are independent, so their difference shows the error.
        apart = 2 * weights[:, : self.size // 2].sum(axis=1) - 1
        return Nodes(answers, abilities, weights, totals.sum(), apart @ apart * self.sampled)

    def _draws(self, students: int) -> tuple[Floats, Floats]:
        """Two sets of mirrored pairs, spread evenly over directions and over lengths."""
        shape = students, 2, self.size // 4, self.bank.dimensions
        draws = self._rng.standard_normal(shape)
        spread = np.linalg.cholesky(draws.swapaxes(2, 3) @ draws / shape[2])
        draws = draws @ np.linalg.inv(spread).swapaxes(2, 3)
        # Their covariance is now exact but their tails are thin, which would bias the integral.
        lengths = np.linalg.norm(draws, axis=3)
        strata = lengths.argsort().argsort() + self._rng.random(lengths.shape)
        squares = chdtri(self.bank.dimensions, ndtr(-_NORMAL_SCORES))
        wanted = np.interp(ndtri(strata / shape[2]), _NORMAL_SCORES, np.sqrt(squares))
        draws *= (wanted / lengths)[..., None]
        mirrored = np.concatenate([draws, -draws], axis=2).reshape(students, self.size, -1)
        return mirrored, np.full(self.size, -np.log(self.size))


def _gauss_hermite(points: int, dimensions: int) -> tuple[Floats, Floats]:
    axis, weights = np.polynomial.hermite_e.hermegauss(points)
    cells = np.indices([points] * dimensions).reshape(dimensions, -1).T
    log_weights = np.log(weights / weights.sum())[cells].sum(axis=1)
    kept = log_weights > (-np.inf if dimensions == 1 else -18)
    return axis[cells[kept]], log_weights[kept]


@kernel
def _log_likelihoods(
    bank: PackedBank, starts: Ints, items: Ints, scores: Ints, abilities: Floats
) -> Floats:
    totals = np.zeros(abilities.shape[:2])
    for student in range(len(totals)):
        for node in range(abilities.shape[1]):
            ability, product = abilities[student, node], 1.0
            for at in range(starts[student], starts[student + 1]):
                logit = logit_at(bank, items[at], ability)
                product *= max(probability_at(bank, items[at], logit, scores[at]), 1e-150)
                if product < 1e-150:
                    totals[student, node] += np.log(product)
                    product = 1.0
            totals[student, node] += np.log(product)
    return totals
