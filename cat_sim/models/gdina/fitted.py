"""A calibrated DINA or G-DINA model, as a tracker."""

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
    """(profiles, J) probabilities of a right answer, and the functions of them that rules need."""

    right: Floats
    logit: Floats
    log_wrong: Floats
    entropy: Floats


@dataclass(frozen=True, eq=False)
class FittedGDINA(Tracker):
    """A calibrated DINA or G-DINA model. It can steer a test and diagnose a student.

    Its posteriors are `ProfilePosterior`s, whose `mean` is the probability of mastering each
    concept. `Tracker` describes the methods that it shares with other models.

    Attributes:
        pool: The items, and the concepts that they need.
        right: (J, profiles) probabilities of a right answer, strictly between 0 and 1. The profiles
            are ordered by how many concepts they have, and then with earlier concepts first.
        proportions: (profiles,) each profile's share of the population.
        likelihood: How well the calibration fitted, if the model came from one.
    """

    offers: ClassVar[frozenset[str]] = PROFILES

    pool: ItemPool
    right: Floats
    proportions: Floats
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
        """Return the content of fit.json: the log-likelihood, AIC, BIC and convergence."""
        if (fit := self.likelihood) is None:
            return {}
        aic, bic = (
            cost * fit.parameters - 2 * fit.log_likelihood for cost in (2, math.log(fit.students))
        )
        return asdict(fit) | {"aic": aic, "bic": bic}

    def matching(self, pool: ItemPool, items: Ints, concepts: Ints) -> "FittedGDINA":
        """Return the same model, renumbered for another pool.

        Args:
            pool: The other pool.
            items: For each of its items, that item's number in this model.
            concepts: The same for its concepts.
        """
        ours = all_profiles(len(self.pool.concepts))
        place = np.argsort(pattern_numbers(all_profiles(len(concepts))))
        theirs = place[pattern_numbers(ours[:, concepts])]
        right = np.empty((len(items), 2 ** len(concepts)))
        right[:, theirs] = self.right[items]  # These items need no concept that is left out.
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
    """Mark a wrong answer to item j in column j of (students, 2 J), and a right one in J + j."""
    columns = answers.item + items * answers.correct.astype(np.int32)
    return csr_array((np.ones(len(columns)), columns, answers.starts), (len(answers), 2 * items))


def log_likelihoods(right: Floats) -> Floats:
    """Return the (2 J, profiles) log probabilities of the columns of `by_score`."""
    return np.vstack([np.log1p(-right), np.log(right)])


def log_of(proportions: Floats) -> Floats:
    """Take logarithms that stay finite where a share is 0."""
    return np.log(np.maximum(proportions, np.finfo(float).tiny))
