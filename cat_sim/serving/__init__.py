"""The platform in simulated time: a workload, SimPy processes, and a kernel that moves requests."""

# Importing these registers the names of their arrivals and distributions.
from cat_sim.serving.workload import arrivals, distributions, recorded, think_times  # noqa: F401
