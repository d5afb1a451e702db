"""The releases in force as a run goes on, and the sessions that they gave."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cat_sim.arrays import Ints, Labels
from cat_sim.data.answers import Answers
from cat_sim.draws import Draws
from cat_sim.engine import Release
from cat_sim.protocols import Diagnoser
from cat_sim.serving.history import Records
from cat_sim.serving.planner import ArrivingStudents, Planner


@dataclass(frozen=True, eq=False)
class ModelVersion:
    """What one training publishes."""

    releases: tuple[Release, ...]
    """Of the strategy, and of its fallback if it has one."""
    diagnoser: Diagnoser | None


Retrain = Callable[[ModelVersion, Ints, Answers], ModelVersion]
"""The next version, from the one in force and the answers that some arrivals gave."""


class Releases:
    """Keeps the models in force, which learn only from what was really served."""

    def __init__(
        self,
        version: ModelVersion,
        retrain: Retrain,
        students: ArrivingStudents,
        draws: Draws,
        visits: Records,
        block: int,
    ) -> None:
        self.versions = [version]
        self.planners = [Planner(release, students, draws, block) for release in version.releases]
        self._retrain, self.visits = retrain, visits

    def refresh(self, strategy: int, ended: Ints) -> None:
        """Let a strategy's exposure table learn from some of its tests."""
        planner = self.planners[strategy]
        planner.publish(planner.release.refreshed(self.served(ended, "seen")))

    def retrain(self, arrivals: Ints) -> int:
        releases = tuple(planner.release for planner in self.planners)
        in_force = ModelVersion(releases, self.versions[-1].diagnoser)
        self.versions.append(self._retrain(in_force, arrivals, self.served(arrivals)))
        for planner, release in zip(self.planners, self.versions[-1].releases, strict=True):
            planner.publish(release)
        return len(self.versions) - 1

    def served(self, arrivals: Ints, count: str = "answered", with_new: bool = False) -> Answers:
        """The scored items that each arrival has `seen`, or `answered`."""
        counts, fallback = self.visits[count][arrivals], self.visits["fallback"][arrivals]
        if not fallback.any():
            return self.planners[0].answers(arrivals, counts, with_new)
        parts = [
            planner.answers(arrivals[rows], counts[rows], with_new)
            for planner, rows in zip(self.planners, (~fallback, fallback), strict=True)
        ]
        return Answers.stack(parts).take(np.argsort(np.argsort(fallback, kind="stable")))

    def scored(self) -> Ints:
        """How many scored items each arrival has answered."""
        counts = self.visits["answered"].copy()
        for is_fallback, planner in enumerate(self.planners):
            theirs = np.flatnonzero(self.visits["fallback"] == is_fallback)
            counts[theirs] = planner.scored(theirs, counts[theirs])
        return counts

    def stopped_by(self) -> Labels:
        """Why each arrival's test ended: by its own rule, at a `time_limit`, or `interrupted`."""
        reasons = self.planners[0].stopped_by.copy()
        if (fallback := self.visits["fallback"]).any():
            reasons[fallback] = self.planners[1].stopped_by[fallback]
        reasons[self.visits["timed_out"]] = "time_limit"
        reasons[np.isnan(self.visits["finished"])] = "interrupted"
        return reasons
