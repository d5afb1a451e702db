"""How well chances of a right answer fit the answers that were given."""

from collections.abc import Callable

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.metrics.tally import POSITIVE, SHARE, Tally

_LEAST_CHANCE = 1e-15


def log_loss(students: Ints, scored: Answers, chances: Floats) -> Tally:
    of_the_answer = np.where(scored.correct, chances, 1 - chances.astype(float, copy=False))
    losses = -np.log(np.maximum(of_the_answer, _LEAST_CHANCE))
    return Tally.of(students, scored.sums(losses), scored.counts, POSITIVE)


def accuracy(students: Ints, scored: Answers, chances: Floats) -> Tally:
    return Tally.of(students, scored.sums((chances >= 0.5) == scored.correct), scored.counts, SHARE)


def prediction_rmse(students: Ints, scored: Answers, chances: Floats) -> Tally:
    squares = scored.sums((chances - scored.correct) ** 2)
    return Tally.of(students, squares, scored.counts, SHARE, root=True)


def auc(students: Ints, scored: Answers, chances: Floats) -> Tally:
    """The exact AUC of these answers, shared out among students by DeLong's placements."""
    right = scored.correct.astype(bool)
    share_right = right.mean() if len(right) else 0.0
    if share_right in (0, 1):
        return Tally.of(students, np.zeros(len(students)), 0.0, SHARE)
    level = np.unique(chances, return_inverse=True)[1]
    rights, wrongs = np.bincount(level, right), np.bincount(level, ~right)
    wrongs_below = (np.cumsum(wrongs) - wrongs / 2) / wrongs.sum()
    rights_above = 1 - (np.cumsum(rights) - rights / 2) / rights.sum()
    area = rights @ wrongs_below / rights.sum()
    influence = np.where(
        right,
        (wrongs_below[level] - area) / share_right,
        (rights_above[level] - area) / (1 - share_right),
    )
    return Tally.of(students, scored.sums(area + influence), scored.counts, SHARE)


PREDICTION_METRICS: dict[str, Callable[[Ints, Answers, Floats], Tally]] = {
    metric.__name__: metric for metric in (log_loss, accuracy, auc, prediction_rmse)
}
