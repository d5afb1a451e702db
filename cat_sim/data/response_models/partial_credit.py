"""Muraki's generalised partial-credit model: log(P(k) / P(k - 1)) = logit + steps[k - 1]."""

import math

from cat_sim.arrays import Floats
from cat_sim.jit import leaf


@leaf
def _moments(steps: Floats, logit: float, score: int) -> tuple[float, float, float]:
    """The probability of `score`, and the mean and the variance of the score."""
    height = peak = 0.0
    mode = 0
    for step in range(len(steps)):
        height += logit + steps[step]
        if height > peak:
            peak, mode = height, step + 1
    # Sums are taken about the likeliest score, where they neither overflow nor cancel.
    height = own = total = first = second = 0.0
    for category in range(len(steps) + 1):
        height += logit + steps[category - 1] if category else 0.0
        weight, away = math.exp(max(height - peak, -300.0)), category - mode
        own = weight if category == score else own
        total, first, second = total + weight, first + weight * away, second + weight * away**2
    return own / total, mode + first / total, second / total - (first / total) ** 2


@leaf
def probability(steps: Floats, logit: float, score: int) -> float:
    return _moments(steps, logit, score)[0]


@leaf
def derivatives(steps: Floats, logit: float, score: int) -> tuple[float, float]:
    _, mean, variance = _moments(steps, logit, score)
    return score - mean, variance


@leaf
def information(steps: Floats, logit: float) -> tuple[float, float]:
    """The information, and the expected score."""
    _, mean, variance = _moments(steps, logit, 0)
    return variance, mean
