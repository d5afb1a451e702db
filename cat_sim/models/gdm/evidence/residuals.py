"""Item fit from each answer's residual: infit and outfit, and observed against fitted curves."""

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.response_models.packed import PackedBank, probability_at
from cat_sim.jit import kernel
from cat_sim.models.gdm.calibration.sites import Block

MIN_ANSWERS_FOR_A_CURVE = 40
_ANSWERS_IN_A_GROUP = 20
_MAX_GROUPS = 10
_MIN_VARIANCE = 1e-5**0.5
_MIN_SHARE_LEFT = 0.02
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)


def mean_squares(bank: Bank, answers: Answers, z: Floats) -> pd.DataFrame:
    """Each item's outfit and infit at the answers' z, with their Wilson-Hilferty transforms."""
    mean, variance, fourth = _moments(bank.packed, answers.item, z, z, np.zeros(1), np.ones(1))
    variance, squared = np.maximum(variance, _MIN_VARIANCE), (answers.correct - mean) ** 2

    def sums(values: Floats) -> Floats:
        return np.bincount(answers.item, values, len(bank)).astype(float)

    count, columns = sums(np.ones(len(z))), {}
    with np.errstate(divide="ignore", invalid="ignore"):
        outfit = sums(squared / variance) / count, sums(fourth / variance**2 - 1) / count**2
        infit = sums(squared) / sums(variance), sums(fourth - variance**2) / sums(variance) ** 2
        for name, (mean_square, spread) in {"outfit": outfit, "infit": infit}.items():
            third = np.sqrt(np.where(spread > 0, spread, np.nan)) / 3
            columns[name], columns[f"z_{name}"] = (
                mean_square,
                (np.cbrt(mean_square) - 1) / third + third,
            )
    return pd.DataFrame(columns)


def without_own_answer(block: Block) -> Floats:
    """(2, answers): the mean and the variance of each answer's z, from the student's other ones."""
    left = np.maximum(1 - block.sites.weights * block.variances, _MIN_SHARE_LEFT)
    variances = block.variances / left
    return np.array([block.z - variances * block.sites.residuals, variances])


def item_curves(bank: Bank, answers: Answers, z: Floats, variances: Floats) -> pd.DataFrame:
    """Each item's answers, in equal groups by the z of `without_own_answer`.

    The columns are `item` (its number), `ability` (standard, along the item's slopes), `n`,
    `observed` and `fitted` mean scores, and the `error` of the observed one under the model.
    """
    rule = _NODES, _WEIGHTS / _WEIGHTS.sum()
    mean, variance, _ = _moments(bank.packed, answers.item, z, np.sqrt(variances), *rule)
    length = np.sqrt(np.maximum(bank.logit_variances(bank.correlation[None])[0], 1e-12))
    ability = z / np.copysign(length, bank.slopes.sum(axis=1))[answers.item]
    table = pd.DataFrame({"item": answers.item, "ability": ability, "fitted": mean})
    table = table.assign(observed=answers.correct, error=variance)
    sizes = np.bincount(answers.item)[answers.item]
    # Students with the same other answers stay together, whatever the order of the file.
    ranks = table["ability"].round(1).groupby(table["item"]).rank().to_numpy() - 0.5
    table["group"] = ranks * np.clip(sizes // _ANSWERS_IN_A_GROUP, 1, _MAX_GROUPS) // sizes
    table = table[sizes >= MIN_ANSWERS_FOR_A_CURVE].sort_values(["item", "group"])
    # Ties can leave a sliver of a group, which then joins its neighbour.
    members = table.groupby(["item", "group"])["group"].transform("size")
    kept = table["group"].where(2 * members >= _ANSWERS_IN_A_GROUP)
    table["group"] = kept.groupby(table["item"]).ffill().groupby(table["item"]).bfill()
    groups = table.groupby(["item", "group"])
    curves = groups.mean().assign(n=groups.size())
    curves["error"] = np.sqrt(curves["error"] / curves["n"])
    return curves.reset_index().drop(columns="group")


def strain(curves: pd.DataFrame) -> pd.Series:
    """How far each item's curve is from the model's: a chi-square, roughly in standard errors."""
    misses = ((curves["observed"] - curves["fitted"]) / curves["error"].clip(1e-3)) ** 2
    by_item = misses.groupby(curves["item"])
    return (by_item.sum() - by_item.size()) / np.sqrt(2 * by_item.size())


@kernel
def _moments(
    bank: PackedBank, items: Ints, z: Floats, spreads: Floats, nodes: Floats, weights: Floats
) -> Floats:
    """The mean, the variance and the fourth central moment of each score, over a normal z."""
    out, chances = np.zeros((3, len(items))), np.zeros(bank.steps.shape[1] + 1)
    for at, item in enumerate(items):
        for score in range(bank.top[item] + 1):
            chances[score] = 0.0
            for node in range(len(nodes)):
                logit = z[at] + bank.intercepts[item] + spreads[at] * nodes[node]
                chances[score] += weights[node] * probability_at(bank, item, logit, score)
            out[0, at] += score * chances[score]
        for score in range(bank.top[item] + 1):
            out[1, at] += chances[score] * (score - out[0, at]) ** 2
            out[2, at] += chances[score] * (score - out[0, at]) ** 4
    return out
