from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from cat_sim.data.answers import Answers
from cat_sim.metrics.ability import ABILITY_METRICS, ability_tallies
from cat_sim.metrics.prediction import PREDICTION_METRICS
from cat_sim.metrics.tally import Tally, over_replications
from cat_sim.metrics.usage import overlap, peak_count, share_of_students
from cat_sim.protocols import Belief


def test_prediction_metrics_pool_the_answers():
    generator = np.random.default_rng(0)
    counts = generator.integers(0, 9, 50)
    chances = generator.integers(1, 20, counts.sum()) / 20
    right = generator.random(counts.sum()) < chances
    answers = Answers.from_counts(counts, np.zeros(counts.sum(), int), right)
    pairs = right.sum() * (~right).sum()
    expected = {
        "log_loss": -stats.bernoulli.logpmf(right, chances).mean(),
        "accuracy": ((chances >= 0.5) == right).mean(),
        "auc": stats.mannwhitneyu(chances[right], chances[~right]).statistic / pairs,
        "prediction_rmse": np.sqrt(np.mean((chances - right) ** 2)),
    }
    found = {
        name: f(np.arange(50), answers, chances).mean for name, f in PREDICTION_METRICS.items()
    }
    assert found == pytest.approx(expected)


def test_ability_metrics_match_their_definitions():
    generator = np.random.default_rng(0)
    truth = generator.normal(size=(300, 2))
    estimate = 0.7 * truth + generator.normal(0.1, 0.5, truth.shape)
    belief = Belief(estimate, np.tile(0.25 * np.eye(2), (300, 1, 1)))
    tallies = ability_tallies(np.arange(300), belief, truth, 0.5, ABILITY_METRICS)
    assert {name: tally.mean for name, tally in tallies.items()} == pytest.approx(
        {
            "rmse": np.sqrt(np.mean((estimate - truth) ** 2)),
            "bias": np.mean(estimate - truth),
            "coverage": np.mean(abs(estimate - truth) < 0.5 * stats.norm.ppf(0.975)),
            "classification_accuracy": np.mean((estimate > 0.5) == (truth > 0.5)),
            "reliability": np.mean(stats.pearsonr(estimate, truth).statistic ** 2),
        }
    )


def test_overlap_is_the_mean_share_over_all_pairs():
    items = np.random.default_rng(0).random((25, 12)).argsort(axis=1)[:, :4]
    shared = [len(set(one) & set(other)) / 4 for one, other in combinations(items, 2)]
    found = overlap(np.arange(25), Answers.from_table(items, items * 0), 12).mean
    assert found == pytest.approx(np.mean(shared))


def test_intervals_are_students_t_and_wilsons():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 30))
    tally, other = Tally.of(np.arange(30), ours), Tally.of(np.arange(30), theirs)
    plain = tuple(stats.ttest_1samp(ours, 0).confidence_interval())
    assert tally.estimate()[1:] == pytest.approx(plain)
    assert over_replications(ours)[1:] == pytest.approx(plain)
    assert tally.minus(other)[1:] == pytest.approx(
        stats.ttest_rel(ours, theirs).confidence_interval()
    )
    wilson = stats.binomtest(6, 30).proportion_ci(method="wilson")
    assert share_of_students(0.2, 30)[1:] == pytest.approx(wilson)


def test_testing_the_same_students_twice_does_not_narrow_an_interval():
    tally = Tally.of(np.arange(30), np.random.default_rng(0).normal(size=30))
    assert (tally + tally).estimate() == pytest.approx(tally.estimate())


def test_metrics_that_are_no_mean_over_students_are_the_same_in_batches_of_two():
    generator, students = np.random.default_rng(0), np.arange(60)
    truth, chances = generator.normal(size=(60, 2)), generator.random((60, 3))
    belief = Belief(truth + generator.normal(0, 2, truth.shape), np.tile(np.eye(2), (60, 1, 1)))
    items = generator.random((60, 9)).argsort(axis=1)[:, :3]
    answers = Answers.from_table(items, generator.random((60, 3)) < chances)

    def tallies(rows):
        some = answers.take(rows)
        return [
            *ability_tallies(rows, belief.take(rows), truth[rows], 0, ["reliability"]).values(),
            PREDICTION_METRICS["auc"](rows, some, chances[rows].ravel()),
            overlap(rows, some, 9),
        ]

    batches = zip(*map(tallies, np.split(students, 30)), strict=True)
    joined = [sum(rest, first).mean for first, *rest in batches]
    assert joined == pytest.approx([tally.mean for tally in tallies(students)])


def test_peak_exposure_counts_each_releases_own_favourite_but_not_chance():
    certain = np.array([[[5, 0, 0]] * 2, [[0, 5, 0]] * 2])
    assert peak_count(certain) == 20
    even = np.random.default_rng(0).multinomial(3, [0.1] * 10, (200, 2))
    assert peak_count(even) / 1200 == pytest.approx(0.1, abs=0.025)
