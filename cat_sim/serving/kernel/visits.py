"""A student's visit: the waiting room, a login, requests and thinking, and the diagnosis.

The test belongs to the visit and not to the connection, so a student who reconnects goes on with
the very request that failed. A *page* is a login, or a further request or pause under `visit`.
"""

from math import ceil, inf, isnan

from cat_sim.serving.kernel import actions, clients
from cat_sim.serving.kernel.actions import DONE, Next
from cat_sim.serving.kernel.compiling import kernel_helper
from cat_sim.serving.kernel.events import schedule, schedule_first
from cat_sim.serving.kernel.sampling import quantile, student_uniform, uniform
from cat_sim.serving.kernel.state import NONE, SCRIPTED, KernelState
from cat_sim.serving.records import ABANDONED, COMPLETED, DIAGNOSIS, NO_REQUEST, UNFINISHED

_MAX_RECONNECTS = 256


@kernel_helper
def arrive(s: KernelState, student: int) -> Next:
    """Admit a student, or put them in the waiting room."""
    room, config, now = s.room, s.config, s.clock.now
    if student + 1 < config.students:
        schedule(s, s.arrivals[student + 1], actions.ARRIVE, student + 1, 0)
    if (room.is_open and room.seats and not room.waiting) or now >= config.closes:
        return actions.ADMIT, student
    s.visits[student].in_room = True
    room.waiting += 1
    if config.room_patience != NONE:
        patience = quantile(s, config.room_patience, student_uniform(config.room_key, student, 0))
        schedule(s, now + patience, actions.RENEGE, student, 0)
    return DONE


@kernel_helper
def admit_next(s: KernelState) -> Next:
    """Take the first student out of the waiting room, if they may go in or the exam has closed."""
    room = s.room
    if not room.waiting or not ((room.is_open and room.seats) or s.clock.now >= s.config.closes):
        return DONE
    while not s.visits[room.front].in_room:
        room.front += 1
    s.visits[room.front].in_room = False
    room.waiting -= 1
    schedule_first(s, actions.ADMIT_NEXT)
    return actions.ADMIT, room.front


@kernel_helper
def renege(s: KernelState, student: int) -> None:
    """Let a student whose patience has ended leave the waiting room, if they are still in it."""
    if s.visits[student].in_room:
        s.visits[student].in_room = False
        s.room.waiting -= 1
        _leave(s, student, ABANDONED)


@kernel_helper
def admit(s: KernelState, student: int) -> Next:
    """Start a student's test, or pause the kernel until their script is there."""
    config, visit, now = s.config, s.visits[student], s.clock.now
    if now >= config.closes:
        _leave(s, student, UNFINISHED)
        return DONE
    queued = 0.0
    for pool in range(config.pools):
        queued += 0.0 if s.pools[pool].batch else s.meters[pool].waiting
    row = 1 if queued >= config.fallback_queue else 0
    strategy = s.strategies[row]
    # Everyone has a script of the main strategy too: it is what an unloaded platform would give.
    has_scripts = student < strategy.scripted and student < s.strategies[0].scripted
    if not has_scripts or strategy.admissions == strategy.refresh_at:
        s.progress.needs_script, s.progress.script_strategy, s.clock.paused = student, row, True
        return actions.ADMIT, student
    strategy.admissions += 1
    s.room.seats -= 1
    if config.admission_gap:
        s.room.is_open = False
        schedule(s, now + config.admission_gap, actions.REOPEN, 0, 0)
    visit.admitted, visit.fallback, visit.release = now, row > 0, s.retraining.release
    visit.script = s.script_starts[row * config.students + student]
    if deadline(s, now) < inf:
        schedule(s, deadline(s, now), actions.DEADLINE, student, 0)
    return actions.PROCEED, student


@kernel_helper
def deadline(s: KernelState, admitted: float) -> float:
    return min(admitted + s.config.time_limit, s.config.closes)


