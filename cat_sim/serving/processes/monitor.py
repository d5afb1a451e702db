"""Running totals of a platform, read at regular times."""

from collections.abc import Sequence

import numpy as np

from cat_sim.serving.kernel.driver import Kernel, Process
from cat_sim.serving.kernel.state import AREAS, METER
from cat_sim.serving.processes.pool import RunningPool
from cat_sim.serving.records import Records

MAX_READINGS = 4096
COUNTERS = ("timeouts", "retries", "refusals", "reconnects")


class Monitor:
    """Reads every second at first, and half as often whenever it holds too many readings.

    Readings are totals since the start, so thinning them loses nothing but detail. The exception
    is `longest`, the longest queue since the reading before.
    """

    def __init__(self, kernel: Kernel, pools: Sequence[RunningPool]) -> None:
        self._kernel, self._pools = kernel, pools
        counters = [(name, float) for name in ("time", "requests", *COUNTERS)]
        meters = "pools", np.dtype(METER.descr), (len(pools),)
        self._readings = np.zeros(MAX_READINGS + 1, [*counters, meters])
        # A row of plain numbers is many times quicker to write than a record.
        self._rows = self._readings.view(float).reshape(len(self._readings), -1)
        self._meters, self._count = kernel.state.meters.view(float), 1
        kernel.env.process(self._watch())

    def close(self) -> Records:
        """All the readings, from time 0 to now."""
        now, longest = self._kernel.now, self._kernel.state.meters["longest"]
        if self._count > 1 and self._readings["time"][self._count - 1] == now:
            self._count -= 1
            np.maximum(longest, self._readings["pools"]["longest"][self._count], out=longest)
        self._read(now)
        readings = self._readings[: self._count + 1].copy()
        for pool, meter in zip(self._pools, readings["pools"].T, strict=True):
            for area in AREAS:
                meter[area] = pool.area(meter, area, readings["time"])
        return readings

    def _read(self, now: float) -> None:
        row, counts = self._rows[self._count], self._kernel.counts
        row[0], row[1 : 1 + len(counts)], row[1 + len(counts) :] = now, counts, self._meters

    def _watch(self) -> Process:
        env, meters, step = self._kernel.env, self._kernel.state.meters, 1
        longest, waiting = meters["longest"], meters["waiting"]
        while True:
            yield env.timeout(step)
            self._read(env.now)
            longest[:] = waiting
            if self._count == MAX_READINGS:
                self._count //= 2
                self._readings[: self._count + 1] = thin_readings(self._readings, 2)
                step *= 2
            self._count += 1


def thin_readings(readings: Records, every: int) -> Records:
    """The first reading, each `every`th after it, and the last."""
    kept = np.union1d(np.arange(0, len(readings), every), len(readings) - 1)
    fewer = readings[kept]
    longest = readings["pools"]["longest"]
    fewer["pools"]["longest"][1:] = np.maximum.reduceat(longest, kept[:-1] + 1)
    return fewer
