"""Calibrating G-DINA by EM, with shrinkage for the parameters that a small sample leaves open."""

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

_BOUNDS = 1e-4, 1 - 1e-4
"""The range of a probability, so that no answer is ever certain."""
_MIN_PROPORTION = 1e-15
_MAX_ROUNDS = 1000
"""Each round has three EM cycles."""
_MAX_DECREASE = 1.0
"""An extrapolation may lower the log-likelihood by this much, since the priors count too."""
_PRIOR_LOGIT_GAP = 4.0
"""Before the data, the logits of an item's masters and non-masters lie this far apart."""
_PRIOR_ANSWERS = 5.0
"""The weight of that prior in each of an item's latent groups."""
_PRIOR_STUDENTS = 4.0
"""The weight of the higher-order model in each profile's proportion."""
_DENSE = 0.05
"""Above this share of answers, a dense product beats a sparse one."""


class _LatentGroups(NamedTuple):
    """The profiles that an item cannot tell apart form a latent group, which has one parameter."""

    of: Ints
    """(J, profiles) the group to which each profile belongs on each item."""
    item: Ints
    """The item of each group."""
    mastered: Floats
    """The share of the item's concepts that a group has."""

    def totals(self, counts: Floats) -> Floats:
        return np.bincount(self.of.ravel(), counts.ravel(), len(self.item)).astype(float)


def fit_by_em(data: Dataset, conjunctive: bool, shrinkage: float) -> FittedGDINA:
    """Fit G-DINA, or DINA if `conjunctive`. Without `shrinkage` it is maximum likelihood."""
    answers, needs = data.answers, data.pool.needs
    items, profiles = len(needs), all_profiles(needs.shape[1])
    groups, scores = _latent_groups(needs, profiles, conjunctive), by_score(answers, items)
    wrong, right = scores.sum(axis=0).reshape(2, items)
    easiness = logit((right + 1) / (wrong + right + 2))
    prior_means = expit(easiness[groups.item] + _PRIOR_LOGIT_GAP * (groups.mastered - 0.5))
    # Even without shrinkage, a group that nobody is in keeps its prior mean.
    weight, students = max(shrinkage * _PRIOR_ANSWERS, 1e-12), shrinkage * _PRIOR_STUDENTS

    def unpack(point: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the groups' probabilities, the proportions, and the higher-order model's."""
        logits, proportions, smooth = np.split(point, np.cumsum([len(prior_means), len(profiles)]))
        return np.clip(expit(logits), *_BOUNDS), softmax(proportions), softmax(smooth)

    def cycle(point: Floats) -> tuple[Floats, float]:
        chances, proportions, smooth = unpack(point)
        log_likelihood, counts, members = _e_step(scores, chances[groups.of], proportions)
        wrong, right = groups.totals(counts[:items]), groups.totals(counts[items:])
        chances = np.clip((right + weight * prior_means) / (wrong + right + weight), *_BOUNDS)
        smooth = _refit_higher_order(np.maximum(smooth, _MIN_PROPORTION), members, profiles)
        proportions = members + students * len(profiles) * smooth
        shares = np.maximum(np.append(proportions / proportions.sum(), smooth), _MIN_PROPORTION)
        return np.append(logit(chances), np.log(shares)), log_likelihood

    # The likelihood alone is nearly flat in some directions, where small steps go on for long.
    tolerance, max_length = 1e-4 if shrinkage else 1e-6, 4.0
    point = np.append(logit(prior_means), np.zeros(2 * len(profiles)))
    for _ in range(_MAX_ROUNDS):
        after, log_likelihood = cycle(point)
        change = np.abs(np.concatenate(unpack(after)) - np.concatenate(unpack(point))).max()
        if change < tolerance:
            break
        point, max_length = _extrapolate(cycle, point, after, max_length)
    chances, proportions, _ = unpack(point)
    likelihood = FitStatistics(
        log_likelihood=log_likelihood if change < tolerance else cycle(point)[1],
        parameters=len(chances) + len(profiles) - 1,
        students=max(len(answers), 1),
        converged=bool(change < tolerance),
        method=f"marginal maximum {'a posteriori' if shrinkage else 'likelihood'}, by EM",
    )
    return FittedGDINA(data.pool, chances[groups.of], proportions, likelihood)


def _extrapolate(
    cycle: Callable[[Floats], tuple[Floats, float]],
    first: Floats,
    second: Floats,
    max_length: float,
) -> tuple[Floats, float]:
    """Go on along the path of two cycles (SQUAREM). Also return the next step's `max_length`."""
    third, before = cycle(second)
    step, second_difference = second - first, third - 2 * second + first
    ratio = np.linalg.norm(step) / np.maximum(np.linalg.norm(second_difference), 1e-15)
    length = np.clip(ratio, 1, max_length)
    extrapolated, log_likelihood = cycle(first + 2 * length * step + length**2 * second_difference)
    if log_likelihood < before - _MAX_DECREASE:
        return third, max(max_length / 4, 1)
    return extrapolated, max_length * (2 if length == max_length else 1)


def _latent_groups(needs: Mask, profiles: Mask, conjunctive: bool) -> _LatentGroups:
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
    return _LatentGroups(of, np.repeat(np.arange(len(needs)), sizes), np.concatenate(mastered))


def _e_step(scores: csr_array, right: Floats, proportions: Floats) -> tuple[float, Floats, Floats]:
    """Return the log-likelihood, and each profile's expected answers and students."""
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


def _refit_higher_order(smooth: Floats, members: Floats, profiles: Mask) -> Floats:
    """Take one sweep of iterative proportional fitting towards the higher-order Rasch model.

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
