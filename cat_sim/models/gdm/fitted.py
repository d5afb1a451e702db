"""A calibrated GDM: beliefs, predictions and mastery from answers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from cat_sim.arrays import Floats, Ints, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.errors import InputError
from cat_sim.models.gdm.estimators import expected_a_posteriori, maximum_likelihood
from cat_sim.models.gdm.posterior import Posterior, flattening
from cat_sim.protocols import Belief

Estimator = Literal["map", "eap", "ml", "warm"]
Prediction = Literal["posterior", "plug_in"]

_MOST_CONCEPTS_FOR_EAP = 16


@dataclass(frozen=True, eq=False)
class FittedGDM:
    """A bank with a way to score it. It can steer a test and diagnose a student."""

    bank: Bank
    estimator: Estimator = "map"
    prediction: Prediction = "posterior"

    def __post_init__(self) -> None:
        check_estimator(self.estimator, self.bank.dimensions)

    def belief(self, answers: Answers, near: Floats | None = None) -> Belief:
        if self.estimator == "map":
            return self._posterior.mode(answers, near)
        if self.estimator == "eap":
            return expected_a_posteriori(self._posterior, answers)
        return maximum_likelihood(self.bank, answers, warm=self.estimator == "warm")

    def chance(self, belief: Belief, wanted: Answers) -> Floats:
        return self._chance(wanted.item, *self._posterior.logits(belief, wanted))

    def predict(self, answers: Answers, wanted: Answers) -> Floats:
        chances = np.empty(len(wanted.item))
        for rows in blocks(len(answers), self.bank.dimensions**2):
            at = slice(wanted.starts[rows.start], wanted.starts[rows.stop])
            chances[at] = self.chance(self.belief(answers.take(rows)), wanted.take(rows))
        return chances

    def mastery(self, answers: Answers) -> Floats:
        """The share of each concept's items that a student is expected to get right."""
        bank = self.bank
        needs = csr_array(bank.qmatrix.needs, dtype=float)
        sizes = needs.sum(axis=0)
        mastery = np.empty((len(answers), bank.dimensions))
        for rows in blocks(len(answers), len(bank) + bank.dimensions**2):
            belief = self.belief(answers.take(rows))
            logits = csr_array(bank.slopes) @ belief.mean.T + bank.intercepts[:, None]
            chances = self._chance(slice(None), logits.T, bank.variance(belief.covariance))
            mastery[rows] = np.where(sizes > 0, chances @ needs / np.maximum(sizes, 1), 0.5)
        return mastery

    @cached_property
    def _posterior(self) -> Posterior:
        return Posterior(self.bank)

    def _chance(self, items: Ints | slice, logits: Floats, variances: Floats) -> Floats:
        if self.prediction == "posterior":
            logits = logits * flattening(variances)
        if not self.bank.has_asymptotes:
            return expit(logits)
        return self.bank.lower[items] + (self.bank.upper - self.bank.lower)[items] * expit(logits)


def check_estimator(estimator: Estimator, concepts: int) -> None:
    most = {"map": concepts, "eap": _MOST_CONCEPTS_FOR_EAP}.get(estimator, 1)
    if concepts > most:
        raise InputError(
            f"model.estimator: '{estimator}' works with at most {most} of these {concepts} "
            "concepts. Use 'map', which exists for any number."
        )
