"""The engine without a scenario."""

import numpy as np

from cat_sim.draws import SEED_ZERO, Draws
from cat_sim.engine import Release, Sessions, run_sessions
from cat_sim.protocols import Population


def administer(release: Release, population: Population, draws: Draws = SEED_ZERO) -> Sessions:
    """Give the test to every student at once. The result has a row for each.

    Students answer a strategy's pretest slots if their own bank, or data, has the release's new
    items after its old ones. `as_shown()` of the result then has those answers too.
    """
    students, pool = population.students, release.tracker.pool
    theirs = getattr(population, "bank", getattr(population, "data", None))
    knows_new = theirs is not None and np.array_equal(theirs.qmatrix.items, pool.whole.items)
    cohort, draws_of = population.cohort(students), draws.of("selection", students)
    return run_sessions(release, cohort, draws_of, knows_new_items=knows_new)
