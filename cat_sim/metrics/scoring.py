"""From what a cohort answered to its measurement metrics."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.metrics.ability import ABILITY_METRICS, ability_tallies
from cat_sim.metrics.outputs import chances_from
from cat_sim.metrics.prediction import PREDICTION_METRICS
from cat_sim.metrics.tally import POSITIVE, Tally
from cat_sim.protocols import Belief, Cohort, Diagnoser, Tracker

BY_ITEM_METRICS = (
    *PREDICTION_METRICS,
    *(f"tracker_{name}" for name in PREDICTION_METRICS),
    "distance",
)
"""These look at answers that the test did not ask for, so they cost more with a larger bank."""

MEASUREMENT_METRICS = (*BY_ITEM_METRICS, *ABILITY_METRICS, "marginal_reliability")


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores any number of tests of one cohort. A metric without its truth is left out."""

    cohort: Cohort
    students: Ints
    """A number for each of the cohort's students; equal numbers are one person."""
    tracker: Tracker
    diagnoser: Diagnoser | None = None
    wanted: Collection[str] = MEASUREMENT_METRICS

    def tallies(self, answers: Answers, belief: Belief, cut: float = 0.0) -> dict[str, Tally]:
        """The metrics after `answers`, from which the tracker has formed `belief`."""
        tallies = {}
        for prefix, diagnoser in self._predictors().items():
            names = [name for name in PREDICTION_METRICS if prefix + name in self.wanted]
            if names:
                chances = self._chances(diagnoser, answers, belief)
                for name in names:
                    tally = PREDICTION_METRICS[name](self.students, self._scored, chances)
                    tallies[prefix + name] = tally
        if "distance" in self.wanted:
            distances = np.linalg.norm(belief.mean - self._from_all_answers, axis=1)
            tallies["distance"] = Tally.of(self.students, distances, limits=POSITIVE)
        if (truth := self.cohort.abilities) is not None:
            tallies |= ability_tallies(self.students, belief, truth, cut, self.wanted)
        if "marginal_reliability" in self.wanted:
            explained = 1 - (belief.error**2).mean(axis=1)
            tallies["marginal_reliability"] = Tally.of(self.students, explained)
        return tallies

    def _predictors(self) -> dict[str, Diagnoser | None]:
        return {"": None} if self.diagnoser is None else {"": self.diagnoser, "tracker_": None}

    def _chances(self, diagnoser: Diagnoser | None, answers: Answers, belief: Belief) -> Floats:
        if diagnoser is None:
            return self.tracker.chance(belief, self._wanted_items)
        return chances_from(diagnoser, answers, self._wanted_items)

    @cached_property
    def _scored(self) -> Answers:
        return self.cohort.scored()

    @cached_property
    def _wanted_items(self) -> Answers:
        return self._scored.blanked()

    @cached_property
    def _from_all_answers(self) -> Floats:
        return self.tracker.belief(self.cohort.visible()).mean
