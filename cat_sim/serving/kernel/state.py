"""The kernel's tables, and the actions that change them.

A student's *visit* makes *requests*. Each attempt at a request is a *trip* along the *legs* of
its route, and each leg is a *job* for a replica.
"""

from typing import Any, NamedTuple

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.serving.kernel.compiling import kernel_part

Table = Any
Record = Any
Next = tuple[int, int]
"""An action, and the row that it concerns."""

NONE = -1
SCOUTS = 16

(
    NOTHING,
    BEGIN,
    # Of a student.
    ARRIVE,
    WALK_AWAY,
    LET_IN,
    REOPEN,
    ADMIT,
    GO_ON,
    THOUGHT,
    PAUSE_END,
    SERVED,
    FAILED,
    RECONNECT,
    DEADLINE,
    CUT_SHORT,
    # Of a request.
    ATTEMPT,
    ALARM,
    ANSWERED,
    REFUSED,
    RETRY,
    TRY_AGAIN,
    GIVE_UP,
    BREAK_OFF,
    # Of a trip.
    TRAVEL,
    CRASH,
    # Of a job.
    JOB_END,
    THAW,
    INTERRUPT,
    # Of a replica.
    SHARE_END,
    RIPEN,
    ADJUST,
    # Of a retraining's worker.
    RETRAIN,
    # Of a student again. This action plus a kind sends a background request of that kind.
    BACKGROUND,
) = range(33)
ACTIONS = 256
DONE = NOTHING, 0

QUEUED, RUNNING, RIDING, DROPPED = range(4)
"""A job's states. One that rides takes time but no worker: a delay, or a member of a batch."""
BATCH, RETRAINING = -2, -3
"""In place of a trip, for the jobs that belong to none."""
CANCELS = ("never", "queued", "running")
NEVER, IF_QUEUED, IF_RUNNING = range(3)
CONSTANT, EXPONENTIAL, LOGNORMAL, SAMPLED, TABULATED = range(5)
SCRIPTED, FALLEN_BACK = 1, 2
"""Each kind has four routes, which differ in their draws and times. These add up to the variant."""
JOBS, TRIPS, REQUESTS, LISTED = range(4)
"""The tables whose rows are reused."""


def _record(**fields: Any) -> np.dtype[Any]:
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


_F, _I, _SMALL, _KEY = np.float64, np.int64, np.int32, np.uint64

CLOCK = _record(
    now=_F,
    serial=_I,  # of the last event that was set
    order=_I,  # of the event at hand
    number=_I,  # that it carries
    credit=_I,  # the actions for which the tables surely have room
    paused=bool,
    slot=_I,  # of the calendar, up to which events are in the near heap
    near=_I,
    listed=_I,
    distant=_I,
)
EVENT = _record(time=_F, order=_I, row=_SMALL, number=_SMALL, next=_I)
SPARE = _record(first=_I, count=_I)

RULES = _record(
    slots_a_second=_F,
    timeout=_F,
    cancel=_I,
    attempts=_I,
    jitter=bool,
    patience=_I,  # a law, as are `absence` and `room_patience`
    reconnects=_I,
    reconnect_share=_F,
    reconnect_key=_KEY,
    absence=_I,
    time_limit=_F,
    closes=_F,
    gap=_F,  # between two admissions
    room_patience=_I,
    room_key=_KEY,
    fallback_queue=_F,
    retraining_seconds=_F,
    first_answer_page=_I,  # in `pages`, after the login and the start
    first_end_page=_I,
)
CROWD = _record(
    seats=_F,
    open=bool,
    waiting=_I,  # in the waiting room
    front=_I,  # no earlier arrival waits there
    remaining=_I,  # who have not left
    untested=_I,  # whose test has not ended
    ended=_I,
    background=_I,  # requests under way
    release=_I,
    newcomers=_I,  # whose tests have ended since the last retraining began
    retrain_after=_F,
    retraining=_I,  # its jobs that are not done
    unscripted=_I,  # the arrival who waits for a script
    falls_back=bool,
)
SUPPLY = _record(stop=_I, admissions=_I, refresh_at=_I)
COUNTS = _record(requests=_I, timeouts=_I, retries=_I, refusals=_I, reconnects=_I)
FIRSTS = _record(timeout=_F, refusal=_F, reconnect=_F)

