"""How a student's vector meets an item. Each formula is written once, for NumPy and for torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from cat_sim.arrays import Floats, Mask, blocks
from cat_sim.data.answers import Answers
from cat_sim.models.tables import concept_means, product, row_means, touched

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
