"""What accuracy costs, in items asked and in items exposed."""

from collections.abc import Iterator
from functools import cached_property, partial

import pandas as pd

from cat_sim.report import plots
from cat_sim.report.canvas import MAX_SERIES
from cat_sim.report.comparison import Comparison, ComparisonSection
from cat_sim.report.parts import Chart, Part
from cat_sim.report.plots import MAX_DOTS, Panel
from cat_sim.report.prose import Prose
from cat_sim.report.results import END, where
from cat_sim.report.vocabulary import Metric

_UNEQUAL = 1.02
"""Tests whose mean lengths differ by more than this factor are not like for like."""

_say = Prose("cold_start/costs")


class TestLength(ComparisonSection):
    heading = "Test length"

    def parts(self) -> Iterator[Part]:
        return trade_off(self.comparison, "test_length", END, "test_length")


class Savings(ComparisonSection):
    heading, template, needs = TestLength.heading, "cold_start/costs", ("savings",)

    def findings(self) -> Iterator[str]:
        if len(self.comparison.at_k) == 1:
            saved = self._rows[self._rows["low"] > 0].sort_values("mean", kind="stable")
            yield self.say("saved", self.comparison, list(saved.itertuples()))

    def parts(self) -> Iterator[Part]:
        comparison, rows = self.comparison, self._rows.dropna(subset=["low", "high"])
        rows = rows.assign(x=rows["versus"], series=rows["versus"])
        if panels := comparison.by_cell(Metric("items saved"), rows, zero=True):
            title = self.say("savings_title", comparison.standing[0])
            caption = self.say("savings_caption", comparison, MAX_DOTS)
            yield Chart("savings", title, caption, partial(plots.dots, panels))

    @cached_property
    def _rows(self) -> pd.DataFrame:
        comparison, rows = self.comparison, self.results.table("savings")
        rows = where(rows, name=comparison.standing[0], metric=comparison.main, k=comparison.k)
        return where(rows, versus=comparison.standing[:MAX_DOTS])


def spread(comparison: Comparison, name: str, k: int) -> str:
    """The least and the greatest value of a metric, without calling either the better."""
    results = comparison.results
    rows = where(results.summary, metric=name, k=k).sort_values("mean", kind="stable")
    if rows.empty:
        return ""
    metric, varies = results.metric(name), rows.groupby("name")["mean"].nunique() > 1
    ends = {}
    for end in rows.iloc[[0, -1]].itertuples():
        level = rows["mean"].map(metric.text) == metric.text(end.mean)
        names = [end.name] if results.keys else list(rows["name"][level])
        setting = results.setting(end.cell) if varies[end.name] else ""
        ends[metric.text(end.mean)] = end.mean, names, setting
    cells = list(rows["cell"].unique())
    among = results.among(cells) if len(cells) < len(results.cells) and not setting else ""
    when = ", ".join(filter(None, [comparison.opening(k), among]))
    return _say("spread", metric, when, [*ends.values()], rows["name"].unique())


def unequal_lengths(comparison: Comparison, k: int) -> str:
    """How long the tests are where they end, with a warning if that tilts a comparison at `k`."""
    means = where(comparison.results.summary, metric="test_length", k=k).groupby("cell")["mean"]
    unfair = bool((means.max() > _UNEQUAL * means.min()).any())
    return _say("lengths", unfair, spread(comparison, "test_length", k if unfair else END))


def trade_off(comparison: Comparison, cost: str, k: int, stem: str) -> Iterator[Chart]:
    """A sweep over a strategy's own option traces a curve. Other sweeps get a panel a cell."""
    results, most = comparison.results, 2 * MAX_SERIES
    metric, price = results.metric(comparison.main), results.metric(cost)
    errors, costs = (comparison.rows(most, k=k, metric=name) for name in (comparison.main, cost))
    points = errors.merge(costs, on=["cell", "name"], suffixes=("", "_x"))
    traced = len(results.keys) == 1 and (
        results.keys[0].startswith("strategies.") or len(results.names) == 1
    )
    panels = [Panel("", metric, points)] if traced else comparison.by_cell(metric, points)
    if comparison.main != cost and any(panel.rows["mean_x"].nunique() > 1 for panel in panels):
        key = results.key(results.keys[0]) if traced else None
        yield Chart(
            stem,
            _say("trade_off_title", metric, price),
            _say("trade_off_caption", comparison, k, key, most),
            partial(plots.trade_off, panels, price),
        )
