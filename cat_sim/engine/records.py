"""The records of a batch of finished tests."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Labels, Mask
from cat_sim.data.answers import Answers
from cat_sim.engine.pretest import Slots
from cat_sim.engine.state import StopReason
from cat_sim.engine.strategy import Strategy
from cat_sim.plugins import name_of

_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class SessionRecords:
    """What B students were asked and answered, in tests of at most n scored items.

    `administer` returns it. See also `length`, `stopped_by` and `answers`.

    Attributes:
        items: (B, n) each item's number in the bank, from 0. It is -1 once a test has ended.
        correct: (B, n) the scores on those items.
        opens: (B, n) whether the item begins a stage, and so needs a request of its own.
        ending: (B,) a code for why each test ended, which `stopped_by` puts into words.
        ending_names: The word for each code.
        bundle: The planned size of the first stage, or 0 if there was none.
        distinct_steps: How many steps were computed. Students with equal histories share one.
        slots: The new items that each student was shown, under a strategy with `pretest`.
        slot_scores: (B, slots) the scores on them, or -1 if the students cannot answer new items.
        seconds: (B, n + slots) the thinking time on each item in the order shown, or None where
            no time is kept.
    """

    items: Ints
    correct: Ints
    opens: Mask
    ending: Ints
    ending_names: Labels
    bundle: int
    distinct_steps: int
    slots: Slots | None = None
    slot_scores: Ints | None = None
    seconds: Floats | None = None

    @property
    def length(self) -> Ints:
        """(B,) the number of scored items in each test."""
        return (self.items != NO_ITEM).sum(axis=1)

    @property
    def exhausted(self) -> Mask:
        """(B,) whether the test ended because no item was left to ask."""
        return self.ending == StopReason.BANK_EXHAUSTED

    @property
    def outcome(self) -> Labels:
        """(B,) `completed` or `bank_exhausted`."""
        return np.array(["completed", "bank_exhausted"], object)[self.exhausted.astype(int)]

    @property
    def stopped_by(self) -> Labels:
        """(B,) `length`, `bank_exhausted`, `time_limit` or the name of the stop rule."""
        return self.ending_names[-self.ending]

    @property
    def elapsed(self) -> Floats:
        """(B, n + 1) the seconds of thinking after no scored item, after one, two and so on."""
        shown = np.indices(self.items.shape)[1] + 1
        if self.slots is not None:
            before = self.slots.place[:, None, :] < shown[:, :, None]
            shown += (before & (self.slots.item[:, None, :] >= 0)).sum(axis=2)
        seconds = np.zeros(shown.shape) if self.seconds is None else self.seconds
        clock = np.pad(seconds.cumsum(axis=1), ((0, 0), (1, 0)))
        return np.take_along_axis(clock, np.pad(shown, ((0, 0), (1, 0))), axis=1)

    def answers(self, steps: int | None = None) -> Answers:
        """Convert the scored items and their scores to the form that a model takes.

        Args:
            steps: Keep only each student's first so many. By default all are kept.

        Returns:
            The answers, with a student for each row.
        """
        return Answers.from_table(self.items[:, :steps], self.correct[:, :steps])

    def within(self, limit: float | None) -> "SessionRecords":
        """Cut each test off at a time limit. The item in hand at that time is not answered.

        Args:
            limit: The seconds of thinking that a student has, or None for no limit.

        Returns:
            The records as they stand when the time is up.
        """
        if limit is None or self.seconds is None:
            return self
        lost = (self.elapsed[:, 1:] > limit + _ROUNDING) & (self.items != NO_ITEM)
        left = limit - (self.seconds.cumsum(axis=1) - self.seconds)
        return replace(
            self,
            items=np.where(lost, NO_ITEM, self.items),
            correct=np.where(lost, 0, self.correct),
            opens=self.opens & ~lost,
            ending=np.where(lost.any(axis=1), np.int8(StopReason.TIME_LIMIT), self.ending),
            seconds=np.minimum(self.seconds, left.clip(0)),
        )

    def take(self, rows: slice) -> "SessionRecords":
        """Return the records of the students in the slice `rows`."""
        tables = {name: one for name, one in vars(self).items() if isinstance(one, np.ndarray)}
        taken: Any = {name: one[rows] for name, one in tables.items() if name != "ending_names"}
        slots = self.slots and self.slots.take(np.arange(len(self.items))[rows])
        return replace(self, **taken, slots=slots)

    def as_shown(self) -> "SessionRecords":
        """Merge the new items of pretest slots into the tests.

        Returns:
            Records whose `items` has the new ones where they were shown. Their numbers go on from
            the bank's last.
        """
        if self.slots is None or self.slot_scores is None:
            return self
        place, new, alone = self.slots
        items, steps = np.hstack([new, self.items]), np.indices(self.items.shape)[1]
        positions = np.where(items == NO_ITEM, items.shape[1], np.hstack([place, steps]))
        order = np.argsort(positions, axis=1, kind="stable")
        # Number each item's request. A slot with a request of its own gets a negative number.
        stage = np.pad(self.opens, ((0, 0), (0, 1))).cumsum(axis=1)
        joined = np.take_along_axis(stage, np.minimum(place, self.items.shape[1]), axis=1)
        request = np.hstack([np.where(alone, -1 - np.arange(new.shape[1]), joined), stage[:, :-1]])
        items, correct, request = (
            np.take_along_axis(table, order, axis=1)
            for table in (items, np.hstack([self.slot_scores, self.correct]), request)
        )
        opens = (np.diff(request, prepend=0) != 0) & (items != NO_ITEM)
        return replace(
            self, items=items, correct=correct, opens=opens, slots=None, slot_scores=None
        )


def stop_names(strategy: Strategy) -> Labels:
    """Name each `StopReason`, at the position of minus its value."""
    names = np.empty(1 - min(StopReason), object)
    for reason in StopReason:
        names[-reason] = reason.name.lower()
    if strategy.stop is not None:
        names[-StopReason.STOP_RULE] = name_of("stop", strategy.stop)
    return names