@kernel_helper
def proceed(s: KernelState, student: int) -> Next:
    """Take the visit's next step: ask for a page or an item, think, hand in, or leave."""
    visit = s.visits[student]
    if visit.login_page < s.config.first_answer_page:
        return _open_page(s, student, visit.login_page, 0)
    if visit.saving:
        return _open_page(s, student, visit.page, visit.answered)
    if isnan(visit.finished):
        if visit.answered < visit.seen:
            _think(s, student)
            return DONE
        kind = s.script_rows[visit.script + visit.answered].kind
        return _hand_in(s, student) if kind == DIAGNOSIS else _send_scripted(s, student, kind)
    if isnan(visit.diagnosed):
        return _send_scripted(s, student, DIAGNOSIS)
    if visit.page < s.config.pages:
        return _open_page(s, student, visit.page, visit.answered)
    _leave(s, student, COMPLETED)
    return DONE


@kernel_helper
def served(s: KernelState, student: int) -> Next:
    """Move past the request or the pause that `proceed` began."""
    visit, config = s.visits[student], s.config
    if visit.login_page < config.first_answer_page:
        visit.login_page += 1
    elif visit.saving:
        visit.page += 1
        if visit.page == config.first_end_page:
            visit.saving = False
            visit.answered += 1
    elif isnan(visit.finished):
        visit.resending = False
        visit.seen += 1
        while s.script_rows[visit.script + visit.seen].kind == NO_REQUEST:
            visit.seen += 1
    elif isnan(visit.diagnosed):
        visit.diagnosed, visit.page = s.clock.now, config.first_end_page
    else:
        visit.page += 1
    return actions.PROCEED, student


@kernel_helper
def _send_scripted(s: KernelState, student: int, kind: int) -> Next:
    """Ask for the next items, or for the diagnosis."""
    visit = s.visits[student]
    if visit.resending:
        return clients.send(s, student, kind, 0, visit.reconnects, False)
    # A diagnosis has the same draw whatever the length of the test.
    draw = 0 if kind == DIAGNOSIS else visit.answered + 1
    return clients.send(s, student, kind, SCRIPTED, draw, False)


@kernel_helper
def _open_page(s: KernelState, student: int, page: int, step: int) -> Next:
    visit = s.visits[student]
    draw = page_draw(s, page, step, visit.reconnects)
    if s.pages[page].kind != NONE:
        return clients.send(s, student, s.pages[page].kind, 0, draw, False)
    ends = s.clock.now + pause_time(s, page, student, draw)
    visit.event = schedule(s, ends, actions.END_PAUSE, student, 0)
    return DONE


@kernel_helper
def page_draw(s: KernelState, page: int, step: int, reconnects: int) -> int:
    """Number the times that a student may open a page, so that each has a draw of its own."""
    return (step * s.config.pages + page) * _MAX_RECONNECTS + reconnects


@kernel_helper
def pause_time(s: KernelState, page: int, student: int, draw: int) -> float:
    return quantile(s, s.pages[page].pause, uniform(s.pages[page].key, student, 0, draw))


@kernel_helper
def _saves_answers(s: KernelState) -> bool:
    return s.config.first_answer_page < s.config.first_end_page


@kernel_helper
def _think(s: KernelState, student: int) -> None:
    """Think until the next request: about one item if answers are saved, or else a whole stage."""
    visit, now = s.visits[student], s.clock.now
    answered_then = visit.answered + 1 if _saves_answers(s) else visit.seen
    start = s.script_rows[visit.script + visit.answered].elapsed
    stop = s.script_rows[visit.script + answered_then].elapsed
    for timer in range(s.config.timers):
        _schedule_background(s, student, timer, start, stop)
    ends, visit.thinking_since = now + (stop - start), now
    visit.event = schedule(s, ends, actions.END_THINKING, student, visit.script + visit.seen)


@kernel_helper
def _schedule_background(s: KernelState, student: int, row: int, start: float, stop: float) -> None:
    """Send a request at each multiple of a timer's interval, between two thinking times."""
    timer = s.timers[row]
    if timer.share < 1 and student_uniform(timer.key, student, 0) >= timer.share:
        return
    for multiple in range(ceil(start / timer.interval) or 1, ceil(stop / timer.interval)):
        time = s.clock.now + max(0.0, multiple * timer.interval - start)
        if time >= deadline(s, s.visits[student].admitted):
            break
        schedule(s, time, actions.BACKGROUND + timer.kind, student, multiple)
        s.clock.budget -= 1


