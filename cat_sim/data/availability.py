"""Which items each student may be asked next, without a table of students by items."""

from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats, Index, Ints, Keys, Mask
from cat_sim.draws import uniform_at
from cat_sim.jit import inlined, kernel

_NO_TABLE = np.empty((0, 0), bool)


class Availability(NamedTuple):
    """Three conditions that an item must meet. A condition whose arrays are empty always holds.

    The item must be `allowed`, be eligible under exposure control, and be of a `wanted` category.
    """

    allowed: Mask = _NO_TABLE
    allowed_row: Ints = np.empty(0, np.int64)
    """Each student's row in `allowed`."""
    eligibility: Floats = np.empty(0)
    """For each item, the probability that it is eligible for a student."""
    unit: Ints = np.empty(0, np.int64)
    """For each item, which of a student's draws decides that. A passage's items share one."""
    keys: Keys = np.empty(0, np.uint64)
    """Each student's key for those draws."""
    category: Ints = np.empty(0, np.int64)
    """Each item's content category."""
    wanted: Mask = _NO_TABLE
    """(students, categories) The categories that the next item may come from."""

    def mask(self, rows: Ints, items: int) -> Mask | None:
        """Return the (rows, items) table of available items, or None if all are available."""
        if len(self.eligibility) or len(self.category):
            mask = np.empty((len(rows), items), bool)
            _fill_mask(self, rows, mask)
            return mask
        return self.allowed[self.allowed_row[rows]] if len(self.allowed_row) else None


@inlined
def is_available(rules: Availability, row: Index, item: Index) -> bool:
    if len(rules.category) and not rules.wanted[row, rules.category[item]]:
        return False
    if len(rules.allowed_row) and not rules.allowed[rules.allowed_row[row], item]:
        return False
    if len(rules.eligibility) and rules.eligibility[item] < 1:
        return uniform_at(rules.keys[row], rules.unit[item]) < rules.eligibility[item]
    return True


@kernel
def _fill_mask(availability: Availability, rows: Ints, mask: Mask) -> None:
    for at in range(len(rows)):
        for item in range(mask.shape[1]):
            mask[at, item] = is_available(availability, rows[at], item)
