"""Answers under the user's own ids, with the concepts that each item needs."""

from dataclasses import dataclass, replace

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Labels, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.pool import ItemPool


@dataclass(frozen=True, eq=False)
class Dataset:
    """Students' answers to a pool of items, as `read_dataset` and `load_dataset` return them.

    A student has at most one answer to an item, and each student's are sorted by item.

    Attributes:
        students: (students,) The students' ids, as text.
        pool: The items, with the concepts that each needs.
        answers: The answers, which number the students and items in the order of those two.
        seconds: (answers,) The time that each answer took, if it was logged. NaN marks a gap.
        abilities: (students, concepts) The true abilities, which only synthetic data has.
        covariates: What is known of each student beforehand, if anything.
        item_model: The response model to calibrate, if the user named one.
        order: (answers,) Numbers that are higher for a student's later answers, if the log tells.
    """

    students: Labels
    pool: ItemPool
    answers: Answers
    seconds: Floats | None = None
    abilities: Floats | None = None
    covariates: Attributes | None = None
    item_model: str | None = None
    order: Floats | None = None

    @classmethod
    def unanswered(cls, pool: ItemPool) -> "Dataset":
        """Build a dataset that has the items of `pool` and no students."""
        return cls(np.empty(0, object), pool, Answers.none(0))

    @property
    def qmatrix(self) -> ItemPool:
        """The `pool`, under the name of the file that it is read from."""
        return self.pool

    @property
    def is_sparse(self) -> bool:
        """Whether the average student answered less than half of the items."""
        return 2 * len(self.answers.item) < len(self.students) * len(self.pool)

    def take(self, students: Ints) -> "Dataset":
        """Select some students.

        Args:
            students: Their numbers, from 0.

        Returns:
            A dataset of those students in that order, with all the items.
        """
        return replace(
            self._with_answers(self.answers.take(students), self.answers.positions(students)),
            students=self.students[students],
            abilities=None if self.abilities is None else self.abilities[students],
            covariates=None if self.covariates is None else self.covariates.take(students),
        )

    def where(self, keep: Mask) -> "Dataset":
        """Keep every student, but only the answers that the (answers,) mask `keep` marks."""
        return self._with_answers(self.answers.where(keep), keep)

    def on_items(self, pool: ItemPool) -> "Dataset":
        """Keep the answers to the items of `pool`, matched by id, and number them as it does."""
        numbers = np.array([pool.position.get(item, NO_ITEM) for item in self.pool.items])
        kept = self.where(numbers[self.answers.item] != NO_ITEM)
        items = numbers[kept.answers.item]
        at = np.lexsort((items, kept.answers.student))
        answers = Answers(kept.answers.starts, items[at], kept.answers.correct[at])
        return replace(kept._with_answers(answers, at), pool=pool)

    def _with_answers(self, answers: Answers, selected: Ints | Mask) -> "Dataset":
        """Replace the answers by `selected` ones, with their own times and order."""
        seconds = None if self.seconds is None else self.seconds[selected]
        order = None if self.order is None else self.order[selected]
        return replace(self, answers=answers, seconds=seconds, order=order)
