"""The marginal likelihood on shared nodes, and its maximisation by L-BFGS."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from cat_sim.arrays import Floats, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.models.gdm.nodes import normal_nodes
from cat_sim.models.gdm.priors import SLOPE_MEAN, Priors

_MOST_ITERATIONS = 300
_DENSE_FROM = 0.1

# Keeps the correlations invertible where the data would have two concepts be one.
_RIDGE = 1e-6


class Likelihood:
    """The log-likelihood of some answers, in terms of uncorrelated abilities."""

    def __init__(self, answers: Answers, items: int, dimensions: int) -> None:
        self.nodes, self.log_weights = normal_nodes(dimensions)
        self.blocks = []
        # Blocks that fit the processor's cache run several times faster.
        for rows in blocks(len(answers), len(self.nodes) * (8 if items < 200 else 1)):
            block = answers.take(rows)
            # Column j marks a wrong answer to item j, and column items + j a right one.
            outcome = block.item + items * block.correct.astype(np.int32)
            marks = replace(block, item=outcome).matrix(np.ones(len(outcome)), 2 * items)
            dense = marks.nnz > _DENSE_FROM * len(block) * 2 * items
            self.blocks.append(marks.toarray() if dense else marks)

    def __call__(self, loadings: Floats, intercepts: Floats) -> tuple[float, Floats, Floats]:
        """Its value, and its gradients in the loadings and in the intercepts."""
        logits = loadings @ self.nodes.T + intercepts[:, None]
        log_right = log_expit(logits)
        log_chances = np.vstack([log_right - logits, log_right])
        total, expected = 0.0, np.zeros_like(log_chances)
        for marks in self.blocks:
            joint = marks @ log_chances
            joint += self.log_weights
            peak = joint.max(axis=1, keepdims=True)
            joint -= peak
            np.exp(joint, out=joint)
            mass = joint.sum(axis=1, keepdims=True)
            total += (np.log(mass) + peak).sum()
            expected += (marks * (1 / mass)).T @ joint
        wrong, right = np.split(expected, 2)
        residuals = right - (wrong + right) * expit(logits)
        return total, residuals @ self.nodes, residuals.sum(axis=1)


def maximise_marginal(start: Bank, answers: Answers, priors: Priors, correlated: bool) -> Bank:
    """The bank with the highest marginal posterior, searched for from `start`."""
    likelihood = Likelihood(answers, len(start), start.dimensions)
    needs = start.qmatrix.needs
    below = np.tri(start.dimensions, k=-1, dtype=bool) & correlated
    factor = np.linalg.cholesky(start.correlation)
    initial = [start.slopes[needs], start.intercepts, (factor / np.diag(factor)[:, None])[below]]
    cuts = np.cumsum([len(part) for part in initial[:2]])
    # Rough standard errors, so that L-BFGS sees parameters of one scale.
    errors = (1 + np.bincount(answers.item, minlength=len(start)) / 16) ** -0.5
    correlation_errors = np.full(below.sum(), (1 + len(answers) / 64) ** -0.5)
    units = np.concatenate([errors[np.nonzero(needs)[0]], errors, correlation_errors])

    def unpack(scaled: Floats) -> tuple[Floats, Floats, Floats]:
        """Slopes, intercepts, and a Cholesky factor whose rows have length 1."""
        slopes, factor = np.zeros(needs.shape), np.eye(start.dimensions)
        slopes[needs], intercepts, factor[below] = np.split(scaled * units, cuts)
        return slopes, intercepts, factor / np.linalg.norm(factor, axis=1, keepdims=True)

    def loss(scaled: Floats) -> tuple[float, Floats]:
        slopes, intercepts, factor = unpack(scaled)
        value, by_loadings, by_intercepts = likelihood(slopes @ factor, intercepts)
        slope_z = (slopes[needs] - SLOPE_MEAN) / priors.slope_sd
        intercept_z = intercepts / priors.intercept_sd
        diagonal = np.diag(factor)
        value += 2 * priors.correlation_weight * np.log(diagonal).sum()
        value -= (slope_z @ slope_z + intercept_z @ intercept_z) / 2
        by_factor = slopes.T @ by_loadings + np.diag(2 * priors.correlation_weight / diagonal)
        by_factor -= factor * (by_factor * factor).sum(axis=1, keepdims=True)
        gradient = [
            (by_loadings @ factor.T)[needs] - slope_z / priors.slope_sd,
            by_intercepts - intercept_z / priors.intercept_sd,
            (by_factor * diagonal[:, None])[below],
        ]
        return -value, -np.concatenate(gradient) * units

    options = {"maxiter": _MOST_ITERATIONS, "maxcor": 30, "gtol": 2e-3, "ftol": 1e-11}
    found = minimize(
        loss, np.concatenate(initial) / units, jac=True, method="L-BFGS-B", options=options
    )
    slopes, intercepts, factor = unpack(found.x)
    correlation = (1 - _RIDGE) * factor @ factor.T + _RIDGE * np.eye(start.dimensions)
    return replace(start, slopes=slopes, intercepts=intercepts, correlation=correlation)
