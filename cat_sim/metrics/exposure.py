"""How many students met each item, in counts that add up over batches."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Ints
from cat_sim.data.answers import Answers
from cat_sim.jit import kernel


class _Totals(NamedTuple):
    met: Ints | int = 0
    students: int = 0
    met_favourite: int = 0
    shared: float = 0.0
    paired: int = 0


_NOTHING = _Totals()


@dataclass(frozen=True, eq=False)
class ExposureCounts:
    """The batches of one release must be added one after another."""

    release: int
    halves: Ints
    """(2, items) how many of the release's even and odd students met each item."""
    students: int
    earlier: _Totals = _NOTHING

    @classmethod
    def of(cls, students: Ints, asked: Answers, items: int, release: int = 0) -> "ExposureCounts":
        return cls.by_level(students, asked, items, release, np.zeros(len(asked), int), 1)[0]

    @classmethod
    def by_level(
        cls, students: Ints, asked: Answers, items: int, release: int, levels: Ints, count: int
    ) -> list["ExposureCounts"]:
        rows = (2 * levels + (students & 1)).astype(np.int64)
        halves = _meetings(asked.starts, asked.item, rows, 2 * count, items).reshape(count, 2, -1)
        sizes = np.bincount(levels, minlength=count).tolist()
        return [cls(release, *one) for one in zip(halves, sizes, strict=True)]

    def __add__(self, other: "ExposureCounts") -> "ExposureCounts":
        if other.release != self.release:
            return ExposureCounts(other.release, other.halves, other.students, self._totals())
        students = self.students + other.students
        return ExposureCounts(self.release, self.halves + other.halves, students, self.earlier)

    @property
    def met(self) -> Ints:
        """How many students met each item."""
        return np.add(*self.halves, dtype=np.int64) + self.earlier.met

    @property
    def shares(self) -> np.ndarray:
        return self.met / (self.earlier.students + self.students)

    def peak(self) -> float:
        """The share of students who met the most used item.

        Releases may favour different items, which pooling would hide. But one release's few
        students have a favourite by chance, so it is picked on one half and counted on the other.
        """
        most = max(self.met.max(), self.earlier.met_favourite + self._met_favourite())
        return float(most / (self.earlier.students + self.students))

    def overlap(self) -> float:
        """The items that two students of one release have in common, as a share of a test."""
        totals = self._totals()
        return totals.shared / (totals.paired or np.nan)

    def utilization(self) -> float:
        return float(np.count_nonzero(self.met) / self.halves.shape[1])

    def _met_favourite(self) -> int:
        even, odd = self.halves
        return int(even[odd.argmax()] + odd[even.argmax()])

    def _totals(self) -> _Totals:
        earlier, met, has_pairs = self.earlier, self.halves.sum(axis=0), self.students > 1
        return _Totals(
            earlier.met + met,
            earlier.students + self.students,
            earlier.met_favourite + self._met_favourite(),
            earlier.shared + float(met @ (met - 1)) / max(self.students - 1, 1),
            earlier.paired + int(met.sum()) * has_pairs,
        )


@kernel
def _meetings(starts: Ints, items: Ints, rows: Ints, row_count: int, item_count: int) -> Ints:
    counts = np.zeros((row_count, item_count), np.int32)
    for student in range(len(rows)):
        row = counts[rows[student]]
        for item in items[starts[student] : starts[student + 1]]:
            row[item] += 1
    return counts
