"""The metrics of queues, workers and their cost."""

import math
from collections.abc import Mapping

import numpy as np

from cat_sim.config.platform_metrics import OF_COST
from cat_sim.serving.options import MAIN_POOL, Platform
from cat_sim.serving.records import Records, Span

ByPool = dict[str, dict[str, float]]
"""Pool -> metric -> value."""


def usage(readings: Records, platform: Platform, span: Span) -> ByPool:
    """Costs cover the whole run, and the rest the time within `span`."""
    times, found = readings["time"], {}
    start, end = np.clip(span, 0, times[-1])
    within = (times >= start) & (np.concatenate([[0], times[:-1]]) <= end)
    for (name, options), pool in zip(
        platform.network.pools.items(), readings["pools"].T, strict=True
    ):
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


def flattened(by_pool: Mapping[str, Mapping[str, float]], platform: Platform) -> dict[str, float]:
    """Each pool's metrics as `metric.pool`, and the platform's under their bare names.

    Costs add up. Any other is the highest of the named pools', or the short form's main pool's.
    """
    flat = {f"{key}.{pool}": value for pool, own in by_pool.items() for key, value in own.items()}
    for metric in {key for own in by_pool.values() for key in own}:
        values = [own[metric] for own in by_pool.values() if metric in own]
        if metric in OF_COST:
            flat[metric] = sum(values)
        else:
            flat[metric] = np.fmax.reduce(values) if platform.pools else by_pool[MAIN_POOL][metric]
    return flat
