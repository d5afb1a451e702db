"""Predicted probabilities of each score, beside what the students do."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.data.pool import ItemPool
from cat_sim.errors import InputError
from cat_sim.jit import kernel
from cat_sim.protocols import Cohort

_MIN_PROBABILITY = 1e-15


@dataclass(frozen=True, eq=False)
class Forecast:
    """`predicted` and `truth` have a row for each scored answer, and a column for each score."""

    scored: Answers
    predicted: Floats
    truth: Floats
    expected: bool
    """`truth` holds true probabilities. Otherwise it is 1 at the score that was given."""
    top_scores: Ints

    @cached_property
    def sums(self) -> Floats:
        """(3, students) summed log-losses, hits of the likeliest score, and squared errors."""
        scored, predicted = self.scored, np.ascontiguousarray(self.predicted, float)
        if predicted.shape != self.truth.shape:
            raise InputError(
                f"`probabilities` returned the shape {predicted.shape}. It must return "
                f"{self.truth.shape}: a row for each wanted answer, and a column for each score.",
                key="model",
            )
        logs = np.maximum(predicted, _MIN_PROBABILITY)
        np.log(logs, out=logs)  # NumPy's logarithm is several times as fast as a kernel's.
        tops = self.top_scores.astype(np.int64)
        return _sums(scored.starts, scored.item, tops, predicted, logs, self.truth)


def true_probabilities(cohort: Cohort, scored: Answers, pool: ItemPool) -> tuple[Floats, bool]:
    """The `truth` of a forecast, and whether it is `expected`."""
    if (expected := getattr(cohort, "expected", None)) is not None:
        return expected, True
    return np.eye(int(pool.top_scores.max()) + 1)[scored.correct], False


@kernel
def _sums(
    starts: Ints, items: Ints, tops: Ints, predicted: Floats, logs: Floats, truth: Floats
) -> Floats:
    sums = np.zeros((3, len(starts) - 1))
    for student in range(len(starts) - 1):
        loss = hits = squares = 0.0
        for at in range(starts[student], starts[student + 1]):
            top, likeliest, mean = tops[items[at]], 0, 0.0
            for score in range(1, top + 1):
                mean += score * predicted[at, score]
                likeliest = score if predicted[at, score] >= predicted[at, likeliest] else likeliest
            hits += truth[at, likeliest]
            square = 0.0
            for score in range(top + 1):
                loss -= truth[at, score] * logs[at, score]
                square += truth[at, score] * (mean - score) ** 2
            squares += square / (top * top)
        sums[0, student], sums[1, student], sums[2, student] = loss, hits, squares
    return sums
