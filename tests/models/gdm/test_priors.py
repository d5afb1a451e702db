from dataclasses import replace

import numpy as np
import pytest

import cat_sim
from cat_sim.data.bank import Bank
from cat_sim.data.synthetic import synthetic_dataset
from cat_sim.draws import Draws
from cat_sim.errors import collect_notes
from cat_sim.models import GDM
from cat_sim.models.gdm.calibration.marginal import Objective
from cat_sim.models.gdm.calibration.priors import INTERCEPT
from cat_sim.models.gdm.model import calibrate
from tests.data.tutored import tutored_log
from tests.examples import bank_of
from tests.models.gdm.made_up import answers_to, true_bank
from tests.models.gdm.test_linked_forms import chain


@pytest.fixture(autouse=True)
def quiet():
    with collect_notes():
        yield


@pytest.mark.parametrize("learned", [None, False])
def test_an_adaptive_tests_intervals_cover_only_under_learned_priors(learned):
    rng = np.random.default_rng(0)
    truth = Bank.of(rng.lognormal(0, 0.3, 300), rng.normal(size=300))
    model = GDM(learned_priors=learned).fit(synthetic_dataset(truth, 700, 30, Draws(7)))
    release = cat_sim.prepare_release(model, cat_sim.Strategy(then="d_rule", stop={"length": 20}))
    students = cat_sim.SyntheticStudents(truth, 1500, Draws(8))
    posterior = model.posterior(cat_sim.administer(release, students).answers())
    covered = np.mean(abs(posterior.mean - students.abilities) < 1.96 * posterior.error)
    assert 0.93 < covered < 0.975 if learned is None else covered < 0.9


@pytest.mark.parametrize("slope", [0.7, 1.6])
def test_the_scale_does_not_shrink_where_items_outnumber_students(slope):
    rng = np.random.default_rng(1)
    truth = Bank.of(slope * rng.lognormal(0, 0.3, 400), rng.normal(size=400))
    data = synthetic_dataset(truth, 100, 300, Draws())
    estimates = GDM().fit(data).posterior(data.answers).mean[:, 0]
    standardised = data.abilities[:, 0] / data.abilities.std()
    assert np.polyfit(estimates, standardised, 1)[0] == pytest.approx(1, abs=0.05)


def test_the_priors_of_a_sparse_log_are_near_the_truth_and_predict_better():
    truth = bank_of(600, 2, 0.6)
    truth = replace(truth, slopes=0.6 * truth.slopes, intercepts=0.7 * truth.intercepts + 1)
    data, new = (synthetic_dataset(truth, 200, 30, Draws(seed)) for seed in (1, 2))
    seen, hidden = (new.answers.where(new.answers.item % 2 == half) for half in (0, 1))

    def log_loss(model):
        chances = model.predict(seen, hidden)
        return -np.log(np.where(hidden.correct, chances, 1 - chances)).mean()

    estimate, best = GDM().estimate(data, GDM().specify(data)), log_loss(GDM().using(truth))
    bank, needs = estimate.bank, truth.pool.needs
    # At ten answers an item, the curve to expect is a good deal flatter than the true one.
    assert 0.75 < bank.slopes[needs].mean() / truth.slopes[needs].mean() < 1
    assert bank.intercepts.mean() == pytest.approx(1, abs=0.15)
    assert 0.75 < estimate.prior.sds[INTERCEPT] / truth.intercepts.std() < 1.1
    fixed = GDM(learned_priors=False).fit(data)
    assert log_loss(GDM().using(bank)) - best < 0.5 * (log_loss(fixed) - best)


@pytest.mark.parametrize(
    "options, learned",
    [
        ({"slope_prior": 1.0, "intercept_prior": 3.0}, True),  # As a run folder writes them out.
        ({"intercept_prior": 2}, False),
        ({"slope_prior": 10}, False),
        ({"slope_prior": 10, "learned_priors": True}, True),
    ],
)
def test_a_prior_that_the_user_chose_stays_fixed(options, learned):
    model = GDM(**options)
    slope = calibrate(answers_to(true_bank("2pl", 6), 50), model).summary["priors"]["slope"]
    assert slope["learned"] == learned != (slope["sd"] == model.slope_prior)


