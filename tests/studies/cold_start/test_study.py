import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import cat_sim
from cat_sim.config.loading import Document
from cat_sim.data.bank import Bank
from cat_sim.data.readers import write_bank
from cat_sim.studies.cold_start.tables import savings_table
from cat_sim.studies.runner import Runner
from cat_sim.studies.tables import Row
from cat_sim.studies.workers import open_workers
from tests.examples import figure, fitted_scenario, known_bank_scenario
from tests.metrics.harness import plain


def test_the_summary_follows_from_the_answer_log():
    result = cat_sim.run(known_bank_scenario())
    summary, answers = result.summary, result.table("answers")
    assert list(summary.columns) == ["name", "k", "metric", "mean", "low", "high", "n"]
    assert not summary.duplicated(["name", "k", "metric"]).any()
    assert set(summary.n) == {200}
    for k in (2, 6):
        bundle = answers[(answers.name == "initiald") & (answers.k == k)]
        assert (bundle.groupby("student").step.max() == k).all()
        highest = bundle["item"].value_counts().max() / 200
        assert figure(summary, "initiald", "max_exposure", k) == pytest.approx(highest)
    gap = figure(summary, "cat", "rmse", 6) - figure(summary, "initiald", "rmse", 6)
    assert figure(result.table("differences"), "cat", "rmse", 6) == pytest.approx(gap)
    assert figure(result.table("differences"), "cat", "rmse", 6, "high") < 0


def test_adding_a_strategy_changes_no_other_row():
    scenario = fitted_scenario()
    more = {"random": {"first": "random"}} | scenario["strategies"]
    wider = cat_sim.run(scenario | {"strategies": more}).summary.query("name != 'random'")
    pd.testing.assert_frame_equal(wider.reset_index(drop=True), cat_sim.run(scenario).summary)


def test_folds_test_each_student_once_however_often_they_are_repeated():
    result = cat_sim.run(fitted_scenario(folds=3, replications=2))
    sessions = result.table("sessions").query("name == 'cat'")
    assert (sessions.groupby("student").size() == 2).all()
    assert set(result.summary.n) == {150}


def test_a_student_who_runs_out_keeps_their_last_estimate():
    summary = cat_sim.run(fitted_scenario(k=[0, 8, 11])).summary
    assert figure(summary, "cat", "test_length", 11) == 8
    assert figure(summary, "cat", "distance", 8) == pytest.approx(0, abs=1e-8)
    for name in ("cat", "initiald"):
        assert figure(summary, name, "log_loss", 11) == pytest.approx(
            figure(summary, "cat", "log_loss", 8)
        )


def test_replay_leaves_out_the_metrics_that_need_the_truth():
    table = pd.DataFrame(np.random.default_rng(0).integers(2, size=(60, 8)), columns=[*"qwertyui"])
    summary = cat_sim.run(fitted_scenario(data={"responses": table})).summary
    assert "log_loss" in set(summary.metric)
    assert {"rmse", "bias", "coverage"}.isdisjoint(summary.metric)


def test_items_saved_are_read_off_the_curves():
    tallies = {
        Row(name, k, "rmse"): plain(np.full(9, 1 - slope * k))
        for name, slope in (("fast", 0.08), ("slow", 0.04))
        for k in (1, 4, 10)
    }
    asked = {(name, k): plain(np.full(9, k)) for name, k, _ in tallies}
    saved = savings_table(tallies, asked).query("name == 'fast'")
    assert dict(zip(saved.k, saved["mean"], strict=True)) == pytest.approx({4: 2, 10: 5})


@pytest.mark.parametrize(
    "population, share_right",
    [
        ({"use": "synthetic"}, 0.5),
        ({"use": "synthetic", "shift": 1}, 0.816),
        ({"use": "synthetic", "guess": 0.3, "slip": 0.1}, 0.6),
        ({"use": "dina", "guess": 0.2, "slip": 0.1}, 0.375),
        ({"use": "dina", "guess": 0, "slip": 0, "correlation": 0.5}, 1 / 3),
    ],
)
def test_a_wrong_model_answers_as_theory_says(tmp_path, population, share_right):
    write_bank(Bank.of(np.ones((6, 2)), np.zeros(6)), tmp_path / "bank.csv")
    scenario = known_bank_scenario(
        data={"bank": tmp_path / "bank.csv"}, population=population | {"students": 8000}, k=[3]
    )
    assert cat_sim.run(scenario).table("answers").correct.mean() == pytest.approx(
        share_right, abs=0.015
    )


