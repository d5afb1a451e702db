"""Which items are open to each student, without a table of students by items."""

from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats, Index, Ints, Keys, Mask
from cat_sim.draws import uniform_at
from cat_sim.jit import kernel, leaf

_NO_TABLE = np.empty((0, 0), bool)


class Availability(NamedTuple):
    """Three tests that an item must pass. One whose arrays are empty is always passed."""

    allowed: Mask = _NO_TABLE
    seat: Ints = np.empty(0, np.int64)
    """Each student's row in `allowed`."""
    eligibility: Floats = np.empty(0)
    """The probability that an item is open to a student."""
    unit: Ints = np.empty(0, np.int64)
    """Which of the student's draws decides that. The items of a passage share one."""
    keys: Keys = np.empty(0, np.uint64)
    category: Ints = np.empty(0, np.int64)
    wanted: Mask = _NO_TABLE
    """(students, categories) that the next item may come from."""

    def mask(self, rows: Ints, items: int) -> Mask | None:
        """(rows, items) spelt out, or None where every item is open."""
        if len(self.eligibility) or len(self.category):
            return _mask(self, rows, items)
        return self.allowed[self.seat[rows]] if len(self.seat) else None


@leaf
def is_available(availability: Availability, row: Index, item: Index) -> bool:
    if len(availability.category) and not availability.wanted[row, availability.category[item]]:
        return False
    if len(availability.seat) and not availability.allowed[availability.seat[row], item]:
        return False
    if len(availability.eligibility) and availability.eligibility[item] < 1:
        return (
            uniform_at(availability.keys[row], availability.unit[item])
            < availability.eligibility[item]
        )
    return True


@kernel
def _mask(availability: Availability, rows: Ints, items: int) -> Mask:
    mask = np.empty((len(rows), items), np.bool_)
    for at in range(len(rows)):
        for item in range(items):
            mask[at, item] = is_available(availability, rows[at], item)
    return mask
