"""What every constraint on a test's content can tell about finished tests."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.assembly.audit import figures
from cat_sim.assembly.blueprint import Assembly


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

    assembly: Assembly

    def audit(self, items: Ints) -> Audit:
        labels, descriptions, values, low, high = zip(*figures(self.assembly, items), strict=True)
        counts = np.column_stack(values)
        return Audit(list(labels), counts, np.array(low), np.array(high), list(descriptions))
