"""The platform against queueing theory, and against Ciw."""

from math import factorial

import ciw
import numpy as np
import pytest
import simpy
from scipy.optimize import brentq

from cat_sim.draws import Draws
from cat_sim.serving.records import COMPLETED, REJECTED
from tests.serving.harness import (
    HYBRID,
    burst,
    exponential,
    network,
    plain_queue,
    simulate,
    step,
    total,
)

STUDENTS = 30_000


def poisson(rate, students=STUDENTS):
    return {"rate": rate, "duration": students / rate}


def assert_mean(values, expected):
    """Within four standard errors by batch means, which must themselves be small."""
    means = [batch.mean() for batch in np.array_split(np.asarray(values, float), 30)]
    error = np.std(means, ddof=1) / np.sqrt(len(means))
    assert error < 0.06 * expected
    assert np.mean(means) == pytest.approx(expected, abs=4 * error)


def birth_and_death(rate, leaving):
    """The stationary law of a queue from which `leaving[n - 1]` leave a second when n are in."""
    weights = np.cumprod([1.0, *(rate / np.asarray(leaving))])
    return weights / weights.sum()


def test_erlang_c():
    rate, workers = 2.1, 3
    history, requests = plain_queue(poisson(rate, 100_000), exponential(1), workers=workers)
    queued = rate**workers / factorial(workers) / (1 - rate / workers)
    delayed = queued / (queued + sum(rate**n / factorial(n) for n in range(workers)))
    assert_mean(requests["wait"] > 0, delayed)
    assert_mean(requests["wait"], delayed / (workers - rate))
    assert_mean(requests["wait"] > 1, delayed * np.exp(-(workers - rate)))
    assert total(history, "worked") / total(history, "supplied") == pytest.approx(0.7, abs=0.02)


def test_erlang_a():
    rate, workers, patience = 3.3, 3, 4.0
    _, requests = plain_queue(
        poisson(rate),
        exponential(1),
        workers=workers,
        patience=exponential(patience),
        cancel="queued",
    )
    present = np.arange(200)
    waiting = np.maximum(present - workers, 0)
    law = birth_and_death(rate, (present - waiting + waiting / patience)[1:])
    left_the_queue = np.isclose(requests["wait"], requests["latency"], rtol=1e-9, atol=0)
    assert_mean(left_the_queue, law @ waiting / patience / rate)
    assert_mean(requests["wait"], law @ waiting / rate)


@pytest.mark.parametrize("places", [0, 4])
def test_m_m_c_k(places):
    rate, workers = 2.4, 2
    history, requests = plain_queue(poisson(rate), exponential(1), workers=workers, queue=places)
    present = np.arange(workers + places + 1)
    law = birth_and_death(rate, np.minimum(present, workers)[1:])
    assert_mean(history.visits["outcome"] == REJECTED, law[-1])
    served = requests[requests["outcome"] == COMPLETED]
    assert_mean(served["latency"], law @ present / (rate * (1 - law[-1])))
    assert history.readings["pools"]["longest"][:, 0].max() == places


@pytest.mark.parametrize(
    ("service", "mean", "square"),
    [(1, 1, 1), ({"use": "lognormal", "median": 1, "sigma": 0.6}, np.exp(0.18), np.exp(0.72))],
)
def test_pollaczek_khinchine(service, mean, square):
    rate = 0.6 / mean
    _, requests = plain_queue(poisson(rate), service)
    assert_mean(requests["wait"], rate * square / (2 * (1 - 0.6)))


def test_whole_tests_make_a_jackson_network():
    """With one exponential service time, each of a visit's four requests meets an M/M/1 queue."""
    service = dict.fromkeys(["first_stage", "next_item", "diagnosis"], exponential(0.15))
    history = simulate(poisson(1, 10_000), HYBRID, exponential(20), service=service)
    assert_mean(history.requests["latency"], 0.15 / (1 - 4 * 0.15))


def test_littles_law_holds_exactly_with_timeouts_and_retries():
    history = simulate(
        poisson(0.3, 1000),
        think=exponential(5),
        timeout=6,
        retry={"attempts": 3},
        patience=15,
        cancel="queued",
    )
    assert history.readings["timeouts"][-1] > 100
    assert total(history, "waited") == pytest.approx(history.requests["wait"].sum())


