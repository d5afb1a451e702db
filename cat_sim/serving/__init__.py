"""The platform in simulated time: arrivals, worker pools and each student's visit, on SimPy."""

# Importing these registers the names of their arrivals and distributions.
from cat_sim.serving import arrivals, distributions, recorded, think  # noqa: F401
