"""The cold-start study: strategies compared on new students, with no clock."""

from cat_sim.studies.cold_start.study import ColdStartStudy

__all__ = ["ColdStartStudy"]
