"""One pass over the students' posteriors, which gathers all that the evidence needs of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats, blocks
from cat_sim.data.answers import Answers
from cat_sim.models.gdm.calibration.e_step import Block, StudentPosteriors
from cat_sim.models.gdm.calibration.priors import MAX_FREE_CONCEPTS
from cat_sim.models.gdm.calibration.variational import Estimate
from cat_sim.models.gdm.evidence.standard_errors import Information
from cat_sim.models.gdm.quadrature import (
    Integrals,
    Nodes,
    gauss_hermite_nodes,
    integrate_adaptively,
    sampled_nodes,
)

# Concepts -> Gauss-Hermite points on each axis, for few answers and for many. More concepts are
# integrated by importance sampling, on so many draws.
_POINTS, _DRAWS = {1: (41, 15), 2: (15, 9), 3: (9, 6)}, (512, 128)
_MANY_ANSWERS = 200_000


class StudentStatistics(NamedTuple):
    """What the students' posteriors show, on the standard scale."""

    z: Floats
    """Each answer's slopes . ability, at its student's EAP."""
    z_from_others: Floats
    """(2, answers) the mean and the variance of that z, given only the student's other answers."""
    reliability: Floats
    """The share of each concept's variance that the EAPs have."""
    log_likelihood: float
    log_likelihood_error: float
    """Its standard error, where the nodes are sampled."""


def node_count(concepts: int, answers: int) -> int:
    """Return the number of nodes on which each student is integrated."""
    nodes = _fixed_nodes(concepts, answers)
    return len(nodes.points) if nodes else _DRAWS[answers > _MANY_ANSWERS]


def integrate_students(
    estimate: Estimate, by_group: list[Answers], information: Information | None
) -> StudentStatistics:
    """Integrate each student's posterior, and add it to `information`. The result is not random.

    With too many concepts, the variational posteriors stand in, and the log-likelihood is 0.
    """
    bank, groups, rng = estimate.standard_bank, estimate.groups, np.random.default_rng(0)
    size = sum(len(answers.item) for answers in by_group)
    fixed, count = _fixed_nodes(bank.dimensions, size), node_count(bank.dimensions, size)

    def integrate(block: Block, group: int) -> Iterator[tuple[Answers, Integrals]]:
        precision = np.linalg.inv(groups.sds[group] ** 2 * estimate.correlation)
        for rows in blocks(len(block.answers), 4 * count * bank.dimensions):
            answers, near = block.answers.take(rows), block.posterior.take(rows)
            prior = np.tile(groups.means[group], (len(answers), 1)), precision
            nodes = fixed or sampled_nodes(rng, len(answers), count, bank.dimensions)
            found = integrate_adaptively(
                bank, answers, *prior, near, nodes, widening=1 if fixed else 1.1, keep_nodes=True
            )
            yield answers, found

    z, from_others, means, variances, total, error_variance = [], [], [], [], 0.0, 0.0
    for group, block in _variational_posteriors(estimate, by_group):
        from_others.append(_leave_one_out(block))
        if bank.dimensions > MAX_FREE_CONCEPTS:
            z.append(block.z)
            means.append(block.posterior.mean)
            variances.append(block.posterior.error**2)
            continue
        for answers, found in integrate(block, group):
            eaps = found.posterior.mean
            z.append(np.einsum("ad,ad->a", bank.slopes[answers.item], eaps[answers.student]))
            means.append(eaps)
            variances.append(found.posterior.error**2)
            total += float(found.log_likelihoods.sum())
            if not fixed:  # The halves of the draws are independent, so their gap shows the error.
                error_variance += ((2 * found.weights[:, : count // 2].sum(axis=1) - 1) ** 2).sum()
            if information:
                information.add(answers, found, group)
    explained, left = np.vstack(means).var(axis=0), np.vstack(variances).mean(axis=0)
    reliability, error = explained / (explained + left), float(np.sqrt(error_variance))
    return StudentStatistics(np.concatenate(z), np.hstack(from_others), reliability, total, error)


def _fixed_nodes(concepts: int, answers: int) -> Nodes | None:
    if concepts not in _POINTS:
        return None
    return gauss_hermite_nodes(_POINTS[concepts][answers > _MANY_ANSWERS], concepts)


def _variational_posteriors(
    estimate: Estimate, by_group: list[Answers]
) -> Iterator[tuple[int, Block]]:
    for group, answers in enumerate(by_group):
        mean, sd = estimate.groups.means[group], estimate.groups.sds[group]
        posteriors = StudentPosteriors(estimate.spec, answers)
        for block in posteriors.converge(estimate.values, mean, sd**2 * estimate.correlation):
            yield group, block


def _leave_one_out(block: Block) -> Floats:
    """Take each answer's own contribution out of the normal posterior of its z."""
    left = np.maximum(1 - block.derivatives.weights * block.variances, 0.02)
    variances = block.variances / left
    return np.array([block.z - variances * block.derivatives.residuals, variances])
