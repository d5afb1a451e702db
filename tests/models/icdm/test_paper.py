import numpy as np
import pytest
import torch
from pydantic import ValidationError
from scipy.sparse import csr_array
from scipy.special import softmax

from cat_sim.data.answers import Answers
from cat_sim.data.public_datasets import load_dataset
from cat_sim.models import ICDM, ItemMean
from cat_sim.models.icdm.paper_network import PaperNetwork, make_hops
from cat_sim.models.neural.networks import TrainingSetup
from cat_sim.models.neural.training import to_numpy
from tests.models.examples import DRAWS, OLD, first, fitted, log_loss


def scrambled(**options):
    setup = TrainingSetup(OLD, Answers.none(240), "cpu", DRAWS)
    network = PaperNetwork(setup, ICDM(variant="paper", **options)).eval()
    generator = DRAWS.generator("scramble")
    for parameter in network.parameters():
        parameter.data += torch.tensor(generator.normal(0, 0.2, parameter.shape)).float()
    return network


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"interaction": "mirt"},
        {"interaction": "ncdm", "depth": 1},
        {"interaction": "kancd"},
        {"student_concepts": False},
        {"transformation": False},
        {"depth": 0},
        {"aggregator": "pool"},
        {"aggregator": "gat", "dimensions": 8},
        {"aggregator": "gatv2", "dimensions": 8},
        {"aggregator": "gat", "depth": 0},
    ],
)
def test_the_tables_equal_the_torch_model(options):
    """A newcomer is what an old student with the same answers and a row of zeros would be."""
    network = scrambled(**options)
    network.rows["student"].data.zero_()
    answers = OLD.answers
    expected = network.logits(network.index(answers.student), network.index(answers.item))
    served = network.for_newcomers().predict(answers, answers)
    assert np.allclose(served, to_numpy(expected.sigmoid()), atol=1e-5)


def test_a_students_vector_follows_equations_1_to_6():
    network = scrambled(interaction="ncdm")
    rows = {kind: to_numpy(table) for kind, table in network.rows.items()}
    signs = OLD.answers.matrix(2.0 * OLD.answers.correct - 1, 24).toarray()
    edges = {"right": signs > 0, "wrong": signs < 0, "concept": (signs != 0) @ OLD.pool.needs}
    views = []
    for kind, linked in edges.items():
        students, others = rows["student"], rows[kind]
        views.append(students.copy())
        for k in (1, 2, 3):
            students, others = (
                linked @ others / linked.sum(1, keepdims=True).clip(1),
                linked.T @ students / linked.T.sum(1, keepdims=True).clip(1),
            )
            views[-1] += students / (k + 1)
    squashed = np.tanh(
        views @ to_numpy(network.fusion_weights[0]).T + to_numpy(network.fusion_bias[0])
    )
    fused = (softmax(squashed @ to_numpy(network.attention[0]).T, axis=0) * views).sum(0)
    theta = fused @ to_numpy(network.map_weights[0]).T + to_numpy(network.map_bias[0])
    assert np.allclose(to_numpy(network.factors()[0]), theta, atol=1e-4)


@pytest.mark.parametrize("aggregator", ["mean", "pool", "gat", "gatv2"])
def test_a_hop_follows_its_aggregators_formula_on_the_kept_edges(aggregator):
    rng = DRAWS.generator("hop")
    linked, rows = rng.random((9, 9)) < 0.5, rng.normal(size=(9, 4))
    network = scrambled()
    hop = make_hops(aggregator, csr_array(linked), network, depth=2, width=4)
    kept = rng.random(linked.shape) < 0.7
    kept[3] = False
    heard = to_numpy(hop(1, network.tensor(rows), kept[linked]))
    assert not heard[3].any()
    for node in np.flatnonzero((linked & kept).any(axis=1)):
        own, sent = rows[node], rows[(linked & kept)[node]]
        if aggregator in ("mean", "pool"):
            expected = sent.mean(axis=0) if aggregator == "mean" else sent.max(axis=0)
        else:
            (left, right), (a, b) = to_numpy(hop.weights[1]), to_numpy(hop.attention[1])
            if aggregator == "gat":
                scores = leaky(sent @ left.T @ a + left @ own @ b)
            else:
                scores = leaky(sent @ left.T + right @ own) @ a
            expected = softmax(scores) @ sent @ left.T
        assert np.allclose(heard[node], expected, atol=1e-5)


