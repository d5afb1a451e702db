"""Samejima's graded response model: P(score >= k) = logistic(logit + steps[k - 1])."""

import math

from cat_sim.arrays import Floats
from cat_sim.data.response_models.logistic import logistic_pair
from cat_sim.jit import inlined

MIN_GAP = 1e-3
"""The least distance that calibration allows between two steps of an item."""


@inlined
def probability(steps: Floats, logit: float, score: int) -> float:
    # As a product, since the difference of two probabilities near 1 would lose every digit.
    product = _at_least(steps, logit, score)[0] * _at_least(steps, logit, score + 1)[1]
    if 0 < score < len(steps):
        return -product * math.expm1(steps[score] - steps[score - 1])
    return product


@inlined
def derivatives(steps: Floats, logit: float, score: int) -> tuple[float, float]:
    """Return the gradient and the curvature of a score's log-likelihood in the logit."""
    at_least, below = _at_least(steps, logit, score)
    above, at_most = _at_least(steps, logit, score + 1)
    return below - above, at_least * below + above * at_most


@inlined
def information_and_mean(steps: Floats, logit: float) -> tuple[float, float]:
    """Return the Fisher information in the logit, and the expected score."""
    information = mean = below = 0.0
    at_least = 1.0
    for score in range(len(steps) + 1):
        above, at_most = _at_least(steps, logit, score + 1)
        exactly = at_least - above if above < 0.5 else at_most - below
        information += exactly * (below - above) ** 2
        mean += above
        at_least, below = above, at_most
    return information, mean


@inlined
def curve_derivatives(
    steps: Floats, z: float, score: int, gradient: Floats, curvature: Floats
) -> float:
    """See `packed.curve_derivatives`.

    It uses P(score) = P(at least score) * P(at most score) * (1 - exp(-gap between its two steps)).
    """
    wants_curvature = len(curvature) > 0
    for row in range(len(steps)):
        gradient[row] = 0.0
        for column in range(len(steps) if wants_curvature else 0):
            curvature[row, column] = 0.0
    likelihood, penalty = 1.0, 0.0
    for step in range(max(score - 1, 0), min(score + 1, len(steps))):
        rising, falling = logistic_pair(z + steps[step])
        likelihood *= rising if step < score else falling
        gradient[step] = falling if step < score else -rising
        if wants_curvature:
            curvature[step, step] = rising * falling
    if 0 < score < len(steps):
        # Below the least gap the logarithm goes on as a parabola, so that a search may overshoot.
        gap = steps[score - 1] - steps[score]
        overshoot = min(gap - MIN_GAP, 0.0)
        by_gap = 1 / math.expm1(min(max(gap, MIN_GAP), 300.0))
        gap_curvature = by_gap * (1 + by_gap)
        likelihood /= 1 + by_gap
        penalty = overshoot * (by_gap - gap_curvature * overshoot / 2)
        gradient[score - 1] += by_gap - gap_curvature * overshoot
        gradient[score] -= by_gap - gap_curvature * overshoot
        if wants_curvature:
            curvature[score - 1, score - 1] += gap_curvature
            curvature[score, score] += gap_curvature
            curvature[score, score - 1] = curvature[score - 1, score] = -gap_curvature
    return math.log(likelihood) + penalty


@inlined
def _at_least(steps: Floats, logit: float, score: int) -> tuple[float, float]:
    """Return the probability of `score` or more, and that of less."""
    if score == 0:
        return 1.0, 0.0
    return (0.0, 1.0) if score > len(steps) else logistic_pair(logit + steps[score - 1])
