"""The most probable abilities by damped Newton steps, compiled. For few concepts."""

import math

import numpy as np

from cat_sim.arrays import Floats, Index, Ints, inlined, kernel
from cat_sim.data.bank import PackedBank, information_at, logistic_pair, logit_at

TOLERANCE = 1e-9
"""A fit has converged when a step moves no logit by more than this."""

MOST_STEPS = 500


@inlined
def damping(largest_move: float) -> float:
    """A share of a Newton step that is sure to raise a logistic posterior.

    The curvature of a logistic likelihood changes by at most exp(move) when its logits move, so
    the bound needs no line search.
    """
    return 1.0 if largest_move < 1.5 else math.log1p(largest_move) / largest_move


@inlined
def score_and_curvature(
    bank: PackedBank, item: Index, correct: int, logit: float
) -> tuple[float, float]:
    """The slope of an answer's log-likelihood in its logit, and a safe curvature to step by."""
    rising, falling = logistic_pair(logit)
    lower, upper = bank.lower[item], bank.upper[item]
    if lower == 0.0 and upper == 1.0:
        return correct - rising, rising * falling
    span = upper - lower
    if correct:
        score = span * rising * falling / (lower + span * rising)
    else:
        score = -span * rising * falling / (1.0 - upper + span * falling)
    # With asymptotes the observed curvature can be negative, and the expected one too small.
    observed = score * (score - falling + rising)
    return score, max(observed, information_at(bank, item, logit))


@inlined
def _add_information(bank: PackedBank, item: Index, weight: float, matrix: Floats) -> None:
    """Add weight * a a' to the lower triangle."""
    for first in range(bank.starts[item], bank.starts[item + 1]):
        scaled = weight * bank.slope[first]
        for second in range(bank.starts[item], first + np.uint32(1)):
            matrix[bank.concept[first], bank.concept[second]] += scaled * bank.slope[second]


@inlined
def _factor(matrix: Floats) -> None:
    """L D L' in place: L below the diagonal, 1 / D on it, and (L D)' above."""
    size = np.uint64(len(matrix))
    for pivot in range(size):
        inverse = 1.0 / matrix[pivot, pivot]
        matrix[pivot, pivot] = inverse
        below = np.uint64(pivot) + np.uint64(1)
        for row in range(below, size):
            matrix[pivot, row] = matrix[row, pivot]
            share = matrix[row, pivot] * inverse
            matrix[row, pivot] = share
            for column in range(below, np.uint64(row) + np.uint64(1)):
                matrix[row, column] -= share * matrix[pivot, column]


@inlined
def _solve(factors: Floats, vector: Floats) -> None:
    size = len(vector)
    for row in range(size):
        total = vector[row]
        for column in range(row):
            total -= factors[row, column] * vector[column]
        vector[row] = total
    for row in range(size - 1, -1, -1):
        total = vector[row]
        for column in range(row + 1, size):
            total -= factors[row, column] * vector[column]
        vector[row] = total * factors[row, row]


@inlined
def _invert(factors: Floats, inverse: Floats) -> None:
    size = len(factors)
    for row in range(size - 1, -1, -1):
        for column in range(size - 1, row - 1, -1):
            total = 1.0 if column == row else 0.0
            for inner in range(row + 1, size):
                total -= factors[row, inner] * inverse[column, inner]
            inverse[row, column] = inverse[column, row] = total * factors[row, row]


@inlined
def _copy(source: Floats, target: Floats) -> None:
    # Numba's slice assignment is several times slower on matrices this small.
    for row in range(len(source)):
        for column in range(len(source)):
            target[row, column] = source[row, column]


@kernel
def find_modes(
    bank: PackedBank,
    has_asymptotes: bool,
    precision: Floats,
    starts: Ints,
    items: Ints,
    correct: Ints,
    means: Floats,
) -> Floats:
    """Move `means` to the modes, and return the inverses of (precision + information) there."""
    students, size = means.shape
    covariances = np.empty((students, size, size))
    hessian, step, mean = np.empty((size, size)), np.empty(size), np.empty(size)
    for student in range(students):
        for row in range(size):
            mean[row] = means[student, row]
        for _ in range(MOST_STEPS):
            for row in range(size):
                total = 0.0
                for column in range(size):
                    hessian[row, column] = precision[row, column]
                    total -= precision[row, column] * mean[column]
                step[row] = total
            for at in range(starts[student], starts[student + 1]):
                item = np.uint32(items[at])
                logit = logit_at(bank, item, mean)
                score, curvature = score_and_curvature(bank, item, correct[at], logit)
                for entry in range(bank.starts[item], bank.starts[item + 1]):
                    step[bank.concept[entry]] += score * bank.slope[entry]
                _add_information(bank, item, curvature, hessian)
            _factor(hessian)
            _solve(hessian, step)
            move = 0.0
            for at in range(starts[student], starts[student + 1]):
                item = np.uint32(items[at])
                move = max(move, abs(logit_at(bank, item, step) - bank.intercepts[item]))
            share = damping(move)
            for row in range(size):
                mean[row] += share * step[row]
            if move < TOLERANCE:
                break
        if has_asymptotes:
            _copy(precision, hessian)
            for at in range(starts[student], starts[student + 1]):
                item = np.uint32(items[at])
                weight = information_at(bank, item, logit_at(bank, item, mean))
                _add_information(bank, item, weight, hessian)
            _factor(hessian)
        _invert(hessian, covariances[student])
        for row in range(size):
            means[student, row] = mean[row]
    return covariances


@kernel
def weighted_covariances(
    bank: PackedBank, precision: Floats, starts: Ints, items: Ints, weights: Floats
) -> Floats:
    """For each student, the inverse of (precision + the sum of weight * a a' over answers)."""
    covariances = np.empty((len(starts) - 1, len(precision), len(precision)))
    hessian = np.empty_like(precision)
    for student in range(len(covariances)):
        _copy(precision, hessian)
        for at in range(starts[student], starts[student + 1]):
            _add_information(bank, items[at], weights[at], hessian)
        _factor(hessian)
        _invert(hessian, covariances[student])
    return covariances
