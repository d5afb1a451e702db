"""The state of a batch of tests in progress. It is plain data, and is never changed in place."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cat_sim.arrays import NO_ITEM, Ints, Mask, append_column
from cat_sim.data.answers import Answers
from cat_sim.draws import StudentDraws
from cat_sim.tracking import Tracker


class StopReason(IntEnum):
    """Why a test ends. In a row of offered items, one of these takes the place of the next item."""

    BANK_EXHAUSTED = -2
    LENGTH = -3
    STOP_RULE = -4
    TIME_LIMIT = -5


class Purpose(IntEnum):
    """What a student's draws are for. Each purpose has independent ones."""

    ELIGIBILITY = 0
    SELECTION = 1
    REPAIR = 2
    PRETEST_PLACES = 3
    PRETEST_ITEMS = 4


@dataclass(frozen=True, eq=False)
class State:
    """A row for each student. All have answered `step` items, though their stages may differ."""

    draws: StudentDraws
    items: Ints
    """(B, n) a returning student's past, padded with -1, and then this test's items."""
    scores: Ints
    step: int
    posterior: Any
    columns_in_posterior: int
    """How many columns of `items` the posterior has seen. It is updated only when it is needed."""
    offered: Ints
    """(B, n) the items left in each student's stage. After the last comes -1 or a `StopReason`."""
    askable: Mask | None
    """The items that students can be asked at all, or None for every item."""
    askable_row: Ints
    """Each student's row in `askable`, which spares copying that table."""
    memory: NDArray[Any] | None
    """What the selector remembers, with a row for each student."""

    def __len__(self) -> int:
        return len(self.items)

    @property
    def returning(self) -> bool:
        """Whether these students have a past."""
        return self.items.shape[1] > self.step

    @property
    def asked(self) -> Ints:
        """(B, step) this test's items."""
        return self.items[:, self.items.shape[1] - self.step :]

    @property
    def answered(self) -> Ints:
        """(B, step) this test's scores."""
        return self.scores[:, self.items.shape[1] - self.step :]

    @property
    def is_updated(self) -> bool:
        """Whether the posterior has seen every answer."""
        return self.columns_in_posterior == self.items.shape[1]

    def take(self, rows: Ints) -> "State":
        return State(
            self.draws.take(rows),
            self.items.take(rows, axis=0),
            self.scores.take(rows, axis=0),
            self.step,
            self.posterior.take(rows),
            self.columns_in_posterior,
            self.offered.take(rows, axis=0),
            self.askable,
            self.askable_row[rows],
            None if self.memory is None else self.memory[rows],
        )

    def update_posterior(self, tracker: Tracker) -> "State":
        """Return the state whose posterior has seen every answer."""
        if self.is_updated:
            return self
        seen = self.columns_in_posterior
        new = Answers.from_table(self.items[:, seen:], self.scores[:, seen:])
        posterior = tracker.update(self.posterior, new)
        return replace(self, posterior=posterior, columns_in_posterior=self.items.shape[1])

    def after(self, items: Ints, scores: Ints) -> "State":
        """Return the state after one more answer each, without the first item on offer."""
        rest = self.offered[:, 1:]
        return replace(
            self,
            items=append_column(self.items, items),
            scores=append_column(self.scores, scores),
            step=self.step + 1,
            offered=rest if rest.size else np.full((len(self), 1), NO_ITEM, np.int32),
        )

    def draws_for(self, purpose: Purpose) -> StudentDraws:
        """Return this step's draws for one purpose."""
        return self.draws.fork(int(purpose)).fork(self.step)


def fill_rows(offered: Ints, rows: Ints, items: Ints) -> Ints:
    """Copy a table of offers, with `items` in its empty `rows`. It is widened if it has to be."""
    both = np.full((len(offered), max(offered.shape[1], items.shape[1])), NO_ITEM, np.int32)
    both[:, : offered.shape[1]] = offered
    both[rows, : items.shape[1]] = items
    return both
