"""Exposure control by item eligibility, after van der Linden and Veldkamp.

Each item is open to a student only with some probability, which is learnt from earlier tests.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import Field, field_validator
from scipy.special import bdtrc

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.options import Count, Options
from cat_sim.data.pool import ItemPool

_MARGIN = 1.5
"""The table is set this many standard errors on the safe side of what was observed."""
_MIN_BAND_STUDENTS = 20
"""A band with fewer students says too little, and would close every item to everyone."""
_FALSE_ALARM = 0.01
"""The risk of calling a cap broken when it holds."""


class Exposure(Options):
    """Item-eligibility control: a cap on each student's chance of meeting an item."""

    max: Annotated[float, Field(gt=0, le=1)]
    """The cap. An observed share can pass it by binomial noise."""
    bands: Annotated[tuple[float, ...], Field(max_length=20)] = ()
    """Cuts on the ability scale. The cap then holds within each band."""
    refresh: Count = 500
    """On a platform, the admissions between refreshes of the table."""

    @field_validator("bands")
    @classmethod
    def _check_order(cls, cuts: tuple[float, ...]) -> tuple[float, ...]:
        if any(low >= high for low, high in pairwise(cuts)):
            raise ValueError("the cuts do not rise. List each once, from the lowest up.")
        return cuts


@dataclass(frozen=True, eq=False)
class ExposureCounts:
    """How many students met each item under a cap: in all, and then in each band of ability."""

    exposure: Exposure
    met: Ints
    """(1 + bands, J) the students who met each item."""
    students: Ints
    """(1 + bands,) the students who were tested. Bands are empty if no abilities are known."""
    included: Mask
    """The items that a constraint puts into every test, whatever the cap."""

    @classmethod
    def of(
        cls, exposure: Exposure, tests: Ints, abilities: Floats | None, included: Mask
    ) -> "ExposureCounts":
        groups = [np.ones(len(tests), bool)]
        if cuts := exposure.bands:
            band = np.full(len(tests), -1) if abilities is None else _bands(cuts, abilities)
            groups += [band == number for number in range(len(cuts) + 1)]
        by_group = (tests[group] for group in groups)
        met = [np.bincount(items[items != NO_ITEM], minlength=len(included)) for items in by_group]
        return cls(exposure, np.array(met), np.sum(groups, axis=1), included)

    def __add__(self, other: "ExposureCounts") -> "ExposureCounts":
        return replace(self, met=self.met + other.met, students=self.students + other.students)

    @property
    def shares(self) -> Floats:
        return self.met / self.students[:, None].clip(min=1)

    def within_cap(self, repeats: float = 1.0) -> Mask:
        """Mark the counts that are within the cap but for binomial noise, by a Bonferroni test.

        If each student was tested `repeats` times, the counts are divided by that.
        """
        met, students = (np.rint(one / repeats).astype(int) for one in (self.met, self.students))
        tail = bdtrc((met - 1).clip(0), students[:, None], self.exposure.max)
        return np.where(met > 0, tail, 1) * max(np.count_nonzero(met), 1) >= _FALSE_ALARM


@dataclass(frozen=True, eq=False)
class ExposureTable:
    """Eligibility probabilities, and the evidence on how often an eligible item gets asked.

    The evidence is kept for each band of ability, and an item gets the lowest probability that any
    band asks for. So the cap holds even before a test knows the student's band.

    A saved release stores these fields under their names.
    """

    cap: float
    cuts: Floats
    """The cuts between the bands of ability."""
    unit: Ints
    """(J,) the item whose eligibility each one shares: itself, or the first of its passage."""
    eligibility: Floats
    """(J,) the probability that each item is open to a student."""
    students: Floats
    """(bands,) the number of students that the evidence comes from."""
    offered: Floats
    """(bands, J) the expected number of students to whom each item was open."""
    served: Floats
    """(bands, J) the number of students who were asked each item."""
    ceiling: Floats
    """(J,) the highest eligibility that further evidence may give."""

    @classmethod
    def initial(cls, exposure: Exposure, pool: ItemPool) -> "ExposureTable":
        """Make a table without evidence. Each eligibility is the cap, which suits any rule."""
        items, unit = len(pool), np.arange(len(pool))
        if pool.passages is not None:
            of_item = pool.passages.of_item
            _, first, passage = np.unique(of_item, return_index=True, return_inverse=True)
            unit = np.where(of_item < 0, unit, first[passage])
        cuts, none = np.array(exposure.bands, float), np.zeros((len(exposure.bands) + 1, items))
        eligibility = np.full(items, exposure.max)
        return cls(exposure.max, cuts, unit, eligibility, none[:, 0], none, none, np.ones(items))

    def learn(
        self,
        answers: Answers,
        abilities: Floats | None = None,
        retention: float = 1.0,
        floor: float | None = None,
    ) -> "ExposureTable":
        """Return the table after more tests under this one.

        Bands need the students' (B, D) `abilities`. The earlier evidence has the weight
        `retention`. No eligibility falls below `floor`, which is the cap by default.
        """
        bands, items = self.offered.shape
        band = np.zeros(len(answers), int) if abilities is None else _bands(self.cuts, abilities)
        student, unit = answers.student, self.unit[answers.item]
        if (self.unit != np.arange(items)).any():  # A passage counts once for a student.
            student, unit = np.divmod(np.unique(student * np.int64(items) + unit), items)
        met = np.bincount(band[student] * items + unit, minlength=bands * items)
        sizes = np.bincount(band, minlength=bands)
        students = retention * self.students + sizes
        offered = retention * self.offered + sizes[:, None] * self.eligibility
        served = retention * self.served + met.reshape(bands, items)[:, self.unit]
        likely_served = served + _MARGIN * np.sqrt(served * (1 - self.cap)) + 1
        large_enough = students >= min(_MIN_BAND_STUDENTS, students.max())
        needed = (self.cap * offered / likely_served)[large_enough].min(axis=0)
        eligibility = np.clip(needed, floor or self.cap, self.ceiling)
        return replace(
            self, eligibility=eligibility, students=students, offered=offered, served=served
        )

    def leaks(self, exempt: Mask) -> bool:
        """Whether the least eligible items were clearly asked more often than they were open.

        They are tested one by one and all together. A leak arises when students have too few open
        items, and are given closed ones.
        """
        at_floor = (self.eligibility <= self.cap) & (self.unit == np.arange(len(exempt))) & ~exempt
        excess = (self.served - self.offered)[:, at_floor]
        variance = self.offered[:, at_floor] * (1 - self.cap) + 1
        together = excess.sum(axis=1) / np.sqrt(variance.sum(axis=1) + 1)
        return bool(max(together.max(), (excess / np.sqrt(variance)).max(initial=0)) > 4)

    @property
    def tightened(self) -> bool:
        """Whether some items are open less often than the cap, to make up for a leak."""
        return bool(self.eligibility.min() < self.cap)

    def never_looser(self) -> "ExposureTable":
        """Return the table whose eligibilities can only fall.

        Tests that an overloaded platform cuts short ask fewer items, and must not raise them.
        """
        return replace(self, ceiling=self.eligibility)


def _bands(cuts: Floats | tuple[float, ...], abilities: Floats) -> Ints:
    return np.searchsorted(cuts, abilities.mean(axis=1), side="right")
