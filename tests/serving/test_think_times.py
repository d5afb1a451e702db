from dataclasses import replace

import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy import stats

from cat_sim.data.synthetic import synthetic_bank, synthetic_dataset
from cat_sim.draws import Draws
from cat_sim.errors import InputError
from cat_sim.serving.workload.distributions import Times, sample
from cat_sim.serving.workload.think_times import ThinkTime, ThinkTimeModel

DRAWS = Draws(3)
LOGGED = synthetic_dataset(synthetic_bank(80, 1, DRAWS), 1500, 8, DRAWS)


def thinking(spelt, logged=None):
    return ThinkTimeModel.of(TypeAdapter(ThinkTime).validate_python(spelt), 80, logged, DRAWS)


@pytest.mark.parametrize(
    ("spelt", "law"),
    [
        ({"use": "exponential", "mean": "80ms"}, stats.expon(0, 0.08)),
        ({"use": "lognormal", "median": "30s", "sigma": 0.6}, stats.lognorm(0.6, 0, 30)),
    ],
)
def test_quantiles_are_scipys(spelt, law):
    shares = np.linspace(0.001, 0.999, 50)
    assert sample(TypeAdapter(Times).validate_python(spelt), shares) == pytest.approx(
        law.ppf(shares)
    )


def test_a_bare_duration_is_constant():
    assert (thinking("2min").seconds(np.arange(3), np.zeros((3, 2), int), DRAWS) == 120).all()


def test_a_users_own_distribution_is_checked():
    class Signed:
        def quantile(self, uniforms):
            return uniforms - 0.5

    with pytest.raises(InputError, match=r"Signed\.quantile"):
        sample(Signed(), np.array([0.1]))


def test_an_item_takes_the_same_time_wherever_it_is_asked():
    model = thinking({"use": "lognormal", "median": 30, "sigma": 0.5, "student_sigma": 0.3})
    forward = model.seconds(np.array([4, 9]), np.array([[1, 2, 3], [5, 6, 7]]), DRAWS)
    assert (model.seconds(np.array([9]), np.array([[7, 5]]), DRAWS) == forward[1, [2, 0]]).all()


def test_fitting_recovers_item_and_student_effects():
    spelt = {"median": 40, "sigma": 0.5, "item_sigma": 0.4, "student_sigma": 0.3}
    truth = thinking({"use": "lognormal", **spelt})
    seconds = truth.seconds(np.arange(1500), LOGGED.answers.table()[0], DRAWS).ravel()
    seconds[::17], seconds[::23] = np.nan, 0
    fitted = thinking("fitted", replace(LOGGED, seconds=seconds))
    assert fitted.base.sigma == pytest.approx(0.5, abs=0.02)
    assert fitted.student_sigma == pytest.approx(0.3, abs=0.03)
    medians = [model.base.median * np.exp(model.item_effects) for model in (fitted, truth)]
    assert medians[0] == pytest.approx(medians[1], rel=0.2)
    assert np.log(medians[0] / medians[1]).mean() == pytest.approx(0, abs=0.03)


def test_equal_times_fit_as_a_constant():
    fitted = thinking("fitted", replace(LOGGED, seconds=np.full(12_000, 7.0)))
    assert fitted.seconds(np.arange(5), np.ones((5, 3), int), DRAWS) == pytest.approx(7, rel=1e-4)


def test_fitting_needs_logged_times():
    with pytest.raises(InputError, match="no `seconds` column"):
        thinking("fitted", LOGGED)
