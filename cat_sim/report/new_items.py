"""The report of a study of new items: how many answers they need, and who should give them."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pandas as pd

from cat_sim.metrics.new_items import PARAMETER_METRICS
from cat_sim.report import plots, rivals
from cat_sim.report.canvas import MAX_SERIES
from cat_sim.report.comparison import RivalComparison
from cat_sim.report.constraints import constraints
from cat_sim.report.page import Caveat, Chapters, Chart, Headline, Part, headlines
from cat_sim.report.plots import Subplot
from cat_sim.report.published import published
from cat_sim.report.ranking import describe_leaders
from cat_sim.report.results import END, Results, evenly_spaced, value_of, where
from cat_sim.report.tables import Entry, ReportTable, Row
from cat_sim.report.wording import Value, and_list, count, paragraph, quote, quote_list, sentence

CLOSE = 0.01
"""An item whose log-loss is within this of a well-known one's has had enough answers."""

_MAX_CELLS_TOLD = 3


class _Need(NamedTuple):
    """The least k from which on one strategy's new items are close to well known."""

    name: str
    k: int
    """If no k is enough, this is the largest that was scored."""
    is_enough: bool
    gap: Value
    students: Value | None


def chapters(results: Results) -> Chapters:
    comparison = RivalComparison(results)
    parameters = [name for name in results.having(PARAMETER_METRICS) if name != comparison.main]
    return {
        "The answers that a new item needs": _answers_needed(comparison),
        "Published values": published(results),
        "How sure the lead is": rivals.differences(comparison),
        "The new items' parameters": [
            c for m in parameters for c in rivals.chart_by_k(comparison, m)
        ],
        "Constraints": constraints(results),
        "In detail": rivals.every_metric(comparison),
    }


def _answers_needed(comparison: RivalComparison) -> Iterator[Part]:
    results, main = comparison.results, comparison.main
    needs = {cell: found for cell in results.cells if (found := _needs(comparison, cell))}
    told = evenly_spaced(list(needs), _MAX_CELLS_TOLD)
    for cell in told:
        yield Headline(sentence(results.setting(cell), _how_many(needs[cell])))
    if results.metric(main).better and (len(results.names) > 1 or not needs):
        when = comparison.when(comparison.k)
        yield from headlines(describe_leaders(results, comparison.at_k, when), 1)
    if main == "log_loss":
        yield _log_loss_chart(comparison)
    if needs:
        yield from _meaning(results, told[0], needs[told[0]][0])
        yield _table(results, needs)
    yield from rivals.table_by_k(comparison)
    metrics = results.having([main, "students_needed"])
    for name in metrics:
        if name != "log_loss":
            yield from rivals.chart_by_k(comparison, name)
    yield from rivals.charts_by_sweep(comparison, metrics)


def _needs(comparison: RivalComparison, cell: int) -> list[_Need]:
    """Find each strategy's need, and put the one with the fewest answers first."""
    results, found = comparison.results, []
    for name in comparison.order:
        if len(gaps := _gaps(results, cell, name).sort_values("k")):
            close = gaps[gaps["mean"][::-1].cummax()[::-1] <= CLOSE]
            row = next((close if len(close) else gaps[-1:]).itertuples())
            students = results.value(cell, name, "students_needed", row.k)
            found.append(_Need(name, row.k, len(close) > 0, value_of(row), students))
    return sorted(found, key=lambda need: (not need.is_enough, need.k))


def _gaps(results: Results, cell: int, name: str) -> pd.DataFrame:
    return where(results.table("gaps"), cell=cell, name=name, metric="log_loss")


