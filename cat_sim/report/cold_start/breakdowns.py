"""Results broken down by the students' true ability, and by the groups that they belong to."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from cat_sim.report import plots
from cat_sim.report.canvas import MAX_SERIES
from cat_sim.report.cold_start.behaviors import is_behavior
from cat_sim.report.cold_start.item_pool import cap_marks, cut_marks
from cat_sim.report.comparison import RivalComparison, intervals_caption
from cat_sim.report.page import Chart, Headline, Part
from cat_sim.report.plots import MAX_DOTS, MAX_PANELS, ZERO, Subplot
from cat_sim.report.results import END, value_of, where
from cat_sim.report.tables import Entry, ReportTable, Row
from cat_sim.report.wording import and_list, capitalize, left_out, paragraph, quote, sentence

_BY_ABILITY = ("bias", "rmse", "standard_error", "test_length", "pass_rate", "max_exposure")
_SHIFT = "prior_shift"
_BY_GROUP = (_SHIFT, "bias", "rmse", "log_loss", "pass_rate", "test_length")
_LEAST_SHIFT = 0.005
"""A shift below this would print as none."""
_MAX_FIGURES, _MAX_TOLD = 4, 2


def by_ability(comparison: RivalComparison) -> Iterator[Chart]:
    results, cell = comparison.results, comparison.cell
    rows = comparison.rows(MAX_SERIES, "conditional", cell=cell)
    # Length and decisions vary with ability only where tests are left to end by themselves.
    all_end = where(rows, k=END)["name"].nunique() == rows["name"].nunique()
    k = END if all_end else comparison.k
    rows = where(rows, k=k)
    marks = {"bias": ZERO, "max_exposure": cap_marks(results, cell)}
    own = [name for name in rows["metric"].unique() if results.metric(name).own]
    panels = {
        name: Subplot("", results.metric(name), part.assign(x=part["ability"]), marks.get(name, ()))
        for name in [*_BY_ABILITY, *own[:2]]
        if len(part := where(rows, metric=name))
        if name != "test_length" or part["mean"].nunique() > 1
    }
    if not panels:
        return
    concepts = results.table("information").get("concept", pd.Series()).nunique()
    caption = paragraph(
        comparison.one_cell_caption(k, MAX_SERIES, "conditional.csv"),
        intervals_caption(rows),
        "A student's ability is the mean over their concepts." if concepts > 1 else "",
        "Bias is the estimate minus the true ability." if "bias" in panels else "",
        "Peak exposure is the share of the students at one ability who met the item most used "
        "there."
        if "max_exposure" in panels
        else "",
    )
    title = f"{and_list(panel.metric.label for panel in panels.values())} against true ability"
    uprights = cut_marks(results, cell)
    draw = partial(plots.lines, [*panels.values()], "True ability", uprights=uprights)
    yield Chart("by_ability", capitalize(title), caption, draw)


def by_group(comparison: RivalComparison) -> Iterator[Part]:
    """Show fairness: the results for each value of each covariate in `groups`."""
    rows = where(comparison.results.table("by_group"), k=comparison.k).dropna(subset="mean")
    if rows.empty:
        return
    rows = rows[~is_behavior(comparison.results, rows)]
    rows = rows.assign(value=rows["value"].fillna("").astype(str).replace("", "unknown"))
    yield from _prior_shifts(comparison, where(rows, metric=_SHIFT))
    groups = [(str(group), own) for group, own in rows.groupby("group", sort=False)]
    for number, (group, own) in enumerate(groups[:_MAX_FIGURES], 1):
        yield from _group_chart(comparison, f"group_{number}", group, own)
    for group, own in groups:
        yield _group_table(comparison, group, own)


def _prior_shifts(comparison: RivalComparison, shifts: pd.DataFrame) -> Iterator[str]:
    """Say whose scores a prior from covariates raises and lowers most."""
    results, when = comparison.results, comparison.when(comparison.k)
    metric, clear = results.metric(_SHIFT), (shifts["low"] > 0) | (shifts["high"] < 0)
    moved = shifts[clear & (shifts["mean"].abs() >= _LEAST_SHIFT)]
    moved = moved.sort_values("mean", key=abs, ascending=False, kind="stable")
    if len(shifts) and moved.empty:
        yield Headline(sentence(when, "no prior clearly moves the scores of any group"))
    for name in moved["name"].unique()[:_MAX_TOLD]:
        cell = where(moved, name=name)["cell"].iloc[0]
        own = where(moved, name=name, cell=cell)
        ends = (
            f"students whose {quote(row.group)} is {row.value} score {metric.text(abs(row.mean))} "
            f"{metric.unit} {direction}"
            for direction, rows in (
                ("higher", own[own["mean"] > 0]),
                ("lower", own[own["mean"] < 0]),
            )
            for row in rows[:1].itertuples()
        )
        told = f"{' and '.join(ends)} than the same answers would give them without it"
        prior = f"the prior of {quote(name)} moves scores by group"
        yield Headline(sentence(results.setting(cell), when, f"{prior}: {told}"))
    if len(moved):
        yield "To keep a prior out of the scores, set the model's covariates_in_score to false."


def _varying_metrics(rows: pd.DataFrame) -> list[str]:
    """List the metrics that tell groups or strategies apart, or else all that there are."""
    present = [name for name in _BY_GROUP if name in set(rows["metric"])]
    return [name for name in present if where(rows, metric=name)["mean"].nunique() > 1] or present


def _group_chart(
    comparison: RivalComparison, stem: str, group: str, rows: pd.DataFrame
) -> Iterator[Chart]:
    rows = where(rows, cell=comparison.cell, name=comparison.order[:MAX_SERIES])
    if rows.empty:
        return
    sizes = rows.groupby("value", sort=False)["n"].max()
    largest = list(sizes.nlargest(max(2, MAX_DOTS // rows["name"].nunique())).index)
    rows = where(rows, value=largest)
    rows = rows.assign(series=rows["name"], x=[f"{v} (n = {sizes[v]:,})" for v in rows["value"]])
    marks = {_SHIFT: ZERO, "bias": ZERO}
    panels = [
        Subplot("", comparison.results.metric(name), where(rows, metric=name), marks.get(name, ()))
        for name in _varying_metrics(rows)[:MAX_PANELS]
    ]
    caption = paragraph(
        comparison.one_cell_caption(comparison.k, MAX_SERIES, "by_group.csv"),
        intervals_caption(rows),
        "The prior's shift is the estimate minus the one that the same answers give without "
        "covariates."
        if _SHIFT in set(rows["metric"])
        else "",
        "True abilities are unknown, so error and bias are against each student's estimate from "
        "all their answers."
        if "all answers" in set(rows["against"])
        else "",
        left_out(len(largest), len(sizes), "groups", "by_group.csv", "the largest "),
    )
    yield Chart(stem, f"Results by {quote(group)}", caption, partial(plots.dots, panels))


def _group_table(comparison: RivalComparison, group: str, rows: pd.DataFrame) -> ReportTable:
    results = comparison.results
    metrics = {name: results.metric(name) for name in _varying_metrics(rows)}
    body: list[Row] = []
    for (cell, name, value), own in rows.groupby(["cell", "name", "value"], sort=False):
        found = {row.metric: value_of(row) for row in own.itertuples()}
        entries = [Entry.of(metric, found.get(key)) for key, metric in metrics.items()]
        body.append([results.label(cell), name, value, f"{own['n'].max():,}", *entries])
    header = ["", "Strategy", group, "Students", *(metric.column for metric in metrics.values())]
    title = f"Results by {quote(group)} {comparison.when(comparison.k)}"
    return ReportTable.of(title, header, body, 3, file="by_group.csv", folded=True)
