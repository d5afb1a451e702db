import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cat_sim.data.bank import Bank
from cat_sim.data.readers import ReadOptions, read_bank, write_bank
from cat_sim.errors import InputError, Note
from tests.data.forms import advice, refusal


def parameters(bank):
    return np.column_stack([bank.slopes, bank.intercepts, bank.lower, bank.upper])


@pytest.mark.parametrize(
    ("name", "fit"),
    [
        ("2pl_slope_intercept", "fraction_2pl_default"),
        ("2pl_slope_intercept_csv2", "fraction_2pl_default"),
        ("2pl_irtpars", "fraction_2pl_default"),
        ("3d_slope_intercept", "ecpe_3d_uncorrelated"),
        ("3d_irtpars", "ecpe_3d_uncorrelated"),
    ],
)
def test_mirt_exports_give_mirts_fit(shared, name, fit):
    bank = read_bank(shared / "oracles" / "exports" / f"mirt_{name}.csv")
    fitted = json.loads((shared / "oracles" / "calibration" / f"{fit}.json").read_text("utf-8"))
    assert_allclose(parameters(bank), parameters(Bank.of(fitted["a"], fitted["d"])), atol=1e-5)
    assert bank.items[9] in ("Item10", "E10")


@pytest.mark.parametrize("form", ["slope_intercept", "irtpars"])
def test_mirt_exports_with_guessing(shared, form):
    exports = shared / "oracles" / "exports"
    plain = pd.read_csv(exports / "mirt_3pl_slope_intercept.csv", index_col=0)
    assert_allclose(parameters(read_bank(exports / f"mirt_3pl_{form}.csv")), plain, rtol=1e-10)


def test_catr_export(shared):
    path = shared / "oracles" / "exports" / "catr_bank_3pl.csv"
    a, b, c, d = pd.read_csv(path, index_col=0).to_numpy().T
    assert_allclose(parameters(read_bank(path)), np.column_stack([a, -a * b, c, d]))


@pytest.mark.parametrize("scaling", [1, 1.702])
def test_chances_equal_catrs(shared, scaling):
    folder = shared / "oracles" / "unicat"
    bank = read_bank(folder / "bank.csv", ReadOptions(scaling=scaling))
    catr = pd.read_csv(folder / "probability_information.csv").query("D == @scaling")
    chances = bank.chance(catr[["theta"]].to_numpy())[np.arange(len(catr)), catr["item"] - 1]
    assert len(catr) == 300
    assert_allclose(chances, catr["p"], atol=1e-9)


@pytest.mark.parametrize(
    "lines",
    [
        ("item,a1,d", "z,2,-1", "007,0.5,0.5"),
        ("item,a,d", "z,2,-1", "007,0.5,0.5"),
        ("item,a,b", "z,2,0.5", "007,0.5,-1"),
        ("item,a,b,c,d", "z,2,0.5,0,1", "007,0.5,-1,0,1"),
        ("item,a,b,d", "z,2,0.5,1", "007,0.5,-1,1"),
        ("item,a1,b,d", "z,2,0.5,-1", "007,0.5,-1,0.5"),
        (",Dffclt,Dscrmn", "z,0.5,2", "007,-1,0.5"),
        ("a,b,name", "2,0.5,z", "0.5,-1,007"),
        ("item,a1,d", "z,2,-1", "007,0.5,0.5", "Mean,1.25,-0.25"),
        ("Name,Difficulty,Discrimination,Group", "z,0.5,2,x", "007,\N{MINUS SIGN}1,.5,y"),
    ],
)
def test_one_bank_in_each_form(write, lines):
    bank = read_bank(write(*lines))
    assert list(bank.items) == ["z", "007"]
    assert_array_equal(parameters(bank), [[2, -1, 0, 1], [0.5, 0.5, 0, 1]])


def test_d_beside_b_is_an_intercept_when_it_agrees_with_it(write):
    bank = read_bank(write("item,a,b,d", "x,1,-0.5,0.5", "y,2,-0.4,0.8"))
    assert_allclose(parameters(bank), [[1, 0.5, 0, 1], [2, 0.8, 0, 1]])


def test_a_slope_under_an_unknown_name_is_not_dropped_in_silence(write):
    with pytest.warns(Note, match=r"not read as parameters: steepness.*every slope is 1"):
        read_bank(write("item,steepness,b", "x,2,0"))


def test_difficulties_alone_are_a_rasch_bank(write):
    bank = read_bank(write("b", "0.5", "-1"))
    assert list(bank.items) == ["1", "2"]
    assert_array_equal(parameters(bank), [[1, -0.5, 0, 1], [1, 1, 0, 1]])


