"""The priors of a calibration."""

from typing import NamedTuple

SLOPE_MEAN = 1.0
"""Positive, so that in each dimension more is better."""


class Priors(NamedTuple):
    slope_sd: float
    intercept_sd: float
    correlation_weight: float
    """The log prior of the correlations is this times their log determinant (LKJ)."""


FLAT = Priors(1e3, 1e3, 0.0)
"""Wide enough to move no estimate that exists, and to keep finite one that does not."""
