"""One piece of a cold-start study: some students take every test, and are scored."""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cat_sim.arrays import Ints
from cat_sim.config.cold_start import Test
from cat_sim.engine import Release, run_sessions
from cat_sim.studies.cold_start.logs import answer_log, estimate_log, session_log, step_by_step
from cat_sim.studies.cold_start.scoring import Batch, Result, Scoring

TIMINGS = ["name", "replication", "stage", "seconds", "steps", "distinct_steps"]

_MAX_CELLS_REMEMBERED = 20_000_000


@dataclass(frozen=True, eq=False)
class Task:
    scoring: Scoring
    tests: list[tuple[Test, Release]]
    cohorts: list[Ints]
    batch: int
    """How many of a cohort are scored at once."""
    logs: frozenset[str]

    def __call__(self) -> Result:
        result = Result(self.scoring.replication)
        for students in self.cohorts:
            self._test(students, result)
        return result

    def _test(self, students: Ints, result: Result) -> None:
        scoring, logged = self.scoring, "sessions" in self.logs
        draws, batches = scoring.draws.of("selection", students), self._batches(students, result)
        ids = pd.Index(scoring.population.ids(students) if self.logs - {"examples"} else [])
        for test, release in self.tests:
            started = time.perf_counter()
            fits = len(batches) == 1 and len(students) <= max_remembered(test, release)
            known = dict.fromkeys(test.scored_at if fits else ())
            # A cohort that remembers what it was asked must not carry that to the next strategy.
            cohort = scoring.population.cohort(students)
            whole = run_sessions(release, cohort, draws.fork(test.redrawn or 0), known)
            sessions = whole.within(scoring.time_limit)
            ended, estimates = time.perf_counter(), []
            for rows, batch in batches:
                at_end = batch.score(test, release, whole.take(rows), known, to_the_end=logged)
                estimates += [estimate_log(at_end, scoring.measuring.has_cut)] if logged else []
            if "answers" in self.logs:
                self._log(result, "answers", test, answer_log(sessions, ids, at_end.pool))
            if logged:
                self._log(result, "sessions", test, session_log(sessions, cohort, ids, estimates))
            if "examples" in self.logs and students is self.cohorts[0] and test.is_longest:
                shown = scoring.population, students, release.tracker, at_end.pool
                self._log(result, "examples", test, step_by_step(sessions, *shown))
            who = test.name, scoring.draws.replication
            steps = whole.length.sum(), whole.distinct_steps
            result.timings.append((*who, "sessions", ended - started, *steps))
            if retest := sum(batch.retest_seconds for _, batch in batches):
                result.timings.append((*who, "retest", retest, 0, 0))
            result.timings.append((*who, "scoring", time.perf_counter() - ended - retest, 0, 0))

    def _batches(self, students: Ints, result: Result) -> list[tuple[slice, Batch]]:
        batches = []
        for start in range(0, len(students), self.batch):
            some = students[rows := slice(start, start + self.batch)]
            theirs = self.scoring.population.cohort(some)
            batches.append((rows, Batch(self.scoring, some, theirs, result)))
        return batches

    def _log(self, result: Result, table: str, test: Test, log: pd.DataFrame) -> None:
        # With the same categories in every piece, joining them makes no strings.
        names = list(dict.fromkeys(other.name for other, _ in self.tests))
        codes = np.full(len(log), names.index(test.name), np.int8)
        k = np.full(len(log), test.redrawn or 0), np.full(len(log), test.redrawn is None)
        log.insert(0, "name", pd.Categorical.from_codes(codes, names))
        log.insert(1, "replication", self.scoring.sitting)
        log.insert(2, "k", pd.arrays.IntegerArray(*k))
        result.logs[table].append(log)


def max_remembered(test: Test, release: Release) -> int:
    """For how many students the posterior at every scored length can be kept from the test."""
    return _MAX_CELLS_REMEMBERED // (len(test.scored_at) * width(release))


def width(release: Release) -> int:
    """About how many numbers a student's posterior and answers take."""
    concepts = len(release.tracker.pool.concepts)
    profiles = 2 ** min(concepts, 20) if "profiles" in release.tracker.offers else 0
    return concepts**2 + profiles + release.length + 1
