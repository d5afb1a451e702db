from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax, logsumexp

from cat_sim.data.bank import Bank
from cat_sim.data.readers import ReadOptions, read_dataset
from cat_sim.data.readers.banks.write import parameter_table
from cat_sim.errors import InputError
from cat_sim.models import GDM
from cat_sim.models.gdm.model import calibrate
from tests.models.gdm.made_up import answers_to, probabilities, rescored, true_bank


def plain_log_likelihood(bank, data, standard, log_weights):
    abilities = bank.mean + standard @ np.linalg.cholesky(bank.covariance).T
    logs = np.log(probabilities(bank, abilities).clip(1e-300))
    marks = np.zeros((len(data.answers), *logs.shape[1:]))
    marks[data.answers.student, data.answers.item, data.answers.correct] = 1
    return logsumexp(np.tensordot(marks, logs, ([1, 2], [1, 2])) + log_weights, axis=1).sum()


def grid(spacing, concepts):
    axis = np.arange(-5, 5.01, spacing)
    points = np.stack(np.meshgrid(*[axis] * concepts), axis=-1).reshape(-1, concepts)
    points = points[np.linalg.norm(points, axis=1) < 5.2]
    return points, log_softmax(-(points**2).sum(axis=1) / 2)


@pytest.mark.parametrize("item_model, concepts", [("3pl", 1), ("gpcm", 2), ("graded", 4)])
def test_the_log_likelihood_is_that_of_a_plain_integral(item_model, concepts):
    data = answers_to(true_bank(item_model, 12, concepts), 150, share=0.8)
    found = calibrate(data, GDM(item_model=item_model))
    expected = plain_log_likelihood(found.model.bank, data, *grid(concepts / 8, concepts))
    error = found.summary["log_likelihood_error"]
    assert (0 < error < 0.2) == (concepts > 3)
    assert found.summary["log_likelihood"] == pytest.approx(expected, abs=0.01 + 3 * error)


def test_errors_on_correlated_concepts_are_those_of_a_numerical_hessian():
    truth = true_bank("2pl", 7, 2)
    truth = Bank.of(
        truth.slopes + np.outer(np.arange(7) == 6, [0, 0.8]), truth.steps, correlation=0.5
    )
    data = answers_to(truth, 2000)
    found = calibrate(data, GDM(slope_prior="none"))
    bank, needs, nodes = found.model.bank, truth.pool.needs, grid(2 / 3, 2)
    best = np.array([*bank.slopes[needs], *bank.intercepts, bank.correlation[0, 1]])
    patterns, counts = np.unique(data.answers.table()[1], axis=0, return_counts=True)

    def log_chances(values):
        slopes = np.zeros(needs.shape)
        slopes[needs] = values[:8]
        other = Bank.of(slopes, values[8:-1], correlation=values[-1])
        table = probabilities(other, nodes[0] @ np.linalg.cholesky(other.correlation).T)
        return np.log(np.exp(nodes[1]) @ table[:, np.arange(7), patterns].prod(axis=2))

    def gradient(values):
        return [counts @ (log_chances(values + h) - log_chances(values - h)) / 2e-3 for h in nudges]

    nudges = 1e-3 * np.eye(len(best))
    hessian = np.array([np.subtract(gradient(best - h), gradient(best + h)) / 2e-3 for h in nudges])
    ours = [*found.items[["a1_se", "a2_se"]].to_numpy()[needs], *found.items["d_se"]]
    assert ours == pytest.approx(np.sqrt(np.diag(np.linalg.inv(hessian)))[:-1], rel=0.01)


def test_intervals_cover_the_truth_and_items_that_fit_are_seldom_flagged():
    """Errors within a fit go together, so this pools fits. A benchmark has each model's figure."""
    covered, p = [], []
    for seed, item_model in enumerate(["rasch", "2pl", "3pl", "graded", "gpcm"] * 3):
        truth, anchors = true_bank(item_model, 18, seed=seed), 6 * (seed % 2)
        anchor = truth.take(np.arange(anchors)) if anchors else None
        students = replace(truth, mean=0.5, sd=1.2) if anchors else truth
        data = answers_to(students, 400, seed + 100)
        items = calibrate(data, GDM(item_model=item_model), anchor=anchor).items
        for name, values in parameter_table(truth).filter(regex="^[adg]").items():
            covered += list((abs(items[name] - values) / items[f"{name}_se"]).dropna() < 1.96)
        p += [*items["p"]]
        assert items["d_se" if "d" in items else "d1_se"].isna().sum() == anchors
    assert 0.92 <= np.mean(covered) <= 0.98
    assert np.mean(np.array(p) < 0.05) < 0.1 and 0.4 < np.mean(p) < 0.6


@pytest.mark.parametrize("share, by_groups", [(1, True), (0.6, False)])
def test_an_item_whose_curve_falls_again_is_the_worst(share, by_groups):
    data = answers_to(true_bank("graded", 15), 1200, share=share)
    abilities = data.abilities[data.answers.student, 0]
    data = rescored(
        data, np.where((data.answers.item == 4) & (abilities > 1), 0, data.answers.correct)
    )
    found = calibrate(data, GDM(item_model="graded"))
    assert ("S_X2" in found.summary["left_out"]) != by_groups == ("S_X2" in found.items)
    assert found.curves["item"].iloc[0] == "5"
    last = found.curves[found.curves["item"] == "5"].iloc[-1]
    assert last["observed"] < last["fitted"] - 3 * last["error"]
    if by_groups:
        assert found.items["misfit"][4] and found.items["p"][4] < 1e-9


def test_booklets_are_tested_one_by_one():
    data = answers_to(true_bank("2pl", 15), 900)
    data = data.where(data.answers.item // 5 != data.answers.student % 3)
    found = calibrate(data)
    assert found.summary["forms"] == 3
    assert 10 < found.items["df"].min() <= found.items["df"].max() <= 2 * 9 - 2
    assert not found.items["misfit"].any()


def test_what_many_concepts_rule_out_is_left_out_with_the_reason():
    found = calibrate(answers_to(true_bank("2pl", 78, 26), 60))
    assert found.summary["left_out"].keys() == {"log_likelihood", "standard_errors", "S_X2"}
    assert "26 concepts" in found.summary["left_out"]["standard_errors"]
    assert (found.summary["aic"], found.summary["method"]) == (None, "variational")
    assert found.items["infit"].between(0.3, 1.5).all()


def test_test_information_is_the_sum_over_items():
    found = calibrate(answers_to(true_bank("rasch", 5), 200), GDM(item_model="rasch"))
    logits = found.information["ability"].to_numpy()[:, None] + found.items["d"].to_numpy()
    expected = pd.Series((0.25 / np.cosh(logits / 2) ** 2).sum(axis=1), name="information")
    pd.testing.assert_series_equal(found.information["information"], expected)


def test_scores_counted_from_one_name_their_option():
    answers = answers_to(true_bank("graded"), 100).answers
    log = {"student": answers.student, "item": answers.item, "score": answers.correct + 1}
    with pytest.raises(InputError, match="`lowest_score: 1`"):
        calibrate(read_dataset(pd.DataFrame(log), options=ReadOptions(item_model="gpcm")))
