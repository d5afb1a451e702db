"""Replaying a log: its requests on a model server, and its way of stamping their times."""

import heapq
from dataclasses import dataclass

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.draws import Draws
from cat_sim.jit import kernel


@dataclass(frozen=True)
class Server:
    """A model server: one queue in front of some workers, or some shared cores."""

    at_once: int
    """How many requests it works on at full speed."""
    shares: bool = False
    """Whether more of them share those cores, or else queue for a worker."""
    delay: float = 0.0
    """The part of each latency that takes no worker."""

    def latencies(self, sent: Floats, service: Floats) -> Floats:
        """Return the latencies of requests, which are in the order in which they were sent."""
        ends = _ends_on_shared_cores if self.shares else _ends_in_a_queue
        return ends(sent, service, self.at_once) - sent + self.delay


@dataclass(frozen=True)
class Stamps:
    """How a log stamps its requests."""

    resolution: float
    """What times are rounded down to, or 0."""
    at_end: bool
    """Whether a stamp marks the end of its request, and not the start."""

    def sent(self, stamps: Floats, latency: Floats, purpose: str = "log") -> Floats:
        """Return when requests were sent. Rounded stamps get random places within their second."""
        if self.resolution:
            within = self.resolution * Draws().generator(purpose).random(len(stamps))
            stamps = np.sort(stamps + within)
        return stamps - latency * self.at_end

    def as_read(self, sent: Floats, latency: Floats) -> Floats:
        """Return what `sent` would make of these exact times, had such a log stamped them."""
        if not self.resolution:
            return sent
        exact = sent + latency * self.at_end
        order, read = np.argsort(exact, kind="stable"), np.empty(len(sent))
        rounded = exact[order] // self.resolution * self.resolution
        read[order] = self.sent(rounded, latency[order], "replayed log")
        return read


@kernel
def _ends_in_a_queue(sent: Floats, service: Floats, workers: int) -> Floats:
    """Return when each request ends, first come, first served."""
    free, ended = [-np.inf] * workers, np.empty(len(sent))
    for at in range(len(sent)):
        ended[at] = max(sent[at], free[0]) + service[at]
        heapq.heapreplace(free, ended[at])
    return ended


@kernel
def _ends_on_shared_cores(sent: Floats, service: Floats, cores: int) -> Floats:
    """Return when each request ends under processor sharing.

    The virtual time is the work that a request would have had, had it been there from the start.
    """
    busy, ended = [(np.inf, -1)], np.empty(len(sent))
    now = virtual_time = 0.0
    for at in range(len(sent) + 1):
        until = sent[at] if at < len(sent) else np.inf
        while len(busy) > 1:
            speed = min(1.0, cores / (len(busy) - 1))
            due = now + (busy[0][0] - virtual_time) / speed
            if due > until:
                virtual_time += (until - now) * speed
                break
            virtual_time, request = heapq.heappop(busy)
            now = ended[request] = due
        if at < len(sent):
            now = until
            heapq.heappush(busy, (virtual_time + service[at], at))
    return ended
