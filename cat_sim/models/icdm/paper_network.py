"""Training of the paper's ICDM: construction, aggregation, generation and transformation."""

import numpy as np
import torch
from scipy.sparse import block_array, block_diag, csr_array
from scipy.special import logit, xlog1py, xlogy
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, linear

from cat_sim.arrays import Mask
from cat_sim.data.answers import Answers
from cat_sim.data.dataset import Dataset
from cat_sim.data.splits import Split
from cat_sim.draws import Draws
from cat_sim.models.icdm.options import ICDMOptions
from cat_sim.models.icdm.paper import LEAK, Aggregator, GraphEncoder
from cat_sim.models.matrices import concepts_seen, outcome_matrix, row_means
from cat_sim.models.neural.fitted import EmbeddingModel
from cat_sim.models.neural.graphs import Edges, Relation
from cat_sim.models.neural.networks import NeuralNetwork, TrainingSetup, normalized_graph
from cat_sim.models.neural.options import Schedule, validation_students
from cat_sim.models.neural.training import TorchModel, one_thread, to_numpy

_LARGE_LOG = 30_000
"""Above this many training answers, the schedule changes and students get no vectors."""
_WIDTH = 64
_HIDDEN = (64, 32)
_HIDDEN_SHARE = 0.2
"""The share of a validation student's answers that are predicted."""
_KINDS = ("student", "right", "wrong", "concept")
"""The kinds of node. An item has one node for right answers to it, and one for wrong ones."""


def fit_paper(data: Dataset, options: ICDMOptions, draws: Draws) -> EmbeddingModel:
    """Fit a model for newcomers, whose epoch is chosen on students outside the graph."""
    aside = validation_students(data.answers, options.validation, draws)
    old = data.take(np.flatnonzero(~aside))
    large = len(old.answers.item) > _LARGE_LOG
    newcomers = data.answers.take(np.flatnonzero(aside))
    shown, hidden = _validation_tests(newcomers, 5 if large else 1, draws)
    with one_thread():
        network = PaperNetwork(TrainingSetup(old, hidden, options.device, draws), options, shown)
        _learn(network, not large if options.student_vectors is None else options.student_vectors)
        return network.for_newcomers()


def fit_paper_known(data: Dataset, options: ICDMOptions, draws: Draws) -> EmbeddingModel:
    """Fit a model for the students of `data` alone, whose epoch is chosen on their own answers."""
    with one_thread():
        network = PaperNetwork(TrainingSetup.hiding_answers(data, options, draws), options)
        _learn(network, options.student_vectors is not False)
        return network.for_known_students("icdm")


def _validation_tests(answers: Answers, repeats: int, draws: Draws) -> tuple[Answers, Answers]:
    """Split the validation students' answers into shown and hidden ones, anew in each repeat."""
    copies = Answers.stack([answers] * repeats)
    everyone = np.ones(len(copies), bool)
    hidden = Split.draw(copies, everyone, _HIDDEN_SHARE, draws.aside("validation")).held_out
    return copies.where(~hidden), copies.where(hidden)


