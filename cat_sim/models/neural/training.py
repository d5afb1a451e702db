"""The training loop of every torch model, and the base class of the networks that it trains."""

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
from torch.optim.adam import adam

from cat_sim.arrays import Floats, Ints
from cat_sim.errors import InputError
from cat_sim.models.neural.options import Schedule, choose_device

_progress = logging.getLogger("cat_sim.progress")

_MIN_GAIN = 1e-4
"""An epoch counts as better only if it lowers the validation loss by this much."""


class TorchModel(nn.Module, ABC):
    """A model in training, with its data. All its randomness comes from `generator`."""

    def __init__(self, generator: np.random.Generator, device: str) -> None:
        super().__init__()
        self.generator = generator
        self.device = torch.device(choose_device(device))

    @abstractmethod
    def loss(self, batch: Ints) -> Tensor:
        """Compute the objective on a batch of training examples, which are students or answers."""

    @abstractmethod
    def validation_loss(self) -> float | None:
        """Compute the log-loss on the data that was set aside, or None if there is none."""

    def weight_decay(self, parameter: str) -> float:
        """Return w, where training adds w / 2 times the named parameter's squares to the loss."""
        return 0.0

    def constrain(self) -> None:
        """Put the parameters back inside their bounds after a step."""

    def tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.from_numpy(values.astype(np.float32)).to(self.device)

    def index(self, numbers: Ints) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(numbers, np.int64)).to(self.device)

    def constant(self, value: float, *shape: int) -> nn.Parameter:
        return nn.Parameter(self.tensor(np.full(shape, value)))

    def normal(self, deviation: float, *shape: int) -> nn.Parameter:
        return nn.Parameter(self.tensor(self.generator.normal(0, deviation, shape)))

    def xavier(self, *shape: int) -> nn.Parameter:
        """Start a stack of weight matrices as Glorot and Bengio (2010) do."""
        return self.normal(math.sqrt(2 / sum(shape[-2:])), *shape)


def to_numpy(values: Tensor) -> Floats:
    return values.detach().cpu().numpy().copy()


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch to one thread. Threads split a sum, so their number would change its rounding."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def train(network: TorchModel, examples: Ints, schedule: Schedule, name: str) -> None:
    """Run Adam over batches of `examples`, and leave the network at its best epoch."""
    if not len(examples):
        network.eval()
        return
    optimizer = _FlatAdam(network, schedule.learning_rate)
    weights, steps = optimizer.weights, min(schedule.steps, len(examples))
    best = average = weights.clone()
    best_loss, best_epoch, taken = math.inf, 0, 0
    for epoch in range(1, schedule.epochs + 1):
        _progress.info("%s: epoch %d", name, epoch)
        network.train()
        for batch in np.array_split(network.generator.permutation(examples), steps):
            optimizer.step(network.loss(batch))
            taken += 1
            with torch.no_grad():
                network.constrain()
            average = average.lerp(weights, 1 / min(taken, schedule.averaged_steps))
        if not average.isfinite().all():
            raise InputError(f"{name}: training diverged in epoch {epoch}. Lower `learning_rate`.")
        network.eval()
        latest = weights.clone()
        weights.copy_(average)
        with torch.no_grad():
            loss = network.validation_loss()
        weights.copy_(latest)
        if loss is None:
            best = average
        elif loss < best_loss - _MIN_GAIN:
            best, best_loss, best_epoch = average, loss, epoch
        elif epoch - best_epoch >= schedule.patience:
            break
    weights.copy_(best)


class _FlatAdam:
    """Adam on one vector, `weights`, of which all the network's parameters become views.

    A step is then one operation. The class `torch.optim.Adam` would also import torch's compiler,
    which takes longer than a small fit.
    """

    def __init__(self, network: TorchModel, learning_rate: float) -> None:
        named = dict(network.named_parameters())
        self.weights = nn.utils.parameters_to_vector(named.values()).detach()
        self._gradient, self._decay, self._mean, self._square = (
            torch.zeros_like(self.weights) for _ in range(4)
        )
        self._steps, self._learning_rate = self.weights.new_zeros(()), learning_rate
        start = 0
        for name, parameter in named.items():
            part = slice(start, start + parameter.numel())
            parameter.data = self.weights[part].view_as(parameter)
            parameter.grad = self._gradient[part].view_as(parameter)
            self._decay[part] = network.weight_decay(name)
            start = part.stop

    def step(self, loss: Tensor) -> None:
        torch.mul(self.weights, self._decay, out=self._gradient)
        loss.backward()  # This adds to the gradient.
        adam(
            params=[self.weights],
            grads=[self._gradient],
            exp_avgs=[self._mean],
            exp_avg_sqs=[self._square],
            max_exp_avg_sqs=[],
            state_steps=[self._steps],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._learning_rate,
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )
