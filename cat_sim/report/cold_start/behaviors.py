"""Students who slip, tire, guess, know the items or run out of time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from cat_sim.report import plots
from cat_sim.report.canvas import MAX_SERIES
from cat_sim.report.comparison import RivalComparison, intervals_caption
from cat_sim.report.page import Chart, Headline, Part, headlines
from cat_sim.report.plots import ZERO, Subplot
from cat_sim.report.results import END, Results, evenly_spaced, longest_tests, value_of, where
from cat_sim.report.tables import Entry, ReportTable, Row
from cat_sim.report.wording import (
    HIGHER,
    SHARE,
    Quantity,
    Value,
    and_list,
    capitalize,
    commas,
    count,
    left_out,
    paragraph,
    quote,
    quote_list,
    sentence,
)

_WITH, _WITHOUT = "with", "without"
_HARM = ("rmse", "attribute_accuracy", "log_loss")
"""A behaviour's harm is judged by the first of these that the most strategies have."""
_ALSO_TABULATED = ("bias", "coverage", "false_pass", "false_fail", "test_length")
_MAX_CASES = 6

_Values = dict[tuple[str, str], Value]
"""By strategy and metric."""


@dataclass(frozen=True)
class _Case:
    """The students who have a behaviour in one cell, and those whom they are compared with."""

    behavior: str
    setting: str
    """Its cell, for a sentence. It is empty where the behaviour's name tells the cell."""
    label: str
    students: int
    theirs: _Values
    others: _Values
    """Of the students without it. If all have it, of the same ones in a cell without behaviours."""
    is_everyone: bool

    @property
    def is_leak(self) -> bool:
        return self.behavior.startswith("preknowledge") and " and " not in self.behavior

    def levels(self, metric: str) -> dict[str, Value]:
        """Return each strategy's result for the students who have the behaviour."""
        return {name: value for (name, of), value in self.theirs.items() if of == metric}

    def changes(self, metric: str) -> dict[str, Value]:
        """Return that minus its result for the others, taking the two groups as independent."""
        return {
            name: _difference(value, self.others[name, metric])
            for name, value in self.levels(metric).items()
            if (name, metric) in self.others
        }


def behaviors(comparison: RivalComparison) -> Iterator[Part]:
    results = comparison.results
    rows = results.table("by_group").dropna(subset="mean")
    if rows.empty or (rows := rows[is_behavior(results, rows)]).empty:
        return
    # Some behaviours set in late, so this takes the greatest k that the most strategies have.
    names = rows.groupby("k")["name"].nunique().to_dict()
    k = max(names, key=lambda k: (names[k], k == END, k))
    rows = where(rows, k=k)
    harm = max(_HARM, key=lambda metric: where(rows, metric=metric)["name"].nunique())
    if not (cases := _cases(results, rows, k)):
        return

    # A leak moves scores ten times as far as the others do, so it is told and drawn apart.
    shown = evenly_spaced(cases, _MAX_CASES)
    for stem, is_leak, metrics in (
        ("behaviors", False, (harm, "bias", "false_fail")),
        ("preknowledge", True, ("bias", "false_pass")),
    ):
        told = [case for case in shown if case.is_leak == is_leak]
        overview = _overview(results.metric(harm), harm, told) if told[1:] and not is_leak else ""
        yield Headline(sentence(comparison.opening(k), overview) if overview else "")
        for place, case in enumerate(told):
            found = _findings(results, comparison.opening(k), case, harm)
            yield from headlines(found, 0 if overview or place else 2 if len(cases) == 1 else 1)
        yield from _chart(comparison, stem, [c for c in cases if c.is_leak == is_leak], metrics, k)
    yield left_out(len(shown), len(cases), "comparisons of behaviours", "by_group.csv")
    metrics_shown = [name for name in (harm, *_ALSO_TABULATED) if name in set(rows["metric"])]
    yield _table(results, cases, metrics_shown, comparison.when(k))


