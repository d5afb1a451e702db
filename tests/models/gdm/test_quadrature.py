import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import logsumexp, ndtri, softmax
from scipy.stats import qmc

from cat_sim.models.gdm import FittedGDM
from cat_sim.models.gdm.calibration.priors import MAX_FREE_CONCEPTS
from cat_sim.models.gdm.quadrature import (
    SharedNodes,
    even_nodes,
    gauss_hermite_nodes,
    integrate_adaptively,
)
from tests.models.gdm.made_up import answers_to, probabilities, true_bank


@pytest.mark.parametrize("dimensions", [4, MAX_FREE_CONCEPTS])
def test_the_sobol_points_are_scipys(dimensions):
    theirs = ndtri(qmc.Sobol(dimensions, rng=0).random(1024))
    assert np.array_equal(even_nodes(dimensions).points, np.vstack([theirs, -theirs]))


def test_shared_nodes_give_the_plain_sums_over_several_blocks():
    rng = np.random.default_rng(0)
    got = rng.random((300, 40)) < np.linspace(0, 0.5, 300)[:, None]
    table, log_weights = -30 * rng.random((40, 2048)), -rng.random(2048)
    outcomes, students = np.zeros_like(table), np.zeros(2048)
    total = SharedNodes(csr_array(got), 2048).integrate(table, log_weights, outcomes, students)
    joint = got @ table + log_weights
    assert total == pytest.approx(logsumexp(joint, axis=1).sum(), rel=1e-12)
    np.testing.assert_allclose(outcomes, got.T @ softmax(joint, axis=1), atol=1e-10)
    np.testing.assert_allclose(students, softmax(joint, axis=1).sum(axis=0), atol=1e-10)


@pytest.mark.parametrize("item_model", ["2pl", "graded"])
def test_adaptive_nodes_give_the_moments_and_the_likelihood_of_a_fine_grid(item_model):
    bank = true_bank(item_model, 20, 2)
    answers = answers_to(bank, 5).answers
    prior = np.zeros((5, 2)), np.linalg.inv(bank.covariance)
    modes, nodes = FittedGDM(bank).belief(answers), gauss_hermite_nodes(15, 2)
    found = integrate_adaptively(bank, answers, *prior, modes, nodes, widening=1)

    standard, log_weights = even_nodes(2)
    abilities = standard @ np.linalg.cholesky(bank.covariance).T
    of_answers = probabilities(bank, abilities)[:, np.arange(20), answers.table()[1]]
    joint = np.log(of_answers).sum(axis=2).T + log_weights
    assert found.log_likelihoods == pytest.approx(logsumexp(joint, axis=1), abs=1e-4)
    for student, weights in enumerate(softmax(joint, axis=1)):
        covariance = np.cov(abilities.T, aweights=weights, ddof=0)
        assert found.posterior.mean[student] == pytest.approx(weights @ abilities, abs=1e-4)
        assert found.posterior.covariance[student] == pytest.approx(covariance, abs=1e-4)
