"""Training of the paper's ICDM: construction, aggregation, generation and transformation."""

import numpy as np
import torch
from scipy.sparse import block_array, block_diag, csr_array
from scipy.special import logit, xlog1py, xlogy
from torch import Tensor, nn
from torch.nn.functional import linear

from cat_sim.data.answers import Answers
from cat_sim.data.dataset import Dataset
from cat_sim.data.splits import Split
from cat_sim.draws import Draws
from cat_sim.models.icdm.hops import hops_of
from cat_sim.models.icdm.options import ICDM, LARGE_LOG
from cat_sim.models.icdm.paper import GraphEncoder
from cat_sim.models.matrices import outcomes, touched
from cat_sim.models.neural.fitted import EmbeddingModel
from cat_sim.models.neural.graphs import Relation
from cat_sim.models.neural.networks import NeuralNetwork
from cat_sim.models.neural.options import Schedule, validation_answers, validation_students
from cat_sim.models.neural.training import array, one_thread

_WIDTH = 64
_HIDDEN = (64, 32)
_HIDDEN_SHARE = 0.2
"""Of a validation student's answers."""
_KINDS = ("student", "right", "wrong", "concept")


def fit_paper(data: Dataset, options: ICDM, draws: Draws) -> EmbeddingModel:
    """For newcomers, so the epoch is chosen on students outside the graph."""
    aside = validation_students(data.answers, options.validation, draws)
    old = data.take(np.flatnonzero(~aside))
    large = len(old.answers.item) > LARGE_LOG
    shown, hidden = _tests(data.answers.take(np.flatnonzero(aside)), 5 if large else 1, draws)
    with one_thread():
        network = PaperNetwork(old, hidden, options, draws)
        network.newcomers = shown
        if options.student_vectors is False or (large and not options.student_vectors):
            network.rows["student"].requires_grad_(False).zero_()
        _learn(network)
        return network.inductive()


def fit_paper_known(data: Dataset, options: ICDM, draws: Draws) -> EmbeddingModel:
    hidden = validation_answers(data.answers, options.validation, draws)
    with one_thread():
        network = PaperNetwork(data.where(~hidden), data.answers.where(hidden), options, draws)
        if options.student_vectors is False:
            network.rows["student"].requires_grad_(False).zero_()
        _learn(network)
        return network.known("icdm")


def _tests(answers: Answers, repeats: int, draws: Draws) -> tuple[Answers, Answers]:
    """The shown and the hidden answers of validation students, split anew in each repeat."""
    copies = Answers.stack([answers] * repeats)
    everyone = np.ones(len(copies), bool)
    hidden = Split.draw(copies, everyone, _HIDDEN_SHARE, draws.aside("validation")).held_out
    return copies.where(~hidden), copies.where(hidden)


def default_schedule(answers: int) -> Schedule:
    """Every step crosses the whole graph, so a large one affords few, and they must be long."""
    if answers <= LARGE_LOG:
        return Schedule(epochs=8, patience=2, learning_rate=2e-3, steps=100)
    steps = min(max(answers // 3000, 32), 64)
    return Schedule(epochs=60, patience=3, learning_rate=0.01, steps=steps, averaged_steps=16)


def _learn(network: "PaperNetwork") -> None:
    right, answers = network.answers.correct.sum(), len(network.answers.item)
    if answers > LARGE_LOG:
        network.start_at(logit((right + 1) / (answers + 2)))
    network.learn(network.options.schedule(default_schedule(answers), answers), "icdm")


class PaperNetwork(NeuralNetwork):
    """The five relations are blocks of one matrix, so a hop in all of them is one product."""

    def __init__(self, data: Dataset, hidden: Answers, options: ICDM, draws: Draws) -> None:
        super().__init__(data, hidden, options, draws)
        self.options, self.interaction = options, options.interaction or "glif"
        self.newcomers: Answers | None = None
        """The shown answers of the validation students, if `hidden` belongs to newcomers."""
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
        self.hop = hops_of(options.aggregator, graph, self, options.depth, width)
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
        chance, right = self.inductive().predict(self.newcomers, self.hidden), self.hidden.correct
        return -float(np.mean(xlogy(right, chance) + xlog1py(1 - right, -chance)))

    def inductive(self) -> EmbeddingModel:
        _, items, concepts = self._generate()
        hops, aggregator = self._hops(), self.hop.frozen()
        # What reaches a newcomer on hop k is what the neighbours held after hop k - 1.
        sent = torch.stack(hops)[:-1]
        if aggregator is None:
            sent = sum((hop / (k + 2) for k, hop in enumerate(sent)), torch.zeros_like(hops[0]))
        parts = dict(zip(self.parts, sent.split(self.part_sizes, dim=-2), strict=True))
        to_students = {kind: array(rows) for (kind, to), rows in parts.items() if to == "student"}
        weights = self._map(0, concepts)
        encoder = GraphEncoder(
            self.needs,
            to_students["right"],
            to_students["wrong"],
            to_students.get("concept"),
            (array(self.fusion_weights[0]), array(self.fusion_bias[0]), array(self.attention[0])),
            array(items) / self.item_roots[:, None] if self.interaction == "glif" else None,
            None if weights is None else (array(weights), array(self.map_bias[0])),
            aggregator,
        )
        return EmbeddingModel("icdm", encoder, self.frozen()[1])

    def _construct(self) -> csr_array:
        """The (receivers, senders) matrix of all five relations."""
        given, related = outcomes(self.answers, len(self.needs)), csr_array(self.needs)
        relations = {
            ("student", "right"): given[:, 1::2],
            ("student", "wrong"): given[:, ::2],
            ("right", "concept"): related,
            ("wrong", "concept"): related,
        }
        if self.options.student_concepts:
            relations["student", "concept"] = touched(self.answers, self.needs)
        self.parts = [part for ends in relations for part in (ends, ends[::-1])]
        """For each block of rows: its kind of node, and the kind that it hears from."""
        self.part_sizes = [size for edges in relations.values() for size in edges.shape]
        both_ways = [block_array([[None, edges], [edges.T, None]]) for edges in relations.values()]

        self.item_roots = np.sqrt(np.bincount(self.answers.item, minlength=len(self.needs)).clip(1))
        roots = (
            np.sqrt(self.answers.counts[self.answers.student]) * self.item_roots[self.answers.item]
        )
        self.neighbours = Relation(self.answers.matrix(1 / roots, len(self.needs)), self.device)
        return csr_array(block_diag(both_ways))

    def _hops(self) -> list[Tensor]:
        hops = [torch.cat([self.rows[kind] for kind, _ in self.parts])]
        for hop, rate in enumerate(self.options.edge_dropout_rates):
            kept = None
            if self.training and self.options.edge_dropout:
                kept = self.generator.random(self.edges, np.float32) >= rate
            hops.append(self.hop(hop, hops[-1], kept))
        return hops

    def _generate(self) -> tuple[Tensor, Tensor, Tensor]:
        """The vectors of the students, the items and the concepts."""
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
        if self.interaction == "kancd":
            return concepts * self.map_weights[number]
        return self.map_weights[number] if self.options.transformation else None

    def _transform(self, number: int, vectors: Tensor, concepts: Tensor) -> Tensor:
        weights = self._map(number, concepts)
        return vectors if weights is None else linear(vectors, weights) + self.map_bias[number]
