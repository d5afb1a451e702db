"""The kernel's draws against the distributions' own `quantile`."""

import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy import special, stats

from cat_sim.draws import Draws
from cat_sim.serving.kernel.sampling import normal_quantile
from cat_sim.serving.workload.distributions import Times
from tests.serving.harness import burst, exponential, plain_queue


def test_the_normal_quantile_is_scipys_far_into_both_tails():
    tail = np.geomspace(2.0**-53, 0.5, 300)
    shares = np.concatenate([tail, 1 - tail])
    assert [*map(normal_quantile, shares)] == pytest.approx(special.ndtri(shares), rel=1e-14)


class Own:
    def __init__(self, quantile):
        self.quantile = quantile


@pytest.mark.parametrize(
    "times",
    [
        exponential(2),
        {"use": "lognormal", "median": 1, "p95": 9},
        {"use": "samples", "plus": 1, "scale": 2},
        Own(stats.weibull_min(0.6).ppf),
        Own(lambda shares: np.where(shares < 0.9, 0.01, 3.0)),
        Own(lambda shares: -np.log(shares)),
    ],
)
def test_each_request_takes_the_time_that_its_distribution_gives(times, tmp_path):
    if isinstance(times, dict) and times["use"] == "samples":
        times = {**times, "file": tmp_path / "times.csv"}
        times["file"].write_text("seconds\n0.3\n0.1\n0.7\n")
    _, requests = plain_queue(burst(2000), times, workers=2000)
    shares = Draws(1).of("service", requests["arrival"]).fork(0).uniform(2)[:, 1]
    wanted = TypeAdapter(Times).validate_python(times).quantile(shares)
    assert requests["latency"] == pytest.approx(wanted, rel=1e-8)


def test_a_class_that_draws_for_itself_keeps_its_spread():
    rng = np.random.default_rng(1)
    noise = Own(lambda shares: rng.exponential(1, shares.shape))
    latency = plain_queue(burst(5000), noise, workers=5000)[1]["latency"]
    assert (latency.mean(), latency.std()) == pytest.approx((1, 1), abs=0.06)
