"""One relation of the student-centred graph, as sparse products that torch can differentiate."""

import warnings
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor


class Relation:
    """The edges between two kinds of node, given as a (left, right) matrix of their weights."""

    def __init__(self, edges: csr_array, device: torch.device) -> None:
        self._rows = _sparse(edges, device)
        self._columns = _sparse(edges.T.tocsr(), device)

    def to_left(self, right: Tensor) -> Tensor:
        """For each left node, the weighted sum of its neighbours' rows of `right`."""
        return _Product.apply(self._rows, self._columns, right)

    def to_right(self, left: Tensor) -> Tensor:
        return _Product.apply(self._columns, self._rows, left)


class _Product(torch.autograd.Function):
    """Left to itself, torch transposes the matrix anew in every backward pass."""

    @staticmethod
    def forward(context: Any, matrix: Tensor, transposed: Tensor, dense: Tensor) -> Tensor:
        context.transposed = transposed
        return matrix @ dense.contiguous()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, context.transposed @ gradient.contiguous()


def _sparse(matrix: csr_array, device: torch.device) -> Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        return torch.sparse_csr_tensor(
            torch.from_numpy(matrix.indptr.astype(np.int32)),
            torch.from_numpy(matrix.indices.astype(np.int32)),
            torch.from_numpy(matrix.data.astype(np.float32)),
            matrix.shape,
            device=device,
            check_invariants=False,
        )
