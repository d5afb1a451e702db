"""The part of a run's summary that fits a screen."""

import math

import pandas as pd

from cat_sim.cli.terminal import print_table
from cat_sim.runs import RunFolder

_MOST_ROWS = 60
_MOST_METRICS = 5
_LEADING = {
    "cold_start": ("log_loss", "rmse", "test_length", "classification_accuracy", "max_exposure"),
    "diagnosis": ("accuracy", "auc", "log_loss", "doa"),
    "platform": ("completion_rate", "latency_p95", "worst_utilization", "log_loss", "rmse"),
}
_INTERVALS = "with half the width of the 95% interval"


def print_results(run: RunFolder) -> None:
    summary, swept = run.table("summary"), run.manifest.swept
    present = list(summary["metric"].unique())
    metrics = [name for name in _LEADING[run.manifest.study] if name in present] or present
    summary["figure"] = [*map(_with_margin, summary["mean"], summary["low"], summary["high"])]
    at_k, at_end = summary[summary["k"].notna()], summary[summary["k"].isna()]
    curves = [name for name in ("log_loss", "rmse") if name in present] or metrics[:1]
    for metric in curves if run.manifest.study == "cold_start" else ():
        if len(curve := at_k[at_k["metric"] == metric]):
            _print_wide(curve, [*swept, "k"], "name", f"{metric} by test length, {_INTERVALS}")
    shown = at_end[at_end["metric"].isin(metrics[:_MOST_METRICS])]
    if len(shown):
        which = "At the end of the test" if run.manifest.study == "cold_start" else "Main results"
        _print_wide(shown, [*swept, "name"], "metric", f"{which}, {_INTERVALS}")
    if "targets" in run.tables:
        targets = run.table("targets")
        targets["met"] = targets["met"].map({True: "met", False: "MISSED"})
        columns = [*swept, "name", "metric", "bound", "limit", "mean", "low", "high", "met"]
        heading = "Targets, judged on the 95% interval"
        print_table(targets[columns].head(_MOST_ROWS), heading, len(swept) + 3)


def _print_wide(rows: pd.DataFrame, down: list[str], across: str, heading: str) -> None:
    keys = rows[down].drop_duplicates()
    wide = rows.pivot(index=down, columns=across, values="figure")[rows[across].unique()]
    wide = wide.loc[keys.set_index(down).index]
    # A label may be spelt like a key, so the two are set side by side and not merged.
    table = pd.concat(
        [keys.astype(str).reset_index(drop=True), wide.reset_index(drop=True)], axis=1
    )
    print_table(table.head(_MOST_ROWS), heading, len(down))
    if len(table) > _MOST_ROWS:
        print(f"... and {len(table) - _MOST_ROWS:,} more rows in summary.csv")


def _with_margin(mean: float, low: float, high: float) -> str:
    decimals = 0 if abs(mean) >= 1000 else 1 if abs(mean) >= 10 else 3
    margin = "" if math.isnan(low) else f" ±{(high - low) / 2:,.{decimals}f}"
    return f"{mean:,.{decimals}f}{margin}"
