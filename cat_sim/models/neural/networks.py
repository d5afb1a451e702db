"""The base classes of the networks that learn a vector for each training student."""

import itertools
from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, linear

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.data.dataset import Dataset
from cat_sim.draws import Draws
from cat_sim.models.neural.fitted import (
    EmbeddingModel,
    Head,
    KnownStudents,
    NeuralHead,
    Operations,
    neural_logits,
)
from cat_sim.models.neural.graphs import Relation
from cat_sim.models.neural.options import Schedule, TrainingOptions
from cat_sim.models.neural.training import TorchModel, to_numpy, train


class TrainingSetup(NamedTuple):
    """The answers that a network learns from, those that validate it, and where it runs."""

    data: Dataset
    hidden: Answers
    device: str
    draws: Draws

    @classmethod
    def hiding_answers(cls, data: Dataset, options: TrainingOptions, draws: Draws) -> Self:
        """Hide a share of the answers for validation, but leave each student at least one."""
        uniform = draws.of("validation", data.answers.student).at(data.answers.item)
        hidden = (uniform < options.validation) & (data.answers.ranks(-uniform) > 0)
        return cls(data.where(~hidden), data.answers.where(hidden), options.device, draws)


class EmbeddingNetwork(TorchModel):
    """A network with a vector for each training student, which trains on batches of answers."""

    def __init__(self, setup: TrainingSetup) -> None:
        super().__init__(setup.draws.generator("weights"), setup.device)
        self.answers, self.needs = setup.data.answers, setup.data.pool.needs
        self.hidden, self.q = setup.hidden, self.tensor(self.needs)

    @abstractmethod
    def logits(self, student: Tensor, item: Tensor) -> Tensor:
        """Predict the logit of a right answer for each pair of a student and an item."""

    @abstractmethod
    def freeze(self) -> tuple[Floats, Head]:
        """Return the training students' vectors, and the head that reads them."""

    def penalty(self) -> Tensor | float:
        return 0.0

    def loss(self, batch: Ints) -> Tensor:
        return self._log_loss(self.answers, batch) + self.penalty()

    def validation_loss(self) -> float | None:
        return float(self._log_loss(self.hidden, slice(None))) if len(self.hidden.item) else None

    def learn(self, schedule: Schedule, name: str) -> None:
        train(self, np.arange(len(self.answers.item)), schedule, name)

    def for_known_students(self, name: str) -> EmbeddingModel:
        """Freeze the network as a model of its own training students."""
        states, head = self.freeze()
        return EmbeddingModel(name, KnownStudents(states.astype(float)), head)

    def _log_loss(self, answers: Answers, at: Ints | slice) -> Tensor:
        logits = self.logits(self.index(answers.student[at]), self.index(answers.item[at]))
        return binary_cross_entropy_with_logits(logits, self.tensor(answers.correct[at]))


class NeuralNetwork(EmbeddingNetwork):
    """A network that ends in a `NeuralHead`, whose weights stay at or above 0."""

    def add_head(self, hidden: Sequence[int], dropout: float = 0.3) -> None:
        """Add the interaction's layers. Without `hidden` ones, it is the ICDM paper's MIRT."""
        items, concepts = self.needs.shape
        shapes = list(itertools.pairwise([concepts, *hidden, 1])) if hidden else []
        self.dropout, self.discrimination = dropout, self.constant(0, items)
        self.weights = nn.ParameterList(self.xavier(outputs, inputs) for inputs, outputs in shapes)
        self.biases = nn.ParameterList(self.constant(0, outputs) for _, outputs in shapes)

    def start_at(self, logit: float) -> None:
        """Start the output at the overall share right, which would take many steps to learn."""
        if self.biases:
            self.biases[-1].detach().fill_(logit)

    @abstractmethod
    def factors(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """Compute theta for each student, beta for each item and GLIF's kappa for each concept."""

    def logits(self, student: Tensor, item: Tensor) -> Tensor:
        theta, beta, kappa = self.factors()
        return neural_logits(
            theta.index_select(0, student),
            beta.index_select(0, item),
            1 if kappa is None else self._item_kappa(kappa).index_select(0, item),
            self.discrimination.sigmoid().index_select(0, item),
            self.q[item],
            list(zip(self.weights, self.biases, strict=True)),
            Operations(torch.sigmoid, self._activate, linear),
        )

    def constrain(self) -> None:
        for weights in self.weights:
            weights.clamp_(min=0)

    def freeze(self) -> tuple[Floats, Head]:
        theta, beta, kappa = self.factors()
        return to_numpy(theta), NeuralHead(
            self.needs,
            to_numpy(beta),
            to_numpy(self.discrimination.sigmoid()),
            tuple(zip(map(to_numpy, self.weights), map(to_numpy, self.biases), strict=True)),
            None if kappa is None else to_numpy(kappa),
        )

    def _item_kappa(self, kappa: Tensor) -> Tensor:
        """Average kappa over each item's concepts."""
        return self.q @ kappa / self.q.sum(1, keepdim=True).clamp(min=1)

    def _activate(self, signal: Tensor) -> Tensor:
        """Apply tanh, and in training dropout, for which random bytes are quickest to draw."""
        if not self.training:
            return signal.tanh()
        kept = self.generator.integers(256, size=tuple(signal.shape), dtype=np.uint8)
        threshold = round(256 * self.dropout)
        return signal.tanh() * (self.tensor(kept >= threshold) * (256 / (256 - threshold)))


def normalized_graph(data: Dataset, device: torch.device) -> tuple[Relation, Floats]:
    """Link students to the items that they answered, with weights as in a graph convolution.

    An edge weighs one over the roots of the degrees at its ends. The items' roots are returned too.
    """
    answers, items = data.answers, len(data.pool)
    item_roots = np.sqrt(np.bincount(answers.item, minlength=items).clip(1))
    roots = np.sqrt(answers.counts[answers.student]) * item_roots[answers.item]
    return Relation(answers.matrix(1 / roots, items), device), item_roots
