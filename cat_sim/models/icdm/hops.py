"""The hops of the paper's ICDM in training, under each aggregator."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, linear

from cat_sim.arrays import Mask
from cat_sim.models.icdm.aggregators import LEAK, Aggregator
from cat_sim.models.matrices import row_means
from cat_sim.models.neural.graphs import Edges, Relation
from cat_sim.models.neural.training import Network, array


class MeanHops(nn.Module):
    def __init__(self, graph: csr_array, device: torch.device) -> None:
        super().__init__()
        means = row_means(graph)
        self.relation, self.receivers = Relation(means, device), means.tocoo().row

    def forward(self, hop: int, rows: Tensor, kept: Mask | None) -> Tensor:
        """What each node hears along the `kept` edges, or along all."""
        if kept is None:
            return self.relation.to_left(rows)
        heard = np.bincount(self.receivers, kept).clip(1)
        return self.relation.reweighted(kept / heard[self.receivers]).to_left(rows)

    def frozen(self) -> None:
        """A newcomer's means need no aggregator, since they fold into tables."""


class PoolHops(nn.Module):
    def __init__(self, graph: csr_array, device: torch.device) -> None:
        super().__init__()
        self.edges = Edges.of(graph, device)

    def forward(self, hop: int, rows: Tensor, kept: Mask | None) -> Tensor:
        return _kept(self.edges, kept).maximum(rows)

    def frozen(self) -> Aggregator:
        return Aggregator("pool")


class AttentionHops(nn.Module):
    """GAT or GATv2 with one head. The relations share each hop's weights."""

    def __init__(self, graph: csr_array, owner: Network, name: str, depth: int, width: int) -> None:
        super().__init__()
        self.name, self.edges = name, Edges.of(graph, owner.device)
        self.weights = owner.xavier(depth, 2, width, width)
        self.attention = owner.xavier(depth, 2, width)

    def forward(self, hop: int, rows: Tensor, kept: Mask | None) -> Tensor:
        edges, weights, attention = _kept(self.edges, kept), self.weights[hop], self.attention[hop]
        messages = linear(rows, weights[0])
        if self.name == "gat":
            keys, queries = messages @ attention[0], messages @ attention[1]
        else:
            keys, queries = messages, linear(rows, weights[1])
        pairs = keys.index_select(0, edges.senders) + queries.index_select(0, edges.receivers)
        scores = leaky_relu(pairs, LEAK)
        return edges.attend(messages, scores if self.name == "gat" else scores @ attention[0])

    def frozen(self) -> Aggregator:
        return Aggregator(self.name, array(self.weights), array(self.attention))


def hops_of(
    aggregator: str, graph: csr_array, owner: Network, depth: int, width: int
) -> MeanHops | PoolHops | AttentionHops:
    """`graph` is (receivers, senders), and `owner` draws the starting weights."""
    if aggregator == "mean":
        return MeanHops(graph, owner.device)
    if aggregator == "pool":
        return PoolHops(graph, owner.device)
    return AttentionHops(graph, owner, aggregator, depth, width)


def _kept(edges: Edges, kept: Mask | None) -> Edges:
    return edges if kept is None else edges.where(torch.from_numpy(kept).to(edges.senders.device))
