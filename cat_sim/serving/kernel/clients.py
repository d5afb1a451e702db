"""Requests as a student's browser makes them: attempts, timeouts, retries and patience."""

from math import inf, isnan

from cat_sim.serving.kernel import actions, routes, state
from cat_sim.serving.kernel.actions import DONE, Next
from cat_sim.serving.kernel.compiling import kernel_helper
from cat_sim.serving.kernel.events import schedule
from cat_sim.serving.kernel.sampling import quantile, uniform
from cat_sim.serving.kernel.state import FALLBACK, NONE, VARIANTS, KernelState
from cat_sim.serving.records import ABANDONED, COMPLETED, REJECTED, UNFINISHED


@kernel_helper
def send(
    s: KernelState, student: int, kind: int, variant: int, draw: int, background: bool
) -> Next:
    """Begin a request. Nobody waits for one in the `background`, and its failure drops nobody."""
    visit, row = s.visits[student], state.allocate(s, state.REQUESTS, s.requests)
    request, now = s.requests[row], s.clock.now
    request.route = VARIANTS * kind + variant + FALLBACK * visit.fallback
    request.student, request.step = student, visit.answered
    request.draw, request.background = draw, background
    request.attempts = request.refused = request.timeouts = 0
    request.first_sent, request.wait, request.gives_up = now, 0.0, inf
    if background:
        s.progress.background += 1
    else:
        visit.request = row
        if s.config.patience != NONE:
            share = uniform(s.routes[request.route].patience_key, student, 0, draw)
            request.gives_up = now + quantile(s, s.config.patience, share)
    return actions.ATTEMPT, row


@kernel_helper
def attempt(s: KernelState, row: int) -> Next:
    request = s.requests[row]
    request.attempts += 1
    request.sent, request.event = s.clock.now, NONE
    due = min(request.sent + s.config.timeout, request.gives_up)
    request.attempt = routes.new_attempt(s, row, due)
    return actions.NEXT_HOP, request.attempt


@kernel_helper
def time_out(s: KernelState, row: int) -> Next:
    """End an attempt at its timeout, or when patience ends. An answer on the dot still counts."""
    request = s.requests[row]
    if request.event != s.clock.event or routes.ends_now(s, request.attempt):
        return DONE
    routes.abandon(s, request.attempt, False)
    if request.sent + s.config.timeout >= request.gives_up:
        return end_request(s, row, ABANDONED)
    request.timeouts += 1
    s.counts.timeouts += 1
    s.first_times.timeout = min(s.first_times.timeout, s.clock.now)
    return actions.BACK_OFF, row


@kernel_helper
def refused(s: KernelState, row: int) -> Next:
    """Count an attempt that found a queue full, and let it fail."""
    s.requests[row].refused += 1
    s.counts.refusals += 1
    s.first_times.refusal = min(s.first_times.refusal, s.clock.now)
    return actions.CRASH, s.requests[row].attempt


@kernel_helper
def crash(s: KernelState, attempt: int) -> Next:
    request = s.attempts[attempt].request
    routes.abandon(s, attempt, True)
    return DONE if request == NONE else (actions.BACK_OFF, request)


@kernel_helper
def back_off(s: KernelState, row: int) -> Next:
    """Wait after a failed attempt, or end the request if that was its last."""
    request, now = s.requests[row], s.clock.now
    if request.attempts >= s.config.attempts:
        is_rejected = request.refused == 1 and request.attempts == 1
        return end_request(s, row, REJECTED if is_rejected else ABANDONED)
    pause = s.backoffs[request.attempts - 1]
    if s.config.jitter:
        key = s.routes[request.route].jitter_key
        pause *= uniform(key, request.student, request.attempts, request.draw)
    if now + pause < request.gives_up:
        request.event = schedule(s, now + pause, actions.RETRY, row, 0)
    else:
        request.event = schedule(s, max(now, request.gives_up), actions.GIVE_UP, row, 0)
    return DONE


@kernel_helper
def end_backoff(s: KernelState, row: int, gives_up: bool) -> Next:
    """Try again, unless the student's patience has ended or they have left."""
    request = s.requests[row]
    if request.event != s.clock.event:
        return DONE
    if gives_up or not isnan(s.visits[request.student].left):
        return end_request(s, row, ABANDONED)
    s.counts.retries += 1
    return actions.ATTEMPT, row


@kernel_helper
def cancel(s: KernelState, row: int) -> None:
    """End a request, if there is one, because its test or the whole run is over."""
    if row != NONE:
        if s.requests[row].attempt != NONE:
            routes.abandon(s, s.requests[row].attempt, False)
        end_request(s, row, UNFINISHED)


@kernel_helper
def end_request(s: KernelState, row: int, outcome: int) -> Next:
    """Log a request that is over, and tell the student who waits for it."""
    request, entry, now = s.requests[row], s.log[s.counts.requests], s.clock.now
    s.counts.requests += 1
    entry.arrival, entry.step, entry.kind = request.student, request.step, request.route // VARIANTS
    entry.outcome, entry.attempts = outcome, request.attempts
    entry.refused, entry.timeouts = request.refused, request.timeouts
    entry.ended, entry.latency, entry.wait = now, now - request.first_sent, request.wait
    request.event, request.attempts = NONE, 0
    state.deallocate(s, state.REQUESTS, s.requests, row)
    if request.background:
        s.progress.background -= 1
        pause_if_empty(s)
        return DONE
    visit = s.visits[request.student]
    visit.request, visit.outcome = NONE, outcome
    return actions.SERVED if outcome == COMPLETED else actions.FAILED, request.student


@kernel_helper
def pause_if_empty(s: KernelState) -> None:
    """Let Python know when the last student has left, and the last request is over."""
    if not (s.progress.remaining or s.progress.background):
        s.clock.paused = True
