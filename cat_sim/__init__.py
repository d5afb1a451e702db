"""Simulate adaptive tests, and the platform that serves them."""

__version__ = "0.1.0"
