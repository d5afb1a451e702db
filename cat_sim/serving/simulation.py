"""One run of a platform: its parts wired together, and the history that it leaves."""

from dataclasses import dataclass
from math import inf, isnan, nan

import numpy as np
from simpy import Environment

from cat_sim.arrays import Floats
from cat_sim.draws import Draws
from cat_sim.serving import capacity
from cat_sim.serving.door import Door
from cat_sim.serving.events import rare_collections
from cat_sim.serving.history import (
    ABANDONED,
    COMPLETED,
    FIRST_STAGE,
    KINDS,
    OUTCOMES,
    REQUEST,
    UNFINISHED,
    VISIT,
    Journal,
    Records,
)
from cat_sim.serving.monitor import Monitor
from cat_sim.serving.options import Platform
from cat_sim.serving.planner import Callers
from cat_sim.serving.pool import BatchPool, Pool
from cat_sim.serving.releases import Edition, Releases, Retrain
from cat_sim.serving.retraining import Retrainer
from cat_sim.serving.scripts import Timing
from cat_sim.serving.think import Thinking
from cat_sim.serving.visit import Visit

BLOCK = 2048


@dataclass(frozen=True, eq=False)
class History:
    """All that a run leaves behind."""

    times: Floats
    """When each student arrived."""
    callers: Callers
    visits: Records
    requests: Records
    readings: Records
    events: list[tuple[float, str]]
    releases: Releases


class Simulation:
    """The host of every visit. No result depends on `block`, the most sessions planned at once."""

    def __init__(
        self,
        options: Platform,
        times: Floats,
        callers: Callers,
        thinking: Thinking,
        edition: Edition,
        retrain: Retrain,
        draws: Draws,
        block: int = BLOCK,
    ) -> None:
        self.env = env = Environment()
        self.options, self.timeout = options, options.timeout or inf
        self._visits = np.zeros(len(times), VISIT)
        for name in ("admitted", "finished", "left"):
            self._visits[name] = nan
        self.journal = Journal(self._visits)
        self._times, self._callers = times, callers
        timings = _timings(options, thinking, draws)
        self._releases = Releases(edition, retrain, callers, timings, self._visits, block)
        pools = _pools(env, options)
        self._pool = pools[0]
        self.pool_for = [pools[0], pools[0], pools[-1]]
        self._monitor = Monitor(env, pools, self.journal)
        env.process(capacity.suffer(env, self._pool, options.outages))
        if options.autoscale:
            env.process(capacity.autoscale(env, self._pool, options.autoscale, self.journal))
        self._retrainer = options.retraining and Retrainer(
            env, options.retraining, self._pool, self.journal, self._releases.retrain
        )
        self._door = Door(env, times, options.waiting_room, draws, self._admit, self._lose)
        self._inside: dict[Visit, tuple[bool, int]] = {}
        """Whether each visit fell back, and its release."""
        self._untested = self._remaining = len(times)
        self._empty = env.event()

    def run(self, closing: float, until: float | None = None) -> History:
        """Until `closing` has passed and everyone has left, or `until` if that comes first."""
        env, visits, options = self.env, self._visits, self.options
        if not self._remaining:
            self._empty.succeed()
        over = self._empty & env.timeout(closing)
        with rare_collections():
            env.run(over if until is None else over | env.timeout(until))
        readings = self._monitor.close()
        self._retrainer = None
        for visit in list(self._inside):
            visit.cut_short()
        for arrival in np.flatnonzero(np.isnan(visits["left"])).tolist():
            self._lose(arrival, UNFINISHED)
        outside = np.flatnonzero(np.isnan(visits["admitted"]))
        self._releases.planners[0].plan(outside)
        visits["release"][outside] = len(self._releases.editions) - 1
        visits["diagnosed_by"] = np.maximum(visits["diagnosed_by"], visits["release"])
        events = self.journal.events + capacity.announcements("outage", options.outages)
        events += capacity.announcements("stall", options.stalls)
        events = sorted((event for event in events if event[0] <= env.now), key=lambda e: e[0])
        requests, releases = np.frombuffer(self.journal.requests, REQUEST), self._releases
        # A simulation is full of cycles, which would keep its logs alive into the next run.
        self.journal.requests = bytearray()
        del self._releases
        return History(self._times, self._callers, visits, requests, readings, events, releases)

    def test_over(self, visit: Visit, now: float) -> None:
        retraining = self.options.retraining
        waits = bool(retraining and retraining.wait and self._callers.new[visit.arrival])
        self._end_test(visit, waits)
        if not waits:
            visit.request(now)

    def leave(self, visit: Visit, outcome: int, now: float) -> None:
        if isnan(visit.finished):
            self._end_test(visit, waits=False)
        del self._inside[visit]
        self._count_out(visit.arrival, outcome, now)

    def _admit(self, arrival: int) -> None:
        fallback, now = self.options.fallback, self.env.now
        falls_back = fallback is not None and self._pool.waiting >= fallback.when_queue
        if falls_back:
            self.journal.first("fallback", now)
        visit = Visit(self, arrival, self._releases.admit(arrival, falls_back), now)
        self._inside[visit] = falls_back, len(self._releases.editions) - 1
        visit.proceed()

    def _lose(self, arrival: int, outcome: int = ABANDONED) -> None:
        self._count_tested()
        self._count_out(arrival, outcome, self.env.now)

    def _end_test(self, visit: Visit, waits: bool) -> None:
        fell_back, release = self._inside[visit]
        times = visit.admitted, visit.finished, nan
        self._visits[visit.arrival] = *times, 0, fell_back, visit.seen, visit.answered, release, 0
        self._releases.report(visit.arrival, fell_back)
        self._door.free_seat()
        if self._retrainer:
            self._retrainer.add(visit, bool(self._callers.new[visit.arrival]), waits)
        self._count_tested()

    def _count_tested(self) -> None:
        self._untested -= 1
        if self._retrainer and not self._untested:
            self._retrainer.close()

    def _count_out(self, arrival: int, outcome: int, now: float) -> None:
        self._visits["left"][arrival] = now
        if outcome != COMPLETED:
            self._visits["outcome"][arrival] = outcome
            self.journal.first(OUTCOMES[outcome], now)
        self._remaining -= 1
        if not self._remaining:
            self._empty.succeed()


def _pools(env: Environment, options: Platform) -> list[Pool]:
    stalls = [(stall.at, stall.at + stall.duration) for stall in options.stalls]
    pools = [Pool(env, options.workers, options.queue, stalls)]
    if own := options.diagnosis_pool:
        pools.append(BatchPool(env, own.workers, own.queue, own.batch, own.linger, own.per_student))
    return pools


def _timings(options: Platform, thinking: Thinking, draws: Draws) -> list[Timing]:
    """Of the strategy, and of its fallback if it has one."""
    given = [getattr(options.service, kind) for kind in KINDS]
    services = [{kind: times for kind, times in enumerate(given) if times is not None}]
    if fallback := options.fallback:
        own = {FIRST_STAGE: fallback.first_stage} if fallback.first_stage else {}
        services.append(services[0] | own)
    return [Timing(thinking, service, options.patience, draws) for service in services]
