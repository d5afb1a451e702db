"""How a strategy uses the bank."""

from dataclasses import dataclass

import numpy as np

from cat_sim.arrays import Ints
from cat_sim.data.answers import Answers
from cat_sim.metrics.tally import SHARE, Z_95, Estimate, Tally


@dataclass(frozen=True, eq=False)
class _Meetings:
    counts: dict[int, Ints]
    """For each release: how many students met each item, and last how many there were."""

    def __add__(self, other: "_Meetings") -> "_Meetings":
        more = {key: counts + self.counts.get(key, 0) for key, counts in other.counts.items()}
        return _Meetings(self.counts | more)

    @property
    def value(self) -> float:
        paired = [(counts[:-1], counts[-1]) for counts in self.counts.values() if counts[-1] > 1]
        shared = sum(met @ (met - 1) / (students - 1) for met, students in paired)
        return float(shared / (sum(met.sum() for met, _ in paired) or np.nan))


def overlap(students: Ints, asked: Answers, items: int, release: int = 0) -> Tally:
    """The items that two students of one release have in common, as a share of a test's length."""
    met = np.bincount(asked.item, minlength=items)
    meetings = _Meetings({release: np.append(met, len(asked))})
    if len(asked) < 2:
        return Tally.of(students, np.zeros(len(students)), 0.0, SHARE, pooled=meetings)
    shared = asked.sums((met[asked.item] - 1) / (len(asked) - 1))
    # Each pair has two students, so a student's departure from the mean counts double.
    return Tally.of(students, 2 * shared - shared.mean(), asked.counts, SHARE, pooled=meetings)


def share_of_students(share: float, students: int) -> Estimate:
    """A share with Wilson's interval."""
    spread = Z_95**2 / students
    margin = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    low, high = (share + spread / 2 + np.array([-margin, margin])) / (1 + spread)
    return Estimate(share, min(float(low), share), max(float(high), share))


def served_by_half(students: Ints, asked: Answers, items: int) -> Ints:
    """(2, items) how many of the even and of the odd students met each item."""
    places = students[asked.student] % 2 * items + asked.item
    return np.bincount(places, minlength=2 * items).astype(np.int32).reshape(2, items)


def peak_count(halves: Ints) -> int:
    """How many students met the most used item, from (releases, 2, items) counts.

    Releases may favour different items, which pooling would hide. But one release's few students
    have a favourite by chance, so it is picked on one half of them and counted on the other.
    """
    favourites = halves[:, ::-1].argmax(axis=2, keepdims=True)
    own = np.take_along_axis(halves, favourites, axis=2).sum()
    return int(max(halves.sum(axis=(0, 1)).max(), own))
