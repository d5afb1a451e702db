"""A report opens with at most three sentences, which are never more hopeful than the run."""

from itertools import product
from pathlib import Path

import pytest

from cat_sim.cli.outcome import show_run
from cat_sim.config.loading import Document
from cat_sim.report import Report
from cat_sim.report.page import Caveat, Chart, Headline, Page
from cat_sim.runs import RunFolder
from cat_sim.studies.planning.plan import make_plan
from tests.report.awkward import assert_short
from tests.report.made_up import around, made_up, rivals, served

STORED_RUNS = sorted((Path(__file__).parents[1] / "stored").glob("*/runs/*"))

# Each piece of bad news: the rows that make it true, and the words that the answer must then have.
BROKEN = ("a", 8, "C1", "algebra", 3, 3, 2.9, 2, 3, 0.9, "constraint")
OVER_CAP = ("a", 8, "exposure", "", 0, 0.2, 0.1, 0, 0.5, 0, "cap")
NO_GAIN = ("a", 8, "log_loss", *around(0.001, 0.01))
VERDICTS = {
    None: (None, ""),
    "missed": (around(2.0, 0.1), r"No strategy meets|does not hold"),
    "undecided": (around(0.95, 0.2), r"is shown to meet|undecided"),
}


def answer_of(*arguments, **options):
    answer = Report(made_up(*arguments, **options)).page.answer
    assert_short(answer)
    return " ".join(answer)


def test_an_answer_takes_the_first_headlines_and_every_caveat_and_loses_nothing():
    one, two, three, four = (Headline(f"{word}.") for word in ("One", "Two", "Three", "Four"))
    figure = Chart("figure", "", "", print)
    chapters = {"A": [one, "More."], "B": [two, three, "Detail.", figure], "C": [four, ""]}
    page = Page("", "", chapters)
    assert page.answer == [one, two, three]
    assert page.body == {"": [figure, "Detail."], "A": ["More."], "C": [four]}
    page = Page("", "", chapters | {"D": [Caveat("this"), Caveat("that"), Caveat("this")]})
    assert page.answer == [one, two, "Warning: this; that."]
    assert page.body[""] == [figure, "Three. Detail."]


@pytest.mark.parametrize("verdict", VERDICTS)
def test_all_the_bad_news_of_a_cold_start_is_in_its_answer(tmp_path, verdict):
    value, words = VERDICTS[verdict]
    for number, (fails, useless, audit) in enumerate(product([0, 1], [0, 1], [0, 1])):
        cell = rivals({"a": 0.4, "b": 0.5}, 0.01) | {
            "gains": [NO_GAIN] * useless,
            "constraints": [BROKEN, OVER_CAP] * audit,
            "targets": [(name, "log_loss", "max", 1, *value, False) for name in "ab" if value],
        }
        text = answer_of(tmp_path / str(number), "cold_start", cell, *["it broke"] * fails)
        assert ("1 of 2 settings failed" in text) == fails
        assert ("no strategy clearly beats k = 0" in text.lower()) == useless
        assert ("break the constraint “algebra”" in text) == audit
        assert ("cap of “a” does not hold" in text) == audit
        assert any(one in text for one in words.split("|"))


@pytest.mark.parametrize("verdict", VERDICTS)
def test_all_the_bad_news_of_a_platform_is_in_its_answer(tmp_path, verdict):
    value, words = VERDICTS[verdict]
    targets = [("latency_p95", "max", 1, *value, False)] if value else []
    for number, (fails, overload, cells) in enumerate(product([0, 1], [0, 0.5], [1, 2])):
        cell = served(targets, overload=overload, completion_rate=1, latency_p95=1)
        cell["constraints"] = [("test", None, *OVER_CAP[2:])]
        text = answer_of(tmp_path / str(number), "platform", *[cell] * cells, *["broke"] * fails)
        assert ("settings failed" in text) == fails
        assert ("is overloaded" in text) == bool(overload)
        assert "cap of “test” does not hold" in text
        assert any(one in text for one in words.split("|"))


def test_a_platform_that_meets_its_targets_still_tells_of_its_overload(tmp_path):
    target = ("latency_p95", "max", 1.0, *around(0.5, 0.1), True)
    text = answer_of(tmp_path, "platform", served([target], latency_p95=0.5, overload=1))
    assert text.startswith("The platform holds") and text.endswith("the platform is overloaded.")


