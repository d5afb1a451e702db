"""Telling the user which items a fit could not learn well."""

import numpy as np

from cat_sim.arrays import Mask
from cat_sim.data.dataset import Dataset
from cat_sim.data.miskeyed import find_miskeyed
from cat_sim.errors import listing, note
from cat_sim.models.data_checks import unused_scores


def note_problem_items(data: Dataset, known: Mask | None = None) -> None:
    """Note each kind of problem, with its items. `known` marks those that were not estimated."""
    items, top = data.qmatrix.items, data.qmatrix.top_scores
    learned = np.ones(len(items), bool) if known is None else ~known
    asked = np.bincount(data.answers.item, minlength=len(items)) > 0
    lacking = learned & asked & unused_scores(data).any(axis=1)
    miskeyed = find_miskeyed(data.answers, len(items))
    for affected, finding in (
        (learned & ~asked, "have no answers to train on, so they keep the prior"),
        (
            lacking & (top == 1),
            "were always right or always wrong in training, so the prior bounds them",
        ),
        (lacking & (top > 1), "have a score that nobody got in training, so it is counted once"),
        (miskeyed, "are answered better by weaker students, so check their keys"),
    ):
        if affected.any():
            note(f"These items {finding}: {listing(items[affected])}.")
