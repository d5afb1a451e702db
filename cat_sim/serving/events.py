"""Keeping down what SimPy's events cost."""

import gc
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from heapq import heappush
from typing import Any

from simpy import Environment, Event
from simpy.events import NORMAL, URGENT

from cat_sim.errors import InputError

MAX_TICKS = 3_000_000
_SMALL_HEAP = 200

Process = Generator[Event, None, None]


class Reusable:
    """A thing that is its own event: set `callbacks` and put it on the clock.

    SimPy calls each callback with the event, so a plain method serves, and one list of callbacks
    can be shared. Nothing is allocated, and the event can be scheduled again once it has happened.
    It has all that SimPy asks of an `Event`, without the cost of a `__dict__`.
    """

    __slots__ = ("callbacks",)
    callbacks: list[Any]
    _ok = True


class Clock(Environment):
    """SimPy's clock, with a calendar that keeps distant events out of its heap until their second.

    Every student who thinks has an event pending. With them all in the heap, each request would
    cost more the more students there are. The order of events is the same either way.
    """

    def __init__(self) -> None:
        super().__init__()
        self.heap: list[Any] = self._queue
        self.serial = self._eid
        """For the inner loop, which pushes (time, `NORMAL`, next serial number, event) itself."""
        self._calendar: dict[int, list[Any]] = {}

    def later(self, event: Reusable, delay: float) -> None:
        """As `schedule`, for an event that is usually seconds away."""
        time = self._now + delay
        entry, second = (time, NORMAL, next(self.serial), event), int(time)
        if second in self._calendar:
            self._calendar[second].append(entry)
        elif len(self.heap) < _SMALL_HEAP or second <= self._now:
            heappush(self.heap, entry)
        else:
            self._calendar[second] = [entry]
            page = Reusable()
            page.callbacks = [self._turn_page]
            heappush(self.heap, (float(second), URGENT, next(self.serial), page))

    def _turn_page(self, _: Reusable) -> None:
        for entry in self._calendar.pop(int(self._now)):
            heappush(self.heap, entry)


def ticks(env: Environment, every: float, key: str) -> Iterator[Event]:
    """Regular timeouts. A mistaken unit can make a run last for centuries, so they are counted."""
    for _ in range(MAX_TICKS):
        yield env.timeout(every)
    raise InputError(
        f"it has come round {MAX_TICKS:,} times, and the run is not over. "
        "Raise it, set `until`, or check the units of the service times and rates.",
        key=f"platform.{key}.every",
    )


@contextmanager
def rare_collections() -> Iterator[None]:
    """A long queue is many live objects, and looking for garbage among them took half the time."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
