"""Estimates of one ability that use no prior: maximum likelihood, and Warm's weighted one."""

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.response_models.logistic import logistic_pair
from cat_sim.data.response_models.packed import (
    LOGISTIC,
    PackedBank,
    derivatives_at,
    information_at,
    probability_at,
)
from cat_sim.jit import leaf
from cat_sim.tracking import Belief

_BOUND = 4.0
"""In standard deviations of the population."""
_SCAN_POINTS = 33
_BISECTIONS = 30


def maximum_likelihood(bank: Bank, answers: Answers, before: Belief, warm: bool) -> Belief:
    """A student whose answers tell nothing keeps the estimate from `before`."""
    estimates, variances = before.mean[:, 0].copy(), before.covariance[:, 0, 0].copy()
    _peaks(
        bank.packed,
        bank.slopes[:, 0].copy(),
        (bank.mean - _BOUND * bank.sd, bank.mean + _BOUND * bank.sd),
        answers.starts,
        answers.item,
        answers.correct,
        warm,
        estimates,
        variances,
    )
    return Belief(estimates[:, None], variances[:, None, None])


@leaf
def _skew(bank: PackedBank, item: int, logit: float, information: float) -> float:
    """The sum over scores of P' P'' / P, which Warm's weight is made of."""
    if bank.model[item] == LOGISTIC:
        rising, falling = logistic_pair(logit)
        return information * (falling - rising)
    skew = 0.0
    for score in range(bank.top[item] + 1):
        slope, curvature = derivatives_at(bank, item, score, logit)
        skew += probability_at(bank, item, logit, score) * slope * (slope**2 - curvature)
    return skew


@leaf
def _score(
    bank: PackedBank, slopes: Floats, items: Ints, scores: Ints, warm: bool, ability: float
) -> float:
    """The derivative of the (weighted) log-likelihood."""
    score = information = skew = 0.0
    for at in range(len(items)):
        item, slope = items[at], slopes[items[at]]
        logit = slope * ability + bank.intercepts[item]
        score += slope * derivatives_at(bank, item, scores[at], logit)[0]
        if warm:
            weight = information_at(bank, item, logit)
            information += slope**2 * weight
            skew += slope**3 * _skew(bank, item, logit, weight)
    return score + skew / (2 * information) if information > 0 else score


@leaf
def _peaks(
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
        # Guessing allows several peaks, so integrate the score along the range for the highest.
        height = highest = previous = 0.0
        peak = bounds[0]
        for point in range(_SCAN_POINTS):
            ability = bounds[0] + point * spacing
            score = _score(bank, slopes, asked, given, warm, ability)
            height += previous + score if point else 0.0
            previous = score
            if height > highest:
                highest, peak = height, ability
        low, high = max(peak - spacing, bounds[0]), min(peak + spacing, bounds[1])
        middle = information = 0.0
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            rising = _score(bank, slopes, asked, given, warm, middle) > 0
            low, high = (middle, high) if rising else (low, middle)
        for item in asked:
            logit = slopes[item] * middle + bank.intercepts[item]
            information += slopes[item] ** 2 * information_at(bank, item, logit)
        if information > 0:
            estimates[student], variances[student] = (low + high) / 2, 1 / information
