"""The models that diagnose students. Importing them registers their names, and needs no torch."""

import cat_sim.models.saved  # noqa: F401
from cat_sim.models.baselines import DINA, MIRT, NCDM, KaNCD
from cat_sim.models.gdm import GDM
from cat_sim.models.icdm import ICDM
from cat_sim.models.item_mean import ItemMean
from cat_sim.models.store import SavedModel, load_model, save_model

__all__ = [
    "DINA",
    "GDM",
    "ICDM",
    "MIRT",
    "NCDM",
    "ItemMean",
    "KaNCD",
    "SavedModel",
    "load_model",
    "save_model",
]
