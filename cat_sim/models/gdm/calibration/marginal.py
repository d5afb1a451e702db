"""The marginal likelihood on nodes that all students share, and its maximisation by L-BFGS."""

from dataclasses import replace

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit, log_expit, log_softmax

from cat_sim.arrays import Floats, Ints, blocks
from cat_sim.data.answers import Answers
from cat_sim.jit import kernel
from cat_sim.models.gdm.calibration.curves import Layout, derivatives
from cat_sim.models.gdm.calibration.design import MIN_SD, Design
from cat_sim.models.gdm.calibration.estimate import Estimate
from cat_sim.models.gdm.calibration.groups import LOG_SD_PRECISION, MEAN_PRECISION, Groups
from cat_sim.models.gdm.calibration.learning import Hyperprior
from cat_sim.models.gdm.calibration.priors import ItemPrior
from cat_sim.models.gdm.nodes import normal_nodes

_MAX_PLAIN_ITERATIONS = 300
_MAX_ITERATIONS = 1000
_DENSE_FROM = 0.1
_MOVED = 0.02

# Where rounding ends a search, a gradient below this is still a small part of a standard error.
_FLAT_ENOUGH = 0.02

# Keeps the correlations invertible where the data would have two concepts be one.
_RIDGE = 1e-6


class Likelihood:
    """The log-likelihood of some groups' answers, in terms of uncorrelated abilities."""

    def __init__(self, design: Design, groups: list[Answers]) -> None:
        self.design = design
        self.nodes, self.log_weights = normal_nodes(len(design.pool.concepts))
        # An outcome is a score on an item: first every item's 0, then every item's 1, and so on.
        possible = np.insert(design.has_step, 0, True, axis=1).T
        self.scores, self.items = map(np.ascontiguousarray, np.nonzero(possible))
        outcomes = np.cumsum(possible).reshape(possible.shape) - 1
        self.blocks = []
        # Blocks that fit the processor's cache run several times faster.
        width = len(self.nodes) * (8 if len(design.pool) < 200 else 1)
        for group, answers in enumerate(groups):
            for block in map(answers.take, blocks(len(answers), width)):
                outcome = outcomes[block.correct, block.item]
                marks = replace(block, item=outcome).matrix(np.ones(len(outcome)), len(self.items))
                dense = marks.nnz > _DENSE_FROM * len(block) * len(self.items)
                self.blocks.append((group, marks.toarray() if dense else marks))

    def __call__(
        self, loadings: Floats, values: Floats, log_weights: Floats
    ) -> tuple[float, Floats, Floats, Floats]:
        """Its value, and its gradients in the loadings, the own parameters and the log weights.

        Each group has a row of `log_weights` for the nodes.
        """
        z, own = loadings @ self.nodes.T, slice(self.design.slopes.stop, None)
        gradient = np.zeros(len(values))
        if self.design.logistic:
            logits = z + values[own, None]
            log_right = log_expit(logits)
            table = np.vstack([log_right - logits, log_right])
            total, expected, counts = self._integrated(table, log_weights)
            wrong, right = np.split(expected, 2)
            by_z = right - (wrong + right) * expit(logits)
            gradient[own] = by_z.sum(axis=1)
        else:
            table, by_z = np.empty((len(self.items), len(self.nodes))), np.zeros_like(z)
            outcomes = self.design.layout, values, self.items, self.scores, z
            _tabulate(*outcomes, table, np.empty((0, 0)), by_z, gradient)
            total, expected, counts = self._integrated(table, log_weights)
            _tabulate(*outcomes, table, expected, by_z, gradient)
        return total, by_z @ self.nodes, gradient, counts

    def _integrated(self, table: Floats, log_weights: Floats) -> tuple[float, Floats, Floats]:
        """The log-likelihood, and the expected counts of each outcome and of students by node."""
        total, expected, counts = 0.0, np.zeros_like(table), np.zeros_like(log_weights)
        for group, marks in self.blocks:
            joint = marks @ table
            joint += log_weights[group]
            peak = joint.max(axis=1, keepdims=True)
            joint -= peak
            np.exp(joint, out=joint)
            mass = joint.sum(axis=1, keepdims=True)
            total += (np.log(mass) + peak).sum()
            expected += (marks * (1 / mass)).T @ joint
            counts[group] += (1 / mass[:, 0]) @ joint
        return total, expected, counts


