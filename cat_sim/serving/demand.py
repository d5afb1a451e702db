"""The work that students would ask of a platform that never kept them waiting.

It comes from the rate of arrival, and not from the students who happened to come. So a busy minute
under a steady load below capacity is not mistaken for overload.
"""

from collections.abc import Sequence
from math import inf

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.serving.network import Network
from cat_sim.serving.options import Pause, Platform
from cat_sim.serving.records import DIAGNOSIS, NO_REQUEST
from cat_sim.serving.simulation import History
from cat_sim.serving.workload.arrivals import ArrivalCurve
from cat_sim.serving.workload.distributions import mean_time

MAX_BINS = 2_000_000
_SAMPLED_VISITS = 2000
_BINS_A_WINDOW = 12

_Requests = tuple[Floats, Ints, Floats]
"""Each one's time after its student's arrival, its kind, and the share of students who make it."""


class Demand:
    """The rate of arrival, convolved with the work that a visit asks for as it goes on."""

    def __init__(self, history: History, platform: Platform, arrivals: ArrivalCurve) -> None:
        self._arrivals, self._closes = arrivals, platform.closes or inf
        self._closes_on_students = bool((history.visits["finished"] == self._closes).any())
        self._worker_seconds, self._core_seconds = _work_by_kind(platform.network)
        self._visits = min(len(history.times), _SAMPLED_VISITS)
        self._requests, self._durations = _unloaded_requests(history, platform, self._visits)
        end_kinds = (page for page in platform.pages.end if isinstance(page, str))
        self._hand_in_kinds = [DIAGNOSIS, *map(history.kinds.index, end_kinds)]

    def shortest_peak(self) -> float:
        """Return the seconds of the shortest peak, which is 0 if the exam closes on students."""
        return 0.0 if self._closes_on_students else self._arrivals.shortest_peak()

    def on(self, pool: str, moments: Floats, window: float, cores: bool = False) -> Floats:
        """Return a pool's workers, or its cores, that are needed in the window to each moment."""
        if not self._visits:
            return np.zeros(len(moments))
        work = (self._core_seconds if cores else self._worker_seconds)[pool]
        elapsed, kinds, shares = self._requests
        width = max(window / _BINS_A_WINDOW, moments[-1] / MAX_BINS)
        edges = width * np.arange(int(moments[-1] / width) + 2)
        arriving = np.diff(self._arrivals.before(edges))
        bins = np.minimum(elapsed / width, len(edges)).astype(int)
        asked = _convolve(arriving, np.bincount(bins, work[kinds] * shares) / self._visits)
        total = np.concatenate([[0.0], np.cumsum(asked[: len(arriving)])])
        # Everyone who still writes when the exam closes hands in at that instant.
        time_left = self._closes - edges[:-1]
        writing = 1 - np.searchsorted(self._durations, time_left - width / 2) / self._visits
        at_closing = (arriving * writing)[time_left > 0].sum() * work[self._hand_in_kinds].sum()

        def work_until(times: Floats) -> Floats:
            before_closing = np.interp(np.minimum(times, self._closes), edges, total)
            return before_closing + at_closing * (times > self._closes)

        rate = (work_until(moments) - work_until(moments - window)) / window
        return np.maximum(rate, 0.0).round(9)


def _convolve(one: Floats, other: Floats) -> Floats:
    """Convolve by FFT. SciPy has this, but `scipy.signal` takes a second to import."""
    size = 1 << (len(one) + len(other)).bit_length()
    return np.fft.irfft(np.fft.rfft(one, size) * np.fft.rfft(other, size), size)


def _work_by_kind(network: Network) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Return the mean seconds that each kind of request takes of each pool's workers and cores.

    A worker's time includes the calls for which it is held. Batches are taken to be full.
    """
    workers: dict[str, Floats] = {pool: np.zeros(len(network.kinds)) for pool in network.pools}
    cores: dict[str, Floats] = {pool: np.zeros(len(network.kinds)) for pool in network.pools}
    for kind, hops in network.routes.items():
        code = network.kinds.index(kind)
        for hop in hops:
            seconds = mean_time(hop.service)
            if batch := network.batching.get(hop.pool or ""):
                seconds = (seconds + batch.per_member * (batch.size - 1)) / batch.size
            seconds *= hop.overall_chance
            if hop.pool is not None:
                pool = network.pools[hop.pool]
                cores[hop.pool][code] += seconds * pool.slowdown
                seconds *= pool.slowdown / min(pool.cores or 1, 1)
            for held in filter(None, (hop.pool, *hop.callers)):
                workers[held][code] += seconds
    return workers, cores


def _unloaded_requests(
    history: History, platform: Platform, visits: int
) -> tuple[_Requests, Floats]:
    """Return the requests of the first visits if each took no time, and the sorted test lengths."""
    pages, (arrival, step, rows) = platform.pages, history.scripts.of_first(visits)
    start_pauses, answer_pauses = _mean_pauses(pages.start), _mean_pauses(pages.answer)
    times, is_last = (
        rows["elapsed"] + start_pauses + step * answer_pauses,
        rows["kind"] == DIAGNOSIS,
    )
    durations = np.minimum(times[is_last], platform.time_limit or inf)
    in_time = times <= durations[arrival]
    asks = in_time & (rows["kind"] != NO_REQUEST) & ~is_last
    parts = [(times[asks], rows["kind"][asks], np.ones(asks.sum()))]

    def add(times: Floats, kind: str, share: float = 1.0) -> None:
        code = history.kinds.index(kind)
        parts.append((times, np.full(len(times), code), np.full(len(times), share)))

    for starts, listed in (
        (np.zeros(visits), platform.login_pages),
        (times[in_time & (step > 0)] - answer_pauses, pages.answer),
        (durations, ("diagnosis", *pages.end)),
    ):
        for place, page in enumerate(listed):
            if isinstance(page, str):
                add(np.maximum(starts + _mean_pauses(listed[:place]), 0), page)
    thinking = np.minimum(rows["elapsed"][is_last], durations)
    for kind, timer in platform.every.items():
        counts = np.ceil(thinking / timer.interval).astype(int)
        multiples = np.concatenate([np.zeros(0), *(np.arange(1, count) for count in counts)])
        add(timer.interval * multiples + start_pauses, kind, timer.share)
    elapsed, kinds, shares = map(np.concatenate, zip(*parts, strict=True))
    return (elapsed, kinds, shares), np.sort(durations)


def _mean_pauses(pages: Sequence[str | Pause]) -> float:
    return sum(mean_time(page.pause) for page in pages if isinstance(page, Pause))
