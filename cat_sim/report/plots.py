"""The plots that most figures are: lines with bands, and dots with intervals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from cat_sim.report.canvas import GREY, INK, VERMILION, Canvas, Pen, log_ticks, whole_number_ticks
from cat_sim.report.wording import Quantity, number

MAX_PANELS = 4
MAX_DOTS = 36
_MAX_MARKERS = 25

_RING: dict[str, Any] = {"marker": "o", "ms": 11, "mfc": "none", "mec": VERMILION, "ls": "none"}
_HOLLOW: dict[str, Any] = {"mfc": "white", "ms": 6, "mew": 1.2}

Marks = Sequence[tuple[str, float]]
"""Levels to rule across a panel, each with its label or with none."""
ZERO: Marks = (("", 0.0),)


@dataclass(frozen=True)
class Subplot:
    """The data of one panel. `rows` has the columns `x`, `series`, `mean`, `low` and `high`.

    It may also have `published`, `overloaded`, and the `owner` whose colour a series takes.
    """

    title: str
    metric: Quantity
    rows: pd.DataFrame
    marks: Marks = ()


def points(rows: Iterable[Sequence[object]]) -> pd.DataFrame:
    """Make a panel's rows from tuples in the order of their columns."""
    return pd.DataFrame(rows, columns=["x", "series", "mean", "low", "high"])


def lines(
    panels: Sequence[Subplot], x_label: str, canvas: Canvas, uprights: Marks = ()
) -> list[Axes]:
    """Draw each series against `x`, with its intervals. `uprights` are marks on that axis."""
    one_metric = len({panel.metric for panel in panels}) == 1
    grid = _titled_grid(panels, canvas, sharey=one_metric)
    pens = _pens(panels, canvas)
    narrow = len(panels) > 1
    for axes, panel in zip(grid, panels, strict=True):
        series = panel.rows.groupby("series", sort=False)
        for place, (label, rows) in enumerate(series):
            nudge = 2.5 * (place - (len(series) - 1) / 2)
            scaled = _rescale(rows.sort_values("x"), panel.metric)
            _line(axes, scaled, pens[str(label)], nudge, shade=min(0.13, 0.4 / len(series)))
        _rules(axes, panel, uprights)
        axes.margins(x=0.08)
        if not one_metric or grid.index(axes) % 2 == 0:
            axes.set_ylabel(canvas.text(panel.metric.axis, 30 if narrow else 44, 3))
        _set_x_ticks(axes, np.unique(panel.rows["x"]))
        scale = ", log scale" if axes.get_xscale() == "log" else ""
        axes.set_xlabel(canvas.text(x_label + scale, 38 if narrow else 80, 3))
    for axes, panel in zip(grid, panels, strict=True):
        _fit_scale(axes, "y", panels if one_metric else [panel])
    _legend(canvas, panels, pens, joined=True)
    return grid


def curves(panels: Sequence[Subplot], x_label: str, canvas: Canvas, uprights: Marks = ()) -> None:
    """Draw each series as a line of many points, with no intervals, on an axis from 0."""
    grid, pens = _titled_grid(panels, canvas), _pens(panels, canvas)
    pens = {label: pen._replace(marker="none") for label, pen in pens.items()}
    for axes, panel in zip(grid, panels, strict=True):
        rows = _rescale(panel.rows.sort_values("x"), panel.metric)
        for label, own in rows.groupby("series", sort=False):
            axes.plot(own["x"], own["mean"], **pens[str(label)]._asdict())
        _rules(axes, panel, uprights)
        axes.set(xlabel=x_label, ylabel=canvas.text(panel.metric.axis, 30, 3))
        if (rows["x"] % 1 == 0).all():
            whole_number_ticks(axes.xaxis)
        axes.set_ylim(bottom=-0.015 * axes.get_ylim()[1])
    _legend(canvas, panels, pens, joined=True)


