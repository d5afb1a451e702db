from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import cat_sim
from cat_sim.data.answers import Answers
from cat_sim.data.dataset import Dataset
from cat_sim.data.pool import ItemPool
from cat_sim.data.populations import ReplayedStudents
from cat_sim.draws import Draws
from cat_sim.engine import Strategy, prepare_release, run_sessions
from cat_sim.errors import InputError
from cat_sim.models.gdina import FittedGDINA
from cat_sim.models.gdina.profiles import ProfilePosterior, all_profiles
from cat_sim.protocols import View
from cat_sim.selection import GDI, JSD, MPWKL, PWKL, PosteriorStop
from tests.models.gdina.test_calibration import dina_class, labels

RULES = {"GDI": GDI(), "JSD": JSD(), "PWKL": PWKL(), "MPWKL": MPWKL()}


@pytest.fixture(scope="module")
def cdcat(shared):
    """The tracker of cdcatR's reference values, its students, and a reader of its files."""

    def read(name):
        return pd.read_csv(shared / f"oracles/designs/cdcat/{name}.csv")

    bank, names = read("bank"), [f"p{''.join(map(str, one * 1))}" for one in all_profiles(5)]
    assert names == list(read("prior")["profile"])
    pool = ItemPool(labels("q", 60), labels("c", 5), bank.filter(regex="^q").to_numpy(bool))
    model = FittedGDINA(pool, bank[names].to_numpy(), read("prior")["prior"].to_numpy())
    correct = read("responses").filter(regex="^i").to_numpy()
    answers = Answers.from_table(np.tile(np.arange(60), (15, 1)), correct)
    return model, Dataset(labels("s", 15), pool, answers), read


def view_of(model, posterior, step=0):
    nothing = np.empty((len(posterior.weights), 0), np.int32)
    return View(model.bank, posterior, nothing, nothing, step, tracker=model)


def sessions_of(model, data, strategy):
    rows = np.arange(len(data.students))
    release = prepare_release(model, strategy)
    return run_sessions(release, ReplayedStudents.of(data).cohort(rows), Draws().of("ties", rows))


@pytest.mark.parametrize("rule", RULES)
def test_criteria_are_cdcatr_s(cdcat, rule):
    model, data, read = cdcat
    posterior = model.posterior(data.answers.where(data.answers.item < 6))
    scores, expected = RULES[rule].scores(view_of(model, posterior), None), read("criteria")
    ours = scores[expected["person"] - 1, expected["item"] - 1]
    assert np.allclose(ours, expected[rule], rtol=0, atol=1e-10)


def test_sequences_and_posteriors_are_cdcatr_s(cdcat):
    model, data, read = cdcat
    runs = read("sequences").groupby(["prior", "rule"])
    assert len(runs) == 7
    for (prior, rule), expected in runs:
        tracker = model if prior == "given" else replace(model, proportions=np.full(32, 1 / 32))
        sessions = sessions_of(tracker, data, Strategy(then=RULES[rule], stop={"length": 12}))
        assert np.array_equal(sessions.items.ravel() + 1, expected["item"])
        for step, rows in expected.groupby("step"):
            given = Answers.from_table(sessions.items[:, :step], sessions.correct[:, :step])
            posterior = tracker.posterior(given)
            assert list(read("prior")["profile"][posterior.mode]) == list(rows["map"])
            assert np.allclose(posterior.weights.max(axis=1), rows["map_posterior"], atol=1e-5)
            assert np.allclose(posterior.mean, rows.filter(like="mastery"), atol=1e-5)


@pytest.mark.parametrize("rule", RULES)
def test_scores_keep_their_precision_once_the_posterior_has_settled(rule):
    """Each score is then proportional to the doubt that is left, however small that is."""
    model = cat_sim.models.GDINA().fit(dina_class(100)[0])
    doubts = np.array([[1e-9], [1e-30]]) * np.arange(1, 9)
    doubts[:, 3] = 1
    posterior = ProfilePosterior.of(np.log(doubts))
    small, tiny = RULES[rule].scores(view_of(model, posterior), None)
    assert np.allclose(tiny * 1e21, small, rtol=1e-5, atol=0)
    if rule == "GDI":
        weights, right = map(np.vectorize(Fraction, otypes=[object]), (doubts[1], model.right))
        weights /= weights.sum()
        exact = right**2 @ weights - (right @ weights) ** 2
        assert np.allclose(tiny, exact.astype(float), rtol=1e-12, atol=0)


def test_the_stop_watches_the_most_probable_pattern_of_its_concepts():
    model = cat_sim.models.GDINA().fit(dina_class(30, concepts=2)[0])
    # The profiles are: neither concept, c0, c1, both.
    weights = [[0.05, 0.45, 0.05, 0.45], [0.04, 0.85, 0.06, 0.05], [0.45, 0.45, 0.05, 0.05]]
    view = view_of(model, ProfilePosterior.of(np.log(weights)), step=3)
    assert list(PosteriorStop(probability=0.8).done(view)) == [False, True, False]
    assert list(PosteriorStop(probability=0.8, concepts=["c0"]).done(view)) == [True, True, False]
    assert not PosteriorStop(probability=0.8, min_length=4).done(view).any()


def test_a_test_that_stops_at_a_probability_is_right_at_least_that_often():
    model = cat_sim.models.GDINA(form="dina").fit(dina_class(2000, items=60)[0])
    data, mastered = dina_class(1000, items=60, seed=2)
    strategy = Strategy(then="pwkl", stop={"use": "posterior", "probability": 0.9})
    answers = sessions_of(model, data, strategy).answers()
    posterior = model.posterior(answers)
    assert posterior.weights.max(axis=1)[answers.counts < 60].min() >= 0.9
    assert 0.9 < (all_profiles(3)[posterior.mode] == mastered).all(axis=1).mean() < 0.98
    assert answers.counts.mean() < 12


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        ({"then": "gdi"}, "gdi needs a posterior over profiles"),
        ({"then": "d_rule", "stop": "posterior"}, "posterior needs a posterior over profiles"),
        ({"then": "d_rule", "model": "gdina"}, "d_rule needs item parameters"),
    ],
)
def test_a_rule_and_a_tracker_that_do_not_match_are_refused(strategy, message):
    data = {"synthetic": {"students": 20, "items": 9, "concepts": 2, "answers": 9}}
    with pytest.raises(InputError, match=message):
        cat_sim.run({"study": "cold_start", "data": data, "k": [2], "strategies": {"a": strategy}})
