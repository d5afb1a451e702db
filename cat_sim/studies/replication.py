"""One replication of a scenario: who trains the models, and who is tested."""

import copy
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import joblib
import numpy as np

from cat_sim.arrays import Floats, Mask
from cat_sim.behaviors import BehavingStudents, needs_time
from cat_sim.config.scenario import Scenario
from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.pilot import on_scale_of
from cat_sim.data.populations import ReplayedStudents, SyntheticStudents
from cat_sim.data.source import Inputs
from cat_sim.data.splits import (
    Split,
    random_new_students,
    stratified_folds,
    stratified_new_students,
)
from cat_sim.draws import Draws
from cat_sim.engine.design import listed_items
from cat_sim.errors import InputError
from cat_sim.models import GDM
from cat_sim.models.gdm import FittedGDM
from cat_sim.plugins import dump_component, state_digest
from cat_sim.protocols import Cohort, Diagnoser, Model, Population
from cat_sim.serving.workload.think_times import ThinkTimeModel
from cat_sim.tracking import IRT, Tracker, as_tracker


@dataclass(frozen=True, eq=False)
class Fit:
    """One model to fit. The runner does equal fits once, across all the cells of a sweep."""

    name: str
    """What timings.csv calls it."""
    model: Model
    source: Dataset | Bank
    """The training data, or a bank of known parameters."""
    draws: Draws

    def __call__(self) -> Diagnoser:
        if isinstance(self.source, Dataset):
            # On a copy, since a user's `fit` may change its model and return that.
            return copy.deepcopy(self.model).fit(self.source, self.draws)
        if hasattr(self.model, "using"):
            return copy.deepcopy(self.model).using(self.source)
        return self.model.fit(Dataset.unanswered(self.source.pool), self.draws)

    @cached_property
    def key(self) -> str:
        """A digest that equal fits share.

        A model may name under `USE_ONLY` the options that do not bear on its fit. It then promises
        to fit without randomness, so neither those options nor the draws count.
        """
        options = dump_component("diagnoser", self.model)
        if hasattr(self.model, "USE_ONLY"):
            options = {key: one for key, one in options.items() if key not in self.model.USE_ONLY}
        else:
            options |= {"draws": self.draws, "state": state_digest(self.model)}
        return joblib.hash((repr(options), _content(self.source)))

    def adapt(self, fitted: Diagnoser) -> Diagnoser:
        """Make this fit's model from the result of a fit with the same key."""
        return self.model.adapted(fitted) if hasattr(self.model, "adapted") else fitted


class FittedModels(NamedTuple):
    """The models of one replication."""

    trackers: dict[str, Tracker]
    """The tracker of each strategy."""
    diagnoser: Diagnoser | None
    truth: Tracker | None
    """The model that made-up students follow, where the data have no generating bank."""


