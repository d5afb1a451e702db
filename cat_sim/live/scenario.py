"""The one test that a real system runs: a scenario's first strategy, in its first cell."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from cat_sim.arrays import Labels
from cat_sim.behaviors import BehavingStudents
from cat_sim.config.loading import Document
from cat_sim.config.platform import PlatformScenario
from cat_sim.engine import Release, prepare_release
from cat_sim.errors import note
from cat_sim.live.students import DrivenStudents
from cat_sim.serving.workload.sessions import ArrivingStudents
from cat_sim.studies.platform.task import PlatformTask
from cat_sim.studies.runner import open_studies


def single_test(document: Document) -> Document:
    """Narrow a scenario to its first strategy, with the sweep's first values."""
    cell = document.cells()[0]
    if "strategies" not in type(cell.scenario).model_fields:
        raise document.error(("study",), "this study has no test. Use `platform`.")
    if document.sweep:
        note("A real system has one setting, so the sweep's first is used. --set chooses another.")
        document = document.with_changes(cell.swept)
    if document.values.get("uncertain"):
        note("A real system has one setting, so each `uncertain` key keeps its stated value.")
    values = {key: one for key, one in document.values.items() if key not in ("sweep", "uncertain")}
    first, *others = values["strategies"]
    if others:
        note(f"A real system runs one strategy, so the first is used: {first}.")
    values["strategies"] = {first: values["strategies"][first]}
    return document.with_values(values)


def open_task(document: Document) -> PlatformTask:
    """Return the first replication of a platform scenario, with only its tracker fitted."""
    if document.schema is not PlatformScenario:
        raise document.error(("study",), "only a platform has arrivals and requests. Use that.")
    return first_task(document.with_changes({"metrics": ["arrivals"], "keep": []}))


def first_task(document: Document) -> Any:
    """Return the first task of any study, with all its models fitted."""
    document = document.with_changes({"replications": 1})
    [study] = open_studies(document, document.cells())
    with threadpool_limits(1):
        return study.tasks({key: fit() for key, fit in study.fits().items()})[0]


def release_of(task: PlatformTask) -> Release:
    """Prepare the release that a task's simulation starts with."""
    strategy = task.scenario.with_cut(task.scenario.strategies[task.name])
    pilot = task.replication.pilot(task.truth)
    return prepare_release(task.tracker, strategy, draws=task.draws, pilot=pilot)


def students_of(task: PlatformTask) -> DrivenStudents:
    """Return the students that a task simulates, made to give a time with every answer."""
    (times, arriving), bank = task.students(), task.tracker.bank
    timed = partial(BehavingStudents.timed, bank=bank, draws=task.draws, thinking=task.thinking)
    newcomers, known = timed(arriving.newcomers), arriving.known and timed(arriving.known)
    return DrivenStudents(
        times=times,
        arriving=replace(arriving, newcomers=newcomers, known=known),
        items=bank.items,
        new_items=bank.pool.including_new.items[len(bank) :],
        draws=task.draws,
        release=None if newcomers.earlier is None else release_of(task),
        made_up=task.scenario.students.made_up and arriving.known is None,
        covariates=_covariates(arriving, covariate_names(task.tracker, task.diagnoser)),
    )


def covariate_names(*models: object) -> list[str]:
    """Return the covariates that any of these fitted models uses."""
    regressions = filter(None, (getattr(model, "regression", None) for model in models))
    return list(dict.fromkeys(one.name for each in regressions for one in each.covariates))


def _covariates(students: ArrivingStudents, names: list[str]) -> dict[str, Labels]:
    """Return each arrival's value of each covariate, or '' where their population has none."""
    everyone = np.arange(len(students.numbers))
    values = {name: np.full(len(everyone), "", object) for name in names}
    for arrivals, cohort in students.cohorts(everyone) if names else ():
        if (theirs := getattr(cohort, "covariates", None)) is not None:
            columns = set(map(str.casefold, theirs.names))
            for name in (name for name in names if name.casefold() in columns):
                values[name][arrivals] = theirs.column(name, "model.covariates")
    return values
