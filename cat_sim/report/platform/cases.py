"""One strategy in one cell, and whether the platform held for it."""

import math
from dataclasses import dataclass
from typing import Any

from cat_sim.report.results import Results, value_of
from cat_sim.report.vocabulary import Value, metric, quoted

OUTCOMES = ("completed", "abandoned", "rejected", "unfinished")
ENOUGH_COMPLETE = 0.99
"""Where a scenario sets no targets, this share of students must complete."""


@dataclass(frozen=True, eq=False)
class Case:
    results: Results
    cell: int
    name: str
    targets: list[Any]
    """Its rows of targets.csv."""

    def value(self, name: str) -> Value | None:
        return self.results.value(self.cell, self.name, name)

    def mean(self, name: str, otherwise: float = math.nan) -> float:
        value = self.value(name)
        return otherwise if value is None else value.mean

    @property
    def label(self) -> str:
        """What sets it apart from the other cases. Empty where there are none."""
        name = self.name if len(self.results.names) > 1 else ""
        return ", ".join(filter(None, [name, self.results.label(self.cell)]))

    @property
    def phrase(self) -> str:
        """The same, for a sentence: `for “a” with p_n = 0.2`."""
        name = f"for {quoted(self.name)}" if len(self.results.names) > 1 else ""
        return f"{name} {self.results.setting(self.cell)}".strip()

    @property
    def missed(self) -> list[Any]:
        return [target for target in self.targets if not target.met]

    @property
    def overloaded(self) -> bool:
        return self.mean("overload") > 0

    @property
    def holds(self) -> bool | None:
        """By its targets, or else by overload and completion. None where the run has neither."""
        if self.targets:
            return not self.missed
        if self.overloaded or self.mean("completion_rate") < ENOUGH_COMPLETE:
            return False
        return True if self.value("overload") and self.value("completion_rate") else None

    @property
    def strain(self) -> tuple[float, ...]:
        """Orders cases from the easiest to the hardest."""
        lost = round(1 - self.mean("completion_rate", 1), 2)
        slow = self.mean("latency_p95", 0), self.mean("time_to_diagnosis_p95", 0)
        return self.holds is False, lost, self.overloaded, *slow


def cases_of(results: Results) -> list[Case]:
    targets: dict[tuple[int, str], list[Any]] = {}
    for row in results.table("targets").itertuples():
        targets.setdefault((row.cell, row.name), []).append(row)
    pairs = results.summary[["cell", "name"]].drop_duplicates().itertuples(index=False, name=None)
    return [Case(results, cell, name, targets.get((cell, name), [])) for cell, name in pairs]


def bound(target: Any) -> str:
    """Such as `at most 1 s`."""
    side = "most" if target.bound == "max" else "least"
    return f"at {side} {metric(target.metric).limit(target.limit)}"


def only_by_its_interval(target: Any) -> bool:
    """Whether a missed target's mean is on the right side of the limit."""
    mean = value_of(target).mean
    return mean <= target.limit if target.bound == "max" else mean >= target.limit
