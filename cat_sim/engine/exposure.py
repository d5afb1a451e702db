"""Exposure control: each item is open to a student only with some probability."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from cat_sim.arrays import Floats, Ints
from cat_sim.data.options import Count, Options

# The table is set this many standard errors on the safe side of what was observed.
_MARGIN = 1.5


class Exposure(Options):
    """A cap on each student's chance of meeting an item."""

    max: Annotated[float, Field(gt=0, le=1)]
    """The cap. An observed share can pass it by binomial noise."""
    refresh: Count = 500
    """On a platform, the admissions between refreshes of the table."""


@dataclass(frozen=True, eq=False)
class ExposureTable:
    """Eligibility probabilities, and the evidence on how often an eligible item gets asked."""

    cap: float
    eligibility: Floats
    offered: Floats
    """The expected number of students to whom each item was open."""
    served: Floats
    ceiling: Floats | float = 1.0

    @classmethod
    def cautious(cls, cap: float, items: int) -> "ExposureTable":
        """A table that keeps the cap whatever the rule does."""
        return cls(cap, np.full(items, cap), np.zeros(items), np.zeros(items))

    def learn(self, items: Ints, students: int, memory: float = 1.0) -> "ExposureTable":
        """The table after `students` more sessions under this one asked `items`."""
        offered = memory * self.offered + students * self.eligibility
        served = memory * self.served + np.bincount(items, minlength=len(offered))
        likely_served = served + _MARGIN * np.sqrt(served * (1 - self.cap)) + 1
        eligibility = np.clip(self.cap * offered / likely_served, self.cap, self.ceiling)
        return replace(self, eligibility=eligibility, offered=offered, served=served)

    def never_looser(self) -> "ExposureTable":
        """Sessions cut short by overload ask fewer items, and must not talk the table up."""
        return replace(self, ceiling=self.eligibility)
