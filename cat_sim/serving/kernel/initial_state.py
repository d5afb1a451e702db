"""From a scenario's `platform` to the kernel's tables, as they are before anyone arrives."""

from itertools import product
from math import inf, nan
from typing import Any

import numpy as np

from cat_sim.arrays import Floats, Mask
from cat_sim.draws import Draws
from cat_sim.serving import records
from cat_sim.serving.kernel import state
from cat_sim.serving.kernel.state import NONE, KernelState, Record, Table
from cat_sim.serving.network import MAX_REPLICAS, Batching
from cat_sim.serving.options import Platform
from cat_sim.serving.workload.distributions import (
    Constant,
    Distribution,
    Exponential,
    Lognormal,
    sample,
)
from cat_sim.serving.workload.recorded import Samples
from cat_sim.serving.workload.scripts import SCRIPT_ROW

BUDGET = 1 << 16
"""The most actions that the kernel takes before it returns to Python."""

_MIN_CALENDAR_SECONDS = 300
_MAX_BUCKETS = 1 << 23

_LEAST_UNIFORM = 2.0**-53
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 1e-8, 1e-12
_FIRST_KNOTS, _MAX_KNOTS = 4097, 500_000


def initial_state(
    platform: Platform, arrivals: Floats, new: Mask, draws: Draws, items: int, think_time: float
) -> KernelState:
    """Build the tables. A typical test's `items` and `think_time` only tune the calendar."""
    network, room, retraining = platform.network, platform.waiting_room, platform.retraining
    students, distributions = len(arrivals), _DistributionTable()
    config = _config(platform, students, distributions, draws)
    routes, hops = _routes(platform, distributions, draws)
    pages = _pages(platform, distributions, draws)
    timers = [
        (network.kinds.index(kind), timer.interval, timer.share, _key(draws, f"{kind}: share"))
        for kind, timer in platform.every.items()
    ]
    stalls = [tuple(span) for pool in network.pools.values() for span in pool.stall_spans]
    retry = platform.retry
    backoffs = [retry.pause(made) for made in range(1, retry.attempts)] if retry else []
    calendar = _calendar(arrivals, items, think_time)
    visits = _table(state.VISIT, students, event=NONE, request=NONE, new=new)
    visits["awaits_release"] = new & bool(retraining and retraining.wait)
    for name in ("admitted", "finished", "diagnosed", "left"):
        visits[name] = nan
    homes_a_pool = students + (retraining.workers if retraining else 0)
    pools = _pools(platform, homes_a_pool)
    return KernelState(
        config=config,
        routes=routes,
        hops=hops,
        distributions=np.array(distributions.rows, state.DISTRIBUTION),
        knots=np.concatenate(distributions.knots, dtype=state.KNOT),
        backoffs=np.array(backoffs, float),
        pages=pages,
        timers=np.array(timers, state.TIMER),
        stalls=np.array(stalls, state.STALL),
        arrivals=np.array(arrivals, float),
        clock=_record(state.CLOCK),
        calendar=calendar,
        heap=_table(state.EVENT),
        buckets=np.full(calendar.buckets, NONE, np.int32),
        bucket_events=_table(state.EVENT),
        overflow=_table(state.EVENT),
        prefetched=np.full(state.PREFETCHED_BUCKETS, NONE),
        room=_record(state.ROOM, seats=(room and room.seats) or inf, is_open=True),
        progress=_record(state.PROGRESS, remaining=students, untested=students, needs_script=NONE),
        retraining=_record(state.RETRAINING, after=inf),
        strategies=_table(state.STRATEGY, 2 if platform.fallback else 1),
        script_starts=np.zeros(0, np.int64),
        script_rows=_table(SCRIPT_ROW),
        visits=visits,
        ended=np.zeros(students, np.int64),
        requests=_table(state.REQUEST),
        attempts=_table(state.ATTEMPT),
        jobs=_table(state.JOB),
        free_lists=_table(state.FREE_LIST, len(state.REUSED_TABLES), first=NONE),
        pools=pools,
        replicas=_table(state.REPLICA),
        targets=np.zeros(len(pools) * MAX_REPLICAS, np.int64),
        uniforms=np.zeros((pools["balance"] == state.RANDOM).sum() * BUDGET),
        homes=np.full((pools["balance"] == state.STICKY).sum() * homes_a_pool, NONE, np.int32),
        log=_table(np.dtype((np.record, records.REQUEST))),
        meters=_table(state.METER, len(pools)),
        counts=_record(state.COUNTS),
        first_times=_record(state.FIRST_TIMES, timeout=inf, refusal=inf, reconnect=inf),
    )