def test_ciw_agrees_on_a_load_that_varies():
    rates, ends, runs = [1.0, 3.5, 0.5], [40.0, 80.0, 140.0], 60
    steps = [{"rate": r, "duration": d} for r, d in zip(rates, np.diff([0, *ends]), strict=True)]

    def waits_by_period(sent, waits):
        period = np.digitize(sent, [40, 60, 80])
        return np.bincount(period, waits) / np.bincount(period)

    ours, theirs = [], []
    for seed in range(runs):
        arrivals = {"use": "piecewise", "steps": steps}
        _, requests = plain_queue(arrivals, exponential(1), workers=2, seed=seed)
        ours.append(waits_by_period(requests["ended"] - requests["latency"], requests["wait"]))
        ciw.seed(seed)
        network = ciw.create_network(
            arrival_distributions=[ciw.dists.PoissonIntervals(rates, ends, ends[-1])],
            service_distributions=[ciw.dists.Exponential(1)],
            number_of_servers=[2],
        )
        run = ciw.Simulation(network)
        run.simulate_until_max_time(2 * ends[-1])
        records = [(r.arrival_date, r.waiting_time) for r in run.get_all_records()]
        theirs.append(waits_by_period(*np.array([r for r in records if r[0] < ends[-1]]).T))
    error = np.sqrt((np.var(ours, axis=0) + np.var(theirs, axis=0)) / runs)
    assert (np.abs(np.mean(ours, axis=0) - np.mean(theirs, axis=0)) < 4 * error).all()
    assert (error[1:] < 0.1 * np.mean(theirs, axis=0)[1:]).all()


def in_system(rate, workers, mean):
    """The mean time in an M/M/c queue."""
    present = np.arange(400)
    return birth_and_death(rate, np.minimum(present, workers)[1:] / mean) @ present / rate


def test_an_open_route_is_a_jackson_network():
    pools = {"a": {"workers": 2}, "b": {"workers": 1}}
    route = [step("a", exponential(0.6)), step("b", exponential(0.5)), step("a", exponential(0.6))]
    _, requests = network(poisson(1, 15_000), pools, route)
    assert_mean(requests["latency"], 2 * in_system(2, 2, 0.6) + in_system(1, 1, 0.5))


def test_random_balancing_makes_m_m_1_queues_and_round_robin_erlang_arrivals():
    def latency(balance):
        pools = {"app": {"workers": 1, "replicas": 4, "balance": balance}}
        return network(poisson(2.4, 20_000), pools, step("app", exponential(1)))[1]["latency"]

    assert_mean(latency("random"), 1 / (1 - 0.6))
    # In a GI/M/1 queue an arrival finds a geometric number there, whose ratio solves this.
    ratio = brentq(lambda x: (2.4 / (2.4 + 1 - x)) ** 4 - x, 0, 0.99)
    assert_mean(latency("round_robin"), 1 / (1 - ratio))
    assert in_system(2.4, 4, 1) < latency("least_busy").mean() < 0.85 / (1 - ratio)


class Listed:
    def __init__(self, values):
        self.values = values

    def times(self, draws):
        return self.values


def listed(count, gap, *means):
    """Arrival times, and the exponential times that each step of the first request will draw."""
    purposes = ["service", *(f"service {step}" for step in range(1, len(means)))]
    uniforms = [Draws(1).of(one, np.arange(count)).fork(0).uniform(2)[:, 1] for one in purposes]
    services = [-mean * np.log1p(-own) for mean, own in zip(means, uniforms, strict=True)]
    return np.random.default_rng(count).exponential(gap, count).cumsum(), *services


class OwnTime(ciw.dists.Distribution):
    def __init__(self, values):
        self.values = values

    def sample(self, t=None, ind=None):
        return float(self.values[ind.id_number - 1])


