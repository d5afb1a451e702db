"""Banks and answers for the tests of calibration, drawn in plain NumPy."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, softmax

from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank, numbered
from cat_sim.data.dataset import Dataset


def true_bank(item_model, items=12, concepts=1, seed=0):
    """Under `graded` and `gpcm`, items have 2, 3 and 4 scores in turn."""
    rng, at = np.random.default_rng(seed), np.arange(items)
    needs = at[:, None] // 3 % concepts == np.arange(concepts)
    needs[at % 7 == 6, 0] = True
    top = at % 3 + 1 if item_model in ("graded", "gpcm") else np.ones(items, int)
    steps = rng.uniform(-0.8, 0.8, (items, 1)) + 1.1 * ((top[:, None] - 1) / 2 - np.arange(3))
    return Bank.of(
        needs * (1 if item_model == "rasch" else rng.uniform(0.8, 1.8, needs.shape)),
        np.where(np.arange(3) < top[:, None], steps, np.nan),
        lower=expit(rng.normal(-1.39, 0.5, items)) if item_model == "3pl" else 0.0,
        item_models="graded" if item_model == "graded" else "gpcm",
        correlation=0.5,
        sd=1.6 if item_model == "rasch" else 1.0,
    )


def probabilities(bank, abilities):
    """(students, items, scores), from the models' definitions."""
    logits = (abilities @ bank.slopes.T)[:, :, None] + np.nan_to_num(bank.steps, nan=-1e3)
    reached = expit(logits)
    reached[:, :, 0] = bank.lower + (bank.upper - bank.lower) * reached[:, :, 0]
    graded = -np.diff(reached, prepend=1, append=0)
    partial_credit = softmax(np.insert(logits.cumsum(axis=2), 0, 0, axis=2), axis=2)
    return np.where((bank.item_models == "gpcm")[:, None], partial_credit, graded)


def answers_to(bank, students, seed=0, share=1.0, abilities=None):
    """Each student answers about `share` of the items."""
    rng = np.random.default_rng(seed)
    if abilities is None:
        centre = np.full(bank.dimensions, bank.mean)
        abilities = rng.multivariate_normal(centre, bank.covariance, students)
    below = probabilities(bank, abilities).cumsum(axis=2)
    scores = (rng.random((students, len(bank), 1)) > below).sum(axis=2)
    items = np.where(rng.random(scores.shape) < share, np.arange(len(bank)), -1)
    return Dataset(
        numbered(students), bank.pool, Answers.from_table(items, scores), None, abilities
    )


def rescored(data, scores):
    return replace(data, answers=replace(data.answers, correct=scores))
