"""The kernel as SimPy's processes see it: it runs between their events, and takes their orders."""

from collections.abc import Callable, Generator, Iterator
from math import inf
from typing import Any

import numpy as np
import simpy
from simpy import Environment, Event

from cat_sim.arrays import Ints
from cat_sim.draws import Draws
from cat_sim.errors import InputError
from cat_sim.serving.kernel import state
from cat_sim.serving.kernel.advance import advance, answer_unloaded
from cat_sim.serving.kernel.compiling import packed, specialised
from cat_sim.serving.kernel.state import BEGIN, NONE, NOTHING, State, Table
from cat_sim.serving.kernel.tables import MOST_CREDIT
from cat_sim.serving.options import Platform

_FIRST_CREDIT = 512
_ROWS_AN_ACTION = 4
_REUSED = {
    state.JOBS: "jobs",
    state.TRIPS: "trips",
    state.REQUESTS: "requests",
    state.LISTED: "listed",
}


class Kernel:
    """Owns the kernel's state. Its tables are replaced as they grow, so keep no row of one."""

    def __init__(self, env: Environment, platform: Platform, initial: State, draws: Draws) -> None:
        self.env, self.state = env, initial
        self._packed = packed(self.state)
        self.counts: Ints = self.state.counts.base.view(np.int64)
        clock = self.state.clock.base
        self._now, self._credit, self._paused = clock["now"], clock["credit"], clock["paused"]
        self._balancers = {
            number: draws.generator(f"balance {name}")
            for number, (name, pool) in enumerate(platform.network.pools.items())
            if pool.balance == "random"
        }
        self._background_rate = sum(1 / timer.interval for timer in platform.every.values())
        self._at_once = 0
        """The most background requests that one stretch of thinking sets."""
        self._allowed, self._replicas = _FIRST_CREDIT, 0
        self._next, self._compiled = (BEGIN, 0), specialised(advance, self._packed, 0, 0, 0.0)
        self._awaited: list[tuple[Callable[[], Any], Event]] = []
        env.process(self._move_requests())

    @property
    def now(self) -> float:
        """SimPy's time, but for rounding."""
        return float(self._now[0])

    def when(self, condition: Callable[[], Any]) -> Event:
        """An event for when a condition holds. It is looked at now, and at each pause."""
        self._awaited.append((condition, event := self.env.event()))
        self.look()
        return event

    def look(self) -> None:
        """Trigger the events whose conditions hold."""
        for entry in list(self._awaited):
            if entry[0]():
                self._awaited.remove(entry)
                entry[1].succeed()

    def do(self, action: int, row: int) -> None:
        """Take an action now, with all that follows from it at once."""
        paused = False
        while action != NOTHING:
            paused, self._paused[0] = paused or self._paused[0], False
            self._make_room()
            action, row = self._compiled(self._packed, action, row, -inf)
        self._paused[0] |= paused

    def finish_instant(self) -> None:
        """Take the events of this very instant, which would otherwise follow SimPy's."""
        now, self._paused[0] = self.now, False
        self._advance(np.nextafter(now, inf))
        self._now[0] = now

    def use_scripts(self, first: Ints, steps: Table, longest: float) -> None:
        self._replace(scripts=first, steps=steps)
        thinking = min(longest, self.state.rules.time_limit, self.state.rules.closes)
        self._at_once = int(thinking * self._background_rate) + len(self.state.timers)
        self._credit[0] = 0

    def answer_unloaded(self, students: Ints, answered: Ints) -> None:
        answer_unloaded(self._packed, students, answered)

    def close(self) -> Table:
        """The log of requests. Waiting processes would keep the other tables into the next run."""
        log = self.state.log
        log.resize(self.counts[0], refcheck=False)
        del self.state, self._packed
        return log

    def add_replicas(self, pool: int, count: int) -> Ints:
        """The rows of some new replicas, which have no workers yet."""
        rows = np.arange(self._replicas, self._replicas + count)
        self._replicas += count
        replicas = self._grown("replicas", self._replicas)
        replicas["pool"][rows], replicas["ripe"][rows] = pool, -inf
        replicas["head"][rows] = replicas["heap"][rows] = NONE
        return rows

    def _move_requests(self) -> Generator[Event, None, None]:
        """At one instant, SimPy's events go first."""
        env, now, paused = self.env, self._now, self._paused
        while True:
            if (until := env.peek()) > env.now:
                self._advance(until)
            yield env.timeout(max(0.0, float(now[0]) - env.now))
            if paused[0]:
                paused[0] = False
                self.look()

    def _advance(self, until: float) -> None:
        """The kernel comes back every few milliseconds, so Python gets to see a Ctrl-C."""
        while True:
            if self._credit[0] <= 0:
                self._make_room()
            self._next = self._compiled(self._packed, *self._next, until)
            if self._credit[0] > 0 or self._paused[0]:
                return

    def _make_room(self) -> None:
        """Once the kernel's credit is spent, grow its tables so that it can have more."""
        if self._credit[0] > 0:
            return
        credit, self._allowed = self._allowed, min(2 * self._allowed, MOST_CREDIT)
        self._credit[0], clock, jobs = credit, self.state.clock, self.state.spare[state.JOBS]
        # One action can start every job that waits, and each may become a batch.
        in_use = len(self.state.jobs) - jobs.count
        events = _ROWS_AN_ACTION * credit + 2 * in_use + self._at_once
        for which, needed in zip(_REUSED, (credit + in_use, credit, credit, events), strict=True):
            self._keep_spare(which, needed)
        self._grown("near", clock.near + clock.listed + clock.distant + events)
        self._grown("distant", clock.distant + events)
        if len(log := self.state.log) < (needed := self.counts[0] + credit):
            # In place, since a copy of the largest table would double a run's memory.
            log.resize(needed + needed // 8, refcheck=False)
        for number, rng in self._balancers.items():
            pool = self.state.pools[number]
            lots = self.state.lots[pool.row]
            lots[:], pool.lot = np.append(lots[pool.lot :], rng.random(pool.lot)), 0

    def _keep_spare(self, which: int, needed: int) -> None:
        spare, before = self.state.spare[which], len(getattr(self.state, _REUSED[which]))
        if spare.count < needed:
            table = self._grown(_REUSED[which], before + needed - spare.count)
            table["next"][before:] = np.arange(before, len(table)) + 1
            table["next"][-1], spare.first = spare.first, before
            spare.count += len(table) - before

    def _grown(self, name: str, rows: int) -> Table:
        """A table, with at least so many rows."""
        table = getattr(self.state, name)
        if len(table) < rows:
            table, old = np.zeros(rows + rows // 2, table.dtype), table
            table.view(np.uint8)[: old.nbytes] = old.view(np.uint8)
            self._replace(**{name: table})
        return table

    def _replace(self, **tables: Table) -> None:
        self.state, self._packed = self.state._replace(**tables), self._packed._replace(**tables)


MAX_TICKS = 3_000_000

Process = Generator[simpy.Event, None, None]


def ticks(env: simpy.Environment, every: float, key: str) -> Iterator[simpy.Event]:
    """Regular timeouts. A mistaken unit can make a run last for centuries, so they are counted."""
    for _ in range(MAX_TICKS):
        yield env.timeout(every)
    raise InputError(
        f"it has come round {MAX_TICKS:,} times, and the run is not over. "
        "Raise it, set `until`, or check the units of the service times and rates.",
        key=f"platform.{key}.every",
    )
