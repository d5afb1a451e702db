"""The workers and the service times that explain a log's latencies.

A latency is a service time only if its request did not wait, and rounded stamps do not show which
did. So the log's requests are replayed on one server after another, and each replay is read as the
log was. The server whose latencies rise with the load as the log's do is taken.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.draws import Draws
from cat_sim.live.logs.replay import Server, Stamps

_SHORTEST = 2e-4
"""Stands for a latency that was logged as 0."""
_QUANTILES = 1000
_MIN_QUIET, _MIN_IN_A_BIN = 50, 20
_LEVELS = (0.01, 0.03, 0.07, 0.15, 0.25, 0.4, 0.55, 0.7, 0.8, 0.9, 0.95, 0.98)
_STRETCHES, _STRETCH_SIZES = 6, (10_000, 50_000)
_MIN_REPLAYED, _MAX_REPEATS = 24_000, 12
_DELAYS = 8
_PLAUSIBLE, _NEEDED = 6.0, 15.0
"""A misfit this far above the least is ruled out; a further parameter must gain this much."""


@dataclass(frozen=True, eq=False)
class ServerFit:
    server: Server
    services: dict[str, Floats]
    """Evenly spaced quantiles of each kind's service time."""
    least: int
    most: int | None
    """The range of `server.at_once` that fits the log. None if nobody can be seen to wait."""
    most_under_way: int
    quiet_share: float
    """Of the requests that found a free worker."""


def fit_server(rows: pd.DataFrame, stamps: Stamps, workers: int | None = None) -> ServerFit:
    """From served requests, with `kind`, `sent` and `latency`. `workers` are taken as given."""
    log = _Log(rows, stamps)
    fit, unlimited = cache(log.fit), Server(int(log.under_way.max()) + 1)

    def misfit(server: Server) -> float:
        return fit(server).misfit

    def resized(server: Server) -> Server:
        return server if workers else _resized(server, misfit)

    def is_worse(server: Server, than: Server, margin: float = _NEEDED) -> bool:
        """No real server is one of these, so the margin grows with the best one's misfit."""
        return misfit(server) - misfit(than) > margin * max(1.0, misfit(than) / log.figures)

    def fits(size: int) -> bool:
        return not is_worse(replace(best, at_once=size), best, _PLAUSIBLE)

    sizes = [workers] if workers else np.geomspace(1, unlimited.at_once, 14).round().astype(int)
    best = resized(min((Server(int(size)) for size in sizes), key=misfit))
    # A server that is slow for a while looks much like a queue. But a queue leaves little of the
    # latencies unexplained, and it grows with the work that is offered.
    is_a_queue = (
        is_worse(unlimited, best)
        and misfit(best) < 2 * log.figures + misfit(unlimited) / 4
        and fit(best).misfit_by_load < fit(unlimited).misfit_by_load + _PLAUSIBLE
    )
    if not (workers or is_a_queue):
        least = _first(fits, best.at_once)
        return ServerFit(Server(least), log.services(fit(unlimited)), least, None, least, 1.0)
    if misfit(best) > _NEEDED + log.figures / 2:  # Else there is too little left to explain.
        if not workers and is_worse(best, sharing := resized(replace(best, shares=True))):
            best = sharing
        # Rounded stamps can make a delay seem to fit where there is none.
        if not stamps.resolution:
            delayed = _delayed(best, log.longest_delay, resized, misfit)
            best = delayed if is_worse(best, delayed) else best
    least = workers or _first(fits, best.at_once)
    most = workers or best.at_once - 1 + _first(
        lambda more: not fits(best.at_once + more), unlimited.at_once
    )
    quiet = float((log.under_way < best.at_once).mean())
    return ServerFit(best, log.services(fit(best)), least, most, unlimited.at_once, quiet)


