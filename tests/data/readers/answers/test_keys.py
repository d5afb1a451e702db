"""The options that students chose, scored against a key."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.cli.harness import cat
from tests.data.forms import FORMS, advice, answers_of, as_text, in_form, read, refusal

ITEMS, KEY = ["Q1", "Q2", "Q3"], ["B", "D", "A"]
CHOSEN = np.random.default_rng(2).choice([*"ABCD"], (24, 3))
ROWS = [[f"s{n}", *row] for n, row in enumerate(CHOSEN.tolist())]
RIGHT = {(f"s{s}", ITEMS[i]): int(CHOSEN[s, i] == KEY[i]) for s, i in np.ndindex(CHOSEN.shape)}


@pytest.mark.parametrize("form", FORMS)
def test_a_row_holds_the_key(tmp_path, form):
    source = in_form(form, [["ID", *ITEMS], ["KEY", *KEY], *ROWS], tmp_path / "chosen")
    assert answers_of(read(source, **advice(refusal(read, source), "key"))) == RIGHT


@pytest.mark.parametrize("name", ["KEY", "Answer key", "0000"])
def test_options_in_numbers_with_the_key_last(write, name):
    rows = [[who, "5a", *("ABCD".index(one) + 1 for one in row)] for who, *row in ROWS]
    path = write(as_text([["Name", "Class", *ITEMS], *rows, [name, None, 2, 4, 1]]))
    dataset = read(path, key=name)
    assert (answers_of(dataset), [*dataset.covariates.names]) == (RIGHT, ["Class"])
    if name == "KEY":
        assert "`key: KEY`" in refusal(read, path, item_model="graded", lowest_score=1)


@pytest.mark.parametrize(
    "lines",
    [
        ("Q1,Q2,Q3", "B,D,A"),
        ("id;q3;q1;q2", "KEY;a;b;d"),
        ("item,key", "Q1,B", "Q2,D", "Q3,A", "Q4,C"),
        ("Frage,Lösung", "Q1,B", "Q2,D", "Q3,A"),
        ("No.,Question,Correct answer,Points", "1,Q1,B,1", "2,Q2,D,1", "3,Q3,A,1"),
    ],
)
def test_a_file_holds_the_key(write, lines):
    key = write(*lines, name="key.csv")
    long = [[who, item, one] for who, *row in ROWS for item, one in zip(ITEMS, row, strict=True)]
    for rows in ([["ID", *ITEMS], *ROWS], [["student", "item", "answer"], *long]):
        assert answers_of(read(write(as_text(rows)), key=str(key))) == RIGHT


def test_a_key_from_python_and_beside_a_qmatrix(write):
    path = write(as_text([["ID", *ITEMS], ["KEY", *KEY], *ROWS]))
    qmatrix = write("item,concept", "Q1,x", "Q2,x", "Q3,y", name="q.csv")
    for key in (dict(zip(ITEMS, KEY, strict=True)), pd.DataFrame([KEY], columns=ITEMS), "key"):
        assert answers_of(read(path, qmatrix, key=key)) == RIGHT
    assert "differs from `key` on the items Q2" in refusal(
        read, path, key={"Q1": "B", "Q2": "C", "Q3": "A"}
    )


def test_a_key_among_long_rows_beats_a_column_of_scores(write):
    path = write("student,item,correct,response", "k,x,1,B", "k,y,1,C", "a,x,0,B", "a,y,1,A")
    assert answers_of(read(path, key="k")) == {("a", "x"): 1, ("a", "y"): 0}


def test_blanks_codes_and_several_right_options(write, noted):
    path = write("id,Q1,Q2,Q3", 'KEY,B,A|C,"A,C"', "a,,c,C;A", "b,*,B,A", "c,-,A,")
    scores = {"a": [None, 1, 1], "b": [0, 0, 0], "c": [None, 1, None]}
    found = answers_of(read(path, key="KEY", missing="-"))
    assert {who: [found.get((who, item)) for item in ITEMS] for who in scores} == scores
    assert len(answers_of(read(path, key="KEY", wrong=""))) == 9
    read(write("id,Q1,Q2", "KEY,A,B", "a,A,9"), key="KEY")
    assert "'9' count as wrong" in noted[-1]


@pytest.mark.parametrize(
    ("key_rows", "key", "message"),
    [
        ([], "kye.csv", "no row with the id 'kye.csv'.*no such file"),
        ([["KEY", "B", None, "A"]], "KEY", "no right option for the items Q2"),
        ([["KEY", 2, 4, 1]], "KEY", "no one chose"),
        ([["KEY", *KEY], ["KEY", *"ABC"]], "KEY", "keys in the rows 2, 3"),
        ([], {"1a": "B"}, "no right option for the items Q1, Q2, Q3"),
    ],
)
def test_a_key_that_does_not_fit(write, key_rows, key, message):
    with pytest.raises(ValueError, match=message) as raised:
        read(write(as_text([["ID", *ITEMS], *key_rows, *ROWS])), key=key)
    assert raised.value.option == "key"


def test_a_key_file_lies_beside_its_scenario(write):
    write(as_text([["ID", *ITEMS], *ROWS]))
    write("Q1,Q2,Q3", "B,D,A", name="key.csv")
    data = "data: {responses: answers.csv, key: key.csv}"
    scenario = write(
        "study: cold_start", data, "k: [1]", "strategies: {a: {then: d_rule}}", name="s.yaml"
    )
    assert json.loads(cat("check", scenario, "--json").stdout)["correct"] == sum(RIGHT.values())


def test_the_keys_id_may_stand_in_a_column_of_any_name(write):
    rows = [[n, *row] for n, row in enumerate([["KEY", *KEY], *ROWS])]
    dataset = read(write(as_text([["Nr", "Kennung", *ITEMS], *rows])), key="KEY")
    assert [*dataset.answers.correct] == [*RIGHT.values()]


def test_a_first_item_with_many_options_holds_no_ids(write):
    path = write("river,sea", *(f"{option},A" for option in "ABCDEFGA"))
    assert len(answers_of(read(path, key={"river": "A", "sea": "A"}))) == 16


def test_one_key_for_two_versions_is_asked_about(write):
    path = write("id,Version,Q1,Q2", "KEY,A,B,C", "a,A,B,C", "b,B,C,B")
    assert "the versions A, B" in refusal(read, path, key="KEY")
    assert len(answers_of(read(path, key="KEY", ignore_columns="Version"))) == 4
