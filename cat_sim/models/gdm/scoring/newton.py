"""Damped Newton steps to the posterior modes of a batch of students at once, for few concepts.

The student is the last axis of every matrix and vector, so each innermost loop becomes a few vector
instructions. All students get the same arithmetic, so no result depends on who else is in a batch.
"""

import math
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.response_models.logistic import plain_derivatives
from cat_sim.data.response_models.packed import PackedBank, derivatives_at, information_at
from cat_sim.jit import inlined, kernel

MAX_STEPS = 500
TOLERANCE = 1e-10
"""A mode has been found when a step would move no logit by more than this."""
_PLAIN_TOLERANCE = math.sqrt(TOLERANCE)
"""Plain items have their exact curvature, so each step squares the error that is left."""

_BATCH = 32


class _Sparse(NamedTuple):
    """A sparse matrix from a batch's answers to the cells of its vectors or of its matrices."""

    answer: Ints
    cell: Ints
    value: Floats


@kernel
def solve_posteriors(
    bank: PackedBank,
    plain: bool,
    stiffness: float,
    precision: Floats,
    starts: Ints,
    items: Ints,
    scores: Ints,
    centres: Floats,
    means: Floats,
    given_weights: Floats,
) -> Floats:
    """Move `means` to the modes, and return the inverses of (precision + information) there.

    `means` are counted from the priors' `centres`, which is empty where those are 0. If `means` is
    empty, there is no search, and the answers' information is taken from `given_weights`. One
    kernel does both jobs, since each would take seconds to compile.
    """
    students, size, searching = len(starts) - 1, len(precision), len(means) > 0
    covariances = np.empty((students, size, size))
    # If this were a constant, the compiler would unroll its loops instead of vectorising them.
    width = min(students, _BATCH)
    hessian, inverses = np.empty((size, size, width)), np.empty((size, size, width))
    mean, step, scratch = np.empty((size, width)), np.empty((size, width)), np.empty(width)
    moving, tolerance = np.empty(width, np.bool_), _PLAIN_TOLERANCE if plain else TOLERANCE

    answers, entries, pairs = _largest_batch(bank, starts, items)
    by_answer = np.empty((4, answers))
    slope_space = np.empty(entries, np.uint32), np.empty(entries, np.uint32), np.empty(entries)
    product_space = np.empty(pairs, np.uint32), np.empty(pairs, np.uint32), np.empty(pairs)

    for first in range(0, students, _BATCH):
        batch, bounds = slice(first, first + _BATCH), starts[first : first + _BATCH + 1]
        at, count = slice(bounds[0], bounds[-1]), bounds[-1] - bounds[0]
        asked, given = items[at], scores[at]
        used = _lay_out(
            bank, mean.shape, bounds, asked, _Sparse(*slope_space), _Sparse(*product_space)
        )
        slopes = _Sparse(slope_space[0], slope_space[1], slope_space[2][: used[0]])
        products = _Sparse(product_space[0], product_space[1], product_space[2][: used[1]])
        logits, moves, gradients = by_answer[0][:count], by_answer[1][:count], by_answer[2][:count]
        weights = by_answer[3][:count] if searching else given_weights[at]
        if searching:
            _start(bank, asked, slopes, centres[batch], means[batch], mean, logits, moving)
        done = not searching
        for number in range(MAX_STEPS + 1):
            if searching:
                _differentiate(bank, plain, done, asked, given, logits, gradients, weights)
            _set_information(precision, products, weights, hessian)
            _factor(hessian)
            if done:
                break
            _set_gradient(precision, mean, slopes, gradients, step)
            _solve(hessian, step)
            for answer in range(count):
                moves[answer] = 0.0
            _gather(slopes, step, moves)
            any_moving = _advance(bounds, stiffness, tolerance, step, moves, mean, logits, moving)
            done = not any_moving or number + 1 == MAX_STEPS
        _invert(hessian, inverses, scratch)
        _write_out(mean, inverses, means[batch], covariances[batch])
    return covariances


