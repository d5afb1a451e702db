"""A bank as kernels read it, and each item's response model at a logit."""

from typing import NamedTuple

from cat_sim.arrays import Floats, Index, Ints
from cat_sim.data.response_models import graded, logistic, partial_credit
from cat_sim.jit import leaf

# Response models: how an item's score depends on its logit, slopes . ability + intercept.
#
# Kernels reach every model through the functions here. A polytomous model is a file with
# `probability`, `derivatives` and `information`, a name in `ITEM_MODELS`, and a branch below.


ITEM_MODELS = ("logistic", "graded", "gpcm")
LOGISTIC, GRADED, GPCM = range(len(ITEM_MODELS))


class PackedBank(NamedTuple):
    """A bank as kernels read it: item j has the slopes `starts[j]` up to `starts[j + 1]`."""

    starts: Ints
    concept: Ints
    slope: Floats
    intercepts: Floats
    lower: Floats
    upper: Floats
    model: Ints
    top: Ints
    """The highest score."""
    steps: Floats
    """(J, highest score) step intercepts, less the item's own intercept."""


@leaf
def logit_at(bank: PackedBank, item: Index, ability: Floats) -> float:
    logit = bank.intercepts[item]
    for entry in range(bank.starts[item], bank.starts[item + 1]):
        logit += bank.slope[entry] * ability[bank.concept[entry]]
    return logit


@leaf
def logit_variance(bank: PackedBank, item: Index, covariance: Floats) -> float:
    """a' C a: the variance of an item's logit under a posterior."""
    start, stop = bank.starts[item], bank.starts[item + 1]
    total = 0.0
    for first in range(start, stop):
        inner = 0.0
        for second in range(start, stop):
            inner += covariance[bank.concept[first], bank.concept[second]] * bank.slope[second]
        total += bank.slope[first] * inner
    return total


@leaf
def probability_at(bank: PackedBank, item: Index, logit: float, score: int) -> float:
    """The probability of a score, which must not be above the item's top one."""
    if bank.model[item] == LOGISTIC:
        return logistic.probability(bank.lower[item], bank.upper[item], logit, score)
    steps = bank.steps[item, : bank.top[item]]
    if bank.model[item] == GRADED:
        return graded.probability(steps, logit, score)
    return partial_credit.probability(steps, logit, score)


@leaf
def derivatives_at(bank: PackedBank, item: Index, score: int, logit: float) -> tuple[float, float]:
    """The slope of an answer's log-likelihood in its logit, and a safe curvature to step by."""
    if bank.model[item] == LOGISTIC:
        return logistic.derivatives(bank.lower[item], bank.upper[item], logit, score)
    steps = bank.steps[item, : bank.top[item]]
    if bank.model[item] == GRADED:
        return graded.derivatives(steps, logit, score)
    return partial_credit.derivatives(steps, logit, score)


@leaf
def _information_and_mean(model: int, steps: Floats, logit: float) -> tuple[float, float]:
    if model == GRADED:
        return graded.information(steps, logit)
    return partial_credit.information(steps, logit)


@leaf
def information_at(bank: PackedBank, item: Index, logit: float) -> float:
    """The weight w: an item's Fisher information is w * slopes * slopes'."""
    if bank.model[item] == LOGISTIC:
        return logistic.information(bank.lower[item], bank.upper[item], logit)
    return _information_and_mean(bank.model[item], bank.steps[item, : bank.top[item]], logit)[0]


@leaf
def chance_at(bank: PackedBank, item: Index, logit: float) -> float:
    """The expected score as a share of the top one: the probability of a right answer."""
    if bank.model[item] == LOGISTIC:
        return logistic.probability(bank.lower[item], bank.upper[item], logit, 1)
    steps = bank.steps[item, : bank.top[item]]
    return _information_and_mean(bank.model[item], steps, logit)[1] / len(steps)


@leaf
def score_at(bank: PackedBank, item: Index, logit: float, uniform: float) -> int:
    """The score that a uniform draw stands for. A smaller draw never gives a lower score."""
    if bank.model[item] == LOGISTIC:  # The loop's exit would be a coin toss for the processor.
        return int(uniform < chance_at(bank, item, logit))
    score = int(bank.top[item])
    while score > 0:
        uniform -= probability_at(bank, item, logit, score)
        if uniform < 0:
            break
        score -= 1
    return score
