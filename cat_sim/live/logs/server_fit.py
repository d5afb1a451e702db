"""The workers and the service times that explain a log's latencies.

A latency is a service time only if its request did not wait, and rounded stamps do not show which
did. So the log's requests are replayed on one server after another, and each replay is read as the
log was. The server whose latencies rise with the load as the log's do is taken.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.draws import Draws
from cat_sim.live.logs.replay import Server, Stamps

_SHORTEST = 2e-4
"""It stands for a latency that was logged as 0."""
_QUANTILES = 1000
_MIN_QUIET, _MIN_IN_A_BIN = 50, 20
_BIN_SHARES = (0.01, 0.03, 0.07, 0.15, 0.25, 0.4, 0.55, 0.7, 0.8, 0.9, 0.95, 0.98)
_STRETCHES, _STRETCH_SIZES = 6, (10_000, 50_000)
_MIN_REPLAYED, _MAX_REPEATS = 24_000, 12
_FIRST_SIZES, _DELAYS = 14, 8
_PLAUSIBLE = 6.0
"""A server whose misfit is this far above the best one's is ruled out."""
_DECISIVE = 15.0
"""A further parameter, such as a delay, must lower the misfit by this much."""


@dataclass(frozen=True, eq=False)
class ServerFit:
    """The model server that explains a log best."""

    server: Server
    services: dict[str, Floats]
    """Evenly spaced quantiles of each kind's service time."""
    least: int
    most: int | None
    """The range of `server.at_once` that fits the log. None if nobody can be seen to wait."""
    most_under_way: int
    quiet_share: float
    """The share of the requests that found a free worker."""


def fit_server(rows: pd.DataFrame, stamps: Stamps, workers: int | None = None) -> ServerFit:
    """Fit served requests, which have `kind`, `sent` and `latency`. `workers` may be known."""
    log = _Replayer(rows, stamps)
    search, unlimited = _Search(log, workers), Server(int(log.under_way.max()) + 1)
    sizes = [workers] if workers else np.geomspace(1, unlimited.at_once, _FIRST_SIZES).round()
    best = search.best_size(min((Server(int(size)) for size in sizes), key=search.misfit))
    if not (workers or search.shows_a_queue(best, unlimited)):
        least = search.least_size(best)
        return ServerFit(Server(least), search.services(unlimited), least, None, least, 1.0)
    if search.misfit(best) > _DECISIVE + log.bins / 2:  # Else there is too little left to explain.
        if not workers:
            best = search.better_of(best, search.best_size(replace(best, shares=True)))
        # Rounded stamps can make a delay seem to fit where there is none.
        if not stamps.resolution:
            best = search.better_of(best, search.best_delay(best))
    least = workers or search.least_size(best)
    most = workers or search.most_size(best, unlimited.at_once)
    quiet = float((log.under_way < best.at_once).mean())
    return ServerFit(best, search.services(best), least, most, unlimited.at_once, quiet)


def quantiles_of(values: Floats) -> Floats:
    """Return the means of equal shares of the sorted values, which keep a long tail's mean."""
    sums, count = np.append(0, np.sort(values).cumsum()), len(values)
    shares = np.interp(np.linspace(0, count, _QUANTILES + 1), np.arange(count + 1), sums)
    return np.diff(shares) * _QUANTILES / count


