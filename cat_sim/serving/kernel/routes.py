"""Trips: an attempt's steps and calls, the workers that they hold, and what cancelling undoes."""

from math import inf

from cat_sim.serving.kernel import stations
from cat_sim.serving.kernel.compiling import kernel_part
from cat_sim.serving.kernel.events import schedule
from cat_sim.serving.kernel.state import (
    ALARM,
    ANSWERED,
    CONSTANT,
    CRASH,
    DONE,
    DROPPED,
    IF_QUEUED,
    IF_RUNNING,
    JOB_END,
    NEVER,
    NONE,
    QUEUED,
    REFUSED,
    RETRAINING,
    RIDING,
    RUNNING,
    THAW,
    TRAVEL,
    TRIPS,
    Next,
    State,
    give_back,
    take,
)
from cat_sim.serving.kernel.times import quantile, uniform


@kernel_part
def set_out(s: State, number: int, due: float) -> int:
    """A new trip for a request, which gets an alarm as soon as it might outlast `due`."""
    request, row = s.requests[number], take(s, TRIPS, s.trips)
    trip, route = s.trips[row], s.routes[request.variant, request.kind]
    trip.request, trip.student, trip.draw = number, request.student, request.draw
    trip.attempt, trip.stop, trip.due = request.attempts - 1, route.stop, due
    trip.job = trip.held = trip.done = NONE
    trip.depth, trip.waited = 0, 0.0
    trip.leg = next_leg(s, route.first, route.stop, trip.student, trip.attempt, trip.draw)
    return row


@kernel_part
def next_leg(s: State, number: int, stop: int, student: int, attempt: int, draw: int) -> int:
    """The first leg from this one on that chance does not leave out."""
    while number < stop:
        leg = s.legs[number]
        if leg.chance == 1 or uniform(leg.chance_key, student, attempt, draw) < leg.chance:
            break
        number = leg.after
    return number


@kernel_part
def service_time(s: State, number: int, student: int, attempt: int, draw: int) -> float:
    leg = s.legs[number]
    if s.laws[leg.law].form == CONSTANT:
        return leg.slowdown * s.laws[leg.law].scale
    return leg.slowdown * quantile(s, leg.law, uniform(leg.key, student, attempt, draw))


@kernel_part
def travel(s: State, number: int) -> Next:
    """Go back to the caller of the trip's next leg, and send that leg's job."""
    trip, now = s.trips[number], s.clock.now
    more = trip.leg < trip.stop
    depth = s.legs[trip.leg].depth if more else 0
    while trip.depth:
        frozen = _frozen(s, trip.held)
        if frozen:
            _ride(s, number, frozen, THAW)
            return DONE
        if trip.depth == depth:
            break
        held = trip.held
        trip.held, trip.depth = s.jobs[held].next, trip.depth - 1
        _release(s, number, held)
    if trip.request == NONE and not (more and (trip.depth or s.rules.cancel == NEVER)):
        return CRASH, number
    if not more:
        return ANSWERED, _arrive(s, number)

    leg = s.legs[trip.leg]
    service = service_time(s, trip.leg, trip.student, trip.attempt, trip.draw)
    if leg.pool == NONE:
        _ride(s, number, service, JOB_END)
        return DONE
    job = stations.new_job(s, number, stations.pick(s, leg.pool, trip.student), service)
    s.jobs[job].holds = leg.holds
    if not stations.submit(s, job, False):
        stations.free_job(s, job)
        return (CRASH, number) if trip.request == NONE else (REFUSED, trip.request)
    trip.job = job
    _mind_the_time(s, number, max(s.jobs[job].ends, now))
    return DONE


@kernel_part
def _frozen(s: State, job: int) -> float:
    """How much longer a stall holds up a job's worker."""
    return stations.with_stalls(s, s.replicas[s.jobs[job].replica].pool, 0.0)


@kernel_part
def _ride(s: State, number: int, seconds: float, action: int) -> None:
    """Let time pass without a worker."""
    row, ends = stations.new_job(s, number, NONE, seconds), s.clock.now + seconds
    job = s.jobs[row]
    job.state, job.started, job.ends = RIDING, job.sent, ends if action == JOB_END else inf
    s.trips[number].job = row
    schedule(s, ends, action, row, 0)
    _mind_the_time(s, number, ends)


@kernel_part
def _mind_the_time(s: State, number: int, busy_until: float) -> None:
    trip = s.trips[number]
    if busy_until > trip.due and trip.request != NONE:
        alarm = schedule(s, max(trip.due, s.clock.now), ALARM, trip.request, 0)
        s.requests[trip.request].event, trip.due = alarm, inf


