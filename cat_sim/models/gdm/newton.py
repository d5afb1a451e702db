"""The most probable abilities by damped Newton steps, compiled. For few concepts."""

import math
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.response_models.logistic import quick_exp
from cat_sim.data.response_models.packed import (
    PackedBank,
    derivatives_at,
    information_at,
    logit_at,
    logit_variance,
)
from cat_sim.jit import inlined, kernel, leaf
from cat_sim.models.gdm import lanes
from cat_sim.models.gdm.lanes import LANES

TOLERANCE = 1e-10
"""A fit has converged when a step would move no logit by more than this."""

_LAST_STEP = math.sqrt(TOLERANCE)
"""With the exact curvature the error is squared by each step, so one this short is the last."""

MAX_STEPS = 500


class _Sparse(NamedTuple):
    """A matrix from a group's answers to the cells of its lanes. One flat loop multiplies by it."""

    answer: Ints
    cell: Ints
    value: Floats


@inlined
def damping(largest_move: float) -> float:
    """A share of a Newton step that is sure to raise a logistic posterior.

    The curvature of a logistic likelihood changes by at most exp(move) when its logits move, so
    the bound needs no line search.
    """
    return 1.0 if largest_move < 1.5 else math.log1p(largest_move) / largest_move


@kernel
def find_modes(
    bank: PackedBank,
    plain: bool,
    stiffness: float,
    precision: Floats,
    starts: Ints,
    items: Ints,
    correct: Ints,
    centres: Floats,
    means: Floats,
) -> Floats:
    """Move `means` to the modes, and return the inverses of (precision + information) there.

    `means` are counted from the priors' `centres`, which is empty where those are 0. In a `plain`
    bank every item is logistic, without asymptotes.
    """
    students, size = means.shape
    covariances = np.empty((students, size, size))
    hessian, step = np.empty((size, size, LANES)), np.empty((size, LANES))
    moving, last_step = np.empty(LANES, np.bool_), _LAST_STEP if plain else TOLERANCE
    for first in range(0, students, LANES):
        group, bounds = slice(first, first + LANES), starts[first : first + LANES + 1]
        asked, given = items[bounds[0] : bounds[-1]], correct[bounds[0] : bounds[-1]]
        bounds = bounds - bounds[0]
        slopes, products = _design(bank, size, bounds, asked)
        mean = np.zeros((size, LANES))
        logits, moves = bank.intercepts[asked], np.empty(len(asked))
        if len(centres):
            _transpose(centres[group], mean.T)
            _gather(slopes, mean, logits)
        _transpose(means[group], mean.T)
        _gather(slopes, mean, logits)
        scores, weights = np.empty(len(asked)), np.empty(len(asked))
        moving[:] = True
        for _ in range(MAX_STEPS):
            if not plain:
                for at, item in enumerate(asked):
                    scores[at], weights[at] = derivatives_at(bank, item, given[at], logits[at])
            else:
                logistic_derivatives(logits, given, scores, weights)
            _factor_information(precision, products, weights, hessian)
            _prior_gradient(precision, mean, step)
            _scatter(slopes, scores, step)
            lanes.solve(hessian, step)
            moves[:] = 0.0
            _gather(slopes, step, moves)
            if not _advance(bounds, stiffness, last_step, step, moves, mean, logits, moving):
                break
        if not plain:
            for at, item in enumerate(asked):
                weights[at] = information_at(bank, item, logits[at])
        else:
            logistic_derivatives(logits, given, scores, weights)
        _factor_information(precision, products, weights, hessian)
        lanes.invert(hessian, covariances[group])
        _transpose(mean.T[: len(bounds) - 1], means[group])
    return covariances


@kernel
def head_starts(
    bank: PackedBank, means: Floats, covariances: Floats, starts: Ints, items: Ints, scores: Ints
) -> Floats:
    """Guesses at the modes after one more answer: the best along the line that it pulls on."""
    guesses = means.copy()
    for student in range(len(means)):
        at = starts[student]
        if starts[student + 1] - at != 1:
            continue
        item, covariance, pull = items[at], covariances[student], 0.0
        logit = logit_at(bank, item, means[student])
        variance = logit_variance(bank, item, covariance)
        for _ in range(2):
            slope, bend = derivatives_at(bank, item, scores[at], logit + pull * variance)
            change = (slope - pull) / (1 + bend * variance)
            pull += change * damping(abs(change * variance))
        for entry in range(bank.starts[item], bank.starts[item + 1]):
            row, scale = bank.concept[entry], pull * bank.slope[entry]
            for column in range(means.shape[1]):
                guesses[student, column] += scale * covariance[row, column]
    return guesses