@pytest.mark.parametrize(
    ("load", "warning"),
    [
        (0.8, ""),
        (0.9, "97.5% busy in the worst window, with room for only about 11% more students)."),
        (1.0, "97.5% busy in the worst window, with no room for more students)."),
    ],
)
def test_a_platform_that_holds_with_little_room_says_so(tmp_path, load, warning):
    fine = {"overload": 0, "completion_rate": 1, "worst_utilization": 0.975}
    cells = [served(peak_load=one, **fine) for one in (0.3, load)]
    text = answer_of(tmp_path, "platform", *cells, key="arrivals.rate", values=(1, 3))
    assert text.startswith("The platform holds in both cases")
    opening = "Warning: the workers are near saturation with arrival rate = 3/s ("
    assert text.partition(opening)[2] == warning


def test_the_one_setting_that_fails_is_named_once(tmp_path):
    cells = [served(overload=o, completion_rate=1, latency_p95=1 + 9 * o) for o in (0, 0, 1)]
    assert answer_of(tmp_path, "platform", *cells, key="arrivals.rate", values=(1, 2, 3)) == (
        "The platform holds with arrival rate = 1/s or 2/s, but not with arrival rate = 3/s, where "
        "it is overloaded. In the one case that fails, 95% of requests end within 10 s."
    )


def test_a_sweep_of_two_keys_names_the_one_that_matters(tmp_path):
    swept = [{"seed": seed, "p_n": p_n} for seed in (1, 2) for p_n in (0.2, 0.8)]
    means = (cell["p_n"] + cell["seed"] / 100 for cell in swept)
    cells = [{"summary": [("a", None, "log_loss", *around(mean, 0.01))]} for mean in means]
    assert answer_of(tmp_path, "diagnosis", *cells, swept=swept).startswith(
        "The log-loss runs from 0.210 to 0.820 over the 4 settings, and depends most on share of "
        "new students. The log-loss is lowest with seed = 1 and share of new students = 0.2, and"
    )


def test_tests_of_unequal_length_have_their_lengths_in_the_warning(tmp_path):
    cell = rivals({"a": 0.4, "b": 0.5}, 0.01, k=None)
    cell["summary"] += [
        (name, None, "test_length", *around(n)) for name, n in (("a", 20), ("b", 9))
    ]
    assert answer_of(tmp_path, "cold_start", cell).endswith(
        "not like for like (the mean number of items is 9 for “b” and 20 for “a”)."
    )


def test_a_plan_with_too_few_students_does_not_say_that_no_design_would_do(tmp_path):
    scenario = {
        "study": "cold_start",
        "data": {"bank": {"items": 30}},
        "population": {"use": "synthetic", "students": 40},
        "strategies": {"random": {"then": "random", "stop": {"length": 3}}},
        "metrics": ["rmse"],
        "targets": {"max_exposure": {"max": 0.3}},
        "plan": {"parameter": "strategies.*.stop.length", "between": [3, 4]},
    }
    none, nearest, *_ = Report(make_plan(Document.open(scenario, None), tmp_path).run).page.answer
    assert none == "No value of test length from 3 to 4 is shown to meet the targets."
    assert nearest.endswith("the sample is too small to judge the peak item exposure.")


@pytest.mark.parametrize("folder", STORED_RUNS, ids=lambda path: f"{path.parts[-3]}-{path.name}")
def test_the_terminal_gives_the_short_answer_and_no_more(folder, capsys, no_report):
    page = Report(RunFolder.open(folder)).page
    assert_short(page.answer)
    assert isinstance(page.body[""][0], Chart)
    show_run(RunFolder.open(folder))
    printed = capsys.readouterr().out
    assert f"\n{' '.join(page.answer)}\n\nTables:" in printed


def test_a_margin_in_the_terminal_has_the_decimals_of_its_mean(tmp_path, capsys, no_report):
    margins = {"a": 0.009996, "b": 0.018, "c": 0.0031}
    rows = [(name, None, "log_loss", *around(0.5, margin)) for name, margin in margins.items()]
    show_run(made_up(tmp_path, "diagnosis", {"summary": rows}))
    assert [word for word in capsys.readouterr().out.split() if word[0] == "±"] == [
        *("±0.010", "±0.018", "±0.003")
    ]
