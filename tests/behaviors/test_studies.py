"""Behaviours and time limits beside the other features."""

import numpy as np
import pandas as pd
import pytest

import cat_sim
from cat_sim import InputError
from cat_sim.config.loading import Document
from cat_sim.live.exam import open_exam
from cat_sim.live.scenario import first_task, students_of
from cat_sim.live.students import Student
from cat_sim.report import findings
from cat_sim.runs import RunFolder
from tests.examples import figure

pytestmark = pytest.mark.usefixtures("no_report")

ALL = [
    {"use": "early_slips", "share": 0.4},
    {"use": "fatigue", "drop": 0.1, "share": 0.4},
    {"use": "rapid_guessing", "after": "3min", "share": 0.4},
    {"use": "preknowledge", "sources": 2, "share": 0.4},
]
ADAPTIVE = {"then": "max_info", "stop": {"length": 8}}
CAPPED = ADAPTIVE | {"first": {"use": "initiald", "k": 2}, "exposure": {"max": 0.3}}
THINK = {"use": "lognormal", "median": 40, "sigma": 0.5, "item_sigma": 0.3, "student_sigma": 0.3}


def scenario(behaviors=ALL, students=300, **changes):
    return {
        "study": "cold_start",
        "seed": 3,
        "data": {"bank": {"items": 60, "areas": 3}},
        "population": {"use": "synthetic", "students": students, "behaviors": behaviors},
        "strategies": {"x": ADAPTIVE},
    } | changes


def platform(strategy, students=300):
    service = dict.fromkeys(["first_stage", "next_item", "diagnosis"], 0)
    return scenario(study="platform", strategies={"x": strategy}, think_time=THINK) | {
        "arrivals": {"use": "burst", "students": students, "at": 0, "spread": "10min"},
        "platform": {"workers": 50, "service": service, "time_limit": "5min"},
    }


def told(result):
    return " ".join(findings(RunFolder.open(result.folder)))


def test_equal_strategies_get_equal_results_on_any_number_of_cores():
    strategies = {"x": CAPPED, "other": ADAPTIVE, "same": CAPPED}
    study = scenario(strategies=strategies, think_time=THINK, time_limit=300, cut=0, replications=2)
    one, two = cat_sim.run(study, jobs=1), cat_sim.run(study, jobs=2)
    gaps = one.table("differences").query("name == 'x' and versus == 'same'")
    assert len(gaps) > 5 and (gaps["mean"] == 0).all()
    for table in ("summary", "by_group", "answers"):
        pd.testing.assert_frame_equal(one.table(table), two.table(table))


@pytest.mark.parametrize("strategy", [ADAPTIVE, CAPPED])
def test_an_idle_platform_and_a_driven_student_give_the_cold_starts_tests(strategy):
    cold = cat_sim.run(scenario(strategies={"x": strategy}, think_time=THINK, time_limit=300))
    served, columns = cat_sim.run(platform(strategy)), ["student", "step", "item", "score"]
    ours, theirs = (one.table("answers")[columns].astype(str).to_numpy() for one in (cold, served))
    assert np.array_equal(ours, theirs)
    ended = cold.table("sessions")["stopped_by"].astype(str)
    assert set(ended) == {"length", "time_limit"}
    assert (ended == served.table("sessions")["stopped_by"].astype(str)).all()

    students = students_of(first_task(Document.open(platform(strategy))))
    exam = open_exam(Document.open(platform(strategy)))
    for arrival in range(30):
        own = cold.table("answers").query(f"student == 'new{arrival + 1}'")
        scores, seconds = zip(*Student(students, arrival).take(list(own["item"])), strict=True)
        assert list(scores) == list(own["score"])
        assert np.cumsum(seconds) == pytest.approx(own["elapsed"].to_numpy())
        given = list(zip(own["item"], scores, strict=True))
        assert exam.reply(f"new{arrival + 1}", given[:-1])["items"][0] == given[-1][0]


def test_pretest_slots_take_their_time_in_both_studies(tmp_path):
    rows = [f"q{n},{1 + n % 3 / 2},{n / 10 - 1.5}" for n in range(30)] + ["n1,,", "n2,,", "n3,,"]
    (bank := tmp_path / "bank.csv").write_text("\n".join(["item,a1,d", *rows]))
    strategy, data = ADAPTIVE | {"pretest": {"slots": 2}}, {"data": {"bank": str(bank)}}
    study = scenario(strategies={"x": strategy}, think_time=THINK, time_limit=300) | data
    cold, served = cat_sim.run(study), cat_sim.run(platform(strategy) | data)
    columns = ["student", "item", "score"]
    ours, theirs = (one.table("answers")[columns].astype(str) for one in (cold, served))
    assert np.array_equal(ours, theirs[theirs["item"].str.startswith("q")])
    # Ten items of 30 s fit the limit exactly. With a second less, the last scored one is lost.
    for limit, length in ((300, 8), (299, 7)):
        changes = {"population.behaviors": [], "think_time": 30, "time_limit": limit}
        assert (cat_sim.run(study, changes=changes).table("sessions")["length"] == length).all()


