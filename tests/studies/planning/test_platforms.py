import json
import shutil

import pytest
from scipy import stats

import cat_sim
from cat_sim.errors import InputError
from cat_sim.report import findings
from cat_sim.runs import read_plan
from cat_sim.studies.planning import platform_trials
from cat_sim.studies.planning.plan import make_plan
from cat_sim.studies.planning.search_space import check_plan
from cat_sim.studies.platform.task import PlatformTask
from tests.serving.harness import burst
from tests.studies.platform.examples import ONE_QUEUE, document, means, run
from tests.test_promises import STORED

# With c workers the last of 60 one-second requests ends after 60 / c seconds, rounded up.
CROWD = {
    **ONE_QUEUE,
    "arrivals": burst(60),
    "platform.service.first_stage": 1,
    "targets": {"latency_p99.first_stage": {"max": "9s"}},
    "plan": {"parameter": "platform.workers", "between": [1, 64], "replications": 3},
}


@pytest.mark.parametrize(("affordable", "expected"), [(20, 7), (6, None)])
def test_a_limit_on_cost_does_not_mislead_the_search(affordable, expected, tmp_path):
    hour = {"arrivals": [burst(60), {"rate": 1e-9, "duration": "1h"}], "platform.price": 2}
    cost = {"platform.replicas": 1, "platform.workers": 1, "plan.parameter": "platform.replicas"}
    limit = {"targets.cost.max": 2 * affordable}
    plan = make_plan(document(CROWD, hour, cost, limit), tmp_path)
    assert plan.value == expected
    assert {point["cost"] / point["value"] for point in plan.points} == {2}


