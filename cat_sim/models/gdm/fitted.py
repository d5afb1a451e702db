"""A calibrated GDM: posteriors, predictions and mastery from answers."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.bank import Bank
from cat_sim.data.pool import ItemPool
from cat_sim.data.response_models.logistic import plain_probabilities, with_asymptotes
from cat_sim.models.gdm.quadrature import mean_probabilities
from cat_sim.models.gdm.regression import Regression
from cat_sim.models.gdm.scoring.modes import logit_moments
from cat_sim.models.gdm.scoring.posteriors import (
    AbilityPosterior,
    Estimator,
    GroupedPosterior,
    Scorer,
    check_estimator,
)
from cat_sim.tracking import IRT, Belief, Tracker

Prediction = Literal["posterior", "plug_in"]
_Posterior = AbilityPosterior | GroupedPosterior


@dataclass(frozen=True, eq=False)
class FittedGDM(Tracker):
    """A bank with a way to score it. It can steer a test and diagnose a student.

    `GDM.fit` and `GDM.using` make one. Its posteriors are `Belief`s, with a (students, D) `mean`
    and `error` and a (students, D, D) `covariance`, on the bank's scale. `Tracker` describes the
    methods that it shares with other models, such as `posterior`, `predict` and `mastery`.

    Attributes:
        bank: The items' parameters, and the population that serves as the prior.
        estimator: `map`, `eap`, `ml` or `warm`.
        prediction: `posterior` allows for an estimate's uncertainty, and `plug_in` ignores it.
        regression: The effects of covariates, which give each student a prior of their own.
        covariates_in_score: If false, the covariates steer a test but do not enter its score.

    Example:
        >>> bank = cat_sim.Bank.of(slopes=[1.0, 1.5], intercepts=[0.5, -0.5])
        >>> answers = cat_sim.Answers.from_table(np.array([[0, 1]]), np.array([[1, 1]]))
        >>> belief = cat_sim.GDM().using(bank).belief(answers)
        >>> belief.mean.round(2), belief.error.round(2)
        (array([[0.75]]), array([[0.77]]))
    """

    offers = IRT

    bank: Bank = field()  # Without `field`, the property `Tracker.bank` would be its default.
    estimator: Estimator = "map"
    prediction: Prediction = "posterior"
    regression: Regression | None = None
    covariates_in_score: bool = True

    def __post_init__(self) -> None:
        check_estimator(self.estimator, self.bank.dimensions)

    @property
    def pool(self) -> ItemPool:  # type: ignore[override]
        """The bank's items and concepts, without their parameters."""
        return self.bank.pool

    def belief(self, answers: Answers) -> Belief:
        """Estimate students' abilities from the population's prior, without any covariates.

        Args:
            answers: Each student's answers.

        Returns:
            The (students, D) estimates, and their (students, D, D) covariances.
        """
        return self._population.prior(len(answers)).after(answers)

    def prior(self, students: int, covariates: Attributes | None = None) -> _Posterior:
        """Return the posterior of students who have answered nothing.

        Args:
            students: How many students there are.
            covariates: A row for each. A student who lacks some covariates gets a wider prior, and
                one who has none gets the population's.
        """
        if self.regression is None or covariates is None or not students:
            return self._population.prior(students)
        shifts, known = self.regression.shifts(covariates)
        patterns, group = np.unique(known, axis=0, return_inverse=True)
        group, parts = group.ravel(), []
        for number, pattern in enumerate(patterns):
            covariance = self.bank.covariance - self.regression.explained(pattern)
            centres = self.bank.mean + shifts[group == number]
            parts.append(Scorer(self.bank, self.estimator, covariance).prior(len(centres), centres))
        return parts[0] if len(parts) == 1 else GroupedPosterior.of(group, parts)

    def update(self, posterior: _Posterior, answers: Answers) -> _Posterior:
        return posterior.after(answers)

    def reported(self, posterior: _Posterior) -> Belief:
        if self.regression is None or self.covariates_in_score:
            return posterior
        return self.belief(posterior.answers)

    def probabilities(self, posterior: Belief, wanted: Answers) -> Floats:
        if not self.bank.polytomous:
            right = self.chance(posterior, wanted)
            return np.column_stack([1 - right, right])
        moments = logit_moments(self.bank, wanted, posterior.mean, posterior.covariance)
        points = 15 if self.prediction == "posterior" else 1
        return mean_probabilities(self.bank, wanted.item, *moments, points)

    def chance(self, posterior: Belief, wanted: Answers) -> Floats:
        if self.bank.polytomous:
            return super().chance(posterior, wanted)
        moments = logit_moments(self.bank, wanted, posterior.mean, posterior.covariance)
        return self._chance_of_right(wanted.item, *moments)

    def chances(self, posterior: Belief) -> Floats:
        if self.bank.polytomous:
            return super().chances(posterior)
        logits = self._sparse_slopes @ posterior.mean.T + self.bank.intercepts[:, None]
        variances = self.bank.logit_variances(posterior.covariance)
        return self._chance_of_right(slice(None), logits.T, variances)

    def matching(self, pool: ItemPool, items: Ints, concepts: Ints) -> "FittedGDM":
        """Return the same model, renumbered for another pool.

        Args:
            pool: The other pool.
            items: For each of its items, that item's number in this model.
            concepts: The same for its concepts.
        """
        bank = replace(
            self.bank.take(items).with_details_of(pool),
            concepts=self.bank.concepts[concepts],
            slopes=self.bank.slopes[np.ix_(items, concepts)],
            correlation=self.bank.correlation[np.ix_(concepts, concepts)],
        )
        if regression := self.regression:
            regression = replace(regression, directions=regression.directions[:, concepts])
        return replace(self, bank=bank, regression=regression)

    def _chance_of_right(self, items: Ints | slice, logits: Floats, variances: Floats) -> Floats:
        variances = variances.ravel() if self.prediction == "posterior" else np.empty(0)
        plain = plain_probabilities(logits.ravel(), variances).reshape(logits.shape)
        if self.bank.has_asymptotes:
            return with_asymptotes(self.bank.lower[items], self.bank.upper[items], plain)
        return plain

    @cached_property
    def _population(self) -> Scorer:
        return Scorer(self.bank, self.estimator, self.bank.covariance)

    @cached_property
    def _sparse_slopes(self) -> csr_array:
        return csr_array(self.bank.slopes)
