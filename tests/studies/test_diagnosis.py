from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu

import cat_sim
from cat_sim.data.options import Options
from cat_sim.data.source import DataSource
from cat_sim.draws import Draws
from cat_sim.errors import InputError

DATA = {"synthetic": {"students": 150, "items": 15, "concepts": 3, "answers": 10}}
MADE_UP = DataSource(**DATA).load(Draws(3)).dataset
ANSWERS = MADE_UP.answers


def run(**keys):
    scenario = {"study": "diagnosis", "seed": 3, "data": DATA, "diagnosers": {"mean": "item_mean"}}
    return cat_sim.run(scenario | keys)


def means(result):
    summary = result.summary
    return summary[summary["k"].isna()].set_index(["name", "metric"])["mean"]


class Spy(Options):
    """Predicts by the student's share right, and keeps all that the study shows it."""

    def fit(self, data, draws):
        SEEN.append(Seen(data, []))
        return SEEN[-1]


@dataclass
class Seen:
    data: object
    calls: list

    def mastery(self, answers):
        return np.tile((answers.sums(answers.correct) + 1) / (answers.counts + 2), (3, 1)).T

    def predict(self, answers, wanted):
        self.calls.append((answers, wanted))
        return self.mastery(answers)[wanted.student, 0]


SEEN = []


def spied(**keys):
    SEEN.clear()
    return run(diagnosers={"spy": Spy()}, **keys)


def pairs(answers):
    return set(zip(answers.student.tolist(), answers.item.tolist(), strict=True))


def test_a_model_sees_neither_the_new_students_nor_the_scored_answers():
    spied()
    ((shown, wanted),) = SEEN[0].calls
    new = ANSWERS.take(np.flatnonzero(~np.isin(MADE_UP.students, SEEN[0].data.students)))
    assert 15 < len(new) == len(shown) < 45
    assert pairs(shown) | pairs(wanted) == pairs(new)
    assert (set(shown.counts), set(wanted.counts), wanted.correct.any()) == ({8}, {2}, False)


def test_the_summary_equals_plain_numpy():
    result = spied()
    ((shown, wanted),) = SEEN[0].calls
    new = np.flatnonzero(~np.isin(MADE_UP.students, SEEN[0].data.students))
    right = ANSWERS.matrix(ANSWERS.correct, 15).toarray()[new[wanted.student], wanted.item] == 1
    chance = SEEN[0].predict(shown, wanted)
    ranked = mannwhitneyu(chance[right], chance[~right]).statistic
    expected = {
        "log_loss": -np.log(np.where(right, chance, 1 - chance)).mean(),
        "accuracy": np.mean((chance >= 0.5) == right),
        "auc": ranked / right.sum() / (~right).sum(),
        "prediction_rmse": np.sqrt(np.mean((chance - right) ** 2)),
    }
    assert means(result)["spy"][list(expected)].to_dict() == pytest.approx(expected)
    assert set(result.summary["metric"]) == {*expected, "doa", "doa_at_10", "inconsistency"}
    assert set(result.summary["n"]) == {len(new)}


def test_a_shorter_test_is_part_of_a_longer_one():
    result = spied(k=[5, 0, 2, 50], metrics="log_loss")
    everything, none, two, five, fifty = (shown for shown, _ in SEEN[0].calls)
    assert [set(shown.counts) for shown in (none, two, five)] == [{0}, {2}, {5}]
    assert pairs(two) < pairs(five) < pairs(fifty) == pairs(everything)
    by_length = result.summary.set_index("k")["mean"]
    assert by_length[0] == pytest.approx(np.log(2))
    assert by_length[50] == means(result)["spy", "log_loss"]


def test_retraining_adds_the_new_students_but_not_their_scored_answers():
    result = spied(retrained="spy")
    fresh, retrained = SEEN
    ((_, wanted),) = retrained.calls
    assert len(fresh.data.students) < len(retrained.data.students) == 150
    assert pairs(wanted) <= pairs(ANSWERS) - pairs(retrained.data.answers)
    # The spy learns nothing, so equal scores show that the same answers were scored.
    assert means(result)["spy"].equals(means(result)["spy_retrained"])


