"""The training loop of every torch model."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cat_sim.arrays import Floats, Ints
from cat_sim.errors import InputError
from cat_sim.models.neural.options import Schedule, choose_device

_progress = logging.getLogger("cat_sim.progress")

_MIN_GAIN = 1e-4


class Network(nn.Module, ABC):
    """A model in training, with its data. All its randomness comes from `generator`."""

    def __init__(self, generator: np.random.Generator, device: str) -> None:
        super().__init__()
        self.generator = generator
        self.device = torch.device(choose_device(device))

    @abstractmethod
    def loss(self, batch: Ints) -> Tensor:
        """The objective on a batch of training examples, which are students or answers."""

    @abstractmethod
    def validation_loss(self) -> float | None:
        """The log-loss on the data that was set aside, or None if there is none."""

    def constrain(self) -> None:
        """Put the parameters back inside their bounds after a step."""

    def tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def index(self, numbers: Ints) -> Tensor:
        return torch.tensor(numbers, dtype=torch.int64, device=self.device)

    def constant(self, value: float, *shape: int) -> nn.Parameter:
        return nn.Parameter(self.tensor(np.full(shape, value)))

    def normal(self, deviation: float, *shape: int) -> nn.Parameter:
        return nn.Parameter(self.tensor(self.generator.normal(0, deviation, shape)))

    def xavier(self, *shape: int) -> nn.Parameter:
        return self.normal(math.sqrt(2 / sum(shape[-2:])), *shape)


def array(values: Tensor) -> Floats:
    return values.detach().cpu().numpy().copy()


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads split a sum between them, so their number would change the last digits."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def train(network: Network, examples: Ints, schedule: Schedule, name: str) -> None:
    """Run Adam over batches of `examples`, and leave the network at its best epoch."""
    if not len(examples):
        network.eval()
        return
    parameters = list(network.parameters())
    optimizer = torch.optim.Adam(parameters, schedule.learning_rate, fused=True)
    steps = min(schedule.steps, len(examples))
    best = average = _copy(parameters)
    best_loss, best_epoch, taken = math.inf, 0, 0
    for epoch in range(1, schedule.epochs + 1):
        _progress.info("%s: epoch %d", name, epoch)
        network.train()
        for batch in np.array_split(network.generator.permutation(examples), steps):
            optimizer.zero_grad()
            network.loss(batch).backward()
            optimizer.step()
            taken += 1
            with torch.no_grad():
                network.constrain()
                average = average.lerp(_copy(parameters), 1 / min(taken, schedule.averaged_steps))
        if not average.isfinite().all():
            raise InputError(f"{name}: training diverged in epoch {epoch}. Lower `learning_rate`.")
        network.eval()
        latest = _copy(parameters)
        _paste(average, parameters)
        with torch.no_grad():
            loss = network.validation_loss()
        _paste(latest, parameters)
        if loss is None:
            best = average
        elif loss < best_loss - _MIN_GAIN:
            best, best_loss, best_epoch = average, loss, epoch
        elif epoch - best_epoch >= schedule.patience:
            break
    _paste(best, parameters)


def _copy(parameters: list[nn.Parameter]) -> Tensor:
    return torch.cat([parameter.detach().flatten() for parameter in parameters])


def _paste(values: Tensor, parameters: list[nn.Parameter]) -> None:
    parts = values.split([parameter.numel() for parameter in parameters])
    for parameter, part in zip(parameters, parts, strict=True):
        parameter.detach().copy_(part.view_as(parameter))
