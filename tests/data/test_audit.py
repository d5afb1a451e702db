import json

import pandas as pd

from cat_sim.data.audit import audit


def test_clean_data_has_no_findings(shared):
    folder = shared / "data" / "fraction"
    report = audit(folder / "responses.csv", folder / "qmatrix.csv")
    counts = [report[key] for key in ("students", "items", "concepts", "answers", "correct")]
    assert counts == [536, 20, 8, 10_720, 5_723]
    assert report["findings"] == []


def test_a_miskeyed_item_is_named_in_a_booklet_design(shared):
    answers = pd.read_csv(shared / "data" / "timss2011" / "responses.csv.gz")
    assert audit(answers)["miskeyed_items"] == []
    answers.loc[answers["item"] == "M051140", "correct"] ^= 1
    report = audit(answers)
    assert report["miskeyed_items"] == ["M051140"]
    assert "M051140" in report["findings"][0]


def test_every_kind_of_finding(write):
    responses = write("student,a,b,total", "ann,1,0,1", "ann,0,,0", "bo,1,1,2", "cy,,,0")
    qmatrix = write("item,w,x,y,z", "a,1,1,1,0", "b,1,1,0,0", "c,0,1,0,1", name="q.csv")
    report = json.loads(json.dumps(audit(responses, qmatrix)))
    findings = report.pop("findings")
    assert report == {
        "students": 2,
        "items": 3,
        "concepts": 4,
        "answers": 4,
        "correct": 3,
        "repeats": 1,
        "students_without_answers": 1,
        "unanswered_items": ["c"],
        "rarely_answered_items": ["a", "b"],
        "constant_items": ["a"],
        "miskeyed_items": [],
        "unmeasured_concepts": ["z"],
        "indistinguishable_concepts": [["w", "x"]],
    }
    assert len(findings) == 9
    assert findings[0].endswith("not read as items: total.")
    assert "w = x" in findings[-1]


def test_rows_for_each_skill_are_not_repeats(write):
    attempts = "1,5,0,10", "1,5,0,11", "1,5,0,10", "1,5,0,11", "1,5,1,10", "1,5,1,11", "2,5,1,10"
    report = audit(write("user_id,problem_id,correct,skill_id", *attempts))
    assert (report["answers"], report["repeats"], report["concepts"]) == (2, 2, 2)