@kernel
def _tabulate(
    layout: Layout,
    values: Floats,
    items: Ints,
    scores: Ints,
    z: Floats,
    log_probabilities: Floats,
    counts: Floats,
    by_z: Floats,
    by_own: Floats,
) -> None:
    """Of each outcome at each node. With `counts`, add up the gradients too."""
    gradient, no_curvature = np.empty(layout.top.max() + 1), np.empty((0, 0))
    for outcome, item in enumerate(items):
        start, stop = layout.own_starts[item], layout.own_starts[item + 1]
        for node in range(z.shape[1]):
            log_probabilities[outcome, node] = derivatives(
                layout, values, item, scores[outcome], z[item, node], gradient, no_curvature
            )
            for own in range(stop - start if len(counts) else 0):
                by_own[start + own] += counts[outcome, node] * gradient[own]
                if own < layout.top[item]:
                    by_z[item, node] += counts[outcome, node] * gradient[own]


class _Objective:
    """Minus the log posterior, of the free parameters, the population's and the correlations'.

    Last come the groups' means, in terms of uncorrelated abilities, and their log SDs.
    """

    def __init__(self, start: Estimate, answers: Answers) -> None:
        self.start, self.design, groups = start, start.design, start.groups
        self.likelihood = Likelihood(self.design, list(map(answers.take, groups.students())))
        self.hyperprior = Hyperprior(start.prior)
        self.below = np.tri(len(start.correlation), k=-1, dtype=bool) & start.correlated
        factor = np.linalg.cholesky(start.correlation)
        of_groups = np.column_stack([groups.means @ np.linalg.inv(factor).T, np.log(groups.sds)])
        self.factor = factor / np.diag(factor)[:, None]
        initial = [
            start.values[self.design.free],
            self.design.population_at(start.values),
            self.factor[self.below],
            of_groups.ravel(),
        ]
        self.cuts = np.cumsum([len(part) for part in initial[:-1]])
        # Rough standard errors, so that L-BFGS sees parameters of one scale.
        asked = np.bincount(answers.item, minlength=len(self.design.pool))[self.design.item]
        from_prior = start.prior.curvature().diagonal() / 2 if start.prior.asked.learned else 1
        self.units = np.concatenate(
            [
                (from_prior + asked / 16)[self.design.free] ** -0.5,
                np.full(len(initial[1]), (1 + len(answers.item) / 16) ** -0.5),
                np.full(len(initial[2]), (1 + len(answers) / 64) ** -0.5),
                np.repeat((1 + groups.sizes / 4) ** -0.5, of_groups.shape[1]),
            ]
        )
        self.initial = np.concatenate(initial) / self.units

    def bounds(self) -> Bounds | None:
        """An SD stays above 0."""
        lowest = np.full(len(self.units), -np.inf)
        lowest[slice(*self.cuts[:2])] = np.where(self.design.is_sd, MIN_SD, -np.inf)
        return Bounds(lowest / self.units, np.inf) if self.design.is_sd.any() else None

    def unpack(self, scaled: Floats) -> tuple[Floats, Floats, Groups]:
        """The items' parameters, a Cholesky factor whose rows have length 1, and the groups."""
        values, factor = np.zeros(len(self.design.free)), self.factor.copy()
        parts, groups = np.split(scaled * self.units, self.cuts), self.start.groups
        values[self.design.free], population, factor[self.below], of_groups = parts
        of_groups = of_groups.reshape(len(groups), -1)
        of_groups = of_groups - groups.shares @ of_groups
        return (
            self.design.tied(values, population),
            factor / np.linalg.norm(factor, axis=1, keepdims=True),
            replace(groups, means=of_groups[:, :-1], sds=np.exp(of_groups[:, -1])),
        )

    def prior_at(self, values: Floats) -> tuple[ItemPrior, float]:
        """With the log density of its means. Without anchors they follow the items' scale."""
        prior = self.start.prior
        if prior.asked.learned and not self.design.anchors:
            return self.hyperprior.with_best_means(prior, values)
        return prior, 0.0

    def __call__(self, scaled: Floats) -> tuple[float, Floats]:
        design, nodes = self.design, self.likelihood.nodes
        values, factor, groups = self.unpack(scaled)
        prior, of_means = self.prior_at(values)
        slopes, abilities = design.slope_table(values), nodes @ factor.T
        away = (nodes - groups.means[:, None]) / groups.sds[:, None, None]
        moved = ((nodes**2).sum(axis=1) - (away**2).sum(axis=2)) / 2
        of_nodes = log_softmax(self.likelihood.log_weights + moved, axis=1)
        log_weights = of_nodes - abilities**2 @ prior.restraint / 2
        total, by_loadings, gradient, counts = self.likelihood(slopes @ factor, values, log_weights)
        gradient[design.slopes] = (by_loadings @ factor.T)[design.pool.needs]
        of_items, by_values = prior.log_density(values)
        weight, diagonal = 2 * prior.asked.correlation_weight, np.diag(factor)
        total += weight * np.log(diagonal).sum() + of_items + of_means
        gradient += by_values
        by_factor = slopes.T @ by_loadings + np.diag(weight / diagonal)
        by_factor -= (abilities * prior.restraint).T * counts.sum(axis=0) @ nodes
        by_factor -= factor * (by_factor * factor).sum(axis=1, keepdims=True)
        surplus = counts - groups.sizes[:, None] * np.exp(of_nodes)
        of_groups, by_groups = _group_terms(groups, away, surplus)
        by_part = [
            gradient[design.free],
            design.ties.T @ gradient,
            (by_factor * diagonal[:, None])[self.below],
            by_groups.ravel(),
        ]
        return -total - of_groups, -np.concatenate(by_part) * self.units


