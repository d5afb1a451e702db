"""Refusing students, models and strategies that cannot work, before time is spent on fitting."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from cat_sim.config.scenario import Scenario
from cat_sim.data.source import Inputs
from cat_sim.data.splits import held_out_count
from cat_sim.engine import Strategy
from cat_sim.engine.preparation import StrategyCheck, check_cap, check_strategy
from cat_sim.engine.respondents import Respondents
from cat_sim.errors import InputError, collect_notes, listing, note
from cat_sim.models.data_checks import check_training_data
from cat_sim.plugins import built_ins
from cat_sim.protocols import Model
from cat_sim.studies.replication import Replication, outline, preview_students


def count_made_up(scenario: Scenario, inputs: Inputs) -> int:
    """Check the population against the data, and count the students that it makes up."""
    students, has_pilot = scenario.students, scenario.data.calibration is not None
    if students.returning and (inputs.bank is not None or has_pilot):
        raise InputError(
            "with `data.bank` no student is known, so none can return. "
            "Give responses in place of the bank.",
            key="population.returning",
        )
    if not students.made_up:
        if inputs.dataset is None or has_pilot:
            other = "" if has_pilot else ", or add `data.responses`"
            raise InputError(
                "there are no recorded answers to replay. "
                f"Use {{use: synthetic, students: 1000}}{other}.",
                key="population",
            )
        return 0
    with _errors_under("population"):
        population = preview_students(scenario, inputs)
        size = getattr(population, "size", None) or len(population.students)
        cohort = population.cohort(np.arange(min(2, size)))
        _ = cohort.abilities, cohort.askable  # A user's arrays are checked as they are read.
    return size


def check_replication(replication: Replication) -> None:
    """Check the scenario's trackers and behaviours on its first replication."""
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
    if scenario.students.behaviors:
        _check_behaviors(replication)
    if scenario.data.calibration and scenario.replications == 1:
        note(
            "One replication is one calibration, which cannot show how much calibrations vary, so "
            "there are no intervals. Set `replications: 10` for them."
        )


def check_model(key: str, model: Model | None, inputs: Inputs, steers: bool = False) -> None:
    """Check the model at `key`. It can serve a known bank if it has `using`, or is saved."""
    if model is None:
        return
    known = built_ins()
    trackers, diagnosers = (tuple(known[kind].values()) for kind in ("model", "diagnoser"))
    if steers and isinstance(model, diagnosers) and not isinstance(model, trackers):
        raise InputError(
            f"{type(model).__name__} cannot steer a test. Name it under `diagnoser`, and "
            f"steer by one of {listing(known['model'])}.",
            key=key,
        )
    if steers and hasattr(model, "check_steering"):
        model.check_steering(key)
    if inputs.bank is not None and not (hasattr(model, "using") or hasattr(model, "saved_bank")):
        raise InputError(
            "with `data.bank` nothing is fitted, so only `gdm` can serve, or a model of your own "
            "with a method `using(bank)`. Use one, or give responses in place of the bank.",
            key=key,
        )
    if hasattr(model, "check"):
        model.check(outline(inputs))
    if inputs.bank is not None and hasattr(model, "using"):
        # Nothing is fitted to a known bank, so whatever the model refuses can be found now.
        with collect_notes():
            copy.deepcopy(model).using(inputs.bank)
    if inputs.bank is None and inputs.dataset is not None and not hasattr(model, "saved_bank"):
        check_training_data(key, model, inputs.dataset, made_up=inputs.generating is not None)


def check_design(
    replication: Replication, key: str, strategy: Strategy, length: int | None = None
) -> StrategyCheck:
    """Refuse the strategy at `key` if it cannot keep its form, length, constraints and cap here."""
    items = outline(replication.inputs)
    model: Any = strategy.model or replication.scenario.model
    with _errors_under(key):
        found = check_strategy(strategy, items, length, getattr(model, "offers", None))
        _check_students_can_take(replication, strategy, len(items))
        # Only a pilot shows how long the tests get, and only a known bank allows one this early.
        if found.cap_in_doubt and replication.inputs.bank is not None:
            with collect_notes():
                tracker = replication.tracker(replication.fit(key, model)())
                check_cap(tracker, strategy, replication.pilot(None), replication.draws, length)
    return found


def _check_students_can_take(replication: Replication, strategy: Strategy, items: int) -> None:
    scenario, listed = replication.scenario, replication.listed
    held_out = (scenario.held_out or 0) if replication.made_up else scenario.recorded_held_out
    if strategy.panel or strategy.form:
        key = "panel" if strategy.panel else "first.items"
        if scenario.students.returning and strategy.then is None:
            raise InputError(
                "a returning student is not asked the items of their past again, so they cannot "
                "take these whole. Remove `population.returning`, or this strategy.",
                key=key,
            )
        if held_out and listed is not None and listed.all():
            raise InputError(
                "the forms and panels list every item, so none is left to hold out. Set "
                "`held_out: 0` to score on all the answers, or list fewer items.",
                key=key,
            )
    most = items if replication.made_up else int(replication.data.answers.counts.max())
    never_held_out = 0 if listed is None else min(int(listed.sum()), most)
    askable = max(most - int(held_out_count(np.array(most), held_out)), never_held_out)
    if strategy.shortest <= askable:
        return
    if strategy.shortest <= most:
        cause = f"`held_out` leaves at most {askable} to ask. Shorten the test, or lower that"
    elif most == items:
        cause = f"the bank has only {items}. Shorten the test"
    else:
        cause = f"no student answered over {most}. Shorten the test"
    problem = f"a test is to have {strategy.shortest} items, and {cause}."
    raise InputError(problem, key="stop" if strategy.stop else "first.k")


def _check_behaviors(replication: Replication) -> None:
    """Let each behaviour check the bank, and then try them all on one answer."""
    scenario, bank = replication.scenario, outline(replication.inputs)
    for number, behavior in enumerate(scenario.students.behaviors):
        if hasattr(behavior, "check"):
            with _errors_under(f"population.behaviors.{number}"):
                behavior.check(bank)
    students, first = preview_students(scenario, replication.inputs), np.arange(1)
    cohort = replication.with_behaviors(students, bank, replication.draws).cohort(first)
    item = first if cohort.askable is None else cohort.askable.argmax(axis=1)
    Respondents(cohort, None).answer(first, item.astype(np.int32))


@contextmanager
def _errors_under(key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error.under(key) from error
