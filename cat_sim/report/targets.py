"""A target and its verdict, as the reports of every study tell them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cat_sim.metrics.verdicts import TargetResult, risk_upper_bound
from cat_sim.report.parts import Entry, Table
from cat_sim.report.prose import Prose
from cat_sim.report.results import Results, value_of
from cat_sim.report.tables import bounded, entry
from cat_sim.report.vocabulary import Metric, Value

_TONES = {"met": "good", "missed": "bad"}
_say = Prose("targets")


@dataclass(frozen=True)
class Target:
    """One bound on a metric, and how a strategy did against it."""

    name: str
    metric: Metric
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
    def of(cls, results: Results, row: Any) -> "Target":
        """From a row of targets.csv."""
        return cls(
            *(row.metric, results.metric(row.metric), row.bound == "max", row.limit),
            *(value_of(row), row.verdict, None if pd.isna(row.risk) else row.risk),
            missed=None if pd.isna(row.missed) else int(row.missed),
            n=row.n,
            needed=None if pd.isna(row.needed) else int(row.needed),
        )

    @property
    def met(self) -> bool:
        return self.verdict == "met"

    @property
    def risk_high(self) -> float:
        return risk_upper_bound(self.missed or 0, self.n)

    @property
    def shortfall(self) -> float:
        return TargetResult("max" if self.is_max else "min", self.limit, *self.value).shortfall

    @property
    def unanswered(self) -> bool:
        """Too many requests failed for the latency to mean anything."""
        return math.isinf(self.value.mean)

    @property
    def only_by_its_interval(self) -> bool:
        kept = self.value.mean <= self.limit if self.is_max else self.value.mean >= self.limit
        return kept and not self.met

    @property
    def heading(self) -> str:
        return _say("heading", self)

    @property
    def entry(self) -> Entry:
        return Entry(_say("too_many_fail")) if self.unanswered else entry(self.metric, self.value)


def by_case(results: Results) -> dict[tuple[int, str], list[Target]]:
    """(cell, strategy) -> its targets."""
    targets: dict[tuple[int, str], list[Target]] = {}
    for row in results.table("targets").itertuples():
        targets.setdefault((row.cell, row.name), []).append(Target.of(results, row))
    return targets


def counted_in(results: Results) -> str:
    """What a verdict rests on, so that more of them would decide it."""
    sources = (results.scenario_of(cell).get("data") or {} for cell in results.cells)
    calibrated = any(data.get("calibration") for data in sources)
    return "student" if results.manifest.study == "cold_start" and not calibrated else "replication"


def verdict_entry(verdict: str, detail: str = "") -> Entry:
    return Entry(verdict, detail, _TONES.get(verdict, ""))


def targets_table(results: Results, labelled: Iterable[tuple[str, Target]]) -> Table:
    pairs, unit = list(labelled), counted_in(results)
    rows = [
        [
            *(Entry(label), Entry(target.heading), target.entry, Entry(_say("missed_in", target))),
            verdict_entry(target.verdict, _say("needs", target, unit)),
        ]
        for label, target in pairs
    ]
    header = ["", "Target", "Result", "Replications that miss", "Verdict"]
    caption = _say("rule", any(target.risk for _, target in pairs))
    return bounded("Targets", caption, header, rows, 2, "targets.csv")
