"""Polytomous scores cut in two, to study what right-or-wrong scoring costs."""

import math
from dataclasses import replace

import numpy as np

from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.errors import InputError, listing


def dichotomize(bank: Bank, dataset: Dataset | None, least: float) -> tuple[Bank, Dataset | None]:
    """Count a score of `least` or more as right, or an item's top score if that is lower.

    The probability of reaching a score of a graded item is logistic, so nothing is refitted.
    """
    if (partial := bank.item_models == "gpcm").any():
        raise InputError(
            f"the partial credit items {listing(bank.items[partial], 3)} follow no "
            "logistic model once they are cut in two. Remove `pass_mark`, use graded items, or "
            "give responses without a bank, to calibrate them after the cut.",
            key="data.pass_mark",
            option="pass_mark",
        )
    passing = np.minimum(max(math.ceil(least), 1), bank.pool.top_scores.astype(int))
    intercepts = bank.steps[np.arange(len(bank)), passing - 1]
    new = bank.new_items and replace(bank.new_items, categories=None)
    bank = replace(bank, intercepts=intercepts, models=None, step_offsets=None, new_items=new)
    if dataset is not None:
        answers = dataset.answers
        answers = replace(answers, correct=answers.correct >= passing[answers.item])
        dataset = replace(dataset, pool=bank.pool, answers=answers)
    return bank, dataset
