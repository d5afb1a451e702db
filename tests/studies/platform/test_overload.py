import numpy as np
import pandas as pd
import pytest

import cat_sim
from cat_sim.serving.records import OUTCOMES
from cat_sim.serving.workload.arrivals import ArrivalCurve, fit_rate_steps
from tests.serving.harness import burst, step
from tests.studies.platform.examples import ONE_QUEUE, means, run


def at_load(load, *changes):
    steady = {"arrivals": {"rate": 2 * load, "duration": 1500}, "keep": ["requests"]}
    return run(ONE_QUEUE, steady, *changes)


def mean_latency(result, start=0, end=float("inf")):
    requests = result.table("requests")
    return requests["latency"][requests["sent"].between(start, end)].mean()


@pytest.mark.parametrize(("load", "overloaded"), [(0.9, False), (1.0, True), (1.2, True)])
def test_overload_is_flagged_and_a_warm_up_applies_only_without_it(load, overloaded):
    result = at_load(load, {"warm_up": 500})
    found = means(result)
    assert found["overload"] == overloaded == any("overloaded" in text for text in result.notes)
    assert found["peak_demand"] == pytest.approx(2 * load, rel=0.001)
    assert found[list(OUTCOMES)].sum() == found["arrivals"]
    counted = () if overloaded else (500, 1500)
    assert found["latency_mean"] == pytest.approx(mean_latency(result, *counted))
    assert mean_latency(result) != pytest.approx(mean_latency(result, 500, 1500))


def test_a_warm_up_is_ignored_where_the_rate_changes():
    steps = [{"rate": 1.8, "duration": 300}, {"rate": 2.4, "duration": 300}]
    result = at_load(1, {"arrivals": {"use": "piecewise", "steps": steps}, "warm_up": 100})
    assert means(result)["overload"] == 1
    assert means(result)["latency_mean"] == pytest.approx(mean_latency(result))
    assert any("`warm_up` is ignored" in text for text in result.notes)


@pytest.mark.parametrize(
    "arrivals", [{"rate": 2.4, "duration": 20}, burst(288, at="200d", spread=120)]
)
def test_overload_is_seen_in_a_very_short_run_and_a_very_long_one(arrivals):
    found = means(run(ONE_QUEUE, {"arrivals": arrivals}))
    assert found[["overload", "peak_demand"]].tolist() == pytest.approx([1, 2.4], rel=0.01)


def test_a_bounded_queue_does_not_hide_overload():
    found = means(at_load(1.2, {"platform.queue": 3}))
    assert found["overload"] == 1
    assert found["completed"] + found["rejected"] == found["arrivals"] > found["completed"]


def test_a_run_that_is_cut_off_leaves_students_unfinished():
    found = means(at_load(1.2, {"until": 1000}))
    assert found["unfinished"] == found["arrivals"] - found["completed"] > 300


@pytest.mark.parametrize("trouble", ["outages", "stalls"])
@pytest.mark.parametrize(("duration", "overloaded"), [(20, 0), (40, 1)])
def test_losing_workers_is_overload_once_a_window_cannot_do_its_work(trouble, duration, overloaded):
    result = at_load(0.5, {f"platform.{trouble}": [{"at": 700, "duration": duration}]})
    assert means(result)["overload"] == overloaded


@pytest.mark.parametrize(("batch", "overloaded"), [(1, 1), (10, 0)])
def test_batches_can_cure_an_overloaded_diagnosis_pool(batch, overloaded):
    pool = {"workers": 1, "batch": batch, "per_student": 0.1}
    result = at_load(0.5, {"platform.diagnosis_pool": pool, "platform.service.diagnosis": 2})
    assert means(result)["overload"] == overloaded
    assert (means(result)["time_to_diagnosis_p95"] > 100) == overloaded


def test_demand_is_the_work_that_a_burst_asks_for():
    result = run(ONE_QUEUE, {"arrivals": burst(600, at=100, spread=120)})
    assert means(result)["peak_demand"] == pytest.approx(5, rel=0.001)
    timeline = result.table("timeline")
    expected = 5 * timeline["time"].between(100, 220, "left")
    assert timeline["demand"].tolist() == pytest.approx(expected.tolist(), abs=0.01)


def test_the_shipped_retry_storm_outlasts_its_trigger_and_its_cure_recovers():
    quick = {"replications": 1, "data": {"bank": {"items": 50}}, "metrics": ["overload"]}
    result = cat_sim.run("retry_storm", changes=quick)
    timeline = result.table("timeline")

    def completed(rows, start, end):
        rows = rows[rows["time"].between(start, end)]
        return rows["completed"].sum() / rows["arrived"].sum()

    storm, cure = (rows for _, rows in timeline.groupby("platform.queue", sort=False))
    assert completed(storm, 400, 580) > 0.85
    assert completed(storm, 700, 1780) == 0
    assert completed(cure, 700, 1780) > 0.95
    assert result.summary["mean"].tolist() == [1, 0]

    untriggered = {**quick, "platform.stalls": [], "platform.queue": None}
    assert (
        completed(cat_sim.run("retry_storm", changes=untriggered).table("timeline"), 700, 1780)
        > 0.95
    )


