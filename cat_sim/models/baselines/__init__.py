"""The transductive models that the ICDM paper compares with."""

from cat_sim.models.baselines.options import DINA, MIRT, NCDM, KaNCD

__all__ = ["DINA", "MIRT", "NCDM", "KaNCD"]
