"""The running totals of a platform, read at regular times."""

from collections.abc import Sequence

import numpy as np

from cat_sim.serving.kernel.driver import Kernel, Process
from cat_sim.serving.kernel.state import INTEGRALS, METER
from cat_sim.serving.processes.pool import RunningPool
from cat_sim.serving.records import Records

MAX_READINGS = 4096
COUNTERS = ("timeouts", "retries", "refusals", "reconnects")


class Monitor:
    """Reads the counts and the pools' meters every second, and less often in a long run.

    Readings are totals since the start, so thinning them loses nothing but detail. The exception
    is `longest`, the longest queue since the reading before.
    """

    def __init__(self, kernel: Kernel, pools: Sequence[RunningPool]) -> None:
        self._kernel, self._pools = kernel, pools
        counters = [(name, float) for name in ("time", "requests", *COUNTERS)]
        meters = "pools", np.dtype(METER.descr), (len(pools),)
        self._readings = np.zeros(MAX_READINGS + 1, [*counters, meters])
        self._next = 1
        # Rows of plain numbers are many times quicker to write than records.
        numbers = self._readings.view(float).reshape(len(self._readings), -1)
        self._times, self._counts, self._meters = np.split(numbers, [1, len(counters)], axis=1)
        self._current_meters = kernel.state.meters.view(float)

    def watch(self) -> Process:
        env, meters, interval = self._kernel.env, self._kernel.state.meters, 1
        longest, waiting = meters["longest"], meters["waiting"]
        while True:
            yield env.timeout(interval)
            self._read(env.now)
            longest[:] = waiting
            if self._next == MAX_READINGS:
                self._next //= 2
                self._readings[: self._next + 1] = thin_readings(self._readings, 2)
                interval *= 2
            self._next += 1

    def close(self) -> Records:
        """Take a last reading, and return all of them."""
        now, longest = self._kernel.now, self._kernel.state.meters["longest"]
        if self._next > 1 and self._readings["time"][self._next - 1] == now:
            # It replaces the reading of this instant, which came before the kernel's events.
            self._next -= 1
            np.maximum(longest, self._readings["pools"]["longest"][self._next], out=longest)
        self._read(now)
        readings = self._readings[: self._next + 1].copy()
        for pool, meter in zip(self._pools, readings["pools"].T, strict=True):
            for name in INTEGRALS:
                meter[name] = pool.integral(meter, name, readings["time"])
        return readings

    def _read(self, now: float) -> None:
        self._times[self._next, 0] = now
        self._counts[self._next] = self._kernel.counts
        self._meters[self._next] = self._current_meters


def thin_readings(readings: Records, every: int) -> Records:
    """Keep the first reading, each `every`th after it, and the last."""
    kept = np.union1d(np.arange(0, len(readings), every), len(readings) - 1)
    fewer = readings[kept]
    longest = readings["pools"]["longest"]
    fewer["pools"]["longest"][1:] = np.maximum.reduceat(longest, kept[:-1] + 1)
    return fewer
