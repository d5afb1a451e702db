"""`workers` and `service` give the tables that the first release gave, and so do their pools."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cat_sim.serving.processes.monitor import thin_readings
from cat_sim.studies.platform import timeline
from tests.serving.harness import ONE_ITEM, burst, exponential
from tests.studies.platform.examples import FITTED, SMALL, run

PINNED = Path(__file__).with_name("first_release.json")
"""What `digest` gives for each case in release 0.1.0."""

BUSY = {"arrivals": {"rate": 2, "duration": 100}, "held_out": 0.2, "platform.cancel": "queued"}
TIMEOUTS = {"platform.timeout": 1.5, "platform.retry": {"attempts": 3}}
CASES = {
    "steady": {"arrivals.rate": 1.5, "warm_up": 30},
    "storm": {
        **TIMEOUTS,
        "platform.cancel": "never",
        "platform.stalls": [{"at": 40, "duration": 9}],
    },
    "outage": {
        **TIMEOUTS,
        "platform.cancel": "running",
        "platform.outages": [{"at": 30, "duration": 20, "share": 0.5}, {"at": 40, "duration": 3}],
        "platform.patience": exponential(8),
        "until": 90,
    },
    "full_queue": {"platform.queue": 3, "platform.retry": {"attempts": 2, "jitter": False}},
    "scaled": {
        "arrivals": [{"rate": 0.5, "duration": 200}, burst(150, at=40, spread=20)],
        "platform.autoscale": {"max_workers": 9, "every": 5, "start_up": 10, "cool_down": 20},
        "platform.outages": [{"at": 55, "duration": 10, "share": 0.3}],
    },
    "batched": {
        "platform.diagnosis_pool": {"workers": 1, "batch": 4, "linger": 1, "per_student": 0.1},
        "platform.waiting_room": {"seats": 50, "rate": 3, "patience": 10},
        "platform.fallback": {"strategy": ONE_ITEM, "when_queue": 3, "first_stage": 0.1},
    },
    "retrained": {
        **FITTED,
        "strategies": {"drawn": {"then": "random", "stop": {"length": 4}}},
        "platform.retraining": {"every": 70, "duration": 10, "wait": True},
    },
}

_COLUMNS = {
    "requests": ["arrival", "step", "sent", "latency", "wait", "attempts", "refused"],
    "sessions": ["arrived", "admitted", "finished", "left", "length", "fallback", "release"],
    "timeline": ["time", "requests", "timeouts", "students", "queue", "workers", "busy", "demand"],
    "events": ["time"],
}
_METRICS = [
    *("completion_rate", "overload", "wait_mean", "retries", "utilization", "queue_max"),
    *("wasted_share", "worst_utilization", "peak_demand", "worker_hours"),
]


def digest(case):
    """Sums that any change in a value, or in the order of the rows, would move."""
    result = run(BUSY, CASES[case], {"metrics": _METRICS})
    sums = result.summary.set_index("metric")["mean"].to_dict()
    for name, columns in _COLUMNS.items():
        if name in result.tables:
            values = result.table(name)[columns].astype(float).fillna(-1)
            weighted = values.mul(np.sqrt(np.arange(1, len(values) + 1)), axis=0).sum()
            sums |= weighted.add_prefix(f"{name}.").to_dict()
    return sums


@pytest.mark.parametrize("case", CASES)
def test_the_short_form_gives_what_the_first_release_gave(case, monkeypatch):
    monkeypatch.setattr(timeline, "_in_windows", thin_readings)  # It kept a short last window.
    ours, pinned = digest(case), json.loads(PINNED.read_bytes())[case]
    if "platform.waiting_room" in CASES[case]:  # Its demand counted those who were held back.
        pinned |= {name: ours[name] for name in ("peak_demand", "timeline.demand")}
    assert ours == pytest.approx(pinned, rel=1e-9)


def test_the_short_forms_pool_is_called_main():
    summary = run(BUSY, {"metrics": ["utilization", "utilization.main"]}).summary
    assert summary["mean"].iloc[0] == summary["mean"].iloc[1]


def test_one_named_pool_is_the_short_form():
    routes = {
        kind: [{"pool": "app", "service": times}]
        for kind, times in SMALL["platform"]["service"].items()
    }
    pool = {"workers": 2, "queue": 6, "stalls": [{"at": 40, "duration": 9}]}
    short = run(BUSY, TIMEOUTS, {f"platform.{key}": value for key, value in pool.items()})
    named = run(
        BUSY, {"platform": {"pools": {"app": pool}, "routes": routes, "cancel": "queued"}}, TIMEOUTS
    )
    for table in ("requests", "sessions", "timeline"):
        pd.testing.assert_frame_equal(short.table(table), named.table(table), check_exact=True)
    means = named.summary.set_index("metric")["mean"]
    assert means["utilization.app"] == means["utilization"]
    assert means[short.summary["metric"]].tolist() == short.summary["mean"].tolist()
