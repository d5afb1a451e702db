"""From a scenario's `platform` to the kernel's tables, as they are before anyone arrives."""

from collections.abc import Sequence
from math import inf, nan
from typing import Any

import numpy as np

from cat_sim.arrays import Floats, Mask
from cat_sim.draws import Draws
from cat_sim.serving import records
from cat_sim.serving.kernel import state
from cat_sim.serving.kernel.laws import Laws
from cat_sim.serving.kernel.state import FALLEN_BACK, NONE, SCRIPTED, Record, State, Table
from cat_sim.serving.network import MAX_REPLICAS, Batching, Hop
from cat_sim.serving.options import Platform
from cat_sim.serving.records import KINDS, LOGIN
from cat_sim.serving.workload.scripts import STEP

MOST_CREDIT = 1 << 16
_CALENDAR_SECONDS = 300
_MOST_SLOTS = 1 << 23


def initial_state(
    platform: Platform, arrivals: Floats, new: Mask, draws: Draws, test: tuple[int, float]
) -> State:
    """A typical `test` has so many items of so many seconds, which only tunes the calendar."""
    network, room, retraining = platform.network, platform.waiting_room, platform.retraining
    laws, count, strategies = Laws(), len(arrivals), 1 + bool(platform.fallback)
    # A few events a slot keep the heap small, and few slots are then empty.
    items, seconds = test
    lasts = arrivals.max(initial=0) + max(items * seconds, _CALENDAR_SECONDS)
    slots_a_second = 2 * (count + 1) * (items + 1) / lasts
    ahead = max(_CALENDAR_SECONDS, 10 * seconds)
    slots = min(1 << int(slots_a_second * ahead).bit_length(), _MOST_SLOTS)
    rules = _rules(platform, laws, draws)
    rules.slots_a_second = slots_a_second
    routes, legs = _routes(platform, laws, draws)
    pages = _pages(platform, laws, draws)
    pools = _pools(platform)
    visits = _table(state.VISIT, count, event=NONE, request=NONE, new=new)
    visits["parks"] = new & bool(retraining and retraining.wait)
    for name in ("admitted", "finished", "diagnosed", "left"):
        visits[name] = nan
    timers = [
        (network.kinds.index(kind), timer.interval, timer.share, _key(draws, f"{kind}: share"))
        for kind, timer in platform.every.items()
    ]
    retry = platform.retry
    backoffs = [retry.pause(made) for made in range(1, retry.attempts)] if retry else []
    # A retraining's workers are dealt out too, as students with numbers below zero.
    homed = count + (retraining.workers if retraining else 0)
    seats = (room and room.seats) or inf
    crowd = _one(state.CROWD, seats=seats, open=True, remaining=count, untested=count)
    crowd.retrain_after, crowd.unscripted = inf, NONE
    law_table, knots = laws.tables()
    return State(
        clock=_one(state.CLOCK),
        near=_table(state.EVENT, 0),
        calendar=np.full(slots, NONE, np.int32),
        listed=_table(state.EVENT, 0),
        scouts=np.full(state.SCOUTS, NONE),
        distant=_table(state.EVENT, 0),
        spare=_table(state.SPARE, 4, first=NONE),
        rules=rules,
        routes=routes,
        legs=legs,
        laws=law_table,
        knots=knots,
        backoffs=np.array(backoffs, float),
        pages=pages,
        timers=np.array(timers, state.TIMER),
        arrivals=np.array(arrivals, float),
        crowd=crowd,
        supply=_table(state.SUPPLY, strategies, refresh_at=NONE),
        scripts=np.zeros((strategies, 0), np.int64),
        steps=np.zeros(0, STEP),
        visits=visits,
        ended=np.zeros(count, np.int64),
        requests=_table(state.REQUEST, 0),
        trips=_table(state.TRIP, 0),
        jobs=_table(state.JOB, 0),
        pools=pools,
        meters=_table(state.METER, len(pools)),
        replicas=_table(state.REPLICA, 0),
        targets=np.zeros((len(pools), MAX_REPLICAS), np.int64),
        lots=np.zeros(((pools["balance"] == state.AT_RANDOM).sum(), MOST_CREDIT)),
        homes=np.full(((pools["balance"] == state.STICKY).sum(), homed), NONE, np.int32),
        stalls=np.concatenate([pool.stall_spans for pool in network.pools.values()]),
        log=np.zeros(0, records.REQUEST),
        counts=_one(state.COUNTS),
        firsts=_one(state.FIRSTS, timeout=inf, refusal=inf, reconnect=inf),
    )


