"""Samejima's graded response model: P(score >= k) = logistic(logit + steps[k - 1])."""

import math

from cat_sim.arrays import Floats
from cat_sim.data.response_models.logistic import logistic_pair
from cat_sim.jit import leaf


@leaf
def _at_least(steps: Floats, logit: float, score: int) -> tuple[float, float]:
    """The probability of `score` or more, and of less."""
    if score == 0:
        return 1.0, 0.0
    return (0.0, 1.0) if score > len(steps) else logistic_pair(logit + steps[score - 1])


@leaf
def probability(steps: Floats, logit: float, score: int) -> float:
    # As a product, since the difference of two probabilities near 1 would lose every digit.
    product = _at_least(steps, logit, score)[0] * _at_least(steps, logit, score + 1)[1]
    if 0 < score < len(steps):
        return -product * math.expm1(steps[score] - steps[score - 1])
    return product


@leaf
def derivatives(steps: Floats, logit: float, score: int) -> tuple[float, float]:
    reached, short = _at_least(steps, logit, score)
    passed, not_passed = _at_least(steps, logit, score + 1)
    return short - passed, reached * short + passed * not_passed


@leaf
def information(steps: Floats, logit: float) -> tuple[float, float]:
    """The information, and the expected score."""
    total = expected = short = 0.0
    reached = 1.0
    for score in range(len(steps) + 1):
        passed, not_passed = _at_least(steps, logit, score + 1)
        share = reached - passed if passed < 0.5 else not_passed - short
        total, expected = total + share * (short - passed) ** 2, expected + passed
        reached, short = passed, not_passed
    return total, expected