VISIT = _record(
    event=_I,  # the order of the one event that it waits for
    since=_F,  # when the thinking began
    admitted=_F,
    finished=_F,
    script=_I,  # its first row of `steps`
    request=_SMALL,
    answered=_SMALL,
    seen=_SMALL,
    entry=np.int16,  # the next of the pages that follow a connection
    page=np.int16,  # the next of those that follow an answer or the diagnosis
    saving=bool,  # an answer is given, and its requests are not all served
    afresh=bool,  # the next request of the script is repeated after a reconnection
    fallback=bool,
    reconnects=np.int16,
    outcome=np.int8,
    diagnosed=_F,
    left=_F,
    release=_SMALL,
    diagnosed_by=_SMALL,
    timed_out=bool,
    in_room=bool,
    new=bool,
    parks=bool,  # until a release has learnt from its answers
)
REQUEST = _record(
    student=_I,
    kind=_I,
    variant=_I,
    draw=_I,  # which of the student's draws it takes
    step=_I,
    background=bool,
    attempts=_I,
    refused=_I,
    timeouts=_I,
    since=_F,
    sent=_F,  # the attempt under way
    wait=_F,
    gives_up=_F,
    trip=_I,
    event=_I,
    next=_I,
)
TRIP = _record(
    request=_I,  # none once nobody waits for it
    student=_I,
    attempt=_I,
    draw=_I,
    leg=_I,
    stop=_I,
    job=_I,
    held=_I,  # the innermost job whose worker is held
    depth=_I,  # how many are
    done=_I,  # the last job that is over
    waited=_F,
    due=_F,  # when the alarm would go, until it is set
    next=_I,
)
JOB = _record(
    trip=_I,
    replica=_I,
    state=_I,
    holds=bool,
    service=_F,
    sent=_F,
    started=_F,
    ends=_F,  # infinite where that is not known yet
    order=_I,  # of starting. A batch and its members share one
    finish=_F,  # on shared cores, the virtual time at which it is done
    left=_I,  # its children in the replica's heap
    right=_I,
    next=_I,  # in its queue, or in its trip's list
)
REPLICA = _record(
    pool=_I,
    capacity=_I,
    busy=_I,
    waiting=_I,
    head=_I,
    tail=_I,
    is_target=bool,
    ripe=_F,  # when a request last had lingered long enough for a batch
    cores=_F,
    sharing=_I,  # the jobs on its cores
    computing=_F,  # the cores that they use
    virtual=_F,  # the CPU time that a job would have had, if it had been there throughout
    updated=_F,
    heap=_I,
    event=_I,
)
POOL = _record(
    limit=_F,
    balance=_I,
    targets=_I,  # how many replicas the balancer may choose
    turn=_I,
    lot=_I,
    row=_I,  # in `lots` or in `homes`
    shares=bool,
    cores=_F,
    batch=_I,  # 0 for a pool that never batches
    linger=_F,
    each=_F,
    first_stall=_I,
    stop_stall=_I,
)
BALANCES = ("round_robin", "random", "least_busy", "sticky")
IN_TURN, AT_RANDOM, LEAST_BUSY, STICKY = range(4)

AREAS = {
    "waited": "waiting",
    "worked": "busy",
    "computed": "computing",
    "supplied": "workers_up",
    "ready": "workers_ready",
    "paid": "workers_paid",
    "cores_supplied": "cores_up",
    "cores_ready": "cores_there",
}
"""The area under a level is (the times when it fell - those when it rose) + the level * now.

A meter holds the first part under the area's name.
"""
METER = _record(**dict.fromkeys([*AREAS, *AREAS.values(), "wasted", "longest", "started"], _F))

ROUTE = _record(first=_I, stop=_I, patience_key=_KEY, jitter_key=_KEY)
LEG = _record(
    pool=_I,  # none for a delay
    law=_I,
    key=_KEY,
    slowdown=_F,
    depth=_I,  # the workers that are held meanwhile
    holds=bool,
    chance=_F,
    chance_key=_KEY,
    after=_I,  # the leg that follows it and its calls
)
LAW = _record(form=_I, scale=_F, sigma=_F, first=_I, count=_I)
KNOT = _record(share=_F, seconds=_F, slope=_F)
PAGE = _record(kind=_I, law=_I, key=_KEY)  # A pause has a law and no kind.
TIMER = _record(kind=_I, interval=_F, share=_F, key=_KEY)


class State(NamedTuple):
    """Everything that the kernel reads and writes."""

    clock: Record
    near: Table
    """A heap of the events up to the calendar's present slot."""
    calendar: Ints
    """For each coming slot, the first of its events in `listed`."""
    listed: Table
    scouts: Ints
    """For the next few slots, how far their events have been fetched into the cache."""
    distant: Table
    """A heap of the events beyond the calendar."""
    spare: Table

    rules: Record
    routes: Table
    """(variants, kinds)"""
    legs: Table
    laws: Table
    knots: Table
    backoffs: Floats
    """After each failed attempt."""
    pages: Table
    """The login, and the visit's further requests and pauses."""
    timers: Table

    arrivals: Floats
    crowd: Record
    supply: Table
    """Of scripts, for the strategy and its fallback."""
    scripts: Ints
    """(strategies, arrivals) the first row of `steps`."""
    steps: Table
    visits: Table
    ended: Ints
    """The arrivals whose tests have ended, in that order."""
    requests: Table
    trips: Table
    jobs: Table

    pools: Table
    meters: Table
    replicas: Table
    targets: Ints
    """(pools, most replicas)"""
    lots: Floats
    homes: Ints
    stalls: Floats
    """(n, 2) starts and ends, in order and apart."""

    log: Table
    counts: Record
    firsts: Record


@kernel_part
def take(s: State, which: int, table: Table) -> int:
    """A spare row."""
    spare = s.spare[which]
    row = spare.first
    spare.first = table[row].next
    spare.count -= 1
    return row


@kernel_part
def give_back(s: State, which: int, table: Table, row: int) -> None:
    spare = s.spare[which]
    table[row].next = spare.first
    spare.first = row
    spare.count += 1