@kernel_helper
def end_thinking(s: KernelState, student: int) -> Next:
    visit = s.visits[student]
    if visit.event != s.clock.event:
        return DONE
    if _saves_answers(s):
        visit.saving, visit.page = True, s.config.first_answer_page
    else:
        visit.answered = visit.seen
    return actions.PROCEED, student


@kernel_helper
def failed(s: KernelState, student: int) -> None:
    """Drop a student whose request has failed for good. They may come back."""
    visit, config = s.visits[student], s.config
    comes_back = student_uniform(config.reconnect_key, student, 0) < config.reconnect_share
    if comes_back and visit.reconnects < config.reconnects:
        share = uniform(config.reconnect_key, student, visit.reconnects + 1, 0)
        away = quantile(s, config.reconnect_after, share)
        visit.event = schedule(s, s.clock.now + away, actions.RECONNECT, student, 0)
    else:
        _leave(s, student, visit.outcome)


@kernel_helper
def reconnect(s: KernelState, student: int) -> Next:
    visit = s.visits[student]
    if visit.event != s.clock.event:
        return DONE
    visit.reconnects += 1
    visit.login_page, visit.resending = 0, True
    s.counts.reconnects += 1
    s.first_times.reconnect = min(s.first_times.reconnect, s.clock.now)
    return actions.PROCEED, student


@kernel_helper
def reach_deadline(s: KernelState, student: int) -> Next:
    """Make a student who is still writing hand in what they have."""
    visit = s.visits[student]
    if not (isnan(visit.left) and isnan(visit.finished)):
        return DONE
    _stop_writing(s, student)
    clients.cancel(s, visit.request)
    return _hand_in(s, student)


@kernel_helper
def end_visit(s: KernelState, student: int) -> None:
    """End the visit of a student who is still there when the run ends."""
    if isnan(s.visits[student].finished):
        _stop_writing(s, student)
    clients.cancel(s, s.visits[student].request)
    _leave(s, student, UNFINISHED)


@kernel_helper
def _stop_writing(s: KernelState, student: int) -> None:
    """Keep the answers that a student has given by now, and stop whatever else they are doing."""
    visit = s.visits[student]
    if visit.saving:
        visit.answered += 1
    else:
        start = s.script_rows[visit.script + visit.answered].elapsed
        thought = s.clock.now - visit.thinking_since
        while visit.answered < visit.seen:
            if s.script_rows[visit.script + visit.answered + 1].elapsed - start > thought:
                break
            visit.answered += 1
    visit.saving, visit.event, visit.login_page = False, NONE, s.config.first_answer_page


@kernel_helper
def _hand_in(s: KernelState, student: int) -> Next:
    visit = s.visits[student]
    visit.finished, visit.resending = s.clock.now, False
    visit.timed_out = s.script_rows[visit.script + visit.answered].kind != DIAGNOSIS
    _end_test(s, student)
    return DONE if visit.awaits_release else (actions.PROCEED, student)


@kernel_helper
def _end_test(s: KernelState, student: int) -> None:
    """Free a student's seat, and pause the kernel if a retraining may be due."""
    progress, retraining, visit = s.progress, s.retraining, s.visits[student]
    if not isnan(visit.admitted):
        s.ended[progress.ended] = student
        progress.ended += 1
        retraining.newcomers += visit.new and (visit.answered > 0 or visit.awaits_release)
        s.room.seats += 1
        if s.room.waiting:
            schedule(s, s.clock.now, actions.ADMIT_NEXT, 0, 0)
    progress.untested -= 1
    if retraining.newcomers >= retraining.after or not progress.untested:
        s.clock.paused = True


@kernel_helper
def _leave(s: KernelState, student: int, outcome: int) -> None:
    """End a visit. One that has had its diagnosis is completed, whatever came after."""
    visit = s.visits[student]
    if isnan(visit.finished):
        visit.awaits_release = False
        _end_test(s, student)
    visit.left = s.clock.now
    visit.outcome = outcome if isnan(visit.diagnosed) else COMPLETED
    s.progress.remaining -= 1
    clients.pause_if_empty(s)
