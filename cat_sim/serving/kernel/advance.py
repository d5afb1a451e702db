"""The kernel's two entry points: its event loop, and the same visits without any queueing."""

from cat_sim.arrays import Ints
from cat_sim.jit import leaf
from cat_sim.serving.kernel import actions, clients, routes, stations, visits
from cat_sim.serving.kernel.actions import DONE, Next
from cat_sim.serving.kernel.compiling import kernel_helper
from cat_sim.serving.kernel.events import next_event, schedule
from cat_sim.serving.kernel.state import NONE, RETRAINING_JOB, SCRIPTED, VARIANTS, KernelState
from cat_sim.serving.records import COMPLETED, DIAGNOSIS, NO_REQUEST


@leaf
def advance(s: KernelState, action: int, row: int, until: float) -> Next:
    """Take an action, and then those of all events before `until`.

    It stops early when the clock's `budget` is spent, or when it has `paused` for something that
    Python must do. It returns the action to go on with.
    """
    clock = s.clock
    while clock.budget > 0 and not clock.paused:
        if action == actions.NOTHING:
            action, row = next_event(s, until)
            if action == actions.NOTHING:
                clock.now = max(clock.now, until)
                break
        clock.budget -= 1
        action, row = _act(s, action, row)
    return action, row


@kernel_helper
def _act(s: KernelState, action: int, row: int) -> Next:
    """Take one action, and return the one that follows from it. The commonest come first."""
    if action == actions.END_JOB or action == actions.END_STALL:
        return routes.end_job(s, row, action == actions.END_STALL)
    if action == actions.NEXT_HOP:
        return routes.next_hop(s, row)
    if action == actions.LEAVE_CORES:
        return stations.leave_cores(s, row)
    if action == actions.ATTEMPT:
        return clients.attempt(s, row)
    if action == actions.ANSWERED:
        return clients.end_request(s, row, COMPLETED)
    if action == actions.SERVED:
        return visits.served(s, row)
    if action == actions.PROCEED:
        return visits.proceed(s, row)
    if action == actions.END_THINKING:
        return visits.end_thinking(s, row)
    if action >= actions.BACKGROUND:
        return clients.send(s, row, action - actions.BACKGROUND, 0, s.clock.payload, True)
    if action == actions.TIME_OUT:
        return clients.time_out(s, row)
    if action == actions.REFUSED:
        return clients.refused(s, row)
    if action == actions.CRASH:
        return clients.crash(s, row)
    if action == actions.BACK_OFF:
        return clients.back_off(s, row)
    if action == actions.RETRY or action == actions.GIVE_UP:
        return clients.end_backoff(s, row, action == actions.GIVE_UP)
    if action == actions.END_PAUSE:
        return (actions.SERVED, row) if s.visits[row].event == s.clock.event else DONE
    if action == actions.RECONNECT:
        return visits.reconnect(s, row)
    if action == actions.ARRIVE:
        return visits.arrive(s, row)
    if action == actions.ADMIT:
        return visits.admit(s, row)
    if action == actions.ADMIT_NEXT or action == actions.REOPEN:
        s.room.is_open |= action == actions.REOPEN
        return visits.admit_next(s)
    if action == actions.DEADLINE:
        return visits.reach_deadline(s, row)
    _act_without_sequel(s, action, row)
    return DONE


@kernel_helper
def _act_without_sequel(s: KernelState, action: int, row: int) -> None:
    if action == actions.FAILED:
        visits.failed(s, row)
    elif action == actions.RENEGE:
        visits.renege(s, row)
    elif action == actions.END_VISIT:
        visits.end_visit(s, row)
    elif action == actions.CANCEL:
        clients.cancel(s, row)
    elif action == actions.CRASH_JOB:
        routes.crash_job(s, row)
    elif action == actions.RESIZED:
        stations.resized(s, row)
    elif action == actions.END_LINGER:
        s.replicas[row].lingered = s.clock.now
        stations.dispatch(s, row)
    elif action == actions.RETRAIN:
        # To the balancer, a retraining's workers are further students.
        replica = stations.choose_replica(s, 0, s.config.students + row)
        job = stations.new_job(s, RETRAINING_JOB, replica, s.config.retraining_seconds)
        stations.submit(s, job, True)
    elif action == actions.BEGIN:
        if s.config.students:
            schedule(s, s.arrivals[0], actions.ARRIVE, 0, 0)
        schedule(s, s.config.closes, actions.ADMIT_NEXT, 0, 0)


@leaf
def count_unloaded_answers(s: KernelState, students: Ints, answered: Ints) -> None:
    """Fill in how many items of the main strategy each would answer in time, if nothing queued."""
    answer_pages, end_pages = s.config.first_answer_page, s.config.first_end_page
    for student in students:
        step, script, now = 0, s.script_starts[student], s.arrivals[student]
        deadline = visits.deadline(s, now)
        now += _unloaded_page_time(s, student, 0, answer_pages, 0)
        while s.script_rows[script + step].kind != DIAGNOSIS:
            row = s.script_rows[script + step]
            if row.kind != NO_REQUEST:
                now += _unloaded_latency(s, student, row.kind, SCRIPTED, step + 1)
            now += s.script_rows[script + step + 1].elapsed - row.elapsed
            if now > deadline:
                break
            now += _unloaded_page_time(s, student, answer_pages, end_pages, step)
            step += 1
        answered[student] = step


@kernel_helper
def _unloaded_page_time(s: KernelState, student: int, first: int, end: int, step: int) -> float:
    seconds = 0.0
    for page in range(first, end):
        kind, draw = s.pages[page].kind, visits.page_draw(s, page, step, 0)
        if kind == NONE:
            seconds += visits.pause_time(s, page, student, draw)
        else:
            seconds += _unloaded_latency(s, student, kind, 0, draw)
    return seconds


@kernel_helper
def _unloaded_latency(s: KernelState, student: int, kind: int, variant: int, draw: int) -> float:
    """Return the latency of a request that has the platform to itself."""
    route, seconds = s.routes[VARIANTS * kind + variant], 0.0
    hop = routes.draw_hop(s, route.first_hop, route.end_hop, student, 0, draw)
    while hop < route.end_hop:
        pool = s.hops[hop].pool
        speed = 1.0 if pool == NONE else min(s.pools[pool].cores, 1.0)
        seconds += routes.service_time(s, hop, student, 0, draw) / speed
        hop = routes.draw_hop(s, hop + 1, route.end_hop, student, 0, draw)
    return seconds