def test_a_burst_shorter_than_the_window_is_not_averaged_away():
    found = means(run(ONE_QUEUE, {"arrivals": burst(80, at=100, spread=10)}))
    assert found[["overload", "peak_demand"]].tolist() == pytest.approx([1, 8], rel=0.01)


@pytest.mark.parametrize(("at", "noted"), [(10, False), ("2h", True)])
def test_an_outage_after_everyone_has_left_is_noted(at, noted):
    result = run({"platform.outages": [{"at": at, "duration": 5}]})
    assert any("after everyone has left" in text for text in result.notes) == noted


def written_as(form, students, seconds, tmp_path):
    """A peak, and then a long trickle."""
    peak, trickle = (
        {"rate": students / seconds, "duration": seconds},
        {"rate": 0.1, "duration": 100},
    )
    if form == "burst":
        return [burst(students, spread=seconds), burst(10, at=seconds, spread=100)]
    if form == "piecewise":
        return {"use": "piecewise", "steps": [peak, trickle]}
    if form == "daily":
        profile = [students] + [0.1 * seconds] * round(100 / seconds)
        return {
            "use": "daily",
            "students": students + 10,
            "profile": profile,
            "day": seconds * len(profile),
        }
    rng = np.random.default_rng(1)
    times = np.append(rng.uniform(0, seconds, students), seconds + rng.uniform(0, 100, 10))
    pd.DataFrame({"time": times}).to_csv(tmp_path / "trace.csv", index=False)
    return {"use": "trace", "file": str(tmp_path / "trace.csv")}


@pytest.mark.parametrize("form", ["burst", "piecewise", "daily", "trace"])
@pytest.mark.parametrize(("students", "seconds"), [(60, 5), (1080, 600)])
def test_the_same_arrivals_get_the_same_verdict_in_any_form(form, students, seconds, tmp_path):
    """A short peak at six times what two workers can do, and a long one at 90%."""
    arrivals = written_as(form, students, seconds, tmp_path)
    found = means(run(ONE_QUEUE, {"arrivals": arrivals, "metrics": ["overload", "peak_demand"]}))
    assert found["overload"] == (students / seconds > 2)
    assert found["peak_demand"] == pytest.approx(students / seconds, rel=0.02)


def test_a_burst_is_found_in_a_long_trace():
    rng = np.random.default_rng(1)
    times = np.append(rng.uniform(0, 80_000, 200_000), rng.uniform(30_000, 30_008, 400))
    curve = ArrivalCurve([fit_rate_steps(times)])
    assert curve.shortest_peak() == 8
    came = np.diff(curve.before(np.array([0, 20_000, 30_000, 30_008.0])))
    assert came[[0, 2]] == pytest.approx([50_000, 420], rel=0.03)


def test_the_pool_that_is_asked_for_too_much_is_named_and_not_the_one_that_waits_for_it():
    routes = {"first_stage": step("app", 0.1, step("db", 0.6)), "diagnosis": step("app", 0)}
    pools = {"app": {"workers": 2, "replicas": 2, "price": 3}, "db": {"workers": 1, "price": 5}}
    arrivals = {"rate": 2, "duration": 300}
    result = run(ONE_QUEUE, {"platform": {"pools": pools, "routes": routes}, "arrivals": arrivals})
    found = means(result)
    assert found[["peak_load.app", "peak_load.db"]].tolist() == pytest.approx([0.35, 1.2], rel=1e-3)
    assert found["peak_load"] == found["peak_load.db"]
    assert found["worst_utilization.app"] > 0.99
    assert any("ask the pool db for 120%" in text for text in result.notes)
    hours = result.table("timeline")["width"].sum() / 3600
    assert found[["cost.app", "cost"]].tolist() == pytest.approx([6 * hours, 11 * hours])
    timeline = result.table("timeline")
    assert timeline["busy.db"] @ timeline["width"] == pytest.approx(0.6 * found["arrivals"])


def test_demand_counts_logins_and_autosaves():
    service = {"first_stage": 0.1, "diagnosis": 0, "login": 0.2, "autosave": 0.05}
    changes = {"platform.service": service, "platform.every": {"autosave": 3}, "think_time": 10}
    found = means(run(ONE_QUEUE, changes))
    assert found["peak_demand"] == pytest.approx(0.1 + 0.2 + 3 * 0.05, rel=1e-3)


def test_a_short_incident_in_a_long_run_is_kept_in_detail():
    long = {"arrivals": {"rate": 0.5, "duration": 3500}, "platform.service.first_stage": 1}
    result = run(
        ONE_QUEUE, long, {"platform.stalls": [{"at": 2000, "duration": 60}]}, {"keep": ["requests"]}
    )
    incident, requests = result.table("incident"), result.table("requests")
    assert incident["width"].max() <= 3 < 32 <= result.table("timeline")["width"].max()
    start, end = incident["time"].min(), (incident["time"] + incident["width"]).max()
    assert 1900 < start < 2000 and 2080 < end < 2300
    assert incident["requests"].sum() == requests.eval("sent + latency").between(start, end).sum()
    assert incident["queue_max"].max() == means(result)["queue_max"]
