"""Who comes, what the models learn, and what a result may not depend on."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cat_sim.models.gdm import GDM
from cat_sim.studies.runner import open_studies
from tests.serving.harness import HYBRID, ONE_ITEM, burst
from tests.studies.platform.examples import FITTED, TROUBLED, document, means, run

TABLES = ("summary", "timeline", "events", "sessions", "answers", "requests")
RETURNING = {"population": {"use": "replay", "returning": True}}


def first_part(*changes):
    opened = document(*changes)
    [study] = open_studies(opened, opened.cells())
    return study.tasks({key: fit() for key, fit in study.fits().items()})[0]


def recorded(seconds=None):
    generator = np.random.default_rng(1)
    student, item = np.divmod(np.arange(200 * 10), 10)
    right = generator.normal(size=200)[student] + generator.logistic(size=len(item)) > 0
    log = pd.DataFrame({"student": [f"s{n:03}" for n in student], "item": item, "correct": right})
    return {"data": {"responses": log.assign(seconds=seconds) if seconds else log}}


def test_more_processes_and_another_strategy_change_no_row():
    alone = run(TROUBLED)
    together = run(TROUBLED, {"strategies": {"one": ONE_ITEM, "hybrid": HYBRID}}, jobs=2)
    for name in TABLES:
        theirs = together.table(name).query("name == 'hybrid'").reset_index(drop=True)
        pd.testing.assert_frame_equal(alone.table(name), theirs, check_exact=True)


def test_no_result_depends_on_the_block_size():
    everything = {
        "strategies": {"capped": {**HYBRID, "exposure": {"max": 0.5, "refresh": 30}}},
        "arrivals": {"rate": 2.5, "duration": 80},
        "p_n": 0.5,
        "platform.fallback": {"strategy": {"first": {"use": "initiald", "k": 3}}, "when_queue": 4},
        "platform.retraining": {"after": 30, "duration": 10},
    }
    part = first_part(FITTED, TROUBLED, RETURNING, everything, {"replications": 1})
    one, *others = (replace(part, block=block)() for block in (1, 9, 2048))
    assert one.logs.sessions["fallback"].any()
    assert one.logs.sessions["release"].max() >= 1
    for other in others:
        np.testing.assert_equal(one.metrics, other.metrics)
        for (_, ours), (_, theirs) in zip(one.logs.pieces(), other.logs.pieces(), strict=True):
            pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


def test_a_hundred_random_starts_differ_even_for_one_student():
    crowd = {"arrivals": burst(100), "population": {"use": "synthetic", "students": 1}}
    answers = run(crowd).table("answers")
    assert answers[answers["step"] <= 3].groupby("arrival")["item"].agg(tuple).nunique() > 95
    assert (answers.groupby("item")["correct"].nunique() == 1).all()


def test_returning_students_start_from_their_own_past():
    part = first_part(FITTED, RETURNING, {"p_n": 0.3})
    history, bank = part.simulate(), part.tracker.bank
    [_, (known, cohort)] = history.students.cohorts(np.arange(len(history.times)))
    past, served = cohort.past.table()[0], history.releases.served(known).table()[0]
    belief, firsts = part.tracker.belief(cohort.past), set()
    for row, (mean, covariance) in enumerate(zip(belief.mean, belief.covariance, strict=True)):
        chance = 1 / (1 + np.exp(-(bank.slopes @ mean + bank.intercepts)))
        gain = chance * (1 - chance) * ((bank.slopes @ covariance) * bank.slopes).sum(axis=1)
        gain[past[row]] = gain[~cohort.askable[row]] = 0
        assert served[row, 0] == gain.argmax()
        assert set(served[row]).isdisjoint(past[row])
        firsts.add(served[row, 0])
    assert len(firsts) > 3
    bundles = history.requests["arrival"][history.requests["kind"] == 0]
    assert sorted(bundles) == np.flatnonzero(history.students.new).tolist()


def test_p_n_changes_the_load_only_when_students_return():
    sweep = {"sweep": {"p_n": [0.2, 0.7]}, "arrivals.duration": 600}
    requests = run(FITTED, sweep).summary.query("metric == 'requests'")["mean"]
    assert requests.nunique() == 1
    shares = run(FITTED, RETURNING, sweep).table("sessions").groupby("p_n")["new"].mean()
    assert shares.tolist() == pytest.approx([0.2, 0.7], abs=0.06)


def test_replayed_students_give_their_own_answers_and_have_no_truth():
    data = recorded()
    result = run(data)
    assert {"rmse", "bias", "coverage", "rmse_change"}.isdisjoint(means(result).index)
    assert {"log_loss", "log_loss_change"} <= set(means(result).index)
    log = data["data"]["responses"].astype({"item": str})
    joined = result.table("answers").merge(log, "left", ["student", "item"])
    assert (joined["correct_x"] == joined["correct_y"]).all()
    visits = result.table("sessions")["student"].value_counts()
    assert 1 < visits.min() >= visits.max() - 1


def test_think_times_come_from_the_data_where_it_has_them():
    for seconds, expected in ((7, 7), (None, 30 * np.exp(0.18))):
        sessions = run(recorded(seconds), {"think_time": None, "platform.workers": 9}).table(
            "sessions"
        )
        thinking = (sessions["finished"] - sessions["admitted"]).mean() - 3 * 0.25
        assert thinking / 5 == pytest.approx(expected, rel=0.06)


def test_a_diagnoser_is_scored_beside_the_tracker_and_diagnoses_everyone():
    alone, both = run(FITTED), run(FITTED, {"diagnoser": "item_mean"})
    assert means(both)["tracker_log_loss"] == means(alone)["log_loss"] < means(both)["log_loss"]
    assert "tracker_log_loss" not in means(alone)
    mastery = alone.table("sessions").filter(like="mastery.")
    assert mastery.shape[1] == 2
    assert ((mastery > 0) & (mastery < 1)).all(axis=None)


class Watched:
    """A GDM that remembers what it was fitted to."""

    def __init__(self):
        self.lessons = []

    def __deepcopy__(self, memo):
        return self

    def fit(self, data, draws):
        self.lessons.append(data.answers)
        return GDM().fit(data, draws)


def test_retraining_refits_on_the_served_answers_and_newcomers_gain_from_it():
    watched = Watched()
    scarce = {"p_n": 0.95, "arrivals": burst(250, spread=200), "strategies.hybrid.stop.length": 12}
    waiting = {"every": 600, "duration": 30, "tracker": False, "wait": True}
    instant = run(FITTED, scarce, {"diagnoser": "gdm"})
    waited = run(FITTED, scarce, {"diagnoser": watched, "platform.retraining": waiting})
    before, after = watched.lessons
    assert len(after.item) - len(before.item) == len(waited.table("answers")) == 250 * 12
    assert after.correct.sum() - before.correct.sum() == waited.table("answers")["correct"].sum()
    assert means(waited)["log_loss"] < means(instant)["log_loss"] - 0.01
    assert means(waited)["tracker_log_loss"] == means(instant)["tracker_log_loss"]
    assert waited.table("sessions")["left"].min() > 630
    assert means(instant)["time_to_diagnosis_p95"] < 30 < means(waited)["time_to_diagnosis_mean"]


def test_the_example_visits_are_those_who_waited_least_typically_and_most():
    result = run(TROUBLED, {"replications": 1})
    visits, requests, answers = map(result.table, ("visits", "requests", "answers"))
    waited = requests.groupby("arrival")["latency"].sum().sort_values().to_numpy()
    shown = visits.groupby("arrival", sort=False)["latency"].sum()
    assert shown.tolist() == pytest.approx(waited[[0, len(waited) // 2, -1]])
    columns = ["arrival", "student", "step", "item", "correct"]
    theirs = answers[answers["arrival"].isin(shown.index)][columns]
    listed = visits.dropna(subset="correct").sort_values(["arrival", "step"])[columns]
    assert listed.to_numpy().tolist() == theirs.to_numpy().tolist()


def test_retraining_never_learns_a_held_out_answer():
    """Everyone comes, and is asked all that they can be: 16 of their 20 items."""
    watched, retraining = Watched(), {"after": 400, "duration": 1, "tracker": False}
    everyone = {"population": {"returning": True}, "p_n": 0.5, "arrivals": burst(900, spread=2000)}
    changes = {"strategies.hybrid.stop.length": 16, "platform.retraining": retraining}
    run(FITTED, everyone, changes, {"diagnoser": watched})
    assert watched.lessons[-1].counts.tolist() == [16] * 300


def test_the_trackers_scores_do_not_depend_on_which_metrics_are_asked_for():
    waiting = {"platform.retraining": {"every": 100, "duration": 1, "wait": True}}
    lean = waiting | {"diagnoser": "item_mean", "keep": [], "p_n": 0.9}
    alone, beside = (
        means(run(FITTED, lean, {"metrics": asked})) for asked in (["rmse"], ["rmse", "log_loss"])
    )
    assert alone["rmse"] == beside["rmse"]


def test_sweeping_the_arrivals_keeps_their_counts_in_the_timeline():
    timeline = run({"sweep": {"arrivals": [burst(5), burst(9)]}}).table("timeline")
    assert timeline.groupby("arrivals")["arrived"].sum().tolist() == [5, 9]
