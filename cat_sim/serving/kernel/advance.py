"""The kernel's loop, and what a platform without load would let each student answer."""

from math import isnan

from cat_sim.arrays import Ints
from cat_sim.jit import leaf
from cat_sim.serving.kernel import clients, routes, stations, visits
from cat_sim.serving.kernel import state as a
from cat_sim.serving.kernel.compiling import by_reference, kernel_part
from cat_sim.serving.kernel.events import next_event, schedule
from cat_sim.serving.kernel.state import DONE, NONE, Next, State
from cat_sim.serving.records import COMPLETED, DIAGNOSIS, NO_REQUEST, UNFINISHED


@leaf
def advance(state: State, action: int, row: int, until: float) -> Next:
    """Take an action, and then those of all events before `until`.

    It stops early, and returns the action to go on with, when its `credit` is spent or when it
    has `paused` for something that Python must do.
    """
    s = by_reference(state)
    clock = s.clock
    while clock.credit > 0 and not clock.paused:
        if action == a.NOTHING:
            action, row = next_event(s, until)
            if action == a.NOTHING:
                clock.now = max(clock.now, until)
                break
        clock.credit -= 1
        following = DONE
        if action == a.JOB_END or action == a.THAW:
            following = routes.job_ended(s, row, action == a.THAW)
        elif action == a.TRAVEL:
            following = routes.travel(s, row)
        elif action == a.SHARE_END:
            following = routes.share_ended(s, row)
        elif action == a.ATTEMPT:
            following = clients.attempt(s, row)
        elif action == a.ANSWERED:
            following = clients.settle(s, row, COMPLETED)
        elif action == a.SERVED:
            following = visits.served(s, row)
        elif action == a.GO_ON:
            following = visits.go_on(s, row)
        elif action == a.THOUGHT:
            following = visits.thought(s, row)
        elif action >= a.BACKGROUND:
            following = clients.send(s, row, action - a.BACKGROUND, 0, clock.number, True)
        elif action == a.ALARM:
            following = clients.alarm(s, row)
        elif action == a.REFUSED:
            following = a.CRASH, clients.refused(s, row)
        elif action == a.CRASH:
            request = s.trips[row].request
            routes.leave(s, row, True)
            following = DONE if request == NONE else (a.RETRY, request)
        elif action == a.RETRY:
            following = clients.retry(s, row)
        elif action == a.TRY_AGAIN or action == a.GIVE_UP:
            following = clients.backoff_ended(s, row, action == a.GIVE_UP)
        elif action == a.PAUSE_END:
            following = (a.SERVED, row) if s.visits[row].event == clock.order else DONE
        elif action == a.FAILED:
            visits.failed(s, row)
        elif action == a.RECONNECT:
            following = visits.reconnect(s, row)
        elif action == a.ARRIVE:
            following = visits.arrive(s, row)
        elif action == a.ADMIT:
            following = visits.admit(s, row)
        elif action == a.LET_IN or action == a.REOPEN:
            s.crowd.open |= action == a.REOPEN
            following = visits.let_in(s)
        elif action == a.WALK_AWAY:
            visits.walk_away(s, row)
        elif action == a.DEADLINE or action == a.CUT_SHORT or action == a.BREAK_OFF:
            following = _time_is_up(s, action, row)
        elif action == a.INTERRUPT:
            routes.lose_job(s, row)
        elif action == a.RIPEN or action == a.ADJUST:
            _look_at_replica(s, action, row)
        elif action == a.RETRAIN:
            replica = stations.pick(s, 0, -1 - row)
            job = stations.new_job(s, a.RETRAINING, replica, s.rules.retraining_seconds)
            stations.submit(s, job, True)
        elif action == a.BEGIN:
            if len(s.arrivals):
                schedule(s, s.arrivals[0], a.ARRIVE, 0, 0)
            schedule(s, s.rules.closes, a.LET_IN, 0, 0)
        action, row = following
    return action, row


@kernel_part
def _time_is_up(s: State, action: int, row: int) -> Next:
    """For a student's test, for their whole visit, or for one background request."""
    request = row
    if action != a.BREAK_OFF:
        visit = s.visits[row]
        if not isnan(visit.left) or (action == a.DEADLINE and not isnan(visit.finished)):
            return DONE
        request = int(visit.request)
        if isnan(visit.finished):
            visits.put_pen_down(s, row)
    if request != NONE:
        if s.requests[request].trip != NONE:
            routes.leave(s, s.requests[request].trip, False)
        clients.settle(s, request, UNFINISHED)
    if action == a.CUT_SHORT:
        visits.leave(s, row, UNFINISHED)
    return visits.finish(s, row) if action == a.DEADLINE else DONE


@kernel_part
def _look_at_replica(s: State, action: int, number: int) -> None:
    """A request has lingered long enough there, or its workers or cores have changed."""
    replica = s.replicas[number]
    if action == a.RIPEN:
        replica.ripe = s.clock.now
    elif replica.sharing:
        stations.share(s, number, 0)
        stations.schedule_share(s, number)
    stations.dispatch(s, number)


@leaf
def answer_unloaded(state: State, students: Ints, answered: Ints) -> None:
    """Count the items of the main strategy that each would answer in time, if nothing queued."""
    s = by_reference(state)
    rules = s.rules
    for student in students:
        step = 0
        script, now = s.scripts[0, student], s.arrivals[student]
        deadline = visits.deadline_from(s, now)
        now += _pages_alone(s, student, 0, rules.first_answer_page, 0)
        while s.steps[script + step]["kind"] != DIAGNOSIS:
            kind = int(s.steps[script + step]["kind"])
            if kind != NO_REQUEST:
                now += _alone(s, student, a.SCRIPTED, kind, step + 1)
            now += s.steps[script + step + 1]["elapsed"] - s.steps[script + step]["elapsed"]
            if now > deadline:
                break
            now += _pages_alone(s, student, rules.first_answer_page, rules.first_end_page, step)
            step += 1
        answered[student] = step


@kernel_part
def _pages_alone(s: State, student: int, first: int, stop: int, step: int) -> float:
    seconds = 0.0
    for page in range(first, stop):
        kind, draw = s.pages[page].kind, visits.page_draw(s, page, step, 0)
        if kind == NONE:
            seconds += visits.pause_of(s, page, student, draw)
        else:
            seconds += _alone(s, student, 0, kind, draw)
    return seconds


@kernel_part
def _alone(s: State, student: int, variant: int, kind: int, draw: int) -> float:
    """The latency of a request that has the platform to itself."""
    route, seconds = s.routes[variant, kind], 0.0
    leg = routes.next_leg(s, route.first, route.stop, student, 0, draw)
    while leg < route.stop:
        pool = s.legs[leg].pool
        speed = 1.0 if pool == NONE else min(s.pools[pool].cores, 1.0)
        seconds += routes.service_time(s, leg, student, 0, draw) / speed
        leg = routes.next_leg(s, leg + 1, route.stop, student, 0, draw)
    return seconds
