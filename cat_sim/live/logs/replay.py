"""A log's requests, sent again at their own times to a server that is being tried out."""

import heapq
from dataclasses import dataclass

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.draws import Draws
from cat_sim.jit import kernel


@dataclass(frozen=True)
class Server:
    at_once: int
    """How many requests it works on at full speed."""
    shares: bool = False
    """Whether more of them share those cores, or else queue for a worker."""
    delay: float = 0.0
    """The part of each latency that takes no worker."""

    def latencies(self, sent: Floats, service: Floats) -> Floats:
        """Of requests that are in the order in which they were sent."""
        ended = (_shared if self.shares else _queued)(sent, service, self.at_once)
        return ended - sent + self.delay


@kernel
def _queued(sent: Floats, service: Floats, workers: int) -> Floats:
    free, ended = [-np.inf] * workers, np.empty(len(sent))
    for at in range(len(sent)):
        ended[at] = max(sent[at], free[0]) + service[at]
        heapq.heapreplace(free, ended[at])
    return ended


@kernel
def _shared(sent: Floats, service: Floats, cores: int) -> Floats:
    """`done` is the work that a request would have had, had it been there from the start."""
    busy, ended = [(np.inf, -1)], np.empty(len(sent))
    now = done = 0.0
    for at in range(len(sent) + 1):
        until = sent[at] if at < len(sent) else np.inf
        while len(busy) > 1:
            speed = min(1.0, cores / (len(busy) - 1))
            due = now + (busy[0][0] - done) / speed
            if due > until:
                done += (until - now) * speed
                break
            done, request = heapq.heappop(busy)
            now = ended[request] = due
        if at < len(sent):
            now = until
            heapq.heappush(busy, (done + service[at], at))
    return ended


@dataclass(frozen=True)
class Stamps:
    resolution: float
    """What times are rounded down to, or 0."""
    at_end: bool

    def sent(self, stamps: Floats, latency: Floats, chance: str = "log") -> Floats:
        """Sorted stamps that were rounded get a place within their second, in their order."""
        if self.resolution:
            within = self.resolution * Draws().generator(chance).random(len(stamps))
            stamps = np.sort(stamps + within)
        return stamps - latency * self.at_end

    def as_read(self, sent: Floats, latency: Floats) -> Floats:
        """What would be made of these exact times, had they gone through such a log."""
        if not self.resolution:
            return sent
        exact = sent + latency * self.at_end
        order, read = np.argsort(exact, kind="stable"), np.empty(len(sent))
        rounded = exact[order] // self.resolution * self.resolution
        read[order] = self.sent(rounded, latency[order], "replayed log")
        return read
