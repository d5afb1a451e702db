from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import expit

from cat_sim.data.answers import Answers
from cat_sim.data.bank import numbered
from cat_sim.data.dataset import Dataset
from cat_sim.data.pool import ItemPool
from cat_sim.models import ICDM
from cat_sim.models.icdm.signed import Factors, SignedICDM, fit_factors, scores_from_others
from tests.models.examples import DRAWS, NEW, first, fitted, log_loss

ITEMS, OLD_STUDENTS = 60, 400
SIDES = np.where(np.arange(ITEMS) % 2, 1.0, -1.0)


def log_of(contrast, intercepts=0.5):
    """Old students, and the shown and hidden answers of new ones. A taste favours odd items."""
    rng = DRAWS.generator("signed")
    ability, taste = rng.normal(size=(2, 2 * OLD_STUDENTS, 1))
    logits = ability + contrast * taste * SIDES + intercepts
    right = rng.random(logits.shape) < expit(logits)
    answers = Answers.from_table(np.tile(np.arange(ITEMS), (len(right), 1)), right)
    needs = np.eye(3, dtype=bool)[np.arange(ITEMS) % 3]
    data = Dataset(numbered(len(right)), ItemPool(numbered(ITEMS), numbered(3), needs), answers)
    new = answers.take(slice(OLD_STUDENTS, None))
    hidden = new.item % 5 == 0
    return data.take(np.arange(OLD_STUDENTS)), new.where(~hidden), new.where(hidden)


@cache
def two_tastes():
    old, shown, hidden = log_of(contrast=1.2)
    models = [ICDM(variant=name, epochs=10).fit(old, DRAWS) for name in ("default", "monotone")]
    return *models, shown, hidden


def test_signed_factors_predict_what_weights_of_one_sign_cannot():
    signed, monotone, shown, hidden = two_tastes()
    ours, theirs = (log_loss(model.predict(shown, hidden), hidden) for model in (signed, monotone))
    assert ours < theirs - 0.005


def test_a_right_answer_may_lower_a_prediction_but_never_a_mastery():
    signed, monotone, shown, hidden = two_tastes()
    after = replace(shown, correct=shown.correct | (shown.item == 1))
    assert (signed.predict(after, hidden) - signed.predict(shown, hidden)).min() < -1e-3
    assert (monotone.predict(after, hidden) - monotone.predict(shown, hidden)).min() >= -1e-6
    assert (signed.mastery(after) - signed.mastery(shown)).min() >= -1e-6


def test_data_of_one_ability_gets_no_signed_factors():
    assert not isinstance(ICDM(epochs=10).fit(log_of(contrast=0)[0], DRAWS).model, SignedICDM)


def test_without_validation_students_the_factors_are_kept():
    assert isinstance(fitted("icdm_signed").model, SignedICDM)


def test_the_factor_analysis_finds_the_number_of_factors_and_their_directions():
    factors = fit_factors(log_of(contrast=0.6)[0].answers, ITEMS, DRAWS.generator("start"))
    assert factors.loadings.shape == (ITEMS, 2)
    truth = np.column_stack([np.ones(ITEMS), SIDES]) / np.sqrt(ITEMS)
    cosines = (truth * factors.loadings).sum(axis=0) / np.linalg.norm(factors.loadings, axis=0)
    assert np.abs(cosines).min() > 0.9


def test_scores_from_others_are_the_scores_without_that_answer():
    rng, own = DRAWS.generator("factors"), first(NEW, 7).take(slice(1))
    factors = Factors(rng.uniform(0.1, 0.9, 24), rng.normal(size=(24, 3)))
    for answer, scores in enumerate(scores_from_others(factors, own)):
        rest = own.where(np.arange(7) != answer)
        loadings, shares = factors.loadings[rest.item], factors.shares[rest.item]
        precision = np.eye(3) + loadings.T * shares * (1 - shares) @ loadings
        assert np.allclose(scores, np.linalg.solve(precision, (rest.correct - shares) @ loadings))


def test_items_that_nearly_everyone_gets_right_are_not_shrunk_towards_the_others():
    old, shown, hidden = log_of(contrast=0, intercepts=np.where(SIDES > 0, 8.0, 0.0))
    few, easy = old.take(np.arange(80)), hidden.where(SIDES[hidden.item] > 0)
    default, monotone = (
        log_loss(ICDM(variant=name, epochs=10).fit(few, DRAWS).predict(shown, easy), easy)
        for name in ("default", "monotone")
    )
    assert default < 0.8 * monotone
