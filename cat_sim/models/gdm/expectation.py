"""The posterior mean and covariance (EAP), on nodes laid round each student's mode."""

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.data.response_models.logistic import quick_exp
from cat_sim.data.response_models.packed import PackedBank, probability_at
from cat_sim.jit import kernel
from cat_sim.models.gdm.nodes import normal_nodes
from cat_sim.models.gdm.posterior import Posterior
from cat_sim.tracking import Belief

# Nodes a little wider than the normal approximation also cover a skewed posterior's long tail.
_WIDENING = 1.2


def expected_a_posteriori(modes: Posterior, answers: Answers, centres: Floats | None) -> Belief:
    bank = modes.bank
    standard, log_weights = normal_nodes(bank.dimensions)
    found = modes.mode(answers, None, centres)
    _integrate(
        bank.packed,
        bank.dimensions > 1 and not bank.has_asymptotes and not bank.polytomous,
        np.ascontiguousarray(standard.T),
        log_weights + 0.5 * (standard**2).sum(axis=1),
        modes.precision,
        np.zeros_like(found.mean) if centres is None else centres,
        _WIDENING * np.linalg.cholesky(found.covariance),
        answers.starts,
        answers.item,
        answers.correct,
        found.mean,
        found.covariance,
    )
    return found


@kernel
def _integrate(
    bank: PackedBank,
    plain: bool,
    standard: Floats,
    log_weights: Floats,
    precision: Floats,
    centres: Floats,
    roots: Floats,
    starts: Ints,
    items: Ints,
    scores: Ints,
    means: Floats,
    covariances: Floats,
) -> None:
    """Replace the modes in `means`, and their `covariances`, by the posteriors' moments."""
    size, count = standard.shape
    nodes, weights, logits = np.empty((size, count)), np.empty(count), np.empty(count)
    for student in range(len(means)):
        mean, centre = means[student], centres[student]
        for node in range(count):
            weights[node] = log_weights[node]
        for row in range(size):
            for node in range(count):
                nodes[row, node] = mean[row]
            for column in range(row + 1):
                for node in range(count):
                    nodes[row, node] += roots[student, row, column] * standard[column, node]
            for column in range(row + 1):
                pull = precision[row, column] * (0.5 if column == row else 1.0)
                for node in range(count if pull else 0):
                    away = (nodes[row, node] - centre[row]) * (nodes[column, node] - centre[column])
                    weights[node] -= pull * away
        highest = weights.max()
        for node in range(count):
            weights[node] = np.exp(weights[node] - highest)
        for at in range(starts[student], starts[student + 1]):
            item, sign = items[at], 1.0 - 2 * scores[at]
            for node in range(count):
                logits[node] = bank.intercepts[item]
            for entry in range(bank.starts[item], bank.starts[item + 1]):
                along, slope = nodes[bank.concept[entry]], bank.slope[entry]
                for node in range(count):
                    logits[node] += slope * along[node]
            if plain:
                for node in range(count):
                    weights[node] /= 1.0 + quick_exp(sign * logits[node])
            else:
                for node in range(count):
                    weights[node] *= probability_at(bank, item, logits[node], scores[at])
            if not plain or (at - starts[student]) % 8 == 7:
                weights *= 1 / weights.sum()
        weights *= 1 / weights.sum()
        for row in range(size):
            mean[row] = np.dot(nodes[row], weights)
            for node in range(count):
                nodes[row, node] -= mean[row]
                logits[node] = nodes[row, node] * weights[node]
            for column in range(row + 1):
                moment = np.dot(nodes[column], logits)
                covariances[student, row, column] = covariances[student, column, row] = moment
