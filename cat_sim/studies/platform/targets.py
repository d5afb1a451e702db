"""Whether targets are met: by one replication, on an interval, or at a stated risk."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from cat_sim.config.platform.scenario import PlatformScenario
from cat_sim.config.targets import Target
from cat_sim.metrics.platform import risk_ruled_out
from cat_sim.studies.platform.summary import Replications, estimate
from cat_sim.studies.tables import frame

COLUMNS = [
    *("name", "metric", "bound", "limit", "mean", "low", "high", "met"),
    *("n", "missed", "risk", "risk_high"),
]

# A time is a difference of two clock readings, so a constant 30 ms comes out a hair above 30 ms.
_ROUNDING = 1e-9


def targets_of(scenario: PlatformScenario, name: str) -> dict[str, Target]:
    """Those that apply to a strategy."""
    strategy = scenario.strategies[name]
    return {key: one for key, one in scenario.targets.items() if scenario.has(strategy, key)}


def misses(values: Mapping[str, float], targets: Mapping[str, Target]) -> set[str]:
    """The targets that one replication misses. A metric without a value is missed."""
    return {
        metric
        for metric, target in targets.items()
        if not all(_keeps(values.get(metric, math.nan), *bound) for bound in _bounds(target))
    }


def table(judged: Replications, scenario: PlatformScenario) -> pd.DataFrame:
    """A row for each bound. Without a risk, it is judged on the interval, or on a lone value."""
    rows = []
    for name, runs in judged.items():
        for metric, target in targets_of(scenario, name).items():
            mean, low, high, _ = estimate(runs, metric, scenario)
            missed = sum(bool(misses(run, {metric: target})) for run in runs)
            risk_high = risk_ruled_out(missed, len(runs))
            for bound, limit in _bounds(target):
                worst = np.fmin(mean, low) if bound == "min" else np.fmax(mean, high)
                met = risk_high <= target.risk if target.risk else _keeps(worst, bound, limit)
                risks = len(runs), missed, target.risk or np.nan, risk_high
                rows.append((name, metric, bound, limit, mean, low, high, met, *risks))
    return frame(rows, COLUMNS)


def _bounds(target: Target) -> list[tuple[str, float]]:
    given = (("min", target.min), ("max", target.max))
    return [(bound, limit) for bound, limit in given if limit is not None]


def _keeps(value: float, bound: str, limit: float) -> bool:
    return bool(value >= limit - _ROUNDING if bound == "min" else value <= limit + _ROUNDING)
