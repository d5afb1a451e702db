"""Maximising the marginal likelihood times the prior, by L-BFGS."""

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.data.response_models.logistic import plain_log_probabilities
from cat_sim.jit import kernel
from cat_sim.models.gdm.calibration.empirical_bayes import Hyperprior
from cat_sim.models.gdm.calibration.linked_forms import LOG_SD_PRECISION, MEAN_PRECISION, Groups
from cat_sim.models.gdm.calibration.priors import ItemPrior
from cat_sim.models.gdm.calibration.specification import (
    MIN_SD,
    Layout,
    Specification,
    answer_derivatives,
)
from cat_sim.models.gdm.calibration.variational import Estimate
from cat_sim.models.gdm.quadrature import SharedNodes, even_nodes

_MAX_ITERATIONS, _MAX_2PL_ITERATIONS = 1000, 300

_SMALL_GRADIENT = 0.02
"""Where rounding ends a search, a gradient below this is still a small part of a standard error."""

_RIDGE = 1e-6
"""This keeps the correlations invertible where the data would have two concepts be one."""


def maximize_marginal(start: Estimate, answers: Answers) -> Estimate:
    """Search from `start` for the parameters with the highest marginal posterior."""
    found = _search(start, answers)
    if start.prior.settings.learned and start.spec.anchors:
        # On the standard scale the anchors have moved with the population. Their prior must follow.
        prior = Hyperprior(found.prior).with_best_means(found.prior, found.values)[0]
        if np.abs(prior.means - found.prior.means)[:-1].max() > 0.02:
            return _search(replace(found, prior=prior), answers)
    return found


def _search(start: Estimate, answers: Answers) -> Estimate:
    from scipy.optimize import Bounds, minimize  # Slow to import, and only a calibration needs it.

    objective = Objective(start, answers)
    most = _MAX_2PL_ITERATIONS if start.spec.is_free_2pl else _MAX_ITERATIONS
    found = minimize(
        objective,
        objective.initial,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(objective.lowest, np.inf) if start.spec.is_sd.any() else None,
        options={"maxiter": most, "maxcor": 30, "gtol": 2e-3, "ftol": 1e-11},
    )
    values, factor, groups = objective.unpack(found.x)
    return replace(
        start,
        values=values,
        groups=replace(groups, means=groups.means @ factor.T),
        correlation=(1 - _RIDGE) * factor @ factor.T + _RIDGE * np.eye(len(factor)),
        prior=objective.prior_at(values)[0],
        method="marginal",
        iterations=int(found.nit),
        converged=bool(found.success or np.abs(found.jac).max() < _SMALL_GRADIENT),
    )


