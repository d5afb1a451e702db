"""ICDM: diagnosis of students whom the model never saw, without retraining."""

from cat_sim.models.icdm.model import ICDM
from cat_sim.models.icdm.tracker import FittedICDM

__all__ = ["ICDM", "FittedICDM"]
