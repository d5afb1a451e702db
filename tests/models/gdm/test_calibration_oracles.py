"""Calibrations against those of the R package mirt."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest

from cat_sim.data.bank import Bank
from cat_sim.data.public_datasets import load_dataset
from cat_sim.data.readers import ReadOptions, read_dataset
from cat_sim.models.gdm import GDM
from cat_sim.models.gdm.calibration.marginal import Likelihood
from cat_sim.models.gdm.calibration.specification import Specification
from cat_sim.models.gdm.model import calibrate
from tests.examples import dataset_of


def log_likelihood(bank, answers):
    loadings = bank.slopes @ np.linalg.cholesky(bank.correlation)
    values = np.concatenate([bank.packed.slope, bank.intercepts])
    likelihood = Likelihood(Specification(bank.pool, "2pl"), [answers])
    return likelihood(loadings, values, likelihood.nodes.log_weights[None])[0]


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


def answers_of(folder, name):
    if name == "science":
        options = ReadOptions(item_model="graded", lowest_score=1)
        return read_dataset(folder / "science.csv", options=options)
    if name == "lsat7":
        patterns = pd.read_csv(folder / "lsat7.csv")
        return read_dataset(
            patterns.loc[patterns.index.repeat(patterns.pop("freq"))].reset_index(drop=True)
        )
    return read_dataset(folder.parents[3] / "data/fraction/responses.csv")


@pytest.mark.parametrize(
    "name, item_model",
    [("science", "graded"), ("science", "gpcm"), *product(["lsat7", "fraction"], ["rasch", "2pl"])],
)
def test_the_evidence_is_mirts(shared, name, item_model):
    folder, fit = shared / "oracles/designs/polycat/calibration", f"{name}_{item_model}"
    found = calibrate(answers_of(folder, name), GDM(item_model=item_model, slope_prior="none"))
    summary, items = found.summary, found.items.set_index("item")

    ours = [summary[key] for key in ("log_likelihood", "parameters", "aic", "bic")]
    theirs = pd.read_csv(folder / "fits.csv", index_col=0).loc[fit].iloc[:4].tolist()
    assert ours == pytest.approx(theirs, abs=0.005) and summary["converged"]

    sd, sd_se = summary["ability"]["sd"], summary["ability"]["sd_se"] or 0
    items.loc["group", ["COV_11", "COV_11_se"]] = sd**2, 2 * sd * sd_se
    for row in pd.read_csv(folder / f"{fit}_parameters.csv").itertuples():
        assert items.loc[row.item, row.parameter] == pytest.approx(row.estimate, abs=0.005)
        assert items.loc[row.item, f"{row.parameter}_se"] == pytest.approx(row.se, rel=0.002)

    if name != "science":
        theirs = pd.read_csv(folder / f"{fit}_itemfit.csv", index_col=0)
        ours = items.loc[theirs.index, theirs.columns].to_numpy()
        assert ours == pytest.approx(theirs.to_numpy(), rel=0.002, abs=0.005)
