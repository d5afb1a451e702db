"""Answers as other programs export them."""

import json

import numpy as np
import pytest

from cat_sim.data.readers import read_dataset
from tests.data.forms import advice, answers_of, concepts_of, read, refusal

SCORES = np.random.default_rng(1).integers(0, 2, (5, 3))
ENGLISH = "Last name,First name,Email address,Status,Started,Grade/10.00"


def expected(students, items):
    return {(students.format(s), items[i]): SCORES[s, i] for s, i in np.ndindex(SCORES.shape)}


def moodle(about, questions, averages=("Overall average",), wrong="0.00", grades=""):
    yield ",".join([about + grades, *(f"{question} /1.00" for question in questions)])
    extra = ",1.00" * grades.count(",")
    for n, row in enumerate(SCORES):
        marks = ",".join("1.00" if right else wrong for right in row)
        yield f"L{n},F{n},s{n}@example.org,Finished,5 March 2025  9:0{n} AM,5.00{extra},{marks}"
    yield from (f"{label},,,,,5.00{extra},1.00,0.50,0.00" for label in averages)


@pytest.mark.parametrize(
    ("about", "questions", "more"),
    [
        (ENGLISH, ["Q. 2a", "Q. 3.1", "Q. B"], {}),
        (ENGLISH, ["Q. 1", "Q. 2", "Q. 3"], {"wrong": "'-0.33"}),
        (ENGLISH, ["Q. 1", "Q. 2", "Q. 3"], {"grades": ",LO 1/2.00,LO 2/1.00"}),
        (
            "Nachname,Vorname,E-Mail-Adresse,Status,Begonnen,Bewertung/10.00",
            ["F 1", "F 2", "F 3"],
            {"averages": ["Gruppendurchschnitt", "Gesamtdurchschnitt"]},
        ),
        (
            "Nazwisko,Imię,E-mail,Stan,Rozpoczęto,Ocena/10.00",
            ["Pyt. 1", "Pyt. 2", "Pyt. 3"],
            {"averages": ["Średnia ogólna"]},
        ),
    ],
)
def test_moodle(write, about, questions, more):
    path = write(*moodle(about, questions, **more))
    assert answers_of(read(path)) == expected("s{}@example.org", questions)


def test_moodle_marks_as_scores(write):
    path = write("Email,Q. 1 /1.00,Q. 2 /3.00", "a@example.org,1.00,2.00", "b@example.org,-,3.00")
    assert list(answers_of(read(path, item_model="gpcm")).values()) == [1, 2, 3]
    assert "a share of them" in refusal(read, path, pass_mark=2)


def test_zipgrade(write):
    stems = "Stu", "PriKey", "Points", "Mark"
    header = ["QuizName,FirstName,LastName,StudentID,Earned Points,Key Version"]
    header += [f"{stem}{item}" for item in (1, 2, 3) for stem in stems]
    rows = (
        ",".join([f"Quiz,F,L,50{n},1,1", *("A,A,2,C" if right else "B,A,0,X" for right in row)])
        for n, row in enumerate(SCORES)
    )
    assert answers_of(read(write(",".join(header), *rows))) == expected("50{}", "123")


def test_canvas(write):
    header = 'name,id,section,attempt,7: Half of 8?,1.0,8: "Twice" 3?,2.0,"9: Two\nlines",1.0'
    rows = (f"N,1{n},S,1,4,{a}.0,1,{2 * b}.0,0,{c}.0,1,1,1.0" for n, (a, b, c) in enumerate(SCORES))
    path = write(f"{header},n correct,n incorrect,score", *rows)
    assert answers_of(read(path)) == expected("1{}", "789")


@pytest.mark.parametrize(
    ("column", "right", "wrong"),
    [
        ("First Attempt", "correct", "hint"),
        ("Outcome", "CORRECT", "INCORRECT"),
        ("Correct First Attempt", 1, 0),
    ],
)
def test_datashop_has_an_item_for_each_step(write, column, right, wrong):
    steps = ("P1\tx", "add"), ("P1\ty", "add~~carry"), ("P2\tx", "carry")
    rows = (
        f"1\ts{s}\t{steps[i][0]}\t{right if SCORES[s, i] else wrong}\t1\t{steps[i][1]}"
        for s, i in np.ndindex(SCORES.shape)
    )
    header = f"Row\tAnon Student Id\tProblem Name\tStep Name\t{column}\tIncorrects\tKC (Default)"
    dataset = read(write(header, *rows))
    assert answers_of(dataset) == expected("s{}", ["P1 x", "P1 y", "P2 x"])
    assert concepts_of(dataset) == {"P1 x": {"add"}, "P1 y": {"add", "carry"}, "P2 x": {"carry"}}


