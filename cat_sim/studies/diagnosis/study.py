"""Fitting the models of a diagnosis study, and joining what its replications found."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.config.diagnosis import DiagnosisScenario, retrained_label
from cat_sim.config.scenario import DiagnoserModel
from cat_sim.data.dataset import Dataset
from cat_sim.data.options import Options
from cat_sim.data.source import Inputs
from cat_sim.data.splits import held_out_count
from cat_sim.draws import Draws
from cat_sim.errors import InputError
from cat_sim.metrics.tally import Tally
from cat_sim.models.neural.fitted import TransductiveModel
from cat_sim.protocols import Diagnoser, Model
from cat_sim.studies.diagnosis.task import AmongKnown, Result, Task
from cat_sim.studies.metric_set import MetricSet
from cat_sim.studies.model_checks import check_model, outline
from cat_sim.studies.replication import (
    Replication,
    head_count,
    replications_of,
)
from cat_sim.studies.study import Fit
from cat_sim.studies.tables import (
    Row,
    add_tallies,
    as_replication,
    differences_table,
    frame,
    summary_table,
)

_MAX_SYNTHETIC_ANSWERS = 20_000_000


class ForKnownStudents(Options):
    """A model that keeps what it learns about each training student."""

    model: DiagnoserModel

    def fit(self, data: Dataset, draws: Draws) -> Diagnoser:
        assert isinstance(self.model, TransductiveModel)
        return self.model.fit_known(data, draws)


class DiagnosisStudy:
    def __init__(self, scenario: DiagnosisScenario, inputs: Inputs) -> None:
        self.scenario, self.inputs = scenario, inputs
        self.synthetic = scenario.students.made_up
        self.qmatrix = outline(inputs).pool
        for label, model in scenario.diagnosers.items():
            check_model(f"diagnosers.{label}", model, inputs)
        self.rivals: dict[str, tuple[Model, bool]] = {}
        """Label -> the model, and whether it trains on the tested students."""
        for label, model in scenario.diagnosers.items():
            self.rivals[label] = model, scenario.setting == "transductive"
            if label in scenario.retrained:
                self.rivals[retrained_label(label)] = model, True
        self.replications = self._replications()
        self.measuring = MetricSet.of(
            self.replications[0], ("all_answers", "constraints", "retest")
        )
        self._check_size()

    def fits(self) -> dict[Hashable, Fit]:
        fits: dict[Hashable, Fit] = {}
        for one in self.replications:
            fits |= one.fits()
            for label, (model, knows) in self.rivals.items():
                fit = _fit_on_all(one, label, model) if knows else one.fit(label, model)
                fits["rival", label, one.number] = fit
        return fits

    def tasks(self, models: Mapping[Hashable, Any]) -> list[Task]:
        tasks, lengths = [], sorted(set(self.scenario.k))
        for one in self.replications:
            population = one.newcomers(one.fitted(models).truth)
            diagnosers = {label: models["rival", label, one.number] for label in self.rivals}
            for label, (_, knows) in self.rivals.items():
                # Only a tracker predicts partial credit, and it keeps nothing about a student.
                if knows and not self.qmatrix.polytomous:
                    everyone = _all_shown(one).answers
                    diagnosers[label] = AmongKnown(diagnosers[label], everyone, population.students)
            tasks.append(
                Task(diagnosers, population, self.measuring, one.draws, lengths, one.first_number)
            )
        return tasks

    def tables(self, results: Iterator[Result]) -> Iterator[tuple[str, pd.DataFrame]]:
        tallies: dict[Row, Tally] = {}
        timings, mastery = [], []
        for number, found in enumerate(results):
            if self.scenario.data.calibration:
                found.tallies = as_replication(found.tallies, number, len(self.replications))
            add_tallies(tallies, found.tallies)
            timings += found.timings
            mastery += found.mastery
        tested, distinct = head_count(self.replications)
        repeats = tested / distinct
        yield "metrics", self.measuring.descriptions()
        yield "summary", summary_table(tallies, repeats)
        yield "differences", differences_table(tallies, repeats)
        yield (
            "mastery",
            frame(mastery, ["name", "student", "concept", "mastery", "answered", "right"]),
        )
        yield "timings", frame(timings, ["name", "replication", "stage", "seconds"])

    def _replications(self) -> list[Replication]:
        scenario, data = self.scenario, self.inputs.dataset
        if scenario.setting == "inductive":
            return replications_of(scenario, self.inputs)
        assert data is not None, "the scenario refuses a bank in the transductive setting"
        everyone = np.ones(len(data.students), bool)
        return [
            Replication(scenario, self.inputs, Draws(scenario.seed, number), everyone, number)
            for number in range(scenario.replications)
        ]

    def _check_size(self) -> None:
        scenario = self.scenario
        held_out = scenario.held_out if self.synthetic else scenario.recorded_held_out
        items = len(self.qmatrix.items)
        if self.synthetic and self.replications[0].size * items > _MAX_SYNTHETIC_ANSWERS:
            raise InputError(
                f"each answers all {items:,} items, and a diagnosis study "
                f"holds them at once. Use at most {_MAX_SYNTHETIC_ANSWERS // items:,} students, "
                "and more replications.",
                key="population.students",
            )
        counts = np.array([items]) if self.synthetic else self.replications[0].data.answers.counts
        if held_out and held_out_count(counts, held_out).max() < 1:
            raise InputError(
                f"{held_out:g} leaves nobody an answer to score. Raise it.", key="held_out"
            )


def _all_shown(replication: Replication) -> Dataset:
    return replication.data.where(~replication.split.held_out)


def _fit_on_all(replication: Replication, label: str, model: Model) -> Fit:
    if isinstance(model, TransductiveModel):
        model = ForKnownStudents(model=model)
    return Fit(label, model, _all_shown(replication), replication.draws)
