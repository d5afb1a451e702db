"""The students' test sessions, and the releases under which they were given."""

from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Labels, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.populations import SyntheticStudents
from cat_sim.draws import Draws
from cat_sim.engine import Release, SessionRecords, cohort_size, run_sessions
from cat_sim.protocols import Cohort, Diagnoser, Population
from cat_sim.serving.records import FIRST_STAGE, NEXT_ITEM, NO_REQUEST, Records

_FIRST_BLOCK = 64


@dataclass(frozen=True, eq=False)
class ArrivingStudents:
    """Who each arrival is: one of the `newcomers` where `new` is set, and else of the `known`."""

    numbers: Ints
    """Each arrival's number within their population."""
    new: Mask
    newcomers: Population
    known: Population | None = None

    def cohorts(self, arrivals: Ints) -> Iterator[tuple[Ints, Cohort]]:
        """Yield the newcomers among some arrivals and then the others, each with their cohort."""
        for rows, population in self._groups(arrivals):
            theirs, cohort = arrivals[rows], population.cohort(self.numbers[arrivals[rows]])
            yield theirs, cohort.arriving(theirs) if hasattr(cohort, "arriving") else cohort

    def ids(self, arrivals: Ints) -> Labels:
        """Return the user's own id of each of these arrivals."""
        ids = np.empty(len(arrivals), object)
        for rows, population in self._groups(arrivals):
            ids[rows] = population.ids(self.numbers[arrivals[rows]])
        return ids

    def _groups(self, arrivals: Ints) -> Iterator[tuple[Mask, Population]]:
        new = self.new[arrivals]
        for rows, population in ((new, self.newcomers), (~new, self.known)):
            if population is not None and rows.any():
                yield rows, population


def first_kind(release: Release, sessions: SessionRecords) -> int:
    """Return the kind of a test's first request. A panel's routing module is a first stage."""
    return FIRST_STAGE if sessions.bundle or release.strategy.panel else NEXT_ITEM


class SessionStore:
    """Simulates the sessions of one strategy, a block of arrivals at a time, and keeps them.

    A session depends on its release, and never on its block.
    """

    def __init__(
        self, release: Release, students: ArrivingStudents, draws: Draws, block: int
    ) -> None:
        self.release, self._students, self._draws = release, students, draws
        self._largest = self._block = min(block, cohort_size(release.tracker.bank, by_item=True))
        self._start = np.zeros(len(students.numbers), np.int64)
        self.length = np.zeros(len(students.numbers), np.int32)
        """How many items each arrival is to be shown, with any pretest items."""
        self.postponed = np.zeros(len(students.numbers), bool)
        """The arrivals whose test is simulated only once something asks for it."""
        self._stopped_by = np.empty(len(students.numbers), object)
        self._items, self._correct, self._kinds = array("i"), array("b"), array("b")
        self.distinct_steps = 0

    @property
    def steps(self) -> int:
        """How many steps were simulated, with those of sessions that a new release replaced."""
        return len(self._items)

    @property
    def stopped_by(self) -> Labels:
        """Why each whole test would end."""
        self.simulate(np.flatnonzero(self.postponed))
        return self._stopped_by

    @property
    def stages_are_alike(self) -> bool:
        """Whether every test has the same length and stages, whatever the student answers."""
        release, students = self.release, self._students
        shaping = release.stop, release.exposure, release.strategy.panel, students.known
        return (
            all(part is None for part in (*shaping, release.tracker.pool.passages))
            and not release.constraints
            and type(students.newcomers) is SyntheticStudents
        )

    def publish(self, release: Release) -> None:
        """Put a release in force. Blocks start small again, since the next may come soon too."""
        self.release, self._block = release, min(_FIRST_BLOCK, self._largest)

    def next_block(self, arrival: int) -> Ints:
        """Return the arrivals to simulate together, from this one on."""
        arrivals = np.arange(arrival, min(arrival + self._block, len(self.length)))
        self._block = min(2 * self._block, self._largest)
        return arrivals

    def simulate(self, arrivals: Ints) -> list[tuple[Ints, Floats]]:
        """Record the sessions that these arrivals get under the release in force.

        Return the groups of arrivals whose behaviours set their times, with those times.
        """
        self.postponed[arrivals], timed = False, []
        for start in range(0, len(arrivals), self._largest):
            for group, cohort in self._students.cohorts(arrivals[start : start + self._largest]):
                if (sessions := self._record(group, cohort)).seconds is not None:
                    timed.append((group, np.diff(sessions.elapsed)))
        return timed

    def postpone(self, arrivals: Ints, length: int) -> None:
        """Give some arrivals tests of a known length, without simulating them yet."""
        self.postponed[arrivals], self.length[arrivals] = True, length

    def items_and_kinds(self, arrivals: Ints) -> tuple[Ints, Ints]:
        """Return a padded row for each arrival: their items, and each one's request."""
        return self._gather(self._kinds, arrivals, self.length[arrivals]).table()

    def answers(self, arrivals: Ints, counts: Ints, with_new: bool = False) -> Answers:
        """Return the scored answers among the first `counts` of each arrival's session.

        `with_new` keeps the pretest items too, whose scores are -1.
        """
        self.simulate(arrivals[self.postponed[arrivals]])
        shown = self._gather(self._correct, arrivals, counts)
        if with_new or self.release.pretester is None:
            return shown
        return shown.where(shown.item < len(self.release.tracker.pool))

    def scored(self, arrivals: Ints, counts: Ints) -> Ints:
        """Count what `answers` would return. A whole test need not be simulated for that."""
        if (pretester := self.release.pretester) is None:
            return counts
        scored = np.maximum(counts - pretester.pretest.slots, 0)
        cut = np.flatnonzero((counts > 0) & (counts < self.length[arrivals]))
        scored[cut] = self.answers(arrivals[cut], counts[cut]).counts
        return scored

    def _gather(self, values: "array[int]", arrivals: Ints, counts: Ints) -> Answers:
        at = np.repeat(self._start[arrivals] - (np.cumsum(counts) - counts), counts)
        at += np.arange(len(at))
        return Answers.from_counts(counts, np.asarray(self._items)[at], np.asarray(values)[at])

    def _record(self, arrivals: Ints, cohort: Cohort) -> SessionRecords:
        draws = self._draws.of("selection", arrivals)
        # Students with behaviours get the cold start's picks. Others keep their seeded results.
        draws = draws.fork(0) if getattr(self._students.newcomers, "behaviors", ()) else draws
        sessions = run_sessions(self.release, cohort, draws).as_shown()
        kinds = np.where(sessions.opens, NEXT_ITEM, NO_REQUEST).astype(np.int8)
        kinds[:, :1] = first_kind(self.release, sessions)
        answers = sessions.answers()
        self.distinct_steps += sessions.distinct_steps
        self._start[arrivals] = len(self._items) + answers.starts[:-1]
        self.length[arrivals] = answers.counts
        self._stopped_by[arrivals] = sessions.stopped_by
        self._items.frombytes(answers.item.tobytes())
        self._correct.frombytes(answers.correct.tobytes())
        self._kinds.frombytes(kinds[sessions.items != NO_ITEM].tobytes())
        return sessions


