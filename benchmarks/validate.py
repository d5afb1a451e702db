"""The platform's simulation against real servers on loopback: `make validate`.

Each system is driven at a low load, and service times are taken from that, as by `init --log`. With
the true numbers of workers, the simulation then predicts a high load and an overload. Nothing that
was measured at those loads is used. Nothing else should run on the machine meanwhile.
"""

import argparse
import copy
import json
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from benchmarks.servers import nginx, nginx_program, started
from cat_sim.config.loading import Document
from cat_sim.data.request_logs.requests import read_requests
from cat_sim.errors import Note
from cat_sim.live.comparison import Measurement, Prediction
from cat_sim.live.drive import TargetServer, load_spec, send_load
from cat_sim.live.logs.starter import starter_scenario
from cat_sim.live.logs.visits import LoggedVisits
from cat_sim.live.scenario import open_task
from cat_sim.metrics.verdicts import agrees
from cat_sim.serving.workload.distributions import mean_time

LENGTH = 5
HEALTHY, OVERLOADED = 0.8, 1.5
HIGHEST_CALIBRATION = 0.6
COLLAPSED_BELOW = 0.9
"""The completion rate."""
REPLICATIONS = 20

Platform = dict[str, Any]


@dataclass(frozen=True)
class System:
    key: str
    name: str
    start: Callable[[Path], AbstractContextManager[str]]
    workers: int
    """How many requests it serves at once."""
    model: Callable[[Platform, Path], Platform] = lambda platform, folder: platform
    """From what `init --log` writes, and the calibration's folder, to a scenario's `platform`."""
    low_rate: float = 9.0
    """Requests a second."""
    timeout: float = 3.0
    seconds: tuple[int, int, int] = (180, 180, 60)
    """Of arrivals, at each of the three loads."""
    computes: bool = False
    """Then it needs a core to itself, and a calibration whose load rises."""


@contextmanager
def one_queue(folder: Path) -> Iterator[str]:
    with started("benchmarks.sleeper", "--length", LENGTH, "--workers", 8) as (url, _):
        yield url


@contextmanager
def four_pods(folder: Path) -> Iterator[str]:
    with ExitStack() as stack:
        pod = "benchmarks.sleeper", "--length", LENGTH, "--workers", 2
        pods = [stack.enter_context(started(*pod))[0] for _ in range(4)]
        yield stack.enter_context(nginx(folder / "nginx", pods))


@contextmanager
def with_database(folder: Path) -> Iterator[str]:
    sizes = "--length", LENGTH, "--workers", 32, "--database", 6
    with started("benchmarks.sleeper", *sizes, "--queries", folder / "queries.txt") as (url, _):
        yield url


@contextmanager
def cat_sim_serve(rule: str, items: int, folder: Path) -> Iterator[str]:
    """The rule and the bank make it slow enough for one load generator to overload it."""
    test = {"strategies": {"test": {"then": rule, "stop": {"length": LENGTH}}}}
    test["data"] = {"bank": {"items": items, "concepts": 8}}
    file = folder / "served.yaml"
    file.write_text(yaml.dump(scenario(SIMPLE) | test))
    with started("cat_sim", "serve", file, "--port", 0) as (url, _):
        yield url


def database_model(platform: Platform, folder: Path) -> Platform:
    """The database's own log times the queries. The rest of a latency is the web worker's."""
    queries = np.loadtxt(folder / "queries.txt")
    pd.DataFrame({"seconds": queries}).to_csv(file := folder / "queries.csv", index=False)
    own = pd.read_parquet(folder / "requests.parquet")["latency"].mean() - queries.mean()
    query = {"pool": "db", "service": {"use": "samples", "file": str(file)}}
    step = {"pool": "web", "service": float(own), "calls": [query]}
    pools = {"web": {"workers": 32}, "db": {"workers": 6}}
    return {"pools": pools, "routes": {kind: copy.deepcopy(step) for kind in SIMPLE["service"]}}


def in_four_pods(platform: Platform, folder: Path) -> Platform:
    return platform | {"workers": 2, "replicas": 4}


SIMPLE: Platform = {"workers": 8, "service": {"next_item": 0.2, "diagnosis": 0.2}}
STEADY = partial(cat_sim_serve, "benchmarks.steady_rule:SteadyRule", 1000)
QUICK = partial(cat_sim_serve, "a_rule", 100_000)
SYSTEMS = [
    System("queue", "One queue", one_queue, 8),
    System("pods", "Four pods behind nginx", four_pods, 8, in_four_pods),
    System("database", "A database pool", with_database, 6, database_model),
    System("waiting", "cat-sim serve, waiting", STEADY, 1, low_rate=3.0),
    System(
        "computing",
        "cat-sim serve, computing",
        QUICK,
        1,
        low_rate=12.0,
        timeout=1.0,
        seconds=(60, 40, 20),
        computes=True,
    ),
]


