"""Cutting a study of new items into tasks, and joining what they found."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from cat_sim.config.new_items import NewItemsScenario
from cat_sim.data.bank import Bank
from cat_sim.data.source import Inputs
from cat_sim.engine import Release, prepare_release
from cat_sim.errors import InputError, listing, note
from cat_sim.metrics.metric import describe_metrics
from cat_sim.metrics.new_items import NEW_ITEM_METRICS, PARAMETER_METRICS, PREDICTION_METRICS
from cat_sim.metrics.tally import Tally, TallyStack
from cat_sim.models import GDM
from cat_sim.studies.new_items.pretest import PretestStudents
from cat_sim.studies.new_items.task import Learner, NewItemsTask
from cat_sim.studies.preflight import check_design
from cat_sim.studies.replication import Fit, Replication, outline
from cat_sim.studies.study import Study, TaskResult
from cat_sim.studies.tables import (
    INTERVAL,
    TIMINGS,
    NamedTable,
    Row,
    constraints_table,
    differences_table,
    frame,
    summary_table,
)


class NewItemsStudy(Study[NewItemsScenario]):
    def __init__(self, scenario: NewItemsScenario, inputs: Inputs) -> None:
        super().__init__(scenario, inputs)
        self.ks, pool = sorted(set(scenario.k)), self.bank.pool
        self.with_all_items = self.replications
        """The replications that have every item. In `replications` the new items are hidden."""
        self.replications = [
            replace(one, inputs=inputs.with_new(scenario.new_item_numbers(pool, one.number)))
            for one in self.with_all_items
        ]
        self.learners = {"diagnoser": self.diagnoser} if self.diagnoser else scenario.trackers
        for key, model in self.learners.items():
            Learner.check(key, model)
        self._log_rows = 0
        for key, strategy in scenario.strategies_by_key().items():
            assert strategy.pretest is not None
            slots = strategy.pretest.slots
            for replication in self.replications:
                length = check_design(replication, key, scenario.with_cut(strategy)).length
                students = self._students(replication, self.bank)
                students.check(self.ks[-1], slots)
                answers = self.ks[-1] * (len(pool) - len(students.pool))
                self._log_rows += answers * (length + slots) // slots

    def fits(self) -> dict[Hashable, Fit]:
        fits = super().fits()
        truth = self.scenario.model if isinstance(self.scenario.model, GDM) else GDM()
        for one in self.with_all_items:
            if one.made_up and one.inputs.generating is None:
                fits["all items", one.number] = one.fit("truth", truth)
        return fits

    def tasks(self, models: Mapping[Hashable, Any]) -> list[NewItemsTask]:
        scenario, metrics, tasks = self.scenario, self.scenario.wanted_metrics, []
        scenario.note_skipped_logs({"answers": self._log_rows})
        logs = "answers" in scenario.kept_logs({"answers": self._log_rows})
        for one in self.replications:
            fitted, truth = one.fitted(models), models.get(("all items", one.number))
            students, pilot = self._students(one, truth and truth.bank), one.pilot(fitted.truth)
            by_learner: dict[str, dict[str, Release]] = defaultdict(dict)
            for name, strategy in scenario.strategies.items():
                key = "diagnoser" if self.diagnoser else scenario.tracker_keys[name]
                by_learner[key][name] = prepare_release(
                    fitted.trackers[name], scenario.with_cut(strategy), draws=one.draws, pilot=pilot
                )
            for key, releases in by_learner.items():
                model = fitted.diagnoser or fitted.trackers[next(iter(releases))]
                item_model, place = scenario.data.item_model, (one.number, len(self.replications))
                learner = Learner(key, self.learners[key], model, students.pool, item_model)
                tasks.append(
                    NewItemsTask(*place, students, learner, releases, self.ks, metrics, logs)
                )
        return tasks

    def tables(self, results: Iterator[TaskResult]) -> Iterator[NamedTable]:
        total = yield from self._add_up(results)
        names, wanted = [*self.scenario.strategies], self.scenario.wanted_metrics
        rows = sorted(total.tallies["summary"], key=lambda row: names.index(row.name))
        tallies = {row: total.tallies["summary"][row] for row in rows}
        self._check_measured({row.metric for row in rows})
        yield "metrics", describe_metrics(NEW_ITEM_METRICS[name] for name in wanted)
        yield "summary", summary_table(tallies)
        yield "differences", differences_table(tallies)
        yield "gaps", _gaps_table(tallies)
        yield "constraints", constraints_table(total.audits)
        yield "timings", frame(total.timings, TIMINGS)

    def _students(self, replication: Replication, fitted: Bank | None) -> PretestStudents:
        """Find its students. Made-up ones follow `fitted`, where there is no generating bank."""
        complete, pool = self.with_all_items[replication.number], outline(replication.inputs).pool
        if complete.made_up and (truth := complete.inputs.generating or fitted) is not None:
            return PretestStudents.draw(complete, pool, truth, self.ks[-1])
        return PretestStudents.replay(complete, pool)

    def _check_measured(self, measured: set[str]) -> None:
        listed = (name for name in self.scenario.metrics or () if name in PARAMETER_METRICS)
        if lacking := [name for name in listed if name not in measured]:
            problem = f"{listing(lacking)} can be had only of a `gdm` whose true items are known."
            if not measured:
                raise InputError(f"{problem} Add log_loss.", key="metrics")
            note(problem)


def _gaps_table(tallies: Mapping[Row, Tally]) -> pd.DataFrame:
    """Subtract from each score at k that of the same items when they are well known."""
    rows = []
    for row, tally in tallies.items():
        if row.k is not None and row.metric in PREDICTION_METRICS:
            well_known = TallyStack.of([tallies[row._replace(k=None)]])
            rows.append((*row, *TallyStack.of([tally]).minus(well_known).ravel()))
    return frame(rows, [*Row._fields, *INTERVAL])
