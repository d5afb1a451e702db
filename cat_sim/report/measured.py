"""The report of a run that sets a prediction beside a real system's measurement."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from cat_sim.metrics import verdicts
from cat_sim.report import plots
from cat_sim.report.page import Caveat, Chapters, Chart, Headline, Part, headlines
from cat_sim.report.results import Results
from cat_sim.report.tables import Entry, ReportTable, Row
from cat_sim.report.targets import targets_by_case
from cat_sim.report.wording import (
    Quantity,
    Value,
    and_list,
    capitalize,
    duration,
    number,
    percent,
    quote,
    sentence,
)

_MAIN_METRICS = ("latency_p95", "completion_rate", "error_rate")
_MIN_FOR_P99 = 500


class _Pair:
    """One metric of one kind of request, as it was measured and as it was predicted."""

    def __init__(self, results: Results, row: Any) -> None:
        self.name, _, self.kind = row.metric.partition(".")
        self.metric, self.measured = results.metric(self.name), row.measured
        self.predicted = Value(row.predicted, row.low, row.high)
        self.has_both = bool(pd.notna([row.measured, row.predicted]).all())
        self.kind_label = capitalize(self.kind.replace("_", " ")) or "All requests"

    @property
    def agrees(self) -> bool:
        return verdicts.agrees(self.name, self.measured, *self.predicted)

    @property
    def is_worse(self) -> bool:
        return bool(self.metric.better * (self.measured - self.predicted.mean) < 0)

    def __str__(self) -> str:
        """Such as `the p95 latency was 2 s, against a predicted 1.5 s (1.2 to 1.8 s)`."""
        metric, span = self.metric, self.metric.interval(self.predicted)
        label = "number" if self.name == "requests" and self.kind else metric.label
        predicted = metric.text(self.predicted.mean) + (f" ({span})" if span else "")
        return f"the {label} was {metric.text(self.measured)}, against a predicted {predicted}"


def chapters(results: Results) -> Chapters:
    pairs = {row.metric: _Pair(results, row) for row in results.table("comparison").itertuples()}
    both = {name: pair for name, pair in pairs.items() if pair.has_both}
    main = [both[name] for name in _MAIN_METRICS if name in both]
    # Errors that neither side had would only lengthen the answer.
    main = [pair for pair in main if pair.measured or pair.predicted.mean] or main
    load_test = dict(results.summary[["metric", "mean"]].to_numpy())
    if flaws := _flaws(load_test):
        measured = (f"{one.metric.label} was {one.metric.text(one.measured)}" for one in main)
        findings = [
            *headlines([*flaws, sentence(and_list(f"the measured {m}" for m in measured))], 3)
        ]
    else:
        findings = [*_agreement(both, main), *_targets(results)]
        if "lag_p95" in load_test:
            lag = duration(load_test["lag_p95"])
            findings.append(f"The load generator kept up, with a p95 lag of {lag}.")
    pairs_in_order = list(pairs.values())
    parts: list[Part] = [*findings, *_latency_chart(results, pairs_in_order)]
    return {
        "Prediction beside measurement": [*parts, _table(pairs_in_order, judged=not flaws)],
        "The run over time": _over_time(results),
    }


def _flaws(load_test: dict[str, float]) -> list[str]:
    """Say why the measurement is no test of the prediction, if it is none."""
    flaws, advice = {}, []
    if load_test.get("unreachable"):
        flaws["incomplete"] = "the server became unreachable"
    elif load_test.get("interrupted"):
        flaws["incomplete"] = "the load was interrupted"
    if not load_test.get("sound", True):
        lag, worst = duration(load_test["lag_p95"]), duration(load_test["lag_max"])
        flaws["unsound"] = f"the load generator fell behind (p95 lag {lag}, and {worst} at worst)"
        advice.append("Drive from a quieter machine, or spread the load with --workers.")
    so = f"so this measurement is {and_list(flaws)}, and no test of the prediction"
    return [sentence(and_list(flaws.values()), so), *advice] if flaws else []


def _agreement(pairs: dict[str, _Pair], main: list[_Pair]) -> Iterator[str]:
    """Say whether the prediction held, and where it did not."""
    # Students who drop out send fewer requests, which is then no fault of the load.
    as_many_finish = "completion_rate" not in pairs or pairs["completion_rate"].agrees
    load = [pairs[m] for m in ("arrivals", "requests")[: 1 + as_many_finish] if m in pairs]
    main = sorted(main, key=lambda pair: pair.agrees)
    figures = Headline(sentence("; ".join(map(str, main))))
    if other := next((pair for pair in load if not pair.agrees), None):
        had, predicted = other.metric.text(other.measured), other.metric.text(other.predicted.mean)
        yield Headline(
            "The real system did not meet the scenario's load, so this is no test of the "
            f"prediction: it had {had} {other.metric.label}, against a predicted {predicted}."
        )
        yield figures
        return

    missed = [pair for pair in main if not pair.agrees]
    by_kind: dict[str, _Pair] = {}
    for pair in pairs.values():
        if _must_agree(pair, pairs, as_many_finish) and not pair.agrees:
            by_kind.setdefault(pair.kind, pair)
    details = [
        f"For {quote(kind) if kind else 'all'} requests, {pair}." for kind, pair in by_kind.items()
    ]
    if missed:
        how = "worse" if any(pair.is_worse for pair in missed) else "better"
        yield Headline(f"The prediction did not hold: the real system did {how} than predicted.")
        yield figures
    elif details:
        yield Headline("The prediction did not hold in every respect.")
    elif "latency_p95" in pairs:
        yield from (Headline("The real system did as the simulation predicted."), figures)
        details = ["The number, the mean latency and the tail of each kind of request agree."]
    else:
        yield Headline(
            "The log has no latencies, so it can test only the scenario's load, which it agrees "
            "with."
        )
        yield figures
    yield from headlines(details)
    if "latency_p95" in pairs and not pairs["latency_p95"].agrees:
        yield (
            "If this was a low load, correct the service times. If those are right at low load, "
            "check the numbers of workers and replicas, and look for a pool that the scenario "
            "lacks, such as a database's connections."
        )


def _must_agree(pair: _Pair, pairs: dict[str, _Pair], as_many_finish: bool) -> bool:
    """Whether a pair is a kind's count, mean or tail. The p99 of few requests is mere chance."""
    if pair.name == "latency_p99":
        requests = pairs.get(f"requests.{pair.kind}" if pair.kind else "requests")
        return requests is not None and requests.measured >= _MIN_FOR_P99
    if pair.name == "requests":
        return bool(pair.kind) and as_many_finish
    return pair.name == "latency_mean" or (bool(pair.kind) and pair.name == "latency_p95")


