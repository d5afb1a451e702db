"""When requests were sent, from stamps that may be rounded and may mark their ends."""

from dataclasses import dataclass

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.draws import Draws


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
