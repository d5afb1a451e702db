"""Plain labels for swept keys, numbers as they are written, and the methods."""

import pytest

from cat_sim import plugins
from cat_sim.data.options import Options
from cat_sim.report.labels import Key
from cat_sim.report.methods import methods
from cat_sim.report.results import Results
from cat_sim.report.wording import Quantity
from cat_sim.selection import RandomRule
from tests.report.awkward import COLD_START, run_into
from tests.report.made_up import made_up, served

SCENARIO = {
    "study": "platform",
    "strategies": {"a.b": {"then": {"use": "among_best"}}, "a": {}},
    "platform": {"pools": {"app": {}, "db": {}}},
}


def key(dotted, *values):
    return Key.of(dotted, SCENARIO, values)


@pytest.mark.parametrize(
    ("dotted", "values", "expected"),
    [
        ("arrivals.rate", [3], "arrival rate = 3/s"),
        ("arrivals.rate", ["30/min", "500/h"], "arrival rate = 30/min or 500/h"),
        ("p_n", [0.2, 0.8], "share of new students = 0.2 or 0.8"),
        ("platform.workers", [1, 2], "workers = 1 or 2"),
        ("platform.pools.db.workers", [2], "db workers = 2"),
        ("platform.timeout", [0.25], "timeout = 250 ms"),
        ("platform.outages.0.duration", ["2min"], "outage = 2 min"),
        ("platform.queue", ["null", 40], "queue limit = none or 40"),
        ("strategies.a.b.exposure.max", [0.2], "a.b exposure cap = 0.2"),
        ("strategies.a.b.then.n", [5], "a.b n = 5"),
        ("strategies.*.stop.length", [5], "test length = 5"),
        ("data.dataset", ["ecpe"], "dataset = ecpe"),
        ("data.synthetic.answers", [60], "synthetic answers = 60"),
        ("data.responses", ["/a/x.csv", "/b/y.csv"], "responses = x.csv or y.csv"),
        ("data.responses", ["/a/x.csv", "/b/x.csv"], "responses = /a/x.csv or /b/x.csv"),
        ("population.behaviors", ["[]", "[{use: a, n: 1}, {use: b}]"], "behaviour = none or a + b"),
        ("k", ["[1, 2]", "[3]"], "k = [1, 2] or [3]"),
    ],
)
def test_a_swept_value_gets_a_plain_label(dotted, values, expected):
    assert key(dotted, *values).phrase(*values) == expected


def test_an_axis_has_numbers_only_where_the_values_share_a_unit():
    rates = key("arrivals.rate", "30/min", "90/min")
    assert (rates.axis, rates.position("90/min")) == ("Arrival rate (per min)", 90)
    assert not key("platform.timeout", 5, "1min").is_numeric
    assert not key("platform.queue", 5, "null").is_numeric


def test_swept_components_keep_what_tells_them_apart():
    texts = ["{use: a, n: 9}", "{use: a, n: 9, x: [1, 2], y: 1, z: 1}"]
    texts.append("{use: a, n: 9, x: [1, 2], y: 2, z: 2}")
    briefs = [*map(key("model", *texts).text, texts)]
    assert briefs == ["a", "a (x [1, 2], y 1, …)", "a (x [1, 2], y 2, …)"]


def test_two_keys_never_share_a_label(tmp_path):
    run = made_up(tmp_path, "platform", served(overload=0))
    first, second = (f"platform.outages.{n}.duration" for n in (0, 1))
    run.manifest.cells = [{first: 1, second: 2}, {first: 3, second: 4}]
    run.manifest.files.pop("summary.csv")
    assert Results(run).label(0) == f"{first} = 1 s, {second} = 2 s"


def test_a_number_that_rounds_up_keeps_its_number_of_digits():
    assert [Quantity("RMSE").text(x) for x in (0.009996, 0.0094, 0.018)] == [
        *("0.010", "0.0094", "0.018")
    ]


class Novel(Options):
    """A rule that the report has never heard of.

    Details that the methods leave out.
    """

    zeal: int = 1
    scores = RandomRule.scores


def test_the_methods_list_the_settings_and_describe_each_component(tmp_path, monkeypatch):
    monkeypatch.setitem(plugins._BUILT_INS["rule"], "novel", Novel)
    strategy = {"then": {"use": "novel", "zeal": 3}, "exposure": {"max": 0.9}}
    changes = {"strategies": {"a": strategy}, "metrics": ["rmse"], "sweep": {"seed": [4, 5]}}
    *_, settings, components = methods(Results(run_into(tmp_path, COLD_START | changes)))
    settings, components = ({a.text: b.text for a, b in t.rows} for t in (settings, components))
    assert settings["seed"] == "4 or 5 (swept)"
    assert settings["strategies.a.then"] == "novel (zeal = 3)"
    assert settings["strategies.a.exposure"].startswith("max = 0.9")
    assert components["novel"] == "A rule that the report has never heard of."
    assert {"gdm", "synthetic"} <= set(components)


HELD_OUT = "a share of 0.2 of each student's items, held out"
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
    scoring = methods(Results(run_into(tmp_path, scenario | changes)))[1]
    assert [text for text in (HELD_OUT, SECOND_TRY) if text in scoring] == told
