"""Asking a diagnoser for its numbers, and checking what it gives back."""

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.data.answers import Answers
from cat_sim.errors import InputError
from cat_sim.protocols import Diagnoser


def chances_from(diagnoser: Diagnoser, answers: Answers, wanted: Answers) -> Floats:
    return _checked(diagnoser, "predict", diagnoser.predict(answers, wanted), wanted.item.shape)


def mastery_from(diagnoser: Diagnoser, answers: Answers, concepts: int) -> Floats:
    return _checked(diagnoser, "mastery", diagnoser.mastery(answers), (len(answers), concepts))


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
