import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import log_expit

from cat_sim.data.answers import Answers
from cat_sim.models import DINA, MIRT, NCDM, KaNCD
from cat_sim.models.baselines import networks
from cat_sim.models.interactions import DINAHead
from cat_sim.models.loop import array
from tests.models.examples import DRAWS, NEW, OLD, every_item, first, fitted


@pytest.mark.parametrize("model", [DINA, MIRT, NCDM, KaNCD])
def test_the_tables_equal_the_torch_model(model):
    kind = getattr(networks, f"{model.__name__}Network")
    network = kind(OLD, Answers.none(240), model(device="cpu"), DRAWS).eval()
    generator, answers = DRAWS.generator("scramble"), OLD.answers
    for parameter in network.parameters():
        parameter.data += torch.tensor(generator.normal(0, 0.2, parameter.shape)).float()
    expected = network.logits(network.index(answers.student), network.index(answers.item))
    served = network.known("baseline").predict(answers, answers)
    assert np.allclose(served, array(expected.sigmoid()), atol=1e-5)


def test_dina_needs_every_concept_of_an_item():
    head = DINAHead(np.array([[1, 1, 0]], bool), guess=np.array([0.2]), slip=np.array([0.1]))
    holding = 50.0 * np.array([[1, 1, -1], [1, -1, 1], [-1, -1, -1]])
    assert np.allclose(head.chance(holding, every_item(3, items=1)), [0.9, 0.2, 0.2])


def test_mirt_gives_a_newcomer_their_most_probable_abilities():
    model, own = fitted("mirt"), first(NEW, 9).take(slice(1))
    slopes, intercepts = model.head.slopes[own.item], model.head.intercepts[own.item]

    def cost(theta):
        signed = (2 * own.correct - 1) * (slopes @ theta + intercepts)
        return theta @ theta / 2 - log_expit(signed).sum()

    assert np.allclose(model.encoder.states(own)[0], minimize(cost, np.zeros(3)).x, atol=1e-4)
