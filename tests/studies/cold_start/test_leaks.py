"""What is hidden from a model or a strategy must have no way to reach it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cat_sim.config.loading import Document
from cat_sim.studies.cold_start.study import ColdStartStudy
from tests.examples import fitted_scenario

STRATEGIES = {
    "hybrid": {"first": {"use": "initiald", "k": 2}, "then": "d_rule"},
    "capped": {"then": "d_rule", "exposure": {"max": 0.8}},
}
SCENARIO = Document.open(fitted_scenario(strategies=STRATEGIES)).cells()[0].scenario
INPUTS = SCENARIO.inputs()
SPLIT = ColdStartStudy(SCENARIO, INPUTS).replications[0].split
OF_NEWCOMERS = SPLIT.new[INPUTS.dataset.answers.student]


def run_with_flipped(flipped):
    data = INPUTS.dataset
    answers = replace(data.answers, correct=data.answers.correct ^ flipped)
    study = ColdStartStudy(SCENARIO, replace(INPUTS, dataset=replace(data, answers=answers)))
    models = {key: fit() for key, fit in study.fits().items()}
    tables = dict(study.tables(part() for part in study.tasks(models)))
    bank = models["model", 0].bank
    return np.concatenate([bank.slopes.ravel(), bank.intercepts, bank.correlation.ravel()]), tables


@pytest.fixture(scope="module")
def untouched():
    return run_with_flipped(False)


def test_held_out_answers_change_no_selection_and_no_estimate(untouched):
    parameters, tables = run_with_flipped(SPLIT.held_out)
    assert np.array_equal(parameters, untouched[0])
    for name in ("answers", "examples", "by_ability"):
        pd.testing.assert_frame_equal(tables[name], untouched[1][name])
    assert not tables["summary"].equals(untouched[1]["summary"])


def test_a_new_students_answers_change_no_model(untouched):
    parameters, tables = run_with_flipped(OF_NEWCOMERS)
    assert np.array_equal(parameters, untouched[0])
    assert not tables["answers"].equals(untouched[1]["answers"])


def test_a_training_answer_does_change_the_model(untouched):
    one = np.arange(len(SPLIT.past)) == SPLIT.past.argmax()
    assert not np.array_equal(run_with_flipped(one)[0], untouched[0])
