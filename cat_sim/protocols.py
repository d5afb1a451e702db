"""The small interfaces that parts meet through, and the records that they pass.

B is the number of students in a batch, J of items and D of concepts. Row i of an output depends
only on row i of the input, and nothing keeps state about students.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Labels, Mask, Rows
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.draws import Draws, StudentDraws


@dataclass(frozen=True, eq=False)
class Belief:
    """What is known of B abilities: a (B, D) estimate and its (B, D, D) covariance."""

    mean: Floats
    covariance: Floats

    @property
    def error(self) -> Floats:
        """(B, D) standard errors."""
        return np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))

    def take(self, rows: Rows) -> "Belief":
        return Belief(self.mean[rows], self.covariance[rows])


@dataclass(frozen=True, eq=False)
class View:
    """What a platform knows of B students. It holds no true ability and no unasked answer."""

    bank: Bank
    belief: Belief
    items: Ints
    """(B, n) items answered so far, a returning student's past included; -1 is padding."""
    correct: Ints
    """(B, n) answers to those items."""
    step: int = 0
    """How many items this test has asked."""
    allowed: Mask | None = None
    """(B, J) items that the population and the constraints permit; None permits all."""

    def __len__(self) -> int:
        return len(self.items)

    @property
    def restricted(self) -> bool:
        """False when every item is sure to be available to every student."""
        return self.allowed is not None or self.items.size > 0

    @cached_property
    def available(self) -> Mask:
        """(B, J) items that can be asked now."""
        shape = len(self), len(self.bank)
        available = np.ones(shape, bool) if self.allowed is None else self.allowed.copy()
        rows, columns = np.nonzero(self.items != NO_ITEM)
        available[rows, self.items[rows, columns]] = False
        return available

    def chance(self) -> Floats:
        """(B, J) chances of a right answer at the current estimates."""
        return self.bank.chance(self.belief.mean)

    def information(self) -> Floats:
        """(B, J) weights w at the current estimates: p (1 - p) for items without asymptotes."""
        return self.bank.information(self.belief.mean)

    def variance(self) -> Floats:
        """(B, J) variances a' C a of the items' logits under the current beliefs."""
        return self.bank.variance(self.belief.covariance)

    def take(self, rows: Rows) -> "View":
        allowed = None if self.allowed is None else self.allowed[rows]
        belief = self.belief.take(rows)
        return View(self.bank, belief, self.items[rows], self.correct[rows], self.step, allowed)


@runtime_checkable
class FirstStage(Protocol):
    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        """(B, k) distinct available items, padded with -1 where too few are left."""


@runtime_checkable
class ItemRule(Protocol):
    """A rule that never uses `draws` may set `deterministic = True`, and run far faster."""

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        """(B, J) scores. The engine asks the best available item, and breaks ties at random."""


TIE = 1e-11
"""Scores closer than this, relatively, are level: rounding must never decide a pick."""

TIED = -2
"""What a fused rule picks for a student whose best items are level."""


@runtime_checkable
class FusedRule(ItemRule, Protocol):
    """A rule that can find its best item without building (B, J) scores."""

    def pick(self, view: View) -> Ints | None:
        """(B,) best available items, -1 where none is left and `TIED` where `scores` must decide.

        None leaves every student to `scores`.
        """


@runtime_checkable
class StopRule(Protocol):
    def done(self, view: View) -> Mask:
        """(B,) whether each student's test ends here."""


@runtime_checkable
class Diagnoser(Protocol):
    """A fitted model. It knows a student by their answers alone."""

    def mastery(self, answers: Answers) -> Floats:
        """(B, concepts) mastery between 0 and 1."""

    def predict(self, answers: Answers, wanted: Answers) -> Floats:
        """The chance of a right answer for each entry of `wanted`, whose `correct` is not read."""


@runtime_checkable
class Tracker(Diagnoser, Protocol):
    """A fitted model that can steer a test."""

    @property
    def bank(self) -> Bank: ...

    def belief(self, answers: Answers, near: Floats | None = None) -> Belief:
        """The belief after `answers`, or the prior. `near` is a (B, D) guess that saves time."""

    def chance(self, belief: Belief, wanted: Answers) -> Floats:
        """`predict`, from a belief that is already at hand."""


@runtime_checkable
class Model(Protocol):
    """A model's options, before it has seen data."""

    def fit(self, data: Dataset, draws: Draws) -> Diagnoser:
        """A new, frozen model. The same data and draws give the same one."""


class Cohort(Protocol):
    """A batch of students, with what only the simulator may know of them."""

    @property
    def askable(self) -> Mask | None:
        """(B, J) items that each can be asked; None is all."""

    @property
    def past(self) -> Answers:
        """What returning students answered before this test."""

    @property
    def abilities(self) -> Floats | None:
        """(B, D) true abilities, where they are known."""

    def __len__(self) -> int: ...

    def answer(self, rows: Ints, items: Ints) -> Ints:
        """The answer of student `rows[i]` to item `items[i]`."""

    def visible(self) -> Answers:
        """Every answer that is not held out."""

    def scored(self) -> Answers:
        """The answers that predictions are scored on."""


class Population(Protocol):
    """The students who take the test."""

    @property
    def students(self) -> Ints:
        """Their numbers, which key their draws."""

    def ids(self, students: Ints) -> Labels:
        """The user's own ids for these numbers."""

    def cohort(self, students: Ints) -> Cohort: ...