@kernel
def weighted_covariances(
    bank: PackedBank, precision: Floats, starts: Ints, items: Ints, weights: Floats
) -> Floats:
    """For each student, the inverse of (precision + the sum of weight * a a' over answers)."""
    students, size = len(starts) - 1, len(precision)
    covariances, hessian = np.empty((students, size, size)), np.empty((size, size, LANES))
    for first in range(0, students, LANES):
        bounds = starts[first : first + LANES + 1]
        at = slice(bounds[0], bounds[-1])
        products = _design(bank, size, bounds - bounds[0], items[at])[1]
        _factor_information(precision, products, weights[at], hessian)
        lanes.invert(hessian, covariances[first : first + LANES])
    return covariances


@kernel
def _design(bank: PackedBank, size: int, bounds: Ints, items: Ints) -> tuple[_Sparse, _Sparse]:
    """Each answer's slopes, by (concept, lane), and their products, by (concept, concept, lane)."""
    singles = pairs = 0
    for item in items:
        width = int(np.int64(bank.starts[item + 1] - bank.starts[item]))
        singles, pairs = singles + width, pairs + width * (width + 1) // 2
    slopes = _Sparse(np.empty(singles, np.uint32), np.empty(singles, np.uint32), np.empty(singles))
    products = _Sparse(np.empty(pairs, np.uint32), np.empty(pairs, np.uint32), np.empty(pairs))
    single = pair = np.uint64(0)
    for lane in range(len(bounds) - 1):
        for at in range(bounds[lane], bounds[lane + 1]):
            start, stop = bank.starts[items[at]], bank.starts[items[at] + 1]
            for first in range(start, stop):
                row, slope = bank.concept[first], bank.slope[first]
                slopes.answer[single], slopes.value[single] = at, slope
                slopes.cell[single] = row * LANES + lane
                single += np.uint64(1)
                for second in range(start, first + np.uint32(1)):
                    products.answer[pair], products.value[pair] = at, slope * bank.slope[second]
                    products.cell[pair] = (row * size + bank.concept[second]) * LANES + lane
                    pair += np.uint64(1)
    return slopes, products


@inlined
def _scatter(matrix: _Sparse, by_answer: Floats, by_cell: Floats) -> None:
    cells = by_cell.reshape(-1)
    for entry in range(len(matrix.value)):
        cells[matrix.cell[entry]] += matrix.value[entry] * by_answer[matrix.answer[entry]]


@inlined
def _gather(matrix: _Sparse, by_cell: Floats, by_answer: Floats) -> None:
    cells = by_cell.reshape(-1)
    for entry in range(len(matrix.value)):
        by_answer[matrix.answer[entry]] += matrix.value[entry] * cells[matrix.cell[entry]]


@inlined
def _transpose(source: Floats, target: Floats) -> None:
    # Numba's slice assignment is several times slower on arrays this small.
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            target[row, column] = source[row, column]


@kernel
def logistic_derivatives(logits: Floats, correct: Ints, scores: Floats, weights: Floats) -> None:
    """`score_and_curvature` for many answers to items without asymptotes."""
    for at in range(len(logits)):
        odds_against = quick_exp(-logits[at])
        rising = 1.0 / (1.0 + odds_against)
        scores[at], weights[at] = correct[at] - rising, odds_against * rising * rising


@kernel
def _factor_information(precision: Floats, products: _Sparse, weights: Floats, out: Floats) -> None:
    for row in range(len(precision)):
        for column in range(row + 1):
            lanes.fill(out[row, column], precision[row, column])
    _scatter(products, weights, out)
    lanes.factor(out)


@kernel
def _prior_gradient(precision: Floats, mean: Floats, out: Floats) -> None:
    for row in range(len(precision)):
        lanes.fill(out[row], 0.0)
        for column in range(len(precision)):
            pull = precision[row, column]
            if pull != 0:
                for lane in range(out.shape[1]):
                    out[row, lane] -= pull * mean[column, lane]


@leaf
def _advance(
    bounds: Ints,
    stiffness: float,
    last_step: float,
    step: Floats,
    moves: Floats,
    mean: Floats,
    logits: Floats,
    moving: Mask,
) -> bool:
    """Take the steps, and say if anyone is still `moving`. The others do not move at all."""
    anyone = False
    for lane in range(len(bounds) - 1):
        if moving[lane]:
            own = range(np.uint64(bounds[lane]), np.uint64(bounds[lane + 1]))
            largest = 0.0
            for at in own:
                largest = max(largest, abs(moves[at]))
            for row in range(len(step)):
                largest = max(largest, abs(step[row, lane]))
            share, moving[lane] = damping(stiffness * largest), largest > last_step
            anyone |= moving[lane]
            for at in own:
                logits[at] += share * moves[at]
            for row in range(len(step)):
                mean[row, lane] += share * step[row, lane]
    return anyone
