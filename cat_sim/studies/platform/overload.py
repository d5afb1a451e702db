"""Whether a platform was asked for more than it could give."""

from dataclasses import dataclass

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.serving.arrivals import Arrivals
from cat_sim.serving.demand import demand
from cat_sim.serving.simulation import History
from cat_sim.studies.platform.timeline import kinds_by_pool

# Demand is a sum over bins and quantiles, so a load of exactly 1 comes out a hair below it.
_FULL = 0.999


@dataclass(frozen=True)
class Strain:
    peak_demand: float
    """The workers of the main pool that the busiest window asks for."""
    overloaded: bool


def strain(history: History, arrivals: Arrivals, window: float) -> Strain:
    """Overload is a window that asks for all the workers there are, or a collapse.

    In a collapse requests queue, and more attempts time out than requests end.
    """
    readings = history.readings
    moments = readings["time"]

    def in_window(totals: Floats) -> Floats:
        return totals - np.interp(moments - window, moments, totals)

    # Early windows reach back before the start, when the platform was as large as at the start.
    span = np.clip(moments, 1e-9, window)
    peaks, overloaded = [], False
    for pool, kinds in zip(readings["pools"].T, kinds_by_pool(history), strict=True):
        asked = demand(history, arrivals, moments, window, kinds)
        peaks.append(float(asked.max()))
        workers = in_window(pool["supplied"]) / span
        overloaded |= bool((asked > _FULL * workers + 1e-6)[1:].any())
        failing = in_window(readings["timeouts"]) > in_window(readings["requests"])
        overloaded |= bool((failing & (in_window(pool["waited"]) > window)).any())
    return Strain(peaks[0], overloaded)
