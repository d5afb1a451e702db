"""How well chances of a right answer fit the answers that were given."""

from collections.abc import Callable

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.metrics.auc import auc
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


PREDICTION_METRICS: dict[str, Callable[[Ints, Answers, Floats], Tally]] = {
    metric.__name__: metric for metric in (log_loss, accuracy, auc, prediction_rmse)
}
