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
from cat_sim.metrics import describe_metrics
from cat_sim.metrics.new_items import NEW_ITEM_METRICS, PARAMETER_METRICS, PREDICTION_METRICS
from cat_sim.metrics.tally import Stack, Tally
from cat_sim.models import GDM
from cat_sim.studies.model_checks import check_model, outline
from cat_sim.studies.new_items.learning import Learner, check_learner
from cat_sim.studies.new_items.students import Students
from cat_sim.studies.new_items.task import Result, Task
from cat_sim.studies.promises import checked, constraints_table
from cat_sim.studies.replication import Replication, replications_of
from cat_sim.studies.study import Fit
from cat_sim.studies.tables import (
    INTERVAL,
    Row,
    add_tallies,
    differences_table,
    frame,
    summary_table,
)


class NewItemsStudy:
    def __init__(self, scenario: NewItemsScenario, inputs: Inputs) -> None:
        self.scenario, self.ks, items = scenario, sorted(set(scenario.k)), outline(inputs)
        self.whole = replications_of(scenario, inputs)
        self.old = [
            replace(one, inputs=inputs.with_new(scenario.new_in(items.pool, one.number)))
            for one in self.whole
        ]
        """The same replications, whose models know nothing of the new items."""
        check_model("diagnoser", scenario.diagnoser, inputs)
        self.learners = (
            {"diagnoser": scenario.diagnoser} if scenario.diagnoser else scenario.trackers
        )
        for key, model in self.learners.items():
            check_learner(key, model)
        self._rows = 0
        for name, strategy in scenario.strategies.items():
            assert strategy.pretest is not None
            slots = strategy.pretest.slots
            for whole, old in zip(self.whole, self.old, strict=True):
                length = checked(old, f"strategies.{name}", scenario.with_cut(strategy)).length
                students = self._students(whole, old, items)
                students.check(self.ks[-1], slots)
                answers = self.ks[-1] * (len(items) - len(students.pool))
                self._rows += answers * (length + slots) // slots

    def fits(self) -> dict[Hashable, Fit]:
        diagnoser = self.scenario.diagnoser
        fits = {key: fit for one in self.old for key, fit in one.fits(diagnoser).items()}
        truth = self.scenario.model if isinstance(self.scenario.model, GDM) else GDM()
        for one in self.whole:
            if one.made_up and one.inputs.generating is None:
                fits["whole", one.number] = one.fit("truth", truth)
        return fits

    def tasks(self, models: Mapping[Hashable, Any]) -> list[Task]:
        scenario, metrics, tasks = self.scenario, self.scenario.wanted_metrics, []
        scenario.note_unkept({"answers": self._rows})
        logs = "answers" in scenario.kept({"answers": self._rows})
        for whole, old in zip(self.whole, self.old, strict=True):
            fitted, truth = old.fitted(models), models.get(("whole", whole.number))
            students = self._students(whole, old, truth and truth.bank)
            by_learner: dict[str, dict[str, Release]] = defaultdict(dict)
            for name, strategy in scenario.strategies.items():
                key = "diagnoser" if scenario.diagnoser else scenario.tracker_keys[name]
                by_learner[key][name] = prepare_release(
                    fitted.trackers[name],
                    scenario.with_cut(strategy),
                    draws=old.draws,
                    pilot=old.pilot(fitted.truth),
                )
            for key, releases in by_learner.items():
                model = fitted.diagnoser or fitted.trackers[next(iter(releases))]
                item_model = scenario.data.item_model
                learner = Learner(key, self.learners[key], model, students.pool, item_model)
                place = whole.number, len(self.whole)
                tasks.append(Task(*place, students, learner, releases, self.ks, metrics, logs))
        return tasks

    def tables(self, results: Iterator[Result]) -> Iterator[tuple[str, pd.DataFrame]]:
        whole = Result()
        for found in results:
            add_tallies(whole.tallies, found.tallies)
            add_tallies(whole.constraints, found.constraints)
            for name, pieces in found.tables.items():
                yield name, pd.concat(pieces, ignore_index=True)
        names = [*self.scenario.strategies]
        tallies = dict(sorted(whole.tallies.items(), key=lambda pair: names.index(pair[0].name)))
        self._check_metrics({row.metric for row in tallies})
        yield (
            "metrics",
            describe_metrics(NEW_ITEM_METRICS[name] for name in self.scenario.wanted_metrics),
        )
        yield "summary", summary_table(tallies)
        yield "differences", differences_table(tallies)
        yield "gaps", _gaps_table(tallies)
        yield "constraints", constraints_table(whole.constraints)

    def _students(self, whole: Replication, old: Replication, fitted: Bank | None) -> Students:
        """Made-up ones follow the `fitted` bank, where the data have no generating one."""
        pool, truth = outline(old.inputs).pool, whole.inputs.generating or fitted
        if not whole.made_up or truth is None:
            return Students.replayed(whole, pool)
        return Students.drawn(whole, pool, truth, self.ks[-1])

    def _check_metrics(self, measured: set[str]) -> None:
        lacking = [name for name in self.scenario.metrics or () if name not in measured]
        if lacking := [name for name in lacking if name in PARAMETER_METRICS]:
            problem = f"{listing(lacking)} can be had only of a `gdm` whose true items are known."
            if not measured:
                raise InputError(f"{problem} Add log_loss.", key="metrics")
            note(problem)


def _gaps_table(tallies: Mapping[Row, Tally]) -> pd.DataFrame:
    """Each score at k less that of the same items when they are well known."""
    rows = [
        (*row, *Stack.of([tally]).minus(Stack.of([tallies[row._replace(k=None)]])).ravel())
        for row, tally in tallies.items()
        if row.k is not None and row.metric in PREDICTION_METRICS
    ]
    return frame(rows, [*Row._fields, *INTERVAL[:3]])
