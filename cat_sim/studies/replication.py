"""One replication of a scenario: who trains the models, and who is tested."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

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
from cat_sim.engine.respondents import Respondents
from cat_sim.errors import InputError, note
from cat_sim.models import GDM
from cat_sim.models.gdm import FittedGDM
from cat_sim.protocols import Cohort, Diagnoser, Model, Population, Tracker
from cat_sim.serving.workload.think_times import ThinkTimeModel
from cat_sim.studies.model_checks import check_model, outline
from cat_sim.studies.study import Fit
from cat_sim.tracking import IRT, as_tracker


class Fitted(NamedTuple):
    """The models of one replication."""

    trackers: dict[str, Tracker]
    """By strategy."""
    diagnoser: Diagnoser | None
    truth: Tracker | None
    """Made-up students follow its bank, where the data have no generating one."""


@dataclass(frozen=True, eq=False)
class Replication:
    scenario: Scenario
    inputs: Inputs
    draws: Draws
    new: Mask
    """For each student of the data: the models never see them."""
    number: int = 0
    """Its place among the study's replications and folds."""
    made_up: int = 0
    """How many students are made up, in place of the data's new ones."""
    thinking: ThinkTimeModel | None = None
    """How long they think, where that bears on their tests or on a cold start's results."""

    @cached_property
    def split(self) -> Split:
        scenario, students = self.scenario, self.scenario.students
        past = students.past if students.returning else None if scenario.whole_records else 1.0
        in_order = scenario.trains_on_scored and scenario.whole_records
        return self._split(self.new, past, self.data.order if in_order else None)

    @cached_property
    def data(self) -> Dataset:
        if self.scenario.data.calibration and self.number:
            return self.scenario.data.pilot(self._true_bank(None), self.draws)
        assert self.inputs.dataset is not None, "only a known bank comes without answers"
        return self.inputs.dataset

    @cached_property
    def listed(self) -> Mask | None:
        """The items that some strategy lists, if any. They are never held out."""
        strategies = self.scenario.strategies_by_key().values()
        listed = listed_items(strategies, outline(self.inputs).pool)
        return listed if listed.any() else None

    @property
    def size(self) -> int:
        """How many new students are tested."""
        return self.made_up or int(self.new.sum())

    @property
    def first_number(self) -> int:
        """Added to the newcomers' numbers, where each replication has other people."""
        return self.number * self.made_up if self.scenario.students.drawn_anew else 0

    def fit(self, name: str, model: Model) -> Fit:
        return Fit(name, model, self.inputs.bank or self._training, self.draws)

    def fits(self, diagnoser: Model | None = None) -> dict[Hashable, Fit]:
        """The trackers of all strategies, the truth if it must be fitted, and `diagnoser`."""
        models = (
            self.scenario.trackers | self._truth | ({"diagnoser": diagnoser} if diagnoser else {})
        )
        return {(key, self.number): self.fit(key, model) for key, model in models.items()}

    def fitted(self, models: Mapping[Hashable, Any]) -> Fitted:
        """From the results of `fits`."""
        keys = self.scenario.trackers | self._truth
        trackers = {key: self.tracker(models[key, self.number]) for key in keys}
        return Fitted(
            {name: trackers[key] for name, key in self.scenario.tracker_keys.items()},
            models.get(("diagnoser", self.number)),
            next((trackers[key] for key in self._truth if trackers[key].offers >= IRT), None),
        )

    def tracker(self, fitted: Any) -> Tracker:
        """A fitted model as a tracker. One that a pilot calibrated gets the true bank's scale."""
        if self.scenario.data.calibration and isinstance(fitted, FittedGDM):
            return replace(fitted, bank=on_scale_of(fitted.bank, self._true_bank(None)))
        return as_tracker(fitted)

    def newcomers(self, truth: Tracker | None) -> Population:
        students: Any = self.scenario.students
        if students.made_up:
            bank, held_out = self._true_bank(truth), self.scenario.held_out
            drawn = self._sparing(students.draw(bank, self.draws, held_out))
            return self.timed(self.behaving(drawn, bank))
        return self.timed(students.replay(self.data, self.split))

    def behaving(self, students: Population, bank: Bank, draws: Draws | None = None) -> Population:
        """Made-up students of this bank, with the scenario's behaviours."""
        options: Any = self.scenario.students
        if not (behaviors := options.behaviors):
            return students
        thinking = self.thinking if needs_time(behaviors) else None
        behaving = BehavingStudents(students, bank, draws or self.draws, thinking, behaviors)
        if not any(getattr(one, "sources", None) for one in behaviors):
            return behaving
        others = self._sparing(options.pilot(bank, self.draws, self.scenario.held_out))
        earlier = replace(behaving, inner=others, draws=self.draws.aside("earlier students"))
        return replace(behaving, earlier=earlier)

    def timed(self, students: Population) -> Population:
        """With thinking times, where the results tell of them."""
        if not self.scenario.keeps_time or self.thinking is None:
            return students
        return BehavingStudents.timed(students, outline(self.inputs), self.draws, self.thinking)

    def returners(self) -> ReplayedStudents:
        """The known students who have a past to come back with."""
        has_past = self.data.answers.sums(self.split.past) > 0
        everyone = ReplayedStudents.of(self.data, self.split)
        return replace(everyone, students=np.flatnonzero(has_past))

    def pilot(self, truth: Tracker | None) -> Population:
        """Students like the newcomers, to set an exposure table on."""
        students: Any = self.scenario.students
        if students.made_up:
            bank, held_out = self._true_bank(truth), self.scenario.held_out
            drawn = self._sparing(students.pilot(bank, self.draws, held_out))
            return self.behaving(drawn, bank, self.draws.aside("pilot"))
        if self.new.all():
            return self.newcomers(truth)
        return ReplayedStudents.of(self.data, self._split(~self.new))

    @cached_property
    def preview(self) -> Cohort:
        """A student or two, which show before any fitting what is known of all."""
        if not self.made_up:
            return ReplayedStudents.of(self.data).cohort(np.arange(1))
        return _on_outline(self.scenario, self.inputs).cohort(np.arange(min(2, self.made_up)))

    def _split(self, new: Mask, past: float | None = None, order: Floats | None = None) -> Split:
        held_out = self.scenario.recorded_held_out
        return Split.draw(self.data.answers, new, held_out, self.draws, past, order, self.listed)

    def _sparing(self, students: Population) -> Population:
        holds_out = isinstance(students, SyntheticStudents) and students.held_out
        return replace(students, listed=self.listed) if holds_out else students  # type: ignore[type-var]

    @property
    def _truth(self) -> dict[str, Model]:
        """The scenario's model, or else a GDM. Never a strategy's, so that all meet the same."""
        if not self.made_up or self.inputs.generating is not None:
            return {}
        model = self.scenario.model
        return {"model": model} | (
            {} if "irt" in getattr(model, "offers", ()) else {"truth": GDM()}
        )

    def _true_bank(self, truth: Tracker | None) -> Bank:
        if self.inputs.generating is not None:
            return self.inputs.generating
        assert truth is not None
        return truth.bank

    @cached_property
    def _training(self) -> Dataset:
        if self.scenario.data.calibration:
            return self.data
        return self.split.training(self.data)


