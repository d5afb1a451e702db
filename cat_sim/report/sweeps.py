"""Figures of metrics against a swept key."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pandas as pd

from cat_sim.report import plots
from cat_sim.report.canvas import MAX_SERIES
from cat_sim.report.page import Chart
from cat_sim.report.plots import MAX_DOTS, MAX_PANELS, Subplot
from cat_sim.report.results import Results, evenly_spaced, where
from cat_sim.report.targets import target_marks
from cat_sim.report.wording import and_list, capitalize, left_out, paragraph

MAX_KEYS = 3


def sweep_charts(
    results: Results, rows: pd.DataFrame, metrics_for: Callable[[str], Sequence[str]], caption: str
) -> Iterator[Chart]:
    """Draw a figure for each swept key, with a panel for each of the metrics for that key.

    `rows` are of the summary, at one k, with the names that matter most first.
    """
    for number, dotted in enumerate([*results.keys][:MAX_KEYS], 1):
        metrics = [*metrics_for(dotted)][:MAX_PANELS]
        yield _chart(results, f"sweep_{number}", dotted, rows, metrics, caption)


def _chart(
    results: Results, stem: str, dotted: str, rows: pd.DataFrame, metrics: list[str], caption: str
) -> Chart:
    """Give each name a series, for each setting of the other keys that there is room for."""
    key, other_keys = results.keys[dotted], [other for other in results.keys if other != dotted]
    rows = where(rows, metric=metrics)
    rows = rows.assign(setting=rows["cell"].map(partial(results.label, keys=other_keys)))
    names, settings = list(rows["name"].unique()), list(rows["setting"].unique())
    room = MAX_SERIES // min(len(names), MAX_SERIES)
    shown = evenly_spaced(settings, room) if room > 1 else settings[:1]
    rows = where(rows, name=names[:MAX_SERIES], setting=shown)
    series = rows["name"] if len(shown) == 1 else rows["setting"]
    if len(shown) > 1 and len(names) > 1:
        series, rows = rows["name"] + ", " + rows["setting"], rows.assign(owner=rows["name"])

    place, cells = key.position if key.is_numeric else key.phrase, results.manifest.cells
    rows = rows.assign(series=series, x=[place(cells[cell][dotted]) for cell in rows["cell"]])
    places = list(rows["x"].unique())
    kept = places if key.is_numeric else places[: max(2, MAX_DOTS // rows["series"].nunique())]
    panels = [
        Subplot("", results.metric(name), part, target_marks(results, name))
        for name in metrics
        if len(part := where(rows, metric=name, x=kept))
    ]
    title = f"{and_list(panel.metric.label for panel in panels)} against {key.label}"
    caption = paragraph(
        caption,
        f"With {shown[0]}." if len(shown) == 1 and shown[0] else "",
        left_out(len(shown), len(settings), "other settings"),
        left_out(MAX_SERIES, len(names), results.terms.rivals),
        left_out(len(kept), len(places), "values"),
    )
    lines, dots = partial(plots.lines, panels, key.axis), partial(plots.dots, panels)
    return Chart(stem, capitalize(title), caption, lines if key.is_numeric else dots)
