"""Routes of several steps, with constant times that can be followed on paper."""

import numpy as np
import pytest
from pydantic import ValidationError

from cat_sim.serving.options import Platform
from tests.serving.harness import ONE_ITEM, burst, network, outcomes, simulate, step, total

APP, DB = 0, 1
STAYS_OPEN = {"rate": 1e-9, "duration": 100}


def tiers(app=None, db=None):
    return {"app": {"workers": 2, **(app or {})}, "db": {"workers": 1, **(db or {})}}


def test_a_worker_is_held_during_its_calls_and_freed_between_steps():
    held, requests = network(burst(3), tiers(), [step("app", 1, step("db", 10))])
    assert requests[["ended", "wait"]].tolist() == [(11, 0), (21, 10), (31, 11 + 9)]
    assert (total(held, "worked", APP), total(held, "worked", DB)) == (11 + 21 + 20, 30)
    freed, requests = network(burst(3), tiers(), [step("app", 1), step("db", 10)])
    assert requests[["ended", "wait"]].tolist() == [(11, 0), (21, 10), (31, 1 + 19)]
    assert total(freed, "worked", APP) == 3


def test_calls_follow_one_another_and_nest():
    pools = {**tiers(), "disk": {"workers": 1}}
    route = [step("app", 1, step("db", 2, step("disk", 4)), step("disk", 8)), step("db", 16)]
    history, requests = network(burst(1), pools, route)
    assert requests["latency"].tolist() == [31]
    assert [total(history, "worked", pool) for pool in range(3)] == [15, 6 + 16, 12]


@pytest.mark.parametrize(
    ("cancel", "app", "db"),
    [("never", 11 + 21 + 20 + 3, 30), ("queued", 11 + 21, 20), ("running", 4 + 4, 3)],
)
def test_what_goes_on_after_a_timeout_is_wasted_in_every_pool(cancel, app, db):
    route = [step("app", 1, step("db", 10)), step("app", 1)]
    arrivals, pools = [burst(2), burst(1, at=1e-9), STAYS_OPEN], tiers()
    history, requests = network(arrivals, pools, route, timeout=4, cancel=cancel)
    assert requests["latency"] == pytest.approx([4, 4, 4])
    assert requests["wait"] == pytest.approx([0, 3, 4])
    for pool, seconds in ((APP, app), (DB, db)):
        assert total(history, "worked", pool) == pytest.approx(seconds)
        assert total(history, "wasted", pool) == pytest.approx(seconds)


def test_an_answer_on_the_dot_of_the_timeout_counts():
    history, _ = network(burst(2), tiers(), [step("app", 1, step("db", 1))], timeout=3)
    assert outcomes(history) == ["completed"] * 2


def test_a_call_that_is_refused_fails_the_attempt_and_frees_the_caller():
    history, requests = network(burst(2), tiers(db={"queue": 0}), [step("app", 1, step("db", 5))])
    assert outcomes(history) == ["completed", "rejected"]
    assert requests[["ended", "refused"]].tolist() == [(1, 1), (6, 0)]
    assert (total(history, "worked", APP), total(history, "wasted", APP)) == (7, 1)


@pytest.mark.parametrize(("down", "db_worked"), [("app", 5 + 5), ("db", 2 + 5)])
def test_an_outage_of_either_pool_crashes_the_attempt(down, db_worked):
    pools = tiers(**{down: {"outages": [{"at": 3, "duration": 4}]}})
    retry = {"backoff": 10, "jitter": False}
    history, requests = network(burst(1), pools, [step("app", 1, step("db", 5))], retry=retry)
    assert requests[["attempts", "latency"]].tolist() == [(2, 3 + 10 + 6)]
    assert (total(history, "worked", APP), total(history, "worked", DB)) == (3 + 6, db_worked)
    assert (total(history, "wasted", APP), total(history, "wasted", DB)) == (3, db_worked - 5)


