"""Scoring a batch of students on every test, at every length."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from cat_sim.arrays import Ints, Mask
from cat_sim.config.cold_start import Test
from cat_sim.data.answers import Answers
from cat_sim.draws import Draws
from cat_sim.engine import Release, SessionRecords, run_sessions
from cat_sim.engine.audit import AuditResult, audit, within_constraints
from cat_sim.engine.state import StopReason
from cat_sim.metrics import BUILT_IN
from cat_sim.metrics.exposure import ExposureCounts
from cat_sim.metrics.levels import Levels
from cat_sim.metrics.tally import Tally
from cat_sim.metrics.tested import Scorer, Tested
from cat_sim.protocols import Cohort, Diagnoser, Population
from cat_sim.studies.cold_start.breakdowns import Breakdown
from cat_sim.studies.metric_set import MetricSet
from cat_sim.studies.tables import Row, add_tallies, as_replication

MAX_RETESTED = 5000
"""Of each replication's students. A second test doubles their cost, and these are enough."""

_GAINS_BY = ("rmse", "log_loss", "pattern_accuracy", "accuracy", "auc")
"""The first of these that a test has is also scored before its first item."""

_Point = tuple[str, int | None]
"""A strategy and a length."""
_Posteriors = Mapping[int | None, Any]
"""Length -> the posterior that the test itself had then, or None."""


@dataclass
class Result:
    """What a task found. Results add up, if those of one replication come one after another."""

    replication: int = 0
    tallies: dict[Row, Tally] = field(default_factory=dict)
    untested: dict[Row, Tally] = field(default_factory=dict)
    """One metric of each strategy at k = 0, whether or not that length is scored."""
    broken_down: dict[str, dict[Any, Tally]] = field(default_factory=lambda: defaultdict(dict))
    asked: dict[_Point, Tally] = field(default_factory=dict)
    exposure: dict[_Point, ExposureCounts] = field(default_factory=dict)
    """In each strategy's longest test, as are `constraints`."""
    constraints: dict[_Point, AuditResult] = field(default_factory=dict)
    timings: list[tuple[object, ...]] = field(default_factory=list)
    logs: dict[str, list[pd.DataFrame]] = field(default_factory=lambda: defaultdict(list))

    def add(self, other: "Result") -> None:
        """All but the logs."""
        for name in ("tallies", "untested", "asked", "exposure", "constraints"):
            add_tallies(getattr(self, name), getattr(other, name))
        for table, tallies in other.broken_down.items():
            add_tallies(self.broken_down[table], tallies)
        self.timings += other.timings

    def among(self, replications: int) -> "Result":
        """A whole replication's result, for intervals over so many replications."""
        place = self.replication, replications
        return replace(
            self,
            tallies=as_replication(self.tallies, *place),
            untested=as_replication(self.untested, *place),
            broken_down={key: as_replication(one, *place) for key, one in self.broken_down.items()},
        )


@dataclass(frozen=True, eq=False)
class Scoring:
    """How one population is scored in one replication."""

    replication: int
    draws: Draws
    population: Population
    first_number: int
    """Added to students' numbers where each replication has new ones."""
    diagnoser: Diagnoser | None
    measuring: MetricSet
    breakdowns: Sequence[Breakdown]
    sitting: int
    """What the logs call the replication. A student is tested once in each."""
    time_limit: float | None = None


