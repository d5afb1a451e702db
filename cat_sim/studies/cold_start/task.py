"""One piece of a cold-start study: some students take every test, and are scored at each length."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.arrays import Ints, Mask
from cat_sim.config.cold_start import Administration
from cat_sim.data.answers import Answers
from cat_sim.draws import Draws
from cat_sim.engine import Release, SessionRecords, run_sessions
from cat_sim.engine.audit import audit, within_constraints
from cat_sim.engine.state import StopReason
from cat_sim.metrics import BUILT_IN
from cat_sim.metrics.levels import Levels
from cat_sim.metrics.tally import Tally
from cat_sim.metrics.tested import CohortScorer, Tested
from cat_sim.protocols import Cohort, Diagnoser, Population
from cat_sim.studies.cold_start.breakdowns import Breakdown
from cat_sim.studies.cold_start.logs import answer_log, example_log, session_log
from cat_sim.studies.metric_set import MetricSet
from cat_sim.studies.study import TaskResult
from cat_sim.studies.tables import Row, estimate_columns, passed_column

MAX_RETESTED = 5000
"""How many students of a replication take a second test. It doubles their cost."""

_MAX_CELLS_REMEMBERED = 20_000_000
_GAINS_BY = ("rmse", "log_loss", "pattern_accuracy", "accuracy", "auc")
"""The first of these metrics that a test has is also scored before its first item."""

_Posteriors = Mapping[int | None, Any]
"""The posterior that the test itself had at each length, where it was kept."""


@dataclass(frozen=True, eq=False)
class ScoringPlan:
    """How one population is scored in one replication."""

    replication: int
    logged_replication: int
    """The number under which the logs list it. A student is tested once under each."""
    draws: Draws
    population: Population
    first_number: int
    diagnoser: Diagnoser | None
    metric_set: MetricSet
    breakdowns: Sequence[Breakdown]
    time_limit: float | None


@dataclass(frozen=True, eq=False)
class ColdStartTask:
    """Its result has the tallies `summary`, `untested` (at k = 0), `asked` and each breakdown's."""

    scoring: ScoringPlan
    tests: list[tuple[Administration, Release]]
    cohorts: list[Ints]
    batch: int
    """How many students of a cohort are scored at once."""
    logs: frozenset[str]

    def __call__(self) -> TaskResult:
        result = TaskResult(self.scoring.replication)
        for students in self.cohorts:
            self._test(students, result)
        return result

    def _test(self, students: Ints, result: TaskResult) -> None:
        scoring, logs_sessions = self.scoring, "sessions" in self.logs
        draws, population = scoring.draws.of("selection", students), scoring.population
        has_cut = scoring.metric_set.has_cut
        slices = (slice(start, start + self.batch) for start in range(0, len(students), self.batch))
        batches = [(rows, _Batch(scoring, students[rows], result)) for rows in slices]
        ids = pd.Index(population.ids(students) if self.logs - {"examples"} else [])
        for test, release in self.tests:
            started = time.perf_counter()
            remembers = len(batches) == 1 and len(students) <= max_remembered(test, release)
            known = dict.fromkeys(test.scored_at if remembers else ())  # The test fills it in.
            # A cohort that remembers what it was asked must not carry that to the next strategy.
            cohort = population.cohort(students)
            whole = run_sessions(release, cohort, draws.fork(test.bundle_size or 0), known)
            sessions = whole.within(scoring.time_limit)
            ended, finals = time.perf_counter(), []
            for rows, batch in batches:
                at_end = batch.score(test, release, whole.take(rows), known, logs_sessions)
                if logs_sessions:
                    finals.append(passed_column(at_end, has_cut) | estimate_columns(at_end))
            if "answers" in self.logs:
                self._log(result, "answers", test, answer_log(sessions, ids, at_end.pool))
            if logs_sessions:
                self._log(result, "sessions", test, session_log(sessions, cohort, ids, finals))
            if "examples" in self.logs and students is self.cohorts[0] and test.is_longest:
                log = example_log(sessions, population, students, release.tracker, at_end.pool)
                self._log(result, "examples", test, log)
            key = test.name, scoring.draws.replication
            steps = whole.length.sum(), whole.distinct_steps
            result.timings.append((*key, "sessions", ended - started, *steps))
            if retest := sum(batch.retest_seconds for _, batch in batches):
                result.timings.append((*key, "retest", retest, 0, 0))
            result.timings.append((*key, "scoring", time.perf_counter() - ended - retest, 0, 0))

    def _log(self, result: TaskResult, table: str, test: Administration, log: pd.DataFrame) -> None:
        # With the same categories in every piece, joining them makes no strings.
        names = list(dict.fromkeys(other.name for other, _ in self.tests))
        codes = np.full(len(log), names.index(test.name), np.int8)
        k = np.full(len(log), test.bundle_size or 0), np.full(len(log), test.bundle_size is None)
        log.insert(0, "name", pd.Categorical.from_codes(codes, names))
        log.insert(1, "replication", self.scoring.logged_replication)
        log.insert(2, "k", pd.arrays.IntegerArray(*k))
        result.logs[table].append(log)