@pytest.mark.parametrize(("frozen", "latency", "db_worked"), [("app", 13, 5), ("db", 16, 15)])
def test_a_stall_of_either_pool_holds_the_request_up(frozen, latency, db_worked):
    pools = tiers(**{frozen: {"stalls": [{"at": 3, "duration": 10}]}})
    route = [step("app", 1, step("db", 5))]
    history, requests = network(burst(1), pools, route)
    assert requests["latency"].tolist() == [latency]
    assert (total(history, "worked", APP), total(history, "worked", DB)) == (latency, db_worked)
    assert network(burst(1), pools, route, timeout=8)[1]["latency"].tolist() == [8]


@pytest.mark.parametrize(
    ("balance", "waits"), [("round_robin", [0, 80, 0]), ("least_busy", [0] * 3)]
)
def test_round_robin_queues_behind_a_long_request_and_least_busy_does_not(balance, waits):
    """The first student's diagnosis holds one replica from 26 to 126."""
    pools = {"app": {"workers": 1, "replicas": 2, "balance": balance}}
    routes = {"first_stage": step("app", 1), "diagnosis": step("app", 100)}
    arrivals = [burst(1, at=at) for at in (0, 36, 46, 56)]
    history = simulate(arrivals, ONE_ITEM, think=25, until=200, pools=pools, routes=routes)
    firsts = np.sort(history.requests[history.requests["kind"] == 0], order="arrival")
    assert firsts["wait"][1:].tolist() == waits


def test_each_replica_has_its_own_queue_limit():
    history, _ = network(
        burst(7), {"app": {"workers": 1, "replicas": 3, "queue": 1}}, step("app", 1)
    )
    assert outcomes(history) == [*["completed"] * 6, "rejected"]
    assert history.readings["pools"]["longest"][:, APP].max() == 3


@pytest.mark.parametrize(("balance", "latency"), [("sticky", 4 + 3), ("round_robin", 4 + 1)])
def test_a_new_replica_is_no_help_to_students_who_stick_to_the_old_one(balance, latency):
    pool = {"workers": 1, "balance": balance, "schedule": [{"at": 0.5, "replicas": 2}]}
    pools = {"app": pool, "gate": {"workers": 9, "stalls": [{"at": 1, "duration": 9}]}}
    route = [step("app", 0), step("gate", 2), step("app", 2)]
    _, requests = network(burst(2), pools, route)
    assert requests["ended"].max() == 8 + latency


def test_an_outage_takes_whole_replicas_and_the_balancer_steers_round_them():
    pool = {"workers": 2, "replicas": 4, "outages": [{"at": 1, "duration": 50, "share": 0.3}]}
    history, requests = network([burst(8), burst(8, at=20)], {"app": pool}, step("app", 2))
    assert outcomes(history).count("abandoned") == 4
    assert sorted(requests["latency"][requests["arrival"] >= 8]) == [2] * 4 + [4] * 4


ONE = {"workers": 1}
HPA = {"use": "hpa", "max_replicas": 4}


