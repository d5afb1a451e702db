"""The pilot: tests that set a release's exposure table before anyone is admitted."""

from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.data.answers import Answers
from cat_sim.data.populations import SyntheticStudents
from cat_sim.draws import Draws
from cat_sim.engine.exposure import Exposed, ExposureTable
from cat_sim.engine.feasibility import cap_refusal
from cat_sim.engine.release import Release
from cat_sim.engine.sessions import cohort_size, run_sessions
from cat_sim.errors import InputError
from cat_sim.protocols import Population
from cat_sim.tracking import IRT

# How much of the earlier rounds each round remembers: little while the table moves, then all.
_MEMORY = (0.0, 0.0, 0.3, 0.3, 0.5, 0.5, 1.0, 1.0, 1.0)
_CHECKING_ROUNDS = 4
_LEAST_ELIGIBILITY = 1e-3
_CAP_STEP = 0.01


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
        release, rounds = self.release, count()
        assert release.exposure is not None and release.strategy.exposure is not None
        usual = release.exposure
        for memory in _MEMORY:
            usual = usual.learn(*self._round(usual, next(rounds)), memory)
        if not usual.leaks(release.included):
            return Piloted(usual.never_looser())
        tight = usual
        for memory in _MEMORY:
            tight = tight.learn(*self._round(tight, next(rounds)), memory, _LEAST_ELIGIBILITY)
        tests, abilities = self._round(tight, next(rounds), _CHECKING_ROUNDS)
        cap, included = release.strategy.exposure, release.included
        exposed = Exposed.of(cap, tests.table()[0], len(included), abilities, included)
        if (over := ~exposed.within_cap() & ~included).any():
            # A tight table costs accuracy, which is in vain if the cap fails all the same.
            return Piloted(usual.never_looser(), float(exposed.shares[over].max()))
        return Piloted(tight.never_looser())

    def check(self) -> None:
        """Refuse a cap that does not hold in the pilot, and name the least one that does."""
        if (enough := self.run().unmet_peak) is None:
            return
        assert self.release.strategy.exposure is not None
        too_low = self.release.strategy.exposure.max
        # Each step is a whole pilot, which takes too long with shadow tests.
        while self.release.assembly is None and enough - too_low > _CAP_STEP:
            middle = round((too_low + enough) / 2, 3)
            holds = self._with_cap(middle).run().unmet_peak is None
            too_low, enough = (too_low, middle) if holds else (middle, enough)
        reason = "a pilot's tests needed more items than it leaves open"
        raise cap_refusal(reason, min(enough + _CAP_STEP, 1))

    def _with_cap(self, cap: float) -> "Pilot":
        strategy = self.release.strategy
        assert strategy.exposure is not None
        exposure = strategy.exposure.model_copy(update={"max": cap})
        release = replace(
            self.release,
            strategy=strategy.model_copy(update={"exposure": exposure}),
            exposure=ExposureTable.cautious(exposure, self.release.tracker.pool),
        )
        return replace(self, release=release)

    def _round(
        self, table: ExposureTable, number: int, rounds: int = 1
    ) -> tuple[Answers, Floats | None]:
        """Some tests and, for bands, their students' abilities or else estimates.

        The students of a small pilot sit more than once.
        """
        release, everyone = replace(self.release, exposure=table), self.students.students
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
