"""On a platform, a new item costs its request and its thinking, and nothing else."""

import numpy as np
import pytest

import cat_sim
from cat_sim.config.loading import Document
from cat_sim.live.exam import open_exam
from cat_sim.live.scenario import open_task, students_of
from cat_sim.live.students import Student

TEST = {"first": {"use": "initiald", "k": 2}, "then": "max_info", "stop": {"length": 6}}
SCENARIO = {
    "study": "platform",
    "data": {"bank": {"items": 40}},
    "new_items": 5,
    "strategies": {"with": TEST | {"pretest": {"slots": 3}}, "without": TEST},
    "arrivals": {"use": "burst", "students": 30, "at": 0, "spread": "10s"},
    "think_time": "10s",
    "platform": {"workers": 50, "service": {"first_stage": 1, "next_item": 1, "diagnosis": 1}},
}


def both(result, table):
    rows = result.table(table)
    return [rows[rows["name"] == name].reset_index(drop=True) for name in ("with", "without")]


def test_three_slots_add_three_requests_and_three_thinks():
    result = cat_sim.run(SCENARIO)
    ours, bare = both(result, "sessions")
    assert (ours["finished"] - bare["finished"]).to_numpy() == pytest.approx(3 * 11)
    same = ["length", "items_lost", "estimate.concept1"]
    assert ours[same].equals(bare[same]) and (ours["length"] == 6).all()
    assert np.subtract(*map(len, both(result, "requests"))) == 3 * 30
    shown = both(result, "visits")[0].query("arrival == arrival.min()").dropna(subset="item")
    assert len(shown) == 9 and shown["score"].isna().sum() == 3


def test_a_test_that_runs_out_of_time_counts_its_scored_items():
    result = cat_sim.run(SCENARIO | {"platform": SCENARIO["platform"] | {"time_limit": "58s"}})
    sessions, answers = both(result, "sessions")[0], both(result, "answers")[0]
    assert [*sessions["length"]] == [*answers.groupby("arrival").size()]
    assert {*sessions["length"]} <= {2, 3, 4, 5} and sessions["length"].nunique() > 1


def test_a_driven_student_takes_the_served_test_with_its_new_items():
    document = Document.open(SCENARIO | {"strategies": {"with": SCENARIO["strategies"]["with"]}})
    exam, students = open_exam(document), students_of(open_task(document))
    student, answers = Student(students, 0), []
    while items := exam.reply(students.ids[0], answers)["items"]:
        answers += [(item, one[0]) for item, one in zip(items, student.take(items), strict=True)]
    assert len(answers) == 9 and not student.stand_ins
    assert sum(item in students.new_items for item, _ in answers) == 3
