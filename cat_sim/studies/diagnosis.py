"""The diagnosis study: models are compared on logged answers, with no test to steer."""

import time
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Ints
from cat_sim.config.diagnosis import DiagnosisScenario, retrained_label
from cat_sim.config.scenario import DiagnoserModel
from cat_sim.data.answers import Answers
from cat_sim.data.dataset import Dataset
from cat_sim.data.options import Options
from cat_sim.data.source import Inputs
from cat_sim.data.splits import held_out_count
from cat_sim.draws import Draws
from cat_sim.errors import InputError
from cat_sim.metrics.tested import Tested
from cat_sim.models.neural.fitted import TransductiveModel
from cat_sim.protocols import Diagnoser, Model, Population
from cat_sim.studies.metric_set import MetricSet
from cat_sim.studies.preflight import check_model
from cat_sim.studies.replication import Fit, Replication
from cat_sim.studies.study import Study, TaskResult
from cat_sim.studies.tables import TIMINGS, NamedTable, Row, differences_table, frame, summary_table

_MAX_SYNTHETIC_ANSWERS = 20_000_000
_EXAMPLE_QUANTILES = (0.5, 0.15, 0.85)
"""A middling, a weak and a strong student, by their share of right answers."""


class DiagnosisStudy(Study[DiagnosisScenario]):
    def __init__(self, scenario: DiagnosisScenario, inputs: Inputs) -> None:
        self.models: dict[str, tuple[Model, bool]] = {}
        """Each label's model, and whether it trains on the tested students."""
        for label, model in scenario.diagnosers.items():
            check_model(f"diagnosers.{label}", model, inputs)
            self.models[label] = model, scenario.setting == "transductive"
            if label in scenario.retrained:
                self.models[retrained_label(label)] = model, True
        super().__init__(scenario, inputs)
        first = self.replications[0]
        self.metric_set = MetricSet.of(first, lacks=("all_answers", "constraints", "retest"))
        self._check_size(first)

    def fits(self) -> dict[Hashable, Fit]:
        fits: dict[Hashable, Fit] = {}
        for one in self.replications:
            fits |= one.fits()
            for label, (model, sees_tested) in self.models.items():
                fit = _fit_on_everyone(one, label, model) if sees_tested else one.fit(label, model)
                fits["diagnosers", label, one.number] = fit
        return fits

    def tasks(self, models: Mapping[Hashable, Any]) -> list["DiagnosisTask"]:
        tasks, lengths = [], sorted(set(self.scenario.k))
        for one in self.replications:
            population, diagnosers = one.new_students(one.fitted(models).truth), {}
            for label, (_, sees_tested) in self.models.items():
                diagnoser = models["diagnosers", label, one.number]
                # Only a tracker predicts partial credit, and it keeps nothing about a student.
                if sees_tested and not self.bank.polytomous:
                    everyone = _visible_data(one).answers
                    diagnoser = _AmongTrained(diagnoser, everyone, population.students)
                diagnosers[label] = diagnoser
            given = diagnosers, population, self.metric_set, one.draws, lengths, one.first_number
            tasks.append(DiagnosisTask(*given))
        return tasks

    def tables(self, results: Iterator[TaskResult]) -> Iterator[NamedTable]:
        total = yield from self._add_up(results, bool(self.scenario.data.calibration))
        tested, distinct = self._head_count()
        yield "metrics", self.metric_set.descriptions()
        yield "summary", summary_table(total.tallies["summary"], tested / distinct)
        yield "differences", differences_table(total.tallies["summary"], tested / distinct)
        yield "timings", frame(total.timings, TIMINGS)

    def _make_replications(self) -> list[Replication]:
        scenario, data = self.scenario, self.inputs.dataset
        if scenario.setting == "inductive":
            return super()._make_replications()
        assert data is not None, "the scenario refuses a bank in the transductive setting"
        everyone = np.ones(len(data.students), bool)
        return [
            Replication(scenario, self.inputs, Draws(scenario.seed, number), everyone, number)
            for number in range(scenario.replications)
        ]

    def _check_size(self, first: Replication) -> None:
        items = len(self.bank)
        if first.made_up * items > _MAX_SYNTHETIC_ANSWERS:
            raise InputError(
                f"each answers all {items:,} items, and a diagnosis study holds them at once. "
                f"Use at most {_MAX_SYNTHETIC_ANSWERS // items:,} students, and more replications.",
                key="population.students",
            )
        held_out = self.scenario.held_out if first.made_up else self.scenario.recorded_held_out
        counts = np.array([items]) if first.made_up else first.data.answers.counts
        if held_out and held_out_count(counts, held_out).max() < 1:
            problem = f"{held_out:g} leaves nobody an answer to score. Raise it."
            raise InputError(problem, key="held_out")


