"""A SimPy event that costs less than a `Timeout`."""

from simpy import Event


class Reusable(Event):
    """A thing that is its own event: set `callbacks` and pass it to `Environment.schedule`.

    SimPy calls each callback with the event, so a plain method serves, and one list of callbacks
    can be shared. Nothing is allocated, and the event can be scheduled again once it has happened.
    """

    __slots__ = ("callbacks",)
    _ok = True
    _value = None
