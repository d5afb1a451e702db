"""Students who slip, tire, guess, know the items or run out of time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import pandas as pd

from cat_sim.report import plots, tables
from cat_sim.report.canvas import MAX_SERIES
from cat_sim.report.comparison import ComparisonSection
from cat_sim.report.parts import Chart, Entry, Part, Table, left_out, sentences
from cat_sim.report.plots import Panel
from cat_sim.report.results import END, Results, of_longest_tests, spaced, value_of, where
from cat_sim.report.vocabulary import HIGHER, Metric, Value, capital, joined

_WITH, _WITHOUT = "with", "without"
_HARM = ("rmse", "attribute_accuracy", "log_loss")
"""What a behaviour's harm is judged by: the first of those that the most strategies have."""
_SHOWN = ("bias", "coverage", "false_pass", "false_fail", "test_length")
_MAX_CASES = 6

_Values = dict[tuple[str, str], Value]
"""By strategy and metric."""


def of_behaviors(results: Results, rows: pd.DataFrame) -> "pd.Series[bool]":
    """Which rows of by_group.csv are of a behaviour, and not of a covariate."""
    covariates = {name for cell in results.cells for name in _covariates(results, cell)}
    return rows["value"].isin([_WITH, _WITHOUT]) & ~rows["group"].isin(covariates)


def _covariates(results: Results, cell: int) -> list[str]:
    groups = results.scenario_of(cell).get("groups") or []
    # A swept list is stored as a line of text.
    return [one.strip() for one in groups.strip("[]").split(",")] if type(groups) is str else groups


@dataclass(frozen=True)
class _Case:
    """The students who have a behaviour in one cell, and those whom they are compared with."""

    cell: int
    behavior: str
    students: int
    theirs: _Values
    others: _Values
    """Of the students without it. If all have it, of the same ones in a cell without behaviours."""
    everyone: bool

    @property
    def is_leak(self) -> bool:
        return self.behavior.startswith("preknowledge") and " and " not in self.behavior

    def levels(self, metric: str) -> dict[str, Value]:
        return {name: value for (name, of), value in self.theirs.items() if of == metric}

    def changes(self, metric: str) -> dict[str, Value]:
        """By strategy. The intervals take the two groups as independent."""
        pairs = self.levels(metric).items()
        return {
            name: _minus(value, self.others[name, metric])
            for name, value in pairs
            if (name, metric) in self.others
        }


