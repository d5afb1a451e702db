"""The figure of a run over time: a row for each thing that an engineer would watch."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from cat_sim.report.canvas import (
    BLUE,
    GREEN,
    GREY,
    INK,
    PURPLE,
    VERMILION,
    Canvas,
    logarithmic,
    pen,
)
from cat_sim.report.platform.cases import OUTCOMES

_MAX_POOLS = 3
_UNITS = (("h", 3600, 14_400), ("min", 60, 240), ("s", 1, -1))


@dataclass(frozen=True, eq=False)
class Column:
    """One stretch of one replication."""

    title: str
    windows: pd.DataFrame
    pools: Mapping[str, Callable[[str], str]]
    """For each pool to draw, the name of its column for a quantity."""
    with_cores: Collection[str]
    events: Sequence[float]
    disruptions: Sequence[tuple[float, float]]
    limits: Mapping[str, float]
    """Of the latencies that have a target."""
    lost_before: float

    @property
    def start(self) -> float:
        return self.windows["time"].iloc[0]

    @property
    def end(self) -> float:
        return (self.windows["time"] + self.windows["width"]).max()

    def rate(self, *counts: str) -> pd.Series:
        return self.windows.filter(counts).sum(axis=1) / self.windows["width"]


Row = Callable[[Axes, pd.Series, Column], str]
"""Draws a panel, and gives its axis label."""


def draw(columns: Sequence[Column], canvas: Canvas) -> None:
    every, count = pd.concat([column.windows for column in columns]), len(columns)
    happens = {name for name in every if every[name].dtype.kind in "if" and every[name].any()}
    pools = list(dict.fromkeys(pool for column in columns for pool in column.pools))[:_MAX_POOLS]
    labels = {pool: canvas.text(pool, 12, 1) for pool in pools}
    rows: list[Row] = [
        partial(_requests, happens=happens),
        _latency,
        *(
            partial(row, pool=pool, label=labels[pool])
            for pool in pools
            for row in (_cores, _workers)
            if row is _workers or any(pool in column.with_cores for column in columns)
        ),
        partial(_queues, labels=labels),
        partial(_students, happens=happens),
    ]
    grid = canvas.grid(len(rows) * count, count, 1.15, sharex=True, sharey="row")
    start, end = min(one.start for one in columns), max(one.end for one in columns)
    unit, seconds = next((unit, seconds) for unit, seconds, least in _UNITS if end > least)
    length = (end - start) / seconds
    for place, column in enumerate(columns):
        own, windows = grid[place::count], column.windows
        time = (windows["time"] + windows["width"] / 2) / seconds
        events = {
            n: t / seconds for n, t in enumerate(column.events, 1) if start <= t <= end + 1e-6
        }
        for axes, row in zip(own, rows, strict=True):
            label = row(axes, time, column)
            axes.set_ylabel("" if place else label)
            axes.grid(axis="y")
            for begins, ends in column.disruptions:
                axes.axvspan(begins / seconds, ends / seconds, color=GREY, alpha=0.18, lw=0)
            for moment in events.values():
                axes.axvline(moment, color=GREY, lw=0.7, ls=(0, (2, 2)))
        _number(own[0], events, 0.025 * count * length)
        above = 1.2 if any(one.events for one in columns) else 1
        own[0].set_title(canvas.text(column.title, 60 // count - 3, 4), y=above)
        own[-1].set_xlabel(f"Time ({unit})")
        own[-1].set_xlim(start / seconds - 0.015 * length, end / seconds + 0.01 * length)
    _finish(grid[count - 1 :: count], every)


def _finish(last_column: Sequence[Axes], windows: pd.DataFrame) -> None:
    """Scales and legends, once every column of a row is drawn."""
    slow = windows.filter(regex="^latency").to_numpy()
    slow = slow[slow > 0]
    for row, axes in enumerate(last_column):
        if axes.get_legend_handles_labels()[0]:
            axes.legend(
                loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.5, borderaxespad=0.2
            )
        if row == 1 and len(slow) and slow.max() > 30 * slow.min():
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


def _requests(axes: Axes, time: pd.Series, column: Column, happens: set[str]) -> str:
    axes.plot(time, column.rate("requests") - column.rate("errors"), color=BLUE, label="answered")
    for count, label, colour, dashes in (
        ("timeouts", "timed out", VERMILION, "--"),
        ("refusals", "refused", PURPLE, "-."),
        ("reconnects", "reconnections", GREEN, ":"),
    ):
        if count in happens:
            axes.plot(time, column.rate(count), color=colour, ls=dashes, lw=1.2, label=label)
    return "Requests\na second"


def _latency(axes: Axes, time: pd.Series, column: Column) -> str:
    """The latency that has a target, or else the p95 of all requests, and their median."""
    name, limit = next(iter(column.limits.items()), ("latency_p95", None))
    name = name if name != "latency_p50" else "latency_p95"
    label = " ".join(["p95", *name.replace("_", " ").split(".")[1:]])
    axes.plot(time, column.windows[name], color=VERMILION, ls="--", lw=1.1, label=label)
    axes.plot(time, column.windows["latency_p50"], color=BLUE, label="median")
    if limit is not None:
        axes.axhline(limit, color=INK, lw=1, ls=":", label="target")
    return "Latency (s)"


def _workers(axes: Axes, time: pd.Series, column: Column, pool: str, label: str) -> str:
    if own := column.pools.get(pool):
        _use(axes, time, *(column.windows[own(name)] for name in ("busy", "workers", "demand")))
    return f"Workers:\n{label}" if pool else "Workers"


def _cores(axes: Axes, time: pd.Series, column: Column, pool: str, label: str) -> str:
    if pool in column.with_cores:
        names = map(column.pools[pool], ("cpu", "cores", "cpu_demand"))
        _use(axes, time, *(column.windows[name] for name in names))
    return f"Cores:\n{label}" if pool else "Cores"


def _use(axes: Axes, time: pd.Series, busy: pd.Series, there: pd.Series, demand: pd.Series) -> None:
    axes.fill_between(time, busy, color=BLUE, alpha=0.35, lw=0, label="busy")
    axes.plot(time, there, color=INK, lw=1.1, label="available")
    axes.plot(time, demand, color=VERMILION, ls="--", lw=1.2, label="demand")


def _queues(axes: Axes, time: pd.Series, column: Column, labels: Mapping[str, str]) -> str:
    windows = column.windows
    if len(labels) == 1:
        axes.plot(time, windows["queue_max"], color=VERMILION, ls="--", lw=1, label="longest")
        axes.plot(time, windows["queue"], color=BLUE, label="mean")
    for number, (pool, label) in enumerate(labels.items() if len(labels) > 1 else ()):
        if own := column.pools.get(pool):
            look = pen(number)._replace(marker="none")._asdict()
            axes.plot(time, windows[own("queue")], label=f"at {label or 'main'}", **look)
    return "Queue\n(requests)"


def _students(axes: Axes, time: pd.Series, column: Column, happens: set[str]) -> str:
    windows = column.windows
    axes.plot(time, windows["students"], color=BLUE, label="present")
    if "waiting_room" in happens:
        axes.plot(time, windows["waiting_room"], color=PURPLE, ls=":", label="held back")
    if column.lost_before or happens.intersection(OUTCOMES[1:]):
        lost = column.lost_before + windows[list(OUTCOMES[1:])].sum(axis=1).cumsum()
        axes.plot(time, lost, color=VERMILION, ls="--", label="lost so far")
    return "Students"
