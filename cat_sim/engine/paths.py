"""The students still being tested, grouped so that equal histories are worked on once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cat_sim.arrays import Ints, Mask
from cat_sim.draws import StudentDraws
from cat_sim.engine.state import State
from cat_sim.engine.transitions import record
from cat_sim.jit import kernel


@dataclass(frozen=True, eq=False)
class Paths:
    """Student `students[i]` of the cohort is on path `path[i]`. The state has a row a path."""

    students: Ints
    path: Ints
    state: State
    shared: bool = False
    """The state's draws are nobody's own. Otherwise student i is on path i."""

    def __len__(self) -> int:
        return len(self.state)

    def separated(self, draws: StudentDraws, most: int) -> Iterator["Paths"]:
        """A path for each student, with their own row of the cohort's `draws`, `most` at a time."""
        for first in range(0, len(self.students), most):
            students, path = (one[first : first + most] for one in (self.students, self.path))
            state = replace(self.state.take(path), draws=draws.take(students))
            yield Paths(students, np.arange(len(students)), state)

    def keeping(self, keep: Mask) -> "Paths":
        """Without the students of the other paths."""
        staying = keep[self.path]
        renumbered = (np.cumsum(keep) - 1)[self.path[staying]]
        state = self.state.take(np.flatnonzero(keep))
        return Paths(self.students[staying], renumbered, state, self.shared)

    def halves(self) -> list["Paths"]:
        first = np.arange(len(self)) < len(self) // 2
        return [self.keeping(~first), self.keeping(first)]

    def after(self, scores: Ints) -> "Paths":
        """After each student's score on the item that their path was offered."""
        if not self.shared:
            return Paths(self.students, self.path, record(self.state, scores))
        path, parents, scores = _branch(self.path, np.ascontiguousarray(scores, np.int8), len(self))
        return Paths(self.students, path, record(self.state.take(parents), scores), shared=True)


@kernel
def _branch(path: Ints, scores: Ints, paths: int) -> tuple[Ints, Ints, Ints]:
    """Each student's new path, and each new path's parent and score."""
    width = np.int64(scores.max()) + 1
    number = np.zeros(width * paths, np.int64)
    for student in range(len(path)):
        number[width * path[student] + scores[student]] = 1
    parents, given = np.empty(len(number), np.int64), np.empty(len(number), np.int8)
    forks = 0
    for parent in range(paths):
        for score in range(width):
            taken, number[width * parent + score] = number[width * parent + score], forks
            parents[forks], given[forks] = parent, score
            forks += taken
    branched = np.empty(len(path), np.int64)
    for student in range(len(path)):
        branched[student] = number[width * path[student] + scores[student]]
    return branched, parents[:forks], given[:forks]
