"""Right-or-wrong items: P(right) = lower + (upper - lower) * logistic(logit)."""

import math

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.jit import inlined, kernel

_QUICK = 40.0


@inlined
def quick_exp(power: float) -> float:
    """exp(x / 256) squared eight times, within `_QUICK`. Unlike the C library's, it vectorises."""
    small = min(max(power, -_QUICK), _QUICK) / 256
    value = 1.0
    for term in range(10, 0, -1):
        value = 1.0 + value * (small * (1.0 / term))
    for _ in range(8):
        value *= value
    return value


@inlined
def logistic_pair(logit: float) -> tuple[float, float]:
    """logistic(z) and 1 minus it, neither of them ever 0."""
    odds_against = math.exp(-min(max(logit, -300.0), 300.0))
    rising = 1.0 / (1.0 + odds_against)
    return rising, odds_against * rising


@inlined
def probability(lower: float, upper: float, logit: float, score: int) -> float:
    rising, falling = logistic_pair(logit)
    return lower + (upper - lower) * rising if score else 1.0 - upper + (upper - lower) * falling


@inlined
def information(lower: float, upper: float, logit: float) -> float:
    """It is never above 1/4."""
    rising, falling = logistic_pair(logit)
    if lower == 0.0 and upper == 1.0:
        return rising * falling
    span = upper - lower
    right, wrong = lower + span * rising, 1.0 - upper + span * falling
    return (span * rising * falling) ** 2 / (right * wrong)


@kernel
def plain_information(logits: Floats) -> Floats:
    """`information` without asymptotes, of a flat array."""
    out, far = np.empty(len(logits)), False
    for at in range(len(logits)):
        odds = quick_exp(logits[at])
        out[at] = odds / (1.0 + odds) ** 2
        far |= abs(logits[at]) > _QUICK
    for at in range(len(logits) if far else 0):
        if abs(logits[at]) > _QUICK:
            out[at] = information(0.0, 1.0, logits[at])
    return out


@inlined
def derivatives(lower: float, upper: float, logit: float, score: int) -> tuple[float, float]:
    rising, falling = logistic_pair(logit)
    if lower == 0.0 and upper == 1.0:
        return score - rising, rising * falling
    span = upper - lower
    if score:
        slope = span * rising * falling / (lower + span * rising)
    else:
        slope = -span * rising * falling / (1.0 - upper + span * falling)
    # With asymptotes the observed curvature can be negative, and the expected one too small.
    return slope, max(slope * (slope - falling + rising), information(lower, upper, logit))