def max_remembered(test: Administration, release: Release) -> int:
    """Count the students whose posterior at every scored length can be kept from the test."""
    return _MAX_CELLS_REMEMBERED // (len(test.scored_at) * row_width(release))


def row_width(release: Release) -> int:
    """Estimate how many numbers a student's posterior and answers take."""
    concepts = len(release.tracker.pool.concepts)
    profiles = 2 ** min(concepts, 20) if "profiles" in release.tracker.offers else 0
    return concepts**2 + profiles + release.length + 1


class _Batch:
    """Some students, and what all their tests share. Their scores go into `result`."""

    def __init__(self, scoring: ScoringPlan, students: Ints, result: TaskResult) -> None:
        self.scoring, self.students, self.result = scoring, students, result
        self.cohort: Cohort = scoring.population.cohort(students)
        self.numbers = students + scoring.first_number
        self.retest_seconds = 0.0
        """How long the last retest took."""
        self._scorers: dict[int, CohortScorer] = {}
        """By the id of a tracker, since strategies that share one also share its cached values."""
        self._untested: dict[int, dict[str, Tally]] = {}
        self._levels = [
            (one, Levels(self.numbers, level, len(one.labels)))
            for one in scoring.breakdowns
            if one.metrics and (level := one.level_of(self.cohort)) is not None
        ]
        broken_down = (metric.name for one in scoring.breakdowns for metric in one.metrics)
        names = {*scoring.metric_set.metrics, *broken_down}
        self._counts_usage = "max_exposure" in names or "pool_utilization" in names

    def score(
        self,
        test: Administration,
        release: Release,
        sessions: SessionRecords,
        known: _Posteriors,
        to_the_end: bool,
    ) -> Tested:
        """Score one test, and return the students at its last scored length or at its end.

        `sessions` have no time limit yet. A test that runs out of time is no fault of its design,
        so the audit is of whole tests, and the scores are of what is left of them.
        """
        lengths, result, stop = list(test.scored_at), self.result, release.strategy.stop
        if to_the_end and not _is_whole(lengths[-1], release):
            lengths.append(None)
        all_new = not len(self.cohort.past.item)
        audited, within = audit(release, sessions.items, all_new, self.cohort.abilities)
        result.audits.add((test.name, test.bundle_size), audited)
        sessions = sessions.within(self.scoring.time_limit)
        if (sessions.ending == StopReason.TIME_LIMIT).any():
            known, within = {}, within_constraints(release, sessions.items)
        scorer, retests = self._scorer(release), self._retest(test, release, lengths)
        if test.is_longest:
            for metric, tally in self._before_any_item(scorer).items():
                result.tallies["untested"].add(Row(test.name, 0, metric), tally)
        for k, posterior in _posteriors(scorer, sessions, lengths, known):
            met = within if _is_whole(k, release) else None
            tested = Tested(scorer, sessions.answers(k), posterior, stop, met, next(retests, None))
            tested = tested if sessions.seconds is None else _with_times(tested, sessions, k)
            if k in test.scored_at:
                self._tally(test.name, k, tested)
            if test.is_longest and k == test.scored_at[-1] and self._counts_usage:
                result.usage.add((test.name, k), tested.usage)
        return tested

    def _scorer(self, release: Release) -> CohortScorer:
        scoring, tracker = self.scoring, release.tracker
        if id(tracker) not in self._scorers:
            self._scorers[id(tracker)] = scoring.metric_set.scorer(
                self.cohort, self.numbers, tracker, scoring.diagnoser, scoring.replication
            )
        return self._scorers[id(tracker)]

    def _before_any_item(self, scorer: CohortScorer) -> dict[str, Tally]:
        if id(scorer) not in self._untested:
            wanted = self.scoring.metric_set.metrics
            tested = Tested(scorer, Answers.none(len(self.students)))
            found = (tested.tallies([wanted[name]]) for name in _GAINS_BY if name in wanted)
            self._untested[id(scorer)] = next(filter(None, found), {})
        return self._untested[id(scorer)]

    def _retest(
        self, test: Administration, release: Release, lengths: list[int | None]
    ) -> Iterator[Mask]:
        """Yield who passes at each length, when the same students take the test on another day."""
        scoring, students = self.scoring, self.students[self.students < MAX_RETESTED]
        if not (scoring.metric_set.needs("retest") and len(students)):
            return
        if (population := getattr(scoring.population, "retested", lambda: None)()) is None:
            return
        cohort, draws = population.cohort(students), scoring.draws.of("retest", students)
        started = time.perf_counter()
        sessions = run_sessions(release, cohort, draws.fork(test.bundle_size or 0))
        sessions = sessions.within(scoring.time_limit)
        self.retest_seconds = time.perf_counter() - started
        scorer = scoring.metric_set.scorer(cohort, students, release.tracker, None)
        for k, posterior in _posteriors(scorer, sessions, lengths, {}):
            yield Tested(scorer, sessions.answers(k), posterior, release.strategy.stop).passed

    def _tally(self, name: str, k: int | None, tested: Tested) -> None:
        tallies = self.result.tallies
        for key, tally in tested.tallies(self.scoring.metric_set.metrics.values()).items():
            tallies["summary"].add(Row(name, k, key), tally)
        tallies["asked"].add((name, k), tested.tallies([BUILT_IN["test_length"]])["test_length"])
        for breakdown, levels in self._levels:
            for metric in breakdown.metrics:
                source, against = tested, tuple[str, ...]()
                if breakdown.table == "by_group":
                    source, against = _with_best_truth(tested, metric.needs)
                if (terms := source.terms(metric)) is not None:
                    for level, tally in levels.tallies(metric, terms).items():
                        row = name, k, metric.name, *breakdown.labels[level], *against
                        tallies[breakdown.table].add(row, tally)


