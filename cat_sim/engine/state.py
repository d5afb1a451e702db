"""Where each of a batch of students stands in their test. It is data, and is never changed."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cat_sim.arrays import NO_ITEM, Ints, Mask, append_column
from cat_sim.data.answers import Answers
from cat_sim.draws import StudentDraws
from cat_sim.tracking import Tracker


class StopReason(IntEnum):
    """Why a test ends. In a row of items, one of these takes the place of the next item."""

    BANK_EXHAUSTED = -2
    LENGTH = -3
    STOP_RULE = -4
    TIME_LIMIT = -5


class Purpose(IntEnum):
    """What a student's draws are for."""

    ELIGIBILITY = 0
    SELECTION = 1
    REPAIR = 2
    PRETEST_PLACES = 3
    PRETEST_ITEMS = 4


class Offer(NamedTuple):
    """What each student is to be asked next, in order."""

    items: Ints
    """(B, n) items. After a student's last one comes -1, or the `Ending` of their test."""
    opens: Mask
    """(B,) the items were chosen just now, and are not the rest of an earlier offer."""
    drawn: bool = False
    """A draw settled a tie, so students with equal histories need not get equal items."""


@dataclass(frozen=True, eq=False)
class State:
    """A row for each student. All have answered `step` items, in stages of their own."""

    draws: StudentDraws
    items: Ints
    """(B, n) a returning student's past, padded with -1, and then this test's items."""
    scores: Ints
    step: int
    posterior: Any
    digested: int
    """How many columns of `items` the posterior knows of. It catches up only when it is needed."""
    offered: Ints
    """(B, n) what is left of each student's last `Offer`."""
    askable: Mask | None
    seat: Ints
    """Each student's row in `askable`."""
    memory: NDArray[Any] | None
    """The selector's own, with a row for each student."""

    def __len__(self) -> int:
        return len(self.items)

    @property
    def returning(self) -> bool:
        return self.items.shape[1] > self.step

    @property
    def asked(self) -> Ints:
        """(B, step) this test's items."""
        return self.items[:, self.items.shape[1] - self.step :]

    @property
    def answered(self) -> Ints:
        """(B, step) this test's scores."""
        return self.scores[:, self.items.shape[1] - self.step :]

    def take(self, rows: Ints) -> "State":
        return State(
            self.draws.take(rows),
            self.items.take(rows, axis=0),
            self.scores.take(rows, axis=0),
            self.step,
            self.posterior.take(rows),
            self.digested,
            self.offered.take(rows, axis=0),
            self.askable,
            self.seat[rows],
            None if self.memory is None else self.memory[rows],
        )

    def informed(self, tracker: Tracker) -> "State":
        """With a posterior that knows of every answer."""
        if self.digested == self.items.shape[1]:
            return self
        new = Answers.from_table(self.items[:, self.digested :], self.scores[:, self.digested :])
        posterior = tracker.update(self.posterior, new)
        return replace(self, posterior=posterior, digested=self.items.shape[1])

    def after(self, items: Ints, scores: Ints) -> "State":
        """One step on, with the first item on offer gone."""
        rest = self.offered[:, 1:]
        return replace(
            self,
            items=append_column(self.items, items),
            scores=append_column(self.scores, scores),
            step=self.step + 1,
            offered=rest if rest.size else np.full((len(self), 1), NO_ITEM, np.int32),
        )

    def draws_for(self, purpose: Purpose) -> StudentDraws:
        """This step's draws."""
        return self.draws.fork(int(purpose)).fork(self.step)
