"""How many students met each item, in counts that add up over batches."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.jit import kernel


class _Totals(NamedTuple):
    """Sums over whole releases."""

    met: Ints | int = 0
    students: int = 0
    met_top_item: int = 0
    shared_items: float = 0.0
    paired_items: int = 0


_NO_TOTALS = _Totals()


@dataclass(frozen=True, eq=False)
class ItemUsage:
    """The use of each item. When adding, the batches of one release must follow one another."""

    release: int
    halves: Ints
    """(2, items): how many of the release's even and odd students met each item."""
    students: int
    earlier: _Totals = _NO_TOTALS
    """The releases before this one."""

    @classmethod
    def of(cls, students: Ints, asked: Answers, items: int, release: int = 0) -> "ItemUsage":
        return cls.by_level(students, asked, items, release, np.zeros(len(asked), int), 1)[0]

    @classmethod
    def by_level(
        cls, students: Ints, asked: Answers, items: int, release: int, levels: Ints, count: int
    ) -> list["ItemUsage"]:
        """Count the students of each of `count` levels apart."""
        rows = (2 * levels + (students & 1)).astype(np.int64)
        counts = _count_items(asked.starts, asked.item, rows, 2 * count, items)
        sizes = np.bincount(levels, minlength=count).tolist()
        return [cls(release, *one) for one in zip(counts.reshape(count, 2, -1), sizes, strict=True)]

    def __add__(self, other: "ItemUsage") -> "ItemUsage":
        if other.release != self.release:
            return ItemUsage(other.release, other.halves, other.students, self._totals())
        students = self.students + other.students
        return ItemUsage(self.release, self.halves + other.halves, students, self.earlier)

    @property
    def met(self) -> Ints:
        """How many students met each item."""
        return np.add(*self.halves, dtype=np.int64) + self.earlier.met

    @property
    def shares(self) -> Floats:
        """Each item's exposure rate."""
        return self.met / (self.earlier.students + self.students)

    def peak(self) -> float:
        """Return the share of students who met the most used item.

        Releases may favour different items, which pooling would hide. But a release with few
        students has a top item by chance, so it is picked on one half and counted on the other.
        """
        totals = self._totals()
        return float(max(np.max(totals.met), totals.met_top_item) / totals.students)

    def overlap(self) -> float:
        """Return the share of a test that two students of one release have in common."""
        totals = self._totals()
        return totals.shared_items / (totals.paired_items or np.nan)

    def utilization(self) -> float:
        """Return the share of the items that anyone met."""
        return float(np.count_nonzero(self.met) / self.halves.shape[1])

    def _totals(self) -> _Totals:
        earlier, (even, odd), met = self.earlier, self.halves, self.halves.sum(axis=0)
        return _Totals(
            earlier.met + met,
            earlier.students + self.students,
            earlier.met_top_item + int(even[odd.argmax()] + odd[even.argmax()]),
            earlier.shared_items + float(met @ (met - 1)) / max(self.students - 1, 1),
            earlier.paired_items + (int(met.sum()) if self.students > 1 else 0),
        )


@kernel
def _count_items(starts: Ints, items: Ints, rows: Ints, row_count: int, item_count: int) -> Ints:
    counts = np.zeros((row_count, item_count), np.int32)
    for student in range(len(rows)):
        row = counts[rows[student]]
        for item in items[starts[student] : starts[student + 1]]:
            row[item] += 1
    return counts
