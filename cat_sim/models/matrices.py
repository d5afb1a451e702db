"""Sparse matrices and products that the diagnosis models share.

A sparse product or an einsum, unlike BLAS, rounds a student's row the same way in every batch.
"""

import numpy as np
from scipy.sparse import csr_array

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.answers import Answers


def product(rows: Floats, weights: Floats) -> Floats:
    """Multiply (n, inputs) rows by (outputs, inputs) weights."""
    rows, weights = np.ascontiguousarray(rows, float), np.ascontiguousarray(weights, float)
    return np.einsum("ni,oi->no", rows, weights)


def outer_products(rows: Floats) -> Floats:
    """Multiply each of the (n, d) rows by itself, which gives (n, d * d)."""
    return (rows[:, :, None] * rows[:, None, :]).reshape(len(rows), rows.shape[1] ** 2)


def row_means(linked: Mask | csr_array) -> csr_array:
    """Make the matrix that averages over each row's links, and gives 0 for a row without any."""
    matrix = csr_array(linked, dtype=float, copy=True)
    links = np.diff(matrix.indptr)
    matrix.data = 1 / np.repeat(links, links)
    return matrix


def link_matrix(needs: Mask, values: Floats | Ints) -> csr_array:
    """Make the (items, concepts) matrix with a value, even 0, for each link in row order."""
    pattern = csr_array(needs)
    return csr_array((values, pattern.indices, pattern.indptr), shape=needs.shape)


def concept_means(needs: Mask) -> csr_array:
    """Make the (concepts, items) matrix that averages a concept's items, or all if it has none."""
    return row_means((needs | ~needs.any(axis=0)).T)


def outcome_matrix(answers: Answers, items: int) -> csr_array:
    """Mark answers in (students, 2 * items): column 2j is item j wrong, and 2j + 1 is it right."""
    columns = 2 * answers.item + answers.correct
    ones = np.ones(len(columns), np.float32)
    matrix = csr_array((ones, columns, answers.starts), shape=(len(answers), 2 * items))
    matrix.sort_indices()
    return matrix


def concepts_seen(answers: Answers, needs: Mask) -> csr_array:
    """Mark in (students, concepts) whether a student answered any item of the concept."""
    linked = answers.matrix(np.ones(len(answers.item), bool), len(needs)) @ csr_array(needs)
    linked.sort_indices()
    return linked


def item_means(answers: Answers, items: int) -> Floats:
    """Compute each item's share right, shrunk by two answers towards the share over all items."""
    overall = (answers.correct.sum() + 1) / (len(answers.correct) + 2)
    right = np.bincount(answers.item, answers.correct, items)
    return (right + 2 * overall) / (np.bincount(answers.item, minlength=items) + 2)
