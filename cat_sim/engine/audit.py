"""The audit: finished tests are checked against all that their strategy states.

It reads only the items that were asked, so it does not trust the selector that chose them.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask
from cat_sim.assembly.constraints import bounds_in_words
from cat_sim.assembly.routes import Routes
from cat_sim.engine.constraint import Audit
from cat_sim.engine.exposure import ExposureCounts
from cat_sim.engine.panel_selector import ByPanel
from cat_sim.engine.release import Release


class Promise(NamedTuple):
    """One thing that every test is to keep."""

    label: str
    description: str
    kind: str
    """`form` for a test's length, fixed form or panel, and else `constraint`."""


@dataclass(frozen=True, eq=False)
class AuditResult:
    """How some tests kept their promises, with a column for each. Findings add up."""

    promises: list[Promise]
    least: Floats
    """(2, promises) the lower bound, and the lowest count in any test."""
    most: Floats
    """(2, promises) the upper bound, and the highest count."""
    sums: Floats
    """(4, promises) the total count, and the tests that have a count, keep it, and were checked."""
    exposed: ExposureCounts | None

    def __add__(self, other: "AuditResult") -> "AuditResult":
        return replace(
            self,
            least=np.fmin(self.least, other.least),
            most=np.fmax(self.most, other.most),
            sums=self.sums + other.sums,
            exposed=self.exposed and other.exposed and self.exposed + other.exposed,
        )

    @property
    def broken(self) -> list[Promise]:
        *_, kept, checked = self.sums
        return [self.promises[column] for column in np.flatnonzero(kept < checked)]


def audit(
    release: Release, items: Ints, new: Mask | bool = True, abilities: Floats | None = None
) -> tuple[AuditResult, Mask | None]:
    """Check (B, n) whole tests, padded with -1.

    Args:
        new: Which students are newcomers. The others skip a first stage.
        abilities: (B, D) true abilities, by which a cap with bands is checked in each band.

    Returns:
        The findings, and whether each test kept every constraint, or None if there are none.
    """
    constraints = [constraint.audit(items) for constraint in release.constraints]
    forms = [_shape(release, items), *_form(release, items, new)]
    audits = forms + constraints
    promises = [
        Promise(label, description, "form" if place < len(forms) else "constraint")
        for place, one in enumerate(audits)
        for label, description in zip(one.labels, one.descriptions or one.labels, strict=True)
    ]
    least, most, sums = (np.hstack(part) for part in zip(*map(_figures, audits), strict=True))
    exposed = None
    if release.strategy.exposure is not None:
        cap, pool_size = release.strategy.exposure, len(release.tracker.pool)
        exposed = ExposureCounts.of(cap, items, pool_size, abilities, release.included)
    return AuditResult(promises, least, most, sums, exposed), _within(constraints)


def within_constraints(release: Release, items: Ints) -> Mask | None:
    """Whether each of (B, n) tests keeps every constraint, or None if there are none."""
    return _within([constraint.audit(items) for constraint in release.constraints])


def _within(audits: list[Audit]) -> Mask | None:
    return np.all([one.kept.all(axis=1) for one in audits], axis=0) if audits else None


def _figures(one: Audit) -> tuple[Floats, Floats, Floats]:
    counts = np.asarray(one.counts, float)
    low, high = (np.atleast_2d(bound).astype(float) for bound in (one.low, one.high))
    sums = [np.nansum(counts, axis=0), (~np.isnan(counts)).sum(axis=0), one.kept.sum(axis=0)]
    return (
        np.array([np.fmin.reduce(low), np.fmin.reduce(counts)]),
        np.array([np.fmax.reduce(high), np.fmax.reduce(counts)]),
        np.array([*sums, np.full(counts.shape[1], len(counts))]),
    )


def _bounded(label: str, description: str, counts: Ints, low: int, high: int) -> Audit:
    return Audit([label], counts[:, None], np.array([low]), np.array([high]), [description])


def _shape(release: Release, items: Ints) -> Audit:
    """The test's length or, for a panel, its route."""
    if isinstance(release.selector, ByPanel):
        tests, which = np.unique(items, axis=0, return_inverse=True)
        routes = release.selector.routes
        whole = np.array([_follows(routes, test[test != NO_ITEM], release) for test in tests])
        return _bounded("panel", "whole modules along a route (1 if not)", 1 - whole[which], 0, 0)
    least, most = min(release.strategy.shortest, release.length), release.length
    lengths = np.count_nonzero(items != NO_ITEM, axis=1)
    description = f"a length of {bounds_in_words(least, most)} items"
    return _bounded("length", description, lengths, least, most)


def _follows(routes: Routes, test: Ints, release: Release) -> bool:
    """Whether a test is the modules of some route. A stop rule may end it after any module."""
    waiting, tried = {(int(module), 0) for module in routes.first}, set()
    while waiting:
        tried.add(step := waiting.pop())
        module, start = step
        due = routes.items[module]
        due = due[~np.isin(due, test[:start])][: release.length - start]
        if not np.array_equal(due, test[start : (end := start + len(due))]):
            continue
        onward = routes.forks[module].modules
        if end == len(test) and (release.stop or end == release.length or not len(onward)):
            return True
        waiting |= {(int(one), end) for one in onward} - tried
    return False


def _form(release: Release, items: Ints, new: Mask | bool) -> list[Audit]:
    """How many of the first items are those of the fixed form, if there is one."""
    if not len(form := release.form):
        return []
    size = min(release.bundle, len(form))
    start = items[:, :size]
    in_order = release.strategy.form_is_in_order
    counts = (start == form[: start.shape[1]] if in_order else np.isin(start, form)).sum(axis=1)
    if release.strategy.then is not None:
        counts = np.where(new, counts, size)
    description = f"{size} items of the fixed form{', in order' * in_order}"
    return [_bounded("form", description, counts, size, size)]
