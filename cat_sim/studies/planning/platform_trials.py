"""The trials of a platform: single replications, so that a value's test ends at its first miss."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.draws import Draws
from cat_sim.errors import note
from cat_sim.metrics.platform import COST_METRICS
from cat_sim.metrics.tally import mean_of_replications
from cat_sim.metrics.verdicts import TargetResult, misses_allowed, replications_needed
from cat_sim.runs import Journal, RunWriter
from cat_sim.serving.options import DIAGNOSIS_POOL
from cat_sim.studies.planning.search_space import Alternative
from cat_sim.studies.planning.trials import (
    Budget,
    Changes,
    Confirmation,
    Seed,
    TargetKey,
    TargetResults,
    Trial,
    Trials,
)
from cat_sim.studies.platform.task import PlatformTask
from cat_sim.studies.runner import Job, Runner
from cat_sim.studies.targets import Values, judge_replications
from cat_sim.studies.workers import Outcome

_USUAL_REPLICATIONS, _MIN_REPLICATIONS, _TYPICAL_REPLICATIONS = 60, 5, 3
_REQUESTS_TO_CONFIRM, _REQUESTS_TO_SCREEN = 120_000_000, 20_000_000
"""A platform that would make more requests than these in a phase gets fewer replications."""
_SEARCH, _MIDDLE = 100_000, 200_000
"""The first numbers of the search's seeds, and of those that fix the `uncertain` keys. Both lie
beyond the replications of any run."""
_LIKELY_LOAD = 0.9
"""The search starts where demand would take this share of a pool."""
_MAX_WORST_CASES, _WEIGHTINGS = 10, 200
_SLIGHT = 0.01
"""A smaller change in the load does not show which end of an uncertain range is the worse."""
_WORTH_SAVING = 0.25
"""A replication that takes fewer seconds is run again sooner than it is saved and read."""


class PlatformTrials(Trials):
    _worse_ends: Floats = np.zeros(0)
    """For each uncertain key: 1 if its high end is the worse, -1 if its low end is, or else 0."""
    _worst_cases: Sequence[Seed] = ()
    _last_jobs: tuple[str, list[Job]] = ("", [])

    def prepare(self, first: Alternative, safe: float, find: str) -> None:
        """Find which end of each uncertain range is the worse, and from that the worst seeds."""
        uncertainty = self._jobs(first.at(safe))[0].study.uncertainty
        count = self._count_confirming(requests=1)
        risks = [one.risk for one in self._scenarios[0].targets.values()]
        if not uncertainty.keys or all(risk and misses_allowed(risk, count) for risk in risks):
            return
        middle = np.full(len(uncertainty.keys), 0.5)
        seeds = [Seed(_MIDDLE, tuple(row.tolist())) for row in (middle, *middle + np.diag(middle))]
        value = self.guess(next(self.run(first.at(safe), None, seeds[:1])), safe, find)
        usual, *raised = self.run(first.at(safe if value is None else value), None, seeds)
        self._worse_ends = np.array([_direction_of_harm(usual, trial) for trial in raised])
        if self._worse_ends.any():
            quantiles = np.array([uncertainty.quantiles(_SEARCH + n) for n in range(2 * count)])
            rows = _worst_rows(quantiles * self._worse_ends, Draws(self._scenarios[0].seed))
            self._worst_cases = [Seed(_SEARCH + row) for row in rows]

    def guess(self, trial: Trial, safe: float, find: str) -> float | None:
        """Assume that the load, or the capacity, is in proportion to the value."""
        match self._space.options.parameter.split("."):
            case ["platform", "pools", pool, *_]:
                metric = f"peak_load.{pool}"
            case ["platform", "diagnosis_pool", *_]:
                metric = f"peak_load.{DIAGNOSIS_POOL}"
            case _:
                metric = "peak_load"
        load = trial.figures.get(metric, 0) / _LIKELY_LOAD
        if not load > 0 or safe <= 0:
            return None
        return self._space.range.nearest(safe * load if find == "least" else safe / load)

    def budget(self, changes: Changes) -> Budget:
        jobs, worst = self._jobs(changes), self._worst_cases
        requests = max(sum(job.study.requests * len(job.tasks) for job in jobs), 1)
        confirming = self._count_confirming(requests)
        affordable = int(_REQUESTS_TO_SCREEN / requests)
        count = min(max(affordable, _MIN_REPLICATIONS), confirming, _USUAL_REPLICATIONS)
        ordinary = (Seed(_SEARCH + number) for number in range(count))
        screening = list(dict.fromkeys([*worst, *ordinary]))[: max(count, len(worst))]
        typical = screening[: _TYPICAL_REPLICATIONS if affordable >= _USUAL_REPLICATIONS else 1]
        if keys := jobs[0].study.uncertainty.keys:
            typical = [Seed(_MIDDLE + n, (0.5,) * len(keys)) for n in range(len(typical))]
        return Budget(screening, confirming, typical, bool(worst))

    def combine(self, trials: Sequence[Trial]) -> TargetResults:
        misses, combined = Counter(target for trial in trials for target in trial.misses), []
        for results in zip(*(trial.results for trial in trials), strict=True):
            target, first = results[0]
            values = np.array([result.mean for _, result in results], float)
            interval = mean_of_replications(values, self._scenarios[0].limits(target.metric))
            counts = len(trials), misses[target], target.risk or math.nan
            combined.append((target, TargetResult(first.bound, first.limit, *interval, *counts)))
        return combined

    def confirmation(
        self, changes: Changes, names: list[Any], has_answer: bool, first: Sequence[Seed]
    ) -> Confirmation:
        count = self.budget(changes).confirming if has_answer else self._own_replications
        document = self._space.document.with_changes({**changes, "replications": count})
        jobs = self._runner.open_jobs(document)
        for job in jobs:
            _limit_fits(job.study, self._own_replications)
        self._runner.make_tasks(jobs)
        # The sooner a miss shows, the fewer replications are lost. Their order changes no result.
        harm = [0.0] * count
        if self._worse_ends.any():
            harm = [jobs[0].study.uncertainty.quantiles(n) @ self._worse_ends for n in range(count)]
        order = sorted(range(count), key=lambda n: (Seed(n) not in first, -harm[n]))
        replications = _Replications(jobs, count, repr(changes), self._runner, self._journal)

        def trials(name: str | None) -> Iterator[tuple[Seed, Trial]]:
            for start in range(0, count, self._at_once):
                wave = order[start : start + self._at_once]
                due = replications.due(wave)
                self._progress.expect(0, count - start)
                with self._progress.timing(self._progress.confirmation, len(wave) if due else 0):
                    replications.run(due)
                for number in wave:
                    self._confirming_replications += 1
                    yield Seed(number), self._trial(jobs, replications.judged(number))

        return Confirmation(document, trials, replications.save)

    def _simulate(self, changes: Changes, name: str | None, seeds: list[Seed]) -> list[Trial]:
        jobs, work = self._jobs(changes), []
        for seed in seeds:
            for job in jobs:
                uncertainty = job.study.uncertainty
                quantiles = np.array(seed.quantiles or uncertainty.quantiles(seed.number))
                wanted = [*job.study.scenario.judged_metrics, *COST_METRICS, "peak_load"]
                for task in job.tasks:
                    task = uncertainty.apply(task.for_replication(seed.number), quantiles)
                    work.append(partial(task.trial, wanted))
        values = iter([outcome.result() for outcome in self._runner.run(work)])
        return [self._trial(jobs, [[*islice(values, len(j.tasks))] for j in jobs]) for _ in seeds]

    @property
    def _at_once(self) -> int:
        return self._runner.workers.count

    def _jobs(self, changes: Changes) -> list[Job]:
        """Make a task for each strategy in each cell, whose fitted models every seed borrows."""
        if self._last_jobs[0] != repr(changes):
            document = self._space.document.with_changes({**changes, "replications": 1})
            jobs = self._runner.open_jobs(self._stripped(document))
            self._last_jobs = repr(changes), self._runner.make_tasks(jobs)
        return self._last_jobs[1]

    def _count_confirming(self, requests: float) -> int:
        """Choose how many replications confirm an answer, if each makes so many requests."""
        affordable = max(int(_REQUESTS_TO_CONFIRM / requests), _MIN_REPLICATIONS)
        wanted = self._space.options.replications or min(affordable, _USUAL_REPLICATIONS)
        risks = (one.risk for scenario in self._scenarios for one in scenario.targets.values())
        return max(self._own_replications, wanted, *map(replications_needed, filter(None, risks)))

    def _trial(self, jobs: list[Job], judged: list[list[Values]]) -> Trial:
        """Make a trial from the values of each strategy in each cell."""
        results, figures, costs = [], dict[str, float](), (*COST_METRICS, self._space.minimize)
        for job, of_cell in zip(jobs, judged, strict=True):
            scenario = job.study.scenario
            runs = {name: [one] for name, one in zip(scenario.strategies, of_cell, strict=True)}
            for name, metric, result in judge_replications(runs, scenario):
                target = TargetKey(job.number, name, metric, scenario.targets[metric].risk or 0.0)
                results.append((target, result._replace(risk=math.nan)))
            for metric, value in (pair for values in of_cell for pair in values.items()):
                if metric in costs or metric.startswith("peak_load"):
                    figures[metric] = float(np.fmax(value, figures.get(metric, math.nan)))
        return Trial(results, figures)


class _Replications:
    """A confirmation's replications with all their tables, kept until the folder is written."""

    def __init__(
        self, jobs: list[Job], count: int, key: str, runner: Runner, journal: Journal
    ) -> None:
        self._jobs, self._count, self._key = jobs, count, key
        self._runner, self._journal = runner, journal
        self._in_memory: dict[str, tuple[Any, Sequence[str]]] = {}
        self._judged: dict[str, Values] = {}

    def due(self, numbers: Sequence[int]) -> dict[str, PlatformTask]:
        """Return the tasks of these replications that an interrupted plan did not finish."""
        tasks = {k: t for n in numbers for job in self._jobs for k, t in self._of(job, n).items()}
        for key in tasks.keys() - self._judged.keys():
            if saved := self._journal.read(key):
                self._judged[key] = saved[0].judged
        return {key: task for key, task in tasks.items() if key not in self._judged}

    def run(self, tasks: dict[str, PlatformTask]) -> None:
        for key, outcome in zip(tasks, list(self._runner.run([*tasks.values()])), strict=True):
            result = outcome.result()
            self._judged[key] = result.judged
            if outcome.seconds < _WORTH_SAVING:
                self._in_memory[key] = result, outcome.notes
            else:
                as_tables = replace(result, tables=list(result.all_tables()), logs=None)
                self._journal.write(key, (as_tables, outcome.notes))

    def judged(self, number: int) -> list[list[Values]]:
        """Return the values of each strategy in each cell."""
        return [[self._judged[key] for key in self._of(job, number)] for job in self._jobs]

    def save(self, writer: RunWriter) -> None:
        for job in self._jobs:
            saved = (self._in_memory.get(key) or self._journal.read(key) for key in self._of(job))
            job.save(writer, job.tables(Outcome(result, notes) for result, notes in saved))

    def _of(self, job: Job, number: int | None = None) -> dict[str, PlatformTask]:
        """Return a cell's tasks under their keys: those of one replication, or all."""
        places = range(number or 0, len(job.tasks), 1 if number is None else self._count)
        return {f"{self._key} {self._count} {job.number} {at}": job.tasks[at] for at in places}