class Objective:
    """Minus the log posterior and its gradient, as a function of one vector.

    The vector has the free item parameters, the population parameters, the correlations' Cholesky
    factor, and each group's means and log SD. The means are those of uncorrelated abilities. Each
    entry is in `units` of a rough standard error, so that L-BFGS sees them all on one scale.
    """

    def __init__(self, start: Estimate, answers: Answers) -> None:
        spec, groups = start.spec, start.groups
        self.start, self.spec, self.hyperprior = start, spec, Hyperprior(start.prior)
        self.likelihood = Likelihood(spec, list(map(answers.take, groups.students())))
        self.below = np.tri(len(start.correlation), k=-1, dtype=bool) & start.correlated
        factor = np.linalg.cholesky(start.correlation)
        self.factor = factor / np.diag(factor)[:, None]
        of_groups = np.column_stack([groups.means @ np.linalg.inv(factor).T, np.log(groups.sds)])
        population, correlations = spec.population_at(start.values), self.factor[self.below]
        parts = [start.values[spec.free], population, correlations, of_groups.ravel()]
        self.cuts = np.cumsum([len(part) for part in parts[:-1]])

        asked = np.bincount(answers.item, minlength=len(spec.pool))[spec.item]
        from_prior = start.prior.curvature().diagonal() / 2 if start.prior.settings.learned else 1
        precisions = [
            (from_prior + asked / 16)[spec.free],
            np.full(len(population), 1 + len(answers.item) / 16),
            np.full(len(correlations), 1 + len(answers) / 64),
            np.repeat(1 + groups.sizes / 4, of_groups.shape[1]),
        ]
        self.units = np.concatenate(precisions) ** -0.5
        self.initial = np.concatenate(parts) / self.units
        lowest = np.full(len(self.units), -np.inf)
        lowest[slice(*self.cuts[:2])] = np.where(spec.is_sd, MIN_SD, -np.inf)
        self.lowest = lowest / self.units

    def __call__(self, vector: Floats) -> tuple[float, Floats]:
        spec, (nodes, log_weights) = self.spec, self.likelihood.nodes
        values, factor, groups = self.unpack(vector)
        prior, of_means = self.prior_at(values)
        slopes, abilities = spec.slope_table(values), nodes @ factor.T

        # A group's mean and SD reweigh the nodes, and so does the penalty on large abilities.
        within = (nodes - groups.means[:, None]) / groups.sds[:, None, None]
        log_ratios = ((nodes**2).sum(axis=1) - (within**2).sum(axis=2)) / 2
        by_group = log_softmax(log_weights + log_ratios, axis=1)
        penalized = by_group - abilities**2 @ prior.ability_penalty / 2
        total, by_loadings, gradient, counts = self.likelihood(slopes @ factor, values, penalized)
        gradient[spec.slopes] = (by_loadings @ factor.T)[spec.pool.needs]

        of_items, by_values = prior.log_density(values)
        lkj, diagonal = 2 * prior.settings.correlation_weight, np.diag(factor)
        total += lkj * np.log(diagonal).sum() + of_items + of_means
        gradient += by_values

        by_factor = slopes.T @ by_loadings + np.diag(lkj / diagonal)
        by_factor -= (abilities * prior.ability_penalty).T * counts.sum(axis=0) @ nodes
        by_factor -= factor * (by_factor * factor).sum(axis=1, keepdims=True)  # Rows have length 1.
        surplus = counts - groups.sizes[:, None] * np.exp(by_group)
        of_groups, by_groups = _group_terms(groups, within, surplus)
        by_part = [
            gradient[spec.free],
            spec.ties.T @ gradient,
            (by_factor * diagonal[:, None])[self.below],
            by_groups.ravel(),
        ]
        return -total - of_groups, -np.concatenate(by_part) * self.units

    def unpack(self, vector: Floats) -> tuple[Floats, Floats, Groups]:
        """Return the items' parameters, the correlations' Cholesky factor, and the groups."""
        values, factor = np.zeros(len(self.spec.free)), self.factor.copy()
        parts, groups = np.split(vector * self.units, self.cuts), self.start.groups
        values[self.spec.free], population, factor[self.below], of_groups = parts
        of_groups = of_groups.reshape(len(groups), -1)
        of_groups = of_groups - groups.shares @ of_groups
        return (
            self.spec.tie(values, population),
            factor / np.linalg.norm(factor, axis=1, keepdims=True),
            replace(groups, means=of_groups[:, :-1], sds=np.exp(of_groups[:, -1])),
        )

    def prior_at(self, values: Floats) -> tuple[ItemPrior, float]:
        """Return the prior and the log density of its means, which follow unanchored items."""
        prior = self.start.prior
        if prior.settings.learned and not self.spec.anchors:
            return self.hyperprior.with_best_means(prior, values)
        return prior, 0.0


