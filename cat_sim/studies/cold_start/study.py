"""Cutting a cold-start study into tasks, and joining what they found."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.config.cold_start import Administration, ColdStartScenario
from cat_sim.config.scenario import LogName
from cat_sim.data.bank import Bank
from cat_sim.data.source import Inputs
from cat_sim.engine import Release, cohort_size, prepare_release
from cat_sim.errors import InputError, listing, note
from cat_sim.protocols import Population
from cat_sim.studies.cold_start import tables
from cat_sim.studies.cold_start.breakdowns import COLUMNS, Breakdown, group_column, make_breakdowns
from cat_sim.studies.cold_start.task import ColdStartTask, ScoringPlan, max_remembered, row_width
from cat_sim.studies.metric_set import MetricSet
from cat_sim.studies.preflight import check_design
from cat_sim.studies.replication import FittedModels, Replication
from cat_sim.studies.study import Study, TaskResult
from cat_sim.studies.tables import (
    TIMINGS,
    NamedTable,
    Row,
    constraints_table,
    differences_table,
    frame,
    summary_table,
)
from cat_sim.studies.targets import judge_summary, targets_table
from cat_sim.tracking import IRT

_MIN_STUDENTS_A_TASK = 1000
_BATCH_IN_CACHE = 4096
_MANY_LENGTHS = 8
_MAX_CELLS_A_COHORT = 1 << 23
_CONCEPTS_A_ROW = 10
"""Every so many concepts add as much to a row of `sessions` as all its other columns take."""


class ColdStartStudy(Study[ColdStartScenario]):
    def __init__(self, scenario: ColdStartScenario, inputs: Inputs) -> None:
        super().__init__(scenario, inputs)
        first, made_up = self.replications[0], scenario.students.made_up
        self.tests = list(scenario.administrations())
        checks = [
            (test.name, check_design(first, f"strategies.{test.name}", test.strategy, test.limit))
            for test in self.tests
        ]
        self._items_a_student = sum(check.length for _, check in checks)
        self._constrained = [name for name, check in checks if check.has_constraints]
        has = {"everyone": False, "retest": made_up, "constraints": self._constrained}
        extra = [] if scenario.time_limit is None else ["out_of_time"]
        self.metric_set = MetricSet.of(first, [need for need in has if not has[need]], extra)
        self._recorded = inputs.dataset.covariates if inputs.dataset else None
        covariates = getattr(first.preview, "covariates", None) if made_up else self._recorded
        for column in scenario.groups:
            group_column(covariates, column)
        self._breakdowns: list[Breakdown] = []
        self._banks: dict[str, Bank] = {}
        """The fitted banks whose information is tabulated. The scenario's own has no name."""

    def tasks(self, models: Mapping[Hashable, Any]) -> list[ColdStartTask]:
        scenario, fitted = self.scenario, [one.fitted(models) for one in self.replications]
        self.metric_set = self.metric_set.on_scale_of(self.replications[0], fitted[0])
        pairs = list(zip(self.replications, fitted, strict=True))
        students = [replication.new_students(its.truth) for replication, its in pairs]
        self._breakdowns = [*make_breakdowns(scenario, self.metric_set, students, self._recorded)]
        self._banks = {
            name if scenario.strategies[name].model else "": tracker.bank
            for name, tracker in fitted[0].trackers.items()
            if tracker.offers >= IRT and scenario.is_design_study
        }
        logs = self._choose_logs()
        return [
            task
            for pair, population in zip(pairs, students, strict=True)
            for task in self._tasks_of(*pair, population, logs)
        ]

    def tables(self, results: Iterator[TaskResult]) -> Iterator[NamedTable]:
        scenario = self.scenario
        total = yield from self._add_up(results, bool(scenario.data.calibration))
        (tested, distinct), tallies = self._head_count(), total.tallies["summary"]
        repeats = tested / distinct
        if not len(summary := summary_table(tallies, repeats)):
            problem = "these students and models give none of them. Add others."
            raise InputError(problem, key="metrics")
        self._note(tallies)
        broken_down = (metric for one in self._breakdowns for metric in one.metrics)
        yield "metrics", self.metric_set.descriptions(broken_down)
        yield "summary", self._sort(summary)
        if scenario.targets:
            yield "targets", targets_table(judge_summary(summary, scenario))
        yield "differences", differences_table(tallies, repeats)
        yield "gains", tables.gains_table(tallies, total.tallies["untested"])
        if not scenario.students.made_up:
            yield "replay", tables.replay_table(self.replications[0])
        yield "savings", tables.savings_table(tallies, total.tallies["asked"])
        for name, columns in COLUMNS.items():
            if name in total.tallies:
                yield name, summary_table(total.tallies[name], repeats, [*Row._fields, *columns])
        yield "constraints", constraints_table(total.audits, repeats)
        for (name, k), usage in total.usage.items():
            yield "exposure", tables.exposure_table(name, k, usage, self.bank.items)
        for name, bank in self._banks.items():
            yield "information", tables.information_table(name, bank)
        timings = frame(total.timings, [*TIMINGS, "steps", "distinct_steps"])
        yield "timings", timings.groupby(TIMINGS[:3], sort=False).sum().reset_index()

    def _tasks_of(
        self,
        replication: Replication,
        fitted: FittedModels,
        new_students: Population,
        logs: frozenset[str],
    ) -> Iterator[ColdStartTask]:
        pilot, draws = replication.pilot(fitted.truth), replication.draws
        returning, tests = self.scenario.students.returning, []
        for test in self.tests:
            tracker, limit = fitted.trackers[test.name], test.limit
            release = prepare_release(
                tracker, test.strategy, draws=draws, pilot=pilot, length=limit
            )
            tests.append((test, release))
        populations = [(new_students, replication.first_number)] if replication.size else []
        if returning:
            populations.append((replication.with_times(replication.returning_students()), 0))
        for order, (population, first_number) in enumerate(populations):
            scoring = ScoringPlan(
                replication=replication.number,
                # With returning students, every fold tests everyone again.
                logged_replication=replication.number if returning else draws.replication,
                draws=draws,
                population=population,
                first_number=first_number,
                diagnoser=fitted.diagnoser,
                metric_set=self.metric_set,
                breakdowns=self._breakdowns,
                time_limit=self.scenario.time_limit,
            )
            yield from self._cut_up(scoring, tests, logs, replication.number == order == 0)

    def _cut_up(
        self,
        scoring: ScoringPlan,
        tests: list[tuple[Administration, Release]],
        logs: frozenset[str],
        shows_examples: bool,
    ) -> Iterator[ColdStartTask]:
        # A strategy's own needs decide its batches, so adding another changes none of its rows.
        by_sizes = defaultdict(list)
        for test, release in tests:
            by_sizes[self._sizes(test, release, scoring.population)].append((test, release))
        students = scoring.population.students
        for (size, batch), alike in by_sizes.items() if len(students) else ():
            cohorts = np.array_split(students, -(-len(students) // size))
            together = -(-_MIN_STUDENTS_A_TASK // size)
            for start in range(0, len(cohorts), together):
                kept = logs | {"examples"} if shows_examples and start == 0 else logs
                yield ColdStartTask(scoring, alike, cohorts[start : start + together], batch, kept)

    def _sizes(
        self, test: Administration, release: Release, population: Population
    ) -> tuple[int, int]:
        """Choose how many students are tested at once, and how many of them are scored at once.

        Large cohorts share the most work, unless they hold a value for each student and item.
        """
        scenario, predicts = self.scenario, self.metric_set.may_predict()
        by_item = (
            not getattr(population, "answers_any_item", False)
            or (predicts and (scenario.held_out is not None or scenario.diagnoser is not None))
            or self.metric_set.needs("all_answers")
            or not release.tracker.offers >= IRT
        )
        in_memory = max(_MAX_CELLS_A_COHORT // row_width(release), 16)
        size = min(cohort_size(self.bank, by_item), in_memory)
        if not by_item and len(test.scored_at) >= max(release.length / 2, _MANY_LENGTHS):
            # Stepping every posterior a second time would cost more than smaller cohorts do.
            remembered = max(max_remembered(test, release), _MIN_STUDENTS_A_TASK)
            size = min(size, _BATCH_IN_CACHE, remembered)
        return size, size if by_item else _BATCH_IN_CACHE

    def _choose_logs(self) -> frozenset[str]:
        students = self._head_count()[0]
        rows: dict[LogName, int] = {
            "answers": students * self._items_a_student,
            "sessions": students * len(self.tests) * (1 + self.bank.dimensions // _CONCEPTS_A_ROW),
        }
        self.scenario.note_skipped_logs(rows)
        return self.scenario.kept_logs(rows)

    def _note(self, tallies: Mapping[Row, Any]) -> None:
        scenario, cut = self.scenario, self.metric_set.cut
        if scenario.classifies and cut in scenario.grid and self.metric_set.needs("cut"):
            note(
                f"One student in {len(scenario.grid)} is exactly at the cut of {cut:g}, where any "
                "test is a coin toss. They count as students who should pass, which raises the "
                "false fails."
            )
        for name in self._constrained:
            rows = (row for row in tallies if (row.name, row.metric) == (name, "out_of_time"))
            if late := max((tallies[row].mean for row in rows), default=0):
                note(
                    f"{late:.1%} of the tests of {name} run out of time, and may lack what "
                    "its constraints ask for. `constraints.csv` audits them as they would have "
                    "gone on, and the metric `constraints_met` as they stand."
                )
        scored = {row.name for row in tallies if row.metric == "rmse"}
        if scored and (others := [name for name in scenario.strategies if name not in scored]):
            note(f"No RMSE is given for {listing(others)}, whose model has no ability scale.")

    def _sort(self, summary: pd.DataFrame) -> pd.DataFrame:
        """Sort by strategy as listed, and then by length, with the test's end last."""
        places = {name: place for place, name in enumerate(self.scenario.strategies)}
        order = np.lexsort((summary["k"].fillna(2**62).astype(int), summary["name"].map(places)))
        return summary.iloc[order]
