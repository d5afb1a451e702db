"""What happened in a run, as flat records, and the metrics that are computed from them."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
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
"""In place of a kind, for an item that came with an earlier one, in a stage."""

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
"""For the run's log: when, what, and to which pool, if it happened to one."""


Span = tuple[float, float]
ALWAYS: Span = (-math.inf, math.inf)

_PERCENTILES = {"latency_p50": 50, "latency_p95": 95, "latency_p99": 99}
_ATTEMPTS = {"timeouts": ("timeouts", 0), "retries": ("attempts", 1), "refusals": ("refused", 0)}
"""Each count's column, and how many of a request's it leaves out."""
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
        """From tables with the columns of sessions.parquet and requests.parquet.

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
        """Counts cover everyone, and the metrics of requests those first sent within `span`.

        Those of requests take a pass over the log each, so any that is not `wanted` may be missing.
        """
        metrics = self._counts(wanted)
        for suffix, column, asked in self._by_kind(span, wanted):
            # In this order, only one column of a long log is in memory at a time.
            found = {}
            if asked("wait_mean"):
                attempts = column("attempts").sum(dtype=int)
                found["wait_mean"] = column("wait").sum() / attempts if attempts else np.nan
            windows = _windows(column("ended"), window) if asked("worst_latency_p95") else None
            latency, answered = column("latency"), column("outcome") == COMPLETED
            by_window = [
                _statistics(latency[rows].copy(), answered[rows])["latency_p95"]
                for rows in windows or ()
            ]
            found |= _statistics(latency, answered) | {"error_rate": _mean(~answered)}
            if windows is not None:
                found["worst_latency_p95"] = max([found["latency_p95"], *by_window])
            del latency
            metrics |= {name + suffix: value for name, value in found.items()}
        return metrics

    def metrics_for_targets(
        self, window: float = 60.0, span: Span = ALWAYS, wanted: Collection[str] | None = None
    ) -> dict[str, float]:
        """The values that a target is held to, where failures would flatter those of `metrics`.

        A percentile is infinite if fewer than that share of the requests were ever answered, and
        a mean if fewer than half were. A refused attempt has no wait to lower the mean with.
        """
        values = {}
        for suffix, column, _ in self._by_kind(span, wanted):
            answered = column("outcome") == COMPLETED
            if refused := column("refused").sum(dtype=int):
                accepted = column("attempts").sum(dtype=int) - refused
                waited = column("wait").sum()
                values[f"wait_mean{suffix}"] = waited / accepted if accepted else math.inf
            if answered.all():
                continue
            windows = _windows(column("ended"), window)
            parts = [answered, *(answered[rows] for rows in windows)]
            for name, percent in (_PERCENTILES | {"latency_mean": 50, "wait_mean": 50}).items():
                if 100 * answered.sum() < percent * len(answered):
                    values[name + suffix] = math.inf
            if any(100 * part.sum() < 95 * len(part) for part in parts):
                values[f"worst_latency_p95{suffix}"] = math.inf
        return values

    def timeline(
        self, edges: Floats, ended_by: Ints | None = None, kinds: Sequence[str] = ()
    ) -> pd.DataFrame:
        """A row for each window between `edges`. Each of `kinds` gets a `latency_p95.KIND`.

        `ended_by` counts the requests that had ended at each edge, which settles those on one.
        """
        visits, requests = self.visits, self.requests

        def counts(times: Floats) -> Ints:
            windows = np.searchsorted(edges[1:-1], times[~np.isnan(times)], "right")
            return np.bincount(windows, minlength=len(edges) - 1)

        came, admitted, left = (counts(t) for t in (self.times, visits["admitted"], visits["left"]))
        left_outside = counts(visits["left"][np.isnan(visits["admitted"])])
        if ended_by is None:
            ended_by = np.append(np.searchsorted(requests["ended"], edges[:-1]), len(requests))
        windows = []
        for part in np.split(requests, ended_by[1:-1]):
            latency, answered = part["latency"], part["outcome"] == COMPLETED
            found = _statistics(latency.copy(), answered) | {"errors": len(part) - answered.sum()}
            for kind in kinds:
                own = part["kind"] == self.kinds.index(kind)
                found[f"latency_p95.{kind}"] = _statistics(latency[own], answered[own])[
                    "latency_p95"
                ]
            windows.append(found)
        latencies = pd.DataFrame(windows)
        columns = {
            "time": edges[:-1],
            "width": np.diff(edges),
            "arrived": came,
            **{o: counts(visits["left"][visits["outcome"] == n]) for n, o in enumerate(OUTCOMES)},
            "fallbacks": counts(visits["admitted"][visits["fallback"]]),
            "requests": np.diff(ended_by),
            "errors": latencies["errors"],
            "waiting_room": np.cumsum(came - admitted - left_outside),
            "students": np.cumsum(admitted + left_outside - left),
            **latencies[["latency_p50", "latency_p95", *(f"latency_p95.{one}" for one in kinds)]],
        }
        return pd.DataFrame(columns)

    def request_table(self, rows: slice | Ints = slice(None)) -> pd.DataFrame:
        """Some of the requests, as in requests.parquet."""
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

    def _counts(self, wanted: Collection[str] | None) -> dict[str, float]:
        visits, requests = self.visits, self.requests
        outcomes = np.bincount(visits["outcome"], minlength=len(OUTCOMES))
        completed = visits["outcome"] == COMPLETED
        diagnosing = visits["diagnosed"] - visits["finished"]
        held = np.where(np.isnan(visits["admitted"]), visits["left"], visits["admitted"])
        return {
            "arrivals": len(visits),
            **dict(zip(OUTCOMES, outcomes.tolist(), strict=True)),
            "completion_rate": _mean(completed),
            "requests": len(requests),
            **{
                name: requests[column].sum(dtype=int) - first * len(requests)
                for name, (column, first) in _ATTEMPTS.items()
                if wanted is None or name in wanted
            },
            "reconnects": visits["reconnects"].sum(dtype=int),
            **_mean_and_p95("time_to_diagnosis", diagnosing[completed]),
            **_mean_and_p95("admission_wait", np.maximum(held - self.times, 0)),
            "fallback_rate": _mean(visits["fallback"]),
        }

    def _by_kind(
        self, span: Span, wanted: Collection[str] | None
    ) -> Iterator[tuple[str, Callable[[str], np.ndarray], Callable[[str], bool]]]:
        """The requests first sent within `span`: all, and then each kind's, if a metric is wanted.

        Each comes with its metrics' suffix, a reader of its columns, and a test for wanted ones.
        """
        requests, counted = self.requests, None
        if span != ALWAYS:
            sent = requests["ended"] - requests["latency"]
            counted = (sent >= span[0]) & (sent <= span[1])
        for number, suffix in enumerate(["", *(f".{kind}" for kind in self.kinds)], -1):

            def asked(metric: str, suffix: str = suffix) -> bool:
                return wanted is None or metric + suffix in wanted

            if any(map(asked, REQUEST_METRICS)):
                chosen = counted
                if suffix:
                    chosen = (requests["kind"] == number) & (True if counted is None else counted)
                rows = slice(None) if chosen is None else np.flatnonzero(chosen)
                yield suffix, partial(_column, requests, rows), asked


def _column(requests: Records, rows: slice | Ints, name: str) -> np.ndarray:
    """A copy, which its reader may change."""
    return requests[name][rows] if isinstance(rows, np.ndarray) else requests[name].copy()


def _statistics(latency: Floats, answered: Mask) -> dict[str, float]:
    """Of all requests, or of the answered ones where that is higher: a quick failure is no help.

    It sorts `latency` in place.
    """
    groups = [latency] if answered.all() or not answered.any() else [latency, latency[answered]]
    for group in groups:
        group.sort()
    return {"latency_mean": max(map(_mean, groups))} | {
        name: max(_percentile(group, percent) for group in groups)
        for name, percent in _PERCENTILES.items()
    }


def _percentile(ordered: Floats, percent: int) -> float:
    """The least of the sorted values that `percent` of them do not exceed."""
    return float(ordered[-(-percent * len(ordered) // 100) - 1]) if len(ordered) else math.nan


def _windows(ended: Floats, window: float) -> list[slice]:
    """Those with enough requests for a percentile. Requests are in order, so each is a slice."""
    np.floor(np.divide(ended, window, out=ended), out=ended)
    edges = [0, *(np.flatnonzero(ended[1:] != ended[:-1]) + 1).tolist(), len(ended)]
    return [slice(a, b) for a, b in pairwise(edges) if b - a >= _MIN_REQUESTS_A_WINDOW]


def _outcome_codes(table: pd.DataFrame) -> Ints:
    codes = pd.Index(OUTCOMES).get_indexer(table["outcome"].astype(str))
    if (codes < 0).any():
        raise ValueError(f"an outcome must be one of {', '.join(OUTCOMES)}")
    return codes


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else math.nan


def _mean_and_p95(name: str, values: Floats) -> dict[str, float]:
    return {f"{name}_mean": _mean(values), f"{name}_p95": _percentile(np.sort(values), 95)}
