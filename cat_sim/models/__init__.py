"""The models that diagnose students. Importing them registers their names, and needs no torch."""

import cat_sim.models.saved  # noqa: F401 (it only registers the name `saved`)
from cat_sim.models.baselines import DINA, IMCGAE, KSCD, MIRT, NCDM, RCD, KaNCD
from cat_sim.models.gdina import GDINA, FittedGDINA
from cat_sim.models.gdm import GDM, FittedGDM
from cat_sim.models.icdm import ICDM, FittedICDM
from cat_sim.models.naive import ItemMean, RandomGuess
from cat_sim.models.store import SavedModel, load_model, save_model

__all__ = [
    "DINA",
    "GDINA",
    "GDM",
    "ICDM",
    "IMCGAE",
    "KSCD",
    "MIRT",
    "NCDM",
    "RCD",
    "FittedGDINA",
    "FittedGDM",
    "FittedICDM",
    "ItemMean",
    "KaNCD",
    "RandomGuess",
    "SavedModel",
    "load_model",
    "save_model",
]
