"""The figures and tables that set the rivals of a `RivalComparison` side by side."""

from collections.abc import Iterator, Sequence
from functools import partial

from cat_sim.report import plots
from cat_sim.report.canvas import MAX_SERIES
from cat_sim.report.comparison import RivalComparison, intervals_caption
from cat_sim.report.page import Chart, Part
from cat_sim.report.plots import MAX_DOTS, MAX_PANELS, ZERO, Subplot
from cat_sim.report.ranking import Ranking
from cat_sim.report.results import END, Results, evenly_spaced, where
from cat_sim.report.sweeps import sweep_charts
from cat_sim.report.tables import MAX_COLUMNS, Entry, ReportTable, Row
from cat_sim.report.targets import target_marks
from cat_sim.report.wording import (
    HIGHER,
    Quantity,
    and_list,
    capitalize,
    commas,
    left_out,
    paragraph,
    quote,
    sentence,
)


def chart_by_k(comparison: RivalComparison, name: str) -> Iterator[Chart]:
    """Draw one metric against k, if it was scored at several."""
    results, metric = comparison.results, comparison.results.metric(name)
    rows = comparison.rows(MAX_SERIES, metric=name, k=comparison.lengths)
    panels = comparison.panels_by_cell(metric, rows.assign(x=rows["k"]))
    if rows["k"].nunique() > 1 and panels:
        # A user's own metric may have any name, and this becomes a file's.
        stem = f"metric_{results.metrics.index(name) + 1}" if metric.own else name
        caption = paragraph(metric.hint, intervals_caption(rows), comparison.omitted(MAX_SERIES))
        draw = partial(plots.lines, panels, results.terms.k_axis)
        yield Chart(f"{stem}_by_k", f"{metric.heading} against k", caption, draw)


def chart_side_by_side(
    comparison: RivalComparison, stem: str, k: int, metrics: Sequence[str]
) -> Iterator[Chart]:
    """Draw a panel for each metric, with a row for each name and a dot for each cell."""
    results, most = comparison.results, MAX_DOTS // len(comparison.shown)
    rows = comparison.rows(most, k=k, cell=comparison.shown)
    rows = rows.assign(x=rows["name"])
    if results.keys:
        rows = rows.assign(series=rows["cell"].map(results.label))
    panels = [
        Subplot("", results.metric(name), part, target_marks(results, name))
        for name in _informative(results, k, metrics)
        if len(part := where(rows, metric=name))
    ][:MAX_PANELS]
    if panels:
        title = f"{and_list(panel.metric.label for panel in panels)} {comparison.when(k)}"
        caption = paragraph(intervals_caption(rows), comparison.omitted(most))
        yield Chart(stem, capitalize(title), caption, partial(plots.dots, panels))


def charts_by_sweep(comparison: RivalComparison, metrics: Sequence[str]) -> Iterator[Chart]:
    """Draw the metrics against each swept key."""
    results, order = comparison.results, comparison.order
    rows = comparison.rows(len(order), k=comparison.k)
    if len(order) > MAX_SERIES:
        rows = rows.sort_values("name", key=lambda names: names.map(order.index), kind="stable")
    caption = paragraph(sentence(comparison.when(comparison.k)), intervals_caption(rows))
    shown = _informative(results, comparison.k, metrics)
    return sweep_charts(results, rows, lambda key: shown, caption)


def main_table(
    comparison: RivalComparison, k: int, metrics: Sequence[str], title: str = "The main results"
) -> Iterator[ReportTable]:
    """Tabulate the first few of the metrics at one k."""
    results = comparison.results
    present = set(where(results.summary, k=k)["metric"])
    shown = _informative(results, k, [name for name in dict.fromkeys(metrics) if name in present])
    if shown:
        yield _metrics_in_columns(results, f"{title} {comparison.when(k)}", k, shown[:MAX_COLUMNS])


def table_by_k(comparison: RivalComparison) -> Iterator[ReportTable]:
    """Tabulate the main metric against k, if it was scored at several."""
    results, main, lengths = comparison.results, comparison.main, comparison.lengths
    if len(lengths) < 2:
        return
    metric, ks = results.metric(main), evenly_spaced(lengths, MAX_COLUMNS + 1)
    rows: list[Row] = [
        [results.label(cell), name, *(_entry(results, cell, name, main, k) for k in ks)]
        for cell, name in _cases(results, metric=main, k=ks)
    ]
    header = ["", results.terms.rival, *(f"k = {k}" for k in ks)]
    caption = paragraph(metric.hint, left_out(len(ks), len(lengths), "lengths"))
    yield ReportTable.of(f"{metric.column} against k", header, rows, 2, caption)


