"""The chapters of a platform's report: what a manager decides on, then what an engineer needs."""

from collections.abc import Iterator
from itertools import chain

from cat_sim.metrics.platform import POOL_METRICS, REQUEST_METRICS
from cat_sim.report.constraints import constraints
from cat_sim.report.page import Chapters, Headline
from cat_sim.report.platform.capacity import capacity, plan
from cat_sim.report.platform.cases import Cases
from cat_sim.report.platform.measurement import measurement
from cat_sim.report.platform.sensitivity import sensitivity
from cat_sim.report.platform.strain import strain, timelines
from cat_sim.report.platform.students import latency_by_kind, outcomes, visits
from cat_sim.report.platform.verdict import overview_table, verdict
from cat_sim.report.published import published
from cat_sim.report.results import Results
from cat_sim.report.tables import Entry, ReportTable, Row
from cat_sim.report.validity import coverage
from cat_sim.report.wording import and_list, left_out, paragraph

_MAX_CASES = 5
_FEW_METRICS = 30


def chapters(results: Results) -> Chapters:
    cases = Cases(results)
    if all(case.mean("arrivals") == 0 for case in cases.all):
        nobody = Headline("No student arrives in this run, so it says nothing about the platform.")
        return {"The verdict": [nobody, overview_table(cases), *timelines(cases)]}
    return {
        "The plan": plan(cases),
        "The verdict": verdict(cases),
        "The run over time": chain(strain(cases), timelines(cases)),
        "Cost, risk and headroom": capacity(cases),
        "The assumptions": sensitivity(cases),
        "What the students met": chain(outcomes(cases), latency_by_kind(cases)),
        "The measurement": chain(measurement(cases), coverage(results)),
        "Constraints": constraints(results),
        "Students, one by one": visits(cases.hardest),
        "In detail": _every_metric(cases),
        "Published values": published(results),
    }


def _every_metric(cases: Cases) -> Iterator[ReportTable]:
    results, shown = cases.results, cases.some(_MAX_CASES)
    few = len(results.metrics) < _FEW_METRICS
    names = [m for m in results.metrics if few or m in cases.targeted or not _is_minor(m)]
    zero = [name for name in names if all(case.mean(name) == 0 for case in shown)]
    zero = zero if len(zero) < len(names) else []
    rows: list[Row] = [
        [metric.column, *(Entry.of(metric, case.value(name)) for case in shown)]
        for name, metric in zip(names, map(results.metric, names), strict=True)
        if name not in zero
    ]
    zero_labels = and_list((results.metric(name).label for name in zero), len(zero))
    caption = paragraph(
        "A count is a mean per replication.",
        f"Zero throughout: {zero_labels}." if zero else "",
        cases.omitted(shown),
        left_out(len(names), len(results.metrics), "metrics"),
    )
    header = ["Metric", *(case.label or case.name for case in shown)]
    yield ReportTable.of("Every metric", header, rows, 1, caption, folded=True)


def _is_minor(metric: str) -> bool:
    """Pools have a table of their own, and of each kind of request only the p95 is listed."""
    base, _, part = metric.partition(".")
    if part:
        return base in POOL_METRICS or (base in REQUEST_METRICS and base != "latency_p95")
    return metric.startswith("tracker_") and metric != "tracker_log_loss"
