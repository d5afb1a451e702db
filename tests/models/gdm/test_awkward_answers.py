"""Whatever can be fitted gets its evidence and its report's text, with no warning from NumPy."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest

from cat_sim.data.bank import Bank
from cat_sim.errors import collect_notes
from cat_sim.models import GDM
from cat_sim.models.gdm.model import calibrate
from cat_sim.report.fit import fit_page
from tests.examples import dataset_of
from tests.models.gdm.made_up import answers_to, true_bank

BANK = true_bank("2pl", 6)
DATA = answers_to(BANK, 60)
IDLE = Bank.of([[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 0, 0], [1, 1, 0]], np.zeros(6))
CASES = {
    "two students": dataset_of(BANK, [[1] * 6, [0] * 6]),
    "all right": dataset_of(BANK, np.ones((60, 6))),
    "one item": answers_to(BANK.take([0]), 60),
    "an item and a student without answers": DATA.where(
        (DATA.answers.item != 2) & (DATA.answers.student != 0)
    ),
    "an item without concepts and a concept without items": replace(DATA, pool=IDLE.pool),
}


@pytest.mark.parametrize(
    "options", [{}, {"item_model": "rasch"}, {"item_model": "3pl", "slope_prior": "none"}]
)
@pytest.mark.parametrize("case", CASES)
def test_awkward_answers_give_finite_figures(case, options):
    with warnings.catch_warnings(action="error"), collect_notes():
        found = calibrate(CASES[case], GDM(**options))
        page = fit_page(found, "answers.csv")
    assert json.loads(json.dumps(found.summary, allow_nan=False))["log_likelihood"] <= 1e-6
    assert np.isfinite(found.model.mastery(CASES[case].answers)).all()
    assert not {"nan", "None", "inf"} & set(" ".join([*page.findings, *page.methods]).split())


def test_a_bank_of_anchors_alone_gives_the_students_mean_and_sd():
    data = answers_to(replace(BANK, mean=0.6), 500)
    found = calibrate(data, anchor=BANK)
    ability = found.summary["ability"]
    assert ability["mean"] == pytest.approx(0.6, abs=3 * ability["mean_se"])
    assert found.summary["parameters"] == 2 and found.items["d_se"].isna().all()
    assert "6 anchor items" in fit_page(found, "answers.csv").findings[0]