class _Search:
    """Compares model servers by their misfit to one log. Each is replayed only once."""

    def __init__(self, log: "_Replayer", known_workers: int | None) -> None:
        self._log, self._fit, self._known_workers = log, cache(log.fit), known_workers

    def misfit(self, server: Server) -> float:
        return self._fit(server).misfit

    def services(self, server: Server) -> dict[str, Floats]:
        return dict(zip(self._log.kinds, self._fit(server).services, strict=True))

    def better_of(self, simpler: Server, other: Server) -> Server:
        return other if self._is_worse(simpler, other, _DECISIVE) else simpler

    def shows_a_queue(self, best: Server, unlimited: Server) -> bool:
        """Tell a queue from a server that is merely slow for a while, which looks much like one.

        A queue leaves little of the latencies unexplained, and grows with the work that is offered.
        """
        return (
            self._is_worse(unlimited, best, _DECISIVE)
            and self.misfit(best) < 2 * self._log.bins + self.misfit(unlimited) / 4
            and self._fit(best).misfit_by_load < self._fit(unlimited).misfit_by_load + _PLAUSIBLE
        )

    def best_size(self, server: Server) -> Server:
        """Move to the nearest size that fits better than those beside it, unless it is known."""
        step = 0 if self._known_workers else max(1, server.at_once // 4)
        while step:
            sizes = (server.at_once, max(1, server.at_once - step), server.at_once + step)
            better = min((replace(server, at_once=size) for size in sizes), key=self.misfit)
            step //= 2 if better == server else 1
            server = better
        return server

    def best_delay(self, server: Server) -> Server:
        """Find the delay that fits best. Less work is left beside it, so fewer workers may do."""
        tried, step, misfit = [server], self._log.longest_delay / _DELAYS, self.misfit
        while len(tried) <= _DELAYS and misfit(tried[-1]) <= 2 * min(map(misfit, tried)):
            tried.append(self.best_size(replace(tried[-1], delay=len(tried) * step)))
        near = min(tried[1:], key=misfit)
        finer = (replace(near, delay=near.delay + change) for change in (0, -step / 2, step / 2))
        return min(finer, key=misfit)

    def least_size(self, best: Server) -> int:
        smaller = range(1, best.at_once)
        return 1 + bisect_left(smaller, True, key=lambda size: self._is_plausible(size, best))

    def most_size(self, best: Server, most_added: int) -> int:
        larger = range(best.at_once + 1, best.at_once + most_added)
        return best.at_once + bisect_left(
            larger, True, key=lambda size: not self._is_plausible(size, best)
        )

    def _is_plausible(self, size: int, best: Server) -> bool:
        return not self._is_worse(replace(best, at_once=size), best, _PLAUSIBLE)

    def _is_worse(self, server: Server, than: Server, margin: float) -> bool:
        """No real server is one of the models, so the margin grows with the better one's misfit."""
        least = self.misfit(than)
        return self.misfit(server) - least > margin * max(1.0, least / self._log.bins)


@dataclass(frozen=True, eq=False)
class _Fit:
    services: Floats
    """A row of quantiles for each kind."""
    misfit: float
    """A sum of squared differences from the log, in standard errors."""
    misfit_by_load: float
    """The part of it that is about the work offered."""


class _Replayer:
    """Replays a log's requests on model servers, and compares their latencies with the log's.

    What is compared is the *slowness*: the logarithm of a latency over its kind's typical one.
    """

    def __init__(self, rows: pd.DataFrame, stamps: Stamps) -> None:
        order = np.argsort(rows["sent"].to_numpy(), kind="stable")
        kinds = rows["kind"].cat.remove_unused_categories().cat
        sent, kind = rows["sent"].to_numpy()[order], kinds.codes.to_numpy()[order]
        latency = np.maximum(rows["latency"].to_numpy()[order], _SHORTEST)
        self._stamps, self.kinds = stamps, list(kinds.categories)
        self.under_way = _under_way(sent, latency)
        quietest = np.argsort(self.under_way, kind="stable")
        of_kinds = (quietest[kind[quietest] == code] for code in range(len(self.kinds)))
        self._by_kind = [(self.under_way[own], latency[own]) for own in of_kinds]
        """Each kind's load and latencies, from its quietest request to its busiest."""
        typical = np.array([np.median(own[: _MIN_QUIET * 4]) for _, own in self._by_kind])
        self.longest_delay = float(np.quantile(latency, 0.02))

        chosen, self._sent, self._counted = _stretches(sent, latency, self.under_way)
        self._kind = kind[chosen].astype(np.intp)
        self._quantile = Draws().generator("replay").integers(_QUANTILES, size=len(chosen))
        self._typical = typical[self._kind]
        # The log's own figures count each request once, however often it is replayed.
        once = np.flatnonzero(self._counted)[np.unique(chosen[self._counted], return_index=True)[1]]
        slowness = np.log(latency[chosen] / self._typical)[once]
        under_way, offered = self.under_way[chosen][once], self._offered(self._sent)[once]
        self._edges = _bin_edges(under_way), _bin_edges(offered)[1::2]
        self._mean = slowness.mean()
        self._curves = self._curves_of(slowness, under_way, offered)
        self.bins = sum(len(curve.count) for curve in self._curves)

    def fit(self, server: Server) -> _Fit:
        """Fit service times that give a server the log's quiet latencies and its mean slowness."""
        quiet, services, limits = self._quiet_latencies(server)
        for _ in range(2):
            service = services[self._kind, self._quantile]
            scale = self._fit_scale(server, service)
            latency = server.latencies(self._sent, scale * service)
            sent = self._stamps.as_read(self._sent, latency)
            under_way = _under_way(sent, latency)
            fitted, services = scale * services, services.copy()
            # Even quiet latencies hold some waiting. The replay shows how much to take off.
            is_quiet = self._counted & (under_way <= limits[self._kind])
            for kind in range(len(self.kinds)):
                if (own := is_quiet & (self._kind == kind)).sum() >= _MIN_IN_A_BIN:
                    share = quantiles_of(scale * service[own]) / quantiles_of(latency[own])
                    services[kind] = np.sort(quiet[kind] * share)
        slowness, counted = np.log(latency / self._typical), self._counted
        offered = self._offered(sent)
        curves = self._curves_of(slowness[counted], under_way[counted], offered[counted])
        misfits = [*map(_Curve.distance, self._curves, curves)]
        return _Fit(fitted, sum(misfits), misfits[-1])

    def _quiet_latencies(self, server: Server) -> tuple[Floats, Floats, Ints]:
        """Return each kind's latencies at low load, a guess at its service times, and that load."""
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

    def _fit_scale(self, server: Server, service: Floats) -> float:
        """Find the factor on the service times at which the replay has the log's mean slowness."""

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
        """Return the work that was sent shortly before each request.

        Unlike the number under way, it is no higher when the server is merely slow for a while.
        """
        span = max(4 * self._typical.mean(), self._stamps.resolution)
        order, offered = np.argsort(sent, kind="stable"), np.empty(len(sent))
        work, sent = np.append(0, self._typical[order].cumsum()), sent[order]
        offered[order] = (work[:-1] - work[np.searchsorted(sent, sent - span)]).round(6) / span
        return offered

    def _curves_of(self, slowness: Floats, under_way: Ints, offered: Floats) -> list["_Curve"]:
        """Bin the mean and the spread by the requests under way, and the mean by the work sent."""
        level, size = np.searchsorted(self._edges[0], under_way, "right"), np.log1p(under_way)
        mean = _Curve.of(level, size, slowness)
        spread = np.abs(slowness - np.interp(size, mean.place, mean.value))
        load = np.searchsorted(self._edges[1], offered, "right")
        return [mean, _Curve.of(level, size, spread), _Curve.of(load, offered, slowness)]


@dataclass(frozen=True, eq=False)
class _Curve:
    """The mean and the variance of a value in each bin of the load, with the bin's mean load."""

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
        """Return a chi-square. Requests that wait together are alike, which widens its errors."""
        gap = np.interp(self.place, replayed.place, replayed.value) - self.value
        slowdown = np.minimum(np.abs(self.value - self.value[0]), 2)
        errors = 2 * self.variance / self.count + (0.005 + 0.05 * slowdown) ** 2
        return float((gap**2 / errors).sum())


def _under_way(sent: Floats, latency: Floats) -> Ints:
    """Count the other requests that are under way when each is sent."""
    order, others = np.argsort(sent, kind="stable"), np.empty(len(sent), np.int32)
    ended = np.searchsorted(np.sort(sent + latency), sent[order], "right")
    others[order] = np.maximum(np.arange(len(sent)) - ended, 0)
    return others


def _bin_edges(values: Floats | Ints) -> Floats:
    """Return where each bin but the first starts. No bin is too small for a mean."""
    ordered, edges, done = np.sort(values), [], 0
    for level in _BIN_SHARES:
        last = ordered[min(max(int(level * len(ordered)), done + _MIN_IN_A_BIN), len(ordered) - 1)]
        end = int(np.searchsorted(ordered, last, "right"))
        if level * len(ordered) >= done - 1 and len(ordered) - end >= _MIN_IN_A_BIN:
            edges.append(ordered[done := end])
    return np.array(edges, float)


def _stretches(sent: Floats, latency: Floats, under_way: Ints) -> tuple[Ints, Floats, Mask]:
    """Return the requests to replay, when to send them, and which of them count.

    A short log is replayed several times over. A long one is replayed in a few stretches, from its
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
