"""Schedules, and autoscaling by the rules that Kubernetes documents."""

import numpy as np
import pytest

from cat_sim.serving.processes.scaling import hpa_recommendation
from tests.serving.harness import burst, network, outcomes, step


class Even:
    """Arrivals at even gaps, for each (rate, duration) in turn."""

    def __init__(self, *stretches):
        self.stretches = stretches

    def times(self, draws):
        starts = np.cumsum([0, *(duration for _, duration in self.stretches)])
        pairs = zip(starts, self.stretches, strict=False)
        return np.concatenate([at + np.arange(0, span, 1 / rate) for at, (rate, span) in pairs])


def replicas(history, name):
    """In each second."""
    return np.diff(history.readings["pools"][name][:, 0]).round(6)


def scaled(arrivals, start=1, schedule=(), **autoscale):
    rule = {"use": "hpa", "max_replicas": 100, "utilization": 0.5, "start_up": 0, **autoscale}
    pool = {"workers": 1, "replicas": start, "autoscale": rule, "schedule": schedule}
    return network(arrivals, {"app": pool}, step("app", 1))[0]


@pytest.mark.parametrize(
    ("utilization", "target", "ready", "current", "wanted"),
    [
        (0.9, 0.75, 50, 50, 60),  # The example in Kubernetes' own account of the tolerance.
        (1.0, 0.5, 3, 3, 6),
        (0.25, 0.5, 8, 8, 4),
        (0.54, 0.5, 20, 20, 20),  # Within 10% either way.
        (0.46, 0.5, 20, 20, 20),
        (0.56, 0.5, 20, 20, 23),
        (1.0, 0.5, 4, 8, 8),  # Those that are starting count as idle,
        (1.0, 0.5, 4, 6, 8),
        (0.6, 0.5, 4, 8, 8),  # which never turns the direction.
        (0.0, 0.5, 0, 4, 4),
    ],
)
def test_the_recommendation(utilization, target, ready, current, wanted):
    assert hpa_recommendation(utilization, target, ready, current) == wanted


def test_it_scales_up_to_at_most_twice_the_replicas_or_four():
    paid = replicas(scaled(Even((60, 80)), utilization=0.05), "paid")
    assert paid[[14, 15, 30, 45, 60, 75]].tolist() == [1, 4, 8, 16, 32, 64]


def on_cores(route, **autoscale):
    rule = {"use": "hpa", "max_replicas": 20, "utilization": 0.5, "start_up": 0, **autoscale}
    pools = {"app": {"workers": 16, "cores": 2, "autoscale": rule}}
    return replicas(network(Even((10, 200)), pools, route)[0], "supplied") / 16


def test_it_watches_the_cpu_and_not_the_workers_that_are_held():
    assert on_cores(step("app", 0.01, {"delay": 1.5})).max() == 1
    assert on_cores(step("app", 0.28), cool_down=30)[150] == 3


def test_utilisation_is_a_share_of_the_request_and_can_pass_one():
    assert on_cores(step("app", 0.19), cpu_request=0.5, utilization=1.3)[
        [14, 15, 150]
    ].tolist() == [1, 3, 3]


def test_the_rule_that_counts_the_queue_minds_the_cores_too():
    assert on_cores(step("app", 0.19), use=None)[150] == 2


def test_it_is_slow_in_an_overload_since_utilisation_cannot_pass_one():
    arrivals = Even((20, 200))
    history = scaled(arrivals, start_up=50)
    assert replicas(history, "supplied")[[64, 65, 124, 125]].tolist() == [1, 2, 2, 4]
    assert replicas(scaled(arrivals, start_up=50, use=None), "supplied")[65] > 20


def test_it_scales_down_to_the_highest_wish_of_the_last_five_minutes():
    warm_start = [{"at": 0, "replicas": 8}, {"at": 1, "replicas": 1}]
    history = scaled(Even((3.9, 300), (1.9, 120), (0.4, 500)), schedule=warm_start)
    assert replicas(history, "supplied")[[299, 610, 620, 730, 740]].tolist() == [8, 8, 4, 4, 1]


def test_a_schedule_alone_sets_the_replicas_and_one_that_goes_finishes_its_work():
    schedule = [{"at": 10, "replicas": 3}, {"at": 25, "replicas": 1}]
    pools = {"app": {"workers": 1, "schedule": schedule}}
    history, requests = network([burst(6, at=20), burst(2, at=60)], pools, step("app", 10))
    assert requests["ended"].tolist() == [30] * 3 + [40] * 3 + [70, 80]
    assert set(outcomes(history)) == {"completed"}
    assert replicas(history, "paid")[[9, 10, 39, 42]].tolist() == [1, 3, 3, 1]


def test_a_schedule_is_a_floor_under_autoscaling():
    schedule = [{"at": 100, "replicas": 6}, {"at": 500, "replicas": 1}]
    supplied = replicas(scaled(Even((0.2, 700)), schedule=schedule, cool_down=60), "supplied")
    assert supplied[[99, 100, 499, 600]].tolist() == [1, 6, 6, 1]
