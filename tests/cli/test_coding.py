"""A model, its bank and its release read new answers as the fit read its own."""

import io

import numpy as np
import pandas as pd
import pytest
import yaml

import cat_sim
from cat_sim import InputError, Note, ReadOptions
from tests.cli.harness import cat
from tests.models.gdm.made_up import answers_to, true_bank

pytestmark = pytest.mark.filterwarnings("ignore::cat_sim.errors.Note")

BANK = true_bank("graded", 6)
DATA = answers_to(BANK, 200)
ITEMS = [f"Q{number}" for number in range(1, 7)]
SCORES = pd.DataFrame(DATA.answers.table()[1], pd.Index(DATA.students, name="student"), ITEMS)
SCORES = SCORES.astype(int).mask(np.arange(1200).reshape(200, 6) % 37 == 0)
TOPS = SCORES.max()
REVERSED = SCORES.assign(Q4=TOPS.Q4 - SCORES.Q4, Q5=TOPS.Q5 - SCORES.Q5)
RATINGS = (REVERSED + 1).fillna(9).astype(int)
RIGHT = (SCORES >= 1).astype(float).mask(SCORES.isna())
WORDS = ["Never", "Often", "Always"]
THREE = SCORES.add(SCORES.Q3, axis=0).assign(Q3=SCORES.Q3).clip(upper=2)
AS_RATINGS = {"item_model": "graded", "lowest_score": 1, "reverse": ["Q4", "Q5"], "missing": 9}
KEY = dict(zip(ITEMS, "ABCABC", strict=True))
CHOSEN = RIGHT.apply(lambda column: column.map({1: KEY[column.name], 0: "D"}))

