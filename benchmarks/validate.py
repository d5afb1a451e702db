"""The platform's simulation against real servers on loopback: `make validate`.

Each system is driven at a low load, and service times are taken from that, as by `init --log`. With
the true numbers of workers, the simulation then predicts a high load and an overload. Nothing that
was measured at those loads is used. Nothing else should run on the machine meanwhile.
"""

import copy
import os
import sys
import tempfile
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
from cat_sim.data.readers.requests import read_requests
from cat_sim.errors import Note
from cat_sim.live.comparison import Comparison
from cat_sim.live.drive import Target, load_plan, send_load
from cat_sim.live.logs.starter import starter
from cat_sim.live.logs.visits import LoggedVisits
from cat_sim.serving.demand import mean_of

LENGTH = 5
HEALTHY, OVERLOADED = 0.8, 1.5
TOLERANCE = 0.15
COLLAPSED_BELOW = 0.9
"""The completion rate."""

Platform = dict[str, Any]


@dataclass(frozen=True)
class System:
    name: str
    start: Callable[[Path], AbstractContextManager[str]]
    model: Callable[[Platform, Path], Platform]
    """From the service times at low load, and that run's folder, to a scenario's `platform`."""
    low_rate: float = 9.0
    """Requests a second."""
    timeout: float = 3.0
    seconds: tuple[int, int, int] = (180, 180, 60)
    """Of arrivals, at each of the three loads."""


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
    file.write_text(yaml.dump(scenario(SIMPLE, 1, 1) | test))
    with started("cat_sim", "serve", file, "--port", 0) as (url, _):
        yield url


def database_model(service: Platform, folder: Path) -> Platform:
    """The database's own log times the queries. The rest of a latency is the web worker's."""
    queries = np.loadtxt(folder / "queries.txt")
    pd.DataFrame({"seconds": queries}).to_csv(file := folder / "queries.csv", index=False)
    own = pd.read_parquet(folder / "run/requests.parquet")["latency"].mean() - queries.mean()
    query = {"pool": "db", "service": {"use": "samples", "file": str(file)}}
    step = {"pool": "web", "service": float(own), "calls": [query]}
    pools = {"web": {"workers": 32}, "db": {"workers": 6}}
    return {"pools": pools, "routes": {kind: copy.deepcopy(step) for kind in service}}


def pods_of(workers: int, replicas: int = 1) -> Callable[[Platform, Path], Platform]:
    return lambda service, folder: {"workers": workers, "replicas": replicas, "service": service}


SIMPLE = {"workers": 8, "service": {"next_item": 0.2, "diagnosis": 0.2}}
STEADY = partial(cat_sim_serve, "benchmarks.steady_rule:SteadyRule", 1000)
SLEEPERS = [
    System("One queue", one_queue, pods_of(8)),
    System("Four pods behind nginx", four_pods, pods_of(2, replicas=4)),
    System("A database pool", with_database, database_model),
    System("cat-sim serve, waiting", STEADY, pods_of(1), low_rate=3.0),
]
QUICK = partial(cat_sim_serve, "a_rule", 100_000)
COMPUTING = System("cat-sim serve, computing", QUICK, pods_of(1), 12.0, 1.0, (70, 40, 20))
"""A known limit: a core that was idle is slower than a busy one, unlike a simulated worker."""


def scenario(
    platform: Platform, rate: float, seconds: float, replications: int = 1
) -> dict[str, Any]:
    return {
        "study": "platform",
        "seed": 1,
        "data": {"bank": {"items": 20, "concepts": 1}},
        "strategies": {"test": {"then": "random", "stop": {"length": LENGTH}}},
        "arrivals": {"rate": rate / (LENGTH + 1), "duration": seconds},
        "think_time": {"use": "lognormal", "median": 0.8, "sigma": 0.5},
        "replications": replications,
        "platform": platform,
    }


def drive_together(cases: list[tuple[System, Path, dict[str, Any]]]) -> None:
    """Drive each system with a scenario, into `run` in its folder, as `cat-sim drive` does.

    All predictions are made first, so that making them disturbs no measurement.
    """
    comparisons = []
    for _, folder, values in cases:
        folder.mkdir()
        comparisons.append(Comparison(Document.open(values), folder / "run", overwrite=False))
        comparisons[-1].predict()
    with ExitStack() as stack, ThreadPoolExecutor(len(cases)) as threads:
        urls = [stack.enter_context(system.start(folder)) for system, folder, _ in cases]
        plans = [
            load_plan(one.task, Target(url)) for one, url in zip(comparisons, urls, strict=True)
        ]
        measurements = list(threads.map(send_load, plans))
    for comparison, measured in zip(comparisons, measurements, strict=True):
        comparison.write(measured, [])


def calibrate(systems: list[System], home: Path) -> list[Platform]:
    cases = [
        (one, home / f"{one.name}, low", scenario(SIMPLE, one.low_rate, one.seconds[0], 2))
        for one in systems
    ]
    drive_together(cases)
    platforms = []
    for system, folder, _ in cases:
        visits = LoggedVisits.of(read_requests(folder / "run/requests.parquet"), {})
        service = yaml.safe_load(starter(visits, [], "unused")[0])["platform"]["service"]
        # These servers finish a request that nobody waits for any more.
        browser = {"timeout": system.timeout, "retry": {"attempts": 3}, "cancel": "never"}
        platforms.append(system.model(service, folder) | browser)
    return platforms


