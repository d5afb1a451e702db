"""What the students met, as flat records, whether it was simulated or measured."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.serving.history import COMPLETED, OUTCOMES, REQUEST, VISIT, Records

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

    def metrics(self, window: float = 60.0, span: Span = ALWAYS) -> dict[str, float]:
        """Counts cover everyone, and the metrics of requests those first sent within `span`."""
        requests, metrics = self.requests, self._counts()
        for suffix, chosen in self._by_kind(span):
            latency, answered = requests["latency"][chosen], self._answered(chosen)
            attempts = requests["attempts"].sum(where=chosen, dtype=int)
            by_window = [
                _statistics(latency[rows], answered[rows])["latency_p95"]
                for rows in _windows(requests["ended"][chosen], window)
            ]
            whole = _statistics(latency, answered)
            found = {
                "wait_mean": requests["wait"].sum(where=chosen) / attempts if attempts else np.nan,
                **whole,
                "worst_latency_p95": max([whole["latency_p95"], *by_window]),
                "error_rate": _mean(~answered),
            }
            metrics |= {name + suffix: value for name, value in found.items()}
        return metrics

    def stricter(self, window: float = 60.0, span: Span = ALWAYS) -> dict[str, float]:
        """The values that a target is held to, where failures would flatter those of `metrics`.

        A percentile is infinite if fewer than that share of the requests were ever answered, and
        a mean if fewer than half were. A refused attempt has no wait to lower the mean with.
        """
        requests, values = self.requests, {}
        for suffix, chosen in self._by_kind(span):
            answered = self._answered(chosen)
            if refused := requests["refused"].sum(where=chosen, dtype=int):
                accepted = requests["attempts"].sum(where=chosen, dtype=int) - refused
                waited = requests["wait"].sum(where=chosen)
                values[f"wait_mean{suffix}"] = waited / accepted if accepted else math.inf
            windows = _windows(requests["ended"][chosen], window)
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

        def latencies(parts: list[Records]) -> pd.DataFrame:
            return pd.DataFrame(_statistics(p["latency"], p["outcome"] == COMPLETED) for p in parts)

        came, admitted, left = (counts(t) for t in (self.times, visits["admitted"], visits["left"]))
        left_outside = counts(visits["left"][np.isnan(visits["admitted"])])
        if ended_by is None:
            ended_by = np.append(np.searchsorted(requests["ended"], edges[:-1]), len(requests))
        parts = np.split(requests, ended_by[1:-1])
        columns = {
            "time": edges[:-1],
            "width": np.diff(edges),
            "arrived": came,
            **{o: counts(visits["left"][visits["outcome"] == n]) for n, o in enumerate(OUTCOMES)},
            "fallbacks": counts(visits["admitted"][visits["fallback"]]),
            "requests": np.diff(ended_by),
            "errors": [int((part["outcome"] != COMPLETED).sum()) for part in parts],
            "waiting_room": np.cumsum(came - admitted - left_outside),
            "students": np.cumsum(admitted + left_outside - left),
            **latencies(parts)[["latency_p50", "latency_p95"]],
        }
        for kind in kinds:
            own = [part[part["kind"] == self.kinds.index(kind)] for part in parts]
            columns[f"latency_p95.{kind}"] = latencies(own)["latency_p95"]
        return pd.DataFrame(columns)

    def request_table(self, rows: slice | Mask = slice(None)) -> pd.DataFrame:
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

    def _counts(self) -> dict[str, float]:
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
            "timeouts": requests["timeouts"].sum(dtype=int),
            "retries": requests["attempts"].sum(dtype=int) - len(requests),
            "refusals": requests["refused"].sum(dtype=int),
            "reconnects": visits["reconnects"].sum(dtype=int),
            **_mean_and_p95("time_to_diagnosis", diagnosing[completed]),
            **_mean_and_p95("admission_wait", np.maximum(held - self.times, 0)),
            "fallback_rate": _mean(visits["fallback"]),
        }

    def _by_kind(self, span: Span) -> Iterator[tuple[str, Mask]]:
        """The requests first sent within `span`: all, and then each kind's, with their suffix."""
        sent = self.requests["ended"] - self.requests["latency"]
        counted = (sent >= span[0]) & (sent <= span[1])
        del sent
        yield "", counted
        for number, kind in enumerate(self.kinds):
            yield f".{kind}", counted & (self.requests["kind"] == number)

    def _answered(self, chosen: Mask) -> Mask:
        return self.requests["outcome"][chosen] == COMPLETED


def _statistics(latency: Floats, answered: Mask) -> dict[str, float]:
    """Of all requests, or of the answered ones where that is higher: a quick failure is no help."""
    groups = [latency] if answered.all() or not answered.any() else [latency, latency[answered]]
    ordered = [np.sort(group) for group in groups]
    return {"latency_mean": max(map(_mean, ordered))} | {
        name: max(_percentile(group, percent) for group in ordered)
        for name, percent in _PERCENTILES.items()
    }


def _percentile(ordered: Floats, percent: int) -> float:
    """The least of the sorted values that `percent` of them do not exceed."""
    return float(ordered[-(-percent * len(ordered) // 100) - 1]) if len(ordered) else math.nan


def _windows(ended: Floats, window: float) -> list[slice]:
    """Those with enough requests for a percentile. Requests are in order, so each is a slice."""
    ended //= window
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
