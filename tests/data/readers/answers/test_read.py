import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from cat_sim.data.pool import ItemPool
from cat_sim.data.readers import ReadOptions, read_dataset
from cat_sim.errors import InputError, Note
from tests.data.forms import answers_of, concepts_of

LONG = "student,item,correct"


def read(path, qmatrix=None, **options):
    return answers_of(read_dataset(path, qmatrix, ReadOptions(**options)))


@pytest.mark.parametrize(
    ("name", "students", "items", "concepts", "answers"),
    [
        ("rotation", 350, 50, 4, 17_500),
        ("eedi", 542, 1_774, 289, 67_317),
        ("matmat", 7_067, 1_847, 11, 305_808),
    ],
)
def test_real_data(shared, name, students, items, concepts, answers):
    (path,) = (shared / "data" / name).glob("responses.*")
    dataset = read_dataset(path, path.with_name("qmatrix.csv"))
    assert (len(dataset.students), *dataset.pool.needs.shape) == (students, items, concepts)
    plain = pd.read_csv(path, dtype={"student": str, "item": str}, index_col=["student", "item"])
    read_back = answers_of(dataset)
    assert len(read_back) == answers
    assert read_back == plain["correct"].to_dict()
    if "seconds" in plain:
        np.testing.assert_allclose(dataset.seconds, plain["seconds"].loc[list(read_back)])


@pytest.mark.parametrize(
    "name", ["write_csv.csv", "write_csv2.csv", "no_rownames_blank_na.csv", "write_table.txt"]
)
def test_matrices_from_r(shared, name):
    exports = shared / "oracles" / "exports"
    matrix = pd.read_csv(exports / "responses_write_csv.csv", index_col=0).rename(index=str)
    answers = read(exports / f"responses_{name}")
    assert answers == matrix.stack().dropna().to_dict()
    assert (len(answers), sum(answers.values())) == (12 * 8 - 22, 49)


def test_ids_are_in_natural_order(write):
    dataset = read_dataset(write(LONG, "s10,Item10,1", "s2,Item2,0", "S3,item3,1", "s02,Item2,1"))
    assert list(dataset.students) == ["s02", "s2", "S3", "s10"]
    assert list(dataset.pool.items) == ["Item2", "item3", "Item10"]


def test_without_a_qmatrix_there_is_one_concept(write):
    assert concepts_of(read_dataset(write("id,a,b", "x,1,0"))) == {i: {"ability"} for i in "ab"}


def test_header_case_and_other_columns_do_not_matter(write):
    path = write("Room, Student ID ,ITEM,Is Correct", "9,ann,a,true", "9,bo,a,False", "9,bo,b,NA")
    assert read(path) == {("ann", "a"): 1, ("bo", "a"): 0}


def test_options_name_the_columns(write):
    path = write("wer;was;ok;dauer", "ann;a;1;2,5", "ann;b;0;")
    columns = {"student_column": "wer", "item_column": "was", "correct_column": "OK"}
    dataset = read_dataset(path, None, ReadOptions(**columns, seconds_column="dauer"))
    assert answers_of(dataset) == {("ann", "a"): 1, ("ann", "b"): 0}
    np.testing.assert_array_equal(dataset.seconds, [2.5, np.nan])
    with pytest.raises(InputError, match=r"row 2, column 'was'.*`columns: {student"):
        read(path, student_column="wer")
    with pytest.raises(InputError, match=r"no column 'werr'.*`columns`.*'wer'"):
        read(path, **columns | {"student_column": "werr"})


def test_codes_1_and_2_are_never_guessed(write):
    path = write("student,a,b", "ann,1,1", "bo,1,2")
    with pytest.raises(InputError, match=r"answers.csv, row 3, column 'b': '2'.*`right`"):
        read(path)
    assert list(read(path, right=2, wrong=1).values()) == [0, 0, 0, 1]


def test_0_is_not_assumed_wrong_under_other_codes(write):
    with pytest.raises(InputError, match="column 'c': '0'"):
        read(write("student,a,b,c", "ann,1,2,0"), right=2, wrong=1)


def test_a_stray_9_is_named_by_its_row_in_the_file(write):
    path = write("Spring term", "", LONG, "ann,a,1", "", "   ", ",,", "ann,b,9")
    with pytest.raises(InputError, match=r"row 8, column 'correct': '9'.*`missing`"):
        read(path)
    assert read(path, missing=9) == {("ann", "a"): 1}


def test_a_stray_9_does_not_make_the_first_item_a_column_of_ids(write):
    with pytest.raises(InputError, match="row 4, column 'a': '9'"):
        read(write("a,b", "1,0", "0,0", "9,1", "1,1"))


