"""Collecting answers to new items: a replication's students, and the waves in which they come."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.config.populations import OwnStudents
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.pool import ItemPool
from cat_sim.data.populations import ReplayedStudents
from cat_sim.data.splits import Split, random_new_students
from cat_sim.draws import Draws
from cat_sim.engine import Release, SessionRecords, cohort_size, run_sessions
from cat_sim.engine.audit import AuditResult, audit
from cat_sim.errors import InputError, listing
from cat_sim.protocols import Cohort, Population, Takers
from cat_sim.studies.replication import Replication

_OLD_ANSWERS = 40
"""How many old items a made-up student answers outside the test."""
_WELL_KNOWN = 2000
"""The least number of made-up students who have answered a well-known item."""
_MAX_MADE_UP = 2_000_000
_SAFE_SHARE = 0.8
"""The share of the expected answers that a refusal advises, since their number varies."""
_GROWTH = 0.25
"""A wave has so many students for each one who has already been tested."""


@dataclass(frozen=True, eq=False)
class PretestStudents:
    """Those who take the tests, and those on whom the new items' predictions are scored.

    Both populations number the new items on from the old ones, as `pool.including_new` does.
    """

    pool: ItemPool
    draws: Draws
    takers: Population
    queue: Ints
    """The `takers`, in the order in which they come."""
    scored: Population
    """They train nothing."""
    made_up: bool
    truth: Bank | None
    """The true parameters of all the items, where they are known."""

    @classmethod
    def replay(cls, replication: Replication, pool: ItemPool) -> Self:
        """Let those who trained the old items take the tests too, if they answered a new one."""
        data = replication.data.on_items(pool.including_new)
        draws, scored = replication.draws, replication.new
        if scored.all():  # Beside a known bank every student is new, and only some can be spared.
            scored = random_new_students(len(scored), replication.scenario.p_n, draws)
        has_new = data.answers.sums(data.answers.item >= len(pool)) > 0
        if not (has_new & scored).any():
            problem = "none of the students who are kept for scoring answered a new item. Raise it."
            raise InputError(problem, key="p_n")
        queue = draws.generator("pretest").permutation(np.flatnonzero(has_new & ~scored))
        nothing = np.zeros(len(data.answers.item), bool)
        takers, others = (
            ReplayedStudents.of(data, Split(has_new & who, nothing, nothing))
            for who in (~scored, scored)
        )
        truth = replication.inputs.generating
        return cls(pool, draws, takers, queue, others, False, truth and _in_order(truth, pool))

    @classmethod
    def draw(cls, replication: Replication, pool: ItemPool, truth: Bank, k: int) -> Self:
        """Make up the scenario's population to be scored, and as many takers as `k` needs."""
        options: Any = replication.scenario.students
        draws, truth = replication.draws, _in_order(truth, pool)
        scored = options.draw(truth, draws, None)
        takers = replication.with_behaviors(
            options.pilot(truth, draws, None), truth, draws.aside("pilot")
        )
        if isinstance(options, OwnStudents):
            return cls(pool, draws, takers, takers.students, scored, True, None)
        queue = np.arange(min(_WELL_KNOWN + 10 * k * len(pool.new_items or ()), _MAX_MADE_UP))
        followed = None if options.has_profiles else scored.bank
        return cls(pool, draws, takers, queue, scored, True, followed)

    def check(self, k: int, slots: int) -> None:
        """Refuse a `k` that these students cannot give to every new item."""
        new = self.pool.including_new.items[len(self.pool) :]
        answers = np.full(len(new), len(self.queue) * slots / len(new))
        if not self.made_up:
            given = self.takers.cohort(self.queue).visible()
            given = given.where(given.item >= len(self.pool))
            shares = np.minimum(slots / given.counts[given.student], 1)
            answers = np.bincount(given.item - len(self.pool), shares, len(new))
        if k > (most := answers.min()):
            raise InputError(
                f"the data cannot give each new item {k:,} answers. With {slots} in a test, the "
                f"{len(self.queue):,} students who can take one give item {new[answers.argmin()]} "
                f"about {most:,.0f}. Keep `k` to {int(_SAFE_SHARE * most):,}, or name other "
                "`new_items`.",
                key="k",
            )

    def all_answers(self, k: int) -> Answers:
        """Collect the answers that make the new items well known, which are many more than `k`."""
        students = self.queue[: max(_WELL_KNOWN, 4 * k)] if self.made_up else self.queue
        return self.records(self.takers.cohort(students), students)

    def records(self, cohort: Cohort, students: Ints) -> Answers:
        """Return all a replayed student's answers. A made-up one answers only some old items."""
        if not self.made_up:
            return cohort.visible()
        old, every = len(self.pool), len(self.pool.including_new)
        order = self.draws.generator("old items").permutation(old)
        first = (self.draws.of("old items", students).uniform(1) * old).astype(int)
        some = order[(first + np.arange(min(old, _OLD_ANSWERS))) % old]
        items = np.hstack([some, np.tile(np.arange(old, every), (len(students), 1))])
        askable = np.ones(items.shape, bool)
        if cohort.askable is not None:
            askable = np.take_along_axis(cohort.askable, items, axis=1)
        scores = cohort.answer(np.nonzero(askable)[0], items[askable])
        return Answers.from_counts(askable.sum(axis=1), items[askable], scores)