@dataclass(frozen=True, eq=False)
class Replication:
    """One replication, or one fold of it. Its splits are drawn when they are first needed."""

    scenario: Scenario
    inputs: Inputs
    draws: Draws
    new: Mask
    """Which students of the data the models never see."""
    number: int = 0
    """Its place among the study's replications and folds."""
    made_up: int = 0
    """How many students are made up, in place of the data's new ones."""
    thinking: ThinkTimeModel | None = None
    """How long students think, where that bears on their tests or on a cold start's results."""

    @cached_property
    def data(self) -> Dataset:
        if self.scenario.data.calibration and self.number:
            return self.scenario.data.pilot(self._true_bank(None), self.draws)
        assert self.inputs.dataset is not None, "only a known bank comes without answers"
        return self.inputs.dataset

    @cached_property
    def split(self) -> Split:
        scenario, students = self.scenario, self.scenario.students
        past = students.past if students.returning else None if scenario.whole_records else 1.0
        in_order = scenario.trains_on_scored and scenario.whole_records
        return self._split(self.new, past, self.data.order if in_order else None)

    @cached_property
    def listed(self) -> Mask | None:
        """The items that some strategy lists, if any. They are never held out."""
        listed = listed_items(self.scenario.strategies_by_key().values(), outline(self.inputs).pool)
        return listed if listed.any() else None

    @property
    def size(self) -> int:
        """How many new students are tested."""
        return self.made_up or int(self.new.sum())

    @property
    def first_number(self) -> int:
        """What is added to the new students' numbers, where each replication has other people."""
        return self.number * self.made_up if self.scenario.students.differ_by_replication else 0

    @cached_property
    def preview(self) -> Cohort:
        """A student or two, who show before any fitting what is known of all the students."""
        if not self.made_up:
            return ReplayedStudents.of(self.data).cohort(np.arange(1))
        return preview_students(self.scenario, self.inputs).cohort(np.arange(min(2, self.made_up)))

    def fit(self, name: str, model: Model) -> Fit:
        return Fit(name, model, self.inputs.bank or self._training_data, self.draws)

    def fits(self, diagnoser: Model | None = None) -> dict[Hashable, Fit]:
        """List the trackers of all strategies, the truth if it must be fitted, and `diagnoser`."""
        models = self.scenario.trackers | self._truth_models
        models |= {"diagnoser": diagnoser} if diagnoser else {}
        return {(key, self.number): self.fit(key, model) for key, model in models.items()}

    def fitted(self, models: Mapping[Hashable, Any]) -> FittedModels:
        """Pick this replication's models out of the results of `fits`."""
        keys = self.scenario.trackers | self._truth_models
        trackers = {key: self.tracker(models[key, self.number]) for key in keys}
        truths = (trackers[key] for key in self._truth_models if trackers[key].offers >= IRT)
        return FittedModels(
            {name: trackers[key] for name, key in self.scenario.tracker_keys.items()},
            models.get(("diagnoser", self.number)),
            next(truths, None),
        )

    def tracker(self, fitted: Any) -> Tracker:
        """Make a fitted model a tracker. One that a pilot calibrated gets the true bank's scale."""
        if self.scenario.data.calibration and isinstance(fitted, FittedGDM):
            return replace(fitted, bank=on_scale_of(fitted.bank, self._true_bank(None)))
        return as_tracker(fitted)

    def new_students(self, truth: Tracker | None) -> Population:
        """Return the tested students whom no model has seen."""
        options: Any = self.scenario.students
        if not options.made_up:
            return self.with_times(ReplayedStudents.of(self.data, self.split))
        bank = self._true_bank(truth)
        students = self._keep_listed(options.draw(bank, self.draws, self.scenario.held_out))
        return self.with_times(self.with_behaviors(students, bank, self.draws))

    def returning_students(self) -> ReplayedStudents:
        """Return the known students who have a past to come back with."""
        has_past = self.data.answers.sums(self.split.past) > 0
        everyone = ReplayedStudents.of(self.data, self.split)
        return replace(everyone, students=np.flatnonzero(has_past))

    def pilot(self, truth: Tracker | None) -> Population:
        """Return students like the new ones, on whom an exposure table is set."""
        if self.made_up:
            bank = self._true_bank(truth)
            return self.with_behaviors(self._other_students(bank), bank, self.draws.aside("pilot"))
        if self.new.all():
            return self.new_students(truth)
        return ReplayedStudents.of(self.data, self._split(~self.new))

    def with_behaviors(self, students: Population, bank: Bank, draws: Draws) -> Population:
        """Give the scenario's behaviours to made-up students of this bank."""
        if not (behaviors := self.scenario.students.behaviors):
            return students
        thinking = self.thinking if needs_time(behaviors) else None
        behaving = BehavingStudents(students, bank, draws, thinking, behaviors)
        if not any(getattr(one, "sources", None) for one in behaviors):
            return behaving
        others, their_draws = self._other_students(bank), self.draws.aside("earlier students")
        return replace(behaving, earlier=replace(behaving, inner=others, draws=their_draws))

    def with_times(self, students: Population) -> Population:
        """Give students think times, if the results tell of them."""
        if not self.scenario.reports_time or self.thinking is None:
            return students
        return BehavingStudents.timed(students, outline(self.inputs), self.draws, self.thinking)

    def _split(self, new: Mask, past: float | None = None, order: Floats | None = None) -> Split:
        held_out = self.scenario.recorded_held_out
        return Split.draw(self.data.answers, new, held_out, self.draws, past, order, self.listed)

    def _other_students(self, bank: Bank) -> Population:
        options: Any = self.scenario.students
        return self._keep_listed(options.pilot(bank, self.draws, self.scenario.held_out))

    def _keep_listed(self, students: Population) -> Population:
        """Keep the listed items out of those that synthetic students hold out."""
        if isinstance(students, SyntheticStudents) and students.held_out:
            return replace(students, listed=self.listed)
        return students

    @property
    def _truth_models(self) -> dict[str, Model]:
        """The models that made-up students may follow: the scenario's, and else a GDM.

        It is never a strategy's own model, so that all strategies meet the same students.
        """
        if not self.made_up or self.inputs.generating is not None:
            return {}
        model = self.scenario.model
        is_irt = "irt" in getattr(model, "offers", ())
        return {"model": model} if is_irt else {"model": model, "truth": GDM()}

    def _true_bank(self, truth: Tracker | None) -> Bank:
        if self.inputs.generating is not None:
            return self.inputs.generating
        assert truth is not None
        return truth.bank

    @cached_property
    def _training_data(self) -> Dataset:
        return self.data if self.scenario.data.calibration else self.split.training(self.data)


