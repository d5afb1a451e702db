"""Sheets as people keep them, with more in them than answers."""

import warnings

import pytest

from cat_sim.data.readers import ReadOptions, read_dataset
from cat_sim.errors import InputError, Note
from tests.data.forms import answers_of

ANSWERS = {("Ann", "Q1"): 1, ("Ann", "Q2"): 0, ("Bo", "Q1"): 0, ("Bo", "Q2"): 0}


@pytest.fixture
def read(write):
    """The answers in some lines, and all that was said about them."""

    def read(*lines, qmatrix=None, **options):
        qmatrix = qmatrix and write(*qmatrix, name="q.csv")
        with warnings.catch_warnings(record=True, action="always", category=Note) as notes:
            dataset = read_dataset(write(*lines), qmatrix, ReadOptions(**options))
        return answers_of(dataset), " ".join(str(note.message) for note in notes)

    return read


def test_a_clean_sheet_needs_no_note(read):
    assert read("Name,Q1,Q2", "Ann,1,0", "Bo,0,0") == (ANSWERS, "")


def test_a_teachers_sheet(read):
    answers, notes = read(
        "Fractions quiz,,,,,,,",
        "No.,Name,Class,Female,Q1,Q2,Total,%",
        ",Max points,,,1,1,2,",
        "1,Ann,5a,1,1,0,1,50%",
        "2,Bo,5b,0,0,0,0,0%",
        ",Total,,,1,0,1,",
        ",Class average:,,,0.5,0,0.5,25%",
    )
    assert answers == ANSWERS
    assert notes.count("is left out as a summary") == 3
    assert "not read as items: No., Class, Female, Total, %." in notes


def test_a_student_who_is_called_like_a_summary(read):
    assert len(read("Name,Q1", "Ann,1", "Sum,0")[0]) == 2
    assert len(read("Surname,First name,Q1", "Li,Jo,1", "Sum,Al,0")[0]) == 2
    assert len(read("student,item,correct", "Ann,2,1", "Sum,3,0", "Sum,2,0")[0]) == 3


def test_the_qmatrix_says_which_columns_are_items(read):
    qmatrix = ["item,x", "Q1,1", "sum,1"]
    answers, notes = read("Name,Tutor,Q1,sum", "Ann,Li,1,0", qmatrix=qmatrix)
    assert answers == {("Ann", "Q1"): 1, ("Ann", "sum"): 0}
    assert notes.endswith("not read as items: Tutor.")
    with pytest.raises(InputError, match="no concepts are known for item Q9"):
        read("Name,Q1,Q9", "Ann,1,0", qmatrix=qmatrix)


def test_namesakes(read):
    assert "several rows, of which the first counts: Ann." in read("Name,Q1", "Ann,1", "Ann,0")[1]
    answers, _ = read("Name,First name,Q1", "Li,Jo,1", "Li,Al,0")
    assert answers == {("Li Jo", "Q1"): 1, ("Li Al", "Q1"): 0}


def test_spellings_that_look_the_same_are_one_id(read):
    spellings = "Zoë O'Li", "Zoe\u0308 O'Li", "Zoë\xa0O'Li", "Zoë  O\u2019Li"
    answers, _ = read("student,item,correct", *(f"{s},{n},1" for n, s in enumerate(spellings)))
    assert len({student for student, _ in answers}) == 1
    assert len(answers) == 4


@pytest.mark.parametrize(("one", "other"), [("Ann", "ann"), ("7", "7.0")])
def test_ids_that_are_nearly_the_same_stay_apart(read, one, other):
    answers, notes = read("student,Q1", f"{one},1", f"{other},0")
    assert answers == {(one, "Q1"): 1, (other, "Q1"): 0}
    assert f"'{one}' and '{other}' are read as two students" in notes


def test_with_a_pass_mark_ids_are_still_no_scores(read):
    answers, notes = read("Schüler,Q1", "11,2", "12,1", pass_mark=2)
    assert answers == {("11", "Q1"): 1, ("12", "Q1"): 0}
    assert "'Schüler' is read as the students' ids" in notes


def test_with_a_pass_mark_a_stray_9_is_pointed_out(read):
    with pytest.raises(ValueError, match="'9' stands apart"):
        read("id,a,b,c", "x,0,2,9", pass_mark=2)
    assert read("id,a,b,c", "x,0,2,9", pass_mark=2, missing=9)[1] == ""
    assert read("id,a,b,c", "x,0,7,9", pass_mark=5)[1] == ""


def test_a_sheet_of_ticks_and_blanks(read):
    lines = "id,Q1,Q2", *(f"{student},1," for student in "abcdef")
    assert "no wrong answer" in read(*lines)[1]
    answers, notes = read(*lines, wrong="")
    assert (len(answers), sum(answers.values()), notes) == (12, 6, "")


def test_ids_that_number_the_rows_of_a_log(read):
    lines = "id,name,item,correct", "1,Ann,Q1,1", "2,Ann,Q2,0", "3,Bo,Q1,0", "4,Bo,Q2,0"
    assert read(*lines) == (ANSWERS, "")
    lines = "id,who,item,correct", *lines[1:]
    assert "every student has only one row" in read(*lines)[1]
    assert read(*lines, student_column="who") == (ANSWERS, "")


def test_what_orders_attempts(read):
    rows = "Ann,Q1,1,2", "Ann,Q1,0,1"
    assert read("student,item,correct,attempt", *rows) == ({("Ann", "Q1"): 0}, "")
    answers, notes = read("student,item,correct,time", *rows)
    assert answers == {("Ann", "Q1"): 1}
    assert "'time' is not used" in notes


def test_one_student_and_numbers_for_items(read):
    assert read("Name,1,2", "Ann,1,0") == ({("Ann", "1"): 1, ("Ann", "2"): 0}, "")
    assert read("1,2", "1,0") == ({("1", "1"): 1, ("1", "2"): 0}, "")
