"""What the compiled search knows of each rule: an item's score, and a cheap upper bound on it.

Here w is an item's information weight, a its slopes, z its logit and C a student's covariance.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats, Ints, Keys, Mask, cached_per_object
from cat_sim.data.bank import Bank
from cat_sim.data.response_models.logistic import probability
from cat_sim.data.response_models.packed import PackedBank, chance_at, information_at
from cat_sim.draws import uniform_at
from cat_sim.jit import inlined

TINY = float(np.finfo(float).tiny)
KL_NODES, KL_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
KL_WEIGHTS /= math.sqrt(2 * math.pi)
_GRID_POINTS = 129


class Gain(IntEnum):
    """An item's score."""

    DETERMINANT = 0
    """w a'Ca"""
    TRACE = 1
    """w a'a"""
    VARIANCE = 2
    """w a'CCa / (1 + w a'Ca)"""
    TEMPERED = 3
    """sharpness * log(w a'Ca) + a Gumbel draw"""
    DIVERGENCE = 4
    """The expected Kullback-Leibler divergence, for right-or-wrong items."""
    UNCERTAINTY = 5
    """1 - |p - 1/2|"""


DETERMINANT, TRACE, VARIANCE, TEMPERED, DIVERGENCE, UNCERTAINTY = map(int, Gain)


class SortedBank(NamedTuple):
    """A bank in falling order of max(w) a'a. An item's place in it is its rank."""

    bank: PackedBank
    items: Ints
    """The item at each rank."""
    squared_lengths: Floats
    """a'a"""
    max_weights: Floats
    plain: Mask
    """Whether the item is right or wrong, without asymptotes."""
    max_concepts: int
    """The most concepts that any item needs."""
    has_negative_slopes: bool


class Group(NamedTuple):
    """Students who are searched for together. They are the last axis, for vector instructions."""

    mean: Floats
    covariance: Floats
    squared: Floats
    """CC, where the gain needs it."""
    logit: Floats
    """z of the item in hand. So too the next two fields belong to that item."""
    quadratic: Floats
    """The quadratic form that the gain grows with: a'Ca, a'a or a'CCa."""
    variance: Floats
    """a'Ca where the gain divides by it, and else 0."""
    upper_bound: Floats
    """No item scores more than this times its max(w) a'a."""
    min_score: Floats
    """The score that an item needs to get onto the student's shortlist."""
    threshold: Floats
    """`min_score`, on the scale on which `screen` compares."""


@cached_per_object
def sort_bank(bank: Bank) -> SortedBank:
    lengths, weights = (bank.slopes**2).sum(axis=1), max_weights(bank)
    order = np.argsort(-lengths * weights)
    plain = (bank.packed.top == 1) & (bank.upper - bank.lower == 1)
    by_rank = order, lengths[order], weights[order], plain[order]
    max_concepts, negative = int(np.diff(bank.packed.starts).max()), bool((bank.slopes < 0).any())
    return SortedBank(bank.take(order).packed, *by_rank, max_concepts, negative)


def max_weights(bank: Bank) -> Floats:
    """Bound each item's w from above, over all abilities."""
    bounds = bank.packed.top.astype(float) ** 2 / 4
    if len(polytomous := np.flatnonzero(bank.packed.top > 1)):
        items = bank.take(polytomous)
        extent = np.nanmax(np.abs(items.packed.steps), axis=1) + 3
        on_grid = items.information_at(np.linspace(-1, 1, _GRID_POINTS)[:, None] * extent)
        highest = on_grid.max(axis=0) * overshoot(items, 2 * extent / (_GRID_POINTS - 1))
        bounds[polytomous] = np.minimum(bounds[polytomous], highest)
    return bounds


def overshoot(bank: Bank, logits_apart: Floats) -> Floats:
    """Bound the factor by which w, between two logits, can pass its value at both of them.

    The second derivative of log w is above -(2 top^2 + 1) in every response model.
    """
    curvature = 2 * bank.packed.top.astype(float) ** 2 + 1
    return np.exp(np.minimum(curvature * logits_apart**2 / 8, 600))


@inlined
def load_item(items: SortedBank, rank: int, gain: int, group: Group) -> None:
    """Set the group's `logit`, `quadratic` and `variance` for an item, as far as the gain needs."""
    bank, logit, quadratic = items.bank, group.logit, group.quadratic
    for student in range(len(logit)):
        logit[student] = bank.intercepts[rank]
    for entry in range(bank.starts[rank], bank.starts[rank + 1]):
        row, slope = bank.concept[entry], bank.slope[entry]
        for student in range(len(logit)):
            logit[student] += slope * group.mean[row, student]
    if gain == TRACE:
        for student in range(len(quadratic)):
            quadratic[student] = items.squared_lengths[rank]
    elif gain != UNCERTAINTY:
        _quadratic(bank, rank, group.squared if gain == VARIANCE else group.covariance, quadratic)
    if gain == VARIANCE:
        _quadratic(bank, rank, group.covariance, group.variance)


