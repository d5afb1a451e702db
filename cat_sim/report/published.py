"""Published values beside the run's own."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from cat_sim.report import plots
from cat_sim.report.canvas import MOST_SERIES
from cat_sim.report.parts import Chart, Entry, Table, left_out, sentences
from cat_sim.report.plots import MOST_DOTS, MOST_PANELS, Panel
from cat_sim.report.results import END, Results, value_of
from cat_sim.report.tables import bounded, entry, heading
from cat_sim.report.vocabulary import counted, joined, metric

_TITLE = "Published values beside this run's"


def published_finding(results: Results) -> Iterator[str]:
    rows = _rows(results)
    if rows.empty:
        return
    better = rows["metric"].map(lambda name: metric(name).better)
    within = rows["published"].between(rows["low"], rows["high"])
    ahead = (better * (rows["mean"] - rows["published"]))[~within]
    counts = {
        "matches {} within its 95% interval": within.sum(),
        "does better on {}": (ahead > 0).sum(),
        "does worse on {}": (ahead < 0).sum(),
        "has no verdict on {}": (ahead == 0).sum(),
    }
    whole = "it" if len(rows) == 1 else "them all"
    told = joined(text.format(whole if n == len(rows) else n) for text, n in counts.items() if n)
    yield f"Against {counted(len(rows), 'published value')}, this run {told}."


def published_chart(results: Results, k_axis: str) -> Iterator[Chart]:
    """Lines against k where every value has one, and otherwise dots."""
    rows = _rows(results)
    groups = [part for _, part in rows.groupby(["cell", "metric"], sort=False)]
    along = all((part["k"] != END).all() and part["k"].nunique() > 1 for part in groups)
    along &= rows["name"].nunique() <= MOST_SERIES
    panels = []
    for part in groups[:MOST_PANELS]:
        if along:
            drawn = part.assign(x=part["k"], series=part["name"])
        else:
            lengths = part["k"].map(lambda k: "" if k == END else f", k = {k}")
            drawn = part.assign(x=part["name"] + lengths, series="")[:MOST_DOTS]
        first = part.iloc[0]
        panels.append(Panel(results.label(first["cell"]), metric(first["metric"]), drawn))
    if panels:
        caption = sentences(
            "Filled marks are this run's, with 95% intervals.",
            f"Hollow ones are from: {_source(results)}.",
            left_out(
                sum(len(panel.rows) for panel in panels), len(rows), "values", "published.csv"
            ),
        )
        draw = partial(plots.lines, panels, k_axis) if along else partial(plots.dots, panels)
        yield Chart("published", _TITLE, caption, draw)


def published_table(results: Results, who: str) -> Iterator[Table]:
    rows = [
        [
            Entry(", ".join(filter(None, [heading(metric(row.metric)), results.label(row.cell)]))),
            Entry(row.name),
            Entry("" if row.k == END else str(row.k)),
            Entry(metric(row.metric).text(row.published)),
            entry(metric(row.metric), value_of(row)),
        ]
        for _, part in _rows(results).groupby(["cell", "metric"], sort=False)
        for row in part.itertuples()
    ]
    if rows:
        header = ["", who, "k", "Published", "This run"]
        yield bounded(
            _TITLE, f"Published in: {_source(results)}.", header, rows, 2, "published.csv"
        )


def _rows(results: Results) -> pd.DataFrame:
    return results.table("published").dropna(subset="mean")


def _source(results: Results) -> str:
    return results.scenario["published"]["source"].rstrip(". ")
