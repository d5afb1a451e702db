"""Students take a test in waves, and each wave's release knows who has answered so far."""

from dataclasses import replace

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.engine import Release, SessionRecords, cohort_size, run_sessions
from cat_sim.engine.audit import AuditResult, audit
from cat_sim.errors import InputError, listing
from cat_sim.protocols import Takers
from cat_sim.studies.new_items.students import Students

_GROWTH = 0.25
"""A wave has so many students for each one who has already been tested."""


class Pretesting:
    """An item is no longer offered once it has `enough` answers."""

    def __init__(self, release: Release, students: Students, enough: int) -> None:
        assert release.pretester is not None
        self._release, self._pretester = release, release.pretester
        self._students, self._enough, self._first = students, enough, len(students.pool)
        self.waves: list[tuple[Ints, SessionRecords]] = []
        """The students of each, and what they were shown."""
        self.findings: list[AuditResult] = []
        self._given = Answers.none(0)
        self._estimates: Floats = np.empty((0, len(students.pool.concepts)))

    def until(self, k: int) -> tuple[Answers, float]:
        """The tests up to the one in which the last new item gets its kth answer, and their number.

        Later answers to the other new items are left out. Replayed students cannot fill every
        slot, so the number is that of the full tests which would hold as many new items.
        """
        while self._counts.min() < k:
            self._test_a_wave(k)
        given, is_new = self._given, self._given.item >= self._first
        turn = np.zeros(len(given.item), np.int64)
        by_item = np.argsort(given.item, kind="stable")
        in_order = given.item[by_item]
        turn[by_item] = np.arange(len(turn)) - np.searchsorted(in_order, in_order)
        tested = given.student[is_new & (turn < k)].max(initial=-1) + 1
        slots_filled = np.count_nonzero(is_new[: given.starts[tested]])
        answers = given.where(~is_new | (turn < k)).take(slice(tested))
        return answers, float(np.ceil(slots_filled / self._pretester.pretest.slots))

    def publish(self, bank: Bank) -> None:
        """From now on, the new items are assigned by their parameters in this whole bank."""
        self._pretester = replace(self._pretester, bank=bank.take(slice(self._first, None)))

    @property
    def _counts(self) -> Ints:
        every = len(self._students.pool.whole)
        return np.bincount(self._given.item, minlength=every)[self._first :]

    def _test_a_wave(self, k: int) -> None:
        given, students, tracker = self._given, self._students, self._release.tracker
        once_round = -(-len(self._pretester.bank) // self._pretester.pretest.slots)
        size = min(max(once_round, int(_GROWTH * len(given))), cohort_size(tracker.bank, True))
        if not len(wave := students.queue[len(given) :][:size]):
            counts = self._counts
            raise InputError(
                f"after all {len(given):,} students, the new item "
                f"{listing(self._pretester.bank.items[counts < k])} still has fewer than {k:,} "
                f"answers. Keep `k` to {counts.min():,}.",
                key="k",
            )
        is_new = given.item >= self._first
        takers = Takers(given.item[is_new] - self._first, self._estimates[given.student[is_new]])
        pretester = replace(self._pretester, takers=takers, wanted=self._counts < self._enough)
        release, cohort = (
            replace(self._release, pretester=pretester),
            students.pretested.cohort(wave),
        )
        draws = students.draws.of("selection", wave)
        tests = run_sessions(release, cohort, draws, knows_new_items=True)
        posterior = tracker.posterior(tests.answers(), getattr(cohort, "covariates", None))
        self.waves.append((wave, shown := tests.as_shown()))
        self.findings.append(audit(release, tests.items, True, cohort.abilities)[0])
        self._given = Answers.stack([given, shown.answers()])
        self._estimates = np.vstack([self._estimates, posterior.mean])
