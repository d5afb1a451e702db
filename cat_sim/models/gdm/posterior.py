"""A student's posterior mode and covariance, by the cheaper of two routes."""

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
from cat_sim.jit import kernel
from cat_sim.models.gdm import newton
from cat_sim.tracking import Belief

_MANY_CONCEPTS = 32


@dataclass(frozen=True, eq=False)
class Posterior:
    """With few concepts, a kernel works in the space of abilities.

    With many concepts and few answers, LAPACK works in the space of the answers (Woodbury).
    """

    bank: Bank
    covariance: Floats | None = None
    """The prior's; by default the population's."""

    @cached_property
    def precision(self) -> Floats:
        return np.ascontiguousarray(np.linalg.inv(self._prior))

    def mode(
        self, answers: Answers, near: Floats | None = None, centres: Floats | None = None
    ) -> Belief:
        """`near` is a (B, D) guess that saves time, and `centres` the priors' means, or else 0."""
        shape = len(answers), self.bank.dimensions
        # Asymptotes allow several modes, and the one found must not depend on the route taken.
        if near is None or self.bank.has_asymptotes:
            means = np.zeros(shape)
        else:
            means = np.array(near if centres is None else near - centres, order="C")
        if self.bank.dimensions < _MANY_CONCEPTS:
            covariances = self._find_modes(answers, centres, means)
        else:
            weights = np.empty(len(answers.item))
            for student, at in enumerate(_spans(answers)):
                centre = np.zeros(shape[1]) if centres is None else centres[student]
                given = answers.item[at], answers.correct[at]
                means[student], weights[at] = self._wide_mode(*given, centre)
            covariances = self.covariances(answers, weights)
        return Belief(means if centres is None else means + centres, covariances)

    def guess(self, before: Belief, answers: Answers) -> Floats:
        """A `near` for the modes after further `answers`. It saves about one Newton step."""
        moments = np.ascontiguousarray(before.mean), np.ascontiguousarray(before.covariance)
        given = answers.starts, answers.item, answers.correct
        return newton.head_starts(self.bank.packed, *moments, *given)

    def covariances(self, answers: Answers, weights: Floats) -> Floats:
        """For each student, the inverse of (precision + the sum of weight * a a' over answers)."""
        if self.bank.dimensions < _MANY_CONCEPTS:
            return newton.weighted_covariances(
                self.bank.packed, self.precision, answers.starts, answers.item, weights
            )
        covariances = np.empty((len(answers), *self.precision.shape))
        for covariance, at in zip(covariances, _spans(answers), strict=True):
            self._wide_covariance(answers.item[at], np.sqrt(weights[at])[:, None], covariance)
        return covariances

    def logits(self, belief: Belief, answers: Answers) -> tuple[Floats, Floats]:
        return logit_moments(self.bank, belief, answers)

    def _find_modes(self, answers: Answers, centres: Floats | None, means: Floats) -> Floats:
        return newton.find_modes(
            self.bank.packed,
            not (self.bank.has_asymptotes or self.bank.polytomous),
            self._stiffness,
            self.precision,
            answers.starts,
            answers.item,
            answers.correct,
            np.empty((0, 0)) if centres is None else centres,
            means,
        )

    @cached_property
    def _prior(self) -> Floats:
        return self.bank.covariance if self.covariance is None else self.covariance

    @cached_property
    def _stiffness(self) -> float:
        """How much faster than a logistic item's an answer's curvature can change."""
        return float(self.bank.packed.top[self.bank.packed.model == GPCM].max(initial=1))

    @cached_property
    def _spread(self) -> Floats:
        """(J, D) covariances of the items' logits with the abilities, under the prior."""
        return csr_array(self.bank.slopes) @ self._prior

    def _wide_mode(self, items: Ints, correct: Ints, centre: Floats) -> tuple[Floats, Floats]:
        """The mode less the prior's `centre`, and the information of each answer there."""
        slopes = self.bank.slopes[items]
        logits = self.bank.intercepts[items] + slopes @ centre
        known = self.bank.packed, self._stiffness, items, correct, logits
        if len(items) >= self.bank.dimensions:
            return _dense_mode(*known, slopes, slopes.T.copy(), self.precision)
        # With few answers the unknowns are a coefficient for each, in place of the abilities.
        spread, identity = self._spread[items], np.eye(len(items))
        to_logits = spread @ slopes.T
        found, information = _dense_mode(*known, to_logits, identity, identity)
        return found @ spread, information

    def _wide_covariance(self, items: Ints, roots: Floats, out: Floats) -> None:
        slopes = roots * self.bank.slopes[items]
        if len(items) < self.bank.dimensions:
            spread = roots * self._spread[items]
            factor = np.linalg.cholesky(np.eye(len(items)) + spread @ slopes.T)
            learned = solve_triangular(factor, spread, lower=True, check_finite=False)
            np.subtract(self._prior, learned.T @ learned, out=out)
        else:
            upper = dpotri(dpotrf(self.precision + slopes.T @ slopes)[0])[0]
            np.add(upper, np.triu(upper, 1).T, out=out)


def logit_moments(bank: Bank, belief: Belief, answers: Answers) -> tuple[Floats, Floats]:
    """The mean and the variance of each answer's logit under its student's posterior."""
    moments = np.ascontiguousarray(belief.mean), np.ascontiguousarray(belief.covariance)
    return _logits(bank.packed, *moments, answers.starts, answers.item)


def _spans(answers: Answers) -> list[slice]:
    return list(map(slice, answers.starts[:-1], answers.starts[1:]))


@kernel
def _dense_mode(
    bank: PackedBank,
    stiffness: float,
    items: Ints,
    correct: Ints,
    logits: Floats,
    to_logits: Floats,
    from_scores: Floats,
    prior: Floats,
) -> tuple[Floats, Floats]:
    """The x at which from_scores @ scores = prior @ x, and each answer's information there."""
    unknowns = np.zeros(len(prior))
    scores, weights = np.empty(len(items)), np.empty(len(items))
    for _ in range(newton.MAX_STEPS if len(items) else 0):
        for at, item in enumerate(items):
            scores[at], weights[at] = derivatives_at(bank, item, correct[at], logits[at])
        hessian = prior + (from_scores * weights) @ to_logits
        step = np.linalg.solve(hessian, from_scores @ scores - prior @ unknowns)
        moves = to_logits @ step
        largest = np.abs(moves).max()
        unknowns += newton.damping(stiffness * largest) * step
        logits += newton.damping(stiffness * largest) * moves
        if largest < newton.TOLERANCE:
            break
    for at, item in enumerate(items):
        weights[at] = information_at(bank, item, logits[at])
    return unknowns, weights


@kernel
def _logits(
    bank: PackedBank, means: Floats, covariances: Floats, starts: Ints, items: Ints
) -> tuple[Floats, Floats]:
    logits, variances = np.empty(len(items)), np.empty(len(items))
    for student in range(len(means)):
        mean, covariance = means[student], covariances[student]
        for at in range(starts[student], starts[student + 1]):
            logits[at] = logit_at(bank, items[at], mean)
            variances[at] = logit_variance(bank, items[at], covariance)
    return logits, variances
