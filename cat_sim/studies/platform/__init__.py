"""The platform study: tests served under load, and the capacity that they need."""

from cat_sim.studies.platform.search import Plan, check_plan, plan_capacity
from cat_sim.studies.platform.service_times import measure_service
from cat_sim.studies.platform.study import PlatformStudy

__all__ = ["Plan", "PlatformStudy", "check_plan", "measure_service", "plan_capacity"]
