"""An exact k-DPP: a set of k items is drawn with probability proportional to det(V_S V_S').

Where k exceeds the rank of V every determinant is 0. The draw is then the limit under V V' + eps I:
a full-rank set by volume, filled up evenly from the rest.
"""

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Keys
from cat_sim.draws import uniform_at
from cat_sim.jit import kernel, leaf

# Eigenvalues below this share of the largest are rounding noise.
RANK_TOLERANCE = 1e-12


class KDPP:
    """The k-DPPs of one (items, features) matrix."""

    def __init__(self, features: Floats) -> None:
        self.features = features / (np.abs(features).max(initial=0) or 1)
        items, width = features.shape
        # Decompose whichever Gram matrix is the smaller: never items by items for a large bank.
        gram = self.features.T @ self.features if width < items else self.features @ self.features.T
        values, vectors = np.linalg.eigh(gram)
        kept = values > RANK_TOLERANCE * values.max(initial=0)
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
def inclusion_chances(values: Floats, size: int) -> Floats:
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
    chances = inclusion_chances(values, size)
    sets = np.full((len(keys), k), NO_ITEM, np.int32)
    chosen, basis = np.empty(size, np.int64), np.empty((size, size))
    for row, key in enumerate(keys):
        choose_eigenvectors(chances, key, chosen)
        choose_items(vectors, cumulative, chosen, key, rank, basis, sets[row, : min(k, items)])
    return sets


@leaf
def choose_eigenvectors(chances: Floats, key: np.uint64, chosen: Ints) -> None:
    left = len(chosen)
    for n in range(len(chances) - 1, 0, -1):
        if left and uniform_at(key, n - 1) < chances[n, left]:
            left -= 1
            chosen[left] = n - 1


@leaf
def _is_new(item: int, taken: Ints) -> bool:
    found = False
    for earlier in taken:
        found |= earlier == item
    return not found


@leaf
def choose_items(
    vectors: Floats,
    cumulative: Floats,
    chosen: Ints,
    key: np.uint64,
    draw: int,
    basis: Floats,
    out: Ints,
) -> None:
    """Fill `out` from the projection DPP of the `chosen` eigenvectors, and then evenly."""
    size, count = len(chosen), 0
    # Propose an item by its leverage, and accept it by the share of that which the items so
    # far leave unexplained. About k log k proposals are needed, however large the bank.
    while count < size:
        weights = cumulative[chosen[int(uniform_at(key, draw) * size)]]
        target, item, above = uniform_at(key, draw + 1) * weights[-1], 0, len(weights) - 1
        while item < above:
            middle = (item + above) >> 1
            item, above = (middle + 1, above) if weights[middle] < target else (item, middle)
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
        if threshold * leverage < unexplained and _is_new(item, out[:count]):
            for axis in range(size):
                basis[count, axis] /= np.sqrt(unexplained)
            out[count] = item
            count += 1
    while count < len(out):
        item = int(uniform_at(key, draw) * len(vectors))
        draw += 1
        if _is_new(item, out[:count]):
            out[count] = item
            count += 1
