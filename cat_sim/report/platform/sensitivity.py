"""Which of the uncertain assumptions matter most."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import pandas as pd

from cat_sim.report import plots
from cat_sim.report.parts import Chart
from cat_sim.report.platform.cases import PlatformSection
from cat_sim.report.plots import MAX_DOTS, MAX_PANELS, Panel
from cat_sim.report.results import value_of, where
from cat_sim.report.vocabulary import plain

_ALSO = ("peak_load", "latency_p95", "completion_rate")


class Sensitivity(PlatformSection):
    heading, template, needs = "The assumptions", "platform/sensitivity", ("sensitivity",)

    def findings(self) -> Iterator[str]:
        rows = self._effects
        if len(clear := rows[(rows["low"] > 0) | (rows["high"] < 0)]):
            # Of the metric that comes first, the key that moves it most.
            first = where(clear, metric=min(clear["metric"], key=self._metrics.index))
            row = next(first.sort_values("mean", key=abs, ascending=False).itertuples())
            metric, ends = self.results.metric(row.metric), self._ranges[row.key]
            several, case = len(self._ranges) > 1, self.cases.hardest
            yield self.say("most", row.key, ends, metric, value_of(row), several, case)
        else:
            yield self.say("none_clear")

    def parts(self) -> Iterator[Chart]:
        rows = self._effects
        keys = list(dict.fromkeys(rows["key"]))[:MAX_DOTS]
        labels = {
            key: f"{key.removeprefix('platform.')} ({' to '.join(map(plain, self._ranges[key]))})"
            for key in keys
        }
        rows = where(rows, key=keys)
        panels = [
            Panel("", replace(metric.gap, label=f"change in {metric.label}"), its, (("", 0.0),))
            for name in self._metrics
            for metric in [self.results.metric(name)]
            for its in [where(rows.assign(x=rows["key"].map(labels), series=""), metric=name)]
        ]
        if panels:
            caption = self.say("caption", self.cases.hardest)
            yield Chart("sensitivity", self.say("title"), caption, partial(plots.dots, panels))

    @cached_property
    def _ranges(self) -> dict[str, list[float]]:
        return self.results.scenario_of(self.cases.hardest.cell)["uncertain"]

    @cached_property
    def _metrics(self) -> list[str]:
        """The targets' metrics that move at all, and then the load."""
        rows = self.cases.hardest.rows("sensitivity")
        moved = set(rows["metric"][rows["effect"].abs() > 1e-9])
        aims = [name for name in dict.fromkeys([*self.cases.aims, *_ALSO]) if name in moved]
        return aims[: min(max(len(self.cases.aims) + 1, 2), MAX_PANELS)]

    @cached_property
    def _effects(self) -> pd.DataFrame:
        """The weightiest key first: by its share of each metric's greatest effect, added up."""
        rows = where(self.cases.hardest.rows("sensitivity"), metric=self._metrics)
        sizes = rows["effect"].abs()
        shares = sizes / sizes.groupby(rows["metric"]).transform("max")
        rows = rows.assign(mean=rows["effect"], weight=shares.groupby(rows["key"]).transform("sum"))
        return rows.sort_values("weight", ascending=False, kind="stable")
