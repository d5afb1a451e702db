import numpy as np
import pytest

from cat_sim import ConformanceError, check_component
from cat_sim.plugins import built_ins

NEEDED = {
    "fixed": {"items": ["1", "2", "5"]},
    "among_best": {"n": 3},
    "randomesque": {"n": 3},
    "multistage": {"k": 3},
    "length": {"length": 5},
    "sprt": {"cut": 0},
    "standard_error": {"error": 0.8},
}
VARIANTS = [
    ("rule", "d_rule", {"prior": False}),
    ("rule", "d_rule", {"sharpness": 2}),
    ("rule", "multistage", {"k": 2, "sharpness": 16}),
    ("first", "initiald", {"best_of": 3, "kernel": "rbf"}),
]
BUILT_INS = [
    (kind, name, NEEDED.get(name, {}))
    for kind in ("first", "rule", "stop")
    for name in built_ins()[kind]
]


@pytest.mark.parametrize("kind, name, options", BUILT_INS + VARIANTS)
def test_every_built_in_conforms(kind, name, options):
    assert check_component(built_ins()[kind][name](**options)) is None


class OwnDice:
    def scores(self, view, draws):
        return np.random.default_rng().random(view.available.shape)


class Neighbourly:
    def scores(self, view, draws):
        return view.chance() - view.chance().mean(axis=0)


class Scribbler:
    def scores(self, view, draws):
        view.belief.mean[:] += 1
        return view.chance()


class Pretender:
    deterministic = True

    def scores(self, view, draws):
        return draws.uniform(len(view.bank))


class TwoMinds:
    def scores(self, view, draws):
        return view.chance()

    def search(self, view, availability, draws, ties):
        return view.chance().argmin(axis=1), False


class Careless:
    def choose(self, view, k, draws):
        return np.tile(np.arange(k), (len(view), 1))


class Counting:
    def done(self, view):
        return view.correct.sum(axis=1)


@pytest.mark.parametrize(
    "component, message",
    [
        (OwnDice(), "two results for one input"),
        (Neighbourly(), "who else is in the batch"),
        (Scribbler(), "changed the view"),
        (Pretender(), "says that it is `deterministic`"),
        (TwoMinds(), "another item than its highest score"),
        (Careless(), "an item that cannot be asked"),
        (Counting(), "one bool a student"),
        (Careless, "Pass an instance"),
    ],
)
def test_each_broken_promise_is_named(component, message):
    with pytest.raises(ConformanceError, match=message):
        check_component(component)
