"""Selection at a cut, the rules that spread exposure, and the sequential probability ratio test."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from cat_sim.data.bank import Bank
from cat_sim.errors import InputError
from cat_sim.selection import SPRT, Progressive
from tests.examples import bank_of, draws_for, sit, view_after

BANK = bank_of(120, 1)
SLOPES, DIFFICULTIES = BANK.slopes[:, 0], -BANK.intercepts / BANK.slopes[:, 0]


def information(ability):
    right = expit(SLOPES * (ability - DIFFICULTIES))
    return SLOPES**2 * right * (1 - right)


def test_selection_at_a_cut_asks_everyone_the_best_items_there():
    best, stop = np.argsort(-information(-1.2)), {"length": 6}
    assert (sit(BANK, 20, then={"use": "max_info", "at": -1.2}, stop=stop).items == best[:6]).all()
    drawn = sit(BANK, 200, then={"use": "randomesque", "n": 3, "at": -1.2}, stop=stop).items
    assert set(drawn[:, 0]) == set(best[:3]) and set(drawn.ravel()) == set(best[:8])


def test_a_stratified_climbs_the_strata_and_matches_difficulty():
    sessions = sit(BANK, 30, then={"use": "a_stratified", "strata": 3}, stop={"length": 9})
    strata = np.digitize(SLOPES, np.sort(SLOPES)[[40, 80]])
    assert (strata[sessions.items] == np.arange(9) // 3).all()
    estimates = view_after(BANK, sessions.items[:, :3], sessions.correct[:, :3]).posterior.mean
    distances = np.where(strata == 1, np.abs(DIFFICULTIES - estimates), np.inf)
    assert (sessions.items[:, 3] == distances.argmin(axis=1)).all()


def test_b_blocking_gives_the_first_stratum_the_flattest_item_of_each_block():
    rule = {"use": "a_stratified", "strata": 3, "b_blocking": True}
    blocks = np.argsort(DIFFICULTIES).reshape(40, 3)
    flattest = blocks[np.arange(40), SLOPES[blocks].argmin(axis=1)]
    assert set(sit(BANK, 1, then=rule, stop={"length": 120}).items[0, :40]) == set(flattest)


@pytest.mark.parametrize(("acceleration", "weight"), [(0, 2 / 4), (1, 3 / 10), (2, 5 / 30)])
def test_progressive_weighs_information_against_chance(acceleration, weight):
    view = replace(view_after(BANK, [[0, 1]] * 4000, [[1, 0]] * 4000), length=5)
    scores = Progressive(acceleration=acceleration).scores(view, draws_for(4000))[:, 2:]
    gains = information(view.posterior.mean[0, 0])[2:] * view.posterior.covariance[0, 0, 0]
    assert scores.min(axis=0) == pytest.approx(weight * gains, abs=0.004 * gains.max())
    highest = weight * gains + (1 - weight) * gains.max()
    assert scores.max(axis=0) == pytest.approx(highest, abs=0.004 * gains.max())


@pytest.mark.parametrize(("ability", "passing"), [(0.25, 0.05), (0.75, 1 - 0.15)])
def test_the_sprt_errs_as_often_as_it_may_at_the_edges_of_its_indifference_region(ability, passing):
    # Each answer says little, so that the ratio overshoots a bound by little.
    slopes = np.linspace(0.6, 0.8, 1500)
    bank, students = Bank.of(slopes, -0.5 * slopes), 2000
    stop = SPRT(cut=0.5, delta=0.25, alpha=0.05, beta=0.15)
    scores = np.random.default_rng(1).random((students, 1500)) < expit(slopes * (ability - 0.5))
    view = view_after(bank, np.empty((students, 0)), np.empty((students, 0)))
    decisions, items = [], np.broadcast_to(np.arange(1500), scores.shape)
    for step in range(1, 1501):
        view = replace(
            view,
            items=items[: len(scores), :step],
            correct=scores[:, :step].view(np.int8),
            step=step,
        )
        done = stop.done(view)
        decisions += stop.passed(view)[done].tolist() if done.any() else []
        if not len(scores := scores[~done]):
            break
    assert len(decisions) == students
    assert np.mean(decisions) == pytest.approx(
        passing, abs=3 * np.sqrt(passing * (1 - passing) / students)
    )


def test_the_sprt_counts_partial_credit_and_decides_a_test_that_is_cut_short():
    bank = Bank.of(np.ones(3), [[0.5, -0.5]] * 3, item_models="gpcm")
    # A point above the middle adds 2 delta to the log ratio. The bounds are 2.20 and -2.94.
    view = view_after(bank, [[0, 1, 2]] * 4, [[2, 2, 2], [2, 2, 1], [1, 1, 1], [0, 1, 1]])
    stop = SPRT(cut=0, delta=0.45, alpha=0.105, beta=0.047)
    assert stop.done(view).tolist() == [True, False, False, False]
    assert stop.passed(view).tolist() == [True, True, True, False]
    assert not stop.model_copy(update={"min_length": 4}).done(view).any()


def test_the_sprt_needs_one_ability():
    with pytest.raises(InputError, match="the bank has 3 concepts"):
        sit(bank_of(), then="d_rule", stop={"use": "sprt", "cut": 0})