def _group_terms(groups: Groups, within: Floats, surplus: Floats) -> tuple[float, Floats]:
    """Return the log prior of the groups' means and log SDs, and the log posterior's gradient.

    `within` has each node in each group's own units. `surplus` has the group's expected students at
    each node after their answers, less those before.
    """
    log_sds = np.log(groups.sds)
    by_means = np.einsum("gq,gqd->gd", surplus, within) / groups.sds[:, None]
    by_log_sds = np.einsum("gq,gqd->g", surplus, within**2)
    gradient = np.column_stack(
        [by_means - MEAN_PRECISION * groups.means, by_log_sds - LOG_SD_PRECISION * log_sds]
    )
    penalty = MEAN_PRECISION * (groups.means**2).sum() + LOG_SD_PRECISION * log_sds @ log_sds
    return -penalty / 2, gradient - np.outer(groups.shares, gradient.sum(axis=0))


class Likelihood:
    """The marginal log-likelihood of some groups' answers.

    The nodes are uncorrelated abilities, so the items enter through their *loadings*: the slopes
    times the correlations' Cholesky factor.
    """

    def __init__(self, spec: Specification, groups: list[Answers]) -> None:
        self.spec, self.nodes = spec, even_nodes(len(spec.pool.concepts))
        # The outcomes are first every item's score of 0, then every item's 1, and so on.
        self._scores, self._items = map(np.ascontiguousarray, np.nonzero(spec.has_score.T))
        numbers = np.cumsum(spec.has_score.T).reshape(spec.has_score.T.shape) - 1
        self._groups = []
        for answers in groups:
            as_outcomes = replace(answers, item=numbers[answers.correct, answers.item])
            outcomes = as_outcomes.matrix(np.ones(len(answers.item)), len(self._items))
            self._groups.append(SharedNodes(outcomes, len(self.nodes.points)))

    def __call__(
        self, loadings: Floats, values: Floats, log_weights: Floats
    ) -> tuple[float, Floats, Floats, Floats]:
        """Return the value, and its gradients in the loadings, curve parameters and log weights.

        `log_weights` has a row for each group. Its gradient is the expected students at each node.
        """
        z, gradient = loadings @ self.nodes.points.T, np.zeros(len(values))
        if self.spec.is_plain:
            log_wrong, log_right = plain_log_probabilities(z + values[self.spec.steps, None])
            table = np.vstack([log_wrong, log_right])
            total, counts, students = self._integrate(table, log_weights)
            wrong, right = np.split(counts, 2)
            by_z = right - (wrong + right) * np.exp(log_right)
            gradient[self.spec.steps] = by_z.sum(axis=1)
        else:
            table, by_z = np.empty((len(self._items), z.shape[1])), np.zeros_like(z)
            outcomes = self.spec.layout, values, self._items, self._scores, z
            _tabulate(*outcomes, table, np.empty((0, 0)), by_z, gradient)
            total, counts, students = self._integrate(table, log_weights)
            _tabulate(*outcomes, table, counts, by_z, gradient)
        return total, by_z @ self.nodes.points, gradient, students

    def _integrate(self, table: Floats, log_weights: Floats) -> tuple[float, Floats, Floats]:
        total, counts, students = 0.0, np.zeros_like(table), np.zeros_like(log_weights)
        for number, group in enumerate(self._groups):
            total += group.integrate(table, log_weights[number], counts, students[number])
        return total, counts, students


@kernel
def _tabulate(
    layout: Layout,
    values: Floats,
    items: Ints,
    scores: Ints,
    z: Floats,
    table: Floats,
    counts: Floats,
    by_z: Floats,
    by_curve: Floats,
) -> None:
    """Write each outcome's log probability at each node. With `counts`, sum the gradients too."""
    gradient, no_curvature = np.empty(layout.top.max() + 1), np.empty((0, 0))
    for outcome, item in enumerate(items):
        start, stop = layout.curve_starts[item], layout.curve_starts[item + 1]
        for node in range(z.shape[1]):
            table[outcome, node] = answer_derivatives(
                layout, values, item, z[item, node], scores[outcome], gradient, no_curvature
            )
            for at in range(stop - start if len(counts) else 0):
                by_curve[start + at] += counts[outcome, node] * gradient[at]
                if at < layout.top[item]:
                    by_z[item, node] += counts[outcome, node] * gradient[at]
