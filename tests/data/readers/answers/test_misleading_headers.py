"""Files whose headers mislead or are missing. Each is read rightly, or after following advice."""

import numpy as np
import pytest

from cat_sim.data.readers import ReadOptions
from tests.data.forms import advice, answers_of, concepts_of, read, refusal, write_workbook

SCORES = np.random.default_rng(1).integers(0, 2, (12, 8))


def lines(rows):
    return [",".join(map(str, row)) for row in rows]


def table_of(dataset, items):
    answers = answers_of(dataset)
    return [[answers[student, item] for item in items] for student in dataset.students]


@pytest.mark.parametrize(
    "words",
    [
        "answer bridge candle name pencil question river window",
        "bridge candle no number river teacher",
        "no item student correct time score date surname",
        "exercise problem user result",
        "correct river class",
        "question answer name",
        "add_1/2 Q1 Q2",
    ],
)
@pytest.mark.parametrize("with_ids", [False, True])
def test_items_that_are_called_like_other_columns(write, words, with_ids):
    items = [word.replace("_", " ") for word in words.split()]
    scores = SCORES[:, : len(items)].tolist()
    rows = [[*row, 101 + number] if with_ids else row for number, row in enumerate(scores)]
    dataset = read(write(*lines([items + ["id"] * with_ids, *rows])))
    assert sorted(dataset.pool.items) == sorted(items)
    assert table_of(dataset, items) == scores
    assert dataset.students[0] == ("101" if with_ids else "1")


def test_graded_items_that_are_called_like_other_columns(write):
    items = ["question", "name", "river", "class"]
    scores = np.random.default_rng(2).integers(0, 4, (40, 4)).tolist()
    assert table_of(read(write(*lines([items, *scores])), item_model="graded"), items) == scores


def test_a_word_among_numbered_items_is_left_out_until_it_is_named(write, noted):
    path = write(*lines([["Q1", "Q2", "Q3", "class"], *SCORES[:, :4]]))
    assert list(read(path).pool.items) == ["Q1", "Q2", "Q3"]
    assert "class" in read(path, **advice(noted[0], "columns", items="class")).pool.items


def test_a_log_of_two_items_that_are_numbered_from_0(write):
    rows = [[student, item, SCORES[student, item], 1] for student in range(12) for item in (0, 1)]
    dataset = read(write("user_id,item,correct,original", *lines(rows)))
    assert table_of(dataset, "01") == SCORES[:, :2].tolist()


def test_a_small_log_in_which_every_number_could_be_a_score(write):
    rows = [[student, item, student + item, 1] for student, item in np.ndindex(3, 2)]
    scores = [[0, 1], [1, 2], [2, 3]]
    path = write(*lines(rows))
    assert table_of(read(path, header=False, item_model="graded"), "01") == scores
    path = write("id,item,resp,wave", *lines([*([s, i, 0, 2] for s, i, _, _ in rows), *rows]))
    assert table_of(read(path, item_model="graded"), "01") == scores


def test_the_answers_are_the_column_that_holds_answers(write):
    dataset = read(write("student,item,response,result", "ann,a,B,1", "ann,b,C,0"))
    assert answers_of(dataset) == {("ann", "a"): 1, ("ann", "b"): 0}


@pytest.mark.parametrize("gap", ["NA", "NaN", "#N/A", "NULL", ""])
def test_a_missing_id_is_no_student(write, gap):
    for path in (
        write("student,item,correct", "1,q1,1", f"{gap},q1,0", f"{gap},q2,0"),
        write("student,q1", "1,1", f"{gap},0", name="wide.csv"),
    ):
        assert "row 3, column 'student': the student has no id" in refusal(read, path)


def test_columns_override_every_guess(write):
    path = write("student,subj,item,word,correct,ok,when", "x,ann,y,a,1,1,2", "x,ann,y,a,1,0,1")
    qmatrix = write("item,add,word,topic", "y,1,a,sums", name="q.csv")
    columns = {"student": "subj", "item": "word", "correct": 6, "order": "when", "concept": "topic"}
    dataset = read(path, qmatrix, columns=columns)
    assert (answers_of(dataset), concepts_of(dataset)) == ({("ann", "a"): 0}, {"a": {"sums"}})
    assert "Did you mean 'student'" in refusal(ReadOptions, columns={"studnet": "subj"})


def test_the_advice_for_a_log_with_unknown_headers(write):
    rows = [
        [f"s{student}", f"w{item}", SCORES[student, item], 1] for student, item in np.ndindex(3, 4)
    ]
    path = write("subj,word,acc,block", *lines(rows))
    message = refusal(read, path)
    assert "ignore_columns" not in message
    dataset = read(path, **advice(message, "columns", student="subj", item="word", correct="acc"))
    assert table_of(dataset, ["w0", "w1", "w2", "w3"]) == SCORES[:3, :4].tolist()


