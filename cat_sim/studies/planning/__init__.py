"""`cat-sim plan`: the cheapest test design or platform that meets a scenario's targets."""

from cat_sim.studies.planning.plan import Plan, make_plan
from cat_sim.studies.planning.question import check_plan

__all__ = ["Plan", "check_plan", "make_plan"]
