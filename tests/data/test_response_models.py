import numpy as np
import pytest

from cat_sim.data.bank import Bank
from cat_sim.data.response_models.packed import derivatives_at, probability_at, score_at
from cat_sim.errors import InputError

STEPS = [[0.3, np.nan, np.nan], [1.5, 0.2, -1.0], [0.4, 0.9, np.nan]]
MIXED = Bank.of([1.2, 0.8, 1.5], STEPS, item_models=["logistic", "graded", "gpcm"])


def test_probabilities_follow_the_formulas():
    ours = MIXED.probabilities(np.array([[0.7]]))[0]
    at_least = np.r_[1, 1 / (1 + np.exp(-(0.8 * 0.7 + np.array(STEPS[1])))), 0]
    weights = np.exp(np.cumsum([0, 1.5 * 0.7 + 0.4, 1.5 * 0.7 + 0.9]))
    assert ours[1] == pytest.approx(-np.diff(at_least))
    assert ours[2] == pytest.approx([*weights / weights.sum(), 0])
    assert MIXED.chance(np.array([[0.7]]))[0] == pytest.approx(ours @ np.arange(4) / [1, 3, 2])


@pytest.mark.parametrize("logit", [-30.0, -2.0, 0.4, 25.0])
@pytest.mark.parametrize("item", range(3))
def test_derivatives_and_information_match_differences(item, logit):
    information, step = 0, 1e-3
    for score in range(MIXED.pool.categories[item]):
        near = [probability_at(MIXED.packed, item, logit + by, score) for by in (-step, 0, step)]
        low, middle, high = np.log(near)
        slope, curvature = derivatives_at(MIXED.packed, item, logit, score)
        assert slope == pytest.approx((high - low) / (2 * step), abs=1e-6)
        assert curvature == pytest.approx((2 * middle - low - high) / step**2, abs=1e-6)
        information += near[1] * slope**2
    ability = (logit - MIXED.intercepts[item]) / MIXED.slopes[item]
    assert MIXED.information(ability[None])[0, item] == pytest.approx(information, rel=1e-3)


def test_even_draws_give_each_score_its_share():
    scores = [score_at(MIXED.packed, 1, MIXED.intercepts[1], u) for u in np.arange(0.5, 1e3) / 1e3]
    shares = MIXED.probabilities(np.zeros((1, 1)))[0, 1]
    assert np.bincount(scores) / 1e3 == pytest.approx(shares, abs=1.1e-3)


@pytest.mark.parametrize(
    "steps, model, message",
    [
        ([[0, 1]], "graded", "thresholds out of order"),
        ([[1, np.nan, 0]], "gpcm", "a missing or infinite step"),
        ([[1, 0]], "logistic", "several intercepts"),
        ([[1, 0]], "gradd", "Did you mean 'graded'"),
    ],
)
def test_impossible_items_are_refused(steps, model, message):
    with pytest.raises(InputError, match=message):
        Bank.of([1], steps, item_models=model)
