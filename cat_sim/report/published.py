"""Published values beside the run's own."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from cat_sim.report import plots
from cat_sim.report.canvas import MAX_SERIES
from cat_sim.report.page import Chart, Headline, Part
from cat_sim.report.plots import MAX_DOTS, MAX_PANELS, Subplot
from cat_sim.report.results import END, Results, value_of
from cat_sim.report.tables import Entry, ReportTable, Row
from cat_sim.report.wording import and_list, commas, count, left_out, paragraph

_TITLE = "Published values beside this run's"


def published(results: Results) -> Iterator[Part]:
    if (rows := results.table("published").dropna(subset="mean")).empty:
        return
    source = results.scenario["published"]["source"].rstrip(". ")
    groups = [part for _, part in rows.groupby(["cell", "metric"], sort=False)]
    yield _finding(results, rows)
    yield _chart(results, groups, source)
    body: list[Row] = []
    for row in pd.concat(groups).itertuples():
        metric, k = results.metric(row.metric), "" if row.k == END else str(row.k)
        heading, found = commas(metric.column, results.label(row.cell)), value_of(row)
        body.append([heading, row.name, k, metric.text(row.published), Entry.of(metric, found)])
    header = ["", results.terms.rival, "k", "Published", "This run"]
    yield ReportTable.of(_TITLE, header, body, 2, f"Published in: {source}.", "published.csv", True)


def _finding(results: Results, rows: pd.DataFrame) -> Headline:
    better = rows["metric"].map(lambda name: results.metric(name).better)
    within = rows["published"].between(rows["low"], rows["high"])
    ahead = (better * (rows["mean"] - rows["published"]) * rows["low"].notna())[~within]
    counts = {
        "reproduces {} within its 95% interval": within.sum(),
        "does better on {}": (ahead > 0).sum(),
        "does worse on {}": (ahead < 0).sum(),
        "has no verdict on {}": (ahead == 0).sum(),
    }
    every = "it" if len(rows) == 1 else "them all"
    told = and_list(text.format(n if n < len(rows) else every) for text, n in counts.items() if n)
    if not within.any() and rows["low"].notna().all():  # To do better is not to reproduce.
        told = f"reproduces none within its 95% interval: it {told}"
    return Headline(f"Compared with {count(len(rows), 'published value')}, this run {told}.")


def _chart(results: Results, groups: list[pd.DataFrame], source: str) -> Chart:
    """Draw lines against k where every value has one, and otherwise dots."""
    rows = pd.concat(groups)
    by_k = all((part["k"] != END).all() and part["k"].nunique() > 1 for part in groups)
    by_k &= rows["name"].nunique() <= MAX_SERIES
    panels = []
    for part in groups[:MAX_PANELS]:
        labels = part["name"] + part["k"].map(lambda k: "" if k == END else f", k = {k}")
        drawn = part.assign(x=part["k"]) if by_k else part.assign(x=labels)[:MAX_DOTS]
        cell, name = part.iloc[0][["cell", "metric"]]
        drawn = drawn.assign(series=drawn["name"])
        panels.append(Subplot(results.label(cell), results.metric(name), drawn))
    caption = paragraph(
        f"Filled marks are this run's, with 95% intervals. Hollow ones are from: {source}.",
        left_out(sum(len(panel.rows) for panel in panels), len(rows), "values", "published.csv"),
    )
    lines, dots = partial(plots.lines, panels, results.terms.k_axis), partial(plots.dots, panels)
    return Chart("published", _TITLE, caption, lines if by_k else dots)
