"""Asking simulated students for their answers, with a count of their items and their time."""

from typing import Any

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.engine.release import Release


class Respondents:
    """A cohort during one test.

    A cohort that has `respond` is told how many items each student has answered, and how long they
    have thought. One that has only `answer` needs neither.
    """

    def __init__(self, cohort: Any, release: Release | None) -> None:
        # A cohort with behaviours needs the release, since that decides which items have leaked.
        self._has_behaviors = hasattr(cohort, "under_release")
        self._cohort = cohort.under_release(release) if self._has_behaviors else cohort
        self._respond = getattr(self._cohort, "respond", None)
        self._step, self.elapsed = np.zeros(len(cohort), np.int64), np.zeros(len(cohort))
        self._times: list[tuple[Ints, Ints, Floats]] = []

    def answer(self, rows: Ints, items: Ints) -> Ints:
        """Get the score of each of these distinct students on their next item."""
        if self._respond is None:
            return self._cohort.answer(rows, items)
        step, elapsed = self._step[rows], self.elapsed[rows]
        scores, seconds = self._respond(rows, items, step, elapsed)
        self._step[rows] += 1
        if seconds is not None:
            self.elapsed[rows] += seconds
            self._times.append((rows, step, seconds))
        return scores

    def skip(self, rows: Ints, items: Ints) -> None:
        """Count new items that the cohort cannot answer. They still take a step, and their time."""
        if self._has_behaviors:
            self.answer(rows, items)
        else:
            self._step[rows] += 1

    def seconds(self, shown: int) -> Floats | None:
        """Tabulate the (B, shown) thinking times so far, or give None if no time is kept."""
        if not self._times:
            return None
        table = np.zeros((len(self._step), shown))
        for rows, step, seconds in self._times:
            table[rows, step] = seconds
        return table