def make_replications(scenario: Scenario, inputs: Inputs, made_up: int) -> list[Replication]:
    """Make each replication, or each fold of each."""
    replications, thinking = list[Replication](), None
    if scenario.reports_time or needs_time(scenario.students.behaviors):
        thinking = think_time_model(scenario, inputs)
    for repeat in range(scenario.replications):
        draws = Draws(scenario.seed, repeat)
        for new in _choose_new_students(scenario, inputs, draws):
            number = len(replications)
            replications.append(
                Replication(scenario, inputs, draws, new, number, made_up, thinking)
            )
    return replications


def outline(inputs: Inputs) -> Bank:
    """Return a bank with the items and concepts, for whatever must come before any fitting."""
    if inputs.bank is not None:
        return inputs.bank
    assert inputs.dataset is not None
    return Bank.from_pool(inputs.dataset.pool)


def preview_students(scenario: Scenario, inputs: Inputs) -> Population:
    """Draw the scenario's made-up students on the outline of the bank."""
    options: Any = scenario.students
    return options.draw(outline(inputs), Draws(scenario.seed), scenario.held_out)


def think_time_model(scenario: Scenario, inputs: Inputs) -> ThinkTimeModel:
    written, items = getattr(scenario, "think_time", None), len(outline(inputs))
    return ThinkTimeModel.of(written, items, inputs.dataset, Draws(scenario.seed))


def _choose_new_students(scenario: Scenario, inputs: Inputs, draws: Draws) -> list[Mask]:
    """Return the students whom the models never see: one set, or one for each fold."""
    data = inputs.dataset
    students = 0 if data is None else len(data.students)
    if data is None or inputs.bank is not None:
        return [np.ones(students, bool)]
    if scenario.data.calibration:
        return [np.zeros(students, bool)]
    if folds := getattr(scenario, "folds", None):
        if folds > students:
            problem = f"{students} students cannot fill {folds}. Use fewer folds."
            raise InputError(problem, key="folds")
        fold = stratified_folds(data.answers, folds, draws)
        return [fold == number for number in range(folds)]
    if scenario.stratify:
        new = stratified_new_students(data.answers, scenario.p_n, draws)
    else:
        new = random_new_students(students, scenario.p_n, draws)
    problem = f"{scenario.p_n:g} leaves none of the {students} students"
    if new.all():
        raise InputError(f"{problem} to train on. Lower it.", key="p_n")
    if not (new.any() or scenario.students.returning or scenario.students.made_up):
        raise InputError(f"{problem} to test. Raise it.", key="p_n")
    return [new]


def _content(value: Any) -> Any:
    """List every field at any depth, without what is cached, in a form that is quick to hash."""
    if is_dataclass(value):
        return [_content(getattr(value, field.name)) for field in fields(value)]
    is_text = isinstance(value, np.ndarray) and value.dtype == object
    return repr(value.tolist()) if is_text else value
