"""The promises that a population of your own must keep."""

import pickle
from typing import Any

import cloudpickle
import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.config.populations import OwnStudents
from cat_sim.data.bank import Bank
from cat_sim.draws import Draws
from cat_sim.protocols import Population

_STUDENTS = 12


def population_fault(plugin: Any, bank: Bank) -> str | None:
    """The first promise that it breaks."""
    population = OwnStudents.of(plugin).draw(bank, Draws())
    students = population.students[:_STUDENTS]
    first = _portrait(population, students, len(bank))
    if len(set(population.ids(population.students))) < len(population.students):
        return "gives two students the same id. Make each one's differ."
    for again in (population, OwnStudents.of(plugin).draw(bank, Draws())):
        if not np.allclose(first, _portrait(again, students, len(bank))):
            return "gave other students or answers the second time. Take randomness from `draws`."
    for some in (students[::-1], students[-1:], students[::2]):
        if not np.allclose(first[some], _portrait(population, some, len(bank))):
            return "let a student depend on who else is in the cohort. Key draws by the student."
    if not np.allclose(first, _portrait(population, students, len(bank), again=True)):
        return (
            "answers otherwise once it has been asked before, so its cohort keeps state. Let an "
            "answer depend only on the student and the item."
        )
    if not np.allclose(first, _portrait(population, students, len(bank), backwards=True)):
        return "let an answer depend on what else is asked with it. Key draws by the item too."
    copied = pickle.loads(cloudpickle.dumps(population))
    if not np.allclose(first, _portrait(copied, students, len(bank))):
        return "changes when it is sent to another process. Keep its options in attributes."
    return None


def _portrait(
    population: Population, students: Ints, items: int, backwards: bool = False, again: bool = False
) -> Floats:
    """A row for each student: their score on each item, or -1, and then their abilities.

    A cohort that has `respond` is also asked each item at a step and a time, and its seconds count.

    With `again`, the cohort has answered everything once before.
    """
    cohort, scores = population.cohort(students), np.full((len(students), items), -1.0)
    askable = np.ones(scores.shape, bool) if cohort.askable is None else cohort.askable
    rows, asked = (one[::-1].copy() if backwards else one for one in np.nonzero(askable))
    for _ in range(1 + again):
        scores[rows, asked] = cohort.answer(rows, asked)
    tables = [scores] if cohort.abilities is None else [scores, cohort.abilities]
    if (respond := getattr(cohort, "respond", None)) is not None:
        responses = np.zeros((2, *scores.shape))
        responses[:, rows, asked] = respond(rows, asked, asked, 60.0 * asked)
        tables += [*responses]
    return np.hstack(tables)
