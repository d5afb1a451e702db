"""The batch driver: a whole cohort takes its tests, one item at a time, over arrays."""

from dataclasses import replace
from typing import Any

import numpy as np

from cat_sim.arrays import NO_ITEM, Ints, Labels, Mask
from cat_sim.data.bank import Bank
from cat_sim.draws import StudentDraws
from cat_sim.engine.paths import Paths
from cat_sim.engine.pretest import Pretester
from cat_sim.engine.records import SessionRecords
from cat_sim.engine.release import Release
from cat_sim.engine.respondents import Respondents
from cat_sim.engine.state import State, StopReason
from cat_sim.engine.transitions import select, start
from cat_sim.plugins import name_of
from cat_sim.protocols import Cohort

_COHORT_CELLS = 1 << 22
_LARGEST_COHORT = 50_000
_PATHS_IN_CACHE = 16_384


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
) -> SessionRecords:
    """Test a cohort. A student's session does not depend on who else is in it.

    A cohort is all newcomers or all returning students, who skip the first stage. Under each
    step that is a key of `posteriors` goes the whole cohort's posterior, if it was at hand then.
    A cohort that `knows_new_items` numbers them on from the bank's last, and is asked them too.
    """
    sitting, pretester = Respondents(cohort, release), release.pretester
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

    def show(self, paths: Paths, sitting: Respondents) -> None:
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

    def sessions(self, release: Release, bundle: int) -> SessionRecords:
        shape = len(self._ending), max((items.shape[1] for _, items, _ in self._ended), default=0)
        items, scores = np.full(shape, NO_ITEM, np.int32), np.zeros(shape, np.int8)
        for students, asked, answered in self._ended:
            items[students, : asked.shape[1]], scores[students, : asked.shape[1]] = asked, answered
        opens = items != NO_ITEM
        for students, step in self._within_stage:
            opens[students, step] = False
        names = ending_names(release)
        return SessionRecords(
            items, scores, opens, self._ending, names, bundle, self._distinct_steps
        )


def ending_names(release: Release) -> Labels:
    """The name of each `Ending`, at the position of minus its value."""
    names = np.empty(1 - min(StopReason), object)
    for ending in StopReason:
        names[-ending] = ending.name.lower()
    if release.strategy.stop is not None:
        names[-StopReason.STOP_RULE] = name_of("stop", release.strategy.stop)
    return names
