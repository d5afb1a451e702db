"""The tracker: the model that follows each student's posterior during a test, and steers it.

B is the number of students in a batch, J of items and D of concepts.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from scipy.sparse import csr_array

from cat_sim.arrays import Floats, Ints, Rows, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.bank import Bank
from cat_sim.data.pool import ItemPool
from cat_sim.errors import InputError

IRT = frozenset({"irt"})
"""What a tracker offers if its `bank` has real parameters and its posterior is a `Belief`."""


class Posterior(Protocol):
    """What a tracker knows of B students. Only the tracker, and rules made for it, look inside."""

    @property
    def mean(self) -> Floats:
        """(B, D) the estimate for each student and concept."""

    @property
    def error(self) -> Floats:
        """(B, D) the standard errors of those estimates."""

    def take(self, rows: Ints) -> Self:
        """Select some of the students.

        Args:
            rows: Their row numbers. One may come twice.

        Returns:
            A posterior with all that is known of those students, in that order.
        """


@dataclass(frozen=True, eq=False)
class Belief:
    """A posterior of ability, as its first two moments.

    Attributes:
        mean: (B, D) the estimates of ability.
        covariance: (B, D, D) their covariance matrices.
    """

    mean: Floats
    covariance: Floats

    @property
    def error(self) -> Floats:
        """(B, D) the standard errors of the estimates."""
        return np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))

    def take(self, rows: Rows) -> "Belief":
        return Belief(self.mean[rows], self.covariance[rows])


class Tracker(ABC):
    """A fitted model that can steer a test.

    A tracker of your own sets `pool`, and defines `prior`, `update` and `probabilities`. The other
    methods follow from those. Its posterior can be any object that fits `Posterior`.

    Attributes:
        pool: The items and their concepts.
        offers: What a rule may name in its `needs`: `irt` for item parameters and a covariance,
            `profiles` for a posterior over profiles, and `ability` for estimates on the scale of
            the true abilities. A model's options repeat it, so that it is checked before a fit.
    """

    offers: ClassVar[frozenset[str]] = frozenset()
    pool: ItemPool

    @abstractmethod
    def prior(self, students: int, covariates: Attributes | None = None) -> Any:
        """Start the posterior of students who have answered nothing.

        Args:
            students: How many there are, B.
            covariates: What is known of each beforehand, if anything.

        Returns:
            Their `Posterior`.
        """

    @abstractmethod
    def update(self, posterior: Any, answers: Answers) -> Any:
        """Take further answers into account.

        Args:
            posterior: What is known of B students so far. It must not be changed.
            answers: Each student's new answers: none, one or several.

        Returns:
            A new `Posterior`.
        """

    @abstractmethod
    def probabilities(self, posterior: Any, wanted: Answers) -> Floats:
        """Predict the scores on some items.

        Args:
            posterior: What is known of B students.
            wanted: The items to predict for each of them. Its `correct` is not read.

        Returns:
            A row for each entry of `wanted`, with the probability of each score from 0 up.
        """

    @cached_property
    def bank(self) -> Bank:
        """The items as vectors, for InitialD and its like: by default, rows of the Q-matrix."""
        return Bank.from_pool(self.pool)

    def posterior(self, answers: Answers, covariates: Attributes | None = None) -> Any:
        """Estimate students from all of their answers.

        Args:
            answers: The answers of B students.
            covariates: What is known of each beforehand, if anything.

        Returns:
            Their `Posterior`, with a (B, D) `mean` and `error`.
        """
        return self.update(self.prior(len(answers), covariates), answers)

    def reported(self, posterior: Any) -> Any:
        """Return the posterior that students are scored by, which need not be the one that steers.

        Args:
            posterior: The one that steered their tests.

        Returns:
            By default the same one.
        """
        return posterior

    def chance(self, posterior: Any, wanted: Answers) -> Floats:
        """Predict the expected score on some items, as a share of each item's top score.

        Args:
            posterior: What is known of B students.
            wanted: The items to predict for each of them.

        Returns:
            A share for each entry of `wanted`. On a right-or-wrong item it is the probability of a
            right answer.
        """
        probabilities = self.probabilities(posterior, wanted)
        return probabilities @ np.arange(probabilities.shape[1]) / self.pool.top_scores[wanted.item]

    def chances(self, posterior: Any) -> Floats:
        """Predict `chance` on every item.

        Args:
            posterior: What is known of B students.

        Returns:
            (B, J) shares.
        """
        shape = len(posterior.mean), len(self.pool)
        items = np.broadcast_to(np.arange(shape[1]), shape)
        wanted = Answers.from_table(items, np.zeros(shape, int))
        return self.chance(posterior, wanted).reshape(shape)

    def predict(self, answers: Answers, wanted: Answers) -> Floats:
        """Predict `chance` straight from students' answers, as a `Diagnoser` does.

        Args:
            answers: What B students have answered.
            wanted: The items to predict for each of them.

        Returns:
            A share for each entry of `wanted`.
        """
        chances = np.empty(len(wanted.item))
        for rows in blocks(len(answers), len(self.pool.concepts) ** 2 + 128):
            at = slice(wanted.starts[rows.start], wanted.starts[rows.stop])
            chances[at] = self.chance(self.posterior(answers.take(rows)), wanted.take(rows))
        return chances

    def mastery(self, answers: Answers) -> Floats:
        """Diagnose students from their answers, as a `Diagnoser` does.

        Args:
            answers: What B students have answered.

        Returns:
            (B, D) mastery between 0 and 1, as `mastery_from` defines it.
        """
        mastery = np.empty((len(answers), len(self.pool.concepts)))
        for rows in blocks(len(answers), len(self.pool) + len(self.pool.concepts) ** 2):
            mastery[rows] = self.mastery_from(self.posterior(answers.take(rows)))
        return mastery

    def mastery_from(self, posterior: Any) -> Floats:
        """Compute the share of the marks on each concept's items that a student should get.

        Args:
            posterior: What is known of B students.

        Returns:
            (B, D) expected shares, with 0.5 for a concept that has no item.
        """
        marks = self._marks
        totals = marks.sum(axis=0)
        return np.where(totals > 0, self.chances(posterior) @ marks / np.maximum(totals, 1), 0.5)

    @cached_property
    def _marks(self) -> csr_array:
        """(J, D) the marks that each item is worth on each concept."""
        return csr_array(self.pool.needs * self.pool.top_scores[:, None], dtype=float)


def as_tracker(fitted: object) -> Tracker:
    """Return a fitted model as it is, or refuse it if it cannot steer a test."""
    if isinstance(fitted, Tracker):
        return fitted
    raise InputError(
        f"a {type(fitted).__name__} cannot steer a test. Name it under `diagnoser`, or "
        "derive it from cat_sim.Tracker.",
        key="model",
    )
