"""Fairness: results for each group of students."""

from collections.abc import Iterator
from functools import cached_property, partial

import pandas as pd

from cat_sim.report import plots, tables
from cat_sim.report.canvas import MAX_SERIES
from cat_sim.report.cold_start.behaviors import of_behaviors
from cat_sim.report.comparison import ComparisonSection
from cat_sim.report.parts import Chart, Entry, Part, Table
from cat_sim.report.plots import MAX_DOTS, MAX_PANELS, Panel
from cat_sim.report.results import value_of, where

_SHIFT = "prior_shift"
_SHOWN = (_SHIFT, "bias", "rmse", "log_loss", "pass_rate", "test_length")
_SIGNED = (_SHIFT, "bias")
_SLIGHT = 0.005
"""A shift below this would print as none."""
_MAX_FIGURES, _MAX_TOLD = 4, 2


class Groups(ComparisonSection):
    heading, template, needs = "Groups of students", "cold_start/groups", ("by_group",)

    def applies(self) -> bool:
        return super().applies() and not self._rows.empty

    def findings(self) -> Iterator[str]:
        shifts, metric = where(self._rows, metric=_SHIFT), self.results.metric(_SHIFT)
        clear = ((shifts["low"] > 0) | (shifts["high"] < 0)) & (shifts["mean"].abs() >= _SLIGHT)
        moved = shifts[clear].sort_values("mean", key=abs, ascending=False, kind="stable")
        when = self.comparison.when(self.comparison.k)
        for name in moved["name"].unique()[:_MAX_TOLD]:
            cell = where(moved, name=name)["cell"].iloc[0]
            own = list(where(moved, name=name, cell=cell).itertuples())
            gains = next((row for row in own if row.mean > 0), None)
            loses = next((row for row in own if row.mean < 0), None)
            yield self.say("moves", name, metric, when, self.results.setting(cell), gains, loses)
        if len(shifts) and moved.empty:
            yield self.say("moves_none", when)

    def parts(self) -> Iterator[Part]:
        groups = list(self._rows["group"].unique())
        for number, group in enumerate(groups[:_MAX_FIGURES], 1):
            yield from self._chart(group, number)
        for group in groups:
            yield self._table(group)

    @cached_property
    def _rows(self) -> pd.DataFrame:
        rows = where(self.results.table("by_group"), k=self.comparison.k).dropna(subset="mean")
        rows = rows[~of_behaviors(self.results, rows)]
        return rows.assign(value=rows["value"].fillna("").astype(str).replace("", "unknown"))

    def _metrics(self, rows: pd.DataFrame) -> list[str]:
        """Those that tell groups or strategies apart."""
        present = [name for name in _SHOWN if name in set(rows["metric"])]
        return [m for m in present if where(rows, metric=m)["mean"].nunique() > 1] or present

    def _chart(self, group: str, number: int) -> Iterator[Chart]:
        comparison = self.comparison
        names = comparison.standing[:MAX_SERIES]
        rows = where(self._rows, group=group, cell=comparison.cell, name=names)
        if rows.empty:
            return
        sizes = rows.groupby("value", sort=False)["n"].max()
        largest = list(sizes.nlargest(max(2, MAX_DOTS // rows["name"].nunique())).index)
        rows = where(rows, value=largest)
        rows = rows.assign(
            series=rows["name"], x=[f"{v} (n = {sizes[v]:,})" for v in rows["value"]]
        )
        panels = [
            Panel("", self.results.metric(m), where(rows, metric=m), (("", 0.0),) * (m in _SIGNED))
            for m in self._metrics(rows)[:MAX_PANELS]
        ]
        shown = comparison.of_one_cell(comparison.k, MAX_SERIES, "by_group.csv")
        caption = self.say("caption", shown, rows, largest, sizes)
        yield Chart(
            f"group_{number}", self.say("title", group), caption, partial(plots.dots, panels)
        )

    def _table(self, group: str) -> Table:
        results, rows = self.results, where(self._rows, group=group)
        metrics = self._metrics(rows)
        body = []
        for (cell, name, value), own in rows.groupby(["cell", "name", "value"], sort=False):
            found = {row.metric: value_of(row) for row in own.itertuples()}
            entries = [tables.entry(results.metric(m), found.get(m)) for m in metrics]
            labels = results.label(cell), name, value, f"{own['n'].max():,}"
            body.append([*map(Entry, labels), *entries])
        header = ["", "Strategy", group, "Students"]
        header += [tables.heading(results.metric(m)) for m in metrics]
        title = self.say("title", group, self.comparison.when(self.comparison.k))
        return tables.bounded(title, "", header, body, 3, "by_group.csv", folded=True)