def test_partial_credit_needs_a_pass_mark(write):
    path = write("student,a,b,c,d", "ann,0,0.5,0.75,1")
    with pytest.raises(InputError, match=r"row 2, column 'b': '0.5'.*`pass_mark`"):
        read(path)
    assert list(read(path, pass_mark=0.75).values()) == [0, 0, 1, 1]
    assert list(read(write("id,a,b,c", "x,1,2,9"), pass_mark=2, missing=9).values()) == [0, 1]
    with pytest.raises(InputError, match="'-99'"):
        read(write("id,a", "x,-99"), pass_mark=2)


def test_the_user_says_what_blank_omitted_and_not_reached_mean(write):
    path = write("student,done,blank,omitted,unreached", "ann,1,,O,nr")
    with pytest.raises(InputError, match="'O', 'nr'"):
        read(path)
    assert read(path, wrong="o", missing="NR") == {("ann", "done"): 1, ("ann", "omitted"): 0}
    assert read(path, wrong="", missing=["O", "nr"]) == {("ann", "done"): 1, ("ann", "blank"): 0}


@pytest.mark.parametrize(
    "options",
    [{"right": 2, "missing": "2.0"}, {"encoding": "klingon"}, {"pass_mark": 0}, {"missing": "8,9"}],
)
def test_options_that_cannot_work(options):
    with pytest.raises(ValidationError):
        ReadOptions(**options)


@pytest.mark.parametrize(
    "lines", [(LONG, "ann,a,", "ann,a,0", "ann,a,0", "ann,a,1"), ("id,a", "ann,0", "ann,1", "ann,")]
)
def test_repeats_follow_the_file(write, lines):
    assert read(write(*lines)) == {("ann", "a"): 0}
    assert read(write(*lines), attempts="last") == {("ann", "a"): 1}


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("1000", "999"),
        ("2025-03-01T09:00:00Z", "2025-03-01T10:00:00+02:00"),
        ("01/03/2025", "13/02/2025"),
        ("5 June 2025  9:15 AM", "30 May 2025  1:15 PM"),
    ],
)
def test_repeats_follow_the_time(write, later, earlier):
    path = write(f"{LONG},when", f"ann,a,1,{later}", f"ann,a,0,{earlier}")
    assert read(path, order_column="when") == {("ann", "a"): 0}
    assert read(path, order_column="when", attempts="last") == {("ann", "a"): 1}


def test_unclear_dates_matter_only_for_repeats(write):
    lines = f"{LONG},date", "ann,a,1,01/02/2025"
    assert len(read(write(*lines, "ann,b,0,02/01/2025"))) == 2
    path = write(*lines, "ann,a,0,02/01/2025")
    with pytest.raises(InputError, match=r"'01/02/2025'.*day or the month.*`ignore_columns`"):
        read(path)
    assert read(path, ignore_columns="date") == {("ann", "a"): 1}


def test_item_response_warehouse(write):
    dataset = read_dataset(
        write(
            "id,item,resp,rt,date,cov_age",
            "1,item_1,1,3.5,1700000900,9",
            "1,item_1,0,8.25,1700000100,9",
            "2,item_1,1,NA,1700000200,8",
            "2,item_2,NA,1,1700000300,8",
        )
    )
    assert answers_of(dataset) == {("1", "item_1"): 0, ("2", "item_1"): 1}
    np.testing.assert_array_equal(dataset.seconds, [8.25, np.nan])


def test_assistments(write):
    path = write(
        "order_id,user_id,problem_id,original,correct,ms_first_response,skill_id,skill_name",
        "30,64525,51424,1,1,1000,2,Box",
        "10,64525,51424,1,0,32454,2,Box",
        "20,70363,51435,1,1,-5,10_13,Mean",
        "40,70363,99,1,1,500,,",
        "30,64525,51424,1,1,1000,13,Median",
        "10,64525,51424,1,0,32454,13,Median",
    )
    with pytest.warns(Note, match="'untagged': 99"):
        dataset = read_dataset(path)
    assert list(answers_of(dataset).values()) == [0, 1, 1]
    assert concepts_of(dataset) == {"99": {"untagged"}, "51424": {"2", "13"}, "51435": {"10", "13"}}
    np.testing.assert_allclose(dataset.seconds, [32.454, 0.5, np.nan])
    assert read(path, attempts="last")["64525", "51424"] == 1


MOODLE = (
    "Last name,First name,ID number,Email address,Status,Started,Completed,Duration,Grade/3.00,"
    "Q. 1 /1.00,Q. 2 /2.00",
    "Li,Jo,,jo@example.org,Finished,6 March 2025  9:00 AM,-,2 mins,3.00,1.00,2.00",
    "Li,Jo,,jo@example.org,Finished,5 March 2025  9:00 AM,-,2 mins,2.00,0.00,2.00",
    "Li,Jo,17,jo2@example.org,Finished,5 March 2025  9:00 AM,-,2 mins,1.00,1.00,-",
    "Overall average,,,,,,,,2.00,0.67,1.33",
)
MOODLE_ANSWERS = {
    ("jo@example.org", "Q. 1"): 0,
    ("jo@example.org", "Q. 2"): 1,
    ("jo2@example.org", "Q. 1"): 1,
}


