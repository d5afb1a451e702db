"""Trying one value of a plan's parameter: lean replications, which stop once it has failed."""

import json
import math
from collections import Counter
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from cat_sim.config.loading import Document
from cat_sim.config.platform.names import OF_COST
from cat_sim.config.targets import Target
from cat_sim.errors import collected_notes
from cat_sim.metrics.verdicts import risk_ruled_out
from cat_sim.studies import targets
from cat_sim.studies.platform.study import PlatformStudy
from cat_sim.studies.platform.task import Task, Values
from cat_sim.studies.runner import Session, open_studies, value_of

# Small replications travel to a worker together, since each task has a cost of its own.
_REQUESTS_A_TASK = 20_000
_MAX_RUNS_A_TASK = 5

Miss = tuple[int, str]
"""A case's number, and the metric of a target."""


@dataclass(frozen=True, eq=False)
class Case:
    """One strategy in one cell of the sweep."""

    swept: dict[str, Any]
    tasks: Sequence[Task]
    """Of the scenario's own replications. Later ones borrow their fitted models."""

    @property
    def targets(self) -> dict[str, Target]:
        return self.tasks[0].scenario.targets_of(self.tasks[0].name)

    def task(self, number: int) -> Task:
        own = self.tasks[number % len(self.tasks)]
        return own if number < len(self.tasks) else own.afresh(number)

    def rows(self, runs: Sequence[Values]) -> Any:
        """Its rows of targets.csv."""
        return targets.table(
            targets.of_replications({self.tasks[0].name: runs}, self.tasks[0].scenario)
        )


@dataclass(eq=False)
class Series:
    """Consecutive replications of every case."""

    first: int
    runs: list[list[Values]] = field(default_factory=list)
    """For each replication, each case's values."""
    misses: Counter[Miss] = field(default_factory=Counter)
    missed: int = 0
    """The replications in which anything was missed."""


class Trial:
    """All that has been run at one value."""

    def __init__(self, document: Document, session: Session) -> None:
        self._session, self.cases = session, []
        self.requests = 0.0
        """Of one replication of every case."""
        with collected_notes():
            lean = document.changing({"metrics": ["arrivals"], "keep": []})
            cells = lean.cells()
            for cell, study in zip(cells, open_studies(lean, cells), strict=True):
                assert isinstance(study, PlatformStudy)
                fits = dict(study.fits())
                session.fit(list(fits.values()))
                tasks = study.tasks(session.models(fits, []))
                for name in study.scenario.strategies:
                    self.cases.append(Case(cell.swept, [t for t in tasks if t.name == name]))
                    self.requests += study.requests
        self.own = max(len(case.tasks) for case in self.cases)
        """How many replications the scenario itself asks for."""
        self.has_risk = any(one.risk for case in self.cases for one in case.targets.values())
        self.search, self._confirmations = Series(0), list[Series]()
        self.failed: set[Miss] = set()

    @property
    def replications(self) -> int:
        return sum(len(series.runs) for series in (self.search, *self._confirmations))

    def probe(self, also: Collection[str] = ()) -> set[Miss]:
        """The targets that the first replication is enough to fail."""
        self._extend(self.search, 1, self.own, frozenset(), also)
        return set(self.failed)

    def fails(self, count: int, ignoring: Set[Miss] = frozenset()) -> bool:
        """Whether it fails in the first `count` replications, or as a run would be judged."""
        series = self.search
        self._extend(series, min(count, self.own), self.own, ignoring)
        if len(series.runs) == self.own:
            for number, case in enumerate(self.cases):
                rows = case.rows([run[number] for run in series.runs[: len(case.tasks)]])
                self.failed |= {(number, metric) for metric in rows["metric"][~rows["met"]]}
        self._extend(series, count, count, ignoring)
        return bool(self.failed - ignoring)

    def confirm(self, first: int, count: int) -> Series | None:
        """Fresh replications from number `first`, if it holds in them."""
        self._confirmations.append(series := Series(first))
        self._extend(series, count, count, frozenset())
        return None if self.failed else series

    def point(self) -> dict[str, Any]:
        """Its entry in plan.json, but for the value."""
        every = [self.search, *self._confirmations]
        runs, rows = [run for series in every for run in series.runs], []
        for number, case in enumerate(self.cases):
            table = case.rows([run[number] for run in runs]).assign(cell=None)
            table["met"] = [(number, metric) not in self.failed for metric in table["metric"]]
            table["cell"] = [case.swept] * len(table)
            rows += json.loads(table.to_json(orient="records", default_handler=str))
        costs = {
            name: np.array([[case.get(name, 0.0) for case in run] for run in runs]).mean(axis=0)
            for name in OF_COST
            if any(name in case for case in runs[0])
        }
        return {
            "met": not self.failed,
            "replications": len(runs),
            "missed": sum(series.missed for series in every),
            **{name: float(by_case.max()) for name, by_case in costs.items()},
            "targets": rows,
        }

    def _extend(
        self, series: Series, to: int, of: int, ignoring: Set[Miss], also: Collection[str] = ()
    ) -> None:
        """Run up to replication `to`, or until it is sure to fail over `of` replications.

        Results count in order, so that nothing depends on how many workers there are.
        """
        while len(series.runs) < to and not self.failed - ignoring:
            numbers = range(series.first + len(series.runs), series.first + to)
            for run in self._next_wave(numbers, also):
                self._count(series, run, of)
                if self.failed - ignoring:
                    break

    def _count(self, series: Series, run: list[Values], of: int) -> None:
        missed = [
            (number, metric)
            for number, (case, values) in enumerate(zip(self.cases, run, strict=True))
            for metric in targets.misses(values, case.targets)
        ]
        series.runs.append(run)
        series.misses.update(missed)
        series.missed += bool(missed)
        for number, metric in missed:
            risk = self.cases[number].targets[metric].risk or 0
            if risk_ruled_out(series.misses[number, metric], of) > risk:
                self.failed.add((number, metric))

    def _next_wave(self, numbers: range, also: Collection[str]) -> list[list[Values]]:
        """As many of these replications as keep every worker busy once."""
        width, session = len(self.cases), self._session
        size = int(np.clip(_REQUESTS_A_TASK * width / self.requests, 1, _MAX_RUNS_A_TASK))
        numbers = numbers[: math.ceil(session.worker_count * size / width)]
        work = [
            (case.task(number), [*case.targets, *also]) for number in numbers for case in self.cases
        ]
        tasks = [partial(_run, work[start : start + size]) for start in range(0, len(work), size)]
        outcomes = list(session.run(tasks, "", (0, 1)))
        values = list(chain.from_iterable(value_of(outcome, []) for outcome in outcomes))
        return [values[start : start + width] for start in range(0, len(values), width)]


def _run(work: Sequence[tuple[Task, list[str]]]) -> list[Values]:
    return [task.trial(wanted) for task, wanted in work]