def time_limit(results: Results) -> Iterator[str]:
    """Say how many tests run out of time."""
    rows = longest_tests(where(results.summary, metric="out_of_time"))
    if not (ends := list(rows.sort_values("mean", kind="stable").itertuples())):
        return
    least, most = (SHARE.text(row.mean) for row in (ends[0], ends[-1]))
    whose = [f"{quote(row.name)} {results.setting(row.cell)}" for row in (ends[0], ends[-1])]
    tests = f"{most} of the tests"
    if least != most:
        tests += f" of {whose[1]}, and in as few as {least} of those of {whose[0]}"
    if ends[-1].mean:
        yield Headline(sentence(f"the time runs out in {tests}"))
        yield "A test that runs out of time is scored as it stands."
    else:
        yield "No test runs out of time."


def is_behavior(results: Results, rows: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the rows of by_group.csv that are of a behaviour, and not of a covariate."""
    listed = (results.option(cell, "groups") or [] for cell in results.cells)
    covariates = {name for one in listed for name in ([one] if isinstance(one, str) else one)}
    return rows["value"].isin([_WITH, _WITHOUT]) & ~rows["group"].isin(covariates)


def _cases(results: Results, rows: pd.DataFrame, k: int) -> list[_Case]:
    having, found = where(rows, value=_WITH), {}
    for (cell, group), theirs in having.groupby(["cell", "group"], sort=False):
        others = where(rows, cell=cell, group=group, value=_WITHOUT)
        if is_everyone := others.empty:
            # A cell without behaviours lacks all of this cell's, so those count as one.
            group = and_list(where(having, cell=cell)["group"].unique())
            others = where(results.summary, cell=_control_cell(results, cell, having), k=k)
        data = int(theirs["n"].max()), _values(theirs), _values(others), is_everyone
        found[cell, str(group).replace("_", " ")] = data
    cases = []
    for (cell, behavior), data in found.items():
        repeats = sum(behavior == other for _, other in found) > 1
        setting, label = (results.setting(cell), results.label(cell)) if repeats else ("", "")
        label = label if behavior in label.replace("_", " ") else commas(behavior, label)
        cases.append(_Case(behavior, setting, label, *data))
    return cases


def _control_cell(results: Results, cell: int, having: pd.DataFrame) -> list[int]:
    """List one cell, if there is any, that differs from this only in having no behaviour."""
    swept = results.manifest.cells
    keys = [key for key in results.keys if not key.startswith("population.behaviors")]
    plain = sorted(set(results.cells) - set(having["cell"]))
    return [one for one in plain if all(swept[one][key] == swept[cell][key] for key in keys)][:1]


def _values(rows: pd.DataFrame) -> _Values:
    return {(row.name, row.metric): value_of(row) for row in rows.itertuples()}


def _difference(first: Value, second: Value) -> Value:
    """Subtract two independent estimates, whose intervals may be lopsided (Newcombe's method)."""
    mean = first.mean - second.mean
    below = math.hypot(first.mean - first.low, second.high - second.mean)
    above = math.hypot(first.high - first.mean, second.mean - second.low)
    return Value(mean, mean - below, mean + above)


def _overview(metric: Quantity, name: str, cases: Sequence[_Case]) -> str:
    """Give the harm of several behaviours in one clause, as a range over the strategies."""
    gap, told, means = metric.difference, [], []
    for case in cases:
        if own := [change.mean for change in case.changes(name).values()]:
            least, most = gap.text(min(own)), gap.text(max(own))
            span = least if least == most else f"{least} to {most}"
            told.append(f"by {span} with {case.label}")
            means += own
    if not told:
        return ""
    verb = "rises" if min(means) > 0 else "changes"
    varies = "depending on the strategy" if len(means) > len(told) else ""
    return commas(f"the {metric.label} of the affected students {verb} {and_list(told)}", varies)


def _findings(results: Results, when: str, case: _Case, harm: str) -> list[str]:
    """Say in a few sentences what a behaviour does, and which strategy suffers least."""
    judged = "bias" if case.is_leak and case.changes("bias") else harm
    metric, changes, levels = results.metric(judged), case.changes(judged), case.levels(judged)
    if not levels:
        return []
    sign = -1 if metric.better == HIGHER else 1
    best = min(levels, key=lambda name: sign * levels[name].mean)
    if not changes:
        label = metric.best if len(levels) > 1 else metric.label
        level = f"{metric.with_interval(levels[best])}, under {quote(best)}"
        advice = (
            "To see how much of that the behaviour causes, give it a share below 1, or sweep "
            "population.behaviors with an empty list among its values."
        )
        told = f"the {label} of the students with {case.behavior} is {level}"
        return [sentence(case.setting, when, told), advice if case.is_everyone else ""]

    order = sorted(changes, key=lambda name: sign * changes[name].mean)
    least, *rest = order
    named = order if len(order) <= 4 else [least, order[-1]]
    gap, who = metric.difference, f"for the {count(case.students, 'student')} with {case.behavior}"
    amounts = [f"{gap.text(changes[name].mean)} under {quote(name)}" for name in named]
    first = gap.with_interval(changes[least])
    if judged == "bias":
        amounts[0] = f"{first} {metric.unit} under {quote(least)}"
        told = f"the gain in score is {and_list(amounts)}"
    else:
        others = "theirs with no behaviour" if case.is_everyone else "the other students'"
        is_higher = min(change.mean for change in changes.values()) > 0
        differs = "is higher than" if is_higher else "differs from"
        told = f"the {metric.label} {differs} {others} by {first} under {quote(least)}"
        told += f", and by {'up to' if rest[1:] else ''} {amounts[-1]}" if rest else ""
    found = [sentence(case.setting, when, who, told)]

    close = [name for name in rest if not _difference(changes[name], changes[least]).excludes_zero]
    if rest:
        verdict = f"{quote(least)} clearly suffers least"
        if not any(change.excludes_zero for change in changes.values()):
            verdict = "no strategy clearly suffers"
        elif close:
            verdict = f"{quote(least)} suffers least, but not clearly less than "
            verdict += quote_list(close, 4, "or")
        found.append(sentence(f"with {case.behavior}", verdict))
    if judged != "bias" and best != least:
        level = metric.text(levels[best].mean)
        found.append(f"The {metric.best} for these students is that of {quote(best)}, at {level}.")
    return [*found, _false_passes(case, named)] if case.is_leak else found


def _false_passes(case: _Case, names: list[str]) -> str:
    passes = case.levels("false_pass")
    told: list[str] = []
    for name in (name for name in names if name in passes):
        usual = case.others.get((name, "false_pass"))
        without = f"({SHARE.text(usual.mean)} without it)" if usual else ""
        what = "" if told else "pass although their ability is below the cut"
        told.append(f"{SHARE.text(passes[name].mean)} {what} under {quote(name)} {without}")
    return sentence("of these students", and_list(told)) if told else ""


def _chart(
    comparison: RivalComparison, stem: str, every: list[_Case], metrics: Sequence[str], k: int
) -> Iterator[Chart]:
    cases, names, panels = evenly_spaced(every, _MAX_CASES), comparison.order[:MAX_SERIES], []
    for metric in metrics:
        rows = [
            (case.label, name, *change)
            for case in cases
            for name, change in case.changes(metric).items()
            if name in names
        ]
        if rows:
            panels.append(
                Subplot("", comparison.results.metric(metric).change, plots.points(rows), ZERO)
            )
    if panels:
        caption = paragraph(
            sentence(
                f"{comparison.when(k)}: the students with the behaviour, less those without it"
            ),
            "Where everyone has it, those are the same students in the setting without behaviours."
            if any(case.is_everyone for case in cases)
            else "",
            intervals_caption(panels[0].rows),
            left_out(len(cases), len(every), "settings", "by_group.csv"),
        )
        what = "preknowledge" if every[0].is_leak else "each behaviour"
        title = f"What {what} does to the students who have it"
        yield Chart(stem, title, caption, partial(plots.dots, panels))


def _table(results: Results, cases: list[_Case], metrics: list[str], when: str) -> ReportTable:
    rows: list[Row] = [
        [
            *(capitalize(f"{case.label} ({case.students:,} students)"), name, side),
            *(Entry.of(results.metric(metric), values.get((name, metric))) for metric in metrics),
        ]
        for case in cases
        for name in dict.fromkeys(name for name, _ in case.theirs)
        for side, values in ((_WITH, case.theirs), (_WITHOUT, case.others))
        if values
    ]
    header = ["", "Strategy", "Students", *(results.metric(metric).column for metric in metrics)]
    title = f"Students with and without each behaviour, {when}"
    return ReportTable.of(title, header, rows, 3, file="by_group.csv", folded=len(cases) > 1)
