"""Fitting the models of a diagnosis study, and joining what its replications found."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from cat_sim.data.dataset import Dataset
from cat_sim.data.options import Options
from cat_sim.data.populations import ReplayedStudents
from cat_sim.data.source import Material
from cat_sim.data.splits import hidden_count
from cat_sim.draws import Draws
from cat_sim.errors import InputError
from cat_sim.metrics.tally import Tally
from cat_sim.models.encoded import TransductiveModel
from cat_sim.protocols import Diagnoser, Model
from cat_sim.studies.diagnosis.part import AmongKnown, Findings, Part
from cat_sim.studies.diagnosis.scenario import DiagnosisScenario, retrained_label
from cat_sim.studies.populations import Synthetic
from cat_sim.studies.scenario import DiagnoserModel, Scenario
from cat_sim.studies.setting import Setting, check_model, head_count, outline, settings_of
from cat_sim.studies.study import Fit
from cat_sim.studies.tables import Row, add_tallies, differences_table, frame, summary_table

_MOST_SYNTHETIC_ANSWERS = 20_000_000


class ForKnownStudents(Options):
    """A model that keeps what it learns about each training student."""

    model: DiagnoserModel

    def fit(self, data: Dataset, draws: Draws) -> Diagnoser:
        assert isinstance(self.model, TransductiveModel)
        return self.model.fit_known(data, draws)


class DiagnosisStudy:
    schema: ClassVar[type[Scenario]] = DiagnosisScenario

    def __init__(self, scenario: DiagnosisScenario, material: Material) -> None:
        self.scenario, self.material = scenario, material
        self.synthetic = isinstance(scenario.students, Synthetic)
        self.qmatrix = outline(material).qmatrix
        for label, model in scenario.diagnosers.items():
            check_model(f"diagnosers.{label}", model, material)
        self.rivals: dict[str, tuple[Model, bool]] = {}
        """Label -> the model, and whether it trains on the tested students."""
        for label, model in scenario.diagnosers.items():
            self.rivals[label] = model, scenario.setting == "transductive"
            if label in scenario.retrained:
                self.rivals[retrained_label(label)] = model, True
        self.settings = self._settings()
        self._check_size()

    def fits(self) -> dict[Hashable, Fit]:
        fits: dict[Hashable, Fit] = {}
        for number, setting in enumerate(self.settings):
            if self.synthetic:
                fits[number] = setting.fit("model", self.scenario.model)
            for label, (model, knows) in self.rivals.items():
                fits[label, number] = (_fit_on_all if knows else Setting.fit)(setting, label, model)
        return fits

    def parts(self, models: Mapping[Hashable, Any]) -> list[Part]:
        parts = []
        for number, setting in enumerate(self.settings):
            population = (
                setting.newcomers(models[number])
                if self.synthetic
                else ReplayedStudents.of(setting.data, setting.split)
            )
            diagnosers = {label: models[label, number] for label in self.rivals}
            for label in (label for label, (_, knows) in self.rivals.items() if knows):
                everyone = _all_shown(setting).answers
                diagnosers[label] = AmongKnown(diagnosers[label], everyone, population.students)
            part = Part(
                diagnosers,
                population,
                self.qmatrix,
                setting.draws,
                self.scenario.wanted_metrics,
                lengths=sorted(set(self.scenario.k)),
                first_number=number * setting.size if self.synthetic else 0,
            )
            parts.append(part)
        return parts

    def tables(self, results: Iterator[Findings]) -> Iterator[tuple[str, pd.DataFrame]]:
        tallies: dict[Row, Tally] = {}
        timings, mastery = [], []
        for found in results:
            add_tallies(tallies, found.tallies)
            timings += found.timings
            mastery += found.mastery
        tested, distinct = head_count(self.settings)
        repeats = tested / distinct
        yield "summary", summary_table(tallies, repeats)
        yield "differences", differences_table(tallies, repeats)
        yield (
            "mastery",
            frame(mastery, ["name", "student", "concept", "mastery", "answered", "right"]),
        )
        yield "timings", frame(timings, ["name", "replication", "stage", "seconds"])

    def _settings(self) -> list[Setting]:
        scenario, data = self.scenario, self.material.dataset
        if scenario.setting == "inductive":
            return settings_of(scenario, self.material)
        assert data is not None, "the scenario refuses a bank in the transductive setting"
        everyone = np.ones(len(data.students), bool)
        return [
            Setting(scenario, self.material, Draws(scenario.seed, replication), everyone)
            for replication in range(scenario.replications)
        ]

    def _check_size(self) -> None:
        held_out, items = self.scenario.held_out, len(self.qmatrix.items)
        if self.synthetic and self.settings[0].size * items > _MOST_SYNTHETIC_ANSWERS:
            raise InputError(
                f"population.students: each answers all {items:,} items, and a diagnosis study "
                f"holds them at once. Use at most {_MOST_SYNTHETIC_ANSWERS // items:,} students, "
                "and more replications."
            )
        counts = np.array([items]) if self.synthetic else self.settings[0].data.answers.counts
        if held_out and hidden_count(counts, held_out).max() < 1:
            raise InputError(f"held_out: {held_out:g} leaves nobody an answer to score. Raise it.")


def _all_shown(setting: Setting) -> Dataset:
    return setting.data.where(~setting.split.held_out)


def _fit_on_all(setting: Setting, label: str, model: Model) -> Fit:
    if isinstance(model, TransductiveModel):
        model = ForKnownStudents(model=model)
    return Fit(label, model, _all_shown(setting), setting.draws)
