"""The work that students would ask of a platform that never kept them waiting.

It comes from the rate of arrival, not from those that happened to come, so a busy minute under a
steady load below capacity is not mistaken for overload.
"""

from collections.abc import Iterator, Sequence
from math import inf

import numpy as np
from scipy.signal import oaconvolve

from cat_sim.arrays import Floats
from cat_sim.serving.network import Network
from cat_sim.serving.options import Pause, Platform
from cat_sim.serving.records import DIAGNOSIS, LOGIN, NO_REQUEST
from cat_sim.serving.simulation import History
from cat_sim.serving.workload.arrivals import ArrivalCurve
from cat_sim.serving.workload.distributions import mean_time

MAX_BINS = 2_000_000
_SAMPLED_VISITS = 2000
_BINS_A_WINDOW = 12


class Demand:
    """The rate of arrival, convolved with the work that a visit asks for as it goes on."""

    def __init__(self, history: History, platform: Platform, arrivals: ArrivalCurve) -> None:
        self._arrivals, self._work = arrivals, _work_by_pool(platform.network)
        self._visits = min(len(history.times), _SAMPLED_VISITS)
        self._closes = platform.closes or inf
        self._cut_off = bool((history.visits["finished"] == self._closes).any())
        if self._visits:
            visits = _Visits(history, platform, self._visits)
            self._requests = [np.concatenate(column) for column in zip(*visits, strict=True)]
            self._durations = np.sort(visits.durations)
            self._handing_in = [history.kinds.index(kind) for kind in visits.handing_in]

    def shortest_peak(self) -> float:
        """Of the arrivals, or none at all where the exam closes on students who still write."""
        return 0.0 if self._cut_off else self._arrivals.shortest_peak()

    def on(self, pool: str, moments: Floats, window: float, cores: bool = False) -> Floats:
        """The workers of a pool, or its cores, that would be busy in the window to each moment."""
        if not self._visits:
            return np.zeros(len(moments))
        (elapsed, kinds, shares), work = self._requests, self._work[pool][int(cores)]
        width = max(window / _BINS_A_WINDOW, moments[-1] / MAX_BINS)
        edges = width * np.arange(int(moments[-1] / width) + 2)
        bins = np.minimum(elapsed / width, len(edges)).astype(int)
        coming = np.diff(self._arrivals.before(edges))
        asked = oaconvolve(coming, np.bincount(bins, work[kinds] * shares) / self._visits)
        total = np.concatenate([[0.0], np.cumsum(asked[: len(coming)])])
        left = self._closes - edges[:-1]
        writing = 1 - np.searchsorted(self._durations, left - width / 2) / self._visits
        at_closing = (coming * writing)[left > 0].sum() * work[self._handing_in].sum()

        def by(times: Floats) -> Floats:
            before = np.interp(np.minimum(times, self._closes), edges, total)
            return before + at_closing * (times > self._closes)

        return np.maximum((by(moments) - by(moments - window)) / window, 0.0).round(9)


def _work_by_pool(network: Network) -> dict[str, Floats]:
    """For each pool, the mean seconds that each kind of request takes of a worker and of a core.

    A worker's include the calls for which it is held. Batches are taken to be full.
    """
    work: dict[str, Floats] = {pool: np.zeros((2, len(network.kinds))) for pool in network.pools}
    for kind, hops in network.routes.items():
        number = network.kinds.index(kind)
        for hop in hops:
            seconds = mean_time(hop.service)
            if batch := network.batching.get(hop.pool or ""):
                seconds = (seconds + batch.each * (batch.size - 1)) / batch.size
            seconds *= hop.expected
            if hop.pool is not None:
                pool = network.pools[hop.pool]
                work[hop.pool][1, number] += seconds * pool.slowdown
                seconds *= pool.slowdown / min(pool.cores or 1, 1)
            for held in filter(None, (hop.pool, *hop.callers)):
                work[held][0, number] += seconds
    return work


class _Visits:
    """The requests of the first visits, as they would go if the platform answered at once."""

    def __init__(self, history: History, platform: Platform, count: int) -> None:
        self._platform, self._names = platform, history.kinds
        whose, self._step, rows = history.scripts.of(np.arange(count))
        self._kind, pages = rows["kind"], platform.pages
        self._time = rows["elapsed"] + _paused(pages.start) + self._step * _paused(pages.answer)
        last = self._kind == DIAGNOSIS
        self.durations = np.minimum(self._time[last], platform.time_limit or inf)
        self._in_time = self._time <= self.durations[whose]
        self._thought = np.minimum(rows["elapsed"][last], self.durations)
        self.handing_in = [self._names[DIAGNOSIS], *_kinds(pages.end)]

    def __iter__(self) -> Iterator[tuple[Floats, np.ndarray, Floats]]:
        """In parts: how long after the arrival each comes, its kind, and the share who make it."""
        platform, pages = self._platform, self._platform.pages
        asks = self._in_time & (self._kind != NO_REQUEST) & (self._kind != DIAGNOSIS)
        yield self._time[asks], self._kind[asks], np.ones(asks.sum())
        answers = self._time[self._in_time & (self._step > 0)] - _paused(pages.answer)
        for times, listed in (
            (np.zeros(len(self.durations)), [*[LOGIN] * platform.gives(LOGIN), *pages.start]),
            (answers, pages.answer),
            (self.durations, [self._names[DIAGNOSIS], *pages.end]),
        ):
            for place, page in enumerate(listed):
                if isinstance(page, str):
                    yield self._part(np.maximum(times + _paused(listed[:place]), 0), page, 1.0)
        for kind, timer in platform.every.items():
            counts = np.maximum(np.ceil(self._thought / timer.interval).astype(int), 1)
            times = timer.interval * np.concatenate([np.arange(1, count) for count in counts])
            yield self._part(times + _paused(pages.start), kind, timer.share)

    def _part(self, times: Floats, kind: str, share: float) -> tuple[Floats, np.ndarray, Floats]:
        return times, np.full(len(times), self._names.index(kind)), np.full(len(times), share)


def _kinds(pages: Sequence[str | Pause]) -> list[str]:
    return [page for page in pages if isinstance(page, str)]


def _paused(pages: Sequence[str | Pause]) -> float:
    return sum(mean_time(page.pause) for page in pages if isinstance(page, Pause))
