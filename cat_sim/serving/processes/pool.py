"""A pool of a running platform: how large it is, how much of it is up, and what it has done."""

import math
from typing import Any

import numpy as np

from cat_sim.arrays import Ints
from cat_sim.serving.kernel import actions, state
from cat_sim.serving.kernel.driver import Kernel, Process
from cat_sim.serving.kernel.state import INTEGRALS, Record
from cat_sim.serving.network import WorkerPool

_ROUNDING = 1e-9


class RunningPool:
    """Carries out what outages, autoscalers and controllers do to a pool.

    A pool is scaled in *units*. A unit is a replica, or a worker where the scenario never gives
    the pool a second replica. `size` units serve, and `starting` more are paid for already.
    """

    def __init__(self, kernel: Kernel, row: int, name: str, options: WorkerPool) -> None:
        self.env, self.name, self.options = kernel.env, name, options
        self.meter: Record = kernel.state.meters[row]
        self.replicas, self.workers, self.starting = options.replicas, options.workers, 0
        self.shares_up = {"outages": 1.0, "controllers": 1.0}
        """The share of the pool that each cause of trouble leaves up. They multiply."""
        self._kernel, self._row, self._stalls = kernel, row, options.stall_spans
        self._serving: list[int] = []
        self._draining: list[int] = []
        """The rows of replicas that were let go, and still have requests."""
        self._update_replicas(crash=False)

    @property
    def size(self) -> int:
        return self.replicas if self.options.is_replicated else self.workers

    @property
    def workers_a_unit(self) -> int:
        return self.workers if self.options.is_replicated else self.replicas

    @property
    def units_up(self) -> int:
        return self._up_among(self.size)

    def resize(self, size: int, starting: int) -> None:
        """Set the number of units that serve, and of those that are starting."""
        self.starting = starting
        if self.options.is_replicated:
            self.set_shape(size, self.workers)
        else:
            self.set_shape(self.replicas, size)

    def set_shape(self, replicas: int, workers: int) -> None:
        """Set the replicas and their workers. Those that are let go first finish their work."""
        self.replicas, self.workers = replicas, workers
        self._update_replicas(crash=False)

    def set_share_up(self, cause: str, share: float) -> None:
        """Take part of the pool down, or bring it back. The jobs of what goes down crash."""
        self.shares_up[cause] = share
        self._update_replicas(crash=True)

    def follow_outages(self) -> Process:
        """Carry out the scenario's outages. Each takes its share of what the others leave up."""
        outages = self.options.outages
        for moment in sorted({time for outage in outages for time in (outage.at, outage.end)}):
            yield self.env.timeout(max(0.0, moment - self.env.now))
            shares = (1 - outage.share for outage in outages if outage.at <= moment < outage.end)
            self.set_share_up("outages", math.prod(shares))

    def total(self, name: str) -> float:
        """Return one of the meter's `INTEGRALS`, from time 0 to now."""
        return float(self.integral(self.meter, name, self.env.now))

    def integral(self, meter: Any, name: str, times: Any) -> Any:
        """Return one of the `INTEGRALS` at some times, from what the meter held at each."""
        if name == "computed":  # Cores compute nothing during a stall.
            times = times - sum(np.clip(times, start, end) - start for start, end in self._stalls)
        return meter[name] + meter[INTEGRALS[name]] * times

    def _up_among(self, count: int) -> int:
        return math.floor(count * math.prod(self.shares_up.values()) + _ROUNDING)

    def _update_replicas(self, crash: bool) -> None:
        """Bring the kernel's tables in line with the pool's shape and the share that is up."""
        kernel, serving = self._kernel, self._serving
        serving += kernel.add_replicas(self._row, max(self.replicas - len(serving), 0)).tolist()
        while len(serving) > self.replicas:
            self._draining.append(serving.pop())
            self.env.process(self._drain(self._draining[-1]))
        if self.options.is_replicated or self.replicas > 1:
            replicas_up, workers_up = self._up_among(self.replicas), self.workers
        else:
            replicas_up, workers_up = 1, self.units_up
        rows = np.array(serving + self._draining)
        # Health checks steer round replicas that are down. With none up, jobs wait in the queues.
        self._set_targets(rows, replicas_up or self.replicas)
        workers = np.where(np.arange(len(rows)) < replicas_up, workers_up, 0)
        workers[len(serving) :] = self.workers if all(self.shares_up.values()) else 0
        changed = workers != kernel.state.replicas["workers"][rows]
        for row, count in zip(rows[changed].tolist(), workers[changed].tolist(), strict=True):
            self._set_workers(row, count, crash)
        self._update_meter()

    def _set_targets(self, rows: Ints, count: int) -> None:
        """Let the load balancer choose among the first `count` of these replicas."""
        tables = self._kernel.state
        pool = tables.pools[self._row]
        pool.targets = count
        tables.targets[pool.first_target : pool.first_target + count] = rows[:count]
        tables.replicas["is_target"][rows] = np.arange(len(rows)) < count

    def _set_workers(self, row: int, workers: int, crash: bool) -> None:
        kernel = self._kernel
        replica, lost = kernel.state.replicas[row], np.zeros(0, int)
        if crash and replica.busy and workers < replica.workers:
            lost = self._latest_jobs(row, spared=replica.busy * workers // replica.workers)
        attempts = kernel.state.jobs["attempt"][lost].tolist()
        for job in lost.tolist():
            kernel.do(actions.CRASH_JOB, job)
        replica.workers, replica.cores = workers, (self.options.cores or 0) * workers / self.workers
        if replica.waiting or replica.sharing:
            kernel.do(actions.RESIZED, row)
        for attempt in attempts:
            if attempt == state.RETRAINING_JOB:
                kernel.do(actions.RETRAIN, 0)
            elif attempt >= 0:
                kernel.do(actions.CRASH, attempt)

    def _latest_jobs(self, row: int, spared: int) -> Ints:
        """Return the jobs in service at a replica, but for the `spared` that started first.

        A batch counts once, and its members go with it.
        """
        jobs = self._kernel.used_rows("jobs")
        in_service = np.isin(jobs["state"], (state.RUNNING, state.PASSIVE))
        found = np.flatnonzero(in_service & (jobs["replica"] == row))
        found = found[np.argsort(jobs["serial"][found], kind="stable")]
        serials = jobs["serial"][found]
        return found[serials >= np.unique(serials)[spared]]

    def _drain(self, row: int) -> Process:
        """Pay for a replica until it is empty. Polling keeps a check out of the kernel's loop."""
        since = self.env.now
        while (replica := self._kernel.state.replicas[row]).busy or replica.waiting:
            yield self.env.timeout(max(1.0, (self.env.now - since) / 100))
        self._draining.remove(row)
        self._update_meter()

    def _update_meter(self) -> None:
        rows, meter = self._serving + self._draining, self.meter
        replicas, ready = self._kernel.state.replicas, len(rows) * self.workers
        levels = {
            "supplied": replicas["workers"][rows].sum(),
            "ready": ready,
            "paid": ready + self.starting * self.workers_a_unit,
            "cores_supplied": replicas["cores"][rows].sum(),
            "cores_ready": len(rows) * (self.options.cores or 0),
        }
        for name, level in levels.items():
            meter[name] -= (level - meter[INTEGRALS[name]]) * self.env.now
            meter[INTEGRALS[name]] = level
