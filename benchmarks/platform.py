"""Jobs N and P beside plain SimPy, and how a run scales: `python -m benchmarks.platform`.

Every run goes through `cat_sim.run`, as `cat-sim run` does, without drawing the report. A run whose
memory is given has a process of its own, and its peak includes Python and the libraries.
"""

import argparse
import copy
import random
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import simpy
import yaml

import cat_sim
from benchmarks.processes import in_new_process, peak_gb
from cat_sim.config.platform import PlatformScenario
from cat_sim.metrics import BUILT_IN

STUDENTS, REQUESTS_EACH, RATE = 20_000, 17, 10
WORKERS, SERVICE = 12, 0.05
EXAM_STUDENTS, EXAM_RATE = 40_000, 1700
"""Job N's, and its requests a second while everyone writes."""
PODS, POD_WORKERS, CONNECTIONS, WORK, QUERY = 16, 4, 16, 0.02, 0.005
PLAIN_REQUESTS = 150_000
ROUNDS = 3
MOST_GROWTH, MOST_GB = 12, 4
LEFT_OUT = [
    name for name, one in BUILT_IN.items() if "predictions" in one.needs or one.default_when
]


def job_p(students: int) -> dict[str, Any]:
    """Job H on workers that are 70% busy. Scoring every student on all 1,000 items is left out."""
    service = {"use": "exponential", "mean": SERVICE}
    return {
        "study": "platform",
        "seed": 1,
        "data": {"bank": {"items": 1000, "concepts": 8}},
        "population": {"use": "synthetic", "students": students},
        "held_out": 0,
        "strategies": {
            "H": {"first": {"use": "initiald", "k": 5}, "then": "d_rule", "stop": {"length": 20}}
        },
        "arrivals": {"use": "burst", "students": students, "spread": students / RATE},
        "think_time": {"use": "lognormal", "median": 30, "sigma": 0.6},
        "platform": {
            "workers": WORKERS,
            "service": dict.fromkeys(["first_stage", "next_item", "diagnosis"], service),
        },
        "metrics": [
            name for name in PlatformScenario.METRICS if name not in (*LEFT_OUT, "log_loss_change")
        ],
        "keep": [],
    }


def jam(students: int) -> dict[str, Any]:
    """Everyone comes at once to one worker, waits a minute in vain, and tries twice more."""
    return job_p(students) | {
        "data": {"bank": {"items": 20}},
        "strategies": {"one": {"first": {"use": "random", "k": 1}}},
        "arrivals": {"use": "burst", "students": students},
        "platform": {
            "workers": 1,
            "service": {"first_stage": 1, "diagnosis": 0},
            "timeout": 60,
            "retry": {"attempts": 3},
        },
    }


def textbook_rate(requests: int) -> float:
    """Requests per CPU second of an M/M/c queue under the same load, with no models."""
    env, rng = simpy.Environment(), random.Random(1)
    workers, latencies = simpy.Resource(env, WORKERS), []

    def customer() -> Iterator[simpy.Event]:
        arrived = env.now
        with workers.request() as turn:
            yield turn
            yield env.timeout(rng.expovariate(1 / SERVICE))
        latencies.append(env.now - arrived)

    def source() -> Iterator[simpy.Event]:
        for _ in range(requests):
            yield env.timeout(rng.expovariate(RATE * REQUESTS_EACH))
            env.process(customer())

    env.process(source())
    started = time.process_time()
    env.run()
    return len(latencies) / (time.process_time() - started)


def job_n(students: int) -> dict[str, Any]:
    """An exam of 30 items on pods that call a database. The pools grow with the students."""
    query = {"pool": "db", "service": {"use": "exponential", "mean": QUERY}}
    step = {"pool": "app", "service": {"use": "exponential", "mean": WORK}, "calls": [query]}
    size = students / EXAM_STUDENTS
    return {
        "study": "platform",
        "seed": 1,
        "data": {"bank": {"items": 600}},
        "strategies": {"N": {"then": "max_info", "stop": {"length": 30}}},
        "arrivals": {"use": "burst", "students": students, "spread": "10min"},
        "think_time": {"use": "lognormal", "median": 30, "sigma": 0.6},
        "platform": {
            "pools": {
                "app": {"replicas": round(PODS * size), "workers": POD_WORKERS},
                "db": {"workers": round(CONNECTIONS * size)},
            },
            "routes": {kind: [step] for kind in ("login", "next_item", "autosave", "diagnosis")},
            "every": {"autosave": 60},
            "timeout": 10,
            "retry": {"attempts": 3, "backoff": 2},
        },
        "metrics": ["arrivals", "requests", "latency_p95", "completion_rate"],
        "keep": [],
    }