def _table(dtype: np.dtype[Any], rows: int, **columns: Any) -> Table:
    table = np.zeros(rows, dtype)
    for name, values in columns.items():
        table[name] = values
    return table


def _one(dtype: np.dtype[Any], **fields: Any) -> Record:
    return _table(dtype, 1, **fields)[0]


def _key(draws: Draws, purpose: str) -> int:
    """What `draws.of(purpose, ...)` starts from."""
    return draws.aside(purpose).seed


def _rules(platform: Platform, laws: Laws, draws: Draws) -> Record:
    room, visit = platform.waiting_room, platform.pages
    reconnect = platform.reconnect
    entry = platform.gives(LOGIN) + len(visit.start)
    return _one(
        state.RULES,
        timeout=platform.timeout or inf,
        cancel=state.CANCELS.index(platform.cancel),
        attempts=platform.retry.attempts if platform.retry else 1,
        jitter=bool(platform.retry and platform.retry.jitter),
        patience=laws.number(platform.patience),
        reconnects=reconnect.attempts if reconnect else 0,
        reconnect_share=reconnect.share if reconnect else 0,
        reconnect_key=_key(draws, "reconnect"),
        absence=laws.number(reconnect.after if reconnect else None),
        time_limit=platform.time_limit or inf,
        closes=platform.closes or inf,
        gap=1 / room.rate if room and room.rate else 0,
        room_patience=laws.number(room.patience if room else None),
        room_key=_key(draws, "room patience"),
        fallback_queue=platform.fallback.when_queue if platform.fallback else inf,
        retraining_seconds=platform.retraining.duration if platform.retraining else 0,
        first_answer_page=entry,
        first_end_page=entry + len(visit.answer),
    )


def _pages(platform: Platform, laws: Laws, draws: Draws) -> Table:
    kinds, visit = platform.network.kinds, platform.pages
    pages = [*[LOGIN] * platform.gives(LOGIN), *visit.start, *visit.answer, *visit.end]
    rows = [
        (kinds.index(page), NONE, 0)
        if isinstance(page, str)
        else (NONE, laws.number(page.pause), _key(draws, "pause"))
        for page in pages
    ]
    return np.array(rows, state.PAGE)


def _routes(platform: Platform, laws: Laws, draws: Draws) -> tuple[Table, Table]:
    """Each variant of each kind's route, and their legs."""
    network, fallback = platform.network, platform.fallback
    routes = np.zeros((2 * (1 + bool(fallback)), len(network.kinds)), state.ROUTE)
    places, legs = list(network.pools), list[Any]()
    for variant, number in np.ndindex(routes.shape):
        kind = network.kinds[number]
        hops = network.routes.get(kind, ())
        if variant & FALLEN_BACK and kind == KINDS[0] and fallback and fallback.first_stage:
            hops = _with_first_service(hops, fallback.first_stage)
        label = "" if variant & SCRIPTED else f"{kind}: "
        keys = _key(draws, f"{label}patience"), _key(draws, f"{label}jitter")
        routes[variant, number] = len(legs), len(legs) + len(hops), *keys
        for step, hop in enumerate(hops):
            legs.append(
                (
                    NONE if hop.pool is None else places.index(hop.pool),
                    laws.number(hop.service),
                    _key(draws, f"{label}service {step}" if step else f"{label}service"),
                    1 if hop.pool is None else network.pools[hop.pool].slowdown,
                    len(hop.callers),
                    hop.calls > 0,
                    hop.chance,
                    _key(draws, f"{label}chance {step}"),
                    len(legs) + 1 + hop.calls,
                )
            )
    return routes, np.array(legs, state.LEG)


def _with_first_service(hops: Sequence[Hop], service: Any) -> tuple[Hop, ...]:
    first = next((step for step, hop in enumerate(hops) if hop.pool), 0)
    return (*hops[:first], hops[first]._replace(service=service), *hops[first + 1 :])


def _pools(platform: Platform) -> Table:
    network = platform.network
    table, stalls = _table(state.POOL, len(network.pools), turn=NONE, lot=MOST_CREDIT), 0
    for number, (name, options) in enumerate(network.pools.items()):
        pool, batching = table[number], network.batching.get(name, Batching(0, 0, 0))
        pool.limit = inf if options.queue is None else options.queue
        pool.balance = state.BALANCES.index(options.balance)
        pool.row = (table["balance"][:number] == pool.balance).sum()
        pool.shares, pool.cores = options.cores is not None, options.cores or inf
        pool.batch, pool.linger, pool.each = batching
        pool.first_stall, stalls = stalls, stalls + len(options.stall_spans)
        pool.stop_stall = stalls
    return table
