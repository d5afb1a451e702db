import numpy as np
import pytest

from cat_sim.data.splits import (
    Split,
    random_new_students,
    stratified_folds,
    stratified_new_students,
)
from cat_sim.data.synthetic import synthetic_dataset
from cat_sim.draws import Draws
from tests.examples import bank_of, everyone_answers

DATA = synthetic_dataset(bank_of(), 500, 20, Draws())


def test_newcomers_are_nested_and_as_many_as_asked():
    few, many = random_new_students(20_000, 0.2, Draws()), random_new_students(20_000, 0.5, Draws())
    assert many[few].all()
    assert (few.mean(), many.mean()) == pytest.approx((0.2, 0.5), abs=0.01)


def test_training_holds_no_newcomer_and_the_whole_record_of_everyone_else():
    new = random_new_students(500, 0.3, Draws())
    split = Split.draw(DATA.answers, new, 0.2, Draws())
    training = split.training(DATA)
    assert (DATA.answers.sums(split.held_out) == 4 * new).all()
    assert training.students.tolist() == DATA.students[~new].tolist()
    assert (training.answers.counts == 20).all()
    assert not (split.past & split.held_out).any()


def test_a_known_student_who_is_scored_loses_their_last_answers():
    step = DATA.answers.ranks(np.random.default_rng(0).random(10_000))
    nobody = np.zeros(500, bool)
    split = Split.draw(DATA.answers, nobody, 0.2, Draws(), past=0.5, order=step * 60.0)
    assert (split.held_out == (step >= 16)).all()
    assert (split.past == (step < 10)).all()


@pytest.mark.parametrize("order", [None, np.ones(10_000), np.tile(np.arange(20.0), 500)])
def test_without_an_order_or_on_a_fixed_form_random_answers_are_hidden(order):
    answers, nobody = everyone_answers(np.zeros((500, 20))), np.zeros(500, bool)
    split = Split.draw(answers, nobody, 0.2, Draws(), past=1.0, order=order)
    assert (split.past == ~split.held_out).all()
    assert np.bincount(answers.item, split.held_out) == pytest.approx(100, abs=30)


def test_folds_are_alike_in_size_and_score():
    fold, score = (
        stratified_folds(DATA.answers, 5, Draws()),
        DATA.answers.sums(DATA.answers.correct),
    )
    assert np.bincount(fold).tolist() == [100] * 5
    assert np.ptp(np.bincount(fold, score) / 100) <= 0.2


def test_stratified_newcomers_are_a_fair_share_of_every_score_and_nested():
    answers = synthetic_dataset(bank_of(), 2000, 10, Draws()).answers
    scores = answers.sums(answers.correct).astype(int)
    few, many = (stratified_new_students(answers, p_n, Draws()) for p_n in (0.2, 0.5))
    assert few.sum() == 400
    assert (many >= few).all()
    assert np.bincount(scores, few) == pytest.approx(0.2 * np.bincount(scores), abs=3)
    assert (few != stratified_new_students(answers, 0.2, Draws(1))).any()
