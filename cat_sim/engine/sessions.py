"""The batch driver: a whole cohort takes its tests, one item at a time, over arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Labels, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.draws import StudentDraws
from cat_sim.engine.paths import Paths
from cat_sim.engine.pretest import Pretester, Slots
from cat_sim.engine.release import Release
from cat_sim.engine.sitting import Sitting
from cat_sim.engine.state import Ending, State
from cat_sim.engine.stepping import select, start
from cat_sim.plugins import name_of
from cat_sim.protocols import Cohort

_COHORT_CELLS = 1 << 22
_LARGEST_COHORT = 50_000
_PATHS_IN_CACHE = 16_384
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Sessions:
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
        return self.ending == Ending.BANK_EXHAUSTED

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

    def within(self, limit: float | None) -> "Sessions":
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
            ending=np.where(lost.any(axis=1), np.int8(Ending.TIME_LIMIT), self.ending),
            seconds=np.minimum(self.seconds, left.clip(0)),
        )

    def take(self, rows: slice) -> "Sessions":
        """Some of the students."""
        tables = {name: one for name, one in vars(self).items() if isinstance(one, np.ndarray)}
        theirs: Any = {name: one[rows] for name, one in tables.items() if name != "ending_names"}
        slots = self.slots and self.slots.take(np.arange(len(self.items))[rows])
        return replace(self, **theirs, slots=slots)

    def answers(self, steps: int | None = None) -> Answers:
        """The answers of the first `steps` steps, or of all."""
        return Answers.from_table(self.items[:, :steps], self.correct[:, :steps])

    def as_shown(self) -> "Sessions":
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


def cohort_size(bank: Bank, by_item: bool) -> int:
    """How many students fit a cohort. `by_item`: it holds a value for each student and item."""
    width = bank.dimensions**2 + (len(bank) if by_item else 0)
    return min(max(_COHORT_CELLS // width, 16), _LARGEST_COHORT)


def run_sessions(
    release: Release,
    cohort: Cohort,
    draws: StudentDraws,
    posteriors: dict[int | None, Any] | None = None,
    knows_new_items: bool = False,
) -> Sessions:
    """Test a cohort. A student's session does not depend on who else is in it.

    A cohort is all newcomers or all returning students, who skip the first stage. Under each
    step that is a key of `posteriors` goes the whole cohort's posterior, if it was at hand then.
    A cohort that `knows_new_items` numbers them on from the bank's last, and is asked them too.
    """
    sitting, pretester = Sitting(cohort, release), release.pretester
    pretest = pretester and _Pretest(pretester, cohort, draws, knows_new_items)
    log, waiting = _Log(len(cohort)), [_at_start(release, cohort, draws)]
    most = min(_PATHS_IN_CACHE, cohort_size(release.tracker.bank, release.blueprint is not None))
    while waiting:
        paths = waiting.pop()
        if len(paths) > most:
            waiting += paths.halves()
        elif paths.shared and not _can_share(release, paths.state):
            waiting += paths.separated(draws, most)
        elif len(paths):
            state, offer = select(release, paths.state)
            if offer.drawn and paths.shared:
                waiting += paths.separated(draws, most)
                continue
            if posteriors and state.step in posteriors and len(paths.students) == len(cohort):
                informed = state.digested == state.items.shape[1]
                posteriors[state.step] = state.posterior.take(paths.path) if informed else None
            paths = replace(paths, state=state)
            if pretest:
                pretest.show(paths, sitting)
            paths = log.going_on(paths, offer.opens)
            if len(paths):
                items = paths.state.offered[:, 0][paths.path]
                waiting.append(paths.after(sitting.answer(paths.students, items)))
    returning = len(cohort.past.item) > 0 and release.strategy.then is not None
    sessions = log.sessions(release, 0 if returning else release.bundle)
    shown = sessions.items.shape[1]
    if pretest:
        sessions = replace(sessions, slots=pretest.slots, slot_scores=pretest.scores)
        shown += pretest.slots.item.shape[1]
    return replace(sessions, seconds=sitting.seconds(shown))


def _can_share(release: Release, state: State) -> bool:
    return state.step >= release.length or release.selector.deterministic(state)


def _at_start(release: Release, cohort: Cohort, draws: StudentDraws) -> Paths:
    students, past = np.arange(len(cohort)), cohort.past
    covariates = getattr(cohort, "covariates", None)
    askable = None if cohort.askable is None else cohort.askable[:, : len(release.tracker.pool)]
    personal = (covariates, askable, release.exposure)
    if len(past.item) or any(one is not None for one in personal):
        return Paths(students, students, start(release, draws, past, covariates, askable))
    state = start(release, draws.take(students[:1]))
    return Paths(students, np.zeros_like(students), state, shared=True)


class _Pretest:
    """A cohort's slots, which are filled as its tests go on."""

    def __init__(
        self, pretester: Pretester, cohort: Cohort, draws: StudentDraws, answered: bool
    ) -> None:
        self._pretester, self._draws = pretester, draws
        self._answered, askable = answered, cohort.askable if answered else None
        self._askable = None if askable is None else askable[:, len(pretester.tracker.pool) :]
        self.slots = pretester.empty_slots(draws)
        self.scores = np.full(self.slots.item.shape, -1, np.int8)

    def show(self, paths: Paths, sitting: Sitting) -> None:
        """The new items that come before the scored item on offer, or at the end of the test."""
        students, state = paths.students, paths.state
        askable = None if self._askable is None else self._askable[students]
        draws, slots = self._draws.take(students), self.slots.take(students)
        slots = self._pretester.filled(slots, state, paths.path, draws, askable)
        for table, theirs in zip(self.slots, slots, strict=True):
            table[students] = theirs
        due = (slots.place == state.step) & (slots.item >= 0)
        for slot in np.flatnonzero(due.any(axis=0)):
            rows = students[due[:, slot]]
            if self._answered:
                self.scores[rows, slot] = sitting.answer(rows, self.slots.item[rows, slot])
            else:
                sitting.pass_over(rows, self.slots.item[rows, slot])


