"""What the report of a design study says, held against the run's own tables."""

import json
import re
import shutil
from pathlib import Path

import pytest

from cat_sim.report import findings, write_report
from cat_sim.report.results import Results
from cat_sim.runs import RunFolder
from tests.report.awkward import COLD_START, page_of, run_into
from tests.report.made_up import around, made_up, rivals

STORED = Path(__file__).parents[1] / "stored/1/runs"
ONE_CONCEPT = {
    "study": "cold_start",
    "data": {"bank": {"items": 100}},
    "population": {"use": "synthetic", "students": 200},
}


def share(number):
    return f"{number:.0%}" if number in (0, 1) else f"{number:.1%}"


@pytest.fixture(scope="module")
def exam(tmp_path_factory):
    scenario = {
        "study": "cold_start",
        "data": {"bank": {"items": 120, "areas": 2}},
        "population": {"use": "synthetic", "students": 300, "grid": [-2, 0, 2]},
        "cut": -0.5,
        "strategies": {
            "short": {"then": "d_rule", "stop": {"length": 3}},
            "capped": {
                "then": "d_rule",
                "stop": {"length": 12},
                "exposure": {"max": 0.3},
                "balance": {"by": "area", "shares": {1: 0.75, 2: 0.25}},
            },
        },
    }
    run = run_into(tmp_path_factory.mktemp("exam"), scenario)
    write_report(run)
    return run


def test_a_study_with_a_cut_opens_with_its_decisions(exam):
    means = exam.table("summary").pivot(index="name", columns="metric", values="mean")
    best = means.loc[means["classification_accuracy"].idxmax()]
    first, *rest = findings(exam)
    assert first.startswith(f"At the cut of -0.5, “{best.name}”")
    assert f"highest classification accuracy, {share(best['classification_accuracy'])}" in first
    assert f"{share(best['false_pass'])} of all students pass although" in " ".join(rest)
    assert "not like for like" in " ".join(rest[:3])
    assert page_of(exam).figure["id"] == "decisions"


def test_a_cap_is_told_with_the_worst_exposure_at_one_ability(exam):
    rows = exam.table("conditional").query("name == 'capped' and metric == 'max_exposure'")
    worst = rows.loc[rows["mean"].idxmax()]
    assert worst["mean"] > 0.5
    [told] = [text for text in findings(exam) if "cap of 30%" in text]
    assert f"{share(worst['mean'])} of the 100 students with a true ability" in told
    assert told.endswith(f"ability near {worst['ability']:g}.")


def test_the_page_has_the_figures_of_a_design_study_and_folds_its_long_tables(exam):
    page = page_of(exam)
    assert {"by_ability", "item_exposure", "information"} <= {one["id"] for one in page("figure")}
    for label in ("Bias", "RMSE", "test length", "pass rate", "peak item exposure"):
        assert label in page.select_one("#by_ability h3").text
    assert "Every test of “capped” keeps all its constraints." in " ".join(findings(exam))
    [kept] = [one for one in page.select(".table") if "always keeps 3 of its 3" in one.h3.text]
    assert [row("td")[-2].text for row in kept.select("tbody tr")] == ["9", "3", "0.1"]
    assert [row("td")[-1].text for row in kept.select("tbody tr")] == ["100%", "100%", "yes"]
    every = [one.name for one in page.select(".table") if "Every metric" in one.h3.text]
    assert set(every) == {"details"}


def test_a_blueprint_is_judged_on_the_whole_test(tmp_path):
    blueprint = {"then": "d_rule", "constraints": [{"min": 8, "max": 8}]}
    run = run_into(tmp_path, COLD_START | {"strategies": {"a": blueprint}})
    assert findings(run)[0].startswith("After 8 items")


def test_a_broken_constraint_is_named(tmp_path):
    rows = [("a", 8, "C1", "", 2, 4, 3, 2, 4, 1, "constraint")]
    rows += [("a", 8, "C2", "algebra", 3, 3, 2.9, 2, 3, 0.9, "constraint")]
    run = made_up(tmp_path, "cold_start", rivals({"a": 0.4}, 0) | {"constraints": rows})
    assert findings(run)[-1] == "10.0% of the tests of “a” break the constraint “algebra”."


@pytest.mark.parametrize(
    ("margin", "expected"),
    [
        (
            0.05,
            "students whose “books” is 5 score 0.300 ability SDs higher and students whose "
            "“books” is 1 score 0.200 ability SDs lower than the same answers would give them",
        ),
        (0.5, "After 8 items, no prior clearly moves the scores of any group."),
    ],
)
def test_the_finding_says_whether_a_prior_moves_a_group_s_scores(tmp_path, margin, expected):
    shifts = {"1": -0.2, "3": 0.1, "5": 0.3}
    rows = [
        ("a", 8, "prior_shift", "books", v, "", *around(s, margin), 9) for v, s in shifts.items()
    ]
    run = made_up(tmp_path, "cold_start", rivals({"a": 0.4}, 0) | {"by_group": rows})
    assert expected in " ".join(findings(run))


