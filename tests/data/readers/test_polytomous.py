"""Scores above 1, in answers and in banks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cat_sim.data.attributes import Attributes
from cat_sim.data.audit import audit
from cat_sim.data.bank import Bank
from cat_sim.data.readers import ReadOptions, read_bank, write_bank
from tests.data.forms import advice, answers_of, read, refusal

THETA = np.array([[-1.0], [0.3]])


def bank_in(path, **options):
    return read_bank(path, ReadOptions(**options))


def graded(a, thresholds):
    reached = 1 / (1 + np.exp(-a * (THETA - thresholds)))
    return -np.diff(reached, prepend=1, append=0)


def partial_credit(a, thresholds):
    weights = np.exp(np.cumsum(np.column_stack([0 * THETA, a * (THETA - thresholds)]), axis=1))
    return weights / weights.sum(axis=1, keepdims=True)


def test_the_refusal_of_a_score_names_both_cures(write):
    path = write("id,a,b", "x,1,3", "y,2,1", "z,2,2")
    message = refusal(read, path)
    assert "`pass_mark`" in message
    dataset = read(path, **advice(message, "item_model"), **advice(message, "lowest_score"))
    assert list(answers_of(dataset).values()) == [0, 2, 1, 0, 1, 1]
    assert (list(dataset.pool.categories), dataset.item_model) == ([2, 3], "graded")
    cut = read(path, item_model="graded", pass_mark=2)
    assert (list(cut.answers.correct), cut.pool.categories) == ([0, 1, 1, 0, 1, 1], None)


def test_right_or_wrong_coded_from_1(write):
    assert list(read(write("id,a,b", "x,1,2"), lowest_score=1).answers.correct) == [0, 1]


def test_what_is_no_score(write):
    assert "'1.5' is not known as a score" in refusal(
        read, write("id,a", "x,1.5"), item_model="gpcm"
    )
    path = write("id,a,b", "x,0,2")
    assert "'0' is not known" in refusal(read, path, item_model="gpcm", lowest_score=1)


def test_a_bank_says_how_high_scores_go(write):
    pool = Bank.of([1, 1], [[0, np.nan], [1, 0]], items=["a", "b"], item_models="graded").pool
    path = write("id,b,a", "x,2,1", "y,3,2")
    message = refusal(read, path, pool)
    assert "student 'y' has the score 3 on item 'b', whose scores" in message
    assert list(read(path, pool, **advice(message, "lowest_score")).answers.correct) == [0, 1, 1, 2]
    assert "uncut" in refusal(read, path, pool, pass_mark=2)


def test_the_audit_names_a_score_that_no_one_got(write):
    path = write("id,a,b,c", "x,0,0,2", "y,1,2,2", "z,2,2,2")
    report = audit(path, None, ReadOptions(item_model="graded"))
    assert (report["items_with_unused_scores"], report["constant_items"]) == (["b", "c"], ["c"])


@pytest.mark.parametrize(
    ("lines", "model"),
    [
        (("item,a1,d1,d2", "x,2,1,-2"), graded),
        (("item,a1,ak0,ak1,ak2,d0,d1,d2", "x,2,0,1,2,0,1,-1"), partial_credit),
        (("item,model,categories,a1,d1,d2,d3", "x,gpcm,3,2,1,-1,NA"), partial_credit),
        ((",alphaj,betaj1,betaj2", "x,2,-0.5,1"), graded),
        ((",alphaj,deltaj1,deltaj2", "x,2,-0.5,1"), partial_credit),
        (("ID,MODEL,PAR1,PAR2,PAR3,PAR4", "x,GR,2,-0.5,1,"), graded),
        (("ID,MODEL,PAR1,PAR2,PAR3", "x,5,2,-0.5,1"), partial_credit),
        (("item,itemtype,slope,threshold_1,threshold_2", "x,GRM,2,-0.5,1"), graded),
    ],
)
def test_one_item_in_each_form(write, lines, model):
    bank = bank_in(write(*lines))
    assert (list(bank.items), bank.attributes) == (["x"], None)
    assert_allclose(bank.probabilities(THETA)[:, 0], model(2, [-0.5, 1]))


def test_each_of_testdesigns_models(write):
    rows = "a,1PL,0.5,,", "b,2PL,2,0.5,", "c,3PL,2,0.5,0.2", "d,PC,0.5,-1,"
    found = bank_in(write("ID,MODEL,PAR1,PAR2,PAR3", *rows)).probabilities(THETA)
    right = np.column_stack([graded(a, [0.5])[:, 1] for a in (1, 2, 2)])
    assert_allclose(found[:, :3, 1], right * [1, 1, 0.8] + [0, 0, 0.2])
    assert_allclose(found[:, 3], partial_credit(1, [0.5, -1]))


@pytest.mark.parametrize(
    "lines", [("item,a,b1,b2", "x,2,-0.5,1"), ("item,a,b,d1,d2", "x,2,0.25,0.75,-0.75")]
)
def test_a_header_that_fits_two_models(write, lines):
    path = write(*lines)
    for options, model in (
        (advice(refusal(bank_in, path), "item_model"), graded),
        ({"item_model": "gpcm"}, partial_credit),
    ):
        assert_allclose(bank_in(path, **options).probabilities(THETA)[:, 0], model(2, [-0.5, 1]))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (("item,a,b1,b2", "x,1,0,1", "y,1,1,0"), "row 3, column 'b1'.*out of order"),
        (("item,a,b1,b2,b3", "x,1,0,,1"), "lacks a threshold"),
        (("item,a,b1,b3", "x,1,0,1"), "Number them b1, b2"),
        (("item,a,b,tau1,tau2", "x,1,0,0.5,-0.5"), "tau1, tau2 seem to hold category parameters"),
        (("item,a,b,b1,b2", "x,1,2,-0.5,0.5"), "not the mean"),
        (("item,a1,d,d1,d2", "x,1,2,0.5,-0.5"), "both d and d1"),
        (("item,a,b,categories", "x,1,0,4"), "one threshold fewer"),
        (("item,a,b1,b2,c", "x,1,0,1,0.3"), "only a right-or-wrong item has asymptotes"),
        (("item,a1,ak0,ak1,ak2,d0,d1,d2", "x,2,0,1.4,2,0,1,-1"), "not scored 0, 1, 2"),
        (("item,model,a1,d1,d2", "x,sequential,1,1,0"), "must be graded or gpcm"),
        (("item,a1,a2,b1,b2", "x,1,1,0,1"), "several slopes needs d1"),
        (("ID,MODEL,PAR1,PAR2,PAR3", "x,3PL,1,0,"), "'PAR3'.*needs a value"),
        (("ID,MODEL,PAR1,PAR2,PAR3", "x,2PL,1,0,0.2"), "no such parameter"),
        (("ID,MODEL,PAR1", "x,4PL,1"), "TestDesign's models are"),
    ],
)
def test_bad_banks(write, lines, message):
    with pytest.raises(ValueError, match=f"bank.csv.*{message}"):
        bank_in(write(*lines, name="bank.csv"), item_model="graded")


@pytest.mark.parametrize("model", ["graded", "gpcm"])
def test_mirts_two_forms_agree(shared, model):
    exports = shared / "oracles" / "designs" / "polycat" / "exports"
    plain = bank_in(exports / f"mirt_{model}_slope_intercept.csv")
    assert set(plain.item_models) == {model}
    thresholds = bank_in(exports / f"mirt_{model}_irtpars.csv", item_model=model)
    assert_allclose(thresholds.probabilities(THETA), plain.probabilities(THETA), rtol=1e-9)


def test_mirts_export_of_mixed_models(shared):
    folder = shared / "oracles" / "designs" / "polycat"
    bank = bank_in(folder / "exports" / "mirt_mixed_2d_slope_intercept.csv")
    given = pd.read_csv(folder / "mixed2d_bank.csv")
    assert list(bank.item_models) == list(given["model"].replace("2PL", "logistic"))
    assert list(bank.pool.categories) == list(given["categories"])
    assert_allclose(bank.steps, bank_in(folder / "mixed2d_bank.csv").steps)


@pytest.mark.parametrize("pool", ["science_1000", "reading_303"])
def test_information_equals_testdesigns(shared, pool):
    folder = shared / "oracles" / "designs" / "shadow"
    bank = bank_in(folder / "pools" / f"itempool_{pool}.csv")
    theirs = pd.read_csv(folder / "information.csv").query("pool == @pool.partition('_')[0]")
    found = bank.information(np.array([[-1.0], [0], [1]])) * bank.slopes[:, 0] ** 2
    assert_allclose(found.T, theirs.iloc[:, -3:], atol=1e-7)


@pytest.mark.parametrize(("form", "concepts"), [("mirt", 2), ("catr", 1)])
def test_a_written_bank_is_read_back_whole(tmp_path, form, concepts):
    steps = [[0.5, np.nan, np.nan], [1, 0.25, -2], [-1, 2, np.nan], [0, np.nan, np.nan]]
    names = np.array(["area", "d", "model", "tau1", "=odd", "passage"], object)
    values = np.array(
        [["=A1", "easy", "x", "0.5", "", "P1"], ["007", "3", "y", "1.5", "b", ""]] * 2, object
    )
    bank = Bank.of(
        np.random.default_rng(1).uniform(0.5, 2, (4, concepts)),
        steps,
        lower=[0.2, 0, 0, 0],
        item_models=["logistic", "graded", "gpcm", "logistic"],
        attributes=Attributes(names, values),
    )
    bank = replace(bank, mean=-0.25, sd=2.3)
    write_bank(bank, tmp_path / "bank.csv", form=form, scaling=1.702)
    again = bank_in(tmp_path / "bank.csv", scaling=1.702)
    for name in ("slopes", "steps", "lower", "upper", "mean", "sd"):
        assert_allclose(getattr(again, name), getattr(bank, name), atol=1e-14)
    assert_array_equal(again.item_models, bank.item_models)
    assert_array_equal(
        np.vstack([again.attributes.names, again.attributes.values]), [names, *values]
    )
    assert list(again.passages.of_item) == [0, -1, 0, -1]
