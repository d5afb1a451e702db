"""Refusing, before anything is fitted, answers that a model cannot learn from."""

import numpy as np

from cat_sim.arrays import Mask
from cat_sim.data.dataset import Dataset
from cat_sim.data.pool import ItemPool
from cat_sim.errors import InputError, listing

_LONG_SCALE = 10


def check_training_data(key: str, model: object, data: Dataset, made_up: bool = False) -> None:
    """On the whole of the data, for the model at `key`.

    A model that takes scores above 1 has `polytomous = True`. It may have a `check_data` too,
    which `made_up` answers are spared, since nobody could correct them.
    """
    if not getattr(model, "polytomous", False):
        require_right_or_wrong(key, data.qmatrix)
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
    """A few unused scores are rare ones. Many on a long scale mean that it is no scale."""
    unused, pool = unused_scores(data).sum(axis=1), data.qmatrix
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


def unused_scores(data: Dataset) -> Mask:
    """(J, highest score + 1): the scores that an item has and nobody got."""
    top = data.qmatrix.top_scores
    unused = np.arange(int(top.max()) + 1) <= top[:, None]
    unused[data.answers.item, data.answers.correct] = False
    return unused
