"""The trials of a platform: single replications, which stop as soon as a value has failed."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats
from cat_sim.config.platform_metrics import OF_COST
from cat_sim.draws import Draws
from cat_sim.errors import note
from cat_sim.metrics.verdicts import TargetResult, misses_allowed, replications_needed
from cat_sim.runs import Journal, RunWriter
from cat_sim.serving.options import DIAGNOSIS_POOL
from cat_sim.studies import targets
from cat_sim.studies.planning.trials import (
    Changes,
    Draw,
    Effort,
    FolderRun,
    Miss,
    Reading,
    Trial,
    Trials,
)
from cat_sim.studies.platform.task import PlatformTask, Result, Values
from cat_sim.studies.runner import Job, Runner, value_of
from cat_sim.studies.workers import Outcome

_USUAL_REPLICATIONS, _MIN_REPLICATIONS = 60, 5
_REQUESTS_TO_CONFIRM, _REQUESTS_TO_SCREEN = 120_000_000, 20_000_000
_TYPICAL = 3
_SEARCH, _MIDDLE = 100_000, 200_000
"""The search numbers its draws from here, beyond those of any run."""
_LIKELY_LOAD = 0.9
"""The search starts where demand would take this share of a pool."""
_MOST_HARD_DRAWS, _WEIGHTINGS = 10, 200
_SLIGHT = 0.01
"""A smaller change in the load does not show which end of an uncertain range is the worse."""
_WORTH_SAVING = 0.25
"""A replication that takes fewer seconds is run again sooner than it is saved and read."""


@dataclass(frozen=True)
class SavedLogs:
    """A replication's detailed tables, as the journal keeps them."""

    tables: list[tuple[str, pd.DataFrame]]

    def pieces(self) -> Iterator[tuple[str, pd.DataFrame]]:
        return iter(self.tables)


class _Replications:
    """Whole replications with all their tables, which are kept until the folder is written."""

    def __init__(
        self, jobs: list[Job], count: int, key: str, session: Runner, journal: Journal
    ) -> None:
        self._jobs, self._count, self._key = jobs, count, key
        self._session, self._journal = session, journal
        self._quick: dict[str, tuple[Result, list[str]]] = {}
        self._judged: dict[str, Values] = {}

    def due(self, numbers: Sequence[int]) -> dict[str, PlatformTask]:
        """The tasks of these replications that no earlier plan has finished."""
        tasks = {k: t for n in numbers for job in self._jobs for k, t in self._of(job, n).items()}
        for key in tasks.keys() - self._judged.keys():
            if saved := self._journal.read(key):
                self._judged[key] = saved[0].judged
        return {key: task for key, task in tasks.items() if key not in self._judged}

    def run(self, numbers: Sequence[int]) -> None:
        due = self.due(numbers)
        outcomes = list(self._session.run([*due.values()], "", (0, 1)))
        for key, outcome in zip(due, outcomes, strict=True):
            result = value_of(outcome, [])
            self._judged[key] = result.judged
            if outcome.seconds < _WORTH_SAVING:
                self._quick[key] = result, outcome.notes
            else:
                logs = SavedLogs(list(result.logs.pieces()))
                self._journal.write(key, (replace(result, logs=logs), outcome.notes))

    def judged(self, number: int) -> list[list[Values]]:
        """The values of each strategy in each cell."""
        return [[self._judged[key] for key in self._of(job, number)] for job in self._jobs]

    def save(self, writer: RunWriter) -> None:
        for job in self._jobs:
            saved = (self._quick.get(key) or self._journal.read(key) for key in self._of(job))
            job.save(writer, job.tables(Outcome(result, notes, 0.0) for result, notes in saved))

    def _of(self, job: Job, number: int | None = None) -> dict[str, PlatformTask]:
        """A cell's tasks under their keys: those of one replication, or all."""
        places = range(number or 0, len(job.tasks), 1 if number is None else self._count)
        return {f"{self._key} {self._count} {job.number} {at}": job.tasks[at] for at in places}


