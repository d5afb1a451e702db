"""The built-in first stages, item rules and stop rules. Importing them registers their names."""

from cat_sim.selection.assignment import DiverseStudents, DOptimal, RandomAssignment
from cat_sim.selection.diagnostic import GDI, JSD, MPWKL, PWKL, PosteriorStop
from cat_sim.selection.expected_change import ExpectedChange
from cat_sim.selection.exposure_rules import AStratified, Progressive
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
from cat_sim.selection.sprt import SPRT
from cat_sim.selection.stopping import Classification, Length, StandardError

__all__ = [
    "GDI",
    "JSD",
    "MPWKL",
    "PWKL",
    "SPRT",
    "ARule",
    "AStratified",
    "AmongBest",
    "Classification",
    "DOptimal",
    "DRule",
    "DiverseStudents",
    "ExpectedChange",
    "FixedForm",
    "GreedyVolume",
    "InitialD",
    "KullbackLeibler",
    "Length",
    "Multistage",
    "PosteriorStop",
    "Progressive",
    "RandomAssignment",
    "RandomBundle",
    "RandomRule",
    "StandardError",
    "TRule",
    "TemperedBundle",
    "UncertaintyBundle",
    "UncertaintyRule",
]