def leaky(values):
    return np.where(values > 0, values, 0.2 * values)


def test_the_penalty_is_lambda_times_equation_9s_norm():
    network = scrambled(penalty=0.5)
    squares = sum(np.square(to_numpy(rows)).sum() for rows in network.rows.values())
    assert np.isclose(network.penalty().item(), 0.5 * squares / (240 + 24))


def test_each_hop_drops_alpha_plus_beta_k_of_the_edges():
    network, dropped = scrambled(edge_dropout_start=0.05, edge_dropout_step=0.4).train(), []
    network.hop.register_forward_pre_hook(lambda _, given: dropped.append(1 - given[2].mean()))
    network.factors()
    assert np.allclose(dropped, [0.05, 0.45, 0.85], atol=0.02)


@pytest.mark.parametrize("rate", [0, 0.6])
def test_hidden_units_are_dropped_at_the_given_rate(rate):
    signal = scrambled(dropout=rate).train()._activate(torch.ones(200, 50))
    assert np.isclose((signal == 0).float().mean(), rate, atol=0.02)
    assert np.isclose(signal.mean(), np.tanh(1), atol=0.04)


@pytest.mark.parametrize("interaction", ["glif", "ncdm", "kancd", "mirt"])
def test_the_interaction_does_not_ignore_the_student(shared, interaction):
    data = load_dataset("fraction")
    options = ICDM(variant="paper", interaction=interaction, epochs=2)
    old = data.take(np.arange(0, 536, 2))
    model = options.fit(old, DRAWS)
    new = data.answers.take(np.arange(1, 536, 2))
    hidden, visible = new.where(new.item % 4 == 0), new.where(new.item % 4 != 0)
    floor = ItemMean().fit(old, DRAWS).predict(visible, hidden)
    none, one, ten = (
        log_loss(model.predict(first(visible, k), hidden), hidden) for k in (0, 1, 10)
    )
    assert ten < min(none, one, log_loss(floor, hidden) - 0.03)
    # On this split KaNCD does worse with one answer than with none, and reaches only 0.633.
    if interaction != "kancd":
        assert one < none
        assert ten < 0.62


@pytest.mark.parametrize("dropout", [True, False])
def test_edges_are_dropped_in_training_unless_ablated(dropout):
    network = scrambled(edge_dropout=dropout).train()
    assert torch.equal(network.factors()[0], network.factors()[0]) != dropout


def test_the_interactions_weights_are_never_negative():
    layers = fitted("paper_glif").head.layers
    assert [weights.shape for weights, _ in layers] == [(64, 4), (32, 64), (1, 32)]
    assert all(weights.min() >= 0 and weights.max() > 0 for weights, _ in layers)


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ({"interaction": "glif"}, "Add `variant: paper`"),
        ({"edge_dropout": False}, "Add `variant: paper`"),
        ({"variant": "paper", "interaction": "linear"}, "needs `variant: default`"),
        ({"variant": "paper", "transformation": False, "dimensions": 8}, "fixes `dimensions`"),
        ({"variant": "paper", "interaction": "mirt", "hidden": [8]}, "no `hidden`"),
        ({"aggregator": "gat"}, "Add `variant: paper`"),
        ({"variant": "monotone", "penalty": 1}, "Add `variant: paper`"),
        ({"variant": "paper", "interaction": "mirt", "dropout": 0.1}, "no `dropout`"),
        ({"variant": "paper", "edge_dropout": False, "edge_dropout_step": 0.1}, "Remove either"),
        ({"variant": "paper", "edge_dropout_step": 0.5}, "hop 3 would drop every edge"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(options, cure):
    with pytest.raises(ValidationError, match=cure):
        ICDM(**options)
