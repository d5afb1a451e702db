"""The platform in simulated time: arrivals, worker pools and each student's visit, on SimPy."""
