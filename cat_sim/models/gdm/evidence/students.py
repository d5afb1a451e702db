"""One pass over the students' posteriors, which gathers all that the evidence needs of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.data.answers import Answers
from cat_sim.models.gdm.calibration import Estimate
from cat_sim.models.gdm.calibration.sites import Block, Posteriors
from cat_sim.models.gdm.evidence.information import Information
from cat_sim.models.gdm.evidence.quadrature import Quadrature
from cat_sim.models.gdm.evidence.residuals import without_own_answer


@dataclass(frozen=True, eq=False)
class Survey:
    """On the standard scale."""

    z: Floats
    """Each answer's slopes . ability, at its student's EAP."""
    others: Floats
    """See `without_own_answer`."""
    reliability: Floats
    """Of each concept: the share of its variance that the EAPs have."""
    log_likelihood: float
    """0 without a quadrature."""
    log_likelihood_error: float


def survey(
    estimate: Estimate,
    by_group: list[Answers],
    quadrature: Quadrature | None,
    information: Information | None,
) -> Survey:
    """Without a quadrature, the variational means stand in for the EAPs."""
    bank, groups = estimate.standard_bank, estimate.groups
    z, others, means, variances, total, error = [], [], [], [], 0.0, 0.0
    for group, block in _settled(estimate, by_group):
        others.append(without_own_answer(block))
        if quadrature is None:
            z.append(block.z)
            means.append(block.posterior.mean)
            variances.append(block.posterior.error**2)
            continue
        normal = groups.means[group], groups.sds[group]
        for nodes in quadrature.nodes(block.answers, block.posterior, *normal):
            mean, variance = nodes.moments()
            z.append(
                np.einsum("ad,ad->a", bank.slopes[nodes.answers.item], mean[nodes.answers.student])
            )
            means.append(mean)
            variances.append(variance)
            total, error = total + nodes.log_likelihood, error + nodes.error_variance
            if information:
                information.add(nodes, group)
    explained, left = np.vstack(means).var(axis=0), np.vstack(variances).mean(axis=0)
    reliability = explained / (explained + left)
    return Survey(np.concatenate(z), np.hstack(others), reliability, total, np.sqrt(error))


def _settled(estimate: Estimate, by_group: list[Answers]) -> Iterator[tuple[int, Block]]:
    for group, answers in enumerate(by_group):
        covariance = estimate.groups.sds[group] ** 2 * estimate.correlation
        centres = np.tile(estimate.groups.means[group], (len(answers), 1))
        posteriors = Posteriors.at_prior(estimate.design, answers)
        for block in posteriors.settled(estimate.values, covariance, centres):
            yield group, block
