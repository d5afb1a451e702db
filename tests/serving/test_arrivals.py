import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError
from scipy import stats

from cat_sim.draws import Draws
from cat_sim.errors import InputError
from cat_sim.serving.workload.arrivals import (
    AnyArrivals,
    ArrivalCurve,
    arrival_times,
    end_of_arrivals,
    is_steady,
)

load = TypeAdapter(AnyArrivals).validate_python


def times(spelt, seed=1):
    return arrival_times(load(spelt), Draws(seed))


def piecewise(*steps):
    return {"use": "piecewise", "steps": [{"rate": r, "duration": d} for r, d in steps]}


def test_poisson_gaps_are_exponential():
    gaps = np.diff(times({"rate": "120/min", "duration": "2h"}))
    assert stats.kstest(gaps, "expon", args=(0, 0.5)).pvalue > 0.01


def test_the_number_of_arrivals_is_poisson():
    counts = [len(times({"rate": 1, "duration": 20}, seed)) for seed in range(1000)]
    assert np.mean(counts) == pytest.approx(20, abs=0.5)
    assert np.var(counts) == pytest.approx(20, abs=3)


def test_a_burst_between_two_silences_is_not_missed():
    came = times(piecewise((0, 600), (100, 10), (0, 600)))
    assert len(came) == pytest.approx(1000, abs=100)
    assert came.min() >= 600
    assert came.max() <= 610


def test_counts_follow_a_rate_that_steps_up():
    came = times(piecewise((1, 1000), (20, 500), (5, 500)))
    counts = np.histogram(came, np.arange(0, 2001, 100))[0]
    expected = 100 * np.repeat([1, 20, 5], [10, 5, 5])
    assert stats.chi2.sf(((counts - expected) ** 2 / expected).sum(), len(counts)) > 0.01


def test_a_daily_profile_repeats():
    came = times({"use": "daily", "students": 4000, "profile": [0, 3, 1, 0], "days": 2})
    counts = np.histogram(came, np.arange(9) * 6 * 3600)[0]
    assert counts == pytest.approx([0, 3000, 1000, 0] * 2, rel=0.1)


def test_a_burst_has_its_exact_size():
    came = times({"use": "burst", "students": 3000, "at": "9min", "spread": "1min"})
    assert len(came) == 3000
    assert stats.kstest(came, "uniform", args=(540, 60)).pvalue > 0.01


def test_adding_a_burst_moves_nobody_else():
    steady, burst = {"rate": 1, "duration": 100}, {"use": "burst", "students": 50, "at": 30}
    both = times([steady, burst])
    assert both[both != 30].tolist() == times(steady).tolist()
    assert (both == 30).sum() == 50
    expected = ArrivalCurve.of(load([steady, burst]), Draws()).before(np.array([0, 30, 31, 200.0]))
    assert expected == pytest.approx([0, 30, 81, 150])
    assert end_of_arrivals(load([steady, burst])) == 100
    assert is_steady(load([steady, steady]))
    assert not is_steady(load([steady, burst]))


def test_equal_parts_of_a_sum_are_independent():
    both = times([{"rate": 1, "duration": 100}] * 2)
    assert len(np.unique(both)) == len(both)


@pytest.mark.parametrize(
    ("spelt", "cure"),
    [
        ({"rate": 1e6, "duration": "1h"}, "3,600,000,000 students would arrive"),
        ([{"use": "burst", "students": 6_000_000}] * 2, "at most 10,000,000"),
        ({"rate": 0, "duration": 60}, "nobody would arrive"),
        ({"use": "daily", "students": 5, "profile": [0, 0]}, "nobody would arrive"),
        ({"use": "poison"}, "Did you mean 'poisson'"),
    ],
)
def test_impossible_loads_are_refused(spelt, cure):
    with pytest.raises(ValidationError, match=cure):
        load(spelt)


def test_a_users_own_arrivals_are_checked():
    class Backwards:
        def times(self, draws):
            return [-1.0]

    with pytest.raises(InputError, match=r"Backwards\.times"):
        times(Backwards())
