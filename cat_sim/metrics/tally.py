"""Pooled metrics whose intervals treat the student, not the answer, as the independent unit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import stdtrit

from cat_sim.arrays import Floats, Ints

_GROUPS = 1024

Z_95 = 1.959963984540054

SHARE = (0.0, 1.0)
POSITIVE = (0.0, np.inf)
ANY = (-np.inf, np.inf)


class Estimate(NamedTuple):
    """A value and its 95% interval, which is NaN where there is too little to make one."""

    mean: float
    low: float
    high: float


class Pooled(Protocol):
    """Sums that add up over batches, and give a metric that is no mean over students."""

    @property
    def value(self) -> float: ...

    def __add__(self, other: Any) -> "Pooled": ...


@dataclass(frozen=True, eq=False)
class Tally:
    """A ratio of two sums over students, or its square root.

    Students are summed into at most 1,024 independent groups, by their numbers. So a tally has one
    size for any population, tallies add, and two tallies of the same students pair up.
    """

    numerator: Floats
    denominator: Floats
    sessions: int
    """How many students counted, each as often as they were added."""
    limits: tuple[float, float] = ANY
    root: bool = False
    pooled: Pooled | None = None
    """Gives the mean where a batch's own would be biased. The two sums then give the interval."""

    @classmethod
    def of(
        cls,
        students: Ints,
        numerator: Floats | Ints,
        denominator: Floats | Ints | float = 1.0,
        limits: tuple[float, float] = ANY,
        root: bool = False,
        pooled: Pooled | None = None,
    ) -> "Tally":
        groups, weights = students % _GROUPS, np.broadcast_to(denominator, students.shape)
        above, below = (np.bincount(groups, v, _GROUPS).astype(float) for v in (numerator, weights))
        return cls(above, below, int(np.count_nonzero(weights)), limits, root, pooled)

    def __add__(self, other: "Tally") -> "Tally":
        return replace(
            self,
            numerator=self.numerator + other.numerator,
            denominator=self.denominator + other.denominator,
            sessions=self.sessions + other.sessions,
            pooled=self.pooled and self.pooled + other.pooled,
        )

    @cached_property
    def mean(self) -> float:
        if self.pooled is not None:
            return self.pooled.value
        ratio = self.numerator.sum() / self.denominator.sum() if self.sessions else np.nan
        return float(np.sqrt(ratio) if self.root else ratio)

    def estimate(self) -> Estimate:
        spread = _interval(self.mean, self._influence(), self.denominator > 0)
        return Estimate(*np.clip(spread, *self.limits).tolist())

    def minus(self, other: "Tally") -> Estimate:
        """The paired difference from another tally of the same students."""
        present = (self.denominator > 0) | (other.denominator > 0)
        return _interval(self.mean - other.mean, self._influence() - other._influence(), present)

    def _influence(self) -> Floats:
        """How far each group moves the mean, to first order."""
        if not self.sessions:
            return np.full(_GROUPS, np.nan)
        ratio = self.numerator.sum() / self.denominator.sum()
        influence = (self.numerator - ratio * self.denominator) / self.denominator.sum()
        return influence / (2 * self.mean) if self.root and ratio > 0 else influence


def over_replications(values: Sequence[float] | Floats) -> Estimate:
    """The mean of independent replications, with Student's interval. NaNs are left out."""
    known = np.array([value for value in values if not np.isnan(value)], float)
    if not len(known):
        return Estimate(np.nan, np.nan, np.nan)
    mean = float(known.mean())
    return _interval(mean, (known - mean) / len(known), np.ones(len(known), bool))


def _interval(mean: float, influence: Floats, present: np.ndarray) -> Estimate:
    units = int(present.sum())
    if units < 2:
        return Estimate(mean, np.nan, np.nan)
    margin = float(stdtrit(units - 1, 0.975) * np.sqrt(units / (units - 1) * (influence**2).sum()))
    return Estimate(mean, mean - margin, mean + margin)
