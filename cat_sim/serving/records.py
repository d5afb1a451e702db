"""What happened in a run, as flat records, and the metrics that are computed from them."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.metrics.platform import REQUEST_METRICS

KINDS = ("first_stage", "next_item", "diagnosis")
"""The requests of a test. A platform's other kinds are numbered after them, `login` first."""
FIRST_STAGE, NEXT_ITEM, DIAGNOSIS = range(3)
LOGIN = "login"
BUILT_IN_KINDS = (LOGIN, *KINDS)
NO_REQUEST = -1
"""Stands in place of a kind for an item that came with an earlier one, in the same stage."""

OUTCOMES = ("completed", "abandoned", "rejected", "unfinished")
COMPLETED, ABANDONED, REJECTED, UNFINISHED = range(4)

Records = NDArray[np.void]

REQUEST = np.dtype(
    [
        ("arrival", "<i4"),
        ("step", "<i4"),  # items answered before it
        ("kind", "u1"),
        ("outcome", "u1"),
        ("attempts", "u1"),
        ("refused", "u1"),  # attempts that found the queue full
        ("timeouts", "u1"),  # attempts that timed out
        ("ended", "<f8"),
        ("latency", "<f8"),
        ("wait", "<f8"),  # in the queue, over all attempts
    ]
)

VISIT = np.dtype(
    [
        ("admitted", "f8"),  # NaN for a student who never left the waiting room
        ("finished", "f8"),  # when the test was handed in, or NaN
        ("diagnosed", "f8"),
        ("left", "f8"),
        ("outcome", "u1"),
        ("fallback", "?"),
        ("timed_out", "?"),  # a deadline ended the test
        ("seen", "i4"),
        ("answered", "i4"),
        ("release", "i4"),  # how many retrainings came before the models that steered the test
        ("diagnosed_by", "i4"),  # and before those that diagnosed it
        ("reconnects", "u1"),
    ]
)

LogEntry = tuple[float, str, str]
"""A row of events.csv: when something happened, what it was, and to which pool, if any."""

Span = tuple[float, float]
ALWAYS: Span = (-math.inf, math.inf)

_PERCENTILES = {"latency_p50": 50, "latency_p95": 95, "latency_p99": 99}
_MIN_REQUESTS_A_WINDOW = 20


