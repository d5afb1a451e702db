"""Joining an anchored calibration with the rest of the bank that the anchors came from."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cat_sim.arrays import Floats, Ints, Labels
from cat_sim.data.bank import Bank, correlation_of
from cat_sim.data.pool import merged_attributes
from cat_sim.models.gdm.fitted import FittedGDM


def extend_bank(model: FittedGDM, old: Bank) -> FittedGDM:
    """Return `model` with all the items and concepts of `old`, followed by its own new ones.

    The population stays that of `model`. An item that has parameters in neither stays without.
    """
    new, old_pool = model.bank, old.pool.including_new
    if old.dimensions == new.dimensions == 1:
        old = replace(old, concepts=new.concepts)
    items, from_old, from_new = _union(old.items, new.items)
    concepts, old_concepts, new_concepts = _union(old.concepts, new.concepts)

    def join(old_values: NDArray[Any], new_values: NDArray[Any]) -> NDArray[Any]:
        values = np.empty((len(items), *new_values.shape[1:]), new_values.dtype)
        values[from_old], values[from_new] = old_values, new_values
        return values

    def slopes(bank: Bank, places: Ints) -> Floats:
        return bank.slopes @ np.eye(len(concepts))[places]

    def steps(bank: Bank) -> Floats:
        padding = max(old.steps.shape[1], new.steps.shape[1]) - bank.steps.shape[1]
        return np.pad(bank.steps, ((0, 0), (0, padding)), constant_values=np.nan)

    weights, rest = _regress_on_tested(old.correlation, old_concepts, new_concepts, len(concepts))
    covariance = weights.T @ new.correlation @ weights + rest
    sds, correlation = np.sqrt(np.diag(covariance)), correlation_of(covariance)
    np.fill_diagonal(correlation, 1)
    bank = Bank.of(
        join(slopes(old, old_concepts), slopes(new, new_concepts)),
        join(steps(old), steps(new)),
        lower=join(old.lower, new.lower),
        upper=join(old.upper, new.upper),
        correlation=correlation,
        items=items,
        concepts=concepts,
        item_models=join(old.item_models, new.item_models),
        mean=new.mean,
        sd=new.sd,
    )
    left = np.flatnonzero([one not in bank.pool.position for one in old_pool.items])
    uncalibrated = old_pool.take(left)
    attributes = merged_attributes(np.append(items, uncalibrated.items), old_pool, new.pool)
    bank = replace(bank, attributes=attributes and attributes.take(slice(len(items))))
    if len(uncalibrated):
        needs = uncalibrated.needs @ np.eye(len(concepts), dtype=bool)[old_concepts]
        uncalibrated = replace(uncalibrated, concepts=concepts, needs=needs, coding=None)
        bank = replace(bank, new_items=uncalibrated)
    if regression := model.regression:
        regression = replace(regression, directions=regression.directions @ weights / sds)
    return replace(model, bank=replace(bank, coding=new.coding), regression=regression)


def _union(old: Labels, new: Labels) -> tuple[Labels, Ints, Ints]:
    """Return all the ids, and where the old and the new ones are among them."""
    ids = pd.Index([*dict.fromkeys([*old, *new])], object)
    return ids.to_numpy(object), np.arange(len(old)), ids.get_indexer(pd.Index(new, object))


def _regress_on_tested(
    old_correlation: Floats, old: Ints, new: Ints, size: int
) -> tuple[Floats, Floats]:
    """Return (new, all) weights of every ability on the new ones, and the residual covariance.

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
