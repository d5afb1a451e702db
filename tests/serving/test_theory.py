"""The platform against queueing theory, and against Ciw."""

from math import factorial

import ciw
import numpy as np
import pytest

from cat_sim.serving.history import COMPLETED, REJECTED
from tests.serving.harness import HYBRID, exponential, plain_queue, simulate, total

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
        poisson(rate), exponential(1), workers=workers, patience=exponential(patience)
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
        poisson(0.3, 1000), think=exponential(5), timeout=6, retry={"attempts": 3}, patience=15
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