class Behaviors(ComparisonSection):
    heading, template, needs = "Behaviours", "cold_start/behaviors", ("by_group",)

    def applies(self) -> bool:
        return super().applies() and bool(self._cases)

    def findings(self) -> Iterator[str]:
        shown = spaced(self._cases, _MAX_CASES)
        yield from map(self._finding, shown)
        yield left_out(len(shown), len(self._cases), "comparisons of behaviours", "by_group.csv")

    def parts(self) -> Iterator[Part]:
        # A leak moves scores ten times as far as the others do, so it has a figure of its own.
        leaks = [case for case in self._cases if case.is_leak]
        others = [case for case in self._cases if not case.is_leak]
        yield from self._chart("behaviors", others, (self._harm, "bias", "false_fail"))
        yield from self._chart("preknowledge", leaks, ("bias", "false_pass"))
        yield self._table()

    def _finding(self, case: _Case) -> str:
        results = self.results
        judged = "bias" if case.is_leak and case.changes("bias") else self._harm
        metric, changes, levels = results.metric(judged), case.changes(judged), case.levels(judged)
        opening = self._setting(case), self.comparison.opening(self._k)
        if not levels:
            return ""
        sign = -1 if metric.better == HIGHER else 1
        best = min(levels, key=lambda name: sign * levels[name].mean)
        if not changes:
            return self.say("alone", opening, case, metric, best, levels)
        order = sorted(changes, key=lambda name: sign * changes[name].mean)
        least, gap = order[0], [_minus(changes[one], changes[order[0]]) for one in order[1:]]
        close = [name for name, one in zip(order[1:], gap, strict=True) if not one.excludes_zero]
        harmed = any(one.excludes_zero for one in changes.values())
        told = self.say(
            "gain" if judged == "bias" else "harm", opening, case, metric, changes, order
        )
        verdict = self.say("least", least, close, harmed) if order[1:] else ""
        if judged != "bias" and best != least:
            verdict = sentences(verdict, self.say("still_best", best, metric, levels[best]))
        passes = case.levels("false_pass") if case.is_leak else {}
        share = results.metric("false_pass")
        return sentences(told, verdict, self.say("false_passes", case, share, passes, order))

    def _chart(self, stem: str, every: list[_Case], metrics: Iterable[str]) -> Iterator[Chart]:
        cases, names = spaced(every, _MAX_CASES), self.comparison.standing[:MAX_SERIES]
        panels = []
        for name in metrics:
            rows = [
                (self._label(case), strategy, *change)
                for case in cases
                for strategy, change in case.changes(name).items()
                if strategy in names
            ]
            if rows:
                gap = self.results.metric(name).gap
                frame = pd.DataFrame(rows, columns=["x", "series", "mean", "low", "high"])
                metric = Metric(f"change in {gap.label}", gap.unit, gap.better)
                panels.append(Panel("", metric, frame, (("", 0.0),)))
        if panels:
            when, omitted = self.comparison.when(self._k), len(cases) < len(every)
            caption = self.say("caption", when, cases, panels[0].rows, omitted)
            yield Chart(
                stem, self.say("title", every[0].is_leak), caption, partial(plots.dots, panels)
            )

    def _table(self) -> Table:
        results, present = self.results, set(self._rows["metric"])
        metrics = [name for name in (self._harm, *_SHOWN) if name in present]
        body = []
        for case in self._cases:
            heading = capital(f"{self._label(case)} ({case.students:,} students)")
            for name in dict.fromkeys(name for name, _ in case.theirs):
                for side, values in ((_WITH, case.theirs), (_WITHOUT, case.others)):
                    found = [
                        tables.entry(results.metric(m), values.get((name, m))) for m in metrics
                    ]
                    body += [[*map(Entry, (heading, name, side)), *found]] * bool(values)
        header = ["", "Strategy", "Students", *(tables.heading(results.metric(m)) for m in metrics)]
        title = self.say("table", self.comparison.when(self._k))
        return tables.bounded(title, "", header, body, 3, "by_group.csv", len(self._cases) > 1)

    def _setting(self, case: _Case) -> str:
        """Nothing, where the behaviour's name tells the cell."""
        alike = [one for one in self._cases if one.behavior == case.behavior]
        return self.results.setting(case.cell) if alike[1:] else ""

    def _label(self, case: _Case) -> str:
        cell = self.results.label(case.cell) if self._setting(case) else ""
        return cell if case.behavior in cell else ", ".join(filter(None, [case.behavior, cell]))

    @cached_property
    def _all_rows(self) -> pd.DataFrame:
        rows = self.results.table("by_group").dropna(subset="mean")
        return rows[of_behaviors(self.results, rows)]

    @cached_property
    def _k(self) -> int:
        """The greatest that the most strategies have, since some behaviours set in late."""
        names = self._all_rows.groupby("k")["name"].nunique().to_dict()
        return max(names, key=lambda k: (names[k], k == END, k), default=END)

    @cached_property
    def _rows(self) -> pd.DataFrame:
        return where(self._all_rows, k=self._k)

    @cached_property
    def _harm(self) -> str:
        return max(_HARM, key=lambda metric: where(self._rows, metric=metric)["name"].nunique())

    @cached_property
    def _cases(self) -> list[_Case]:
        cases: dict[tuple[int, str], _Case] = {}
        having = where(self._rows, value=_WITH)
        for (cell, group), rows in having.groupby(["cell", "group"], sort=False):
            others = where(self._rows, cell=cell, group=group, value=_WITHOUT)
            if everyone := others.empty:
                # A cell without behaviours lacks the others too, so they count as one.
                group = joined(where(having, cell=cell)["group"].unique())
                others = where(self.results.summary, cell=self._plain(cell, having), k=self._k)
            words, size = str(group).replace("_", " "), int(rows["n"].max())
            cases[cell, words] = _Case(cell, words, size, _values(rows), _values(others), everyone)
        return list(cases.values())

    def _plain(self, cell: int, having: pd.DataFrame) -> list[int]:
        """Any cell that differs from this one only in that nobody has a behaviour."""
        results, swept = self.results, self.results.manifest.cells
        keys = [key for key in results.keys if not key.startswith("population.behaviors")]
        plain = sorted(set(results.cells) - set(having["cell"]))
        return [one for one in plain if all(swept[one][k] == swept[cell][k] for k in keys)][:1]


class TimeLimit(ComparisonSection):
    template = "cold_start/behaviors"

    def applies(self) -> bool:
        return "out_of_time" in self.results.metrics

    def findings(self) -> Iterator[str]:
        results = self.results
        rows = of_longest_tests(where(results.summary, metric="out_of_time"))
        least, *_, most = [*rows.sort_values("mean", kind="stable").itertuples()] * 2
        yield self.say("out_of_time", results, results.metric("out_of_time"), least, most)


def _values(rows: pd.DataFrame) -> _Values:
    return {(row.name, row.metric): value_of(row) for row in rows.itertuples()}


def _minus(first: Value, second: Value) -> Value:
    """The difference of two independent estimates, whose intervals may be lopsided (Newcombe's)."""
    mean = first.mean - second.mean
    below = math.hypot(first.mean - first.low, second.high - second.mean)
    above = math.hypot(first.high - first.mean, second.mean - second.low)
    return Value(mean, mean - below, mean + above)
