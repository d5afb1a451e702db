"""A cohort's sessions as tables, under the user's own ids."""

import numpy as np
import pandas as pd

from cat_sim.arrays import NO_ITEM, Ints
from cat_sim.behaviors.students import BehavingCohort
from cat_sim.data.answers import Answers
from cat_sim.data.pool import ItemPool
from cat_sim.engine import SessionRecords
from cat_sim.metrics.tested import needs_lacked_by, with_past
from cat_sim.protocols import Cohort, Population
from cat_sim.tracking import Tracker

_EXAMPLE_STUDENTS = 3
_EXAMPLE_CONCEPTS = 4
_EXAMPLE_STEPS = 60

_Columns = dict[str, np.ndarray]


def answer_log(sessions: SessionRecords, ids: pd.Index, pool: ItemPool) -> pd.DataFrame:
    asked = sessions.items != NO_ITEM
    (rows, steps), items, scores = np.nonzero(asked), sessions.items[asked], sessions.correct[asked]
    timed = {} if sessions.seconds is None else {"elapsed": sessions.elapsed[:, 1:][asked]}
    return pd.DataFrame(
        {
            "student": pd.Categorical.from_codes(rows, ids),
            "step": steps + 1,
            "item": pd.Categorical.from_codes(items, pool.items),
            "correct": (scores == pool.top_scores[items]).astype(np.int8),
            "score": scores,
            **timed,
        },
        copy=False,
    )


def session_log(
    sessions: SessionRecords, cohort: Cohort, ids: pd.Index, finals: list[_Columns]
) -> pd.DataFrame:
    """Make a row for each student. `finals` has the columns that each batch measured."""
    columns = {
        "student": ids,
        "length": sessions.length,
        "right": sessions.correct.sum(axis=1),
        "outcome": pd.Categorical(sessions.outcome),
        "stopped_by": pd.Categorical(sessions.stopped_by),
    }
    if sessions.seconds is not None:
        columns["seconds"] = sessions.elapsed[:, -1]
    if isinstance(cohort, BehavingCohort):
        columns |= {f"behavior.{name}": has for name, has in cohort.has.items()}
    joined = {name: np.concatenate([one[name] for one in finals]) for name in finals[0]}
    # The copy lays equal types side by side, or pandas would warn of hundreds of separate columns.
    return pd.DataFrame(columns | joined, copy=True)


def example_log(
    sessions: SessionRecords,
    population: Population,
    students: Ints,
    tracker: Tracker,
    pool: ItemPool,
) -> pd.DataFrame:
    """Show a few students' estimates after each answer, on the concepts that they met most."""
    shown, rows = students[:_EXAMPLE_STUDENTS], []
    for row, student in enumerate(population.ids(shown)):
        if not (length := min(sessions.length[row], _EXAMPLE_STEPS)):
            continue
        items, scores = sessions.items[row, :length], sessions.correct[row, :length]
        so_far = np.where(np.tri(length, dtype=bool), items, NO_ITEM)
        copies = population.cohort(shown[[row]].repeat(length))
        answers = with_past(copies, Answers.from_table(so_far, np.tile(scores, (length, 1))))
        posterior = tracker.posterior(answers, getattr(copies, "covariates", None))
        posterior = tracker.reported(posterior)
        truth = None if "scale" in needs_lacked_by(tracker) else copies.abilities
        met = np.argsort(-pool.needs[items].sum(axis=0), kind="stable")
        correct = (scores == pool.top_scores[items]).astype(np.int8)
        for concept in np.sort(met[:_EXAMPLE_CONCEPTS]):
            ability = np.nan if truth is None else truth[0, concept]
            path = posterior.mean[:, concept], posterior.error[:, concept], [ability] * length
            steps = zip(
                range(1, length + 1), pool.items[items], correct, *path, scores, strict=True
            )
            rows += [(student, pool.concepts[concept], *step) for step in steps]
    columns = ["student", "concept", "step", "item", "correct", "estimate", "error", "ability"]
    return pd.DataFrame(rows, columns=[*columns, "score"])
