"""ICDM: diagnosis of students whom the model never saw, without retraining."""

from cat_sim.models.icdm.options import ICDM

__all__ = ["ICDM"]
