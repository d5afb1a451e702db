"""targets.csv: each target's verdict, from a platform's replications or a cold start's summary."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats
from cat_sim.config.targets import Target, Targeted
from cat_sim.errors import note
from cat_sim.metrics.tally import over_replications
from cat_sim.metrics.verdicts import TargetResult, keeps, risk_upper_bound

_COLUMNS = [
    *("name", "metric", "bound", "limit", "mean", "low", "high", "met"),
    *("n", "missed", "risk", "risk_high", "verdict", "needed"),
]

Values = Mapping[str, float]
Found = tuple[str, str, TargetResult]
"""A strategy, a metric, and how it did against one bound."""


def missed_targets(values: Values, targets: Mapping[str, Target]) -> set[str]:
    """The targets that one replication misses. A metric without a value is missed."""
    return {
        metric
        for metric, target in targets.items()
        if not all(keeps(values.get(metric, math.nan), *bound) for bound in target.bounds)
    }


def estimate(values: Floats, limits: tuple[float, float]) -> tuple[float, float, float]:
    """The mean of replications, and its 95% interval within the metric's limits."""
    if np.isinf(values).any():
        return math.inf, math.nan, math.nan
    mean, low, high = np.clip(over_replications(values), *limits).tolist()
    return mean, low, high


def judge_replications(
    judged: Mapping[str, Sequence[Values]], scenario: Targeted
) -> Iterator[Found]:
    """From each strategy's values in each replication."""
    for name, runs in judged.items():
        for metric, target in scenario.targets_of(name).items():
            values = np.array([run.get(metric, math.nan) for run in runs], float)
            interval = estimate(values, scenario.limits(metric))
            missed = sum(bool(missed_targets(run, {metric: target})) for run in runs)
            for bound, limit in target.bounds:
                counts = len(runs), missed, target.risk or math.nan
                yield name, metric, TargetResult(bound, limit, *interval, *counts)


def judge_summary(summary: pd.DataFrame, scenario: Targeted) -> Iterator[Found]:
    """From a cold start's summary, at the end of each strategy's test."""
    ends = at_the_end(summary)
    if scenario.data.calibration:  # Its intervals are over the calibrations.
        ends = ends.assign(n=scenario.replications)
    columns = ends[["name", "metric", "mean", "low", "high", "n"]]
    found = {row[:2]: row[2:] for row in columns.itertuples(index=False, name=None)}
    for name in scenario.strategies:
        for metric, target in scenario.targets_of(name).items():
            if (name, metric) not in found:
                note(f"targets.{metric}: {name} has no such value, so it misses this target.")
            for bound in target.bounds:
                yield name, metric, TargetResult(*bound, *found.get((name, metric), [math.nan]))


def at_the_end(summary: pd.DataFrame) -> pd.DataFrame:
    """Of each strategy and metric, the row for the whole test."""
    by_length = summary.sort_values("k", na_position="last", kind="stable")
    return by_length.drop_duplicates(["name", "metric"], keep="last")


def targets_table(found: Iterator[Found]) -> pd.DataFrame:
    """A row for each bound."""
    rows = [row(*one) for one in found]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"needed": "Int64"})


def row(name: str, metric: str, evidence: TargetResult) -> dict[str, object]:
    verdict, missed = evidence.verdict, evidence.missed
    return {
        "name": name,
        "metric": metric,
        **evidence._asdict(),
        "met": verdict == "met",
        "risk_high": math.nan if math.isnan(missed) else risk_upper_bound(int(missed), evidence.n),
        "verdict": verdict,
        "needed": evidence.needed,
    }
