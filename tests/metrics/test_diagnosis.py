from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.metrics.diagnosis import most_answered
from tests.metrics import harness


def answers_of(signs):
    """From a (students, items) table of 1 for right, -1 for wrong and 0 for no answer."""
    signs = np.asarray(signs)
    return Answers.from_table(np.where(signs, np.arange(signs.shape[1]), -1), signs > 0)


def doa(students, scored, mastery, needs):
    bank = Bank.of(needs, np.zeros(len(needs)))
    return harness.tally("doa", harness.shown(students, bank=bank, scored=scored, mastery=mastery))


def inconsistency(signs, mastery):
    bank = Bank.of(np.ones((len(signs[0]), mastery.shape[1])), np.zeros(len(signs[0])))
    tested = harness.shown(
        np.arange(len(signs)), asked=answers_of(signs), bank=bank, mastery=mastery
    )
    return harness.tally("inconsistency", tested)


def doa_by_enumeration(signs, mastery, needs):
    shares = []
    for concept, levels in enumerate(mastery.T):
        agreements = [
            levels[a] > levels[b]
            for item in np.flatnonzero(needs[:, concept])
            for a, b in permutations(range(len(signs)), 2)
            if signs[a, item] == 1 and signs[b, item] == -1 and levels[a] != levels[b]
        ]
        shares += [np.mean(agreements)] if agreements else []
    return np.mean(shares) if shares else np.nan


@given(seed=st.integers(0, 2**32), students=st.integers(1, 12), levels=st.sampled_from([2, 1000]))
def test_doa_equals_a_count_over_all_pairs(seed, students, levels):
    generator = np.random.default_rng(seed)
    signs, needs = generator.integers(-1, 2, (students, 5)), generator.random((5, 3)) < 0.5
    mastery = generator.integers(levels, size=(students, 3)) / levels
    tally = doa(np.arange(students), answers_of(signs), mastery, needs)
    assert tally.mean == pytest.approx(doa_by_enumeration(signs, mastery, needs), nan_ok=True)


@pytest.mark.parametrize("signs", [[[1], [-1]], [[0], [0]]])
def test_doa_is_left_out_without_a_pair_to_compare(signs):
    assert not doa(np.arange(2), answers_of(signs), np.ones((2, 1)), np.ones((1, 1), bool)).count


def test_doas_interval_is_as_wide_as_its_spread_over_samples():
    generator, needs, estimates = np.random.default_rng(0), np.eye(2, dtype=bool).repeat(5, 0), []
    for _ in range(300):
        abilities = generator.normal(size=(100, 2))
        signs = np.sign(abilities @ needs.T + generator.logistic(size=(100, 10)))
        signs *= generator.random(signs.shape) < 0.4
        estimates.append(
            harness.interval(doa(np.arange(100), answers_of(signs), expit(abilities), needs))
        )
    means, lows, highs = np.transpose(estimates)
    assert np.mean(highs - lows) / (2 * 1.96) == pytest.approx(means.std(), rel=0.15)


def test_most_answered_counts_answers_and_not_items():
    needs = np.array([[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]], bool)
    answers = answers_of([[1, 0, 1, -1], [0, 0, -1, 1], [0, 0, 0, 1]])
    assert list(most_answered(answers, needs, 2)) == [2, 1]


def test_inconsistency_follows_the_papers_formula():
    generator = np.random.default_rng(1)
    signs, mastery = generator.integers(-1, 2, (30, 200)), generator.random((30, 4))
    lengths = np.linalg.norm(signs, axis=1)
    cosines = signs @ signs.T / np.outer(lengths, lengths)  # Whole products keep a tie exact.
    closest = (cosines - 3 * np.eye(30)).argmax(axis=1)
    tally = inconsistency(signs, mastery)
    assert tally.mean == pytest.approx(np.abs(mastery - mastery[closest]).sum() / 4 / 30)


def test_a_lone_student_has_no_inconsistency():
    assert not inconsistency([[1, -1]], np.ones((1, 2))).count
