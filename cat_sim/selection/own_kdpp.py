"""A k-DPP for each student, over their own items and weights. `kdpp` has the sampler."""

from typing import NamedTuple

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Keys, Mask
from cat_sim.draws import subkey
from cat_sim.jit import kernel, leaf
from cat_sim.selection.kdpp import (
    RANK_TOLERANCE,
    choose_eigenvectors,
    choose_items,
    inclusion_chances,
)


class Entries(NamedTuple):
    """The nonzero cells of a matrix with a row for each item. One flat loop runs over them."""

    item: Ints
    column: Ints
    value: Floats


class Features(NamedTuple):
    """Item vectors v, and the lower triangles of their products v v', flattened."""

    single: Entries
    paired: Entries

    @classmethod
    def of(cls, vectors: Floats) -> "Features":
        item, column = (index.astype(np.uint32) for index in np.nonzero(vectors))
        value, entry = vectors[item, column], np.arange(len(item))
        start = np.searchsorted(item, item)
        first = np.repeat(entry, entry - start + 1)
        second = start[first] + np.arange(len(first)) - np.searchsorted(first, first)
        cell = column[first] * np.uint32(vectors.shape[1]) + column[second]
        paired = Entries(item[first], cell, value[first] * value[second])
        order = np.argsort(column, kind="stable")  # So that no sum waits for the one before it.
        return cls(Entries(item[order], column[order], value[order]), paired)


@kernel
def sample_each(
    features: Features,
    available: Mask,
    weights: Floats,
    roots: Floats,
    keys: Keys,
    k: int,
    again: bool,
) -> Ints:
    """A set for each student, from the DPP over their own items, weights and metric.

    Their vector for item j is sqrt(weights[j]) * features[j] @ root. Beyond the rank, a set is
    filled up evenly, or with `again` by further draws, each conditioned on the ones before.
    """
    sets, width = np.full((len(keys), k), NO_ITEM, np.int32), roots.shape[1]
    for row, key in enumerate(keys):
        left, count, root = np.flatnonzero(available[row]), 0, roots[row].copy()
        while count < k and len(left):
            gram = _gram(features, weights[row], left, width)
            values, axes = np.linalg.eigh(root.T @ gram @ root)
            rank = min((values > RANK_TOLERANCE * max(values[-1], 0.0)).sum(), len(left))
            size = min(k - count, len(left), rank if again and rank else k)
            own = np.uint64(subkey(key, count) if again else key)
            chosen = np.empty(min(size, rank), np.int64)
            choose_eigenvectors(inclusion_chances(values[width - rank :], len(chosen)), own, chosen)
            directions, along = np.empty((len(chosen), width)), root @ axes
            for place in range(len(chosen)):
                axis, chosen[place] = width - rank + chosen[place], place
                for column in range(width):
                    directions[place, column] = along[column, axis] / np.sqrt(values[axis])
            vectors, cumulative = _project(features.single, weights[row], left, directions)
            drawn = sets[row, count : count + size]
            choose_items(vectors, cumulative, chosen, own, rank, np.empty((size, size)), drawn)
            for place in range(size):
                at = drawn[place]
                drawn[place], left[at] = left[at], NO_ITEM
            count += size
            if count < k:
                left = left[np.flatnonzero(left != NO_ITEM)]
                gained = _gram(features, weights[row], sets[row, :count].astype(np.int64), width)
                values, axes = np.linalg.eigh(roots[row].T @ gained @ roots[row])
                root = roots[row] @ axes
                for axis in range(width):
                    for column in range(width):
                        root[column, axis] /= np.sqrt(1 + values[axis])
    return sets


@kernel
def _gram(features: Features, weights: Floats, items: Ints, width: int) -> Floats:
    """The sum of weight * v v' over some items."""
    counted, gram = np.zeros(len(weights)), np.zeros((width, width))
    for item in items:
        counted[np.uint64(item)] = weights[np.uint64(item)]
    paired = features.paired
    _add_products(paired.value, paired.item, counted, paired.column, gram.reshape(-1))
    for row in range(width):
        for column in range(row):
            gram[column, row] = gram[row, column]
    return gram


@kernel
def _project(
    entries: Entries, weights: Floats, items: Ints, directions: Floats
) -> tuple[Floats, Floats]:
    """The items' entries in some eigenvectors, but for their weights, and the cumulative squares.

    Only the direction of an item's entries matters to the sampler, and not their length.
    """
    along = np.zeros((len(directions), len(weights)))
    for axis in range(len(along)):
        _add_products(entries.value, entries.column, directions[axis], entries.item, along[axis])
    vectors, cumulative = np.empty((len(items), len(along))), np.empty((len(items), len(along)))
    _accumulate(along, weights, items, vectors, cumulative)
    return vectors, cumulative.T


@leaf
def _accumulate(
    along: Floats, weights: Floats, items: Ints, vectors: Floats, cumulative: Floats
) -> None:
    # Two axes at a time, since one sum alone would wait for each of its additions.
    for first in range(0, len(along), 2):
        second, one, other = min(first + 1, len(along) - 1), 0.0, 0.0
        for at in range(len(items)):
            item = np.uint64(items[at])
            x, y, weight = along[first, item], along[second, item], weights[item]
            one, other = one + weight * x * x, other + weight * y * y
            vectors[at, first], vectors[at, second] = x, y
            cumulative[at, first], cumulative[at, second] = one, other


@leaf
def _add_products(values: Floats, source: Ints, factors: Floats, target: Ints, out: Floats) -> None:
    for entry in range(len(values)):
        out[target[entry]] += values[entry] * factors[source[entry]]
