"""Refusing answers that a model cannot learn from, and noting items that it learns badly."""

import numpy as np

from cat_sim.arrays import Mask
from cat_sim.data.dataset import Dataset
from cat_sim.data.miskeyed import find_miskeyed
from cat_sim.data.pool import ItemPool
from cat_sim.errors import InputError, listing, note_items

_LONG_SCALE = 10
"""An item whose top score is above this is checked for being no rating scale at all."""


def check_training_data(key: str, model: object, data: Dataset, made_up: bool = False) -> None:
    """Refuse data that the model under the scenario's `key` cannot learn from.

    A model that takes scores above 1 says `polytomous = True`. It may also have a method
    `check_data`. That is not called on `made_up` answers, since nobody could correct them.
    """
    if not getattr(model, "polytomous", False):
        require_right_or_wrong(key, data.pool)
    if hasattr(model, "check_data") and not made_up:
        model.check_data(data)


def require_right_or_wrong(key: str, pool: ItemPool) -> None:
    if pool.polytomous:
        raise InputError(
            "this model needs right-or-wrong answers, but the items "
            f"{listing(pool.items[pool.top_scores > 1], 3)} have scores above 1. Set `pass_mark` "
            "to the least score that counts as right, or use `gdm`.",
            key=key,
            option="pass_mark",
        )


def require_scales(data: Dataset, known: Mask) -> None:
    """Refuse an item with many scores of which most are unused, unless its parameters are `known`.

    Such a column is usually no item, but something like an age or a total.
    """
    unused, pool = unused_scores(data).sum(axis=1), data.pool
    answered = np.bincount(data.answers.item, minlength=len(pool)) > 0
    sparse = (pool.top_scores > _LONG_SCALE) & (unused > pool.top_scores / 2)
    if len(faulty := np.flatnonzero(sparse & answered & ~known)):
        item = faulty[0]
        others = f" The same goes for {listing(pool.items[faulty[1:]])}." * (len(faulty) > 1)
        raise InputError(
            f"item {pool.items[item]}: nobody got {unused[item]} of its scores from 0 to "
            f"{pool.top_scores[item]}, so it cannot be calibrated.{others} If it is no item, put "
            "it under `ignore_columns`. Otherwise recode it into fewer scores, or set `pass_mark`.",
            option="ignore_columns",
        )


def note_problem_items(data: Dataset, known: Mask | None = None) -> None:
    """Note each kind of problem, with its items. `known` marks those that were not estimated."""
    items, top = data.pool.items, data.pool.top_scores
    learned = np.ones(len(items), bool) if known is None else ~known
    asked = np.bincount(data.answers.item, minlength=len(items)) > 0
    lacking = learned & asked & unused_scores(data).any(axis=1)
    miskeyed = find_miskeyed(data.answers, len(items))
    for affected, finding in (
        (learned & ~asked, "have no answers to train on, so they keep the prior"),
        (
            lacking & (top == 1),
            "were always right or always wrong in training, so the prior bounds them",
        ),
        (lacking & (top > 1), "have a score that nobody got in training, so it is counted once"),
        (miskeyed, "are answered better by weaker students, so check their keys"),
    ):
        if affected.any():
            note_items(finding, items[affected])


def unused_scores(data: Dataset) -> Mask:
    """Mark in (items, highest score + 1) the scores that an item has and nobody got."""
    top = data.pool.top_scores
    unused = np.arange(int(top.max()) + 1) <= top[:, None]
    unused[data.answers.item, data.answers.correct] = False
    return unused
