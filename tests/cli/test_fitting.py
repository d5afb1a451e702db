import errno
import io
import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import cat_sim
from cat_sim.data.bank import Bank
from cat_sim.data.readers import read_bank, write_bank
from cat_sim.models.gdm import FittedGDM
from tests.cli.harness import cat
from tests.models.gdm.made_up import answers_to, true_bank

BANK = true_bank("graded", 9)
DATA = answers_to(BANK, 300)
SHEET = pd.DataFrame(DATA.answers.table()[1], pd.Index(DATA.students, name="student"), BANK.items)
FIT = ["fit", "answers.csv", "--set", "item_model=graded", "--out", "m"]


@pytest.fixture(autouse=True)
def with_answers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SHEET.to_csv("answers.csv")


def diagnosed(model, *arguments):
    printed = cat("diagnose", model, "answers.csv", "--ability", *arguments).stdout
    return pd.read_csv(io.StringIO(printed))


def test_fit_writes_its_evidence_and_a_report_that_keeps_text_as_text():
    odd = "<b>=$x_1$</b>"
    SHEET.rename(columns={"2": odd}).to_csv("answers.csv")
    said = cat(*FIT).stdout
    fit, items = json.loads(Path("m/fit.json").read_bytes()), pd.read_csv("m/items.csv")
    assert (fit["parameters"], fit["converged"], fit["method"]) == (27, True, "marginal")
    assert fit["aic"] == pytest.approx(54 - 2 * fit["log_likelihood"])
    bank = pd.read_csv("m/bank.csv")
    pd.testing.assert_frame_equal(items[bank.columns], bank)
    page = BeautifulSoup(Path("m/report.html").read_text("utf-8"), "html.parser")
    first = page.select_one(".answer p").text
    assert first.startswith("The graded response model") and first.endswith("and converged.")
    assert first in " ".join(said.split())
    assert odd in page.text and not page.find("b") and len(page.find_all("img")) == 2


def test_a_report_says_what_is_left_out_and_why():
    SHEET.iloc[:30].clip(upper=1).to_csv("answers.csv")
    said = " ".join(cat(*FIT).stdout.split())
    assert "S-X2 is left out, because it compares total scores" in said
    assert "curves are left out, because no item has 40 answers" in said
    assert "S_X2" not in pd.read_csv("m/items.csv")


def test_a_users_own_items_csv_stays():
    Path("m").mkdir()
    Path("m/items.csv").write_text("mine")
    assert "items.csv is not cat-sim's" in cat(*FIT, "--no-report").stderr
    cat(*FIT, "--no-report", "--overwrite")
    assert Path("m/items.csv").read_text() == "mine" and Path("m/fit.json").exists()


def test_anchors_keep_their_parameters_and_their_file():
    write_bank(BANK.take(np.arange(6)), "old.csv")
    cat(*FIT, "--anchor", "old.csv", "--no-report")
    assert read_bank("m/bank.csv").slopes[:6] == pytest.approx(BANK.slopes[:6])
    assert pd.read_csv("m/items.csv")["anchor"].tolist() == [True] * 6 + [False] * 3
    again = cat(*FIT, "--anchor", "m/bank.csv", "--overwrite", status=2)
    assert "one of the inputs" in again.stderr
    assert "gdm" in cat(*FIT[:-1], "n", "--anchor", "old.csv", "--model", "icdm", status=2).stderr


def test_a_model_of_right_and_wrong_names_the_pass_mark_and_that_works():
    assert "--set pass_mark" in cat(*FIT, "--model", "dina", status=2).stderr
    cat(*FIT, "--model", "item_mean", "--set", "pass_mark=1")
    refusal = cat("diagnose", "m", "answers.csv", "--ability", status=2).stderr
    assert "no scale of ability" in refusal


def test_diagnose_gives_abilities_on_polytomous_items_and_on_the_banks_scale():
    write_bank(BANK, "bank.csv")
    table, posterior = diagnosed("bank.csv"), FittedGDM(BANK).posterior(DATA.answers)
    mastery, estimate, error = table.iloc[:, 1:].to_numpy().T
    assert [name.partition(".")[0] for name in table.columns[2:]] == ["estimate", "standard_error"]
    assert estimate == pytest.approx(posterior.mean[:, 0], abs=1e-5)
    assert error == pytest.approx(posterior.error[:, 0], abs=1e-5)
    assert mastery.mean() == pytest.approx(SHEET.sum(axis=1).mean() / 18, abs=0.01)
    assert (diagnosed("bank.csv", "--set", "ability.mean=1").iloc[:, 2] > estimate).all()
    assert diagnosed("bank.csv", "--set", "pass_mark=2").iloc[:, 3].mean() > 1.05 * error.mean()
    for more in ([], ["--ability"], []):
        cat("diagnose", "bank.csv", "answers.csv", "--out", "mastery.csv", *more)


