"""Made-up banks and answers, whose truth is known."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from cat_sim.arrays import Floats, Ints, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.bank import Bank, numbered
from cat_sim.data.dataset import Dataset
from cat_sim.data.response_models.logistic import with_asymptotes
from cat_sim.draws import Draws, StudentDraws

_MAX_CONCEPTS_AN_ITEM = 3


def synthetic_bank(items: int, concepts: int, draws: Draws, correlation: ArrayLike = 0.0) -> Bank:
    """Draw a 2PL bank: 1 to 3 concepts an item, lognormal(0, 0.3) slopes, normal intercepts."""
    generator = draws.generator("bank")
    counts = generator.integers(1, min(_MAX_CONCEPTS_AN_ITEM, concepts) + 1, items)
    preference = generator.random((items, concepts))
    # Concepts take turns at coming first, so that none is left without items.
    preference[np.arange(items), np.arange(items) % concepts] = -1
    needs = preference.argsort(axis=1).argsort(axis=1) < counts[:, None]
    slopes = needs * generator.lognormal(0, 0.3, needs.shape)
    return Bank.of(slopes, generator.normal(size=items), correlation=correlation)


def under_model(bank: Bank, item_model: str, categories: int, draws: Draws) -> Bank:
    """Turn a 2PL bank into one of another model. Each item keeps its concepts and its intercept.

    Guessing is uniform(0.1, 0.3). Steps lie round the intercept, uniform(0.6, 1.4) logits apart.
    """
    generator = draws.generator("item model")
    offsets = -generator.uniform(0.6, 1.4, (len(bank), categories - 1)).cumsum(axis=1)
    return Bank.of(
        bank.slopes != 0 if item_model == "rasch" else bank.slopes,
        bank.intercepts[:, None] + (offsets - offsets.mean(axis=1, keepdims=True)),
        lower=generator.uniform(0.1, 0.3, len(bank)) if item_model == "3pl" else 0.0,
        correlation=bank.correlation,
        item_models="graded" if item_model == "graded" else "gpcm",
    )


def with_areas(bank: Bank, areas: int, draws: Draws) -> Bank:
    """Deal the items evenly and at random into the values 1, 2, ... of an attribute `area`."""
    dealt = draws.generator("areas").permutation(len(bank)) % areas
    column = Attributes(np.array(["area"], object), numbered(areas)[dealt, None])
    return replace(bank, attributes=column)


def draw_abilities(correlation: Floats, draws: StudentDraws) -> Floats:
    """Draw (students, concepts) standard normal abilities with these correlations."""
    # einsum, unlike a BLAS product, rounds a row the same way in every batch.
    return np.einsum("bk,dk->bd", draws.normal(len(correlation)), np.linalg.cholesky(correlation))


def draw_covariate(
    bank: Bank, abilities: Floats, correlation: float, draws: StudentDraws
) -> Attributes:
    """Draw a column `covariate`, which is standard normal in the bank's population.

    There it has this `correlation` with the mean of a student's abilities.
    """
    overall = (abilities.mean(axis=1) - bank.mean) / np.sqrt(bank.covariance.mean())
    values = correlation * overall + np.sqrt(1 - correlation**2) * draws.normal(1)[:, 0]
    texts = np.array([f"{value:.4f}" for value in values.tolist()], object)
    return Attributes(np.array(["covariate"], object), texts[:, None])


def draw_scores(probabilities: Floats, uniforms: Floats) -> Ints:
    """Turn uniform draws into scores, given (draws, scores) probabilities. Low draws score high."""
    scores, at_least = np.zeros(len(uniforms), np.int8), 0.0
    for of_score in probabilities.T[:0:-1]:
        at_least += of_score
        scores += uniforms < at_least
    return scores


def synthetic_dataset(
    bank: Bank, students: int, answers: int, draws: Draws, covariate: float | None = None
) -> Dataset:
    """Draw students who each answered `answers` items of the bank, picked at random."""
    generator = draws.generator("logged answers")
    abilities = draw_abilities(bank.correlation, draws.of("logged ability", np.arange(students)))
    abilities = bank.mean + bank.sd * abilities
    items = np.empty((students, answers), np.int32)
    logits = np.empty(items.shape)
    for student, ability in enumerate(abilities):
        asked = items[student] = np.sort(generator.choice(len(bank), answers, replace=False))
        logits[student] = bank.slopes[asked] @ ability + bank.intercepts[asked]
    logged = Answers.from_table(items, _scores(bank, items, logits, generator.random(items.shape)))
    known = None
    if covariate is not None:
        noise = draws.of("logged covariate", np.arange(students))
        known = draw_covariate(bank, abilities, covariate, noise)
    return Dataset(numbered(students), bank.pool, logged, abilities=abilities, covariates=known)


def _scores(bank: Bank, items: Ints, logits: Floats, uniforms: Floats) -> Ints:
    if not bank.polytomous:
        right = with_asymptotes(bank.lower[items], bank.upper[items], expit(logits))
        return (uniforms < right).astype(np.int8)
    scores = np.empty(items.shape, np.int8)
    for rows in blocks(len(items), items.shape[1] * (bank.dimensions + bank.steps.shape[1])):
        asked = bank.take(items[rows].ravel())
        (probabilities,) = asked.probabilities_at(logits[rows].reshape(1, -1))
        drawn = draw_scores(probabilities, uniforms[rows].ravel())
        scores[rows] = drawn.reshape(-1, items.shape[1])
    return scores
