"""Calibration by EM, with shrinkage for the many parameters that a small sample cannot fix."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logit, softmax

from cat_sim.arrays import Floats, Ints, Mask, blocks
from cat_sim.data.dataset import Dataset
from cat_sim.models.gdina.fitted import (
    FitStatistics,
    FittedGDINA,
    by_score,
    log_likelihoods,
    log_of,
)
from cat_sim.models.gdina.profiles import all_profiles, pattern_numbers

_EDGE = 1e-4
"""No answer is ever certain: probabilities stay this far from 0 and 1."""
_RAREST = 1e-15
"""Nor is any profile impossible."""
_MAX_ROUNDS = 1000
"""Of three EM cycles each."""
_SETBACK = 1.0
"""A leap may lower the log-likelihood by this much, as it is not all that shrinkage maximises."""
_SPAN = 4.0
"""Before the data, the logits of an item's masters and non-masters lie this far apart."""
_PRIOR_ANSWERS = 5.0
"""The weight of that guess in each of an item's groups."""
_PRIOR_STUDENTS = 4.0
"""For each profile: the weight of the higher-order model in the proportions."""
_DENSE = 0.05
"""Above this share of answers, a dense product beats a sparse one."""


class _Groups(NamedTuple):
    """The profiles that an item cannot tell apart form a group, which has one parameter."""

    of: Ints
    """(J, profiles) the number of each one's group."""
    item: Ints
    mastered: Floats
    """The share of the item's concepts that a group has."""

    def totals(self, counts: Floats) -> Floats:
        return np.bincount(self.of.ravel(), counts.ravel(), len(self.item)).astype(float)


def calibrate(data: Dataset, conjunctive: bool, shrinkage: float) -> FittedGDINA:
    """`conjunctive` is DINA. A `shrinkage` of 0 gives the marginal maximum likelihood."""
    answers, needs = data.answers, data.qmatrix.needs
    items, profiles = len(needs), all_profiles(needs.shape[1])
    groups, scores = _groups(needs, profiles, conjunctive), by_score(answers, items)
    wrong, right = scores.sum(axis=0).reshape(2, items)
    easiness = logit((right + 1) / (wrong + right + 2))
    guess = expit(easiness[groups.item] + _SPAN * (groups.mastered - 0.5))
    # Even without shrinkage, a group that nobody is in keeps its guess.
    weight, students = max(shrinkage * _PRIOR_ANSWERS, 1e-12), shrinkage * _PRIOR_STUDENTS

    def unpacked(point: Floats) -> tuple[Floats, Floats, Floats]:
        """The groups' probabilities, the proportions, and those of the higher-order model."""
        logits, proportions, smooth = np.split(point, [len(guess), len(guess) + len(profiles)])
        return np.clip(expit(logits), _EDGE, 1 - _EDGE), softmax(proportions), softmax(smooth)

    def cycle(point: Floats) -> tuple[Floats, float]:
        chances, proportions, smooth = unpacked(point)
        log_likelihood, counts, members = _expected(scores, chances[groups.of], proportions)
        wrong, right = groups.totals(counts[:items]), groups.totals(counts[items:])
        chances = np.clip((right + weight * guess) / (wrong + right + weight), _EDGE, 1 - _EDGE)
        smooth = _higher_order(np.maximum(smooth, _RAREST), members, profiles)
        proportions = members + students * len(profiles) * smooth
        shares = np.maximum(np.append(proportions / proportions.sum(), smooth), _RAREST)
        return np.append(logit(chances), np.log(shares)), log_likelihood

    # The likelihood alone is nearly flat in some directions, where small steps go on for long.
    tolerance, longest = 1e-4 if shrinkage else 1e-6, 4.0
    point = np.append(logit(guess), np.zeros(2 * len(profiles)))
    for _ in range(_MAX_ROUNDS):
        after, log_likelihood = cycle(point)
        change = np.abs(np.concatenate(unpacked(after)) - np.concatenate(unpacked(point))).max()
        if change < tolerance:
            break
        point, longest = _leap(cycle, point, after, longest)
    chances, proportions, _ = unpacked(point)
    likelihood = FitStatistics(
        log_likelihood=log_likelihood if change < tolerance else cycle(point)[1],
        parameters=len(chances) + len(profiles) - 1,
        students=max(len(answers), 1),
        converged=bool(change < tolerance),
        method=f"marginal maximum {'a posteriori' if shrinkage else 'likelihood'}, by EM",
    )
    return FittedGDINA(data.qmatrix, chances[groups.of], proportions, likelihood)


def _leap(
    cycle: Callable[[Floats], tuple[Floats, float]], first: Floats, second: Floats, longest: float
) -> tuple[Floats, float]:
    """SQUAREM: go on along the path of two cycles. Also gives the next leap's greatest length."""
    third, reached = cycle(second)
    step, bend = second - first, third - 2 * second + first
    length = np.clip(np.linalg.norm(step) / np.maximum(np.linalg.norm(bend), _RAREST), 1, longest)
    landed, log_likelihood = cycle(first + 2 * length * step + length**2 * bend)
    if log_likelihood < reached - _SETBACK:
        return third, max(longest / 4, 1)
    return landed, longest * (2 if length == longest else 1)


def _groups(needs: Mask, profiles: Mask, conjunctive: bool) -> _Groups:
    of, mastered, count = np.empty((len(needs), len(profiles)), np.int64), [], 0
    for item, needed in enumerate(needs):
        own = profiles[:, needed]
        if conjunctive and needed.any():
            own = np.asarray(own.all(axis=1, keepdims=True))
        patterns, shares = pattern_numbers(own), np.full(2 ** own.shape[1], 0.5)
        if needed.any():
            shares[patterns] = own.mean(axis=1)
        of[item], count = count + patterns, count + len(shares)
        mastered.append(shares)
    sizes = [len(shares) for shares in mastered]
    return _Groups(of, np.repeat(np.arange(len(needs)), sizes), np.concatenate(mastered))


def _expected(
    scores: csr_array, right: Floats, proportions: Floats
) -> tuple[float, Floats, Floats]:
    """The log-likelihood, and each profile's expected answers of each kind, and students."""
    logs, log_prior = log_likelihoods(right), log_of(proportions)
    dense = scores.nnz > _DENSE * scores.shape[0] * len(right)
    total, counts, members = 0.0, np.zeros(logs.shape), np.zeros(len(proportions))
    for rows in blocks(scores.shape[0], len(proportions) + dense * len(logs)):
        own = scores[rows].toarray() if dense else scores[rows]
        weights = own @ logs
        weights += log_prior
        highest = weights.max(axis=1, keepdims=True)
        weights -= highest
        # Products with numbers near the smallest float are very slow.
        np.exp(np.maximum(weights, -200, out=weights), out=weights)
        sums = weights.sum(axis=1, keepdims=True)
        weights /= sums
        total += float((highest + np.log(sums)).sum())
        counts += own.T @ weights
        members += weights.sum(axis=0)
    return total, counts, members


def _higher_order(smooth: Floats, members: Floats, profiles: Mask) -> Floats:
    """One sweep of iterative proportional fitting towards the higher-order Rasch model.

    That model keeps two things of the population: how many master each concept, and how many
    concepts a student masters.
    """
    sizes = profiles.sum(axis=1)
    # One more student for each number of concepts, so that no profile is impossible.
    shares = members + 1 / np.bincount(sizes)[sizes]
    shares /= shares.sum()
    for margin in (*profiles.T.astype(np.int64), sizes):
        smooth = smooth * (np.bincount(margin, shares) / np.bincount(margin, smooth))[margin]
    return smooth