def test_equal_strategies_tie_and_save_no_items(tmp_path):
    same = {"then": "d_rule", "stop": {"length": 5}}
    scenario = {"metrics": ["rmse"], "k": [5, 20, 40], "strategies": {"a": same, "b": same}}
    told = findings(run_into(tmp_path, ONE_CONCEPT | scenario))
    assert told[0].startswith("After at most 20 items, “a” and “b” tie for the lowest RMSE")
    assert "fewer" not in " ".join(told)


TWO_CUTS = {
    "variable": {
        "then": "d_rule",
        "stop": {"use": "classification", "cut": -1.5, "min_length": 10, "max_length": 40},
    },
    "fixed": {"then": "d_rule", "stop": {"length": 40}},
}


def test_every_strategy_decides_at_the_one_cut_that_the_finding_names(tmp_path):
    scenario = {"metrics": ["classification_accuracy", "test_length"], "strategies": TWO_CUTS}
    first = findings(run_into(tmp_path, ONE_CONCEPT | scenario))[0]
    assert first.startswith("At the cut of -1.5,")
    assert "leads" not in first


def test_a_first_release_s_run_at_two_cuts_names_no_leader(tmp_path):
    cell = rivals({"variable": 0.97, "fixed": 0.93}, 0.01, None, "classification_accuracy")
    made_up(tmp_path, "cold_start", cell, scenario={"strategies": TWO_CUTS})
    manifest = json.loads((tmp_path / "manifest.json").read_bytes())
    del manifest["device"]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    run = RunFolder.open(tmp_path)
    assert "were scored at different cuts: -1.5, 0. Write one `cut`" in run.manifest.notes[0]
    assert "cannot be compared" in findings(run)[1]
    assert "leads" not in " ".join(findings(run))


def test_metrics_that_no_diagnoser_changes_are_called_the_tracker_s(tmp_path):
    scenario = {
        "study": "cold_start",
        "data": {"synthetic": {"students": 100, "items": 20, "concepts": 2, "answers": 15}},
        "population": {"use": "dina", "students": 60},
        "k": [5],
        "strategies": {"d": {"then": "d_rule"}},
        "sweep": {"diagnoser": ["gdm", "item_mean"]},
    }
    run = run_into(tmp_path, scenario)
    told, results = findings(run), Results(run)
    assert "log-loss" in told[0]
    assert re.search(r"The classification accuracy, [^.]* are the tracker's", " ".join(told))
    means = run.table("summary").groupby("metric")["mean"].nunique()
    for name in ("classification_accuracy", "rmse", "pattern_accuracy", "log_loss", "accuracy"):
        assert results.metric(name).label.startswith("tracker's") == (means[name] == 1)


def test_a_user_s_metric_is_told_in_its_own_words(tmp_path):
    own = {"use": f"{__name__}:Shortfall"}
    strategies = {"one": {"then": "d_rule", "stop": {"length": 1}}, "all": {"then": "d_rule"}}
    run = run_into(
        tmp_path, ONE_CONCEPT | {"k": [2, 4], "metrics": [own], "strategies": strategies}
    )
    write_report(run)
    assert "“all” leads with the lowest share unasked, 96.0%" in findings(run)[0]
    assert page_of(run).figure.h3.text.endswith("Share unasked against k")


class Shortfall:
    label, unit, better, limits = "share unasked", "%", "lower", (0, 1)

    def measure(self, tested):
        return 1 - tested.answers.counts / 100


def test_no_interval_passes_its_metric_s_limits(tmp_path):
    cell = rivals({"a": 0.95, "b": 0.1}, 1, None, "accuracy")
    results = Results(made_up(tmp_path, "diagnosis", cell))
    assert (results.summary["low"].min(), results.summary["high"].max()) == (0, 1)
    assert results.table("differences")["low"].min() == pytest.approx(-1.85)


@pytest.mark.parametrize(
    ("study", "figure"), [("cold_start", "by_ability"), ("diagnosis", "mastery")]
)
def test_a_folder_of_the_first_release_gets_its_report(tmp_path, study, figure):
    run = RunFolder.open(shutil.copytree(STORED / study, tmp_path / "run"))
    write_report(run)
    assert page_of(run).select_one(f"#{figure} img")
    assert "has the lowest" in findings(run)[0]
