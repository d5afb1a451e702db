"""targets.csv: each target's verdict, from a platform's replications or a cold start's summary."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats
from cat_sim.config.targets import Target, TargetScenario
from cat_sim.errors import note
from cat_sim.metrics.tally import mean_of_replications
from cat_sim.metrics.verdicts import TargetResult, is_within, risk_upper_bound

_COLUMNS = [
    *("name", "metric", "bound", "limit", "mean", "low", "high", "met"),
    *("n", "missed", "risk", "risk_high", "verdict", "needed"),
]

Values = Mapping[str, float]
"""The value of each metric in one replication."""
ValuesByStrategy = Mapping[str, Sequence[Values]]
"""Each strategy's values, in the order of the replications."""
Judged = tuple[str, str, TargetResult]
"""A strategy, a metric, and how it did against one bound."""


def missed_targets(values: Values, targets: Mapping[str, Target]) -> set[str]:
    """Find the targets that one replication misses. A metric without a value is missed."""
    return {
        metric
        for metric, target in targets.items()
        if not all(is_within(values.get(metric, math.nan), *bound) for bound in target.bounds)
    }


def judge_replications(found: ValuesByStrategy, scenario: TargetScenario) -> Iterator[Judged]:
    """Judge a platform's targets."""
    for name, runs in found.items():
        for metric, target in scenario.targets_of(name).items():
            interval = mean_of_replications(values_of(metric, runs), scenario.limits(metric))
            missed = sum(bool(missed_targets(run, {metric: target})) for run in runs)
            counts = len(runs), missed, target.risk or math.nan
            for bound, limit in target.bounds:
                yield name, metric, TargetResult(bound, limit, *interval, *counts)


def judge_summary(summary: pd.DataFrame, scenario: TargetScenario) -> Iterator[Judged]:
    """Judge a cold start's targets, at the end of each strategy's test."""
    ends = whole_test_rows(summary)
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


def targets_table(judged: Iterable[Judged]) -> pd.DataFrame:
    rows = [target_row(*one) for one in judged]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"needed": "Int64"})


def target_row(name: str, metric: str, result: TargetResult) -> dict[str, object]:
    verdict, missed = result.verdict, result.missed
    return {
        "name": name,
        "metric": metric,
        **result._asdict(),
        "met": verdict == "met",
        "risk_high": math.nan if math.isnan(missed) else risk_upper_bound(int(missed), result.n),
        "verdict": verdict,
        "needed": result.needed,
    }


def whole_test_rows(summary: pd.DataFrame) -> pd.DataFrame:
    """Pick the row for the whole test, of each strategy and metric."""
    by_length = summary.sort_values("k", na_position="last", kind="stable")
    return by_length.drop_duplicates(["name", "metric"], keep="last")


def values_of(metric: str, runs: Sequence[Values]) -> Floats:
    """Collect a metric over replications, with NaN where one has no value."""
    return np.array([run.get(metric, math.nan) for run in runs], float)
