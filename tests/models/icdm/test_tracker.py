from dataclasses import replace

import numpy as np
import pytest

import cat_sim
from cat_sim.data.answers import Answers
from cat_sim.data.synthetic import synthetic_dataset
from cat_sim.models.saved import SavedTracker
from tests.models.examples import BANK, DRAWS, NEW, OLD, every_item, first, fitted
from tests.studies.platform.examples import SMALL

SHOWN = first(NEW.take(np.arange(20)), 6)
QUICK = {"use": "icdm", "epochs": 6}
AFTER_INITIALD = {"first": {"use": "initiald", "k": 2}, "then": "expected_change"}
DATA = {"synthetic": {"students": 400, "items": 16, "concepts": 2, "answers": 16}}


@pytest.mark.parametrize("name", ["icdm", "icdm_signed"])
def test_updating_answer_by_answer_gives_the_diagnosis_of_all_answers(name):
    tracker, (items, scores) = fitted(name), SHOWN.table()
    posterior = tracker.prior(20)
    for step in (slice(1), slice(1, 1), slice(1, 2), slice(2, 6)):
        posterior = tracker.update(posterior, Answers.from_table(items[:, step], scores[:, step]))
    assert np.allclose(posterior.mean, tracker.mastery(SHOWN), atol=1e-6)
    assert np.allclose(tracker.chances(posterior).ravel(), tracker.predict(SHOWN, every_item(20)))
    assert posterior.rows.shape == tracker.prior(20).rows.shape


@pytest.mark.parametrize("count", [0, 3, 12, 24])
def test_the_standard_error_is_about_the_real_error_of_the_mastery(count):
    fresh, needs = synthetic_dataset(BANK, 400, 24, DRAWS.aside("fresh")), OLD.pool.needs
    posterior = fitted("icdm").posterior(first(fresh.answers, count))
    misses = posterior.mean - BANK.chance(fresh.abilities) @ needs / needs.sum(axis=0)
    assert np.linalg.norm(posterior.error) / np.linalg.norm(misses) == pytest.approx(1, abs=0.25)


def test_it_keeps_the_promises_of_a_tracker():
    cat_sim.check_component(cat_sim.ICDM(epochs=2, validation=0))


def test_an_items_vector_lies_on_its_concepts_and_follows_its_discrimination():
    vectors = fitted("icdm").bank.slopes
    assert np.array_equal(vectors > 0, OLD.pool.needs)
    assert np.corrcoef(vectors.sum(axis=1), BANK.slopes.sum(axis=1))[0, 1] > 0.6


def test_a_session_is_steered_after_an_initiald_start_and_survives_saving(tmp_path):
    tracker = fitted("icdm_signed")
    strategy = cat_sim.Strategy(**AFTER_INITIALD)
    release = cat_sim.prepare_release(tracker, strategy, length=5)
    session, asked = cat_sim.Session(release, student="ann", seed=1), []
    assert len(session.next_items()) == 2
    while not session.done:
        for item in session.next_items():
            session.answer(item, len(asked) % 2)
            asked.append(OLD.pool.position[item])
    answers = Answers(np.array([0, 5]), np.array(asked), np.arange(5) % 2)
    assert np.allclose(session.estimate, tracker.mastery(answers)[0], atol=1e-6)
    cat_sim.save_release(release, tmp_path / "release")
    again = cat_sim.Session.from_json(cat_sim.load_release(tmp_path / "release"), session.to_json())
    assert again.done
    assert np.array_equal(again.estimate, session.estimate)


@pytest.mark.parametrize("name", ["icdm", "icdm_signed"])
def test_a_saved_icdm_steers_the_items_of_other_data(tmp_path, name):
    cat_sim.save_model(fitted(name), OLD.pool, tmp_path)
    items, concepts, pool = np.arange(24)[::-1], np.array([2, 0, 3, 1]), OLD.pool
    shuffled = replace(pool, concepts=pool.concepts[concepts], needs=pool.needs[:, concepts])
    with pytest.warns(cat_sim.Note, match="not trained again"):
        tracker = SavedTracker(path=tmp_path).fit(replace(OLD, pool=shuffled.take(items)), DRAWS)
    posterior = tracker.posterior(Answers(SHOWN.starts, 23 - SHOWN.item, SHOWN.correct))
    assert np.allclose(posterior.mean, fitted(name).mastery(SHOWN)[:, concepts], atol=1e-6)
    expected = fitted(name).predict(SHOWN, every_item(20)).reshape(20, 24)
    assert np.allclose(tracker.chances(posterior), expected[:, items])


def run(**scenario):
    return cat_sim.run({"data": DATA, **scenario})


@pytest.mark.parametrize(
    ("strategy", "cure"),
    [
        ({"model": QUICK, "then": "d_rule"}, "d_rule needs item parameters"),
        ({"model": {"use": "icdm", "variant": "paper"}, "then": "random"}, "cannot steer"),
    ],
)
def test_what_icdm_cannot_steer_is_refused_before_a_fit(monkeypatch, strategy, cure):
    monkeypatch.setattr(cat_sim.ICDM, "fit", lambda *_: pytest.fail("fitted"))
    with pytest.raises(cat_sim.InputError, match=cure):
        run(study="cold_start", k=[2], strategies={"one": strategy})


def test_in_a_cold_start_it_is_fitted_in_each_fold_and_beats_random_items(monkeypatch):
    fit, trained_on = cat_sim.ICDM.fit, []

    def watched(options, data, draws):
        trained_on.append(set(data.students))
        return fit(options, data, draws)

    monkeypatch.setattr(cat_sim.ICDM, "fit", watched)
    rules = {"change": {"then": "expected_change"}, "random": {"then": "random"}}
    result = run(study="cold_start", model=QUICK, folds=2, k=[2], strategies=rules)
    one, other = trained_on
    assert len(one) == len(other) == 200 and not one & other
    loss = result.summary.query("metric == 'log_loss'").set_index("name")["mean"]
    assert loss["change"] < loss["random"]


def test_it_steers_on_a_platform():
    common = {"model": QUICK, "stop": {"length": 4}}
    strategies = {"steered": AFTER_INITIALD | common, "random": {"then": "random"} | common}
    result = run(**SMALL | {"data": DATA, "strategies": strategies})
    means = result.summary.set_index(["metric", "name"])["mean"]
    assert means["completion_rate", "steered"] == 1
    assert means["log_loss", "steered"] < means["log_loss", "random"]
