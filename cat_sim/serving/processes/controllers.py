"""A user's own SimPy processes, and the platform as they see it."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from math import inf
from numbers import Integral
from typing import Any

from cat_sim.errors import InputError, suggestion
from cat_sim.serving.kernel.driver import Kernel, Process
from cat_sim.serving.network import MAX_REPLICAS, MAX_WORKERS
from cat_sim.serving.processes.pool import RunningPool
from cat_sim.serving.units import LONGEST

_KEY = "platform.controllers"
_WEEK = LONGEST / 52


class ControlledPlatform:
    """The running platform, as a controller sees it.

    A controller is a class with a generator `run(env, platform)`, which is listed under
    `platform.controllers`. `env` is SimPy's `Environment`, whose time is in seconds. Each
    replication gets a fresh copy of the controller.

    Attributes:
        pools: Each `ControlledPool` by its name. The short form's pool is `main`.

    Example:
        >>> class SecondWorker:
        ...     def run(self, env, platform):
        ...         yield env.timeout(1)
        ...         if platform.pools["main"].queue > 0:
        ...             platform.pools["main"].resize(workers=2)
        >>> result = cat_sim.run({
        ...     "study": "platform",
        ...     "data": {"bank": {"items": 20}},
        ...     "strategies": {"one_item": {"first": {"use": "random", "k": 1}}},
        ...     "arrivals": {"use": "burst", "students": 2},
        ...     "platform": {
        ...         "workers": 1,
        ...         "service": {"first_stage": 10, "diagnosis": 0},
        ...         "controllers": [SecondWorker()],
        ...     },
        ...     "metrics": ["latency_mean.first_stage"],
        ... })
        >>> result.summary["mean"].item()
        10.5
    """

    def __init__(self, pools: Sequence[RunningPool]) -> None:
        self.pools: Mapping[str, ControlledPool] = _PoolsByName(
            (pool.name, ControlledPool(pool)) for pool in pools
        )


class ControlledPool:
    """One pool of the running platform. Its figures are those of this instant."""

    def __init__(self, pool: RunningPool) -> None:
        self._pool = pool

    @property
    def replicas(self) -> int:
        """The number of its replicas, with those that are down."""
        return self._pool.replicas

    @property
    def workers(self) -> int:
        """The number of workers of each replica."""
        return self._pool.workers

    @property
    def queue(self) -> int:
        """The number of attempts that wait, at all its replicas together."""
        return int(self._pool.meter.waiting)

    @property
    def busy(self) -> int:
        """The number of workers that serve a request, or are held in a call."""
        return int(self._pool.meter.busy)

    @property
    def load(self) -> float:
        """`busy` plus `queue`, for each worker that is up. It is infinite if none is."""
        attempts, workers_up = self.busy + self.queue, float(self._pool.meter.workers_up)
        if workers_up:
            return attempts / workers_up
        return inf if attempts else 0.0

    @property
    def busy_seconds(self) -> float:
        """The seconds for which its workers have been busy so far, added up."""
        return self._pool.total("worked")

    @property
    def cpu_seconds(self) -> float:
        """The seconds for which its `cores` have computed so far, added up."""
        return self._pool.total("computed")

    def resize(self, replicas: int | None = None, *, workers: int | None = None) -> None:
        """Change the size of the pool.

        New replicas and workers serve at once. Those that are let go first finish their requests.

        Args:
            replicas: The new number of replicas, from 1 to 10,000. None keeps it.
            workers: The new number of workers of each replica, from 1 to 1,000,000. None keeps it.

        Raises:
            InputError: If a number is not a whole one in its range.
        """
        replicas = self.replicas if replicas is None else replicas
        workers = self.workers if workers is None else workers
        self._pool.set_shape(
            self._checked_size("replicas", replicas, MAX_REPLICAS),
            self._checked_size("workers", workers, MAX_WORKERS),
        )

    def take_down(self, share: float = 1.0) -> None:
        """Start an outage, which lasts until `bring_up` or the next `take_down`.

        The attempts that are in service on what goes down crash, and the queues are kept.

        Args:
            share: The share of the replicas that goes down, from 0 to 1, rounded up. In a pool
                with only one replica, it is a share of the workers.

        Raises:
            InputError: If the share is outside its range.
        """
        if not 0 <= share <= 1:
            raise InputError(f"`take_down` takes a share from 0 to 1, not {share!r}.", key=_KEY)
        self._pool.set_share_up("controllers", 1 - share)

    def bring_up(self) -> None:
        """End the outage that `take_down` began."""
        self.take_down(0)

    def _checked_size(self, name: str, value: int, most: int) -> int:
        if not isinstance(value, Integral) or not 1 <= int(value) <= most:
            raise InputError(
                f"the pool {self._pool.name} cannot have {value!r} {name}. Give `resize` a "
                f"whole number from 1 to {most:,}, or use `take_down`.",
                key=_KEY,
            )
        return int(value)


def controller_processes(
    controllers: Sequence[Any], kernel: Kernel, pools: Sequence[RunningPool]
) -> Iterator[Process]:
    """Start a copy of each controller, so that none remembers an earlier replication."""
    platform = ControlledPlatform(pools)
    for controller in copy.deepcopy(controllers):
        yield controller.run(kernel.env, platform)
    if controllers:
        yield _refuse_endless_outage(kernel, pools)


class _PoolsByName(dict[str, ControlledPool]):
    def __missing__(self, name: str) -> ControlledPool:
        raise InputError(f"there is no pool '{name}'. {suggestion(name, self)}", key=_KEY)


def _refuse_endless_outage(kernel: Kernel, pools: Sequence[RunningPool]) -> Process:
    """Stop a run in which requests have waited for a week at a pool that a controller took down."""
    while True:
        requests = kernel.state.counts.requests
        yield kernel.env.timeout(_WEEK)
        if kernel.state.counts.requests > requests:
            continue
        for pool in pools:
            is_down = pool.shares_up["controllers"] < 1 and not pool.meter.workers_up
            if is_down and pool.meter.waiting:
                raise InputError(
                    f"the pool {pool.name} has been down for a week while students wait, so the "
                    "run would never end. Call `bring_up`, or set a `timeout` or `until`.",
                    key=_KEY,
                )