@pytest.mark.parametrize(
    ("platform", "message"),
    [
        (
            {"routes": {"diagnosis": step("app", 1, step("app", 1))}},
            "deadlock, since app calls app",
        ),
        (
            {
                "routes": {
                    "login": step("app", 1, step("db", 1)),
                    "diagnosis": step("db", 1, step("app", 1)),
                }
            },
            "could deadlock",
        ),
        ({"routes": {"diagnosis": step("ap", 1)}}, "no pool 'ap'. Did you mean 'app'"),
        ({"routes": {"logon": step("app", 1)}}, r"routes\.logon`: nobody makes this request"),
        ({"every": {"autosave": 60}}, r"Add `routes\.autosave`"),
        ({"every": {"diagnosis": 60}}, "students wait for this request"),
        ({"queue": 5}, "`queue` belongs to one of them"),
        ({"service": {"diagnosis": 1}}, "no `service`"),
        ({"pools": {"a.b": ONE}}, "letters, digits"),
        ({"pools": {"app": {**ONE, "autoscale": {"use": "hpa"}}}}, "`max_replicas`"),
        (
            {"pools": {"app": {**ONE, "replicas": 2, "autoscale": {"max_workers": 4}}}},
            "has replicas",
        ),
        ({"pools": {"app": {**ONE, "replicas": 5, "autoscale": {"max_replicas": 4}}}}, "to 5 or"),
        ({"pools": {"app": {**ONE, "schedule": [{"at": 9, "replicas": 2}] * 2}}}, "back in time"),
        ({"routes": {"diagnosis": {"pool": "app"}}}, "`service` is missing"),
        ({"routes": {"diagnosis": {"delay": 1, "pool": "app"}}}, "takes no worker"),
        ({"routes": {"diagnosis": {"delay": 1, "chance": 20}}}, "less than or equal to 1"),
        ({"pools": {"app": {**ONE, "cores": 0}}}, "greater than or equal to"),
        ({"pools": {"app": {**ONE, "slowdown": -1}}}, "greater than or equal to"),
        ({"cores": 2}, "`cores` belongs to one of them"),
        ({"visit": {"start": ["rules"]}}, r"visit\.start: 'rules' has no route"),
        ({"visit": {"end": "diagnosis"}}, "makes its diagnosis requests already"),
        ({"pools": {"app": {**ONE, "autoscale": {**HPA, "utilization": 70}}}}, "up to 1,"),
        ({"pools": {"app": {**ONE, "autoscale": {**HPA, "cpu_request": 1}}}}, "Give both"),
    ],
)
def test_a_network_that_cannot_work_is_refused(platform, message):
    working = {"pools": tiers(), "routes": {"diagnosis": step("app", 1)}}
    with pytest.raises(ValidationError, match=message):
        Platform.model_validate(working | platform)


def test_a_delay_holds_its_caller_and_no_slowdown_stretches_it():
    route = [{"delay": 2}, step("app", 1, {"delay": 10}, step("db", 1))]
    history, requests = network(burst(3), tiers(app={"slowdown": 3}, db={"workers": 2}), route)
    assert requests["latency"].tolist() == [16, 16, 30]
    assert (total(history, "worked", APP), total(history, "worked", DB)) == (3 * 14, 3)


def test_busy_workers_share_the_cores_and_a_held_one_uses_none():
    pools = tiers(app={"workers": 3, "cores": 1}, db={"workers": 9})
    arrivals, route = [burst(2), burst(1, at=5)], step("app", 2, step("db", 10))
    history, requests = network(arrivals, pools, route)
    assert requests["latency"] == pytest.approx([14, 14, 12])
    assert total(history, "computed", APP) == pytest.approx(6)


@pytest.mark.parametrize(
    ("trouble", "ended"),
    [
        ({}, [7, 8]),
        ({"stalls": [{"at": 2, "duration": 10}]}, [17, 18]),
        ({"outages": [{"at": 3, "duration": 99, "share": 0.5}]}, [3, 7]),
    ],
)
def test_a_stall_stops_shared_cores_and_an_outage_takes_its_share_of_them(trouble, ended):
    pools = {"app": {"workers": 2, "cores": 1, **trouble}}
    history, requests = network([burst(1), burst(1, at=1)], pools, step("app", 4))
    assert requests["ended"] == pytest.approx(ended)
    assert total(history, "computed") == pytest.approx(5 if "outages" in trouble else 8)


@pytest.mark.parametrize(("cancel", "latency"), [("never", 6.5), ("running", 5.5)])
def test_a_request_that_is_cancelled_frees_its_share_of_the_cores(cancel, latency):
    pools, arrivals = {"app": {"workers": 9, "cores": 1}}, [burst(2), burst(1, at=5)]
    _, requests = network(arrivals, pools, step("app", 4.5), timeout=6.5, cancel=cancel)
    assert requests["latency"][-1] == pytest.approx(latency)