def replications_of(
    scenario: Scenario, inputs: Inputs, folds: int | None = None
) -> list[Replication]:
    """Each replication, or each of its folds, once it is clear that they can work."""
    made_up = _check_population(scenario, inputs)
    data, replications = inputs.dataset, list[Replication]()
    students, thinking = 0 if data is None else len(data.students), None
    if scenario.keeps_time or needs_time(scenario.students.behaviors):
        spelt, items = getattr(scenario, "think_time", None), len(outline(inputs))
        thinking = ThinkTimeModel.of(spelt, items, data, Draws(scenario.seed))
    for repeat in range(scenario.replications):
        draws = Draws(scenario.seed, repeat)
        if data is None or inputs.bank is not None:
            masks = [np.ones(students, bool)]
        elif scenario.data.calibration:
            masks = [np.zeros(students, bool)]
        elif folds is None:
            masks = [_newcomers(scenario, data, draws)]
        elif folds > students:
            raise InputError(
                f"{students} students cannot fill {folds}. Use fewer folds.", key="folds"
            )
        else:
            fold = stratified_folds(data.answers, folds, draws)
            masks = [fold == number for number in range(folds)]
        for new in masks:
            replications.append(
                Replication(scenario, inputs, draws, new, len(replications), made_up, thinking)
            )
    _check_trackers(replications[0])
    _check_behaviors(replications[0])
    if scenario.data.calibration and scenario.replications == 1:
        note(
            "One replication is one calibration, which cannot show how much calibrations vary, so "
            "there are no intervals. Set `replications: 10` for them."
        )
    return replications


