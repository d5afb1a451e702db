"""Requests as a student's browser makes them: attempts, timeouts, retries and patience."""

from math import inf, isnan

from cat_sim.serving.kernel import routes
from cat_sim.serving.kernel.compiling import kernel_part
from cat_sim.serving.kernel.events import schedule
from cat_sim.serving.kernel.state import (
    ATTEMPT,
    DONE,
    FAILED,
    FALLEN_BACK,
    GIVE_UP,
    NONE,
    REQUESTS,
    RETRY,
    SERVED,
    TRAVEL,
    TRY_AGAIN,
    Next,
    State,
    give_back,
    take,
)
from cat_sim.serving.kernel.times import quantile, uniform
from cat_sim.serving.records import ABANDONED, COMPLETED, REJECTED


@kernel_part
def send(s: State, student: int, kind: int, variant: int, draw: int, background: bool) -> Next:
    """Begin a request. Nobody waits for one in the `background`, and its failure drops nobody."""
    visit, number = s.visits[student], take(s, REQUESTS, s.requests)
    request, now = s.requests[number], s.clock.now
    request.student, request.kind, request.draw = student, kind, draw
    request.variant = variant + FALLEN_BACK * visit.fallback
    request.step, request.background = visit.answered, background
    request.attempts = request.refused = request.timeouts = 0
    request.since, request.wait, request.gives_up = now, 0.0, inf
    if background:
        s.crowd.background += 1
        return ATTEMPT, number
    visit.request = number
    if s.rules.patience != NONE:
        share = uniform(s.routes[request.variant, kind].patience_key, student, 0, draw)
        request.gives_up = now + quantile(s, s.rules.patience, share)
    return ATTEMPT, number


@kernel_part
def attempt(s: State, number: int) -> Next:
    request = s.requests[number]
    request.attempts += 1
    request.sent, request.event = s.clock.now, NONE
    request.trip = routes.set_out(s, number, min(request.sent + s.rules.timeout, request.gives_up))
    return TRAVEL, request.trip


@kernel_part
def alarm(s: State, number: int) -> Next:
    """The attempt's time is up, or the student's patience. An answer on the dot still counts."""
    request = s.requests[number]
    if request.event != s.clock.order or routes.ends_now(s, request.trip):
        return DONE
    routes.leave(s, request.trip, False)
    if request.sent + s.rules.timeout >= request.gives_up:
        return settle(s, number, ABANDONED)
    request.timeouts += 1
    s.counts.timeouts += 1
    s.firsts.timeout = min(s.firsts.timeout, s.clock.now)
    return RETRY, number


@kernel_part
def refused(s: State, number: int) -> int:
    """Count an attempt that found a queue full, and return its trip."""
    s.requests[number].refused += 1
    s.counts.refusals += 1
    s.firsts.refusal = min(s.firsts.refusal, s.clock.now)
    return s.requests[number].trip


@kernel_part
def retry(s: State, number: int) -> Next:
    """After an attempt that failed."""
    request, now = s.requests[number], s.clock.now
    if request.attempts >= s.rules.attempts:
        turned_away = request.refused == 1 and request.attempts == 1
        return settle(s, number, REJECTED if turned_away else ABANDONED)
    pause = s.backoffs[request.attempts - 1]
    if s.rules.jitter:
        key = s.routes[request.variant, request.kind].jitter_key
        pause *= uniform(key, request.student, request.attempts, request.draw)
    if now + pause < request.gives_up:
        request.event = schedule(s, now + pause, TRY_AGAIN, number, 0)
    else:
        request.event = schedule(s, max(now, request.gives_up), GIVE_UP, number, 0)
    return DONE


@kernel_part
def backoff_ended(s: State, number: int, gives_up: bool) -> Next:
    request = s.requests[number]
    if request.event != s.clock.order:
        return DONE
    if gives_up or not isnan(s.visits[request.student].left):
        return settle(s, number, ABANDONED)
    s.counts.retries += 1
    return ATTEMPT, number


@kernel_part
def settle(s: State, number: int, outcome: int) -> Next:
    """Log a request that is over, and tell the student who waits for it."""
    request, row, now = s.requests[number], s.log[s.counts.requests], s.clock.now
    s.counts.requests += 1
    row["arrival"], row["step"], row["kind"] = request.student, request.step, request.kind
    row["outcome"], row["attempts"] = outcome, request.attempts
    row["refused"], row["timeouts"] = request.refused, request.timeouts
    row["ended"], row["latency"], row["wait"] = now, now - request.since, request.wait
    request.event, request.attempts = NONE, 0
    give_back(s, REQUESTS, s.requests, number)
    if request.background:
        s.crowd.background -= 1
        if not (s.crowd.remaining or s.crowd.background):
            s.clock.paused = True
        return DONE
    visit = s.visits[request.student]
    visit.request, visit.outcome = NONE, outcome
    return SERVED if outcome == COMPLETED else FAILED, int(request.student)
