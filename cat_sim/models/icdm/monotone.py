"""The fitted monotone ICDM, which knows a student by the evidence for and against them.

Each answer adds a row of non-negative numbers to one of two running sums. A level is the logarithm
of their ratio, and an item's logit rises with every level. So a right answer in place of a wrong
one can only raise a prediction, and with it a mastery.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.special import expit

from cat_sim.arrays import Floats, Ints, Mask, blocks
from cat_sim.data.answers import Answers
from cat_sim.jit import inlined, kernel
from cat_sim.models.matrices import concept_means, link_matrix, outcome_matrix, row_means

_MAX_ITEMS_A_CONCEPT = 8
"""A standard error is read from at most so many of a concept's items."""
_SIDE_BY_SIDE = 128
"""How many students one call of the kernel takes."""
_SparseRows = tuple[Ints, Ints, Floats]
"""The `indptr`, `indices` and `data` of a CSR matrix."""


@dataclass(frozen=True, eq=False)
class MonotoneICDM:
    """Tables for J items, with a level for each of C learned channels and each of Z concepts."""

    needs: Mask
    intercepts: Floats
    evidence: Floats
    """(J, C + 1) weight of an answer in each channel, and last in each of the item's concepts."""
    loadings: Floats
    """(J, C + 1) slope on each channel's level, and last on the mean level of its concepts."""
    links: Floats
    """For each link of the Q-matrix, in row order: how much the concept matters to the item."""
    spill: float
    """The share of the first channel's evidence that also counts for every concept."""
    damping: Floats
    """(2, 2) how the logits of a student with few answers are shrunk towards 0. The first row has a
    variance for the intercept and one for the levels. The second has the answers that halve it."""

    @property
    def monotone(self) -> "MonotoneICDM":
        """The monotone part, which here is the whole. A `SignedICDM` has further parts."""
        return self

    def monotone_sums(self, sums: Floats) -> Floats:
        return sums

    def mastery(self, sums: Floats) -> Floats:
        """Compute the expected share of right answers on each concept's items."""
        return mean_chances(self.states(sums), self._slopes, self._shares)

    def sums(self, answers: Answers) -> Floats:
        """Sum the answers into (students, 1 + 2C + 2Z): their number, and evidence on each side."""
        given = outcome_matrix(answers, len(self.needs))
        on_concepts = (given @ self._concept_table).toarray()
        return np.column_stack([answers.counts, given @ self._channel_table, on_concepts])

    def logits(self, sums: Floats, wanted: Answers) -> Floats:
        states = self.states(sums)
        logits = np.empty(len(wanted.item))
        for block in blocks(len(logits), self.loadings.shape[1]):
            slopes = self._slopes[wanted.item[block]].tocoo()
            terms = slopes.data * states[wanted.student[block][slopes.row], slopes.col]
            logits[block] = np.bincount(slopes.row, terms, slopes.shape[0])
        return logits

    def item_vectors(self) -> Floats:
        """Share each item's total slope among its concepts, by its links. The result is (J, Z)."""
        links = self._links.toarray()
        shares = links / links.sum(axis=1, keepdims=True).clip(1e-9)
        return shares * self.loadings.sum(axis=1)[:, None]

    def take(self, items: Ints, concepts: Ints) -> "MonotoneICDM":
        """Select some items, and at least their concepts, in the order given."""
        cells = np.ix_(items, concepts)
        return replace(
            self,
            needs=self.needs[cells],
            intercepts=self.intercepts[items],
            evidence=self.evidence[items],
            loadings=self.loadings[items],
            links=self._links.toarray()[cells][self.needs[cells]],
        )

    def states(self, sums: Floats) -> Floats:
        """Compute (students, 1 + C + Z) damped states: a one for the intercept, and the levels."""
        counts, *evidence = np.hsplit(sums, [1, 1 + self._channel_table.shape[1]])
        channels, concepts = (np.stack(np.hsplit(sides, 2)) for sides in evidence)
        concepts += channels[:, :, :1] * self.spill
        against, in_favour = np.log1p(np.concatenate([channels, concepts], axis=2))
        variance, halving = self.damping
        sharpness = (1 + variance / (1 + counts / halving)) ** -0.5
        return np.column_stack([sharpness[:, 0], sharpness[:, 1:] * (in_favour - against)])

    @cached_property
    def _links(self) -> csr_array:
        return link_matrix(self.needs, self.links.astype(float))

    @cached_property
    def _surprise(self) -> Floats:
        """(2J, 2) what a wrong or a right answer counts against and for the student."""
        chance = expit(self.intercepts.astype(float))
        return (np.column_stack([chance, 1 - chance])[:, :, None] * np.eye(2)).reshape(-1, 2)

    @cached_property
    def _channel_table(self) -> Floats:
        weights = np.repeat(self.evidence[:, :-1], 2, axis=0)
        return np.hstack([weights * side[:, None] for side in self._surprise.T])

    @cached_property
    def _concept_table(self) -> csr_array:
        weights = self._links.multiply(self.evidence[:, -1:]).tocsr()
        weights = weights[np.repeat(np.arange(len(self.needs)), 2)]
        table = hstack([weights.multiply(side[:, None]) for side in self._surprise.T], "csr")
        table.eliminate_zeros()
        return table

    @cached_property
    def _slopes(self) -> csr_array:
        """(J, 1 + C + Z) each item's slope on each entry of a state."""
        dense = csr_array(np.column_stack([self.intercepts, self.loadings[:, :-1]]))
        on_concepts = row_means(self.needs).multiply(self._links).multiply(self.loadings[:, -1:])
        return hstack([dense, on_concepts], "csr", np.float32)

    @cached_property
    def _shares(self) -> csr_array:
        """(J, Z) each item's weight in the mean over a concept's items."""
        return concept_means(self.needs).T.tocsr()


