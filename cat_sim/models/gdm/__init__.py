"""The General Diagnostic Model: P(right) = logistic(slopes . ability + intercept)."""

from cat_sim.models.gdm.fitted import FittedGDM
from cat_sim.models.gdm.model import GDM

__all__ = ["GDM", "FittedGDM"]
