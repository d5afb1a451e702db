"""What the report tells a manager and an engineer about a network."""

import re

import pytest

from cat_sim.report import findings
from cat_sim.runs import RunFolder
from tests.serving.harness import step
from tests.studies.platform.examples import ONE_QUEUE, means, run

TWO_TIERS = {
    **ONE_QUEUE,
    "replications": 2,
    "arrivals": {"rate": 2, "duration": 60},
    "platform": {
        "pools": {"app": {"workers": 2, "replicas": 2, "price": 30}, "db": {"workers": 2}},
        "routes": {
            "login": step("app", 0.1, step("db", 0.6)),
            "first_stage": step("app", 0.1),
            "diagnosis": step("app", 0),
        },
    },
    "targets": {"latency_p95.login": {"max": 9}},
}


def told(result):
    return findings(RunFolder.open(result.folder))


def test_it_opens_with_the_verdict_the_cost_the_risk_and_the_headroom():
    result = run(TWO_TIERS)
    verdict, *rest = told(result)
    room = " ".join(rest)
    assert verdict == "The platform holds: it meets every target."
    assert f"The whole run costs {means(result)['cost']:.2f}" in room
    assert "none of the 2 replications, which still leaves a risk of up to 78%" in room
    assert "ask the db pool for 60% of what it can serve, and the app pool for 40%" in room
    assert "The db pool runs out first, at about 67% more students" in room


def test_the_pool_that_breaks_first_is_named_with_the_cheapest_way_to_hold():
    sweep = {"sweep": {"platform.pools.db.workers": [1, 3], "platform.pools.app.replicas": [2, 5]}}
    text = told(run(TWO_TIERS, sweep, {"targets": {"overload": {"max": 0}}}))
    assert text[0].startswith("The platform holds with db workers = 3, but not with db workers = 1")
    assert text[1].startswith(
        "The cheapest way to hold is with db workers = 3 and app replicas = 2"
    )
    assert "demand passes the workers of the db pool at the start" in " ".join(text)


def test_a_stall_gets_a_close_up_and_a_failed_latency_its_reason():
    stalled = {
        "arrivals": {"rate": 1, "duration": 400},
        "platform.pools.db.stalls": [{"at": 200, "duration": 50}],
        "platform.timeout": 3,
    }
    result = run(TWO_TIERS, stalled)
    text = " ".join(told(result))
    assert "of the db pool stall at 3 min 20 s, then the first request times out" in text
    share = float(re.search(r"never answered \(([\d.]+)%", text)[1])
    assert share == pytest.approx(100 * means(result)["error_rate.login"], abs=0.05)
    assert "Outages and stalls aside, students at their peak" in text
    assert "more students" not in text
    assert 'id="incident"' in result.report.read_text("utf-8")