@kernel_part
def _release(s: State, number: int, job: int) -> None:
    """Free a job's worker. The trip keeps the job, in case its work turns out to be wasted."""
    trip = s.trips[number]
    stations.vacate(s, job)
    s.jobs[job].state, s.jobs[job].next, trip.done = DROPPED, trip.done, job
    if s.replicas[s.jobs[job].replica].waiting:
        stations.dispatch(s, s.jobs[job].replica)


@kernel_part
def _arrive(s: State, number: int) -> int:
    """End a trip that was served, and return its request."""
    trip = s.trips[number]
    while trip.done != NONE:
        done, trip.done = trip.done, s.jobs[trip.done].next
        stations.free_job(s, done)
    request = s.requests[trip.request]
    request.wait += trip.waited
    request.trip = NONE
    give_back(s, TRIPS, s.trips, number)
    return trip.request


@kernel_part
def job_ended(s: State, number: int, thawed: bool) -> Next:
    job = s.jobs[number]
    owner = job.trip
    if job.state == DROPPED or owner < 0:
        if job.state == RUNNING:
            _end_stray(s, number)
        stations.free_job(s, number)
        return DONE
    trip = s.trips[owner]
    trip.job = NONE
    trip.waited += job.started - job.sent
    if not thawed:
        trip.leg = next_leg(s, trip.leg + 1, trip.stop, trip.student, trip.attempt, trip.draw)
    if job.state == RIDING:
        stations.free_job(s, number)
    elif job.holds:
        job.next, trip.held, trip.depth = trip.held, number, trip.depth + 1
    else:
        _release(s, owner, number)
    return TRAVEL, owner


@kernel_part
def _end_stray(s: State, number: int) -> None:
    """A batch, a retraining's job, or one whose trip is gone."""
    job = s.jobs[number]
    stations.vacate(s, number)
    if job.trip == NONE:
        stations.waste(s, number)
    elif job.trip == RETRAINING:
        s.crowd.retraining -= 1
        s.clock.paused = True
    stations.dispatch(s, job.replica)


@kernel_part
def share_ended(s: State, number: int) -> Next:
    if s.replicas[number].event != s.clock.order:
        return DONE
    job = stations.pop_shared(s, number)
    s.jobs[job].ends = s.clock.now
    stations.share(s, number, -1)
    stations.schedule_share(s, number)
    return JOB_END, job


@kernel_part
def ends_now(s: State, number: int) -> bool:
    """Whether a trip's answer comes at this very instant."""
    trip = s.trips[number]
    if trip.job == NONE or s.jobs[trip.job].ends > s.clock.now:
        return False
    held = trip.held
    while held != NONE and not _frozen(s, held):
        held = s.jobs[held].next
    following = next_leg(s, trip.leg + 1, trip.stop, trip.student, trip.attempt, trip.draw)
    return held == NONE and following == trip.stop


@kernel_part
def leave(s: State, number: int, failed: bool) -> None:
    """The request stops waiting for a trip. Unless that has `failed`, `cancel` says if it goes on.

    Under `queued`, a step that has a worker goes on to its end, calls included.
    """
    trip, cancel, queued = s.trips[number], s.rules.cancel, False
    if trip.job != NONE:
        job = s.jobs[trip.job]
        trip.waited += min(job.started, s.clock.now) - job.sent
        queued = job.state == QUEUED
    if trip.request != NONE:
        request = s.requests[trip.request]
        request.wait += trip.waited
        request.trip = request.event = trip.request = NONE
    if failed or cancel == IF_RUNNING or (cancel == IF_QUEUED and queued and not trip.depth):
        _abort(s, number)


@kernel_part
def _abort(s: State, number: int) -> None:
    """Free every worker of a trip, and count its work so far as wasted."""
    trip = s.trips[number]
    if trip.job != NONE:
        job = s.jobs[trip.job]
        job.trip, replica = NONE, job.replica
        if job.state == QUEUED and s.rules.cancel != NEVER:
            job.state = DROPPED
            stations.count_waiting(s, replica, -1)
        elif job.state == RUNNING and s.rules.cancel == IF_RUNNING:
            stations.interrupt(s, trip.job)
            stations.dispatch(s, replica)
    while trip.held != NONE:
        held, trip.held = trip.held, s.jobs[trip.held].next
        if s.jobs[held].state == RUNNING:
            _release(s, number, held)
        else:
            stations.free_job(s, held)
    while trip.done != NONE:
        done, trip.done = trip.done, s.jobs[trip.done].next
        stations.waste(s, done)
        stations.free_job(s, done)
    give_back(s, TRIPS, s.trips, number)


@kernel_part
def lose_job(s: State, number: int) -> None:
    """An outage takes a job's worker, or that of its batch."""
    job = s.jobs[number]
    if job.trip >= 0 and s.trips[job.trip].job == number:
        s.trips[job.trip].job = NONE
        s.trips[job.trip].waited += job.started - job.sent
    if job.state == RUNNING:
        stations.interrupt(s, number)
    else:
        job.state = DROPPED
