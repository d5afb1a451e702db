"""Measuring how long this package takes over each kind of request, on this machine."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from cat_sim.arrays import Ints
from cat_sim.config.loading import Document
from cat_sim.config.platform import PlatformScenario
from cat_sim.engine import Release, prepare_release, run_sessions
from cat_sim.engine.respondents import Respondents
from cat_sim.errors import InputError, suggestion
from cat_sim.metrics.tested import with_past
from cat_sim.outputs import check_table, write_table
from cat_sim.protocols import Cohort, Diagnoser
from cat_sim.serving.records import DIAGNOSIS, KINDS, NEXT_ITEM
from cat_sim.serving.workload.sessions import first_kind
from cat_sim.studies.identity import input_files
from cat_sim.studies.platform.study import PlatformStudy
from cat_sim.studies.platform.task import draw_students
from cat_sim.studies.runner import open_studies

_WARM_UP_STUDENTS = 5
_MAX_STUDENTS = 100_000


def measure_service(
    document: Document, out: Path, *, strategy: str | None = None, students: int = 200
) -> pd.DataFrame:
    """Serve students one at a time, as a platform would, and write the seconds to the CSV `out`.

    The file has a column for each kind of request, which `{use: samples, file, column}` reads.
    The scenario's first cell is used, and by default its first strategy. Returns a row for each
    kind, with its `samples`, `mean`, `median` and `p95`.
    """
    if document.schema is not PlatformScenario:
        raise document.error(("study",), "only a platform has requests to time. Use `platform`.")
    if not 1 <= students <= _MAX_STUDENTS:
        raise InputError(f"--students: {students:,} will not do. Ask for 1 to {_MAX_STUDENTS:,}.")
    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"{out}: no file can be written here. Name one in a folder that exists.")
    # The scenario may already name the file that is about to be written.
    document = document.with_changes(_without_service_times(document.values.get("platform")))
    check_table(out, input_files(document, document.cells()))
    [study] = open_studies(document, document.cells()[:1])
    assert isinstance(study, PlatformStudy)
    strategies = study.scenario.strategies
    name = next(iter(strategies)) if strategy is None else strategy
    if name not in strategies:
        hint = suggestion(name, strategies)
        raise InputError(f"--strategy: {document.origin} has no strategy '{name}'. {hint}")
    with threadpool_limits(1):
        table = _time_requests(study, name, students)
    write_table(table, out, optional=KINDS)
    figures = {"samples": table.count(), "mean": table.mean(), "median": table.median()}
    return pd.DataFrame(figures | {"p95": table.quantile(0.95)}).reset_index(names="kind")


def _time_requests(study: PlatformStudy, name: str, students: int) -> pd.DataFrame:
    """Fit the models and serve the students. Return a column of seconds for each kind."""
    scenario, replication = study.scenario, study.replications[0]
    fits = replication.fits(scenario.diagnoser)
    fitted = replication.fitted({key: fit() for key, fit in fits.items()})
    tracker, pilot = fitted.trackers[name], replication.pilot(fitted.truth)
    strategy, draws = scenario.with_cut(scenario.strategies[name]), replication.draws
    release = prepare_release(tracker, strategy, draws=draws, pilot=pilot)
    arriving = draw_students(replication, fitted.truth, _WARM_UP_STUDENTS + students)
    timed = [
        _time_visit(release, fitted.diagnoser or tracker, cohort, draws.of("selection", arrival))
        for number in range(len(arriving.numbers))
        for arrival, cohort in arriving.cohorts(np.array([number]))
    ]
    pairs = [pair for visit in timed[_WARM_UP_STUDENTS:] for pair in visit]
    columns = {kind: pd.Series([s for k, s in pairs if k == kind], dtype=float) for kind in KINDS}
    return pd.DataFrame(columns).dropna(axis=1, how="all").round(9)


def _without_service_times(platform: Any) -> dict[str, Any]:
    """List the changes that put a constant in place of every service time."""
    if not isinstance(platform, dict) or not platform.get("routes"):
        return {f"platform.service.{kind}": 1 for kind in KINDS}

    def with_constants(value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: 1 if key in ("service", "delay") else with_constants(one)
                for key, one in value.items()
            }
        return [with_constants(one) for one in value] if isinstance(value, list) else value

    return {"platform.routes": with_constants(platform["routes"])}


class _Stopwatch:
    """A cohort that notes how long the engine works before each item that it asks."""

    def __init__(self, cohort: Cohort, release: Release) -> None:
        self._cohort, self._respondents = cohort, Respondents(cohort, release)
        self.askable, self.past = cohort.askable, cohort.past
        self.covariates = getattr(cohort, "covariates", None)
        self.laps: list[float] = []
        self._since = time.perf_counter()

    def __len__(self) -> int:
        return len(self._cohort)

    def answer(self, rows: Ints, items: Ints) -> Ints:
        self.laps.append(time.perf_counter() - self._since)
        correct = self._respondents.answer(rows, items)
        self._since = time.perf_counter()
        return correct


def _time_visit(
    release: Release, diagnoser: Diagnoser, cohort: Cohort, draws: Any
) -> list[tuple[str, float]]:
    """Return the kind and the seconds of each request of one student."""
    stopwatch: Any = _Stopwatch(cohort, release)
    sessions = run_sessions(release, stopwatch, draws)
    requests = np.bincount(np.cumsum(sessions.opens[0]) - 1, stopwatch.laps).tolist()
    first = first_kind(release, sessions)
    kinds = [KINDS[NEXT_ITEM if number else first] for number in range(len(requests))]
    answers = with_past(cohort, sessions.answers())
    started = time.perf_counter()
    diagnoser.mastery(answers)
    return [*zip(kinds, requests, strict=True), (KINDS[DIAGNOSIS], time.perf_counter() - started)]
