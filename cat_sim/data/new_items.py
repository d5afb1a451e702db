"""New items beside old ones: which they are, and what is known before anyone answers them."""

from dataclasses import replace

import numpy as np

from cat_sim.arrays import Ints, Mask
from cat_sim.data.bank import Bank
from cat_sim.data.pool import ItemPool
from cat_sim.draws import Draws
from cat_sim.errors import InputError, listing


def rotate_new_items(pool: ItemPool, count: int, turn: int, spared: Mask, seed: int) -> Ints:
    """Choose `count` items to treat as new. Each `turn` takes the next ones of a shuffled pool.

    The items that are `spared` stay old, and so does the last old item of a concept.
    """
    order = Draws(seed).generator("new items").permutation(np.flatnonzero(~spared))
    left, new = pool.needs.sum(axis=0), list[int]()
    for item in np.roll(order, -turn * count):
        if len(new) < count and (left[pool.needs[item]] > 1).all():
            left -= pool.needs[item]
            new.append(item)
    if len(new) < count:
        raise InputError(
            f"only {len(new):,} of the {len(pool):,} items can be new, since each concept needs an "
            "old item, and the strategies need those that they name. Lower it.",
            key="new_items",
        )
    return np.sort(new)


def new_items_by_id(pool: ItemPool, ids: list[str]) -> Ints:
    """Return the numbers of the items that the user wants treated as new."""
    new = np.unique(pool.numbers(ids, "new_items"))
    if (lost := pool.needs.any(axis=0) & ~np.delete(pool.needs, new, axis=0).any(axis=0)).any():
        raise InputError(
            f"no old item is left for the concept {listing(pool.concepts[lost])}, so nothing would "
            "put the new ones on its scale. Name fewer of its items.",
            key="new_items",
        )
    return new


def with_items_of(old: ItemPool, other: ItemPool) -> ItemPool:
    """Append to `old` the items of `other` that it lacks, with their concepts matched by name."""
    new = other.take(np.flatnonzero([item not in old.position for item in other.items]))
    same = (new.concepts[:, None] == old.concepts) | (len(new.concepts) == len(old.concepts) == 1)
    if (unknown := new.needs.any(axis=0) & ~same.any(axis=1)).any():
        raise InputError(
            f"the new items need {listing(new.concepts[unknown])}, and the model's concepts are "
            f"{listing(old.concepts)}. Give a Q-matrix that names them as the model does."
        )
    new = replace(new, concepts=old.concepts, needs=new.needs @ same)
    return replace(old, new_items=new).including_new


def with_typical_items(bank: Bank) -> Bank:
    """Append a bank's new items to it, with typical parameters.

    A slope is the mean over the old items with as many concepts. The steps, at the mean ability,
    and the guessing are the means over the old items with as many scores.
    """
    if (new := bank.new_items) is None:
        return bank
    pool, whole, size = bank.pool, bank.pool.including_new, len(bank)
    slopes, lower = np.zeros(new.needs.shape), np.zeros(len(new))
    widths, new_widths = pool.needs.sum(axis=1), new.needs.sum(axis=1)
    for width in np.unique(new_widths):
        alike = pool.needs & ((widths == width) | (width not in widths))[:, None]
        slopes[new_widths == width] = np.abs(bank.slopes[alike]).mean()
    slopes *= new.needs

    steps = np.full((len(whole), whole.top_scores.max()), np.nan)
    steps[:size, : bank.steps.shape[1]] = bank.steps[:, : steps.shape[1]]
    at_mean = steps[:size] + bank.mean * bank.slopes.sum(axis=1, keepdims=True)
    for top in np.unique(new.top_scores):
        alike, rows = pool.top_scores == top, np.flatnonzero(new.top_scores == top)
        typical = np.nanmean(at_mean) + (top - 1) / 2 - np.arange(top)
        if alike.any():
            typical, lower[rows] = at_mean[alike, :top].mean(axis=0), bank.lower[alike].mean()
        steps[size + rows, :top] = typical - bank.mean * slopes[rows].sum(axis=1, keepdims=True)

    models = bank.item_models
    partial_credit = np.count_nonzero(models == "gpcm") > np.count_nonzero(models == "graded")
    # A mean of partial credit steps may be out of order, which only that model allows.
    partial_credit |= bool((np.diff(steps[size:]) >= 0).any())
    joined = Bank.of(
        np.vstack([bank.slopes, slopes]),
        steps,
        lower=np.append(bank.lower, lower),
        upper=np.append(bank.upper, np.ones(len(new))),
        items=whole.items,
        concepts=bank.concepts,
        item_models=np.append(models, ["gpcm" if partial_credit else "graded"] * len(new)),
        mean=bank.mean,
        sd=bank.sd,
    )
    return replace(joined, correlation=bank.correlation).with_details_of(whole)
