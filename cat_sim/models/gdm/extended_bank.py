"""A calibration beside anchors, joined with the items of the old bank that nobody was asked."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cat_sim.arrays import Floats, Ints, Labels
from cat_sim.data.bank import Bank
from cat_sim.data.pool import merged_attributes
from cat_sim.models.gdm.fitted import FittedGDM


def extend_bank(model: FittedGDM, old: Bank) -> FittedGDM:
    """`old`'s items and concepts, and then the new ones. The population is that of `model`.

    A new item of `old` that `model` lacks stays without parameters.
    """
    new, described = model.bank, old.pool.whole
    if old.dimensions == new.dimensions == 1:
        old = replace(old, concepts=new.concepts)
    items, from_old, from_new = _union(old.items, new.items)
    concepts, old_concepts, new_concepts = _union(old.concepts, new.concepts)

    def joined(old_values: NDArray[Any], new_values: NDArray[Any]) -> NDArray[Any]:
        values = np.empty((len(items), *new_values.shape[1:]), new_values.dtype)
        values[from_old], values[from_new] = old_values, new_values
        return values

    def slopes(bank: Bank, places: Ints) -> Floats:
        return bank.slopes @ np.eye(len(concepts))[places]

    def steps(bank: Bank) -> Floats:
        padding = max(old.steps.shape[1], new.steps.shape[1]) - bank.steps.shape[1]
        return np.pad(bank.steps, ((0, 0), (0, padding)), constant_values=np.nan)

    weights, rest = _regressed(old.correlation, old_concepts, new_concepts, len(concepts))
    covariance = weights.T @ new.correlation @ weights + rest
    sds = np.sqrt(np.diag(covariance))
    correlation = (covariance + covariance.T) / 2 / np.outer(sds, sds)
    np.fill_diagonal(correlation, 1)
    bank = Bank.of(
        joined(slopes(old, old_concepts), slopes(new, new_concepts)),
        joined(steps(old), steps(new)),
        lower=joined(old.lower, new.lower),
        upper=joined(old.upper, new.upper),
        correlation=correlation,
        items=items,
        concepts=concepts,
        item_models=joined(old.item_models, new.item_models),
        mean=new.mean,
        sd=new.sd,
    )
    waiting = described.take(
        np.flatnonzero([one not in bank.pool.position for one in described.items])
    )
    attributes = merged_attributes(np.append(items, waiting.items), described, new.pool)
    bank = replace(bank, attributes=attributes and attributes.take(slice(len(items))))
    if len(waiting):
        needs = waiting.needs @ np.eye(len(concepts), dtype=bool)[old_concepts]
        bank = replace(
            bank, new_items=replace(waiting, concepts=concepts, needs=needs, coding=None)
        )
    if regression := model.regression:
        regression = replace(regression, directions=regression.directions @ weights / sds)
    return replace(model, bank=replace(bank, coding=new.coding), regression=regression)


def _union(old: Labels, new: Labels) -> tuple[Labels, Ints, Ints]:
    """All the ids, and where the old and the new ones are among them."""
    ids = pd.Index([*dict.fromkeys([*old, *new])], object)
    return ids.to_numpy(object), np.arange(len(old)), ids.get_indexer(pd.Index(new, object))


def _regressed(old_correlation: Floats, old: Ints, new: Ints, size: int) -> tuple[Floats, Floats]:
    """Every ability as (new, all) weights of the new ones, and the covariance of what is left.

    A concept that the new students were not tested on keeps its old regression on the shared ones.
    """
    weights, rest = np.eye(size)[new], np.zeros((size, size))
    is_shared, untested = np.isin(new, old), np.setdiff1d(old, new)
    shared = new[is_shared]
    across = old_correlation[np.ix_(shared, untested)]
    slopes = np.linalg.solve(old_correlation[np.ix_(shared, shared)], across)
    weights[np.ix_(is_shared, untested)] = slopes
    block = np.ix_(untested, untested)
    rest[block] = old_correlation[block] - across.T @ slopes
    return weights, rest
