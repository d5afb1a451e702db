"""The report of a platform study."""

from cat_sim.report.platform.story import Platform

__all__ = ["Platform"]
