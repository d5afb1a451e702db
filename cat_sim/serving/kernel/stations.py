"""Replicas: a balancer in front, workers behind a queue, shared cores, stalls and batches.

Nothing is ever searched for or removed. A job that is given up stays where it lies, and is
skipped when its turn or its event comes.
"""

from math import inf

from cat_sim.serving.kernel.compiling import kernel_part
from cat_sim.serving.kernel.events import schedule
from cat_sim.serving.kernel.state import (
    AT_RANDOM,
    BATCH,
    DROPPED,
    JOB_END,
    JOBS,
    LEAST_BUSY,
    NONE,
    QUEUED,
    RIDING,
    RIPEN,
    RUNNING,
    SHARE_END,
    STICKY,
    State,
    give_back,
    take,
)


@kernel_part
def pick(s: State, number: int, student: int) -> int:
    """The replica of a pool that gets a student's next job."""
    pool, targets = s.pools[number], s.targets
    if pool.balance == AT_RANDOM:
        pool.lot += 1
        return targets[number, int(s.lots[pool.row, pool.lot - 1] * pool.targets)]
    if pool.balance == STICKY:
        home = int(s.homes[pool.row, student])
        if home != NONE and s.replicas[home].is_target:
            return home
    pool.turn += 1
    if pool.turn >= pool.targets:
        pool.turn = pool.turn % pool.targets if pool.turn > pool.targets else 0
    best = targets[number, pool.turn]
    if pool.balance == STICKY:
        s.homes[pool.row, student] = best
    elif pool.balance == LEAST_BUSY:
        # The search starts where the turn is, so that equals take turns.
        fewest, place = s.replicas[best].busy + s.replicas[best].waiting, pool.turn
        for _ in range(pool.targets - 1):
            if not fewest:
                break
            place = place + 1 if place + 1 < pool.targets else 0
            replica = s.replicas[targets[number, place]]
            if replica.busy + replica.waiting < fewest:
                best, fewest = targets[number, place], replica.busy + replica.waiting
    return best


@kernel_part
def new_job(s: State, trip: int, replica: int, service: float) -> int:
    number = take(s, JOBS, s.jobs)
    job = s.jobs[number]
    job.trip, job.replica, job.service, job.sent = trip, replica, service, s.clock.now
    job.state, job.holds, job.started, job.ends = QUEUED, False, inf, inf
    return number


@kernel_part
def free_job(s: State, number: int) -> None:
    s.jobs[number].state = DROPPED
    give_back(s, JOBS, s.jobs, number)


@kernel_part
def submit(s: State, number: int, first: bool) -> bool:
    """Start a job or queue it, unless the queue is full. One that goes `first` always gets in."""
    job = s.jobs[number]
    replica = s.replicas[job.replica]
    pool, meter = s.pools[replica.pool], s.meters[replica.pool]
    if replica.busy < replica.capacity and not replica.waiting and not pool.linger:
        _start(s, number)
        return True
    if replica.waiting >= pool.limit and not first:
        return False
    job.next = replica.head if first else NONE
    if replica.head == NONE:
        replica.head = replica.tail = number
    elif first:
        replica.head = number
    else:
        s.jobs[replica.tail].next = number
        replica.tail = number
    count_waiting(s, job.replica, 1)
    if not first:
        meter.longest = max(meter.longest, meter.waiting)
    if pool.linger:
        schedule(s, job.sent + pool.linger, RIPEN, job.replica, 0)
        dispatch(s, job.replica)
    return True


@kernel_part
def count_waiting(s: State, number: int, change: int) -> None:
    replica = s.replicas[number]
    meter = s.meters[replica.pool]
    replica.waiting += change
    meter.waiting += change
    meter.waited -= change * s.clock.now


@kernel_part
def dispatch(s: State, number: int) -> None:
    """Give waiting jobs to free workers. A batch waits until it is full, or has lingered."""
    replica = s.replicas[number]
    pool = s.pools[replica.pool]
    while replica.waiting and replica.busy < replica.capacity:
        head = _head(s, number)
        if not pool.batch:
            _start(s, _dequeue(s, number))
        elif (
            pool.linger
            and replica.waiting < pool.batch
            and s.jobs[head].sent + pool.linger > replica.ripe
        ):
            return
        else:
            size = min(replica.waiting, pool.batch)
            batch = new_job(s, BATCH, number, s.jobs[head].service + pool.each * (size - 1))
            _start(s, batch)
            for _ in range(size):
                member = _dequeue(s, number)
                job = s.jobs[member]
                job.state, job.started, job.order = RIDING, s.clock.now, s.jobs[batch].order
                schedule(s, s.jobs[batch].ends, JOB_END, member, 0)


@kernel_part
def _head(s: State, number: int) -> int:
    """The first job of a queue that is still wanted."""
    replica = s.replicas[number]
    while s.jobs[replica.head].state == DROPPED:
        dropped = replica.head
        replica.head = s.jobs[dropped].next
        free_job(s, dropped)
    return replica.head