def _posteriors(
    scorer: CohortScorer, sessions: SessionRecords, lengths: list[int | None], known: _Posteriors
) -> Iterator[tuple[int | None, Any]]:
    """Yield each length with its posterior. One that is not known is updated from the last."""
    tracker, done = scorer.tracker, 0
    assert tracker is not None
    posterior = tracker.posterior(scorer.cohort.past, scorer.covariates)
    for k in lengths:
        steps, done = slice(done, k), k or 0
        if known.get(k) is not None:
            posterior = known[k]
        elif (items := sessions.items[:, steps]).size:
            answers = Answers.from_table(items, sessions.correct[:, steps])
            posterior = tracker.update(posterior, answers)
        yield k, posterior


def _with_times(tested: Tested, sessions: SessionRecords, k: int | None) -> Tested:
    late = (sessions.ending == StopReason.TIME_LIMIT) & (k is None or sessions.length < k)
    seconds = sessions.elapsed[:, : None if k is None else k + 1][:, -1]
    return replace(tested, seconds=seconds, out_of_time=late)


def _is_whole(k: int | None, release: Release) -> bool:
    return k is None or k >= release.length


def _with_best_truth(tested: Tested, needs: Sequence[str]) -> tuple[Tested, tuple[str]]:
    """Choose what a group's error is taken against, and name it for the column `against`."""
    if "ability" not in needs:
        return tested, ("",)
    if "ability" not in tested.lacking or "scale" in tested.lacking:
        return tested, ("true ability",)
    return tested.against_all_answers, ("all answers",)
