"""An answer's log-likelihood, and its derivatives in the parameters of its item.

An item's *own* parameters are its steps, one for each score above 0, and then the logit of its
lower asymptote if it has one. Each step is added to z = slopes . ability, so the derivative in z is
the sum of those in the steps.
"""

import math
from typing import NamedTuple

from cat_sim.arrays import Floats, Index, Ints
from cat_sim.data.response_models.logistic import logistic_pair
from cat_sim.jit import leaf

GRADED, PARTIAL_CREDIT, GUESSING = range(3)
"""A right-or-wrong item without asymptotes is a graded item with one step."""

MIN_GAP = 1e-3
"""Between two steps of a graded item."""


class Layout(NamedTuple):
    """Where each item's parameters lie in one vector: all slopes, and then all own parameters."""

    family: Ints
    top: Ints
    """The highest score, and so the number of steps."""
    upper: Floats
    concept: Ints
    """Of each slope."""
    slope_starts: Ints
    own_starts: Ints


@leaf
def derivatives(
    layout: Layout,
    values: Floats,
    item: Index,
    score: int,
    z: float,
    gradient: Floats,
    curvature: Floats,
) -> float:
    """Return the log-likelihood. Write its gradient and negative Hessian in the own parameters.

    The Hessian is skipped if `curvature` is empty.
    """
    own = values[layout.own_starts[item] : layout.own_starts[item + 1]]
    if layout.family[item] == GRADED:
        return _graded(own, score, z, gradient, curvature)
    if layout.family[item] == PARTIAL_CREDIT:
        return _partial_credit(own, score, z, gradient, curvature)
    return _guessing(own, layout.upper[item], score, z, gradient, curvature)


@leaf
def _graded(steps: Floats, score: int, z: float, gradient: Floats, curvature: Floats) -> float:
    """P(score) = P(score or more) * P(no more) * (1 - exp(-gap between the two steps))."""
    curved = len(curvature) > 0
    for row in range(len(steps)):
        gradient[row] = 0.0
        for column in range(len(steps) if curved else 0):
            curvature[row, column] = 0.0
    probability, beyond = 1.0, 0.0
    for step in range(max(score - 1, 0), min(score + 1, len(steps))):
        rising, falling = logistic_pair(z + steps[step])
        probability *= rising if step < score else falling
        gradient[step] = falling if step < score else -rising
        if curved:
            curvature[step, step] = rising * falling
    if 0 < score < len(steps):
        # Below the least gap the logarithm goes on as a parabola, so a search may overshoot.
        gap = steps[score - 1] - steps[score]
        short, push = min(gap - MIN_GAP, 0.0), 1 / math.expm1(min(max(gap, MIN_GAP), 300.0))
        bend = push * (1 + push)
        probability /= 1 + push
        beyond = short * (push - bend * short / 2)
        gradient[score - 1] += push - bend * short
        gradient[score] -= push - bend * short
        if curved:
            curvature[score - 1, score - 1] += bend
            curvature[score, score] += bend
            curvature[score, score - 1] = curvature[score - 1, score] = -bend
    return math.log(probability) + beyond


@leaf
def _partial_credit(
    steps: Floats, score: int, z: float, gradient: Floats, curvature: Floats
) -> float:
    height = peak = own_height = 0.0
    for step in range(len(steps)):
        height += z + steps[step]
        gradient[step], peak = height, max(peak, height)
        if step + 1 == score:
            own_height = height
    above = 0.0
    for step in range(len(steps) - 1, -1, -1):
        above += math.exp(gradient[step] - peak)
        gradient[step] = above
    total = above + math.exp(-peak)
    for row in range(len(steps)):
        passed = gradient[row] / total
        for column in range(row, len(steps) if len(curvature) else 0):
            curvature[row, column] = curvature[column, row] = (
                gradient[column] / total * (1 - passed)
            )
        gradient[row] = (score > row) - passed
    return own_height - peak - math.log(total)


@leaf
def _guessing(
    own: Floats, upper: float, score: int, z: float, gradient: Floats, curvature: Floats
) -> float:
    rising, falling = logistic_pair(z + own[0])
    lower, rest = logistic_pair(own[1])
    span = rest - (1.0 - upper)
    probability = lower + span * rising if score else 1.0 - upper + span * falling
    sign = 1 / probability if score else -1 / probability
    by_step, by_lower = sign * span * rising * falling, sign * lower * rest * falling
    gradient[0], gradient[1] = by_step, by_lower
    if len(curvature):
        curvature[0, 0] = by_step * (by_step - falling + rising)
        curvature[0, 1] = curvature[1, 0] = by_lower * (by_step + rising)
        curvature[1, 1] = by_lower * (by_lower - rest + lower)
    return math.log(probability)
