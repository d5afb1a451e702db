"""A cohort's sessions as tables, under the user's own ids."""

import numpy as np
import pandas as pd

from cat_sim.arrays import NO_ITEM, Ints, Labels
from cat_sim.data.answers import Answers
from cat_sim.engine import Release, Sessions
from cat_sim.protocols import Population, Tracker

_EXAMPLE_STUDENTS = 3
_EXAMPLE_CONCEPTS = 4
_EXAMPLE_STEPS = 60


def answer_log(sessions: Sessions, ids: Labels, release: Release) -> pd.DataFrame:
    rows, steps = np.nonzero(sessions.items != NO_ITEM)
    items = pd.Categorical.from_codes(sessions.items[rows, steps], release.tracker.bank.items)
    return pd.DataFrame(
        {
            "student": pd.Categorical.from_codes(rows, ids),
            "step": steps + 1,
            "item": items.remove_unused_categories(),
            "correct": sessions.correct[rows, steps],
        }
    )


def session_log(sessions: Sessions, ids: Labels) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "student": ids,
            "length": sessions.length,
            "right": sessions.correct.sum(axis=1),
            "outcome": sessions.outcome,
        }
    )


def step_by_step(
    sessions: Sessions, population: Population, students: Ints, tracker: Tracker
) -> pd.DataFrame:
    """A few students' estimates after each answer, on the concepts that they met most."""
    bank, shown = tracker.bank, students[:_EXAMPLE_STUDENTS]
    truth, rows = population.cohort(shown).abilities, []
    for row, student in enumerate(population.ids(shown)):
        length = min(sessions.length[row], _EXAMPLE_STEPS)
        items, correct = sessions.items[row, :length], sessions.correct[row, :length]
        so_far = np.where(np.tri(length, dtype=bool), items, NO_ITEM)
        belief = tracker.belief(Answers.from_table(so_far, np.tile(correct, (length, 1))))
        met = np.argsort(-bank.qmatrix.needs[items].sum(axis=0), kind="stable")
        for concept in np.sort(met[:_EXAMPLE_CONCEPTS]):
            ability = np.nan if truth is None else truth[row, concept]
            path = belief.mean[:, concept], belief.error[:, concept]
            steps = zip(range(1, length + 1), bank.items[items], correct, *path, strict=True)
            rows += [(student, bank.concepts[concept], *step, ability) for step in steps]
    columns = ["student", "concept", "step", "item", "correct", "estimate", "error", "ability"]
    return pd.DataFrame(rows, columns=columns)
