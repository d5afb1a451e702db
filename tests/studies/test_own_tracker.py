import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cat_sim
from cat_sim import ConformanceError, InputError, Note, check_component
from cat_sim.data.synthetic import synthetic_dataset
from cat_sim.models.gdm import FittedGDM
from tests.engine.test_live_session import assert_like_the_batch
from tests.examples import bank_of, figure
from tests.pinned import SCENARIOS
from tests.studies.elo import Elo, FittedElo

DATA = {"synthetic": {"students": 600, "items": 24, "concepts": 2, "answers": 24}}
START = {"first": {"use": "initiald", "k": 2}, "then": "uncertainty"}


@pytest.fixture(autouse=True)
def beside_the_scenario(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("elo.py"), tmp_path)
    monkeypatch.chdir(tmp_path)


def cold_start(**strategies):
    return {"study": "cold_start", "data": DATA, "p_n": 0.5, "k": [0, 12], "strategies": strategies}


def test_it_steers_a_cold_start_and_is_compared_with_the_gdm_on_the_same_students():
    elo = {**START, "model": "elo:Elo", "exposure": {"max": 0.9}}
    result = cat_sim.run(cold_start(gdm=START, elo=elo))
    before, after = (figure(result.summary, "elo", "log_loss", k) for k in (0, 12))
    assert figure(result.summary, "gdm", "log_loss", 12) - 0.01 < after < before - 0.03
    paired = result.table("differences").query("metric == 'log_loss' and k == 12")
    alone = figure(result.summary, "elo", "log_loss", 12, "high") - after
    # Between two separate groups of students it would be 1.4 times as wide as one alone.
    assert (paired["high"] - paired["mean"]).max() < alone


def test_it_steers_on_a_platform_that_retrains_it():
    changes = {"model": "elo:Elo", "strategies": {"elo": {**START, "stop": {"length": 6}}}}
    changes["population"] = "replay"
    summary = cat_sim.run(SCENARIOS["platform"] | changes).summary.set_index("metric")["mean"]
    assert (summary["completion_rate"], summary["test_length"]) == (1, 6)
    assert summary["log_loss"] < np.log(2)


def test_it_steers_a_live_session():
    tracker = Elo().fit(synthetic_dataset(bank_of(), 100, 20, cat_sim.Draws()), None)
    release = cat_sim.prepare_release(tracker, cat_sim.Strategy(**START), length=6)
    assert_like_the_batch(release, release)


def test_a_rule_that_needs_what_it_lacks_is_refused_before_fitting(monkeypatch):
    monkeypatch.setattr(Elo, "fit", lambda *_: pytest.fail("it was fitted"))
    with pytest.raises(InputError, match=r"strategies\.elo\.then: d_rule needs item parameters"):
        cat_sim.run(cold_start(elo={"then": "d_rule", "model": Elo()}))


@pytest.mark.parametrize("model", [Elo(), cat_sim.GDM(), FittedGDM(bank_of(20, 1), "eap")])
def test_sound_trackers_conform(model, recwarn):
    assert check_component(model) is None
    assert not [one for one in recwarn if "one concept only" in str(one.message)]


def in_place(self, posterior, answers):
    posterior.mean[:] += answers.counts[:, None]
    return posterior


def by_the_crowd(self, posterior, answers):
    return replace(posterior, mean=posterior.mean + answers.counts.mean())


def by_the_lump(self, posterior, answers):
    return replace(posterior, mean=posterior.mean + np.sqrt(answers.counts)[:, None])


@pytest.mark.parametrize(
    "method, broken, message",
    [
        ("update", in_place, "changed the posterior"),
        ("update", by_the_crowd, "who else is in the batch"),
        ("update", by_the_lump, "one by one"),
        ("probabilities", lambda _, __, wanted: np.ones((len(wanted.item), 2)), "add up to 1"),
    ],
)
def test_each_broken_promise_is_named(monkeypatch, method, broken, message):
    monkeypatch.setattr(FittedElo, method, broken)
    with pytest.raises(ConformanceError, match=message):
        check_component(Elo())


class NearestDifficulty:
    def scores(self, view, draws):
        (slopes,) = view.bank.slopes.T
        return -np.abs(view.belief.mean + view.bank.intercepts / slopes)


class ByMyList:
    def scores(self, view, draws):
        return np.tile([{"a": 2, "b": 1}[item] for item in view.bank.items], (len(view), 1))


def test_a_rule_for_one_dimension_or_one_bank_conforms():
    with pytest.warns(Note, match="one concept only"):
        check_component(NearestDifficulty())
    check_component(ByMyList(), cat_sim.Bank.of([1, 1], [0, 0], items=["a", "b"]))
    with pytest.raises(ConformanceError, match="pass their `bank`"):
        check_component(ByMyList())
    with pytest.raises(ConformanceError, match="On 3 concepts"):
        check_component(NearestDifficulty(), bank_of())
