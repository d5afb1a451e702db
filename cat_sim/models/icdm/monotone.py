"""The monotone ICDM, as it is served: a student is the evidence for and against them.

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
from cat_sim.models.icdm.chances import mean_chances
from cat_sim.models.matrices import concept_means, link_matrix, outcomes, row_means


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
    doubt: Floats
    """(2, 2) the variances that flatten intercept and levels, and the answers that halve them."""

    def mastery(self, sums: Floats) -> Floats:
        """The expected share of right answers on each concept's items."""
        return mean_chances(self.states(sums), self._slopes, self._shares)

    def sums(self, answers: Answers) -> Floats:
        """(students, 1 + 2C + 2Z): the number of answers, and the evidence against and for."""
        given = outcomes(answers, len(self.needs))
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
        """(J, Z): an item's slopes on all levels, shared out among its concepts by its links."""
        links = self._links.toarray()
        return (
            links / links.sum(axis=1, keepdims=True).clip(1e-9) * self.loadings.sum(axis=1)[:, None]
        )

    def take(self, items: Ints, concepts: Ints) -> "MonotoneICDM":
        """Some items, and at least their concepts, in the order given."""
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
        """(students, 1 + C + Z): a one for the intercept and the levels, all flattened by doubt."""
        counts, *evidence = np.hsplit(sums, [1, 1 + self._channel_table.shape[1]])
        channels, concepts = (np.stack(np.hsplit(sides, 2)) for sides in evidence)
        concepts += channels[:, :, :1] * self.spill
        against, in_favour = np.log1p(np.concatenate([channels, concepts], axis=2))
        variance, halving = self.doubt
        sharpness = (1 + variance / (1 + counts / halving)) ** -0.5
        return np.column_stack([sharpness[:, 0], sharpness[:, 1:] * (in_favour - against)])

    @cached_property
    def _links(self) -> csr_array:
        return link_matrix(self.needs, self.links.astype(float))

    @cached_property
    def _surprise(self) -> Floats:
        """(2J, 2): what a wrong or a right answer counts against and for the student."""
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
        """(J, 1 + C + Z), in the order of a state."""
        dense = csr_array(np.column_stack([self.intercepts, self.loadings[:, :-1]]))
        on_concepts = row_means(self.needs).multiply(self._links).multiply(self.loadings[:, -1:])
        return hstack([dense, on_concepts], "csr", np.float32)

    @cached_property
    def _shares(self) -> csr_array:
        """(J, Z): each item's weight in the mean over a concept's items."""
        return concept_means(self.needs).T.tocsr()
