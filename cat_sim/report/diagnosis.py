"""The report of a diagnosis study."""

from collections.abc import Iterator

from cat_sim.report import rivals
from cat_sim.report.canvas import MAX_SERIES
from cat_sim.report.comparison import RivalComparison
from cat_sim.report.page import Chapters, Headline, Part, headlines
from cat_sim.report.published import published
from cat_sim.report.ranking import describe_leaders, rankings
from cat_sim.report.results import END, Results, value_of, where
from cat_sim.report.students import mastery
from cat_sim.report.tables import ReportTable
from cat_sim.report.wording import and_list, duration, paragraph, quote, sentence


def chapters(results: Results) -> Chapters:
    comparison = RivalComparison(results)
    return {
        "The diagnosers": _diagnosers(comparison),
        "Published values": published(results),
        "How sure the lead is": rivals.differences(comparison),
        "Students, one by one": mastery(comparison),
        "In detail": [*rivals.every_metric(comparison), *_timings(results)],
    }


def _diagnosers(comparison: RivalComparison) -> Iterator[Part]:
    results, metrics = comparison.results, comparison.metrics
    retraining = _gain_from_retraining(comparison) if len(results.cells) == 1 else ""
    # The size of the lead gives way, where it would keep the published values out of the answer.
    is_crowded = retraining and len(results.table("published"))
    yield from headlines(describe_leaders(results, comparison.at_k), 1 if is_crowded else 2)
    if not results.keys or len(results.names) > MAX_SERIES:
        yield from rivals.chart_side_by_side(comparison, "scores", END, metrics)
    yield from rivals.charts_by_sweep(comparison, metrics)
    yield retraining
    if len(results.cells) == 1:
        for name in results.having(["accuracy", "doa"]):
            if name != comparison.main:
                ranking = rankings(results, name)[comparison.cell, END]
                yield paragraph(ranking.verdict(), ranking.margins())
    yield from rivals.main_table(comparison, END, metrics)
    yield from rivals.chart_by_k(comparison, comparison.main)
    yield from rivals.table_by_k(comparison)


def _gain_from_retraining(comparison: RivalComparison) -> str:
    results, metric = comparison.results, comparison.results.metric(comparison.main)
    rows = where(results.table("differences"), metric=comparison.main, k=END)
    changes = []
    for name in results.scenario.get("retrained") or []:
        for row in where(rows, name=name, versus=f"{name}_retrained").itertuples():
            change = -value_of(row)
            doubt = "(within noise)" if change.has_interval and not change.excludes_zero else ""
            changes.append(f"{quote(name)} by {metric.difference.text(change.mean)} {doubt}")
    told = f"retraining with the new students changes the {metric.label} of {and_list(changes, 12)}"
    return Headline(sentence(told)) if changes else ""


def _timings(results: Results) -> Iterator[ReportTable]:
    if (timings := results.table("timings")).empty:
        return
    medians = timings.groupby(["cell", "name", "stage"])["seconds"].median().map(duration)
    rows = [
        [
            results.label(cell),
            name,
            *(medians.get((cell, name, s), "") for s in ("fit", "diagnosis")),
        ]
        for cell, name in results.summary[["cell", "name"]].drop_duplicates().to_numpy()
    ]
    header = ["", results.terms.rival, "Training", "Diagnosing every tested student"]
    caption = (
        "The median over replications, on the machine that made this run. A model that an earlier "
        "row had already trained has no training time."
    )
    yield ReportTable.of("Time taken", header, rows, 2, caption, "timings.csv", folded=True)
