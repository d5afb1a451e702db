"""The students still being tested, grouped so that equal histories are worked on once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cat_sim.arrays import Ints, Mask
from cat_sim.draws import StudentDraws
from cat_sim.engine.state import State
from cat_sim.engine.transitions import record


@dataclass(frozen=True, eq=False)
class Paths:
    """A path is one history of items and scores, and has one row in `state`."""

    students: Ints
    """The students' rows in their cohort."""
    path: Ints
    """Each student's path."""
    state: State
    shared: bool = False
    """Several students may be on a path, so its draws must not decide anything."""

    def __len__(self) -> int:
        return len(self.state)

    def separate(self, draws: StudentDraws, most: int) -> Iterator["Paths"]:
        """Give each student a path, with their own row of the cohort's draws, `most` at a time."""
        for first in range(0, len(self.students), most):
            students, path = (one[first : first + most] for one in (self.students, self.path))
            state = replace(self.state.take(path), draws=draws.take(students))
            yield Paths(students, np.arange(len(students)), state)

    def where(self, keep: Mask) -> "Paths":
        """Keep some of the paths, and the students on them."""
        staying = keep[self.path]
        renumbered = (np.cumsum(keep) - 1)[self.path[staying]]
        state = self.state.take(np.flatnonzero(keep))
        return Paths(self.students[staying], renumbered, state, self.shared)

    def halves(self) -> list["Paths"]:
        first = np.arange(len(self)) < len(self) // 2
        return [self.where(~first), self.where(first)]

    def record(self, scores: Ints) -> "Paths":
        """Record each student's score. A shared path branches once for each score given on it."""
        if not self.shared:
            return Paths(self.students, self.path, record(self.state, scores))
        scores = np.asarray(scores, np.int8)
        width = int(scores.max()) + 1
        branch = self.path * width
        branch += scores
        number = np.zeros(len(self) * width, np.int64)
        number[branch] = 1
        taken = np.flatnonzero(number)
        number[taken] = np.arange(len(taken))
        parents = taken // width
        state = record(self.state.take(parents), (taken - parents * width).astype(np.int8))
        return Paths(self.students, number.take(branch), state, shared=True)
