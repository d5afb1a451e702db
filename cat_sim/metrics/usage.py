"""How long a strategy's tests are, and how they use the item pool."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.jit import kernel
from cat_sim.metrics.exposure import ItemUsage
from cat_sim.metrics.metric import metric
from cat_sim.metrics.tally import POSITIVE, SHARE, Terms
from cat_sim.metrics.tested import Tested

# A sparse replay spreads its questions over the pool whatever the design, so it omits these.
_OF_THE_POOL: dict[str, Any] = {"limits": SHARE, "needs": ("test",), "default_when": "open_bank"}


@metric("test length", "items", None, POSITIVE, ("test",))
def test_length(tested: Tested) -> Ints:
    return tested.asked.counts


@metric("test time", "s", None, POSITIVE, ("test", "clock"), default_when="clock")
def test_time(tested: Tested) -> Floats | None:
    return tested.seconds


@metric(
    "share of tests that run out of time",
    "%",
    "lower",
    SHARE,
    ("test", "time_limit", "clock"),
    interval="wilson",
    default_when="time_limit",
)
def out_of_time(tested: Tested) -> Mask | None:
    return tested.out_of_time


@metric("test overlap", "%", "lower", **_OF_THE_POOL)
def overlap(tested: Tested) -> Terms:
    asked, pooled = tested.asked, _Figure(tested.usage, ItemUsage.overlap)
    if len(asked) < 2:
        return Terms(np.zeros(len(asked)), 0.0, pooled)
    shared = _sum_by_student(asked.starts, asked.item, (tested.usage.met - 1) / (len(asked) - 1))
    # Each pair has two students, so a student's departure from the mean counts double.
    return Terms(2 * shared - shared.mean(), asked.counts, pooled)


@metric("share of tests within their constraints", "%", "higher", SHARE, ("test", "constraints"))
def constraints_met(tested: Tested) -> Mask | None:
    return tested.within_constraints


@metric("peak item exposure", "%", "lower", **_OF_THE_POOL, interval="wilson")
def max_exposure(tested: Tested) -> Terms:
    return _pool_terms(tested, ItemUsage.peak)


@metric("pool utilisation", "%", "higher", **_OF_THE_POOL, interval="none")
def pool_utilization(tested: Tested) -> Terms:
    return _pool_terms(tested, ItemUsage.utilization)


@kernel
def _sum_by_student(starts: Ints, items: Ints, by_item: Floats) -> Floats:
    sums = np.empty(len(starts) - 1)
    for student in range(len(sums)):
        total = 0.0
        for item in items[starts[student] : starts[student + 1]]:
            total += by_item[item]
        sums[student] = total
    return sums


@dataclass(frozen=True, eq=False)
class _Figure:
    """One figure of an `ItemUsage`, as a metric's pooled value."""

    usage: ItemUsage
    read: Callable[[ItemUsage], float]

    def __add__(self, other: "_Figure") -> "_Figure":
        return _Figure(self.usage + other.usage, self.read)

    @property
    def value(self) -> float:
        return self.read(self.usage)


def _pool_terms(tested: Tested, read: Callable[[ItemUsage], float]) -> Terms:
    def by_level(levels: Ints, count: int) -> list[_Figure]:
        scorer = tested.scorer
        given = scorer.students, tested.asked, len(tested.pool), scorer.release
        return [_Figure(one, read) for one in ItemUsage.by_level(*given, levels, count)]

    return Terms(np.zeros(len(tested)), 1.0, _Figure(tested.usage, read), by_level)
