"""The encoder of the paper's ICDM: a newcomer hears from the frozen graph, and adds nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from cat_sim.arrays import Floats, Mask, blocks
from cat_sim.data.answers import Answers
from cat_sim.models.matrices import concepts_seen, outcome_matrix, product, row_means

LEAK = 0.2
"""The slope below 0 of the leaky ReLU, as in the papers of GAT and GATv2."""


@dataclass(frozen=True, eq=False)
class GraphEncoder:
    """Gives a newcomer a logit for each of Z concepts, from their neighbours in the graph.

    Every hop to a newcomer is over the same neighbours, so their means fold into tables.
    """

    needs: Mask
    right: Floats
    """(J, d) what an item sends, over all hops, to a student who got it right."""
    wrong: Floats
    """(J, d) the same for a student who got it wrong."""
    concepts: Floats | None
    """(Z, d) what a concept sends, unless that relation is left out."""
    fusion: tuple[Floats, Floats, Floats]
    """The weights, bias and attention vector that weigh a student's views."""
    smoothing: Floats | None
    """(J, d) under GLIF: an item's vector over the root of its number of answers."""
    transformation: tuple[Floats, Floats] | None
    """The weights and bias that give a logit for each concept, unless d is Z already."""
    aggregator: "Aggregator | None" = None
    """None for the mean. Otherwise `right`, `wrong` and `concepts` have a table for each hop."""

    def states(self, answers: Answers) -> Floats:
        given = outcome_matrix(answers, len(self.needs))
        right, wrong = given[:, 1::2], given[:, ::2]
        views = [self._view(right, self.right), self._view(wrong, self.wrong)]
        if self.concepts is not None:
            views.append(self._view(concepts_seen(answers, self.needs), self.concepts))
        students = self._fuse(views)
        if self.smoothing is not None:
            roots = np.sqrt(answers.counts.clip(1))[:, None]
            students = (students + (right + wrong) @ self.smoothing / roots) / 2
        if self.transformation is None:
            return students
        weights, bias = self.transformation
        return product(students, weights) + bias

    def _view(self, linked: csr_array, sent: Floats) -> Floats:
        if self.aggregator is None:
            return row_means(linked) @ sent
        return self.aggregator.view(linked, sent)

    def _fuse(self, views: Sequence[Floats]) -> Floats:
        """Weigh a student's views by attention, as in the paper's Equations 3 to 5."""
        weights, bias, attention = self.fusion
        scores = [product(np.tanh(product(view, weights) + bias), attention) for view in views]
        return (softmax(scores, axis=0) * views).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Aggregator:
    """A way to combine neighbours that is not linear, so that the K hops are taken in turn."""

    name: str
    """`pool`, `gat` or `gatv2`."""
    weights: Floats | None = None
    """(K, 2, d, d) the maps of a sender and a receiver. GAT uses the first for both."""
    attention: Floats | None = None
    """(K, 2, d) GAT's vectors for a sender and a receiver. GATv2 uses the first alone."""

    def view(self, linked: csr_array, sent: Floats) -> Floats:
        """Compute (students, d) views from `sent`, the (K, neighbours, d) rows before each hop."""
        total = np.zeros((linked.shape[0], sent.shape[2]))
        longest = np.diff(linked.indptr).max(initial=0)
        for block in blocks(len(total), longest * sent.shape[2]):
            edges = linked[block]
            counts = np.diff(edges.indptr)
            heard = np.flatnonzero(counts)
            held: Floats = np.zeros((len(heard), sent.shape[2]))
            for hop, rows in enumerate(sent if len(heard) else ()):
                held = self._hop(hop, rows, held, edges[heard])
                total[block][heard] += held / (hop + 2)
        return total

    def _hop(self, hop: int, rows: Floats, held: Floats, edges: csr_array) -> Floats:
        """Take one hop, for students who all have an edge."""
        starts, student = edges.indptr[:-1], edges.tocoo().row
        if self.weights is None or self.attention is None:
            return np.maximum.reduceat(rows[edges.indices], starts).astype(float)
        weights, attention = self.weights[hop], self.attention[hop]
        messages = product(rows, weights[0])[edges.indices]
        if self.name == "gat":
            queries = product(product(held, weights[0]), attention[1:])
            scores = _leaky(product(messages, attention[:1]) + queries[student])
        else:
            scores = product(_leaky(messages + product(held, weights[1])[student]), attention[:1])
        shares = np.exp(scores - np.maximum.reduceat(scores, starts)[student])
        return np.add.reduceat(shares * messages, starts) / np.add.reduceat(shares, starts)


def _leaky(values: Floats) -> Floats:
    return np.maximum(values, LEAK * values)
