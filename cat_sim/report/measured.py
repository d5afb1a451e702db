"""The sections of a run that sets a prediction beside a real system's measurement."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from cat_sim.metrics import verdicts
from cat_sim.report import plots
from cat_sim.report.parts import Chart, Entry, Table
from cat_sim.report.results import Results
from cat_sim.report.section import Section
from cat_sim.report.tables import bounded
from cat_sim.report.vocabulary import Metric, Value, capital

_DECIDING = ("latency_p95", "completion_rate", "error_rate")
_MIN_FOR_P99 = 500
_RATE = Metric("requests a second")


class Pair:
    """One metric, as it was measured and as it was predicted."""

    def __init__(self, results: Results, row: Any) -> None:
        self.name, _, self.kind = row.metric.partition(".")
        self.metric, self.measured = results.metric(self.name), row.measured
        self.predicted = Value(row.predicted, row.low, row.high)

    @property
    def is_whole(self) -> bool:
        return bool(pd.notna([self.measured, self.predicted.mean]).all())

    @property
    def agrees(self) -> bool:
        return verdicts.agrees(self.name, self.measured, *self.predicted)

    @property
    def is_worse(self) -> bool:
        return bool(self.metric.better * (self.measured - self.predicted.mean) < 0)

    @property
    def range(self) -> str:
        """Empty where every simulated run gave the same."""
        _, low, high = self.predicted
        same = self.metric.text(low) == self.metric.text(high)
        return "" if same else self.metric.span(self.predicted)


def _pairs(results: Results) -> dict[str, Pair]:
    return {row.metric: Pair(results, row) for row in results.table("comparison").itertuples()}


class _Measured(Section):
    template = "measured"
    needs = ("comparison",)

    @property
    def pairs(self) -> dict[str, Pair]:
        return self.results.shared(_pairs)

    @property
    def conduct(self) -> dict[str, float]:
        return dict(self.results.summary[["metric", "mean"]].to_numpy())

    @property
    def is_comparable(self) -> bool:
        conduct = self.conduct
        cut_short = conduct.get("interrupted") or conduct.get("unreachable")
        return bool(conduct.get("sound", True) and not cut_short)


class Agreement(_Measured):
    heading = "Prediction beside measurement"

    def findings(self) -> Iterator[str]:
        whole = {name: pair for name, pair in self.pairs.items() if pair.is_whole}
        deciding = [whole[name] for name in _DECIDING if name in whole]
        # Errors that neither side had would only lengthen the finding.
        deciding = [one for one in deciding if one.measured or one.predicted.mean] or deciding
        # Students who drop out send fewer requests, which is then no fault of the load.
        as_many_finish = "completion_rate" not in whole or whole["completion_rate"].agrees
        load = ["arrivals", "requests"] if as_many_finish else ["arrivals"]
        other_load = [whole[name] for name in load if name in whole and not whole[name].agrees]
        if not self.is_comparable:
            yield self.say("doubt", self.conduct)
            yield self.say("measured_alone", deciding)
            return
        timed = "latency_p95" in whole
        details = [pair for pair in whole.values() if self._is_a_detail(pair, as_many_finish)]
        missed: dict[str, Pair] = {}
        for pair in (pair for pair in details if not pair.agrees):
            missed.setdefault(pair.kind, pair)
        yield self.say("verdict", deciding, other_load, timed, missed)
        yield self.say("kinds", [*missed.values()], timed) if not other_load else ""
        yield self.say("advice", whole, other_load)
        yield self.say("targets", self._targets())
        yield self.say("lag", self.conduct)

    def _is_a_detail(self, pair: Pair, as_many_finish: bool) -> bool:
        """Each kind's count, mean and tail must agree too. A p99 of few requests is mere chance."""
        if pair.name == "latency_p99":
            count = self.pairs.get(".".join(filter(None, ["requests", pair.kind])))
            return count is not None and count.measured >= _MIN_FOR_P99
        if pair.name == "requests":
            return bool(pair.kind) and as_many_finish
        return pair.name == "latency_mean" or (bool(pair.kind) and pair.name == "latency_p95")

    def parts(self) -> Iterator[Chart | Table]:
        panels = [self._by_kind(name) for name in ("latency_p50", "latency_p95")]
        if all(panel.rows["series"].eq("Measured").any() for panel in panels):
            draw = partial(plots.dots, panels)
            yield Chart("comparison", "Latency by kind of request", self.say("ranges"), draw)
        rows = [
            [
                Entry(_kind_label(pair.kind)),
                Entry(pair.metric.heading),
                Entry("" if pd.isna(pair.measured) else pair.metric.text(pair.measured)),
                Entry(
                    "" if pd.isna(pair.predicted.mean) else pair.metric.text(pair.predicted.mean),
                    pair.range,
                ),
                self._verdict(pair),
            ]
            for pair in self.pairs.values()
        ]
        header = ["", "Metric", "Measured", "Predicted", "Agreement"]
        caption = self.say("agreement", verdicts)
        yield bounded("Measured and predicted", caption, header, rows, 2, "comparison.csv")

    def _verdict(self, pair: Pair) -> Entry:
        if not (pair.is_whole and self.is_comparable):
            return Entry("")
        side = "higher" if pair.measured > pair.predicted.mean else "lower"
        return Entry("agrees", tone="good") if pair.agrees else Entry(side, tone="bad")

    def _by_kind(self, name: str) -> plots.Panel:
        rows = [
            (_kind_label(pair.kind), *row)
            for pair in self.pairs.values()
            if pair.name == name
            for row in (("Measured", pair.measured, None, None), ("Predicted", *pair.predicted))
        ]
        table = pd.DataFrame(rows, columns=["x", "series", "mean", "low", "high"])
        table = table.astype({"low": float, "high": float}).dropna(subset="mean")
        return plots.Panel("", self.results.metric(name), table)

    def _targets(self) -> list[tuple[Metric, Any]]:
        rows = self.results.table("targets").itertuples()
        return [(self.results.metric(row.metric), row) for row in rows]


class OverTime(_Measured):
    heading = Agreement.heading
    needs = ("over_time",)

    def parts(self) -> Iterator[Chart]:
        panels = []
        for name, rows in self.results.table("over_time").groupby("metric"):
            measured = rows[["time"]].assign(series="Measured", mean=rows["measured"])
            predicted = rows.assign(series="Predicted", mean=rows["predicted"])
            both = pd.concat([measured, predicted]).dropna(subset="mean")
            metric = _RATE if name == "request_rate" else self.results.metric(str(name))
            panels.append(plots.Panel("", metric, both.assign(x=both["time"])))
        draw = partial(plots.lines, panels, "Seconds from the start")
        yield Chart("over_time", "The run over time", self.say("over_time"), draw)


def _kind_label(kind: str) -> str:
    return capital(kind.replace("_", " ")) or "All requests"


SECTIONS = (Agreement, OverTime)
