"""Each summary row, worked out again from the detailed tables or from theory."""

import numpy as np
import pytest
from scipy import stats

import cat_sim
from cat_sim.serving.records import KINDS, OUTCOMES, Traffic
from tests.serving.harness import HYBRID, ONE_ITEM, burst
from tests.studies.platform.examples import ONE_QUEUE, SMALL, TROUBLED, means, run

CALM = {"platform.workers": 100, "platform.timeout": None}


@pytest.fixture(scope="module")
def troubled():
    return run(TROUBLED)


def assert_row(result, metric, per_replication):
    row = result.summary.set_index("metric").loc[metric]
    values = np.asarray(per_replication, float)
    margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    assert row["n"] == len(values) == 3
    assert row["mean"] == pytest.approx(values.mean())
    assert row["high"] == pytest.approx(values.mean() + margin)


def test_the_summary_has_a_row_for_each_metric_and_no_k(troubled):
    summary = troubled.summary
    assert list(summary) == ["name", "k", "metric", "mean", "low", "high", "n"]
    assert summary["metric"].is_unique
    assert summary["k"].isna().all()
    assert (summary["low"] <= summary["mean"]).all()


def test_counts_are_means_per_replication_and_the_outcomes_add_up(troubled):
    counts = troubled.table("sessions").groupby("replication")["outcome"].value_counts().unstack()
    assert set(counts) == {"completed", "abandoned"}
    for outcome in counts:
        assert_row(troubled, outcome, counts[outcome])
    assert_row(troubled, "completion_rate", counts["completed"] / counts.sum(axis=1))
    assert means(troubled)[list(OUTCOMES)].sum() == pytest.approx(means(troubled)["arrivals"])


@pytest.mark.parametrize("kind", [None, *KINDS])
def test_failures_only_ever_raise_latency_and_waits_are_per_attempt(troubled, kind):
    requests, suffix = troubled.table("requests"), f".{kind}" if kind else ""
    assert (requests["outcome"] != "completed").any()
    assert requests["refused"].any()
    own = requests[requests["kind"] == kind] if kind else requests
    groups, answered = (
        rows.groupby("replication") for rows in (own, own.query("outcome == 'completed'"))
    )
    assert_row(troubled, f"error_rate{suffix}", 1 - answered.size() / groups.size())
    assert_row(troubled, f"wait_mean{suffix}", groups["wait"].sum() / groups["attempts"].sum())
    for percent in (50, 95, 99):
        both = (
            rows["latency"].agg(np.percentile, percent, method="inverted_cdf")
            for rows in (groups, answered)
        )
        assert_row(troubled, f"latency_p{percent}{suffix}", np.maximum(*both))


def test_the_answer_log_holds_what_was_answered(troubled):
    answers, sessions = troubled.table("answers"), troubled.table("sessions")
    tests = answers.groupby(["replication", "arrival"])["step"]
    assert (tests.min() == 1).all()
    assert tests.max().tolist() == sessions["length"][sessions["length"] > 0].tolist()
    lengths = sessions.groupby("replication")["length"].mean()
    assert_row(troubled, "test_length", lengths)
    calm = run(TROUBLED, CALM).table("sessions")
    assert_row(troubled, "items_lost", calm.groupby("replication")["length"].mean() - lengths)


def test_the_timeline_adds_up_to_the_summary(troubled):
    timeline = troubled.table("timeline")
    totals = timeline.groupby("replication").sum(numeric_only=True)
    totals = totals.rename(columns={"arrived": "arrivals"})
    for count in ("arrivals", "completed", "abandoned", "requests", "timeouts", "refusals"):
        assert_row(troubled, count, totals[count])
    seconds = timeline[["busy", "workers", "queue"]].mul(timeline["width"], axis=0)
    seconds = seconds.groupby(timeline["replication"]).sum()
    assert_row(troubled, "utilization", seconds["busy"] / seconds["workers"])
    assert_row(troubled, "worker_hours", seconds["workers"] / 3600)
    # Little's law, between the pool's own account and the students'.
    waited = troubled.table("requests").groupby("replication")["wait"].sum()
    assert_row(troubled, "queue_mean", waited / totals["width"])
    assert (timeline.groupby("replication")["students"].last() == 0).all()


def test_events_say_what_broke_first(troubled):
    events = troubled.table("events").query("replication == 0").set_index("event")["time"]
    sessions = troubled.table("sessions").query("replication == 0")
    first = sessions.groupby("outcome")["left"].min()
    assert events["first_abandoned"] == pytest.approx(first["abandoned"])
    assert events[["first_timeout", "first_refusal"]].min() < events["first_abandoned"]


def test_harm_is_the_gap_to_the_same_students_on_an_unloaded_platform(troubled):
    loaded, unloaded = means(troubled), means(run(TROUBLED, CALM))
    assert unloaded[["items_lost", "log_loss_change", "rmse_change"]].tolist() == [0, 0, 0]
    for metric in ("log_loss", "rmse"):
        assert loaded[f"{metric}_change"] == pytest.approx(loaded[metric] - unloaded[metric])
        assert loaded[f"{metric}_change"] > 0


def test_a_fallback_counts_as_harm():
    cheap = {"platform.fallback": {"strategy": ONE_ITEM, "when_queue": 3}, "arrivals.rate": 3}
    loaded, unloaded = means(run(cheap)), means(run(cheap, {"platform.workers": 100}))
    assert loaded["fallback_rate"] > 0.2
    assert loaded["items_lost"] == pytest.approx(4 * loaded["fallback_rate"])
    assert loaded["rmse_change"] == pytest.approx(loaded["rmse"] - unloaded["rmse"])


