"""Timed exams, shared cores and large runs, from a scenario to its tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import cat_sim
from cat_sim.config.loading import Document
from cat_sim.errors import InputError
from cat_sim.serving.workload import scripts
from cat_sim.studies.planning.plan import make_plan
from tests.serving.harness import ONE_ITEM, burst, exponential, step
from tests.studies.platform.examples import document, means, run

BANK = {"study": "platform", "seed": 1, "data": {"bank": {"items": 60}}}


def test_a_plan_does_not_count_on_a_server_that_drops_abandoned_requests(tmp_path, no_report):
    stalled = BANK | {
        "replications": 2,
        "strategies": {"a": {"then": "random", "stop": {"length": 10}}},
        "arrivals": {"rate": 4, "duration": "4min"},
        "think_time": {"use": "lognormal", "median": 10, "sigma": 0.5},
        "platform": {
            "workers": 3,
            "service": {"next_item": exponential(0.05), "diagnosis": 0.05},
            "timeout": 3,
            "retry": {"attempts": 6, "backoff": 1},
            "stalls": [{"at": "2min", "duration": 10}],
        },
        "targets": {"completion_rate": {"min": 0.99}},
        "plan": {"parameter": "platform.workers", "between": [2, 20], "replications": 10},
    }
    assert make_plan(Document.open(stalled), tmp_path).value == 7


def test_a_time_limit_on_an_idle_platform_costs_nothing_and_everyone_hands_in():
    timed = BANK | {
        "strategies": {"a": {"then": "random", "stop": {"length": 40}}},
        "arrivals": burst(500, spread=10),
        "think_time": {"use": "lognormal", "median": 60, "sigma": 0.6},
        "platform": {
            "workers": 1000,
            "service": {"next_item": "1ms", "diagnosis": "1ms"},
            "time_limit": "45min",
        },
    }
    result = cat_sim.run(timed)
    found = means(result)[["completion_rate", "items_lost", "log_loss_change", "rmse_change"]]
    assert found.tolist() == [1, 0, 0, 0]
    assert 0.6 < (result.table("sessions")["stopped_by"] == "time_limit").mean() < 0.8


@pytest.mark.parametrize("think", [29.01, 30.5])
def test_the_timeline_ends_in_no_short_window(think):
    """Everyone hands in during the run's last moment."""
    changes = {"arrivals": [burst(50, at=570), {"rate": 0.1, "duration": 300}], "think_time": think}
    timeline = run(changes, {"strategies.hybrid": ONE_ITEM, "platform.workers": 99}).table(
        "timeline"
    )
    usual = timeline["width"].iloc[0]
    assert usual <= timeline["width"].iloc[-1] < 2 * usual


PODS = {
    "strategies.hybrid": ONE_ITEM,
    "arrivals": {"rate": 10, "duration": 400},
    "think_time": 10,
    "warm_up": 50,
    "keep": [],
    "platform": {
        "pools": {
            "app": {"replicas": 2, "workers": 20, "cores": 2, "slowdown": 2, "price": 3},
            "db": {"workers": 4, "worker_price": 0.5},
        },
        "routes": {
            "first_stage": [step("app", 0.05, {"delay": 0.3}, {**step("db", 0.4), "chance": 0.25})],
            "save": step("app", 0.03),
            "upload": step("app", 0.1),
            "diagnosis": [{"delay": 1}],
        },
        "visit": {"answer": ["save"]},
        "every": {"upload": {"interval": 4, "share": 0.2}},
    },
}


def test_demand_load_and_cost_follow_cores_delays_chances_and_shares():
    found = means(run(PODS))
    cpu = 10 * 2 * (0.05 + 0.03 + 2 * 0.2 * 0.1)
    assert found["peak_load.app"] == pytest.approx(cpu / 4, rel=0.01)
    assert found["cpu_utilization.app"] == pytest.approx(cpu / 4, rel=0.05)
    assert found["peak_demand.app"] == pytest.approx(cpu + 10 * (0.3 + 0.25 * 0.4), rel=0.01)
    assert found["peak_load.db"] == pytest.approx(10 * 0.25 * 0.4 / 4, rel=0.01)
    hours = found["worker_hours.db"] / 4
    assert found["cost"] == pytest.approx(hours * (2 * 3 + 4 * 0.5))
    assert found["overload"] == 0


def test_too_few_cores_are_an_overload_however_many_workers_there_are():
    result = run(PODS, {"platform.pools.app.cores": 1, "arrivals.duration": 100})
    assert any("the cores of the pool app for 120%" in note for note in result.notes)


def test_the_burst_at_closing_is_demand_too():
    exam = {"arrivals": burst(400, spread=200), "think_time": 100, "platform.closes": 300}
    result = run(exam, {"platform.workers": 8})
    assert means(result)["peak_demand"] == pytest.approx(400 * 0.25 / 5, rel=0.03)
    assert means(result)[["overload", "completion_rate"]].tolist() == [1, 1]
    assert result.table("events").set_index("event")["time"]["closes"] == 300


def test_an_exam_that_closes_before_anyone_comes_is_refused():
    with pytest.raises(InputError, match=r"platform\.closes: .*give `time_limit`"):
        run({"arrivals": burst(9, at="1h"), "platform.closes": "30min"})


def test_a_large_run_simulates_only_the_tests_that_are_needed(monkeypatch):
    monkeypatch.setattr(scripts, "_MANY_ANSWERS", 100)
    lean, full = run({"metrics": ["latency_p95"], "keep": ["requests"]}), run()
    steps = [one.table("timings")["steps"].sum() for one in (lean, full)]
    assert steps[0] < 100 < 900 < steps[1]
    for table in ("requests", "visits"):
        pd.testing.assert_frame_equal(lean.table(table), full.table(table))
    monkeypatch.undo()
    pd.testing.assert_frame_equal(full.table("answers"), run().table("answers"))


def test_tests_whose_length_depends_on_the_answers_are_always_simulated(monkeypatch):
    stop = {"use": "standard_error", "error": 0.7, "max_length": 9}
    changes = {"strategies.hybrid.stop": stop, "metrics": ["requests"], "keep": ["requests"]}
    usual = run(changes).table("requests")
    monkeypatch.setattr(scripts, "_MANY_ANSWERS", 100)
    pd.testing.assert_frame_equal(run(changes).table("requests"), usual)
    assert np.ptp(usual.groupby("arrival").size()) > 0


def test_the_controller_in_the_docs_adds_pods(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "platform.md").read_text("utf-8")
    (tmp_path / "rules.py").write_text(page.partition("# rules.py")[2].partition("```")[0])
    short = {"platform.pools.app.cores": 1, "arrivals.duration": 200, "warm_up": 0}
    rule = {"platform.controllers": [{"use": "rules:ByQueue", "per_replica": 20}]}
    (tmp_path / "pods.yaml").write_text(yaml.safe_dump(document(PODS, short, rule).values))
    result = cat_sim.run(tmp_path / "pods.yaml", out=tmp_path / "run")
    assert result.table("timeline")["cores"].agg(["min", "max"]).tolist() == [2, 4]
    assert "ByQueue" in result.report.read_text("utf-8")
