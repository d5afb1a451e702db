"""Estimating item parameters from answers, by marginal likelihood times a prior."""

from dataclasses import replace

import numpy as np

from cat_sim.data.answers import Answers
from cat_sim.errors import note
from cat_sim.models.gdm.calibration.anchors import Anchors
from cat_sim.models.gdm.calibration.design import Design
from cat_sim.models.gdm.calibration.estimate import Estimate
from cat_sim.models.gdm.calibration.forms import unequal_groups
from cat_sim.models.gdm.calibration.groups import Groups
from cat_sim.models.gdm.calibration.priors import FLAT, Priors
from cat_sim.models.gdm.calibration.variational import fit_variational

__all__ = ["FLAT", "Anchors", "Design", "Estimate", "Priors", "estimate_items"]

# Up to so many concepts -> the most answers of an average student, and the most in all, for which
# posteriors are wide enough, and few enough, for nodes that all students share.
_SHARED_NODES = {1: (240, 3_000_000), 3: (60, 300_000), 16: (40, 25_000)}

# On one concept, and on several. Each step is evaluated at every node, however few its answers.
_MAX_STEPS = 10_000, 600


def estimate_items(
    design: Design, answers: Answers, priors: Priors, correlated: bool, linked_forms: bool
) -> Estimate:
    """Variational EM, and from there the marginal likelihood itself where that can be afforded."""
    obstacle = _beyond_shared_nodes(design, answers)
    answers = Answers.stack([answers, _stand_ins(design, answers)])
    together = np.zeros(len(answers), np.int64)
    member = unequal_groups(answers, design.anchored) if linked_forms else together
    if len(groups := Groups.alike(member, len(design.pool.concepts))) > 1:
        note(
            "The students took linked forms, so each form's group got a mean and an SD of its own. "
            "If their own answers chose their form, set `linked_forms: false`."
        )
    elif (
        design.anchors and priors.correlation_weight and not design.anchors.show_the_spread(answers)
    ):
        design = replace(design, holds_spread=True)
        note(
            "The anchors have too few answers to show how far these students spread, so their SD "
            "and correlations are taken to be the bank's."
        )
    estimate = fit_variational(design, answers, groups, priors, correlated, bool(obstacle))
    if obstacle:
        note(
            f"The items were calibrated by variational EM alone, because of {obstacle}. Its slopes "
            "can be a few percent flatter than those of marginal maximum likelihood."
        )
        return estimate
    from cat_sim.models.gdm.calibration.marginal import maximise_marginal  # SciPy's part is big.

    estimate = maximise_marginal(estimate, answers)
    if not estimate.converged:
        note(
            f"The calibration stopped after {estimate.iterations} iterations without converging. "
            "Fewer concepts, a simpler `item_model` or a tighter `slope_prior` would help."
        )
    return estimate


def _beyond_shared_nodes(design: Design, answers: Answers) -> str | None:
    concepts = len(design.pool.concepts)
    limits = [limit for most, limit in _SHARED_NODES.items() if concepts <= most]
    if not limits:
        return f"more than {max(_SHARED_NODES)} concepts"
    (each, in_all), on = limits[0], f"on {concepts} concept{'s' * (concepts > 1)}"
    if len(answers.item) > in_all:
        return f"more than {in_all:,} answers {on}"
    # An item with several steps narrows a posterior as several items do.
    if np.sqrt(design.layout.top)[answers.item].sum() > each * len(answers):
        return f"tests longer than the worth of {each} right-or-wrong items {on}"
    if not design.logistic and len(design.steps) > (most := _MAX_STEPS[concepts > 1]):
        return f"more than {most:,} item steps {on}"
    return None


def _stand_ins(design: Design, answers: Answers) -> Answers:
    """A made-up student with one answer for each score of a polytomous item that nobody got.

    A rare score can miss a training split. The steps on either side of it would then meet.
    """
    possible = np.insert(design.has_step, 0, True, axis=1)
    estimated = (design.layout.top > 1) & ~design.anchored
    items, scores = np.nonzero(possible & estimated[:, None] & (design.score_counts(answers) == 0))
    return Answers.from_counts(np.ones(len(items), np.int64), items, scores)