class PlatformTrials(Trials):
    _worse: Floats = np.zeros(0)
    """For each uncertain key: 1 if its high end is the worse, -1 if its low end is, or else 0."""
    _hard: Sequence[Draw] = ()
    _opened: tuple[str, list[Job]] = ("", [])

    def prepare(self, at: Callable[[float], Changes], safe: float, find: str) -> None:
        """Find out which end of each uncertain range is the worse, and from that the hard draws."""
        uncertainty = self._jobs(at(safe))[0].study.uncertainty
        least = self._confirming(requests=1)
        risks = [one.risk for one in self._scenarios[0].targets.values()]
        if not uncertainty.keys or all(risk and misses_allowed(risk, least) for risk in risks):
            return
        middle = np.full(len(uncertainty.keys), 0.5)
        draws = [Draw(_MIDDLE, tuple(row.tolist())) for row in (middle, *middle + np.diag(middle))]
        value = self.guess(next(self.run(at(safe), None, draws[:1])), safe, find)
        usual, *raised = self.run(at(safe if value is None else value), None, draws)
        self._worse = np.array([_change(usual, trial) for trial in raised])
        if self._worse.any():
            shares = np.array([uncertainty.shares(_SEARCH + n) for n in range(2 * least)])
            hardest = _hardest(shares * self._worse, Draws(self._scenarios[0].seed))
            self._hard = [Draw(_SEARCH + row) for row in hardest]

    def guess(self, trial: Trial, safe: float, find: str) -> float | None:
        """As if load or capacity went with the value."""
        match self._question.search.parameter.split("."):
            case ["platform", "pools", pool, *_]:
                metric = f"peak_load.{pool}"
            case ["platform", "diagnosis_pool", *_]:
                metric = f"peak_load.{DIAGNOSIS_POOL}"
            case _:
                metric = "peak_load"
        load = trial.figures.get(metric, 0) / _LIKELY_LOAD
        if not load > 0 or safe <= 0:
            return None
        return self._question.scale.nearest(safe * load if find == "least" else safe / load)

    def effort(self, changes: Changes) -> Effort:
        jobs = self._jobs(changes)
        requests = _requests(jobs)
        confirming, affordable = self._confirming(requests), int(_REQUESTS_TO_SCREEN / requests)
        count = min(max(affordable, _MIN_REPLICATIONS), confirming, _USUAL_REPLICATIONS)
        ordinary = (Draw(_SEARCH + number) for number in range(count))
        screening = list(dict.fromkeys([*self._hard, *ordinary]))[: max(count, len(self._hard))]
        typical = screening[: _TYPICAL if affordable >= _USUAL_REPLICATIONS else 1]
        if keys := jobs[0].study.uncertainty.keys:
            typical = [Draw(_MIDDLE + n, (0.5,) * len(keys)) for n in range(len(typical))]
        return Effort(screening, confirming, typical, bool(self._hard))

    def pooled(self, trials: Sequence[Trial]) -> list[Reading]:
        misses = Counter(miss for trial in trials for miss in trial.misses)
        pooled = []
        for readings in zip(*(trial.readings for trial in trials), strict=True):
            target, (bound, limit, *_) = readings[0]
            values = np.array([found.mean for _, found in readings], float)
            interval = targets.estimate(values, self._scenarios[0].limits(target.metric))
            counts = len(trials), misses[target], target.risk or math.nan
            pooled.append(Reading(target, TargetResult(bound, limit, *interval, *counts)))
        return pooled

    def for_folder(
        self, changes: Changes, names: list[Any], confirming: bool, first: Sequence[Draw]
    ) -> FolderRun:
        count = self.effort(changes).confirming if confirming else self._own
        document = self._question.document.with_changes({**changes, "replications": count})
        jobs = self._session.prepare(document, adjust=partial(_fitting_only, self._own))
        # The sooner a miss shows, the fewer replications are lost. Their order changes no result.
        severity = [0.0] * count
        if self._worse.any():
            severity = [jobs[0].study.uncertainty.shares(n) @ self._worse for n in range(count)]
        order = sorted(range(count), key=lambda n: (Draw(n) not in first, -severity[n]))
        replications = _Replications(jobs, count, repr(changes), self._session, self._journal)

        def trials(name: str | None) -> Iterator[tuple[Draw, Trial]]:
            for start in range(0, count, self._at_once()):
                wave = order[start : start + self._at_once()]
                with self._pace.confirming(len(wave) * bool(replications.due(wave)), count - start):
                    replications.run(wave)
                for number in wave:
                    self._in_confirmations += 1
                    yield Draw(number), self._trial(jobs, replications.judged(number))

        return FolderRun(document, trials, replications.save)

    def _fresh(self, changes: Changes, name: str | None, draws: Sequence[Draw]) -> list[Trial]:
        jobs, work = self._jobs(changes), []
        for draw in draws:
            for job in jobs:
                uncertainty, scenario = job.study.uncertainty, job.study.scenario
                shares = np.array(draw.shares or uncertainty.shares(draw.number))
                wanted = [*scenario.aims, *OF_COST, "peak_load"]
                tasks = (
                    uncertainty.applied(one.for_replication(draw.number), shares)
                    for one in job.tasks
                )
                work += [partial(task.trial, wanted) for task in tasks]
        values = iter([value_of(outcome, []) for outcome in self._session.run(work, "", (0, 1))])
        return [
            self._trial(jobs, [list(islice(values, len(job.tasks))) for job in jobs]) for _ in draws
        ]

    def _at_once(self) -> int:
        return self._session.worker_count

    def _jobs(self, changes: Changes) -> list[Job]:
        """A task for each strategy in each cell, whose fitted models every draw borrows."""
        if self._opened[0] != repr(changes):
            document = self._question.document.with_changes({**changes, "replications": 1})
            self._opened = repr(changes), self._session.prepare(self._lean(document))
        return self._opened[1]

    def _confirming(self, requests: float) -> int:
        affordable = max(int(_REQUESTS_TO_CONFIRM / requests), _MIN_REPLICATIONS)
        wanted = self._question.search.replications or min(affordable, _USUAL_REPLICATIONS)
        risks = (one.risk for scenario in self._scenarios for one in scenario.targets.values())
        return max(self._own, wanted, *(replications_needed(risk) for risk in risks if risk))

    def _trial(self, jobs: list[Job], judged: list[list[Values]]) -> Trial:
        """From the values of each strategy in each cell."""
        readings, figures = [], dict[str, float]()
        for job, of_cell in zip(jobs, judged, strict=True):
            scenario = job.study.scenario
            runs = {name: [one] for name, one in zip(scenario.strategies, of_cell, strict=True)}
            for name, metric, found in targets.judge_replications(runs, scenario):
                target = Miss(job.number, name, metric, scenario.targets[metric].risk or 0.0)
                readings.append(Reading(target, found._replace(risk=math.nan)))
            for metric, value in (pair for values in of_cell for pair in values.items()):
                if metric in (*OF_COST, self._question.minimize) or metric.startswith("peak_load"):
                    figures[metric] = float(np.fmax(value, figures.get(metric, math.nan)))
        return Trial(readings, figures)