def mastery_errors(model: MonotoneICDM, sums: Floats) -> Floats:
    """Approximate the (students, concepts) standard errors of mastery.

    For any Bayesian model, the posterior covariance of a mastery with an item's probability p is
    p (1 - p) times the gap between that mastery after a right answer and after a wrong one. A
    mastery is a mean of such probabilities, so its variance is the mean of those covariances.
    """
    sample = _sample_items(model.needs)
    links = sample.tocoo()
    count, every = links.nnz, Answers(np.array([0, links.nnz]), links.col, 0 * links.col)
    # What a wrong answer to each sampled item adds to the sums, and then what a right one adds.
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


def _sample_items(needs: Mask) -> csr_array:
    """Make the (concepts, items) matrix that averages over a few of each concept's items."""
    means = concept_means(needs)
    kept = np.zeros(means.shape, bool)
    for concept, items in enumerate(np.split(means.indices, means.indptr[1:-1])):
        count = min(len(items), _MAX_ITEMS_A_CONCEPT)
        kept[concept, items[np.arange(count) * len(items) // count]] = True
    return row_means(kept)


def mean_chances(states: Floats, slopes: csr_array, shares: csr_array) -> Floats:
    """Compute `expit(states @ slopes.T) @ shares` without a (students, items) array.

    It works in single precision, and rounds a student's row in the same way in every batch.
    """
    means = np.empty((len(states), shares.shape[1]))
    slope_rows, share_rows = ((one.indptr, one.indices, one.data) for one in (slopes, shares))
    for start in range(0, len(states), _SIDE_BY_SIDE):
        block = slice(start, start + _SIDE_BY_SIDE)
        by_level = np.ascontiguousarray(states[block].T, np.float32)
        means[block] = _mean_chances(by_level, slope_rows, share_rows, shares.shape[1]).T
    return np.clip(means, 0, 1)


@inlined
def _logistic(logit: np.float32) -> np.float32:
    """Compute the logistic function with arithmetic alone, which vectorises where `exp` does not.

    It sums the series of exp(x / 32) - 1, and then doubles the argument five times.
    """
    one, two, limit = np.float32(1), np.float32(2), np.float32(17)
    small, rise = min(max(-logit, -limit), limit) * np.float32(1 / 32), np.float32(0)
    for term in range(7, 0, -1):
        rise = (one + rise) * (small * np.float32(1 / term))
    for _ in range(5):
        rise *= rise + two
    return one / (two + rise)


@kernel
def _mean_chances(
    states: Floats, slopes: _SparseRows, shares: _SparseRows, concepts: int
) -> Floats:
    """Return (concepts, students) means. Students come last, so that the inner loops vectorise."""
    students = states.shape[1]
    means = np.zeros((concepts, students))
    logits, chances = np.empty(students, np.float32), np.empty(students, np.float32)
    (slope_starts, levels, slope), (share_starts, needed, share) = slopes, shares
    for item in range(len(slope_starts) - 1):
        logits[:] = 0
        for at in range(slope_starts[item], slope_starts[item + 1]):
            weight, level = slope[at], np.uint64(levels[at])
            for student in range(students):
                logits[student] += weight * states[level, student]
        for student in range(students):
            chances[student] = _logistic(logits[student])
        for at in range(share_starts[item], share_starts[item + 1]):
            part, concept = share[at], np.uint64(needed[at])
            for student in range(students):
                means[concept, student] += part * chances[student]
    return means
