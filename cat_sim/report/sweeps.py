"""Figures of metrics against a swept key."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from cat_sim.report import plots
from cat_sim.report.canvas import MOST_SERIES
from cat_sim.report.parts import Chart, left_out, sentences
from cat_sim.report.plots import MOST_DOTS, MOST_PANELS, Panel
from cat_sim.report.results import Results, spaced, where
from cat_sim.report.vocabulary import capital, joined, key_axis, metric, short_key

MOST_KEYS = 3

_QUANTITY = re.compile(r"(\d+\.?\d*)\s*(us|ms|s|min|h|d|/\s*(?:s|min|h|d))")


def against_key(
    results: Results, key: str, rows: pd.DataFrame, metrics: Sequence[str], caption: str = ""
) -> Chart:
    """A panel for each metric, and a series for each name and each setting of the other keys.

    `rows` are of the summary, at one k, with the names that matter most first.
    """
    metrics, others = metrics[:MOST_PANELS], [other for other in results.keys if other != key]
    rows = where(rows, metric=list(metrics))
    rows = rows.assign(rest=rows["cell"].map(partial(results.label, keys=others)))
    names, rests = list(rows["name"].unique()), list(rows["rest"].unique())
    room = MOST_SERIES // min(len(names), MOST_SERIES)
    shown = spaced(rests, room) if room > 1 else rests[:1]
    rows = where(rows, name=names[:MOST_SERIES], rest=shown)
    series = rows["name"] if len(shown) == 1 else rows["rest"]
    if len(shown) > 1 and len(names) > 1:
        series = rows["name"] + ", " + rows["rest"]
    values = {cell: results.manifest.cells[cell][key] for cell in rows["cell"].unique()}
    numbers, unit = _numbers(values)
    rows = rows.assign(
        series=series, x=rows["cell"].map(numbers or partial(results.label, keys=[key]))
    )
    places = list(rows["x"].unique())
    kept = places if numbers else places[: max(2, MOST_DOTS // rows["series"].nunique())]
    panels = [
        Panel("", metric(name), part, limits(results, name))
        for name in metrics
        if len(part := where(rows, metric=name, x=kept))
    ]
    caption = sentences(
        caption,
        f"With {shown[0]}." if others and len(shown) == 1 else "",
        left_out(len(shown), len(rests), "settings of the other keys"),
        left_out(MOST_SERIES, len(names), "labels"),
        left_out(len(kept), len(places), "values"),
    )
    draw = partial(plots.lines, panels, key_axis(key, unit)) if numbers else None
    title = f"{capital(joined(panel.metric.label for panel in panels))} against {short_key(key)}"
    stem = f"sweep_{results.keys.index(key) + 1}"
    return Chart(stem, title, caption, draw or partial(plots.dots, panels))


def limits(results: Results, name: str) -> tuple[tuple[str, float], ...]:
    """A metric's targets, where every cell has the same."""
    targets = where(results.table("targets"), metric=name)
    if targets.empty or targets.groupby("bound")["limit"].nunique().max() > 1:
        return ()
    return tuple(("target", limit) for limit in targets["limit"].unique())


def _numbers(values: dict[int, Any]) -> tuple[dict[int, float], str]:
    """The values as numbers with one unit, or nothing where they are no such thing."""
    if all(type(value) in (int, float) for value in values.values()):
        return values, ""
    found = {cell: _QUANTITY.fullmatch(str(value)) for cell, value in values.items()}
    units = {match[2] if match else None for match in found.values()}
    if len(units) > 1 or None in units:
        return {}, ""
    return {cell: float(match[1]) for cell, match in found.items() if match}, str(*units)
