"""The tracker: the model that follows each student's posterior during a test, and steers it."""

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
"""Offered by a tracker whose `bank` has real parameters, and whose posterior is a `Belief`."""


class Posterior(Protocol):
    """What a tracker knows of B students. Only the tracker, and rules made for it, look inside."""

    @property
    def mean(self) -> Floats:
        """(B, D) estimates."""

    @property
    def error(self) -> Floats:
        """(B, D) standard errors."""

    def take(self, rows: Ints) -> Self:
        """Some of the students. One may come twice."""


@dataclass(frozen=True, eq=False)
class Belief:
    """A posterior's moments: a (B, D) estimate of ability, and its (B, D, D) covariance."""

    mean: Floats
    covariance: Floats

    @property
    def error(self) -> Floats:
        return np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))

    def take(self, rows: Rows) -> "Belief":
        return Belief(self.mean[rows], self.covariance[rows])


class Tracker(ABC):
    """A fitted model that can steer a test. It has a `pool`, and three methods of its own."""

    offers: ClassVar[frozenset[str]] = frozenset()
    """What a rule may name in its `needs`. A model's options repeat it, for checks before a fit."""

    pool: ItemPool

    @abstractmethod
    def prior(self, students: int, covariates: Attributes | None = None) -> Any:
        """The `Posterior` of students who have answered nothing."""

    @abstractmethod
    def update(self, posterior: Any, answers: Answers) -> Any:
        """A new posterior, after each student's further `answers`: none, one or several."""

    @abstractmethod
    def probabilities(self, posterior: Any, wanted: Answers) -> Floats:
        """(entries of `wanted`, categories) probabilities of each score, from 0 up."""

    @cached_property
    def bank(self) -> Bank:
        """The items as vectors, for InitialD and its like: by default, rows of the Q-matrix."""
        return Bank.from_pool(self.pool)

    def posterior(self, answers: Answers, covariates: Attributes | None = None) -> Any:
        return self.update(self.prior(len(answers), covariates), answers)

    def reported(self, posterior: Any) -> Any:
        """The posterior that a student is scored by, where that is not the one that steers."""
        return posterior

    def chance(self, posterior: Any, wanted: Answers) -> Floats:
        """Each entry's expected score as a share of its top one: the probability of being right."""
        probabilities = self.probabilities(posterior, wanted)
        return probabilities @ np.arange(probabilities.shape[1]) / self.pool.top_scores[wanted.item]

    def chances(self, posterior: Any) -> Floats:
        """(B, J) `chance` on every item."""
        shape = len(posterior.mean), len(self.pool)
        items = np.broadcast_to(np.arange(shape[1]), shape)
        wanted = Answers.from_table(items, np.zeros(shape, int))
        return self.chance(posterior, wanted).reshape(shape)

    def predict(self, answers: Answers, wanted: Answers) -> Floats:
        chances = np.empty(len(wanted.item))
        for rows in blocks(len(answers), len(self.pool.concepts) ** 2 + 128):
            at = slice(wanted.starts[rows.start], wanted.starts[rows.stop])
            chances[at] = self.chance(self.posterior(answers.take(rows)), wanted.take(rows))
        return chances

    def mastery(self, answers: Answers) -> Floats:
        mastery = np.empty((len(answers), len(self.pool.concepts)))
        for rows in blocks(len(answers), len(self.pool) + len(self.pool.concepts) ** 2):
            mastery[rows] = self.mastery_from(self.posterior(answers.take(rows)))
        return mastery

    def mastery_from(self, posterior: Any) -> Floats:
        """The share of the marks on each concept's items that a student is expected to get."""
        marks = self._marks
        totals = marks.sum(axis=0)
        return np.where(totals > 0, self.chances(posterior) @ marks / np.maximum(totals, 1), 0.5)

    @cached_property
    def _marks(self) -> csr_array:
        return csr_array(self.pool.needs * self.pool.top_scores[:, None], dtype=float)


def as_tracker(fitted: Any) -> Tracker:
    """A fitted model as the engine uses it."""
    if isinstance(fitted, Tracker):
        return fitted
    if all(hasattr(fitted, name) for name in ("bank", "belief", "chance")):
        return _Recomputing(fitted)
    raise InputError(
        f"a {type(fitted).__name__} cannot steer a test. Name it under `diagnoser`, or "
        "derive it from cat_sim.Tracker.",
        key="model",
    )


@dataclass(frozen=True, eq=False)
class _Recomputed(Belief):
    answers: Answers

    def take(self, rows: Rows) -> "_Recomputed":
        return _Recomputed(self.mean[rows], self.covariance[rows], self.answers.take(rows))


class _Recomputing(Tracker):
    """A model with a `bank`, `belief(answers, near)` and `chance`, which cannot update."""

    offers = IRT

    def __init__(self, model: Any) -> None:
        self.model, self.bank, self.pool = model, model.bank, model.bank.pool

    def prior(self, students: int, covariates: Attributes | None = None) -> _Recomputed:
        return self._after(Answers.none(students), None)

    def update(self, posterior: _Recomputed, answers: Answers) -> _Recomputed:
        return self._after(posterior.answers.followed_by(answers), posterior.mean)

    def probabilities(self, posterior: _Recomputed, wanted: Answers) -> Floats:
        right = self.model.chance(posterior, wanted)
        return np.column_stack([1 - right, right])

    def mastery(self, answers: Answers) -> Floats:
        return self.model.mastery(answers)

    def _after(self, answers: Answers, near: Floats | None) -> _Recomputed:
        belief = self.model.belief(answers, near)
        return _Recomputed(belief.mean, belief.covariance, answers)
