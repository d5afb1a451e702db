"""The pilot: simulated tests that set a release's exposure table before the first student."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.data.answers import Answers
from cat_sim.data.populations import SyntheticStudents
from cat_sim.draws import Draws
from cat_sim.engine.batch import run_in_cohorts
from cat_sim.engine.exposure import Exposure, ExposureCounts, ExposureTable
from cat_sim.engine.feasibility import cap_too_low
from cat_sim.engine.release import Release
from cat_sim.errors import InputError
from cat_sim.protocols import Population
from cat_sim.tracking import IRT

_RETENTION = (0.0, 0.0, 0.3, 0.3, 0.5, 0.5, 1.0, 1.0, 1.0)
"""The weight of earlier evidence in each round: little while the table moves, and then all."""
_CHECKING_ROUNDS = 4
_LEAST_ELIGIBILITY = 1e-3
_CAP_PRECISION = 0.02


class PilotResult(NamedTuple):
    table: ExposureTable
    peak_over_cap: float | None = None
    """If the cap did not hold, the highest exposure under the tightest table."""


@dataclass(frozen=True, eq=False)
class ExposurePilot:
    release: Release
    cap: Exposure
    students: Population
    draws: Draws

    @classmethod
    def of(
        cls, release: Release, students: Population | None, draws: Draws | None
    ) -> "ExposurePilot":
        """Set up a capped release's pilot. Without `students`, the tracker makes them up."""
        assert release.strategy.exposure is not None
        draws = (draws or Draws()).aside("exposure pilot")
        if students is None:
            if not release.tracker.offers >= IRT:
                raise InputError(
                    "this model cannot make up students to set the table on. Give `pilot`.",
                    key="exposure",
                )
            size = release.pilot_students * len(_RETENTION)
            students = SyntheticStudents(release.tracker.bank, size, draws)
        return cls(release, release.strategy.exposure, students, draws)

    def run(self) -> PilotResult:
        """Set the table with no eligibility below the cap, and tighten it if that is not enough."""
        table = ExposureTable.initial(self.cap, self.release.tracker.pool)
        for number, retention in enumerate(_RETENTION):
            table = table.learn(*self._give_tests(table, number), retention)
        if not table.leaks(self.release.forced_items):
            return PilotResult(table.never_looser())
        tight, peak = self._tighten(table)
        # A tight table costs accuracy, which is in vain if the cap fails all the same.
        return PilotResult((tight if peak is None else table).never_looser(), peak)

    def check(self) -> None:
        """Refuse a cap that does not hold in the pilot, and name the least one that does."""
        too_low, enough = self.cap.max, self.run().peak_over_cap
        if enough is None:
            return
        # Each step of this bisection is a whole pilot, which takes too long with shadow tests.
        while self.release.blueprint is None and enough - too_low > _CAP_PRECISION:
            middle = round((too_low + enough) / 2, 3)
            trial = replace(self, cap=self.cap.model_copy(update={"max": middle}))
            table = ExposureTable.initial(trial.cap, self.release.tracker.pool)
            holds = trial._tighten(table).peak_over_cap is None
            too_low, enough = (too_low, middle) if holds else (middle, enough)
        reason = "a pilot's tests needed more items than a lower one leaves open"
        raise cap_too_low(reason, min(round(enough + _CAP_PRECISION / 2, 2), 1))

    def _tighten(self, table: ExposureTable) -> PilotResult:
        """Let eligibilities fall below the cap, and try the table on further students."""
        for number, retention in enumerate(_RETENTION, len(_RETENTION)):
            table = table.learn(*self._give_tests(table, number), retention, _LEAST_ELIGIBILITY)
        tests, abilities = self._give_tests(table, 2 * len(_RETENTION), _CHECKING_ROUNDS)
        counts = ExposureCounts.of(self.cap, tests.table()[0], abilities, self.release.forced_items)
        over = ~counts.within_cap() & ~counts.included
        return PilotResult(table, float(counts.shares[over].max()) if over.any() else None)

    def _give_tests(
        self, table: ExposureTable, first_round: int, rounds: int = 1
    ) -> tuple[Answers, Floats | None]:
        """Return some rounds' answers and, for bands, the true abilities or else the estimates."""
        release, size = (
            replace(self.release, exposure=table, pretester=None),
            self.release.pilot_students,
        )
        numbers = first_round * size + np.arange(rounds * size)
        tests, abilities = [], []
        for cohort, answers in run_in_cohorts(release, self.students, numbers, self.draws):
            tests.append(answers)
            if self.cap.bands:
                true = cohort.abilities
                abilities.append(release.tracker.posterior(answers).mean if true is None else true)
        return Answers.stack(tests), np.concatenate(abilities) if abilities else None
