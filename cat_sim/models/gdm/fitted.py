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
from cat_sim.data.response_models.logistic import quick_exp
from cat_sim.data.response_models.packed import PackedBank, probability_at
from cat_sim.errors import InputError
from cat_sim.jit import kernel
from cat_sim.models.gdm.estimators import AbilityPosterior, Estimation
from cat_sim.models.gdm.estimators import Estimator as Estimator
from cat_sim.models.gdm.grouped import GroupedPosterior
from cat_sim.models.gdm.posterior import logit_moments
from cat_sim.models.gdm.regression import Regression
from cat_sim.tracking import IRT, Belief, Tracker

Prediction = Literal["posterior", "plug_in"]
_Posterior = AbilityPosterior | GroupedPosterior

_MAX_CONCEPTS_FOR_EAP = 16
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(15)


@dataclass(frozen=True, eq=False)
class FittedGDM(Tracker):
    """A bank with a way to score it. It can steer a test and diagnose a student."""

    offers = IRT

    bank: Bank = field()
    estimator: Estimator = "map"
    prediction: Prediction = "posterior"
    regression: Regression | None = None
    """Gives each student a prior of their own."""
    covariates_in_score: bool = True

    def __post_init__(self) -> None:
        check_estimator(self.estimator, self.bank.dimensions)

    @property
    def pool(self) -> ItemPool:  # type: ignore[override]
        return self.bank.pool

    def matching(self, pool: ItemPool, items: Ints, concepts: Ints) -> "FittedGDM":
        """For a pool whose item j is this one's `items[j]`, and likewise for its concepts."""
        matched = replace(
            self.bank.take(items).with_details_of(pool),
            concepts=self.bank.concepts[concepts],
            slopes=self.bank.slopes[np.ix_(items, concepts)],
            correlation=self.bank.correlation[np.ix_(concepts, concepts)],
        )
        if regression := self.regression:
            regression = replace(regression, directions=regression.directions[:, concepts])
        return replace(self, bank=matched, regression=regression)

    def prior(self, students: int, covariates: Attributes | None = None) -> _Posterior:
        """A student who lacks some covariates gets a wider prior; with none, the population's."""
        if self.regression is None or covariates is None or not students:
            return self._population.prior(students)
        shifts, known = self.regression.shifts(covariates)
        patterns, group = np.unique(known, axis=0, return_inverse=True)
        group, parts = group.ravel(), []
        for number, pattern in enumerate(patterns):
            covariance = self.bank.covariance - self.regression.explained(pattern)
            centres = self.bank.mean + shifts[group == number]
            estimation = Estimation(self.bank, self.estimator, covariance)
            parts.append(estimation.prior(len(centres), centres))
        return parts[0] if len(parts) == 1 else GroupedPosterior.of(group, parts)

    def update(self, posterior: _Posterior, answers: Answers) -> _Posterior:
        if isinstance(posterior, GroupedPosterior):
            return posterior.after(answers)
        return posterior.estimation.update(posterior, answers)

    def reported(self, posterior: _Posterior) -> Belief:
        if self.regression is None or self.covariates_in_score:
            return posterior
        return self.belief(posterior.answers)

    def belief(self, answers: Answers, near: Floats | None = None) -> Belief:
        """The posterior after `answers`, from the population's prior."""
        return self.update(self._population.prior(len(answers)), answers)

    def probabilities(self, posterior: Belief, wanted: Answers) -> Floats:
        if not self.bank.polytomous:
            right = self.chance(posterior, wanted)
            return np.column_stack([1 - right, right])
        logits, variances = logit_moments(self.bank, posterior, wanted)
        rule = (_NODES, _WEIGHTS) if self.prediction == "posterior" else (np.zeros(1), np.ones(1))
        return _averaged(self.bank.packed, wanted.item, logits, np.sqrt(variances), *rule)

    def chance(self, belief: Belief, wanted: Answers) -> Floats:
        if self.bank.polytomous:
            return super().chance(belief, wanted)
        return self._chance(wanted.item, *logit_moments(self.bank, belief, wanted))

    def chances(self, posterior: Belief) -> Floats:
        bank = self.bank
        if bank.polytomous:
            return super().chances(posterior)
        logits = self._sparse_slopes @ posterior.mean.T + bank.intercepts[:, None]
        return self._chance(slice(None), logits.T, bank.logit_variances(posterior.covariance))

    @cached_property
    def _population(self) -> Estimation:
        return Estimation(self.bank, self.estimator, self.bank.covariance)

    @cached_property
    def _sparse_slopes(self) -> csr_array:
        return csr_array(self.bank.slopes)

    def _chance(self, items: Ints | slice, logits: Floats, variances: Floats) -> Floats:
        averaging = self.prediction == "posterior"
        rising = _rising(logits.ravel(), variances.ravel(), averaging).reshape(logits.shape)
        if not self.bank.has_asymptotes:
            return rising
        return self.bank.lower[items] + (self.bank.upper - self.bank.lower)[items] * rising


@kernel
def _rising(logits: Floats, variances: Floats, averaging: bool) -> Floats:
    """The logistic curve. Averaging it over a normal logit is nearly the same as flattening it."""
    out = np.empty(len(logits))
    for at in range(len(logits)):
        flattening = np.sqrt(1 + np.pi / 8 * variances[at]) if averaging else 1.0
        out[at] = 1 / (1 + quick_exp(-logits[at] / flattening))
    return out


@kernel
def _averaged(
    bank: PackedBank, items: Ints, logits: Floats, spreads: Floats, nodes: Floats, weights: Floats
) -> Floats:
    """Each score's probability, averaged over a normal logit by a Gauss-Hermite rule."""
    out, total = np.zeros((len(items), bank.steps.shape[1] + 1)), weights.sum()
    for at, item in enumerate(items):
        for node in range(len(nodes)):
            logit = logits[at] + spreads[at] * nodes[node]
            for score in range(bank.top[item] + 1):
                out[at, score] += weights[node] / total * probability_at(bank, item, logit, score)
    return out


def check_estimator(estimator: Estimator, concepts: int) -> None:
    most = {"map": concepts, "eap": _MAX_CONCEPTS_FOR_EAP}.get(estimator, 1)
    if concepts > most:
        raise InputError(
            f"'{estimator}' works with at most {most} of these {concepts} "
            "concepts. Use 'map', which exists for any number.",
            key="model.estimator",
        )
