"""A scenario's prediction beside a measurement of the real system."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from uuid import uuid4

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from cat_sim.config.loading import Document
from cat_sim.config.platform import PlatformScenario
from cat_sim.data.digests import sha256
from cat_sim.errors import note
from cat_sim.live.scenario import open_task, single_test
from cat_sim.metrics.metric import describe_metrics
from cat_sim.metrics.platform import platform_metric
from cat_sim.runs import Identity, RunFolder, RunWriter
from cat_sim.serving.options import MAIN_POOL, Platform
from cat_sim.serving.records import Traffic
from cat_sim.studies import targets
from cat_sim.studies.identity import identify
from cat_sim.studies.platform.task import PlatformTask

_PREDICTED = ["predicted", "low", "high"]

_VISIT_METRICS = ("arrivals", "completion_rate", "requests", "timeouts", "retries")
_REQUEST_METRICS = ("latency_mean", "latency_p50", "latency_p95", "latency_p99", "error_rate")
_MIN_REPLICATIONS, _MAX_REPLICATIONS = 5, 40
_REQUESTS_IN_ALL = 2_000_000
_WINDOWS = 30
_WIDTHS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 21_600, 86_400)
_TABLES = ("comparison", "over_time", "requests", "sessions", "answers", "targets")


@dataclass(frozen=True, eq=False)
class Measurement:
    """What a real system did, in the tables that a simulated run has."""

    sessions: pd.DataFrame
    """It is empty if a log does not say whose each request was."""
    requests: pd.DataFrame
    answers: pd.DataFrame = field(default_factory=pd.DataFrame)
    drive_metrics: dict[str, float] = field(default_factory=dict)
    """How a drive itself went: its lag, and whether it was sound or ended early."""
    unknown: tuple[str, ...] = ()
    """The metrics that the source cannot show."""

    @cached_property
    def traffic(self) -> Traffic:
        return Traffic.from_tables(self.sessions, self.requests)

    def metrics(self, window: float, kinds: Iterable[str] = ()) -> dict[str, float]:
        """Compute the metrics that it can show. Any of `kinds` that it lacks has 0 requests."""
        none = {f"requests.{kind}": 0.0 for kind in kinds}
        found = (none | _compared_metrics(self.traffic, window)).items()
        return {n: value for n, value in found if {n, n.partition(".")[0]}.isdisjoint(self.unknown)}


@dataclass(frozen=True, eq=False)
class Prediction:
    """What the simulation expects of one run of a real system."""

    metrics: pd.DataFrame
    """A row for each replication, and a column for each metric."""
    over_time: pd.DataFrame
    """The rate of requests and their p95 latency in each window, from all replications."""
    width: float
    """The seconds of one window."""

    @classmethod
    def of(cls, task: PlatformTask, replications: int | None) -> "Prediction":
        """Simulate some replications: by default, as many as take a few seconds."""
        traffic = task.simulate()
        affordable = _REQUESTS_IN_ALL // max(1, len(traffic.requests))
        count = replications or min(max(affordable, _MIN_REPLICATIONS), _MAX_REPLICATIONS)
        width = next(
            (one for one in _WIDTHS if one * _WINDOWS >= _last_moment(traffic)), _WIDTHS[-1]
        )
        metrics, windows = [], []
        for number in range(count):
            traffic = task.for_replication(number).simulate() if number else traffic
            metrics.append(_compared_metrics(traffic, task.scenario.window))
            windows.append(_by_window(traffic, width))
        return cls(pd.DataFrame(metrics, dtype=float), pd.concat(windows), width)

    def beside(self, measured: Measurement, scenario: PlatformScenario) -> pd.DataFrame:
        """Return the rows of comparison.csv. A kind that one side lacks has 0 requests there."""
        kinds = dict.fromkeys([*scenario.platform.network.kinds, *measured.traffic.kinds])
        values = measured.metrics(scenario.window, kinds)
        counts = [f"requests.{kind}" for kind in kinds]
        by_kind = [
            f"{metric}.{kind}" for kind in kinds for metric in ("requests", *_REQUEST_METRICS)
        ]
        runs = self.metrics.reindex(columns=[*_VISIT_METRICS, *_REQUEST_METRICS, *by_kind])
        runs[counts] = runs[counts].fillna(0)
        table = pd.DataFrame(
            [_prediction_interval(own) for _, own in runs.items()], columns=_PREDICTED
        )
        table["high"] = np.minimum(table["high"], [scenario.limits(name)[1] for name in runs])
        table.insert(0, "measured", pd.Series(values, dtype=float).reindex(runs.columns).to_numpy())
        table.insert(0, "metric", runs.columns)
        unused = table["metric"].isin(counts) & (table["measured"] + table["predicted"] == 0)
        return table[~unused].dropna(subset=["measured", "predicted"], how="all")


def peak_rate(task: PlatformTask) -> int:
    """Return the most requests in any second, if the server answers at once and nobody retries."""
    platform = task.scenario.platform
    at_once = {kind: {"pool": MAIN_POOL, "service": 0} for kind in platform.network.routes}
    unlimited = Platform.model_validate(
        {"workers": 10**6, "routes": at_once}
        | {key: getattr(platform, key) for key in ("every", "visit", "time_limit", "closes")}
    )
    scenario = task.scenario.model_copy(update={"platform": unlimited})
    sent = replace(task, scenario=scenario).simulate().requests["ended"]
    return int((np.searchsorted(sent, sent + 1) - np.arange(len(sent))).max(initial=0))


class Comparison:
    """A run folder that sets a prediction beside a measurement.

    It is opened before the measurement, so a bad folder or scenario is refused before any load.
    """

    def __init__(
        self, document: Document, out: Path, overwrite: bool, log: Path | None = None
    ) -> None:
        self._document, self._out, self._overwrite = single_test(document), out, overwrite
        self._identity = _identity(self._document, log)
        RunWriter(out, self._identity, overwrite).check_tables(_TABLES)
        self.task = open_task(self._document)

    def predict(self) -> None:
        count = self._document.cells()[0].scenario.replications
        self._prediction = Prediction.of(self.task, count if count > 1 else None)

    def write(self, measured: Measurement, notes: list[str]) -> RunFolder:
        document = self._document.with_changes({"replications": len(self._prediction.metrics)})
        identity = replace(self._identity, scenario=identify(document, document.cells()).scenario)
        writer = RunWriter(self._out, identity, self._overwrite)
        with writer.writing():
            with writer.cell(0) as cell:
                for name, table in self._tables(measured):
                    cell.add(name, table)
            return writer.finish(notes, {})

    def _tables(self, measured: Measurement) -> Iterator[tuple[str, pd.DataFrame]]:
        scenario, prediction = self.task.scenario, self._prediction
        table = prediction.beside(measured, scenario)
        yield "comparison", table
        yield "metrics", describe_metrics(filter(None, map(platform_metric, table["metric"])))

        found = dict(table[["metric", "measured"]].dropna().to_numpy()) | measured.drive_metrics
        summary = pd.DataFrame({"metric": list(found), "mean": list(found.values())})
        summary = summary.assign(name=self.task.name, k=None, low=None, high=None, n=1)
        yield "summary", summary[["name", "k", "metric", "mean", "low", "high", "n"]]
        yield "over_time", _over_time(prediction, measured)
        yield "targets", self._targets(measured)
        yield "requests", measured.requests
        yield "sessions", measured.sessions
        yield "answers", measured.answers

    def _targets(self, measured: Measurement) -> pd.DataFrame:
        """Judge the targets. One measurement meets a target or misses it, and shows no risk."""
        scenario = self.task.scenario
        values = measured.metrics(scenario.window)
        known = {metric: value for metric, value in values.items() if pd.notna(value)}
        judged = {}
        for metric, target in scenario.targets.items():
            if metric in known:
                judged[metric] = target.model_copy(update={"risk": None})
            else:
                note(f"targets.{metric}: this cannot be measured from outside, and is not judged.")
        runs = {self.task.name: [known | measured.traffic.metrics_for_targets(scenario.window)]}
        scenario = scenario.model_copy(update={"targets": judged})
        return targets.targets_table(targets.judge_replications(runs, scenario))


def _identity(document: Document, log: Path | None) -> Identity:
    """Identify the run. No two drives are the same, so one is replaced only on request."""
    identity = identify(document, document.cells())
    source = sha256(log) if log else uuid4().hex
    return replace(
        identity,
        study="comparison",
        data=identity.data | ({str(log): source} if log else {}),
        inputs=(*identity.inputs, *([log] if log else [])),
        fingerprint=hashlib.sha256(f"{identity.fingerprint} {source}".encode()).hexdigest(),
    )


def _over_time(prediction: Prediction, measured: Measurement) -> pd.DataFrame:
    keys, runs = ["metric", "time"], prediction.over_time
    ranges = {key: _prediction_interval(values) for key, values in runs.groupby(keys)["value"]}
    table = pd.DataFrame(ranges.values(), pd.MultiIndex.from_tuples(ranges, names=keys), _PREDICTED)
    seen = _by_window(measured.traffic, prediction.width).set_index(keys)["value"]
    table = pd.concat([seen.rename("measured"), table], axis=1).sort_index().reset_index()
    return table[~table["metric"].isin(measured.unknown)]


def _compared_metrics(traffic: Traffic, window: float) -> dict[str, float]:
    """Compute a run's metrics, and its number of requests of each kind."""
    counts = np.bincount(traffic.requests["kind"], minlength=len(traffic.kinds))
    by_kind = zip(traffic.kinds, counts.tolist(), strict=True)
    return traffic.metrics(window) | {f"requests.{kind}": count for kind, count in by_kind}


def _by_window(traffic: Traffic, width: float) -> pd.DataFrame:
    """Return the rate of requests and their p95 latency, as `time`, `metric` and `value`."""
    timeline = traffic.timeline(width * np.arange(_last_moment(traffic) // width + 2))
    timeline["request_rate"] = timeline["requests"] / width
    return timeline.melt("time", ["request_rate", "latency_p95"], "metric")


def _prediction_interval(values: pd.Series) -> tuple[float, float, float]:
    """Return the mean, and a 95% prediction interval for one more run.

    It is Student's, widened to the replications' own 2.5% and 97.5% points where they are skewed.
    """
    values = values.dropna()
    if (count := len(values)) < 2:
        return values.mean(), math.nan, math.nan
    margin = stdtrit(count - 1, 0.975) * values.std() * math.sqrt(1 + 1 / count)
    mean, (low, high) = values.mean(), values.quantile([0.025, 0.975])
    return mean, max(0.0, min(mean - margin, low)), max(mean + margin, high)


def _last_moment(traffic: Traffic) -> float:
    return float(traffic.requests["ended"].max(initial=0))
