"""How far into their test each student is: the items that they have answered, and the time."""

from typing import Any

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.engine.release import Release


class Respondents:
    """One test of a cohort. It keeps the count and the clock for a cohort that has `respond`."""

    def __init__(self, cohort: Any, release: Release | None) -> None:
        self._is_ours = hasattr(cohort, "facing")
        self._cohort = cohort.facing(release) if self._is_ours else cohort
        self._respond = getattr(self._cohort, "respond", None)
        self._step, self.elapsed = np.zeros(len(cohort), np.int64), np.zeros(len(cohort))
        self._thought: list[tuple[Ints, Ints, Floats]] = []

    def answer(self, rows: Ints, items: Ints) -> Ints:
        """The score of each of these distinct students on their next item."""
        if self._respond is None:
            return self._cohort.answer(rows, items)
        step, elapsed = self._step[rows], self.elapsed[rows]
        scores, seconds = self._respond(rows, items, step, elapsed)
        self._step[rows] += 1
        if seconds is not None:
            self.elapsed[rows] += seconds
            self._thought.append((rows, step, seconds))
        return scores

    def pass_over(self, rows: Ints, items: Ints) -> None:
        """New items that the cohort cannot answer still take their place, and their time."""
        if self._is_ours:
            self.answer(rows, items)
        else:
            self._step[rows] += 1

    def seconds(self, shown: int) -> Floats | None:
        """(B, shown) the thinking time on each item so far. None where no time is kept."""
        if not self._thought:
            return None
        table = np.zeros((len(self._step), shown))
        for rows, step, seconds in self._thought:
            table[rows, step] = seconds
        return table