@inlined
def damping(largest_move: float) -> float:
    """Return a share of a Newton step that is sure to raise a logistic posterior.

    The curvature of a logistic likelihood changes by at most the factor exp(move) when its logits
    move, so this needs no line search.
    """
    return 1.0 if largest_move < 1.5 else math.log1p(largest_move) / largest_move


@inlined
def _largest_batch(bank: PackedBank, starts: Ints, items: Ints) -> tuple[int, int, int]:
    """Return the most answers, slopes and products of slopes that any batch has."""
    most_answers = most_entries = most_pairs = 0
    for first in range(0, len(starts) - 1, _BATCH):
        bounds, entries, pairs = starts[first : first + _BATCH + 1], 0, 0
        for item in items[bounds[0] : bounds[-1]]:
            count = int(np.int64(bank.starts[item + 1] - bank.starts[item]))
            entries, pairs = entries + count, pairs + count * (count + 1) // 2
        most_answers = max(most_answers, bounds[-1] - bounds[0])
        most_entries, most_pairs = max(most_entries, entries), max(most_pairs, pairs)
    return most_answers, most_entries, most_pairs


@inlined
def _lay_out(
    bank: PackedBank,
    shape: tuple[int, ...],
    bounds: Ints,
    items: Ints,
    slopes: _Sparse,
    products: _Sparse,
) -> tuple[np.uint64, np.uint64]:
    """List each answer's slopes and the lower triangle of their products, and count both."""
    size, width = shape
    entry = pair = np.uint64(0)  # Unsigned indices spare the test for negative ones.
    for student in range(len(bounds) - 1):
        for at in range(bounds[student] - bounds[0], bounds[student + 1] - bounds[0]):
            start, stop = bank.starts[items[at]], bank.starts[items[at] + 1]
            for first in range(start, stop):
                row, slope = bank.concept[first], bank.slope[first]
                slopes.answer[entry], slopes.value[entry] = at, slope
                slopes.cell[entry] = row * width + student
                entry += np.uint64(1)
                for second in range(start, first + np.uint32(1)):
                    products.answer[pair], products.value[pair] = at, slope * bank.slope[second]
                    products.cell[pair] = (row * size + bank.concept[second]) * width + student
                    pair += np.uint64(1)
    return entry, pair


@inlined
def _start(
    bank: PackedBank,
    items: Ints,
    slopes: _Sparse,
    centres: Floats,
    means: Floats,
    mean: Floats,
    logits: Floats,
    moving: Mask,
) -> None:
    """Load a batch's `means` into `mean`, and set its logits at `centres` + `means`."""
    for student in range(len(moving)):
        moving[student] = True
    for at in range(len(items)):
        logits[at] = bank.intercepts[items[at]]
    for part in (centres, means):
        if len(part):
            for row in range(len(mean)):
                for student in range(len(moving)):
                    mean[row, student] = part[student, row] if student < len(part) else 0.0
            _gather(slopes, mean, logits)


@inlined
def _differentiate(
    bank: PackedBank,
    plain: bool,
    done: bool,
    items: Ints,
    scores: Ints,
    logits: Floats,
    gradients: Floats,
    weights: Floats,
) -> None:
    """Set each answer's gradient and curvature, or its Fisher information once the search ends."""
    if plain:
        for at in range(len(items)):
            gradients[at], weights[at] = plain_derivatives(logits[at], scores[at])
    elif done:
        for at in range(len(items)):
            weights[at] = information_at(bank, items[at], logits[at])
    else:
        for at in range(len(items)):
            gradients[at], weights[at] = derivatives_at(bank, items[at], logits[at], scores[at])


@inlined
def _set_information(precision: Floats, products: _Sparse, weights: Floats, out: Floats) -> None:
    """Set the lower triangles of the posteriors' precision matrices."""
    for row in range(len(precision)):
        for column in range(row + 1):
            value = precision[row, column]
            for student in range(out.shape[2]):
                out[row, column, student] = value
    _scatter(products, weights, out)