def differences(comparison: RivalComparison) -> Iterator[Part]:
    """Draw each rival minus the overall leader, and tabulate the leads in each cell."""
    results, main, leader = comparison.results, comparison.main, comparison.order[0]
    if results.table("differences").empty:
        return
    metric, when = results.metric(main), comparison.when(comparison.k)
    by_k = comparison.k != END and len(comparison.lengths) > 1
    most, ks = (MAX_SERIES, comparison.lengths) if by_k else (MAX_DOTS, comparison.k)
    rows = comparison.rows(most, "differences", metric=main, versus=leader, k=ks)
    gap = Quantity(f"difference in {metric.label}", metric.difference.unit)
    if panels := comparison.panels_by_cell(gap, rows.assign(x=rows["k" if by_k else "name"]), ZERO):
        side = "Below" if metric.better == HIGHER else "Above"
        caption = paragraph(
            f"Each of the others minus {quote(leader)}, on the same students.",
            f"{side} zero, {quote(leader)} is better." if metric.better else "",
            "Where a 95% interval covers zero, the difference is within noise.",
            comparison.omitted(most, "differences.csv"),
        )
        title = f"Paired differences in {metric.label} {'' if by_k else when}".strip()
        lines, dots = (
            partial(plots.lines, panels, results.terms.k_axis),
            partial(plots.dots, panels),
        )
        yield Chart("differences", title, caption, lines if by_k else dots)

    leads: list[Row] = [
        [
            *(results.label(one.cell), one.leader, rival),
            *(Entry.of(metric.difference, lead), _verdict(one, rival)),
        ]
        for one in comparison.at_k
        for rival, lead in one.leads.items()
    ]
    if leads:
        title, caption = f"The lead in {metric.label} {when}", f"Paired by {results.terms.unit}."
        header = ["", "Leader", "Rival", "Lead", "Verdict"]
        yield ReportTable.of(title, header, leads, 3, caption, "differences.csv", folded=True)


def every_metric(comparison: RivalComparison) -> Iterator[ReportTable]:
    """Tabulate every metric at the main k and at the end, in folded tables."""
    results = comparison.results
    for k in dict.fromkeys([comparison.k, END]):
        title, cases = f"Every metric {comparison.when(k)}", _cases(results, k=k)
        present = set(where(results.summary, k=k)["metric"])
        metrics = [name for name in comparison.metrics if name in present]
        if len(cases) > MAX_COLUMNS:
            for start in range(0, len(metrics), MAX_COLUMNS):
                continued, some = (
                    (", continued" if start else ""),
                    metrics[start : start + MAX_COLUMNS],
                )
                yield _metrics_in_columns(results, title + continued, k, some, folded=True)
        elif cases:
            rows: list[Row] = [
                [results.metric(m).column, *(_entry(results, *case, m, k) for case in cases)]
                for m in metrics
            ]
            header = ["Metric", *(commas(name, results.label(cell)) for cell, name in cases)]
            yield ReportTable.of(title, header, rows, 1, folded=True)


def _metrics_in_columns(
    results: Results, title: str, k: int, metrics: Sequence[str], folded: bool = False
) -> ReportTable:
    rows: list[Row] = [
        [results.label(cell), name, *(_entry(results, cell, name, m, k) for m in metrics)]
        for cell, name in _cases(results, k=k)
    ]
    header = ["", results.terms.rival, *(results.metric(m).column for m in metrics)]
    return ReportTable.of(title, header, rows, 2, folded=folded)


def _cases(results: Results, **wanted: object) -> list[tuple[int, str]]:
    """List the cells and names that have such rows in the summary."""
    rows = where(results.summary, **wanted)
    return list(dict.fromkeys(zip(rows["cell"], rows["name"], strict=True)))


def _entry(results: Results, cell: int, name: str, metric: str, k: int) -> Entry:
    return Entry.of(results.metric(metric), results.value(cell, name, metric, k))


def _informative(results: Results, k: int, metrics: Sequence[str]) -> Sequence[str]:
    """Drop the test length where it is k for everyone."""
    if (where(results.summary, metric="test_length", k=k)["mean"] == k).all():
        return [name for name in metrics if name != "test_length"] or metrics
    return metrics


def _verdict(ranking: Ranking, rival: str) -> str:
    if rival in ranking.tied:
        return "tie"
    if not ranking.leads[rival].has_interval:
        return "no interval"
    return "clear" if rival in ranking.beaten else "within noise"
