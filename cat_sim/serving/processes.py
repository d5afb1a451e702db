"""What the platform's SimPy processes share."""

from collections.abc import Generator, Iterator

import simpy

from cat_sim.errors import InputError

MAX_TICKS = 3_000_000

Process = Generator[simpy.Event, None, None]
Event = tuple[float, str, str]
"""For the run's log: when, what, and to which pool, if it happened to one."""


def ticks(env: simpy.Environment, every: float, key: str) -> Iterator[simpy.Event]:
    """Regular timeouts. A mistaken unit can make a run last for centuries, so they are counted."""
    for _ in range(MAX_TICKS):
        yield env.timeout(every)
    raise InputError(
        f"it has come round {MAX_TICKS:,} times, and the run is not over. "
        "Raise it, set `until`, or check the units of the service times and rates.",
        key=f"platform.{key}.every",
    )
