"""The part of a run's summary that fits a screen."""

import re

import pandas as pd

from cat_sim.cli.terminal import print_table
from cat_sim.report.results import END, Results, value_of, where
from cat_sim.report.targets import targets_by_case
from cat_sim.report.wording import Quantity, Value

_MAX_ROWS = 60
_MAX_METRICS = 5
_USUAL_METRICS = {
    "cold_start": ("log_loss", "rmse", "pattern_accuracy", "test_length", "max_exposure"),
    "diagnosis": ("accuracy", "auc", "log_loss", "doa"),
    "platform": ("completion_rate", "latency_p95", "worst_utilization", "log_loss", "rmse"),
}
_DECISIONS = ("classification_accuracy", "false_pass", "false_fail", "test_length", "max_exposure")
_BY_K = {
    "cold_start": (("log_loss", "rmse"), "test length", "At the end of the test"),
    "new_items": (("log_loss", "students_needed"), "an item's answers", "Once well known"),
}
"""For each study: the metrics that get a table by k, what k is, and what an empty k stands for."""


def print_results(results: Results) -> None:
    """Print the main metrics by k and at the end, and the verdict on each target."""
    decides = results.study == "cold_start" and "false_pass" in results.metrics
    usual = _DECISIONS if decides else _USUAL_METRICS.get(results.study, ())
    wanted = [*results.own_metrics, *results.listed_metrics, *usual]
    metrics = (results.having(wanted) or results.metrics)[:_MAX_METRICS]
    by_k, k_means, end_means = _BY_K.get(results.study, ((), "", "Main results"))
    for name in (results.having(by_k) or metrics[:1]) if by_k else ():
        rows = where(results.summary, metric=name)
        if len(rows := rows[rows["k"] != END]):
            heading = f"{results.metric(name).heading} by {k_means}, with 95% intervals"
            _print(results, _pivot(results, rows, "k", "name"), heading, 1)
    if len(rows := where(results.summary, k=END, metric=metrics)):
        table = _pivot(results, rows, "name", "metric")
        headings = [results.metric(name).heading for name in table.columns[2:]]
        table = table.set_axis(["cell", results.terms.rival, *headings], axis=1)
        _print(results, table, f"{end_means}, with 95% intervals", 1)
    targets = [
        (
            *(cell, name, f"{one.metric.heading} {one.bound}", one.metric.with_interval(one.value)),
            "MISSED" if one.verdict == "missed" else one.verdict,
        )
        for (cell, name), own in targets_by_case(results).items()
        for one in own
    ]
    if targets:
        columns = ["cell", results.terms.rival, "Target", "Result", "Verdict"]
        _print(results, pd.DataFrame(targets, columns=columns), "Targets", 2)


def _pivot(results: Results, rows: pd.DataFrame, down: str, across: str) -> pd.DataFrame:
    """Make a table of `cell`, `down` and a column for each value of `across`, in their order."""
    texts = [_with_margin(results.metric(row.metric), value_of(row)) for row in rows.itertuples()]
    keys = rows[["cell", down]].drop_duplicates().sort_values("cell", kind="stable")
    wide = rows.assign(text=texts).pivot(index=["cell", down], columns=across, values="text")
    wide = wide.loc[pd.MultiIndex.from_frame(keys), rows[across].unique()]
    # A label may be spelt like a key, so the two are set side by side and not merged.
    return pd.concat([keys.reset_index(drop=True), wide.reset_index(drop=True)], axis=1)


def _print(results: Results, table: pd.DataFrame, heading: str, labels: int) -> None:
    """Print a table whose first column holds the cell, with the swept values in its place."""
    shown, swept = table.head(_MAX_ROWS), []
    if results.keys:
        settings = shown.iloc[:, 0].map(results.label)
        swept = [settings.where(settings != settings.shift(), "").rename("Setting")]
    print_table(pd.concat([*swept, shown.iloc[:, 1:]], axis=1), heading, len(swept) + labels)
    if len(table) > _MAX_ROWS:
        print(f"... and {len(table) - _MAX_ROWS:,} more rows in the run's tables")


def _with_margin(metric: Quantity, value: Value) -> str:
    """Write `mean ±margin`, or the interval's ends where the margin would pass a limit."""
    mean, margin = metric.text(value.mean), (value.high - value.low) / 2
    if not metric.interval(value):
        return mean
    if not (metric.lowest <= value.mean - margin and value.mean + margin <= metric.highest):
        return f"{mean} ({metric.interval(value)})"
    # The margin has the mean's decimals, so that a column lines up, unless it would then be 0.
    if digits := re.fullmatch(r"[-\d,]+\.(\d+)(%?)", mean):
        rounded = f"{margin * metric.scale:.{len(digits[1])}f}"
        if float(rounded):
            return f"{mean} ±{rounded}{digits[2]}"
    return f"{mean} ±{metric.text(margin)}"
