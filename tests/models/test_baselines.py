import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import expit, log_expit, softmax
from scipy.stats import kstest

from cat_sim.data.answers import Answers
from cat_sim.draws import Draws
from cat_sim.models import DINA, IMCGAE, KSCD, MIRT, NCDM, RCD, KaNCD, RandomGuess
from cat_sim.models.baselines import networks
from cat_sim.models.neural.fitted import DINAHead
from cat_sim.models.neural.networks import TrainingSetup
from cat_sim.models.neural.training import to_numpy
from tests.models.examples import DRAWS, NEW, OLD, every_item, first, fitted


def scrambled(model, **options):
    kind = getattr(networks, f"{model.__name__}Network")
    architecture = model(**options).model_dump(include={"dimensions", "hidden", "interaction"})
    network = kind(TrainingSetup(OLD, Answers.none(240), "cpu", DRAWS), **architecture).eval()
    generator = DRAWS.generator("scramble")
    for parameter in network.parameters():
        parameter.data += torch.tensor(generator.normal(0, 0.2, parameter.shape)).float()
    return network


def probabilities(network):
    student, item = network.index(OLD.answers.student), network.index(OLD.answers.item)
    return to_numpy(network.logits(student, item).sigmoid())


@pytest.mark.parametrize("model", [DINA, MIRT, NCDM, KaNCD, RCD, KSCD, IMCGAE])
def test_the_tables_equal_the_torch_model(model):
    network = scrambled(model)
    served = network.for_known_students("baseline").predict(OLD.answers, OLD.answers)
    assert np.allclose(served, probabilities(network), atol=1e-5)


def test_kscd_follows_its_equations():
    network = scrambled(KSCD)
    concepts = to_numpy(network.concepts)
    mastery, difficulty = (
        expit(to_numpy(v) @ concepts.T) for v in (network.students, network.items)
    )
    layers = np.concatenate(
        [to_numpy(network.own_weights), to_numpy(network.concept_weights)], axis=2
    )
    for student, item, found in zip(
        OLD.answers.student[:40], OLD.answers.item, probabilities(network), strict=False
    ):
        gaps = [
            expit(layers[0] @ [*mastery[student], *concept])
            - expit(layers[1] @ [*difficulty[item], *concept])
            for concept in concepts[OLD.pool.needs[item]]
        ]
        logits = np.array(gaps) @ to_numpy(network.output_weights[0]) + network.bias.item()
        assert np.isclose(found, expit(logits).mean(), atol=1e-5)
    assert np.allclose(network.for_known_students("kscd").mastery(OLD.answers), mastery, atol=1e-6)


def test_rcd_fuses_its_maps_as_its_equations_say():
    network = scrambled(RCD)
    students, items, concepts = map(to_numpy, (network.students, network.items, network.concepts))
    answered, needs = OLD.answers.matrix(np.ones(240 * 16), 24).toarray() > 0, OLD.pool.needs
    for layer in range(2):
        heard = []
        relations = (answered, items), (answered.T, students), (needs, concepts), (needs.T, items)
        for number, (linked, senders) in enumerate(relations):
            messages = senders @ to_numpy(network.maps[layer, number]).T
            scores = messages @ to_numpy(network.attention[layer, number, 0])
            heard.append(softmax(np.where(linked, scores, -np.inf), axis=1) @ messages)
        weights, bias = (
            to_numpy(network.fusion_weights[layer]),
            to_numpy(network.fusion_bias[layer]),
        )
        shares = softmax(
            [np.hstack([items, heard[n + 1]]) @ weights[n].T + bias[n] for n in (0, 1)], axis=0
        )
        items = items + shares[0] * heard[1] + shares[1] * heard[2]
        students, concepts = students + heard[0], concepts + heard[3]
    for found, expected in zip(network.factors(), (students, items, concepts), strict=True):
        assert np.allclose(to_numpy(found), expected, atol=1e-4)


@pytest.mark.parametrize("interaction", ["glif", "ncdm", "mirt"])
def test_imcgaes_newcomer_is_an_old_student_with_the_mean_row(interaction):
    network = scrambled(IMCGAE, interaction=interaction, dimensions=8)
    network.students.data[0] = network.students.data[1:].mean(0)
    own = OLD.answers.take(slice(1))
    served = network.for_newcomers().predict(own, own)
    assert np.allclose(served, probabilities(network)[:16], atol=1e-5)


def test_random_guesses_are_uniform_and_know_nothing():
    guesses = fitted("random").predict(NEW, NEW)
    assert kstest(guesses, "uniform").pvalue > 0.001
    assert kstest(fitted("random").mastery(NEW).ravel(), "uniform").pvalue > 0.001
    assert abs(np.corrcoef(guesses, NEW.correct)[0, 1]) < 0.05
    assert not np.allclose(RandomGuess().fit(OLD, Draws(6)).predict(NEW, NEW), guesses)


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
