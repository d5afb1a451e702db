"""Cutting a cold-start study into tasks, and joining what they found."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.config.cold_start import ColdStartScenario, Test
from cat_sim.config.scenario import Detail
from cat_sim.data.bank import Bank
from cat_sim.data.source import Inputs
from cat_sim.engine import Release, cohort_size, prepare_release
from cat_sim.engine.preparation import StrategyCheck
from cat_sim.errors import InputError, listing, note
from cat_sim.metrics import Metric
from cat_sim.metrics.metric import NEEDS
from cat_sim.protocols import Population
from cat_sim.studies import targets
from cat_sim.studies.cold_start.breakdowns import COLUMNS, Breakdown, breakdowns_of, group_column
from cat_sim.studies.cold_start.pool import exposure_tables, information_table, replay_table
from cat_sim.studies.cold_start.scoring import Result, Scoring
from cat_sim.studies.cold_start.task import TIMINGS, Task, max_remembered, width
from cat_sim.studies.metric_set import MetricSet
from cat_sim.studies.model_checks import check_model, outline
from cat_sim.studies.promises import checked, constraints_table
from cat_sim.studies.replication import Fitted, Replication, head_count, replications_of
from cat_sim.studies.study import Fit
from cat_sim.studies.tables import (
    Row,
    differences_table,
    frame,
    gains_table,
    savings_table,
    summary_table,
)
from cat_sim.tracking import IRT

_MIN_STUDENTS_A_TASK = 1000
_BATCH_IN_CACHE = 4096
_MANY_LENGTHS = 8
_MAX_CELLS_A_COHORT = 1 << 23
_CONCEPTS_A_ROW = 10
"""So many concepts make a row of `sessions` as large as two."""


class ColdStartStudy:
    def __init__(self, scenario: ColdStartScenario, inputs: Inputs) -> None:
        self.scenario, self.inputs, self.bank = scenario, inputs, outline(inputs)
        self.replications = replications_of(scenario, inputs, scenario.folds)
        check_model("diagnoser", scenario.diagnoser, inputs)
        self.tests = list(scenario.tests())
        self._checked = [
            checked(self.replications[0], f"strategies.{test.name}", test.strategy, test.limit)
            for test in self.tests
        ]
        insisted = [*scenario.aims, *["out_of_time"] * (scenario.time_limit is not None)]
        self.measuring = MetricSet.of(self.replications[0], self._lacks(), insisted)
        for metric, key in scenario.aims.items():
            if need := self.measuring.lack_of(metric):
                raise InputError(f"{metric} needs {NEEDS[need]}. Choose another.", key=key)
        self._recorded = inputs.dataset.covariates if inputs.dataset else None
        made_up, preview = scenario.students.made_up, self.replications[0].preview
        for column in scenario.groups:
            group_column(
                getattr(preview, "covariates", None) if made_up else self._recorded, column
            )
        self._broken_down: list[Metric] = []
        self._banks: dict[str, Bank] = {}

    def fits(self) -> dict[Hashable, Fit]:
        diagnoser = self.scenario.diagnoser
        return {key: fit for one in self.replications for key, fit in one.fits(diagnoser).items()}

    def tasks(self, models: Mapping[Hashable, Any]) -> list[Task]:
        fitted = {one: one.fitted(models) for one in self.replications}
        first = self.replications[0]
        self.measuring = self.measuring.on_scale_of(first, fitted[first])
        newcomers = [one.newcomers(its.truth) for one, its in fitted.items()]
        breakdowns = list(breakdowns_of(self.scenario, self.measuring, newcomers, self._recorded))
        self._broken_down = [metric for one in breakdowns for metric in one.metrics]
        self._banks = {
            name if self.scenario.strategies[name].model else "": tracker.bank
            for name, tracker in fitted[first].trackers.items()
            if tracker.offers >= IRT and self.scenario.studies_a_design
        }
        logs = self._logs()
        return [
            task
            for (one, its), population in zip(fitted.items(), newcomers, strict=True)
            for task in self._tasks_of(one, its, population, breakdowns, logs)
        ]

    def _tasks_of(
        self,
        replication: Replication,
        fitted: Fitted,
        newcomers: Population,
        breakdowns: list[Breakdown],
        logs: frozenset[str],
    ) -> Iterator[Task]:
        pilot, draws = replication.pilot(fitted.truth), replication.draws
        releases = [
            prepare_release(
                fitted.trackers[test.name],
                test.strategy,
                draws=draws,
                pilot=pilot,
                length=test.limit,
            )
            for test in self.tests
        ]
        tested = [(newcomers, replication.first_number)] if replication.size else []
        if self.scenario.students.returning:
            tested.append((replication.timed(replication.returners()), 0))
        for order, (population, first_number) in enumerate(tested):
            scoring = Scoring(
                replication.number,
                draws,
                population,
                first_number,
                fitted.diagnoser,
                self.measuring,
                breakdowns,
                # With returning students, every fold tests everyone again.
                replication.number if self.scenario.students.returning else draws.replication,
                self.scenario.time_limit,
            )
            shows_examples = replication.number == 0 and order == 0
            yield from self._cut_up(scoring, releases, logs, shows_examples)

    def _cut_up(
        self, scoring: Scoring, releases: list[Release], logs: frozenset[str], shows_examples: bool
    ) -> Iterator[Task]:
        # A strategy's own needs decide its batches, so adding another changes none of its rows.
        by_sizes: dict[tuple[int, int], list[tuple[Test, Release]]] = defaultdict(list)
        for test, release in zip(self.tests, releases, strict=True):
            by_sizes[self._sizes(test, release, scoring.population)].append((test, release))
        students = scoring.population.students
        for (size, batch), tests in by_sizes.items() if len(students) else ():
            cohorts = np.array_split(students, -(-len(students) // size))
            together = -(-_MIN_STUDENTS_A_TASK // size)
            for start in range(0, len(cohorts), together):
                kept = logs | {"examples"} if shows_examples and start == 0 else logs
                yield Task(scoring, tests, cohorts[start : start + together], batch, kept)

    def tables(self, results: Iterator[Result]) -> Iterator[tuple[str, pd.DataFrame]]:
        whole = Result()
        for number, its in groupby(results, lambda found: found.replication):
            joined = Result(number) if self.scenario.data.calibration else whole
            for found in its:
                joined.add(found)
                for name, logs in found.logs.items():
                    yield name, pd.concat(logs, ignore_index=True)
            if joined is not whole:
                whole.add(joined.among(len(self.replications)))

        tested, distinct = head_count(self.replications)
        repeats = tested / distinct
        if not len(summary := summary_table(whole.tallies, repeats)):
            raise InputError(
                "these students and models give none of them. Add others.", key="metrics"
            )
        self._note(whole)
        yield "metrics", self.measuring.descriptions(self._broken_down)
        yield "summary", self._in_order(summary)
        yield "targets", targets.targets_table(targets.judge_summary(summary, self.scenario))
        yield "differences", differences_table(whole.tallies, repeats)
        yield "gains", gains_table(whole.tallies, whole.untested)
        if not self.scenario.students.made_up:
            yield "replay", replay_table(self.replications[0])
        yield "savings", savings_table(whole.tallies, ["log_loss", "rmse"], whole.asked)
        for name, tallies in whole.broken_down.items():
            yield name, summary_table(tallies, repeats, [*Row._fields, *COLUMNS[name]])
        yield "constraints", constraints_table(whole.constraints, repeats)
        yield from (("exposure", one) for one in exposure_tables(whole.exposure, self.bank.items))
        yield from (("information", information_table(*one)) for one in self._banks.items())
        timings = frame(whole.timings, TIMINGS).groupby(TIMINGS[:3], sort=False).sum()
        yield "timings", timings.reset_index()

    def _lacks(self) -> Iterator[str]:
        yield "everyone"
        if not self.scenario.students.made_up:
            yield "retest"
        if not any(one.has_constraints for one in self._checked):
            yield "constraints"

    def _logs(self) -> frozenset[str]:
        students = head_count(self.replications)[0]
        rows: dict[Detail, int] = {
            "answers": students * sum(one.length for one in self._checked),
            "sessions": students * len(self.tests) * (1 + self.bank.dimensions // _CONCEPTS_A_ROW),
        }
        self.scenario.note_unkept(rows)
        return self.scenario.kept(rows)

    def _sizes(self, test: Test, release: Release, population: Population) -> tuple[int, int]:
        """How many students are tested at once, and how many of them are scored at once.

        Large cohorts share the most work, unless they hold a value for each student and item.
        """
        measuring, offers = self.measuring, release.tracker.offers
        predicts = measuring.needs("predictions") or any(m.own for m in measuring.metrics.values())
        by_item = (
            not getattr(population, "answers_any_item", False)
            or (predicts and self.scenario.held_out is not None)
            or (predicts and self.scenario.diagnoser is not None)
            or measuring.needs("all_answers")
            or not offers >= IRT
        )
        size = min(cohort_size(self.bank, by_item), max(_MAX_CELLS_A_COHORT // width(release), 16))
        if not by_item and len(test.scored_at) >= max(release.length / 2, _MANY_LENGTHS):
            # Stepping every posterior a second time would cost more than smaller cohorts do.
            size = min(
                size, _BATCH_IN_CACHE, max(max_remembered(test, release), _MIN_STUDENTS_A_TASK)
            )
        return size, size if by_item else _BATCH_IN_CACHE

    def _note(self, whole: Result) -> None:
        scenario, cut = self.scenario, self.measuring.cut
        if scenario.decides and cut in scenario.grid and self.measuring.needs("cut"):
            note(
                f"One student in {len(scenario.grid)} is exactly at the cut of {cut:g}, where any "
                "test is a coin toss. They count as students who should pass, which raises the "
                "false fails."
            )
        for name in dict.fromkeys(name for name, _ in whole.constraints):
            late = [
                one.mean for row, one in whole.tallies.items() if row[::2] == (name, "out_of_time")
            ]
            if any(late) and any(one.has_constraints for one in self._checked_as(name)):
                note(
                    f"{max(late):.1%} of the tests of {name} run out of time, and may lack what "
                    "its constraints ask for. `constraints.csv` audits them as they would have "
                    "gone on, and the metric `constraints_met` as they stand."
                )
        scored = {row.name for row in whole.tallies if row.metric == "rmse"}
        if scored and (others := [name for name in scenario.strategies if name not in scored]):
            note(f"No RMSE is given for {listing(others)}, whose model has no ability scale.")

    def _checked_as(self, name: str) -> list[StrategyCheck]:
        return [
            one for test, one in zip(self.tests, self._checked, strict=True) if test.name == name
        ]

    def _in_order(self, summary: pd.DataFrame) -> pd.DataFrame:
        places = {name: place for place, name in enumerate(self.scenario.strategies)}
        order = np.lexsort((summary["k"].fillna(2**62).astype(int), summary["name"].map(places)))
        return summary.iloc[order]