def _group_terms(groups: Groups, away: Floats, surplus: Floats) -> tuple[float, Floats]:
    """The log prior of the groups' means and log SDs, and the log posterior's gradient in them.

    `away` is each node in each group's own units, and `surplus` its students less those expected.
    """
    log_sds = np.log(groups.sds)
    by_means = np.einsum("gq,gqd->gd", surplus, away) / groups.sds[:, None]
    by_log_sds = np.einsum("gq,gqd->g", surplus, away**2)
    gradient = np.column_stack(
        [by_means - MEAN_PRECISION * groups.means, by_log_sds - LOG_SD_PRECISION * log_sds]
    )
    penalty = MEAN_PRECISION * (groups.means**2).sum() + LOG_SD_PRECISION * log_sds @ log_sds
    return -penalty / 2, gradient - np.outer(groups.shares, gradient.sum(axis=0))


def maximise_marginal(start: Estimate, answers: Answers) -> Estimate:
    """The parameters with the highest marginal posterior, searched for from `start`."""
    found = _searched(start, answers)
    if start.prior.asked.learned and start.design.anchors:
        # On the standard scale the anchors have moved with the population. Their prior must follow.
        prior = Hyperprior(found.prior).with_best_means(found.prior, found.values)[0]
        if np.abs(prior.means - found.prior.means)[:-1].max() > _MOVED:
            return _searched(replace(found, prior=prior), answers)
    return found


def _searched(start: Estimate, answers: Answers) -> Estimate:
    objective = _Objective(start, answers)
    most = _MAX_PLAIN_ITERATIONS if start.design.plain else _MAX_ITERATIONS
    found = minimize(
        objective,
        objective.initial,
        jac=True,
        method="L-BFGS-B",
        bounds=objective.bounds(),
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
        converged=bool(found.success or np.abs(found.jac).max() < _FLAT_ENOUGH),
    )
