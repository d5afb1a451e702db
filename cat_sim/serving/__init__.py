"""The platform in simulated time: arrivals, worker pools and each student's visit, on SimPy.

Importing it registers the names of its arrivals and distributions.
"""

from cat_sim.serving.arrivals import Burst, Daily, Piecewise, Poisson, Sum
from cat_sim.serving.distributions import Constant, Exponential, Lognormal
from cat_sim.serving.recorded import Samples, Trace
from cat_sim.serving.think import FittedThinking, LognormalThinking

__all__ = [
    "Burst",
    "Constant",
    "Daily",
    "Exponential",
    "FittedThinking",
    "Lognormal",
    "LognormalThinking",
    "Piecewise",
    "Poisson",
    "Samples",
    "Sum",
    "Trace",
]
