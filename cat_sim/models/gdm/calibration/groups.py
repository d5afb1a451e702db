"""Groups of students who each have a mean and an SD of their own."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cat_sim.arrays import Floats, Ints

# Weak normal priors, for what the answers leave open, such as a concept that a form lacks.
MEAN_PRECISION, LOG_SD_PRECISION = 1.0, 4.0


@dataclass(frozen=True, eq=False)
class Groups:
    """Group g is N(means[g], sds[g]^2 correlation).

    Over the students, the means and the logarithms of the SDs average 0. So the standard scale is
    that of a typical group, and a lone group is standard normal.
    """

    member: Ints
    """The group of each student."""
    means: Floats
    """(groups, concepts)"""
    sds: Floats

    @classmethod
    def alike(cls, member: Ints, concepts: int) -> "Groups":
        count = member.max(initial=0) + 1
        return cls(member, np.zeros((count, concepts)), np.ones(count))

    def __len__(self) -> int:
        return len(self.sds)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.member, minlength=len(self))

    @property
    def shares(self) -> Floats:
        return self.sizes / self.sizes.sum()

    def students(self) -> list[Ints]:
        """Of each group."""
        return [np.flatnonzero(self.member == group) for group in range(len(self))]

    def covariance(self, correlation: Floats) -> Floats:
        """Of all the students together."""
        return self.shares @ self.sds**2 * correlation + self.means.T * self.shares @ self.means

    def refitted(
        self, means: Floats, moments: Floats, correlation: Floats
    ) -> tuple["Groups", Floats, Floats]:
        """From each group's mean posterior mean, and its sum of posterior second moments.

        Also gives the mean of all students, and the sum of their covariances within their groups.
        The groups' means are taken from the former, and are still to be divided by the new unit.
        """
        centre, sizes = self.shares @ means, self.sizes
        scatters = moments - sizes[:, None, None] * (means[:, :, None] * means[:, None, :])
        if len(self) == 1:
            return self, centre, scatters[0]
        squares = np.einsum("gab,ab->g", scatters, np.linalg.inv(correlation))
        made_up = LOG_SD_PRECISION / 2
        log_sds = np.log((squares + made_up) / (sizes * len(correlation) + made_up)) / 2
        sds = np.exp(log_sds - self.shares @ log_sds)
        means = (means - centre) * (sizes / (sizes + MEAN_PRECISION * sds**2))[:, None]
        refitted = replace(self, means=means - self.shares @ means, sds=sds)
        return refitted, centre, np.tensordot(sds**-2, scatters, 1)
