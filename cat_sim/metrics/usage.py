"""How a strategy uses the bank."""

import numpy as np

from cat_sim.arrays import Ints
from cat_sim.data.answers import Answers
from cat_sim.metrics.tally import SHARE, Estimate, Tally


def overlap(students: Ints, asked: Answers) -> Tally:
    """The items that two students have in common, as a share of the test's length."""
    if len(asked) < 2 or not len(asked.item):
        return Tally.of(students, np.zeros(len(students)), 0.0, SHARE)
    others = (np.bincount(asked.item)[asked.item] - 1) / (len(asked) - 1)
    shared = asked.sums(others)
    # Each pair has two students, so a student's departure from the mean counts double.
    return Tally.of(students, 2 * shared - shared.mean(), asked.counts, SHARE)


def share_of_students(share: float, students: int) -> Estimate:
    """A share with Wilson's interval."""
    spread = 1.959963984540054**2 / students
    margin = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    low, high = (share + spread / 2 + np.array([-margin, margin])) / (1 + spread)
    return Estimate(share, min(float(low), share), max(float(high), share))
