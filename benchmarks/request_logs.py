"""`init --log` on made-up logs: `python -m benchmarks.request_logs [fit] [size]`.

`fit` asks whether the scenario gives its log back, and `size` what ten million lines take.
"""

import argparse
import io
import sys
import tempfile
import time
from contextlib import redirect_stdout
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.made_up_logs import SHORT_TEST, arrivals_of, as_ingress, one_queue
from benchmarks.processes import in_new_process, peak_gb
from cat_sim.cli.init_command import init
from cat_sim.config.loading import Document
from cat_sim.data.request_logs.requests import read_requests
from cat_sim.errors import collect_notes
from cat_sim.live.logs.starter import starter_scenario
from cat_sim.live.logs.visits import LoggedVisits
from cat_sim.live.scenario import open_task

REQUESTS_WITHIN, P95_WITHIN, SHARE_OF_SEEDS = 0.05, 0.3, 0.9
MAX_GB, MAX_GROWTH = 3, 12
DAYS = ["rush", "busy"]
LENGTH, REPLICATIONS = 20, 4


class Fit(NamedTuple):
    workers: int
    requests_error: float
    p95_error: float

    @property
    def holds(self) -> bool:
        return abs(self.requests_error) <= REQUESTS_WITHIN and abs(self.p95_error) <= P95_WITHIN


def fit(day: str, workers: int, rounded: bool, seed: int, folder: Path) -> Fit:
    rng = np.random.default_rng([seed, workers])
    log = one_queue(arrivals_of(day, workers, rng), SHORT_TEST, workers, rng)
    (file := folder / "log").write_text(as_ingress(log) if rounded else log.to_csv(index=False))
    with collect_notes():
        made = starter_scenario(LoggedVisits.of(read_requests(file), {}), "made", [])
    for name, table in made.tables.items():
        table.to_csv(folder / name, index=False)
    (folder / "made.yaml").write_text(made.text)
    task = open_task(Document.open(folder / "made.yaml"))
    runs = [
        task.for_replication(number).simulate().requests["latency"]
        for number in range(REPLICATIONS)
    ]
    requests, p95 = np.mean([(len(run), np.quantile(run, 0.95)) for run in runs], axis=0)
    errors = requests / len(log) - 1, p95 / log["latency"].quantile(0.95) - 1
    return Fit(task.scenario.platform.workers, *errors)


def check_fits(days: list[str], seeds: int) -> bool:
    met = True
    print("| Day | Workers | Stamps | Found | Exactly | Given back | Worst p95 |", flush=True)
    for day, workers, rounded in product(days, (1, 4, 16), (False, True)):
        fits = []
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as folder:
                fits.append(fit(day, workers, rounded, seed, Path(folder)))
        found, held = [one.workers for one in fits], sum(one.holds for one in fits)
        met &= held >= SHARE_OF_SEEDS * seeds
        print(
            f"| {day} | {workers} | {'seconds' if rounded else 'exact'} "
            f"| {min(found)} to {max(found)} | {found.count(workers)} | {held} of {seeds} "
            f"| {max((one.p95_error for one in fits), key=abs):+.0%} |",
            flush=True,
        )
    return met


def write_long_log(file: Path, lines: int) -> None:
    """An hour's arrivals on a platform where nobody waits. Each test has an id in its paths."""
    rng, steps = np.random.default_rng(1), LENGTH + 2
    students = lines // steps
    latency = rng.lognormal(np.log(0.05), 0.4, (students, steps))
    took = latency + rng.lognormal(np.log(30), 0.5, (students, steps))
    sent = (rng.uniform(0, 3600, (students, 1)) + took.cumsum(axis=1) - took).ravel()
    order = np.argsort(sent + latency.ravel())
    paths = np.array(["/login", *["/exam/{}/next"] * LENGTH, "/exam/{}/submit"], object)
    with file.open("w") as out:
        for rows in np.array_split(order, max(1, lines // 200_000)):
            student, step = np.divmod(rows, steps)
            tests = (f"{number * 0x9E3779B97F4A7C15 % 2**64:032x}" for number in student.tolist())
            log = {"time": sent[rows], "latency": latency.ravel()[rows]}
            log["student"] = [f"student{number}" for number in student.tolist()]
            log["path"] = [*map(str.format, paths[step], tests)]
            out.write(as_ingress(pd.DataFrame(log)))


def measured(log: Path) -> tuple[float, float]:
    """CPU seconds, and GB of memory at the peak."""
    start = time.process_time()
    with collect_notes(), redirect_stdout(io.StringIO()):
        init(log.with_name("made.yaml"), log=log)
    return time.process_time() - start, peak_gb()


def check_size(lines: int) -> bool:
    figures = []
    for count in (lines // 100, lines // 10, lines):  # The first also compiles the kernels.
        with tempfile.TemporaryDirectory() as folder:
            in_new_process(write_long_log, log := Path(folder, "ingress.log"), count)
            figures.append(in_new_process(measured, log))
            size, (seconds, peak) = log.stat().st_size / 1e6, figures[-1]
        print(f"{count:12,} lines{size:7,.0f} MB{seconds:8.1f} CPU s{peak:6.2f} GB", flush=True)
    return figures[-1][1] < MAX_GB and figures[-1][0] <= MAX_GROWTH * figures[-2][0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=["fit", "size"], help="fit, size or both")
    parser.add_argument("--days", nargs="+", choices=DAYS, default=DAYS)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--lines", type=int, default=10_000_000)
    arguments = parser.parse_args()
    checks = {
        "fit": lambda: check_fits(arguments.days, arguments.seeds),
        "size": lambda: check_size(arguments.lines),
    }
    met = [checks[name]() for name in arguments.checks]
    print(f"Every check is met: {'yes' if all(met) else 'NO'}")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