@dataclass(frozen=True, eq=False)
class DiagnosisTask:
    """One replication, in which every model meets the same students and answers."""

    diagnosers: Mapping[str, Diagnoser]
    population: Population
    metric_set: MetricSet
    draws: Draws
    lengths: Sequence[int]
    first_number: int

    def __call__(self) -> TaskResult:
        result, students = TaskResult(self.draws.replication), self.population.students
        cohort, metrics = self.population.cohort(students), [*self.metric_set.metrics.values()]
        visible, summary = cohort.visible(), result.tallies["summary"]
        scorer = self.metric_set.scorer(cohort, students + self.first_number, None, None)
        at_each_k = [one for one in metrics if "everyone" not in one.needs]
        order = self._answer_order(visible) if self.lengths else np.zeros(0)
        for name, diagnoser in self.diagnosers.items():
            scorer = scorer.with_diagnoser(diagnoser)
            # A first call may compile a kernel or build a table, which must not be timed.
            diagnoser.mastery(visible.take(slice(1)))
            tested, started = Tested(scorer, visible), time.perf_counter()
            mastery, seconds = tested.mastery, time.perf_counter() - started
            result.timings.append((name, result.replication, "diagnosis", seconds))
            summary |= {Row(name, None, key): one for key, one in tested.tallies(metrics).items()}
            for k in () if isinstance(diagnoser, _AmongTrained) else self.lengths:
                tallies = Tested(scorer, visible.where(order < k)).tallies(at_each_k)
                summary |= {Row(name, k, key): one for key, one in tallies.items()}
            if result.replication == 0:
                result.logs["mastery"].append(self._examples(name, visible, mastery))
        return result

    def _answer_order(self, visible: Answers) -> Ints:
        """Rank each student's answers at random, so that a shorter test is part of a longer one."""
        draws = self.draws.of("answers seen", self.population.students[visible.student])
        return visible.ranks(draws.at(visible.item))

    def _examples(self, name: str, visible: Answers, mastery: Floats) -> pd.DataFrame:
        """Show three students' mastery of each concept, beside their counts of answers."""
        pool, rows = self.metric_set.bank.pool, []
        order = np.argsort(visible.sums(visible.correct) / visible.counts.clip(1), kind="stable")
        for row in dict.fromkeys(order[int(share * len(order))] for share in _EXAMPLE_QUANTILES):
            own = visible.take(np.array([row]))
            needs, right = pool.needs[own.item], own.correct == pool.top_scores[own.item]
            [student] = self.population.ids(self.population.students[[row]])
            columns = pool.concepts, mastery[row], needs.sum(axis=0), needs[right].sum(axis=0)
            rows += [(name, student, *values) for values in zip(*columns, strict=True)]
        return frame(rows, ["name", "student", "concept", "mastery", "answered", "right"])


class _KeepingStudents(Options):
    """A transductive model, fitted so that it keeps what it learns about each training student."""

    model: DiagnoserModel

    def fit(self, data: Dataset, draws: Draws) -> Diagnoser:
        assert isinstance(self.model, TransductiveModel)
        return self.model.fit_known(data, draws)


@dataclass(frozen=True, eq=False)
class _AmongTrained:
    """A fit that diagnoses all its training students at once, narrowed to the tested `rows`."""

    model: Diagnoser
    everyone: Answers
    rows: Ints

    def mastery(self, answers: Answers) -> Floats:
        return self.model.mastery(self.everyone)[self.rows]

    def predict(self, answers: Answers, wanted: Answers) -> Floats:
        counts = np.zeros(len(self.everyone), int)
        counts[self.rows] = wanted.counts
        among_everyone = Answers.from_counts(counts, wanted.item, wanted.correct)
        return self.model.predict(self.everyone, among_everyone)


def _visible_data(replication: Replication) -> Dataset:
    return replication.data.where(~replication.split.held_out)


def _fit_on_everyone(replication: Replication, label: str, model: Model) -> Fit:
    if isinstance(model, TransductiveModel):
        model = _KeepingStudents(model=model)
    return Fit(label, model, _visible_data(replication), replication.draws)
