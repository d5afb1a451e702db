"""The platform study: tests served under load."""

from cat_sim.studies.platform.service_times import measure_service
from cat_sim.studies.platform.study import PlatformStudy

__all__ = ["PlatformStudy", "measure_service"]
