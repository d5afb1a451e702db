"""Targets and plans in a cold start."""

import numpy as np
import pytest
import yaml

import cat_sim
from cat_sim.config.loading import Document
from cat_sim.errors import InputError
from cat_sim.report import findings
from cat_sim.runs import RunFolder
from cat_sim.studies.planning.plan import make_plan
from cat_sim.studies.planning.search_space import check_plan
from tests.cli.harness import cat

LENGTH = "strategies.*.stop.length"
DESIGNS = {
    "study": "cold_start",
    "seed": 1,
    "data": {"bank": {"items": 60}},
    "population": {"use": "synthetic", "students": 1000},
    "metrics": ["test_length"],
    "strategies": {
        "free": {"then": "max_info", "stop": {"length": 12}},
        "spread": {"then": "random", "stop": {"length": 12}},
    },
    "targets": {"rmse": {"max": 0.65}, "max_exposure": {"max": 0.5}},
    "plan": {"parameter": LENGTH, "between": [2, 40]},
}


def told(folder):
    return " ".join(findings(RunFolder.open(folder)))


def planned(folder, **changes):
    return make_plan(Document.open(DESIGNS, changes), folder)


def test_the_best_strategy_that_meets_the_targets_leads_and_one_is_enough(tmp_path, no_report):
    file = tmp_path / "designs.yaml"
    file.write_text(yaml.safe_dump(DESIGNS), encoding="utf-8")
    cat("run", file, "--out", tmp_path / "met", "--set", f"{LENGTH}=20")
    assert told(tmp_path / "met").startswith("Only “spread” meets the targets")
    assert "“free” misses: the peak item exposure is 100%" in told(tmp_path / "met")
    short = ["--set", f"{LENGTH}=5", "--set", "targets.rmse.max=0.6"]
    cat("run", file, "--out", tmp_path / "none", *short, status=3)
    assert "RMSE and peak item exposure conflict" in told(tmp_path / "none")


def test_a_target_within_the_interval_is_undecided_and_says_how_many_students_it_needs():
    row = cat_sim.run(DESIGNS).table("targets").iloc[0]
    limit = (row["mean"] + row["high"]) / 2
    row = cat_sim.run(DESIGNS, changes={"targets.rmse.max": limit}).table("targets").iloc[0]
    assert (row["verdict"], row["met"]) == ("undecided", False)
    assert row["needed"] == pytest.approx(4 * 1000, rel=0.01)


def test_targets_judge_the_whole_test_and_not_the_last_k():
    whole = cat_sim.run(DESIGNS).table("targets")
    scored_early = cat_sim.run(DESIGNS, changes={"k": [3]}).table("targets")
    assert scored_early["mean"].tolist() == pytest.approx(whole["mean"].tolist())


def test_the_shortest_test_is_that_of_a_sweep(tmp_path):
    plan = planned(tmp_path)
    lengths = list(range(plan.value - 3, plan.value + 2))
    swept = cat_sim.run(DESIGNS, changes={"sweep": {LENGTH: lengths}}).table("targets")
    meets = swept.groupby(["name", LENGTH])["met"].all()
    assert plan.chosen == {"name": "spread"}
    assert plan.value - meets["spread"].idxmax() in (0, 1)
    assert not meets["free"].any()
    assert [one["value"] for one in plan.alternatives] == [plan.value, None]
    in_folder = plan.run.table("targets").query("name == 'spread'")
    assert in_folder["met"].all()
    searched = next(point for point in plan.points if point["value"] == 40)["targets"][0]
    at_40 = cat_sim.run(DESIGNS, changes={LENGTH: 40}).table("targets").iloc[2]
    assert searched["mean"] != at_40["mean"], "The search must test other students."
    assert "For “free”, no value of test length that was tried" in told(tmp_path)


def test_targets_that_conflict_are_named(tmp_path):
    plan = planned(tmp_path, **{"targets.max_exposure.max": 0.1})
    assert (plan.value, plan.chosen) == (None, {})
    assert "For “spread”, the limits on RMSE and peak item exposure conflict" in told(tmp_path)


def test_a_cap_that_cannot_be_kept_is_a_miss_in_the_search_for_the_tightest(tmp_path):
    capped = {"then": "max_info", "stop": {"length": 12}, "exposure": {"max": 0.5}}
    search = {"parameter": "strategies.*.exposure.max", "between": [0.01, 1], "tolerance": 0.3}
    plan = planned(
        tmp_path, strategies={"capped": capped}, targets={"rmse": {"max": 1}}, plan=search
    )
    assert 12 / 60 <= plan.value <= 1.3 * 12 / 60
    assert plan.points[0]["refused"]


def test_the_smallest_pilot_is_found(tmp_path):
    plan = planned(
        tmp_path,
        data={"bank": {"items": 20}, "calibration": {"students": 100, "answers": 10}},
        strategies={"free": DESIGNS["strategies"]["free"]},
        targets={"rmse": {"max": 0.55}},
        plan={"parameter": "data.calibration.students", "between": [10, 40]},
    )
    assert plan.run.scenario["data"]["calibration"]["students"] == plan.value
    assert plan.run.table("targets")["met"].all()
    assert not next(point for point in plan.points if point["value"] == plan.value - 1)["met"]


def test_precision_reached_is_the_share_of_tests_that_end_within_their_error():
    stop = {"use": "standard_error", "error": 0.48, "max_length": 9}
    changes = {"strategies.free.stop": stop, "metrics": None, "targets": {}, "plan": None}
    result = cat_sim.run(DESIGNS, changes=changes)
    [reached] = result.summary.query("metric == 'precision_reached'")["mean"]
    errors = result.table("sessions").query("name == 'free'").filter(like="error")
    assert 0.05 < reached < 0.95
    assert reached == pytest.approx(np.mean(errors.to_numpy() <= 0.48))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"targets.rmse.risk": 0.05}, "targets.rmse.risk: a cold start is judged on its interval"),
        ({"targets.rsme.max": 1}, "Did you mean 'rmse'"),
        ({"targets.precision_reached.min": 0.9}, "a test that stops at a `standard_error`"),
        ({"plan.parameter": "strategies.*.stop.lenght"}, "Did you mean 'length'"),
        ({"sweep": {"strategies.free.stop.length": [3, 4]}}, "the plan sets"),
    ],
)
def test_what_cannot_be_judged_or_searched_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        check_plan(Document.open(DESIGNS, changes))
