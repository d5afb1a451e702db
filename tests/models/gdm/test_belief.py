from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.synthetic import synthetic_dataset
from cat_sim.draws import Draws
from cat_sim.errors import InputError, Note
from cat_sim.models.gdm import GDM, FittedGDM
from cat_sim.models.gdm.scoring.modes import ModeFinder
from tests.examples import bank_of, everyone_answers

ESTIMATORS = ["map", "eap", "ml", "warm"]


def ragged_answers(bank, students=70, most=25):
    answers = synthetic_dataset(bank, students, most, Draws()).answers
    return answers.where(answers.ranks(answers.item) < answers.student % (most + 1))


@pytest.mark.parametrize("concepts, most", [(1, 25), (8, 25), (40, 25), (33, 60)])
def test_the_belief_is_the_mode_and_its_curvature(concepts, most):
    bank = bank_of(90, concepts, 0.4)
    answers, precision = ragged_answers(bank, most=most), np.linalg.inv(bank.correlation)
    belief, weights = FittedGDM(bank).belief(answers), np.empty(len(answers.item))
    for student, mean in enumerate(belief.mean):
        own = answers.student == student
        slopes = bank.slopes[answers.item[own]]
        chance = expit(slopes @ mean + bank.intercepts[answers.item[own]])
        weights[own] = chance * (1 - chance)
        assert (answers.correct[own] - chance) @ slopes == pytest.approx(precision @ mean, abs=1e-8)
        covariance = np.linalg.inv(precision + slopes.T * weights[own] @ slopes)
        np.testing.assert_allclose(belief.covariance[student], covariance, atol=1e-9)
    weighted = ModeFinder(bank, bank.covariance).covariances(answers, weights)
    np.testing.assert_allclose(weighted, belief.covariance, atol=1e-9)


def test_a_belief_is_the_same_to_the_bit_in_any_batch():
    bank = bank_of(60, 5, 0.3)
    answers, tracker = ragged_answers(bank), FittedGDM(bank)
    together = tracker.belief(answers)
    for rows in (np.array([44]), np.arange(69, 0, -3)):
        apart = tracker.belief(answers.take(rows))
        assert np.array_equal(apart.mean, together.mean[rows])
        assert np.array_equal(apart.covariance, together.covariance[rows])


def test_the_posterior_prediction_is_near_the_integral():
    bank, tracker = bank_of(), FittedGDM(bank_of())
    answers, wanted = everyone_answers([[1, 1, 0, 1]]), everyone_answers(np.zeros((1, 40)))
    belief = tracker.belief(answers)
    abilities = np.random.default_rng(0).multivariate_normal(
        belief.mean[0], belief.covariance[0], 50_000
    )
    integral = bank.chance(abilities).mean(axis=0)
    assert tracker.predict(answers, wanted) == pytest.approx(integral, abs=0.012)
    plug_in = replace(tracker, prediction="plug_in").predict(answers, wanted)
    assert plug_in == pytest.approx(bank.chance(belief.mean)[0])
    assert abs(plug_in - integral).max() > 0.04


def test_warms_estimate_from_one_wrong_answer_lies_just_below_the_item():
    belief = FittedGDM(Bank.of([2.0], [-6.0]), "warm").belief(everyone_answers([[0]]))
    assert belief.mean.item() == pytest.approx(3 - np.log(3) / 2)


@pytest.mark.parametrize("estimator", ["map", "eap", "ml"])
def test_a_wrong_answer_never_raises_the_estimate(estimator):
    bank = Bank.of(np.linspace(0.8, 2, 5), -np.linspace(0.8, 2, 5) * np.linspace(2.0, 3.1, 5))
    so_far = np.where(np.tri(6, 5, -1, bool), np.arange(5), -1)
    belief = FittedGDM(bank, estimator).belief(Answers.from_table(so_far, np.zeros((6, 5), int)))
    assert (np.diff(belief.mean[:, 0]) <= 1e-9).all()
    assert belief.mean[-1, 0] < belief.mean[0, 0]


def test_extreme_slopes_give_a_finite_estimate_and_a_warning():
    with pytest.warns(Note, match="extreme slopes"):
        tracker = GDM().using(Bank.of([[-2.9, 3.5], [-6.2, 7.4]], [0, 0]))
    belief = tracker.belief(everyone_answers([[0, 1]]))
    assert (abs(belief.mean) < 1).all()
    assert ((belief.error > 0) & (belief.error < 1)).all()


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_history_of_2000_answers_does_not_underflow(estimator):
    data = synthetic_dataset(bank := bank_of(2000, 1), 5, 2000, Draws())
    belief = FittedGDM(bank, estimator).belief(data.answers)
    assert (abs(belief.mean - data.abilities) < 4 * belief.error).all()
    assert (belief.error < 0.1).all()


def test_an_estimator_that_does_not_exist_is_refused():
    with pytest.raises(InputError, match="'ml' works with at most 1 of these 3"):
        FittedGDM(bank_of(), "ml")
