"""Service stations: a load balancer, workers behind a queue, batches, stalls and shared cores.

Nothing is ever searched for or removed. A job that is dropped stays where it is, and is skipped
when its turn or its event comes.
"""

from math import floor, inf

from cat_sim.serving.kernel import actions, state
from cat_sim.serving.kernel.compiling import kernel_helper
from cat_sim.serving.kernel.events import schedule
from cat_sim.serving.kernel.state import (
    DROPPED,
    NONE,
    PASSIVE,
    QUEUED,
    RUNNING,
    KernelState,
    Record,
)


@kernel_helper
def choose_replica(s: KernelState, pool_row: int, student: int) -> int:
    """Return the replica to which a pool's load balancer sends a student's next job."""
    pool = s.pools[pool_row]
    if pool.balance == state.RANDOM:
        place = floor(s.uniforms[pool.next_uniform] * pool.targets)
        pool.next_uniform += 1
        return s.targets[pool.first_target + place]
    if pool.balance == state.STICKY:
        home = s.homes[pool.first_home + student]
        if home != NONE and s.replicas[home].is_target:
            return home
    pool.turn += 1
    if pool.turn >= pool.targets:
        pool.turn %= pool.targets
    if pool.balance == state.LEAST_BUSY:
        return _least_busy(s, pool)
    chosen = s.targets[pool.first_target + pool.turn]
    if pool.balance == state.STICKY:
        s.homes[pool.first_home + student] = chosen
    return chosen


@kernel_helper
def _least_busy(s: KernelState, pool: Record) -> int:
    """The search starts at the replica whose turn it is, so that equals take turns."""
    best, fewest, place = 0, inf, pool.turn
    for _ in range(pool.targets):
        row = s.targets[pool.first_target + place]
        jobs = s.replicas[row].busy + s.replicas[row].waiting
        if not jobs:
            return row
        if jobs < fewest:
            best, fewest = row, jobs
        place = place + 1 if place + 1 < pool.targets else 0
    return best


@kernel_helper
def new_job(s: KernelState, attempt: int, replica: int, service: float) -> int:
    row = state.allocate(s, state.JOBS, s.jobs)
    job = s.jobs[row]
    job.attempt, job.replica, job.service, job.sent = attempt, replica, service, s.clock.now
    job.state, job.has_calls, job.started, job.ends = QUEUED, False, inf, inf
    return row


@kernel_helper
def free_job(s: KernelState, row: int) -> None:
    s.jobs[row].state = DROPPED
    state.deallocate(s, state.JOBS, s.jobs, row)


@kernel_helper
def submit(s: KernelState, row: int, has_priority: bool) -> bool:
    """Start a job or queue it. Return False if the queue is full.

    A job with priority goes to the head of the queue, however long that is.
    """
    job = s.jobs[row]
    replica = s.replicas[job.replica]
    pool, meter = s.pools[replica.pool], s.meters[replica.pool]
    if replica.busy < replica.workers and not replica.waiting and not pool.linger:
        _start_service(s, row)
        return True
    if replica.waiting >= pool.queue_limit and not has_priority:
        return False
    job.next = replica.head if has_priority else NONE
    if replica.head == NONE:
        replica.head = replica.tail = row
    elif has_priority:
        replica.head = row
    else:
        s.jobs[replica.tail].next = row
        replica.tail = row
    change_queue_length(s, job.replica, 1)
    if not has_priority:
        meter.longest = max(meter.longest, meter.waiting)
    if pool.linger:
        schedule(s, job.sent + pool.linger, actions.END_LINGER, job.replica, 0)
        dispatch(s, job.replica)
    return True


@kernel_helper
def change_queue_length(s: KernelState, row: int, change: int) -> None:
    replica = s.replicas[row]
    meter = s.meters[replica.pool]
    replica.waiting += change
    meter.waiting += change
    meter.waited -= change * s.clock.now


@kernel_helper
def dispatch(s: KernelState, row: int) -> None:
    """Give a replica's waiting jobs to its free workers."""
    replica = s.replicas[row]
    while replica.waiting and replica.busy < replica.workers:
        if not s.pools[replica.pool].batch:
            _start_service(s, _dequeue(s, row))
        elif not _start_batch(s, row):
            break


@kernel_helper
def _start_batch(s: KernelState, row: int) -> bool:
    """Start a batch if it is full, or if its first job has lingered for long enough."""
    replica = s.replicas[row]
    pool, first = s.pools[replica.pool], s.jobs[_head_of_queue(s, row)]
    size = replica.waiting if replica.waiting < pool.batch else pool.batch
    if pool.linger and size < pool.batch and first.sent + pool.linger > replica.lingered:
        return False
    batch = new_job(s, state.BATCH_JOB, row, first.service + pool.per_member * (size - 1))
    _start_service(s, batch)
    for _ in range(size):
        member = _dequeue(s, row)
        job = s.jobs[member]
        job.state, job.started, job.serial = PASSIVE, s.clock.now, s.jobs[batch].serial
        schedule(s, s.jobs[batch].ends, actions.END_JOB, member, 0)
    return True


@kernel_helper
def _head_of_queue(s: KernelState, row: int) -> int:
    """Return the first job of a replica's queue that has not been dropped."""
    replica = s.replicas[row]
    while s.jobs[replica.head].state == DROPPED:
        dropped = replica.head
        replica.head = s.jobs[dropped].next
        free_job(s, dropped)
    return replica.head


@kernel_helper
def _dequeue(s: KernelState, row: int) -> int:
    job = _head_of_queue(s, row)
    s.replicas[row].head = s.jobs[job].next
    change_queue_length(s, row, -1)
    return job


