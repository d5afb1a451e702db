"""The small interfaces through which the parts meet, and the records that they pass.

B is the number of students in a batch, J of items and D of concepts. Row i of an output depends
only on row i of the input, and no part keeps state about students.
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

TIE = 1e-11
"""Scores whose relative difference is below this are tied, so that rounding decides no pick."""


@dataclass(frozen=True, eq=False)
class Takers:
    """The students who have answered new items so far, with an entry for each answer.

    Attributes:
        item: The item's number among the new items.
        estimate: (answers, D) the student's estimate at the end of their test.
    """

    item: Ints
    estimate: Floats


@dataclass(frozen=True, eq=False)
class View:
    """What a platform knows of B students. It holds no true ability and no unasked answer.

    Attributes:
        bank: The tracker's J items on D concepts.
        belief: The tracker's `Posterior` of these students, also called `posterior`.
        items: (B, n) the items answered so far, with a returning student's past. Items are numbers
            from 0, and -1 pads.
        correct: (B, n) the scores on those items.
        step: How many items this test has asked.
        allowed: (B, J) the items that the population and the constraints permit, or None for all.
        tracker: The `Tracker`, whose methods a rule may call.
        length: The most items that this test can have.
        takers: For a rule that assigns new items: who has answered them, or None if nobody has.
    """

    bank: Bank
    belief: Any
    items: Ints
    correct: Ints
    step: int = 0
    allowed: Mask | None = None
    tracker: Any = None
    length: int | None = None
    takers: Takers | None = None

    def __len__(self) -> int:
        return len(self.items)

    @property
    def posterior(self) -> Any:
        """The tracker's `Posterior`, with a (B, D) `mean` and `error`."""
        return self.belief

    @property
    def restricted(self) -> bool:
        """Whether some item may be unavailable to some student."""
        return self.allowed is not None or self.items.size > 0

    @cached_property
    def available(self) -> Mask:
        """(B, J) the items that can be asked now."""
        shape = len(self), len(self.bank)
        available = np.ones(shape, bool) if self.allowed is None else self.allowed.copy()
        rows, columns = np.nonzero(self.items >= 0)
        available[rows, self.items[rows, columns]] = False
        return available

    def chance(self) -> Floats:
        """Predict every item at the current estimates.

        Returns:
            (B, J) probabilities of a right answer, or expected shares of the top score.
        """
        if self.tracker is not None and not self.tracker.offers >= IRT:
            return self.tracker.chances(self.belief)
        return self.bank.chance(self.belief.mean)

    def information(self) -> Floats:
        """Compute each item's Fisher information about its own logit, at the current estimates.

        Returns:
            (B, J) weights w, which are p (1 - p) for right-or-wrong items without asymptotes.
        """
        return self.bank.information(self.belief.mean)

    def variance(self) -> Floats:
        """Compute how uncertain each item's logit is under the current posteriors.

        Returns:
            (B, J) variances a' C a, for an item's slopes a and a student's covariance C.
        """
        return self.bank.logit_variances(self.belief.covariance)

    def take(self, rows: Rows) -> "View":
        """Return the view of some of the students."""
        allowed = None if self.allowed is None else self.allowed[rows]
        belief = self.belief.take(np.arange(len(self))[rows] if isinstance(rows, slice) else rows)
        items, correct = self.items[rows], self.correct[rows]
        return replace(self, belief=belief, items=items, correct=correct, allowed=allowed)


@runtime_checkable
class FirstStage(Protocol):
    """Chooses several items at once. It is a strategy's `first`, or with a `k` its `then`."""

    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        """Choose each student's next items.

        Args:
            view: What is known of B students.
            k: How many items each gets.
            draws: Their random numbers, which must be the only source of randomness.

        Returns:
            (B, k) distinct items of `view.available`, padded with -1 where too few are left.
        """


@runtime_checkable
class ItemRule(Protocol):
    """Scores the items for a student's next step. It is a strategy's `then`.

    A rule that never uses `draws` may set `deterministic = True`, and then runs far faster.
    `Traits` lists what else it may declare.
    """

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        """Score every item for every student.

        Args:
            view: What is known of B students.
            draws: Their random numbers, which must be the only source of randomness.

        Returns:
            (B, J) scores. The engine asks the best available item, and breaks ties at random.
        """