def _resized(server: Server, misfit: Callable[[Server], float]) -> Server:
    """The nearest size that fits better than those beside it."""
    step = max(1, server.at_once // 4)
    while step:
        sizes = (server.at_once, max(1, server.at_once - step), server.at_once + step)
        better = min((replace(server, at_once=size) for size in sizes), key=misfit)
        step //= 2 if better == server else 1
        server = better
    return server


def _delayed(
    server: Server,
    longest: float,
    resized: Callable[[Server], Server],
    misfit: Callable[[Server], float],
) -> Server:
    """The delay that fits best. Less work is left beside it, so fewer workers may do."""
    tried, step = [server], longest / _DELAYS
    while len(tried) <= _DELAYS and misfit(tried[-1]) <= 2 * min(map(misfit, tried)):
        tried.append(resized(replace(tried[-1], delay=len(tried) * step)))
    near = min(tried[1:], key=misfit)
    finer = (replace(near, delay=near.delay + by) for by in (0, -step / 2, step / 2))
    return min(finer, key=misfit)


def _first(holds: Callable[[int], bool], most: int) -> int:
    """The least number from 1 of which something holds that holds of all above it, or `most`."""
    return 1 + bisect_left(range(1, most), True, key=holds)


@dataclass(frozen=True, eq=False)
class _Fit:
    services: Floats
    """A row of quantiles for each kind."""
    misfit: float
    """A sum of squared differences from the log, in standard errors."""
    misfit_by_load: float
    """The part of it that is about the work offered."""


class _Log:
    """The requests in the order of sending, and the stretches of them that are replayed."""

    def __init__(self, rows: pd.DataFrame, stamps: Stamps) -> None:
        order = np.argsort(rows["sent"].to_numpy(), kind="stable")
        kinds = rows["kind"].cat.remove_unused_categories().cat
        sent, kind = rows["sent"].to_numpy()[order], kinds.codes.to_numpy()[order]
        latency = np.maximum(rows["latency"].to_numpy()[order], _SHORTEST)
        self._stamps, self._kinds = stamps, list(kinds.categories)
        self.under_way = _under_way(sent, latency)
        self._by_kind = [
            _quietest_first(self.under_way[own], latency[own])
            for own in (kind == number for number in range(len(self._kinds)))
        ]
        typical = np.array([np.median(own[: _MIN_QUIET * 4]) for _, own in self._by_kind])
        self.longest_delay = float(np.quantile(latency, 0.02))

        chosen, self._sent, self._counted = _stretches(sent, latency, self.under_way)
        self._kind = kind[chosen].astype(np.intp)
        self._drawn = Draws().generator("replay").integers(_QUANTILES, size=len(chosen))
        self._typical = typical[self._kind]
        # The log's own figures count each request once, however often it is replayed.
        once = np.flatnonzero(self._counted)[np.unique(chosen[self._counted], return_index=True)[1]]
        slowness = np.log(latency[chosen] / self._typical)[once]
        under_way, offered = self.under_way[chosen][once], self._offered(self._sent)[once]
        self._edges = _edges(under_way), _edges(offered)[1::2]
        self._mean = slowness.mean()
        self._curves = self._curves_of(slowness, under_way, offered)
        self.figures = sum(len(curve.count) for curve in self._curves)

    def fit(self, server: Server) -> _Fit:
        """Service times that give this server the log's quiet latencies, and its mean one."""
        quiet, services, limits = self._quiet(server)
        for _ in range(2):
            service = services[self._kind, self._drawn]
            scale = self._scale(server, service)
            latency = server.latencies(self._sent, scale * service)
            sent = self._stamps.as_read(self._sent, latency)
            under_way = _under_way(sent, latency)
            fitted, services = scale * services, services.copy()
            is_quiet = self._counted & (under_way <= limits[self._kind])
            for kind in range(len(self._kinds)):
                if (own := is_quiet & (self._kind == kind)).sum() >= _MIN_IN_A_BIN:
                    share = quantiles_of(scale * service[own]) / quantiles_of(latency[own])
                    services[kind] = np.sort(quiet[kind] * share)
        slowness, counted = np.log(latency / self._typical), self._counted
        curves = self._curves_of(
            slowness[counted], under_way[counted], self._offered(sent)[counted]
        )
        misfits = [*map(_Curve.distance, self._curves, curves)]
        return _Fit(fitted, sum(misfits), misfits[-1])

    def services(self, fit: _Fit) -> dict[str, Floats]:
        return dict(zip(self._kinds, fit.services, strict=True))

    def _quiet(self, server: Server) -> tuple[Floats, Floats, Ints]:
        """Each kind's latencies at low load, a first guess at its service times, and that load."""
        quiet, guesses, limits = [], [], []
        for under_way, latency in self._by_kind:
            limit = max(server.at_once - 1, under_way[:_MIN_QUIET][-1])
            count = np.searchsorted(under_way, limit, "right")
            some = slice(0, count, 1 + count // 20_000)
            crowding = np.maximum(1, (under_way[some] + 1) / server.at_once)
            own = np.maximum(latency[some] - server.delay, _SHORTEST / 10)
            quiet.append(quantiles_of(latency[some]))
            guesses.append(quantiles_of(own / crowding))
            limits.append(limit)
        return np.array(quiet), np.array(guesses), np.array(limits)

    def _scale(self, server: Server, service: Floats) -> float:
        @cache
        def excess(logarithm: float) -> float:
            latency = server.latencies(self._sent, np.exp(logarithm) * service)
            return float(np.log(latency / self._typical).mean(where=self._counted) - self._mean)

        # A latency grows at least as fast as its service time, but for the delay.
        far = -np.sign(excess(0.0)) * 0.02
        while excess(far) * excess(0.0) > 0 and abs(far) < 4:
            far *= 3
        within = excess(far) * excess(0.0) < 0
        return float(np.exp(brentq(excess, 0.0, far, xtol=5e-4) if within else far))

    def _offered(self, sent: Floats) -> Floats:
        """The work that was sent shortly before each request.

        Unlike the number under way, it is no higher when the server is merely slow for a while.
        """
        span = max(4 * self._typical.mean(), self._stamps.resolution)
        order, offered = np.argsort(sent, kind="stable"), np.empty(len(sent))
        work, sent = np.append(0, self._typical[order].cumsum()), sent[order]
        offered[order] = (work[:-1] - work[np.searchsorted(sent, sent - span)]).round(6) / span
        return offered

    def _curves_of(self, slowness: Floats, under_way: Ints, offered: Floats) -> list["_Curve"]:
        level, size = np.searchsorted(self._edges[0], under_way, "right"), np.log1p(under_way)
        mean = _Curve.of(level, size, slowness)
        spread = np.abs(slowness - np.interp(size, mean.place, mean.value))
        load = np.searchsorted(self._edges[1], offered, "right")
        return [mean, _Curve.of(level, size, spread), _Curve.of(load, offered, slowness)]


@dataclass(frozen=True, eq=False)
class _Curve:
    """A mean in each bin of the load."""

    place: Floats
    value: Floats
    variance: Floats
    count: Ints

    @classmethod
    def of(cls, bins: Ints, places: Floats, values: Floats) -> "_Curve":
        used = np.bincount(bins) > 0
        count = np.bincount(bins)[used]
        place, value, square = (
            np.bincount(bins, one)[used] / count for one in (places, values, values**2)
        )
        return cls(place, value, np.maximum(square - value**2, 0), count)

    def distance(self, replayed: "_Curve") -> float:
        """Requests that wait together are alike, so the error also grows with the slowdown."""
        gap = np.interp(self.place, replayed.place, replayed.value) - self.value
        slowdown = np.minimum(np.abs(self.value - self.value[0]), 2)
        errors = 2 * self.variance / self.count + (0.005 + 0.05 * slowdown) ** 2
        return float((gap**2 / errors).sum())


def _under_way(sent: Floats, latency: Floats) -> Ints:
    """How many others each request finds."""
    order, others = np.argsort(sent, kind="stable"), np.empty(len(sent), np.int32)
    ended = np.searchsorted(np.sort(sent + latency), sent[order], "right")
    others[order] = np.maximum(np.arange(len(sent)) - ended, 0)
    return others


def _quietest_first(under_way: Ints, latency: Floats) -> tuple[Ints, Floats]:
    order = np.argsort(under_way, kind="stable")
    return under_way[order], latency[order]


def quantiles_of(values: Floats) -> Floats:
    """The means of equal shares of the sorted values, which keep the mean of a long tail."""
    sums, count = np.append(0, np.sort(values).cumsum()), len(values)
    shares = np.interp(np.linspace(0, count, _QUANTILES + 1), np.arange(count + 1), sums)
    return np.diff(shares) * _QUANTILES / count


def _edges(values: Floats | Ints) -> Floats:
    """Where each bin but the first starts. No bin is too small for a mean."""
    ordered, edges, done = np.sort(values), [], 0
    for level in _LEVELS:
        last = ordered[min(max(int(level * len(ordered)), done + _MIN_IN_A_BIN), len(ordered) - 1)]
        end = int(np.searchsorted(ordered, last, "right"))
        if level * len(ordered) >= done - 1 and len(ordered) - end >= _MIN_IN_A_BIN:
            edges.append(ordered[done := end])
    return np.array(edges, float)


def _stretches(sent: Floats, latency: Floats, under_way: Ints) -> tuple[Ints, Floats, Mask]:
    """The requests to replay, when to send them, and which of them count.

    A short log is replayed several times over. Of a long one, some stretches are, from its
    quietest to its busiest, each with the requests that overlap it.
    """
    size = int(np.clip(len(sent) // 200, *_STRETCH_SIZES))
    if len(sent) <= _STRETCHES * size:
        spans = [(0, len(sent))] * min(-(-_MIN_REPLAYED // len(sent)), _MAX_REPEATS)
    else:
        loads = under_way[: len(sent) // size * size].reshape(-1, size).mean(axis=1)
        ranks = np.linspace(0, len(loads) - 1, _STRETCHES).round().astype(int)
        spans = [(at * size, (at + 1) * size) for at in np.argsort(loads)[ranks]]
    ended, parts, start = sent + latency, [], 0.0
    for first, last in spans:
        beyond = min(np.searchsorted(sent, ended[first:last].max()), last + size)
        rows = np.append(np.flatnonzero(ended[:first] > sent[first]), np.arange(first, beyond))
        times = start + np.maximum(sent[rows] - sent[first], 0)
        parts.append((rows, times, (first <= rows) & (rows < last)))
        start = times[-1] + 10 * latency[rows].max() + 60
    chosen, times, counted = map(np.concatenate, zip(*parts, strict=True))
    return chosen, times, counted
