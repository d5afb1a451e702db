"""The labels of swept values that are Python objects."""

import numpy as np
import pandas as pd
import pytest

import cat_sim
from cat_sim.config.loading import Document
from cat_sim.selection import AmongBest, DRule
from cat_sim.studies.identity import identify
from tests.examples import known_bank_scenario

RULE = "strategies.cat.then"


class Weighted:
    def __init__(self, power=1, weights=None):
        self.power, self.weights = power, weights

    def scores(self, view, draws):
        return np.tile(view.bank.slopes.sum(axis=1) ** self.power, (len(view), 1))


def sweeping(key, values, **changes):
    strategies = {"cat": {"then": "d_rule"}}
    return known_bank_scenario(strategies=strategies, sweep={key: values}, **changes)


def labels(key, values, **changes):
    document = Document.open(sweeping(key, values, **changes))
    return [cell[key] for cell in identify(document, document.cells()).cells]


@pytest.mark.parametrize(
    ("key", "values", "expected"),
    [
        (RULE, [DRule(), AmongBest(n=3), "kl"], ["DRule()", "AmongBest(n=3)", "kl"]),
        (RULE, [Weighted(), Weighted(-1)], ["Weighted()", "Weighted(power=-1)"]),
        (
            RULE,
            [Weighted(2, np.zeros(99)), DRule(), Weighted(2, np.ones(99))],
            ["Weighted(power=2) #1", "DRule()", "Weighted(power=2) #3"],
        ),
        (
            "strategies.cat",
            [{"then": Weighted(2)}, {"then": "kl"}],
            ["{then: Weighted(power=2)}", "{then: kl}"],
        ),
        ("seed", [1, 2], [1, 2]),
    ],
)
def test_a_label_is_the_call_that_makes_the_object(key, values, expected):
    assert labels(key, values) == expected


def test_tables_of_answers_are_numbered():
    tables = [pd.DataFrame({"q1": [0, 1], "q2": [one, 0]}) for one in (0, 1)]
    assert labels("data.responses", tables, data={}) == ["DataFrame() #1", "DataFrame() #2"]


def test_swept_objects_are_told_apart_in_the_tables_and_the_stored_scenario_runs_them_again():
    result = cat_sim.run(sweeping(RULE, [DRule(), Weighted(-1)], metrics="rmse"))
    assert result.summary[RULE].unique().tolist() == ["DRule()", "Weighted(power=-1)"]
    assert "Weighted(power=-1)" in result.report.read_text("utf-8")
    assert (
        cat_sim.run(result.folder / "scenario.yaml").summary["mean"].equals(result.summary["mean"])
    )