def _requests(jobs: list[Job]) -> float:
    """Of one replication of every cell and strategy."""
    return max(sum(job.study.requests * len(job.tasks) for job in jobs), 1)


def _fitting_only(count: int, study: Any) -> None:
    """Replications beyond the scenario's own borrow its fitted models, which may be dear."""
    if len(study.replications) > count and study.inputs.bank is None:
        note(
            f"Models were fitted for the scenario's own replications ({count}). The others reuse "
            "them, with new students, arrivals and times."
        )
    del study.replications[count:]


def _change(usual: Trial, raised: Trial) -> float:
    """1 if raising a key made things worse, and -1 if better: by the load, or else the targets."""
    loads = [metric for metric in usual.figures if metric.startswith("peak_load")]
    before, after = (
        np.nansum([one.figures[metric] for metric in loads]) for one in (usual, raised)
    )
    if abs(after - before) <= _SLIGHT * before:
        before, after = (
            sum(min(found.shortfall, 1e6) for _, found in one.readings) for one in (usual, raised)
        )
    return float(np.sign(after - before))


def _hardest(severities: Floats, draws: Draws) -> list[int]:
    """The rows that are the worst under some weighting of the columns, the most often so first.

    Nobody knows how much each key weighs, but a platform that passes these would pass the rest.
    """
    weights = draws.generator("weightings").dirichlet(np.ones(severities.shape[1]), _WEIGHTINGS)
    worst = Counter((weights @ severities.T).argmax(axis=1).tolist())
    return [row for row, _ in worst.most_common(_MOST_HARD_DRAWS)]
