import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cat_sim.errors import InputError
from cat_sim.studies.platform import check_plan, plan_capacity
from cat_sim.studies.platform.bisection import boundary
from tests.serving.harness import burst
from tests.studies.platform.examples import ONE_QUEUE, document, run

# With c workers the last of 60 one-second requests ends after 60 / c seconds, rounded up.
CROWD = {
    **ONE_QUEUE,
    "arrivals": burst(60),
    "platform.service.first_stage": 1,
    "targets": {"latency_p99.first_stage": {"max": "9s"}},
    "plan": {"parameter": "platform.workers", "between": [1, 64]},
}


@given(st.integers(1, 50), st.integers(1, 500), st.integers(-5, 600))
def test_bisection_finds_what_a_scan_finds(low, width, enough):
    high, tried = low + width, set()

    def missed(value):
        tried.add(value)
        return {"target"} if value < enough else set()

    expected = next((value for value in range(low, high + 1) if value >= enough), None)
    assert boundary(missed, high, low, None) == expected
    assert len(tried) <= 15


@given(st.sampled_from([0, 0.01]), st.floats(0.5, 99))
def test_bisection_is_within_its_tolerance_on_the_safe_side(low, most):
    found = boundary(lambda value: {"target"} if value > most else set(), low, 100, 0.01)
    assert most / 1.0101 <= found <= most


@pytest.mark.parametrize(("affordable", "expected"), [(20, 9), (8, None)])
def test_a_limit_on_cost_does_not_mislead_the_search(affordable, expected):
    def missed(value):
        return {name for name, miss in (("slow", value < 9), ("dear", value > affordable)) if miss}

    assert boundary(missed, 64, 1, None) == expected


def test_the_least_workers_are_found_and_written_down(tmp_path):
    plan = plan_capacity(document(CROWD), tmp_path)
    stored = json.loads((tmp_path / "plan.json").read_text("utf-8"))
    assert (stored["parameter"], stored["value"], plan.value) == ("platform.workers", 7, 7)
    for point in stored["points"]:
        assert point["targets"][0]["mean"] == -(-60 // point["value"])
        assert point["met"] == (point["value"] >= 7)
    assert {6, 7} <= {point["value"] for point in stored["points"]}
    assert plan.run.scenario["platform"]["workers"] == 7
    assert plan_capacity(document(CROWD), tmp_path).points == plan.points


def test_the_most_load_is_found(tmp_path):
    students = {"plan": {"parameter": "arrivals.students", "between": [1, 90]}}
    plan = plan_capacity(document(CROWD, students), tmp_path / "students")
    assert (plan.find, plan.value) == ("most", 18)
    service = {"plan": {"parameter": "platform.service.first_stage", "between": ["10ms", "2s"]}}
    assert 0.297 <= plan_capacity(document(CROWD, service), tmp_path / "service").value <= 0.3


def test_every_cell_of_a_sweep_must_meet_the_targets(tmp_path):
    sweep = {"sweep": {"arrivals.students": [60, 90, 30]}}
    assert plan_capacity(document(CROWD, sweep), tmp_path).value == 10


def test_nothing_in_the_range_will_do(tmp_path):
    plan = plan_capacity(document(CROWD, {"plan.between": [1, 5]}), tmp_path)
    assert plan.value is json.loads((tmp_path / "plan.json").read_text("utf-8"))["value"] is None
    assert str(plan) == "No platform.workers between 1 and 5 meets the targets."


def test_a_target_is_judged_on_its_interval_not_its_mean():
    noisy = {"replications": 3, "metrics": ["latency_p95"]}
    row = run(noisy).summary.iloc[0]

    def met(**bound):
        return run(noisy, {"targets": {"latency_p95": bound}}).table("targets")["met"].item()

    assert not met(max=(row["mean"] + row["high"]) / 2)
    assert not met(min=(row["mean"] + row["low"]) / 2)
    assert met(max=row["high"] * 1.001)


def test_other_results_are_not_overwritten(tmp_path):
    plan_capacity(document(CROWD), tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        plan_capacity(document(CROWD, {"seed": 2}), tmp_path)
    assert plan_capacity(document(CROWD, {"seed": 2}), tmp_path, overwrite=True).value == 7


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"plan.parameter": "platform.worker"}, "Did you mean 'workers'"),
        ({"plan.parameter": "seed"}, "no capacity or load"),
        ({"plan.between": [0, 4]}, "at 0, platform.workers"),
        ({"plan.between": [4, 1]}, "the smaller first"),
        ({"plan": {"parameter": "arrivals.students", "between": [1, 1e9]}}, "holds at most"),
        ({"targets": {}}, "nothing to meet"),
    ],
)
def test_a_plan_that_cannot_be_searched_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        check_plan(document(CROWD, changes))