def plain_network_rate(requests: int) -> float:
    """Requests per CPU second of job N's network in plain SimPy, with no students or timeouts."""
    env, rng = simpy.Environment(), random.Random(1)
    pods = [simpy.Resource(env, POD_WORKERS) for _ in range(PODS)]
    database, latencies = simpy.Resource(env, CONNECTIONS), []

    def customer(pod: simpy.Resource) -> Iterator[simpy.Event]:
        arrived = env.now
        with pod.request() as worker:
            yield worker
            yield env.timeout(rng.expovariate(1 / WORK))
            with database.request() as connection:
                yield connection
                yield env.timeout(rng.expovariate(1 / QUERY))
        latencies.append(env.now - arrived)

    def source() -> Iterator[simpy.Event]:
        for number in range(requests):
            yield env.timeout(rng.expovariate(EXAM_RATE))
            env.process(customer(pods[number % PODS]))

    env.process(source())
    started = time.process_time()
    env.run()
    return len(latencies) / (time.process_time() - started)


def measured(scenario: dict[str, Any]) -> dict[str, float]:
    """The run's metrics and steps, its CPU `seconds`, and its memory in GB."""
    # A small run loads the kernels.
    cat_sim.run(scenario, changes={"arrivals": {"use": "burst", "students": 100}})
    before, started = peak_gb(), time.process_time()
    result = cat_sim.run(scenario)
    seconds, peak = time.process_time() - started, peak_gb()
    return {
        **result.summary.set_index("metric")["mean"],
        **result.table("timings")[["steps", "distinct_steps"]].sum(),
        "seconds": seconds,
        "peak": peak,
        "added": peak - before,
    }


def speed(title: str, job: dict[str, Any], plain_rate: Callable[[int], float]) -> float:
    """The best of a few rounds, which take turns so that both meet the same machine."""
    students = job["arrivals"]["students"]
    rounds = [(measured(job), plain_rate(PLAIN_REQUESTS)) for _ in range(ROUNDS)]
    run = min((run for run, _ in rounds), key=lambda run: run["seconds"])
    ours, plain = run["requests"] / run["seconds"], max(rate for _, rate in rounds)
    print(f"{title}, {students:,} students: {ours:,.0f} requests a CPU second")
    print(f"  it simulated {run['steps']:,.0f} steps of tests")
    print(f"  plain SimPy: {plain:,.0f}, so cat-sim is {ours / plain:.2f} times as fast")
    sys.stdout.flush()
    return ours / plain


def tenfold(file: str) -> list[dict[str, Any]]:
    """One replication of a scenario of bursts and pools, and of ten times its students and pods."""
    small = yaml.safe_load(Path(file).read_bytes()) | {"replications": 1}
    large = copy.deepcopy(small)
    for burst in large["arrivals"]:
        burst["students"] *= 10
    for pool in large["platform"]["pools"].values():
        pool["replicas" if "replicas" in pool else "workers"] *= 10
        if "autoscale" in pool:
            pool["autoscale"]["max_replicas"] *= 10
    return [small, large]


def scaling(title: str, scenarios: list[dict[str, Any]], counted: str = "requests") -> bool:
    """Whether a run of ten times the size keeps the limits on its time and its memory."""
    print(f"{title}\n{'arrivals':>12}{counted:>12}{'CPU s':>8}{'peak GB':>9}{'added GB':>10}")
    runs = []
    for scenario in scenarios:
        runs.append(run := in_new_process(measured, scenario))
        print(
            f"{run['arrivals']:12,.0f}{run[counted]:12,.0f}{run['seconds']:8.2f}"
            f"{run['peak']:9.2f}{run['added']:10.2f}",
            flush=True,
        )
    growth = runs[1]["seconds"] / runs[0]["seconds"]
    print(f"  ten times the arrivals take {growth:.1f} times as long")
    return growth <= MOST_GROWTH and runs[1]["peak"] < MOST_GB


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arrivals", type=int, default=1_000_000, help="of the largest run")
    parser.add_argument("--tenfold", metavar="FILE", help="only scale this scenario of pools")
    options = parser.parse_args()
    most = options.arrivals
    if options.tenfold:
        met = {"linear, within 4 GB": scaling(options.tenfold, tenfold(options.tenfold))}
    else:
        exam = in_new_process(speed, "Job N", job_n(EXAM_STUDENTS), plain_network_rate)
        queue = in_new_process(speed, "Job P", job_p(STUDENTS), textbook_rate)
        met = {
            "N at least 15 times as fast as plain SimPy": exam >= 15,
            "P at least 3 times as fast as plain SimPy": queue >= 3,
            "linear in requests that time out": scaling(
                "All queued at once, and timing out", [jam(10_000), jam(100_000)], "timeouts"
            ),
            "linear in students and pods, within 4 GB": scaling(
                "Job N with more students and pods", [job_n(most // 10), job_n(most)]
            ),
        }
    for goal, held in met.items():
        print(f"{goal}: {'yes' if held else 'NO'}")
    return 0 if all(met.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
