"""Whole adaptive tests, against those of the R packages mirtCAT and catR and of plain NumPy."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.plain_numpy import adaptive_tests
from cat_sim.data.readers import read_bank
from cat_sim.data.synthetic import synthetic_dataset
from cat_sim.draws import Draws
from cat_sim.models.gdm import FittedGDM
from tests.examples import bank_of, sit
from tests.oracles import mcat_bank, responses

FIRST_THREE = {"use": "fixed", "items": [1, 2, 3]}


@pytest.mark.parametrize(
    "run, strategy",
    [
        ("DPrule", {"then": "d_rule"}),
        ("DPrule_corr", {"then": "d_rule"}),
        ("APrule", {"then": "a_rule"}),
        ("Trule", {"then": "t_rule"}),
        ("Drule_fixed3", {"first": FIRST_THREE, "then": {"use": "d_rule", "prior": False}}),
    ],
)
def test_items_and_estimates_match_mirtcat(shared, run, strategy):
    table = pd.read_csv(shared / "oracles/mcat/sequences.csv").query("run == @run")
    bank = mcat_bank(shared, correlated=run.endswith("corr"))
    sessions = sit(bank, responses(shared, "mcat"), stop={"length": 20}, **strategy)
    for step, rows in table[table.step >= max(sessions.bundle, 1)].groupby("step"):
        if step > sessions.bundle:
            assert (sessions.items[:, step - 1] + 1).tolist() == rows["item"].tolist()
        belief = FittedGDM(bank).belief(sessions.answers(step))
        assert belief.mean == pytest.approx(rows.filter(like="theta").to_numpy(), abs=1e-4)
        assert belief.error == pytest.approx(rows[["se1", "se2", "se3"]].to_numpy(), abs=1e-4)


@pytest.mark.parametrize(
    "method, estimator", [("BM", "map"), ("EAP", "eap"), ("WL", "warm"), ("ML", "ml")]
)
def test_items_match_catr(shared, method, estimator):
    table = pd.read_csv(shared / "oracles/unicat/sequences.csv").query("method == @method")
    theirs = table["item"].to_numpy().reshape(25, 20) - 1
    bank, answers = read_bank(shared / "oracles/unicat/bank.csv"), responses(shared, "unicat")
    ours = sit(bank, answers, estimator, then="d_rule", stop={"length": 20}).items
    compared = np.ones(theirs.shape, bool)
    # Here the likelihood has two peaks, and catR reports the lower.
    compared[16, 15:] = method != "ML"
    # catR integrates on 33 points up to 4, which tips a near tie and cuts off a perfect student.
    compared[8, 15:] = compared[24, 12:] = method != "EAP"
    assert np.argwhere((ours != theirs) & compared).tolist() == []


@pytest.mark.parametrize("concepts", [1, 8])
def test_the_fast_path_asks_what_float64_numpy_asks(concepts):
    bank = bank_of(300, concepts)
    table = synthetic_dataset(bank, 300, 300, Draws()).answers.table()[1]
    sessions = sit(bank, table, then="d_rule", stop={"length": 20})
    plain = adaptive_tests(bank, 300, lambda items: table[np.arange(300), items], 20)
    assert np.array_equal(sessions.items, plain)
    assert sessions.distinct_steps < plain.size