def test_advice_to_ignore_columns_is_never_cut_short(write):
    header = [f"{stem}{item}" for item in range(30) for stem in ("chosen", "points")]
    path = write(*lines([["id", *header], ["ann", *["B", 1] * 30], ["bo", *["C", 0] * 30]]))
    dataset = read(path, **advice(refusal(read, path), "ignore_columns"))
    assert (len(dataset.pool), dataset.answers.correct.sum()) == (30, 30)


EYE = "k0,k1,k2,k3", *lines(np.eye(4, dtype=int))


@pytest.mark.parametrize(("items", "concept"), [((0, 1, 3), "k3"), ((1, 3, 4), "k2")])
def test_the_responses_tell_how_rows_without_ids_are_counted(write, noted, items, concept):
    path = write("user_id,exer_id,score", *(f"7,{item},1" for item in items))
    assert concepts_of(read(path, write(*EYE, name="q.csv")))["3"] == {concept}
    assert "`first_id`" in noted[0]


def test_where_they_do_not_tell_the_user_must(write):
    files = write("user_id,exer_id,score", "0,1,1", "0,2,0", "1,3,1"), write(*EYE, name="q.csv")
    assert concepts_of(read(*files, **advice(refusal(read, *files), "first_id")))["3"] == {"k3"}
    assert concepts_of(read(*files, first_id=1))["3"] == {"k2"}


@pytest.mark.parametrize("form", ["%.18e", "%d", "%.1f"])
@pytest.mark.parametrize("first_row", [0, 7, 23])
def test_triples_and_a_qmatrix_without_headers(tmp_path, form, first_row):
    triples = np.roll([[s, i, SCORES[s, i]] for s, i in np.ndindex(12, 3)], -first_row, axis=0)
    files = tmp_path / "log.csv", tmp_path / "q.csv"
    np.savetxt(files[0], triples, form, ",")
    np.savetxt(files[1], [[1, 0], [0, 1], [1, 1]], form, ",")
    assert "`header: false`" in refusal(read, files[0])
    options = advice(refusal(read, *files), "header")
    for more in ({}, {"columns": {"student": 1, "item": 2, "correct": 3}}):
        dataset = read(*files, **options, **more)
        assert table_of(dataset, "012") == SCORES[:, :3].tolist()
        assert concepts_of(dataset) == {"0": {"1"}, "1": {"2"}, "2": {"1", "2"}}


def test_a_headerless_sheet_beside_a_qmatrix_that_has_a_header(write, tmp_path):
    qmatrix = write("add,halve", "1,0", "0,1", "1,1", name="q.csv")
    rows = [[f"s{number}", *row] for number, row in enumerate(SCORES[:, :3].tolist())]
    for path in (
        write(*lines(SCORES[:, :3])),
        write(*lines(rows), name="ids.csv"),
        write_workbook(tmp_path / "a.xlsx", Sheet1=rows),
    ):
        dataset = read(path, qmatrix, **advice(refusal(read, path), "header"))
        items = dataset.pool.items
        assert table_of(dataset, items) == SCORES[:, :3].tolist()
        assert concepts_of(dataset)[items[1]] == {"halve"}


def test_a_header_that_looks_like_data_can_be_vouched_for(write):
    path = write("3,2,1", "1,0,0", "1,1,0")
    assert "`header: true`" in refusal(read, path)
    assert table_of(read(path, header=True), "321") == [[1, 0, 0], [1, 1, 0]]


@pytest.mark.parametrize("order", ["time_done", "wave", "sitting"])
def test_the_first_attempt_counts_or_a_note_says_that_the_rows_decided(write, noted, order):
    path = write(f"user_id,exercise,{order},correct", "1,add,2,true", "1,add,1,false")
    dataset = read(path)
    if order == "sitting":
        assert "the order of the rows decides" in noted[0]
        dataset = read(path, **advice(noted[0], "columns", order=order))
    assert answers_of(dataset) == {("1", "add"): 0}


def test_times_in_milliseconds(write, noted):
    rows = "1,a,1,7511", "1,b,0,5045"
    path = write("id,item,resp,rt", *rows)
    assert list(read(path, **advice(refusal(read, path), "time_unit")).seconds) == [7.511, 5.045]
    assert list(read(path, time_unit="s").seconds) == [7511, 5045]
    named = read(write("id,item,resp,rt (ms)", *rows), columns={"seconds": "rt (ms)"})
    assert list(named.seconds) == [7.511, 5.045]
    read(write("id,item,resp,rt", "1,a,1,511", "1,b,0,645"))
    assert "`time_unit: ms`" in noted[0]


def test_concepts_that_look_alike(write, noted):
    wide_letters = "".join(chr(ord(letter) + 0xFEE0) for letter in "add")
    qmatrix = write("item,concept", "a,add", f"b,{wide_letters}", "c,add.", name="q.csv")
    concepts = concepts_of(read(write("id,a,b,c", "x,1,0,1"), qmatrix))
    assert concepts == {"a": {"add"}, "b": {"add"}, "c": {"add."}}
    assert "'add' and 'add.' are read as two concepts" in noted[0]
