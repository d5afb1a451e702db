"""The answers of a batch of students, stored sparsely."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask, Rows, blocks
from cat_sim.jit import kernel


@dataclass(frozen=True, eq=False)
class Answers:
    """Student `s` gave the answers `starts[s]` up to `starts[s + 1]`. Items are numbers from 0."""

    starts: Ints
    item: Ints
    correct: Ints
    """The score, from 0: for a right-or-wrong item, 1 is right."""

    def __post_init__(self) -> None:
        # One layout, so that each kernel is compiled once.
        for name, dtype in (("starts", np.int64), ("item", np.int32), ("correct", np.int8)):
            values = np.ascontiguousarray(getattr(self, name), dtype)
            object.__setattr__(self, name, values if values.flags.writeable else values.copy())

    @classmethod
    def from_counts(cls, counts: Ints, item: Ints, correct: Ints | Mask) -> "Answers":
        starts = np.concatenate([[0], np.cumsum(counts)])
        return cls(starts, item, correct.astype(np.int8, copy=False))

    @classmethod
    def from_table(cls, items: Ints, correct: Ints) -> "Answers":
        """From two (students, steps) tables, with -1 in `items` where there is no answer."""
        given = items >= 0
        if given.all():
            return cls(np.arange(len(items) + 1) * items.shape[1], items.ravel(), correct.ravel())
        return cls.from_counts(given.sum(axis=1), items[given], correct[given])

    @classmethod
    def none(cls, students: int) -> "Answers":
        return cls(np.zeros(students + 1, int), np.empty(0, int), np.empty(0, int))

    @classmethod
    def stack(cls, batches: Sequence["Answers"]) -> "Answers":
        """The students of several batches, one batch after another."""
        return cls.from_counts(
            np.concatenate([batch.counts for batch in batches]),
            np.concatenate([batch.item for batch in batches]),
            np.concatenate([batch.correct for batch in batches]),
        )

    def __len__(self) -> int:
        """The number of students."""
        return len(self.starts) - 1

    @cached_property
    def counts(self) -> Ints:
        """How many answers each student gave."""
        return np.diff(self.starts)

    @cached_property
    def student(self) -> Ints:
        """The student of each answer."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.counts)

    def positions(self, students: Rows) -> Ints:
        """Where the answers of `students` lie, in the order of `take`."""
        counts = self.counts[students]
        shifts = self.starts[:-1][students] - (np.cumsum(counts) - counts)
        return np.repeat(shifts, counts) + np.arange(counts.sum())

    def take(self, students: Rows) -> "Answers":
        """Some students, in the order given. One may come twice."""
        at = self.positions(students)
        return Answers.from_counts(self.counts[students], self.item[at], self.correct[at])

    def followed_by(self, later: "Answers", students: Ints | None = None) -> "Answers":
        """Each student's answers, and then their `later` ones. `students` is as in `take`."""
        rows = np.arange(len(self)) if students is None else students
        ours, theirs = ((one.starts, one.item, one.correct) for one in (self, later))
        return Answers(*_joined(ours, rows, theirs))

    def where(self, keep: Mask) -> "Answers":
        """The same students, with only some of their answers."""
        kept_before = np.concatenate([[0], np.cumsum(keep)])
        return Answers(kept_before[self.starts], self.item[keep], self.correct[keep])

    def blanked(self) -> "Answers":
        """The same items without their answers, so that a model asked about them cannot peek."""
        return Answers(self.starts, self.item, np.zeros_like(self.correct))

    def sums(self, values: Floats | Ints | Mask) -> Floats:
        """Each student's sum of a value given for each answer."""
        return np.bincount(self.student, values, minlength=len(self)).astype(float, copy=False)

    def ranks(self, values: Floats) -> Ints:
        """Each answer's rank, from 0, among its student's answers when sorted by `values`."""
        ranks = np.empty(len(values), np.int64)
        ranks[np.lexsort((values, self.student))] = self._columns()
        return ranks

    def table(self) -> tuple[Ints, Ints]:
        """The inverse of `from_table`."""
        items = np.full((len(self), self.counts.max(initial=0)), NO_ITEM, np.int32)
        correct = np.zeros(items.shape, np.int8)
        cells = self.student, self._columns()
        items[cells], correct[cells] = self.item, self.correct
        return items, correct

    def matrix(self, values: Floats, items: int) -> csr_array:
        """A sparse (students, items) matrix with a value for each answer."""
        return csr_array((values, self.item.copy(), self.starts), shape=(len(self), items))

    def _columns(self) -> Ints:
        return np.arange(len(self.item)) - self.starts[self.student]


_Arrays = tuple[Ints, Ints, Ints]


@kernel
def _joined(first: _Arrays, rows: Ints, second: _Arrays) -> _Arrays:
    starts = np.zeros(len(rows) + 1, np.int64)
    for at, row in enumerate(rows):
        count = first[0][row + 1] - first[0][row] + second[0][at + 1] - second[0][at]
        starts[at + 1] = starts[at] + count
    items, scores = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int8)
    to = np.uint64(0)
    for at, row in enumerate(rows):
        for source in range(np.uint64(first[0][row]), np.uint64(first[0][row + 1])):
            items[to], scores[to] = first[1][source], first[2][source]
            to += np.uint64(1)
        for source in range(np.uint64(second[0][at]), np.uint64(second[0][at + 1])):
            items[to], scores[to] = second[1][source], second[2][source]
            to += np.uint64(1)
    return starts, items, scores


def most_similar(answers: Answers, others: Answers | None, items: int) -> tuple[Ints, Floats]:
    """For each student, the first of `others` with the highest cosine, and that cosine.

    A right answer counts 1, a wrong one -1 and a missing one 0. Without `others`, students are
    matched with each other, and never with themselves.
    """
    pool = answers if others is None else others
    signs = pool.matrix(2 * pool.correct.astype(np.float32) - 1, items)
    lengths = np.sqrt(pool.counts.clip(1))
    closest, cosine = np.empty(len(answers), int), np.empty(len(answers))
    for block in blocks(len(answers), max(len(pool), items)):
        some = answers.take(block)
        own = some.matrix(2 * some.correct.astype(np.float32) - 1, items).toarray()
        cosines = (signs @ own.T).T / lengths / np.sqrt(some.counts.clip(1))[:, None]
        if others is None:
            np.fill_diagonal(cosines[:, block], -np.inf)
        closest[block], cosine[block] = cosines.argmax(axis=1), cosines.max(axis=1)
    return closest, cosine
