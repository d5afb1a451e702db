"""What the simulation expects of one run of a real system."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from cat_sim.config.platform.scenario import PlatformScenario
from cat_sim.live.measurement import Measurement, compared_metrics
from cat_sim.serving.options import MAIN_POOL, Platform
from cat_sim.serving.traffic import Traffic
from cat_sim.studies.platform.task import Task

RANGE = ["predicted", "low", "high"]

_OF_VISITS = ("arrivals", "completion_rate", "requests", "timeouts", "retries")
_OF_REQUESTS = ("latency_mean", "latency_p50", "latency_p95", "latency_p99", "error_rate")
_MIN_REPLICATIONS, _MAX_REPLICATIONS = 5, 40
_REQUESTS_IN_ALL = 2_000_000
_WINDOWS = 30
_WIDTHS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 21_600, 86_400)


@dataclass(frozen=True, eq=False)
class Prediction:
    metrics: pd.DataFrame
    """A row for each replication, and a column for each metric."""
    over_time: pd.DataFrame
    """The rows of `over_time`, from all replications."""
    width: float
    """Of a window of time."""

    @classmethod
    def of(cls, task: Task, replications: int | None) -> "Prediction":
        """By default there are as many replications as take a few seconds."""
        traffic = task.simulate()
        affordable = _REQUESTS_IN_ALL // max(1, len(traffic.requests))
        count = replications or min(max(affordable, _MIN_REPLICATIONS), _MAX_REPLICATIONS)
        width = next((one for one in _WIDTHS if one * _WINDOWS >= _end(traffic)), _WIDTHS[-1])
        metrics, courses = [], []
        for number in range(count):
            traffic = task.afresh(number).simulate() if number else traffic
            metrics.append(compared_metrics(traffic, task.scenario.window))
            courses.append(over_time(traffic, width))
        return cls(pd.DataFrame(metrics, dtype=float), pd.concat(courses), width)

    def beside(self, measured: Measurement, scenario: PlatformScenario) -> pd.DataFrame:
        """The rows of comparison.csv. A kind of request that one side lacks has a count of 0."""
        kinds = dict.fromkeys([*scenario.platform.network.kinds, *measured.traffic.kinds])
        values, counts = (
            measured.metrics(scenario.window, kinds),
            [f"requests.{kind}" for kind in kinds],
        )
        by_kind = [f"{metric}.{kind}" for kind in kinds for metric in ("requests", *_OF_REQUESTS)]
        runs = self.metrics.reindex(columns=[*_OF_VISITS, *_OF_REQUESTS, *by_kind])
        runs[counts] = runs[counts].fillna(0)
        table = pd.DataFrame([expected_range(own) for _, own in runs.items()], columns=RANGE)
        table["high"] = np.minimum(table["high"], [scenario.limits(name)[1] for name in runs])
        table.insert(0, "measured", pd.Series(values, dtype=float).reindex(runs.columns).to_numpy())
        table.insert(0, "metric", runs.columns)
        unused = table["metric"].isin(counts) & (table["measured"] + table["predicted"] == 0)
        return table[~unused].dropna(subset=["measured", "predicted"], how="all")


def over_time(traffic: Traffic, width: float) -> pd.DataFrame:
    """`time`, `metric` and `value`: the requests that end each second, and their p95 latency."""
    timeline = traffic.timeline(width * np.arange(_end(traffic) // width + 2))
    timeline["request_rate"] = timeline["requests"] / width
    return timeline.melt("time", ["request_rate", "latency_p95"], "metric")


def expected_range(values: pd.Series) -> tuple[float, float, float]:
    """The mean, and a 95% prediction interval for one more run.

    It is Student's, widened to the replications' own 2.5% and 97.5% points where they are skewed.
    """
    values = values.dropna()
    if (count := len(values)) < 2:
        return values.mean(), math.nan, math.nan
    margin = stdtrit(count - 1, 0.975) * values.std() * math.sqrt(1 + 1 / count)
    mean, (low, high) = values.mean(), values.quantile([0.025, 0.975])
    return mean, max(0.0, min(mean - margin, low)), max(mean + margin, high)


def peak_rate(task: Task) -> int:
    """The most requests in any one second, if the server answers at once and nobody retries."""
    platform = task.scenario.platform
    at_once = {kind: {"pool": MAIN_POOL, "service": 0} for kind in platform.network.routes}
    unlimited = Platform.model_validate(
        {"workers": 10**6, "routes": at_once}
        | {key: getattr(platform, key) for key in ("every", "visit", "time_limit", "closes")}
    )
    scenario = task.scenario.model_copy(update={"platform": unlimited})
    sent = replace(task, scenario=scenario).simulate().requests["ended"]
    return int((np.searchsorted(sent, sent + 1) - np.arange(len(sent))).max(initial=0))


def _end(traffic: Traffic) -> float:
    return float(traffic.requests["ended"].max(initial=0))
