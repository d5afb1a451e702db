"""A study of new items, on students whose truth is known and on replayed ones."""

import numpy as np
import pandas as pd
import pytest

import cat_sim
from cat_sim import InputError
from cat_sim.report import findings
from cat_sim.runs import RunFolder

TEST = {"then": "max_info", "stop": {"length": 10}}
MADE_UP = {
    "study": "new_items",
    "data": {"bank": {"items": 60}},
    "population": {"use": "synthetic", "students": 300},
    "new_items": 6,
    "replications": 2,
    "k": [0, 20],
    "strategies": {"x": TEST | {"pretest": {"slots": 2}}},
}
REPLAYED = MADE_UP | {
    "data": {"synthetic": {"items": 30, "students": 400, "answers": 30}},
    "population": "replay",
}


def means(result, metric):
    rows = result.summary.query("metric == @metric").fillna({"k": -1})
    return dict(zip(rows["k"], rows["mean"], strict=True))


@pytest.mark.parametrize("item_model", ["rasch", "3pl", "graded", "gpcm"])
def test_answers_bring_the_new_items_to_their_true_parameters(item_model):
    data = {"bank": {"items": 60}, "item_model": item_model}
    keys = {"data": data, "k": [0, 150], "replications": 1, "metrics": "intercept_rmse"}
    error = means(cat_sim.run(MADE_UP | keys), "intercept_rmse")
    assert error[150] < error[0] / 2


def test_an_adaptive_test_leaves_the_parameters_unbiased_and_their_intervals_true():
    keys = {"data": {"bank": {"items": 200}}, "new_items": 100, "k": [0, 100], "replications": 1}
    keys["strategies"] = {"x": TEST | {"pretest": {"slots": 20, "assign": "d_optimal"}}}
    result = cat_sim.run(MADE_UP | keys)
    rows = result.table("new_items").query("k == 100")
    errors = (rows["estimate"] - rows["truth"]).groupby(rows["parameter"])
    assert (errors.mean().abs() < 3 * errors.sem()).all()
    assert 0.9 < means(result, "parameter_coverage")[100] < 0.99
    loss = means(result, "log_loss")
    assert 0 < loss[100] - loss[-1] < 0.015 < 0.05 < loss[0] - loss[-1]


def test_the_students_needed_are_those_of_the_log_and_replications_rotate(tmp_path):
    result = cat_sim.run(REPLAYED, out=tmp_path / "run")
    log, needed, new = result.table("answers"), [], []
    for _, answers in log.groupby("replication"):
        assert (answers.groupby("student")["new"].agg(["sum", "size"]) == [2, 12]).all().all()
        answers = answers.assign(number=pd.factorize(answers["student"])[0] + 1)
        needed.append(answers[answers["new"]].groupby("item").nth(19)["number"].max())
        new.append(set(answers.loc[answers["new"], "item"]))
        assert new[-1].isdisjoint(answers.loc[~answers["new"], "item"])
    assert means(result, "students_needed") == {0: 0, 20: np.mean(needed)}
    assert len(new[0] | new[1]) == 12
    assert "a new one needs" in findings(RunFolder.open(result.folder))[0]
    assert "Log-loss against the answers" in result.report.read_text(encoding="utf-8")


def test_the_scored_students_answers_to_a_new_item_teach_it_nothing():
    generator = np.random.default_rng(0)
    right = generator.normal(size=(200, 1)) + generator.logistic(size=(200, 12)) > 0
    sheet = pd.DataFrame(right.astype(int), columns=[f"Q{n}" for n in range(12)])
    sheet = sheet.rename_axis("student").reset_index()
    scenario = REPLAYED | {"new_items": ["Q0", "Q1"], "replications": 1}

    def run(k):
        return cat_sim.run(scenario | {"data": {"responses": sheet}, "k": [k]})

    with pytest.raises(InputError, match=r"k: the data cannot give each new item 200") as refusal:
        run(200)
    takers = int(str(refusal.value).split(" students who")[0].split()[-1])
    first = run(takers)
    scored = ~sheet["student"].astype(str).isin(first.table("answers")["student"])
    assert scored.sum() == 200 - takers > 0
    sheet.loc[scored, ["Q0", "Q1"]] = 1 - sheet.loc[scored, ["Q0", "Q1"]]
    second = run(takers)
    assert first.table("new_items").equals(second.table("new_items"))
    assert means(second, "log_loss")[takers] > means(first, "log_loss")[takers]


class Favourite:
    def scores(self, view, draws):
        return np.tile(np.arange(len(view.bank), dtype=float), (len(view), 1))


def test_a_rule_that_has_favourites_still_reaches_every_item():
    strategies = {"x": TEST | {"pretest": {"slots": 2, "assign": Favourite()}}}
    result = cat_sim.run(MADE_UP | {"strategies": strategies, "replications": 1})
    assert 60 <= means(result, "students_needed")[20] < 90


def test_a_cold_start_scores_the_same_with_slots_as_without():
    strategies = {"with": TEST | {"pretest": {"slots": 3}}, "without": TEST}
    keys = {"study": "cold_start", "k": [5, 10], "strategies": strategies}
    differences = cat_sim.run(MADE_UP | keys).table("differences")
    assert len(differences) > 10 and not differences["mean"].any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"new_items": 1}, "strategies.x.pretest.slots: .* there is only 1"),
        ({"new_items": 30}, "new_items: only 29 of the 30 items can be new"),
        ({"new_items": ["1", "31"]}, "new_items: the bank has no item 31"),
        ({"new_items": [str(n + 1) for n in range(30)]}, "no old item is left for the concept"),
        ({"k": [0, 200]}, "k: the data cannot give each new item 200 answers"),
        ({"strategies": {"x": TEST}}, "strategies.x: this test asks no new items"),
        ({"diagnoser": "item_mean"}, "diagnoser: this model cannot take a new item"),
        ({"held_out": 0.2}, "held_out: this study scores"),
    ],
)
def test_what_cannot_work_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        cat_sim.run(REPLAYED | changes)
