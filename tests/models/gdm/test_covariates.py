from dataclasses import replace

import numpy as np
import pytest

from cat_sim.data.attributes import Attributes
from cat_sim.data.dataset import Dataset
from cat_sim.draws import Draws
from cat_sim.errors import InputError, collect_notes
from cat_sim.models import GDM, load_model, save_model
from cat_sim.models.gdm import FittedGDM
from cat_sim.models.saved import SavedTracker
from tests.models.gdm.made_up import answers_to, true_bank

STUDENTS = 3000
BANK = replace(true_bank("graded", 15), mean=0.3, sd=1.2)


def table_of(**columns):
    values = np.column_stack([np.asarray(one).astype(str) for one in columns.values()])
    return Attributes(np.array([*columns], object), values.astype(object))


@pytest.fixture(scope="module")
def school():
    """A number, a rating and a class explain 20%, 10% and 20% of the variance of ability."""
    rng = np.random.default_rng(1)
    number, rating, room, noise = (
        rng.normal(size=STUDENTS),
        *rng.integers(1, [[6], [101], [201]], (3, STUDENTS)),
    )
    effects = rng.normal(size=101)
    effects = (effects - effects[room].mean()) / effects[room].std()
    expected = 0.2**0.5 * (number + effects[room]) + 0.05**0.5 * (rating - 3)
    abilities = BANK.mean + BANK.sd * (expected + 0.5**0.5 * rng.normal(size=STUDENTS))
    data = answers_to(BANK, STUDENTS, abilities=abilities[:, None])
    known = table_of(
        number=500 + 90 * number, rating=rating, room=room, noise=noise, name=data.students + "x"
    )
    return replace(data, covariates=known), BANK.mean + BANK.sd * expected


@pytest.fixture(scope="module")
def informed(school):
    return GDM(covariates=["number", "rating", "room"]).using(BANK, school[0].take(np.arange(2000)))


def test_the_prior_is_near_the_truth_and_as_wide_as_its_errors(school, informed):
    data, expected = school
    tested = np.arange(2000, STUDENTS)
    prior = informed.prior(len(tested), data.covariates.take(tested))
    assert np.sqrt(np.mean((prior.mean[:, 0] - expected[tested]) ** 2)) < 0.25 * BANK.sd
    errors = (prior.mean - data.abilities[tested]) / prior.error
    assert abs(errors.mean()) < 0.08 and errors.std() == pytest.approx(1, abs=0.06)
    found = informed.regression.summary()
    assert [one["read_as"] for one in found.values()] == ["number", "number", "category"]
    assert [one["share"] for one in found.values()] == pytest.approx([0.2, 0.1, 0.17], abs=0.03)


def test_a_covariate_that_r_renamed_still_sets_the_prior(school):
    data = school[0].take(np.arange(300))
    known = table_of(**{"last.mark": data.covariates.values[:, 0]})
    data = replace(data, covariates=known)
    as_typed, as_renamed = (
        GDM(covariates=name).using(BANK, data).prior(300, known).mean
        for name in ("last mark", "last.mark")
    )
    assert as_typed.std() > 0.2 and np.array_equal(as_typed, as_renamed)


def test_noise_with_many_values_moves_no_prior_far_and_names_are_noted(school):
    data = school[0]
    with collect_notes() as notes:
        prior = GDM(covariates=["noise", "name"]).using(BANK, data).prior(STUDENTS, data.covariates)
    assert prior.mean.std() < 0.05 * BANK.sd
    assert len(notes) == 1 and "'name' is of no use" in notes[0]


def test_a_missing_or_unseen_value_falls_back_on_the_population(informed):
    known = table_of(
        number=["", "600", "600", "600"], rating=["", "4", "4", "4"], room=[999, "", 999, "7.0"]
    )
    prior, population = informed.prior(4, known), FittedGDM(BANK).prior(1)
    assert prior.mean[0] == pytest.approx(population.mean[0])
    assert prior.error[0] == pytest.approx(population.error[0])
    assert prior.mean[1] == prior.mean[2] > BANK.mean
    assert prior.error[0] > prior.error[1] == prior.error[2] > prior.error[3]


@pytest.mark.parametrize("estimator", ["map", "eap"])
def test_a_students_result_does_not_depend_on_who_else_is_in_the_batch(school, informed, estimator):
    data, model = school[0].take(np.arange(9)), replace(informed, estimator=estimator)
    data.covariates.values[[1, 4, 5], 2] = data.covariates.values[[4, 7], 0] = ""
    early = data.answers.item < 6
    order = np.array([7, 4, 4, 0, 5])
    posterior = model.posterior(data.answers.where(early), data.covariates).take(order)
    posterior = model.update(posterior, data.answers.where(~early).take(order))
    for row, student in enumerate(order):
        alone = model.posterior(data.answers.take([student]), data.covariates.take([student]))
        assert posterior.mean[row] == pytest.approx(alone.mean[0])
        assert posterior.error[row] == pytest.approx(alone.error[0])
    assert posterior.answers.correct.tolist() == data.answers.take(order).correct.tolist()


def test_covariates_that_only_steer_leave_the_same_answers_the_same_score(school, informed):
    answers = school[0].answers.take([0, 0])
    known = table_of(number=[300, 700], rating=[1, 5], room=[1, ""])
    steering = GDM(covariates_in_score=False).adapted(informed)
    posterior = steering.posterior(answers, known)
    assert posterior.mean[1] > posterior.mean[0] + 0.3
    assert (informed.reported(posterior).mean == posterior.mean).all()
    assert (steering.reported(posterior).mean == FittedGDM(BANK).posterior(answers).mean).all()


def test_a_covariate_may_tell_of_one_concept_only(tmp_path):
    bank = true_bank("2pl", 30, 2)
    data = answers_to(bank, 2500)
    own = data.abilities[:, 0] - 0.5 * data.abilities[:, 1]
    hint = own + np.random.default_rng(2).normal(0, 1, len(own))
    model = GDM(covariates=["hint"]).using(bank, replace(data, covariates=table_of(hint=hint)))
    prior = model.prior(2, table_of(hint=[0, 1]))
    assert prior.mean[1] - prior.mean[0] == pytest.approx([0.75 / 1.75, 0], abs=0.05)
    assert prior.covariance[0] == pytest.approx(bank.covariance - [[0.32, 0], [0, 0]], abs=0.06)

    save_model(model, bank.pool, tmp_path)
    swapped = replace(bank.pool, concepts=bank.concepts[::-1], needs=bank.pool.needs[:, ::-1])
    matched = SavedTracker(path=tmp_path).fit(Dataset.unanswered(swapped), Draws())
    assert matched.prior(2, table_of(hint=[0, 1])).mean == pytest.approx(prior.mean[:, ::-1])


def test_a_saved_model_keeps_its_regression(school, informed, tmp_path):
    save_model(informed, BANK.pool, tmp_path)
    known = school[0].covariates.take(np.arange(20))
    before, after = (one.prior(20, known) for one in (informed, load_model(tmp_path).model))
    assert (before.mean == after.mean).all() and (before.covariance == after.covariance).all()


def test_covariates_need_a_table_and_students_to_learn_from(school):
    with pytest.raises(InputError, match="students who are not tested"):
        GDM(covariates=["room"]).using(BANK)
    with pytest.raises(InputError, match="Did you mean 'room'"):
        GDM(covariates=["rom"], item_model="graded").fit(school[0])
    with pytest.raises(InputError, match="as `students`"):
        GDM(covariates=["room"]).fit(replace(school[0], covariates=None))