@dataclass(frozen=True, eq=False)
class Traffic:
    """Every arrival and every request of one run. Their metrics are worked out here alone."""

    kinds: Sequence[str]
    times: Floats
    """When each student arrived."""
    visits: Records
    requests: Records
    """In the order in which they ended."""

    @classmethod
    def from_tables(cls, sessions: pd.DataFrame, requests: pd.DataFrame) -> "Traffic":
        """Read tables with the columns of sessions.parquet and requests.parquet.

        Sessions need `arrived`, `left` and `outcome`, and requests `kind`, `outcome`, `sent` and
        `latency`. A metric of a time that is not given is NaN.
        """
        visits = np.zeros(len(sessions), VISIT)
        given = {"admitted": sessions["arrived"], "finished": np.nan, "reconnects": 0}
        for name, default in (given | {"fallback": False, "left": np.nan}).items():
            visits[name] = sessions.get(name, default)
        visits["diagnosed"] = sessions.get("diagnosed", visits["left"])
        visits["outcome"] = _outcome_codes(sessions)
        records = np.zeros(len(requests), REQUEST)
        for name, default in {"wait": np.nan, "attempts": 1, "refused": 0, "timeouts": 0}.items():
            records[name] = requests.get(name, default)
        for name in ("arrival", "step"):
            records[name] = requests.get(name, 0) - 1
        kinds = pd.Categorical(requests["kind"])
        if len(kinds.categories) > (most := np.iinfo(REQUEST["kind"]).max):
            raise ValueError(f"there can be at most {most} kinds of request")
        records["kind"], records["outcome"] = kinds.codes, _outcome_codes(requests)
        records["latency"] = requests["latency"]
        records["ended"] = requests["sent"] + requests["latency"]
        records = records[np.argsort(records["ended"], kind="stable")]
        return cls(list(kinds.categories), sessions["arrived"].to_numpy(float), visits, records)

    def metrics(
        self, window: float = 60.0, span: Span = ALWAYS, wanted: Collection[str] | None = None
    ) -> dict[str, float]:
        """Compute the metrics. Those of requests cover the ones first sent within `span`.

        Each metric of requests takes a pass over the log, so any that is not `wanted` may be
        missing. A metric of one kind is named as in `latency_p95.login`.
        """
        metrics = self._visit_metrics() | self._attempt_counts(wanted)
        for group in self._request_groups(span, wanted):
            metrics |= {name + group.suffix: value for name, value in group.metrics(window).items()}
        return metrics

    def metrics_for_targets(
        self, window: float = 60.0, span: Span = ALWAYS, wanted: Collection[str] | None = None
    ) -> dict[str, float]:
        """Compute the values that a target is held to, where failures flatter those of `metrics`.

        A percentile is infinite if fewer than that share of the requests were ever answered, and
        a mean if fewer than half were. A refused attempt does not lower the mean wait.
        """
        return {
            name + group.suffix: value
            for group in self._request_groups(span, wanted)
            for name, value in group.metrics_for_targets(window).items()
        }

    def timeline(
        self, edges: Floats, ended_by: Ints | None = None, kinds: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Return a row for each window between `edges`. Each of `kinds` gets a `latency_p95.KIND`.

        `ended_by` counts the requests that had ended at each edge. It decides the window of a
        request that ends exactly on one.
        """
        visits, requests = self.visits, self.requests

        def per_window(times: Floats) -> Ints:
            windows = np.searchsorted(edges[1:-1], times[~np.isnan(times)], "right")
            return np.bincount(windows, minlength=len(edges) - 1)

        arrived, admitted, left = map(per_window, (self.times, visits["admitted"], visits["left"]))
        left_the_room = per_window(visits["left"][np.isnan(visits["admitted"])])
        if ended_by is None:
            ended_by = np.append(np.searchsorted(requests["ended"], edges[:-1]), len(requests))
        errors, latencies = [], []
        for part in np.split(requests, ended_by[1:-1]):
            latency, answered = part["latency"], part["outcome"] == COMPLETED
            errors.append(len(part) - np.count_nonzero(answered))
            latencies.append(_percentiles(latency.copy(), answered, 50, 95))
            for of_kind in (part["kind"] == self.kinds.index(kind) for kind in kinds):
                latencies[-1] += _percentiles(latency[of_kind], answered[of_kind], 95)
        names = ["latency_p50", "latency_p95", *(f"latency_p95.{kind}" for kind in kinds)]
        columns = {
            "time": edges[:-1],
            "width": np.diff(edges),
            "arrived": arrived,
            **{
                outcome: per_window(visits["left"][visits["outcome"] == code])
                for code, outcome in enumerate(OUTCOMES)
            },
            "fallbacks": per_window(visits["admitted"][visits["fallback"]]),
            "requests": np.diff(ended_by),
            "errors": errors,
            "waiting_room": np.cumsum(arrived - admitted - left_the_room),
            "students": np.cumsum(admitted + left_the_room - left),
            **dict(zip(names, np.transpose(latencies), strict=True)),
        }
        return pd.DataFrame(columns)

    def request_table(self, rows: slice | Ints = slice(None)) -> pd.DataFrame:
        """Return some of the requests, as in requests.parquet."""
        requests = self.requests[rows]
        counts = ("attempts", "refused", "timeouts")
        return pd.DataFrame(
            {
                "arrival": requests["arrival"] + 1,
                "step": requests["step"] + 1,
                "kind": pd.Categorical.from_codes(requests["kind"], self.kinds),
                "outcome": pd.Categorical.from_codes(requests["outcome"], OUTCOMES),
                "sent": requests["ended"] - requests["latency"],
                **{name: requests[name] for name in ("latency", "wait")},
                **{name: requests[name].astype(np.int16) for name in counts},
            }
        )

    def _visit_metrics(self) -> dict[str, float]:
        visits = self.visits
        outcomes = np.bincount(visits["outcome"], minlength=len(OUTCOMES))
        completed = visits["outcome"] == COMPLETED
        diagnosing = visits["diagnosed"] - visits["finished"]
        left_the_room = np.where(np.isnan(visits["admitted"]), visits["left"], visits["admitted"])
        return {
            "arrivals": len(visits),
            **dict(zip(OUTCOMES, outcomes.tolist(), strict=True)),
            "completion_rate": _mean(completed),
            "reconnects": visits["reconnects"].sum(dtype=int),
            **_mean_and_p95("time_to_diagnosis", diagnosing[completed]),
            **_mean_and_p95("admission_wait", np.maximum(left_the_room - self.times, 0)),
            "fallback_rate": _mean(visits["fallback"]),
        }

    def _attempt_counts(self, wanted: Collection[str] | None) -> dict[str, float]:
        counts: dict[str, float] = {"requests": len(self.requests)}
        columns = {"timeouts": "timeouts", "retries": "attempts", "refusals": "refused"}
        for name, column in columns.items():
            if wanted is None or name in wanted:
                first_attempts = len(self.requests) if name == "retries" else 0
                counts[name] = self.requests[column].sum(dtype=int) - first_attempts
        return counts

    def _request_groups(
        self, span: Span, wanted: Collection[str] | None
    ) -> Iterator["_RequestGroup"]:
        """Yield the requests first sent within `span`: all of them, and then those of each kind."""
        requests, in_span = self.requests, None
        if span != ALWAYS:
            sent = requests["ended"] - requests["latency"]
            in_span = (sent >= span[0]) & (sent <= span[1])
        for code, suffix in enumerate(["", *(f".{kind}" for kind in self.kinds)], -1):
            names = [name for name in REQUEST_METRICS if wanted is None or name + suffix in wanted]
            if not names:
                continue
            chosen = in_span
            if suffix:
                chosen = (requests["kind"] == code) & (True if in_span is None else in_span)
            yield _RequestGroup(
                requests, None if chosen is None else np.flatnonzero(chosen), suffix, names
            )


@dataclass(frozen=True, eq=False)
class _RequestGroup:
    """Some rows of a log. A log can take gigabytes, so they are read a column at a time."""

    requests: Records
    rows: Ints | None
    suffix: str
    wanted: list[str]

    def column(self, name: str) -> np.ndarray:
        """Return a copy, which the caller may change."""
        return self.requests[name].copy() if self.rows is None else self.requests[name][self.rows]

    def metrics(self, window: float) -> dict[str, float]:
        found = {}
        if "wait_mean" in self.wanted:
            attempts = self.column("attempts").sum(dtype=int)
            found["wait_mean"] = self.column("wait").sum() / attempts if attempts else np.nan
        windows = self._windows(window) if "worst_latency_p95" in self.wanted else []
        latency, answered = self.column("latency"), self.column("outcome") == COMPLETED
        by_window = [_percentiles(latency[rows].copy(), answered[rows], 95)[0] for rows in windows]
        groups = _sorted_latencies(latency, answered)
        found["latency_mean"], found["error_rate"] = max(map(_mean, groups)), _mean(~answered)
        for name, percent in _PERCENTILES.items():
            found[name] = max(_percentile(group, percent) for group in groups)
        if "worst_latency_p95" in self.wanted:
            found["worst_latency_p95"] = max([found["latency_p95"], *by_window])
        return found

    def metrics_for_targets(self, window: float) -> dict[str, float]:
        found, answered = {}, self.column("outcome") == COMPLETED
        if refused := self.column("refused").sum(dtype=int):
            accepted = self.column("attempts").sum(dtype=int) - refused
            found["wait_mean"] = self.column("wait").sum() / accepted if accepted else math.inf
        if answered.all():
            return found
        for name, percent in (_PERCENTILES | {"latency_mean": 50, "wait_mean": 50}).items():
            if 100 * answered.sum() < percent * len(answered):
                found[name] = math.inf
        parts = [answered, *(answered[rows] for rows in self._windows(window))]
        if any(100 * part.sum() < 95 * len(part) for part in parts):
            found["worst_latency_p95"] = math.inf
        return found

    def _windows(self, window: float) -> list[slice]:
        """Return the windows of time in which enough requests ended to have a percentile."""
        number = self.column("ended")
        np.floor(np.divide(number, window, out=number), out=number)
        edges = [0, *(np.flatnonzero(number[1:] != number[:-1]) + 1).tolist(), len(number)]
        return [slice(a, b) for a, b in pairwise(edges) if b - a >= _MIN_REQUESTS_A_WINDOW]


def _sorted_latencies(latency: Floats, answered: Mask) -> list[Floats]:
    """Sort all the latencies in place, and the answered ones too if there are others.

    A statistic is the higher of the two groups', so that quick failures never lower it.
    """
    is_mixed = 0 < np.count_nonzero(answered) < len(answered)
    groups = [latency, latency[answered]] if is_mixed else [latency]
    for group in groups:
        group.sort()
    return groups


def _percentiles(latency: Floats, answered: Mask, *percents: int) -> list[float]:
    groups = _sorted_latencies(latency, answered)
    return [max(_percentile(group, percent) for group in groups) for percent in percents]


def _percentile(ordered: Floats, percent: int) -> float:
    """Return the least of some sorted values that `percent` of them do not exceed."""
    return float(ordered[-(-percent * len(ordered) // 100) - 1]) if len(ordered) else math.nan


def _outcome_codes(table: pd.DataFrame) -> Ints:
    codes = pd.Index(OUTCOMES).get_indexer(table["outcome"].astype(str))
    if (codes < 0).any():
        raise ValueError(f"an outcome must be one of {', '.join(OUTCOMES)}")
    return codes


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else math.nan


def _mean_and_p95(name: str, values: Floats) -> dict[str, float]:
    return {f"{name}_mean": _mean(values), f"{name}_p95": _percentile(np.sort(values), 95)}
