"""Made-up banks and answers, whose truth is known."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from cat_sim.arrays import Floats
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank, numbered
from cat_sim.data.dataset import Dataset
from cat_sim.draws import Draws, StudentDraws

_MOST_CONCEPTS_AN_ITEM = 3


def synthetic_bank(items: int, concepts: int, draws: Draws, correlation: ArrayLike = 0.0) -> Bank:
    """One to three concepts an item, lognormal(0, 0.3) slopes and standard normal intercepts."""
    generator = draws.generator("bank")
    counts = generator.integers(1, min(_MOST_CONCEPTS_AN_ITEM, concepts) + 1, items)
    preference = generator.random((items, concepts))
    # Concepts take turns at coming first, so that none is left without items.
    preference[np.arange(items), np.arange(items) % concepts] = -1
    needs = preference.argsort(axis=1).argsort(axis=1) < counts[:, None]
    slopes = needs * generator.lognormal(0, 0.3, needs.shape)
    return Bank.of(slopes, generator.normal(size=items), correlation=correlation)


def draw_abilities(correlation: Floats, draws: StudentDraws) -> Floats:
    # einsum, unlike a BLAS product, rounds a row the same way in every batch.
    return np.einsum("bk,dk->bd", draws.normal(len(correlation)), np.linalg.cholesky(correlation))


def synthetic_dataset(bank: Bank, students: int, answers: int, draws: Draws) -> Dataset:
    """Students who each answered `answers` items of the bank, picked at random."""
    generator = draws.generator("logged answers")
    abilities = draw_abilities(bank.correlation, draws.of("logged ability", np.arange(students)))
    items = np.empty((students, answers), np.int32)
    logits = np.empty(items.shape)
    for student, ability in enumerate(abilities):
        asked = items[student] = np.sort(generator.choice(len(bank), answers, replace=False))
        logits[student] = bank.slopes[asked] @ ability + bank.intercepts[asked]
    chance = bank.lower[items] + (bank.upper - bank.lower)[items] * expit(logits)
    correct = (generator.random(items.shape) < chance).astype(np.int8)
    logged = Answers.from_table(items, correct)
    return Dataset(numbered(students), bank.qmatrix, logged, abilities=abilities)
