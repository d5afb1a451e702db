"""Models in two parts: an encoder gives each student a vector, and a head reads it."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from cat_sim.arrays import Floats
from cat_sim.data.answers import Answers
from cat_sim.data.dataset import Dataset
from cat_sim.draws import Draws
from cat_sim.protocols import Diagnoser


class Encoder(Protocol):
    def states(self, answers: Answers) -> Floats:
        """A vector for each student."""


class Head(Protocol):
    def mastery(self, states: Floats, answers: Answers) -> Floats: ...

    def chance(self, states: Floats, wanted: Answers) -> Floats: ...


@runtime_checkable
class TransductiveModel(Protocol):
    """A model that may learn parameters for each training student."""

    def fit_known(self, data: Dataset, draws: Draws) -> Diagnoser:
        """A diagnoser for exactly the students of `data`, in their order."""


@dataclass(frozen=True, eq=False)
class Encoded:
    name: str
    encoder: Encoder
    head: Head

    def mastery(self, answers: Answers) -> Floats:
        return self.head.mastery(self.encoder.states(answers), answers)

    def predict(self, answers: Answers, wanted: Answers) -> Floats:
        return self.head.chance(self.encoder.states(answers), wanted)


@dataclass(frozen=True, eq=False)
class KnownStudents:
    """The vectors that training gave its own students."""

    rows: Floats

    def states(self, answers: Answers) -> Floats:
        if len(answers) != len(self.rows):
            raise ValueError(f"This fit knows only its {len(self.rows):,} students, all at once.")
        return self.rows