CODINGS = {
    "ratings": (RATINGS, AS_RATINGS, SCORES),
    "cut": (SCORES + 1, {"lowest_score": 1, "pass_mark": 2}, RIGHT),
    "codes": (RIGHT.replace({1: 2, 0: 1}), {"right": 2, "wrong": 1}, RIGHT),
    "words": (THREE.map(lambda n: "" if n != n else WORDS[int(n)]), {"scores": WORDS}, THREE),
    "key": (CHOSEN, {"key": KEY}, RIGHT),
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def flags(options):
    spelt = (yaml.dump(value, default_flow_style=True).split("\n")[0] for value in options.values())
    return [f"--set={name}={value}" for name, value in zip(options, spelt, strict=True)]


def fit(sheet, options, *more, out="m"):
    sheet.to_csv("answers.csv")
    return cat("fit", "answers.csv", "--out", out, "--no-report", *flags(options), *more)


def diagnosed(model, sheet, **options):
    sheet.to_csv("new.csv")
    printed = cat("diagnose", model, "new.csv", "--ability", *flags(options)).stdout
    return pd.read_csv(io.StringIO(printed)).iloc[:, 1:].to_numpy()


def truth(scores, model="m"):
    """The model's estimates from scores that no reader has touched."""
    fitted = cat_sim.load_model(model).model
    items = fitted.pool.numbers(list(scores), "item")
    table = np.where(scores.isna(), -1, items), scores.fillna(0).to_numpy(np.int8)
    order = np.argsort(table[0] < 0, axis=1, kind="stable")
    answers = cat_sim.Answers.from_table(*(np.take_along_axis(one, order, 1) for one in table))
    return fitted.posterior(answers).mean[:, 0]


@pytest.mark.parametrize("coding", CODINGS)
def test_a_model_its_bank_and_its_release_keep_the_coding(coding):
    sheet, options, scores = CODINGS[coding]
    fit(sheet, options)
    expected = truth(scores)
    for model in ("m", "m/bank.csv"):
        assert diagnosed(model, sheet)[:, 1] == pytest.approx(expected, abs=1e-5)
        assert diagnosed(model, sheet[:2])[:, 1] == pytest.approx(expected[:2], abs=1e-5)
    assert diagnosed("m", sheet, **options)[:, 1] == pytest.approx(expected, abs=1e-5)

    strategy = cat_sim.Strategy(then="max_info", stop={"length": 6})
    cat_sim.save_release(cat_sim.prepare_release(cat_sim.load_model("m").model, strategy), "r")
    session = cat_sim.Session(cat_sim.load_release("r"))
    with pytest.raises(InputError, match="no answer to item"):
        session.respond(session.next_items()[0], "")
    while items := session.next_items():
        session.respond(items[0], sheet[items[0]].iloc[1])
    assert session.estimate == pytest.approx(expected[1], abs=1e-4)


def test_python_saves_the_coding_with_any_model():
    data = cat_sim.read_dataset(SCORES + 1, options=ReadOptions(lowest_score=1, pass_mark=2))
    model = cat_sim.models.ItemMean().fit(data, cat_sim.Draws(0))
    cat_sim.save_model(model, data.qmatrix, "m")
    with pytest.warns(Note, match="`lowest_score: 1`, `pass_mark: 2`"):
        table = cat_sim.diagnoses(cat_sim.load_model("m"), SCORES + 1)
    assert table["ability"].to_numpy() == pytest.approx(model.mastery(data.answers)[:, 0])


def test_the_users_options_describe_a_file_that_is_coded_differently():
    fit(RATINGS, AS_RATINGS)
    expected = truth(SCORES)
    SCORES.to_csv("plain.csv")
    assert "If this file is coded otherwise" in cat("diagnose", "m", "plain.csv", status=2).stderr
    plain = {"lowest_score": 0, "reverse": []}
    assert diagnosed("m", SCORES, **plain)[:, 1] == pytest.approx(expected, abs=1e-5)
    said = cat("diagnose", "m", "plain.csv", *flags(plain)).stderr
    assert "with your `lowest_score: 0`" in said and "with your `reverse: []`" in said
    eights = pd.concat([RATINGS[:100], RATINGS[100:].replace(9, 8)])
    assert diagnosed("m", eights, missing=8)[:, 1] == pytest.approx(expected, abs=1e-5)


def test_a_pass_mark_moves_with_the_scale_and_another_is_refused():
    fit(*CODINGS["cut"][:2])
    assert diagnosed("m", SCORES, lowest_score=0)[:, 1] == pytest.approx(truth(RIGHT), abs=1e-5)
    said = cat("diagnose", "m", "answers.csv", "--set", "pass_mark=3", status=2).stderr
    assert "counts 2 or more as right" in said


def test_answers_without_a_zero_raise_a_question_beside_a_bank():
    cat_sim.write_bank(BANK, "bank.csv")
    low = SCORES.set_axis(BANK.items, axis=1)[["2", "3", "5", "6"]].clip(upper=1)
    (low + 1).to_csv("low.csv")
    assert "lowest_score: 1" in cat("diagnose", "bank.csv", "low.csv", status=2).stderr
    right = diagnosed("bank.csv", low)
    assert diagnosed("bank.csv", low + 1, lowest_score=1) == pytest.approx(right)
    assert (diagnosed("bank.csv", low + 1, lowest_score=0)[:, 1] > right[:, 1]).all()
    (low[1:2] + 1).to_csv("low.csv")
    assert "no answer is a 0" in cat("diagnose", "bank.csv", "low.csv").stderr


SAVED = {"use": "saved", "path": "m"}


@pytest.mark.parametrize(
    "keys, data",
    [
        ({"model": SAVED}, {}),
        (
            {"strategies": {"all": {"first": {"use": "random", "k": 6}, "model": SAVED}}},
            {"item_model": "graded"},
        ),
        ({}, {"bank": "m/bank.csv"}),
    ],
)
def test_a_scenario_reads_its_responses_as_the_model_did(keys, data, no_report):
    fit(RATINGS, AS_RATINGS)
    rows = (RATINGS.Q4 <= TOPS.Q4) & (RATINGS != 9).all(axis=1)  # No one has Q4's highest code.
    scenario = {
        "study": "cold_start",
        "data": {"responses": "new.csv"} | data,
        "held_out": 0,
        "metrics": ["test_length"],
        "strategies": {"all": {"first": {"use": "random", "k": 6}}},
    } | keys
    for number, (sheet, told) in enumerate(
        [(RATINGS, {}), (SCORES, {"lowest_score": 0, "reverse": []})]
    ):
        sheet[rows].to_csv("new.csv")
        first = cat_sim.run(
            scenario, out=f"run{number}", changes={f"data.{k}": told[k] for k in told}
        )
        for result in first, cat_sim.run(first.folder / "scenario.yaml"):
            answers = result.table("answers")
            expected = SCORES.stack()[list(zip(answers.student, answers["item"], strict=True))]
            assert len(answers) > 50 and answers["score"].tolist() == expected.tolist()


def test_anchors_lend_their_coding_and_the_whole_bank_is_written():
    fit(RATINGS.drop(columns="Q6"), AS_RATINGS)
    old = pd.read_csv("m/bank.csv").assign(area=list("xxyyz"))
    old.to_csv("old.csv", index=False)
    later = RATINGS.assign(Q6=(TOPS.Q6 + 1 - SCORES.Q6).fillna(9).astype(int))
    later = later.drop(columns=["Q1", "Q5"])
    pd.DataFrame({"item": ["Q1", "Q6"], "area": ["v", "w"]}).to_csv("areas.csv", index=False)
    options = {"item_model": "graded", "reverse": ["Q6"], "attributes": "areas.csv"}
    fit(later, options, "--anchor", "old.csv", out="n")
    whole = pd.read_csv("n/bank.csv")
    assert whole.pop("area").tolist() == list("vxyyzw")
    assert whole["item"].tolist() == ITEMS
    pd.testing.assert_frame_equal(whole[:5][old.columns[:-1]], old.iloc[:, :-1])
    assert whole["coding.reverse"].tolist() == [0, 0, 0, 1, 1, 1]
    old.filter(regex="^(?!coding)").to_csv("plain.csv", index=False)
    fit(SCORES[later.columns], {"item_model": "graded"}, "--anchor", "plain.csv", out="plain")
    assert whole["a1"].to_numpy() == pytest.approx(pd.read_csv("plain/bank.csv")["a1"].to_numpy())
    sheet = RATINGS.assign(Q6=later.Q6)
    for model in ("n", "n/bank.csv"):
        assert diagnosed(model, sheet)[:, 1] == pytest.approx(truth(SCORES, "n"), abs=1e-5)
