"""The result of a calibration."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.data.bank import Bank
from cat_sim.models.gdm.calibration.design import Design
from cat_sim.models.gdm.calibration.groups import Groups
from cat_sim.models.gdm.calibration.priors import ItemPrior


@dataclass(frozen=True, eq=False)
class Estimate:
    design: Design
    values: Floats
    """The items' parameters, on the standard scale."""
    groups: Groups
    correlation: Floats
    """Within a group."""
    correlated: bool
    """Whether the correlations were estimated."""
    prior: ItemPrior
    """With whatever was learned of it."""
    method: Literal["marginal", "variational"]
    iterations: int
    converged: bool

    @cached_property
    def bank(self) -> Bank:
        return self.bank_at(self.values)

    def bank_at(self, values: Floats) -> Bank:
        """Its population is all the students together, whatever their groups."""
        if len(self.groups) == 1:
            return self.design.bank(values, self.correlation)
        widened, correlation = values.copy(), self.correlation
        widened[self.design.slopes] *= self.spread[self.design.layout.concept]
        if self.correlated:
            correlation = self.groups.covariance(correlation) / np.outer(self.spread, self.spread)
        return self.design.bank(widened, correlation)

    @cached_property
    def spread(self) -> Floats:
        """The SD of all the students in each concept, on the standard scale."""
        return np.sqrt(np.diag(self.groups.covariance(self.correlation)))

    @property
    def unit(self) -> float:
        """Of the standard scale, on the bank's."""
        return self.bank.sd / float(np.sqrt(np.mean(self.spread**2)))

    @cached_property
    def standard_bank(self) -> Bank:
        """On the scale on which a typical group has mean 0 and SD 1."""
        return self.design.standard_bank(self.values, self.correlation)
