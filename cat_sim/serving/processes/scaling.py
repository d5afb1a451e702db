"""What changes the size of a pool: its schedule, and autoscaling."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from cat_sim.serving.kernel.driver import Process, ticks
from cat_sim.serving.network import Autoscale
from cat_sim.serving.processes.pool import RunningPool
from cat_sim.serving.records import LogEntry

# Kubernetes without a `behavior` block: no change within 10% of the target, and in one step at most
# twice as many replicas, or 4.
_HPA_TOLERANCE = 0.1
_HPA_FACTOR, _HPA_ALWAYS_ALLOWED = 2, 4
_ROUNDING = 1e-9


def hpa_recommendation(utilization: float, target: float, ready: int, current: int) -> int:
    """Return the replicas that Kubernetes asks for, from the utilisation of the `ready` ones."""
    if not ready:
        return current
    ratio, counted = utilization / target, ready
    if ratio > 1:
        # Replicas that are not ready count as idle, which may only damp the change.
        ratio, counted = max(ratio * ready / current, 1), current
    if abs(ratio - 1) <= _HPA_TOLERANCE + _ROUNDING:
        return current
    return math.ceil(ratio * counted - _ROUNDING)


@dataclass
class _Order:
    """Units that are starting up. Scaling down may cancel some of them."""

    units: int


class Scaler:
    """Follows a pool's schedule and its autoscaling rule."""

    def __init__(self, pool: RunningPool, events: list[LogEntry]) -> None:
        self._env, self._pool, self._options, self._events = pool.env, pool, pool.options, events
        self._logged: set[str] = set()
        self._least = pool.size
        self._orders: deque[_Order] = deque()
        self._recommendations: deque[tuple[float, int]] = deque()
        """Times and sizes within the last `cool_down`, each larger than all that came after it."""

    def processes(self) -> Iterator[Process]:
        if self._options.schedule:
            yield self._follow_schedule()
        if rule := self._options.autoscale:
            yield self._scale_like_hpa(rule) if rule.use else self._scale_by_work_and_queue(rule)

    def _follow_schedule(self) -> Process:
        pool = self._pool
        for change in self._options.schedule:
            yield self._env.timeout(max(0.0, change.at - self._env.now))
            self._least = change.replicas
            if (more := change.replicas - pool.size) > 0 or not self._options.autoscale:
                self._cancel_orders(max(more, 0))
                pool.resize(change.replicas, pool.starting)

    def _scale_by_work_and_queue(self, rule: Autoscale) -> Process:
        """Ask for the units that the last interval's work and the queue would keep on target."""
        pool, meter = self._pool, self._pool.meter
        # For each kind of work, the seconds of it that one unit does in a second.
        rates: dict[str, float] = {"worked": pool.workers_a_unit}
        if self._options.cores and self._options.is_replicated:
            rates["computed"] = self._options.cores
        before = dict.fromkeys(rates, 0.0)
        for tick in ticks(self._env, rule.every, "autoscale"):
            yield tick
            needed = 0.0
            for work, rate in rates.items():
                done = pool.total(work)
                backlog = meter.waiting * done / max(1, meter.started)
                load, before[work] = (done - before[work] + backlog) / rule.every, done
                needed = max(needed, load / rule.utilization / rate)
            wanted = self._within_limits(math.ceil(needed - _ROUNDING), rule)
            kept = max(self._stabilize(wanted, rule), math.ceil(meter.busy / pool.workers_a_unit))
            if (more := wanted - pool.size - pool.starting) > 0:
                self._scale_up(more, rule)
            elif not pool.starting and kept < pool.size:
                self._scale_down(kept)

    def _scale_like_hpa(self, rule: Autoscale) -> Process:
        """Watch the CPU as Kubernetes does, or the workers of a pool without `cores`."""
        pool, cores = self._pool, self._options.cores
        watched = ("computed", "cores_supplied") if cores else ("worked", "supplied")
        requested = rule.cpu_request / cores if rule.cpu_request and cores else 1.0
        used_before = supplied_before = 0.0
        self._stabilize(pool.size, rule)
        for tick in ticks(self._env, rule.every, "autoscale"):
            yield tick
            used, supplied = map(pool.total, watched)
            available, current = supplied - supplied_before, pool.size + pool.starting
            utilization = (used - used_before) / max(available * requested, _ROUNDING)
            used_before, supplied_before = used, supplied
            ready = pool.units_up if available > _ROUNDING else 0
            recommended = hpa_recommendation(utilization, rule.utilization, ready, current)
            allowed = max(current * _HPA_FACTOR, _HPA_ALWAYS_ALLOWED)
            wanted = self._within_limits(min(self._stabilize(recommended, rule), allowed), rule)
            if wanted > current:
                self._scale_up(wanted - current, rule)
            elif wanted < current:
                self._scale_down(wanted)

    def _within_limits(self, size: int, rule: Autoscale) -> int:
        return min(max(size, self._least), rule.max_replicas or rule.max_workers or 0)

    def _stabilize(self, size: int, rule: Autoscale) -> int:
        """Record a recommended size, and return the highest of the last `cool_down`."""
        recent, now = self._recommendations, self._env.now
        while recent and recent[-1][1] <= size:
            recent.pop()
        recent.append((now, size))
        while recent[0][0] < now - rule.cool_down:
            recent.popleft()
        return recent[0][1]

    def _scale_up(self, more: int, rule: Autoscale) -> None:
        self._log_once("first_scale_up")
        self._orders.append(_Order(more))
        self._pool.resize(self._pool.size, self._pool.starting + more)
        self._env.process(self._start_up(rule.start_up))

    def _start_up(self, seconds: float) -> Process:
        yield self._env.timeout(seconds)
        ready = self._orders.popleft().units
        self._pool.resize(self._pool.size + ready, self._pool.starting - ready)

    def _scale_down(self, kept: int) -> None:
        """Units that are still starting go first."""
        pool = self._pool
        self._log_once("first_scale_down")
        self._cancel_orders(pool.size + pool.starting - kept)
        pool.resize(kept - pool.starting, pool.starting)

    def _cancel_orders(self, units: int) -> None:
        for order in reversed(self._orders):
            cancelled = min(order.units, units)
            order.units -= cancelled
            self._pool.starting -= cancelled
            units -= cancelled

    def _log_once(self, event: str) -> None:
        if event not in self._logged:
            self._logged.add(event)
            self._events.append((self._env.now, event, self._pool.name))
