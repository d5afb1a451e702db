"""One replication over time, and what broke first in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import zip_longest

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from cat_sim.report.canvas import BLUE, GREY, INK, PURPLE, VERMILION, Canvas, logarithmic
from cat_sim.report.parts import Chart, sentences
from cat_sim.report.platform.cases import OUTCOMES, Case
from cat_sim.report.results import where
from cat_sim.report.vocabulary import capital, duration, joined

_TROUBLE = {
    "outage_start": "workers go down",
    "stall_start": "the workers stall",
    "overdemand": "demand passes the workers",
    "first_timeout": "the first request times out",
    "first_refusal": "the full queue first refuses a request",
    "first_fallback": "the fallback test is first given",
    "first_abandoned": "the first student abandons the test",
    "first_rejected": "the first student is rejected",
    "first_unfinished": "the first student runs out of time",
}
_FAILED = ("first_timeout", "first_refusal")
_FAILURES = ["timeouts", "refusals"]
_EVENTS = _TROUBLE | {
    "first_scale_up": "the first extra worker is ordered",
    "first_scale_down": "the first worker is let go",
    "retraining": "the first retraining starts",
    "release": "the first retrained model is released",
}


@dataclass(frozen=True, eq=False)
class Course:
    """The replication of a case in which the queue was longest."""

    case: Case

    @cached_property
    def windows(self) -> pd.DataFrame:
        rows = self._own("timeline")
        return where(rows, replication=rows.groupby("replication")["queue_max"].max().idxmax())

    @property
    def exists(self) -> bool:
        return not self._own("timeline").empty

    @cached_property
    def events(self) -> list[tuple[float, str]]:
        """The first of each kind, in order."""
        windows = self.windows
        firsts = {event: min(times) for event, times in self._moments.items()}
        short = windows["time"][windows["demand"] > windows["workers"] + 1e-6]
        if self.case.overloaded and len(short):
            # That stopped workers cannot meet the demand is no event of its own.
            start, end = short.iloc[0], short.iloc[0] + windows["width"].iloc[0]
            stopped = any(begins < end and start < ends for begins, ends in self.disruptions)
            # Wide windows can average an early burst away, and then date the overload too late.
            if not stopped and start <= min(firsts.get(e, start) for e in _FAILED):
                firsts["overdemand"] = start
        # Within one instant, a cause is listed before its effect.
        listed = [(firsts[event], event) for event in _EVENTS if event in firsts]
        return sorted(listed, key=lambda one: one[0])

    @cached_property
    def disruptions(self) -> list[tuple[float, float]]:
        """When each outage or stall starts and ends. The run may end first."""
        last = (self.windows["time"] + self.windows["width"]).max()
        spans: list[tuple[float, float]] = []
        for kind in ("outage", "stall"):
            starts, ends = (self._moments.get(f"{kind}_{edge}", []) for edge in ("start", "end"))
            spans += zip_longest(starts, ends, fillvalue=last)
        return spans

    @cached_property
    def _moments(self) -> dict[str, list[float]]:
        if (rows := self._own("events")).empty:
            return {}
        rows = where(rows, replication=self.windows["replication"].iloc[0])
        return {str(event): sorted(times) for event, times in rows.groupby("event")["time"]}

    def what_broke(self) -> Iterator[str]:
        trouble = [(time, event) for time, event in self.events if event in _TROUBLE]
        if trouble:
            told = trouble[:3] + [one for one in trouble[3:] if one[1].endswith("_start")]
            steps = [f"{_TROUBLE[event]} {_at(time)}" for time, event in told]
            several = self._own("timeline")["replication"].nunique() > 1
            which = ", in the worst replication" * several
            yield f"What breaks first{which}: {', then '.join(steps)}."

    def _own(self, table: str) -> pd.DataFrame:
        return where(self.case.results.table(table), cell=self.case.cell, name=self.case.name)


def timeline(cases: Sequence[Case]) -> Iterator[Chart]:
    """A column for each case."""
    courses = [course for course in map(Course, cases) if course.exists]
    if not courses:
        return
    keys = [
        capital(
            f"{course.case.phrase}{': ' * bool(course.case.phrase)}"
            + joined(
                (f"({n}) {_EVENTS[e]} {_at(t)}" for n, (t, e) in enumerate(course.events, 1)),
                most=len(_EVENTS),
            )
            + "."
        )
        for course in courses
        if course.events
    ]
    caption = sentences(
        "One replication: that with the longest queue.",
        "Demand is the workers that the students would keep busy if nobody had to wait.",
        "Grey bands are outages and stalls." if any(c.disruptions for c in courses) else "",
        *keys,
    )
    yield Chart("timeline", "The run over time", caption, partial(_draw, courses))


def _at(time: float) -> str:
    if time < 120:
        return f"at {duration(time)}" if time else "at the start"
    minutes, seconds = divmod(round(time), 60)
    parts = zip((*divmod(minutes, 60), seconds * (minutes < 60)), ("h", "min", "s"), strict=True)
    return "at " + " ".join(f"{count} {unit}" for count, unit in parts if count)


def _columns(courses: Sequence[Course]) -> list[tuple[Course, str, float, float]]:
    """Each column's course, title, start and end. Short trouble in a long run gets a close-up."""
    end = max((course.windows["time"] + course.windows["width"]).max() for course in courses)
    whole = [(course, course.case.label, 0.0, end) for course in courses]
    windows, trouble = courses[0].windows, [t for t, e in courses[0].events if e in _TROUBLE]
    if len(courses) > 1 or not trouble:
        return whole
    long = windows[windows["queue"] > 0.05 * windows["queue"].max()]
    moments = [*trouble, *long["time"], *(long["time"] + long["width"])]
    margin = 0.15 * np.ptp(moments) + 2 * windows["width"].iloc[0]
    start, stop = max(0, min(moments) - margin), min(end, max(moments) + margin)
    if stop - start > 0.25 * end:
        return whole
    return [(courses[0], "Close-up", start, stop), (courses[0], "The whole run", 0.0, end)]


