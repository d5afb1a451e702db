"""The networks of the baselines, and how they are trained."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.special import logit
from torch import Tensor, nn
from torch.nn.functional import linear

from cat_sim.arrays import Floats
from cat_sim.data.dataset import Dataset
from cat_sim.draws import Draws
from cat_sim.models.baselines.newcomers import ConvolvedStudent
from cat_sim.models.data_checks import require_right_or_wrong
from cat_sim.models.matrices import item_means, link_matrix
from cat_sim.models.neural.fitted import (
    ConceptHead,
    DINAHead,
    EmbeddingModel,
    Head,
    MIRTHead,
    dina_chance,
)
from cat_sim.models.neural.graphs import Edges
from cat_sim.models.neural.networks import (
    EmbeddingNetwork,
    NeuralNetwork,
    TrainingSetup,
    normalized_graph,
)
from cat_sim.models.neural.options import Schedule, TrainingOptions, note_rank_scale
from cat_sim.models.neural.training import one_thread, to_numpy

_ARCHITECTURE = {"dimensions", "hidden", "interaction"}
"""The options that a network's constructor takes, where its model has them."""
_MAX_GUESS_OR_SLIP = 0.5
"""DINA's bound on guessing and on slipping, so that holding a concept never harms."""
_RCD_LAYERS = 2
_IMCGAE_HIDDEN = (64, 32)
_IMCGAE_NODE_DROPOUT = (0.3, 0.2, 0.1)
"""The share of nodes that training drops in each of IMCGAE's layers."""


def fit_known(name: str, data: Dataset, options: TrainingOptions, draws: Draws) -> EmbeddingModel:
    """Train the baseline of this name, as a model of its own training students."""
    with one_thread():
        return _train(name, data, options, draws).for_known_students(name)


def fit_imcgae(data: Dataset, options: TrainingOptions, draws: Draws) -> EmbeddingModel:
    """Train IMCGAE, the one baseline that has an encoder of its own for newcomers."""
    with one_thread():
        return cast(IMCGAENetwork, _train("imcgae", data, options, draws)).for_newcomers()


