from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cat_sim.data.answers import Answers
from cat_sim.data.public_datasets import load_dataset
from cat_sim.data.synthetic import synthetic_bank, synthetic_dataset
from cat_sim.models import GDM, ICDM
from cat_sim.models.icdm.monotone_network import MonotoneNetwork
from cat_sim.models.icdm.tracker import FittedICDM
from tests.models.examples import BANK, DRAWS, NEW, OLD, every_item, first, fitted, log_loss


def scrambled(seed, depth=3):
    """A network with arbitrary weights: what holds for it holds by construction."""
    network = MonotoneNetwork(OLD, np.zeros(240, bool), ICDM(depth=depth, device="cpu"), DRAWS)
    generator = np.random.default_rng(seed)
    for parameter in network.parameters():
        parameter.data += torch.tensor(generator.normal(0, 0.5, parameter.shape)).float()
    return network


def served(network):
    return FittedICDM(network.freeze(), OLD.pool)


@given(seed=st.integers(0, 2**32), count=st.integers(1, 24))
def test_turning_a_wrong_answer_right_never_lowers_a_mastery(seed, count):
    model, before = served(scrambled(seed)), first(NEW, count)
    wrong_first = np.random.default_rng(seed).random(len(before.item)) + before.correct
    after = replace(before, correct=before.correct | (before.ranks(wrong_first) == 0))
    rise = model.mastery(after) - model.mastery(before)
    assert rise.min() >= -1e-6
    assert rise.max() > 1e-3


@pytest.mark.parametrize("depth", [0, 1, 4])
def test_the_tables_equal_the_torch_model(depth):
    network = scrambled(depth, depth)
    shown = DRAWS.generator("shown").random(len(NEW.item)) < 0.4
    expected = network.logits(NEW, shown, network.aside).sigmoid().detach().numpy()
    found = served(network).predict(NEW.where(shown), NEW.where(~shown))
    assert np.allclose(found, expected[~shown], atol=1e-5)


def test_an_answer_does_not_inform_its_own_prediction_in_training():
    network, absent = scrambled(1), np.arange(240) < 10
    batch = OLD.answers.take(np.arange(10))
    everything, flip = np.ones(len(batch.item), bool), batch.starts[:-1]
    correct = OLD.answers.correct.copy()
    correct[flip] ^= 1
    changed = replace(OLD, answers=replace(OLD.answers, correct=correct))
    other = MonotoneNetwork(changed, network.aside, ICDM(device="cpu"), DRAWS)
    other.load_state_dict(network.state_dict())
    before = network.logits(batch, everything, absent)
    after = other.logits(changed.answers.take(np.arange(10)), everything, absent)
    assert torch.allclose(before[flip], after[flip], atol=1e-4)
    assert not torch.allclose(before, after, atol=1e-2)


def test_mastery_is_the_expected_share_right_on_the_concepts_items():
    shown, needs = first(NEW, 8), OLD.pool.needs
    model = fitted("icdm_signed")
    chances = (
        replace(model, model=model.model.monotone).predict(shown, every_item(300)).reshape(300, 24)
    )
    assert np.allclose(model.mastery(shown), chances @ needs / needs.sum(0), atol=1e-6)


def test_a_cut_on_mastery_means_what_it_says():
    """Students in a band of mastery really get that share of the concept's items right."""
    fresh = synthetic_dataset(BANK, 3000, 12, DRAWS.aside("fresh"))
    needs = OLD.pool.needs
    true_share = BANK.chance(fresh.abilities) @ needs / needs.sum(0)
    mastery = fitted("icdm").mastery(fresh.answers)
    for low in (0.2, 0.4, 0.6):
        band = (low <= mastery) & (mastery < low + 0.2)
        assert abs(true_share[band].mean() - mastery[band].mean()) < 0.05
    assert ((mastery < 0.4) | (mastery > 0.6)).mean() > 0.4


def test_without_answers_the_diagnosis_is_the_populations():
    prior = fitted("icdm").mastery(Answers.none(1))[0]
    needs = OLD.pool.needs
    assert np.allclose(prior, NEW.table()[1].mean(0) @ needs / needs.sum(0), atol=0.05)


def test_it_holds_up_on_items_that_a_strategy_picked():
    """Everyone gets about half of a tailored test right, which fools a share of right answers."""
    bank = synthetic_bank(60, 2, DRAWS, correlation=0.7)
    model = ICDM().fit(synthetic_dataset(bank, 800, 30, DRAWS), DRAWS)
    truth = GDM().using(bank)
    new = synthetic_dataset(bank, 1000, 60, DRAWS.aside("new")).answers
    hidden, correct = new.where(new.item >= 45), new.table()[1]
    asked = np.empty((1000, 0), int)
    for _ in range(11):
        shown = Answers.from_table(asked, np.take_along_axis(correct, asked, axis=1))
        gap = np.abs(bank.chance(truth.belief(shown).mean)[:, :45] - 0.5)
        np.put_along_axis(gap, asked, np.inf, axis=1)
        asked = np.column_stack([asked, gap.argmin(axis=1)])
    best, own, blind = (
        log_loss(diagnoser.predict(answers, hidden), hidden)
        for diagnoser, answers in ((truth, shown), (model, shown), (model, Answers.none(1000)))
    )
    assert own < best + 0.01 < blind - 0.03


def test_a_cut_on_mastery_holds_for_real_students(shared):
    """A band of mastery gets that share of its concept's hidden items right."""
    data = load_dataset("timss2011")
    model = ICDM().fit(data.take(np.arange(0, 4668, 2)), DRAWS)
    new = data.answers.take(np.arange(1, 4668, 2))
    hide = DRAWS.of("hide", new.student).at(new.item) < 0.3
    hidden = new.where(hide)
    answer, concept = np.nonzero(data.pool.needs[hidden.item])
    mastery = model.mastery(new.where(~hide))[hidden.student[answer], concept]
    for low in (0.0, 0.2, 0.4, 0.6, 0.8):
        band = (low <= mastery) & (mastery < low + 0.2)
        assert abs(hidden.correct[answer[band]].mean() - mastery[band].mean()) < 0.04
