"""The engine without a scenario."""

from cat_sim.draws import SEED_ZERO, Draws
from cat_sim.engine import Release, Sessions, run_sessions
from cat_sim.protocols import Population


def administer(release: Release, population: Population, draws: Draws = SEED_ZERO) -> Sessions:
    """Give the test to every student at once. The result has a row for each."""
    students = population.students
    return run_sessions(release, population.cohort(students), draws.of("selection", students))
