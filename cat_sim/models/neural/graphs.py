"""Message passing in torch: weighted sums by `Relation`, maxima and attention by `Edges`."""

import copy
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

from cat_sim.arrays import Floats, Ints


class Relation:
    """The edges between two kinds of node, given as a (left, right) matrix of their weights."""

    def __init__(self, edges: csr_array, device: torch.device) -> None:
        self._device = device
        numbers = csr_array((np.arange(edges.nnz), edges.indices, edges.indptr), edges.shape)
        transposed = numbers.T.tocsr()
        self._transposing = transposed.data
        self._patterns = [
            (self._tensor(matrix.indptr, np.int32), self._tensor(matrix.indices, np.int32))
            for matrix in (edges, transposed)
        ]
        self._shape = edges.shape
        self._rows, self._columns = self._matrices(edges.data)

    def reweighted(self, weights: Floats) -> "Relation":
        """Return the same edges with other weights, which are given in the order of the matrix."""
        other = copy.copy(self)
        other._rows, other._columns = self._matrices(weights)
        return other

    def to_left(self, right: Tensor) -> Tensor:
        """Give each left node the weighted sum of its neighbours' rows of `right`."""
        return _Product.apply(self._rows, self._columns, right)

    def to_right(self, left: Tensor) -> Tensor:
        """Give each right node the weighted sum of its neighbours' rows of `left`."""
        return _Product.apply(self._columns, self._rows, left)

    def _matrices(self, weights: Floats) -> tuple[Tensor, Tensor]:
        by_row, by_column = (
            self._tensor(values, np.float32) for values in (weights, weights[self._transposing])
        )
        return (
            _sparse(*self._patterns[0], by_row, self._shape),
            _sparse(*self._patterns[1], by_column, self._shape[::-1]),
        )

    def _tensor(self, values: Floats | Ints, dtype: type) -> Tensor:
        return torch.from_numpy(values.astype(dtype)).to(self._device)


class _Product(torch.autograd.Function):
    """A sparse product that is given its transpose, which torch would redo in every step."""

    @staticmethod
    def forward(context: Any, matrix: Tensor, transposed: Tensor, dense: Tensor) -> Tensor:
        context.transposed = transposed
        return matrix @ dense.contiguous()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, context.transposed @ gradient.contiguous()


def _sparse(starts: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, ...]) -> Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        return torch.sparse_csr_tensor(
            starts, columns, values, shape, device=values.device, check_invariants=False
        )


@dataclass(frozen=True, eq=False)
class Edges:
    """A graph's edges, in the order of their receivers. A node without an edge receives 0."""

    senders: Tensor
    receivers: Tensor
    nodes: int
    """How many receivers there are, with or without an edge."""

    @classmethod
    def of(cls, linked: csr_array, device: torch.device) -> "Edges":
        """List the edges of a (receivers, senders) matrix."""
        pairs = csr_array(linked).tocoo()
        senders, receivers = (
            torch.from_numpy(ends.astype(np.int64)).to(device) for ends in (pairs.col, pairs.row)
        )
        return cls(senders, receivers, linked.shape[0])

    def where(self, kept: Tensor) -> "Edges":
        return Edges(self.senders[kept], self.receivers[kept], self.nodes)

    def maximum(self, rows: Tensor) -> Tensor:
        """Give each receiver the elementwise maximum of its senders' `rows`."""
        return embedding_bag(self.senders, rows, self._starts(), mode="max")

    def attend(self, rows: Tensor, scores: Tensor) -> Tensor:
        """Give each receiver its senders' `rows`, weighted by the softmax of their `scores`."""
        zeros = scores.new_zeros(self.nodes)
        peaks = zeros.scatter_reduce(0, self.receivers, scores.detach(), "amax", include_self=False)
        weights = (scores - peaks.index_select(0, self.receivers)).exp()
        totals = zeros.index_add(0, self.receivers, weights).index_select(0, self.receivers)
        return embedding_bag(
            self.senders, rows, self._starts(), mode="sum", per_sample_weights=weights / totals
        )

    def _starts(self) -> Tensor:
        nodes = torch.arange(self.nodes, device=self.receivers.device)
        return torch.searchsorted(self.receivers, nodes)
