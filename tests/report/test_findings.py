import json
import math

import pytest

from cat_sim.errors import InputError
from cat_sim.report import Report, findings
from cat_sim.runs import RunFolder
from tests.report.made_up import around, made_up, rivals, served


def told(*arguments, **options):
    return " ".join(findings(made_up(*arguments, **options)))


def test_a_lead_is_judged_on_the_paired_difference_not_on_overlapping_intervals(tmp_path):
    text = told(tmp_path, "cold_start", rivals({"a": 0.5, "b": 0.4, "c": 0.7}, margin=0.01))
    assert "After 8 items, “b” leads with the lowest log-loss, 0.400" in text
    assert "The lead is 0.100 (95% interval 0.090 to 0.110) over “a”" in text
    assert "0.300 (95% interval 0.290 to 0.310) over the last, “c”" in text
    assert "noise" not in text


def test_higher_is_better_for_accuracy(tmp_path):
    cell = rivals({"a": 0.8, "b": 0.7}, margin=0.02, k=None, metric="accuracy")
    text = told(tmp_path, "diagnosis", cell)
    assert "“a” leads with the highest accuracy, 80.0%" in text
    assert "10 points (95% interval 8.0 to 12 points) over “b”" in text


def test_a_difference_within_noise_is_no_lead(tmp_path):
    text = told(tmp_path, "cold_start", rivals({"a": 0.41, "b": 0.4, "c": 0.7}, margin=0.05))
    assert "over “a” is within noise" in text
    assert "“c” is clearly behind" in text
    assert "leads" not in text


def test_a_difference_without_an_interval_is_no_lead(tmp_path):
    text = told(tmp_path, "cold_start", rivals({"a": 0.9, "b": 0.4}, margin=math.nan))
    assert "has no interval" in text
    assert "leads" not in text


def test_equal_strategies_tie(tmp_path):
    assert "“a” and “b” tie" in told(tmp_path, "cold_start", rivals({"a": 0.4, "b": 0.4}, 0))


def test_a_leader_that_changes_with_the_length_is_reported(tmp_path):
    means = {2: {"a": 0.5, "b": 0.6}, 4: {"a": 0.45, "b": 0.451}, 8: {"a": 0.4, "b": 0.3}}
    parts = [rivals(pair, 0.01, k) for k, pair in means.items()]
    cell = {name: [row for part in parts for row in part[name]] for name in parts[0]}
    text = told(tmp_path, "cold_start", cell)
    assert "“a” is clearly ahead at k = 2 and “b” at k = 8" in text
    assert "At k = 4 there is no clear leader" in text
    assert "“b” at k = 8" in Report(RunFolder.open(tmp_path)).answer


@pytest.mark.parametrize("values", [(0.1 + 0.2, 1 / 3, 1, 2), ("007", "7", "=1+1", "null")])
def test_each_row_stays_with_its_cell_of_the_sweep(tmp_path, values):
    cells = [rivals({"a": mean, "b": 0.5}, 0.01) for mean in (0.3, 0.7, 0.4, 0.45)]
    text = told(tmp_path, "cold_start", *cells, key="x", values=values)
    assert f"“b” has the lowest log-loss with x = {str(values[1])[:15]}, and leads clearly" in text
    assert "by 0.050 to 0.200" in text


def test_failed_cells_come_first(tmp_path):
    run = made_up(tmp_path, "cold_start", "it broke", rivals({"a": 0.5, "b": 0.4}, 0.01))
    first, second, _ = findings(run)
    assert "1 of 2 settings failed" in first
    assert second.startswith("With share of new students = 0.4,")


@pytest.mark.parametrize(
    ("metrics", "expected"),
    [
        ({"overload": 0, "completion_rate": 1}, "The platform holds: it is never overloaded"),
        ({"overload": 1, "completion_rate": 1}, "does not hold: it is overloaded"),
        ({"overload": 0.2, "completion_rate": 1}, "overloaded in 20.0% of replications"),
        ({"overload": 0, "completion_rate": 0.9}, "never overloaded, but only 90.0% of students"),
        ({"overload": 0, "completion_rate": 0.99996}, "99.996% of students"),
        ({"completion_rate": 1}, "too few metrics to say whether the platform holds"),
    ],
)
def test_a_platform_without_targets(tmp_path, metrics, expected):
    assert expected in told(tmp_path, "platform", served(**metrics))


def test_a_target_that_its_interval_crosses_is_undecided(tmp_path):
    target = ("latency_p95", "max", 1.0, *around(0.9, 0.2), False)
    text = told(tmp_path, "platform", served([target], latency_p95=0.9, overload=0))
    assert text.startswith("It is undecided whether the platform holds")
    assert "900 ms (95% interval 700 ms to 1.1 s), against a target of at most 1 s, which" in text


def test_a_sweep_says_where_the_platform_holds(tmp_path):
    cells = [served(overload=o, completion_rate=c) for o, c in ((1, 0.5), (1, 0.9), (0, 1))]
    text = told(tmp_path, "platform", *cells, key="platform.workers", values=(1, 2, 4))
    assert "holds with workers = 4, but not with workers = 1 or 2, where it is overloaded." in text
    assert "greatest with workers = 1," in text


@pytest.mark.parametrize(
    "content", ['{"format_version": 1, "pa', json.dumps({"format_version": 2}), "[]"]
)
def test_an_unreadable_plan_is_bad_input(tmp_path, content):
    run = made_up(tmp_path, "platform", served(overload=0))
    with run.outputs().updating() as update:
        update.draft("plan.json").write_text(content)
    with pytest.raises(InputError, match=r"plan\.json"):
        findings(run)


def test_a_lone_strategy_is_followed_over_its_lengths(tmp_path):
    rows = [("a", k, "rmse", *around(mean, 0.01)) for k, mean in ((1, 0.9), (5, 0.6), (9, 0.5))]
    assert told(tmp_path, "cold_start", {"summary": rows}) == (
        "After 5 items, the RMSE of “a” is 0.600 (95% interval 0.590 to 0.610). "
        "The RMSE goes from 0.900 at k = 1 to 0.500 at k = 9."
    )
