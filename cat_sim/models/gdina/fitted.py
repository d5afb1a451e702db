"""A calibrated diagnostic model, as a tracker."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cat_sim.arrays import Floats, Ints, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.pool import ItemPool
from cat_sim.models.gdina.profiles import (
    PROFILES,
    ProfilePosterior,
    all_profiles,
    pattern_numbers,
)
from cat_sim.tracking import Tracker


@dataclass(frozen=True)
class FitStatistics:
    """How well a calibration fits the answers that it was made from."""

    log_likelihood: float
    parameters: int
    students: int
    converged: bool
    method: str


class Curves(NamedTuple):
    """Each is (profiles, J): the probability of a right answer, and what the rules need of it."""

    right: Floats
    logit: Floats
    log_wrong: Floats
    entropy: Floats


@dataclass(frozen=True, eq=False)
class FittedGDINA(Tracker):
    """Profiles are in the order of `all_profiles`."""

    offers: ClassVar[frozenset[str]] = PROFILES

    pool: ItemPool
    right: Floats
    """(J, profiles) probabilities of a right answer, strictly between 0 and 1."""
    proportions: Floats
    """Each profile's share of the population."""
    likelihood: FitStatistics | None = None

    def prior(self, students: int, covariates: Attributes | None = None) -> ProfilePosterior:
        return ProfilePosterior.of(np.tile(log_of(self.proportions), (students, 1)))

    def update(self, posterior: ProfilePosterior, answers: Answers) -> ProfilePosterior:
        evidence = by_score(answers, len(self.pool)) @ self.log_likelihoods
        return ProfilePosterior.of(posterior.log_weights + evidence)

    def probabilities(self, posterior: ProfilePosterior, wanted: Answers) -> Floats:
        right = np.empty(len(wanted.item))
        for rows in blocks(len(wanted), len(self.pool)):
            at = slice(wanted.starts[rows.start], wanted.starts[rows.stop])
            table = posterior.weights[rows] @ self.right.T
            right[at] = table[wanted.student[at] - rows.start, wanted.item[at]]
        return np.column_stack([1 - right, right])

    def chances(self, posterior: ProfilePosterior) -> Floats:
        return posterior.weights @ self.right.T

    def mastery_from(self, posterior: ProfilePosterior) -> Floats:
        return posterior.mean

    def fit_summary(self) -> dict[str, Any]:
        """What `cat-sim fit` writes to fit.json."""
        if (fit := self.likelihood) is None:
            return {}
        aic, bic = (
            cost * fit.parameters - 2 * fit.log_likelihood for cost in (2, math.log(fit.students))
        )
        return asdict(fit) | {"aic": aic, "bic": bic}

    def matching(self, pool: ItemPool, items: Ints, concepts: Ints) -> "FittedGDINA":
        """For a pool whose item j is this one's `items[j]`, and likewise for its concepts."""
        ours = all_profiles(len(self.pool.concepts))
        place = np.argsort(pattern_numbers(all_profiles(len(concepts))))
        theirs = place[pattern_numbers(ours[:, concepts])]
        right = np.empty((len(items), 2 ** len(concepts)))
        right[:, theirs] = self.right[items]  # The concepts left out are none that they need.
        proportions = np.bincount(theirs, self.proportions).astype(float)
        return replace(self, pool=pool, right=right, proportions=proportions)

    @cached_property
    def curves(self) -> Curves:
        right = np.ascontiguousarray(self.right.T)
        log_wrong = np.log1p(-right)
        logit = np.log(right) - log_wrong
        return Curves(right, logit, log_wrong, -log_wrong - right * logit)

    @cached_property
    def log_likelihoods(self) -> Floats:
        return log_likelihoods(self.right)


def by_score(answers: Answers, items: int) -> csr_array:
    """(students, 2 J): a 1 in column j if item j was answered wrongly, and in J + j if not."""
    columns = answers.item + items * answers.correct.astype(np.int32)
    return csr_array((np.ones(len(columns)), columns, answers.starts), (len(answers), 2 * items))


def log_likelihoods(right: Floats) -> Floats:
    """(2 J, profiles), for the columns of `by_score`."""
    return np.vstack([np.log1p(-right), np.log(right)])


def log_of(proportions: Floats) -> Floats:
    """A share may be 0."""
    return np.log(np.maximum(proportions, np.finfo(float).tiny))
