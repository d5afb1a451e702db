"""How busy the pools were, what they cost, and whether they were asked for too much."""

import math
from dataclasses import dataclass

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.metrics.platform import COST_METRICS
from cat_sim.serving.demand import MAX_BINS, Demand
from cat_sim.serving.options import MAIN_POOL, Platform
from cat_sim.serving.records import Records, Span
from cat_sim.serving.simulation import History

ByPool = dict[str, dict[str, float]]
"""The value of each metric in each pool."""

# Demand is a sum over bins and quantiles, so a load of exactly 1 comes out a hair below it.
_FULL = 0.999
_SHORTEST_WINDOW = 5.0
"""A sharper burst than this many seconds must be served within as many."""
_COLLAPSE = "requests queue, and more attempts time out than requests end"


def pool_usage(readings: Records, platform: Platform, span: Span) -> ByPool:
    """Measure each pool. Costs cover the whole run, and the rest the time within `span`."""
    times, pools, found = readings["time"], platform.network.pools, {}
    start, end = np.clip(span, 0, times[-1])
    within = (times >= start) & (np.concatenate([[0], times[:-1]]) <= end)
    for (name, options), pool in zip(pools.items(), readings["pools"].T, strict=True):
        worked, supplied, waited, wasted, computed, cores = (
            max(0.0, np.diff(np.interp([start, end], times, pool[total]))[0])
            for total in ("worked", "supplied", "waited", "wasted", "computed", "cores_supplied")
        )
        found[name] = {
            "utilization": min(worked / supplied, 1) if supplied else math.nan,
            "queue_mean": waited / (end - start) if end > start else math.nan,
            "queue_max": pool["longest"][within].max(),
            "wasted_share": min(wasted / worked, 1) if worked else 0.0,
            "worker_hours": pool["paid"][-1] / 3600,
        }
        if options.cores:
            found[name]["cpu_utilization"] = min(computed / cores, 1) if cores else math.nan
        if options.is_priced:
            hourly = (options.price or 0) / options.workers + (options.worker_price or 0)
            found[name]["cost"] = hourly * found[name]["worker_hours"]
    return found


def flatten(by_pool: ByPool, platform: Platform) -> dict[str, float]:
    """List each pool's metrics as `metric.pool`, and the platform's under their bare names.

    Costs add up. Any other is the highest of the named pools', or the short form's main pool's.
    """
    flat = {f"{key}.{pool}": value for pool, own in by_pool.items() for key, value in own.items()}
    for metric in dict.fromkeys(key for own in by_pool.values() for key in own):
        values = [own[metric] for own in by_pool.values() if metric in own]
        if metric in COST_METRICS:
            flat[metric] = sum(values)
        else:
            flat[metric] = np.fmax.reduce(values) if platform.pools else by_pool[MAIN_POOL][metric]
    return flat


@dataclass(frozen=True)
class Overload:
    peaks: ByPool
    """Each pool's metrics in its busiest window."""
    cause: str | None
    """Why the run counts as overloaded, if it does."""


def find_overload(history: History, platform: Platform, demand: Demand, window: float) -> Overload:
    """Look for a window that asks for all the workers or cores that serve, or for a collapse."""
    readings, times = history.readings, history.readings["time"]
    # A window that is longer than a peak of arrivals would average it away.
    width = max(min(window, max(demand.shortest_peak(), _SHORTEST_WINDOW), times[-1]), 1)
    windows = _SlidingWindows(times, width)
    peaks, causes = {}, {}
    for number, (name, options) in enumerate(platform.network.pools.items()):
        pool = readings["pools"][:, number]
        retraining = _lost_to_retraining(history, platform) if number == 0 else 0
        loads, demands, is_overloaded = [], [], False
        for of_cores in (False, True) if options.cores else (False,):
            asked = demand.on(name, windows.ends, width, of_cores)
            prefix = "cores_" if of_cores else ""
            ready, supplied = pool[f"{prefix}ready"], pool[f"{prefix}supplied"]
            capacity = np.maximum(windows.means(ready), min(options.cores or 1, 1))
            loads.append(float((asked[1:] / capacity).max(initial=0)))
            demands.append(float(asked.max()))
            serving = supplied - _lost_to_stalls(times, supplied, options.stall_spans) - retraining
            is_overloaded |= (asked[1:] > (_FULL * windows.means(serving)).clip(0) + 1e-6).any()
        peaks[name] = {
            "peak_load": max(loads),
            "worst_utilization": _worst_utilization(pool, windows),
            "peak_demand": demands[0],
        }
        if is_overloaded:
            causes[name] = _describe(name, peaks[name], platform, by_cpu=loads[-1] > loads[0])
    if causes:
        return Overload(peaks, causes[max(causes, key=lambda name: peaks[name]["peak_load"])])
    return Overload(peaks, _COLLAPSE if _collapses(readings, windows) else None)


class _SlidingWindows:
    """Overlapping windows of one width, over running totals that were read at some `times`."""

    def __init__(self, times: Floats, width: float) -> None:
        self.times, self.width = times, width
        # A long run's readings are further apart than a window, and a burst could fall between.
        self.ends = np.union1d(times, np.arange(0, times[-1], max(width / 4, times[-1] / MAX_BINS)))

    def sums(self, totals: Floats) -> Floats:
        at_start = np.interp(self.ends - self.width, self.times, totals)
        return np.interp(self.ends, self.times, totals) - at_start

    def means(self, totals: Floats) -> Floats:
        """Average over the part of each window that lies in the run. The first has none."""
        return (self.sums(totals) / np.clip(self.ends, 1e-9, self.width))[1:]


def _worst_utilization(pool: Records, windows: _SlidingWindows) -> float:
    busy = windows.sums(pool["worked"]) / np.maximum(windows.sums(pool["supplied"]), 1e-6)
    return np.clip(busy[windows.ends >= min(windows.width, windows.ends[-1])].max(), 0, 1)


def _collapses(readings: Records, windows: _SlidingWindows) -> bool:
    failing = windows.sums(readings["timeouts"]) > windows.sums(readings["requests"])
    queued = windows.sums(readings["pools"]["waited"].sum(axis=1)) > windows.width
    return bool((failing & queued).any())


def _describe(pool: str, peak: dict[str, float], platform: Platform, by_cpu: bool) -> str:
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


def _lost_to_stalls(times: Floats, supplied: Floats, stalls: Floats) -> Floats:
    """Sum the seconds of workers or cores that stalls have taken by each time."""
    lost = np.zeros(len(times))
    for start, end in stalls:
        so_far = np.interp(np.clip(times, start, end), times, supplied)
        lost += so_far - so_far[0]
    return lost


def _lost_to_retraining(history: History, platform: Platform) -> Floats:
    """Sum the seconds of workers that retrainings have taken by each reading."""
    times = history.readings["time"]
    lost = np.zeros(len(times))
    if retraining := platform.retraining:
        for start in (time for time, event, _ in history.events if event == "retraining"):
            lost += retraining.workers * np.clip(times - start, 0, retraining.duration)
    return lost
