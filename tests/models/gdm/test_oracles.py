"""Against the values that the R packages mirt and catR computed."""

import json

import numpy as np
import pandas as pd
import pytest

from cat_sim.data.bank import Bank
from cat_sim.data.named import load_dataset
from cat_sim.data.readers import ReadOptions, read_bank
from cat_sim.models.gdm import GDM, FittedGDM
from cat_sim.models.gdm.marginal import Likelihood
from tests.examples import dataset_of, everyone_answers
from tests.oracles import mcat_bank, responses


def log_likelihood(bank, answers):
    loadings = bank.slopes @ np.linalg.cholesky(bank.correlation)
    return Likelihood(answers, len(bank), bank.dimensions)(loadings, bank.intercepts)[0]


@pytest.mark.parametrize("estimator, tolerance", [("map", 1e-4), ("eap", 2e-3)])
@pytest.mark.parametrize("correlated", [False, True])
def test_full_test_scores_match_mirt(shared, estimator, tolerance, correlated):
    table = pd.read_csv(shared / "oracles/mcat/full_test_scores.csv")
    rows = table[(table.method == estimator.upper()) & ((table.prior != "identity") == correlated)]
    tracker = FittedGDM(mcat_bank(shared, correlated), estimator)
    belief = tracker.belief(everyone_answers(responses(shared, "mcat")))
    assert belief.mean == pytest.approx(rows.filter(like="theta").to_numpy(), abs=tolerance)
    assert belief.error == pytest.approx(rows.filter(like="se").to_numpy(), abs=tolerance)


@pytest.mark.parametrize("scaling", [1.0, 1.702])
def test_probability_and_information_match_catr(shared, scaling):
    bank = read_bank(shared / "oracles/unicat/bank.csv", ReadOptions(scaling=scaling))
    table = pd.read_csv(shared / "oracles/unicat/probability_information.csv")
    for ability, rows in table[scaling == table.D].groupby("theta"):
        at = np.array([[ability]])
        assert bank.chance(at)[0] == pytest.approx(rows.p)
        assert bank.information(at)[0] * bank.slopes[:, 0] ** 2 == pytest.approx(rows["info"])


@pytest.mark.parametrize("scaling", [1.0, 1.702])
@pytest.mark.parametrize("length", [5, 20, 100])
@pytest.mark.parametrize(
    "estimator, method", [("map", "BM"), ("eap", "EAP_fine"), ("ml", "ML"), ("warm", "WL")]
)
def test_estimates_with_guessing_match_catr(shared, estimator, method, length, scaling):
    bank = read_bank(shared / "oracles/unicat/bank.csv", ReadOptions(scaling=scaling))
    table = pd.read_csv(shared / "oracles/unicat/estimates.csv")
    rows = table.query("D == @scaling and n_items == @length and method == @method")
    answers = everyone_answers(responses(shared, "unicat")[:, :length])
    belief = FittedGDM(bank, estimator).belief(answers)
    assert belief.mean[:, 0] == pytest.approx(rows.theta, abs=2e-4)
    assert belief.error[:, 0] == pytest.approx(rows.se, rel=1e-3)


@pytest.mark.parametrize(
    "file, dataset, correlated",
    [
        ("fraction_2pl_tight", "fraction", False),
        ("ecpe_3d_uncorrelated", "ecpe", False),
        ("ecpe_3d_correlated", "ecpe", True),
    ],
)
def test_calibration_reaches_mirts_maximum(shared, file, dataset, correlated):
    oracle = json.loads((shared / f"oracles/calibration/{file}.json").read_text("utf-8"))
    theirs = Bank.of(oracle["a"], oracle["d"], correlation=oracle["cov"])
    answers = load_dataset(dataset).answers
    assert log_likelihood(theirs, answers) == pytest.approx(oracle["logLik"], abs=0.1)

    data = dataset_of(theirs, answers.table()[1])
    ours = GDM(slope_prior="none", correlated=correlated).fit(data).bank
    assert log_likelihood(ours, answers) == pytest.approx(oracle["logLik"], abs=0.1)
    assert ours.slopes == pytest.approx(theirs.slopes, abs=0.02)
    assert ours.intercepts == pytest.approx(theirs.intercepts, abs=0.02)
    assert ours.correlation == pytest.approx(theirs.correlation, abs=0.005)
