"""Summing a batch's terms into tallies: for everyone, or by ability, group or any other level."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.metrics.metric import Metric
from cat_sim.metrics.tally import GROUPS, Tally, Terms

_FEW_LEVELS = 6
_GROUPS_OF_MANY_LEVELS = 127
"""Fewer groups keep many tallies small. The intervals stay valid, with fewer degrees of freedom."""


@dataclass(frozen=True, eq=False)
class Levels:
    """A batch of students, sorted into `count` levels."""

    students: Ints
    level: Ints
    """The level, from 0, of each student or of each concept of each student."""
    count: int
    _denominators: dict[Any, Any] = field(default_factory=dict, init=False)

    def total(self, metric: Metric, terms: Terms) -> Tally:
        """Return the tally of a batch that has only one level."""
        terms = terms.by_student()
        below, sizes = self._denominator(terms.denominator)
        form = metric.limits, metric.root, terms.pooled, metric.interval
        return Tally(self._sums(terms.numerator)[0], below[0], sizes[0], *form)

    def tallies(self, metric: Metric, terms: Terms) -> dict[int, Tally]:
        """Return the tally of each level that has students, if the metric can be broken down."""
        if terms.pooled is not None and terms.pooled_by is None:
            return {}
        if self.level.ndim == 1:
            terms = terms.by_student()
        above, (below, sizes) = self._sums(terms.numerator), self._denominator(terms.denominator)
        pooled = terms.pooled_by(self.level, self.count) if terms.pooled_by else [None] * self.count
        limits, root, interval = metric.limits, metric.root, metric.interval
        return {
            level: Tally(above[level], below[level], size, limits, root, pooled[level], interval)
            for level, size in enumerate(sizes)
            if size
        }

    @property
    def _groups(self) -> int:
        return GROUPS if self.count <= _FEW_LEVELS else _GROUPS_OF_MANY_LEVELS

    @cached_property
    def _bins(self) -> Ints:
        return (self.level.T * self._groups + self.students % self._groups).T.ravel()

    def _sums(self, values: Floats | Ints) -> Floats:
        sums = np.bincount(self._bins, values.ravel(), self.count * self._groups)
        return sums.astype(float, copy=False).reshape(self.count, -1)

    def _denominator(self, given: Floats | Ints | float) -> tuple[Floats, list[int]]:
        """Return its sums and each level's size. They are cached, since many metrics share them."""
        key = np.asarray(given, float).tobytes() if np.ndim(given) else given
        if key not in self._denominators:
            weights = np.full(self.level.shape, given, float)
            self._denominators[key] = self._sums(weights), self._sizes(weights > 0)
        return self._denominators[key]

    def _sizes(self, counted: np.ndarray) -> list[int]:
        """Count each level's students. A student with several concepts may be at several levels."""
        if self.level.ndim == 1:
            return np.bincount(self.level[counted], minlength=self.count).tolist()
        present = np.zeros((self.count + 1, len(self.students)), bool)
        present[np.where(counted, self.level, self.count).T, np.arange(len(self.students))] = True
        return present[:-1].sum(axis=1).tolist()
