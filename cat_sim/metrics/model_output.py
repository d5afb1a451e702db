"""Asking a diagnoser for its numbers, and checking what it gives back."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cat_sim.arrays import Floats, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.pool import ItemPool
from cat_sim.errors import InputError
from cat_sim.protocols import Diagnoser, Tracker


def chances_from(diagnoser: Diagnoser, answers: Answers, wanted: Answers) -> Floats:
    return _checked(diagnoser, "predict", diagnoser.predict(answers, wanted), wanted.item.shape)


def probabilities_from(
    diagnoser: Diagnoser,
    answers: Answers,
    wanted: Answers,
    pool: ItemPool,
    covariates: Attributes | None = None,
) -> Floats:
    """(wanted answers, scores). Only a tracker can use covariates, or predict partial credit."""
    if isinstance(diagnoser, Tracker) and (pool.polytomous or covariates is not None):
        posteriors = _posteriors(diagnoser, answers, covariates)
        return np.concatenate(
            [diagnoser.probabilities(one, wanted.take(at)) for at, one in posteriors]
        )
    if pool.polytomous:
        raise InputError(
            f"{type(diagnoser).__qualname__} predicts only right and wrong, and some items have "
            "more scores. Cut them in two with `data.pass_mark`, or use `gdm`."
        )
    right = chances_from(diagnoser, answers, wanted)
    return np.column_stack([1 - right, right])


def checked_mastery(
    diagnoser: Diagnoser, answers: Answers, concepts: int, covariates: Attributes | None = None
) -> Floats:
    if isinstance(diagnoser, Tracker) and covariates is not None:
        posteriors = _posteriors(diagnoser, answers, covariates, len(diagnoser.pool))
        mastery = np.concatenate([diagnoser.mastery_from(one) for _, one in posteriors])
    else:
        mastery = diagnoser.mastery(answers)
    return _checked(diagnoser, "mastery", mastery, (len(answers), concepts))


def estimates_from(tracker: Tracker, answers: Answers, covariates: Attributes | None) -> Floats:
    return np.concatenate([one.mean for _, one in _posteriors(tracker, answers, covariates)])


def _posteriors(
    tracker: Tracker, answers: Answers, covariates: Attributes | None, width: int = 128
) -> Iterator[tuple[slice, Any]]:
    """In blocks, since a posterior over many concepts is large."""
    for rows in blocks(len(answers), len(tracker.pool.concepts) ** 2 + width):
        known = None if covariates is None else covariates.take(rows)
        yield rows, tracker.reported(tracker.posterior(answers.take(rows), known))


def _checked(diagnoser: Diagnoser, method: str, given: Floats, shape: tuple[int, ...]) -> Floats:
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
