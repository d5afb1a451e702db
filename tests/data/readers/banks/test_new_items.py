"""A bank's rows without parameters are new items, up to the fit that calibrates them."""

import io

import numpy as np
import pandas as pd
import pytest

import cat_sim
from cat_sim import Draws, InputError, Session, Strategy, SyntheticStudents
from cat_sim.data.synthetic import synthetic_bank, under_model
from tests.cli.harness import cat

pytestmark = pytest.mark.filterwarnings("ignore::cat_sim.Note")
TWO = "item,a1,a2,d,concepts\nA,1,0,0.5,\nB,0,1.5,1,\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "bank.csv").write_text(text)
        return cat_sim.read_bank(tmp_path / "bank.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "item,a1,d\nA,1.5,0.5\nN,,\nB,1.2,1\n",
        "item,a,b,c,d\nA,1.5,-0.5,0.2,1\nN,NA,NA,0,1\nB,1.2,1,0.1,1\n",
        "item,b\nA,0.5\nN,\nB,1.5\n",
        "ID,MODEL,PAR1,PAR2\nA,2PL,1.5,0.5\nN,,,\nB,2PL,1.2,1\n",
    ],
)
def test_a_blank_row_is_a_new_item_and_the_others_read_as_without_it(read, text):
    bank = read(text)
    without = read("".join(row for row in text.splitlines(True) if row[0] != "N"))
    assert [*bank.items] == ["A", "B"] and [*bank.new_items.items] == ["N"]
    for name in ("slopes", "intercepts", "lower", "upper"):
        assert np.array_equal(getattr(bank, name), getattr(without, name))


def test_a_new_item_names_its_concepts_or_has_zeros_for_the_others(read):
    new = read(TWO + "N,,,,concept2\nO,,0,,\nP,,,,Concept 1; a2\n").new_items
    assert new.needs.tolist() == [[False, True], [True, False], [True, True]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TWO + "N,,,,\n", "row 4: no concept is given for the new item N"),
        (TWO + "N,,,,concept3\n", "no concept 'concept3'"),
        ("item,a1,d\nA,1,0\nN,1.5,\n", "for a new item, empty its slopes too"),
        ("item,a1,d\nA,1,0\nN,,0.5\n", "no slope other than 0"),
        ("item,a1,d\nA,,\nN,,\n", "no item has parameters"),
        ("item,a1,d,categories\nA,1,0,\nN,,,1\n", "the number of the item's scores"),
    ],
)
def test_a_half_filled_row_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(("item_model", "scores"), [("3pl", 2), ("graded", 4), ("gpcm", 3)])
def test_a_bank_with_blank_rows_is_served_and_comes_back_whole(tmp_path, item_model, scores):
    truth = under_model(synthetic_bank(34, 2, Draws(5), 0.4), item_model, scores, Draws(5))
    cat_sim.write_bank(truth.with_new(np.arange(30, 34)), tmp_path / "bank.csv")
    bank = cat_sim.read_bank(tmp_path / "bank.csv")
    assert np.array_equal(bank.pool.including_new.needs, truth.pool.needs)
    assert np.array_equal(bank.pool.including_new.top_scores, truth.pool.top_scores)

    strategy = Strategy(then="d_rule", stop={"length": 12}, pretest={"slots": 2})
    release = cat_sim.prepare_release(cat_sim.GDM().using(bank), strategy)
    given = (
        cat_sim.administer(release, SyntheticStudents(truth, 400, Draws(5))).as_shown().answers()
    )
    log = pd.DataFrame({"student": given.student, "item": truth.items[given.item]})
    log = log.assign(score=given.correct)
    log[log["item"] != "34"].to_csv(tmp_path / "answers.csv", index=False)
    printed = cat(
        *("fit", tmp_path / "answers.csv", "--anchor", tmp_path / "bank.csv"),
        *("--out", tmp_path / "next", "--no-report"),
    ).output
    assert "they stay new: 34" in printed

    whole = cat_sim.read_bank(tmp_path / "next" / "bank.csv")
    assert [*whole.items] == [*truth.items[:33]] and [*whole.new_items.items] == ["34"]
    assert np.array_equal(whole.pool.including_new.needs, truth.pool.needs)
    assert np.array_equal(whole.item_models, truth.item_models[:33])
    assert whole.steps[:30] == pytest.approx(truth.steps[:30], abs=1e-9)
    errors = pd.read_csv(tmp_path / "next" / "items.csv").filter(regex="^d1?_se").iloc[30:, 0]
    assert (abs(whole.steps[30:, 0] - truth.steps[30:33, 0]) < 3 * errors).all()
    assert errors.max() < 0.5

    session, table = (
        Session(release),
        cat("diagnose", tmp_path / "bank.csv", tmp_path / "answers.csv"),
    )
    for row in log[log["student"] == 0].itertuples():
        session.answer(row.item, row.score)
    mastery = pd.read_csv(io.StringIO(table.stdout)).iloc[0, 1:]
    assert mastery.to_numpy(float) == pytest.approx(session.mastery, abs=1e-3)
