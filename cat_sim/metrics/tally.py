"""Sums that add up across batches and workers, and the 95% intervals that follow from them.

A metric is a ratio of two sums. Its interval comes from the delta method, with the student and not
the answer as the independent unit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from scipy.special import stdtrit

from cat_sim.arrays import Floats, Ints

GROUPS = 1024
Z_95 = 1.959963984540054

# The usual limits of a metric.
SHARE = (0.0, 1.0)
POSITIVE = (0.0, np.inf)
ANY = (-np.inf, np.inf)

Interval = Literal["t", "wilson", "wider", "none"]
"""The method of an interval: Student's, Wilson's, the union of the two, or none at all."""

_CELLS_AT_ONCE = 1 << 15


class Pooled(Protocol):
    """Sums that add up over batches, for a metric that is not a ratio, such as the AUC."""

    @property
    def value(self) -> float: ...

    def __add__(self, other: Any) -> "Pooled": ...


class Terms(NamedTuple):
    """What each student, or each concept of each student, adds to a metric's two sums."""

    numerator: Floats | Ints
    denominator: Floats | Ints | float = 1.0
    pooled: Pooled | None = None
    """Gives the value of a metric that is not a ratio. The two sums then give only its interval."""
    pooled_by: Callable[[Ints, int], Sequence[Pooled]] | None = None
    """Takes each student's level and the number of levels, and gives `pooled` for each level."""

    def by_student(self) -> "Terms":
        """Sum over each student's concepts."""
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
    count: int
    """How many students counted, each as often as they were added."""
    limits: tuple[float, float] = ANY
    root: bool = False
    pooled: Pooled | None = None
    interval: Interval = "t"

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.numerator + other.numerator,
            self.denominator + other.denominator,
            self.count + other.count,
            self.limits,
            self.root,
            self.pooled and self.pooled + other.pooled,
            self.interval,
        )

    @cached_property
    def mean(self) -> float:
        if self.pooled is not None:
            return self.pooled.value
        ratio = self.numerator.sum() / self.denominator.sum() if self.count else np.nan
        return float(np.sqrt(ratio) if self.root else ratio)

    @property
    def can_pair(self) -> bool:
        """False for a figure of the whole item pool, which is no sum over students."""
        return self.pooled is None or self.interval == "t"

    def as_replication(self, number: int, replications: int) -> "Tally":
        """Put all its students into one group, so that the replication is the independent unit."""
        above, below = np.zeros((2, min(replications, GROUPS)))
        below[number % GROUPS] = total = self.denominator.sum()
        is_pooled = self.pooled is not None and total > 0
        above[number % GROUPS] = self.mean * total if is_pooled else self.numerator.sum()
        interval = "wider" if self.interval == "wilson" else self.interval
        return replace(self, numerator=above, denominator=below, interval=interval)


class TallyStack(NamedTuple):
    """Tallies with a row each, so that all their intervals and differences are found at once."""

    means: Floats
    influence: Floats
    """(tallies, groups): how far each group moves each mean, to first order."""
    variances: Floats
    present: Floats
    """(tallies, groups): 1 where a group has students."""

    @classmethod
    def of(cls, tallies: Sequence[Tally]) -> "TallyStack":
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

    def minus(self, other: "TallyStack") -> Floats:
        """Return every paired difference and the ends of its interval, as (3, ours, theirs)."""
        unpaired = self.variances[:, None] + other.variances
        variances = unpaired - 2 * (self.influence @ other.influence.T)
        # Equal tallies must differ by exactly nothing, whatever the product's rounding.
        variances[variances < 1e-13 * unpaired] = 0
        shared = self.present @ other.present.T
        units = self.present.sum(axis=1)[:, None] + other.present.sum(axis=1) - shared
        return _t_intervals(self.means[:, None] - other.means, variances, units.astype(int))


def means_and_intervals(tallies: Sequence[Tally], repeats: float = 1.0) -> Floats:
    """Return each tally's mean and the ends of its interval, as (3, tallies).

    `repeats` is how often a student was tested, on average.
    """
    found = np.empty((3, len(tallies)))
    widths = np.array([len(tally.numerator) for tally in tallies])
    for width in np.unique(widths):
        alike = np.flatnonzero(widths == width)
        for rows in np.array_split(alike, -(-len(alike) * width // _CELLS_AT_ONCE)):
            stack = TallyStack.of([tallies[row] for row in rows])
            units = stack.present.sum(axis=1).astype(int)
            found[:, rows] = _t_intervals(stack.means, stack.variances, units)
    methods = np.array([tally.interval for tally in tallies], str)
    students = np.rint(np.array([tally.count for tally in tallies]) / repeats).clip(1)
    wilson, wider = methods == "wilson", methods == "wider"
    found[1:, wilson] = wilson_interval(found[0, wilson], students[wilson])
    low, high = wilson_interval(found[0, wider], students[wider])
    found[1:, wider] = np.minimum(found[1, wider], low), np.maximum(found[2, wider], high)
    found[1:, methods == "none"] = np.nan
    return found.clip(*np.array([tally.limits for tally in tallies], float).reshape(-1, 2).T)


def mean_of_replications(
    values: Floats, limits: tuple[float, float] = ANY
) -> tuple[float, float, float]:
    """Return the mean and the ends of Student's interval, within `limits`. NaNs are left out."""
    known = values[~np.isnan(values)]
    if not len(known) or np.isinf(known).any():
        return np.inf if len(known) else np.nan, np.nan, np.nan
    found = _t_intervals(known.mean(), known.var() / len(known), np.array(len(known)))
    mean, low, high = found.clip(*limits).tolist()
    return mean, low, high


def wilson_interval(share: Any, students: Any) -> Floats:
    """Return the two ends of Wilson's interval for a share of so many students."""
    spread = Z_95**2 / students
    margin = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    low, high = ((share + spread / 2 + side * margin) / (1 + spread) for side in (-1, 1))
    return np.array([np.minimum(low, share), np.maximum(high, share)])


def _t_intervals(means: Any, variances: Any, units: Ints) -> Floats:
    # Student's quantile is slow, so it is computed once for each distinct number of units.
    counts = np.flatnonzero(np.bincount(units.ravel(), minlength=2)[2:]) + 2
    factors = np.full(units.max() + 1, np.nan)
    factors[counts] = stdtrit(counts - 1, 0.975) * np.sqrt(counts / (counts - 1))
    margins = factors[units] * np.sqrt(variances)
    return np.array([means, means - margins, means + margins])
