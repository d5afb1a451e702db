"""The models that diagnose students. Importing them registers their names, and needs no torch."""

from cat_sim.models.icdm import ICDM
from cat_sim.models.item_mean import ItemMean

__all__ = ["ICDM", "ItemMean"]