class _DistributionTable:
    """Gives each distribution of a platform one row, however often it is used."""

    def __init__(self) -> None:
        self.rows: list[tuple[int, float, float, int, int]] = []
        self.knots = [_table(state.KNOT)]
        self._row_by_id: dict[int, int] = {}

    def row_of(self, times: Distribution | None) -> int:
        if times is None:
            return NONE
        if id(times) not in self._row_by_id:
            self._row_by_id[id(times)] = len(self.rows)
            self.rows.append(self._new_row(times))
        return self._row_by_id[id(times)]

    def _new_row(self, times: Distribution) -> tuple[int, float, float, int, int]:
        # A user's subclass may have a `quantile` of its own, so the types must match exactly.
        if type(times) is Constant:
            return state.CONSTANT, times.value, 0, 0, 0
        if type(times) is Exponential:
            return state.EXPONENTIAL, times.mean, 0, 0, 0
        if type(times) is Lognormal:
            return state.LOGNORMAL, times.median, times.log_sd, 0, 0
        if type(times) is Samples:
            family = state.EMPIRICAL
            knots = _table(state.KNOT, len(times.seconds), seconds=times.seconds)
        else:
            family, knots = state.TABULATED, _tabulate(times)
        first = sum(map(len, self.knots))
        self.knots.append(knots)
        return family, 0, 0, first, len(knots)


def _tabulate(times: Distribution) -> Table:
    """Approximate a user's quantile function by straight pieces, each true to eight digits.

    A piece is halved until it is. One that never gets there, as across a jump, is left flat.
    """
    shares: Floats = np.linspace(_LEAST_UNIFORM, 1 - _LEAST_UNIFORM, _FIRST_KNOTS)
    seconds = sample(times, shares)
    rough = np.arange(len(shares)) < len(shares) - 1
    while len(at := np.flatnonzero(rough[:-1] & (np.diff(shares) > 4 * _LEAST_UNIFORM))):
        if len(shares) + len(at) > _MAX_KNOTS:
            break
        middles = (shares[at] + shares[at + 1]) / 2
        found = sample(times, middles)
        error = np.abs(found - (seconds[at] + seconds[at + 1]) / 2)
        rough[at] = error > _RELATIVE_ERROR * found + _ABSOLUTE_ERROR
        shares, seconds = np.insert(shares, at + 1, middles), np.insert(seconds, at + 1, found)
        rough = np.insert(rough, at + 1, rough[at])
    knots = _table(state.KNOT, len(shares), share=shares, seconds=seconds)
    knots["slope"][:-1] = np.where(rough[:-1], 0, np.diff(seconds) / np.diff(shares))
    return knots


def _config(
    platform: Platform, students: int, distributions: _DistributionTable, draws: Draws
) -> Record:
    room, reconnect, retry = platform.waiting_room, platform.reconnect, platform.retry
    first_answer_page = len(platform.login_pages)
    first_end_page = first_answer_page + len(platform.pages.answer)
    return _record(
        state.CONFIG,
        students=students,
        pools=len(platform.network.pools),
        pages=first_end_page + len(platform.pages.end),
        timers=len(platform.every),
        first_answer_page=first_answer_page,
        first_end_page=first_end_page,
        timeout=platform.timeout or inf,
        cancel=state.CANCELS.index(platform.cancel),
        attempts=retry.attempts if retry else 1,
        jitter=bool(retry and retry.jitter),
        patience=distributions.row_of(platform.patience),
        reconnects=reconnect.attempts if reconnect else 0,
        reconnect_share=reconnect.share if reconnect else 0,
        reconnect_after=distributions.row_of(reconnect.after if reconnect else None),
        reconnect_key=_key(draws, "reconnect"),
        time_limit=platform.time_limit or inf,
        closes=platform.closes or inf,
        admission_gap=1 / room.rate if room and room.rate else 0,
        room_patience=distributions.row_of(room.patience if room else None),
        room_key=_key(draws, "room patience"),
        fallback_queue=platform.fallback.when_queue if platform.fallback else inf,
        retraining_seconds=platform.retraining.duration if platform.retraining else 0,
    )