@inlined
def threshold_for(gain: int, min_score: float) -> float:
    """Put a score on the scale on which `screen` compares."""
    if gain == TEMPERED:
        return min_score / math.log(2)
    if gain == UNCERTAINTY:  # This is the largest logit whose probability is near enough to 1/2.
        return math.log((1.5 - min_score) / (min_score - 0.5)) + 1e-9 if min_score > 0.5 else np.inf
    return 64 * max(min_score, 0.0) ** 2 if gain == DIVERGENCE else max(min_score, 0.0)


@inlined
def screen(
    items: SortedBank, rank: int, gain: int, sharpness: float, group: Group, keys: Keys
) -> int:
    """Set a bit for each student for whom the loaded item's upper bound reaches the threshold."""
    logit, quadratic, threshold, passed = group.logit, group.quadratic, group.threshold, 0
    if gain == UNCERTAINTY:
        for student in range(len(logit)):
            passed |= int(abs(logit[student]) <= threshold[student]) << student
        return passed if items.plain[rank] else -1
    if gain == DIVERGENCE:
        # By Kearns and Saul's inequality, the divergence is at most a'Ca / (8 sqrt(1 + z^2 / 6)).
        for student in range(len(logit)):
            needed = threshold[student] * (1 + logit[student] ** 2 * (1 / 6))
            passed |= int(quadratic[student] ** 2 >= needed) << student
        return passed
    # For a right-or-wrong item, 1 / w >= 2 + 2 cosh z >= 4 + z^2 + z^4 / 12. For any other item,
    # only the first term is known.
    floor, binary = 1 / items.max_weights[rank], 1.0 if items.bank.top[rank] == 1 else 0.0
    if gain == TEMPERED:
        for student in range(len(keys)):
            square = binary * logit[student] ** 2
            most = max(quadratic[student] / (floor + square * (1 + square * (1 / 12))), TINY)
            gumbel = -_rough_log2(1 - uniform_at(keys[student], items.items[rank]))
            bound = sharpness * (_rough_log2(most) + 0.087) + gumbel
            passed |= int(bound >= threshold[student]) << student
        return passed
    for student in range(len(logit)):
        square = binary * logit[student] ** 2
        divisor = floor + group.variance[student] + square * (1 + square * (1 / 12))
        passed |= int(quadratic[student] >= threshold[student] * divisor) << student
    return passed


@inlined
def exact_score(
    items: SortedBank,
    rank: int,
    gain: int,
    sharpness: float,
    group: Group,
    student: int,
    keys: Keys,
) -> float:
    """Compute the loaded item's score for one student of the group."""
    bank, logit, quadratic = items.bank, group.logit[student], group.quadratic[student]
    if gain == UNCERTAINTY:
        return 1 - abs(chance_at(bank, rank, logit) - 0.5)
    if gain == DIVERGENCE:
        return _divergence(bank.lower[rank], bank.upper[rank], logit, math.sqrt(quadratic))
    weight = information_at(bank, rank, logit)
    if gain == TEMPERED:
        gumbel = -math.log(-math.log(uniform_at(keys[student], items.items[rank])))
        return sharpness * math.log(max(weight * quadratic, TINY)) + gumbel
    return weight * quadratic / (1 + weight * group.variance[student])


@inlined
def _quadratic(bank: PackedBank, rank: int, matrices: Floats, out: Floats) -> None:
    """Compute a'Ma for each student, from the lower triangle of their M."""
    for student in range(len(out)):
        out[student] = 0.0
    for first in range(bank.starts[rank], bank.starts[rank + 1]):
        row, slope = bank.concept[first], bank.slope[first]
        for second in range(bank.starts[rank], first + np.uint32(1)):
            column = bank.concept[second]
            product = slope * bank.slope[second] * (1 if second == first else 2)
            for student in range(len(out)):
                out[student] += product * matrices[row, column, student]


@inlined
def _rough_log2(value: float) -> float:
    """Read log2 off a number's own bits. The result is at most 0.087 too low, and never high."""
    return np.int32(np.float64(value).view(np.int64) >> 32) * 2.0**-20 - 1023


@inlined
def _divergence(lower: float, upper: float, logit: float, sd: float) -> float:
    """Average a right-or-wrong item's divergence over a normal logit, by Gauss-Hermite."""
    right, wrong = probability(lower, upper, logit, 1), probability(lower, upper, logit, 0)
    total = 0.0
    if upper - lower == 1:
        # A node and its mirror image add up to one logarithm.
        for node in range(len(KL_NODES) // 2):
            ratio = math.exp(max(KL_NODES[node] * sd, -300.0))
            total += KL_WEIGHTS[node] * math.log1p(right * wrong * (1 - ratio) ** 2 / ratio)
        return total
    for node in range(len(KL_NODES)):
        for score, here in enumerate((wrong, right)):
            there = probability(lower, upper, logit + KL_NODES[node] * sd, score)
            total += KL_WEIGHTS[node] * here * math.log(here / there)
    return total
