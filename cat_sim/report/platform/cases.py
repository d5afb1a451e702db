"""A case is one strategy in one cell. These are a run's cases, and whether the platform held."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pandas as pd

from cat_sim.report import plots
from cat_sim.report.page import Chart
from cat_sim.report.plots import MAX_PANELS, Marks, Subplot
from cat_sim.report.results import Results, evenly_spaced, where
from cat_sim.report.targets import JudgedTarget, target_marks, targets_by_case
from cat_sim.report.wording import Value, commas, left_out, paragraph, quote

OUTCOMES = ("completed", "abandoned", "rejected", "unfinished")
ENOUGH_COMPLETE = 0.99
"""Where a scenario sets no targets, this share of students must complete."""

_LITTLE_HEADROOM = 0.15
"""A pool is near saturation if fewer than this share of further students would fill it."""
_MAX_CASES = 12


@dataclass(frozen=True, eq=False)
class Case:
    results: Results
    cell: int
    name: str
    targets: list[JudgedTarget]

    def value(self, metric: str) -> Value | None:
        return self.results.value(self.cell, self.name, metric)

    def mean(self, metric: str, default: float = math.nan) -> float:
        value = self.value(metric)
        return default if value is None else value.mean

    def text(self, metric: str) -> str:
        return self.results.metric(metric).text(self.mean(metric))

    def with_interval(self, metric: str) -> str:
        return self.results.metric(metric).with_interval(self.value(metric) or Value(math.nan))

    def rows(self, table: str) -> pd.DataFrame:
        return where(self.results.table(table), cell=self.cell, name=self.name)

    @property
    def label(self) -> str:
        """What sets it apart from the other cases. It is empty where there are none."""
        name = self.name if len(self.results.names) > 1 else ""
        return commas(name, self.results.label(self.cell))

    @property
    def phrase(self) -> str:
        """The same for a sentence: `for “a” with workers = 4`."""
        name = f"for {quote(self.name)}" if len(self.results.names) > 1 else ""
        return f"{name} {self.results.setting(self.cell)}".strip()

    @cached_property
    def pools(self) -> dict[str, dict[str, Any]]:
        """Each pool's options. The short form's one pool has no name."""
        platform = self.results.option(self.cell, "platform") or {}
        own = platform.get("diagnosis_pool")
        return platform.get("pools") or {"": platform, **({"diagnosis": own} if own else {})}

    @property
    def loads(self) -> list[tuple[str, float]]:
        """Each pool's peak load, with the highest first."""
        loads = [(pool, self.mean(of_pool("peak_load", pool), 0)) for pool in self.pools]
        return sorted((pair for pair in loads if pair[1]), key=lambda pair: -pair[1])

    @property
    def headroom(self) -> float:
        """The share of further students that would fill its busiest pool. NaN if unknown."""
        return 1 / self.loads[0][1] - 1 if self.loads else math.nan

    @property
    def is_near_saturation(self) -> bool:
        """Whether it has little headroom, although it neither fails nor is overloaded."""
        is_bad_already = self.holds is False or self.is_overloaded
        return self.headroom < _LITTLE_HEADROOM and not is_bad_already

    @property
    def missed(self) -> list[JudgedTarget]:
        return [target for target in self.targets if target.verdict == "missed"]

    @property
    def undecided(self) -> list[JudgedTarget]:
        return [target for target in self.targets if target.verdict == "undecided"]

    @property
    def is_overloaded(self) -> bool:
        return self.mean("overload") > 0

    @property
    def holds(self) -> bool | None:
        """Whether it meets its targets, or else completes with no overload. None if unknown."""
        if self.targets:
            return False if self.missed else None if self.undecided else True
        if self.is_overloaded or self.mean("completion_rate") < ENOUGH_COMPLETE:
            return False
        return True if self.value("overload") and self.value("completion_rate") else None

    @property
    def strain(self) -> tuple[float, ...]:
        """A key that sorts cases from the easiest to the hardest."""
        lost = round(1 - self.mean("completion_rate", 1), 2)
        slow = self.mean("latency_p95", 0), self.mean("time_to_diagnosis_p95", 0)
        return self.holds is False, lost, self.is_overloaded, *slow


