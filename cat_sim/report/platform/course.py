"""One replication over time: what its students met, and what broke first."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product, zip_longest
from typing import NamedTuple

import pandas as pd

from cat_sim.report.parts import Chart
from cat_sim.report.platform import timeline
from cat_sim.report.platform.cases import OUTCOMES, Case, PlatformSection
from cat_sim.report.results import where

_SHORTAGES = {"overdemand": ("demand", "workers"), "cpu_overdemand": ("cpu_demand", "cores")}
_TROUBLE = (
    *("closes", "outage_start", "stall_start", *_SHORTAGES, "first_timeout", "first_refusal"),
    *("first_fallback", "first_reconnect", "first_abandoned", "first_rejected", "first_unfinished"),
)
"""Within one instant, a cause comes before its effect."""
_NO_TROUBLE = ("first_time_limit", "first_scale_up", "first_scale_down", "retraining", "release")
_EVENTS = (*_TROUBLE, *_NO_TROUBLE)
_FAILED = ("first_timeout", "first_refusal")
_MAX_TOLD = 3
_NO_WAIT = 0.001


class Event(NamedTuple):
    time: float
    kind: str
    pool: str
    """Empty unless it happened to one of several."""


@dataclass(frozen=True, eq=False)
class Course:
    """The replication of a case in which the queue was longest."""

    case: Case

    @cached_property
    def windows(self) -> pd.DataFrame:
        rows = self.case.rows("timeline")
        queues = rows[[self.column("queue_max", pool) for pool in self.case.pools]].sum(axis=1)
        return where(rows, replication=queues.groupby(rows["replication"]).max().idxmax())

    @cached_property
    def incident(self) -> pd.DataFrame:
        return self._own("incident")

    @property
    def exists(self) -> bool:
        return not self.case.rows("timeline").empty

    @property
    def is_one_of_several(self) -> bool:
        return self.case.rows("timeline")["replication"].nunique() > 1

    def column(self, name: str, pool: str) -> str:
        """A lone pool, and any in a run of the first release, has only the bare columns."""
        own = self.case.of_pool(name, pool)
        return own if own in self.case.results.table("timeline") else name

    @cached_property
    def pools(self) -> list[str]:
        """Those that have columns of their own, the most loaded first."""
        by_load = dict.fromkeys([*(pool for pool, _ in self.case.loads), *self.case.pools])
        first = next(iter(self.case.pools))
        return [pool for pool in by_load if pool == first or self.column("busy", pool) != "busy"]

    @cached_property
    def events(self) -> list[Event]:
        """The first of each kind in each pool, in order."""
        firsts = {key: min(times) for key, times in self._moments.items()}
        failed = min((time for (kind, _), time in firsts.items() if kind in _FAILED), default=None)
        for pool, kind in product(self.pools if self.case.overloaded else (), _SHORTAGES):
            # Wide windows can average an early burst away, and then date the overload too late.
            if (start := self._overdemand(pool, *_SHORTAGES[kind])) is not None and (
                failed is None or start <= failed
            ):
                firsts[kind, pool if len(self.case.pools) > 1 else ""] = start
        listed = [Event(time, *key) for key, time in firsts.items() if key[0] in _EVENTS]
        return sorted(listed, key=lambda event: (event.time, _EVENTS.index(event.kind)))

    @property
    def trouble(self) -> list[Event]:
        """The first few signs of it, and each disruption."""
        found = [event for event in self.events if event.kind in _TROUBLE]
        return found[:_MAX_TOLD] + [e for e in found[_MAX_TOLD:] if e.kind.endswith("_start")]

    @cached_property
    def disruptions(self) -> list[tuple[float, float]]:
        """When each outage or stall starts and ends. The run may end first."""
        last = (self.windows["time"] + self.windows["width"]).max()
        return [
            span
            for (kind, pool), starts in self._moments.items()
            if kind.endswith("_start")
            for ends in [self._moments.get((kind.replace("_start", "_end"), pool), [])]
            for span in zip_longest(starts, ends, fillvalue=last)
        ]

    def has_cores(self, pool: str) -> bool:
        return bool(self.case.pools[pool].get("cores"))

    def _overdemand(self, pool: str, asked: str, there: str) -> float | None:
        """When demand first passes the supply. That a stopped pool falls short is no news."""
        if there == "cores" and not self.has_cores(pool):
            return None
        windows = self.windows
        demand, workers = (windows[self.column(name, pool)] for name in (asked, there))
        for start, width in windows.loc[demand > workers + 1e-6, ["time", "width"]].to_numpy()[:1]:
            if not any(
                begins < start + width and start < ends for begins, ends in self.disruptions
            ):
                return start
        return None

    @cached_property
    def _moments(self) -> dict[tuple[str, str], list[float]]:
        if (rows := self._own("events")).empty:
            return {}
        named = rows.get("pool", pd.Series("", rows.index)).fillna("")
        pools = named.where(named.isin(self.case.pools) & (len(self.case.pools) > 1), "")
        return {key: sorted(times) for key, times in rows["time"].groupby([rows["event"], pools])}

    def _own(self, table: str) -> pd.DataFrame:
        rows = self.case.rows(table)
        return rows if rows.empty else where(rows, replication=self.windows["replication"].iloc[0])


class OverTime(PlatformSection):
    heading = "The run over time"
    template = "platform/course"

    def applies(self) -> bool:
        return True

    def findings(self) -> Iterator[str]:
        cases, case = self.cases, self.cases.hardest
        if cases.is_empty:
            return
        slow = any(target.name.startswith("latency") for target in case.missed)
        counts = [case.mean(outcome) for outcome in OUTCOMES]
        yield self.say(
            "account",
            case,
            targets=(case.missed or case.targets)[:_MAX_TOLD],
            counts=counts if not pd.isna([*counts, case.mean("arrivals")]).any() else [],
            all_alike=case.hardship == cases.easiest.hardship,
            hardly_queues=slow
            and case.mean("wait_mean") < _NO_WAIT
            and not case.mean("refusals", 0),
        )
        if (case.overloaded or case.holds is False) and (course := Course(case)).exists:
            yield self.say("what_broke", course)

    def parts(self) -> Iterator[Chart]:
        cases = self.cases
        contrast = cases.hardest.holds is False or len(self.results.names) > 1
        shown = [cases.hardest, cases.easiest][: 1 + (contrast and len(cases.all) > 1)]
        if not (courses := [course for course in map(Course, shown) if course.exists]):
            return
        columns = [_column(course, course.windows) for course in courses]
        caption = self.say("caption", courses)
        yield Chart("timeline", "The run over time", caption, partial(timeline.draw, columns))
        if len((worst := courses[0]).incident):
            close_up = _column(worst, worst.incident)
            caption = self.say("close_up", worst, close_up.start, close_up.end)
            draw = partial(timeline.draw, [close_up])
            yield Chart("incident", self.say("close_up_title", worst), caption, draw)


def _column(course: Course, windows: pd.DataFrame) -> timeline.Column:
    case, whole = course.case, course.windows
    limits = {t.name: t.limit for t in case.targets if t.is_max and t.name in windows}
    start, lost = windows["time"].iloc[0], whole[list(OUTCOMES[1:])].sum(axis=1)
    return timeline.Column(
        title=case.label,
        windows=windows,
        pools={
            pool if len(case.pools) > 1 else "": partial(course.column, pool=pool)
            for pool in course.pools
        },
        with_cores=[
            pool if len(case.pools) > 1 else "" for pool in course.pools if course.has_cores(pool)
        ],
        events=[event.time for event in course.events],
        disruptions=course.disruptions,
        limits={name: limit for name, limit in limits.items() if name.startswith("latency")},
        lost_before=lost[whole["time"] + whole["width"] <= start].sum(),
    )
