"""Whether a platform was asked for more than it could give."""

from dataclasses import dataclass

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.serving.demand import MAX_BINS, Demand
from cat_sim.serving.options import MAIN_POOL, Platform
from cat_sim.serving.simulation import History
from cat_sim.studies.platform.pools import ByPool

# Demand is a sum over bins and quantiles, so a load of exactly 1 comes out a hair below it.
_FULL = 0.999
_INSTANT = 5.0
"""The seconds within which a sharper burst must be served."""


@dataclass(frozen=True)
class Overload:
    peaks: ByPool
    """Of each pool, in its busiest window."""
    cause: str | None
    """Why the run counts as overloaded, if it does."""


def overload(history: History, platform: Platform, demand: Demand, window: float) -> Overload:
    """Overload is a window that asks for all the workers or cores that serve, or a collapse."""
    readings, read = history.readings, history.readings["time"]
    # A window that is longer than a peak of arrivals would average it away.
    window = max(min(window, max(demand.shortest_peak(), _INSTANT), read[-1]), 1)
    # The readings of a long run are further apart than a window, and a burst could fall between.
    moments = np.union1d(read, np.arange(0, read[-1], max(window / 4, read[-1] / MAX_BINS)))

    def in_window(totals: Floats) -> Floats:
        return np.interp(moments, read, totals) - np.interp(moments - window, read, totals)

    def workers(totals: Floats) -> Floats:
        # Early windows reach back before the start, when the pool was as large as at the start.
        return (in_window(totals) / np.clip(moments, 1e-9, window))[1:]

    peaks, short, by_cpu = {}, [], set()
    for number, (name, options) in enumerate(platform.network.pools.items()):
        pool = readings["pools"][:, number]
        busy = in_window(pool["worked"]) / np.maximum(in_window(pool["supplied"]), 1e-6)
        peaks[name] = peak = {
            "peak_load": 0.0,
            "worst_utilization": np.clip(busy[moments >= min(window, moments[-1])].max(), 0, 1),
        }
        for cores in (False, True) if options.cores else (False,):
            asked, prefix = demand.on(name, moments, window, cores), "cores_" * cores
            there = np.maximum(workers(pool[f"{prefix}ready"]), min(options.cores or 1, 1))
            load = float((asked[1:] / there).max(initial=0))
            peak.setdefault("peak_demand", float(asked.max()))
            if cores and load > peak["peak_load"]:
                by_cpu.add(name)
            peak["peak_load"] = max(peak["peak_load"], load)
            supplied = pool[f"{prefix}supplied"]
            serving = supplied - _frozen(read, supplied, options.stall_spans)
            if number == 0:
                serving -= _retraining(history, platform)
            if (asked[1:] > np.maximum(_FULL * workers(serving), 0) + 1e-6).any():
                short.append(name)

    if short:
        worst = max(short, key=lambda name: peaks[name]["peak_load"])
        return Overload(peaks, _shortage(worst, peaks[worst], platform, worst in by_cpu))
    failing = in_window(readings["timeouts"]) > in_window(readings["requests"])
    queued = in_window(readings["pools"]["waited"].sum(axis=1)) > window
    collapse = "requests queue, and more attempts time out than requests end"
    return Overload(peaks, collapse if (failing & queued).any() else None)


def _shortage(pool: str, peak: dict[str, float], platform: Platform, by_cpu: bool) -> str:
    workers = f"{peak['peak_demand']:,.2f} workers"
    if peak["peak_load"] <= _FULL:
        whom = f"the pool {pool}" if platform.pools else "it"
        return f"an outage, a stall or a retraining leaves {whom} too few workers"
    if by_cpu:
        whose = f"the cores of the pool {pool}" if platform.pools else "its cores"
        return f"its students ask {whose} for {peak['peak_load']:.0%} of what they can compute"
    if platform.pools:
        return f"its students ask the pool {pool} for {peak['peak_load']:.0%} of what it can serve"
    if pool == MAIN_POOL:
        return f"its students need {workers} at the peak"
    return f"its diagnoses need {workers} of their own at the peak"


def _frozen(moments: Floats, supplied: Floats, stalls: Floats) -> Floats:
    """The seconds of workers or cores so far that stalls have frozen."""
    frozen = np.zeros(len(moments))
    for start, end in stalls:
        so_far = np.interp(np.clip(moments, start, end), moments, supplied)
        frozen += so_far - so_far[0]
    return frozen


def _retraining(history: History, platform: Platform) -> Floats:
    """The worker-seconds so far that retrainings have taken."""
    moments = history.readings["time"]
    taken = np.zeros(len(moments))
    if retraining := platform.retraining:
        for start in (time for time, event, _ in history.events if event == "retraining"):
            taken += retraining.workers * np.clip(moments - start, 0, retraining.duration)
    return taken
