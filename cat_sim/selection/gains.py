"""What the compiled search knows of each rule: an item's score, and a cheap bound on it."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats, Ints, Keys, Mask, cached_per_object
from cat_sim.data.bank import Bank
from cat_sim.data.response_models.logistic import probability
from cat_sim.data.response_models.packed import PackedBank, chance_at, information_at
from cat_sim.draws import uniform_at
from cat_sim.jit import leaf
from cat_sim.selection.ceilings import peak_information

TINY = float(np.finfo(float).tiny)
KL_NODES, KL_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
KL_WEIGHTS /= math.sqrt(2 * math.pi)


class Gain(IntEnum):
    """What an item scores, with w its weight, a its slopes and C the student's covariance."""

    DETERMINANT = 0
    """w a'Ca"""
    TRACE = 1
    """w a'a"""
    VARIANCE = 2
    """w a'CCa / (1 + w a'Ca)"""
    TEMPERED = 3
    """sharpness * log(w a'Ca) + a Gumbel draw"""
    DIVERGENCE = 4
    """The expected Kullback-Leibler divergence, of right-or-wrong items."""
    UNCERTAINTY = 5
    """1 - |p - 1/2|"""


DETERMINANT, TRACE, VARIANCE, TEMPERED, DIVERGENCE, UNCERTAINTY = map(int, Gain)


class Ranking(NamedTuple):
    """A bank in the order of the search."""

    bank: PackedBank
    items: Ints
    lengths: Floats
    """a'a"""
    peaks: Floats
    """The greatest w."""
    plain: Mask
    """Logistic, without asymptotes."""
    widest: int
    signed: bool
    """Whether any slope is negative."""


@cached_per_object
def by_length(bank: Bank) -> Ranking:
    lengths, peaks = (bank.slopes**2).sum(axis=1), peak_information(bank)
    order = np.argsort(-lengths * peaks)
    plain = (bank.packed.top == 1) & (bank.upper - bank.lower == 1)
    widest = int(np.diff(bank.packed.starts).max())
    by_rank = order, lengths[order], peaks[order], plain[order]
    return Ranking(bank.take(order).packed, *by_rank, widest, bool((bank.slopes < 0).any()))


class Lanes(NamedTuple):
    """A group of students side by side: the student is the last axis."""

    mean: Floats
    covariance: Floats
    squared: Floats
    logit: Floats
    variance: Floats
    """a'Ca where the gain divides by it, and else 0."""
    form: Floats
    """The quadratic form in the slopes that the gain grows with."""
    reach: Floats
    """No item scores more than this times its length and its peak."""
    level: Floats
    """The score that an item must reach to matter."""
    gate: Floats
    """The level, in the terms of the bound."""


@leaf
def _quadratic(bank: PackedBank, rank: int, matrices: Floats, out: Floats) -> None:
    """a' M a in each lane."""
    for lane in range(len(out)):
        out[lane] = 0.0
    for first in range(bank.starts[rank], bank.starts[rank + 1]):
        row, slope = bank.concept[first], bank.slope[first]
        for second in range(bank.starts[rank], first + np.uint32(1)):
            column = bank.concept[second]
            product = slope * bank.slope[second] * (1 if second == first else 2)
            for lane in range(len(out)):
                out[lane] += product * matrices[row, column, lane]


@leaf
def set_moments(ranking: Ranking, rank: int, gain: int, lanes: Lanes) -> None:
    """One item's `logit`, `form` and `variance` in each lane, as far as the gain needs them."""
    bank, logit, form = ranking.bank, lanes.logit, lanes.form
    for lane in range(len(logit)):
        logit[lane] = bank.intercepts[rank]
    for entry in range(bank.starts[rank], bank.starts[rank + 1]):
        row, slope = bank.concept[entry], bank.slope[entry]
        for lane in range(len(logit)):
            logit[lane] += slope * lanes.mean[row, lane]
    if gain == TRACE:
        for lane in range(len(form)):
            form[lane] = ranking.lengths[rank]
    elif gain != UNCERTAINTY:
        _quadratic(bank, rank, lanes.squared if gain == VARIANCE else lanes.covariance, form)
    if gain == VARIANCE:
        _quadratic(bank, rank, lanes.covariance, lanes.variance)