def head_count(replications: list[Replication]) -> tuple[int, int]:
    """How many students are tested in all, and how many different people those are."""
    first, students = replications[0], replications[0].scenario.students
    made_up = first.made_up * len(replications)
    recorded = [np.zeros_like(one.new) if first.made_up else one.new.copy() for one in replications]
    for tested, one in zip(recorded, replications, strict=True) if students.returning else ():
        tested[one.returners().students] = True
    distinct = made_up if students.drawn_anew else first.made_up
    return made_up + int(np.sum(recorded)), distinct + int(np.any(recorded, axis=0).sum())


def _on_outline(scenario: Scenario, inputs: Inputs) -> Population:
    students: Any = scenario.students
    return students.draw(outline(inputs), Draws(scenario.seed), scenario.held_out)


def _check_population(scenario: Scenario, inputs: Inputs) -> int:
    """How many students it makes up."""
    students = scenario.students
    known_bank = inputs.bank is not None or scenario.data.calibration is not None
    if students.returning and known_bank:
        raise InputError(
            "with `data.bank` no student is known, so none can return. "
            "Give responses in place of the bank.",
            key="population.returning",
        )
    if not students.made_up:
        if inputs.dataset is None or scenario.data.calibration:
            other = "" if scenario.data.calibration else ", or add `data.responses`"
            raise InputError(
                "there are no recorded answers to replay. "
                f"Use {{use: synthetic, students: 1000}}{other}.",
                key="population",
            )
        return 0
    try:
        population = _on_outline(scenario, inputs)
        size = getattr(population, "size", None) or len(population.students)
        cohort = population.cohort(np.arange(min(2, size)))
        _ = cohort.abilities, cohort.askable  # A user's are checked as they are read.
    except InputError as error:
        raise error.under("population") from error
    return size


def _check_behaviors(replication: Replication) -> None:
    """Try them on one item, so that one that cannot work is refused before any fit."""
    scenario, bank = replication.scenario, outline(replication.inputs)
    for place, behavior in enumerate(scenario.students.behaviors):
        try:
            getattr(behavior, "check", lambda bank: None)(bank)
        except InputError as error:
            raise error.under(f"population.behaviors.{place}") from error
    if scenario.students.behaviors:
        students = replication.behaving(_on_outline(scenario, replication.inputs), bank)
        cohort = students.cohort(first := np.arange(1))
        item = first if cohort.askable is None else cohort.askable.argmax(axis=1)
        Respondents(cohort, None).answer(first, item.astype(np.int32))


def _check_trackers(replication: Replication) -> None:
    scenario = replication.scenario
    for key, model in ({"model": scenario.model} | scenario.trackers).items():
        check_model(key, model, replication.inputs, steers=True)
        for column in getattr(model, "covariates", None) or ():
            if (known := getattr(replication.preview, "covariates", None)) is None:
                raise InputError(
                    "the tested students have none. Replay students of "
                    "`data.students`, or give synthetic ones a `covariate`.",
                    key=f"{key}.covariates",
                )
            known.column(column, f"{key}.covariates")


def _newcomers(scenario: Scenario, data: Dataset, draws: Draws) -> Mask:
    students = len(data.students)
    if scenario.stratify:
        new = stratified_new_students(data.answers, scenario.p_n, draws)
    else:
        new = random_new_students(students, scenario.p_n, draws)
    problem = f"{scenario.p_n:g} leaves none of the {students} students"
    if new.all():
        raise InputError(f"{problem} to train on. Lower it.", key="p_n")
    if not (new.any() or scenario.students.returning or scenario.students.made_up):
        raise InputError(f"{problem} to test. Raise it.", key="p_n")
    return new
