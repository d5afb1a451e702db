"""What the networks with a row of parameters for each student share in training."""

import itertools
from abc import abstractmethod
from collections.abc import Sequence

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
from cat_sim.models.neural.options import Schedule, TrainingOptions
from cat_sim.models.neural.training import Network, array, train


class EmbeddingNetwork(Network):
    """Trains on batches of answers, and validates on `hidden` answers of the same students."""

    def __init__(
        self, data: Dataset, hidden: Answers, options: TrainingOptions, draws: Draws
    ) -> None:
        super().__init__(draws.generator("weights"), options.device)
        self.answers, self.hidden, self.needs = data.answers, hidden, data.qmatrix.needs
        self.q = self.tensor(self.needs)

    @abstractmethod
    def logits(self, student: Tensor, item: Tensor) -> Tensor: ...

    @abstractmethod
    def frozen(self) -> tuple[Floats, Head]:
        """The training students' vectors, and the head that reads them."""

    def penalty(self) -> Tensor | float:
        return 0.0

    def loss(self, batch: Ints) -> Tensor:
        return self._log_loss(self.answers, batch) + self.penalty()

    def validation_loss(self) -> float | None:
        return float(self._log_loss(self.hidden, slice(None))) if len(self.hidden.item) else None

    def learn(self, schedule: Schedule, name: str) -> None:
        train(self, np.arange(len(self.answers.item)), schedule, name)

    def known(self, name: str) -> EmbeddingModel:
        states, head = self.frozen()
        return EmbeddingModel(name, KnownStudents(states.astype(float)), head)

    def _log_loss(self, answers: Answers, at: Ints | slice) -> Tensor:
        logits = self.logits(self.index(answers.student[at]), self.index(answers.item[at]))
        return binary_cross_entropy_with_logits(logits, self.tensor(answers.correct[at]))


class NeuralNetwork(EmbeddingNetwork):
    """Ends in a `NeuralHead`, whose weights stay at or above 0."""

    def add_head(self, hidden: Sequence[int], dropout: float = 0.3) -> None:
        """Without `hidden` layers the interaction is the paper's MIRT."""
        items, concepts = self.needs.shape
        shapes = list(itertools.pairwise([concepts, *hidden, 1])) if hidden else []
        self.dropout, self.discrimination = dropout, self.constant(0, items)
        self.weights = nn.ParameterList(self.xavier(outputs, inputs) for inputs, outputs in shapes)
        self.biases = nn.ParameterList(self.constant(0, outputs) for _, outputs in shapes)

    def start_at(self, logit: float) -> None:
        """Spare the hidden layers the steps that learning the overall share right would take."""
        if self.biases:
            self.biases[-1].detach().fill_(logit)

    @abstractmethod
    def factors(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """Theta for each student, beta for each item and, under GLIF, kappa for each concept."""

    def logits(self, student: Tensor, item: Tensor) -> Tensor:
        theta, beta, kappa = self.factors()
        return neural_logits(
            theta.index_select(0, student),
            beta.index_select(0, item),
            1 if kappa is None else self._gates(kappa).index_select(0, item),
            self.discrimination.sigmoid().index_select(0, item),
            self.q[item],
            list(zip(self.weights, self.biases, strict=True)),
            Operations(torch.sigmoid, self._activate, linear),
        )

    def constrain(self) -> None:
        for weights in self.weights:
            weights.clamp_(min=0)

    def frozen(self) -> tuple[Floats, Head]:
        theta, beta, kappa = self.factors()
        return array(theta), NeuralHead(
            self.needs,
            array(beta),
            array(self.discrimination.sigmoid()),
            tuple(zip(map(array, self.weights), map(array, self.biases), strict=True)),
            None if kappa is None else array(kappa),
        )

    def _gates(self, kappa: Tensor) -> Tensor:
        return self.q @ kappa / self.q.sum(1, keepdim=True).clamp(min=1)

    def _activate(self, signal: Tensor) -> Tensor:
        if not self.training:
            return signal.tanh()
        kept = self.generator.integers(256, size=tuple(signal.shape), dtype=np.uint8)
        threshold = round(256 * self.dropout)
        return signal.tanh() * (self.tensor(kept >= threshold) * (256 / (256 - threshold)))