def test_retraining_gives_a_transductive_model_its_students_back():
    lent = {"use": "mirt", "newcomers": "mean", "dimensions": 1, "epochs": 8}
    data = {"synthetic": {"students": 200, "items": 40, "concepts": 1, "answers": 40}}
    differences = run(data=data, diagnosers={"lent": lent}, retrained="lent").table("differences")
    gain = differences.set_index(["name", "metric"]).loc["lent_retrained", "log_loss"]
    assert gain["versus"] == "lent"
    assert gain["high"] < -0.02


def test_the_transductive_setting_trains_on_everyone_and_scores_everyone():
    result = spied(setting="transductive")
    ((shown, wanted),) = SEEN[0].calls
    assert pairs(shown) == pairs(SEEN[0].data.answers) == pairs(ANSWERS) - pairs(wanted)
    assert set(result.summary["n"]) == {150}


def test_another_diagnoser_changes_no_row():
    alone = run(replications=2, k=[3]).summary
    both = run(replications=2, k=[3], diagnosers={"gdm": "gdm", "mean": "item_mean"}).summary
    pd.testing.assert_frame_equal(both[both["name"] == "mean"].reset_index(drop=True), alone)


def test_the_mastery_table_shows_three_students_with_their_counts():
    mastery = run(held_out=0, replications=2).table("mastery")
    assert mastery.groupby("student").size().tolist() == [3, 3, 3]
    for student, rows in mastery.groupby("student"):
        own = ANSWERS.take(np.flatnonzero(MADE_UP.students == student))
        needs = MADE_UP.qmatrix.needs[own.item]
        assert rows["answered"].tolist() == needs.sum(axis=0).tolist()
        assert rows["right"].tolist() == (own.correct @ needs).tolist()
        assert np.allclose(rows["mastery"], own.correct.mean())


def test_each_replication_times_its_fit_and_its_diagnosis():
    timings = run(replications=2).table("timings")
    assert sorted(zip(timings["replication"], timings["stage"], strict=True)) == [
        (replication, stage) for replication in (0, 1) for stage in ("diagnosis", "fit")
    ]


def test_synthetic_students_are_new_in_each_replication():
    result = run(population={"use": "synthetic", "students": 40}, replications=2)
    assert set(result.summary["n"]) == {80}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"retrained": "maen"}, "retrained: .* Did you mean 'mean'"),
        ({"retrained": "a", "diagnosers": {"a": "gdm", "a_retrained": "gdm"}}, "is taken"),
        ({"setting": "transductive", "k": 3}, "k: .*`setting: inductive`"),
        ({"setting": "transductive", "population": "synthetic"}, "setting: .*replayed"),
        ({"setting": "transductive", "population": {"returning": True}}, "population.returning"),
        ({"held_out": 0.01}, "held_out: .*Raise it"),
        ({"p_n": 1}, "p_n: .*Lower it"),
        ({"population": {"use": "synthetic", "students": 10**7}}, "population.students: "),
        ({"keep": "answers"}, "keep: "),
    ],
)
def test_what_cannot_work_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        run(**keys)


def test_a_new_fraction_student_pays_no_penalty(shared):
    """The default ICDM on real new students, against the GDM and against itself retrained."""
    result = cat_sim.run(
        {
            "study": "diagnosis",
            "seed": 1,
            "replications": 2,
            "data": {"dataset": "fraction"},
            "diagnosers": {"icdm": "icdm", "gdm": "gdm"},
            "retrained": "icdm",
        }
    )
    means = result.summary.set_index(["name", "metric"])["mean"]
    assert means["icdm", "accuracy"] >= 0.81
    assert means["icdm", "doa"] >= 0.87
    assert means["icdm", "accuracy"] >= means["icdm_retrained", "accuracy"] - 0.01
    assert means["icdm", "log_loss"] <= means["gdm", "log_loss"] + 0.015
