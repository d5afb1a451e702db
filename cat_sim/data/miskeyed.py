"""Finding items whose key looks wrong: weaker students score higher on them than stronger ones.

A student's other scores show how strong they are, unless a platform matched the items to the
student. A right answer is then followed by harder items, and so foretells wrong ones. On such a log
the strength comes from a model, whose marginal likelihood is valid however the items were chosen.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import logit, softmax

from cat_sim.arrays import Floats, Ints, Mask, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.response_models.logistic import plain_log_probabilities

_STANDARD_ERRORS = 2.0
_FALSE_ALARMS = 0.03
"""On average, at most this many correctly keyed items of a whole pool are reported."""
_MAX_ROUNDS = 10
_ENOUGH_ANSWERS, _ENOUGH_AN_ITEM = 500_000, 300
"""A longer log is thinned to the larger of these sizes before a model is fitted to it."""
_ADAPTIVE = 0.05
"""A log is adaptive if which item was asked explains this share of the variance of ability."""

_NODES = np.linspace(-4, 4, 21)
_SLOPE, _SLOPE_SD, _INTERCEPT_SD = 1.2, 0.4, 3.0
"""The priors. That of the slopes is firm, since an adaptive log says little about the scale."""

_Strength = Callable[[Answers, Ints], Floats]
"""Takes answers and top scores, and estimates each answer's student from their other answers."""


def find_miskeyed(answers: Answers, items: int) -> Mask:
    """Mark the items on which weaker students score higher than stronger ones, beyond chance.

    Many such items would cancel the others out. So the worst are reversed, and all are judged
    again. If most items end up reversed, the rest are marked.
    """
    answers = answers.take(np.flatnonzero(answers.counts > 1))
    tops, flipped = np.ones(items, np.int8), np.zeros(items, bool)
    if not len(answers.item):
        return flipped
    np.maximum.at(tops, answers.item, answers.correct)
    answers, strength = _choose_measure(answers, tops)
    for _ in range(_MAX_ROUNDS):
        found, expected = _evidence(answers, strength(answers, tops), items)
        if not (against := found < -_STANDARD_ERRORS).any():
            break
        worst = found <= np.median(found[against])
        found[worst] *= -1
        flipped ^= worst
        item, scores = answers.item, answers.correct
        answers = replace(answers, correct=np.where(worst[item], tops[item] - scores, scores))
    clear = found > _STANDARD_ERRORS
    if (clear & flipped).sum() > (clear & ~flipped).sum():
        flipped = ~flipped
    log_odds = 2 * found * expected  # Of a typical item with a wrong key against a right one.
    return flipped & clear & (log_odds > np.log(items / _FALSE_ALARMS))


