"""How the pool is used: its exposure, and the information that it has to give."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from cat_sim.report import plots
from cat_sim.report.canvas import MAX_SERIES
from cat_sim.report.cold_start.costs import spread, trade_off
from cat_sim.report.cold_start.decisions import cuts
from cat_sim.report.comparison import ComparisonSection
from cat_sim.report.constraints import audited
from cat_sim.report.parts import Chart, Part, sentences
from cat_sim.report.plots import MAX_PANELS, Marks, Panel
from cat_sim.report.results import END, Results, of_longest_tests, where
from cat_sim.report.vocabulary import Metric, Value

_PEAK = "max_exposure"
_MAX_CAPS_TOLD = 3


class _Capped(NamedTuple):
    """A strategy with a cap, in its longest test."""

    name: str
    setting: str
    cap: float
    peak: Value | None
    worst: Any
    """Its row of conditional.csv with the highest exposure, if the run has any."""
    broken: Any
    """The first of its rows of constraints.csv in which the cap does not hold, if any."""
    held: bool
    """The audit found that it holds. A run from before the audit has neither finding."""


class Exposure(ComparisonSection):
    heading, template = "The item pool", "cold_start/exposure"

    def findings(self) -> Iterator[str]:
        results, comparison = self.results, self.comparison
        capped = self._capped()
        overall = ""
        if comparison.main != _PEAK and len(capped) < len(results.names) * len(results.cells):
            overall = spread(comparison, _PEAK, comparison.k)
        share = results.metric(_PEAK)
        measured = list(where(results.summary, metric=_PEAK)["cell"])
        replays = where(results.table("replay"), cell=measured).get("share", ())
        replayed = self.say("replayed", share, min(replays, default=1)) if overall or capped else ""
        yield sentences(self.say("finding", share, overall, capped, _MAX_CAPS_TOLD), replayed)

    def parts(self) -> Iterator[Part]:
        yield from trade_off(self.comparison, _PEAK, self.comparison.k, "exposure")
        if not self.results.table("exposure").empty:
            yield from self._by_item()

    def _capped(self) -> list[_Capped]:
        """The worst first."""
        results, found = self.results, []
        verdicts = where(audited(results), kind="cap")
        for cell in results.cells:
            for name, cap in caps(results, cell).items():
                own = {"cell": cell, "name": name}
                ks = set(where(results.summary, **own)["k"])
                k = END if END in ks else max(ks, default=END)
                rows = where(results.table("conditional"), **own, metric=_PEAK, k=k)
                worst = max(rows.itertuples(), key=lambda row: row.mean, default=None)
                peak = results.value(cell, name, _PEAK, k)
                verdict = where(verdicts, **own)
                broken = next(where(verdict, met=0).itertuples(), None)
                held = len(verdict) > 0 and broken is None
                found.append(_Capped(name, results.setting(cell), cap, peak, worst, broken, held))
        return sorted(found, key=lambda one: (not one.broken, -one.worst.mean if one.worst else 0))

    def _by_item(self) -> Iterator[Chart]:
        comparison = self.comparison
        rows = comparison.rows(MAX_SERIES, "exposure", cell=comparison.cell)
        if (rows := of_longest_tests(rows)).empty:
            return
        order = rows.groupby("name", sort=False)["exposure"].rank(method="first", ascending=False)
        rows = rows.assign(x=order, mean=rows["exposure"])
        marks = cap_marks(self.results, comparison.cell)
        panel = Panel("", Metric("share of students who met the item", "%"), rows, marks)
        unused = (rows["exposure"] == 0).groupby(rows["name"], sort=False).mean()
        shown = comparison.of_one_cell(
            END if END in set(rows["k"]) else rows["k"].max(), MAX_SERIES, "exposure.csv"
        )
        caption = self.say("by_item", panel.metric, unused[unused > 0].to_dict(), shown)
        draw = partial(plots.curves, [panel], "Items, from the most used to the least")
        yield Chart("item_exposure", "Exposure by item", caption, draw)


class PoolInformation(ComparisonSection):
    heading, template, needs = Exposure.heading, "cold_start/exposure", ("information",)

    def parts(self) -> Iterator[Part]:
        results, cell = self.results, self.comparison.cell
        rows = where(results.table("information"), cell=cell).fillna({"name": ""})
        if rows.empty:
            return
        names = _with_distinct_pools(rows)
        rows = where(rows, name=names[:MAX_PANELS])
        concepts = list(rows["concept"].unique())
        rows = where(rows, concept=concepts[:MAX_SERIES])
        rows = rows.assign(x=rows["ability"], mean=rows["information"])
        rows = rows.assign(series=rows["concept"] if len(concepts) > 1 else "")
        panels = [
            Panel(str(name) if len(names) > 1 else "", Metric("information"), part)
            for name, part in rows.groupby("name", sort=False)
        ]
        caption = self.say("information", results.setting(cell), concepts, MAX_SERIES)
        uprights = [("cut", cut) for cut in cuts(results, cell)]
        draw = partial(plots.curves, panels, "Ability", uprights=uprights)
        yield Chart("information", "The pool's information", caption, draw)


def caps(results: Results, cell: int) -> dict[str, float]:
    """Each strategy that has an exposure cap -> the cap."""
    controls = ((name, options.get("exposure")) for name, options in results.strategies(cell))
    return {name: one["max"] for name, one in controls if isinstance(one, dict) and "max" in one}


def cap_marks(results: Results, cell: int) -> Marks:
    return tuple(("exposure cap", cap) for cap in set(caps(results, cell).values()))


def _with_distinct_pools(rows: pd.DataFrame) -> list[str]:
    """Strategies that share a tracker share its curve, so the first stands for them."""
    curves = rows.groupby("name", sort=False)["information"].agg(tuple)
    return list(curves.drop_duplicates().index)
