"""Right-or-wrong items: P(right) = lower + (upper - lower) * logistic(logit).

An item without asymptotes is called *plain*. Its formulas have quicker versions, which a loop can
turn into vector instructions.
"""

import math

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.jit import inlined, kernel

_QUICK_EXP_RANGE = 40.0


@inlined
def probability(lower: float, upper: float, logit: float, score: int) -> float:
    rising, falling = logistic_pair(logit)
    return lower + (upper - lower) * rising if score else 1.0 - upper + (upper - lower) * falling


@inlined
def information(lower: float, upper: float, logit: float) -> float:
    """Return the Fisher information in the logit, which is never above 1/4."""
    rising, falling = logistic_pair(logit)
    if lower == 0.0 and upper == 1.0:
        return rising * falling
    span = upper - lower
    right, wrong = lower + span * rising, 1.0 - upper + span * falling
    return (span * rising * falling) ** 2 / (right * wrong)


@inlined
def derivatives(lower: float, upper: float, logit: float, score: int) -> tuple[float, float]:
    """Return the gradient of a score's log-likelihood in the logit, and a curvature to step by."""
    rising, falling = logistic_pair(logit)
    if lower == 0.0 and upper == 1.0:
        return score - rising, rising * falling
    span = upper - lower
    if score:
        gradient = span * rising * falling / (lower + span * rising)
    else:
        gradient = -span * rising * falling / (1.0 - upper + span * falling)
    # With asymptotes the observed curvature can be negative, and the expected one too small.
    observed = gradient * (gradient - falling + rising)
    return gradient, max(observed, information(lower, upper, logit))


@inlined
def warm_term(logit: float, information: float) -> float:
    """Return the sum over both scores of P' P'' / P."""
    rising, falling = logistic_pair(logit)
    return information * (falling - rising)


@inlined
def curve_derivatives(
    curve: Floats, upper: float, z: float, score: int, gradient: Floats, curvature: Floats
) -> float:
    """See `packed.curve_derivatives`. The parameters are the intercept and the logit of `lower`."""
    rising, falling = logistic_pair(z + curve[0])
    lower, above_lower = logistic_pair(curve[1])
    span = above_lower - (1.0 - upper)
    likelihood = lower + span * rising if score else 1.0 - upper + span * falling
    factor = 1 / likelihood if score else -1 / likelihood
    by_step, by_lower = factor * span * rising * falling, factor * lower * above_lower * falling
    gradient[0], gradient[1] = by_step, by_lower
    if len(curvature):
        curvature[0, 0] = by_step * (by_step - falling + rising)
        curvature[0, 1] = curvature[1, 0] = by_lower * (by_step + rising)
        curvature[1, 1] = by_lower * (by_lower - above_lower + lower)
    return math.log(likelihood)


def with_asymptotes(lower: Floats, upper: Floats, plain: Floats) -> Floats:
    """Turn plain items' probabilities of a right answer into those of items with asymptotes."""
    return lower + (upper - lower) * plain


@inlined
def plain_probability(logit: float) -> float:
    """Return the probability of a right answer."""
    return 1.0 / (1.0 + quick_exp(-logit))


@inlined
def plain_derivatives(logit: float, score: int) -> tuple[float, float]:
    odds_against = quick_exp(-logit)
    rising = 1.0 / (1.0 + odds_against)
    return score - rising, odds_against * rising * rising


@kernel
def plain_probabilities(logits: Floats, variances: Floats) -> Floats:
    """Return the probabilities of a right answer, averaged over normal logits.

    Averaging is nearly the same as flattening the curve (the probit approximation). If `variances`
    is empty, the logits are taken as known.
    """
    out = np.empty(len(logits))
    for at in range(len(logits)):
        flattening = math.sqrt(1 + math.pi / 8 * variances[at]) if len(variances) else 1.0
        out[at] = plain_probability(logits[at] / flattening)
    return out


def plain_log_probabilities(logits: Floats) -> tuple[Floats, Floats]:
    """Return the log probabilities of a wrong and of a right answer, exact far into the tails."""
    likelier = np.log(plain_probabilities(np.abs(logits).ravel(), np.empty(0)))
    right = likelier.reshape(logits.shape) + np.minimum(logits, 0)
    return right - logits, right


@kernel
def plain_information(logits: Floats) -> Floats:
    out, any_far = np.empty(len(logits)), False
    for at in range(len(logits)):
        odds = quick_exp(logits[at])
        out[at] = odds / (1.0 + odds) ** 2
        any_far |= abs(logits[at]) > _QUICK_EXP_RANGE
    if any_far:
        for at in range(len(logits)):
            if abs(logits[at]) > _QUICK_EXP_RANGE:
                out[at] = information(0.0, 1.0, logits[at])
    return out


@inlined
def logistic_pair(logit: float) -> tuple[float, float]:
    """Return the rising logistic curve and 1 minus it. Neither is ever 0."""
    odds_against = math.exp(-min(max(logit, -300.0), 300.0))
    rising = 1.0 / (1.0 + odds_against)
    return rising, odds_against * rising


@inlined
def quick_exp(power: float) -> float:
    """Return exp(power), with `power` clipped to `_QUICK_EXP_RANGE`.

    It is the series of exp(power / 256), squared eight times. Unlike the C library's function, that
    can be vectorised.
    """
    small = min(max(power, -_QUICK_EXP_RANGE), _QUICK_EXP_RANGE) / 256
    value = 1.0
    for term in range(10, 0, -1):
        value = 1.0 + value * (small * (1.0 / term))
    for _ in range(8):
        value *= value
    return value
