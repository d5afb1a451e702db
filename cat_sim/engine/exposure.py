"""Item-eligibility control: each item is open to a student only with some probability."""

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

# The table is set this many standard errors on the safe side of what was observed.
_MARGIN = 1.5
# A band with fewer students than this says too little, and would close every item to everyone.
_MIN_STUDENTS_A_BAND = 20
# The risk of calling a cap broken when it holds.
_FALSE_ALARM = 0.01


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
    def _rising(cls, cuts: tuple[float, ...]) -> tuple[float, ...]:
        if any(low >= high for low, high in pairwise(cuts)):
            raise ValueError("the cuts do not rise. List each once, from the lowest up.")
        return cuts


@dataclass(frozen=True, eq=False)
class ExposureCounts:
    """How many students met each item under a cap: in all, and then in each band of ability."""

    exposure: Exposure
    met: Ints
    """(1 + bands, J)"""
    students: Ints
    """(1 + bands,) The bands are empty where the abilities are not known."""
    included: Mask
    """The items that a constraint puts into every test, whatever the cap."""

    @classmethod
    def of(
        cls, exposure: Exposure, tests: Ints, items: int, abilities: Floats | None, included: Mask
    ) -> "ExposureCounts":
        groups = [np.ones(len(tests), bool)]
        if cuts := exposure.bands:
            band = np.full(len(tests), -1) if abilities is None else _bands(cuts, abilities)
            groups += [band == number for number in range(len(cuts) + 1)]
        theirs = (tests[group] for group in groups)
        met = [np.bincount(some[some != NO_ITEM], minlength=items) for some in theirs]
        return cls(exposure, np.array(met), np.sum(groups, axis=1), included)

    def __add__(self, other: "ExposureCounts") -> "ExposureCounts":
        return replace(self, met=self.met + other.met, students=self.students + other.students)

    @property
    def shares(self) -> Floats:
        return self.met / self.students[:, None].clip(min=1)

    def within_cap(self, repeats: float = 1.0) -> Mask:
        """(1 + bands, J) whether binomial noise can explain each count.

        Where each student was tested `repeats` times, the tests count as so many fewer.
        """
        met, students = (np.rint(one / repeats).astype(int) for one in (self.met, self.students))
        chance = np.where(
            met > 0, bdtrc((met - 1).clip(0), students[:, None], self.exposure.max), 1
        )
        return chance * max(np.count_nonzero(met), 1) >= _FALSE_ALARM


@dataclass(frozen=True, eq=False)
class ExposureTable:
    """Eligibility probabilities, and the evidence on how often an eligible item gets asked.

    The evidence is kept for each band of ability, and an item gets the lowest probability that any
    band asks for. So the cap holds even before a test knows the student's band.
    """

    cap: float
    cuts: Floats
    unit: Ints
    """The item that stands for each one: itself, or the first of its passage."""
    eligibility: Floats
    students: Floats
    """(bands,) how many the evidence is from."""
    offered: Floats
    """(bands, J) the expected number of students to whom each item was open."""
    served: Floats
    ceiling: Floats

    @classmethod
    def cautious(cls, exposure: Exposure, pool: ItemPool) -> "ExposureTable":
        """A table that keeps the cap whatever the rule does."""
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
        memory: float = 1.0,
        floor: float | None = None,
    ) -> "ExposureTable":
        """The table after more sessions under this one.

        Bands need (students, D) `abilities`. No eligibility falls below `floor`, or else the cap.
        """
        bands, items = self.offered.shape
        band = np.zeros(len(answers), int)
        if abilities is not None:
            band = _bands(self.cuts, abilities)
        student, unit = answers.student, self.unit[answers.item]
        if (self.unit != np.arange(items)).any():
            student, unit = np.divmod(np.unique(student * np.int64(items) + unit), items)
        met = np.bincount(band[student] * items + unit, minlength=bands * items)
        sizes = np.bincount(band, minlength=bands)
        students = memory * self.students + sizes
        offered = memory * self.offered + sizes[:, None] * self.eligibility
        served = memory * self.served + met.reshape(bands, items)[:, self.unit]
        likely_served = served + _MARGIN * np.sqrt(served * (1 - self.cap)) + 1
        telling = students >= min(_MIN_STUDENTS_A_BAND, students.max())
        needed = (self.cap * offered / likely_served)[telling].min(axis=0)
        eligibility = np.clip(needed, floor or self.cap, self.ceiling)
        return replace(
            self, eligibility=eligibility, students=students, offered=offered, served=served
        )

    def leaks(self, exempt: Mask) -> bool:
        """Whether items were clearly asked more often than they were open: one, or the top ones.

        That happens when students have too few open items, and are given closed ones.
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
        """Sessions cut short by overload ask fewer items, and must not talk the table up."""
        return replace(self, ceiling=self.eligibility)


def _bands(cuts: Floats | tuple[float, ...], abilities: Floats) -> Ints:
    return np.searchsorted(cuts, abilities.mean(axis=1), side="right")
