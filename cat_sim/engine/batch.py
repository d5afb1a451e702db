"""Giving tests to a whole cohort of simulated students, one step at a time, over arrays."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cat_sim.arrays import NO_ITEM, Ints, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.draws import Draws, StudentDraws
from cat_sim.engine.paths import Paths
from cat_sim.engine.pretest import Pretester
from cat_sim.engine.records import SessionRecords, stop_names
from cat_sim.engine.release import Release
from cat_sim.engine.respondents import Respondents
from cat_sim.engine.state import State
from cat_sim.engine.transitions import select, start
from cat_sim.protocols import Cohort, Population

_COHORT_CELLS = 1 << 22
_LARGEST_COHORT = 50_000
_PATHS_IN_CACHE = 16_384


def run_sessions(
    release: Release,
    cohort: Cohort,
    draws: StudentDraws,
    posteriors: dict[int | None, Any] | None = None,
    knows_new_items: bool = False,
) -> SessionRecords:
    """Test a cohort. A student's test does not depend on who else is in it.

    Args:
        release: What gives the tests.
        cohort: Students who are all new, or all returning. Those skip the first stage.
        draws: A row for each student.
        posteriors: Where a step is a key of this, the whole cohort's posterior after that step is
            put there, if it was at hand. That spares the caller computing it again.
        knows_new_items: Whether the cohort can answer the new items of pretest slots, which are
            numbered on from the bank's last.
    """
    respondents, log = Respondents(cohort, release), _Log(len(cohort))
    pretest = release.pretester and _Pretest(release.pretester, cohort, draws, knows_new_items)
    most = min(_PATHS_IN_CACHE, cohort_size(release.tracker.bank, release.content is not None))
    waiting = [_start_paths(release, cohort, draws)]
    while waiting:
        paths = waiting.pop()
        if len(paths) > most:
            waiting += paths.halves()
        elif paths.shared and not _can_share(release, paths.state):
            waiting += paths.separate(draws, most)
        elif len(paths):
            state, offer = select(release, paths.state)
            if offer.tied and paths.shared:
                waiting += paths.separate(draws, most)
                continue
            if posteriors and state.step in posteriors and len(paths.students) == len(cohort):
                known = state.posterior.take(paths.path) if state.is_updated else None
                posteriors[state.step] = known
            paths = replace(paths, state=state)
            if pretest:
                pretest.show_due(paths, respondents)
            if len(paths := log.drop_finished(paths, offer.opens)):
                items = paths.state.offered[:, 0][paths.path]
                waiting.append(paths.record(respondents.answer(paths.students, items)))
    returning = len(cohort.past.item) > 0 and release.strategy.then is not None
    records = log.records(release, bundle=0 if returning else release.bundle)
    shown = records.items.shape[1]
    if pretest:
        records = replace(records, slots=pretest.slots, slot_scores=pretest.scores)
        shown += pretest.slots.item.shape[1]
    return replace(records, seconds=respondents.seconds(shown))


def run_in_cohorts(
    release: Release, population: Population, tests: Ints, draws: Draws
) -> Iterator[tuple[Cohort, Answers]]:
    """Give the tests with these numbers. The students of a small population take several each."""
    everyone = population.students
    size = cohort_size(release.tracker.bank, population.cohort(everyone[:1]).askable is not None)
    for block in np.split(tests, range(size, len(tests), size)):
        cohort = population.cohort(everyone[block % len(everyone)])
        yield cohort, run_sessions(release, cohort, draws.of("selection", block)).answers()


def cohort_size(bank: Bank, by_item: bool) -> int:
    """How many students fit a cohort. With `by_item`, it holds a table of students by items."""
    width = bank.dimensions**2 + (len(bank) if by_item else 0)
    return min(max(_COHORT_CELLS // width, 16), _LARGEST_COHORT)


def _start_paths(release: Release, cohort: Cohort, draws: StudentDraws) -> Paths:
    """Put everyone on one path, unless something tells the students apart from the start."""
    students, past = np.arange(len(cohort)), cohort.past
    covariates = getattr(cohort, "covariates", None)
    askable = None if cohort.askable is None else cohort.askable[:, : len(release.tracker.pool)]
    if len(past.item) or any(one is not None for one in (covariates, askable, release.exposure)):
        return Paths(students, students, start(release, draws, past, covariates, askable))
    state = start(release, draws.take(students[:1]))
    return Paths(students, np.zeros_like(students), state, shared=True)


def _can_share(release: Release, state: State) -> bool:
    return state.step >= release.length or release.selector.deterministic(state)


class _Pretest:
    """A cohort's pretest slots, which are filled and answered as its tests go on."""

    def __init__(
        self, pretester: Pretester, cohort: Cohort, draws: StudentDraws, can_answer: bool
    ) -> None:
        self._pretester, self._draws, self._can_answer = pretester, draws, can_answer
        askable = cohort.askable if can_answer else None
        self._askable = None if askable is None else askable[:, len(pretester.tracker.pool) :]
        self.slots = pretester.empty_slots(draws)
        self.scores = np.full(self.slots.item.shape, -1, np.int8)

    def show_due(self, paths: Paths, respondents: Respondents) -> None:
        """Show the new items that come before the scored item on offer, or at the test's end."""
        students, state = paths.students, paths.state
        askable = None if self._askable is None else self._askable[students]
        draws, slots = self._draws.take(students), self.slots.take(students)
        slots = self._pretester.fill(slots, state, paths.path, draws, askable)
        for table, filled in zip(self.slots, slots, strict=True):
            table[students] = filled
        due = (slots.place == state.step) & (slots.item >= 0)
        for slot in np.flatnonzero(due.any(axis=0)):
            rows = students[due[:, slot]]
            if self._can_answer:
                self.scores[rows, slot] = respondents.answer(rows, self.slots.item[rows, slot])
            else:
                respondents.skip(rows, self.slots.item[rows, slot])


class _Log:
    """Collects each test when it ends."""

    def __init__(self, students: int) -> None:
        self._reasons = np.empty(students, np.int8)
        self._finished: list[tuple[Ints, Ints, Ints]] = []
        self._within_stage: list[tuple[Ints, int]] = []
        self._distinct_steps = 0

    def drop_finished(self, paths: Paths, opens: Mask) -> Paths:
        """Log this step and the tests that end at it, and return the paths that go on."""
        state = paths.state
        going = state.offered[:, 0] >= 0
        if (within := going & ~opens).any():
            self._within_stage.append((paths.students[within[paths.path]], state.step))
        self._distinct_steps += int(going.sum())
        if going.all():
            return paths
        leaving = ~going[paths.path]
        students, path = paths.students[leaving], paths.path[leaving]
        self._reasons[students] = state.offered[path, 0]
        self._finished.append((students, state.asked.take(path, 0), state.answered.take(path, 0)))
        return paths.where(going)

    def records(self, release: Release, bundle: int) -> SessionRecords:
        longest = max((asked.shape[1] for _, asked, _ in self._finished), default=0)
        items = np.full((len(self._reasons), longest), NO_ITEM, np.int32)
        scores = np.zeros(items.shape, np.int8)
        for students, asked, answered in self._finished:
            items[students, : asked.shape[1]], scores[students, : asked.shape[1]] = asked, answered
        opens = items != NO_ITEM
        for students, step in self._within_stage:
            opens[students, step] = False
        names = stop_names(release.strategy)
        return SessionRecords(
            items, scores, opens, self._reasons, names, bundle, self._distinct_steps
        )
