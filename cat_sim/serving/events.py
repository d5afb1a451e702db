"""Ways to make SimPy's events cost less."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from simpy import Event


class Reusable(Event):
    """A thing that is its own event: set `callbacks` and pass it to `Environment.schedule`.

    SimPy calls each callback with the event, so a plain method serves, and one list of callbacks
    can be shared. Nothing is allocated, and the event can be scheduled again once it has happened.
    """

    __slots__ = ("callbacks",)
    _ok = True
    _value = None


@contextmanager
def rare_collections() -> Iterator[None]:
    """A long queue is many live objects, and looking for garbage among them took half the time."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
