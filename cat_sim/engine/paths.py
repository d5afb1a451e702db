"""The students still being tested, grouped so that equal histories are worked on once."""

from dataclasses import dataclass, replace

import numpy as np

from cat_sim.arrays import Floats, Ints, Mask, kernel


@dataclass(frozen=True, eq=False)
class Paths:
    """Student `students[i]` of the cohort is on path `path[i]`. The rest has a row a path."""

    students: Ints
    path: Ints
    items: Ints
    correct: Ints
    estimate: Floats | None = None
    """The last estimate, from which the next one starts."""

    def __len__(self) -> int:
        return len(self.items)

    @property
    def shared(self) -> bool:
        return len(self) < len(self.students)

    def leaders(self) -> Ints:
        """One student of each path."""
        leaders = np.empty(len(self), np.int64)
        leaders[self.path] = self.students
        return leaders

    def separated(self) -> "Paths":
        """A path for each student."""
        return self._rebuilt(self.students, np.arange(len(self.students)), self.path)

    def keeping(self, keep: Mask) -> "Paths":
        """Without the students of the other paths."""
        staying = keep[self.path]
        renumbered = (np.cumsum(keep) - 1)[self.path[staying]]
        return self._rebuilt(self.students[staying], renumbered, np.flatnonzero(keep))

    def extended(self, items: Ints, correct: Ints) -> "Paths":
        """After each path was asked one of `items` and each student gave one of `correct`."""
        paths = self
        if self.shared:
            path, parents, correct = _branch(self.path, correct, len(self))
            paths, items = self._rebuilt(self.students, path, parents), items[parents]
        else:
            correct = correct[np.argsort(self.path, kind="stable")]
        return replace(
            paths,
            items=np.column_stack([paths.items, items]),
            correct=np.column_stack([paths.correct, correct]),
        )

    def _rebuilt(self, students: Ints, path: Ints, rows: Ints) -> "Paths":
        estimate = None if self.estimate is None else self.estimate.take(rows, axis=0)
        items, correct = self.items.take(rows, axis=0), self.correct.take(rows, axis=0)
        return Paths(students, path, items, correct, estimate)


@kernel
def _branch(path: Ints, correct: Ints, paths: int) -> tuple[Ints, Ints, Ints]:
    """Each student's new path, and each new path's parent and answer."""
    taken = np.zeros(2 * paths, np.int64)
    for student in range(len(path)):
        taken[2 * path[student] + correct[student]] = 1
    forks = np.flatnonzero(taken)
    number = np.cumsum(taken) - 1
    return number[2 * path + correct], forks // 2, (forks % 2).astype(np.int8)
