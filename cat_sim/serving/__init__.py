"""The platform in simulated time: arrivals, worker pools and each student's visit, on SimPy."""

# ruff: noqa: F401
# Importing these registers the names of their arrivals and distributions.
from cat_sim.serving.workload import arrivals, distributions, recorded, think_times
