"""A platform's run in windows of time: the tables `timeline` and `incident`."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats
from cat_sim.config.platform import PlatformScenario
from cat_sim.serving.demand import Demand
from cat_sim.serving.processes.monitor import COUNTERS, thin_readings
from cat_sim.serving.records import Records
from cat_sim.serving.simulation import History
from cat_sim.serving.workload.arrivals import Arrivals, end_of_arrivals
from cat_sim.studies.tables import NamedTable

_USUAL_WINDOWS = 200
_MAX_WINDOWS = 500
_INCIDENT_WINDOWS = 120
_INCIDENT_SHARE = 0.3
"""Trouble that takes more of the run than this needs no close-up."""
_STANDS_OUT = 4
"""How many times its usual level trouble must reach to be an incident."""
_CALM = 0.05
"""An incident is over when the trouble is down to this share of its peak."""


def timeline_tables(
    history: History, scenario: PlatformScenario, demand: Demand
) -> Iterator[NamedTable]:
    """Yield `timeline` for the whole run, and `incident` for its worst trouble in short windows."""
    coarse = _coarse_readings(history, scenario.arrivals)
    yield "timeline", _table(history, scenario, demand, coarse, coarse["time"][1])
    if (fine := _incident_readings(history.readings)) is not None:
        # The time before and after it makes a window each, so that the counts start right.
        readings = np.concatenate([history.readings[:1], fine, history.readings[-1:]])
        width = fine["time"][1] - fine["time"][0]
        yield "incident", _table(history, scenario, demand, readings, width)[1:-1]


def _table(
    history: History, scenario: PlatformScenario, demand: Demand, readings: Records, width: float
) -> pd.DataFrame:
    """Make a row for each window. The first pool has the bare columns, such as `queue`."""
    pools = {
        name: _pool_columns(readings, number, name, demand, max(width, 1), bool(options.cores))
        for number, (name, options) in enumerate(scenario.platform.network.pools.items())
    }
    targets = (metric.partition(".") for metric in scenario.targets)
    kinds = dict.fromkeys(kind for name, _, kind in targets if kind and "latency" in name)
    traffic = history.timeline(readings["time"], readings["requests"].astype(int), list(kinds))
    names, first_pool = list(traffic), next(iter(pools.values()))
    order = [
        *names[: names.index("requests") + 1],
        *(name for name in COUNTERS if name != "reconnects"),
        *("waiting_room", "students", *first_pool),
        *names[names.index("latency_p50") :],
        *("errors", "reconnects"),
    ]
    found = {name: column.to_numpy() for name, column in traffic.items()} | first_pool
    found |= {name: np.diff(readings[name]).astype(int) for name in COUNTERS}
    columns = {name: found[name] for name in order}
    if len(pools) > 1:
        columns |= {f"{key}.{name}": one for name, own in pools.items() for key, one in own.items()}
    return pd.DataFrame({name: values.round(9) for name, values in columns.items()})


def _pool_columns(
    readings: Records, number: int, name: str, demand: Demand, width: float, has_cores: bool
) -> dict[str, np.ndarray]:
    edges, pool = readings["time"], readings["pools"][:, number]
    ends = edges[:-1] + width
    with np.errstate(invalid="ignore", divide="ignore"):
        waited, worked, supplied, computed, cores = (
            np.diff(pool[total]) / np.diff(edges)
            for total in ("waited", "worked", "supplied", "computed", "cores_supplied")
        )
        utilization = np.clip(worked / supplied, 0, 1)

    def asked(of_cores: bool) -> Floats:
        # The last window may be wider than the others.
        last_end, last_width = np.maximum(edges, ends[-1])[-1:], max(edges[-1] - edges[-2], width)
        last = demand.on(name, last_end, last_width, of_cores)
        return np.append(demand.on(name, ends, width, of_cores)[:-1], last)

    columns = {
        "queue": np.maximum(waited, 0),
        "queue_max": pool["longest"][1:].astype(int),
        "workers": supplied,
        "busy": np.maximum(worked, 0),
        "demand": asked(False),
        "utilization": utilization,
    }
    if has_cores:
        columns |= {"cores": cores, "cpu": np.maximum(computed, 0), "cpu_demand": asked(True)}
    return columns


def _incident_readings(readings: Records) -> Records | None:
    """Pick the readings around the peak of waiting and failing, if it stands out and is short."""
    times, failures = readings["time"], readings["timeouts"] + readings["refusals"]
    so_far = readings["pools"]["waited"].sum(axis=1) + failures
    trouble = np.diff(so_far) / np.maximum(np.diff(times), 1)
    if trouble.max() < max(1, _STANDS_OUT * trouble.mean()):
        return None
    peak, calm = trouble.argmax(), np.flatnonzero(trouble < _CALM * trouble.max())
    start, stop = calm[calm < peak].max(initial=-1) + 1, calm[calm > peak].min(initial=len(trouble))
    if times[stop] - times[start] > _INCIDENT_SHARE * times[-1]:
        return None
    margin = max((stop - start) // 2, 10)
    around = readings[max(start - margin, 0) : stop + 2 * margin + 1]
    return _in_windows(around, math.ceil(len(around) / _INCIDENT_WINDOWS))


def _coarse_readings(history: History, arrivals: Arrivals) -> Records:
    """Thin the readings to a width that replications share, unless one runs very long."""
    readings, store = history.readings, history.releases.stores[0]
    median_think = history.scripts.thinking.base.quantile(np.array([0.5]))[0]
    last_arrival = max(end_of_arrivals(arrivals), history.times.max(initial=0))
    expected = min(last_arrival + store.release.length * median_think, 4 * readings["time"][-1])
    width = max(expected / _USUAL_WINDOWS, readings["time"][-1] / _MAX_WINDOWS, 1)
    step = max(readings["time"][1], 1)
    return _in_windows(readings, max(1, round(2 ** math.ceil(math.log2(width)) / step)))


def _in_windows(readings: Records, every: int) -> Records:
    """Thin the readings. A short last window joins the one before, or it would give wild rates."""
    kept = thin_readings(readings, every)
    if len(kept) > 2 and np.diff(kept["time"][-2:])[0] < 0.999 * np.diff(kept["time"][:2])[0]:
        longest = kept["pools"]["longest"]
        longest[-1] = np.maximum(longest[-1], longest[-2])
        return np.delete(kept, -2)
    return kept
