"""Swept keys and components in words."""

from functools import cache

import pytest

from cat_sim import plugins
from cat_sim.data.options import Options
from cat_sim.report import schema
from cat_sim.report.keys import Key
from cat_sim.report.methods import methods
from cat_sim.report.results import Results
from cat_sim.selection import RandomRule
from tests.report.awkward import COLD_START, run_into

SCENARIO = {
    "study": "platform",
    "strategies": {"a.b": {"then": {"use": "among_best"}}, "c": {}},
    "arrivals": {"use": "poisson"},
    "platform": {"outages": [{}]},
}


def key(dotted, *values):
    return Key.of(dotted, SCENARIO, values)


@pytest.mark.parametrize(
    ("dotted", "values", "expected"),
    [
        ("arrivals.rate", [3], "3 students a second"),
        ("arrivals.rate", [1], "1 student a second"),
        ("arrivals.rate", ["30/min", "500/h"], "30 students a minute or 500 students an hour"),
        ("p_n", [0.2, 0.8], "20% or 80% of students new"),
        ("platform.workers", [1, 2], "1 or 2 workers"),
        ("platform.timeout", [0.25], "a timeout of 250 ms"),
        ("platform.outages.0.duration", ["2min"], "an outage of 2 min"),
        ("platform.queue", ["null", 40], "no queue limit or a queue limit of 40"),
        ("strategies.a.b.exposure.max", [0.2], "an exposure cap of 20% for “a.b”"),
        ("strategies.a.b.then.n", [5], "n = 5 for “a.b”"),
        ("data.dataset", ["ecpe"], "dataset ecpe"),
        ("some_new.time_limit", [7], "a some new time limit of 7"),
    ],
)
def test_a_swept_value_reads_as_a_phrase(dotted, values, expected):
    assert key(dotted, *values).phrase(*values) == expected


def test_an_axis_has_numbers_only_where_the_values_share_a_unit():
    rates = key("arrivals.rate", "30/min", "90/min")
    assert (rates.axis, rates.number("90/min")) == ("Arrival rate (students a minute)", 90)
    assert key("platform.timeout", 5, "1min").number(5) is None


def test_swept_components_keep_what_tells_them_apart():
    texts = ["{use: a, n: 9}", "{use: a, n: 9, x: [1, 2], y: 1, z: 1}"]
    texts.append("{use: a, n: 9, x: [1, 2], y: 2, z: 2}")
    briefs = [*map(key("model", *texts).text, texts)]
    assert briefs == ["a", "a (x [1, 2], y 1, …)", "a (x [1, 2], y 2, …)"]


class Novel(Options):
    """A rule that the report has never heard of.

    Details that the methods leave out.
    """

    zeal: int = 1
    patience: int = 1
    scores = RandomRule.scores


def test_the_methods_describe_a_new_component_by_its_docstring(tmp_path, monkeypatch):
    monkeypatch.setitem(plugins._BUILT_INS["rule"], "novel", Novel)
    monkeypatch.setattr(schema, "_definitions", cache(schema._definitions.__wrapped__))
    strategy = {"then": {"use": "novel", "zeal": 3}, "exposure": {"max": 0.9}}
    run = run_into(tmp_path, COLD_START | {"strategies": {"a": strategy}, "metrics": ["rmse"]})
    paragraphs, terms = methods(Results(run))
    assert "“a”, items by novel (zeal = 3), with exposure = (max = 0.9)." in paragraphs[1]
    assert terms["novel"] == "A rule that the report has never heard of."
    assert {"gdm", "exposure"} <= set(terms)


HELD_OUT = "a share of 0.2 of each tested student's items, held out"
SECOND_TRY = "new answers to the same pool, so no item was held out"


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({}, [HELD_OUT]),
        ({"population": {"use": "synthetic", "students": 20}}, [SECOND_TRY]),
        ({"population": {"use": "synthetic", "students": 20}, "held_out": 0.2}, [HELD_OUT]),
        ({"sweep": {"population": ["replay", "synthetic"]}}, [HELD_OUT, SECOND_TRY]),
    ],
)
def test_the_methods_say_which_answers_were_scored(tmp_path, changes, told):
    scenario = {
        "study": "cold_start",
        "data": {"synthetic": {"students": 40, "items": 10, "answers": 10}},
        "k": [2],
        "strategies": {"a": {"then": "random"}},
    }
    scoring = methods(Results(run_into(tmp_path, scenario | changes))).paragraphs[-1]
    assert [text for text in (HELD_OUT, SECOND_TRY) if text in scoring] == told