def _how_many(needs: list[_Need]) -> str:
    """Say how many answers and students an item needs, for each group of strategies that agree."""
    groups = [list(same) for _, same in groupby(needs, lambda need: (need.k, need.is_enough))]
    amounts = []
    for group in groups:
        k, is_enough = group[0].k, group[0].is_enough
        text = count(k, "answer") if k or not is_enough else "no answers"
        text = text if is_enough else f"more than {text}"
        if len(groups) > 1:
            text += f" under {quote_list((need.name for need in group), 3)}"
        sizes = sorted({round(need.students.mean) for need in group if need.students})
        if k and sizes:
            most = f" to {sizes[-1]:,}" if is_enough and sizes[1:] else ""
            students = f"{'about' if is_enough else 'more than'} {sizes[0]:,}{most} students"
            text += f" ({students})" if len(groups) > 1 else f", which takes {students}"
        amounts.append(text)
    return f"to predict almost as well as a well-known item, a new one needs {and_list(amounts)}"


def _meaning(results: Results, cell: int, need: _Need) -> Iterator[str]:
    """Explain “almost as well”, and say how sure the best strategy's need is."""
    metric, known = results.metric("log_loss"), results.value(cell, need.name, "log_loss")
    assert known is not None
    yield Headline(
        sentence(
            f"“Almost as well” means a log-loss within {CLOSE} of the well-known item's",
            f"which is {metric.text(known.mean)} {results.setting(cell)}",
        )
    )
    unanswered = where(_gaps(results, cell, need.name), k=0)["mean"] if need.k else ()
    under = f"under {quote(need.name)}" if len(results.names) > 1 else ""
    doubt = ""
    if not need.is_enough:
        doubt = "A larger k would find the number."
    elif not need.gap.high <= CLOSE:
        yield Caveat(
            f"the gap in log-loss is not shown to be within {CLOSE} by then, so an item may need "
            "more answers"
        )
        doubt = "More replications would settle whether that is enough."
    yield paragraph(
        *(
            f"An item that nobody has answered is {metric.text(gap)} above a well-known one."
            for gap in unanswered
        ),
        sentence(
            f"after {count(need.k, 'answer')} {under} the gap is {metric.with_interval(need.gap)}"
        ),
        doubt,
    )


def _log_loss_chart(comparison: RivalComparison) -> Chart:
    """Draw the log-loss with the bands of its gaps, since items differ more than fits do."""
    results = comparison.results
    rows = comparison.rows(MAX_SERIES, "gaps", metric="log_loss")
    known = where(results.summary, metric="log_loss", k=END).set_index(["cell", "name"])["mean"]
    level = known[pd.MultiIndex.from_frame(rows[["cell", "name"]])].to_numpy()
    rows = rows.assign(x=rows["k"], **{end: rows[end] + level for end in Value._fields})
    metric = results.metric("log_loss")
    panels = [
        Subplot(results.label(cell), metric, part, (("well known", known[cell].min()),))
        for cell in comparison.shown
        if len(part := where(rows, cell=cell))
    ]
    caption = paragraph(
        "On the new items, for students who trained nothing. Lower is better.",
        "The bands are 95% intervals of the distance from the same items when they are well known."
        if rows["low"].notna().any()
        else "",
        comparison.omitted(MAX_SERIES),
    )
    draw = partial(plots.lines, panels, results.terms.k_axis)
    return Chart(
        "log_loss_by_k", "Log-loss against the answers that an item has had", caption, draw
    )


def _table(results: Results, needs: dict[int, list[_Need]]) -> ReportTable:
    students, gap = results.metric("students_needed"), results.metric("log_loss").difference
    rows: list[Row] = [
        [
            *(results.label(cell), need.name, f"{'' if need.is_enough else 'over '}{need.k:,}"),
            *(Entry.of(students, need.students), Entry.of(gap, need.gap)),
        ]
        for cell in needs
        for need in needs[cell]
    ]
    header = ["", results.terms.rival, "Answers", "Students", "Log-loss above well known"]
    caption = (
        f"The least k that was scored from which the log-loss stays within {CLOSE} of a well-known "
        "item's, and the students who take the test until every new item has so many answers."
    )
    return ReportTable.of("The answers that a new item needs", header, rows, 2, caption, "gaps.csv")
