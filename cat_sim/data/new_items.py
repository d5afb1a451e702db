"""What a bank's old items say of its new ones, before anyone has answered those."""

from dataclasses import replace

import numpy as np

from cat_sim.data.bank import Bank


def with_typical_items(bank: Bank) -> Bank:
    """The bank's items, and after them each of its new items with typical parameters.

    Those are the means over the old items with as many concepts, or with as many scores.
    """
    if (new := bank.new_items) is None:
        return bank
    pool, whole, size = bank.qmatrix, bank.qmatrix.whole, len(bank)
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
    return replace(joined, correlation=bank.correlation).described_by(whole)
