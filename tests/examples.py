"""Small banks, students and scenarios that many tests start from."""

import numpy as np

from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank, numbered
from cat_sim.data.dataset import Dataset
from cat_sim.data.populations import ReplayedStudents, SyntheticStudents
from cat_sim.data.synthetic import synthetic_bank
from cat_sim.draws import Draws
from cat_sim.engine import Strategy, prepare_release, run_sessions
from cat_sim.models.gdm import FittedGDM
from cat_sim.protocols import View


def bank_of(items=40, concepts=3, correlation=0.0, seed=1):
    return synthetic_bank(items, concepts, Draws(seed), correlation)


def everyone_answers(table):
    table = np.asarray(table, np.int8)
    return Answers.from_table(np.tile(np.arange(table.shape[1]), (len(table), 1)), table)


def dataset_of(bank: Bank, table):
    return Dataset(numbered(len(table)), bank.pool, everyone_answers(table))


def sit(bank, students=100, estimator="map", seed=0, order=None, **strategy):
    """The sessions of made-up students, or of those whose answers are the rows of a table."""
    if isinstance(students, int):
        population = SyntheticStudents(bank, students, Draws(seed))
    else:
        population = ReplayedStudents.of(dataset_of(bank, students))
    release = prepare_release(FittedGDM(bank, estimator), Strategy(**strategy))
    numbers = population.students if order is None else order
    return run_sessions(release, population.cohort(numbers), Draws(seed).of("selection", numbers))


def view_after(bank, items, correct, allowed=None):
    items, correct = np.array(items, np.int32), np.array(correct, np.int8)
    belief = FittedGDM(bank).belief(Answers.from_table(items, correct))
    return View(bank, belief, items, correct, items.shape[1], allowed, FittedGDM(bank))


def view_at_start(bank, students, allowed=None):
    return view_after(bank, np.empty((students, 0)), np.empty((students, 0)), allowed)


def draws_for(students, seed=0):
    return Draws(seed).of("test", np.arange(students))


def known_bank_scenario(**changes):
    return {
        "study": "cold_start",
        "seed": 1,
        "data": {"bank": {"items": 30, "concepts": 2}},
        "population": {"use": "synthetic", "students": 200},
        "k": [2, 6],
        "strategies": {"initiald": {"first": "initiald"}, "cat": {"then": "d_rule"}},
    } | changes


def fitted_scenario(**changes):
    data = {"synthetic": {"students": 150, "items": 12, "concepts": 2, "answers": 10}}
    return known_bank_scenario(data=data, population="replay") | changes


def figure(table, name, metric, k=None, column="mean"):
    at_k = table["k"].isna() if k is None else (table["k"] == k).fillna(False)
    return table.loc[(table["name"] == name) & (table["metric"] == metric) & at_k, column].item()