def default_schedule(answers: int) -> Schedule:
    """Take few and long steps on a large graph, since every step crosses the whole of it."""
    if answers <= _LARGE_LOG:
        return Schedule(epochs=8, patience=2, learning_rate=2e-3, steps=100)
    steps = min(max(answers // 3000, 32), 64)
    return Schedule(epochs=60, patience=3, learning_rate=0.01, steps=steps, averaged_steps=16)


def _learn(network: "PaperNetwork", student_vectors: bool) -> None:
    if not student_vectors:
        network.rows["student"].requires_grad_(False).zero_()
    right, answers = network.answers.correct.sum(), len(network.answers.item)
    if answers > _LARGE_LOG:
        network.start_at(logit((right + 1) / (answers + 2)))
    network.learn(network.options.schedule(default_schedule(answers), answers), "icdm")


class PaperNetwork(NeuralNetwork):
    """The paper's ICDM in training.

    Its five relations are blocks of one matrix, so a hop in all of them is one product. If the
    hidden answers belong to students outside the graph, `newcomers` has their shown ones.
    """

    def __init__(
        self, setup: TrainingSetup, options: ICDMOptions, newcomers: Answers | None = None
    ) -> None:
        super().__init__(setup)
        self.options, self.newcomers = options, newcomers
        self.interaction = options.interaction or "glif"
        self.neighbours, self.item_roots = normalized_graph(setup.data, self.device)
        items, concepts = self.needs.shape
        graph = self._construct()
        width = (options.dimensions or _WIDTH) if options.transformation else concepts
        sizes = zip(_KINDS, (len(self.answers), items, items, concepts), strict=True)
        self.rows = nn.ParameterDict({kind: self.xavier(size, width) for kind, size in sizes})
        self.fusion_weights = self.xavier(len(_KINDS), width, width)
        self.fusion_bias = self.constant(0, len(_KINDS), width)
        self.attention = self.xavier(len(_KINDS), 1, width)
        # One map each for students, items and concepts. KaNCD's give a number for each concept.
        outputs = 1 if self.interaction == "kancd" else concepts
        self.map_weights = self.xavier(3, outputs, width)
        self.map_bias = self.constant(0, 3, outputs)
        layers = () if self.interaction == "mirt" else options.hidden or _HIDDEN
        self.add_head(layers, options.dropout)
        self.hop = make_hops(options.aggregator, graph, self, options.depth, width)
        self.edges = graph.nnz

    def factors(self) -> tuple[Tensor, Tensor, Tensor | None]:
        students, items, concepts = self._generate()
        kappa = None
        if self.interaction == "glif":
            kappa = self._transform(2, concepts, concepts)
            students, items = (
                (students + self.neighbours.to_left(items)) / 2,
                (items + self.neighbours.to_right(students)) / 2,
            )
        return self._transform(0, students, concepts), self._transform(1, items, concepts), kappa

    def penalty(self) -> Tensor | float:
        squares = sum(rows.square().sum() for rows in self.rows.values())
        return self.options.penalty * squares / (len(self.answers) + len(self.needs))

    def validation_loss(self) -> float | None:
        if self.newcomers is None or not len(self.hidden.item):
            return super().validation_loss()
        chance = self.for_newcomers().predict(self.newcomers, self.hidden)
        right = self.hidden.correct
        return -float(np.mean(xlogy(right, chance) + xlog1py(1 - right, -chance)))

    def for_newcomers(self) -> EmbeddingModel:
        """Freeze the network as a model that needs only a student's answers."""
        _, items, concepts = self._generate()
        hops, aggregator = self._hops(), self.hop.freeze()
        # What reaches a newcomer on hop k is what the neighbours held after hop k - 1.
        sent = torch.stack(hops)[:-1]
        if aggregator is None:
            sent = sum((hop / (k + 2) for k, hop in enumerate(sent)), torch.zeros_like(hops[0]))
        parts = zip(self.parts, sent.split(self.part_sizes, dim=-2), strict=True)
        to_students = {kind: to_numpy(rows) for (kind, to), rows in parts if to == "student"}
        fusion = self.fusion_weights, self.fusion_bias, self.attention
        fusion_weights, fusion_bias, attention = (to_numpy(by_kind[0]) for by_kind in fusion)
        weights = self._map(0, concepts)
        encoder = GraphEncoder(
            self.needs,
            to_students["right"],
            to_students["wrong"],
            to_students.get("concept"),
            (fusion_weights, fusion_bias, attention),
            to_numpy(items) / self.item_roots[:, None] if self.interaction == "glif" else None,
            None if weights is None else (to_numpy(weights), to_numpy(self.map_bias[0])),
            aggregator,
        )
        return EmbeddingModel("icdm", encoder, self.freeze()[1])

    def _construct(self) -> csr_array:
        """Build the (receivers, senders) matrix of all five relations."""
        given, related = outcome_matrix(self.answers, len(self.needs)), csr_array(self.needs)
        relations = {
            ("student", "right"): given[:, 1::2],
            ("student", "wrong"): given[:, ::2],
            ("right", "concept"): related,
            ("wrong", "concept"): related,
        }
        if self.options.student_concepts:
            relations["student", "concept"] = concepts_seen(self.answers, self.needs)
        self.parts = [part for ends in relations for part in (ends, ends[::-1])]
        """For each block of rows: its kind of node, and the kind that it hears from."""
        self.part_sizes = [size for edges in relations.values() for size in edges.shape]
        both_ways = [block_array([[None, edges], [edges.T, None]]) for edges in relations.values()]
        return csr_array(block_diag(both_ways))

    def _hops(self) -> list[Tensor]:
        """Compute the rows of all blocks before the first hop, and after each."""
        hops = [torch.cat([self.rows[kind] for kind, _ in self.parts])]
        for hop, rate in enumerate(self.options.edge_dropout_rates):
            kept = None
            if self.training and self.options.edge_dropout:
                kept = self.generator.random(self.edges, np.float32) >= rate
            hops.append(self.hop(hop, hops[-1], kept))
        return hops

    def _generate(self) -> tuple[Tensor, Tensor, Tensor]:
        """Fuse each node's views into the vectors of the students, the items and the concepts."""
        total, *hops = self._hops()
        for k, hop in enumerate(hops, start=1):
            total = total.add(hop, alpha=1 / (k + 1))
        parts = list(zip(self.parts, total.split(self.part_sizes), strict=True))
        fused = []
        for number, kind in enumerate(_KINDS):
            views = torch.stack([view for (owner, _), view in parts if owner == kind])
            squashed = linear(views, self.fusion_weights[number], self.fusion_bias[number]).tanh()
            fused.append((linear(squashed, self.attention[number]).softmax(0) * views).sum(0))
        students, right, wrong, concepts = fused
        return students, right * wrong, concepts

    def _map(self, number: int, concepts: Tensor) -> Tensor | None:
        """Return the weights that map students (0), items (1) or concepts (2) to the concepts."""
        if self.interaction == "kancd":
            return concepts * self.map_weights[number]
        return self.map_weights[number] if self.options.transformation else None

    def _transform(self, number: int, vectors: Tensor, concepts: Tensor) -> Tensor:
        weights = self._map(number, concepts)
        return vectors if weights is None else linear(vectors, weights) + self.map_bias[number]


class MeanHops(nn.Module):
    """On each hop, a node takes the mean of its neighbours."""

    def __init__(self, graph: csr_array, device: torch.device) -> None:
        super().__init__()
        means = row_means(graph)
        self.relation, self.receivers = Relation(means, device), means.tocoo().row

    def forward(self, hop: int, rows: Tensor, kept: Mask | None) -> Tensor:
        """Compute what each node hears along the `kept` edges, or along all."""
        if kept is None:
            return self.relation.to_left(rows)
        heard = np.bincount(self.receivers, kept).clip(1)
        return self.relation.reweighted(kept / heard[self.receivers]).to_left(rows)

    def freeze(self) -> None:
        """Return no aggregator, since a newcomer's means fold into tables."""


class PoolHops(nn.Module):
    """On each hop, a node takes the elementwise maximum of its neighbours."""

    def __init__(self, graph: csr_array, device: torch.device) -> None:
        super().__init__()
        self.edges = Edges.of(graph, device)

    def forward(self, hop: int, rows: Tensor, kept: Mask | None) -> Tensor:
        return _kept_edges(self.edges, kept).maximum(rows)

    def freeze(self) -> Aggregator:
        return Aggregator("pool")


class AttentionHops(nn.Module):
    """GAT or GATv2 with one head. The relations share each hop's weights."""

    def __init__(
        self, graph: csr_array, owner: TorchModel, name: str, depth: int, width: int
    ) -> None:
        super().__init__()
        self.name, self.edges = name, Edges.of(graph, owner.device)
        self.weights = owner.xavier(depth, 2, width, width)
        self.attention = owner.xavier(depth, 2, width)

    def forward(self, hop: int, rows: Tensor, kept: Mask | None) -> Tensor:
        edges, weights, attention = (
            _kept_edges(self.edges, kept),
            self.weights[hop],
            self.attention[hop],
        )
        messages = linear(rows, weights[0])
        if self.name == "gat":
            keys, queries = messages @ attention[0], messages @ attention[1]
        else:
            keys, queries = messages, linear(rows, weights[1])
        pairs = keys.index_select(0, edges.senders) + queries.index_select(0, edges.receivers)
        scores = leaky_relu(pairs, LEAK)
        return edges.attend(messages, scores if self.name == "gat" else scores @ attention[0])

    def freeze(self) -> Aggregator:
        return Aggregator(self.name, to_numpy(self.weights), to_numpy(self.attention))


def make_hops(
    aggregator: str, graph: csr_array, owner: TorchModel, depth: int, width: int
) -> MeanHops | PoolHops | AttentionHops:
    """Make an aggregator for a (receivers, senders) graph. `owner` draws its starting weights."""
    if aggregator == "mean":
        return MeanHops(graph, owner.device)
    if aggregator == "pool":
        return PoolHops(graph, owner.device)
    return AttentionHops(graph, owner, aggregator, depth, width)


def _kept_edges(edges: Edges, kept: Mask | None) -> Edges:
    return edges if kept is None else edges.where(torch.from_numpy(kept).to(edges.senders.device))
