"""The kernel's tables. Rows refer to each other by number, and `NONE` stands for no row."""

from typing import Any, NamedTuple

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.serving.kernel.compiling import kernel_helper

Table = Any
Record = Any

NONE = -1


class KernelState(NamedTuple):
    """Everything that the kernel reads and writes. Each table's columns are listed below."""

    # What the scenario says.
    config: Record
    routes: Table
    hops: Table
    distributions: Table
    knots: Table
    backoffs: Floats  # the pause after each failed attempt
    pages: Table  # the login, and then the visit's further requests and pauses
    timers: Table
    stalls: Table
    arrivals: Floats

    # The pending events.
    clock: Record
    calendar: Record
    heap: Table  # the events up to the calendar's current bucket
    buckets: Ints  # the first row of `bucket_events` in each coming bucket
    bucket_events: Table
    overflow: Table  # a heap of the events beyond the last bucket
    prefetched: Ints  # for the next few buckets, the event up to which they are in the cache

    # The students.
    room: Record
    progress: Record
    retraining: Record
    strategies: Table  # the main one, and its fallback
    script_starts: Ints  # for each strategy in turn, each arrival's first row of `script_rows`
    script_rows: Table
    visits: Table
    ended: Ints  # the arrivals whose tests have ended, in that order

    # The work under way. These rows are reused, as are those of `bucket_events`.
    requests: Table
    attempts: Table
    jobs: Table
    free_lists: Table

    # The servers. The last three tables have a stretch for each pool that needs one.
    pools: Table
    replicas: Table
    targets: Ints  # the replicas that a balancer may choose
    uniforms: Floats  # the draws of a random balancer
    homes: Ints  # each student's replica under a sticky balancer

    # What has happened.
    log: Table
    meters: Table
    counts: Record
    first_times: Record


def _record(**fields: Any) -> np.dtype[Any]:
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


_KEY = np.uint64  # The key of the draws for one purpose, such as a hop's service time.

CANCELS = ("never", "queued", "running")
NEVER, IF_QUEUED, IF_RUNNING = range(3)
CONFIG = _record(
    students=int,  # the lengths of four tables, since the kernel sees none
    pools=int,
    pages=int,
    timers=int,
    first_answer_page=int,  # the pages before it follow each login
    first_end_page=int,
    timeout=float,
    cancel=int,
    attempts=int,
    jitter=bool,
    patience=int,  # a row of `distributions`, as are `reconnect_after` and `room_patience`
    reconnects=int,
    reconnect_share=float,
    reconnect_after=int,
    reconnect_key=_KEY,
    time_limit=float,
    closes=float,
    admission_gap=float,
    room_patience=int,
    room_key=_KEY,
    fallback_queue=float,
    retraining_seconds=float,
)

# Each kind of request has four routes, which differ in their draws and service times. A route's row
# is `VARIANTS * kind`, plus `SCRIPTED` for the first sending of a test's own request, plus
# `FALLBACK` for a student who has that strategy.
SCRIPTED, FALLBACK, VARIANTS = 1, 2, 4
ROUTE = _record(first_hop=int, end_hop=int, patience_key=_KEY, jitter_key=_KEY)
HOP = _record(
    pool=int,  # none for a delay
    distribution=int,
    service_key=_KEY,
    slowdown=float,
    depth=int,  # how many callers hold a worker meanwhile
    has_calls=bool,
    chance=float,
    chance_key=_KEY,
    skip_to=int,  # the hop that follows it and its calls
)
CONSTANT, EXPONENTIAL, LOGNORMAL, EMPIRICAL, TABULATED = range(5)
DISTRIBUTION = _record(family=int, scale=float, sigma=float, first_knot=int, knots=int)
KNOT = _record(share=float, seconds=float, slope=float)
PAGE = _record(kind=int, pause=int, key=_KEY)  # A pause has a distribution in place of a kind.
TIMER = _record(kind=int, interval=float, share=float, key=_KEY)
STALL = _record(start=float, end=float)

CLOCK = _record(
    now=float,
    serial=int,  # counts the events that were scheduled and the jobs that were started
    event=int,  # the id of the current event
    payload=int,  # the number that it carries
    budget=int,  # the actions for which the tables are sure to have room
    paused=bool,  # Python has something to do
)
CALENDAR = _record(
    bucket=int,  # the current one, counted from time 0
    buckets=int,  # a power of two, since they are reused in a ring
    buckets_a_second=float,
    in_heap=int,
    in_buckets=int,
    in_overflow=int,
)
EVENT = _record(time=float, id=int, row=np.int32, payload=np.int32, next=int)
PREFETCHED_BUCKETS = 16

