"""The records of a batch of finished tests."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Labels, Mask
from cat_sim.data.answers import Answers
from cat_sim.engine.pretest import Slots
from cat_sim.engine.state import StopReason

_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class SessionRecords:
    """What a cohort was asked and answered, a row for each student and a column for each step."""

    items: Ints
    """-1 once a student's test has ended."""
    correct: Ints
    """The scores."""
    opens: Mask
    """A request is made for this step, since its item did not come with an earlier one."""
    ending: Ints
    """Each student's `Ending`."""
    ending_names: Labels
    bundle: int
    """How many steps the first stage planned, or 0."""
    distinct_steps: int
    """Steps that were worked out; students with the same history share one."""
    slots: Slots | None = None
    """The new items, under a strategy with `pretest`. The fields above are of the scored items."""
    slot_scores: Ints | None = None
    """The scores on them, or -1 where the cohort knows nothing of the new items."""
    seconds: Floats | None = None
    """The thinking time on each item in the order shown, new ones included, where time is kept."""

    @property
    def length(self) -> Ints:
        return (self.items != NO_ITEM).sum(axis=1)

    @property
    def exhausted(self) -> Mask:
        return self.ending == StopReason.BANK_EXHAUSTED

    @property
    def outcome(self) -> Labels:
        return np.array(["completed", "bank_exhausted"], object)[self.exhausted.astype(int)]

    @property
    def stopped_by(self) -> Labels:
        """`length`, `bank_exhausted`, `time_limit` or the name of the stop rule."""
        return self.ending_names[-self.ending]

    @property
    def elapsed(self) -> Floats:
        """(B, n + 1) the thinking time that has passed after no scored item, one, two and so on."""
        shown = np.indices(self.items.shape)[1] + 1
        if self.slots is not None:
            before = self.slots.place[:, None, :] < shown[:, :, None]
            shown += (before & (self.slots.item[:, None, :] >= 0)).sum(axis=2)
        seconds = np.zeros(shown.shape) if self.seconds is None else self.seconds
        clock = np.pad(seconds.cumsum(axis=1), ((0, 0), (1, 0)))
        return np.take_along_axis(clock, np.pad(shown, ((0, 0), (1, 0))), axis=1)

    def within(self, limit: float | None) -> "SessionRecords":
        """The tests as they stand when the time is up. The item in hand then is not answered."""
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
        """Some of the students."""
        tables = {name: one for name, one in vars(self).items() if isinstance(one, np.ndarray)}
        theirs: Any = {name: one[rows] for name, one in tables.items() if name != "ending_names"}
        slots = self.slots and self.slots.take(np.arange(len(self.items))[rows])
        return replace(self, **theirs, slots=slots)

    def answers(self, steps: int | None = None) -> Answers:
        """The answers of the first `steps` steps, or of all."""
        return Answers.from_table(self.items[:, :steps], self.correct[:, :steps])

    def as_shown(self) -> "SessionRecords":
        """With the new items in their places, numbered on from the bank's last."""
        if self.slots is None or self.slot_scores is None:
            return self
        place, new, alone = self.slots
        items, steps = np.hstack([new, self.items]), np.indices(self.items.shape)[1]
        turns = np.where(items == NO_ITEM, items.shape[1], np.hstack([place, steps]))
        order = np.argsort(turns, axis=1, kind="stable")
        # Each item gets the number of its request. A slot that has its own gets a negative one.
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
