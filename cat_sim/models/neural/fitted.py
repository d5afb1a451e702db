"""Fitted models in two parts: an encoder gives each student a vector, and a head reads it.

A head is the model's interaction function. Where training needs the same formula, it is written
once, for NumPy and for torch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy.special import expit

from cat_sim.arrays import Floats, Mask, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.dataset import Dataset
from cat_sim.draws import Draws
from cat_sim.models.matrices import concept_means, concepts_seen, link_matrix, product, row_means
from cat_sim.protocols import Diagnoser

Array = Any
"""A NumPy array or a torch tensor."""
_NORMAL_OGIVE = 1.702
"""The scaling constant D, which makes the logistic curve close to the normal ogive."""


class Encoder(Protocol):
    def states(self, answers: Answers) -> Floats:
        """Compute a vector for each student."""


class Head(Protocol):
    def mastery(self, states: Floats, answers: Answers) -> Floats:
        """Compute (students, concepts) mastery from the students' vectors and answers."""

    def chance(self, states: Floats, wanted: Answers) -> Floats:
        """Predict the probability of a right answer for each entry of `wanted`."""


@runtime_checkable
class TransductiveModel(Protocol):
    """A model that may learn parameters for each training student."""

    def fit_known(self, data: Dataset, draws: Draws) -> Diagnoser:
        """Fit a diagnoser for exactly the students of `data`, in their order."""


@dataclass(frozen=True, eq=False)
class EmbeddingModel:
    """A fitted baseline, or the paper's ICDM. `name` is what a scenario calls it."""

    name: str
    encoder: Encoder
    head: Head

    def mastery(self, answers: Answers) -> Floats:
        return self.head.mastery(self.encoder.states(answers), answers)

    def predict(self, answers: Answers, wanted: Answers) -> Floats:
        return self.head.chance(self.encoder.states(answers), wanted)


@dataclass(frozen=True, eq=False)
class KnownStudents:
    """An encoder that has only the vectors which training gave its own students."""

    rows: Floats

    def states(self, answers: Answers) -> Floats:
        if len(answers) != len(self.rows):
            raise ValueError(f"This fit knows only its {len(self.rows):,} students, all at once.")
        return self.rows


class Operations(NamedTuple):
    """The operations that NumPy and torch name differently."""

    sigmoid: Callable[[Array], Array]
    activate: Callable[[Array], Array]
    product: Callable[[Array, Array], Array]
    """Multiplies (n, inputs) rows by (outputs, inputs) weights."""


_NUMPY = Operations(expit, np.tanh, product)


def neural_logits(
    theta: Array,
    beta: Array,
    kappa: Array,
    discrimination: Array,
    needs: Array,
    layers: Sequence[Sequence[Array]],
    operations: Operations,
) -> Array:
    """Compute the logit of each answer, from arguments that have a row for each.

    Without layers it is the ICDM paper's MIRT. `kappa` is 1 except under GLIF.
    """
    if not layers:
        return _NORMAL_OGIVE * discrimination * (theta - beta).mean(1)
    gap = operations.sigmoid(theta * kappa) - operations.sigmoid(beta * kappa)
    signal = discrimination[:, None] * gap * needs
    for weights, bias in layers[:-1]:
        signal = operations.activate(operations.product(signal, weights) + bias)
    weights, bias = layers[-1]
    return (operations.product(signal, weights) + bias)[:, 0]


def dina_chance(mastery: Array, needs: Array, guess: Array, slip: Array) -> Array:
    """Compute the chance of each answer: that of holding every concept, with guesses and slips."""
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
        return expit(states * (row_means(concepts_seen(answers, self.needs)) @ self.kappa))

    def chance(self, states: Floats, wanted: Answers) -> Floats:
        item_kappa = None if self.kappa is None else row_means(self.needs) @ self.kappa
        widest = max([self.needs.shape[1], *(len(bias) for _, bias in self.layers)])
        logits = np.empty(len(wanted.item))
        for block in blocks(len(logits), widest):
            item = wanted.item[block]
            logits[block] = neural_logits(
                states[wanted.student[block]],
                self.difficulty[item],
                1 if item_kappa is None else item_kappa[item],
                self.discrimination[item],
                self.needs[item],
                self.layers,
                _NUMPY,
            )
        return expit(logits)


@dataclass(frozen=True, eq=False)
class DINAHead:
    """The DINA model. A student's vector has the log-odds of holding each concept."""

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
    """Multidimensional IRT. Its abilities are latent, so mastery is the expected share right."""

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
    """The interaction of RCD and KSCD: each of an item's concepts predicts, and the mean is taken.

    A student's vector has Z logits of mastery, and then their Z inputs to the hidden layer.
    """

    needs: Mask
    """The Q-matrix, in which every item has at least one concept."""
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
