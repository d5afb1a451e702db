"""An attempt on its route: its hops, the workers that calls hold, and what cancelling undoes."""

from math import inf

from cat_sim.serving.kernel import actions, state, stations
from cat_sim.serving.kernel.actions import DONE, Next
from cat_sim.serving.kernel.compiling import kernel_helper
from cat_sim.serving.kernel.events import schedule
from cat_sim.serving.kernel.sampling import quantile, uniform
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
def new_attempt(s: KernelState, request_row: int, due: float) -> int:
    """Put an attempt at the start of a request's route. It times out at `due`."""
    request, row = s.requests[request_row], state.allocate(s, state.ATTEMPTS, s.attempts)
    attempt, route, retry = s.attempts[row], s.routes[request.route], request.attempts - 1
    attempt.request, attempt.student, attempt.draw = request_row, request.student, request.draw
    attempt.retry, attempt.end_hop, attempt.due = retry, route.end_hop, due
    attempt.job = attempt.held = attempt.done = NONE
    attempt.depth, attempt.wait = 0, 0.0
    attempt.hop = draw_hop(s, route.first_hop, route.end_hop, request.student, retry, request.draw)
    return row


@kernel_helper
def draw_hop(s: KernelState, row: int, end: int, student: int, retry: int, draw: int) -> int:
    """Return the first hop from `row` on that its `chance` does not leave out, or else `end`."""
    while row < end:
        hop = s.hops[row]
        if hop.chance == 1 or uniform(hop.chance_key, student, retry, draw) < hop.chance:
            break
        row = hop.skip_to
    return row


@kernel_helper
def _following_hop(s: KernelState, attempt: Record) -> int:
    end = attempt.end_hop
    return draw_hop(s, attempt.hop + 1, end, attempt.student, attempt.retry, attempt.draw)


@kernel_helper
def service_time(s: KernelState, row: int, student: int, retry: int, draw: int) -> float:
    hop = s.hops[row]
    if s.distributions[hop.distribution].family == state.CONSTANT:  # It needs no draw.
        return hop.slowdown * s.distributions[hop.distribution].scale
    share = uniform(hop.service_key, student, retry, draw)
    return hop.slowdown * quantile(s, hop.distribution, share)


@kernel_helper
def next_hop(s: KernelState, row: int) -> Next:
    """Send an attempt's next job, or end the attempt if its route is over."""
    attempt = s.attempts[row]
    has_more = attempt.hop < attempt.end_hop
    if not _return_from_calls(s, row, s.hops[attempt.hop].depth if has_more else 0):
        return DONE
    if attempt.request == NONE:
        # Nobody waits for it. A step that holds a worker still makes its calls.
        if not has_more or not (attempt.depth or s.config.cancel == state.NEVER):
            return actions.CRASH, row
    elif not has_more:
        return actions.ANSWERED, _complete(s, row)
    return _send_job(s, row)


@kernel_helper
def _return_from_calls(s: KernelState, row: int, depth: int) -> bool:
    """Free an attempt's held workers down to `depth`. Return False if a stall holds one up."""
    attempt = s.attempts[row]
    while attempt.depth:
        held, stall = attempt.held, _rest_of_stall(s, attempt.held)
        if stall:
            _delay(s, row, stall, actions.END_STALL)
            return False
        if attempt.depth == depth:
            break
        attempt.held, attempt.depth = s.jobs[held].next, attempt.depth - 1
        _free_worker(s, row, held)
    return True


@kernel_helper
def _send_job(s: KernelState, row: int) -> Next:
    attempt = s.attempts[row]
    hop = s.hops[attempt.hop]
    service = service_time(s, attempt.hop, attempt.student, attempt.retry, attempt.draw)
    if hop.pool == NONE:
        _delay(s, row, service, actions.END_JOB)
        return DONE
    job = stations.new_job(s, row, stations.choose_replica(s, hop.pool, attempt.student), service)
    s.jobs[job].has_calls = hop.has_calls
    if not stations.submit(s, job, False):
        stations.free_job(s, job)
        if attempt.request == NONE:
            return actions.CRASH, row
        return actions.REFUSED, attempt.request
    attempt.job = job
    _schedule_timeout(s, attempt, max(s.jobs[job].ends, s.clock.now))
    return DONE


@kernel_helper
def _rest_of_stall(s: KernelState, job: int) -> float:
    """Return how much longer a stall freezes a job's worker."""
    return stations.duration_with_stalls(s, s.replicas[s.jobs[job].replica].pool, 0.0)


@kernel_helper
def _delay(s: KernelState, row: int, seconds: float, action: int) -> None:
    """Let an attempt pass some time without a worker of its own, and then take `action`."""
    attempt, ends = s.attempts[row], s.clock.now + seconds
    attempt.job = stations.new_job(s, row, NONE, seconds)
    job = s.jobs[attempt.job]
    job.state, job.started, job.ends = PASSIVE, job.sent, ends if action == actions.END_JOB else inf
    schedule(s, ends, action, attempt.job, 0)
    _schedule_timeout(s, attempt, ends)


