"""Workers and service times from logs whose truth is known."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.made_up_logs import SHORT_TEST, arrivals_of, one_queue
from benchmarks.request_logs import fit
from cat_sim.live.logs import server_fit
from cat_sim.live.logs.replay import Server, Stamps
from cat_sim.live.logs.server_fit import fit_server

MEAN = 0.08 * np.exp(0.3**2 / 2)


def fitted(log, workers=None):
    rows = log.assign(kind=pd.Categorical(log["path"]), sent=log["time"])
    return fit_server(rows, Stamps(0, False), workers)


@pytest.mark.parametrize(
    ("day", "workers", "rounded"),
    [("rush", 1, True), ("rush", 4, False), ("busy", 4, True)],
)
def test_the_scenario_gives_its_log_back(tmp_path, day, workers, rounded):
    found = fit(day, workers, rounded, 0, tmp_path)
    assert found.workers == workers and found.holds


def test_a_long_log_is_replayed_in_stretches(monkeypatch):
    monkeypatch.setattr(server_fit, "_STRETCH_SIZES", (800, 800))
    rng = np.random.default_rng(1)
    found = fitted(one_queue(arrivals_of("rush", 4, rng), SHORT_TEST, 4, rng))
    assert found.server == Server(4)
    assert found.services["/next"].mean() == pytest.approx(MEAN, rel=0.03)


def test_time_that_holds_no_worker_shows_at_half_load():
    rng = np.random.default_rng(1)
    found = fitted(one_queue(rng.uniform(0, 800, 500), SHORT_TEST, 1, rng, delay=0.05))
    assert found.server.at_once == 1
    assert found.server.delay == pytest.approx(0.05, rel=0.2)
    assert found.services["/next"].mean() == pytest.approx(MEAN, rel=0.08)


def test_shared_cores_are_told_from_a_queue():
    rng = np.random.default_rng(1)
    sent, work = np.sort(rng.uniform(0, 300, 5000)), rng.lognormal(np.log(0.08), 0.3, 5000)
    log = pd.DataFrame(
        {"time": sent, "path": "/", "latency": Server(2, True).latencies(sent, work)}
    )
    assert fitted(log).server == Server(2, shares=True)


def test_the_replay_of_shared_cores_is_that_worked_out_by_hand():
    sent, work = np.array([0.0, 1, 1, 9]), np.array([3.0, 1, 2, 1])
    assert Server(1, shares=True).latencies(sent, work) == pytest.approx([6, 3, 5, 1])
    assert Server(2, shares=True).latencies(sent, work) == pytest.approx([3.5, 1.5, 2.5, 1])
    assert Server(2, delay=0.5).latencies(sent, work) == pytest.approx([3.5, 1.5, 3.5, 1.5])


@pytest.mark.parametrize("slow_spell", [1, 3])
def test_a_log_without_waiting_gives_only_a_least_number(slow_spell):
    rng = np.random.default_rng(1)
    log = one_queue(rng.uniform(0, 400, 400), SHORT_TEST, 50, rng)
    log.loc[log["time"].between(200, 260), "latency"] *= slow_spell
    found = fitted(log)
    assert found.most is None and found.least == found.server.at_once < 50
    assert found.services["/next"].mean() == pytest.approx(log["latency"].mean(), rel=0.03)
    assert fitted(log, workers=50).server == Server(50)
