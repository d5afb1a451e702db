"""What a study gives the runner: models to fit, independent tasks, and tables of results."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from cat_sim.config.scenario import Scenario
from cat_sim.data.source import Inputs
from cat_sim.metrics.exposure import ItemUsage
from cat_sim.metrics.tally import Tally
from cat_sim.studies.preflight import check_model, check_replication, count_made_up
from cat_sim.studies.replication import Fit, Replication, make_replications, outline
from cat_sim.studies.tables import Audits, NamedTable, StrategyAtK, Totals

_Scenario = TypeVar("_Scenario", bound=Scenario)

Task = Callable[[], Any]
"""Picklable work that carries all its inputs, since it may run on another machine."""


@dataclass
class TaskResult:
    """What a task found, in every study but the platform's. Results add up."""

    replication: int = 0
    tallies: dict[str, Totals[Any, Tally]] = field(default_factory=lambda: defaultdict(Totals))
    """By the name of a table, and then by the key of its row."""
    audits: Audits = field(default_factory=Totals)
    usage: Totals[StrategyAtK, ItemUsage] = field(default_factory=Totals)
    timings: list[tuple[object, ...]] = field(default_factory=list)
    logs: dict[str, list[pd.DataFrame]] = field(default_factory=lambda: defaultdict(list))
    """Pieces of tables, which are written at once and so are not added up."""

    def add(self, other: "TaskResult") -> None:
        for table, tallies in other.tallies.items():
            self.tallies[table].add_all(tallies)
        self.audits.add_all(other.audits)
        self.usage.add_all(other.usage)
        self.timings += other.timings

    def as_replication(self, replications: int) -> "TaskResult":
        """Make this whole replication, one of so many, the independent unit of the intervals."""
        place = self.replication, replications
        tallies = {
            table: Totals((row, tally.as_replication(*place)) for row, tally in rows.items())
            for table, rows in self.tallies.items()
        }
        return replace(self, tallies=tallies)


class Study(ABC, Generic[_Scenario]):
    """One cell of a sweep.

    Every cell is made before anything is fitted, so a constructor quickly raises `InputError` for
    whatever cannot work. The runner then does the `fits`, runs the `tasks` and writes the `tables`.
    """

    def __init__(self, scenario: _Scenario, inputs: Inputs) -> None:
        self.scenario, self.inputs, self.bank = scenario, inputs, outline(inputs)
        self.replications = self._make_replications()
        self.diagnoser = getattr(scenario, "diagnoser", None)
        check_model("diagnoser", self.diagnoser, inputs)

    def fits(self) -> dict[Hashable, Fit]:
        """List the models to fit, under keys of the study's choosing."""
        fits = (replication.fits(self.diagnoser) for replication in self.replications)
        return {key: fit for own in fits for key, fit in own.items()}

    @abstractmethod
    def tasks(self, models: Mapping[Hashable, Any]) -> Sequence[Task]:
        """Cut up the work, in a way that depends on the scenario alone."""

    @abstractmethod
    def tables(self, results: Iterator[Any]) -> Iterator[NamedTable]:
        """Make tables from the tasks' results, which come in order. A name may come many times.

        `summary` is required. `timings` has `name`, `replication`, `stage` and `seconds`. A row of
        `targets` whose `met` is false makes the run exit with 3. The runner adds the swept keys.
        """

    def _make_replications(self) -> list[Replication]:
        made_up = count_made_up(self.scenario, self.inputs)
        replications = make_replications(self.scenario, self.inputs, made_up)
        check_replication(replications[0])
        return replications

    def _add_up(
        self, results: Iterator[TaskResult], by_replication: bool = False
    ) -> Generator[NamedTable, None, TaskResult]:
        """Yield the results' logs as they come, and return their sum.

        With `by_replication` the intervals are over replications. That is needed where all the
        students of a replication share the error of its calibration.
        """
        total = TaskResult()
        for number, own in groupby(results, lambda result: result.replication):
            subtotal = TaskResult(number) if by_replication else total
            for result in own:
                subtotal.add(result)
                for name, pieces in result.logs.items():
                    yield name, pd.concat(pieces, ignore_index=True)
            if by_replication:
                total.add(subtotal.as_replication(len(self.replications)))
        return total

    def _head_count(self) -> tuple[int, int]:
        """Count the students who are tested in all, and how many different people those are."""
        students, size = self.scenario.students, self.replications[0].made_up
        recorded = np.array([one.new & (not size) for one in self.replications])
        if students.returning:
            for tested, replication in zip(recorded, self.replications, strict=True):
                tested[replication.returning_students().students] = True
        made_up = size * len(self.replications)
        distinct = made_up if students.differ_by_replication else size
        return made_up + int(recorded.sum()), distinct + int(recorded.any(axis=0).sum())