def _draw(courses: Sequence[Course], canvas: Canvas) -> None:
    both, columns = pd.concat([course.windows for course in courses]), _columns(courses)
    count, losses = len(columns), both[list(OUTCOMES[1:])].to_numpy().any()
    rows = [_workers, _queue, _latency, *([_failures] * int(both[_FAILURES].to_numpy().any()))]
    rows.append(partial(_students, losses=losses, held=both["waiting_room"].any()))
    grid = canvas.grid(len(rows) * count, count, 1.25, sharex="col", sharey="row")
    for column, (course, title, start, end) in enumerate(columns):
        unit, seconds = ("h", 3600) if end > 14_400 else ("min", 60) if end > 240 else ("s", 1)
        own, windows = grid[column::count], course.windows
        time = (windows["time"] + windows["width"] / 2) / seconds
        events = {
            n: t / seconds for n, (t, _) in enumerate(course.events, 1) if start <= t <= end + 1e-6
        }
        for axes, draw in zip(own, rows, strict=True):
            label = draw(axes, time, windows)
            axes.set_ylabel("" if column else label)
            axes.grid(axis="y")
            for begins, ends in course.disruptions:
                axes.axvspan(begins / seconds, ends / seconds, color=GREY, alpha=0.18, lw=0)
            for moment in events.values():
                axes.axvline(moment, color=GREY, lw=0.7, ls=(0, (2, 2)))
        length = (end - start) / seconds
        _number(own[0], events, 0.025 * count * length)
        above = 1.17 if any(one.events for one in courses) else 1
        own[0].set_title(canvas.text(title, 60 // count - 3, 4), y=above)
        own[-1].set_xlabel(f"Time ({unit})")
        own[-1].set_xlim(start / seconds - 0.015 * length, end / seconds + 0.01 * length)
    _finish(grid[count - 1 :: count], both)


def _finish(last_column: Sequence[Axes], windows: pd.DataFrame) -> None:
    """Scales and legends, once every column of a row is drawn."""
    slow = windows[["latency_p50", "latency_p95"]].to_numpy()
    slow = slow[slow > 0]
    for row, axes in enumerate(last_column):
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.5, borderaxespad=0.2)
        if row == 2 and len(slow) and slow.max() > 30 * slow.min():
            axes.set_yscale("log")
            logarithmic(axes.yaxis)
            axes.yaxis.set_major_locator(LogLocator(numticks=6))
        else:
            axes.set_ylim(bottom=0)
            axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def _number(axes: Axes, events: dict[int, float], room: float) -> None:
    """Numbers above the events' rules, pushed apart where they would overlap."""
    place = -np.inf
    for number, moment in events.items():
        place = max(moment, place + room)
        axes.annotate(
            str(number),
            (moment, 1),
            (place, 1.09),
            xycoords=axes.get_xaxis_transform(),
            ha="center",
            fontsize=8,
            arrowprops={"arrowstyle": "-", "color": GREY, "lw": 0.7, "shrinkA": 0, "shrinkB": 0},
        )


def _workers(axes: Axes, time: pd.Series, windows: pd.DataFrame) -> str:
    axes.fill_between(time, windows["busy"], color=BLUE, alpha=0.35, lw=0, label="busy")
    axes.plot(time, windows["workers"], color=INK, lw=1.1, label="available")
    axes.plot(time, windows["demand"], color=VERMILION, ls="--", label="demand")
    return "Workers"


def _queue(axes: Axes, time: pd.Series, windows: pd.DataFrame) -> str:
    axes.plot(time, windows["queue_max"], color=VERMILION, ls="--", lw=1, label="longest")
    axes.plot(time, windows["queue"], color=BLUE, label="mean")
    return "Queue\n(requests)"


def _latency(axes: Axes, time: pd.Series, windows: pd.DataFrame) -> str:
    axes.plot(time, windows["latency_p95"], color=VERMILION, ls="--", lw=1, label="p95")
    axes.plot(time, windows["latency_p50"], color=BLUE, label="median")
    return "Latency (s)"


def _failures(axes: Axes, time: pd.Series, windows: pd.DataFrame) -> str:
    for column, colour, dashes in zip(_FAILURES, (VERMILION, PURPLE), ("-", "--"), strict=True):
        axes.plot(time, windows[column] / windows["width"], c=colour, ls=dashes, label=column)
    return "Failures\n(per second)"


def _students(axes: Axes, time: pd.Series, windows: pd.DataFrame, losses: bool, held: bool) -> str:
    axes.plot(time, windows["students"], color=BLUE, label="present")
    if held:
        axes.plot(time, windows["waiting_room"], color=PURPLE, ls=":", label="held back")
    if losses:
        lost = windows[list(OUTCOMES[1:])].sum(axis=1).cumsum()
        axes.plot(time, lost, color=VERMILION, ls="--", label="lost so far")
    return "Students"