@inlined
def _set_gradient(
    precision: Floats, mean: Floats, slopes: _Sparse, gradients: Floats, out: Floats
) -> None:
    """Set the gradients of the log posteriors."""
    for row in range(len(precision)):
        for student in range(out.shape[1]):
            out[row, student] = 0.0
        for column in range(len(precision)):
            factor = precision[row, column]
            if factor != 0:
                for student in range(out.shape[1]):
                    out[row, student] -= factor * mean[column, student]
    _scatter(slopes, gradients, out)


@inlined
def _advance(
    bounds: Ints,
    stiffness: float,
    tolerance: float,
    step: Floats,
    moves: Floats,
    mean: Floats,
    logits: Floats,
    moving: Mask,
) -> bool:
    """Take the steps of the students who are still `moving`, and return whether any are left."""
    any_moving = False
    for student in range(len(bounds) - 1):
        if moving[student]:
            start, stop = bounds[student] - bounds[0], bounds[student + 1] - bounds[0]
            own, largest = range(np.uint64(start), np.uint64(stop)), 0.0
            for at in own:
                largest = max(largest, abs(moves[at]))
            for row in range(len(step)):
                largest = max(largest, abs(step[row, student]))
            share, moving[student] = damping(stiffness * largest), largest > tolerance
            any_moving |= moving[student]
            for at in own:
                logits[at] += share * moves[at]
            for row in range(len(step)):
                mean[row, student] += share * step[row, student]
    return any_moving


@inlined
def _write_out(mean: Floats, inverses: Floats, means: Floats, covariances: Floats) -> None:
    """Copy a batch's results to arrays whose first axis is the student."""
    for student in range(len(covariances)):
        for row in range(len(inverses)):
            if len(means):
                means[student, row] = mean[row, student]
            for column in range(len(inverses)):
                covariances[student, row, column] = inverses[row, column, student]


# Linear algebra on a whole batch, in which `s` is the student.


@inlined
def _factor(matrix: Floats) -> None:
    """Factor lower triangles as L D L', into L below the diagonal, 1 / D on it and (L D)' above."""
    size, _, batch = matrix.shape
    for pivot in range(size):
        for s in range(batch):
            matrix[pivot, pivot, s] = 1.0 / matrix[pivot, pivot, s]
        for row in range(pivot + 1, size):
            for s in range(batch):
                matrix[pivot, row, s] = matrix[row, pivot, s]
                matrix[row, pivot, s] *= matrix[pivot, pivot, s]
            for column in range(pivot + 1, row + 1):
                for s in range(batch):
                    matrix[row, column, s] -= matrix[row, pivot, s] * matrix[pivot, column, s]


@inlined
def _solve(factors: Floats, vector: Floats) -> None:
    size, batch = vector.shape
    for row in range(size):
        for column in range(row):
            for s in range(batch):
                vector[row, s] -= factors[row, column, s] * vector[column, s]
    for row in range(size - 1, -1, -1):
        for column in range(row + 1, size):
            for s in range(batch):
                vector[row, s] -= factors[row, column, s] * vector[column, s]
        for s in range(batch):
            vector[row, s] *= factors[row, row, s]


@inlined
def _invert(factors: Floats, inverse: Floats, total: Floats) -> None:
    size, _, batch = factors.shape
    for row in range(size - 1, -1, -1):
        for column in range(size - 1, row - 1, -1):
            for s in range(batch):
                total[s] = 1.0 if column == row else 0.0
            for inner in range(row + 1, size):
                for s in range(batch):
                    total[s] -= factors[row, inner, s] * inverse[column, inner, s]
            for s in range(batch):
                inverse[row, column, s] = total[s] * factors[row, row, s]
            for s in range(batch):
                inverse[column, row, s] = total[s] * factors[row, row, s]


@inlined
def _scatter(matrix: _Sparse, by_answer: Floats, by_cell: Floats) -> None:
    cells = by_cell.flat
    for entry in range(len(matrix.value)):
        cells[matrix.cell[entry]] += matrix.value[entry] * by_answer[matrix.answer[entry]]


@inlined
def _gather(matrix: _Sparse, by_cell: Floats, by_answer: Floats) -> None:
    cells = by_cell.flat
    for entry in range(len(matrix.value)):
        by_answer[matrix.answer[entry]] += matrix.value[entry] * cells[matrix.cell[entry]]
