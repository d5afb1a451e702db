"""The forms of knowledge tracing, in which a student's answers are a list."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.data.forms import answers_of, as_text, concepts_of, in_form, read, refusal

ITEMS = [[5, 6, 7, 5], [7], [6, 8], [8, 5, 9]]
SCORES = [[1, 0, 1, 0], [0], [1, 1], [0, 0, 1]]
CONCEPTS = [[item % 2 for item in own] for own in ITEMS]


def expected(ids="1234", first=True):
    step = -1 if first else 1
    return {
        (who, str(item)): score
        for who, items, scores in zip(ids, ITEMS, SCORES, strict=True)
        for item, score in zip(items[::step], scores[::step], strict=True)
    }


def blocks(*parts):
    return [line for lines in zip(*parts, strict=True) for line in lines]


COUNTS = [[len(own)] for own in ITEMS]
THREE = blocks(COUNTS, ITEMS, SCORES)


@pytest.mark.parametrize(
    "form", ["csv", "tsv", "gzip", "quoted", "utf-16", "decimal commas", "xlsx"]
)
@pytest.mark.parametrize("width", [0, 5])
def test_three_lines(tmp_path, noted, form, width):
    source = in_form(form, [row + [None] * (width - len(row)) for row in THREE], tmp_path / "kt")
    assert answers_of(read(source)) == expected()
    assert answers_of(read(source, attempts="last")) == expected(first=False)
    assert not noted


def test_three_lines_below_a_title(write):
    assert answers_of(read(write("Spring term", "Year,2025", "", as_text(THREE)))) == expected()


def test_lists_of_one_length_between_tabs(write):
    path = write("uid\tconcepts\tresponses", *(f"{who}\t5,6,7\t1,0,1" for who in "abcdefg"))
    assert sum(answers_of(read(path)).values()) == 14


def test_three_lines_that_start_with_ids(write):
    path = write(as_text(blocks([["a"], ["b"], ["c"], ["d"]], ITEMS, SCORES)))
    assert answers_of(read(path)) == expected("abcd")


@pytest.mark.parametrize("middle", [(ITEMS, CONCEPTS), (CONCEPTS, ITEMS)])
def test_four_lines(write, middle):
    dataset = read(write(as_text(blocks(COUNTS, *middle, SCORES))))
    assert answers_of(dataset) == expected()
    assert concepts_of(dataset) == {str(item): {str(item % 2)} for item in range(5, 10)}


@pytest.mark.parametrize("middle", [(ITEMS, CONCEPTS), ([["NA"]] * 4, ITEMS)])
def test_six_lines(write, middle):
    openers = [[who, *count] for who, count in zip("abcd", COUNTS, strict=True)]
    taken = [[2500] * len(own) for own in ITEMS]
    dataset = read(write(as_text(blocks(openers, *middle, SCORES, [["NA"]] * 4, taken))))
    assert (answers_of(dataset), {*dataset.seconds}) == (expected("abcd"), {2.5})


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([THREE[0], THREE[1][1:], *THREE[2:]], "line 1: each student has 3 lines"),
        ([THREE[0], ["#DIV/0!", 6, 7, 5], *THREE[2:]], "line 2: '#DIV/0!' stands among ids"),
        ([[5], [5, 6, 7], [1, 0, 1]] * 3, "line 1: it announces 5 answers, but 3 follow"),
        ([THREE[0], ["5E+00", "6E+00", "7E+00", 5], *THREE[2:]], "'5E+00' stands among ids"),
        (THREE[:-1], "line 10: each student has 3 lines"),
        ([*THREE[:7], [6], *THREE[8:]], "line 7: each student has 3 lines"),
        ([*THREE[:6], [3], *THREE[7:]], "line 7: it announces 3 answers, but 2 follow"),
    ],
)
def test_broken_lines(write, lines, message):
    assert message in refusal(read, write(as_text(lines)))


def listed(*lists):
    return [",".join(map(str, one)) for one in lists]


@pytest.mark.parametrize("form", ["csv", "tsv", "xlsx", "frame"])
def test_pykt_with_concepts_alone(tmp_path, form):
    rows = [[-1, who, *listed(*own)] for who, *own in zip("abcd", ITEMS, SCORES, strict=True)]
    source = in_form(form, [["fold", "uid", "concepts", "responses"], *rows], tmp_path / "kt")
    assert answers_of(read(source)) == expected("abcd")


def test_pykt_pads_and_repeats_an_answer_for_each_concept(write):
    rows = [
        ["uid", "questions", "concepts", "responses", "selectmasks", "is_repeat"],
        [7, *listed([0, 0, 1, 0], [3, 4, 3, 3], [1, 1, 0, 0], [1, 1, 1, 1], [0, 1, 0, 0])],
        [7, *listed([2, -1, -1, -1], [4, -1, -1, -1], [1, -1, -1, -1], [1, -1, -1, -1], [0] * 4)],
    ]
    dataset = read(write(as_text(rows)))
    assert answers_of(dataset) == {("7", "0"): 1, ("7", "1"): 0, ("7", "2"): 1}
    assert concepts_of(dataset) == {"0": {"3", "4"}, "1": {"3"}, "2": {"4"}}
    rows[2][1] = "2,5"
    assert "row 3, column 'questions': this lists 2 values for 4" in refusal(
        read, write(as_text(rows))
    )


def test_lists_in_json_under_the_users_own_names(write):
    records = (
        json.dumps({"who": who, "asked": [f"{item}" for item in items], "got": scores})
        for who, items, scores in zip("abcd", ITEMS, SCORES, strict=True)
    )
    columns = {"student": "who", "item": "asked", "correct": "got"}
    assert answers_of(read(write(*records), columns=columns)) == expected("abcd")


def test_arrays_in_a_data_frame():
    lists = {"questions": map(np.array, ITEMS), "responses": map(np.array, SCORES)}
    frame = pd.DataFrame({"uid": [*"abcd"]} | {name: [*own] for name, own in lists.items()})
    assert answers_of(read(frame)) == expected("abcd")


def test_a_title_above_two_rows_is_no_sequence(write):
    assert len(answers_of(read(write("Spring term", "Q1,Q2,Q3", "1,0,1")))) == 3


def test_short_rows_below_a_header_are_no_sequence(write):
    path = write("Q1,Q2,Q3,Q4", "3,,,", "1,0,2,", "0,1,1,", "2,2,0,1")
    assert len(answers_of(read(path, item_model="gpcm"))) == 11


def test_options_that_were_chosen_together_are_no_sequence(write):
    path = write("student,item,response,correct", 'a,x,"[1,2,3]",1', 'a,y,"[2,3,4]",0')
    assert answers_of(read(path)) == {("a", "x"): 1, ("a", "y"): 0}


def test_a_line_of_pairs_for_each_student(write):
    lines = [json.dumps([*zip(*own, strict=True)]) for own in zip(ITEMS, SCORES, strict=True)]
    assert answers_of(read(write(*lines))) == expected()
    assert "line 2: this is no list of pairs" in refusal(read, write(lines[0], "[[5, 1], [6"))
