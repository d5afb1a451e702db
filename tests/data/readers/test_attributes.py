"""Attributes, passages and covariates reach a study's inputs, each in its own row."""

import pandas as pd
import pytest

from cat_sim.data.source import DataSource
from cat_sim.draws import Draws
from tests.data.forms import FORMS, advice, answers_of, in_form, read, refusal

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
    for pool in (inputs.bank.pool, inputs.dataset.pool):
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
    passages = load(**keys).dataset.pool.passages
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


RATINGS = {"item_model": "graded", "lowest_score": 1}


def covariates_of(dataset):
    known = dataset.covariates
    return {
        name: dict(zip(dataset.students, column, strict=True))
        for name, column in zip(known.names, known.values.T, strict=True)
    }


def test_a_sheets_other_columns_are_covariates_but_its_total_is_not(write):
    header = "Name,Class,Tutor,Q1,Q2,Total"
    path = write(header, "cy,5b,X,1,1,2", "di,5c,Z,,,0", "ann,5a,Y,0,1,1", "bo,,Y,0,0,0")
    assert covariates_of(read(path, ignore_columns="Tutor")) == {
        "Class": {"ann": "5a", "bo": "", "cy": "5b"},
        "Tutor": {"ann": "Y", "bo": "Y", "cy": "X"},
    }


def test_a_logs_covariates_are_the_columns_that_follow_the_student(write):
    path = write("id,item,resp,cov_age,page", "b,x,1,9,1", "a,x,0,8,1", "b,y,1,9,2", "a,y,1,8,2")
    assert covariates_of(read(path)) == {"cov_age": {"a": "8", "b": "9"}}


def test_a_table_of_students_adds_to_the_sheets_columns_and_overrides_them(write, tmp_path):
    (students := tmp_path / "pupils.csv").write_text("student,class,books\nann,6a,3\n")
    dataset = read(write("Name,Class,Age,Q1,Q2", "ann,5a,11,0,1"), students=students)
    assert dict(zip(dataset.covariates.names, *dataset.covariates.values, strict=True)) == {
        "Age": "11",
        "class": "6a",
        "books": "3",
    }


def test_a_reversed_item_counts_from_its_other_end(write):
    dataset = read(write("id,Q1,Q2", "a,1,5", "b,4,2", "c,5,1"), reverse="Q2", **RATINGS)
    assert [answers_of(dataset)[student, "Q2"] for student in "abc"] == [0, 3, 4]
    assert [answers_of(dataset)[student, "Q1"] for student in "abc"] == [0, 3, 4]
    later = read(write("id,Q1,Q2", "d,1,2"), dataset.pool, reverse="Q2", **RATINGS)
    assert answers_of(later)["d", "Q2"] == 3


def test_what_cannot_be_reversed_is_refused(write):
    path = write("id,Q1,Q2", "a,1,3", "b,2,1")
    assert "no item 'Q22'" in refusal(read, path, reverse="Q22", **RATINGS)
    assert "`pass_mark`" in refusal(read, path, reverse="Q2", pass_mark=2)