ROOM = _record(
    seats=float,  # the free ones
    is_open=bool,  # false during the gap after an admission
    waiting=int,
    front=int,  # no earlier arrival waits
)
PROGRESS = _record(
    remaining=int,  # students who have not left
    untested=int,  # students whose test has not ended
    ended=int,  # the filled rows of `ended`
    background=int,  # background requests under way
    needs_script=int,  # the arrival for whose script the kernel has paused
    script_strategy=int,
)
RETRAINING = _record(
    release=int,  # the number of the one in force
    newcomers=int,  # whose tests have ended since the last retraining began
    after=float,  # the newcomers at which the kernel pauses
    jobs_left=int,
)
STRATEGY = _record(
    scripted=int,  # the first arrival who has no script
    admissions=int,
    refresh_at=int,  # the admissions at which its exposure table is refreshed next
)
# The columns that every request reads come first and are narrow, to fit one line of the cache.
VISIT = _record(
    event=int,  # the id of the one event that it waits for
    thinking_since=float,
    admitted=float,
    finished=float,
    script=int,  # its first row of `script_rows`
    request=np.int32,
    answered=np.int32,
    seen=np.int32,
    login_page=np.int16,  # the next of the pages that follow a connection
    page=np.int16,  # the next of those that follow an answer or the diagnosis
    saving=bool,  # an answer is given, and its pages are not all served
    resending=bool,  # the test's next request is repeated after a reconnection
    fallback=bool,
    reconnects=np.int16,
    outcome=np.int8,
    diagnosed=float,
    left=float,
    release=np.int32,
    diagnosed_by=np.int32,
    timed_out=bool,
    in_room=bool,
    new=bool,
    awaits_release=bool,  # its diagnosis waits for a release that has learnt from its answers
)

REQUEST = _record(
    student=int,
    route=int,
    draw=int,  # which of the student's draws it takes
    step=int,
    background=bool,
    attempts=int,  # 0 in a free row
    refused=int,
    timeouts=int,
    first_sent=float,
    sent=float,
    wait=float,
    gives_up=float,  # when the student's patience ends
    attempt=int,
    event=int,  # the id of its timeout, or of the end of its backoff
    next=int,
)
ATTEMPT = _record(
    request=int,  # none once nobody waits for it
    student=int,
    retry=int,  # how many attempts came before it
    draw=int,
    hop=int,
    end_hop=int,
    job=int,  # the one that is queued or in service
    held=int,  # a stack of the jobs that hold their worker during a call
    depth=int,  # its height
    done=int,  # a stack of the jobs that are over
    wait=float,
    due=float,  # when it times out, or infinite once that event is scheduled
    next=int,
)
QUEUED, RUNNING, PASSIVE, DROPPED = range(4)
"""A job's states. A passive job takes time but no worker: a delay, or a member of a batch."""
BATCH_JOB, RETRAINING_JOB = -2, -3
"""In place of an attempt, for the jobs that belong to none."""
JOB = _record(
    attempt=int,
    replica=int,
    state=int,
    has_calls=bool,
    service=float,
    sent=float,
    started=float,
    ends=float,  # infinite while that is not known
    serial=int,  # the order of starting, which a batch and its members share
    virtual_end=float,  # on shared cores, the virtual time at which it is done
    left=int,  # its children in the replica's heap
    right=int,
    next=int,  # in its queue, or in its attempt's stack
)
REUSED_TABLES = ("jobs", "attempts", "requests", "bucket_events")
JOBS, ATTEMPTS, REQUESTS, BUCKET_EVENTS = range(4)
FREE_LIST = _record(first=int, used=int)  # No row from `used` on has ever been written.

BALANCES = ("round_robin", "random", "least_busy", "sticky")
ROUND_ROBIN, RANDOM, LEAST_BUSY, STICKY = range(4)
POOL = _record(
    queue_limit=float,
    balance=int,
    first_target=int,
    targets=int,
    turn=int,  # the target that was chosen last
    next_uniform=int,
    first_home=int,
    shares_cores=bool,
    cores=float,
    batch=int,  # 0 for a pool that never batches
    linger=float,
    per_member=float,  # what each request after the first adds to a batch's service time
    first_stall=int,
    end_stall=int,
)
REPLICA = _record(
    pool=int,
    workers=int,  # those that are up
    busy=int,
    waiting=int,
    head=int,  # of its queue
    tail=int,
    is_target=bool,
    lingered=float,  # when a request last had waited long enough for its batch
    cores=float,
    sharing=int,  # the jobs on its cores
    computing=float,  # the cores that they use
    virtual_time=float,  # the CPU time that a job would have had, had it been there throughout
    updated=float,
    heap=int,  # the root of a skew heap of those jobs, by their `virtual_end`
    event=int,  # the id of the next departure from its cores
)

INTEGRALS = {
    "waited": "waiting",
    "worked": "busy",
    "computed": "computing",
    "supplied": "workers_up",
    "ready": "workers_ready",
    "paid": "workers_paid",
    "cores_supplied": "cores_up",
    "cores_ready": "cores_started",
}
"""The totals of a pool's meter, each with the level that it integrates over time.

The integral is (the times when the level fell - those when it rose) + the level * now. The meter
holds the part in brackets, so nothing needs updating while the level stays the same.
"""
METER = _record(
    **dict.fromkeys([*INTEGRALS, *INTEGRALS.values()], float),
    wasted=float,  # busy time that went on answers which nobody got
    longest=float,  # the longest queue since the last reading
    started=float,  # how many jobs have got a worker
)
COUNTS = _record(requests=int, timeouts=int, retries=int, refusals=int, reconnects=int)
FIRST_TIMES = _record(timeout=float, refusal=float, reconnect=float)


@kernel_helper
def allocate(s: KernelState, which: int, table: Table) -> int:
    """Take a free row of one of the reused tables. Its columns hold anything."""
    free = s.free_lists[which]
    row = free.first
    if row == NONE:
        free.used += 1
        return free.used - 1
    free.first = table[row].next
    return row


@kernel_helper
def deallocate(s: KernelState, which: int, table: Table, row: int) -> None:
    free = s.free_lists[which]
    table[row].next, free.first = free.first, row
