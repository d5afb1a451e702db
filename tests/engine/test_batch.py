import numpy as np
import pytest

from cat_sim.data.bank import Bank
from cat_sim.errors import InputError
from cat_sim.models.gdm import FittedGDM
from tests.examples import bank_of, sit

HYBRID = {"first": {"use": "initiald", "k": 3}, "then": "d_rule"}


@pytest.mark.parametrize(
    "strategy",
    [
        {"then": "d_rule"},
        HYBRID,
        {"first": "random"},
        {"then": {"use": "d_rule", "prior": False}},
        {"then": {"use": "d_rule", "sharpness": 3}},
        {"first": {"use": "tempered", "k": 2}, "then": {"use": "multistage", "k": 3}},
        {"then": "a_rule", "stop": {"use": "standard_error", "error": 0.6, "max_length": 8}},
        {**HYBRID, "exposure": {"max": 0.6}, "content": {"concept1": {"min": 4, "max": 5}}},
    ],
)
def test_the_log_is_the_same_for_any_batch_and_order(strategy):
    strategy, bank = {"stop": {"length": 8}} | strategy, bank_of()
    together = sit(bank, 90, **strategy)
    shuffled = np.random.default_rng(0).permutation(90)
    for batch in np.split(shuffled, [1, 8]):
        apart = sit(bank, 90, order=batch, **strategy).answers()
        expected = together.answers().take(batch)
        assert apart.item.tolist() == expected.item.tolist()
        assert apart.correct.tolist() == expected.correct.tolist()


def test_two_strategies_get_the_same_answer_to_the_same_item():
    tables = []
    for sessions in (sit(bank_of(), then=rule) for rule in ("random", "d_rule")):
        tables.append(np.take_along_axis(sessions.correct, sessions.items.argsort(), axis=1))
    assert np.array_equal(*tables)


@pytest.mark.parametrize("then", ["d_rule", "random", {"use": "multistage", "k": 2}])
def test_five_identical_items_are_asked_once_and_exhaust_the_bank(then):
    bank = Bank.of(np.ones((5, 2)), np.zeros(5))
    sessions = sit(bank, 20, first=HYBRID["first"], then=then, stop={"length": 8})
    assert (np.sort(sessions.items) == np.arange(5)).all()
    assert set(sessions.outcome) == {"bank_exhausted"}


@pytest.mark.parametrize(
    "first", ["initiald", "random", "uncertainty", "tempered", "greedy_volume"]
)
@pytest.mark.parametrize("items, k", [(6, 0), (6, 1), (1, 1), (2, 1)])
def test_the_smallest_tests_work(first, items, k):
    bank = bank_of(items, 1)
    assert (sit(bank, 3, first={"use": first, "k": k}).length == k).all()
    going_on = sit(bank, 3, first={"use": first, "k": k}, then="d_rule", stop={"length": 2})
    assert (going_on.length == min(items, 2)).all()


@pytest.mark.parametrize("estimator", ["map", "eap", "ml", "warm"])
def test_perfect_and_hopeless_students_get_finite_estimates(estimator):
    bank, table = bank_of(30, 1), np.random.default_rng(0).integers(2, size=(100, 30))
    table[0], table[1] = 1, 0
    sessions = sit(bank, table, estimator, then="d_rule", stop={"length": 10})
    belief = FittedGDM(bank, estimator).belief(sessions.answers())
    assert np.isfinite([belief.mean, belief.error]).all()
    assert belief.mean[1] < -1 < 1 < belief.mean[0]


def test_random_starts_differ_under_one_seed():
    starts = sit(bank_of(200), 100, first={"use": "random", "k": 3}).items
    assert len({frozenset(start) for start in starts.tolist()}) == 100


class Broken:
    def __init__(self, give):
        self.scores = lambda view, draws: give(view)


class BrokenBundle:
    k = 2

    def __init__(self, items):
        self.choose = lambda view, k, draws: np.tile(items, (len(view), 1))


@pytest.mark.parametrize(
    "strategy, message",
    [
        ({"then": Broken(lambda view: view.chance() * np.nan)}, "Broken returned NaN"),
        (
            {"then": Broken(lambda view: view.chance()[0])},
            r"Broken returned float64 of shape \(40,",
        ),
        ({"first": BrokenBundle([1, 1])}, "BrokenBundle chose an item twice"),
        ({"first": BrokenBundle([1, 40])}, "BrokenBundle chose an item outside the bank"),
    ],
)
def test_a_broken_rule_is_named(strategy, message):
    with pytest.raises(InputError, match=message):
        sit(bank_of(), **strategy)
