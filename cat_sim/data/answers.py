"""The answers of a batch of students, stored sparsely."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask, Rows, blocks
from cat_sim.jit import kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Answers:
    """The answers of several students in flat arrays, one student after another.

    Students and items are numbered from 0. `len` is the number of students.

    Attributes:
        starts: (students + 1,) Student s gave the answers from `starts[s]` up to `starts[s + 1]`.
        item: (answers,) The item of each answer.
        correct: (answers,) The score of each answer, from 0. For a binary item, 1 is right.

    Example:
        >>> items, scores = np.array([[0, 2], [1, -1]]), np.array([[1, 1], [0, 0]])
        >>> answers = cat_sim.Answers.from_table(items, scores)
        >>> answers.student.tolist(), answers.sums(answers.correct).tolist()
        ([0, 0, 1], [2.0, 0.0])
    """

    starts: Ints
    item: Ints
    correct: Ints

    def __post_init__(self) -> None:
        # With one memory layout, each kernel is compiled only once.
        for name, dtype in (("starts", np.int64), ("item", np.int32), ("correct", np.int8)):
            values = np.ascontiguousarray(getattr(self, name), dtype)
            object.__setattr__(self, name, values if values.flags.writeable else values.copy())

    @classmethod
    def from_counts(cls, counts: Ints, item: Ints, correct: Ints | Mask) -> "Answers":
        """Build answers from flat arrays.

        Args:
            counts: (students,) How many answers each student gave.
            item: (answers,) The item of each answer, one student after another.
            correct: (answers,) The score of each answer.
        """
        return cls(_offsets(counts), item, correct.astype(np.int8, copy=False))

    @classmethod
    def from_table(cls, items: Ints, correct: Ints) -> "Answers":
        """Build answers from tables with a row for each student.

        Args:
            items: (students, steps) The items, with -1 where there is no answer.
            correct: (students, steps) The scores.

        Returns:
            Each student's answers, in the order of their row.
        """
        given = items >= 0
        if given.all():
            return cls(np.arange(len(items) + 1) * items.shape[1], items.ravel(), correct.ravel())
        return cls.from_counts(given.sum(axis=1), items[given], correct[given])

    @classmethod
    def from_mask(cls, wanted: Mask, answer: Callable[[Ints, Ints], Ints]) -> "Answers":
        """Collect the answers to the items that a mask marks.

        Args:
            wanted: (students, items) Whether each student answers each item.
            answer: Returns the score of student `rows[i]` on `items[i]`, as `answer(rows, items)`.
        """
        rows, items = np.nonzero(wanted)
        return cls.from_counts(wanted.sum(axis=1), items, answer(rows, items))

    @classmethod
    def none(cls, students: int) -> "Answers":
        """Build a batch of this many students who have answered nothing."""
        return cls(np.zeros(students + 1, int), np.empty(0, int), np.empty(0, int))

    @classmethod
    def stack(cls, batches: Sequence["Answers"]) -> "Answers":
        """Join the students of several batches, one batch after another."""
        return cls.from_counts(
            np.concatenate([batch.counts for batch in batches]),
            np.concatenate([batch.item for batch in batches]),
            np.concatenate([batch.correct for batch in batches]),
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def counts(self) -> Ints:
        """(students,) How many answers each student gave."""
        return np.diff(self.starts)

    @cached_property
    def student(self) -> Ints:
        """(answers,) The student of each answer."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.counts)

    def take(self, students: Rows) -> "Answers":
        """Select some students.

        Args:
            students: Their numbers, or a slice. One may come twice.

        Returns:
            Their answers, with the students numbered from 0 in that order.
        """
        at = self.positions(students)
        return Answers.from_counts(self.counts[students], self.item[at], self.correct[at])

    def positions(self, students: Rows) -> Ints:
        """Return the indices in the flat arrays of the answers that `take(students)` selects."""
        counts = self.counts[students]
        shifts = self.starts[:-1][students] - (np.cumsum(counts) - counts)
        return np.repeat(shifts, counts) + np.arange(counts.sum())

    def where(self, keep: Mask) -> "Answers":
        """Keep every student, but only the answers that the (answers,) mask `keep` marks."""
        return Answers(_offsets(keep)[self.starts], self.item[keep], self.correct[keep])

    def followed_by(self, later: "Answers", students: Ints | None = None) -> "Answers":
        """Append to each student's answers those that they gave later.

        Args:
            later: The further answers, with a row for each of `students`.
            students: The students to select from this batch. By default they are all of it.
        """
        rows = np.arange(len(self)) if students is None else students
        starts = _offsets(self.counts[rows]) + later.starts
        joined = starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int8)
        first, second = ((one.starts, one.item, one.correct) for one in (self, later))
        _interleave(first, rows, second, joined)
        return Answers(*joined)

    def without_scores(self) -> "Answers":
        """Set every score to 0, so that a model which is to predict them cannot see them."""
        return Answers(self.starts, self.item, np.zeros_like(self.correct))

    def sums(self, values: Floats | Ints | Mask) -> Floats:
        """Add up a value for each student.

        Args:
            values: (answers,) A number for each answer, such as `correct`.

        Returns:
            (students,) The sums, which are 0 for a student without answers.
        """
        return np.bincount(self.student, values, minlength=len(self)).astype(float, copy=False)

    def ranks(self, values: Floats) -> Ints:
        """Rank each student's answers, from 0, by the (answers,) `values`."""
        ranks = np.empty(len(values), np.int64)
        ranks[np.lexsort((values, self.student))] = self._steps()
        return ranks

    def table(self) -> tuple[Ints, Ints]:
        """Return the (students, steps) tables of items and of scores that `from_table` takes."""
        items = np.full((len(self), self.counts.max(initial=0)), NO_ITEM, np.int32)
        correct = np.zeros(items.shape, np.int8)
        cells = self.student, self._steps()
        items[cells], correct[cells] = self.item, self.correct
        return items, correct

    def matrix(self, values: Floats, items: int) -> "csr_array":
        """Put the (answers,) `values` into a sparse (students, `items`) matrix."""
        from scipy.sparse import csr_array  # It is slow to import.

        return csr_array((values, self.item.copy(), self.starts), shape=(len(self), items))

    def _steps(self) -> Ints:
        return np.arange(len(self.item)) - self.starts[self.student]