def test_ciw_gives_each_request_the_same_latency_on_an_open_route():
    count = 300
    times, first, second = listed(count, 1, 1.8, 0.9)

    run = ciw.Simulation(
        ciw.create_network(
            arrival_distributions=[ciw.dists.Sequential([*np.diff(times, prepend=0), 1e9]), None],
            service_distributions=[OwnTime(first), OwnTime(second)],
            routing=[[0.0, 1.0], [0.0, 0.0]],
            number_of_servers=[2, 1],
        )
    )
    run.simulate_until_max_time(1e6)
    theirs = sorted((r.id_number, r.exit_date) for r in run.get_all_records() if r.node == 2)
    route = [step("a", exponential(1.8)), step("b", exponential(0.9))]
    _, requests = network(Listed(times), {"a": {"workers": 2}, "b": {"workers": 1}}, route)
    assert requests["wait"].max() > 1
    assert np.sort(requests, order="arrival")["ended"] == pytest.approx([t for _, t in theirs])


def test_plain_simpy_resources_give_each_request_the_same_latency_with_held_workers():
    count = 300
    times, own, query, write = listed(count, 1, 1.5, 0.9, 0.8)
    env, theirs = simpy.Environment(), {}
    pods, database = [simpy.Resource(env, 2) for _ in range(2)], simpy.Resource(env, 2)

    def request(n):
        yield env.timeout(times[n])
        with pods[n % 2].request() as worker:
            yield worker
            yield env.timeout(own[n])
            for call in (query, write):
                with database.request() as connection:
                    yield connection
                    yield env.timeout(call[n])
        theirs[n] = env.now

    for n in range(count):
        env.process(request(n))
    env.run()
    pools = {"app": {"workers": 2, "replicas": 2}, "db": {"workers": 2}}
    route = [
        step("app", exponential(1.5), step("db", exponential(0.9)), step("db", exponential(0.8)))
    ]
    history, requests = network(Listed(times), pools, route)
    assert min(total(history, "waited", pool) for pool in (0, 1)) > 1
    assert dict(requests[["arrival", "ended"]].tolist()) == pytest.approx(theirs)


@pytest.mark.parametrize(
    "service", [1, {"use": "lognormal", "median": np.exp(-0.32), "sigma": 0.8}]
)
@pytest.mark.parametrize("cores", [0.5, 1, 3])
def test_shared_cores_care_only_for_the_mean_service_time(service, cores):
    """Processor sharing is insensitive: the jobs present are those of a birth-and-death chain."""
    rate, present = 0.7 * cores, np.arange(400)
    history, requests = plain_queue(poisson(rate), service, workers=1000, cores=cores)
    law = birth_and_death(rate, np.minimum(present, cores)[1:])
    assert_mean(requests["latency"], law @ present / rate)
    used = total(history, "computed") / total(history, "cores_supplied")
    assert used == pytest.approx(0.7, abs=0.02)


@pytest.mark.parametrize(("workers", "cores"), [(float("inf"), 1), (5, 2)])
def test_ciw_gives_each_request_the_same_latency_on_shared_cores(workers, cores):
    times, work = listed(300, 1, 0.9 * cores)
    run = ciw.Simulation(
        ciw.create_network(
            arrival_distributions=[ciw.dists.Sequential([*np.diff(times, prepend=0), 1e9])],
            service_distributions=[OwnTime(work)],
            number_of_servers=[workers],
            ps_thresholds=[cores],
        ),
        node_class=ciw.PSNode,
    )
    run.simulate_until_max_time(1e6)
    theirs = {record.id_number - 1: record.exit_date for record in run.get_all_records()}
    pool = {"workers": min(workers, 1000), "cores": cores}
    _, requests = plain_queue(Listed(times), exponential(0.9 * cores), **pool)
    assert (requests["wait"].max() > 1) == (workers == 5)
    assert dict(requests[["arrival", "ended"]].tolist()) == pytest.approx(theirs)


def test_a_step_is_made_by_its_chance_and_takes_its_calls_with_it():
    miss = {**step("db", 2, {"delay": 4, "chance": 0.5}), "chance": 0.2}
    pools = {"app": {"workers": 9000}, "db": {"workers": 9000}}
    _, requests = network(burst(9000), pools, [step("app", 1, miss), {"delay": 8}])
    latencies, counts = np.unique(requests["latency"], return_counts=True)
    assert latencies.tolist() == [9, 11, 15]
    assert counts / 9000 == pytest.approx([0.8, 0.1, 0.1], abs=0.012)
