"""The report of a cold-start study."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import pandas as pd

from cat_sim.report import plots, students
from cat_sim.report.canvas import MOST_SERIES
from cat_sim.report.comparison import Comparison
from cat_sim.report.parts import Chart, Table, left_out, sentences
from cat_sim.report.plots import MOST_DOTS, Panel
from cat_sim.report.published import published_chart, published_finding, published_table
from cat_sim.report.ranking import MOST_TOLD, Ranking, along_lengths, compared, opened, rankings
from cat_sim.report.results import END, Results, value_of, where
from cat_sim.report.vocabulary import Metric, capital, counted, joined, metric, quoted

_EXPOSURE = "Peak exposure is the share of students who met the most used item."
_ERRORS = ("rmse", "log_loss", "distance")


class ColdStart(Comparison):
    who, plural, k_axis = "Strategy", "strategies", "Test length k (items)"

    def __init__(self, results: Results) -> None:
        # A diagnoser, where there is one, shows only in the log-loss.
        first = ["log_loss"] if "tracker_log_loss" in results.metrics else []
        super().__init__(results, [*first, *_ERRORS])
        self.errors = [self.main, *(m for m in self.metrics if m in _ERRORS and m != self.main)]

    def main_length(self) -> int:
        """The middle one, of those published or else of all: at the ends, strategies are alike."""
        published = sorted({*self.results.table("published")["k"]} & {*self.lengths})
        lengths = published or [k for k in self.lengths if k] or self.lengths
        return lengths[len(lengths) // 2] if lengths else END

    def when(self, k: int) -> str:
        if k == END:
            return "at the end of the test"
        asked = where(self.results.summary, metric="test_length", k=k)["mean"]
        cut_short = (asked < k - 1e-6).any()
        return f"after {'at most ' if cut_short else ''}{counted(k, 'item')}"

    def findings(self) -> Iterator[str]:
        results, first = self.results, self.at_k[0]
        if not metric(self.main).better:
            yield self._spread_of(self.main, self.k)
        else:
            yield from self._leaders()
        if self.main != "test_length" and self._has("test_length", END):
            unequal = where(results.summary, metric="test_length", k=END).groupby("cell")["mean"]
            unfair = self.k == END and (unequal.max() > 1.02 * unequal.min()).any()
            yield sentences(
                "The tests differ in length, so this is not like for like." * bool(unfair),
                self._spread_of("test_length", END),
            )
        if len(self.at_k) == 1:
            yield from self._saving_finding()
            for other in self.errors[1:2] if self.errors[1:2] != ["distance"] else ():
                if second := rankings(results, other).get((first.cell, self.k)):
                    yield capital(second.told())
        if self.main != "max_exposure" and self._has("max_exposure", self.k):
            yield self._spread_of("max_exposure", self.k)
        yield from published_finding(self.results)

    def charts(self) -> Iterator[Chart]:
        trade_offs = chain(
            self._trade_off("test_length", END, "test_length"),
            self._trade_off("max_exposure", self.k, "exposure", _EXPOSURE),
        )
        yield from self.against_k(self.main)
        if len(self.lengths) < 2:
            shown = [*self.errors, *["test_length"] * (self.k == END), "max_exposure"]
            yield from self.side_by_side("scores", self.k, self.results.having(shown))
            yield from trade_offs
        yield from published_chart(self.results, self.k_axis)
        yield from self.differences()
        for name in self.errors[1:]:
            yield from self.against_k(name)
        asked = self.metrics if self.results.scenario.get("metrics") else []
        yield from self.sweeps(self.results.having([self.main, "max_exposure", *asked]))
        yield from self._savings()
        yield from trade_offs  # Unless they came first.
        yield from self._by_ability()

    def tables(self) -> Iterator[Table]:
        yield from self.table_by_k()
        yield from self.table_at(self.k)
        if self.k != END:
            yield from self.table_at(END)
        yield from self.table_of_leads()
        yield from published_table(self.results, self.who)

    def students(self) -> Iterator[Chart | Table]:
        return students.step_by_step(self.results, self.at_k[0].cell, self.standing)

    def _leaders(self) -> Iterator[str]:
        yield from self.headline()
        if len(self.at_k) > MOST_TOLD:
            yield from compared(self.results, self.at_k, self.when(self.k))
            return
        for one in self.at_k:
            told = [opened(self.results.setting(one.cell), self.when(self.k), text=one.told())]
            own = [other for other in self.ranked.values() if other.cell == one.cell]
            if len(self.lengths) > 1:
                told.append(along_lengths(own) if one.leads else _first_and_last(own))
            yield from told if len(self.at_k) == 1 else [" ".join(told)]

    def _has(self, name: str, k: int) -> bool:
        return not where(self.results.summary, metric=name, k=k).empty

    def _spread_of(self, name: str, k: int) -> str:
        """The least and the greatest value of a metric, without calling either the better."""
        measure, rows = metric(name), where(self.results.summary, metric=name, k=k)
        rows = rows.sort_values("mean", kind="stable")
        varies = rows.groupby("name")["mean"].nunique() > 1
        ends = {
            measure.text(row.mean): sentences(
                quoted(row.name), self.results.setting(row.cell) if varies[row.name] else ""
            )
            for row in rows.iloc[[0, -1]].itertuples()
        }
        label = "mean number of items" if name == "test_length" else measure.label
        if len(ends) == 1:
            whose = joined(map(quoted, rows["name"].unique()))
            return opened(self.when(k), text=f"the {label} is {next(iter(ends))} for {whose}.")
        span = " to ".join(f"{value} for {who}" for value, who in ends.items())
        return opened(self.when(k), text=f"the {label} runs from {span}.")

    def _saved(self) -> pd.DataFrame:
        rows = where(self.results.table("savings"), name=self.standing[0], metric=self.main)
        return where(rows, k=self.k, versus=self.standing[:MOST_DOTS])

    def _saving_finding(self) -> Iterator[str]:
        saved = [
            f"{row.mean:.1f} items fewer than {quoted(row.versus)}"
            for row in self._saved().sort_values("mean", kind="stable").itertuples()
            if value_of(row).low > 0
        ]
        if saved:
            yield (
                f"To match the {metric(self.main).label} that a rival has {self.when(self.k)}, "
                f"{quoted(self.standing[0])} needs about {joined(saved[:1] + saved[1:][-1:])}."
            )

    def _savings(self) -> Iterator[Chart]:
        rows, leader = self._saved().dropna(subset=["low", "high"]), quoted(self.standing[0])
        rows = rows.assign(x=rows["versus"], series=rows["versus"])
        if panels := self.by_cell(Metric("items saved"), rows, zero=True):
            caption = sentences(
                f"How many items fewer {leader} needs to match the {metric(self.main).label} that",
                f"each rival has {self.when(self.k)}, with 95% intervals.",
                "A rival is left out where the interval reaches past the lengths scored.",
                self.omitted(MOST_DOTS, "savings.csv"),
            )
            yield Chart(
                "savings", f"Items that {leader} saves", caption, partial(plots.dots, panels)
            )

    def _trade_off(self, cost: str, k: int, stem: str, remark: str = "") -> Iterator[Chart]:
        """A sweep over a strategy's own option traces a curve. Other sweeps get a panel a cell."""
        results, most, measure = self.results, 2 * MOST_SERIES, metric(self.main)
        errors, costs = (self.rows(most, k=k, metric=name) for name in (self.main, cost))
        points = errors.merge(costs, on=["cell", "name"], suffixes=("", "_x"))
        traced = len(results.keys) == 1 and (
            results.keys[0].startswith("strategies.") or len(results.names) == 1
        )
        panels = [Panel("", measure, points)] if traced else self.by_cell(measure, points)
        if self.main == cost or all(panel.rows["mean_x"].nunique() < 2 for panel in panels):
            return
        caption = sentences(
            f"{capital(self.when(k))}, with 95% intervals.",
            remark,
            f"Lines join the values of {results.keys[0]}." if traced else self.omitted(most),
            left_out(most, len(self.standing), "strategies") if traced else "",
        )
        title = f"{measure.heading} against {metric(cost).label}"
        yield Chart(stem, title, caption, partial(plots.trade_off, panels, metric(cost)))

    def _by_ability(self) -> Iterator[Chart]:
        cell = self.at_k[0].cell
        rows = self.rows(MOST_SERIES, "by_ability", cell=cell, k=self.k)
        if rows.empty:
            return
        bands = sorted(rows["ability"].unique(), key=_band_order)
        rows = rows.assign(x=rows["ability"].map(bands.index))
        panels = [
            Panel("", metric(name), part, (("", 0.0),) if name == "bias" else ())
            for name in ("rmse", "bias", "coverage")
            if len(part := where(rows, metric=name))
        ]
        caption = sentences(
            opened(self.when(self.k), self.results.setting(cell), text="with 95% intervals."),
            left_out(MOST_SERIES, len(self.standing), "strategies", "by_ability.csv"),
        )
        ticks = [band.removeprefix("from ").replace(" ", "\n", 1) for band in bands]
        draw = partial(plots.lines, panels[:2], "True ability (SDs)", ticks=ticks)
        yield Chart("by_ability", "Error by ability", caption, draw)


def _first_and_last(ranked: list[Ranking]) -> str:
    """A lone strategy's value at its shortest and its longest length."""
    scored = sorted((one for one in ranked if one.k != END), key=lambda one: one.k)
    ends = (
        f"{metric(one.metric).text(one.values[one.leader].mean)} at k = {one.k}"
        for one in (scored[0], scored[-1])
    )
    return f"It goes from {' to '.join(ends)}."


def _band_order(band: str) -> tuple[bool, float]:
    """Bands are named `below -2`, `from -2 to -1`, ..., `above 2`."""
    return not band.startswith("below"), float(band.split()[1])
