"""Request logs whose truth is known, from a plain model of a queue that shares no code."""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

MORNING = pd.Timestamp("2026-03-02 09:00")


class Step(NamedTuple):
    path: str
    service: float
    """The median time of a worker."""
    pause: float = 0.0
    """The median time from the reply to the student's next request."""


SHORT_TEST = [Step("/login", 0.08, 6), *[Step("/next", 0.08, 6)] * 8, Step("/submit", 0.08)]


def one_queue(
    arrivals: Iterable[float],
    visit: list[Step],
    workers: int,
    rng: np.random.Generator,
    delay: float = 0.0,
) -> pd.DataFrame:
    """Each request's `time`, `student`, `path` and `latency`. A reply takes `delay` to arrive."""
    waiting = sorted((time, student, 0) for student, time in enumerate(arrivals))
    free_at, rows = [0.0] * workers, []
    while waiting:
        time, student, place = heapq.heappop(waiting)
        step = visit[place]
        done = max(time, free_at[0]) + step.service * rng.lognormal(0, 0.3)
        heapq.heapreplace(free_at, done)
        rows.append((time, f"s{student}", step.path, done + delay - time))
        if place + 1 < len(visit):
            again = done + delay + 0.01 + step.pause * rng.lognormal(0, 0.4)
            heapq.heappush(waiting, (again, student, place + 1))
    return pd.DataFrame(rows, columns=["time", "student", "path", "latency"]).round(5)


def arrivals_of(day: str, workers: int, rng: np.random.Generator) -> np.ndarray:
    """For `SHORT_TEST`: 70% load throughout if `busy`, or a quiet spell and then a `rush`."""
    if day == "busy":
        students = 1000 * min(workers, 2)
        return rng.uniform(0, 1.2 * students / workers, students)
    return np.append(rng.uniform(0, 600, 40 * workers), rng.uniform(600, 622, 110 * workers))


def as_ingress(log: pd.DataFrame) -> str:
    """As ingress-nginx writes it, with the end of each request stamped to the second."""
    log = log.assign(end=log["time"] + log["latency"]).sort_values("end")
    seconds, which = np.unique(log["end"].to_numpy(int), return_inverse=True)
    stamps = (MORNING + pd.to_timedelta(seconds, "s")).strftime("%d/%b/%Y:%H:%M:%S +0000")
    addresses = log.get("address", ["203.0.113.7"] * len(log))
    rows = zip(addresses, log["student"], stamps[which], log["path"], log["latency"], strict=True)
    return "".join(
        f'{address} - {student} [{stamp}] "POST {path} HTTP/2.0" 200 61 "-" "Browser/1.0" 512'
        f" {latency:.3f} [exam-web-80] [] 10.0.0.4:8080 61 {latency:.3f} 200 5f1c\n"
        for address, student, stamp, path, latency in rows
    )
