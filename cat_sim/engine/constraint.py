"""What every constraint on a test's content can tell about finished tests."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.assembly.audit import figures
from cat_sim.assembly.blueprint import Blueprint
from cat_sim.assembly.programme import Programme


class Audit(NamedTuple):
    """What B tests held, with a column for each bound."""

    labels: list[str]
    counts: Floats | Ints
    low: Floats | Ints
    """(bounds,) or, where a bound depends on the test's length, (B, bounds)."""
    high: Floats | Ints
    descriptions: list[str] | None = None
    """What each bound asks for, where its label does not say."""

    @property
    def kept(self) -> Mask:
        return (self.low <= self.counts) & (self.counts <= self.high)


class Constraint(Protocol):
    def audit(self, items: Ints) -> Audit:
        """Of (B, n) tests, padded with -1."""


@dataclass(frozen=True, eq=False)
class Audited:
    """A blueprint, as one of a release's constraints."""

    assembly: Blueprint

    @cached_property
    def forced(self) -> Mask:
        """The items that are in every test, by `include` or since the counts leave no choice."""
        programme = self.assembly.programme
        forced = np.arange(programme.width) < self.assembly.variables.items
        # Avoid as many of them as can be, until none of those that are left can be avoided.
        while (shares := relaxed_optimum(programme, 1.0 * forced)) is not None:
            if not (avoided := forced & (shares < 1 - 1e-6)).any():
                break
            forced &= ~avoided
        return forced[: self.assembly.variables.items]

    def audit(self, items: Ints) -> Audit:
        labels, descriptions, values, low, high = zip(*figures(self.assembly, items), strict=True)
        counts = np.column_stack(values)
        return Audit(list(labels), counts, np.array(low), np.array(high), list(descriptions))


def relaxed_optimum(programme: Programme, costs: Floats) -> Floats | None:
    """The cheapest shares from 0 to 1 that keep the programme's rows, if any do."""
    from scipy.optimize import Bounds, LinearConstraint, milp  # Slow to import, and rarely needed.

    rows = LinearConstraint(programme.matrix, programme.lower, programme.upper)
    return milp(costs, bounds=Bounds(0, 1), constraints=rows).x
