"""From each replication's metrics to the summary and the paired differences."""

from collections.abc import Mapping, Sequence
from itertools import permutations

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from cat_sim.arrays import Floats
from cat_sim.config.platform import PlatformScenario
from cat_sim.metrics.tally import ANY
from cat_sim.studies import targets
from cat_sim.studies.tables import INTERVAL, frame

Replications = Mapping[str, Sequence[Mapping[str, float]]]
"""Strategy -> each replication's metrics."""


def replications(found: Replications, metrics: Sequence[str]) -> pd.DataFrame:
    rows = [
        (name, number, metric, float(run[metric]))
        for name, runs in found.items()
        for number, run in enumerate(runs)
        for metric in metrics
        if not np.isnan(run.get(metric, np.nan))
    ]
    return frame(rows, ["name", "replication", "metric", "value"])


def summary(found: Replications, scenario: PlatformScenario) -> pd.DataFrame:
    rows = [
        (name, None, metric, *estimate(runs, metric, scenario))
        for name, runs in found.items()
        for metric in scenario.wanted_metrics
    ]
    return frame((row for row in rows if row[-1]), ["name", "k", "metric", *INTERVAL])


def differences(found: Replications, metrics: Sequence[str]) -> pd.DataFrame:
    """`name` minus `versus`, replication by replication, for every ordered pair."""
    rows = [
        (name, versus, None, metric, *_estimate(_values(ours, metric) - _values(theirs, metric)))
        for metric in metrics
        for (name, ours), (versus, theirs) in permutations(found.items(), 2)
    ]
    return frame((row for row in rows if row[-1]), ["name", "versus", "k", "metric", *INTERVAL])


def estimate(
    runs: Sequence[Mapping[str, float]], metric: str, scenario: PlatformScenario
) -> tuple[float, float, float, int]:
    """A metric's mean over replications, its 95% interval, and how many had a value."""
    values = _values(runs, metric)
    mean, low, high, count = _estimate(values, scenario.limits(metric))
    if metric == "miss_rate" and count > 1:
        # Student's interval would take a few replications without a miss for certainty.
        low, high = binomtest(int(values.sum()), count).proportion_ci()
    return mean, low, high, count


def _values(runs: Sequence[Mapping[str, float]], metric: str) -> Floats:
    return np.array([run.get(metric, np.nan) for run in runs], float)


def _estimate(values: Floats, limits: tuple[float, float] = ANY) -> tuple[float, float, float, int]:
    return *targets.estimate(values, limits), int((~np.isnan(values)).sum())
