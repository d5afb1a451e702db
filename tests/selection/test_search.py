"""The compiled search picks what NumPy picks from each rule's table of scores."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from cat_sim.data.availability import Availability
from cat_sim.data.bank import Bank
from cat_sim.engine.picking import best_items
from cat_sim.selection import (
    AmongBest,
    ARule,
    DRule,
    KullbackLeibler,
    RandomRule,
    TRule,
    UncertaintyRule,
)
from cat_sim.selection.bin_search import make_bins
from tests.examples import bank_of, draws_for, view_after

STUDENTS, ITEMS = 77, 300
RULES = [
    DRule(),
    DRule(sharpness=0),
    DRule(sharpness=4),
    ARule(),
    TRule(),
    KullbackLeibler(),
    UncertaintyRule(),
    RandomRule(),
    AmongBest(n=5),
    AmongBest(n=400, rule=ARule()),
]


def bank_for(kind, concepts):
    bank, generator = bank_of(ITEMS, concepts, 0.4), np.random.default_rng(0)
    if kind == "guessing":
        return replace(bank, lower=bank.lower + 0.25, upper=bank.upper - 0.05)
    if kind == "signed":
        return replace(bank, slopes=bank.slopes * generator.choice([-1, 1], bank.slopes.shape))
    if kind == "twins":
        return bank.take(np.arange(ITEMS) // 3)
    if kind == "mixed":
        steps = -np.sort(generator.normal(0, 2, (ITEMS, 4)), axis=1)
        steps[np.arange(4) > generator.integers(4, size=(ITEMS, 1))] = np.nan
        models = generator.choice(["graded", "gpcm"], ITEMS)
        return Bank.of(bank.slopes * 2, steps, item_models=models, mean=1, sd=2)
    return bank


@pytest.mark.parametrize("concepts", [1, 8, 40])
@pytest.mark.parametrize("kind", ["plain", "guessing", "signed", "twins", "mixed"])
def test_the_search_agrees_with_the_scores(kind, concepts):
    bank, generator = bank_for(kind, concepts), np.random.default_rng(1)
    items = generator.random((STUDENTS, ITEMS)).argsort(axis=1)[:, :12]
    view = view_after(bank, items, generator.random(items.shape) < 0.6)
    view.belief.mean[::9] *= 12
    availability = Availability(
        generator.random((STUDENTS, ITEMS)) < np.linspace(0, 2, STUDENTS)[:, None],
        np.arange(STUDENTS),
        generator.uniform(0.5, 1.5, ITEMS),
        np.arange(ITEMS),
        draws_for(STUDENTS, 1).keys,
        np.arange(ITEMS) % 3,
        generator.random((STUDENTS, 3)) < 0.7,
    )
    for rule in RULES:
        fused, plain = (
            best_items(one, view, availability, draws_for(STUDENTS))[0].tolist()
            for one in (rule, SimpleNamespace(scores=rule.scores))
        )
        assert fused == plain, rule


def test_the_d_rule_maximises_the_determinant():
    bank = bank_for("plain", 3)
    view = view_after(bank, [[0, 1], [2, 3]], [[1, 0], [1, 1]])
    outer = np.einsum("bj,jd,je->bjde", view.information(), bank.slopes, bank.slopes)
    volumes = np.linalg.det(np.linalg.inv(view.belief.covariance)[:, None] + outer)
    picks = best_items(DRule(), view, Availability(), draws_for(2))[0]
    assert picks.tolist() == np.where(view.available, volumes, 0).argmax(axis=1).tolist()


@pytest.mark.parametrize("kind", ["plain", "guessing", "mixed"])
def test_no_item_passes_its_upper_bound_in_a_bin(kind):
    bank = bank_for(kind, 1)
    table, places = make_bins(bank), np.random.default_rng(0).uniform(0, 256, 3000)
    information = (
        bank.information((table.lowest + places * table.width)[:, None]) * bank.slopes.T**2
    )
    for row in (places.astype(int), np.full(3000, -1)):
        assert (
            np.take_along_axis(information, table.items[row], 1) <= table.upper_bounds[row]
        ).all()


def test_a_subclass_with_scores_of_its_own_is_not_searched():
    class Least(DRule):
        def scores(self, view, draws):
            return -super().scores(view, draws)

    class Inherited(Least):
        pass

    view = view_after(bank_of(), [[0]], [[1]])
    least = np.where(view.available, DRule().scores(view, None), np.inf).argmin()
    for rule in (Least(), Inherited()):
        assert best_items(rule, view, Availability(), draws_for(1))[0].tolist() == [least]