def dots(panels: Sequence[Subplot], canvas: Canvas) -> list[Axes]:
    """Draw a row for each `x`, which is text, and in it a dot for each series."""
    places = list(dict.fromkeys(x for panel in panels for x in panel.rows["x"]))
    labels = [canvas.text(place, 34 if len(panels) == 1 else 26, 3) for place in places]
    pens = _pens(panels, canvas)
    named_by_rows = all((panel.rows["series"] == panel.rows["x"]).all() for panel in panels)
    dots_in_row = max(panel.rows.groupby("x").size().max() for panel in panels)
    pitch = max(0.11 * dots_in_row, _text_height(labels)) + 0.1
    columns = len(panels) if len(panels) <= 3 else 2
    room = 56 // columns
    titles = [canvas.text(panel.title, room - 3, 4) for panel in panels]
    x_labels = [canvas.text(panel.metric.axis, room, 4) for panel in panels]
    height = pitch * len(places) + 0.35 + _text_height(titles) + _text_height(x_labels)
    grid = canvas.grid(len(panels), columns, height, sharey=True)
    one_metric = len({panel.metric for panel in panels}) == 1
    for axes, panel in zip(grid, panels, strict=True):
        if one_metric and axes is not grid[0]:
            axes.sharex(grid[0])
        for place, (label, pen) in enumerate(pens.items()):
            rows = _rescale(panel.rows[panel.rows["series"] == label], panel.metric)
            shift = 0.75 * ((place + 0.5) / len(pens) - 0.5) if dots_in_row > 1 else 0
            _dots(axes, rows, np.array([places.index(x) for x in rows["x"]]) + shift, pen)
        for label, level in panel.marks:
            axes.axvline(level * panel.metric.scale, **_rule(label))
        for edge in range(1, len(places)) if dots_in_row > 1 else ():
            axes.axhline(edge - 0.5, color="#e6e6e6", lw=0.8, zorder=0)
        axes.grid(axis="x")
        axes.xaxis.set_major_locator(MaxNLocator(7 // columns + 1, steps=[1, 2, 5, 10]))
        axes.set(title=titles[grid.index(axes)], xlabel=x_labels[grid.index(axes)])
    for axes, panel in zip(grid, panels, strict=True):
        _fit_scale(axes, "x", panels if one_metric else [panel])
    grid[0].set_yticks(range(len(places)), labels)
    grid[0].set_ylim(len(places) - 0.5, -0.5)
    _legend(canvas, panels, {} if named_by_rows else pens, joined=False)
    return grid


def trade_off(panels: Sequence[Subplot], cost: Quantity, canvas: Canvas) -> None:
    """Draw each series against a second metric, which is in `mean_x`, `low_x` and `high_x`."""
    grid = _titled_grid(panels, canvas, sharex=True)
    pens = _pens(panels, canvas)
    for axes, panel in zip(grid, panels, strict=True):
        for label, rows in _rescale(panel.rows, panel.metric).groupby("series", sort=False):
            pen = pens[str(label)]
            x, left, right = (rows[f"{end}_x"] * cost.scale for end in ("mean", "low", "high"))
            axes.hlines(rows["mean"], left, right, color=pen.color, lw=1, alpha=0.6)
            axes.vlines(x, rows["low"], rows["high"], color=pen.color, lw=1, alpha=0.6)
            axes.plot(x, rows["mean"], ms=6.5, lw=1, **pen._asdict())
        axes.set(xlabel=cost.axis, ylabel=canvas.text(panel.metric.axis, 30, 3))
        axes.grid()
    if cost.unit == "%":
        grid[0].set_xlim(left=0)
    _legend(canvas, panels, pens, joined=False)


def _pens(panels: Sequence[Subplot], canvas: Canvas) -> dict[str, Pen]:
    rows = pd.concat([panel.rows for panel in panels])
    owners = dict(zip(rows["series"], rows["owner"], strict=True)) if "owner" in rows else {}
    return canvas.pens(rows["series"], owners)


def _titled_grid(panels: Sequence[Subplot], canvas: Canvas, **shared: bool) -> list[Axes]:
    alone = len(panels) == 1
    titles = [canvas.text(panel.title, 70 if alone else 34, 4) for panel in panels]
    grid = canvas.grid(len(panels), 2, (3.2 if alone else 2.45) + _text_height(titles), **shared)
    for axes, title in zip(grid, titles, strict=True):
        axes.set_title(title)
    return grid


def _text_height(texts: Sequence[str]) -> float:
    """Return the height of the tallest text."""
    return 0.17 * max(len(text.splitlines()) for text in texts)


def _rescale(rows: pd.DataFrame, metric: Quantity) -> pd.DataFrame:
    numbers = rows.columns.intersection(["mean", "low", "high", "published"])
    return rows.assign(**{name: rows[name].astype(float) * metric.scale for name in numbers})


def _line(axes: Axes, rows: pd.DataFrame, pen: Pen, nudge: float, shade: float) -> None:
    """Draw one series. A short one has bars, and moves `nudge` points to keep them apart."""
    x, short = rows["x"].to_numpy(float), len(rows) <= 3
    drawn: list[Artist] = [
        *axes.plot(x, rows["mean"], markevery=-(-len(x) // _MAX_MARKERS), **pen._asdict())
    ]
    if short:
        drawn.append(axes.vlines(x, rows["low"], rows["high"], color=pen.color, lw=1.1))
    else:
        axes.fill_between(x, rows["low"], rows["high"], color=pen.color, alpha=shade, lw=0)
    if "published" in rows:
        faint = pen._replace(linestyle=":")._asdict()
        drawn += axes.plot(x, rows["published"], lw=0.9, **faint, **_HOLLOW)
    if "overloaded" in rows and rows["overloaded"].any():
        drawn += axes.plot(x[rows["overloaded"]], rows["mean"][rows["overloaded"]], **_RING)
    for artist in drawn if short else ():
        artist.set_transform(
            axes.transData + ScaledTranslation(nudge / 72, 0, axes.figure.dpi_scale_trans)
        )


def _dots(axes: Axes, rows: pd.DataFrame, y: np.ndarray, pen: Pen) -> None:
    if rows.empty:
        return
    axes.hlines(y, rows["low"], rows["high"], color=pen.color, lw=1.6)
    axes.plot(rows["mean"], y, color=pen.color, marker=pen.marker, ms=5.5, ls="none", zorder=3)
    if "published" in rows:
        axes.plot(rows["published"], y, color=INK, marker="o", ls="none", **_HOLLOW)
    if "overloaded" in rows and rows["overloaded"].any():
        axes.plot(rows["mean"][rows["overloaded"]], y[rows["overloaded"]], **_RING)


def _rules(axes: Axes, panel: Subplot, uprights: Marks) -> None:
    for label, level in panel.marks:
        axes.axhline(level * panel.metric.scale, **_rule(label))
    for label, x in uprights:
        axes.axvline(x, color=GREY, lw=1, ls=":")
        axes.text(x, 1.01, label, transform=axes.get_xaxis_transform(), ha="center", c=GREY)
    axes.grid(axis="y")


def _rule(label: str) -> dict[str, Any]:
    return {"color": INK if label else GREY, "lw": 1, "ls": (0, (3, 2)) if label else "-"}


def _set_x_ticks(axes: Axes, values: np.ndarray) -> None:
    """Put the ticks at the values themselves if they have room, on a log scale if that helps."""
    steps = values.astype(float)
    if len(values) > 3 and values[0] > 0 and np.median(steps) < 0.22 * values[-1]:
        axes.set_xscale("log")
        log_ticks(axes.xaxis)
        steps = np.log(steps)
    texts = [number(value, 4) for value in values]
    if len(values) < 2 or np.diff(steps).min() > 0.033 * max(map(len, texts)) * np.ptp(steps):
        axes.set_xticks(values, texts)
    elif axes.get_xscale() == "linear":
        whole = bool((values % 1 == 0).all())
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=whole, steps=[1, 2, 5, 10]))


def _fit_scale(axes: Axes, which: str, panels: Sequence[Subplot]) -> None:
    """Start an axis of time at 0, or make it logarithmic if it spans orders of magnitude."""
    rows = pd.concat([panel.rows for panel in panels])
    levels = np.array([*rows["mean"], *(level for panel in panels for _, level in panel.marks)])
    if panels[0].metric.unit == "s" and 0 < 20 * levels.min() < levels.max():
        limits = levels.min() / 1.8, np.fmax(levels.max(), rows["high"].max()) * 1.6
        axes.set(**{f"{which}scale": "log", f"{which}lim": limits})
        log_ticks(axes.xaxis if which == "x" else axes.yaxis)
    elif panels[0].metric.unit == "s" and not (rows["low"] < 0).any() and levels.min() >= 0:
        axes.set(**{f"{which}lim": (0, 1.06 * np.fmax(levels.max(), rows["high"].max()) or 1)})


def _legend(canvas: Canvas, panels: Sequence[Subplot], pens: dict[str, Pen], joined: bool) -> None:
    entries: dict[str, Artist] = {
        label: Line2D([], [], **(pen if joined else pen._replace(linestyle="none"))._asdict())
        for label, pen in pens.items()
        if label
    }
    for panel in panels:
        entries |= {label: Line2D([], [], **_rule(label)) for label, _ in panel.marks if label}
        if "published" in panel.rows:
            dashes = ":" if joined else "none"
            entries["published value"] = Line2D([], [], c=INK, marker="o", ls=dashes, **_HOLLOW)
        if "overloaded" in panel.rows and panel.rows["overloaded"].any():
            entries["overloaded: no steady state"] = Line2D([], [], **_RING)
    if entries:
        canvas.legend(entries)
