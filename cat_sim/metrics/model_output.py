"""What a model says about tested students: their mastery, and their answers' probabilities."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cat_sim.arrays import Floats, Ints, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.pool import ItemPool
from cat_sim.errors import InputError
from cat_sim.jit import kernel
from cat_sim.protocols import Diagnoser
from cat_sim.tracking import Tracker

_MIN_PROBABILITY = 1e-15


@dataclass(frozen=True, eq=False)
class Forecast:
    """A model's predictions of some answers, beside what the students do.

    Attributes:
        scored: The answers to predict.
        predicted: (answers, scores) the predicted probability of each score.
        truth: (answers, scores) the true probabilities, or else 1 at the score that was given.
        expected: Whether `truth` holds probabilities, so that a metric is an expectation.
        top_scores: (items,) each item's highest score.
    """

    scored: Answers
    predicted: Floats
    truth: Floats
    expected: bool
    top_scores: Ints

    @cached_property
    def sums(self) -> Floats:
        """(3, students) the summed log-losses, hits of the likeliest score, and squared errors."""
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
        return _sum_errors(scored.starts, scored.item, tops, predicted, logs, self.truth)


def one_hot(scored: Answers, pool: ItemPool) -> Floats:
    """Return the `truth` of a forecast for answers that were given."""
    return np.eye(int(pool.top_scores.max()) + 1)[scored.correct]


def checked_probabilities(
    diagnoser: Diagnoser,
    answers: Answers,
    wanted: Answers,
    pool: ItemPool,
    covariates: Attributes | None,
) -> Floats:
    """Predict (wanted answers, scores). Only a tracker can use covariates or partial credit."""
    if isinstance(diagnoser, Tracker) and (pool.polytomous or covariates is not None):
        parts = posteriors_in_blocks(diagnoser, answers, covariates)
        return np.concatenate([diagnoser.probabilities(one, wanted.take(at)) for at, one in parts])
    if pool.polytomous:
        raise InputError(
            f"{type(diagnoser).__qualname__} predicts only right and wrong, and some items have "
            "more scores. Cut them in two with `data.pass_mark`, or use `gdm`."
        )
    right = _check(diagnoser, "predict", diagnoser.predict(answers, wanted), wanted.item.shape)
    return np.column_stack([1 - right, right])


def checked_mastery(
    diagnoser: Diagnoser, answers: Answers, concepts: int, covariates: Attributes | None = None
) -> Floats:
    """Diagnose (students, concepts). Only a tracker can use covariates."""
    if isinstance(diagnoser, Tracker) and covariates is not None:
        parts = posteriors_in_blocks(diagnoser, answers, covariates, len(diagnoser.pool))
        mastery = np.concatenate([diagnoser.mastery_from(one) for _, one in parts])
    else:
        mastery = diagnoser.mastery(answers)
    return _check(diagnoser, "mastery", mastery, (len(answers), concepts))


def posteriors_in_blocks(
    tracker: Tracker, answers: Answers, covariates: Attributes | None, width: int = 128
) -> Iterator[tuple[slice, Any]]:
    """Yield blocks of rows with their posteriors, which are large where there are many concepts."""
    for rows in blocks(len(answers), len(tracker.pool.concepts) ** 2 + width):
        known = None if covariates is None else covariates.take(rows)
        yield rows, tracker.reported(tracker.posterior(answers.take(rows), known))


def _check(diagnoser: Diagnoser, method: str, given: Floats, shape: tuple[int, ...]) -> Floats:
    """Refuse what a user's model returned, unless it is probabilities in the right shape."""
    values = np.asarray(given, float)
    if values.shape != shape:
        found = f"the shape {values.shape}"
    elif (outside := ~(np.abs(values - 0.5) <= 0.5 + 1e-6)).any():
        found = f"{values[outside][0]:g}"
    else:
        return values.clip(0, 1)
    raise InputError(
        f"{type(diagnoser).__qualname__}.{method} returned {found}. "
        f"It must return numbers between 0 and 1, in the shape {shape}."
    )


@kernel
def _sum_errors(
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
