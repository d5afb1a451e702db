"""A user's own SimPy processes, and the platform as they see it."""

import copy
from collections.abc import Mapping, Sequence
from math import inf
from numbers import Integral
from typing import Any

from cat_sim.errors import InputError, suggestion
from cat_sim.serving.kernel.driver import Kernel, Process
from cat_sim.serving.network import MAX_REPLICAS, MAX_WORKERS
from cat_sim.serving.processes.pool import RunningPool
from cat_sim.serving.units import LONGEST

_KEY = "platform.controllers"


class ControlledPool:
    """One pool of the running platform. Its figures are those of this instant."""

    def __init__(self, pool: RunningPool) -> None:
        self._pool = pool

    @property
    def replicas(self) -> int:
        """How many replicas it has, those that are down included."""
        return self._pool.replicas

    @property
    def workers(self) -> int:
        """The workers of each replica."""
        return self._pool.workers

    @property
    def queue(self) -> int:
        """The attempts that wait at all its replicas."""
        return int(self._pool.meter.waiting)

    @property
    def busy(self) -> int:
        """The workers that serve a request, or are held in a call."""
        return int(self._pool.meter.busy)

    @property
    def load(self) -> float:
        """The attempts that it serves or queues, for each worker that is up."""
        attempts, up = self.busy + self.queue, float(self._pool.meter.workers_up)
        return attempts / up if up else inf if attempts else 0.0

    @property
    def busy_seconds(self) -> float:
        """The time that its workers have been busy so far, added up."""
        return self._pool.total("worked")

    @property
    def cpu_seconds(self) -> float:
        """The time that its `cores` have computed so far, added up."""
        return self._pool.total("computed")

    def resize(self, replicas: int | None = None, *, workers: int | None = None) -> None:
        """Set the number of replicas, or the workers of each, or both.

        New ones serve at once. Those that are let go first finish the requests that they have.
        """
        replicas = self.replicas if replicas is None else replicas
        workers = self.workers if workers is None else workers
        for name, value, most in (
            ("replicas", replicas, MAX_REPLICAS),
            ("workers", workers, MAX_WORKERS),
        ):
            if not isinstance(value, Integral) or not 1 <= int(value) <= most:
                raise InputError(
                    f"the pool {self._pool.name} cannot have {value!r} {name}. Give `resize` a "
                    f"whole number from 1 to {most:,}, or use `take_down`.",
                    key=_KEY,
                )
        self._pool.reshape(int(replicas), int(workers))

    def take_down(self, share: float = 1.0) -> None:
        """Start an outage of a share of the pool, which lasts until `bring_up`."""
        if not 0 <= share <= 1:
            raise InputError(f"`take_down` takes a share from 0 to 1, not {share!r}.", key=_KEY)
        self._pool.leave_up(1 - share, "controllers")

    def bring_up(self) -> None:
        """End the outage that `take_down` began."""
        self.take_down(0)


class _Pools(dict[str, ControlledPool]):
    def __missing__(self, name: str) -> ControlledPool:
        raise InputError(f"there is no pool '{name}'. {suggestion(name, self)}", key=_KEY)


class ControlledPlatform:
    """What a controller's `run(env, platform)` is given.

    Attributes:
        pools: Each `ControlledPool` by its name. The short form's is `main`.
    """

    def __init__(self, pools: Sequence[RunningPool]) -> None:
        self.pools: Mapping[str, ControlledPool] = _Pools(
            (pool.name, ControlledPool(pool)) for pool in pools
        )


def start(controllers: Sequence[Any], kernel: Kernel, pools: Sequence[RunningPool]) -> None:
    """Each run gets its own copies, so that none remembers an earlier replication."""
    env, platform = kernel.env, ControlledPlatform(pools)
    for controller in copy.deepcopy(controllers):
        env.process(controller.run(env, platform))
    if controllers:
        env.process(_refuse_endless_outage(kernel, pools))


def _refuse_endless_outage(kernel: Kernel, pools: Sequence[RunningPool]) -> Process:
    """Once nothing moves but the controllers, requests that wait at a dead pool wait for ever."""
    while True:
        served = kernel.counts[0]
        yield kernel.env.timeout(LONGEST / 52)
        for pool in pools if kernel.counts[0] == served else ():
            if pool.meter.waiting and not pool.meter.workers_up and pool.is_taken_down:
                raise InputError(
                    f"the pool {pool.name} has been down for a week while students wait, so the "
                    "run would never end. Call `bring_up`, or set a `timeout` or `until`.",
                    key=_KEY,
                )
