"""One student's visit: a request, some thinking, the next request, and at last the diagnosis.

This is the platform's inner loop. A visit is a state machine driven by SimPy callbacks, and a
request that is served in time costs two events: the end of its service, and of the thinking after.
"""

from math import inf, nan
from typing import Any, Protocol, cast

from simpy import Environment, Event, Timeout
from simpy.events import NORMAL

from cat_sim.serving.events import Reusable
from cat_sim.serving.history import (
    ABANDONED,
    COMPLETED,
    DIAGNOSIS,
    REJECTED,
    UNFINISHED,
    Journal,
    pack_request,
)
from cat_sim.serving.options import Platform
from cat_sim.serving.pool import Job, Pool
from cat_sim.serving.scripts import Script


class Host(Protocol):
    """The platform, as a visit sees it."""

    env: Environment
    options: Platform
    journal: Journal
    pool_for: list[Pool]
    """The pool of each kind of request."""
    timeout: float

    def test_over(self, visit: "Visit", now: float) -> None:
        """The last item is answered. The host calls `visit.request` when it may be diagnosed."""

    def leave(self, visit: "Visit", outcome: int, now: float) -> None: ...


class Visit(Reusable):
    """`at` is the request of `script` that is under way, or that the thinking leads up to."""

    __slots__ = (
        "admitted",
        "answered",
        "arrival",
        "at",
        "attempts",
        "deadline",
        "finished",
        "gives_up",
        "host",
        "job",
        "refused",
        "script",
        "seen",
        "since",
        "wait",
    )

    def __init__(self, host: Host, arrival: int, script: Script, now: float) -> None:
        self.host, self.arrival, self.script = host, arrival, script
        self.at = script.start_of(arrival)
        self.admitted = self.since = now
        self.finished = nan
        self.deadline = now + (host.options.time_limit or inf)
        self.seen = self.answered = 0
        self.attempts = self.refused = 0
        """Of the request under way. There is none while `attempts` is 0."""
        self.job: Job | None = None

    def proceed(self) -> None:
        """Everything seen so far is answered, so ask for more."""
        self.answered = self.seen
        now = self.host.env.now
        if self.script.kind[self.at] == DIAGNOSIS:
            self.finished, self.deadline = now, inf
            self.host.test_over(self, now)
        else:
            self.request(now)

    def request(self, now: float) -> None:
        script = self.script
        self.since = now
        self.wait = 0.0
        self.refused = 0
        self.gives_up = self.deadline
        if script.patience is not None:
            self.gives_up = min(now + script.patience[self.at], self.deadline)
        self._attempt(script.service[self.at], now)

    def served(self, job: Job, now: float) -> None:
        script, at = self.script, self.at
        self.wait += job.started - job.sent
        self._log(COMPLETED, now)
        if script.kind[at] == DIAGNOSIS:
            self.host.leave(self, COMPLETED, now)
            return
        self.at = at + 1
        self.seen = script.step[at + 1]
        self.since = now
        think = script.think[at]
        if now + think <= self.deadline:
            self.callbacks = _PROCEED
            self.host.env.schedule(self, NORMAL, think)
        else:
            Timeout(self.host.env, max(0.0, self.deadline - now)).callbacks.append(self.cut_short)

    def crashed(self, job: Job, now: float) -> None:
        self._drop(job, now)
        self._retry(now)

    def cut_short(self, _: Event | None = None) -> None:
        """Time is up, for this test or for the whole run."""
        now = self.host.env.now
        if self.job is not None:
            self._drop(self.job, now)
        if self.attempts:
            self._log(UNFINISHED, now)
        else:
            thought = now - self.since
            self.answered += self.script.done_in(self.arrival, self.answered, self.seen, thought)
        self.host.leave(self, UNFINISHED, now)

    def _attempt(self, service: float, now: float) -> None:
        host = self.host
        self.attempts += 1
        job = Job(self, service, now)
        if not host.pool_for[self.script.kind[self.at]].submit(job):
            self.refused += 1
            host.journal.refusals += 1
            host.journal.first("refusal", now)
            self._retry(now)
            return
        self.job = job
        # A job that has started knows when it ends, so most need no alarm.
        if job.ends > now + host.timeout or job.ends > self.gives_up:
            delay = min(host.timeout, max(0.0, self.gives_up - now))
            Timeout(host.env, delay, job).callbacks.append(self._alarm)

    def _alarm(self, event: Event) -> None:
        job, now = cast(Job, event.value), self.host.env.now
        if job is not self.job or job.ends <= now:
            return
        self._drop(job, now)
        if job.sent + self.host.timeout < self.gives_up:
            self.host.journal.timeouts += 1
            self.host.journal.first("timeout", now)
            self._retry(now)
        else:
            self._give_up()

    def _retry(self, now: float) -> None:
        retry = self.host.options.retry
        if retry is None or self.attempts >= retry.attempts:
            self._fail(REJECTED if self.refused == self.attempts == 1 else ABANDONED, now)
            return
        pause = retry.pause(self.attempts)
        if retry.jitter:
            pause *= self.script.jitter(self.attempts)[self.at]
        if now + pause < self.gives_up:
            Timeout(self.host.env, pause).callbacks.append(self._try_again)
        else:
            Timeout(self.host.env, max(0.0, self.gives_up - now)).callbacks.append(self._give_up)

    def _try_again(self, _: Event) -> None:
        self.host.journal.retries += 1
        self._attempt(self.script.service_of(self.attempts)[self.at], self.host.env.now)

    def _give_up(self, _: Event | None = None) -> None:
        self._fail(UNFINISHED if self.gives_up == self.deadline else ABANDONED, self.host.env.now)

    def _fail(self, outcome: int, now: float) -> None:
        self._log(outcome, now)
        self.host.leave(self, outcome, now)

    def _drop(self, job: Job, now: float) -> None:
        self.wait += min(job.started, now) - job.sent
        self.job = None
        self.host.pool_for[self.script.kind[self.at]].give_up(job, self.host.options.cancel)

    def _log(self, outcome: int, now: float) -> None:
        self.host.journal.requests += pack_request(
            self.arrival,
            self.answered,
            self.script.kind[self.at],
            outcome,
            self.attempts,
            self.refused,
            now,
            now - self.since,
            self.wait,
        )
        self.job = None
        self.attempts = 0


_PROCEED: list[Any] = [Visit.proceed]
