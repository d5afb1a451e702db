"""The replication of a case in which the queue was longest, and what happened in it when."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product, zip_longest
from typing import NamedTuple

import pandas as pd

from cat_sim.report.platform.cases import Case, of_pool
from cat_sim.report.results import where
from cat_sim.report.wording import duration

_TROUBLE = {
    "closes": "the exam closes and all who still write hand in",
    "outage_start": "the workers{of_pool} go down",
    "stall_start": "the workers{of_pool} stall",
    "too_few_workers": "demand passes the workers{of_pool}",
    "too_few_cores": "demand passes the cores{of_pool}",
    "first_timeout": "the first request times out",
    "first_refusal": "a full queue first refuses a request",
    "first_fallback": "the fallback test is first given",
    "first_reconnect": "the first student reconnects",
    "first_abandoned": "the first student abandons the test",
    "first_rejected": "the first student is rejected",
    "first_unfinished": "the first visit is cut off",
}
"""Each kind of event that shows trouble. Within one instant, a cause comes before its effect."""
_EVENTS = _TROUBLE | {
    "first_time_limit": "the first student reaches the time limit",
    "first_scale_up": "the workers{of_pool} first scale up",
    "first_scale_down": "the workers{of_pool} first scale down",
    "retraining": "the first retraining starts",
    "release": "the first retrained model is released",
}
_SHORTAGES = {"too_few_workers": ("demand", "workers"), "too_few_cores": ("cpu_demand", "cores")}
"""These events are not in events.csv. Each starts where one timeline column passes another."""
_MAX_TOLD = 3


class Event(NamedTuple):
    time: float
    kind: str
    pool: str
    """It is empty unless the event happened to one of several pools."""

    def __str__(self) -> str:
        what = _EVENTS[self.kind].format(of_pool=f" of the {self.pool} pool" if self.pool else "")
        if self.time < 120:
            return f"{what} at {duration(self.time) if self.time else 'the start'}"
        minutes, seconds = divmod(round(self.time), 60)
        hours, minutes = divmod(minutes, 60)
        parts = {"h": hours, "min": minutes, "s": seconds}
        return f"{what} at {' '.join(f'{n} {unit}' for unit, n in parts.items() if n)}"


@dataclass(frozen=True, eq=False)
class WorstReplication:
    """That of a case which has rows in timeline.csv."""

    case: Case

    @cached_property
    def windows(self) -> pd.DataFrame:
        """Its rows of timeline.csv."""
        rows = self.case.rows("timeline")
        queues = rows[[self.column("queue_max", pool) for pool in self.case.pools]].sum(axis=1)
        return where(rows, replication=queues.groupby(rows["replication"]).max().idxmax())

    def rows(self, table: str) -> pd.DataFrame:
        """Return its rows of another table."""
        rows = self.case.rows(table)
        return rows if rows.empty else where(rows, replication=self.windows["replication"].iloc[0])

    def column(self, name: str, pool: str) -> str:
        """Name a pool's column of the timeline. The bare name is that of the first pool."""
        own = of_pool(name, pool)
        return own if own in self.case.results.table("timeline") else name

    @cached_property
    def pools(self) -> list[str]:
        """The pools that the timeline has, with the most loaded first."""
        by_load = dict.fromkeys([*(pool for pool, _ in self.case.loads), *self.case.pools])
        first = next(iter(self.case.pools))
        return [pool for pool in by_load if pool == first or self.column("busy", pool) != "busy"]

    def has_cores(self, pool: str) -> bool:
        return pool in self.pools and bool(self.case.pools[pool].get("cores"))

    @cached_property
    def events(self) -> list[Event]:
        """The first event of each kind in each pool, in order."""
        firsts = {key: min(times) for key, times in self._times.items()}
        failures = (
            t for (kind, _), t in firsts.items() if kind in ("first_timeout", "first_refusal")
        )
        first_failure = min(failures, default=float("inf"))
        for pool, kind in product(self.pools if self.case.is_overloaded else (), _SHORTAGES):
            # Wide windows can average an early burst away, and then date the shortage too late.
            if (start := self._shortage(pool, kind)) is not None and start <= first_failure:
                firsts[kind, pool if len(self.case.pools) > 1 else ""] = start
        known = [Event(time, *key) for key, time in firsts.items() if key[0] in _EVENTS]
        return sorted(known, key=lambda event: (event.time, [*_EVENTS].index(event.kind)))

    @property
    def trouble(self) -> list[Event]:
        """The first few signs of trouble, and each later outage or stall."""
        found = [event for event in self.events if event.kind in _TROUBLE]
        return found[:_MAX_TOLD] + [e for e in found[_MAX_TOLD:] if e.kind.endswith("_start")]

    @cached_property
    def disruptions(self) -> list[tuple[float, float]]:
        """When each outage or stall starts and ends. The run may end first."""
        last, spans = (self.windows["time"] + self.windows["width"]).max(), []
        for (kind, pool), starts in self._times.items():
            if kind.endswith("_start"):
                ends = self._times.get((kind.replace("_start", "_end"), pool), [])
                spans += list(zip_longest(starts, ends, fillvalue=last))
        return spans

    def _shortage(self, pool: str, kind: str) -> float | None:
        """Find when demand first passes supply, unless that is during an outage or a stall."""
        if kind == "too_few_cores" and not self.has_cores(pool):
            return None
        demand, supply = (self.windows[self.column(name, pool)] for name in _SHORTAGES[kind])
        if (short := self.windows[demand > supply + 1e-6]).empty:
            return None
        start, width = short[["time", "width"]].iloc[0]
        is_disrupted = any(begin < start + width and start < end for begin, end in self.disruptions)
        return None if is_disrupted else start

    @cached_property
    def _times(self) -> dict[tuple[str, str], list[float]]:
        """Every time at which each kind of event happened, by kind and pool."""
        if (rows := self.rows("events")).empty:
            return {}
        is_named = rows["pool"].isin(self.case.pools) & (len(self.case.pools) > 1)
        keys = [rows["event"], rows["pool"].where(is_named, "")]
        return {key: sorted(times) for key, times in rows["time"].groupby(keys)}
