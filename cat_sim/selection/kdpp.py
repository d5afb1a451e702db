"""An exact k-DPP: a set S of k items is drawn with probability proportional to det(V_S V_S').

The method is Kulesza and Taskar's: choose k eigenvectors of V V', and then draw items from the
projection DPP that they span. `KDPP` serves students who share V, and `sample_each` the others.

Where k exceeds the rank of V, every determinant is 0. The draw is then the limit under
V V' + eps I: a set of full rank by volume, filled up evenly from the rest.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from cat_sim.arrays import NO_ITEM, Floats, Ints, Keys, Mask
from cat_sim.draws import subkey, uniform_at
from cat_sim.jit import inlined, kernel, kernel_part

_RANK_TOLERANCE = 1e-12
"""Eigenvalues below this share of the largest are rounding noise."""


class KDPP:
    """The k-DPPs of one (items, features) matrix V."""

    def __init__(self, features: Floats) -> None:
        self._features = features = features / (np.abs(features).max(initial=0) or 1)
        items, width = features.shape
        # Decompose the smaller Gram matrix, so never one of items by items for a large bank.
        gram = features.T @ features if width < items else features @ features.T
        values, vectors = np.linalg.eigh(gram)
        kept = values > _RANK_TOLERANCE * values.max(initial=0)
        self._values, vectors = values[kept], vectors[:, kept]
        if width < items:
            vectors = features @ (vectors / np.sqrt(self._values))
        self._vectors = np.ascontiguousarray(vectors.T)
        self._cumulative = np.cumsum(self._vectors**2, axis=1)

    def sample(self, k: int, keys: Keys) -> Ints:
        """Draw a set for each key. It is padded with -1 if there are fewer than k items."""
        sets = np.full((len(keys), k), NO_ITEM, np.int32)
        _sample_shared(self._values, self._vectors, self._cumulative, keys, sets)
        return sets

    def log_volumes(self, sets: Ints) -> Floats:
        """Compute the log volume that each set spans, over as many dimensions as V has."""
        chosen = self._features[sets[:, : len(self._features)]]
        sides = np.linalg.svd(chosen, compute_uv=False)[:, : len(self._values)]
        return np.log(np.maximum(sides, np.finfo(float).tiny)).sum(axis=1)


class Features(NamedTuple):
    """Sparse item vectors v, prepared for `sample_each`."""

    entries: tuple[Ints, Ints, Floats]
    """The item, the feature and the value of each entry that is not 0."""
    products: csc_array
    """A row for each item, with the lower triangle of v v'."""

    @classmethod
    def of(cls, vectors: Floats) -> "Features":
        # The entries go feature by feature, so that no sum has to wait for the one before it.
        feature, item = np.nonzero(vectors.T)
        entries = item.astype(np.uint32), feature.astype(np.uint32), vectors[item, feature]
        sparse, (rows, columns) = csc_array(vectors), np.tril_indices(vectors.shape[1])
        return cls(entries, sparse[:, rows] * sparse[:, columns])

    def eigh(self, weights: Floats, roots: Floats) -> tuple[Floats, Floats]:
        """Decompose each student's R' (sum of weight v v') R. The eigenvectors come times R."""
        gram, (rows, columns) = np.empty(roots.shape), np.tril_indices(roots.shape[1])
        gram[:, rows, columns] = gram[:, columns, rows] = weights @ self.products
        values, vectors = np.linalg.eigh(roots.transpose(0, 2, 1) @ gram @ roots)
        return values, roots @ vectors


def sample_each(
    features: Features,
    available: Mask,
    weights: Floats,
    roots: Floats,
    keys: Keys,
    k: int,
    redraw: bool = False,
) -> Ints:
    """Draw k items for each student, from a DPP of their own over their available items.

    Student i's vector for item j is `sqrt(weights[i, j]) * v[j] @ roots[i]`. Beyond the rank, a set
    is filled up evenly or, with `redraw`, by further draws, each conditioned on the earlier ones.
    """
    sets, counts = np.full((len(keys), k), NO_ITEM, np.int32), np.zeros(len(keys), np.int64)
    left, weights = available.copy(), np.ascontiguousarray(weights)
    while len(rows := np.flatnonzero((counts < k) & left.any(axis=1))):
        root, own_weights = roots[rows], weights[rows]
        if counts.any():
            # Shrink the covariance R R' by the information of the items drawn so far.
            values, axes = features.eigh(own_weights * (available & ~left)[rows], root)
            root = axes / np.sqrt(1 + values)[:, None, :]
        values, axes = features.eigh(own_weights * left[rows], root)
        _sample_own(features.entries, weights, rows, values, axes, keys, redraw, left, sets, counts)
    return sets


@kernel
def _sample_shared(
    values: Floats, vectors: Floats, cumulative: Floats, keys: Keys, sets: Ints
) -> None:
    (rank, items), k = vectors.shape, sets.shape[1]
    size = min(k, rank)
    chances, chosen, basis = (
        np.empty((rank + 1, size + 1)),
        np.empty(size, np.int64),
        np.empty((size, size)),
    )
    _inclusion_chances(values, size, chances)
    for row in range(len(keys)):
        _choose_eigenvectors(chances, rank, keys[row], chosen)
        out = sets[row, : min(k, items)]
        _choose_items(vectors, cumulative, items, chosen, keys[row], rank, basis, out)


