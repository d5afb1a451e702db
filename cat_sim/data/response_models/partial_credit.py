"""Muraki's generalised partial-credit model: log(P(k) / P(k - 1)) = logit + steps[k - 1]."""

import math

from cat_sim.arrays import Floats
from cat_sim.jit import inlined


@inlined
def probability(steps: Floats, logit: float, score: int) -> float:
    return _distribution(steps, logit, score)[0]


@inlined
def derivatives(steps: Floats, logit: float, score: int) -> tuple[float, float]:
    """Return the gradient and the curvature of a score's log-likelihood in the logit."""
    _, mean, variance = _distribution(steps, logit, score)
    return score - mean, variance


@inlined
def information_and_mean(steps: Floats, logit: float) -> tuple[float, float]:
    """Return the Fisher information in the logit, and the expected score."""
    _, mean, variance = _distribution(steps, logit, 0)
    return variance, mean


@inlined
def curve_derivatives(
    steps: Floats, z: float, score: int, gradient: Floats, curvature: Floats
) -> float:
    """See `packed.curve_derivatives`."""
    # Until the last loop, `gradient` is scratch space: first for each score's log odds against 0,
    # and then for the unnormalised probability of that score or more.
    log_odds = peak = observed = 0.0
    for step in range(len(steps)):
        log_odds += z + steps[step]
        gradient[step], peak = log_odds, max(peak, log_odds)
        if step + 1 == score:
            observed = log_odds
    tail = 0.0
    for step in range(len(steps) - 1, -1, -1):
        tail += math.exp(gradient[step] - peak)
        gradient[step] = tail
    total = tail + math.exp(-peak)
    for row in range(len(steps)):
        above = gradient[row] / total
        for column in range(row, len(steps) if len(curvature) else 0):
            curvature[row, column] = curvature[column, row] = gradient[column] / total * (1 - above)
        gradient[row] = (score > row) - above
    return observed - peak - math.log(total)


@inlined
def _distribution(steps: Floats, logit: float, score: int) -> tuple[float, float, float]:
    """Return the probability of `score`, and the mean and the variance of the score."""
    log_odds = peak = 0.0
    mode = 0
    for step in range(len(steps)):
        log_odds += logit + steps[step]
        if log_odds > peak:
            peak, mode = log_odds, step + 1
    # Sums are taken about the likeliest score, where they neither overflow nor cancel.
    log_odds = observed = total = first = second = 0.0
    for category in range(len(steps) + 1):
        log_odds += logit + steps[category - 1] if category else 0.0
        weight, offset = math.exp(max(log_odds - peak, -300.0)), category - mode
        observed = weight if category == score else observed
        total, first, second = total + weight, first + weight * offset, second + weight * offset**2
    return observed / total, mode + first / total, second / total - (first / total) ** 2
