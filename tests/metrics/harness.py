"""Students whose estimates, predictions and truth are given outright."""

from types import SimpleNamespace

import numpy as np

from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.metrics import BUILT_IN
from cat_sim.metrics.levels import Levels
from cat_sim.metrics.tally import Terms, means_and_intervals
from cat_sim.metrics.tested import CohortScorer, Tested


def shown(students, *, asked=None, items=1, estimate=None, error=None, ability=None, **more):
    """`more` has `scored`, `expected`, `predicted`, `mastery`, `bank`, `cut` and `release`."""
    concepts = 1 if estimate is None else estimate.shape[1]
    bank = more.get("bank") or Bank.of(np.ones((items, concepts)), np.zeros(items))
    nothing = Answers.none(len(students))
    cohort = SimpleNamespace(
        abilities=ability,
        past=nothing,
        expected=more.get("expected"),
        scored=lambda: more["scored"],
        visible=lambda: asked,
    )
    tracker = SimpleNamespace(
        offers={"irt"},
        bank=bank,
        reported=lambda posterior: posterior,
        probabilities=lambda posterior, wanted: more["predicted"],
        mastery=lambda answers: more["mastery"],
    )
    scorer = CohortScorer(
        cohort, students, bank, tracker, None, more.get("cut", 0), more.get("release", 0)
    )
    return Tested(scorer, asked or nothing, SimpleNamespace(mean=estimate, error=error))


def tally(name, tested):
    return tested.tallies([BUILT_IN[name]])[name]


def plain(values):
    """The tally of one value for each student."""
    students = np.arange(len(values))
    return Levels(students, students * 0, 1).total(
        BUILT_IN["bias"], Terms(np.asarray(values, float))
    )


def interval(one):
    return tuple(means_and_intervals([one])[:, 0])


def means(names, tested):
    return {name: tally(name, tested).mean for name in names}


def both(right):
    return np.column_stack([1 - right, right])
