"""Telling the user which items a fit could not learn well."""

import numpy as np

from cat_sim.data.dataset import Dataset
from cat_sim.data.miskeyed import look_miskeyed
from cat_sim.errors import listing, note


def note_doubtful_items(data: Dataset) -> None:
    items = data.qmatrix.items
    asked = np.bincount(data.answers.item, minlength=len(items))
    right = np.bincount(data.answers.item, data.answers.correct, len(items))
    constant = (asked > 0) & ((right == 0) | (right == asked))
    miskeyed = look_miskeyed(data.answers, len(items))
    for doubtful, finding in (
        (asked == 0, "have no answers to train on, so they keep the prior"),
        (constant, "were always right or always wrong in training, so the prior bounds them"),
        (miskeyed, "are answered better by weaker students, so check their keys"),
    ):
        if doubtful.any():
            note(f"These items {finding}: {listing(items[doubtful])}.")