def test_students_who_share_a_path_respond_as_if_alone():
    # A covariate that no model uses gives each student a path of their own, and changes no more.
    study = scenario(think_time=THINK, time_limit=300)
    shared, alone = cat_sim.run(study), cat_sim.run(study, changes={"population.covariate": 0.5})
    steps = [one.table("timings")["distinct_steps"].sum() for one in (shared, alone)]
    assert steps[0] < steps[1] / 2
    pd.testing.assert_frame_equal(shared.table("answers"), alone.table("answers"))


def test_a_cap_is_set_on_students_who_behave_as_the_tested_ones_do():
    strategies = {"x": ADAPTIVE | {"exposure": {"max": 0.3}}}
    result = cat_sim.run(
        scenario([{"use": "early_slips", "items": 4}], 3000, strategies=strategies)
    )
    assert figure(result.summary, "x", "max_exposure") < 0.34


@pytest.mark.parametrize("held_out", [None, 0.3])
def test_predictions_are_scored_on_answers_that_no_behaviour_touches(held_out):
    slips, keys = [{"use": "early_slips", "items": 60}], {"k": [0, 8], "held_out": held_out}
    plain, slipping = (cat_sim.run(scenario(one, **keys)).summary for one in ([], slips))
    assert figure(plain, "x", "log_loss", 0) == figure(slipping, "x", "log_loss", 0)
    assert figure(slipping, "x", "log_loss", 8) > figure(plain, "x", "log_loss", 0)


def test_a_second_test_has_the_same_behaviours_and_the_same_limit():
    slips = scenario([{"use": "early_slips", "items": 8}], cut=0)
    late = scenario([], cut=0.1, think_time=60, time_limit=30)
    for study in (slips, late):
        summary = cat_sim.run(study).summary
        assert figure(summary, "x", "pass_rate") == 0
        assert figure(summary, "x", "decision_consistency") == 1


def test_a_test_that_runs_out_of_time_is_no_broken_design_and_the_report_says_so():
    strategy = ADAPTIVE | {"constraints": [{"per": "area", "min": 2}]}
    study = scenario([], 40, strategies={"x": strategy}, think_time=60, time_limit="5min")
    result = cat_sim.run(study)
    assert (result.table("sessions")["length"] == 5).all()
    assert (result.table("constraints")["met"] == 1).all()
    assert figure(result.summary, "x", "constraints_met") == 0
    assert "The time runs out in 100% of the tests." in told(result)
    assert "would have if its time had not run out" in told(result)


def test_replayed_and_returning_students_can_run_out_of_time():
    data = {"synthetic": {"students": 100, "items": 20, "answers": 20}}
    study = scenario(data=data, population={"returning": True}, think_time=60, time_limit=200)
    sessions = cat_sim.run(study).table("sessions")
    assert len(sessions) == 100 and (sessions["length"] == 3).all()


def test_the_report_says_what_a_cap_is_worth_against_a_leak():
    strategies = {"open": ADAPTIVE, "capped": ADAPTIVE | {"exposure": {"max": 0.2}}}
    leak = [{"use": "preknowledge", "sources": 1, "share": 0.5}]
    result = cat_sim.run(scenario(leak, 2000, strategies=strategies, cut=0.5, metrics=["rmse"]))
    rows = result.table("by_group").query("name == 'capped'")
    knowing, others = (rows[rows["value"] == value] for value in ("with", "without"))
    gain = figure(knowing, "capped", "bias") - figure(others, "capped", "bias")
    assert f"the gain in score is {gain:.3f} " in told(result)
    assert "“capped” clearly suffers least." in told(result)
    assert f"Of these students, {figure(knowing, 'capped', 'false_pass'):.1%} pass" in told(result)


def test_a_behaviour_that_all_have_is_set_beside_the_cell_without_it():
    tired = [{"use": "fatigue", "drop": 0.2}]
    assert "give it a share below 1" in told(cat_sim.run(scenario(tired)))
    result = cat_sim.run(scenario([], sweep={"population.behaviors": [[], tired]}))
    before, after = result.summary.query("metric == 'rmse'")["mean"]
    assert f"is higher than theirs with no behaviour by {after - before:.3f} " in told(result)


RECORDED = {"synthetic": {"students": 50, "items": 12}}


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"data": RECORDED, "population.use": "replay"}, "behaviors: replayed students give their"),
        ({"data": RECORDED, "population.returning": True}, "behaviors: returning students give"),
        ({"population.behaviors": [{"use": "preknowledge"}]}, "either `sources` or `items`"),
        (
            {"population.behaviors": ["fatigue", {"use": "preknowledge", "items": ["x"]}]},
            "behaviors.1.items: the bank has no x",
        ),
        ({"population.behaviors": [{"use": "fatigue", "share": 30}]}, "behaviors.0.share"),
        (
            {"population.behaviors": [{"use": f"{__name__}:Idle", "share": "30%"}]},
            "behaviors.0.share: '30%' is no share",
        ),
    ],
)
def test_what_cannot_work_is_refused_with_its_place(changes, message):
    with pytest.raises(InputError, match=message):
        cat_sim.run(scenario(population={"use": "synthetic", "behaviors": ALL}), changes=changes)


class Idle:
    def respond(self, response, draws):
        return response
