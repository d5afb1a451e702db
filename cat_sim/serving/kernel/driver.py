"""The kernel as SimPy's processes see it: it runs between their events, and takes their orders."""

from collections.abc import Callable, Generator, Iterator
from math import inf
from typing import Any

import numpy as np
from simpy import Environment, Event

from cat_sim.arrays import Ints
from cat_sim.draws import Draws
from cat_sim.errors import InputError
from cat_sim.serving.kernel import actions, state
from cat_sim.serving.kernel.advance import advance, count_unloaded_answers
from cat_sim.serving.kernel.compiling import by_address
from cat_sim.serving.kernel.initial_state import BUDGET
from cat_sim.serving.kernel.state import NONE, KernelState, Table
from cat_sim.serving.options import Platform
from cat_sim.serving.workload.scripts import Scripts

MAX_TICKS = 3_000_000
_EVENTS_AN_ACTION = 4

Process = Generator[Event, None, None]


def ticks(env: Environment, every: float, key: str) -> Iterator[Event]:
    """Yield regular timeouts, but not for ever: a mistaken unit can make a run last centuries."""
    for _ in range(MAX_TICKS):
        yield env.timeout(every)
    raise InputError(
        f"it has come round {MAX_TICKS:,} times, and the run is not over. "
        "Raise it, set `until`, or check the units of the service times and rates.",
        key=f"platform.{key}.every",
    )


class Kernel:
    """Owns the kernel's state and SimPy's environment, and runs them in turn.

    The tables of events, requests, attempts, jobs and replicas are replaced as they grow, so keep
    no row of those.
    """

    def __init__(self, platform: Platform, initial: KernelState, draws: Draws) -> None:
        self.env, self.state, self._addresses = Environment(), initial, by_address(initial)
        # Plain views are many times quicker to read than a record's fields.
        self.counts: Ints = initial.counts.base.view(np.int64)
        clock = initial.clock.base
        self._now, self._budget, self._paused = clock["now"], clock["budget"], clock["paused"]
        self._random_balancers = [
            (initial.pools[row], draws.generator(f"balance {name}"))
            for row, (name, pool) in enumerate(platform.network.pools.items())
            if pool.balance == "random"
        ]
        self._background_rate = sum(1 / timer.interval for timer in platform.every.values())
        self._most_background = 0
        """The most background requests that one stretch of thinking can schedule."""
        self._replicas = 0
        self._next = actions.BEGIN, 0
        self._conditions: list[tuple[Callable[[], Any], Event]] = []

    @property
    def now(self) -> float:
        """The kernel's time, which is SimPy's but for rounding."""
        return float(self._now[0])

    def run(self, end: Event) -> None:
        """Run until an event has happened. At any one instant, SimPy's events go first."""
        env, paused = self.env, self._paused
        while not end.processed:
            if (until := env.peek()) > env.now:
                self._advance(float(until))
            if paused[0]:
                env.run(env.timeout(max(0.0, self.now - env.now)))
                paused[0] = False
                self.check_conditions()
            else:
                env.step()
        now, paused[0] = self.now, False
        self._advance(np.nextafter(now, inf))  # The kernel's events of that last instant.
        self._now[0] = now

    def when(self, condition: Callable[[], Any]) -> Event:
        """Return an event for when a condition holds. It is checked now, and at each pause."""
        self._conditions.append((condition, event := self.env.event()))
        self.check_conditions()
        return event

    def check_conditions(self) -> None:
        for condition, event in list(self._conditions):
            if condition():
                self._conditions.remove((condition, event))
                event.succeed()

    def do(self, action: int, row: int) -> None:
        """Take an action now, with all that follows from it at once. A pause waits until after."""
        was_paused = False
        while action != actions.NOTHING:
            was_paused, self._paused[0] = was_paused or self._paused[0], False
            if self._budget[0] <= 0:
                self._renew_budget()
            action, row = advance(self._addresses, action, row, -inf)
        self._paused[0] |= was_paused

    def use_scripts(self, scripts: Scripts) -> None:
        """Let the kernel see the scripts that have been written so far."""
        self._replace(script_starts=scripts.starts.reshape(-1), script_rows=scripts.rows)
        config = self.state.config
        thinking = min(scripts.longest, config.time_limit, config.closes)
        self._most_background = int(thinking * self._background_rate) + config.timers
        self._budget[0] = 0

    def count_unloaded_answers(self, students: Ints, answered: Ints) -> None:
        count_unloaded_answers(self._addresses, students, answered)

    def used_rows(self, name: str) -> Table:
        """Return the rows of a reused table that have ever been written."""
        used = self.state.free_lists[state.REUSED_TABLES.index(name)].used
        return getattr(self.state, name)[:used]

    def add_replicas(self, pool: int, count: int) -> Ints:
        """Add replicas that have no workers yet, and return their rows."""
        rows = np.arange(self._replicas, self._replicas + count)
        self._reserve("replicas", self._replicas, count)
        self._replicas += count
        replicas = self.state.replicas
        replicas[rows] = np.zeros(1, replicas.dtype)
        replicas["pool"][rows], replicas["lingered"][rows] = pool, -inf
        replicas["head"][rows] = replicas["heap"][rows] = NONE
        return rows

    def close(self) -> Table:
        """Return the log of requests, and drop the other tables.

        SimPy's waiting processes would otherwise keep them in memory during the next run.
        """
        log = self.state.log
        log.resize(self.counts[0], refcheck=False)
        del self.state, self._addresses
        return log

    def _advance(self, until: float) -> None:
        """The budget brings the kernel back every few milliseconds, so Python sees a Ctrl-C."""
        while True:
            if self._budget[0] <= 0:
                self._renew_budget()
            self._next = advance(self._addresses, *self._next, until)
            if self._budget[0] > 0 or self._paused[0]:
                return

    def _renew_budget(self) -> None:
        """Make room for all that `BUDGET` more actions can add, as the kernel checks no bounds."""
        self._budget[0], calendar = BUDGET, self.state.calendar
        used = self.state.free_lists["used"].tolist()
        # One action can start every job that waits, and each of those may become a batch.
        jobs = used[state.JOBS]
        events = _EVENTS_AN_ACTION * BUDGET + 2 * jobs + self._most_background
        more = BUDGET + jobs, BUDGET, BUDGET, events
        for name, rows, further in zip(state.REUSED_TABLES, used, more, strict=True):
            self._reserve(name, rows, further)
        self._reserve("heap", calendar.in_heap, calendar.in_buckets + calendar.in_overflow + events)
        self._reserve("overflow", calendar.in_overflow, events)
        if len(log := self.state.log) < (needed := self.counts[0] + BUDGET):
            # In place, since a copy of the largest table would double a run's memory.
            log.resize(needed + needed // 8, refcheck=False)
            self._replace(log=log)
        for place, (pool, rng) in enumerate(self._random_balancers):
            uniforms = self.state.uniforms[place * BUDGET : (place + 1) * BUDGET]
            taken, pool.next_uniform = pool.next_uniform - place * BUDGET, place * BUDGET
            uniforms[:] = np.append(uniforms[taken:], rng.random(taken))

    def _reserve(self, name: str, used: int, further: int) -> None:
        """Make a table long enough. Rows that are never written take no memory."""
        old = getattr(self.state, name)
        if len(old) < used + further:
            table = np.empty((used + further) * 3 // 2, old.dtype)
            table[:used].view(np.uint8)[:] = old[:used].view(np.uint8)
            self._replace(**{name: table})

    def _replace(self, **tables: Table) -> None:
        self.state = self.state._replace(**tables)
        self._addresses = by_address(self.state)
