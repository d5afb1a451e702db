"""`uncertain`: each replication's own inputs, and their effects."""

import numpy as np
import pytest
from scipy import stats

import cat_sim
from cat_sim.errors import InputError
from cat_sim.report import findings
from cat_sim.runs import RunFolder
from cat_sim.studies.platform.uncertainty import Uncertainty, _effects
from tests.serving.harness import burst
from tests.studies.platform.examples import ONE_QUEUE, document, run

SERVICE, STUDENTS = "platform.service.first_stage", "arrivals.students"
IDLE = {
    **ONE_QUEUE,
    "replications": 8,
    "arrivals": burst(5),
    "think_time": 1,
    "platform.workers": 99,
    "metrics": ["latency_mean.first_stage", "arrivals", "latency_p95"],
    "uncertain": {SERVICE: ["100ms", "2s"], STUDENTS: [11, 18], "think_time": [1, 3]},
}


def test_effects_are_those_of_the_model_and_the_stored_scenario_gives_them_again():
    result = run(IDLE)
    effects = result.table("sensitivity").set_index(["metric", "key"])["effect"]
    assert effects["latency_mean.first_stage"].tolist() == pytest.approx([1.9, 0, 0], abs=1e-6)
    assert effects["arrivals"].tolist() == pytest.approx([0, 7, 0], abs=1e-6)
    drawn = result.table("uncertain").pivot(index="replication", columns="key")["value"]
    assert sorted(drawn[STUDENTS]) == list(range(11, 19)), "Without targets the draws are even."
    assert f"is {SERVICE}: going from 0.1 to 2" in " ".join(findings(RunFolder.open(result.folder)))
    assert cat_sim.run(result.folder / "scenario.yaml").summary.equals(result.summary)


def test_a_risk_rests_on_independent_draws():
    scenario = document(IDLE, {"targets.arrivals.max": 99}).cells()[0].scenario
    uncertainty = Uncertainty(scenario, scenario.inputs())
    quantiles = np.array([uncertainty.quantiles(number) for number in range(400)])
    assert stats.kstest(quantiles.ravel(), "uniform").pvalue > 0.01
    assert quantiles.reshape(50, 8, 3).mean(axis=1).var() == pytest.approx(1 / 12 / 8, rel=0.3)
    assert np.abs(np.corrcoef(quantiles.T) - np.eye(3)).max() < 0.15


def test_an_effect_s_interval_covers_the_truth_where_the_scatter_grows_with_the_load():
    random, covered = np.random.default_rng(1), 0
    for _ in range(400):
        along = random.random((40, 2))
        results = 3 * along[:, 0] ** 2 + along[:, 0] * random.normal(size=40)
        _, low, high = _effects(along, results)[0]
        covered += low < 3 < high
    assert 0.92 < covered / 400 < 0.99


def test_a_key_that_is_set_is_no_longer_uncertain():
    assert STUDENTS not in document(IDLE, {STUDENTS: 3}).cells()[0].scenario.uncertain


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({"platform.workrs": [1, 2]}, "Did you mean 'workers'"),
        ({"platform.workers": [0, 2]}, "uncertain.platform.workers: at 0"),
        ({"platform.workers": [2, 1]}, "the smaller first"),
        ({"data.bank.items": [10, 20]}, "Put this key under `sweep`"),
    ],
)
def test_a_range_that_cannot_be_drawn_from_is_refused(ranges, message):
    with pytest.raises(InputError, match=message):
        run({"uncertain": ranges})
