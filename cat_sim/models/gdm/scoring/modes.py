"""The mode of each student's posterior (MAP), and the covariance that its curvature implies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf, dpotri
from scipy.sparse import csr_array

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.response_models.packed import (
    GPCM,
    PackedBank,
    derivatives_at,
    information_at,
    logit_at,
    logit_variance,
)
from cat_sim.jit import kernel, leaf
from cat_sim.models.gdm.scoring.newton import MAX_STEPS, TOLERANCE, damping, solve_posteriors
from cat_sim.tracking import Belief

_MANY_CONCEPTS = 32
_NO_ROWS, _NO_WEIGHTS = np.empty((0, 0)), np.empty(0)


@dataclass(frozen=True, eq=False)
class ModeFinder:
    """Finds posterior modes by Newton's method, under normal priors with one `covariance`.

    With few concepts, a kernel solves many students at once. With many, LAPACK solves one at a
    time, and in the space of the answers if those are fewer than the concepts (Woodbury).
    """

    bank: Bank
    covariance: Floats

    @cached_property
    def precision(self) -> Floats:
        return np.ascontiguousarray(np.linalg.inv(self.covariance))

    def find(self, answers: Answers, centres: Floats | None, guess: Floats | None = None) -> Belief:
        """Find the modes under priors whose (B, D) means are `centres`, or else 0."""
        shape = len(answers), self.bank.dimensions
        # Asymptotes allow several modes, and the one found must not depend on the guess.
        if guess is None or self.bank.has_asymptotes:
            means = np.zeros(shape)
        else:
            means = np.array(guess if centres is None else guess - centres, order="C")
        if self.bank.dimensions < _MANY_CONCEPTS:
            covariances = self._solve(answers, _NO_ROWS if centres is None else centres, means)
        else:
            weights = np.empty(len(answers.item))
            for student, at in enumerate(_spans(answers)):
                centre = np.zeros(shape[1]) if centres is None else centres[student]
                given = answers.item[at], answers.correct[at]
                means[student], weights[at] = self._mode_by_lapack(*given, centre)
            covariances = self.covariances(answers, weights)
        return Belief(means if centres is None else means + centres, covariances)

    def guess(self, before: Belief, answers: Answers) -> Floats:
        """Guess the modes after further `answers`, which saves about one Newton step."""
        guesses, covariances = before.mean.copy(), np.ascontiguousarray(before.covariance)
        given = answers.starts, answers.item, answers.correct
        _move_by_last_answer(self.bank.packed, guesses, covariances, *given)
        return guesses

    def covariances(self, answers: Answers, weights: Floats) -> Floats:
        """Return each student's inverse of (precision + the sum over answers of weight * a a')."""
        if self.bank.dimensions < _MANY_CONCEPTS:
            return self._solve(answers, _NO_ROWS, _NO_ROWS, weights)
        covariances = np.empty((len(answers), *self.precision.shape))
        for covariance, at in zip(covariances, _spans(answers), strict=True):
            self._covariance_by_lapack(answers.item[at], np.sqrt(weights[at])[:, None], covariance)
        return covariances

    def _solve(
        self, answers: Answers, centres: Floats, means: Floats, weights: Floats = _NO_WEIGHTS
    ) -> Floats:
        model = self.bank.packed, self.bank.is_plain, self._stiffness, self.precision
        given = answers.starts, answers.item, answers.correct
        return solve_posteriors(*model, *given, centres, means, weights)

    def _mode_by_lapack(self, items: Ints, scores: Ints, centre: Floats) -> tuple[Floats, Floats]:
        """Return one mode less its prior's `centre`, and the information of each answer there."""
        slopes = self.bank.slopes[items]
        logits = self.bank.intercepts[items] + slopes @ centre
        known = self.bank.packed, self._stiffness, items, scores, logits
        if len(items) >= self.bank.dimensions:
            return _dense_newton(*known, slopes, slopes.T.copy(), self.precision)
        # With few answers the unknowns are a coefficient for each, in place of the abilities.
        cross, identity = self._cross_covariance[items], np.eye(len(items))
        coefficients, information = _dense_newton(*known, cross @ slopes.T, identity, identity)
        return coefficients @ cross, information

    def _covariance_by_lapack(self, items: Ints, root_weights: Floats, out: Floats) -> None:
        slopes = root_weights * self.bank.slopes[items]
        if len(items) < self.bank.dimensions:
            cross = root_weights * self._cross_covariance[items]
            factor = np.linalg.cholesky(np.eye(len(items)) + cross @ slopes.T)
            explained = solve_triangular(factor, cross, lower=True, check_finite=False)
            np.subtract(self.covariance, explained.T @ explained, out=out)
        else:
            upper = dpotri(dpotrf(self.precision + slopes.T @ slopes)[0])[0]
            np.add(upper, np.triu(upper, 1).T, out=out)

    @cached_property
    def _stiffness(self) -> float:
        """How many times faster an answer's curvature can change than on a logistic item."""
        return float(self.bank.packed.top[self.bank.packed.model == GPCM].max(initial=1))

    @cached_property
    def _cross_covariance(self) -> Floats:
        """(J, D) covariances of the items' logits with the abilities, under the prior."""
        return csr_array(self.bank.slopes) @ self.covariance