def test_unloaded_scores_are_those_of_the_clock_free_study():

    shared = {key: SMALL[key] for key in ("seed", "data", "strategies")}
    shared["strategies"] = {"cat": {"then": "d_rule", "stop": {"length": 5}}}
    shared["population"] = {"use": "synthetic", "students": 300}
    timed = means(run(shared, {"arrivals": burst(300, spread=500)}))
    clock_free = means(cat_sim.run({**shared, "study": "cold_start", "k": [5]}))
    for metric in ("log_loss", "accuracy", "auc", "rmse", "bias", "max_exposure", "overlap"):
        assert timed[metric] == pytest.approx(clock_free[metric]), metric


def test_erlang_c_and_littles_law_hold_after_a_warm_up():
    steady = {"arrivals": {"rate": 1.2, "duration": 6000}, "warm_up": 100, "replications": 8}
    rows = run(
        ONE_QUEUE, steady, {"metrics": ["wait_mean.first_stage", "queue_mean", "utilization"]}
    )
    rows = rows.summary.set_index("metric")
    wait = 0.6**2 / (1 - 0.6**2)  # M/M/2 with a mean service of 1.
    for metric, theory in zip(rows.index, (wait, 1.2 * wait, 0.6), strict=True):
        margin = rows.loc[metric, "high"] - rows.loc[metric, "mean"]
        assert abs(rows.loc[metric, "mean"] - theory) < 1.5 * margin < 0.2 * theory


def test_the_worst_window_shows_a_burst_that_the_whole_run_hides():
    arrivals = [{"rate": 1, "duration": 3000}, burst(30, at=1500)]
    found = means(run(ONE_QUEUE, {"arrivals": arrivals, "platform.service.first_stage": 0.5}))
    assert found["latency_p95.first_stage"] < 1
    assert found["worst_latency_p95.first_stage"] > 6
    assert found["worst_utilization"] > found["utilization"] + 0.1


def test_an_exposure_cap_holds_in_the_worst_window_of_a_burst():
    strategies = {"free": HYBRID, "capped": {**HYBRID, "exposure": {"max": 0.2}}}
    burst_ = {"arrivals": burst(1500, spread=180), "platform.workers": 20, "held_out": 0}
    result = run(
        burst_, {"strategies": strategies, "population": {"use": "synthetic", "students": 1500}}
    )
    free, capped = means(result, name="free"), means(result, name="capped")
    assert free["worst_exposure"] >= free["max_exposure"] > 0.35
    assert capped["max_exposure"] < capped["worst_exposure"] < 0.2 + 3.5 * np.sqrt(0.16 / 450)
    served = result.table("answers").query("name == 'capped'")["item"].value_counts()
    assert capped["max_exposure"] == pytest.approx(served.max() / 1500)


def test_differences_are_paired_by_replication():
    result = run({"strategies": {"long": HYBRID, "short": ONE_ITEM}, "replications": 3})
    gaps = result.table("differences").query("name == 'long'").set_index("metric")
    assert gaps.loc["arrivals", ["mean", "low", "high"]].tolist() == [0, 0, 0]
    assert gaps.loc["requests", "mean"] == pytest.approx(2 * means(result, name="long")["arrivals"])
    assert "latency_p95.next_item" not in means(result, name="short")


def test_one_replication_has_no_interval():
    summary = run().summary
    assert summary[["low", "high"]].isna().all(axis=None)
    assert (summary["n"] == 1).all()


@pytest.mark.parametrize("arrivals", [{"rate": 1e-9, "duration": 10}, burst(1)])
def test_a_run_with_nobody_or_one_student_ends_well(arrivals):
    found = means(run({"arrivals": arrivals}))
    assert found["arrivals"] == found["completed"] == arrivals.get("students", 0)


def test_measured_tables_give_the_metrics_of_the_simulated_run(troubled):
    sessions, requests = (
        troubled.table(t).query("replication == 1") for t in ("sessions", "requests")
    )
    traffic = Traffic.from_tables(sessions, requests.sample(frac=1, random_state=1))
    simulated = (
        troubled.table("replications").query("replication == 1").set_index("metric")["value"]
    )
    assert traffic.metrics() == pytest.approx(simulated[list(traffic.metrics())].to_dict())
    bare = Traffic.from_tables(
        sessions[["arrived", "left", "outcome"]], requests[["kind", "outcome", "sent", "latency"]]
    )
    assert bare.metrics()["latency_p95.next_item"] == simulated["latency_p95.next_item"]
    assert np.isnan(bare.metrics()["wait_mean"])
    totals = bare.timeline(np.arange(0, 300.0, 10))[["arrived", "requests"]].sum()
    assert totals.tolist() == simulated[["arrivals", "requests"]].tolist()


def test_a_lognormal_is_given_by_its_median_and_p95():
    service = {"use": "lognormal", "median": "200ms", "p95": "500ms"}
    calm = {"platform.workers": 99, "arrivals": burst(4000, spread=4000)}
    found = means(run(ONE_QUEUE, calm, {"platform.service.first_stage": service}))
    assert found["latency_p50.first_stage"] == pytest.approx(0.2, rel=0.04)
    assert found["latency_p95.first_stage"] == pytest.approx(0.5, rel=0.06)
