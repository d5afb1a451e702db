"""Finding items whose key looks wrong: weaker students score higher on them than stronger ones.

A student's other scores show how strong they are, unless a platform matched the items to the
student. A right answer is then followed by harder items, and so foretells wrong ones. On such a log
the strength comes from a model, whose marginal likelihood is valid however the items were chosen.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit, softmax

from cat_sim.arrays import Floats, Ints, Mask, blocks
from cat_sim.data.answers import Answers

_STANDARD_ERRORS = 2.0
_FALSE_ALARMS = 0.03
"""The most sound items that are accused in a whole pool, on average."""
_MAX_ROUNDS = 10
_ENOUGH_ANSWERS, _ENOUGH_AN_ITEM = 500_000, 300
_MATCHED = 0.05
"""Items are matched to students if they tell this share of the variance of ability."""

_NODES = np.linspace(-4, 4, 21)
_SLOPE, _SLOPE_SD, _INTERCEPT_SD = 1.2, 0.4, 3.0
"""The priors. That of the slopes is firm, since an adaptive log says little about the scale."""

_Strength = Callable[[Answers, Ints], Floats]
"""From answers and top scores to the strength of each answer's student, without that answer."""


def find_miskeyed(answers: Answers, items: int) -> Mask:
    """The items on which weaker students score higher than stronger ones, beyond chance.

    Many such items would cancel the others. So the worst are turned round, and all are judged
    again. Where most items end up turned, the rest are named.
    """
    answers = answers.take(np.flatnonzero(answers.counts > 1))
    tops, turned = np.ones(items, np.int8), np.zeros(items, bool)
    if not len(answers.item):
        return turned
    np.maximum.at(tops, answers.item, answers.correct)
    answers, strength = _measured(answers, tops)
    for _ in range(_MAX_ROUNDS):
        found, expected = _evidence(answers, strength(answers, tops), items)
        if not (against := found < -_STANDARD_ERRORS).any():
            break
        worst = found <= np.median(found[against])
        found[worst] *= -1
        turned ^= worst
        item, scores = answers.item, answers.correct
        answers = replace(answers, correct=np.where(worst[item], tops[item] - scores, scores))
    clear = found > _STANDARD_ERRORS
    if (clear & turned).sum() > (clear & ~turned).sum():
        turned = ~turned
    log_odds = 2 * found * expected  # Of a usual item that is reversed, against a sound one.
    return turned & clear & (log_odds > np.log(items / _FALSE_ALARMS))


def _measured(answers: Answers, tops: Ints) -> tuple[Answers, _Strength]:
    """The answers to judge by, and the measure of strength that suits them."""
    if answers.counts.min() < np.count_nonzero(np.bincount(answers.item)):
        enough = max(_ENOUGH_ANSWERS, _ENOUGH_AN_ITEM * len(tops))
        some = answers.take(slice(None, None, -(-len(answers.item) // enough)))
        strength = _by_model(some, tops, equal_slopes=True)
        by_item = _means(some, strength, len(tops))[some.item]
        by_chance = len(np.unique(some.item)) / len(some.item)
        if by_item.var() > (_MATCHED + by_chance) * strength.var():
            return some, _by_model
    return answers, _by_other_scores


def _evidence(answers: Answers, strength: Floats, items: int) -> tuple[Floats, Floats]:
    """The correlation of each item's score with strength, in standard errors.

    The first figure is the one found, and the second what a usual item would show in its place.
    """
    surprise, above = (
        values - _means(answers, values, items)[answers.item]
        for values in (answers.correct, strength)
    )
    covariance = _means(answers, surprise * above, items)
    spread = np.sqrt(_means(answers, surprise**2, items) * _means(answers, above**2, items))
    root = np.sqrt(np.maximum(np.bincount(answers.item, minlength=items) - 1, 0))
    usual = covariance @ root**2 / max(spread**2 @ root**2, 1e-9)
    return covariance / np.maximum(spread, 1e-9) * root, usual * spread * root


def _means(answers: Answers, values: Floats | Ints, items: int) -> Floats:
    asked = np.bincount(answers.item, minlength=items)
    return np.bincount(answers.item, values, items) / np.maximum(asked, 1)


def _by_other_scores(answers: Answers, tops: Ints) -> Floats:
    """Against each item's own mean, so that students who met harder items do not look weaker."""
    surprise = answers.correct - _means(answers, answers.correct, len(tops))[answers.item]
    others = answers.counts[answers.student] - 1
    return (answers.sums(surprise)[answers.student] - surprise) / others


def _by_model(answers: Answers, tops: Ints, equal_slopes: bool = False) -> Floats:
    """The posterior mean from the student's other answers."""
    model = _Binomial(answers, tops)
    intercepts, slopes = model.fit(equal_slopes)
    posterior, _ = model.posterior(intercepts, slopes)
    logits, scores = _logits(intercepts, slopes)[:, None], np.arange(tops.max() + 1)[:, None]
    undoing = softmax(tops[:, None, None] * np.logaddexp(0, logits) - scores * logits, axis=2)
    means = np.empty(len(answers.item))
    for at in blocks(len(means), len(_NODES)):
        weights = posterior[answers.student[at]] * undoing[answers.item[at], answers.correct[at]]
        means[at] = weights @ _NODES / np.maximum(weights.sum(axis=1), np.finfo(float).tiny)
    return means


class _Binomial:
    """A 2PL in one dimension, in which each point of an item is won with the same probability."""

    def __init__(self, answers: Answers, tops: Ints) -> None:
        self.won = answers.matrix(answers.correct.astype(float), len(tops))
        self.possible = answers.matrix(tops[answers.item].astype(float), len(tops))

    def fit(self, equal_slopes: bool) -> list[Floats]:
        """The intercepts and slopes. EM would take hundreds of rounds on an adaptive log."""
        from scipy.optimize import minimize  # It is slow to import.

        won, possible = self.won.sum(axis=0), self.possible.sum(axis=0)
        units = np.concatenate([1 + possible / 5, _SLOPE_SD**-2 + possible / 10]) ** -0.5
        free = np.repeat([True, not equal_slopes], len(won))

        def loss(scaled: Floats) -> tuple[float, Floats]:
            intercepts, slopes = np.split(scaled * units, 2)
            posterior, likelihood = self.posterior(intercepts, slopes)
            expected = self.possible.T @ posterior * expit(_logits(intercepts, slopes))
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
        """Each student's, and the log-likelihood but for the intercepts' own term."""
        logs = np.outer(self.won @ slopes, _NODES) - _NODES**2 / 2
        logs -= self.possible @ np.logaddexp(0, _logits(intercepts, slopes))
        peaks = logs.max(axis=1, keepdims=True)
        weights = np.exp(logs - peaks)
        sums = weights.sum(axis=1, keepdims=True)
        return weights / sums, float((np.log(sums) + peaks).sum())


def _logits(intercepts: Floats, slopes: Floats) -> Floats:
    return np.outer(slopes, _NODES) + intercepts[:, None]
