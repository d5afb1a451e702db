"""The default ICDM where the data supports it: the monotone model, and signed factors on top.

A long log shows that success on one kind of item can go with failure on another, which weights of
one sign cannot say. The factors correct the predictions, and leave mastery alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cat_sim.arrays import Floats, Ints, blocks
from cat_sim.data.answers import Answers
from cat_sim.models.icdm.monotone import MonotoneICDM
from cat_sim.models.matrices import outcomes, outer_products


@dataclass(frozen=True, eq=False)
class Factors:
    """A linear factor analysis of the answers to J items, with F factors."""

    shares: Floats
    """Each item's share of right answers."""
    loadings: Floats
    """(J, F)"""

    def sums(self, answers: Answers) -> Floats:
        """(students, F + F * F): the score function and the information, at the population mean."""
        return outcomes(answers, len(self.shares)) @ self._table

    def scores(self, sums: Floats) -> Floats:
        """(students, F) posterior means, under a standard normal prior."""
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
        """The sums of the factors, and those of the monotone model."""
        count = self.slopes.shape[1]
        return np.hsplit(sums, [count + count**2])
