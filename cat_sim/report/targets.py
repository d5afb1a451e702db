"""A target and its verdict, as the reports of every study put them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cat_sim.metrics.verdicts import TargetResult
from cat_sim.report.plots import Marks
from cat_sim.report.results import Results, value_of, where
from cat_sim.report.tables import Entry, ReportTable, Row
from cat_sim.report.wording import Quantity, Value, and_list, commas, count, paragraph, percent


@dataclass(frozen=True)
class JudgedTarget:
    """One bound on a metric, and how a strategy did against it: a row of targets.csv."""

    name: str
    metric: Quantity
    is_max: bool
    limit: float
    value: Value
    verdict: str
    risk: float | None
    missed: int | None
    n: int
    needed: int | None
    """The `n` that would decide it."""

    @classmethod
    def of(cls, results: Results, row: Any) -> "JudgedTarget":
        return cls(
            *(row.metric, results.metric(row.metric), row.bound == "max", row.limit),
            *(value_of(row), row.verdict, None if pd.isna(row.risk) else row.risk),
            missed=None if pd.isna(row.missed) else int(row.missed),
            n=row.n,
            needed=None if pd.isna(row.needed) else int(row.needed),
        )

    @property
    def is_met(self) -> bool:
        return self.verdict == "met"

    @property
    def shortfall(self) -> float:
        """How far the interval reaches past the bound, as a share of the bound."""
        return TargetResult("max" if self.is_max else "min", self.limit, *self.value).shortfall

    @property
    def has_too_many_failures(self) -> bool:
        """Whether so many requests failed that their latency means nothing."""
        return math.isinf(self.value.mean)

    @property
    def is_kept_on_average_only(self) -> bool:
        kept = self.value.mean <= self.limit if self.is_max else self.value.mean >= self.limit
        return kept and not self.is_met

    @property
    def bound(self) -> str:
        """Such as `at most 2 s`."""
        return f"at {'most' if self.is_max else 'least'} {self.metric.limit(self.limit)}"

    @property
    def heading(self) -> str:
        risk = f"at a risk of {percent(self.risk, 6)}" if self.risk else ""
        return commas(self.metric.heading, self.bound, risk)

    @property
    def entry(self) -> Entry:
        if self.has_too_many_failures:
            return Entry("too many requests fail")
        return Entry.of(self.metric, self.value)

    def how_it_falls_short(self) -> str:
        """Such as `the RMSE is 0.41, and should be at most 0.33`."""
        metric, label = self.metric, self.metric.label
        if self.has_too_many_failures:
            return f"too many requests fail for the {label} to count"
        if math.isnan(self.value.mean):
            return f"there is no {label}"
        if self.verdict == "undecided" and not self.risk:
            found, limit = metric.with_interval(self.value), metric.limit(self.limit)
            return f"the {label} is {found}, too near to its limit of {limit} to tell"
        if self.is_kept_on_average_only and self.missed:
            replications = count(self.n, "replication")
            return f"the {label} is not {self.bound} in {self.missed} of {replications}"
        return f"the {label} is {metric.text(self.value.mean)}, and should be {self.bound}"


def targets_by_case(results: Results) -> dict[tuple[int, str], list[JudgedTarget]]:
    """Group a run's targets by cell and strategy."""
    targets: dict[tuple[int, str], list[JudgedTarget]] = {}
    for row in results.table("targets").itertuples():
        targets.setdefault((row.cell, row.name), []).append(JudgedTarget.of(results, row))
    return targets


def only_undecided(unmet: Iterable[JudgedTarget]) -> bool:
    """Whether some targets are undecided, and none is missed."""
    return {target.verdict for target in unmet} == {"undecided"}


def target_labels(targets: Iterable[JudgedTarget]) -> str:
    return and_list(dict.fromkeys(target.metric.label for target in targets))


def shortfalls(unmet: Sequence[JudgedTarget]) -> str:
    """Say how the first few targets fall short, as clauses."""
    return "; ".join(target.how_it_falls_short() for target in unmet[:3])


def what_would_decide(results: Results, targets: Iterable[JudgedTarget]) -> str:
    """Say how many students or replications would decide these targets, where that is known."""
    if not (needed := max((target.needed or 0 for target in targets), default=0)):
        return ""
    more = count(needed, sampling_unit(results))
    return f"If further results are like these, about {more} would decide it."


def sampling_unit(results: Results) -> str:
    """Name what a verdict rests on, so that more of them would decide it."""
    has_pilot = any(results.option(cell, "data.calibration") for cell in results.cells)
    return "student" if results.study == "cold_start" and not has_pilot else "replication"


def target_marks(results: Results, metric: str) -> Marks:
    """Return a metric's targets as rules for a figure, if every cell has the same."""
    targets = where(results.table("targets"), metric=metric)
    if targets.empty or targets.groupby("bound")["limit"].nunique().max() > 1:
        return ()
    return tuple(("target", limit) for limit in targets["limit"].unique())


def verdict_entry(verdict: str, detail: str = "") -> Entry:
    return Entry(verdict, detail, {"met": "good", "missed": "bad"}.get(verdict, ""))


def targets_table(results: Results, labelled: Sequence[tuple[str, JudgedTarget]]) -> ReportTable:
    """Tabulate targets, each under the label of its case."""
    unit = sampling_unit(results)
    rows: list[Row] = [
        [
            *(label, one.heading, one.entry),
            f"{one.missed} of {one.n}" if one.missed is not None and one.n > 1 else "",
            verdict_entry(
                one.verdict, f"needs about {count(one.needed, unit)}" if one.needed else ""
            ),
        ]
        for label, one in labelled
    ]
    caption = paragraph(
        "A target is met if the whole interval keeps it, and undecided if the interval crosses it.",
        "One with a risk is met if the replications rule out a greater share of misses, with 95% "
        "confidence, and undecided until they show the share to be smaller or greater."
        if any(target.risk for _, target in labelled)
        else "",
    )
    header = ["", "Target", "Result", "Replications that miss", "Verdict"]
    return ReportTable.of("Targets", header, rows, 2, caption, "targets.csv")
