"""The result of a calibration."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from cat_sim.arrays import Floats
from cat_sim.data.bank import Bank
from cat_sim.models.gdm.calibration.design import Design
from cat_sim.models.gdm.calibration.priors import ItemPrior


@dataclass(frozen=True, eq=False)
class Estimate:
    design: Design
    values: Floats
    """The items' parameters, on the standard scale."""
    correlation: Floats
    correlated: bool
    """Whether the correlations were estimated."""
    prior: ItemPrior
    """With whatever was learned of it."""
    method: Literal["marginal", "variational"]
    iterations: int
    converged: bool

    @cached_property
    def bank(self) -> Bank:
        return self.design.bank(self.values, self.correlation)

    @cached_property
    def standard_bank(self) -> Bank:
        """On the scale on which the students have mean 0 and SD 1."""
        return self.design.standard_bank(self.values, self.correlation)