class _Log:
    """Takes down each test when it ends."""

    def __init__(self, students: int) -> None:
        self._ending = np.empty(students, np.int8)
        self._ended: list[tuple[Ints, Ints, Ints]] = []
        self._within_stage: list[tuple[Ints, int]] = []
        self._distinct_steps = 0

    def going_on(self, paths: Paths, opens: Mask) -> Paths:
        """The paths that were offered an item."""
        state = paths.state
        going = state.offered[:, 0] >= 0
        if (within := going & ~opens).any():
            self._within_stage.append((paths.students[within[paths.path]], state.step))
        self._distinct_steps += int(going.sum())
        if going.all():
            return paths
        leaving = ~going[paths.path]
        students, path = paths.students[leaving], paths.path[leaving]
        self._ending[students] = state.offered[path, 0]
        self._ended.append((students, state.asked.take(path, 0), state.answered.take(path, 0)))
        return paths.keeping(going)

    def sessions(self, release: Release, bundle: int) -> Sessions:
        shape = len(self._ending), max((items.shape[1] for _, items, _ in self._ended), default=0)
        items, scores = np.full(shape, NO_ITEM, np.int32), np.zeros(shape, np.int8)
        for students, asked, answered in self._ended:
            items[students, : asked.shape[1]], scores[students, : asked.shape[1]] = asked, answered
        opens = items != NO_ITEM
        for students, step in self._within_stage:
            opens[students, step] = False
        names = ending_names(release)
        return Sessions(items, scores, opens, self._ending, names, bundle, self._distinct_steps)


def ending_names(release: Release) -> Labels:
    """The name of each `Ending`, at the position of minus its value."""
    names = np.empty(1 - min(Ending), object)
    for ending in Ending:
        names[-ending] = ending.name.lower()
    if release.strategy.stop is not None:
        names[-Ending.STOP_RULE] = name_of("stop", release.strategy.stop)
    return names
