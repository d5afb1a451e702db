"""A metric that is written outside the package, in one file, serves every study."""

import json

import pytest

import cat_sim
from cat_sim.serving.records import KINDS
from tests.examples import figure, fitted_scenario, known_bank_scenario

SOURCE = """
import numpy as np


class ShareRight:
    label = "share of right answers"
    unit = "%"
    limits = (0, 1)

    def __init__(self, least_items=1):
        self.least_items = least_items

    def measure(self, tested):
        asked = tested.asked
        enough = asked.counts >= self.least_items
        return asked.sums(asked.correct) / np.where(enough, asked.counts, np.nan)
"""

PLATFORM = {
    "study": "platform",
    "arrivals": {"use": "burst", "students": 40},
    "platform": {"workers": 4, "service": dict.fromkeys(KINDS, 0.01)},
    "strategies": {"cat": {"then": "d_rule", "stop": {"length": 6}}},
}


@pytest.fixture(autouse=True)
def module(tmp_path, monkeypatch):
    (tmp_path / "my_metric.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)


def on_platform(**changes):
    scenario = known_bank_scenario(**PLATFORM, **changes)
    del scenario["k"]
    return scenario


def test_it_is_computed_broken_down_stored_and_reported_in_a_cold_start():
    result = cat_sim.run(known_bank_scenario(metrics=["rmse", "my_metric:ShareRight"]))
    logged = result.table("answers").query("name == 'cat'").correct.mean()
    assert figure(result.summary, "cat", "share_right", 6) == pytest.approx(logged)
    by_ability = result.table("conditional").query("metric == 'share_right' and name == 'cat'")
    assert by_ability["mean"].iloc[0] < 0.4 < 0.6 < by_ability["mean"].iloc[-1]
    stored = json.loads((result.folder / "manifest.json").read_text())["metrics"]["share_right"]
    assert (stored["label"], stored["unit"], stored["highest"]) == (
        "share of right answers",
        "%",
        1,
    )
    assert "share of right answers" in result.report.read_text(encoding="utf-8").lower()
    assert cat_sim.run(result.folder / "scenario.yaml").summary.equals(result.summary)


def test_it_is_computed_reported_and_held_to_a_target_on_a_platform():
    scenario = on_platform(metrics=["my_metric:ShareRight"], targets={"share_right": {"min": 0.1}})
    result = cat_sim.run(scenario)
    logged = result.table("answers").correct.mean()
    assert figure(result.summary, "cat", "share_right") == pytest.approx(logged)
    assert result.table("targets").met.all()
    assert "share of right answers" in result.report.read_text(encoding="utf-8").lower()


def test_it_takes_options_and_leaves_students_out_in_a_diagnosis():
    metric = {"use": "my_metric:ShareRight", "least_items": 3}
    scenario = fitted_scenario(study="diagnosis", diagnosers={"gdm": "gdm"}, metrics=[metric])
    del scenario["strategies"]
    assert cat_sim.run(scenario).summary.k.dropna().tolist() == [6]


def test_an_entry_point_gives_it_its_name(tmp_path, monkeypatch):
    (info := tmp_path / "packaged-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: packaged\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[cat_sim.metric]\nmarks = my_metric:ShareRight\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert set(cat_sim.run(known_bank_scenario(metrics="marks")).summary.metric) == {"marks"}


class Gap:
    needs = ("ability",)

    def measure(self, tested):
        return abs(tested.estimate - tested.ability)


class Ranked(Gap):
    def measure(self, tested):
        return super().measure(tested).sum(axis=1).argsort()


class Overwriting(Gap):
    def measure(self, tested):
        tested.estimate[:] -= tested.ability
        return tested.estimate


class Bounded(Gap):
    limits = (0, 0.01)


class Pooled(Gap):
    def measure(self, tested):
        return super().measure(tested).mean()


class Rmse(Gap): ...


class Needy(Gap):
    needs = ("abilty",)


def test_a_sound_metric_conforms():
    cat_sim.check_component(Gap())


@pytest.mark.parametrize(
    "metric, fault",
    [
        (Ranked(), "who else is in the batch"),
        (Overwriting(), "changed the arrays"),
        (Bounded(), "outside its `limits`"),
        (Pooled(), "for each of the 12 students"),
        (Needy(), "Did you mean 'ability'"),
    ],
)
def test_a_broken_promise_is_named(metric, fault):
    with pytest.raises(cat_sim.ConformanceError, match=fault):
        cat_sim.check_component(metric)


@pytest.mark.parametrize(
    "metric, fault",
    [(Rmse(), "two metrics are named 'rmse'"), (object(), "measure"), (Needy(), "Did you mean")],
)
def test_a_metric_that_cannot_serve_is_refused(metric, fault):
    with pytest.raises(cat_sim.InputError, match=fault):
        cat_sim.run(known_bank_scenario(metrics=[metric]))
