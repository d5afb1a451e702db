"""The standard error of ICDM's mastery, read from how far one more answer would move it.

For any Bayesian model, the posterior covariance of a mastery with an item's probability p is
p (1 - p) times the gap between that mastery after a right answer and after a wrong one. A mastery
is a mean of such probabilities, so its variance is the mean of those covariances.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from cat_sim.arrays import Floats, Mask, blocks
from cat_sim.data.answers import Answers
from cat_sim.models.icdm.monotone import MonotoneICDM
from cat_sim.models.matrices import concept_means, row_means

_MAX_ITEMS_A_CONCEPT = 8


def mastery_errors(model: MonotoneICDM, sums: Floats) -> Floats:
    """(students, concepts)"""
    sample = _sample(model.needs)
    links = sample.tocoo()
    count, every = links.nnz, Answers(np.array([0, links.nnz]), links.col, 0 * links.col)
    steps = model.sums(
        Answers(np.arange(2 * count + 1), np.tile(links.col, 2), np.repeat([0, 1], count))
    )
    own_concept = Answers(sample.indptr, sample.indices, 0 * sample.indices).take(links.row)
    variances = np.empty((len(sums), sample.shape[0]))
    for block in blocks(len(sums), 4 * steps.size):
        now = sums[block]
        right = expit(model.logits(now, every.take(np.zeros(len(now), int))))
        wanted = own_concept.take(np.tile(np.arange(count), 2 * len(now)))
        after = expit(model.logits((now[:, None] + steps).reshape(len(wanted), -1), wanted))
        masteries = (wanted.sums(after) / wanted.counts).reshape(len(now), 2, count)
        covariances = (right * (1 - right)).reshape(-1, count) * np.diff(masteries, axis=1)[:, 0]
        variances[block] = np.add.reduceat(covariances * links.data, sample.indptr[:-1], axis=1)
    return np.sqrt(variances.clip(0))


def _sample(needs: Mask) -> csr_array:
    """The (concepts, items) matrix that averages over a few of each concept's items."""
    means = concept_means(needs)
    kept = np.zeros(means.shape, bool)
    for concept, items in enumerate(np.split(means.indices, means.indptr[1:-1])):
        count = min(len(items), _MAX_ITEMS_A_CONCEPT)
        kept[concept, items[np.arange(count) * len(items) // count]] = True
    return row_means(kept)
