"""Made-up banks under each item model, and scores that are cut in two."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2

from cat_sim.data.source import DataSource
from cat_sim.draws import Draws
from tests.data.forms import refusal

SIZE = {"students": 3000, "items": 6, "answers": 6}
THETA = np.array([[-1.0], [0.4]])


def load(**keys):
    return DataSource(**keys).load(Draws(1))


def test_a_drawn_bank_keeps_its_draws_under_each_model():
    size = {"items": 30, "concepts": 2}
    plain = load(bank=size).bank
    banks = {one: load(bank=size, item_model=one).bank for one in ("2pl", "3pl", "rasch", "graded")}
    for model, bank in banks.items():
        assert_allclose(bank.intercepts, plain.intercepts)
        assert_array_equal(bank.slopes, plain.slopes != 0 if model == "rasch" else plain.slopes)
        assert (bank.lower > 0).all() == (model == "3pl")
        assert set(bank.pool.top_scores) == {4 if model == "graded" else 1}


def test_areas_are_even_and_the_scale_is_stated():
    bank = load(bank={"items": 30, "areas": 3}, ability={"mean": 1, "sd": 2}).bank
    assert sorted(bank.pool.attribute("area", "")) == sorted("123" * 10)
    assert (bank.mean, bank.sd) == (1, 2)


@pytest.mark.parametrize("model", ["graded", "gpcm", "3pl"])
def test_synthetic_scores_follow_their_model(model):
    categories = 2 if model == "3pl" else 4
    inputs = load(synthetic=SIZE | {"categories": categories}, item_model=model)
    data = inputs.dataset
    expected = inputs.generating.probabilities(data.abilities)
    found = data.answers.table()[1][..., None] == np.arange(categories)
    misfit = 0
    for half in (data.abilities[:, 0] < 0, data.abilities[:, 0] >= 0):
        misfit += ((found[half].sum(0) - expected[half].sum(0)) ** 2 / expected[half].sum(0)).sum()
    assert misfit < chi2.ppf(0.999, 2 * 6 * (categories - 1))
    assert data.item_model == model


def test_a_graded_bank_cut_in_two_is_exact():
    whole = load(synthetic=SIZE, item_model="graded")
    cut = load(synthetic=SIZE, item_model="graded", pass_mark=3)
    reached = whole.generating.probabilities(THETA)[..., 3:].sum(axis=2)
    assert_allclose(cut.generating.chance(THETA), reached)
    assert_array_equal(cut.dataset.answers.correct, whole.dataset.answers.correct >= 3)
    assert not cut.dataset.qmatrix.polytomous


def test_a_cut_leaves_right_or_wrong_items_as_they_are(write):
    bank = write("item,a1,d1,d2", "a,2,0.5,", "b,2,1,-1", name="bank.csv")
    responses = write("id,a,b", "x,2,2", "y,1,3")
    inputs = load(bank=bank, responses=responses, lowest_score=1, pass_mark=3)
    assert list(inputs.bank.intercepts) == [0.5, -1]
    assert list(inputs.dataset.answers.correct) == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"bank": {"items": 9, "categories": 3}}, "`categories` needs `item_model"),
        ({"bank": {"items": 9}, "item_model": "gpcm", "pass_mark": 2}, "no logistic model"),
        ({"dataset": "ecpe", "ability": {"sd": 2}}, "`ability` has no use without `bank`"),
        ({"bank": {"items": 9}, "students": "a.csv"}, "`students` has no use"),
    ],
)
def test_what_cannot_work(keys, message):
    assert message in refusal(load, **keys)
