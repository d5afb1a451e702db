"""Attributes, passages and covariates reach a study's inputs, each in its own row."""

import pandas as pd
import pytest

from cat_sim.data.source import DataSource
from cat_sim.draws import Draws
from tests.data.forms import FORMS, advice, in_form, refusal

BANK = "item,a,b,area,level", "z,1,0,x,1", "y,2,1,w,2", "x,1,1,,3"


def load(**keys):
    return DataSource(**keys).load(Draws())


def columns_of(attributes):
    return dict(zip(attributes.names, attributes.values.T.tolist(), strict=True))


@pytest.mark.parametrize("form", FORMS)
def test_a_table_of_attributes_joins_the_banks_own(write, tmp_path, form):
    rows = [["ID", "LEVEL", "p"], ["x", 7, 0.25], ["w", 9, 0.5], ["z", None, 1.5], ["y", 8, 0.5]]
    attributes = in_form(form, rows, tmp_path / "attributes") if form != "true and false" else None
    inputs = load(
        bank=write(*BANK, name="bank.csv"),
        attributes=attributes,
        responses=write("id,x,z", "ann,1,0"),
    )
    added = {"LEVEL": ["", "8", "7"], "p": ["1.5", "0.5", "0.25"]}
    added = {"level": ["1", "2", "3"]} if attributes is None else added
    for pool in (inputs.bank.pool, inputs.dataset.qmatrix):
        assert columns_of(pool.attributes) == {"area": ["x", "w", ""], **added}


@pytest.mark.parametrize("link", ["STID", "Passage", "text"])
def test_passages(write, link):
    keys = {
        "responses": write("id,a,b,c,d", "ann,1,0,1,1"),
        "attributes": write(f"ID,{link}", "d,P2", "c,", "b,P1", "a,P2", name="items.csv"),
        "passages": write(f"genre,{link}", "poem,P1", "tale,P2", "play,P3", name="texts.csv"),
    }
    if link == "text":
        keys |= advice(refusal(load, **keys), "columns", passage=link)
    passages = load(**keys).dataset.qmatrix.passages
    assert (list(passages.ids), list(passages.of_item)) == (["P2", "P1"], [0, 1, -1, 0])
    assert columns_of(passages.attributes) == {"genre": ["tale", "poem"], link: ["P2", "P1"]}
    write(f"{link},genre", "P1,poem", name="texts.csv")
    assert "no row for the passages P2" in refusal(load, **keys)


def test_covariates_follow_the_students(write, noted):
    responses = write("student,a", "cy,1", "ann,0", "di,", "bo,1")
    students = pd.DataFrame(
        {"girl": [1, 1, None], "student": ["di", "ann", "cy"], "class": [*"abc"]}
    )
    dataset = load(responses=responses, students=students).dataset
    assert list(dataset.students) == ["ann", "bo", "cy"]
    assert columns_of(dataset.covariates) == {"girl": ["1", "", ""], "class": ["b", "", "c"]}
    assert noted[0].endswith("whose values are empty: bo.")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (("student,class", "1,a"), "has the ids 1, but the students are ann"),
        (("student,class", "ann,a", "ann,b"), "student 'ann' is also in row 2"),
        (("student", "ann"), "has only ids"),
    ],
)
def test_bad_covariates(write, lines, message):
    keys = {"responses": write("id,a", "ann,1"), "students": write(*lines, name="students.csv")}
    assert message in refusal(load, **keys)


def test_every_table_is_hashed(write):
    keys = dict.fromkeys(("responses", "attributes", "passages", "students"), write("id,a"))
    assert DataSource(**keys).hashes().keys() == keys.keys()