class PretestWaves:
    """Students take a test in waves, and each wave's release knows who has answered so far.

    An item is no longer offered once it has `enough` answers.
    """

    def __init__(self, release: Release, students: PretestStudents, enough: int) -> None:
        assert release.pretester is not None
        self._release, self._pretester = release, release.pretester
        self._students, self._enough, self._first_new = students, enough, len(students.pool)
        self.waves: list[tuple[Ints, SessionRecords, AuditResult]] = []
        """The students of each wave, what they were shown, and the audit of their tests."""
        self._given = Answers.none(0)
        self._estimates: Floats = np.empty((0, len(students.pool.concepts)))

    def run_until(self, k: int) -> tuple[Answers, float]:
        """Return the tests up to the one that gives the last new item its kth answer, and a count.

        Later answers to the other new items are left out. Replayed students cannot fill every
        slot, so the count is that of the full tests which would hold as many new items.
        """
        while self._counts.min() < k:
            self._test_a_wave(k)
        given, is_new = self._given, self._given.item >= self._first_new
        earlier = np.zeros(len(given.item), np.int64)  # How many answers its item had before.
        by_item = np.argsort(given.item, kind="stable")
        in_order = given.item[by_item]
        earlier[by_item] = np.arange(len(earlier)) - np.searchsorted(in_order, in_order)
        tested = given.student[is_new & (earlier < k)].max(initial=-1) + 1
        slots_filled = np.count_nonzero(is_new[: given.starts[tested]])
        answers = given.where(~is_new | (earlier < k)).take(slice(tested))
        return answers, float(np.ceil(slots_filled / self._pretester.pretest.slots))

    def publish(self, bank: Bank) -> None:
        """From now on, assign the new items by their parameters in this bank of all the items."""
        self._pretester = replace(self._pretester, bank=bank.take(slice(self._first_new, None)))

    @property
    def _counts(self) -> Ints:
        every = len(self._students.pool.including_new)
        return np.bincount(self._given.item, minlength=every)[self._first_new :]

    def _test_a_wave(self, k: int) -> None:
        given, students, tracker = self._given, self._students, self._release.tracker
        counts, new_items = self._counts, self._pretester.bank.items
        one_answer_each = -(-len(new_items) // self._pretester.pretest.slots)
        size = min(max(one_answer_each, int(_GROWTH * len(given))), cohort_size(tracker.bank, True))
        if not len(wave := students.queue[len(given) :][:size]):
            raise InputError(
                f"after all {len(given):,} students, the new item {listing(new_items[counts < k])} "
                f"still has fewer than {k:,} answers. Keep `k` to {counts.min():,}.",
                key="k",
            )
        is_new = given.item >= self._first_new
        takers = Takers(
            given.item[is_new] - self._first_new, self._estimates[given.student[is_new]]
        )
        pretester = replace(self._pretester, takers=takers, wanted=counts < self._enough)
        release, cohort = replace(self._release, pretester=pretester), students.takers.cohort(wave)
        draws = students.draws.of("selection", wave)
        tests = run_sessions(release, cohort, draws, knows_new_items=True)
        posterior = tracker.posterior(tests.answers(), getattr(cohort, "covariates", None))
        shown = tests.as_shown()
        self.waves.append((wave, shown, audit(release, tests.items, True, cohort.abilities)[0]))
        self._given = Answers.stack([given, shown.answers()])
        self._estimates = np.vstack([self._estimates, posterior.mean])


def _in_order(bank: Bank, pool: ItemPool) -> Bank:
    """Put a bank's items into the order of `pool.including_new`, with the new ones last."""
    return replace(
        bank.take(bank.pool.numbers([*pool.including_new.items], "new_items")), new_items=None
    )
