"""The encoders that give a vector to a student whom a baseline was not trained on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cat_sim.arrays import Floats, blocks
from cat_sim.data.answers import Answers, most_similar
from cat_sim.data.bank import Bank
from cat_sim.models.gdm import FittedGDM


@dataclass(frozen=True, eq=False)
class MeanStudent:
    """Gives everyone the mean of the old students' rows."""

    row: Floats

    def states(self, answers: Answers) -> Floats:
        return np.tile(self.row, (len(answers), 1))


@dataclass(frozen=True, eq=False)
class ClosestStudent:
    """Gives the row of the old student with the most similar answers, or else the mean row."""

    old: Answers
    rows: Floats
    items: int

    def states(self, answers: Answers) -> Floats:
        closest, similarity = most_similar(answers, self.old, self.items)
        return np.where(similarity[:, None] > 0, self.rows[closest], self.rows.mean(axis=0))


@dataclass(frozen=True, eq=False)
class EstimatedStudent:
    """Gives the most probable abilities under a standard normal prior, with the items frozen."""

    slopes: Floats
    intercepts: Floats

    def states(self, answers: Answers) -> Floats:
        states = np.empty((len(answers), self.slopes.shape[1]))
        for block in blocks(len(answers), self.slopes.shape[1] ** 2):
            states[block] = self._scorer.posterior(answers.take(block)).mean
        return states

    @cached_property
    def _scorer(self) -> FittedGDM:
        return FittedGDM(Bank.of(self.slopes, self.intercepts))


@dataclass(frozen=True, eq=False)
class ConvolvedStudent:
    """IMCGAE's encoder. Each of its layers is linear, so they fold into one table."""

    start: Floats
    sent: Floats
    """What each item sends to a student who answered it."""

    def states(self, answers: Answers) -> Floats:
        answered = answers.matrix(np.ones(len(answers.item)), len(self.sent)).sorted_indices()
        return self.start + answered @ self.sent / np.sqrt(answers.counts.clip(1))[:, None]
