"""A student's visit: the waiting room, a login, requests and thinking, and the diagnosis.

The test belongs to the visit and not to the connection, so a student who reconnects goes on with
the very request that failed.
"""

from math import ceil, inf, isnan

from cat_sim.serving.kernel import clients
from cat_sim.serving.kernel.compiling import kernel_part
from cat_sim.serving.kernel.events import continue_with, schedule
from cat_sim.serving.kernel.state import (
    ADMIT,
    ARRIVE,
    BACKGROUND,
    DEADLINE,
    DONE,
    GO_ON,
    LET_IN,
    NONE,
    PAUSE_END,
    RECONNECT,
    REOPEN,
    SCRIPTED,
    THOUGHT,
    WALK_AWAY,
    Next,
    State,
)
from cat_sim.serving.kernel.times import own_uniform, quantile, uniform
from cat_sim.serving.records import ABANDONED, COMPLETED, DIAGNOSIS, NO_REQUEST, UNFINISHED

_MOST_RECONNECTS = 256


@kernel_part
def arrive(s: State, student: int) -> Next:
    crowd, rules, now = s.crowd, s.rules, s.clock.now
    if student + 1 < len(s.arrivals):
        schedule(s, s.arrivals[student + 1], ARRIVE, student + 1, 0)
    if (crowd.open and crowd.seats and not crowd.waiting) or now >= rules.closes:
        return ADMIT, student
    s.visits[student].in_room = True
    crowd.waiting += 1
    if rules.room_patience != NONE:
        patience = quantile(s, rules.room_patience, own_uniform(rules.room_key, student))
        schedule(s, now + patience, WALK_AWAY, student, 0)
    return DONE


@kernel_part
def let_in(s: State) -> Next:
    """Take the first student out of the waiting room, if they may go in or the exam has closed."""
    crowd = s.crowd
    if not crowd.waiting or not ((crowd.open and crowd.seats) or s.clock.now >= s.rules.closes):
        return DONE
    while not s.visits[crowd.front].in_room:
        crowd.front += 1
    s.visits[crowd.front].in_room = False
    crowd.waiting -= 1
    continue_with(s, LET_IN)
    return ADMIT, crowd.front


@kernel_part
def walk_away(s: State, student: int) -> None:
    if s.visits[student].in_room:
        s.visits[student].in_room = False
        s.crowd.waiting -= 1
        leave(s, student, ABANDONED)


@kernel_part
def admit(s: State, student: int) -> Next:
    """Start a student's test, or pause until their script is there."""
    crowd, rules, visit, now = s.crowd, s.rules, s.visits[student], s.clock.now
    if now >= rules.closes:
        leave(s, student, UNFINISHED)
        return DONE
    queued = 0.0
    for pool in range(len(s.pools)):
        queued += 0.0 if s.pools[pool].batch else s.meters[pool].waiting
    strategy = int(queued >= rules.fallback_queue)
    own = s.supply[strategy]
    # The main script is made for everyone: it is what an unloaded platform would give.
    if student >= min(s.supply[0].stop, own.stop) or own.admissions == own.refresh_at:
        crowd.unscripted, crowd.falls_back, s.clock.paused = student, strategy > 0, True
        return ADMIT, student
    own.admissions += 1
    crowd.seats -= 1
    if rules.gap:
        crowd.open = False
        schedule(s, now + rules.gap, REOPEN, 0, 0)
    visit.admitted, visit.fallback, visit.release = now, strategy > 0, crowd.release
    visit.script = s.scripts[strategy, student]
    if deadline_from(s, now) < inf:
        schedule(s, deadline_from(s, now), DEADLINE, student, 0)
    return GO_ON, student


@kernel_part
def deadline_from(s: State, admitted: float) -> float:
    return min(admitted + s.rules.time_limit, s.rules.closes)


@kernel_part
def page_draw(s: State, page: int, step: int, reconnects: int) -> int:
    """A number of its own for each time that a student may ask for a page."""
    return (step * len(s.pages) + page) * _MOST_RECONNECTS + reconnects


@kernel_part
def pause_of(s: State, page: int, student: int, draw: int) -> float:
    return quantile(s, s.pages[page].law, uniform(s.pages[page].key, student, 0, draw))


@kernel_part
def go_on(s: State, student: int) -> Next:
    """Make the visit's next request, or think."""
    visit, rules = s.visits[student], s.rules
    answered, reconnects = int(visit.answered), int(visit.reconnects)
    page, kind = int(visit.page), int(s.steps[visit.script + answered]["kind"])
    if visit.entry < rules.first_answer_page:
        page, answered = int(visit.entry), 0
    elif visit.saving:
        pass
    elif isnan(visit.finished) and answered < visit.seen:
        _think(s, student)
        return DONE
    elif isnan(visit.finished) and kind == DIAGNOSIS:
        return finish(s, student)
    elif isnan(visit.finished):
        page = NONE
    elif isnan(visit.diagnosed):
        page, kind = NONE, DIAGNOSIS
    elif page == len(s.pages):
        leave(s, student, COMPLETED)
        return DONE
    if page != NONE:
        kind, variant, draw = s.pages[page].kind, 0, page_draw(s, page, answered, reconnects)
        if kind == NONE:
            seconds = pause_of(s, page, student, draw)
            visit.event = schedule(s, s.clock.now + seconds, PAUSE_END, student, 0)
            return DONE
    elif visit.afresh:
        variant, draw = 0, reconnects
    else:
        # A diagnosis has one draw, whatever the length of the test.
        variant, draw = SCRIPTED, 0 if kind == DIAGNOSIS else answered + 1
    return clients.send(s, student, kind, variant, draw, False)


