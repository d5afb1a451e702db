"""How a newcomer hears from their neighbours under the aggregators other than the mean."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from cat_sim.arrays import Floats, blocks
from cat_sim.models.matrices import product

LEAK = 0.2
"""The slope below 0 of the leaky ReLU, as in the papers of GAT and GATv2."""


@dataclass(frozen=True, eq=False)
class Aggregator:
    """These are not linear in the neighbours, so each of the K hops is taken in turn."""

    name: str
    """`pool`, `gat` or `gatv2`."""
    weights: Floats | None = None
    """(K, 2, d, d) the maps of a sender and a receiver. GAT uses the first for both."""
    attention: Floats | None = None
    """(K, 2, d) GAT's vectors for a sender and a receiver. GATv2 uses the first alone."""

    def view(self, linked: csr_array, sent: Floats) -> Floats:
        """(students, d), where `sent` is (K, neighbours, d): what each holds before each hop."""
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
        """Each of the students has an edge."""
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