def test_the_item_response_warehouse_holds_its_qmatrix(write):
    path = write("id,item,resp,Qmatrix__1,qmatrix2", "1,a,0,0,1", "1,b,1,1,1", "2,a,1,0,1")
    assert concepts_of(read(path)) == {"a": {"qmatrix2"}, "b": {"Qmatrix__1", "qmatrix2"}}


@pytest.mark.parametrize("header", ["id    q1    q2  q3", '       "q1"   "q2" "q3" '])
def test_columns_aligned_with_spaces(write, header):
    rows = (f"{'s' + str(n):>{2 + n}}   {a}     {b} {c}  " for n, (a, b, c) in enumerate(SCORES))
    assert answers_of(read(write(header, *rows))) == expected("s{}", ["q1", "q2", "q3"])


def test_json(write):
    answers = expected("s{}", ["1.1", "1.10", "q"])
    sheets = [
        {"subject_id": f"s{n}", "responses": dict(zip(["1.1", "1.10", "q"], row, strict=True))}
        for n, row in enumerate(SCORES.tolist())
    ]
    log = [{"student": s, "item": i, "correct": bool(right)} for (s, i), right in answers.items()]
    for records in (sheets, log):
        assert answers_of(read(write(*map(json.dumps, records)))) == answers
        assert answers_of(read(write(json.dumps(records, indent=1)))) == answers
    assert "line 1: this is JSON" in refusal(read, write("// Exported", json.dumps(log[0])))
    assert "line 2: this is JSON" in refusal(read, write(json.dumps(log[0]), '{"student": '))


def test_a_canvas_question_without_text(write):
    header = "name,id,7: Half of 8?,1.0,8: ,1.0,9: Twice 3?,1.0,n correct,n incorrect,score"
    rows = (f"N,1{n},4,{a}.0,B,{b}.0,6,{c}.0,1,1,1.0" for n, (a, b, c) in enumerate(SCORES))
    path = write(header, *rows)
    assert answers_of(read(path)) == expected("1{}", "789")
    assert [*read(path, only_columns=[8, "*Twice*"]).pool.items] == ["8", "9"]
    path.write_text(path.read_text().replace("8: ,", "Picture,"))
    assert "is called 'Picture'" in refusal(read, path)


def test_zipgrades_versions_have_items_of_their_own(write):
    lines = "StudentID,Key Version,PriKey1,Mark1,PriKey2,Mark2", "7,B,B,X,A,C", "8,A,A,C,B,X"
    both = read(write(*lines))
    of_b = {("7", "B-1"): 0, ("7", "B-2"): 1}
    assert answers_of(both) == of_b | {("8", "A-1"): 1, ("8", "A-2"): 0}
    assert answers_of(read_dataset(write(*lines[:2]), both.pool)) == of_b


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("KC (Original)", ["add", "add~~carry"], {}),
        ("KC(SubSkills)", ["add", "add~~carry~~add"], {}),
        ("KC (Default)\tKC Category (Default)\tKC (Default)", ["add\t\t", "add\t\tcarry"], {}),
        (
            "KC (Single-KC)\tKC (Default)\tKC (Mine)\tKC (Mine)",
            ["1\t\t\tadd", "1\t\tadd\tcarry"],
            {},
        ),
        ("KC (A)\tKC (B)\tKC (B)", ["x\tadd\t", "x\tadd\tcarry"], {"concept_column": "KC (B)"}),
    ],
)
def test_datashops_knowledge_components(write, header, cells, options):
    rows = (f"s\tP\t{step}\tCORRECT\t{own}" for step, own in zip("xy", cells, strict=True))
    path = write(f"Anon Student Id\tProblem Name\tStep Name\tOutcome\t{header}", *rows)
    assert concepts_of(read(path, **options)) == {"P x": {"add"}, "P y": {"add", "carry"}}


@pytest.mark.parametrize("header", ["X,X1,X2", "X1,X2,X3", "V1,V2,V3"])
@pytest.mark.parametrize("ids", ["lab/model-{}", "{}"])
def test_row_names_that_r_has_given_a_header(write, header, ids):
    students = [ids.format(n) for n in range(1, 14)]
    dataset = read(write(header, *(f"{who},1,0" for who in students)))
    assert ([*dataset.students], [*dataset.pool.items]) == (students, header.split(",")[1:])


def test_ids_in_a_later_column_are_offered_as_ids(write):
    path = write("X1,X2,X3,X", *(f"1,0,1,model-{n}" for n in range(8)))
    assert read(path, **advice(refusal(read, path), "columns")).students[0] == "model-0"
