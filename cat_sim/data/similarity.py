"""Whose answers are most like whose."""

import numpy as np

from cat_sim.arrays import Floats, Ints, blocks
from cat_sim.data.answers import Answers


def most_similar(answers: Answers, others: Answers | None, items: int) -> tuple[Ints, Floats]:
    """For each student, the first of `others` with the highest cosine, and that cosine.

    A right answer counts 1, a wrong one -1 and a missing one 0. Without `others`, students are
    matched with each other, and never with themselves.
    """
    pool = answers if others is None else others
    signs = pool.matrix(2 * pool.correct.astype(np.float32) - 1, items)
    lengths = np.sqrt(pool.counts.clip(1))
    closest, cosine = np.empty(len(answers), int), np.empty(len(answers))
    for block in blocks(len(answers), max(len(pool), items)):
        some = answers.take(block)
        own = some.matrix(2 * some.correct.astype(np.float32) - 1, items).toarray()
        cosines = (signs @ own.T).T / lengths / np.sqrt(some.counts.clip(1))[:, None]
        if others is None:
            np.fill_diagonal(cosines[:, block], -np.inf)
        closest[block], cosine[block] = cosines.argmax(axis=1), cosines.max(axis=1)
    return closest, cosine
