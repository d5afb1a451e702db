"""How a torch model is trained: its schedule, its validation data and its device."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, field_validator

from cat_sim.arrays import Mask
from cat_sim.data.answers import Answers
from cat_sim.data.options import Options
from cat_sim.draws import Draws
from cat_sim.errors import note

Width = Annotated[int, Field(ge=1, le=1024)]
Layers = Annotated[
    tuple[Annotated[int, Field(ge=1, le=4096)], ...], Field(min_length=1, max_length=8)
]

_GPUS_USED: ContextVar[set[str]] = ContextVar("gpus")


@dataclass(frozen=True)
class Schedule:
    """The training options, with nothing left to a default."""

    epochs: int
    patience: int
    learning_rate: float
    steps: int
    """The number of steps in one epoch."""
    averaged_steps: int = 1
    """The weights that are validated and kept are a running mean over about this many steps."""


class TrainingOptions(Options):
    """The options of every model that is trained by gradient descent."""

    epochs: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """The most passes over the training data. Each model has its own default."""
    patience: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """Stop after this many epochs without a better validation loss, and keep the best epoch."""
    learning_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    """Adam's step size. Each model has its own default."""
    batch: Annotated[int, Field(ge=1, le=10**9)] | None = None
    """About how many answers make one step of training. Each model has its own default."""
    validation: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    """Share of the training data that chooses the epoch. With 0, every epoch is run."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train. `auto` takes a GPU if there is one; only `cpu` repeats bit for bit."""

    @field_validator("device")
    @classmethod
    def _gpu_exists(cls, device: str) -> str:
        if device == "cuda" and (problem := gpu_problem()):
            raise ValueError(f"{problem} Use `device: cpu` or `auto`.")
        return device

    def schedule(self, defaults: Schedule, answers: int) -> Schedule:
        """Return a model's `defaults`, overruled by the options that were given."""
        return Schedule(
            self.epochs or defaults.epochs,
            self.patience or defaults.patience,
            self.learning_rate or defaults.learning_rate,
            math.ceil(answers / self.batch) if self.batch else defaults.steps,
            defaults.averaged_steps,
        )


def validation_students(answers: Answers, share: float, draws: Draws) -> Mask:
    """Mark the students who are set aside to choose the epoch. Tiny data may spare nobody."""
    able = np.flatnonzero(answers.counts > 1)
    chosen = np.zeros(len(answers), bool)
    chosen[draws.generator("validation").permutation(able)[: int(share * len(able))]] = True
    return chosen


def note_rank_scale() -> None:
    """Warn that a model's mastery only orders students."""
    note(
        "The mastery of NCDM, KaNCD, RCD, KSCD, IMCGAE and ICDM's paper variant ranks students, "
        "but has no fixed scale. To apply a cut, use the default `icdm` or `gdm`."
    )


@contextmanager
def record_gpus() -> Iterator[set[str]]:
    """Gather the names of the GPUs that this thread trains on."""
    used: set[str] = set()
    token = _GPUS_USED.set(used)
    try:
        yield used
    finally:
        _GPUS_USED.reset(token)


def choose_device(wanted: str) -> str:
    """Return `cpu` or `cuda`. `auto` takes the GPU only if torch can compute on it."""
    import torch

    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return "cpu"
    if wanted == "auto" and (problem := gpu_problem()):
        note(f"Models are trained on the CPU, since {problem}")
        return "cpu"
    _GPUS_USED.get(set()).add(f"cuda ({torch.cuda.get_device_name()})")
    return "cuda"


def gpu_problem() -> str | None:
    """Try the GPU, as torch also lists one that is too old. Say why it cannot be used, if so."""
    import torch

    if not torch.cuda.is_available():
        return "torch finds no CUDA GPU here."
    try:
        square = torch.ones(2, 2, device="cuda")
        (square @ square).sum().item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        return f"this build of torch cannot compute on the GPU ({cause})."
    return None