@runtime_checkable
class StopRule(Protocol):
    """Decides when a test ends. It is a strategy's `stop`."""

    def done(self, view: View) -> Mask:
        """Decide whose test ends here.

        Args:
            view: What is known of B students.

        Returns:
            (B,) booleans.
        """


_Search = Callable[[View, Availability, StudentDraws, Keys], tuple[Ints, bool] | None]


class Traits(NamedTuple):
    """What a first stage, rule or stop may declare about itself, as attributes of these names.

    Attributes:
        k: How many items a stage has.
        min_length: The fewest items after which a stop rule ends a test.
        max_length: The most items that a stop rule allows.
        cut: The ability that a stop rule decides about.
        deterministic: Whether a rule never uses its draws, so that students with equal histories
            can share its work.
        needs: What the tracker must offer, as in `Tracker.offers`.
        check: Raises `ValueError` for a bank that it cannot serve. It is called on an outline of
            the bank before the fit, and on the bank itself afterwards.
        search: Finds a rule's best available items without computing (B, J) scores. It returns
            them, and whether the keys settled a tie, or None where `scores` must be used.
        ranking: For a rule whose scores only mark a random pick: the rule that says what the items
            are worth.
        form_order: For a stage that is a fixed form: `random`, or `listed` to keep its order.
    """

    k: Any = None
    min_length: int | None = None
    max_length: int | None = None
    cut: float | None = None
    deterministic: bool = False
    needs: frozenset[str] = frozenset()
    check: Callable[[Bank], None] | None = None
    search: _Search | None = None
    ranking: ItemRule | None = None
    form_order: str | None = None


def traits(component: object) -> Traits:
    """Read what a component declares, with the defaults for what it does not."""
    return Traits._make(getattr(component, *trait) for trait in Traits._field_defaults.items())


@runtime_checkable
class Diagnoser(Protocol):
    """A fitted model, which knows a student by their answers alone."""

    def mastery(self, answers: Answers) -> Floats:
        """Diagnose students.

        Args:
            answers: What B students have answered.

        Returns:
            (B, D) mastery between 0 and 1.
        """

    def predict(self, answers: Answers, wanted: Answers) -> Floats:
        """Predict students' answers to some items.

        Args:
            answers: What B students have answered.
            wanted: The items to predict for each of them. Its `correct` is not read.

        Returns:
            The probability of a right answer, for each entry of `wanted`.
        """


@runtime_checkable
class Model(Protocol):
    """A model's options, before it has seen data. A scenario names it as `model` or `diagnoser`."""

    def fit(self, data: Dataset, draws: Draws) -> Diagnoser:
        """Learn from answers. The same data and draws must give the same model.

        Args:
            data: The training students' answers, with the items and their concepts.
            draws: The only source of randomness.

        Returns:
            A new fitted model. To steer a test, it must be a `Tracker`.
        """


class Cohort(Protocol):
    """A batch of B students, with what only the simulator may know of them.

    A cohort of your own needs only `answer`. If it also has `respond(rows, items, step, elapsed)`,
    a test asks that instead. It is told how many items each student has answered and how many
    seconds they have thought about those, and returns their scores and the seconds that they take.
    """

    @property
    def askable(self) -> Mask | None:
        """(B, J) the items that each student can be asked, or None for all."""

    @property
    def past(self) -> Answers:
        """What returning students answered before this test."""

    @property
    def abilities(self) -> Floats | None:
        """(B, D) the true abilities, where they are known."""

    def __len__(self) -> int: ...

    def answer(self, rows: Ints, items: Ints) -> Ints:
        """Let students answer. An answer must be the same whenever it is asked.

        Args:
            rows: The students' rows in this cohort.
            items: The item that each is asked.

        Returns:
            The score of student `rows[i]` on item `items[i]`.
        """

    def visible(self) -> Answers:
        """Return every answer that is not held out."""

    def scored(self) -> Answers:
        """Give the answers that predictions are scored on.

        Returns:
            Those answers, with a student for each row of this cohort.
        """


class Population(Protocol):
    """The students who take the test. In a scenario, one of your own may leave out `ids`."""

    @property
    def students(self) -> Ints:
        """The students' numbers, which key their draws."""

    def ids(self, students: Ints) -> Labels:
        """Name some students.

        Args:
            students: Their numbers.

        Returns:
            The user's own id for each.
        """

    def cohort(self, students: Ints) -> Cohort:
        """Make a batch of students ready to answer.

        Args:
            students: Their numbers.

        Returns:
            A cohort with a row for each, in that order.
        """
