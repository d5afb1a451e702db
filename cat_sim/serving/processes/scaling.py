"""What changes the size of a pool: outages, a schedule and autoscaling."""

import math
from collections import deque
from collections.abc import Iterator, Sequence

from simpy import Environment

from cat_sim.serving.kernel.driver import Process, ticks
from cat_sim.serving.network import Autoscale, Outage, WorkerPool
from cat_sim.serving.processes.pool import RunningPool
from cat_sim.serving.records import LogEntry

# Kubernetes without a `behavior` block: no change within 10% of the target, and in one step at most
# twice as many replicas, or 4.
_HPA_TOLERANCE = 0.1
_HPA_FACTOR, _HPA_ALWAYS_ALLOWED = 2, 4
_ROUNDING = 1e-9


def suffer(env: Environment, pool: RunningPool, outages: Sequence[Outage]) -> Process:
    """Take workers down and bring them back. Each outage takes its share of those left up."""
    for moment in sorted({time for o in outages for time in (o.at, o.at + o.duration)}):
        yield env.timeout(max(0.0, moment - env.now))
        left = math.prod(1 - o.share for o in outages if o.at <= moment < o.at + o.duration)
        pool.leave_up(left, "outages")


def troubles(name: str, pool: WorkerPool) -> Iterator[LogEntry]:
    """The start and the end of each outage and stall, as events."""
    for kind, planned in (("outage", pool.outages), ("stall", pool.stalls)):
        yield from ((trouble.at, f"{kind}_start", name) for trouble in planned)
        yield from ((trouble.at + trouble.duration, f"{kind}_end", name) for trouble in planned)


def hpa_recommendation(utilization: float, target: float, ready: int, current: int) -> int:
    """The replicas that Kubernetes asks for, from the utilisation of those that are `ready`."""
    if not ready:
        return current
    ratio, counted = utilization / target, ready
    if ratio > 1:
        # Replicas that are not ready count as idle, which may only damp the change.
        ratio, counted = max(ratio * ready / current, 1), current
    if abs(ratio - 1) <= _HPA_TOLERANCE + _ROUNDING:
        return current
    return math.ceil(ratio * counted - _ROUNDING)


class Scaler:
    """Follows a pool's schedule and its autoscaling rule."""

    def __init__(self, pool: RunningPool, events: list[LogEntry]) -> None:
        self._env, self._pool, self._events = pool.env, pool, events
        self._options = options = pool.options
        self._noted: set[str] = set()
        self._least = pool.size
        self._orders: list[list[int]] = []
        """How many units each order still waits for, oldest first."""
        self._wishes: deque[tuple[float, int]] = deque()
        """Those of the last `cool_down`, each larger than all that came after it."""
        if options.schedule:
            self._env.process(self._follow_schedule())
        if scale := options.autoscale:
            self._most = scale.max_replicas or scale.max_workers or 0
            self._env.process((self._hpa if scale.use else self._by_work_and_queue)(scale))

    def _follow_schedule(self) -> Process:
        pool = self._pool
        for change in self._options.schedule:
            yield self._env.timeout(max(0.0, change.at - self._env.now))
            self._least = change.replicas
            if (more := change.replicas - pool.size) > 0 or not self._options.autoscale:
                self._cancel_orders(max(more, 0))
                pool.resize(change.replicas, pool.starting)

    def _by_work_and_queue(self, scale: Autoscale) -> Process:
        """Ask for what the last interval's work and the present queue would keep on target."""
        pool, options = self._pool, self._options
        units: dict[str, float] = {"worked": pool.unit}
        if options.cores and options.is_replicated:
            units["computed"] = options.cores
        before = dict.fromkeys(units, 0.0)
        for tick in ticks(self._env, scale.every, "autoscale"):
            yield tick
            meter, needed = pool.meter, 0.0
            for total, unit in units.items():
                done = pool.total(total)
                backlog = meter.waiting * done / max(1, meter.started)
                load, before[total] = (done - before[total] + backlog) / scale.every, done
                needed = max(needed, load / scale.utilization / unit)
            wish = self._bounded(math.ceil(needed - _ROUNDING))
            kept = max(self._highest_lately(wish, scale), math.ceil(meter.busy / pool.unit))
            if (more := wish - pool.size - pool.starting) > 0:
                self._grow(more, scale)
            elif not pool.starting and kept < pool.size:
                self._shrink(kept)

    def _hpa(self, scale: Autoscale) -> Process:
        """It watches the CPU, or the workers of a pool without `cores`."""
        pool, cores = self._pool, self._options.cores
        watched = ("computed", "cores_supplied") if cores else ("worked", "supplied")
        requested = scale.cpu_request / cores if scale.cpu_request and cores else 1.0
        used_before = supplied_before = 0.0
        self._highest_lately(pool.size, scale)
        for tick in ticks(self._env, scale.every, "autoscale"):
            yield tick
            used, supplied = map(pool.total, watched)
            span, current = supplied - supplied_before, pool.size + pool.starting
            utilization = (used - used_before) / max(span * requested, _ROUNDING)
            used_before, supplied_before = used, supplied
            ready = pool.up if span > _ROUNDING else 0
            wish = hpa_recommendation(utilization, scale.utilization, ready, current)
            allowed = max(current * _HPA_FACTOR, _HPA_ALWAYS_ALLOWED)
            wanted = self._bounded(min(self._highest_lately(wish, scale), allowed))
            if wanted > current:
                self._grow(wanted - current, scale)
            elif wanted < current:
                self._shrink(wanted)

    def _note(self, event: str) -> None:
        if event not in self._noted:
            self._noted.add(event)
            self._events.append((self._env.now, event, self._pool.name))

    def _bounded(self, wish: int) -> int:
        return min(max(wish, self._least), self._most)

    def _highest_lately(self, wish: int, scale: Autoscale) -> int:
        wishes, now = self._wishes, self._env.now
        while wishes and wishes[-1][1] <= wish:
            wishes.pop()
        wishes.append((now, wish))
        while wishes[0][0] < now - scale.cool_down:
            wishes.popleft()
        return wishes[0][1]

    def _grow(self, more: int, scale: Autoscale) -> None:
        self._note("first_scale_up")
        self._orders.append(order := [more])
        self._pool.resize(self._pool.size, self._pool.starting + more)
        self._env.process(self._start_up(order, scale.start_up))

    def _start_up(self, order: list[int], delay: float) -> Process:
        yield self._env.timeout(delay)
        self._orders.pop(0)
        self._pool.resize(self._pool.size + order[0], self._pool.starting - order[0])

    def _shrink(self, kept: int) -> None:
        """Those that are still starting go first."""
        pool = self._pool
        self._note("first_scale_down")
        self._cancel_orders(pool.size + pool.starting - kept)
        pool.resize(kept - pool.starting, pool.starting)

    def _cancel_orders(self, count: int) -> None:
        for order in reversed(self._orders):
            cancelled = min(order[0], count)
            order[0] -= cancelled
            self._pool.starting -= cancelled
            count -= cancelled
