"""One strategy in one cell, and whether the platform held for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from cat_sim.report.parts import left_out
from cat_sim.report.prose import Prose
from cat_sim.report.results import Results, spaced, where
from cat_sim.report.section import Section
from cat_sim.report.targets import Target, by_case
from cat_sim.report.vocabulary import Value, quoted

OUTCOMES = ("completed", "abandoned", "rejected", "unfinished")
ENOUGH_COMPLETE = 0.99
"""Where a scenario sets no targets, this share of students must complete."""

_MAX_CASES = 12
_say = Prose("platform/verdict")


@dataclass(frozen=True, eq=False)
class Case:
    results: Results
    cell: int
    name: str
    targets: list[Target]

    def value(self, name: str) -> Value | None:
        return self.results.value(self.cell, self.name, name)

    def mean(self, name: str, otherwise: float = math.nan) -> float:
        value = self.value(name)
        return otherwise if value is None else value.mean

    def text(self, name: str) -> str:
        return self.results.metric(name).text(self.mean(name))

    def told(self, name: str) -> str:
        """With its interval."""
        return self.results.metric(name).told(self.value(name) or Value(math.nan))

    def rows(self, table: str) -> pd.DataFrame:
        return where(self.results.table(table), cell=self.cell, name=self.name)

    @property
    def label(self) -> str:
        """What sets it apart from the other cases. Empty where there are none."""
        name = self.name if len(self.results.names) > 1 else ""
        return ", ".join(filter(None, [name, self.results.label(self.cell)]))

    @property
    def phrase(self) -> str:
        """The same, for a sentence: `for “a” with 4 workers`."""
        name = f"for {quoted(self.name)}" if len(self.results.names) > 1 else ""
        return f"{name} {self.results.setting(self.cell)}".strip()

    @cached_property
    def pools(self) -> dict[str, dict[str, Any]]:
        """Each pool's options. The short form's one pool has no name."""
        platform = self.results.scenario_of(self.cell).get("platform") or {}
        own = platform.get("diagnosis_pool")
        return platform.get("pools") or {"": platform, **({"diagnosis": own} if own else {})}

    def of_pool(self, metric: str, pool: str) -> str:
        """The name of one pool's metric."""
        return f"{metric}.{pool}" if pool else metric

    @property
    def loads(self) -> list[tuple[str, float]]:
        """Each pool's peak load, the highest first."""
        loads = [(pool, self.mean(self.of_pool("peak_load", pool), 0)) for pool in self.pools]
        return sorted((pair for pair in loads if pair[1]), key=lambda pair: -pair[1])

    @property
    def missed(self) -> list[Target]:
        return [target for target in self.targets if target.verdict == "missed"]

    @property
    def undecided(self) -> list[Target]:
        return [target for target in self.targets if target.verdict == "undecided"]

    @property
    def overloaded(self) -> bool:
        return self.mean("overload") > 0

    @property
    def holds(self) -> bool | None:
        """By its targets, or else by overload and completion. None where the run cannot tell."""
        if self.targets:
            return False if self.missed else None if self.undecided else True
        if self.overloaded or self.mean("completion_rate") < ENOUGH_COMPLETE:
            return False
        return True if self.value("overload") and self.value("completion_rate") else None

    @property
    def hardship(self) -> tuple[float, ...]:
        """Orders cases from the easiest to the hardest."""
        lost = round(1 - self.mean("completion_rate", 1), 2)
        slow = self.mean("latency_p95", 0), self.mean("time_to_diagnosis_p95", 0)
        return self.holds is False, lost, self.overloaded, *slow


class Cases:
    """All the cases of a run, and what every section asks about them."""

    def __init__(self, results: Results) -> None:
        self.results, rows, targets = results, results.summary, by_case(results)
        pairs = list(zip(rows["cell"], rows["name"], strict=True))
        self.all = [Case(results, *pair, targets.get(pair, [])) for pair in dict.fromkeys(pairs)]
        in_order = sorted(self.all, key=lambda case: case.hardship)
        self.easiest, self.hardest = in_order[0], in_order[-1]
        self.shown = self.some(_MAX_CASES)
        overloaded = {(case.cell, case.name) for case in self.all if case.overloaded}
        self.rows = rows.assign(overloaded=[pair in overloaded for pair in pairs])
        """The summary."""
        self.aims = results.having(results.table("targets")["metric"])
        """The metrics that have a target."""
        self.uncertain = list(results.scenario.get("uncertain") or ())
        self.retrains = bool((where(rows, metric="retrainings")["mean"] > 0).any())
        self.has_intervals = bool(rows["low"].notna().any())
        self.is_empty = all(case.mean("arrivals") == 0 for case in self.all)
        self.caption = _say("spread", self.has_intervals)
        self.omitted = self.left_out(self.shown)

    def some(self, most: int) -> list[Case]:
        """Evenly spread from easy to hard, in their own order."""
        kept = set(spaced(sorted(self.all, key=lambda case: case.hardship), most))
        return [case for case in self.all if case in kept]

    def left_out(self, shown: Sequence[Case]) -> str:
        return left_out(len(shown), len(self.all), "cases, from easy to hard")

    def varying(self, metrics: Sequence[str]) -> list[str]:
        spread = self.rows.groupby("metric")["mean"].agg(lambda means: means.max() - means.min())
        return [name for name in self.results.having(metrics) if spread[name] > 1e-9]

    def dots(self, name: str) -> pd.DataFrame:
        """A metric of the cases shown, as `plots.dots` takes it."""
        rows = [
            (case.label or case.name, "", *value, case.overloaded)
            for case in self.shown
            if (value := case.value(name))
        ]
        return pd.DataFrame(rows, columns=["x", "series", "mean", "low", "high", "overloaded"])


class PlatformSection(Section):
    @property
    def cases(self) -> Cases:
        return self.results.shared(Cases)

    def applies(self) -> bool:
        return super().applies() and not self.cases.is_empty