def logit_moments(
    bank: Bank, answers: Answers, means: Floats, covariances: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return each answer's mean logit, and its variance if `covariances` are given."""
    logits, variances = np.empty(len(answers.item)), _NO_WEIGHTS
    if covariances is None:
        covariances = np.empty((0, 0, 0))
    else:
        variances = np.empty_like(logits)
    moments = np.ascontiguousarray(means), np.ascontiguousarray(covariances)
    _fill_logits(bank.packed, *moments, answers.starts, answers.item, logits, variances)
    return logits, variances


def _spans(answers: Answers) -> list[slice]:
    return list(map(slice, answers.starts[:-1], answers.starts[1:]))


@leaf
def _fill_logits(
    bank: PackedBank,
    means: Floats,
    covariances: Floats,
    starts: Ints,
    items: Ints,
    logits: Floats,
    variances: Floats,
) -> None:
    for student in range(len(means)):
        for at in range(starts[student], starts[student + 1]):
            logits[at] = logit_at(bank, items[at], means[student])
            if len(variances):
                variances[at] = logit_variance(bank, items[at], covariances[student])


@leaf
def _move_by_last_answer(
    bank: PackedBank, means: Floats, covariances: Floats, starts: Ints, items: Ints, scores: Ints
) -> None:
    """Move each student who gave just one answer to the best point on the line mean + t C a."""
    for student in range(len(means)):
        at = starts[student]
        if starts[student + 1] - at != 1:
            continue
        item, covariance, distance = items[at], covariances[student], 0.0
        logit = logit_at(bank, item, means[student])
        variance = logit_variance(bank, item, covariance)
        for _ in range(2):
            moved = logit + distance * variance
            gradient, curvature = derivatives_at(bank, item, moved, scores[at])
            step = (gradient - distance) / (1 + curvature * variance)
            distance += step * damping(abs(step * variance))
        for entry in range(bank.starts[item], bank.starts[item + 1]):
            row, scale = bank.concept[entry], distance * bank.slope[entry]
            for column in range(means.shape[1]):
                means[student, column] += scale * covariance[row, column]


@kernel
def _dense_newton(
    bank: PackedBank,
    stiffness: float,
    items: Ints,
    scores: Ints,
    logits: Floats,
    to_logits: Floats,
    from_gradients: Floats,
    prior: Floats,
) -> tuple[Floats, Floats]:
    """Solve from_gradients @ gradients = prior @ x, where x adds to_logits @ x to the logits.

    Return x, and each answer's information there.
    """
    unknowns = np.zeros(len(prior))
    gradients, weights = np.empty(len(items)), np.empty(len(items))
    for _ in range(MAX_STEPS if len(items) else 0):
        for at, item in enumerate(items):
            gradients[at], weights[at] = derivatives_at(bank, item, logits[at], scores[at])
        hessian = prior + (from_gradients * weights) @ to_logits
        step = np.linalg.solve(hessian, from_gradients @ gradients - prior @ unknowns)
        moves = to_logits @ step
        largest = np.abs(moves).max()
        unknowns += damping(stiffness * largest) * step
        logits += damping(stiffness * largest) * moves
        if largest < TOLERANCE:
            break
    for at, item in enumerate(items):
        weights[at] = information_at(bank, item, logits[at])
    return unknowns, weights