def most_similar(answers: Answers, others: Answers | None, items: int) -> tuple[Ints, Floats]:
    """Find for each student the first of `others` with the highest cosine, and that cosine.

    A right answer counts 1, a wrong one -1 and a missing one 0. Without `others`, students are
    matched with each other, and never with themselves.
    """
    candidates = answers if others is None else others
    signs = candidates.matrix(2 * candidates.correct.astype(np.float32) - 1, items)
    lengths = np.sqrt(candidates.counts.clip(1))
    closest, cosine = np.empty(len(answers), int), np.empty(len(answers))
    for block in blocks(len(answers), max(len(candidates), items)):
        some = answers.take(block)
        own = some.matrix(2 * some.correct.astype(np.float32) - 1, items).toarray()
        cosines = (signs @ own.T).T / lengths / np.sqrt(some.counts.clip(1))[:, None]
        if others is None:
            np.fill_diagonal(cosines[:, block], -np.inf)
        closest[block], cosine[block] = cosines.argmax(axis=1), cosines.max(axis=1)
    return closest, cosine


def _offsets(counts: Ints | Mask) -> Ints:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, dtype=np.int64, out=offsets[1:])
    return offsets


_Arrays = tuple[Ints, Ints, Ints]


@kernel
def _interleave(first: _Arrays, rows: Ints, second: _Arrays, joined: _Arrays) -> None:
    """Fill in the items and scores of `joined`. Unsigned indices need no test for a minus."""
    _, items, scores = joined
    to = np.uint64(0)
    for at in range(len(rows)):
        for source in range(np.uint64(first[0][rows[at]]), np.uint64(first[0][rows[at] + 1])):
            items[to], scores[to] = first[1][source], first[2][source]
            to += np.uint64(1)
        for source in range(np.uint64(second[0][at]), np.uint64(second[0][at + 1])):
            items[to], scores[to] = second[1][source], second[2][source]
            to += np.uint64(1)