def test_moodle(write):
    assert read(write(*MOODLE)) == MOODLE_ANSWERS
    assert read(write(*MOODLE), wrong="-") == MOODLE_ANSWERS | {("jo2@example.org", "Q. 2"): 0}
    qmatrix = write("item,concept", "Q1,add", "Q. 2 /2.00,add", name="q.csv")
    assert sorted(read(write(*MOODLE), qmatrix).values()) == [0, 1, 1]


def test_moodle_partial_credit_is_a_share_of_the_marks(write):
    path = write(*MOODLE[:1], MOODLE[1].removesuffix("2.00") + "1.00")
    with pytest.raises(InputError, match=r"row 2, column 'Q. 2 /2.00': '1.00'.*`pass_mark`"):
        read(path)
    assert list(read(path, pass_mark=0.5).values()) == [1, 1]
    assert list(read(path, pass_mark=1).values()) == [1, 0]


def test_moodle_in_german(write):
    path = write(
        "Nachname;Vorname;E-Mail-Adresse;Status;Bewertung/2,00;F 1 /1,00;F 2 /1,00",
        "Li;Jo;jo@example.org;Beendet;1,00;1,00;0,00",
        "Gesamtdurchschnitt;;;;1,00;1,00;0,00",
    )
    assert read(path) == {("jo@example.org", "F 1"): 1, ("jo@example.org", "F 2"): 0}


def test_names_and_totals_are_not_items(write):
    path = write("Surname,First name,girl,a,Total", "Li,Jo,1,1,1", "Li,Al,0,0,0")
    with pytest.warns(Note, match="not read as items: Total"):
        assert read(path, ignore_columns="Girl") == {("Al Li", "a"): 0, ("Jo Li", "a"): 1}
    with pytest.warns(Note) as notes:
        read(path, ignore_columns="gril")
    assert "no column gril" in str(notes[0].message)


def test_a_first_column_of_ids_needs_no_usual_name(write):
    assert read(write("Schüler,a", "1,1", "2,0")) == {("1", "a"): 1, ("2", "a"): 0}


def test_a_models_qmatrix_keeps_its_order_and_every_student(write):
    known = ItemPool(
        np.array(["z", "b", "a"], object), np.array(["c"], object), np.ones((3, 1)) > 0
    )
    path = write("student,a,z", "ann,1,0", "bo,,")
    dataset = read_dataset(path, known)
    assert list(dataset.pool.items) == list(known.items)
    assert list(dataset.students) == ["ann", "bo"]
    assert list(answers_of(dataset).items()) == [(("ann", "z"), 0), (("ann", "a"), 1)]
    assert list(read_dataset(path).students) == ["ann"]
    assert list(read_dataset(write(LONG, "bo,a,"), known).answers.counts) == [0]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ((), "is empty"),
        ((LONG,), "no rows of data"),
        ((LONG, "ann,a,NA"), "holds no answers"),
        ((LONG, "ann,a,1", ",a,1"), "row 3, column 'student': the student has no id"),
        ((LONG, "ann,,1"), "row 2, column 'item': the item has no id"),
        (("student,item,mark", "ann,a,1"), "no column 'correct'.*`columns: {correct"),
        ((f"{LONG},Correct", "ann,a,1,0"), "'correct', 'Correct' have the same name"),
        (("student,a,a", "ann,1,0"), "more than one column is called 'a'"),
        (("student,a,,b,c", "ann,1,0,1,1"), "column 3 has values but no name"),
        (("1,0,1", "0,1,1"), "row 1: .*looks like data, so add a header"),
        (("student,a", "ann,1", "student,a", "bo,0"), "row 3.*the header comes again"),
        (("id,a", "1.23457E+11,1"), "row 2, column 'id'.*Restore the ids"),
        (("id,a,b,c", "ann,A,B,C"), "set `key`"),
        (("id,room,a,b,tutor", "ann,5a,1,0,Li"), r"`ignore_columns: \['room', 'tutor'\]`"),
        (("Q1,Q2", "2,1", "1,0", "0,1"), "row 2, column 'Q1': '2'"),
        ((f"{LONG},rt", 'ann,a,1,"1,250"', "ann,b,1,80"), "'1,250' may have decimals or thousands"),
        ((f"{LONG},rt", "ann,a,1,1.250", "ann,b,1,80"), "'1.250' may have decimals or thousands"),
        (("student", "ann"), "no column for an item"),
        ((f"{LONG},seconds", "ann,a,1,1:30"), "column 'seconds': '1:30' is not a number"),
        ((f"{LONG},rt", 'ann,a,1,"1,200"', "bo,a,1,2.5"), "'1,200' is unclear"),
    ],
)
def test_bad_responses(write, lines, message):
    with pytest.raises(InputError, match=f"answers.csv.*{message}"):
        read(write(*lines))