def _routes(
    platform: Platform, distributions: _DistributionTable, draws: Draws
) -> tuple[Table, Table]:
    """Return each variant of each kind's route, and their hops."""
    network, fallback = platform.network, platform.fallback
    routes, rows = [], list[Any]()
    for kind, variant in product(network.kinds, range(state.VARIANTS)):
        hops = list(network.routes.get(kind, ()))
        if variant & state.FALLBACK and kind == "first_stage" and fallback and fallback.first_stage:
            first = next((step for step, hop in enumerate(hops) if hop.pool), 0)
            hops[first] = hops[first]._replace(service=fallback.first_stage)
        label = "" if variant & state.SCRIPTED else f"{kind}: "
        keys = _key(draws, f"{label}patience"), _key(draws, f"{label}jitter")
        routes.append((len(rows), len(rows) + len(hops), *keys))
        for step, hop in enumerate(hops):
            row = _record(
                state.HOP,
                pool=NONE if hop.pool is None else list(network.pools).index(hop.pool),
                distribution=distributions.row_of(hop.service),
                service_key=_key(draws, f"{label}service {step}" if step else f"{label}service"),
                slowdown=1 if hop.pool is None else network.pools[hop.pool].slowdown,
                depth=len(hop.callers),
                has_calls=hop.calls > 0,
                chance=hop.chance,
                chance_key=_key(draws, f"{label}chance {step}"),
                skip_to=len(rows) + 1 + hop.calls,
            )
            rows.append(row)
    return np.array(routes, state.ROUTE), np.array(rows, state.HOP)


def _pages(platform: Platform, distributions: _DistributionTable, draws: Draws) -> Table:
    kinds = platform.network.kinds
    rows = [
        (kinds.index(page), NONE, 0)
        if isinstance(page, str)
        else (NONE, distributions.row_of(page.pause), _key(draws, "pause"))
        for page in (*platform.login_pages, *platform.pages.answer, *platform.pages.end)
    ]
    return np.array(rows, state.PAGE)


def _calendar(arrivals: Floats, items: int, think_time: float) -> Record:
    """Aim at a few events a bucket, which keeps the heap small and leaves few buckets empty."""
    run_seconds = arrivals.max(initial=0) + max(items * think_time, _MIN_CALENDAR_SECONDS)
    buckets_a_second = 2 * (len(arrivals) + 1) * (items + 1) / run_seconds
    seconds_ahead = max(_MIN_CALENDAR_SECONDS, 10 * think_time)
    buckets = min(1 << int(buckets_a_second * seconds_ahead).bit_length(), _MAX_BUCKETS)
    return _record(state.CALENDAR, buckets=buckets, buckets_a_second=buckets_a_second)


def _pools(platform: Platform, homes_a_pool: int) -> Table:
    network = platform.network
    table, stalls = _table(state.POOL, len(network.pools), turn=NONE), 0
    for row, (name, options) in enumerate(network.pools.items()):
        pool = table[row]
        pool.queue_limit = inf if options.queue is None else options.queue
        pool.balance, pool.first_target = state.BALANCES.index(options.balance), row * MAX_REPLICAS
        # Pools with the same balancer have their stretches of its table one after another.
        place = (table["balance"][:row] == pool.balance).sum()
        pool.first_home, pool.next_uniform = place * homes_a_pool, (place + 1) * BUDGET
        pool.shares_cores, pool.cores = options.cores is not None, options.cores or inf
        pool.batch, pool.linger, pool.per_member = network.batching.get(name, Batching(0, 0, 0))
        pool.first_stall, stalls = stalls, stalls + len(options.stall_spans)
        pool.end_stall = stalls
    return table


def _table(dtype: np.dtype[Any], rows: int = 0, /, **columns: Any) -> Table:
    table = np.zeros(rows, dtype)
    for name, values in columns.items():
        table[name] = values
    return table


def _record(dtype: np.dtype[Any], /, **fields: Any) -> Record:
    return _table(dtype, 1, **fields)[0]


def _key(draws: Draws, purpose: str) -> int:
    """Return the key that `draws.of(purpose, ...)` starts from."""
    return draws.aside(purpose).seed