@dataclass(frozen=True, eq=False)
class ModelVersion:
    """What one training publishes."""

    releases: tuple[Release, ...]
    """The strategy's release, and its fallback's if it has one."""
    diagnoser: Diagnoser | None


Retrain = Callable[[ModelVersion, Ints, Answers], ModelVersion]
"""Makes the next version, from the one in force and the answers that some arrivals gave."""


class Releases:
    """The models of a run, and the sessions that they gave. They learn from what was served."""

    def __init__(
        self,
        version: ModelVersion,
        retrain: Retrain,
        students: ArrivingStudents,
        draws: Draws,
        visits: Records,
        block: int,
    ) -> None:
        self.versions = [version]
        self.stores = [
            SessionStore(release, students, draws, block) for release in version.releases
        ]
        self._retrain, self.visits = retrain, visits

    def refresh_exposure(self, strategy: int, ended: Ints) -> None:
        """Let a strategy's exposure table learn from some of its tests."""
        store = self.stores[strategy]
        store.publish(store.release.refreshed(self.served(ended, "seen")))

    def retrain(self, arrivals: Ints) -> int:
        """Publish a version that has learnt from some arrivals, and return its number."""
        releases = tuple(store.release for store in self.stores)
        in_force = ModelVersion(releases, self.versions[-1].diagnoser)
        self.versions.append(self._retrain(in_force, arrivals, self.served(arrivals)))
        for store, release in zip(self.stores, self.versions[-1].releases, strict=True):
            store.publish(release)
        return len(self.versions) - 1

    def served(self, arrivals: Ints, count: str = "answered", with_new: bool = False) -> Answers:
        """Return the scored items that each arrival has `seen`, or `answered`."""
        counts, fallback = self.visits[count][arrivals], self.visits["fallback"][arrivals]
        if not fallback.any():
            return self.stores[0].answers(arrivals, counts, with_new)
        parts = [
            store.answers(arrivals[rows], counts[rows], with_new)
            for store, rows in zip(self.stores, (~fallback, fallback), strict=True)
        ]
        return Answers.stack(parts).take(np.argsort(np.argsort(fallback, kind="stable")))

    def scored(self) -> Ints:
        """Count the scored items that each arrival has answered."""
        counts = self.visits["answered"].copy()
        for is_fallback, store in enumerate(self.stores):
            theirs = np.flatnonzero(self.visits["fallback"] == is_fallback)
            counts[theirs] = store.scored(theirs, counts[theirs])
        return counts

    def stopped_by(self) -> Labels:
        """Return why each test ended: by its own rule, at a `time_limit`, or `interrupted`."""
        reasons = self.stores[0].stopped_by.copy()
        if (fallback := self.visits["fallback"]).any():
            reasons[fallback] = self.stores[1].stopped_by[fallback]
        reasons[self.visits["timed_out"]] = "time_limit"
        reasons[np.isnan(self.visits["finished"])] = "interrupted"
        return reasons
