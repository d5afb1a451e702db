from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.metrics import BUILT_IN
from cat_sim.metrics.exposure import ItemUsage
from cat_sim.metrics.levels import Levels
from cat_sim.metrics.tally import (
    TallyStack,
    mean_of_replications,
    means_and_intervals,
    wilson_interval,
)
from tests.metrics.harness import both, interval, means, plain, shown, tally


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
    found = means(expected, shown(np.arange(50), scored=answers, predicted=both(chances)))
    assert found == pytest.approx(expected)


def test_ability_metrics_match_their_definitions():
    generator = np.random.default_rng(0)
    truth = generator.normal(size=(300, 2))
    estimate = 0.7 * truth + generator.normal(0.1, 0.5, truth.shape)
    tested = shown(
        np.arange(300), estimate=estimate, error=np.full((300, 2), 0.5), ability=truth, cut=0.5
    )
    expected = {
        "rmse": np.sqrt(np.mean((estimate - truth) ** 2)),
        "bias": np.mean(estimate - truth),
        "coverage": np.mean(abs(estimate - truth) < 0.5 * stats.norm.ppf(0.975)),
        "classification_accuracy": np.mean((estimate > 0.5) == (truth > 0.5)),
        "reliability": np.mean(stats.pearsonr(estimate, truth).statistic ** 2),
        "marginal_reliability": 0.75,
        "false_pass": np.mean((estimate > 0.5) & (truth < 0.5)),
        "false_fail": np.mean((estimate < 0.5) & (truth > 0.5)),
        "attribute_accuracy": np.mean(estimate * truth > 0),
        "pattern_accuracy": np.mean((estimate * truth).min(axis=1) > 0),
    }
    assert means(expected, tested) == pytest.approx(expected)


def test_overlap_is_the_mean_share_over_all_pairs():
    items = np.random.default_rng(0).random((25, 12)).argsort(axis=1)[:, :4]
    shared = [len(set(one) & set(other)) / 4 for one, other in combinations(items, 2)]
    found = tally(
        "overlap", shown(np.arange(25), asked=Answers.from_table(items, items * 0), items=12)
    ).mean
    assert found == pytest.approx(np.mean(shared))


def test_intervals_are_students_t_and_wilsons():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 30))
    tally, other = plain(ours), plain(theirs)
    student = tuple(stats.ttest_1samp(ours, 0).confidence_interval())
    assert interval(tally)[1:] == pytest.approx(student)
    assert mean_of_replications(ours)[1:] == pytest.approx(student)
    assert TallyStack.of([tally]).minus(TallyStack.of([other]))[1:, 0, 0] == pytest.approx(
        stats.ttest_rel(ours, theirs).confidence_interval()
    )
    assert wilson_interval(0.2, 30) == pytest.approx(
        stats.binomtest(6, 30).proportion_ci(method="wilson")
    )


def test_testing_the_same_students_twice_does_not_narrow_an_interval():
    tally = plain(np.random.default_rng(0).normal(size=30))
    assert interval(tally + tally) == pytest.approx(interval(tally))


def test_metrics_that_are_no_mean_over_students_are_the_same_in_batches_of_two():
    generator, students = np.random.default_rng(0), np.arange(60)
    truth, chances = generator.normal(size=(60, 2)), generator.random((60, 3))
    estimate = truth + generator.normal(0, 2, truth.shape)
    items = generator.random((60, 9)).argsort(axis=1)[:, :3]
    answers = Answers.from_table(items, generator.random((60, 3)) < chances)

    def tallies(rows):
        some = answers.take(rows)
        tested = shown(
            rows,
            asked=some,
            items=9,
            estimate=estimate[rows],
            ability=truth[rows],
            scored=some,
            predicted=both(chances[rows].ravel()),
        )
        names = ["reliability", "auc", "overlap", "max_exposure", "pool_utilization"]
        return [tally(name, tested) for name in names]

    batches = zip(*map(tallies, np.split(students, 30)), strict=True)
    joined = [sum(rest, first).mean for first, *rest in batches]
    assert joined == pytest.approx([one.mean for one in tallies(students)])


