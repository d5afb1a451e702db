"""An exact k-DPP: a set of k items is drawn with probability proportional to det(V_S V_S').

Where k exceeds the rank of V every determinant is 0. The draw is then the limit under V V' + eps I:
a full-rank set by volume, filled up evenly from the rest.
"""

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Keys, kernel
from cat_sim.draws import uniform_at

# Eigenvalues below this share of the largest are rounding noise.
_RANK_TOLERANCE = 1e-12


class KDPP:
    """The k-DPPs of one (items, features) matrix."""

    def __init__(self, features: Floats) -> None:
        self.features = features / (np.abs(features).max(initial=0) or 1)
        items, width = features.shape
        # Decompose whichever Gram matrix is the smaller: never items by items for a large bank.
        gram = self.features.T @ self.features if width < items else self.features @ self.features.T
        values, vectors = np.linalg.eigh(gram)
        kept = values > _RANK_TOLERANCE * values.max(initial=0)
        self._values, vectors = values[kept], vectors[:, kept]
        if width < items:
            vectors = self.features @ (vectors / np.sqrt(self._values))
        self._vectors = np.ascontiguousarray(vectors)
        self._cumulative = np.ascontiguousarray(np.cumsum(vectors.T**2, axis=1))

    @property
    def rank(self) -> int:
        return len(self._values)

    def sample(self, k: int, keys: Keys) -> Ints:
        """A set for each key. -1 pads it where there are fewer than k items."""
        return _sample(self._values, self._vectors, self._cumulative, k, keys)

    def log_volumes(self, sets: Ints) -> Floats:
        """The log volume that each set spans, over as many dimensions as it can."""
        chosen = self.features[sets[:, : len(self.features)]]
        sides = np.linalg.svd(chosen, compute_uv=False)[:, : self.rank]
        return np.log(np.maximum(sides, np.finfo(float).tiny)).sum(axis=1)


@kernel
def _inclusion_chances(values: Floats, size: int) -> Floats:
    """[n, m]: the chance that eigenvector n - 1 is among m chosen from the first n.

    These are ratios of elementary symmetric polynomials, built in logs so that none overflows.
    """
    logs = np.full((len(values) + 1, size + 1), -np.inf)
    logs[:, 0] = 0.0
    chances = np.zeros(logs.shape)
    for n in range(1, len(values) + 1):
        for m in range(1, min(n, size) + 1):
            including = np.log(values[n - 1]) + logs[n - 1, m - 1]
            logs[n, m] = np.logaddexp(logs[n - 1, m], including)
            chances[n, m] = np.exp(including - logs[n, m])
    return chances


@kernel
def _sample(values: Floats, vectors: Floats, cumulative: Floats, k: int, keys: Keys) -> Ints:
    items, rank = vectors.shape
    size = min(k, rank)
    chances = _inclusion_chances(values, size)
    sets = np.full((len(keys), k), NO_ITEM, np.int32)
    chosen, basis = np.empty(size, np.int64), np.empty((size, size))
    taken_by = np.full(items, -1)
    for row, key in enumerate(keys):
        left = size
        for n in range(rank, 0, -1):
            if left and uniform_at(key, n - 1) < chances[n, left]:
                left -= 1
                chosen[left] = n - 1
        draw, count = rank, 0
        # Propose an item by its leverage, and accept it by the share of that which the items so
        # far leave unexplained. About k log k proposals are needed, however large the bank.
        while count < size:
            weights = cumulative[chosen[int(uniform_at(key, draw) * size)]]
            item = np.searchsorted(weights, uniform_at(key, draw + 1) * weights[-1])
            threshold = uniform_at(key, draw + 2)
            draw += 3
            leverage = 0.0
            for axis in range(size):
                basis[count, axis] = vectors[item, chosen[axis]]
                leverage += basis[count, axis] ** 2
            for earlier in range(count):
                overlap = 0.0
                for axis in range(size):
                    overlap += basis[count, axis] * basis[earlier, axis]
                for axis in range(size):
                    basis[count, axis] -= overlap * basis[earlier, axis]
            unexplained = 0.0
            for axis in range(size):
                unexplained += basis[count, axis] ** 2
            if threshold * leverage < unexplained and taken_by[item] != row:
                for axis in range(size):
                    basis[count, axis] /= np.sqrt(unexplained)
                sets[row, count], taken_by[item] = item, row
                count += 1
        while count < min(k, items):
            item = int(uniform_at(key, draw) * items)
            draw += 1
            if taken_by[item] != row:
                sets[row, count], taken_by[item] = item, row
                count += 1
    return sets
