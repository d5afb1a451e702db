import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cat_sim
from cat_sim.data.readers import read_bank
from cat_sim.data.synthetic import synthetic_dataset
from cat_sim.draws import Draws
from cat_sim.models import load_model
from tests.cli.harness import cat
from tests.examples import bank_of, figure, known_bank_scenario

BANK = bank_of(16, 2)
DATA = synthetic_dataset(BANK, 200, 10, Draws())
LOG = pd.DataFrame(
    {
        "student": [f"{student:03}" for student in DATA.answers.student],
        "item": BANK.items[DATA.answers.item],
        "correct": DATA.answers.correct,
    }
)
FILES = ["answers.csv", "--qmatrix", "concepts.csv"]


@pytest.fixture(autouse=True)
def with_a_fitted_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.to_csv("answers.csv", index=False)
    needs = pd.DataFrame(BANK.pool.needs.astype(int), BANK.items, ["adding", "halving"])
    needs.to_csv("concepts.csv", index_label="item")
    cat("fit", *FILES, "--out", "model", "--no-report")


def printed(*arguments):
    return pd.read_csv(io.StringIO(cat(*arguments).stdout), dtype={"student": str, "item": str})


def test_check_counts_answers_and_knows_a_bank():
    report = json.loads(cat("check", *FILES, "--json").stdout)
    counts = {"students": 200, "items": 16, "answers": 2000, "correct": LOG.correct.sum()}
    assert counts.items() <= report.items()
    assert "items 16, concepts 2" in cat("check", "model/bank.csv").stdout


def test_a_stray_code_names_its_option_and_the_option_works():
    LOG.replace({"correct": {0: 9}}).to_csv("coded.csv", index=False)
    assert "--set" in cat("check", "coded.csv", status=2).stderr
    report = json.loads(cat("check", "coded.csv", "--set", "missing=9", "--json").stdout)
    assert report["answers"] == LOG.correct.sum()


def test_fit_writes_the_bank_and_keeps_an_earlier_model():
    assert read_bank("model/bank.csv").slopes == pytest.approx(
        load_model("model").model.bank.slopes
    )
    assert "--overwrite" in cat("fit", *FILES, "--out", "model", status=2).stderr
    cat("fit", *FILES, "--out", "model", "--model", "item_mean", "--overwrite")
    assert load_model("model").name == "item_mean"
    assert not Path("model/bank.csv").exists()


def test_diagnoses_keep_ids_and_follow_the_true_abilities():
    table = printed("diagnose", "model", "answers.csv")
    assert list(table.columns) == ["student", "adding", "halving"]
    assert table.student.tolist() == LOG.student.unique().tolist()
    assert np.corrcoef(table.adding, DATA.abilities[:, 0])[0, 1] > 0.55
    assert (
        "one of the inputs"
        in cat("diagnose", "model", "answers.csv", "--out", "answers.csv", status=2).stderr
    )


@pytest.mark.parametrize("model", ["gdm", "item_mean"])
def test_worksheets_leave_out_what_a_student_has_seen(model):
    cat("fit", *FILES, "--out", model, "--model", model)
    sheets = printed("worksheet", model, "-k", 4, "--responses", "answers.csv", "--count", 2)
    assert (sheets.groupby(["student", "worksheet"])["item"].nunique() == 4).sum() == 400
    assert sheets.merge(LOG, on=["student", "item"]).empty


def test_worksheets_are_diverse_and_repeatable():
    sheets = printed("worksheet", "model", "-k", 2, "--count", 300)
    assert sheets.equals(printed("worksheet", "model", "-k", 2, "--count", 300))
    for _, concepts in sheets.groupby("worksheet").concepts:
        assert "adding" in "".join(concepts) and "halving" in "".join(concepts)
    assert "only 16 items" in cat("worksheet", "model", "-k", 17, status=2).stderr


def test_a_scenario_needs_no_data_beside_a_saved_model():
    scenario = known_bank_scenario(model={"use": "saved", "path": "model"})
    del scenario["data"]
    summary = cat_sim.run(scenario).summary
    assert figure(summary, "cat", "rmse", 6) < figure(summary, "cat", "rmse", 2) < 1
    with pytest.raises(cat_sim.InputError, match="no saved model"):
        cat_sim.run(scenario | {"diagnoser": {"use": "saved", "path": "."}})


def test_a_students_worksheet_does_not_depend_on_who_else_is_asked_for():
    command = "worksheet", "model", "-k", 3, "--responses", "answers.csv"
    theirs = printed(*command).query("student == '007'").reset_index(drop=True)
    pd.testing.assert_frame_equal(printed(*command, "--student", "007"), theirs)


def test_init_refuses_a_file_that_would_not_run_and_keeps_the_option_that_mends_it():
    LOG.replace({"correct": {0: "no"}}).to_csv("coded.csv", index=False)
    assert "--set" in cat("init", "--responses", "coded.csv", status=2).stderr
    cat("init", "--responses", "coded.csv", "--set", "wrong=no")
    assert json.loads(cat("check", "scenario.yaml", "--json").stdout)["answers"] == 2000
    assert "data.wrong" in cat("check", "scenario.yaml", "--set", "wrong=0", status=2).stderr


def test_redirected_output_is_utf_8_under_a_legacy_code_page():
    LOG.head(3).assign(student="Łukasz").to_csv("polish.csv", index=False)
    command = [sys.executable, "-m", "cat_sim", "diagnose", "model", "polish.csv"]
    written = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "Łukasz" in written.decode()
