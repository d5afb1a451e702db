"""A fitted ICDM takes new items."""

import numpy as np
import pytest

import cat_sim
from cat_sim import ICDM, Draws
from cat_sim.data.synthetic import synthetic_bank, synthetic_dataset
from cat_sim.models.icdm.signed import Factors, SignedICDM
from cat_sim.models.icdm.tracker import FittedICDM

OLD = 20
BANK = synthetic_bank(OLD + 6, 2, Draws(2), 0.5)
DATA = synthetic_dataset(BANK, 1500, len(BANK), Draws(2))
TRAINING, PRETEST, SCORED = (
    DATA.take(np.arange(*rows)) for rows in ((500,), (500, 700), (700, 1500))
)


@pytest.fixture(scope="module", params=["monotone", "signed"])
def model(request, monotone):
    if request.param == "monotone":
        return monotone
    loadings, slopes = np.random.default_rng(0).normal(0, 0.1, (2, OLD, 2))
    factors = Factors(np.full(OLD, 0.5), loadings)
    return FittedICDM(SignedICDM(monotone.model, factors, slopes), monotone.pool)


@pytest.fixture(scope="module")
def monotone():
    old = TRAINING.on_items(DATA.pool.take(np.arange(OLD)))
    return ICDM(variant="monotone", epochs=15).fit(old)


def test_new_items_predict_nearly_as_the_true_ones_do_and_the_old_ones_as_before(model, tmp_path):
    answers = SCORED.answers
    old, new = answers.where(answers.item < OLD), answers.where(answers.item >= OLD)

    def loss(tracker):
        right = tracker.predict(old, new)
        return -np.log(np.where(new.correct, right, 1 - right)).mean()

    extended, blank = model.extended(PRETEST), model.extended(PRETEST.take(np.arange(0)))
    assert loss(extended) < loss(cat_sim.GDM().using(BANK)) + 0.015 < loss(blank)
    assert np.array_equal(extended.predict(old, old), model.predict(old, old))
    cat_sim.save_model(extended, extended.pool, tmp_path)
    assert loss(cat_sim.load_model(tmp_path).model) == loss(extended)


def test_a_right_answer_to_a_new_item_raises_every_mastery(monotone):
    extended = monotone.extended(PRETEST)
    wrong, right = extended.mastery(cat_sim.Answers(np.arange(3), [OLD, OLD], [0, 1]))
    assert (right > wrong).all()
