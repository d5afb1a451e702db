"""The part of a run's summary that fits a screen."""

import pandas as pd

from cat_sim.cli.terminal import print_table
from cat_sim.report.results import END, Results, value_of, where
from cat_sim.report.vocabulary import Metric, Value
from cat_sim.runs import RunFolder

_MAX_ROWS = 60
_MAX_METRICS = 5
_LEADING = {
    "cold_start": ("log_loss", "rmse", "pattern_accuracy", "test_length", "max_exposure"),
    "diagnosis": ("accuracy", "auc", "log_loss", "doa"),
    "platform": ("completion_rate", "latency_p95", "worst_utilization", "log_loss", "rmse"),
}
_BY_K = {
    "cold_start": (("log_loss", "rmse"), "test length", "At the end of the test"),
    "new_items": (("log_loss", "students_needed"), "an item's answers", "Once well known"),
}
"""Study -> the metrics that get a table by k, what k is, and what an empty k stands for."""
_DECISIONS = ("classification_accuracy", "false_pass", "false_fail", "test_length", "max_exposure")
_INTERVALS = "with 95% intervals"


def print_results(run: RunFolder) -> None:
    results, tests = Results(run), run.manifest.study == "cold_start"
    usual = _DECISIONS if "false_pass" in results.metrics and tests else ()
    own = [name for name in results.metrics if results.metric(name).own]
    leading = [*own, *results.asked, *(usual or _LEADING.get(run.manifest.study, ()))]
    metrics = (results.having(leading) or results.metrics)[:_MAX_METRICS]
    rows = results.summary
    rows = rows.assign(
        figure=[_figure(results.metric(row.metric), value_of(row)) for row in rows.itertuples()]
    )
    curves, along, at_end = _BY_K.get(run.manifest.study, ((), "", "Main results"))
    for name in curves and (results.having(curves) or metrics[:1]):
        if len(curve := where(rows[rows["k"] != END], metric=name)):
            heading = f"{results.metric(name).heading} by {along}, {_INTERVALS}"
            _print(results, _wide(curve, "k", "name"), heading, 1)
    if len(shown := where(rows, k=END, metric=metrics)):
        wide = _wide(shown, "name", "metric")
        headings = [results.metric(name).heading for name in wide.columns[2:]]
        heading = f"{at_end}, {_INTERVALS}"
        _print(results, wide.set_axis(["cell", results.words.who, *headings], axis=1), heading, 1)
    if len(targets := results.table("targets")):
        _print(results, _targets(results, targets), "Targets", 2)


def _targets(results: Results, targets: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (
            row.cell,
            row.name,
            f"{metric.heading} at {'most' if row.bound == 'max' else 'least'} "
            + metric.limit(row.limit),
            metric.told(value_of(row)),
            "MISSED" if row.verdict == "missed" else row.verdict,
        )
        for row in targets.itertuples()
        for metric in [results.metric(row.metric)]
    ]
    return pd.DataFrame(rows, columns=["cell", results.words.who, "Target", "Result", "Verdict"])


def _wide(rows: pd.DataFrame, down: str, across: str) -> pd.DataFrame:
    """`cell`, `down`, and a column for each value of `across`, all in the order of `rows`."""
    keys = rows[["cell", down]].drop_duplicates().sort_values("cell", kind="stable")
    wide = rows.pivot(index=["cell", down], columns=across, values="figure")[rows[across].unique()]
    wide = wide.loc[pd.MultiIndex.from_frame(keys)]
    # A label may be spelt like a key, so the two are set side by side and not merged.
    return pd.concat([keys.reset_index(drop=True), wide.reset_index(drop=True)], axis=1)


def _print(results: Results, table: pd.DataFrame, heading: str, labels: int) -> None:
    """With the swept values in place of the first column, which holds the cell."""
    shown, swept = table.head(_MAX_ROWS), []
    if results.keys:
        settings = shown.iloc[:, 0].map(results.label)
        swept = [settings.where(settings != settings.shift(), "").rename("Setting")]
    print_table(pd.concat([*swept, shown.iloc[:, 1:]], axis=1), heading, len(swept) + labels)
    if len(table) > _MAX_ROWS:
        print(f"... and {len(table) - _MAX_ROWS:,} more rows in the run's tables")


def _figure(metric: Metric, value: Value) -> str:
    mean, margin = metric.text(value.mean), (value.high - value.low) / 2
    if metric.text(value.low) == metric.text(value.high):
        return mean
    if metric.lowest <= value.mean - margin and value.mean + margin <= metric.highest:
        return f"{mean} ±{metric.text(margin)}"
    return f"{mean} ({metric.span(value)})"