@kernel_helper
def _start_service(s: KernelState, row: int) -> None:
    job, now = s.jobs[row], s.clock.now
    replica = s.replicas[job.replica]
    meter = s.meters[replica.pool]
    s.clock.serial += 1
    job.state, job.started, job.serial = RUNNING, now, s.clock.serial
    replica.busy += 1
    meter.busy += 1
    meter.started += 1
    meter.worked -= now
    if s.pools[replica.pool].shares_cores:
        _change_sharing(s, job.replica, 1)
        job.virtual_end, job.left, job.right = replica.virtual_time + job.service, NONE, NONE
        replica.heap = _merge_heaps(s, replica.heap, row)
        _schedule_departure(s, job.replica)
    else:
        job.ends = now + duration_with_stalls(s, replica.pool, job.service)
        schedule(s, job.ends, actions.END_JOB, row, 0)


@kernel_helper
def end_service(s: KernelState, row: int) -> None:
    """Take a job off its worker."""
    replica = s.replicas[s.jobs[row].replica]
    meter = s.meters[replica.pool]
    s.jobs[row].ends = s.clock.now
    replica.busy -= 1
    meter.busy -= 1
    meter.worked += s.clock.now


@kernel_helper
def count_as_wasted(s: KernelState, row: int) -> None:
    """Count a job's time on its worker as spent on an answer that nobody got."""
    job = s.jobs[row]
    s.meters[s.replicas[job.replica].pool].wasted += job.ends - job.started


@kernel_helper
def preempt(s: KernelState, row: int) -> None:
    """Drop a running job. It leaves its worker, and the cores if it is still on them."""
    job = s.jobs[row]
    is_on_cores = job.ends == inf
    end_service(s, row)
    count_as_wasted(s, row)
    job.state = DROPPED
    if is_on_cores:
        _change_sharing(s, job.replica, -1)
        _schedule_departure(s, job.replica)


@kernel_helper
def resized(s: KernelState, row: int) -> None:
    """Act on a change in a replica's workers or cores."""
    if s.replicas[row].sharing:
        _change_sharing(s, row, 0)
        _schedule_departure(s, row)
    dispatch(s, row)


@kernel_helper
def duration_with_stalls(s: KernelState, pool: int, seconds: float) -> float:
    """Return how long it takes a pool to do some seconds of work that start now."""
    now = s.clock.now
    for row in range(s.pools[pool].first_stall, s.pools[pool].end_stall):
        stall = s.stalls[row]
        if stall.start <= now + seconds and stall.end > now:
            seconds += stall.end - max(stall.start, now)
    return seconds


# Shared cores are processor sharing. All the jobs on a replica's cores advance alike, so each one's
# end is fixed in the replica's virtual time, whoever comes or goes. Only the next has an event.


@kernel_helper
def leave_cores(s: KernelState, row: int) -> actions.Next:
    """Take the job that is done off a replica's cores, unless the event is outdated."""
    if s.replicas[row].event != s.clock.event:
        return actions.DONE
    job = _pop_heap(s, row)
    s.jobs[job].ends = s.clock.now
    _change_sharing(s, row, -1)
    _schedule_departure(s, row)
    return actions.END_JOB, job


@kernel_helper
def _change_sharing(s: KernelState, row: int, change: int) -> None:
    """Bring a replica's virtual time up to date, and change how many jobs share its cores."""
    replica = s.replicas[row]
    pool, meter, unstalled = s.pools[replica.pool], s.meters[replica.pool], s.clock.now
    for stall in range(pool.first_stall, pool.end_stall):
        unstalled -= max(min(s.clock.now, s.stalls[stall].end) - s.stalls[stall].start, 0.0)
    if replica.sharing:
        replica.virtual_time += (unstalled - replica.updated) * replica.computing / replica.sharing
    else:
        replica.virtual_time = 0.0
    replica.sharing += change
    computing = min(float(replica.sharing), replica.cores)
    meter.computing += computing - replica.computing
    meter.computed -= (computing - replica.computing) * unstalled
    replica.computing, replica.updated = computing, unstalled


@kernel_helper
def _schedule_departure(s: KernelState, row: int) -> None:
    """Schedule the end of the job that has the least work left on a replica's cores."""
    replica = s.replicas[row]
    while replica.heap != NONE and s.jobs[replica.heap].state == DROPPED:
        free_job(s, _pop_heap(s, row))
    replica.event = NONE
    if replica.heap != NONE:
        work = max(s.jobs[replica.heap].virtual_end - replica.virtual_time, 0.0)
        seconds = duration_with_stalls(s, replica.pool, work * replica.sharing / replica.computing)
        replica.event = schedule(s, s.clock.now + seconds, actions.LEAVE_CORES, row, 0)


@kernel_helper
def _pop_heap(s: KernelState, row: int) -> int:
    replica = s.replicas[row]
    first = replica.heap
    replica.heap = _merge_heaps(s, s.jobs[first].left, s.jobs[first].right)
    return first


@kernel_helper
def _merge_heaps(s: KernelState, one: int, other: int) -> int:
    """Merge two skew heaps of jobs, and return the root."""
    if one == NONE or (other != NONE and _ends_before(s.jobs[other], s.jobs[one])):
        one, other = other, one
    root = one
    while other != NONE:
        parent = s.jobs[one]
        one, parent.right = parent.right, parent.left
        if one == NONE or _ends_before(s.jobs[other], s.jobs[one]):
            one, other = other, one
        parent.left = one
    return root


@kernel_helper
def _ends_before(job: Record, other: Record) -> bool:
    is_tie = job.virtual_end == other.virtual_end
    return job.serial < other.serial if is_tie else job.virtual_end < other.virtual_end