def _choose_measure(answers: Answers, tops: Ints) -> tuple[Answers, _Strength]:
    """Return the answers to judge by, and the measure of strength that is valid for them."""
    if answers.counts.min() < np.count_nonzero(np.bincount(answers.item)):
        enough = max(_ENOUGH_ANSWERS, _ENOUGH_AN_ITEM * len(tops))
        some = answers.take(slice(None, None, -(-len(answers.item) // enough)))
        strength = _by_model(some, tops, equal_slopes=True)
        by_item = _means(some, strength, len(tops))[some.item]
        by_chance = len(np.unique(some.item)) / len(some.item)
        if by_item.var() > (_ADAPTIVE + by_chance) * strength.var():
            return some, _by_model
    return answers, _by_other_scores


def _evidence(answers: Answers, strength: Floats, items: int) -> tuple[Floats, Floats]:
    """Correlate each item's score with strength, and state that in standard errors.

    The first array is what was found, and the second what a typical item would show.
    """
    residual, above = (
        values - _means(answers, values, items)[answers.item]
        for values in (answers.correct, strength)
    )
    covariance = _means(answers, residual * above, items)
    spread = np.sqrt(_means(answers, residual**2, items) * _means(answers, above**2, items))
    root = np.sqrt(np.maximum(np.bincount(answers.item, minlength=items) - 1, 0))
    typical = covariance @ root**2 / max(spread**2 @ root**2, 1e-9)
    return covariance / np.maximum(spread, 1e-9) * root, typical * spread * root


def _means(answers: Answers, values: Floats | Ints, items: int) -> Floats:
    asked = np.bincount(answers.item, minlength=items)
    return np.bincount(answers.item, values, items) / np.maximum(asked, 1)


def _by_other_scores(answers: Answers, tops: Ints) -> Floats:
    """Average the other scores less their items' means, so that hard items make no one weak."""
    residual = answers.correct - _means(answers, answers.correct, len(tops))[answers.item]
    others = answers.counts[answers.student] - 1
    return (answers.sums(residual)[answers.student] - residual) / others


def _by_model(answers: Answers, tops: Ints, equal_slopes: bool = False) -> Floats:
    """Return the posterior mean of ability, given the student's other answers."""
    model = _Binomial(answers, tops)
    intercepts, slopes = model.fit(equal_slopes)
    posterior, _ = model.posterior(intercepts, slopes)
    log_lost, log_won = (logs[:, None] for logs in _log_probabilities(intercepts, slopes))
    scores = np.arange(tops.max() + 1)[:, None]
    log_likelihood = scores * log_won + (tops[:, None, None] - scores) * log_lost
    inverse_likelihood = softmax(-log_likelihood, axis=2)
    means = np.empty(len(answers.item))  # Dividing by an answer's likelihood leaves it out.
    for at in blocks(len(means), len(_NODES)):
        weights = posterior[answers.student[at]]
        weights *= inverse_likelihood[answers.item[at], answers.correct[at]]
        means[at] = weights @ _NODES / np.maximum(weights.sum(axis=1), np.finfo(float).tiny)
    return means


class _Binomial:
    """A 2PL in one dimension, in which each point of an item is won with the same probability."""

    def __init__(self, answers: Answers, tops: Ints) -> None:
        self.won = answers.matrix(answers.correct.astype(float), len(tops))
        self.possible = answers.matrix(tops[answers.item].astype(float), len(tops))

    def fit(self, equal_slopes: bool) -> list[Floats]:
        """Fit intercepts and slopes by L-BFGS. EM takes hundreds of rounds on an adaptive log."""
        from scipy.optimize import minimize  # It is slow to import.

        won, possible = self.won.sum(axis=0), self.possible.sum(axis=0)
        units = np.concatenate([1 + possible / 5, _SLOPE_SD**-2 + possible / 10]) ** -0.5
        free = np.repeat([True, not equal_slopes], len(won))

        def loss(scaled: Floats) -> tuple[float, Floats]:
            intercepts, slopes = np.split(scaled * units, 2)
            posterior, likelihood = self.posterior(intercepts, slopes)
            _, log_won = _log_probabilities(intercepts, slopes)
            expected = self.possible.T @ posterior * np.exp(log_won)
            apart, pull = slopes - _SLOPE, intercepts / _INTERCEPT_SD**2
            gradient = np.append(
                won - expected.sum(axis=1) - pull,
                self.won.T @ (posterior @ _NODES) - expected @ _NODES - apart / _SLOPE_SD**2,
            )
            value = likelihood + (won - pull / 2) @ intercepts - apart @ apart / _SLOPE_SD**2 / 2
            return -value, -gradient * units * free

        start = np.append(logit((won + 1) / (possible + 2)), np.full(len(won), _SLOPE)) / units
        options = {"gtol": 0.5 if equal_slopes else 0.15, "maxiter": 100}
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
        return np.split(found.x * units, 2)

    def posterior(self, intercepts: Floats, slopes: Floats) -> tuple[Floats, float]:
        """Return each student's posterior, and the log-likelihood less `won @ intercepts`."""
        logs = np.outer(self.won @ slopes, _NODES) - _NODES**2 / 2
        logs += self.possible @ _log_probabilities(intercepts, slopes)[0]
        peaks = logs.max(axis=1, keepdims=True)
        weights = np.exp(logs - peaks)
        sums = weights.sum(axis=1, keepdims=True)
        return weights / sums, float((np.log(sums) + peaks).sum())


def _log_probabilities(intercepts: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    """Return the (items, nodes) log probabilities that a point is lost, and that it is won."""
    return plain_log_probabilities(np.outer(slopes, _NODES) + intercepts[:, None])