@kernel_part
def served(s: State, student: int) -> Next:
    """Move past the request or the pause that `go_on` began."""
    visit, rules = s.visits[student], s.rules
    if visit.entry < rules.first_answer_page:
        visit.entry += 1
    elif visit.saving:
        visit.page += 1
        if visit.page == rules.first_end_page:
            visit.saving = False
            visit.answered += 1
    elif isnan(visit.finished):
        visit.afresh = False
        visit.seen += 1
        while s.steps[visit.script + visit.seen]["kind"] == NO_REQUEST:
            visit.seen += 1
    elif isnan(visit.diagnosed):
        visit.diagnosed, visit.page = s.clock.now, rules.first_end_page
    else:
        visit.page += 1
    return GO_ON, student


@kernel_part
def saves_answers(s: State) -> bool:
    return s.rules.first_answer_page < s.rules.first_end_page


@kernel_part
def _think(s: State, student: int) -> None:
    """Until the next request. Background ones go out at each multiple of their interval."""
    visit, now = s.visits[student], s.clock.now
    start = s.steps[visit.script + visit.answered]["elapsed"]
    stop = s.steps[visit.script + (visit.answered + 1 if saves_answers(s) else visit.seen)][
        "elapsed"
    ]
    for row in range(len(s.timers)):
        timer = s.timers[row]
        if timer.share < 1 and own_uniform(timer.key, student) >= timer.share:
            continue
        for number in range(max(ceil(start / timer.interval), 1), ceil(stop / timer.interval)):
            time = now + max(0.0, number * timer.interval - start)
            if time >= deadline_from(s, visit.admitted):
                break
            schedule(s, time, BACKGROUND + timer.kind, student, number)
            s.clock.credit -= 1
    visit.since = now
    visit.event = schedule(s, now + (stop - start), THOUGHT, student, visit.script + visit.seen)


@kernel_part
def thought(s: State, student: int) -> Next:
    visit = s.visits[student]
    if visit.event != s.clock.order:
        return DONE
    if saves_answers(s):
        visit.saving, visit.page = True, s.rules.first_answer_page
    else:
        visit.answered = visit.seen
    return GO_ON, student


@kernel_part
def failed(s: State, student: int) -> None:
    """A request has failed for good. The student may come back."""
    visit, rules = s.visits[student], s.rules
    comes_back = own_uniform(rules.reconnect_key, student) < rules.reconnect_share
    if comes_back and visit.reconnects < rules.reconnects:
        share = uniform(rules.reconnect_key, student, int(visit.reconnects) + 1, 0)
        away = quantile(s, rules.absence, share)
        visit.event = schedule(s, s.clock.now + away, RECONNECT, student, 0)
    else:
        leave(s, student, int(visit.outcome))


@kernel_part
def reconnect(s: State, student: int) -> Next:
    visit = s.visits[student]
    if visit.event != s.clock.order:
        return DONE
    visit.reconnects += 1
    visit.entry, visit.afresh = 0, True
    s.counts.reconnects += 1
    s.firsts.reconnect = min(s.firsts.reconnect, s.clock.now)
    return GO_ON, student


@kernel_part
def put_pen_down(s: State, student: int) -> None:
    """Keep the answers that a student has given by now, and stop whatever else they are doing."""
    visit = s.visits[student]
    if visit.saving:
        visit.answered += 1
    else:
        since = s.steps[visit.script + visit.answered]["elapsed"]
        while visit.answered < visit.seen and (
            s.steps[visit.script + visit.answered + 1]["elapsed"] - since
            <= s.clock.now - visit.since
        ):
            visit.answered += 1
    visit.saving, visit.event, visit.entry = False, NONE, s.rules.first_answer_page


@kernel_part
def finish(s: State, student: int) -> Next:
    """Hand in a test, whole or not."""
    visit = s.visits[student]
    visit.finished, visit.afresh = s.clock.now, False
    visit.timed_out = s.steps[visit.script + visit.answered]["kind"] != DIAGNOSIS
    _end_test(s, student)
    return DONE if visit.parks else (GO_ON, student)


@kernel_part
def _end_test(s: State, student: int) -> None:
    crowd, visit = s.crowd, s.visits[student]
    if not isnan(visit.admitted):
        s.ended[crowd.ended] = student
        crowd.ended += 1
        crowd.newcomers += visit.new and (visit.answered > 0 or visit.parks)
        crowd.seats += 1
        if crowd.waiting:
            schedule(s, s.clock.now, LET_IN, 0, 0)
    crowd.untested -= 1
    if crowd.newcomers >= crowd.retrain_after or not crowd.untested:
        s.clock.paused = True


@kernel_part
def leave(s: State, student: int, outcome: int) -> None:
    crowd, visit = s.crowd, s.visits[student]
    if isnan(visit.finished):
        visit.parks = False
        _end_test(s, student)
    visit.left = s.clock.now
    visit.outcome = outcome if isnan(visit.diagnosed) else COMPLETED
    crowd.remaining -= 1
    if not (crowd.remaining or crowd.background):
        s.clock.paused = True