@leaf
def gate_for(gain: int, level: float) -> float:
    if gain == TEMPERED:
        return level / math.log(2)
    if gain == UNCERTAINTY:  # The largest logit whose probability is near enough to one half.
        return math.log((1.5 - level) / (level - 0.5)) + 1e-9 if level > 0.5 else np.inf
    return 64 * max(level, 0.0) ** 2 if gain == DIVERGENCE else max(level, 0.0)


@leaf
def _rough_log2(value: float) -> float:
    """From the number's own bits: at most 0.087 too low, and never too high."""
    return np.int32(np.float64(value).view(np.int64) >> 32) * 2.0**-20 - 1023


@leaf
def passing(
    ranking: Ranking, rank: int, gain: int, sharpness: float, lanes: Lanes, keys: Keys
) -> int:
    """A bit for each lane in which the item's bound reaches the level."""
    logit, form, gate, passed = lanes.logit, lanes.form, lanes.gate, 0
    if gain == UNCERTAINTY:
        for lane in range(len(logit)):
            passed |= int(abs(logit[lane]) <= gate[lane]) << lane
        return passed if ranking.plain[rank] else -1
    if gain == DIVERGENCE:
        # By Kearns and Saul's inequality, the divergence is at most a'Ca / (8 sqrt(1 + z^2 / 6)).
        for lane in range(len(logit)):
            passed |= int(form[lane] ** 2 >= gate[lane] * (1 + logit[lane] ** 2 * (1 / 6))) << lane
        return passed
    # For a right-or-wrong item 1 / w is at least 2 + 2 cosh z, whose series starts like this.
    floor, curved = 1 / ranking.peaks[rank], 1.0 if ranking.bank.top[rank] == 1 else 0.0
    if gain == TEMPERED:
        for lane in range(len(keys)):
            square = curved * logit[lane] ** 2
            most = max(form[lane] / (floor + square * (1 + square * (1 / 12))), TINY)
            drawn = -_rough_log2(1 - uniform_at(keys[lane], ranking.items[rank]))
            passed |= int(sharpness * (_rough_log2(most) + 0.087) + drawn >= gate[lane]) << lane
        return passed
    for lane in range(len(logit)):
        square = curved * logit[lane] ** 2
        least = floor + lanes.variance[lane] + square * (1 + square * (1 / 12))
        passed |= int(form[lane] >= gate[lane] * least) << lane
    return passed


@leaf
def _divergence(lower: float, upper: float, logit: float, spread: float) -> float:
    right, wrong = probability(lower, upper, logit, 1), probability(lower, upper, logit, 0)
    total = 0.0
    if upper - lower == 1:
        # A node and its mirror image add up to one logarithm.
        for node in range(len(KL_NODES) // 2):
            ratio = math.exp(max(KL_NODES[node] * spread, -300.0))
            total += KL_WEIGHTS[node] * math.log1p(right * wrong * (1 - ratio) ** 2 / ratio)
        return total
    for node in range(len(KL_NODES)):
        for score, here in enumerate((wrong, right)):
            there = probability(lower, upper, logit + KL_NODES[node] * spread, score)
            total += KL_WEIGHTS[node] * here * math.log(here / there)
    return total


@leaf
def score_of(
    ranking: Ranking, rank: int, gain: int, sharpness: float, lanes: Lanes, lane: int, keys: Keys
) -> float:
    bank, logit, form = ranking.bank, lanes.logit[lane], lanes.form[lane]
    if gain == UNCERTAINTY:
        return 1 - abs(chance_at(bank, rank, logit) - 0.5)
    if gain == DIVERGENCE:
        return _divergence(bank.lower[rank], bank.upper[rank], logit, math.sqrt(form))
    weight = information_at(bank, rank, logit)
    if gain == TEMPERED:
        drawn = -math.log(-math.log(uniform_at(keys[lane], ranking.items[rank])))
        return sharpness * math.log(max(weight * form, TINY)) + drawn
    return weight * form / (1 + weight * lanes.variance[lane])