def _train(name: str, data: Dataset, options: TrainingOptions, draws: Draws) -> EmbeddingNetwork:
    require_right_or_wrong(name, data.pool)
    recipe = NETWORKS[name]
    if recipe.ranks_only:
        note_rank_scale()
    architecture = {key: value for key, value in options if key in _ARCHITECTURE}
    network = recipe.network(TrainingSetup.hiding_answers(data, options, draws), **architecture)
    answers = len(network.answers.item)
    steps = max(32, answers // 2048)
    defaults = Schedule(100, recipe.patience, recipe.learning_rate, steps, averaged_steps=16)
    network.learn(options.schedule(defaults, answers), name)
    return network


class MIRTNetwork(EmbeddingNetwork):
    """Multidimensional IRT, fitted by variational inference.

    Each ability is a normal distribution, since point estimates would let the slopes grow without
    end.
    """

    def __init__(self, setup: TrainingSetup, dimensions: int) -> None:
        super().__init__(setup)
        items = len(self.needs)
        self.abilities = self.constant(0, len(self.answers), dimensions)
        self.log_errors = self.constant(-0.5, len(self.answers), dimensions)
        self.slopes = self.normal(0.05, items, dimensions)
        self.general = self.constant(1)
        self.intercepts = nn.Parameter(self.tensor(logit(item_means(self.answers, items))))

    def logits(self, student: Tensor, item: Tensor) -> Tensor:
        slopes = self._slopes().index_select(0, item)
        along = (self.abilities.index_select(0, student) * slopes).sum(1)
        if self.training:
            spread = (self.log_errors.index_select(0, student).exp() * slopes).norm(dim=1)
            along = along + spread * self.tensor(self.generator.normal(size=len(along)))
        return along + self.intercepts.index_select(0, item)

    def penalty(self) -> Tensor | float:
        """Add the abilities' divergence from a standard normal, and normal priors on the items."""
        beliefs = self.abilities.square() + (2 * self.log_errors).exp() - 2 * self.log_errors
        items = self.slopes.square().sum() + (self.intercepts / 3).square().sum()
        return (beliefs.sum() + items) / (2 * len(self.answers.item))

    def freeze(self) -> tuple[Floats, Head]:
        head = MIRTHead(self.needs, to_numpy(self._slopes()), to_numpy(self.intercepts))
        return to_numpy(self.abilities), head

    def _slopes(self) -> Tensor:
        """Shift the first ability's slopes by a learned mean, which makes it a general one."""
        return torch.column_stack([self.slopes[:, 0] + self.general, self.slopes[:, 1:]])


class DINANetwork(EmbeddingNetwork):
    """DINA, with a probability of holding each concept in the place of a profile."""

    def __init__(self, setup: TrainingSetup) -> None:
        super().__init__(setup)
        self.holding = self.constant(1, len(self.answers), self.needs.shape[1])
        self.guess_and_slip = self.constant(-0.5, 2, len(self.needs))

    def logits(self, student: Tensor, item: Tensor) -> Tensor:
        guess, slip = _MAX_GUESS_OR_SLIP * self.guess_and_slip.index_select(1, item).sigmoid()
        mastery = self.holding.index_select(0, student).sigmoid()
        return torch.logit(dina_chance(mastery, self.q[item], guess, slip), eps=1e-6)

    def freeze(self) -> tuple[Floats, Head]:
        guess, slip = to_numpy(_MAX_GUESS_OR_SLIP * self.guess_and_slip.sigmoid())
        return to_numpy(self.holding), DINAHead(self.needs, guess, slip)


class NCDMNetwork(NeuralNetwork):
    """NCDM, in which mastery and difficulty are free parameters."""

    def __init__(self, setup: TrainingSetup, hidden: Sequence[int]) -> None:
        super().__init__(setup)
        self.theta = self.xavier(len(self.answers), self.needs.shape[1])
        self.beta = self.xavier(*self.needs.shape)
        self.add_head(hidden)

    def factors(self) -> tuple[Tensor, Tensor, None]:
        return self.theta, self.beta, None


class KaNCDNetwork(NeuralNetwork):
    """KaNCD, in which mastery and difficulty are products with the concepts' vectors."""

    def __init__(self, setup: TrainingSetup, hidden: Sequence[int], dimensions: int) -> None:
        super().__init__(setup)
        self.students, self.items, self.concepts = (
            self.xavier(size, dimensions) for size in (len(self.answers), *self.needs.shape)
        )
        self.map_weights = self.xavier(2, 1, dimensions)
        self.map_bias = self.constant(0, 2)
        self.add_head(hidden)

    def factors(self) -> tuple[Tensor, Tensor, None]:
        theta = linear(self.students, self.concepts * self.map_weights[0]) + self.map_bias[0]
        beta = linear(self.items, self.concepts * self.map_weights[1]) + self.map_bias[1]
        return theta, beta, None


class ConceptNetwork(EmbeddingNetwork):
    """A network that ends in a `ConceptHead`, whose weights stay at or above 0."""

    def add_head(self, concept_width: int) -> None:
        concepts = self.needs.shape[1]
        # An item without a concept would have nothing to average, so it takes them all.
        self.linked = self.needs | ~self.needs.any(axis=1, keepdims=True)
        self.links = link_matrix(self.linked, np.arange(self.linked.sum()))
        self.own_weights = self.xavier(2, concepts, concepts)
        self.concept_weights = self.xavier(2, concepts, concept_width)
        self.output_weights, self.bias = self.xavier(1, concepts), self.constant(0)

    @abstractmethod
    def factors(self) -> tuple[Tensor, Tensor, Tensor]:
        """Compute the vectors of the students, the items and the concepts."""

    @abstractmethod
    def mastery_logits(self, students: Tensor) -> Tensor:
        """Compute the (students, concepts) logits of mastery."""

    def logits(self, student: Tensor, item: Tensor) -> Tensor:
        students, items, concepts = self.factors()
        pairs = self.links[item.cpu().numpy()].tocoo()
        answer, concept = self.index(pairs.row), self.index(pairs.col)
        ability = self._side(0, students, concepts, student[answer], concept)
        difficulty = self._side(1, items, concepts, item[answer], concept)
        probabilities = (ability - difficulty + self.bias).sigmoid()
        sums = probabilities.new_zeros(len(item)).index_add(0, answer, probabilities)
        return torch.logit(sums / self.tensor(np.bincount(pairs.row)), eps=1e-6)

    def constrain(self) -> None:
        for weights in (self.own_weights, self.concept_weights, self.output_weights):
            weights.clamp_(min=0)

    def freeze(self) -> tuple[Floats, Head]:
        students, items, concepts = self.factors()
        item, concept = map(self.index, np.nonzero(self.linked))
        head = ConceptHead(
            self.linked,
            to_numpy(linear(concepts, self.concept_weights[0])),
            to_numpy(self.output_weights[0]),
            to_numpy(self._side(1, items, concepts, item, concept) - self.bias),
        )
        inputs = linear(students, self.own_weights[0])
        return to_numpy(torch.column_stack([self.mastery_logits(students), inputs])), head

    def _side(
        self, side: int, rows: Tensor, concepts: Tensor, row: Tensor, concept: Tensor
    ) -> Tensor:
        """Compute the student's (0) or the item's (1) part of the logit, for each pair."""
        own = linear(rows, self.own_weights[side]).index_select(0, row)
        shared = linear(concepts, self.concept_weights[side]).index_select(0, concept)
        return (own + shared).sigmoid() @ self.output_weights[0]


class KSCDNetwork(ConceptNetwork):
    """KSCD (Ma and others, 2022)."""

    def __init__(self, setup: TrainingSetup, dimensions: int) -> None:
        super().__init__(setup)
        self.students, self.items, self.concepts = (
            self.xavier(size, dimensions) for size in (len(self.answers), *self.needs.shape)
        )
        self.add_head(dimensions)

    def factors(self) -> tuple[Tensor, Tensor, Tensor]:
        mastery, difficulty = (linear(rows, self.concepts) for rows in (self.students, self.items))
        return mastery.sigmoid(), difficulty.sigmoid(), self.concepts

    def mastery_logits(self, students: Tensor) -> Tensor:
        return linear(self.students, self.concepts)


class RCDNetwork(ConceptNetwork):
    """RCD (Gao and others, 2021) without the relations between concepts, as in the ICDM paper."""

    def __init__(self, setup: TrainingSetup) -> None:
        super().__init__(setup)
        items, concepts = self.needs.shape
        self.students, self.items, self.concepts = (
            self.xavier(size, concepts) for size in (len(self.answers), items, concepts)
        )
        answered = self.answers.matrix(np.ones(len(self.answers.item)), items)
        related = csr_array(self.needs)
        self.relations = [
            Edges.of(linked, self.device) for linked in (answered, answered.T, related, related.T)
        ]
        """Students hear items, items hear students, items hear concepts, concepts hear items."""
        self.maps = self.xavier(_RCD_LAYERS, len(self.relations), concepts, concepts)
        self.attention = self.xavier(_RCD_LAYERS, len(self.relations), 1, concepts)
        self.fusion_weights = self.xavier(_RCD_LAYERS, 2, 1, 2 * concepts)
        self.fusion_bias = self.constant(0, _RCD_LAYERS, 2, 1, 1)
        self.add_head(concepts)

    def factors(self) -> tuple[Tensor, Tensor, Tensor]:
        students: Tensor = self.students
        items: Tensor = self.items
        concepts: Tensor = self.concepts
        for layer in range(_RCD_LAYERS):
            to_students, *to_items, to_concepts = (
                self._messages(layer, relation, rows)
                for relation, rows in enumerate((items, students, concepts, items))
            )
            views = torch.stack(to_items)
            pairs = torch.cat([items.expand_as(views), views], dim=2)
            scores = pairs @ self.fusion_weights[layer].mT + self.fusion_bias[layer]
            items = items + (scores.softmax(0) * views).sum(0)
            students, concepts = students + to_students, concepts + to_concepts
        return students, items, concepts

    def mastery_logits(self, students: Tensor) -> Tensor:
        return students

    def _messages(self, layer: int, relation: int, senders: Tensor) -> Tensor:
        """Attend along one relation. The score is linear, so the receiver's part of it cancels."""
        edges, messages = self.relations[relation], linear(senders, self.maps[layer, relation])
        scores = messages @ self.attention[layer, relation, 0]
        return edges.attend(messages, scores.index_select(0, edges.senders))


class IMCGAENetwork(NeuralNetwork):
    """IMCGAE (Shen and others, 2021), as the ICDM paper adapts it to diagnosis.

    An edge says that a student answered an item, and not whether the answer was right.
    """

    def __init__(self, setup: TrainingSetup, interaction: str, dimensions: int) -> None:
        super().__init__(setup)
        students, (items, concepts), width = len(self.answers), self.needs.shape, dimensions
        self.glif = interaction == "glif"
        self.graph, self.item_roots = normalized_graph(setup.data, self.device)
        self.students, self.items = (self.normal(0.1, n, width) for n in (students, items))
        self.roles, self.identical = self.normal(0.1, 2, width), self.normal(0.1, width)
        self.kappa = self.xavier(concepts, concepts)
        self.map_weights = self.xavier(2, concepts, 3 * width)
        self.map_bias = self.constant(0, 2, concepts)
        self.add_head(() if interaction == "mirt" else _IMCGAE_HIDDEN)

    def factors(self) -> tuple[Tensor, Tensor, Tensor | None]:
        students, items = (layers.mean(0) for layers in self._layers())
        if self.glif:
            students, items = (
                (students + self.graph.to_left(items)) / 2,
                (items + self.graph.to_right(students)) / 2,
            )
        theta = linear(students, self.map_weights[0], self.map_bias[0])
        beta = linear(items, self.map_weights[1], self.map_bias[1])
        return theta, beta, self.kappa if self.glif else None

    def for_newcomers(self) -> EmbeddingModel:
        """Freeze the graph. A newcomer starts from the old students' mean row, and only hears."""
        students, items = self._layers()
        start = students[0].sum(0) / max(len(self.answers), 1) / len(students)
        sent = items[:-1].sum(0) / len(items)
        if self.glif:
            start, sent = start / 2, (sent + items.mean(0)) / 2
        encoder = ConvolvedStudent(
            to_numpy(linear(start, self.map_weights[0], self.map_bias[0])),
            to_numpy(linear(sent, self.map_weights[0])) / self.item_roots[:, None],
        )
        return EmbeddingModel("imcgae", encoder, self.freeze()[1])

    def _layers(self) -> tuple[Tensor, Tensor]:
        """Compute the students' and the items' vectors, before the first layer and after each."""
        students, items = (
            [torch.cat([own, role.expand_as(own), self.identical.expand_as(own)], dim=1)]
            for own, role in zip((self.students, self.items), self.roles, strict=True)
        )
        for rate in _IMCGAE_NODE_DROPOUT:
            to_students = self.graph.to_left(self._drop_nodes(items[-1], rate))
            items.append(self.graph.to_right(self._drop_nodes(students[-1], rate)))
            students.append(to_students)
        return torch.stack(students), torch.stack(items)

    def _drop_nodes(self, nodes: Tensor, rate: float) -> Tensor:
        if not self.training:
            return nodes
        return nodes * self.tensor((self.generator.random((len(nodes), 1)) >= rate) / (1 - rate))


class _Recipe(NamedTuple):
    """A baseline's network, and the defaults of its training."""

    network: Callable[..., EmbeddingNetwork]
    learning_rate: float
    patience: int = 3
    ranks_only: bool = True
    """Whether its mastery lacks a fixed scale."""


NETWORKS = {
    # MIRT's further abilities start near 0, and take some epochs to find a direction.
    "mirt": _Recipe(MIRTNetwork, 0.02, patience=10, ranks_only=False),
    "dina": _Recipe(DINANetwork, 0.05, ranks_only=False),
    "ncdm": _Recipe(NCDMNetwork, 0.01),
    "kancd": _Recipe(KaNCDNetwork, 0.002),
    "rcd": _Recipe(RCDNetwork, 0.01),
    "kscd": _Recipe(KSCDNetwork, 0.01),
    "imcgae": _Recipe(IMCGAENetwork, 0.005),
}
