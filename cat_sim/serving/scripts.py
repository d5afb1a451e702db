"""A block of sessions laid out as requests, with all their times drawn at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints
from cat_sim.draws import Draws
from cat_sim.serving.distributions import Distribution, sample
from cat_sim.serving.history import DIAGNOSIS
from cat_sim.serving.think import Thinking

NO_REQUEST = -1
"""Marks an item that came with an earlier one, in a bundle."""


@dataclass(frozen=True, eq=False)
class Timing:
    """Where the times of a visit come from."""

    thinking: Thinking
    service: Mapping[int, Distribution]
    """For each kind of request that is made."""
    patience: Distribution | None
    draws: Draws


def _view(values: Floats | Ints) -> Sequence[Any]:
    """Reads as Python numbers, far faster than an array and far smaller than a list."""
    return np.ascontiguousarray(values).data


class Script:
    """The requests of consecutive arrivals, one student after another."""

    def __init__(self, arrivals: Ints, items: Ints, kinds: Ints, timing: Timing) -> None:
        """`items` has a padded row for each arrival, and `kinds` the request that each needs."""
        self._arrivals, self._timing = arrivals, timing
        self._first, self.stop = int(arrivals[0]), int(arrivals[-1]) + 1
        given = items != NO_ITEM
        requests = np.full((len(items), items.shape[1] + 1), NO_REQUEST, np.int8)
        requests[:, :-1][given] = kinds[given]
        requests[np.arange(len(items)), given.sum(axis=1)] = DIAGNOSIS
        self._row, step = np.nonzero(requests != NO_REQUEST)
        self._kind = requests[self._row, step]
        # A diagnosis has one key, whatever the length of the test.
        self._key = np.where(self._kind == DIAGNOSIS, 0, step + 1)
        self._item_think = timing.thinking.seconds(arrivals, np.maximum(items, 0), timing.draws)
        elapsed = np.pad(self._item_think.cumsum(axis=1), ((0, 0), (1, 0)))[self._row, step]
        self._services: dict[int, Sequence[float]] = {}
        self._jitters: dict[int, Sequence[float]] = {}
        self._starts = _view(np.searchsorted(self._row, np.arange(len(arrivals))))

        self.kind = _view(self._kind)
        self.step = _view(step.astype(np.int32))
        """How many items are answered before each request."""
        self.elapsed = elapsed
        """How long the student has thought before each request."""
        self.think = _view(np.diff(elapsed, append=0.0))
        """How long they think after it."""
        self.service = self.service_of(0)
        self.patience = None
        if timing.patience is not None:
            self.patience = _view(sample(timing.patience, self._uniforms("patience", 0)))

    def start_of(self, arrival: int) -> int:
        """An arrival's first request."""
        return self._starts[arrival - self._first]

    def service_of(self, attempt: int) -> Sequence[float]:
        """The service time of each request, after `attempt` attempts have failed."""
        if attempt not in self._services:
            times = self._uniforms("service", attempt)
            for kind, distribution in self._timing.service.items():
                chosen = self._kind == kind
                times[chosen] = sample(distribution, times[chosen])
            self._services[attempt] = _view(times)
        return self._services[attempt]

    def jitter(self, attempt: int) -> Sequence[float]:
        if attempt not in self._jitters:
            self._jitters[attempt] = _view(self._uniforms("jitter", attempt))
        return self._jitters[attempt]

    def done_in(self, arrival: int, start: int, stop: int, seconds: float) -> int:
        """How many of the items from step `start` up to `stop` are answered within `seconds`."""
        thinks = self._item_think[arrival - self._first, start:stop]
        return int((thinks.cumsum() <= seconds).sum())

    def _uniforms(self, purpose: str, attempt: int) -> Floats:
        students = self._timing.draws.of(purpose, self._arrivals).fork(attempt)
        return students.take(self._row).at(self._key)
