"""A bank as kernels read it, and the functions that pick the formula for each item's model."""

from typing import NamedTuple

from cat_sim.arrays import Floats, Index, Ints
from cat_sim.data.response_models import graded, logistic, partial_credit
from cat_sim.jit import inlined

ITEM_MODELS = ("logistic", "graded", "gpcm")
LOGISTIC, GRADED, GPCM = range(len(ITEM_MODELS))


class PackedBank(NamedTuple):
    """A bank's parameters, with only the slopes that are not 0."""

    starts: Ints
    """Item j has the entries `starts[j]` up to `starts[j + 1]` of `concept` and `slope`."""
    concept: Ints
    slope: Floats
    intercepts: Floats
    lower: Floats
    upper: Floats
    model: Ints
    """Each item's position in `ITEM_MODELS`."""
    top: Ints
    """Each item's highest score."""
    steps: Floats
    """(J, highest score) step intercepts, less the item's own intercept."""


@inlined
def logit_at(bank: PackedBank, item: Index, ability: Floats) -> float:
    logit = bank.intercepts[item]
    for entry in range(bank.starts[item], bank.starts[item + 1]):
        logit += bank.slope[entry] * ability[bank.concept[entry]]
    return logit


@inlined
def logit_variance(bank: PackedBank, item: Index, covariance: Floats) -> float:
    """Return a' C a, the variance of an item's logit under a posterior."""
    start, stop = bank.starts[item], bank.starts[item + 1]
    total = 0.0
    for first in range(start, stop):
        inner = 0.0
        for second in range(start, stop):
            inner += covariance[bank.concept[first], bank.concept[second]] * bank.slope[second]
        total += bank.slope[first] * inner
    return total


@inlined
def probability_at(bank: PackedBank, item: Index, logit: float, score: int) -> float:
    """Return the probability of a score, which must not be above the item's top one."""
    if bank.model[item] == LOGISTIC:
        return logistic.probability(bank.lower[item], bank.upper[item], logit, score)
    steps = bank.steps[item, : bank.top[item]]
    if bank.model[item] == GRADED:
        return graded.probability(steps, logit, score)
    return partial_credit.probability(steps, logit, score)


@inlined
def derivatives_at(bank: PackedBank, item: Index, logit: float, score: int) -> tuple[float, float]:
    """Return the gradient of a score's log-likelihood in the logit, and a curvature to step by.

    Here and throughout, a curvature is minus a second derivative. This one is never negative.
    """
    if bank.model[item] == LOGISTIC:
        return logistic.derivatives(bank.lower[item], bank.upper[item], logit, score)
    steps = bank.steps[item, : bank.top[item]]
    if bank.model[item] == GRADED:
        return graded.derivatives(steps, logit, score)
    return partial_credit.derivatives(steps, logit, score)


@inlined
def information_at(bank: PackedBank, item: Index, logit: float) -> float:
    """Return the weight w by which an item's Fisher information is w * slopes * slopes'."""
    if bank.model[item] == LOGISTIC:
        return logistic.information(bank.lower[item], bank.upper[item], logit)
    return _information_and_mean(bank.model[item], bank.steps[item, : bank.top[item]], logit)[0]


@inlined
def chance_at(bank: PackedBank, item: Index, logit: float) -> float:
    """Return the expected score as a share of the top one: the probability of a right answer."""
    if bank.model[item] == LOGISTIC:
        return logistic.probability(bank.lower[item], bank.upper[item], logit, 1)
    steps = bank.steps[item, : bank.top[item]]
    return _information_and_mean(bank.model[item], steps, logit)[1] / len(steps)


@inlined
def score_at(bank: PackedBank, item: Index, logit: float, uniform: float) -> int:
    """Return the score that a uniform draw stands for. A smaller draw never gives a lower score."""
    if bank.model[item] == LOGISTIC:  # The processor could not predict the exit from the loop.
        return int(uniform < logistic.probability(bank.lower[item], bank.upper[item], logit, 1))
    score = int(bank.top[item])
    while score > 0:
        uniform -= probability_at(bank, item, logit, score)
        if uniform < 0:
            break
        score -= 1
    return score


@inlined
def warm_term_at(bank: PackedBank, item: Index, logit: float, information: float) -> float:
    """Return the sum over scores of P' P'' / P, from which Warm's estimator takes its weight."""
    if bank.model[item] == LOGISTIC:
        return logistic.warm_term(logit, information)
    total = 0.0
    for score in range(bank.top[item] + 1):
        gradient, curvature = derivatives_at(bank, item, logit, score)
        total += probability_at(bank, item, logit, score) * gradient * (gradient**2 - curvature)
    return total


@inlined
def curve_derivatives(
    model: int,
    curve: Floats,
    upper: float,
    z: float,
    score: int,
    gradient: Floats,
    curvature: Floats,
) -> float:
    """Return a score's log-likelihood, and write its derivatives in the item's `curve` parameters.

    The matrix `curvature` is skipped if it is empty. Here a `LOGISTIC` item always has a lower
    asymptote to estimate. One without is passed as a `GRADED` item with one step.
    """
    if model == LOGISTIC:
        return logistic.curve_derivatives(curve, upper, z, score, gradient, curvature)
    if model == GRADED:
        return graded.curve_derivatives(curve, z, score, gradient, curvature)
    return partial_credit.curve_derivatives(curve, z, score, gradient, curvature)


@inlined
def _information_and_mean(model: int, steps: Floats, logit: float) -> tuple[float, float]:
    if model == GRADED:
        return graded.information_and_mean(steps, logit)
    return partial_credit.information_and_mean(steps, logit)
