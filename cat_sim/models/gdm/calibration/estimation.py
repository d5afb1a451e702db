"""The course of a calibration: which groups it fits, and by which method."""

from dataclasses import replace

import numpy as np

from cat_sim.data.answers import Answers
from cat_sim.errors import note
from cat_sim.models.gdm.calibration.linked_forms import Groups, find_unequal_groups
from cat_sim.models.gdm.calibration.marginal import maximize_marginal
from cat_sim.models.gdm.calibration.priors import PriorSettings
from cat_sim.models.gdm.calibration.specification import Specification
from cat_sim.models.gdm.calibration.variational import Estimate, VariationalEM

_MARGINAL_LIMITS = {1: (240, 3_000_000), 3: (60, 300_000), 16: (40, 25_000)}
"""Up to so many concepts -> the most answers of an average student, and the most in all.

Within these, the posteriors are wide enough and few enough for nodes that all students share.
"""

_MAX_STEPS = 10_000, 600
"""On one concept, and on several. Each step is evaluated at every node, however few its answers."""


def estimate_items(
    spec: Specification,
    answers: Answers,
    settings: PriorSettings,
    correlated: bool,
    linked_forms: bool,
) -> Estimate:
    """Run variational EM, and from there maximise the marginal likelihood if that is affordable."""
    obstacle, anchors = _obstacle_to_marginal(spec, answers), spec.anchors
    answers = Answers.stack([answers, _answers_for_unused_scores(spec, answers)])
    together = np.zeros(len(answers), np.int64)
    member = find_unequal_groups(answers, spec.anchored) if linked_forms else together
    groups = Groups.standard(member, len(spec.pool.concepts))
    if len(groups) > 1:
        note(
            "The students took linked forms, so each form's group got a mean and an SD of its own. "
            "If their own answers chose their form, set `linked_forms: false`."
        )
    elif anchors and settings.correlation_weight and not anchors.determine_spread(answers):
        spec = replace(spec, fixed_spread=True)
        note(
            "The anchors have too few answers to show how far these students spread, so their SD "
            "and correlations are taken to be the bank's."
        )
    estimate = VariationalEM(spec, answers, groups, settings, correlated).run(final=bool(obstacle))
    if obstacle:
        note(
            f"The items were calibrated by variational EM alone, because of {obstacle}. Its slopes "
            "can be a few percent flatter than those of marginal maximum likelihood."
        )
        return estimate
    estimate = maximize_marginal(estimate, answers)
    if not estimate.converged:
        note(
            f"The calibration stopped after {estimate.iterations} iterations without converging. "
            "Fewer concepts, a simpler `item_model` or a tighter `slope_prior` would help."
        )
    return estimate


def _obstacle_to_marginal(spec: Specification, answers: Answers) -> str | None:
    concepts = len(spec.pool.concepts)
    limits = [limit for most, limit in _MARGINAL_LIMITS.items() if concepts <= most]
    if not limits:
        return f"more than {max(_MARGINAL_LIMITS)} concepts"
    (each, in_all), on = limits[0], f"on {concepts} concept{'s' * (concepts > 1)}"
    if len(answers.item) > in_all:
        return f"more than {in_all:,} answers {on}"
    # An item with several steps narrows a posterior as several items do.
    if np.sqrt(spec.layout.top)[answers.item].sum() > each * len(answers):
        return f"tests longer than the worth of {each} right-or-wrong items {on}"
    if not spec.is_plain and len(spec.steps) > (most := _MAX_STEPS[concepts > 1]):
        return f"more than {most:,} item steps {on}"
    return None


def _answers_for_unused_scores(spec: Specification, answers: Answers) -> Answers:
    """Make up a student with one answer for each score of a polytomous item that nobody got.

    A rare score can be missing from a training split. The steps on either side would then meet.
    """
    estimated = (spec.layout.top > 1) & ~spec.anchored
    unused = spec.has_score & (spec.score_counts(answers) == 0)
    items, scores = np.nonzero(unused & estimated[:, None])
    return Answers.from_counts(np.ones(len(items), np.int64), items, scores)
