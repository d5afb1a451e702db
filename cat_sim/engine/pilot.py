"""The pilot: tests that set a release's exposure table before anyone is admitted."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.data.answers import Answers
from cat_sim.data.populations import SyntheticStudents
from cat_sim.draws import Draws
from cat_sim.engine.batch import cohort_size, run_sessions
from cat_sim.engine.exposure import Exposure, ExposureCounts, ExposureTable
from cat_sim.engine.feasibility import cap_refusal
from cat_sim.engine.release import Release
from cat_sim.errors import InputError
from cat_sim.protocols import Population
from cat_sim.tracking import IRT

# How much of the earlier rounds each round remembers: little while the table moves, then all.
_MEMORY = (0.0, 0.0, 0.3, 0.3, 0.5, 0.5, 1.0, 1.0, 1.0)
_CHECKING_ROUNDS = 4
_LEAST_ELIGIBILITY = 1e-3
_CAP_STEP = 0.02


class Piloted(NamedTuple):
    table: ExposureTable
    unmet_peak: float | None = None
    """Where the cap did not hold: the exposure that the tightest table left."""


@dataclass(frozen=True, eq=False)
class Pilot:
    release: Release
    students: Population
    draws: Draws

    @classmethod
    def of(cls, release: Release, students: Population | None, draws: Draws | None) -> "Pilot":
        """Without `students`, the tracker's own model makes them up."""
        draws = (draws or Draws()).aside("exposure pilot")
        if students is None:
            if not release.tracker.offers >= IRT:
                raise InputError(
                    "this model cannot make up students to set the table on. Give `pilot`.",
                    key="exposure",
                )
            size = release.selector.pilot_students * len(_MEMORY)
            students = SyntheticStudents(release.tracker.bank, size, draws)
        return cls(release, students, draws)

    def run(self) -> Piloted:
        """Set the table with every item open at least as often as the cap, and tighten a leak."""
        usual = self.release.exposure
        assert usual is not None
        for number, memory in enumerate(_MEMORY):
            usual = usual.learn(*self._round(usual, number), memory)
        if not usual.leaks(self.release.included):
            return Piloted(usual.never_looser())
        tight, unmet_peak = self._tightened(usual)
        # A tight table costs accuracy, which is in vain if the cap fails all the same.
        return Piloted((tight if unmet_peak is None else usual).never_looser(), unmet_peak)

    def check(self) -> None:
        """Refuse a cap that does not hold in the pilot, and name the least one that does."""
        if (enough := self.run().unmet_peak) is None:
            return
        too_low, pool = self._exposure.max, self.release.tracker.pool
        # Each step is a whole pilot, which takes too long with shadow tests.
        while self.release.assembly is None and enough - too_low > _CAP_STEP:
            middle = round((too_low + enough) / 2, 3)
            table = ExposureTable.cautious(self._exposure.model_copy(update={"max": middle}), pool)
            holds = self._tightened(table).unmet_peak is None
            too_low, enough = (too_low, middle) if holds else (middle, enough)
        reason = "a pilot's tests needed more items than a lower one leaves open"
        raise cap_refusal(reason, min(round(enough + _CAP_STEP / 2, 2), 1))

    @property
    def _exposure(self) -> Exposure:
        assert self.release.strategy.exposure is not None
        return self.release.strategy.exposure

    def _tightened(self, table: ExposureTable) -> Piloted:
        """With eligibilities below the cap where they must be, and tried on further students."""
        for number, memory in enumerate(_MEMORY, len(_MEMORY)):
            table = table.learn(*self._round(table, number), memory, _LEAST_ELIGIBILITY)
        tests, abilities = self._round(table, 2 * len(_MEMORY), _CHECKING_ROUNDS)
        cap, included = self._exposure.model_copy(update={"max": table.cap}), self.release.included
        exposed = ExposureCounts.of(cap, tests.table()[0], len(included), abilities, included)
        over = ~exposed.within_cap() & ~included
        return Piloted(table, float(exposed.shares[over].max()) if over.any() else None)

    def _round(
        self, table: ExposureTable, number: int, rounds: int = 1
    ) -> tuple[Answers, Floats | None]:
        """Some tests and, for bands, their students' abilities or else estimates.

        The students of a small pilot sit more than once.
        """
        release, everyone = (
            replace(self.release, exposure=table, pretester=None),
            self.students.students,
        )
        a_round = release.selector.pilot_students
        seats = number * a_round + np.arange(rounds * a_round)
        by_item = self.students.cohort(everyone[:1]).askable is not None
        size = cohort_size(release.tracker.bank, by_item)
        tests, abilities = [], []
        for block in np.split(seats, range(size, len(seats), size)):
            cohort = self.students.cohort(everyone[block % len(everyone)])
            tests.append(run_sessions(release, cohort, self.draws.of("selection", block)).answers())
            if len(table.cuts):
                known = cohort.abilities
                abilities.append(
                    release.tracker.posterior(tests[-1]).mean if known is None else known
                )
        return Answers.stack(tests), np.concatenate(abilities) if abilities else None
