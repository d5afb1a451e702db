"""The students of one replication: those who take the pretest, and those who are scored."""

from dataclasses import dataclass, replace

import numpy as np

from cat_sim.arrays import Ints, Mask
from cat_sim.config.populations import OwnStudents
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.pool import ItemPool
from cat_sim.data.splits import Split, random_new_students
from cat_sim.draws import Draws
from cat_sim.errors import InputError
from cat_sim.protocols import Cohort, Population
from cat_sim.studies.replication import Replication

_OLD_ANSWERS = 40
"""How many old items a made-up student answers outside the test."""
_WELL_KNOWN = 2000
"""The least number of made-up students who have answered a well-known item."""
_MAX_MADE_UP = 2_000_000
_SAFE_SHARE = 0.8


@dataclass(frozen=True, eq=False)
class Students:
    """Both populations number the new items on from the old ones, as `pool.whole` does."""

    pool: ItemPool
    draws: Draws
    pretested: Population
    queue: Ints
    """Who takes a test, in their order."""
    scored: Population
    """They train nothing."""
    made_up: bool
    truth: Bank | None
    """Of all the items, where it is known."""

    @classmethod
    def replayed(cls, whole: Replication, pool: ItemPool) -> "Students":
        """Those who trained the old items take the pretest too, if they answered a new one."""
        data, draws, scored = whole.data.on_items(pool.whole), whole.draws, _scored(whole)
        has_new = data.answers.sums(data.answers.item >= len(pool)) > 0
        if not (has_new & scored).any():
            problem = "none of the students who are kept for scoring answered a new item. Raise it."
            raise InputError(problem, key="p_n")
        queue = draws.generator("pretest").permutation(np.flatnonzero(has_new & ~scored))
        nothing = np.zeros(len(data.answers.item), bool)
        replay = whole.scenario.students.replay  # type: ignore[attr-defined]
        pretested, tested = (
            replay(data, Split(has_new & who, nothing, nothing)) for who in (~scored, scored)
        )
        truth = whole.inputs.generating
        return cls(pool, draws, pretested, queue, tested, False, truth and _ordered(truth, pool))

    @classmethod
    def drawn(cls, whole: Replication, pool: ItemPool, truth: Bank, k: int) -> "Students":
        """`population` says how many are scored. As many others take the pretest as `k` needs."""
        students, draws, truth = whole.scenario.students, whole.draws, _ordered(truth, pool)
        scored = students.draw(truth, draws, None)  # type: ignore[attr-defined]
        pretested = students.pilot(truth, draws, None)  # type: ignore[attr-defined]
        pretested = whole.behaving(pretested, truth, draws.aside("pilot"))
        if isinstance(students, OwnStudents):
            return cls(pool, draws, pretested, pretested.students, scored, True, None)
        queue = np.arange(min(_WELL_KNOWN + 10 * k * len(pool.new_items or ()), _MAX_MADE_UP))
        followed = None if students.has_profiles else scored.bank
        return cls(pool, draws, pretested, queue, scored, True, followed)

    def check(self, k: int, slots: int) -> None:
        """Refuse a `k` that these students cannot give to every new item."""
        new = self.pool.whole.items[len(self.pool) :]
        answers = np.full(len(new), len(self.queue) * slots / len(new))
        if not self.made_up:
            given = self.pretested.cohort(self.queue).visible()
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

    def well_known(self, k: int) -> Answers:
        """All the answers that can be had, which are many more than `k` for each new item."""
        students = self.queue[: max(_WELL_KNOWN, 4 * k)] if self.made_up else self.queue
        return self.records(self.pretested.cohort(students), students)

    def records(self, cohort: Cohort, students: Ints) -> Answers:
        """All of a replayed student's answers. A made-up one gives some to the old items."""
        if not self.made_up:
            return cohort.visible()
        old, every = len(self.pool), len(self.pool.whole)
        order = self.draws.generator("old items").permutation(old)
        first = (self.draws.of("old items", students).uniform(1) * old).astype(int)
        some = order[(first + np.arange(min(old, _OLD_ANSWERS))) % old]
        items = np.hstack([some, np.tile(np.arange(old, every), (len(students), 1))])
        askable = np.ones(items.shape, bool)
        if cohort.askable is not None:
            askable = np.take_along_axis(cohort.askable, items, axis=1)
        scores = cohort.answer(np.nonzero(askable)[0], items[askable])
        return Answers.from_counts(askable.sum(axis=1), items[askable], scores)


def _scored(whole: Replication) -> Mask:
    """Beside a known bank every student is new, and only a share `p_n` of them can be spared."""
    if whole.new.all():
        return random_new_students(len(whole.new), whole.scenario.p_n, whole.draws)
    return whole.new


def _ordered(bank: Bank, pool: ItemPool) -> Bank:
    return replace(bank.take(bank.numbers([*pool.whole.items], "new_items")), new_items=None)
