"""A platform scenario's students, one at a time: who they are, how they think and answer."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Labels
from cat_sim.behaviors import BehavingStudents
from cat_sim.draws import Draws
from cat_sim.engine import Release, prepare_release
from cat_sim.engine.respondents import Respondents
from cat_sim.serving.workload.sessions import ArrivingStudents
from cat_sim.studies.platform.task import PlatformTask


@dataclass(frozen=True, eq=False)
class Students:
    """Those of one replication, with the same draws as in its simulation."""

    times: Floats
    """When each arrives."""
    arriving: ArrivingStudents
    items: Labels
    new_items: Labels
    """They take their time, and get the lowest score, since no truth about them is known."""
    draws: Draws
    release: Release | None
    """The scenario's own, where the items that it asks leak to some students."""
    made_up: bool
    """Whether they can answer any item, and not only those that they are recorded to have."""
    covariates: dict[str, Labels]
    """Each arrival's value of each covariate that the models use. No other column is sent."""

    @classmethod
    def of(cls, task: PlatformTask) -> "Students":
        times, arriving = task.students()
        made_up = task.scenario.students.made_up and arriving.known is None
        names = covariate_names(task.tracker, task.diagnoser)
        known = {name: np.full(len(times), "", object) for name in names}
        for arrivals, cohort in arriving.cohorts(np.arange(len(times))) if names else ():
            if (theirs := getattr(cohort, "covariates", None)) is not None:
                has = set(map(str.casefold, theirs.names))
                for name in (name for name in names if name.casefold() in has):
                    known[name][arrivals] = theirs.column(name, "model.covariates")
        bank = task.tracker.bank
        timed = partial(BehavingStudents.timed, bank=bank, draws=task.draws, thinking=task.thinking)
        newcomers, release = timed(arriving.newcomers), None
        arriving = replace(
            arriving, newcomers=newcomers, known=arriving.known and timed(arriving.known)
        )
        if newcomers.earlier is not None:
            strategy = task.scenario.with_cut(task.scenario.strategies[task.name])
            pilot = task.replication.pilot(task.truth)
            release = prepare_release(task.tracker, strategy, draws=task.draws, pilot=pilot)
        new_items = bank.pool.whole.items[len(bank) :]
        return cls(times, arriving, bank.items, new_items, task.draws, release, made_up, known)

    def covariates_of(self, arrival: int) -> dict[str, str]:
        """A missing value is empty text."""
        return {name: str(values[arrival]) for name, values in self.covariates.items()}

    @cached_property
    def ids(self) -> list[str]:
        """A student's second visit is called `ID#2`, since a server may remember the first."""
        ids = pd.Series(self.arriving.ids(np.arange(len(self.times))), dtype=str)
        visits = ids.groupby(ids).cumcount() + 1
        return ids.where(visits == 1, ids + "#" + visits.astype(str)).tolist()

    @cached_property
    def item_numbers(self) -> dict[str, int]:
        return {item: number for number, item in enumerate([*self.items, *self.new_items])}


def covariate_names(*models: object) -> list[str]:
    """The covariates that any of these fitted models uses."""
    regressions = filter(None, (getattr(model, "regression", None) for model in models))
    return list(dict.fromkeys(one.name for each in regressions for one in each.covariates))


class Student:
    def __init__(self, students: Students, arrival: int) -> None:
        [(_, cohort)] = students.arriving.cohorts(np.array([arrival]))
        self._students, self._sitting = students, Respondents(cohort, students.release)
        self._askable = None if students.made_up else cohort.askable
        self.stand_ins = 0
        """How many items were answered as another, since the student had no answer to them."""

    def take(self, items: Sequence[str]) -> list[tuple[int, float]]:
        """The score on each item, and the seconds of thinking that it takes."""
        sitting, taken = self._sitting, []
        for item in items:
            before, number = sitting.elapsed[0], np.array([self._number(item)], np.int32)
            [score] = sitting.answer(np.zeros(1, np.int64), number).tolist()
            score *= int(number[0] < len(self._students.items))
            taken.append((score, float(sitting.elapsed[0] - before)))
        return taken

    def _number(self, item: str) -> int:
        number, askable = self._students.item_numbers.get(item), self._askable
        is_new = number is not None and number >= len(self._students.items)
        if number is not None and (is_new or askable is None or askable[0, number]):
            return number
        self.stand_ins += 1
        known = np.arange(len(self._students.items))
        if askable is not None and askable.any():
            known = known[askable[0]]
        return int(known[zlib.crc32(item.encode()) % len(known)])
