"""The small interfaces that parts meet through, and the records that they pass.

B is the number of students in a batch, J of items and D of concepts. Row i of an output depends
only on row i of the input, and nothing keeps state about students.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from cat_sim.arrays import Floats, Ints, Keys, Labels, Mask, Rows
from cat_sim.data.answers import Answers
from cat_sim.data.availability import Availability
from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.draws import Draws, StudentDraws
from cat_sim.tracking import IRT
from cat_sim.tracking import Belief as Belief
from cat_sim.tracking import Tracker as Tracker


@dataclass(frozen=True, eq=False)
class Takers:
    """The students who have answered the new items so far, with an entry for each answer."""

    item: Ints
    """Its number among the new items."""
    estimate: Floats
    """(answers, D) the student's estimate at the end of their test."""


@dataclass(frozen=True, eq=False)
class View:
    """What a platform knows of B students. It holds no true ability and no unasked answer."""

    bank: Bank
    belief: Any
    """The tracker's posterior, also called `posterior`."""
    items: Ints
    """(B, n) items answered so far, a returning student's past included; -1 is padding."""
    correct: Ints
    """(B, n) answers to those items."""
    step: int = 0
    """How many items this test has asked."""
    allowed: Mask | None = None
    """(B, J) items that the population and the constraints permit; None permits all."""
    tracker: Any = None
    length: int | None = None
    """The most items that this test can have."""
    takers: Takers | None = None
    """For a rule that assigns new items, where some have been answered."""

    @property
    def posterior(self) -> Any:
        return self.belief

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
        rows, columns = np.nonzero(self.items >= 0)
        available[rows, self.items[rows, columns]] = False
        return available

    def chance(self) -> Floats:
        """(B, J) probabilities of a right answer, or expected shares of the top score."""
        if self.tracker is not None and not self.tracker.offers >= IRT:
            return self.tracker.chances(self.belief)
        return self.bank.chance(self.belief.mean)

    def information(self) -> Floats:
        """(B, J) weights w at the current estimates: p (1 - p) for items without asymptotes."""
        return self.bank.information(self.belief.mean)

    def variance(self) -> Floats:
        """(B, J) variances a' C a of the items' logits under the current beliefs."""
        return self.bank.logit_variances(self.belief.covariance)

    def take(self, rows: Rows) -> "View":
        allowed = None if self.allowed is None else self.allowed[rows]
        belief = self.belief.take(np.arange(len(self))[rows] if isinstance(rows, slice) else rows)
        items, correct = self.items[rows], self.correct[rows]
        return replace(self, belief=belief, items=items, correct=correct, allowed=allowed)


class Traits(NamedTuple):
    """What a first stage, rule or stop may declare about itself, as attributes of these names."""

    k: Any = None
    """How many items a stage has."""
    min_length: int | None = None
    max_length: int | None = None
    cut: float | None = None
    """The ability that a stop rule decides about."""
    deterministic: bool = False
    """A rule never uses its draws, so that students with equal histories can share its work."""
    needs: frozenset[str] = frozenset()
    """What the tracker must offer."""
    check: Callable[[Bank], None] | None = None
    """Raises `InputError` for a bank that cannot serve. Before a fit it sees only an outline."""
    search: Callable[[View, Availability, StudentDraws, Keys], tuple[Ints, bool] | None] | None = (
        None
    )
    """A rule's best open items, found without (B, J) scores, and whether the keys settled a tie."""
    ranking: "ItemRule | None" = None
    """Where a rule's own scores only mark a draw: the rule that says what items are worth."""
    form_order: str | None = None
    """Of a stage that is a fixed form: `random`, or `listed` to keep the order that it gives."""


def traits(component: object) -> Traits:
    return Traits._make(getattr(component, *trait) for trait in Traits._field_defaults.items())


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
class Model(Protocol):
    """A model's options, before it has seen data."""

    def fit(self, data: Dataset, draws: Draws) -> Diagnoser:
        """A new, frozen model. The same data and draws give the same one."""


class Cohort(Protocol):
    """A batch of students, with what only the simulator may know of them.

    Where it has `respond(rows, items, step, elapsed)`, a test asks that in place of `answer`. It is
    told how many items each student has answered and how many seconds they have thought about
    those, and returns their scores and the seconds that they take.
    """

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
