"""A pool as its SimPy processes see it: how large it is, and how much of it is up."""

import math
from typing import Any

import numpy as np

from cat_sim.serving.kernel import state
from cat_sim.serving.kernel.driver import Kernel, Process
from cat_sim.serving.kernel.state import AREAS, Record
from cat_sim.serving.network import WorkerPool

_ROUNDING = 1e-9


class RunningPool:
    """`size` units serve, and `starting` more are paid for.

    A unit is a replica, or a worker where the scenario never gives the pool a second replica.
    """

    def __init__(self, kernel: Kernel, number: int, name: str, options: WorkerPool) -> None:
        self.env, self.name, self.options = kernel.env, name, options
        self._kernel, self._number, self._frozen = kernel, number, options.stall_spans
        self.meter: Record = kernel.state.meters[number]
        self.replicas, self.workers, self.starting = options.replicas, options.workers, 0
        self._serving: list[int] = []
        self._draining: list[int] = []
        self._left_up: dict[str, float] = {}
        self._adjust(crash=False)

    @property
    def size(self) -> int:
        return self.replicas if self.options.is_replicated else self.workers

    @property
    def unit(self) -> int:
        """The workers of one unit."""
        return self.workers if self.options.is_replicated else self.replicas

    @property
    def share_up(self) -> float:
        return math.prod(self._left_up.values())

    @property
    def is_taken_down(self) -> bool:
        """Whether a controller has begun an outage."""
        return self._left_up.get("controllers", 1) < 1

    @property
    def up(self) -> int:
        """The units that are not down."""
        return math.floor(self.size * self.share_up + _ROUNDING)

    def resize(self, size: int, starting: int) -> None:
        self.starting = starting
        self.reshape(
            *((size, self.workers) if self.options.is_replicated else (self.replicas, size))
        )

    def reshape(self, replicas: int, workers: int) -> None:
        """Replicas and workers that are let go first finish what they have taken on."""
        self.replicas, self.workers = replicas, workers
        self._adjust(crash=False)

    def leave_up(self, share: float, cause: str) -> None:
        """Each cause takes its share of what the others leave. The jobs of those who go crash."""
        self._left_up[cause] = share
        self._adjust(crash=True)

    def total(self, area: str) -> float:
        """One of the meter's areas, up to now."""
        return float(self.area(self.meter, area, self.env.now))

    def area(self, meter: Any, area: str, times: Any) -> Any:
        """From readings of the meter at some times. Cores compute nothing during a stall."""
        if area == "computed":
            times = times - sum(np.clip(times, start, end) - start for start, end in self._frozen)
        return meter[area] + meter[AREAS[area]] * times

    def _adjust(self, crash: bool) -> None:
        serving, share = self._serving, self.share_up
        more = max(self.replicas - len(serving), 0)
        serving += self._kernel.add_replicas(self._number, more).tolist()
        while len(serving) > self.replicas:
            self._draining.append(leaving := serving.pop())
            self.env.process(self._drain(leaving))
        if self.options.is_replicated or self.replicas > 1:
            up, workers = math.floor(self.replicas * share + _ROUNDING), self.workers
        else:
            up, workers = 1, self.up
        # Health checks steer round replicas that are down. With none up, jobs wait in the queues.
        targets, tables = serving[: up or self.replicas], self._kernel.state
        rows = np.array(serving + self._draining)
        tables.replicas["is_target"][rows] = np.arange(len(rows)) < len(targets)
        tables.targets[self._number, : len(targets)] = targets
        tables.pools["targets"][self._number] = len(targets)
        capacities = np.where(np.arange(len(rows)) < up, workers, 0)
        capacities[len(serving) :] = self.workers if share else 0
        cores = (self.options.cores or 0) * capacities / self.workers
        changed = capacities != tables.replicas["capacity"][rows]
        for row, capacity, own in zip(
            *(a[changed].tolist() for a in (rows, capacities, cores)), strict=True
        ):
            self._set_capacity(row, capacity, own, crash)
        self._bill()

    def _set_capacity(self, row: int, capacity: int, cores: float, crash: bool) -> None:
        kernel = self._kernel
        replica, lost = kernel.state.replicas[row], np.zeros(0, int)
        if crash and replica.busy and capacity < replica.capacity:
            lost = self._latest_jobs(row, replica.busy * capacity // replica.capacity)
        trips = kernel.state.jobs["trip"][lost].tolist()
        for job in lost.tolist():
            kernel.do(state.INTERRUPT, job)
        replica.capacity, replica.cores = capacity, cores
        if replica.waiting or replica.sharing:
            kernel.do(state.ADJUST, row)
        for trip in trips:
            if trip == state.RETRAINING:
                kernel.do(state.RETRAIN, 0)
            elif trip >= 0:
                kernel.do(state.CRASH, trip)

    def _latest_jobs(self, row: int, spared: int) -> Any:
        """The jobs on a replica's workers and in their batches, but for those that began first."""
        jobs = self._kernel.state.jobs
        own = np.flatnonzero(np.isin(jobs["state"], (state.RUNNING, state.RIDING)))
        own = own[jobs["replica"][own] == row]
        orders = jobs["order"][own]
        return own[np.argsort(orders, kind="stable")][np.sort(orders) >= np.unique(orders)[spared]]

    def _drain(self, row: int) -> Process:
        since = self.env.now
        while (replica := self._kernel.state.replicas[row]).busy or replica.waiting:
            # Looking now and then keeps a check out of the kernel.
            yield self.env.timeout(max(1.0, (self.env.now - since) / 100))
        self._draining.remove(row)
        self._bill()

    def _bill(self) -> None:
        rows, meter = self._serving + self._draining, self.meter
        replicas, ready = self._kernel.state.replicas, len(rows) * self.workers
        levels = {
            "supplied": replicas["capacity"][rows].sum(),
            "ready": ready,
            "paid": ready + self.starting * self.unit,
            "cores_supplied": replicas["cores"][rows].sum(),
            "cores_ready": len(rows) * (self.options.cores or 0),
        }
        for area, level in levels.items():
            meter[area] -= (level - meter[AREAS[area]]) * self.env.now
            meter[AREAS[area]] = level
