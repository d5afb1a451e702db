"""The built-in first stages, item rules, stop rules and assignments of new items.

Each is a frozen class whose options are keyword arguments, and goes into a `Strategy`. A scenario
names it under `first`, `then`, `stop` or `pretest.assign`.
"""

from cat_sim.selection.assignment import DiverseStudents, DOptimal, RandomAssignment
from cat_sim.selection.diagnostic import GDI, JSD, MPWKL, PWKL
from cat_sim.selection.expected_change import ExpectedChange
from cat_sim.selection.exposure_rules import AmongBest, AStratified, Progressive
from cat_sim.selection.first_stages import (
    FixedForm,
    RandomBundle,
    TemperedBundle,
    UncertaintyBundle,
)
from cat_sim.selection.initiald import GreedyVolume, InitialD, Multistage
from cat_sim.selection.rules import (
    ARule,
    DRule,
    KullbackLeibler,
    RandomRule,
    TRule,
    UncertaintyRule,
)
from cat_sim.selection.stopping import SPRT, Classification, Length, PosteriorStop, StandardError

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
