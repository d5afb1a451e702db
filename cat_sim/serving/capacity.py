"""What changes the number of workers: outages and autoscaling."""

import math
from collections import deque
from collections.abc import Generator, Sequence

from simpy import Environment, Event

from cat_sim.serving.events import ticks
from cat_sim.serving.history import Journal
from cat_sim.serving.options import Autoscale, Outage, Stall
from cat_sim.serving.pool import Pool

Process = Generator[Event, None, None]


def suffer(env: Environment, pool: Pool, outages: Sequence[Outage]) -> Process:
    """Take workers down and bring them back. Each outage takes its share of those left up."""
    for moment in sorted({time for o in outages for time in (o.at, o.at + o.duration)}):
        yield env.timeout(max(0.0, moment - env.now))
        pool.set_up(math.prod(1 - o.share for o in outages if o.at <= moment < o.at + o.duration))


def announcements(name: str, troubles: Sequence[Stall]) -> list[tuple[float, str]]:
    starts = [(trouble.at, f"{name}_start") for trouble in troubles]
    return starts + [(trouble.at + trouble.duration, f"{name}_end") for trouble in troubles]


def autoscale(env: Environment, pool: Pool, options: Autoscale, journal: Journal) -> Process:
    """Ask for the workers that the last interval's work and today's queue would keep on target."""
    least, worked_before = pool.size, 0.0
    # Wishes of the last `cool_down`, each larger than all that came after it.
    wishes: deque[tuple[float, int]] = deque()
    for tick in ticks(env, options.every, "autoscale"):
        yield tick
        worked = pool.areas()[1]
        load = (worked - worked_before + pool.backlog()) / options.every
        worked_before = worked
        wish = min(max(math.ceil(load / options.utilization - 1e-9), least), options.max_workers)
        while wishes and wishes[-1][1] <= wish:
            wishes.pop()
        wishes.append((env.now, wish))
        while wishes[0][0] < env.now - options.cool_down:
            wishes.popleft()
        if (more := wish - pool.size - pool.starting) > 0:
            journal.first("scale_up", env.now)
            env.process(_start_up(env, pool, more, options.start_up))
        elif not pool.starting and (kept := max(wishes[0][1], pool.busy)) < pool.size:
            journal.first("scale_down", env.now)
            pool.resize(kept, 0)


def _start_up(env: Environment, pool: Pool, workers: int, delay: float) -> Process:
    pool.resize(pool.size, pool.starting + workers)
    yield env.timeout(delay)
    pool.resize(pool.size + workers, pool.starting - workers)