def _limit_fits(study: Any, count: int) -> None:
    """Let the replications beyond `count` borrow the others' models, which may be slow to fit."""
    if len(study.replications) > count and study.inputs.bank is None:
        note(
            f"Models were fitted for the scenario's own replications ({count}). The others reuse "
            "them, with new students, arrivals and times."
        )
    del study.replications[count:]


def _direction_of_harm(usual: Trial, raised: Trial) -> float:
    """Return 1 if raising a key made things worse and -1 if better, by load or else by targets."""
    loads = [metric for metric in usual.figures if metric.startswith("peak_load")]
    before, after = (np.nansum([one.figures[name] for name in loads]) for one in (usual, raised))
    if abs(after - before) <= _SLIGHT * before:
        before, after = (
            sum(min(result.shortfall, 1e6) for _, result in one.results) for one in (usual, raised)
        )
    return float(np.sign(after - before))


def _worst_rows(harms: Floats, draws: Draws) -> list[int]:
    """Find the rows that are the worst under some weighting of the columns, most often so first.

    Nobody knows how much each key weighs, but a platform that passes these would pass the rest.
    """
    weights = draws.generator("weightings").dirichlet(np.ones(harms.shape[1]), _WEIGHTINGS)
    worst = Counter((weights @ harms.T).argmax(axis=1).tolist())
    return [row for row, _ in worst.most_common(_MAX_WORST_CASES)]