def test_errors_in_the_parameters_make_the_error_bars_too_short():
    def coverage(**errors):
        population = {"use": "synthetic", "students": 3000, **errors}
        scenario = known_bank_scenario(population=population, k=[24], metrics=["coverage"])
        return figure(cat_sim.run(scenario).summary, "cat", "coverage", 24)

    assert coverage() == pytest.approx(0.95, abs=0.012)
    assert coverage(intercept_error=2, slope_error=0.8) < 0.92


def test_intervals_cover_the_truth_95_times_in_100(tmp_path):
    """With one item asked, the true RMSE and log-loss are integrals over one ability."""
    bank, runs = Bank.of([0.8, 2.0, 1.2], [0.5, -0.3, 0.0]), 200
    write_bank(bank, tmp_path / "bank.csv")
    abilities, weights = np.polynomial.hermite_e.hermegauss(80)
    chances, weights = bank.chance(abilities[:, None]), weights / weights.sum()
    grid, truth = np.linspace(-3, 3, 60_001), {}
    for item in (0, 1):
        square = loss = 0.0
        for right in (0, 1):
            sign = 2 * right - 1
            likelihood = expit(sign * (bank.slopes[item] * grid + bank.intercepts[item]))
            mode = grid[np.argmax(np.log(likelihood) - grid**2 / 2)]
            mass = weights * (chances[:, item] if right else 1 - chances[:, item])
            answers, said = chances.copy(), bank.chance(np.array([[mode]]))
            answers[:, item] = right
            square += mass @ (abilities - mode) ** 2
            loss -= mass @ (answers * np.log(said) + (1 - answers) * np.log1p(-said)).mean(axis=1)
        truth[f"item{item}"] = pd.Series({"rmse": np.sqrt(square), "log_loss": loss})

    document = Document.open(
        known_bank_scenario(
            data={"bank": tmp_path / "bank.csv"},
            model={"predict": "plug_in"},
            strategies={f"item{n}": {"first": {"use": "fixed", "items": [n + 1]}} for n in (0, 1)},
            held_out=0,
            k=[1],
            metrics=["rmse", "log_loss"],
            keep=[],
            sweep={"seed": list(range(runs))},
        )
    )
    with open_workers() as workers:  # In memory, since writing 200 cells would double the time.
        cells = Runner(workers).evaluate(document)
    means, differences = (
        pd.concat([cell.table(name) for cell in cells]) for name in ("summary", "differences")
    )
    for table, name, known in (
        (means, "item0", truth["item0"]),
        (means, "item1", truth["item1"]),
        (differences, "item0", truth["item0"] - truth["item1"]),
    ):
        for metric, rows in table[table.name == name].groupby("metric"):
            assert len(rows) == runs
            assert (
                0.905 <= ((rows.low < known[metric]) & (known[metric] < rows.high)).mean() <= 0.99
            )


def test_adding_a_constrained_strategy_changes_no_other_row_of_a_large_study():
    scenario = known_bank_scenario(
        data={"bank": {"items": 2000, "concepts": 2}},
        population={"use": "synthetic", "students": 5000},
        held_out=0,
        metrics=["rmse", "reliability", "overlap"],
    )
    more = {"strategies.wary": {"then": "d_rule", "enemies": [[1, 2]]}}
    wider = cat_sim.run(scenario, changes=more).summary.query("name != 'wary'")
    pd.testing.assert_frame_equal(wider, cat_sim.run(scenario).summary, check_exact=True)


@pytest.mark.parametrize(
    "strategy",
    [
        {"first": {"use": "greedy_volume", "k": 8}, "then": "d_rule"},
        {"first": {"use": "initiald", "k": 2}, "then": {"use": "multistage", "k": 4}},
    ],
)
def test_a_length_inside_a_bundle_scores_the_same_whichever_others_are_listed(strategy):
    alone, among = (
        cat_sim.run(known_bank_scenario(strategies={"one": strategy}, k=k)).summary.query("k == 3")
        for k in ([3], [3, 12])
    )
    pd.testing.assert_frame_equal(alone, among)


def test_peak_exposure_is_that_of_the_answer_log_however_small_the_folds():
    random = {"random": {"first": "random"}}
    result = cat_sim.run(fitted_scenario(strategies=random, folds=10, k=[2]))
    peak = result.table("answers")["item"].value_counts().max() / 150
    assert figure(result.summary, "random", "max_exposure", 2) == pytest.approx(peak)


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_sessions_on_a_hundred_concepts_are_logged_without_a_warning():
    data = {"bank": {"items": 200, "concepts": 100}}
    scenario = known_bank_scenario(data=data, keep=["sessions"])
    sessions = cat_sim.run(scenario, changes={"population.students": 5}).table("sessions")
    assert sessions.filter(like="estimate.").shape[1] == 100
