"""The audit, which checks finished tests against all that their strategy promises.

It reads only the items that were asked, so it does not trust the selector that chose them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask
from cat_sim.assembly.blueprint import BoundCheck
from cat_sim.assembly.constraints import bounds_in_words
from cat_sim.assembly.panel import Routes
from cat_sim.engine.design import Design
from cat_sim.engine.exposure import ExposureCounts


class Promise(NamedTuple):
    """One pair of bounds that every test is to keep, and how some tests did."""

    label: str
    description: str
    kind: str
    """`form` for a test's length, fixed form or panel, and else `constraint`."""
    low: float
    high: float
    lowest: float
    """The lowest value in any test. `highest` and `total` are of those values too."""
    highest: float
    total: float
    kept: int
    tests: int

    @classmethod
    def of(cls, check: BoundCheck, kind: str) -> "Promise":
        values, kept = check.values, int(check.kept.sum())
        figures = np.min(check.low), np.max(check.high), values.min(), values.max(), values.sum()
        low, high, lowest, highest, total = map(float, figures)
        return cls(
            check.label,
            check.description,
            kind,
            low,
            high,
            lowest,
            highest,
            total,
            kept,
            len(values),
        )

    def merge(self, other: "Promise") -> "Promise":
        return self._replace(
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            lowest=min(self.lowest, other.lowest),
            highest=max(self.highest, other.highest),
            total=self.total + other.total,
            kept=self.kept + other.kept,
            tests=self.tests + other.tests,
        )


@dataclass(frozen=True, eq=False)
class AuditResult:
    """How some tests kept their promises and their cap. The results of batches add up."""

    promises: list[Promise]
    exposed: ExposureCounts | None

    def __add__(self, other: "AuditResult") -> "AuditResult":
        exposed = self.exposed and other.exposed and self.exposed + other.exposed
        return AuditResult(list(map(Promise.merge, self.promises, other.promises)), exposed)

    @property
    def broken(self) -> list[Promise]:
        return [promise for promise in self.promises if promise.kept < promise.tests]


def audit(
    design: Design, items: Ints, new: Mask | bool = True, abilities: Floats | None = None
) -> tuple[AuditResult, Mask | None]:
    """Check finished tests against a design's length, form, panel, constraints and cap.

    Args:
        design: The design or release under which they were given.
        items: (B, n) the tests, padded with -1.
        new: Which students are new. The others skip a first stage.
        abilities: (B, D) true abilities, by which a cap with bands is checked in each band.

    Returns:
        The result, and whether each test kept every constraint, or None if there are none.
    """
    routes = design.routes
    forms = [_check_panel(design, routes, items) if routes else _check_length(design, items)]
    if len(design.form):
        forms.append(_check_form(design, items, new))
    constraints = list(design.audit_constraints(items))
    promises = [Promise.of(check, "form") for check in forms]
    promises += [Promise.of(check, "constraint") for check in constraints]
    cap = design.strategy.exposure
    exposed = ExposureCounts.of(cap, items, abilities, design.forced_items) if cap else None
    return AuditResult(promises, exposed), _all_kept(constraints)


def within_constraints(design: Design, items: Ints) -> Mask | None:
    """Mark the (B, n) tests that keep every constraint, or give None if there are none."""
    return _all_kept(design.audit_constraints(items))


def _all_kept(checks: Iterable[BoundCheck]) -> Mask | None:
    kept = [check.kept for check in checks]
    return np.all(kept, axis=0) if kept else None


def _check_length(design: Design, items: Ints) -> BoundCheck:
    least, most = min(design.strategy.shortest, design.length), design.length
    description = f"a length of {bounds_in_words(least, most)} items"
    return BoundCheck(
        "length", description, np.count_nonzero(items != NO_ITEM, axis=1), least, most
    )


def _check_form(design: Design, items: Ints, new: Mask | bool) -> BoundCheck:
    """Count how many of each test's first items are those of the fixed form."""
    form, in_order = design.form, design.strategy.form_is_in_order
    size = min(design.bundle, len(form))
    start = items[:, :size]
    counts = (start == form[: start.shape[1]] if in_order else np.isin(start, form)).sum(axis=1)
    if design.strategy.then is not None:
        counts = np.where(new, counts, size)
    description = f"{size} items of the fixed form{', in order' * in_order}"
    return BoundCheck("form", description, counts, size, size)


def _check_panel(design: Design, routes: Routes, items: Ints) -> BoundCheck:
    tests, which = np.unique(items, axis=0, return_inverse=True)
    follows = np.array([_follows_route(design, routes, test[test != NO_ITEM]) for test in tests])
    return BoundCheck("panel", "whole modules along a route (1 if not)", 1 - follows[which])


def _follows_route(design: Design, routes: Routes, test: Ints) -> bool:
    """Whether a test is the modules of some route. A stop rule may end it after any module."""
    waiting, tried = {(int(module), 0) for module in routes.first}, set()
    while waiting:
        tried.add(step := waiting.pop())
        module, start = step
        due = routes.items[module]
        due = due[~np.isin(due, test[:start])][: design.length - start]
        if not np.array_equal(due, test[start : (end := start + len(due))]):
            continue
        onward = routes.forks[module].modules
        if end == len(test) and (design.stop or end == design.length or not len(onward)):
            return True
        waiting |= {(int(one), end) for one in onward} - tried
    return False
