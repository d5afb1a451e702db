"""Files that can be read, but perhaps not as they were meant. None of them passes in silence."""

import pytest

from cat_sim.data.readers import read_bank
from cat_sim.data.request_logs.requests import read_requests
from tests.data.forms import advice, answers_of, read, refusal


@pytest.mark.parametrize(
    ("header", "row", "options", "odd"),
    [
        ("id,EAL,Q1,Q2,Q3", "0,1,0,1", {}, "EAL"),
        ("id,A1,A2,A3,Summe", "2,1,0,3", {"item_model": "graded"}, "Summe"),
        ("id,calm,sad,income", "2,0,45", {"item_model": "graded"}, "income"),
        ("id,Q1,Q1_time,Q2", "1,14,1", {"pass_mark": 1}, "Q1_time"),
    ],
)
def test_a_column_unlike_the_items_gets_a_note(write, noted, header, row, options, odd):
    read(write(header, *(f"s{n},{row}" for n in range(8))), **options)
    assert any(f"unlike the others: {odd}." in text for text in noted)


def test_codes_for_no_answer_among_ratings_are_asked_about(write):
    path = write("id,Q1,Q2,Q3", "a,1,2,8", "b,3,4,5", "c,9,1,2")
    message = refusal(read, path, pass_mark=3, lowest_score=1)
    assert len(answers_of(read(path, pass_mark=3, **advice(message, "missing")))) == 7


def test_a_pass_mark_above_an_items_marks_gets_a_note(write, noted):
    read(write("id,Q1,Q2", *(f"s{n},{n % 3},{n % 2}" for n in range(6))), pass_mark=2)
    assert "count as wrong: Q2." in noted[0]


def test_ratings_are_offered_their_model_and_lose_no_column(write):
    path = write("id,Q1,Q2,Q3", "a,1,5,2", "b,3,4,3", "c,4,4,1")
    message = refusal(read, path)
    assert "ignore_columns" not in message
    dataset = read(path, **advice(message, "item_model"), **advice(message, "lowest_score"))
    assert answers_of(dataset)["a", "Q2"] == 4


def test_a_row_of_question_texts_is_named(write):
    path = write("id,Q1,Q2,Q3", "ID,Calm?,Sad?,Tired?", "a,1,0,1", "b,0,0,1")
    assert "row 2" in (message := refusal(read, path))
    assert "second header" in message


@pytest.mark.parametrize("nobody", ["None", "-", ".", "\\N"])
def test_a_placeholder_is_no_student(write, nobody):
    assert "has no id" in refusal(read, write("student,item,correct", "a,x,1", f"{nobody},x,0"))


@pytest.mark.parametrize(
    ("lines", "doubt"),
    [
        (["item,difficulty,discrimination", *(f"{n},0.{n}2,0.3" for n in range(5))], "classical"),
        (["item,a,b", "x,0.02,610", "y,0.03,480"], "another scale"),
        (["item,a,b,max_score", "x,1.2,0.5,3", "y,1.1,0,1"], "right or wrong"),
    ],
)
def test_a_bank_that_may_mean_something_else_gets_a_note(write, noted, lines, doubt):
    read_bank(write(*lines))
    assert doubt in noted[0]


@pytest.mark.parametrize("zeros", [0, 3, 6, 9])
def test_unix_time_is_read_in_any_unit(write, zeros):
    path = write("time", *(f"174194280{second}{'0' * zeros}" for second in (0, 2)))
    assert read_requests(path).time == pytest.approx([0, 2])


@pytest.mark.parametrize(
    "lines",
    [
        ["time", "20250314090000", "20250314090200"],
        ["when,time", "Mon,09:00:00", "Tue,09:00:30"],
        ["time", "14. März 2025, 09:00", "15. März 2025, 09:00"],
    ],
)
def test_days_that_cannot_be_read_are_not_dropped(write, lines):
    assert "Give seconds, or dates" in refusal(read_requests, write(*lines))


def test_requests_that_take_a_minute_get_a_note(write, noted):
    read_requests(write("time,path,duration", "0,/a,35", "2,/b,80"))
    assert "`time_unit: ms`" in noted[0]