class Cases:
    """All the cases of a run, and what every chapter asks about them."""

    def __init__(self, results: Results) -> None:
        self.results, rows, targets = results, results.summary, targets_by_case(results)
        pairs = list(zip(rows["cell"], rows["name"], strict=True))
        self.all = [Case(results, *pair, targets.get(pair, [])) for pair in dict.fromkeys(pairs)]
        self._by_strain = sorted(self.all, key=lambda case: case.strain)
        self.easiest, self.hardest = self._by_strain[0], self._by_strain[-1]
        self.holding = [case for case in self.all if case.holds]
        self.failing = [case for case in self.all if case.holds is False]
        self.shown = self.some(_MAX_CASES)
        overloaded = {(case.cell, case.name) for case in self.all if case.is_overloaded}
        self.summary = rows.assign(overloaded=[pair in overloaded for pair in pairs])
        self.targeted = results.having(results.table("targets")["metric"])
        """The metrics that have a target."""
        retrains = (where(rows, metric="retrainings")["mean"] > 0).any()
        self.retraining_waits = ["time_to_diagnosis_p95"] if retrains else []
        """The metric that shows what retraining costs a student, if the run retrains."""
        self.has_intervals = bool(rows["low"].notna().any())
        self.intervals_caption = "One replication gives no intervals."
        if self.has_intervals:
            self.intervals_caption = "95% intervals over replications are shown."

    @property
    def cheapest(self) -> Case | None:
        """The cheapest case that holds, if costs differ and no plan has chosen for the reader."""
        priced = [case for case in self.holding if case.value("cost")]
        if not priced or not self.varying(["cost"]) or self.results.plan:
            return None
        return min(priced, key=lambda case: case.mean("cost"))

    def among(self, some: Sequence[Case]) -> str:
        """Name some of the cases for a sentence, as briefly as their settings allow."""
        cells = list(dict.fromkeys(case.cell for case in some))
        if len(some) == 1:
            return some[0].phrase
        if len(some) == len(self.all):
            return "in every case"
        if len(some) == len(cells) * len(self.results.names):
            return self.results.among(cells)
        return f"in {len(some):,} of the {len(self.all):,} cases"

    def some(self, most: int) -> list[Case]:
        """Pick cases that are evenly spread from easy to hard, and keep their own order."""
        kept = set(evenly_spaced(self._by_strain, most))
        return [case for case in self.all if case in kept]

    def omitted(self, shown: Sequence[Case] = ()) -> str:
        """Say what a figure or table of these cases, or else of `shown`, leaves out."""
        return left_out(len(shown or self.shown), len(self.all), "cases, from easy to hard")

    def varying(self, metrics: Sequence[str]) -> list[str]:
        """Keep the metrics that differ between the cases."""
        means = self.summary.groupby("metric")["mean"]
        spread = means.max() - means.min()
        return [name for name in self.results.having(metrics) if spread[name] > 1e-9]

    def points(self, metric: str) -> pd.DataFrame:
        """Return a metric of the cases shown, as `plots.dots` takes it."""
        known = {case: value for case in self.shown if (value := case.value(metric))}
        rows = plots.points((case.label or case.name, "", *value) for case, value in known.items())
        return rows.assign(overloaded=[case.is_overloaded for case in known])

    def chart(
        self, stem: str, title: str, metrics: Sequence[str], caption: str = "", marks: Marks = ()
    ) -> Iterator[Chart]:
        """Draw the cases side by side, with a panel for each metric."""
        results = self.results
        panels = [
            Subplot("", results.metric(name), rows, (*marks, *target_marks(results, name)))
            for name in metrics[:MAX_PANELS]
            if len(rows := self.points(name))
        ]
        if panels:
            caption = paragraph(caption, self.intervals_caption, self.omitted())
            yield Chart(stem, title, caption, partial(plots.dots, panels))


def of_pool(name: str, pool: str) -> str:
    """Name one pool's metric or column."""
    return f"{name}.{pool}" if pool else name