def capacity(platform: Platform) -> float:
    """The requests a second that fill the busiest pool."""
    network = Document.open(scenario(platform, 1, 1)).cells()[0].scenario.platform.network
    work = dict.fromkeys(network.pools, 0.0)
    for kind, count in (("next_item", LENGTH), ("diagnosis", 1)):
        for hop in network.routes[kind]:
            for pool in filter(None, (hop.pool, *hop.callers)):
                work[pool] += count * mean_of(hop.service) / (LENGTH + 1)
    pools = network.pools.items()
    return float(min(pool.workers * pool.replicas / work[name] for name, pool in pools))


def p95_interval(requests: pd.DataFrame) -> tuple[float, float]:
    """A 95% bootstrap interval over 12 stretches of time, since neighbouring waits are alike."""
    blocks = np.array_split(requests.sort_values("sent")["latency"].to_numpy(), 12)
    picks = np.random.default_rng(0).integers(12, size=(1000, 12))
    p95s = [np.percentile(np.concatenate([blocks[at] for at in pick]), 95) for pick in picks]
    return tuple(np.percentile(p95s, [2.5, 97.5]))


def fixed_arrivals(file: Path, rate: float, seconds: float) -> dict[str, Any]:
    """Random times that the drive and every replication share, so that all meet the same load."""
    times = np.random.default_rng(1).uniform(0, seconds, round(rate * seconds))
    pd.DataFrame({"time": np.sort(times)}).to_csv(file, index=False)
    return {"arrivals": {"use": "trace", "file": str(file)}}


def check(trials: list[tuple[System, Platform, float]], home: Path) -> list[dict[str, str]]:
    cases, rows = [], []
    for system, platform, load in trials:
        rate, seconds = load * capacity(platform), system.seconds[1 if load < 1 else 2]
        folder = home / f"{system.name}, {load:.0%}"
        arrivals = fixed_arrivals(home / f"{folder.name}.csv", rate / (LENGTH + 1), seconds)
        cases.append((system, folder, scenario(platform, rate, seconds, 20) | arrivals))
        rows.append({"System": system.name, "Load": f"{load:.0%}", "Requests/s": f"{rate:.0f}"})
    drive_together(cases)
    return [row | outcome(folder / "run") for row, (_, folder, _) in zip(rows, cases, strict=True)]


def outcome(run: Path) -> dict[str, str]:
    table = pd.read_csv(run / "comparison.csv", index_col="metric")
    conduct = pd.read_csv(run / "summary.csv", index_col="metric")["mean"]
    p95, completion = table.loc["latency_p95"], table.loc["completion_rate"]
    low, high = p95_interval(pd.read_parquet(run / "requests.parquet"))
    error, collapsed = p95.predicted / p95.measured - 1, completion.measured < COLLAPSED_BELOW
    close = collapsed or abs(error) <= TOLERANCE or low <= p95.predicted <= high
    agrees = close and collapsed == (completion.predicted < COLLAPSED_BELOW)
    return {
        "Measured p95 (s)": f"{p95.measured:.3f} ({low:.3f} to {high:.3f})",
        "Predicted p95 (s)": f"{p95.predicted:.3f}",
        "Error": f"{error:+.0%}",
        "Completed": f"{completion.measured:.0%}",
        "Predicted": f"{completion.predicted:.0%}",
        "p95 lag (ms)": f"{1000 * conduct['lag_p95']:.0f}",
        "Verdict": "unsound" if not conduct["sound"] else "agrees" if agrees else "DIFFERS",
    }


def trials_of(systems: list[System], home: Path) -> list[tuple[System, Platform, float]]:
    models = zip(systems, calibrate(systems, home), strict=True)
    return [(*model, load) for model in models for load in (HEALTHY, OVERLOADED)]


def main() -> None:
    nginx_program()
    warnings.simplefilter("ignore", Note)
    with tempfile.TemporaryDirectory() as temporary:
        home = Path(sys.argv[1] if sys.argv[1:] else temporary)  # A folder keeps the runs.
        home.mkdir(exist_ok=True)
        print("Driving the servers that sleep, all at once", file=sys.stderr)
        rows = check(trials_of(SLEEPERS, home), home)
        failed = any(row["Verdict"] != "agrees" for row in rows)
        print("Driving the server that computes, which needs a core to itself", file=sys.stderr)
        rows += [check([trial], home)[0] for trial in trials_of([COMPUTING], home)]
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("|", " | ".join(cells), "|")
    print(f"Load average: {os.getloadavg()[1]:.1f} over five minutes, on {os.cpu_count()} cores")
    print(f"'{COMPUTING.name}' shows a known limit, and does not set the exit status.")
    sys.exit(failed)


if __name__ == "__main__":
    main()
