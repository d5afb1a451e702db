"""Students whose responses depend on how far into the test they are, and on what has leaked."""

from cat_sim.behaviors.built_in import Behaviors, names_of
from cat_sim.behaviors.response import Response
from cat_sim.behaviors.students import BehavingStudents, needs_time

__all__ = ["BehavingStudents", "Behaviors", "Response", "names_of", "needs_time"]