@kernel_part
def _dequeue(s: State, number: int) -> int:
    job = _head(s, number)
    s.replicas[number].head = s.jobs[job].next
    count_waiting(s, number, -1)
    return job


@kernel_part
def _start(s: State, number: int) -> None:
    job, now = s.jobs[number], s.clock.now
    replica = s.replicas[job.replica]
    meter = s.meters[replica.pool]
    job.state, job.started = RUNNING, now
    replica.busy += 1
    meter.busy += 1
    meter.started += 1
    meter.worked -= now
    s.clock.serial += 1
    job.order = s.clock.serial
    if s.pools[replica.pool].shares:
        share(s, job.replica, 1)
        job.finish, job.left, job.right = replica.virtual + job.service, NONE, NONE
        replica.heap = _merged(s, replica.heap, number)
        schedule_share(s, job.replica)
    else:
        job.ends = now + with_stalls(s, replica.pool, job.service)
        schedule(s, job.ends, JOB_END, number, 0)


@kernel_part
def vacate(s: State, number: int) -> None:
    """Free a job's worker."""
    replica = s.replicas[s.jobs[number].replica]
    meter = s.meters[replica.pool]
    s.jobs[number].ends = s.clock.now
    replica.busy -= 1
    meter.busy -= 1
    meter.worked += s.clock.now


@kernel_part
def waste(s: State, number: int) -> None:
    """Count a job's time on its worker as spent on an answer that nobody got."""
    job = s.jobs[number]
    s.meters[s.replicas[job.replica].pool].wasted += job.ends - job.started


@kernel_part
def interrupt(s: State, number: int) -> None:
    """Take a running job off its worker, and off the cores if it is still on them."""
    job = s.jobs[number]
    on_cores = job.ends == inf
    vacate(s, number)
    waste(s, number)
    job.state = DROPPED
    if on_cores:
        share(s, job.replica, -1)
        schedule_share(s, job.replica)


@kernel_part
def with_stalls(s: State, number: int, seconds: float) -> float:
    """How long some work takes that a pool starts now."""
    pool, now = s.pools[number], s.clock.now
    for stall in range(pool.first_stall, pool.stop_stall):
        start, end = s.stalls[stall, 0], s.stalls[stall, 1]
        if start <= now + seconds and end > now:
            seconds += end - max(start, now)
    return seconds


@kernel_part
def share(s: State, number: int, change: int) -> None:
    """Change how many jobs share a replica's cores, after bringing its virtual time up to date.

    All of them advance alike, so each one's end is fixed in virtual time, whoever comes or goes.
    """
    replica = s.replicas[number]
    pool, meter, ran = s.pools[replica.pool], s.meters[replica.pool], s.clock.now
    for stall in range(pool.first_stall, pool.stop_stall):
        ran -= max(min(s.clock.now, s.stalls[stall, 1]) - s.stalls[stall, 0], 0.0)
    if replica.sharing:
        replica.virtual += (ran - replica.updated) * replica.computing / replica.sharing
    else:
        replica.virtual = 0.0
    replica.updated = ran
    replica.sharing += change
    more = min(float(replica.sharing), replica.cores) - replica.computing
    replica.computing = min(float(replica.sharing), replica.cores)
    meter.computing += more
    meter.computed -= more * ran


@kernel_part
def schedule_share(s: State, number: int) -> None:
    """Set the one event of a replica's cores: the end of the job that has least left to do."""
    replica = s.replicas[number]
    while replica.heap != NONE and s.jobs[replica.heap].state == DROPPED:
        free_job(s, pop_shared(s, number))
    replica.event = NONE
    if replica.heap != NONE:
        left = max(s.jobs[replica.heap].finish - replica.virtual, 0.0)
        seconds = with_stalls(s, replica.pool, left * replica.sharing / replica.computing)
        replica.event = schedule(s, s.clock.now + seconds, SHARE_END, number, 0)


@kernel_part
def pop_shared(s: State, number: int) -> int:
    replica = s.replicas[number]
    first = replica.heap
    replica.heap = _merged(s, s.jobs[first].left, s.jobs[first].right)
    return first


@kernel_part
def _merged(s: State, one: int, other: int) -> int:
    """The root of two skew heaps of jobs, joined."""
    root = parent = NONE
    while one != NONE or other != NONE:
        if one == NONE or (
            other != NONE
            and (s.jobs[other].finish, s.jobs[other].order)
            < (s.jobs[one].finish, s.jobs[one].order)
        ):
            one, other = other, one
        if parent == NONE:
            root = one
        else:
            s.jobs[parent].left = one
        if other == NONE:
            break
        job = s.jobs[one]
        parent, one = one, job.right
        job.right = job.left
    return root