def _targets(results: Results) -> Iterator[str]:
    targets = [target for own in targets_by_case(results).values() for target in own]
    if unmet := [f"{one.metric.label} ({one.bound})" for one in targets if not one.is_met]:
        yield Caveat(f"the real system missed its target for the {and_list(unmet)}")
    elif targets:
        yield Headline("The real system met every target that could be measured.")


def _latency_chart(results: Results, pairs: list[_Pair]) -> Iterator[Chart]:
    panels = []
    for name in ("latency_p50", "latency_p95"):
        rows = [
            (pair.kind_label, series, *value)
            for pair in pairs
            for series, value in (("Measured", Value(pair.measured)), ("Predicted", pair.predicted))
            if pair.name == name and pd.notna(value.mean)
        ]
        panels.append(plots.Subplot("", results.metric(name), plots.points(rows)))
    if all(panel.rows["series"].eq("Measured").any() for panel in panels):
        caption = (
            "A prediction is the mean of the simulated runs. Its line is the range in which 95% of "
            "single runs are expected to fall."
        )
        yield Chart(
            "comparison", "Latency by kind of request", caption, partial(plots.dots, panels)
        )


def _table(pairs: list[_Pair], judged: bool) -> ReportTable:
    rows: list[Row] = []
    for pair in pairs:
        measured, predicted = (
            Entry.of(pair.metric, value if pd.notna(value.mean) else None)
            for value in (Value(pair.measured), pair.predicted)
        )
        verdict = Entry("")
        if judged and pair.has_both:
            side = "higher" if pair.measured > pair.predicted.mean else "lower"
            verdict = Entry("agrees", tone="good") if pair.agrees else Entry(side, tone="bad")
        rows.append([pair.kind_label, pair.metric.heading, measured, predicted, verdict])
    caption = (
        "A measurement agrees if it lies in the range in which 95% of single runs are expected to "
        f"fall, or if the prediction is within {percent(verdicts.TOLERANCE)} of it. For a number "
        f"of requests, that margin is {percent(verdicts.COUNT_TOLERANCE)}. For a share it is "
        f"{percent(verdicts.TOLERANCE)} of those who fail, but at least "
        f"{number(100 * verdicts.SHARE_TOLERANCE)} point, and shares that are more than "
        f"{number(100 * verdicts.WIDEST_SHARE_GAP)} points apart never agree."
    )
    header = ["", "Metric", "Measured", "Predicted", "Agreement"]
    return ReportTable.of("Measured and predicted", header, rows, 2, caption, "comparison.csv")


def _over_time(results: Results) -> Iterator[Chart]:
    panels = []
    for name, rows in results.table("over_time").groupby("metric"):
        measured = rows[["time"]].assign(series="Measured", mean=rows["measured"])
        predicted = rows.assign(series="Predicted", mean=rows["predicted"])
        both = pd.concat([measured, predicted]).dropna(subset="mean")
        metric = Quantity("requests a second") if name == "request_rate" else results.metric(name)
        panels.append(plots.Subplot("", metric, both.assign(x=both["time"])))
    if panels:
        caption = (
            "Requests are counted when they end. The band is the range in which 95% of single runs "
            "are expected to fall."
        )
        draw = partial(plots.lines, panels, "Seconds from the start")
        yield Chart("over_time", "The run over time", caption, draw)
