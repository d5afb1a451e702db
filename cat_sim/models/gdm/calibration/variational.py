"""Calibration by variational EM, with a full normal posterior for each student.

Its cost does not grow exponentially with the concepts, and long histories only make it more exact.
"""

from dataclasses import replace

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.data.answers import Answers
from cat_sim.data.bank import correlation_matrix
from cat_sim.models.gdm.calibration.design import Design
from cat_sim.models.gdm.calibration.estimate import Estimate
from cat_sim.models.gdm.calibration.groups import Groups
from cat_sim.models.gdm.calibration.item_steps import ItemSteps
from cat_sim.models.gdm.calibration.learning import (
    Hyperprior,
    holding_slopes,
    moved_with,
    with_own_slope_mean,
)
from cat_sim.models.gdm.calibration.priors import MAX_FREE_CONCEPTS, ItemPrior, Priors
from cat_sim.models.gdm.calibration.sites import Posteriors, Sums

_MAX_ROUNDS = 200
_MAX_ROUNDS_WITH_FACTORS = 30
_TOLERANCE = 2e-3
_TOLERANCE_WITH_FACTORS = 0.03
_LARGEST = 3
"""The largest of many changes is about so many times their root mean square."""
_SPREADING = 1.01
FACTORS = 3
_MIN_UNIQUENESS = 0.02


def fit_variational(
    design: Design, answers: Answers, groups: Groups, priors: Priors, correlated: bool, final: bool
) -> Estimate:
    """Unless it is `final`, the result is only where a search of the marginal likelihood starts."""
    concepts = len(design.pool.concepts)
    values = design.start(answers, priors.guessing)
    correlation = correlation_matrix(0.6 if correlated else 0.0, concepts)
    if design.holds_spread and design.anchors and correlated:
        correlation, correlated = design.anchors.bank.correlation, False
    prior = ItemPrior.initial(priors, design, answers)
    items, hyperprior = ItemSteps(design, prior.features), Hyperprior(prior)
    posteriors = [Posteriors.at_prior(design, answers.take(some)) for some in groups.students()]
    factored = concepts > MAX_FREE_CONCEPTS
    most = _MAX_ROUNDS_WITH_FACTORS if factored else _MAX_ROUNDS
    watched = design.slopes if design.plain and len(groups) == 1 else slice(None)
    tolerance = _TOLERANCE_WITH_FACTORS if factored and priors.learned else _TOLERANCE
    if len(groups) > 1:
        # A chain of forms settles slowly, so small changes add up. L-BFGS gets there much sooner.
        tolerance = tolerance / len(groups) if final else 10 * tolerance
    rounds, converged, learning = 0, False, False
    prior = holding_slopes(prior, values) if priors.learned else prior
    while not converged and rounds < most:
        sums, moments = Sums.empty(design.layout), np.empty((len(groups), concepts, concepts))
        for group, own in enumerate(posteriors):
            normal = groups.means[group], groups.sds[group] ** 2 * correlation
            moments[group] = own.improve(values, *_restrained(*normal, prior.restraint), sums)
        previous, values = values, items.stepped(values, sums, prior)
        if learning:
            shown = items.covariances(sums.information, prior)
            means = hyperprior.next_means(prior, values, items.covariances(sums.curvature, prior))
            prior = hyperprior.with_next_sds(prior, design, values, shown, len(answers))
            prior = replace(prior, means=means)

        unfolded = values
        if design.holds_spread:
            prior = replace(prior, restraint=np.zeros(concepts))
        else:
            # Letting the abilities' mean and scale float, then folding them into the items, spares
            # EM hundreds of rounds (parameter expansion).
            means = np.array([own.means.mean(axis=0) for own in posteriors])
            groups, centre, covariance = groups.refitted(means, moments, correlation)
            pseudo_students = 2 * priors.correlation_weight + 1e-3
            covariance += pseudo_students * np.eye(concepts)
            scale = np.sqrt(np.diag(covariance) / (len(answers) + pseudo_students))
            for own in posteriors:
                own.means[:] = (own.means - centre) / scale
            groups = replace(groups, means=groups.means / scale)
            values = _folded(design, values, centre, scale)
            if correlated:
                correlation = _normalised(covariance)
                correlation = _low_rank_plus_diagonal(correlation) if factored else correlation

        rounds += 1
        change = np.abs(values - previous)
        # Learned priors keep a few items on the move long after the bank has settled.
        change = _LARGEST * np.sqrt(np.mean(change**2)) if learning else change[watched]
        converged = bool(np.max(change, initial=0) < tolerance)
        if learning:
            prior = moved_with(prior, values - unfolded)
        elif priors.learned:
            if not design.anchors:  # A Rasch model's SD is its slope, so it is held too.
                values = design.tied(values, design.is_sd.astype(float))
            spreading = values[design.steps].std() > _SPREADING * previous[design.steps].std()
            learning, converged = not spreading or 3 * rounds >= most, False
            if learning:
                takers = _takers(design, posteriors)
                prior = hyperprior.first_guess(prior, design, values, takers)
                items = ItemSteps(design, prior.features)
        elif not design.plain:
            prior = with_own_slope_mean(prior, values)
    return Estimate(
        design, values, groups, correlation, correlated, prior, "variational", rounds, converged
    )


def _takers(design: Design, posteriors: list[Posteriors]) -> Floats:
    """The (items, concepts) mean ability of the students who answered each item."""
    if design.anchors and design.anchors.bank.new_items:
        # Whoever assigned a pretest's items knew nothing of them but these same answers.
        return np.zeros(design.pool.needs.shape)
    sums, counts = np.zeros(design.pool.needs.shape), np.ones(len(design.pool))
    for own in posteriors:
        asked = own.answers.matrix(np.ones(len(own.answers.item)), len(design.pool))
        sums += asked.T @ own.means
        counts += asked.sum(axis=0)
    return sums / counts[:, None]


def _restrained(mean: Floats, covariance: Floats, restraint: Floats) -> tuple[Floats, Floats]:
    """A normal prior, times one about 0 whose precisions are `restraint`."""
    if not restraint.any():
        return mean, covariance
    precision = np.linalg.inv(covariance)
    narrowed = np.linalg.inv(precision + np.diag(restraint))
    return narrowed @ precision @ mean, narrowed


def _folded(design: Design, values: Floats, centre: Floats, scale: Floats) -> Floats:
    """The same items, on the scale that has its 0 at `centre` and the unit `scale`."""
    folded = values.copy()
    folded[design.steps] += (design.slope_table(values) @ centre)[design.item[design.steps]]
    folded[design.slopes] *= scale[design.layout.concept]
    return design.tied(folded, design.population_at(folded))


def _normalised(covariance: Floats) -> Floats:
    scale = np.sqrt(np.diag(covariance))
    return (covariance + covariance.T) / 2 / np.outer(scale, scale)


def _low_rank_plus_diagonal(correlation: Floats) -> Floats:
    """A few common factors: hundreds of concepts have more correlations than data to learn them."""
    values, vectors = np.linalg.eigh(correlation)
    common = values[-FACTORS:] - values[:-FACTORS].mean()
    shared = (vectors[:, -FACTORS:] * common) @ vectors[:, -FACTORS:].T
    return _normalised(shared + np.diag(np.maximum(1 - np.diag(shared), _MIN_UNIQUENESS)))