def scenario(platform: Platform, arrivals: Path | None = None) -> dict[str, Any]:
    trace = {"use": "trace", "file": str(arrivals)} if arrivals else {"rate": 1, "duration": 1}
    return {
        "study": "platform",
        "seed": 1,
        "data": {"bank": {"items": 20, "concepts": 1}},
        "strategies": {"test": {"then": "random", "stop": {"length": LENGTH}}},
        "arrivals": trace,
        "think_time": {"use": "lognormal", "median": 0.8, "sigma": 0.5},
        "platform": platform,
    }


@dataclass(frozen=True)
class Drive:
    """One load on one system. What it measured is kept in its folder, and is not measured again."""

    system: System
    folder: Path
    platform: Platform
    rates: list[float]
    """Requests a second, in equal parts of `seconds`."""
    seconds: float

    @property
    def is_done(self) -> bool:
        return (self.folder / "drive.json").exists()

    def task(self) -> Any:
        """The drive and every replication share random arrivals, so that all meet the same load."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if not (file := self.folder / "arrivals.csv").exists():
            rng, part = np.random.default_rng(1), self.seconds / len(self.rates)
            times = [
                rng.uniform(at * part, (at + 1) * part, round(rate * part / (LENGTH + 1)))
                for at, rate in enumerate(self.rates)
            ]
            pd.DataFrame({"time": np.sort(np.concatenate(times))}).to_csv(file, index=False)
        return open_task(Document.open(scenario(self.platform, file)))

    def keep(self, measured: Measurement) -> None:
        measured.requests.to_parquet(self.folder / "requests.parquet", index=False)
        measured.sessions.to_parquet(self.folder / "sessions.parquet", index=False)
        drive_metrics = measured.drive_metrics | {"load_average": os.getloadavg()[0]}
        (self.folder / "drive.json").write_text(json.dumps(drive_metrics))

    def measured(self) -> Measurement:
        tables = (
            pd.read_parquet(self.folder / f"{one}.parquet") for one in ("sessions", "requests")
        )
        drive_metrics = json.loads((self.folder / "drive.json").read_text())
        return Measurement(*tables, drive_metrics=drive_metrics)


def drive_together(drives: list[Drive]) -> None:
    if not (drives := [one for one in drives if not one.is_done]):
        return
    names = ", ".join(one.folder.name for one in drives)
    print(f"{time.strftime('%H:%M:%S')} Driving {names}", file=sys.stderr)
    tasks = [one.task() for one in drives]
    with ExitStack() as stack, ThreadPoolExecutor(len(drives)) as threads:
        urls = [stack.enter_context(one.system.start(one.folder)) for one in drives]
        specs = [load_spec(task, TargetServer(url)) for task, url in zip(tasks, urls, strict=True)]
        for drive, measured in zip(drives, threads.map(send_load, specs), strict=True):
            drive.keep(measured)


def calibration(system: System, home: Path) -> Drive:
    """A rising load must stay below a share of a capacity that is not known yet.

    A quiet latency is longer than the work, so a probe gives a safe first rise. The capacity that
    is fitted to that rise sets the top of the second, which alone is used.
    """

    def drive(name: str, rates: list[float], seconds: float = system.seconds[0]) -> Drive:
        return Drive(system, home / f"{system.key}-{name}", SIMPLE, rates, seconds)

    def rising_to(full: float) -> list[float]:
        return (HIGHEST_CALIBRATION * full * np.linspace(0.25, 1, 4)).tolist()

    if not system.computes:
        return drive("low", [system.low_rate])
    drive_together([probe := drive("probe", [system.low_rate], 15)])
    quiet = probe.measured().requests["latency"].mean()
    drive_together([first := drive("first-rise", rising_to(1 / quiet))])
    return drive("second-rise", rising_to(capacity(calibrated(first))))


def calibrated(drive: Drive) -> Platform:
    system, folder = drive.system, drive.folder
    visits = LoggedVisits.of(read_requests(folder / "requests.parquet"), {})
    made = starter_scenario(visits, str(folder.resolve() / "made"), [], system.workers)
    for file, table in made.tables.items():
        table.to_csv(file, index=False)
    browser = {"timeout": system.timeout, "retry": {"attempts": 3}}
    return system.model(yaml.safe_load(made.text)["platform"], folder) | browser


def capacity(platform: Platform) -> float:
    """The requests a second that fill the busiest pool."""
    network = Document.open(scenario(platform)).cells()[0].scenario.platform.network
    work = dict.fromkeys(network.pools, 0.0)
    for kind, count in (("next_item", LENGTH), ("diagnosis", 1)):
        for hop in network.routes[kind]:
            for pool in filter(None, (hop.pool, *hop.callers)):
                work[pool] += count * mean_time(hop.service) / (LENGTH + 1)
    pools = network.pools.items()
    return float(min(pool.workers * pool.replicas / work[name] for name, pool in pools))


def p95_interval(requests: pd.DataFrame) -> tuple[float, float]:
    """A 95% bootstrap interval over 12 stretches of time, since neighbouring waits are alike."""
    blocks = np.array_split(requests.sort_values("sent")["latency"].to_numpy(), 12)
    picks = np.random.default_rng(0).integers(12, size=(1000, 12))
    p95s = [np.percentile(np.concatenate([blocks[at] for at in pick]), 95) for pick in picks]
    return tuple(np.percentile(p95s, [2.5, 97.5]))


def outcome(drive: Drive) -> dict[str, str]:
    task, measured = drive.task(), drive.measured()
    table = Prediction.of(task, REPLICATIONS).beside(measured, task.scenario).set_index("metric")
    p95, completion = table.loc["latency_p95"], table.loc["completion_rate"]
    low, high = p95_interval(measured.requests)
    error, collapsed = p95.predicted / p95.measured - 1, completion.measured < COLLAPSED_BELOW
    if drive.system.computes:
        close = abs(error) <= 0.25
    else:
        close = abs(error) <= 0.15 or low <= p95.predicted <= high
    holds = (collapsed or close) and agrees("completion_rate", *completion)
    holds = holds and collapsed == (completion.predicted < COLLAPSED_BELOW)
    rate = len(measured.sessions) * (LENGTH + 1) / drive.seconds
    return {
        "System": drive.system.name,
        "Load": f"{rate / capacity(drive.platform):.0%}",
        "Requests/s": f"{rate:.0f}",
        "Measured p95 (s)": f"{p95.measured:.3f} ({low:.3f} to {high:.3f})",
        "Predicted p95 (s)": f"{p95.predicted:.3f}",
        "Error": f"{error:+.0%}",
        "Completed": f"{completion.measured:.0%}",
        "Predicted": f"{completion.predicted:.0%} ({completion.low:.0%} to {completion.high:.0%})",
        "p95 lag (ms)": f"{1000 * measured.drive_metrics['lag_p95']:.0f}",
        "Load average": f"{measured.drive_metrics['load_average']:.1f}",
        "Verdict": "unsound"
        if not measured.drive_metrics["sound"]
        else "agrees"
        if holds
        else "DIFFERS",
    }


def validated(systems: list[System], loads: list[float], home: Path) -> list[dict[str, str]]:
    """These systems are driven all at once."""
    calibrations = [calibration(system, home) for system in systems]
    drive_together(calibrations)
    drives = []
    for system, platform in zip(systems, map(calibrated, calibrations), strict=True):
        for load in loads:
            folder = home / f"{system.key}-{100 * load:.0f}"
            seconds = system.seconds[1 + (load > 1)]
            drives.append(Drive(system, folder, platform, [load * capacity(platform)], seconds))
    for together in [[one] for one in drives] if systems[0].computes else [drives]:
        drive_together(together)
    return [*map(outcome, drives)]


def main() -> None:
    keys = [system.key for system in SYSTEMS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="keeps the drives, to use them again")
    parser.add_argument("--systems", nargs="+", choices=keys, default=keys)
    parser.add_argument("--loads", nargs="*", type=float, default=[HEALTHY, OVERLOADED])
    arguments = parser.parse_args()
    if "pods" in arguments.systems:
        nginx_program()
    warnings.simplefilter("ignore", Note)
    chosen, rows = [system for system in SYSTEMS if system.key in arguments.systems], []
    with tempfile.TemporaryDirectory() as temporary:
        for computes in (False, True):
            if systems := [system for system in chosen if system.computes == computes]:
                rows += validated(systems, arguments.loads, arguments.folder or Path(temporary))
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)) if rows else ():
        print("|", " | ".join(cells), "|")
    sys.exit(any(row["Verdict"] != "agrees" for row in rows))


if __name__ == "__main__":
    main()
