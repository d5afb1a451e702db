"""The built-in first stages, item rules and stop rules. Importing them registers their names."""

from cat_sim.selection.first_stages import FixedForm, GreedyVolume, TemperedBundle
from cat_sim.selection.initiald import InitialD, Multistage
from cat_sim.selection.plain import (
    AmongBest,
    RandomBundle,
    RandomRule,
    UncertaintyBundle,
    UncertaintyRule,
)
from cat_sim.selection.rules import ARule, DRule, KullbackLeibler, TRule
from cat_sim.selection.stopping import Classification, Length, StandardError

__all__ = [
    "ARule",
    "AmongBest",
    "Classification",
    "DRule",
    "FixedForm",
    "GreedyVolume",
    "InitialD",
    "KullbackLeibler",
    "Length",
    "Multistage",
    "RandomBundle",
    "RandomRule",
    "StandardError",
    "TRule",
    "TemperedBundle",
    "UncertaintyBundle",
    "UncertaintyRule",
]
