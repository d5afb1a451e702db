"""Pooled metrics whose intervals treat the student, not the answer, as the independent unit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from scipy.special import stdtrit

from cat_sim.arrays import Floats, Ints

GROUPS = 1024

Z_95 = 1.959963984540054

SHARE = (0.0, 1.0)
POSITIVE = (0.0, np.inf)
ANY = (-np.inf, np.inf)

Interval = Literal["t", "wilson", "wider", "none"]
"""`wider` takes in both Student's and Wilson's."""

_CELLS_AT_ONCE = 1 << 15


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


class Terms(NamedTuple):
    """What each student, or each concept of each, adds to a metric that is a ratio of two sums."""

    numerator: Floats | Ints
    denominator: Floats | Ints | float = 1.0
    pooled: Pooled | None = None
    """Gives the value where it is no such ratio. The two sums then give only the interval."""
    pooled_by: Callable[[Ints, int], Sequence[Pooled]] | None = None
    """`pooled` for each level of a breakdown, from each student's level and their number."""

    def by_student(self) -> "Terms":
        if self.numerator.ndim == 1:
            return self
        above, below = np.einsum("bd->b", self.numerator), self.denominator
        below = np.einsum("bd->b", below) if np.ndim(below) else below * self.numerator.shape[1]
        return Terms(above, below, self.pooled, self.pooled_by)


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
    interval: Interval = "t"

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.numerator + other.numerator,
            self.denominator + other.denominator,
            self.sessions + other.sessions,
            self.limits,
            self.root,
            self.pooled and self.pooled + other.pooled,
            self.interval,
        )

    def as_replication(self, number: int, replications: int) -> "Tally":
        """With all its students in one group, so that an interval is one over replications."""
        above, below = np.zeros((2, min(replications, GROUPS)))
        below[number % GROUPS] = count = self.denominator.sum()
        is_pooled = self.pooled is not None and count > 0
        above[number % GROUPS] = self.mean * count if is_pooled else self.numerator.sum()
        interval = "wider" if self.interval == "wilson" else self.interval
        return replace(self, numerator=above, denominator=below, interval=interval)

    @property
    def pairs(self) -> bool:
        """False for a figure of the whole pool, in which no student has a share of their own."""
        return self.pooled is None or self.interval == "t"

    @cached_property
    def mean(self) -> float:
        if self.pooled is not None:
            return self.pooled.value
        ratio = self.numerator.sum() / self.denominator.sum() if self.sessions else np.nan
        return float(np.sqrt(ratio) if self.root else ratio)


class Stack(NamedTuple):
    """Tallies with a row each, so that all their intervals and differences are found at once."""

    means: Floats
    influence: Floats
    """How far each group moves each mean, to first order."""
    variances: Floats
    present: Floats
    """1 for a group that has students."""

    @classmethod
    def of(cls, tallies: Sequence[Tally]) -> "Stack":
        above = np.array([tally.numerator for tally in tallies])
        below = np.array([tally.denominator for tally in tallies])
        root = np.array([tally.root for tally in tallies])
        with np.errstate(divide="ignore", invalid="ignore"):
            totals = below.sum(axis=1)
            ratios = above.sum(axis=1) / totals
            means = np.where(root, np.sqrt(np.abs(ratios)), ratios)
            scale = 1 / (totals * np.where(root & (ratios > 0), 2 * means, 1))
            influence = above
            influence -= ratios[:, None] * below
            influence *= scale[:, None]
        for row, tally in enumerate(tallies):
            if tally.pooled is not None:
                means[row] = tally.mean
        variances = np.einsum("ig,ig->i", influence, influence)
        return cls(means, influence, variances, (below > 0).astype(np.float32))

    def minus(self, other: "Stack") -> Floats:
        """(3, ours, theirs): each paired difference, with the ends of its interval."""
        apart = self.variances[:, None] + other.variances
        variances = apart - 2 * (self.influence @ other.influence.T)
        # Equal tallies must differ by exactly nothing, whatever the product's rounding.
        variances[variances < 1e-13 * apart] = 0
        shared = self.present @ other.present.T
        units = self.present.sum(axis=1)[:, None] + other.present.sum(axis=1) - shared
        return _intervals(self.means[:, None] - other.means, variances, units.astype(int))


def estimates(tallies: Sequence[Tally], repeats: float = 1.0) -> Floats:
    """(3, tallies): each mean, with the ends of its interval.

    `repeats` is how often a student was tested, on average.
    """
    found = np.empty((3, len(tallies)))
    widths = np.array([len(tally.numerator) for tally in tallies])
    for width in np.unique(widths):
        alike = np.flatnonzero(widths == width)
        for at in np.array_split(alike, -(-len(alike) * width // _CELLS_AT_ONCE)):
            stack = Stack.of([tallies[number] for number in at])
            units = stack.present.sum(axis=1).astype(int)
            found[:, at] = _intervals(stack.means, stack.variances, units)
    kinds = np.array([tally.interval for tally in tallies], str)
    students = np.rint(np.array([tally.sessions for tally in tallies]) / repeats).clip(1)
    shares, wider = kinds == "wilson", kinds == "wider"
    found[1:, shares] = wilson_interval(found[0, shares], students[shares])
    low, high = wilson_interval(found[0, wider], students[wider])
    found[1:, wider] = np.minimum(found[1, wider], low), np.maximum(found[2, wider], high)
    found[1:, kinds == "none"] = np.nan
    return found.clip(*np.array([tally.limits for tally in tallies], float).reshape(-1, 2).T)


def wilson_interval(share: Any, students: Any) -> Floats:
    """The two ends of Wilson's interval for a share of so many students."""
    spread = Z_95**2 / students
    margin = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    low, high = ((share + spread / 2 + side * margin) / (1 + spread) for side in (-1, 1))
    return np.array([np.minimum(low, share), np.maximum(high, share)])


def over_replications(values: Sequence[float] | Floats) -> Estimate:
    """The mean of independent replications, with Student's interval. NaNs are left out."""
    known = np.array([value for value in values if not np.isnan(value)], float)
    if not len(known):
        return Estimate(np.nan, np.nan, np.nan)
    found = _intervals(known.mean(), known.var() / len(known), np.array(len(known)))
    return Estimate(*found.tolist())


def _intervals(means: Any, variances: Any, units: Ints) -> Floats:
    # The quantile is slow, and few of the counts differ.
    counts = np.flatnonzero(np.bincount(units.ravel(), minlength=2)[2:]) + 2
    factors = np.full(units.max() + 1, np.nan)
    factors[counts] = stdtrit(counts - 1, 0.975) * np.sqrt(counts / (counts - 1))
    margins = factors[units] * np.sqrt(variances)
    return np.array([means, means - margins, means + margins])