def test_peak_exposure_counts_each_releases_own_favourite_but_not_chance():
    def peak(releases, students):
        first, *rest = (ItemUsage(n, halves, students) for n, halves in enumerate(releases))
        return sum(rest, first).peak()

    assert peak(np.array([[[5, 0, 0]] * 2, [[0, 5, 0]] * 2]), 10) == 1
    even = np.random.default_rng(0).multinomial(3, [0.1] * 10, (200, 2))
    assert peak(even, 6) == pytest.approx(0.1, abs=0.025)


def test_an_expectation_is_the_score_on_every_possible_answer_in_proportion():
    """An item that is right 3 times in 10 counts as 3 right answers and 7 wrong ones."""
    generator, students = np.random.default_rng(0), np.arange(40)
    tenths, said = generator.integers(0, 11, 120), generator.integers(1, 50, 120) / 50
    once = Answers.from_counts(np.full(40, 3), np.zeros(120, int), np.zeros(120, int))
    right = (np.arange(10) < tenths[:, None]).ravel()
    often = Answers.from_counts(np.full(40, 30), np.zeros(1200, int), right)
    expected = shown(students, scored=once, expected=both(tenths / 10), predicted=both(said))
    observed = shown(students, scored=often, predicted=both(said.repeat(10)))
    for name in ("log_loss", "accuracy", "auc", "prediction_rmse"):
        assert interval(tally(name, expected)) == pytest.approx(interval(tally(name, observed)))


def test_predictions_of_several_scores_are_scored_over_categories():
    bank = Bank.of([1, 1], [[1, 0, -1], [0, np.nan, np.nan]], item_models="graded")
    scored = Answers.from_counts(np.array([2, 1]), np.array([0, 1, 0]), np.array([2, 1, 0]))
    predicted = np.array([[0.1, 0.2, 0.4, 0.3], [0.7, 0.3, 0, 0], [0.25, 0.5, 0.25, 0]])
    tested = shown(np.arange(2), bank=bank, scored=scored, predicted=predicted)
    assert means(["log_loss", "accuracy", "prediction_rmse"], tested) == pytest.approx(
        {
            "log_loss": -np.log([0.4, 0.3, 0.25]).mean(),
            "accuracy": 1 / 3,
            "prediction_rmse": np.sqrt(np.mean(np.square([0.1 / 3, 0.7, 1 / 3]))),
        }
    )


def test_all_differences_at_once_are_paired_t_tests():
    values = np.random.default_rng(0).normal(size=(4, 25))
    stack = TallyStack.of([plain(one) for one in values])
    found = stack.minus(stack)
    for ours, theirs in combinations(range(4), 2):
        paired = stats.ttest_rel(values[ours], values[theirs]).confidence_interval()
        assert found[1:, ours, theirs] == pytest.approx(paired)
    assert not np.diagonal(found, axis1=1, axis2=2).any()


@pytest.mark.parametrize("count", [3, 9])
@pytest.mark.parametrize("name", ["rmse", "test_length", "max_exposure"])
def test_a_level_of_a_breakdown_is_the_metric_of_its_own_students(name, count):
    generator, students = np.random.default_rng(0), np.arange(120)
    estimate, ability = generator.normal(size=(2, 120, 2))
    items = np.where(
        generator.random((120, 4)) < 0.7, generator.random((120, 9)).argsort()[:, :4], -1
    )
    asked, level = Answers.from_table(items, items * 0), generator.integers(count, size=120)

    def of(rows):
        return shown(
            rows, asked=asked.take(rows), items=9, estimate=estimate[rows], ability=ability[rows]
        )

    metric = BUILT_IN[name]
    found = Levels(students, level, count).tallies(metric, of(students).terms(metric))
    apart = [tally(name, of(students[level == one])) for one in range(count)]
    assert means_and_intervals([*found.values()]) == pytest.approx(means_and_intervals(apart))
