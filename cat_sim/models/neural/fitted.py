"""Fitted models of an encoder and a head."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy.special import expit

from cat_sim.arrays import Floats, Mask, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.dataset import Dataset
from cat_sim.draws import Draws
from cat_sim.models.matrices import concept_means, link_matrix, product, row_means, touched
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
class EmbeddingModel:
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


Array = Any
"""A NumPy array or a torch tensor."""

_NORMAL_OGIVE = 1.702


class Operations(NamedTuple):
    """What the two libraries spell differently."""

    sigmoid: Callable[[Array], Array]
    activate: Callable[[Array], Array]
    product: Callable[[Array, Array], Array]
    """Of (n, inputs) rows and (outputs, inputs) weights."""


NUMPY = Operations(expit, np.tanh, product)


def neural_logits(
    theta: Array,
    beta: Array,
    gate: Array,
    discrimination: Array,
    needs: Array,
    layers: Sequence[Sequence[Array]],
    operations: Operations,
) -> Array:
    """A row for each answer. Without layers it is the paper's MIRT. Only GLIF has a `gate`."""
    if not layers:
        return _NORMAL_OGIVE * discrimination * (theta - beta).mean(1)
    gap = operations.sigmoid(theta * gate) - operations.sigmoid(beta * gate)
    signal = discrimination[:, None] * gap * needs
    for weights, bias in layers[:-1]:
        signal = operations.activate(operations.product(signal, weights) + bias)
    weights, bias = layers[-1]
    return (operations.product(signal, weights) + bias)[:, 0]


def dina_chance(mastery: Array, needs: Array, guess: Array, slip: Array) -> Array:
    """A row for each answer: the chance of holding every needed concept, blurred by luck."""
    return guess + (1 - slip - guess) * (1 - needs * (1 - mastery)).prod(1)


@dataclass(frozen=True, eq=False)
class NeuralHead:
    """The interactions of the ICDM paper, NCDM and KaNCD. A student is a logit for each concept."""

    needs: Mask
    difficulty: Floats
    discrimination: Floats
    layers: tuple[tuple[Floats, Floats], ...]
    kappa: Floats | None = None
    """(Z, Z) GLIF's vector for each concept."""

    def mastery(self, states: Floats, answers: Answers) -> Floats:
        if self.kappa is None:
            return expit(states)
        return expit(states * (row_means(touched(answers, self.needs)) @ self.kappa))

    def chance(self, states: Floats, wanted: Answers) -> Floats:
        gates = None if self.kappa is None else row_means(self.needs) @ self.kappa
        widest = max([self.needs.shape[1], *(len(bias) for _, bias in self.layers)])
        logits = np.empty(len(wanted.item))
        for block in blocks(len(logits), widest):
            item = wanted.item[block]
            logits[block] = neural_logits(
                states[wanted.student[block]],
                self.difficulty[item],
                1 if gates is None else gates[item],
                self.discrimination[item],
                self.needs[item],
                self.layers,
                NUMPY,
            )
        return expit(logits)


@dataclass(frozen=True, eq=False)
class DINAHead:
    """A student is the log-odds of holding each concept."""

    needs: Mask
    guess: Floats
    slip: Floats

    def mastery(self, states: Floats, answers: Answers) -> Floats:
        return expit(states)

    def chance(self, states: Floats, wanted: Answers) -> Floats:
        mastery, chances = expit(states), np.empty(len(wanted.item))
        for block in blocks(len(chances), self.needs.shape[1]):
            item = wanted.item[block]
            chances[block] = dina_chance(
                mastery[wanted.student[block]], self.needs[item], self.guess[item], self.slip[item]
            )
        return chances


@dataclass(frozen=True, eq=False)
class MIRTHead:
    """A student is latent abilities, so mastery is the expected share right on a concept."""

    needs: Mask
    slopes: Floats
    intercepts: Floats

    def mastery(self, states: Floats, answers: Answers) -> Floats:
        means, mastery = concept_means(self.needs), np.empty((len(states), self.needs.shape[1]))
        for block in blocks(len(states), len(self.needs)):
            chances = expit(product(states[block], self.slopes) + self.intercepts)
            mastery[block] = (means @ chances.T).T
        return mastery

    def chance(self, states: Floats, wanted: Answers) -> Floats:
        logits = np.einsum("nk,nk->n", states[wanted.student], self.slopes[wanted.item])
        return expit(logits + self.intercepts[wanted.item])


@dataclass(frozen=True, eq=False)
class ConceptHead:
    """A student is Z logits of mastery, and then their Z inputs to the hidden layer."""

    needs: Mask
    """Each item needs a concept."""
    concepts: Floats
    """(Z, Z) each concept's inputs to the hidden layer."""
    weights: Floats
    """(Z,) from the hidden layer to a logit."""
    difficulties: Floats
    """What is taken from that logit, for each link of the Q-matrix in row order."""

    def mastery(self, states: Floats, answers: Answers) -> Floats:
        return expit(states[:, : len(self.concepts)])

    def chance(self, states: Floats, wanted: Answers) -> Floats:
        links, inputs = link_matrix(self.needs, self.difficulties), states[:, len(self.concepts) :]
        counts, sums = self.needs.sum(axis=1), np.empty(len(wanted.item))
        for block in blocks(len(sums), len(self.concepts) * counts.max()):
            pairs = links[wanted.item[block]].tocoo()
            hidden = expit(inputs[wanted.student[block][pairs.row]] + self.concepts[pairs.col])
            logits = np.einsum("nz,z->n", hidden, self.weights.astype(float)) - pairs.data
            sums[block] = np.bincount(pairs.row, expit(logits), pairs.shape[0])
        return sums / counts[wanted.item]
