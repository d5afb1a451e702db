"""Shadow tests against the R package TestDesign, and panels against mstR."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest

from benchmarks.example_pools import FOLDER, POOLS, Checker, bank_of, file
from cat_sim.api.running import administer
from cat_sim.assembly.blueprint import Blueprint
from cat_sim.assembly.constraints import read_constraints
from cat_sim.assembly.requirements import Variables
from cat_sim.assembly.shadow import ShadowTests
from cat_sim.data.populations import ReplayedStudents
from cat_sim.data.readers import read_bank
from cat_sim.draws import Draws
from cat_sim.engine import Strategy, prepare_release
from cat_sim.models.gdm import FittedGDM
from cat_sim.tracking import Belief
from tests.examples import dataset_of, sit
from tests.oracles import responses

pytestmark = pytest.mark.usefixtures("shared")
GRID = np.linspace(-4, 4, 81)
DRAWS = Draws().of("selection", np.arange(1))


@dataclass(frozen=True, eq=False)
class OnGrid(Belief):
    weights: np.ndarray

    @classmethod
    def of(cls, weights):
        weights = weights / weights.sum(axis=1, keepdims=True)
        variances = weights @ GRID**2 - (weights @ GRID) ** 2
        return cls(weights @ GRID[:, None], variances[:, None, None], weights)

    def take(self, rows):
        return self.of(self.weights[rows])


class EapUpToFour(FittedGDM):
    """TestDesign's EAP. Its grid cuts off the tail, which tips near ties for able students."""

    def prior(self, students, covariates=None):
        return OnGrid.of(np.tile(np.exp(-(GRID**2) / 2), (students, 1)))

    def update(self, posterior, answers):
        weights, entries = posterior.weights.copy(), np.arange(len(answers.item))
        probabilities = self.bank.take(answers.item).probabilities(GRID[:, None])
        np.multiply.at(weights, answers.student, probabilities[:, entries, answers.correct].T)
        return OnGrid.of(weights)


@cache
def prepared(pool):
    bank, constraints = bank_of(pool), read_constraints(file("constraints", pool))
    return bank, ShadowTests(Blueprint.of(Variables(bank.pool), constraints))


def information(bank, abilities):
    return bank.information(np.array(abilities, float)[:, None]) * bank.slopes[:, 0] ** 2


@pytest.mark.parametrize("pool", POOLS)
def test_conditions_and_static_optima_match_testdesign(pool):
    bank, tests = prepared(pool)
    counts = pd.read_csv(FOLDER / "constraint_counts.csv").query("pool == @pool").dropna()
    matches = {one.name: one.weights.nnz for one in tests.blueprint.requirements}
    assert [matches[name] for name in counts["constraint"]] == counts["matches"].tolist()
    for static in pd.read_csv(FOLDER / "static.csv").query("pool == @pool").itertuples():
        scores = information(bank, static.theta.split()).sum(axis=0)
        chosen = tests.assemble(scores, np.zeros(0, int), None, DRAWS).solution.chosen[: len(bank)]
        assert set(bank.items[chosen]) == set(static.items.split())
        assert scores[chosen].sum() == pytest.approx(static.objective, abs=1e-8)


@pytest.mark.parametrize("pool", POOLS)
def test_every_shadow_test_and_objective_matches_testdesign(pool):
    bank, tests = prepared(pool)
    for _, steps in pd.read_csv(FOLDER / f"{pool}_sequences.csv").groupby("person"):
        asked, shadow = steps["item"].to_numpy() - 1, None
        for step, scores in enumerate(information(bank, [0, *steps["theta"][:-1]])):
            shadow = tests.assemble(scores, asked[:step], shadow, DRAWS)
            chosen, theirs = np.flatnonzero(shadow.solution.chosen[: len(bank)]), steps.iloc[step]
            assert (chosen + 1).tolist() == list(map(int, theirs["shadow_test"].split()))
            assert scores[chosen].sum() == pytest.approx(theirs["objective"], abs=1e-7)


@pytest.mark.parametrize("pool", POOLS)
def test_the_engine_asks_the_items_that_testdesign_asks(pool):
    bank, _ = prepared(pool)
    scores = pd.read_csv(FOLDER / f"{pool}_responses.csv")[bank.items].to_numpy()
    steps = pd.read_csv(FOLDER / f"{pool}_sequences.csv")
    strategy = Strategy(then="max_info", constraints=file("constraints", pool))
    tracker, students = EapUpToFour(bank), ReplayedStudents.of(dataset_of(bank, scores))
    sessions = administer(prepare_release(tracker, strategy), students)
    assert (sessions.items + 1).tolist() == steps["item"].to_numpy().reshape(8, 30).tolist()
    estimates = tracker.posterior(sessions.answers()).mean[:, 0]
    assert estimates == pytest.approx(steps.query("step == 30")["theta"].to_numpy(), abs=1e-8)


@pytest.mark.parametrize(
    "start",
    [{}, {"exposure": {"max": 0.4}}, {"first": {"use": "initiald", "k": 4}}],
    ids=["free", "capped", "after InitialD"],
)
@pytest.mark.parametrize("pool", POOLS)
def test_an_independent_checker_finds_no_broken_constraint(pool, start, monkeypatch):
    monkeypatch.setattr("cat_sim.engine.design._SHADOW_PILOT_STUDENTS", 1)
    (bank, tests), checker = prepared(pool), Checker(pool)
    items = sit(bank, 8, then="max_info", constraints=file("constraints", pool), **start).items
    assert [checker.broken(list(bank.items[test])) for test in items] == [[]] * 8
    # With an item swapped, the checker and the blueprint's own audit find the same faults.
    items[:, 7] = np.setdiff1d(np.arange(len(bank)), items)[:8]
    checks = list(tests.blueprint.audit(items))
    names = np.array([check.label.partition(",")[0] for check in checks])
    kept = np.column_stack([check.kept for check in checks])
    for test, row in zip(items, kept, strict=True):
        assert set(checker.broken(list(bank.items[test]))) & set(names) == set(names[~row])
    assert not kept.all()


@pytest.mark.parametrize(
    ("run", "route", "estimator"),
    [
        ("MFI_BM", "information", "map"),
        ("MFI_EAP", "information", "eap"),
        ("theta_cut", "ability", "eap"),
        ("score_cut", "score", "eap"),
    ],
)
def test_paths_and_estimates_match_mstr(shared, run, route, estimator):
    folder, bank = shared / "oracles/designs/mst", read_bank(shared / "oracles/unicat/bank.csv")
    panel = {"modules": folder / "modules.csv", "routing": folder / "routing.csv", "route": route}
    sessions = sit(bank, responses(shared, "unicat"), estimator, panel=panel)
    theirs = pd.read_csv(folder / "results.csv").query("run == @run")
    modules = pd.read_csv(folder / "modules.csv")["item"].to_numpy().reshape(6, 8)
    paths = modules[theirs.filter(like="module").to_numpy() - 1].reshape(25, 24)
    assert (sessions.items + 1).tolist() == paths.tolist()
    assert (sessions.opens == (np.arange(24) % 8 == 0)).all()
    posterior = FittedGDM(bank, estimator).posterior(sessions.answers())
    assert posterior.mean[:, 0] == pytest.approx(theirs["theta"].to_numpy(), abs=1e-4)
    assert posterior.error[:, 0] == pytest.approx(theirs["se"].to_numpy(), abs=1e-4)
