"""Answers under the user's own ids, with the concepts that each item needs."""

from dataclasses import dataclass, replace

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Labels, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.pool import ItemPool


@dataclass(frozen=True, eq=False)
class Dataset:
    """Recorded answers: at most one for a student and an item, sorted by item in each student."""

    students: Labels
    qmatrix: ItemPool
    answers: Answers
    seconds: Floats | None = None
    """The time taken over each answer, where it was logged. NaN marks a gap."""
    abilities: Floats | None = None
    """(students, concepts), known only for synthetic data."""
    covariates: Attributes | None = None
    """What is known of each student beforehand."""
    item_model: str | None = None
    """The response model to calibrate, where the user named one."""
    order: Floats | None = None
    """A number for each answer that is higher for a student's later ones, where the log tells."""

    @classmethod
    def unanswered(cls, qmatrix: ItemPool) -> "Dataset":
        return cls(np.empty(0, object), qmatrix, Answers.none(0))

    @property
    def is_sparse(self) -> bool:
        """Whether the average student answered less than half of the items."""
        return 2 * len(self.answers.item) < len(self.students) * len(self.qmatrix)

    @property
    def pool(self) -> ItemPool:
        return self.qmatrix

    def take(self, students: Ints) -> "Dataset":
        """Some of the students, with all the items."""
        positions = self.answers.positions(students)
        return Dataset(
            self.students[students],
            self.qmatrix,
            self.answers.take(students),
            None if self.seconds is None else self.seconds[positions],
            None if self.abilities is None else self.abilities[students],
            None if self.covariates is None else self.covariates.take(students),
            self.item_model,
            None if self.order is None else self.order[positions],
        )

    def on_items(self, pool: ItemPool) -> "Dataset":
        """The same students, with their answers to the items of `pool`, which are matched by id."""
        places = np.array([pool.position.get(item, NO_ITEM) for item in self.qmatrix.items])
        kept = self.where(places[self.answers.item] != NO_ITEM)
        items = places[kept.answers.item]
        at = np.lexsort((items, kept.answers.student))
        answers = Answers(kept.answers.starts, items[at], kept.answers.correct[at])
        seconds, order = (None if one is None else one[at] for one in (kept.seconds, kept.order))
        return replace(self, qmatrix=pool, answers=answers, seconds=seconds, order=order)

    def where(self, keep: Mask) -> "Dataset":
        """The same students, with only some of their answers."""
        seconds = None if self.seconds is None else self.seconds[keep]
        order = None if self.order is None else self.order[keep]
        return replace(self, answers=self.answers.where(keep), seconds=seconds, order=order)