class Batch:
    """Some students, and what all their tests share. Their scores go into `result`."""

    def __init__(self, scoring: Scoring, students: Ints, cohort: Cohort, result: Result) -> None:
        self.scoring, self.students, self.cohort, self.result = scoring, students, cohort, result
        self.numbers = students + scoring.first_number
        self.scorers: dict[int, Scorer] = {}
        self.untested: dict[int, dict[str, Tally]] = {}
        self.retest_seconds = 0.0
        """Of the last test that was scored."""
        self.sorted = [
            (one, Levels(self.numbers, level, len(one.labels)))
            for one in scoring.breakdowns
            if one.metrics and (level := one.level_of(cohort)) is not None
        ]

    def score(
        self,
        test: Test,
        release: Release,
        sessions: SessionRecords,
        known: _Posteriors,
        to_the_end: bool,
    ) -> Tested:
        """Returns the students at the last scored length, or else at the end of the test.

        `sessions` know no time limit. One that it cuts short is no fault of the design, so the
        audit is of whole tests, and the scores are of what is left.
        """
        lengths, result, stop = list(test.scored_at), self.result, release.strategy.stop
        if to_the_end and not _is_whole(lengths[-1], release):
            lengths.append(None)
        new = not len(self.cohort.past.item)
        findings, within = audit(release, sessions.items, new, self.cohort.abilities)
        add_tallies(result.constraints, {(test.name, test.redrawn): findings})
        sessions = sessions.within(self.scoring.time_limit)
        if (sessions.ending == StopReason.TIME_LIMIT).any():
            known, within = {}, within_constraints(release, sessions.items)
        scorer, again = self._scorer(release), self._retest(test, release, lengths)
        if test.is_longest:
            before = self._untested(scorer).items()
            add_tallies(result.untested, {Row(test.name, 0, key): one for key, one in before})
        for k, posterior in zip(
            lengths, _posteriors(scorer, sessions, lengths, known), strict=True
        ):
            whole = within if _is_whole(k, release) else None
            tested = Tested(scorer, sessions.answers(k), posterior, stop, whole, next(again, None))
            tested = tested if sessions.seconds is None else _with_time(tested, sessions, k)
            if k in test.scored_at:
                self._score(test.name, k, tested)
            if test.is_longest and k == test.scored_at[-1] and self._lists_exposure:
                add_tallies(result.exposure, {(test.name, k): tested.exposure})
        return tested

    @property
    def _lists_exposure(self) -> bool:
        scoring = self.scoring
        names = [
            *scoring.measuring.metrics,
            *(m.name for b in scoring.breakdowns for m in b.metrics),
        ]
        return "max_exposure" in names or "pool_utilization" in names

    def _scorer(self, release: Release) -> Scorer:
        scoring, tracker = self.scoring, release.tracker
        if id(tracker) not in self.scorers:
            self.scorers[id(tracker)] = scoring.measuring.scorer(
                self.cohort, self.numbers, tracker, scoring.diagnoser, scoring.replication
            )
        return self.scorers[id(tracker)]

    def _untested(self, scorer: Scorer) -> dict[str, Tally]:
        if id(scorer) not in self.untested:
            tested, wanted = (
                Tested(scorer, Answers.none(len(self.students))),
                self.scoring.measuring.metrics,
            )
            found = (tested.tallies([wanted[name]]) for name in _GAINS_BY if name in wanted)
            self.untested[id(scorer)] = next(filter(None, found), {})
        return self.untested[id(scorer)]

    def _retest(self, test: Test, release: Release, lengths: list[int | None]) -> Iterator[Mask]:
        """Who passes at each length, when the same students take the test on another day."""
        scoring, students = self.scoring, self.students[self.students < MAX_RETESTED]
        if not (scoring.measuring.needs("retest") and len(students)):
            return
        if (population := getattr(scoring.population, "retested", lambda: None)()) is None:
            return
        cohort, draws = population.cohort(students), scoring.draws.of("retest", students)
        started = time.perf_counter()
        sessions = run_sessions(release, cohort, draws.fork(test.redrawn or 0))
        sessions = sessions.within(scoring.time_limit)
        self.retest_seconds = time.perf_counter() - started
        scorer = scoring.measuring.scorer(cohort, students, release.tracker, None)
        for k, posterior in zip(lengths, _posteriors(scorer, sessions, lengths, {}), strict=True):
            yield Tested(scorer, sessions.answers(k), posterior, release.strategy.stop).passed

    def _score(self, name: str, k: int | None, tested: Tested) -> None:
        result, tallies = self.result, tested.tallies(self.scoring.measuring.metrics.values())
        add_tallies(result.tallies, {Row(name, k, key): one for key, one in tallies.items()})
        (asked,) = tested.tallies([BUILT_IN["test_length"]]).values()
        add_tallies(result.asked, {(name, k): asked})
        for breakdown, levels in self.sorted:
            for metric in breakdown.metrics:
                source, against = tested, tuple[str, ...]()
                if breakdown.table == "by_group":
                    source, against = _against(tested, metric.needs)
                if (terms := source.terms(metric)) is not None:
                    found = levels.tallies(metric, terms)
                    add_tallies(
                        result.broken_down[breakdown.table],
                        {
                            (name, k, metric.name, *breakdown.labels[level], *against): tally
                            for level, tally in found.items()
                        },
                    )


def _posteriors(
    scorer: Scorer, sessions: SessionRecords, lengths: list[int | None], known: _Posteriors
) -> Iterator[Any]:
    """Each that is not known is stepped on from the one before, by the answers between them."""
    tracker, done = scorer.tracker, 0
    assert tracker is not None
    posterior = tracker.posterior(scorer.cohort.past, scorer.covariates)
    for k in lengths:
        steps, done = slice(done, k), k or 0
        if known.get(k) is not None:
            posterior = known[k]
        elif (items := sessions.items[:, steps]).size:
            posterior = tracker.update(
                posterior, Answers.from_table(items, sessions.correct[:, steps])
            )
        yield posterior


def _with_time(tested: Tested, sessions: SessionRecords, k: int | None) -> Tested:
    late = (sessions.ending == StopReason.TIME_LIMIT) & (k is None or sessions.length < k)
    seconds = sessions.elapsed[:, : None if k is None else k + 1][:, -1]
    return replace(tested, seconds=seconds, out_of_time=late)


def _is_whole(k: int | None, release: Release) -> bool:
    return k is None or k >= release.length


def _against(tested: Tested, needs: Sequence[str]) -> tuple[Tested, tuple[str]]:
    """Where the truth is unknown, a group's error is taken against the best estimate there is."""
    if "ability" not in needs:
        return tested, ("",)
    if "ability" not in tested.lacking or "scale" in tested.lacking:
        return tested, ("true ability",)
    return tested.against_all_answers, ("all answers",)
