"""What every built-in model promises."""

import logging
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from cat_sim.data.answers import Answers
from cat_sim.data.dataset import Dataset
from cat_sim.data.pool import ItemPool
from cat_sim.draws import Draws
from cat_sim.errors import InputError, Note
from cat_sim.models import ICDM, MIRT, KaNCD
from cat_sim.models.baselines.networks import MIRTNetwork
from tests.models.examples import DRAWS, MODELS, NEW, OLD, every_item, first, fitted, log_loss

OWN = [name for name in MODELS if name != "gdm"]
SHOWN = first(NEW, 9)


def diagnose(model, answers, items=24):
    chances = model.predict(answers, every_item(len(answers), items))
    return np.hstack([model.mastery(answers), chances.reshape(len(answers), items)])


@pytest.mark.parametrize("name", OWN)
def test_a_diagnosis_ignores_the_order_of_answers(name):
    order = np.lexsort((DRAWS.generator("order").random(len(SHOWN.item)), SHOWN.student))
    shuffled = Answers(SHOWN.starts, SHOWN.item[order], SHOWN.correct[order])
    expected = diagnose(fitted(name), SHOWN)
    assert np.allclose(diagnose(fitted(name), shuffled), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", OWN)
def test_a_diagnosis_ignores_who_else_is_in_the_batch(name):
    together = diagnose(fitted(name), SHOWN)
    for rows in (np.array([7]), np.array([299, 3, 3, 50, 8])):
        assert np.array_equal(diagnose(fitted(name), SHOWN.take(rows)), together[rows])


@pytest.mark.parametrize("name", OWN)
def test_a_new_student_with_0_1_and_5_answers_is_diagnosed(name):
    model = pickle.loads(pickle.dumps(fitted(name)))
    answers = Answers.stack([first(NEW.take(np.arange(2)), count) for count in (0, 1, 5)])
    diagnoses = diagnose(model, answers)
    assert diagnoses.shape == (6, 4 + 24)
    assert ((diagnoses >= 0) & (diagnoses <= 1)).all()
    assert np.array_equal(diagnoses[0], diagnoses[1])
    assert model.mastery(Answers.none(0)).shape == (0, 4)
    assert model.predict(Answers.none(2), Answers.none(2)).shape == (0,)


@pytest.mark.parametrize("name", ["icdm", "mirt", "dina", "ncdm"])
def test_log_loss_falls_as_answers_come(name):
    hidden = NEW.where(NEW.item % 4 == 0)
    visible = NEW.where(NEW.item % 4 != 0)
    few, many = (log_loss(fitted(name).predict(first(visible, k), hidden), hidden) for k in (1, 18))
    assert many < few - 0.002


@pytest.mark.parametrize("name", OWN)
@pytest.mark.parametrize("counts", [[0], [1], [0, 2, 1]])
def test_tiny_data_with_unseen_items_and_an_unused_concept_fits(name, counts):
    needs = np.array([[1, 0, 0], [1, 0, 0], [0, 1, 0]], bool)
    labels = np.array(["a", "b", "c"], object)
    item = np.concatenate([np.arange(count) for count in counts])
    answers = Answers.from_counts(np.array(counts), item, np.ones(len(item), int))
    data = Dataset(labels[: len(counts)], ItemPool(labels, labels, needs), answers)
    model = MODELS[name].fit(data, DRAWS)
    diagnoses = diagnose(model, Answers.stack([every_item(1, 3), Answers.none(1)]), items=3)
    assert ((diagnoses >= 0) & (diagnoses <= 1)).all()


@pytest.mark.parametrize("name", ["icdm", "paper_glif", "mirt", "ncdm"])
def test_a_fit_repeats_exactly_whatever_torch_was_told(name):
    expected, threads = diagnose(fitted(name), SHOWN), torch.get_num_threads()
    torch.manual_seed(123)
    torch.set_num_threads(threads + 2)
    try:
        assert np.array_equal(diagnose(MODELS[name].fit(OLD, DRAWS), SHOWN), expected)
        assert torch.get_num_threads() == threads + 2
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize("name", OWN)
def test_scores_above_1_are_refused_with_the_cure(name):
    graded = replace(OLD, pool=replace(OLD.pool, categories=np.full(24, 3)))
    with pytest.raises(InputError, match="pass_mark"):
        MODELS[name].fit(graded, DRAWS)


def test_other_draws_give_another_fit():
    other = MODELS["icdm"].fit(OLD, Draws(6))
    assert not np.array_equal(other.mastery(SHOWN), fitted("icdm").mastery(SHOWN))


def test_item_mean_is_the_share_right():
    share = [OLD.answers.correct[OLD.answers.item == item].mean() for item in range(24)]
    assert np.allclose(fitted("item_mean").predict(SHOWN, every_item(1)), share, atol=0.01)
    assert np.allclose(fitted("item_mean").mastery(NEW)[:, 0], NEW.table()[1].mean(axis=1))


def test_the_closest_student_lends_their_row_and_the_mean_is_the_same_for_all():
    options = MIRT(epochs=2, dimensions=2, newcomers="closest")
    known = options.fit_known(OLD, DRAWS).mastery(OLD.answers)
    assert np.allclose(options.fit(OLD, DRAWS).mastery(OLD.answers), known)
    assert np.ptp(known, axis=0).min() > 0.05
    assert np.ptp(fitted("kancd_mean").mastery(SHOWN), axis=0).max() == 0


@pytest.mark.parametrize(
    "options", [MODELS["paper_glif"], KaNCD(hidden=(16, 8), epochs=3, learning_rate=0.01)]
)
def test_a_fit_for_known_students_tells_them_apart(options):
    mastery = options.fit_known(OLD, DRAWS).mastery(OLD.answers)
    assert np.corrcoef(mastery.mean(axis=1), OLD.abilities.mean(axis=1))[0, 1] > 0.5


def test_training_reports_progress_and_stops_early(caplog):
    with caplog.at_level(logging.INFO, "cat_sim.progress"):
        MIRT(epochs=500, patience=1, dimensions=2).fit(OLD, DRAWS)
    assert caplog.messages[:2] == ["mirt: epoch 1", "mirt: epoch 2"]
    assert len(caplog.messages) < 50


def test_training_keeps_the_best_epoch(caplog):
    with caplog.at_level(logging.INFO, "cat_sim.progress"):
        stopped = MIRT(epochs=500, patience=2, dimensions=2).fit(OLD, DRAWS)
    best = MIRT(epochs=len(caplog.messages) - 2, dimensions=2).fit(OLD, DRAWS)
    assert np.array_equal(stopped.mastery(SHOWN), best.mastery(SHOWN))


def test_without_a_gpu_cuda_is_refused_at_once_and_auto_trains(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValidationError, match="device: cpu"):
        ICDM(device="cuda")
    auto, cpu = (ICDM(device=name, epochs=1).fit(OLD, DRAWS) for name in ("auto", "cpu"))
    assert np.array_equal(auto.mastery(SHOWN), cpu.mastery(SHOWN))


def test_training_that_diverges_names_the_cure(monkeypatch):
    monkeypatch.setattr(MIRTNetwork, "penalty", lambda network: network.general * np.inf)
    with pytest.raises(InputError, match="Lower `learning_rate`"):
        MIRT().fit(OLD, DRAWS)


def test_an_item_that_everyone_got_right_has_a_shrunken_fit_and_a_note():
    correct = np.where(OLD.answers.item == 0, 1, OLD.answers.correct)
    data = replace(OLD, answers=replace(OLD.answers, correct=correct))
    with pytest.warns(Note, match=f"always right.*{OLD.pool.items[0]}"):
        model = MODELS["icdm"].fit(data, DRAWS)
    chance = model.predict(Answers.none(1), every_item(1))[0]
    assert 0.9 < chance < 0.999