@pytest.mark.parametrize(
    ("form", "concepts", "lower", "header"),
    [
        ("mirt", 2, 0, "item,a1,a2,d"),
        ("mirt", 1, 0.2, "item,a1,d,g,u"),
        ("catr", 1, 0.2, "item,a,b,c,d"),
    ],
)
@pytest.mark.parametrize("scaling", [1, 1.702])
def test_a_written_bank_is_read_back(tmp_path, form, concepts, lower, header, scaling):
    items = ["=A1", "007", "NA", "-1", "a,b"]
    values = np.random.default_rng(1).normal(size=(len(items), concepts + 1))
    bank = Bank.of(values[:, 1:], values[:, 0], lower=lower, items=items)
    path = tmp_path / "bank.csv"
    write_bank(bank, path, form=form, scaling=scaling)
    assert path.read_text("utf-8").startswith(f"{header}\n'=A1,")
    again = read_bank(path, ReadOptions(scaling=scaling))
    assert list(again.items) == items
    assert_allclose(parameters(again), parameters(bank), rtol=1e-14)


def test_catr_has_one_concept(tmp_path):
    with pytest.raises(InputError, match="Use 'mirt'"):
        write_bank(Bank.of([[1, 1]], [0]), tmp_path / "bank.csv", form="catr")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (("item,weight", "x,1"), "is not a bank.*`columns"),
        (("item,a1,a3,d", "x,1,1,0"), "has the slopes a1, a3"),
        (("item,a,b", "x,1,0", "x,1,0"), "row 3, .*also in row 2"),
        (("item,a,b", "x,1,NA"), "row 2, column 'b'.*missing"),
        (("item,a,b", "x,1,Inf"), "row 2, column 'b': 'Inf' is not a number"),
        (("item,a,b", "x,1e300,1"), "column 'a'.*so large"),
        (("item,a1,a2,d", "x,0,0,1"), "measures nothing"),
        (("item,a1,a2,b", "x,1,1,1"), "several slopes needs d"),
        (("item,a1,b,d", "x,1,1,1"), "d is not -a \\* b"),
        (("item,a,c,d", "x,1,0.2,1"), "no difficulty b"),
        (("item,a,b,c", "x,1,0,20"), "column 'c'.*lower asymptote"),
        (("item,a,b,c,D", "x,1,0,0,1.702"), "column 'D'.*`scaling`"),
    ],
)
def test_bad_banks(write, lines, message):
    with pytest.raises(InputError, match=f"bank.csv.*{message}"):
        read_bank(write(*lines, name="bank.csv"))


def at_0(path, **options):
    return read_bank(path, ReadOptions(**options)).chance(np.zeros((1, 1)))[0, 0].round(3)


def test_the_numbers_tell_an_asymptote_from_an_intercept(write):
    bilog = "ITEM,INTERCEPT,SLOPE,THRESHOLD,LOADING,ASYMPTOTE", "I1,-0.5,1.0,0.5,0.707,0.2"
    assert at_0(write(*bilog)) == 0.502
    path = write(
        "Item,a,s.e.,c,s.e.,b,s.e.", "1,1,0.1,0.5,0.1,-0.5,0.1", "2,2,0.1,0.8,0.1,-0.4,0.1"
    )
    assert at_0(path) == 0.622
    assert at_0(path, columns={"c": "c"}) == 0.811


@pytest.mark.parametrize("prefix", ["p", "items."])
def test_columns_name_the_parameters(write, prefix):
    a, b, c = (f"{prefix}{end}" for end in ("123" if prefix == "p" else "abg"))
    path = write(f"id,question,{a},{b},{c},g", "1,1+1,1.0,0.5,0.2,0.9")
    assert at_0(path, **advice(refusal(at_0, path), "columns", a=a, b=b, c=c)) == 0.502


def test_named_columns_follow_catrs_convention(write):
    path = write("p1,p2,p3,p4", "1.0,0,0.2,0.9")
    assert at_0(path, columns={"a": 1, "b": 2, "c": 3, "d": 4}) == 0.55
    assert at_0(path, columns={"a": 1, "d": 2}) == 0.5


def test_a_questions_text_is_no_id(write):
    bank = read_bank(write("id,question,a,b", "1,Half of 8?,1,0", "2,Twice 3?,1,1"))
    assert list(bank.items) == ["1", "2"]
    assert list(bank.pool.attribute("question", "")) == ["Half of 8?", "Twice 3?"]


def test_row_numbers_beside_words_get_a_note(write, noted):
    path = write('"","words","a","b"', '"1","river",2,-1', '"2","candle",1,0')
    assert list(read_bank(path).items) == ["1", "2"]
    named = ReadOptions(**advice(noted[0], "columns"))
    assert list(read_bank(path, named).items) == ["river", "candle"]


def test_a_rasch_bank_asks_for_its_scale(write, noted):
    path = write("item,a1,d", "x,1,0.5", "y,1,-2")
    assert read_bank(path).sd == 1
    assert "`ability: {mean" in noted.pop()
    bank = read_bank(path, ReadOptions(ability={"mean": 0.5, "sd": 2.3}))
    assert (bank.mean, bank.sd, noted) == (0.5, 2.3, [])
