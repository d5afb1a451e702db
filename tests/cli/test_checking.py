import json
from pathlib import Path

import pytest

from cat_sim.config.loading import Document
from cat_sim.config.yaml_file import parse_yaml
from tests.cli.harness import cat


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("marks.csv").write_text("who,1.1,1.10,Total\nann,1,0,1\nbo,1,1,2\n")
    Path("bank.csv").write_text("id,p1,p2,area\n1.1,1.5,-0.5,x\n1.10,0.8,0.25,y\n")


def checked(*arguments):
    return json.loads(cat("check", *arguments, "--json").stdout)


def test_each_column_is_shown_with_its_role():
    shown = "Columns of marks.csv:\n  student: who\n  items: 1.1, 1.10\n  not used: Total\n"
    assert cat("check", "marks.csv").stdout.endswith(shown)
    roles = checked("bank.csv", "--set", "columns.a=p1", "--set", "columns.b=p2")["columns"]
    assert roles == {"bank.csv": {"id": "item", "p1": "a", "p2": "b", "area": "attributes"}}


def test_a_bank_is_refused_as_a_bank():
    assert "`columns: {a: HEADER" in cat("check", "bank.csv", status=2).stderr


def test_a_scenario_shows_every_file():
    Path("log.csv").write_text("time,user,seconds,pod\n0,a,1,x\n2,a,1,x\n3,b,1,y\n")
    Path("exam.yaml").write_text(
        "study: platform\ndata: {bank: bank.csv, columns: {a: p1, b: p2}}\n"
        "arrivals: {use: trace, file: log.csv}\n"
        "strategies: {cat: {then: d_rule, stop: {length: 2}}}\n"
        "platform: {workers: 1, service: {diagnosis: 1ms,\n"
        "  next_item: {use: samples, file: log.csv}}}\n"
    )
    report = checked("exam.yaml")
    roles = {Path(source).name: roles for source, roles in report["columns"].items()}
    assert roles["log.csv"] == {
        "time": "time",
        "user": "student",
        "seconds": "seconds",
        "pod": "not used",
    }
    assert roles["bank.csv"]["p1"] == "a"
    assert "3 rows of 2 students" in report["findings"][0]


def test_an_id_stays_as_it_was_typed():
    roles = checked("marks.csv", "--set", "ignore_columns=1.10")["columns"]["marks.csv"]
    assert (roles["1.1"], roles["1.10"]) == ("items", "not used")
    Path("form.yaml").write_text(
        "study: cold_start\ndata: {responses: marks.csv}\np_n: 0.50\nk: [1]\n"
        "strategies: {form: {first: {use: fixed, items: [1.10, 10_130, +5]}}}\n"
    )
    (cell,) = Document.open("form.yaml").cells()
    assert list(cell.scenario.strategies["form"].first.items) == ["1.10", "10_130", "+5"]
    assert cell.scenario.p_n == 0.5
    assert [*map(str, parse_yaml("{1.1: a, 1.10: b, 2.50: c}", "").values)] == [
        "1.1",
        "1.10",
        "2.50",
    ]


def test_a_request_log_is_known_for_one(tmp_path):
    log = tmp_path / "requests.csv"
    log.write_text("time,user,path,latency\n0,a,/login,0.1\n4,a,/next,0.2\n9,b,/login,0.1\n")
    printed = cat("check", log).output
    assert "requests 3, students 2" in printed
    assert "request log of 9 seconds" in printed


def test_times_with_many_decimals_make_no_bank():
    Path("trials.csv").write_text("word,rt,acc,subj\ncat,1.2345,1,2\ndog,0.9812,1,NA\n")
    roles = "--set", "columns={student: subj, item: word, correct: acc}"
    assert "the student has no id, only 'NA'" in cat("check", "trials.csv", *roles, status=2).stderr
    assert "is not a bank" not in cat("check", "trials.csv", status=2).stderr