@pytest.mark.parametrize("item_model", ["rasch", "2pl"])
def test_a_small_adaptive_log_keeps_its_scale(item_model):
    data = cat_sim.read_dataset(tutored_log(0.3, 500).drop(columns="order_id"))
    bank = GDM(item_model=item_model).fit(data).bank
    assert 0.75 < bank.slopes.mean() * bank.sd < 1.25 and 0.8 < bank.intercepts.std() < 1.5


def test_the_steps_of_an_item_share_one_intercept():
    rng = np.random.default_rng(2)
    steps = rng.normal(0, 0.8, (60, 1)) + np.array([2, 0.5, -2.5])
    data = answers_to(Bank.of(np.full(60, 1.5), steps, item_models="graded"), 100, share=0.4)
    found = calibrate(data, GDM(item_model="graded"))
    assert found.summary["priors"]["intercept"]["sd"] == pytest.approx(0.8, abs=0.2)
    gaps = -np.diff(found.model.bank.steps)
    assert gaps.mean(axis=0) == pytest.approx([1.5, 3], rel=0.12) and gaps.std(axis=0).max() < 0.2


def test_a_new_item_starts_from_the_prior_of_the_anchors_even_of_unasked_ones():
    rng = np.random.default_rng(3)
    truth = Bank.of(
        rng.normal(2, 0.2, 81), rng.normal(-1, 0.5, 81), lower=rng.normal(0.33, 0.02, 81)
    )
    data = answers_to(truth, 200)
    data = data.where(data.answers.item < 10)
    bank = GDM().fit(data, anchor=truth.take(np.arange(80))).bank
    assert (bank.slopes[80, 0], bank.intercepts[80]) == pytest.approx((2, -1), abs=0.15)
    assert bank.lower[80] == pytest.approx(0.33, abs=0.02)


def test_new_items_beside_3pl_anchors_keep_their_slopes():
    rng = np.random.default_rng(1)
    truth = Bank.of(rng.normal(1.2, 0.3, 30), rng.normal(0, 0.7, 30), lower=0.2)
    bank = GDM().fit(answers_to(truth, 1500), anchor=truth.take(np.arange(12))).bank
    assert abs((bank.slopes - truth.slopes)[12:].mean()) < 0.1
    assert bank.lower == pytest.approx(truth.lower, abs=0.05)


@pytest.mark.parametrize("item_model", ["rasch", "2pl", "3pl", "graded", "gpcm"])
def test_new_items_follow_the_model_of_their_anchors_unless_one_is_named(item_model):
    truth = true_bank(item_model)
    data, anchor = answers_to(truth, 30), truth.take(np.arange(6))
    assert GDM().specify(data, anchor).item_model == item_model
    assert GDM(item_model="gpcm").specify(data, anchor).item_model == "gpcm"


def test_beside_mixed_anchors_each_new_item_follows_those_of_its_sort():
    truth = true_bank("graded")
    truth = replace(truth, lower=0.2 * (truth.pool.top_scores == 1))
    bank = GDM().fit(answers_to(truth, 60), anchor=truth.take(np.arange(6))).bank
    assert (bank.item_models == truth.item_models).all()
    assert ((bank.lower > 0) == (truth.lower > 0)).all()


def test_the_objectives_gradient_is_its_slope_with_groups_and_learned_priors():
    data, _ = chain(true_bank("graded", 50, 2), [(80, -0.6, 0.7), (80, 0.6, 1.2)])
    model = GDM(item_model="graded")
    estimate = model.estimate(data, model.specify(data))
    assert (
        len(estimate.groups) == 2
        and estimate.prior.ability_penalty.all()
        and estimate.prior.adaptivity
    )
    objective, rng = Objective(estimate, data.answers), np.random.default_rng(0)
    at = objective.initial + 0.05 * rng.normal(size=len(objective.initial))
    for nudge in [*np.eye(len(at))[-7:], rng.normal(size=len(at))]:
        rise = objective(at + 1e-5 * nudge)[0] - objective(at - 1e-5 * nudge)[0]
        assert rise / 2e-5 == pytest.approx(objective(at)[1] @ nudge, abs=1e-4)
