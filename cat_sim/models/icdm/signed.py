"""The signed factors that the default ICDM adds to the monotone model, and how they are fitted.

A long log shows that success on one kind of item can go with failure on another, which weights of
one sign cannot say. The factors correct the predictions, and leave mastery alone. Their number and
their priors are learned from the data.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, log_expit

from cat_sim.arrays import Floats, Ints, Mask, blocks
from cat_sim.data.answers import Answers
from cat_sim.models.icdm.monotone import MonotoneICDM
from cat_sim.models.matrices import item_means, outcome_matrix, outer_products

_MAX_FACTORS = 16
_MAX_STUDENTS = 20_000
"""The fit takes no more students than this, since each needs a covariance matrix."""
_MIN_RELIABILITY = 1e-3
"""A factor is dropped once its scores explain less than this share of its variance."""
_ROUNDS = 25
_WEIGHTS = np.array([0.25, 0.5, 0.75, 1.0])
"""The shares of the correction that are tried on the validation students."""


@dataclass(frozen=True, eq=False)
class Factors:
    """A linear factor analysis of the answers to J items, with F factors."""

    shares: Floats
    """Each item's share of right answers."""
    loadings: Floats
    """(J, F) each item's loading on each factor."""

    def sums(self, answers: Answers) -> Floats:
        """Sum the answers into (students, F + F * F): the score function and the information."""
        return outcome_matrix(answers, len(self.shares)) @ self._table

    def scores(self, sums: Floats) -> Floats:
        """Compute the (students, F) posterior means, under a standard normal prior."""
        count = self.loadings.shape[1]
        return np.linalg.solve(self.precisions(sums), sums[:, :count, None])[:, :, 0]

    def precisions(self, sums: Floats) -> Floats:
        count = self.loadings.shape[1]
        return sums[:, count:].reshape(-1, count, count) + np.eye(count)

    @cached_property
    def _table(self) -> Floats:
        loadings, shares = (np.repeat(rows, 2, axis=0) for rows in (self.loadings, self.shares))
        residuals = np.arange(len(shares)) % 2 - shares
        information = outer_products(loadings) * (shares * (1 - shares))[:, None]
        return np.hstack([loadings * residuals[:, None], information])


@dataclass(frozen=True, eq=False)
class SignedICDM:
    """A monotone ICDM whose predictions are corrected by factor scores."""

    monotone: MonotoneICDM
    factors: Factors
    slopes: Floats
    """(J, F) what a factor score adds to an item's logit."""

    def monotone_sums(self, sums: Floats) -> Floats:
        return self._split(sums)[1]

    def sums(self, answers: Answers) -> Floats:
        return np.hstack([self.factors.sums(answers), self.monotone.sums(answers)])

    def logits(self, sums: Floats, wanted: Answers) -> Floats:
        own, rest = self._split(sums)
        scores, logits = self.factors.scores(own), self.monotone.logits(rest, wanted)
        for block in blocks(len(logits), scores.shape[1]):
            student, item = wanted.student[block], wanted.item[block]
            logits[block] += np.einsum("nf,nf->n", scores[student], self.slopes[item])
        return logits

    def take(self, items: Ints, concepts: Ints) -> "SignedICDM":
        factors = Factors(self.factors.shares[items], self.factors.loadings[items])
        return SignedICDM(self.monotone.take(items, concepts), factors, self.slopes[items])

    def _split(self, sums: Floats) -> list[Floats]:
        """Split the sums into those of the factors and those of the monotone model."""
        count = self.slopes.shape[1]
        return np.hsplit(sums, [count + count**2])


def with_signed_factors(
    model: MonotoneICDM, answers: Answers, logits: Floats, aside: Mask, rng: np.random.Generator
) -> MonotoneICDM | SignedICDM:
    """Add signed factors to a model, if they help to predict the students who are set `aside`.

    `logits` has the model's logit for each answer, from the same student's other answers.
    """

    def fit(students: Mask) -> tuple[Factors, Floats] | None:
        rows = np.sort(rng.permutation(np.flatnonzero(students))[:_MAX_STUDENTS])
        own = answers.take(rows)
        if (factors := fit_factors(own, len(model.needs), rng)) is None:
            return None
        scores, offsets = scores_from_others(factors, own), logits[answers.positions(rows)]
        return factors, fit_slopes(own, scores, offsets, len(model.needs))

    answered, weight = answers.counts > 1, 1.0
    if aside.any():
        if (trial := fit(answered & ~aside)) is None:
            return model
        rows = np.flatnonzero(aside)
        hidden, (factors, slopes) = answers.take(rows), trial
        shifts = (scores_from_others(factors, hidden) * slopes[hidden.item]).sum(axis=1)
        weight = _best_weight(hidden, logits[answers.positions(rows)], shifts)
    if not weight or (final := fit(answered)) is None:
        return model
    return SignedICDM(model, final[0], weight * final[1])


