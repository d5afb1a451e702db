"""The figure of a run over time: a row for each thing that an engineer would watch."""

from collections.abc import Callable, Mapping, Sequence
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
    log_ticks,
    pen,
)
from cat_sim.report.platform.cases import OUTCOMES
from cat_sim.report.platform.replication import WorstReplication

_MAX_POOLS = 3
_UNITS = (("h", 3600, 14_400), ("min", 60, 240), ("s", 1, -1))
"""Each unit of time, its length in seconds, and the end of a run above which it is used."""


@dataclass(frozen=True, eq=False)
class TimelineColumn:
    """One stretch of one replication, which gets a column of panels."""

    run: WorstReplication
    windows: pd.DataFrame

    @property
    def start(self) -> float:
        return self.windows["time"].iloc[0]

    @property
    def end(self) -> float:
        return (self.windows["time"] + self.windows["width"]).max()

    def rate(self, count: str) -> pd.Series:
        return self.windows[count] / self.windows["width"]

    def of_pool(self, pool: str, *names: str) -> list[pd.Series]:
        return [self.windows[self.run.column(name, pool)] for name in names]


_DrawPanel = Callable[[Axes, pd.Series, TimelineColumn], str]
"""Draws a panel against the times given, and returns its axis label."""


def draw(columns: Sequence[TimelineColumn], canvas: Canvas) -> None:
    every, count = pd.concat([column.windows for column in columns]), len(columns)
    occurring = {name for name in every if every[name].dtype.kind in "if" and every[name].any()}
    pools = list(dict.fromkeys(pool for column in columns for pool in column.run.pools))
    labels = {pool: canvas.text(pool, 12, 1) if pools[1:] else "" for pool in pools[:_MAX_POOLS]}
    rows: list[_DrawPanel] = [partial(_requests, occurring=occurring), _latency]
    for pool, label in labels.items():
        if any(column.run.has_cores(pool) for column in columns):
            rows.append(partial(_cores, pool=pool, label=label))
        rows.append(partial(_workers, pool=pool, label=label))
    rows += [partial(_queues, labels=labels), partial(_students, occurring=occurring)]

    grid = canvas.grid(len(rows) * count, count, 1.15, sharex=True, sharey="row")
    start, end = min(one.start for one in columns), max(one.end for one in columns)
    unit, seconds = next((unit, seconds) for unit, seconds, least in _UNITS if end > least)
    length = (end - start) / seconds
    for place, column in enumerate(columns):
        own, windows = grid[place::count], column.windows
        time = (windows["time"] + windows["width"] / 2) / seconds
        numbered = enumerate(column.run.events, 1)
        events = {n: one.time / seconds for n, one in numbered if start <= one.time <= end + 1e-6}
        for axes, row in zip(own, rows, strict=True):
            label = row(axes, time, column)
            axes.set_ylabel("" if place else label)
            axes.grid(axis="y")
            for begins, ends in column.run.disruptions:
                axes.axvspan(begins / seconds, ends / seconds, color=GREY, alpha=0.18, lw=0)
            for moment in events.values():
                axes.axvline(moment, color=GREY, lw=0.7, ls=(0, (2, 2)))
        _number_events(own[0], events, 0.025 * count * length)
        above = 1.2 if any(one.run.events for one in columns) else 1
        own[0].set_title(canvas.text(column.run.case.label, 60 // count - 3, 4), y=above)
        own[-1].set_xlabel(f"Time ({unit})")
        own[-1].set_xlim(start / seconds - 0.015 * length, end / seconds + 0.01 * length)
    _add_scales_and_legends(grid[count - 1 :: count], every)


def _add_scales_and_legends(last_column: Sequence[Axes], windows: pd.DataFrame) -> None:
    """Finish each row, once all its columns are drawn."""
    slow = windows.filter(regex="^latency").to_numpy()
    slow = slow[slow > 0]
    for row, axes in enumerate(last_column):
        if axes.get_legend_handles_labels()[0]:
            axes.legend(
                loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.5, borderaxespad=0.2
            )
        if row == 1 and len(slow) and slow.max() > 30 * slow.min():
            axes.set_yscale("log")
            log_ticks(axes.yaxis)
            axes.yaxis.set_major_locator(LogLocator(numticks=6))
        else:
            axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
            axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def _number_events(axes: Axes, events: dict[int, float], room: float) -> None:
    """Put numbers above the events' rules, pushed apart where they would overlap."""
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


def _requests(axes: Axes, time: pd.Series, column: TimelineColumn, occurring: set[str]) -> str:
    axes.plot(time, column.rate("requests") - column.rate("errors"), color=BLUE, label="answered")
    for count, label, colour, dashes in (
        ("timeouts", "timed out", VERMILION, "--"),
        ("refusals", "refused", PURPLE, "-."),
        ("reconnects", "reconnections", GREEN, ":"),
    ):
        if count in occurring:
            axes.plot(time, column.rate(count), color=colour, ls=dashes, lw=1.2, label=label)
    return "Requests\na second"


def _latency(axes: Axes, time: pd.Series, column: TimelineColumn) -> str:
    """Draw the latency that has a target, or else the p95 of all requests, and the median."""
    limits = (
        (target.name, target.limit)
        for target in column.run.case.targets
        if target.is_max and target.name.startswith("latency") and target.name in column.windows
    )
    name, limit = next(limits, ("latency_p95", None))
    name = name if name != "latency_p50" else "latency_p95"
    label = " ".join(["p95", *name.replace("_", " ").split(".")[1:]])
    axes.plot(time, column.windows[name], color=VERMILION, ls="--", lw=1.1, label=label)
    axes.plot(time, column.windows["latency_p50"], color=BLUE, label="median")
    if limit is not None:
        axes.axhline(limit, color=INK, lw=1, ls=":", label="target")
    return "Latency (s)"


def _workers(axes: Axes, time: pd.Series, column: TimelineColumn, pool: str, label: str) -> str:
    if pool in column.run.pools:
        _usage(axes, time, *column.of_pool(pool, "busy", "workers", "demand"))
    return f"Workers:\n{label}" if label else "Workers"


def _cores(axes: Axes, time: pd.Series, column: TimelineColumn, pool: str, label: str) -> str:
    if column.run.has_cores(pool):
        _usage(axes, time, *column.of_pool(pool, "cpu", "cores", "cpu_demand"))
    return f"Cores:\n{label}" if label else "Cores"


def _usage(
    axes: Axes, time: pd.Series, busy: pd.Series, supply: pd.Series, demand: pd.Series
) -> None:
    axes.fill_between(time, busy, color=BLUE, alpha=0.35, lw=0, label="busy")
    axes.plot(time, supply, color=INK, lw=1.1, label="available")
    axes.plot(time, demand, color=VERMILION, ls="--", lw=1.2, label="demand")


def _queues(axes: Axes, time: pd.Series, column: TimelineColumn, labels: Mapping[str, str]) -> str:
    windows = column.windows
    if len(labels) == 1:
        axes.plot(time, windows["queue_max"], color=VERMILION, ls="--", lw=1, label="longest")
        axes.plot(time, windows["queue"], color=BLUE, label="mean")
    for number, (pool, label) in enumerate(labels.items() if len(labels) > 1 else ()):
        if pool in column.run.pools:
            style = pen(number)._replace(marker="none")._asdict()
            axes.plot(time, *column.of_pool(pool, "queue"), label=f"at {label or 'main'}", **style)
    return "Queue\n(requests)"


def _students(axes: Axes, time: pd.Series, column: TimelineColumn, occurring: set[str]) -> str:
    windows = column.windows
    axes.plot(time, windows["students"], color=BLUE, label="present")
    if "waiting_room" in occurring:
        axes.plot(time, windows["waiting_room"], color=PURPLE, ls=":", label="held back")
    whole, losses = column.run.windows, list(OUTCOMES[1:])
    lost_before = whole.loc[whole["time"] + whole["width"] <= column.start, losses].to_numpy().sum()
    if lost_before or occurring.intersection(losses):
        lost = lost_before + windows[losses].sum(axis=1).cumsum()
        axes.plot(time, lost, color=VERMILION, ls="--", label="lost so far")
    return "Students"