def test_the_least_workers_are_found_and_written_down(tmp_path):
    plan = make_plan(document(CROWD), tmp_path)
    stored = json.loads((tmp_path / "plan.json").read_text("utf-8"))
    assert (stored["parameter"], stored["value"], plan.value) == ("platform.workers", 7, 7)
    for point in stored["points"]:
        assert point["targets"][0]["mean"] == -(-60 // point["value"])
        assert point["met"] == (point["value"] >= 7)
    assert {6, 7} <= {point["value"] for point in stored["points"]}
    assert stored["confirmation"] == {
        "replications": 3,
        "missed": 0,
        "risk": pytest.approx(0.6316, abs=1e-4),
        "attempts": 1,
    }
    assert plan.run.scenario["platform"]["workers"] == 7
    assert make_plan(document(CROWD), tmp_path).points == plan.points


def test_a_choice_may_be_a_block_of_options_and_the_first_listed_wins_a_tie(tmp_path):
    choices = {"plan.choices": {"platform.retry": [{"attempts": 2}, None]}}
    plan = make_plan(document(CROWD, choices), tmp_path)
    assert plan.chosen == {"platform.retry": {"attempts": 2}}
    assert "With retry = none, it takes workers = 7." in " ".join(findings(plan.run))


def test_the_search_starts_from_the_demand(tmp_path):
    steady = {"arrivals": {"rate": 9.5, "duration": 10}, "targets": {"overload": {"max": 0}}}
    plan = make_plan(document(CROWD, steady, {"plan.between": [1, 100_000]}), tmp_path)
    assert [point["value"] for point in plan.points] == [9, 10, 11, 100_000]


def test_the_most_load_is_found(tmp_path):
    students = {"plan.parameter": "arrivals.students", "plan.between": [1, 90]}
    plan = make_plan(document(CROWD, students), tmp_path / "students")
    assert (plan.find, plan.value) == ("most", 18)
    service = {"plan.parameter": "platform.service.first_stage", "plan.between": ["10ms", "2s"]}
    assert 0.297 <= make_plan(document(CROWD, service), tmp_path / "service").value <= 0.3


def test_every_cell_of_a_sweep_must_meet_the_targets(tmp_path):
    sweep = {"sweep": {"arrivals.students": [60, 90, 30]}}
    assert make_plan(document(CROWD, sweep), tmp_path).value == 10


def test_nothing_in_the_range_will_do(tmp_path):
    plan = make_plan(document(CROWD, {"plan.between": [1, 5]}), tmp_path)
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


# The arrivals are Poisson, so the true risk of each answer is known.
DOOR = {
    **ONE_QUEUE,
    "arrivals": {"rate": 1, "duration": 1},
    "think_time": 1,
    "platform.workers": 99,
    "targets": {"arrivals": {"max": 20}},
    "plan": {"parameter": "arrivals.rate", "between": [5, 30], "tolerance": 0.05},
}


def test_the_answer_holds_on_fresh_seeds_and_a_failed_trial_is_cut_short(tmp_path):
    plan = make_plan(document(DOOR), tmp_path)
    assert plan.confirmation["risk"] == pytest.approx(0.0487, abs=1e-4)
    assert 0.0005 < stats.poisson.sf(20, plan.value) < 0.05
    assert "0 of 60 fresh replications" in str(plan)
    failed = [point for point in plan.points if not point["met"]]
    assert all(point["missed"] == 1 for point in failed)
    assert any(point["replications"] > 1 for point in failed), (
        "one replication would have passed it"
    )


def test_a_stated_risk_allows_some_misses_whatever_the_number_of_processes(tmp_path):
    risky = document(DOOR, {"targets.arrivals": {"max": 20, "risk": 0.6}, "plan.replications": 12})
    plan = make_plan(risky, tmp_path / "one")
    assert 0.05 < stats.poisson.sf(20, plan.value) < 0.6
    assert plan.confirmation["missed"] > 0
    assert plan.confirmation["risk"] <= 0.6
    assert plan.run.table("targets")[["met", "n"]].to_numpy().tolist() == [[True, 12]]
    assert make_plan(risky, tmp_path / "two", jobs=2).points == plan.points


@pytest.mark.parametrize(
    ("folder", "confirmed"), [("1/runs/platform", False), ("2/runs/network", True)]
)
def test_an_earlier_release_s_plan_and_targets_open_in_today_s_form(folder, confirmed):
    stored = json.loads((STORED / folder / "plan.json").read_bytes())
    plan = read_plan(STORED / folder)
    assert (plan["value"], plan["chosen"]) == (stored["value"], {})
    assert (plan["confirmation"] is not None) == confirmed
    assert [one["value"] for one in plan["alternatives"]] == [stored["value"]]
    for then, now in zip(stored["points"], plan["points"], strict=True):
        assert all(now[key] == value for key, value in then.items() if key != "targets")
        assert (now["targets"][0]["verdict"] == "met") == then["targets"][0]["met"]
    targets = cat_sim.Result(STORED / folder).table("targets")
    assert (targets["verdict"] == "met").tolist() == targets["met"].tolist()


# Two pools in a row, whose workers have different prices.
TIERS = {
    "strategies": ONE_QUEUE["strategies"],
    "arrivals": burst(24),
    "metrics": ["cost"],
    "keep": [],
    "platform": {
        "pools": {"app": {"workers": 1, "price": 1}, "db": {"workers": 1, "price": 3}},
        "routes": {
            "first_stage": [{"pool": "app", "service": 1}, {"pool": "db", "service": 0.5}],
            "diagnosis": [{"pool": "app", "service": 0}],
        },
    },
    "think_time": 600,
    "targets": {"latency_p99.first_stage": {"max": 7.2}},
    "plan": {
        "parameter": "platform.pools.app.replicas",
        "between": [2, 6],
        "replications": 1,
        "choices": {"platform.pools.db.replicas": [1, 4, 2]},
    },
}


def test_the_plan_is_the_cheapest_passing_cell_of_the_full_grid(tmp_path):
    app, db = "platform.pools.app.replicas", "platform.pools.db.replicas"
    grid = run(TIERS, {"sweep": {app: [2, 3, 4, 5, 6], db: [1, 2, 4]}})
    cells = grid.summary.query("metric == 'cost'").merge(grid.table("targets"), on=[app, db])
    cheapest = cells[cells["met"]].sort_values("mean_x").drop_duplicates(db)
    plan = make_plan(document(TIERS), tmp_path / "cost")
    assert (plan.value, plan.chosen) == (cheapest[app].iloc[0], {db: cheapest[db].iloc[0]})
    *viable, hopeless = plan.alternatives
    assert [one["cost"] for one in viable] == pytest.approx(cheapest["mean_x"].tolist())
    assert (hopeless["chosen"], hopeless["value"]) == ({db: 1}, None)
    assert plan.run.scenario["platform"]["pools"]["db"]["replicas"] == plan.chosen[db] == 2
    assert "With db replicas = 1, no value of app replicas" in " ".join(findings(plan.run))
    quickest = make_plan(document(TIERS, {"plan.minimize": "latency_mean"}), tmp_path / "latency")
    assert quickest.chosen == {db: 4}


ROOM = {
    "strategies": {"a": {"then": "random", "stop": {"length": 3}}},
    "arrivals": {"use": "burst", "students": 200, "spread": 3},
    "think_time": 20,
    "metrics": ["overload", "peak_load"],
    "platform": {
        "workers": 2,
        "service": {"login": 0.3, "next_item": 0.02, "diagnosis": 0.02},
        "timeout": 2,
        "waiting_room": {"rate": 4, "patience": 100},
    },
    "targets": {"completion_rate": {"min": 0.99}},
    "plan": {
        "parameter": "platform.waiting_room.rate",
        "between": [1, 50],
        "tolerance": 0.1,
        "replications": 2,
    },
}


def test_the_search_looks_inside_a_range_whose_ends_both_fail(tmp_path):
    plan = make_plan(document(ROOM), tmp_path)
    assert not (plan.points[0]["met"] or plan.points[-1]["met"])
    # Two workers serve 5.3 whole visits a second, and 6.7 logins.
    assert 4 < plan.value < 6.7


def test_the_load_is_what_the_waiting_room_lets_in():
    found = means(run(ROOM))
    assert found["overload"] == 0
    assert 4 * 0.3 / 2 < found["peak_load"] <= 4 * (0.3 + 3 * 0.02) / 2


def test_the_confirmation_is_the_run_in_the_folder_and_nothing_runs_twice(tmp_path, monkeypatch):
    numbers, simulate = [], PlatformTask.simulate

    def counting(task):
        numbers.append((task.scenario.platform.workers, task.draws.replication))
        return simulate(task)

    monkeypatch.setattr(PlatformTask, "simulate", counting)
    noisy = {"platform.service.first_stage": {"use": "lognormal", "median": 1, "sigma": 0.01}}
    plan = make_plan(document(CROWD, noisy, {"targets": {"latency_p99": {"max": 9.5}}}), tmp_path)
    assert len(numbers) == len(set(numbers)) == plan.replications
    assert [pair for pair in numbers if pair[1] < 1000] == [(7, 0), (7, 1), (7, 2)]
    again = cat_sim.run(tmp_path / "scenario.yaml")
    assert again.table("replications").equals(plan.run.table("replications"))


def test_an_interrupted_plan_resumes_and_tells_the_time_left(tmp_path, monkeypatch):
    monkeypatch.setattr(platform_trials, "_WORTH_SAVING", 0)
    capped = {"then": "random", "stop": {"length": 1}, "exposure": {"max": 0.5}}
    changes = {"platform.service.next_item": 1, "strategies": {"capped": capped}}
    aims = {"targets": {"latency_p99": {"max": 9}}, "keep": ["requests", "sessions"]}
    scenario, told = document(CROWD, changes, aims), []
    whole = make_plan(
        scenario, tmp_path / "whole", progress=lambda doing, share: told.append(doing)
    )
    assert told[-2].startswith("Confirming workers = 7, about ")
    assert told[-2].endswith(" s left")

    def interrupt(doing, share):
        told.append(doing)
        if sum(one.startswith("Confirming") for one in told) == 3:
            raise KeyboardInterrupt

    told.clear()
    with pytest.raises(KeyboardInterrupt):
        make_plan(scenario, tmp_path / "cut", progress=interrupt)
    shutil.copytree(tmp_path / "cut", tmp_path / "damaged")
    ran, simulate = [], PlatformTask.simulate
    monkeypatch.setattr(PlatformTask, "simulate", lambda t: ran.append(t) or simulate(t))
    resumed = make_plan(scenario, tmp_path / "cut")
    assert [task.draws.replication for task in ran] == [2]
    assert not (tmp_path / "cut" / "cells" / "trials").exists()
    for entry in (tmp_path / "damaged" / "cells" / "trials").iterdir():
        entry.write_bytes(entry.read_bytes()[:50])
    for plan in (resumed, make_plan(scenario, tmp_path / "damaged")):
        assert plan.alternatives == whole.alternatives
        for table in set(whole.run.tables) - {"timings"}:
            assert plan.run.table(table).equals(whole.run.table(table))


def test_the_risk_includes_the_uncertain_inputs(tmp_path):
    """On c workers, n requests of s seconds each end after s times n / c, rounded up."""
    changes = {
        "uncertain": {"arrivals.students": [21, 60], "platform.service.first_stage": [0.5, 1.5]},
        "targets": {"latency_p99.first_stage": {"max": 9, "risk": 0.2}},
        "metrics": ["arrivals"],
    }
    plan = make_plan(document(CROWD, changes), tmp_path)
    longest = [-(-students // plan.value) for students in range(21, 61)]
    assert sum(stats.uniform(0.5, 1).sf(9 / rounds) for rounds in longest) / 40 < 0.2
    assert 6 < plan.value <= 10, (
        "The middle of the ranges takes 5 workers, and their worst ends 10."
    )
    assert "any values of arrivals.students and" in " ".join(findings(plan.run))


def test_other_results_are_not_overwritten(tmp_path):
    make_plan(document(CROWD), tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        make_plan(document(CROWD, {"seed": 2}), tmp_path)
    assert make_plan(document(CROWD, {"seed": 2}), tmp_path, overwrite=True).value == 7


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"plan.parameter": "platform.worker"}, "Did you mean 'workers'"),
        ({"plan.parameter": "seed"}, "no capacity or load"),
        ({"plan.between": [0, 4]}, "at 0, platform.workers"),
        ({"plan.between": [4, 1]}, "the smaller first"),
        ({"plan": {"parameter": "arrivals.students", "between": [1, 1e9]}}, "holds at most"),
        ({"plan.choices": {"platform.queu": [1]}}, "Did you mean 'queue'"),
        ({"plan.choices": {"platform.workers": [1]}}, "this is the `parameter`"),
        ({"plan.minimize": "cost"}, "plan.minimize: nothing has a cost"),
        ({"plan.minimize": "completion_rate"}, "more of this metric is better"),
        ({"targets": {}}, "nothing to meet"),
    ],
)
def test_a_plan_that_cannot_be_searched_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        check_plan(document(CROWD, changes))