@kernel
def _sample_own(
    entries: tuple[Ints, Ints, Floats],
    weights: Floats,
    rows: Ints,
    values: Floats,
    axes: Floats,
    keys: Keys,
    redraw: bool,
    left: Mask,
    sets: Ints,
    counts: Ints,
) -> None:
    """Draw once for each student in `rows`, and move the items from `left` into their set."""
    k, width, bank_size = sets.shape[1], values.shape[1], left.shape[1]
    most = min(k, width)
    chances, basis = np.empty((width + 1, most + 1)), np.empty((most, most))
    vectors, cumulative = np.empty((most, bank_size)), np.empty((most, bank_size))
    items, eigenvectors = np.empty(bank_size, np.int64), np.empty(most, np.int64)
    for at in range(len(rows)):
        row, number, rank = rows[at], 0, 0
        for item in range(bank_size):
            items[number] = item
            number += left[row, item]
        while (
            rank < min(width, number) and values[at, -1 - rank] > _RANK_TOLERANCE * values[at, -1]
        ):
            rank += 1
        count = counts[row]
        size = min(min(k - count, number), rank if redraw and rank else k)
        key = subkey(keys[row], count) if redraw else keys[row]
        chosen, drawn = eigenvectors[: min(size, rank)], sets[row, count : count + size]
        _inclusion_chances(values[at, width - rank :], len(chosen), chances)
        _choose_eigenvectors(chances, rank, key, chosen)
        for place in range(len(chosen)):
            axis, chosen[place] = width - rank + chosen[place], place
            _project(entries, axes[at], axis, math.sqrt(values[at, axis]), vectors[place])
            _compact(items[:number], weights[row], vectors[place], cumulative[place])
        _choose_items(vectors, cumulative, number, chosen, key, rank, basis, drawn)
        for place in range(size):
            drawn[place] = items[drawn[place]]
            left[row, drawn[place]] = False
        counts[row] += size


@inlined
def _project(
    entries: tuple[Ints, Ints, Floats], axes: Floats, axis: int, length: float, out: Floats
) -> None:
    """Compute every item's entry in one eigenvector, but for the root of the item's weight."""
    item, feature, value = entries
    for feature_number in range(len(axes)):
        axes[feature_number, axis] /= length
    for one in range(len(out)):
        out[one] = 0.0
    for entry in range(len(value)):
        out[item[entry]] += value[entry] * axes[feature[entry], axis]


@inlined
def _compact(items: Ints, weights: Floats, vector: Floats, cumulative: Floats) -> None:
    """Move the entries of `items` to the front of `vector`, and add up their weighted squares.

    The entries need no weights, since only the direction of an item's entries matters to a draw.
    """
    total = 0.0
    for at in range(len(items)):
        item = np.uint64(items[at])
        vector[at] = entry = vector[item]
        cumulative[at] = total = total + weights[item] * entry * entry


@kernel_part
def _inclusion_chances(values: Floats, size: int, chances: Floats) -> None:
    """Set `chances[n, m]` to the chance that eigenvector n - 1 is among m chosen from the first n.

    These are ratios of elementary symmetric polynomials. Row 0, which is no chance, holds their
    logarithms as they are built, so that none overflows.
    """
    logs = chances[0]
    for m in range(size + 1):
        logs[m] = -np.inf if m else 0.0
    for n in range(1, len(values) + 1):
        for m in range(min(n, size), 0, -1):
            including = math.log(values[n - 1]) + logs[m - 1]
            logs[m] = np.logaddexp(logs[m], including)
            chances[n, m] = math.exp(including - logs[m])


@inlined
def _choose_eigenvectors(chances: Floats, rank: int, key: np.uint64, chosen: Ints) -> None:
    missing = len(chosen)
    for n in range(rank, 0, -1):
        if missing and uniform_at(key, n - 1) < chances[n, missing]:
            missing -= 1
            chosen[missing] = n - 1


@kernel_part
def _choose_items(
    vectors: Floats,
    cumulative: Floats,
    items: int,
    chosen: Ints,
    key: np.uint64,
    draw: int,
    basis: Floats,
    out: Ints,
) -> None:
    """Fill `out` from the projection DPP of the `chosen` rows of `vectors`, and then evenly.

    `draw` is the number of the key's first unused uniform, and `basis` is working space.
    """
    size, count = len(chosen), 0
    # Propose an item by its leverage, and accept it by the share of that which the items so far
    # leave unexplained. About k log k proposals are needed, however large the bank is.
    while count < size:
        weights = cumulative[chosen[int(uniform_at(key, draw) * size)]]
        target, item, above = uniform_at(key, draw + 1) * weights[items - 1], 0, items - 1
        while item < above:
            middle = (item + above) >> 1
            item, above = (middle + 1, above) if weights[middle] < target else (item, middle)
        threshold = uniform_at(key, draw + 2)
        draw += 3
        for axis in range(size):
            basis[count, axis] = vectors[chosen[axis], item]
        leverage = _dot(basis, count, count, size)
        for earlier in range(count):
            overlap = _dot(basis, count, earlier, size)
            for axis in range(size):
                basis[count, axis] -= overlap * basis[earlier, axis]
        unexplained = _dot(basis, count, count, size)
        if threshold * leverage < unexplained and _is_new(item, out, count):
            for axis in range(size):
                basis[count, axis] /= math.sqrt(unexplained)
            out[count] = item
            count += 1
    while count < len(out):
        item = int(uniform_at(key, draw) * items)
        draw += 1
        if _is_new(item, out, count):
            out[count] = item
            count += 1


@inlined
def _dot(matrix: Floats, row: int, other: int, size: int) -> float:
    total = 0.0
    for column in range(size):
        total += matrix[row, column] * matrix[other, column]
    return total


@inlined
def _is_new(item: int, taken: Ints, count: int) -> bool:
    found = False
    for place in range(count):
        found |= taken[place] == item
    return not found
