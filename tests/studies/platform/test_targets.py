"""Targets: failures never help to meet one, and a risk is shown or the target is missed."""

import pytest
import yaml
from scipy import stats

import cat_sim
from cat_sim.metrics.verdicts import TargetResult, replications_needed, risk_upper_bound
from tests.cli.harness import cat
from tests.studies.platform.examples import ONE_QUEUE, document, means, run

REFUSING = {
    **ONE_QUEUE,
    "arrivals": {"rate": 40, "duration": 20},
    "platform": {"workers": 1, "queue": 0, "service": {"first_stage": 1, "diagnosis": 1}},
}


def test_a_platform_that_refuses_nearly_everyone_misses_its_latency_target(tmp_path):
    file = tmp_path / "refusing.yaml"
    values = document(REFUSING, {"targets": {"latency_p95": {"max": "100ms"}}}).values
    file.write_text(yaml.safe_dump(values), encoding="utf-8")
    cat("run", file, "--out", tmp_path / "run", status=3)


def test_however_quick_the_few_answers_are():
    names = ["latency_mean", "latency_p50", "latency_p99", "worst_latency_p95", "wait_mean"]
    result = run(REFUSING, {"targets": {name: {"max": 60} for name in names}})
    assert not result.table("targets")["met"].any()
    found = means(result)
    assert found["error_rate"] > 0.9
    assert found[names[:4]].tolist() == pytest.approx([1] * 4)


def test_a_percentile_can_bear_as_many_failures_as_lie_beyond_it():
    few = {"platform.queue": 3, "arrivals": {"rate": 1.3, "duration": 1500}}
    names = ["latency_p95", "latency_p99", "wait_mean.first_stage"]
    result = run(ONE_QUEUE, few, {"targets": {name: {"max": 60} for name in names}})
    targets, found = result.table("targets").set_index("metric"), means(result)
    assert 0.01 < found["error_rate"] < 0.05
    assert targets["met"].tolist() == [True, False, True]
    accepted = 1 - found["error_rate.first_stage"]
    assert targets["mean"].iloc[2] == pytest.approx(found["wait_mean.first_stage"] / accepted)


@pytest.mark.parametrize(("missed", "count"), [(0, 59), (3, 60), (7, 8)])
def test_the_risk_ruled_out_makes_so_few_misses_a_one_in_twenty_chance(missed, count):
    assert stats.binom.cdf(missed, count, risk_upper_bound(missed, count)) == pytest.approx(0.05)
    assert (
        risk_upper_bound(0, replications_needed(0.05))
        <= 0.05
        < risk_upper_bound(0, replications_needed(0.05) - 1)
    )


def test_a_target_with_a_risk_counts_the_replications_that_miss():
    def judged(risk, replications=12):
        small = {"arrivals.duration": 20, "replications": replications, "metrics": ["miss_rate"]}
        return run(ONE_QUEUE, small, {"targets": {"arrivals": {"max": 24, "risk": risk}}})

    result = judged(0.7)
    each = result.table("replications").pivot(index="replication", columns="metric")["value"]
    missed, row = (each["arrivals"] > 24).sum(), result.table("targets").iloc[0]
    assert 0 < missed == row["missed"] == each["miss_rate"].sum()
    assert row["met"]
    assert row["risk_high"] == pytest.approx(risk_upper_bound(missed, 12))
    miss_rate = result.summary.set_index("metric").loc["miss_rate"]
    assert stats.binom.cdf(missed, 12, miss_rate["high"]) == pytest.approx(0.025)
    assert not judged(0.99 * row["risk_high"]).table("targets")["met"].item()
    assert any("`replications: 59` or more" in text for text in judged(0.05, 2).notes)


def test_one_replication_leaves_a_risk_undecided_and_says_what_it_needs(tmp_path, no_report):
    file = tmp_path / "one.yaml"
    aims = {"targets": {"latency_p95": {"max": 60, "risk": 0.01}}, "arrivals.duration": 20}
    file.write_text(yaml.safe_dump(document(ONE_QUEUE, aims).values), encoding="utf-8")
    output = cat("run", file, "--out", tmp_path / "run", status=3).output
    row = cat_sim.Result(tmp_path / "run").table("targets").iloc[0]
    assert (row["verdict"], row["needed"]) == ("undecided", 299)
    assert "undecided whether the platform holds" in output
    assert "about 299 replications would decide it" in output
    assert "MISSED" not in output


@pytest.mark.parametrize(
    ("found", "verdict"),
    [
        ((1.0, 0.5, 1.5, 5, 0), "met"),
        ((1.9, 1.5, 2.3, 5, 1), "undecided"),
        ((2.1, 1.7, 2.5, 5, 3), "undecided"),
        ((3.0, 2.5, 3.5, 5, 4), "missed"),
        ((40.0, 0.0, 160.0, 2, 2), "missed"),
        ((1.0, 0.5, 1.5, 59, 0, 0.05), "met"),
        ((1.0, 0.5, 1.5, 59, 6, 0.05), "undecided"),
        ((1.0, 0.5, 1.5, 59, 7, 0.05), "missed"),
    ],
)
def test_a_verdict_is_given_only_where_the_evidence_bears_it(found, verdict):
    assert stats.binom.sf(6, 59, 0.05) < 0.05 < stats.binom.sf(5, 59, 0.05)
    assert TargetResult("max", 2, *found).verdict == verdict