def fit_factors(answers: Answers, items: int, rng: np.random.Generator) -> Factors | None:
    """Fit a factor analysis by variational Bayes, or return None if it finds no factor.

    Each factor has a prior variance of its own, which shrinks an idle one to nothing (automatic
    relevance determination).
    """
    count = min(_MAX_FACTORS, items // 2, len(answers) // 8)
    if not count:
        return None
    shares = item_means(answers, items)
    share = shares[answers.item]
    residuals = answers.matrix(answers.correct - share, items)
    weights = answers.matrix(share * (1 - share), items)
    loadings = 0.3 * np.sqrt(items) * _leading_directions(residuals, count, rng)
    moments = outer_products(loadings).reshape(items, count, count)
    for _ in range(_ROUNDS):
        scores, score_moments = _regress(residuals, weights, loadings, moments, np.ones(count))
        variances = np.einsum("jff->f", moments) / items
        loadings, moments = _regress(residuals.T, weights.T, scores, score_moments, variances)
        # Rotating to standardised, uncorrelated factors saves many rounds.
        root = np.linalg.cholesky(score_moments.mean(axis=0))
        axes = np.linalg.eigh(root.T @ moments.mean(axis=0) @ root)[1][:, ::-1]
        reliabilities = (np.linalg.solve(root, scores.T).T @ axes).var(axis=0)
        rotation = root @ axes[:, reliabilities > _MIN_RELIABILITY]
        if not (count := rotation.shape[1]):
            return None
        loadings, moments = loadings @ rotation, rotation.T @ moments @ rotation
    return Factors(shares, loadings)


def scores_from_others(factors: Factors, answers: Answers) -> Floats:
    """Compute (answers, F) factor scores, each from the student's other answers."""
    sums = factors.sums(answers)
    covariances, scores = np.linalg.inv(factors.precisions(sums)), factors.scores(sums)
    scores = scores[answers.student]
    for block in blocks(len(scores), covariances[0].size):
        loadings, share = factors.loadings[answers.item[block]], factors.shares[answers.item[block]]
        weight = share * (1 - share)
        # Taking one answer out is an update of rank one (Sherman and Morrison).
        spread = np.einsum("nfg,ng->nf", covariances[answers.student[block]], loadings)
        residual = answers.correct[block] - share - weight * (loadings * scores[block]).sum(axis=1)
        leverage = weight * (loadings * spread).sum(axis=1)
        scores[block] -= spread * (residual / (1 - leverage))[:, None]
    return scores


def fit_slopes(answers: Answers, scores: Floats, offsets: Floats, items: int) -> Floats:
    """Fit (items, F) slopes by a logistic regression for each item, under shared priors."""
    count, numbers = scores.shape[1], np.arange(len(scores))
    by_item = csr_array((np.ones(len(scores)), (answers.item, numbers)), (items, len(scores)))
    slopes, variances = np.zeros((items, count)), 0.05 / (scores.var(axis=0) + 1e-9)
    for _ in range(4):
        shifts = (scores * slopes[answers.item]).sum(axis=1)
        probability = expit(offsets + shifts)
        weights = probability * (1 - probability)
        targets = by_item @ (scores * (answers.correct - probability + weights * shifts)[:, None])
        information = np.stack(
            [by_item @ (scores * (weights * column)[:, None]) for column in scores.T], axis=1
        )
        for _ in range(5):
            covariances = np.linalg.inv(information + np.diag(1 / variances))
            slopes = np.einsum("jfg,jg->jf", covariances, targets)
            # MacKay's update of a prior variance, which is much faster than EM's.
            determined = items - np.einsum("jff->f", covariances) / variances
            variances = (np.square(slopes).sum(axis=0) / determined.clip(1e-9)).clip(1e-8)
    return slopes


def _regress(
    residuals: csr_array, weights: csr_array, means: Floats, moments: Floats, variances: Floats
) -> tuple[Floats, Floats]:
    """Compute the posterior means and second moments of the rows' vectors from the columns'."""
    information = (weights @ moments.reshape(len(moments), -1)).reshape(-1, *moments.shape[1:])
    covariances = np.linalg.inv(information + np.diag(1 / variances))
    own = np.einsum("nfg,ng->nf", covariances, residuals @ means)
    return own, covariances + own[:, :, None] * own[:, None, :]


def _leading_directions(matrix: csr_array, count: int, rng: np.random.Generator) -> Floats:
    """Approximate the leading right singular vectors, by subspace iteration."""
    directions = rng.normal(size=(matrix.shape[1], count))
    for _ in range(12):
        directions = np.linalg.qr(matrix.T @ (matrix @ directions))[0]
    return directions


def _best_weight(answers: Answers, logits: Floats, shifts: Floats) -> float:
    """Find the share of `shifts` that predicts best, or 0 if it gains under a standard error."""
    signs = 2.0 * answers.correct - 1
    before = log_expit(signs * logits)
    gains = [answers.sums(log_expit(signs * (logits + w * shifts)) - before) for w in _WEIGHTS]
    best = np.argmax(np.sum(gains, axis=1))
    clear = gains[best].mean() > gains[best].std() / np.sqrt(len(answers))
    return float(_WEIGHTS[best]) if clear else 0.0
