"""Estimates of one ability that use no prior: maximum likelihood, and Warm's weighted one."""

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.response_models.packed import (
    PackedBank,
    derivatives_at,
    information_at,
    warm_term_at,
)
from cat_sim.jit import inlined, leaf
from cat_sim.tracking import Belief

_BOUND = 4.0
"""How far an estimate may lie from the population's mean, in its standard deviations."""
_SCAN_POINTS = 33
_BISECTIONS = 30


def maximum_likelihood(bank: Bank, answers: Answers, before: Belief, warm: bool) -> Belief:
    """Estimate each ability. A student whose answers tell nothing keeps the estimate `before`."""
    estimates, variances = before.mean[:, 0].copy(), before.covariance[:, 0, 0].copy()
    bounds = bank.mean - _BOUND * bank.sd, bank.mean + _BOUND * bank.sd
    given = answers.starts, answers.item, answers.correct
    _maximize(bank.packed, bank.slopes[:, 0].copy(), bounds, *given, warm, estimates, variances)
    return Belief(estimates[:, None], variances[:, None, None])


@leaf
def _maximize(
    bank: PackedBank,
    slopes: Floats,
    bounds: tuple[float, float],
    starts: Ints,
    items: Ints,
    scores: Ints,
    warm: bool,
    estimates: Floats,
    variances: Floats,
) -> None:
    spacing = (bounds[1] - bounds[0]) / (_SCAN_POINTS - 1)
    for student in range(len(estimates)):
        asked = items[starts[student] : starts[student + 1]]
        given = scores[starts[student] : starts[student + 1]]
        # Guessing allows several peaks. Summing the gradient along the range shows the highest.
        height = highest = previous = 0.0
        peak = bounds[0]
        for point in range(_SCAN_POINTS):
            ability = bounds[0] + point * spacing
            gradient = _gradient(bank, slopes, asked, given, warm, ability)
            height += previous + gradient if point else 0.0
            previous = gradient
            if height > highest:
                highest, peak = height, ability
        low, high = max(peak - spacing, bounds[0]), min(peak + spacing, bounds[1])
        middle = information = 0.0
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            rising = _gradient(bank, slopes, asked, given, warm, middle) > 0
            low, high = (middle, high) if rising else (low, middle)
        for item in asked:
            logit = slopes[item] * middle + bank.intercepts[item]
            information += slopes[item] ** 2 * information_at(bank, item, logit)
        if information > 0:
            estimates[student], variances[student] = (low + high) / 2, 1 / information


@inlined
def _gradient(
    bank: PackedBank, slopes: Floats, items: Ints, scores: Ints, warm: bool, ability: float
) -> float:
    """Return the derivative of the log-likelihood, with Warm's correction if that is wanted."""
    gradient = information = correction = 0.0
    for at in range(len(items)):
        item, slope = items[at], slopes[items[at]]
        logit = slope * ability + bank.intercepts[item]
        gradient += slope * derivatives_at(bank, item, logit, scores[at])[0]
        if warm:
            weight = information_at(bank, item, logit)
            information += slope**2 * weight
            correction += slope**3 * warm_term_at(bank, item, logit, weight)
    return gradient + correction / (2 * information) if information > 0 else gradient