@kernel_helper
def _schedule_timeout(s: KernelState, attempt: Record, busy_until: float) -> None:
    """Schedule the timeout only once the attempt might outlast it, which most never do."""
    if busy_until > attempt.due and attempt.request != NONE:
        timeout = schedule(s, max(attempt.due, s.clock.now), actions.TIME_OUT, attempt.request, 0)
        s.requests[attempt.request].event, attempt.due = timeout, inf


@kernel_helper
def _free_worker(s: KernelState, attempt_row: int, row: int) -> None:
    """Free a job's worker. The attempt keeps the job, in case its work turns out to be wasted."""
    attempt, job = s.attempts[attempt_row], s.jobs[row]
    stations.end_service(s, row)
    job.state, job.next, attempt.done = DROPPED, attempt.done, row
    if s.replicas[job.replica].waiting:
        stations.dispatch(s, job.replica)


@kernel_helper
def _complete(s: KernelState, row: int) -> int:
    """End an attempt that was served, and return its request."""
    attempt = s.attempts[row]
    request = s.requests[attempt.request]
    request.wait, request.attempt = request.wait + attempt.wait, NONE
    _free_attempt(s, row, False)
    return attempt.request


@kernel_helper
def _free_attempt(s: KernelState, row: int, is_wasted: bool) -> None:
    attempt = s.attempts[row]
    while attempt.done != NONE:
        job, attempt.done = attempt.done, s.jobs[attempt.done].next
        if is_wasted:
            stations.count_as_wasted(s, job)
        stations.free_job(s, job)
    state.deallocate(s, state.ATTEMPTS, s.attempts, row)


@kernel_helper
def end_job(s: KernelState, row: int, was_stall: bool) -> Next:
    """End a job's own time. It keeps its worker if it has calls to make."""
    job = s.jobs[row]
    owner = job.attempt
    if job.state == DROPPED or owner < 0:
        if job.state == RUNNING:
            _end_job_without_attempt(s, row)
        stations.free_job(s, row)
        return DONE
    attempt = s.attempts[owner]
    attempt.job = NONE
    attempt.wait += job.started - job.sent
    if not was_stall:
        attempt.hop = _following_hop(s, attempt)
    if job.state == PASSIVE:
        stations.free_job(s, row)
    elif job.has_calls:
        job.next, attempt.held, attempt.depth = attempt.held, row, attempt.depth + 1
    else:
        _free_worker(s, owner, row)
    return actions.NEXT_HOP, owner


@kernel_helper
def _end_job_without_attempt(s: KernelState, row: int) -> None:
    """End a batch, a retraining's job, or a job whose attempt was aborted."""
    job = s.jobs[row]
    stations.end_service(s, row)
    if job.attempt == NONE:
        stations.count_as_wasted(s, row)
    elif job.attempt == state.RETRAINING_JOB:
        s.retraining.jobs_left -= 1
        s.clock.paused = True
    stations.dispatch(s, job.replica)


@kernel_helper
def ends_now(s: KernelState, row: int) -> bool:
    """Return whether an attempt's answer comes at this very instant."""
    attempt = s.attempts[row]
    if attempt.job == NONE or s.jobs[attempt.job].ends > s.clock.now:
        return False
    held = attempt.held
    while held != NONE and not _rest_of_stall(s, held):
        held = s.jobs[held].next
    return held == NONE and _following_hop(s, attempt) == attempt.end_hop


@kernel_helper
def abandon(s: KernelState, row: int, has_crashed: bool) -> None:
    """Part an attempt from its request. Unless it has crashed, `cancel` says whether it goes on."""
    attempt, cancel, is_queued = s.attempts[row], s.config.cancel, False
    if attempt.job != NONE:
        job = s.jobs[attempt.job]
        attempt.wait += min(job.started, s.clock.now) - job.sent
        is_queued = job.state == QUEUED and not attempt.depth
    if attempt.request != NONE:
        request = s.requests[attempt.request]
        request.wait += attempt.wait
        request.attempt = request.event = attempt.request = NONE
    if has_crashed or cancel == state.IF_RUNNING or (cancel == state.IF_QUEUED and is_queued):
        _abort(s, row)


@kernel_helper
def _abort(s: KernelState, row: int) -> None:
    """Free every worker that an attempt holds, and count its work so far as wasted."""
    attempt = s.attempts[row]
    if attempt.job != NONE:
        job = s.jobs[attempt.job]
        job.attempt, replica = NONE, job.replica
        if job.state == QUEUED and s.config.cancel != state.NEVER:
            job.state = DROPPED
            stations.change_queue_length(s, replica, -1)
        elif job.state == RUNNING and s.config.cancel == state.IF_RUNNING:
            stations.preempt(s, attempt.job)
            stations.dispatch(s, replica)
    while attempt.held != NONE:
        held, attempt.held = attempt.held, s.jobs[attempt.held].next
        if s.jobs[held].state == RUNNING:
            _free_worker(s, row, held)
        else:
            stations.free_job(s, held)
    _free_attempt(s, row, True)


@kernel_helper
def crash_job(s: KernelState, row: int) -> None:
    """Drop a job because an outage takes its worker, or that of its batch."""
    job = s.jobs[row]
    if job.attempt >= 0 and s.attempts[job.attempt].job == row:
        s.attempts[job.attempt].job = NONE
        s.attempts[job.attempt].wait += job.started - job.sent
    if job.state == RUNNING:
        stations.preempt(s, row)
    job.state = DROPPED