@pytest.mark.parametrize("in_score", [True, False])
def test_diagnose_uses_the_covariates_of_the_fit(in_score):
    group = np.where(DATA.abilities[:, 0] > 0, "upper", "lower")
    pd.DataFrame({"student": DATA.students, "set": group}).to_csv("students.csv", index=False)
    known = ["--set", "students=students.csv"]
    options = ["--set", "model.covariates=set", "--set", f"model.covariates_in_score={in_score}"]
    cat(*FIT, *known, *options, "--no-report")
    assert json.loads(Path("m/fit.json").read_bytes())["covariates"]["set"]["share"] > 0.4
    shifts = (diagnosed("m", *known) - diagnosed("m")).iloc[:, 2].groupby(group).mean()
    assert shifts["lower"] < -0.1 < 0.1 < shifts["upper"] if in_score else not shifts.any()
    assert ("population's prior" in cat("diagnose", "m", "answers.csv").stderr) == in_score
    assert (
        "inputs"
        in cat("diagnose", "m", "answers.csv", *known, "--out", "students.csv", status=2).stderr
    )


def three_concepts():
    """Twelve items, of which each needs one of three abilities that correlate at 0.8."""
    rng = np.random.default_rng(3)
    needs = np.eye(3)[np.arange(12) // 4]
    concepts = ["words", "a, b", "=sums"]
    bank = Bank.of(1.5 * needs, rng.normal(size=12), correlation=0.8, concepts=concepts)
    abilities = rng.multivariate_normal(np.zeros(3), bank.correlation, 400)
    right = (rng.random((400, 12)) < bank.chance(abilities)).astype(int)
    sheet = pd.DataFrame(right, pd.RangeIndex(400, name="student"), "q" + bank.items)
    return sheet, pd.DataFrame(needs.astype(int), pd.Index(sheet.columns, name="item"), concepts)


def test_the_bank_of_a_fit_gives_the_results_of_its_model(no_report):
    sheet, qmatrix = three_concepts()
    sheet.to_csv("answers.csv"), qmatrix.to_csv("q.csv")
    cat("fit", "answers.csv", "--qmatrix", "q.csv", "--out", "m", "--no-report")
    pd.testing.assert_frame_equal(diagnosed("m/bank.csv"), diagnosed("m"))
    scenario = {
        "study": "cold_start",
        "population": {"use": "synthetic", "students": 200},
        "metrics": ["rmse"],
        "strategies": {"cat": {"then": "d_rule", "stop": {"length": 3}}},
    }
    saved, by_bank, apart = (
        cat_sim.run(scenario | keys).summary["mean"].iloc[-1]
        for keys in (
            {"model": {"use": "saved", "path": "m"}},
            {"data": {"bank": "m/bank.csv"}},
            {"data": {"bank": "m/bank.csv", "correlation": 0}},
        )
    )
    assert by_bank == pytest.approx(saved) and apart > saved + 0.03


def test_anchoring_on_some_concepts_keeps_the_others_and_their_correlations():
    sheet, qmatrix = three_concepts()
    sheet[["q7", "q9"]].sum(axis=1).rename("before").to_csv("students.csv")
    known = ["--set", "students=students.csv"]
    for folder, items, concepts, more in (
        ("m", sheet.columns.drop("q5"), [0, 1, 2], []),
        (
            "n",
            sheet.columns[4:],
            [2, 1],
            ["--anchor", "m/bank.csv", *known, "--set=model.covariates=before"],
        ),
    ):
        sheet[items].to_csv("answers.csv"), qmatrix.loc[items].iloc[:, concepts].to_csv("q.csv")
        cat("fit", "answers.csv", "--qmatrix", "q.csv", "--out", folder, "--no-report", *more)
    old, new = read_bank("m/bank.csv"), read_bank("n/bank.csv")
    assert [*new.items] == [*old.items, "q5"] and [*new.concepts] == [*old.concepts]
    assert new.slopes[:11] == pytest.approx(old.slopes, abs=1e-12)
    assert new.intercepts[:11] == pytest.approx(old.intercepts, abs=1e-12)
    assert new.correlation == pytest.approx(old.correlation, abs=0.1)
    sheet.to_csv("answers.csv")
    pd.testing.assert_frame_equal(diagnosed("n/bank.csv"), diagnosed("n"))
    moved = (diagnosed("n", *known) - diagnosed("n"))["estimate.words"]
    assert moved.corr(sheet["q7"] + sheet["q9"]) > 0.5


@pytest.mark.parametrize("mishap", ["interrupt", "error"])
def test_an_overwrite_is_all_or_nothing(monkeypatch, mishap):
    def files(folder):
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}

    def owners(folder):
        """Which fits the visible files come from."""
        names = {"model.json", "bank.csv", "items.csv"} & {one.name for one in folder.iterdir()}
        return {(folder / name).read_bytes() == before[name] for name in names}

    SHEET.iloc[:60].clip(upper=1).to_csv("answers.csv")
    cat(*FIT[:-1], "old", "--no-report")
    SHEET.iloc[60:120].clip(upper=1).to_csv("answers.csv")
    cat(*FIT[:-1], "new", "--no-report")
    before, after, move, moves = files("old"), files("new"), Path.replace, []

    def failing(source, target):
        moves.append(owners(Path("m")))
        if len(moves) == moment:
            if mishap == "error":
                raise OSError(errno.ENOSPC, "No space left on device")
            signal.raise_signal(signal.SIGINT)
        return move(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for moment in (1, 3, 6, 8):
            shutil.rmtree("m", ignore_errors=True)
            shutil.copytree("old", "m")
            moves.clear()
            cat(*FIT, "--no-report", "--overwrite", status=1 if mishap == "error" else 130)
            assert files("m") == (before if mishap == "error" else after), moment
            assert all(len(fits) == 1 for fits in moves)  # So a kill would not have mixed them.
    finally:
        signal.signal(signal.SIGINT, usual)
