"""A pilot: made-up students who answer a true bank, so that it can be calibrated on them."""

from dataclasses import replace

import numpy as np

from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank, numbered
from cat_sim.data.dataset import Dataset
from cat_sim.data.populations import SyntheticStudents
from cat_sim.draws import Draws


def pilot_answers(
    bank: Bank, students: int, answers: int, draws: Draws, item_model: str | None = None
) -> Dataset:
    """Draw students from the bank's population, who each answer `answers` random items.

    A larger pilot has the students of a smaller one, with the same answers. The items are to be
    calibrated under `item_model`, or else under the model that they follow.
    """
    draws = draws.aside("calibration")
    generator, everyone = draws.generator("items"), np.arange(students)
    items = np.array([np.sort(generator.choice(len(bank), answers, False)) for _ in everyone])
    cohort = SyntheticStudents(bank, students, draws).cohort(everyone)
    scores = cohort.answer(everyone.repeat(answers), items.ravel())
    return Dataset(
        numbered(students),
        bank.pool,
        Answers.from_table(items, scores),
        item_model=item_model or _item_model(bank),
    )


def on_scale_of(fitted: Bank, truth: Bank) -> Bank:
    """Rescale a fitted bank, so that its population has the true one's mean and SD.

    Between two Rasch banks only the mean is moved, since their slopes already fix the unit.
    """
    unit = 1.0 if _is_rasch(fitted) and _is_rasch(truth) else truth.sd / fitted.sd
    shift = fitted.slopes.sum(axis=1) * (fitted.mean - truth.mean / unit)
    return replace(
        fitted,
        slopes=fitted.slopes / unit,
        intercepts=fitted.intercepts + shift,
        mean=truth.mean,
        sd=fitted.sd * unit,
    )


def _item_model(bank: Bank) -> str:
    if (bank.item_models == "graded").any():
        return "graded"
    if bank.lower.any():
        return "3pl"  # Any items with more scores are then partial credit items.
    if _is_rasch(bank):
        return "rasch"
    return "gpcm" if bank.polytomous else "2pl"


def _is_rasch(bank: Bank) -> bool:
    return bool(np.allclose(bank.slopes[bank.slopes != 0], 1))
