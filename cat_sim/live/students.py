"""A platform scenario's students, one at a time: who they are, how they think and answer."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Labels
from cat_sim.draws import Draws
from cat_sim.engine import Release
from cat_sim.engine.respondents import Respondents
from cat_sim.serving.workload.sessions import ArrivingStudents


@dataclass(frozen=True, eq=False)
class DrivenStudents:
    """The students of one replication, with the same draws as in its simulation.

    The load generator is sent this object, so its module imports no study.
    """

    times: Floats
    """When each arrives."""
    arriving: ArrivingStudents
    items: Labels
    new_items: Labels
    """Pretest items. They take time and get the lowest score, since their truth is unknown."""
    draws: Draws
    release: Release | None
    """The scenario's own release, which is needed if the items that it asks leak to students."""
    made_up: bool
    """Whether they can answer any item, and not only those that they are recorded to have."""
    covariates: dict[str, Labels]
    """Each arrival's value of each covariate that the models use. No other column is sent."""

    def covariates_of(self, arrival: int) -> dict[str, str]:
        """Return an arrival's covariates. A missing value is empty text."""
        return {name: str(values[arrival]) for name, values in self.covariates.items()}

    @cached_property
    def ids(self) -> list[str]:
        """Each arrival's id. A second visit is `ID#2`, since a server may remember the first."""
        ids = pd.Series(self.arriving.ids(np.arange(len(self.times))), dtype=str)
        visits = ids.groupby(ids).cumcount() + 1
        return ids.where(visits == 1, ids + "#" + visits.astype(str)).tolist()

    @cached_property
    def item_numbers(self) -> dict[str, int]:
        return {item: number for number, item in enumerate([*self.items, *self.new_items])}


class Student:
    """One arrival, who answers whatever items a server asks."""

    def __init__(self, students: DrivenStudents, arrival: int) -> None:
        [(_, cohort)] = students.arriving.cohorts(np.array([arrival]))
        self._students, self._respondent = students, Respondents(cohort, students.release)
        self._askable = None if students.made_up else cohort.askable
        self.stand_ins = 0
        """How many items were answered as another, since the student had no answer to them."""

    def take(self, items: Sequence[str]) -> list[tuple[int, float]]:
        """Return the score on each item, and the seconds of thinking that it takes."""
        respondent, responses = self._respondent, []
        for item in items:
            before, number = respondent.elapsed[0], self._number_to_answer(item)
            [score] = respondent.answer(np.zeros(1, np.int64), np.array([number], np.int32))
            is_new = number >= len(self._students.items)
            responses.append((0 if is_new else int(score), float(respondent.elapsed[0] - before)))
        return responses

    def _number_to_answer(self, item: str) -> int:
        """Return an item's number, or that of a stand-in if the student has no answer to it."""
        number, askable = self._students.item_numbers.get(item), self._askable
        is_new = number is not None and number >= len(self._students.items)
        if number is not None and (is_new or askable is None or askable[0, number]):
            return number
        self.stand_ins += 1
        known = np.arange(len(self._students.items))
        if askable is not None and askable.any():
            known = known[askable[0]]
        return int(known[zlib.crc32(item.encode()) % len(known)])
