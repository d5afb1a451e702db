"""One student's visit to a real server. It follows the rules of a simulated visit."""

import errno
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil, inf, isnan, nan
from typing import Any

import gevent
import numpy as np
from gevent.event import Event
from gevent.pool import Group
from locust.event import EventHook

from cat_sim.live.load.client import BadReply, Http, takes_covariates
from cat_sim.live.load.messages import Ending, LoadSpec, Records
from cat_sim.live.students import Student
from cat_sim.serving.options import Pause
from cat_sim.serving.records import LOGIN
from cat_sim.serving.workload.distributions import Distribution, sample

_DEFAULT_TIMEOUT_SECONDS = 60.0
_BUSY_STATUSES = (429, 503)
_OUT_OF_SOCKETS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS)
_NO_SERVER = (errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH)
_NO_SERVER_ERRORS = (socket.gaierror, ssl.SSLCertVerificationError)
_MAX_CAUSE_CHARACTERS = 200
_MAX_ITEMS = 1000
"""A server that asks more than this, and more than the scenario's test has, will never end."""


class Load:
    """What the visits of one process share: a clock, the records, and the end of the load."""

    def __init__(self, spec: LoadSpec, client_class: Any, on_request: EventHook) -> None:
        self.spec, self.client_class, self.on_request = spec, client_class, on_request
        self.records, self.greenlets, self.ended = Records(), Group(), Event()
        self.ending: Ending = "finished"
        self.unreachable_since: float | None = None
        self.started = time.perf_counter()

    def now(self) -> float:
        return time.perf_counter() - self.started

    def sleep_until(self, moment: float) -> None:
        """Sleep, and record the lag: how much later than that the process got round to waking."""
        gevent.sleep(max(0.0, moment - self.now()))
        self.records.lags.append(max(0.0, self.now() - moment))

    def note_connection(self, succeeded: bool) -> None:
        """End the load once no attempt has reached the server for too long."""
        if succeeded:
            self.unreachable_since = None
        elif self.unreachable_since is None:
            self.unreachable_since = self.now()
        elif self.now() - self.unreachable_since > self.spec.unreachable_after:
            self.end("unreachable")

    def end(self, ending: Ending) -> None:
        if not self.ended.is_set():
            self.ending = ending
            self.ended.set()


class _AttemptTimedOut(BaseException):
    """It is no `Exception`, so that neither Locust nor a user's client swallows it."""


class _DeadlinePassed(Exception):
    """The student's time for the test is up."""


class _RequestFailed(Exception):
    def __init__(self, outcome: str) -> None:
        self.outcome = outcome


@dataclass
class _Request:
    kind: str
    step: int
    sent: float
    outcome: str = "unfinished"
    attempts: int = 0
    refused: int = 0
    timeouts: int = 0


class DrivenVisit:
    """A student who arrives, takes the test through a client of their own, and leaves."""

    def __init__(self, load: Load, arrival: int) -> None:
        self._load, self._arrival, self._platform = load, arrival, load.spec.platform
        self._students = load.spec.students
        self._id = self._students.ids[arrival]
        self._answers: list[dict[str, Any]] = []
        self._items: deque[tuple[str, int, float]] = deque()
        """The items on the screen, each with the score and the seconds that it will take."""
        self._pages: deque[str | Pause] = deque()
        """What is still to follow the last answer, or the diagnosis."""
        self._background, self._thinking_time, self._reconnects = Group(), 0.0, 0
        self._deadline, self._finished, self._diagnosed = inf, nan, nan
        self._is_out_of_time = self._has_left = False

    def run(self) -> None:
        load, outcome = self._load, "unfinished"
        arrived, closes = load.now(), self._platform.closes or inf
        self._deadline = min(arrived + (self._platform.time_limit or inf), closes)
        http = Http(load.spec.url, load.on_request)
        try:
            options = {}
            if takes_covariates(load.client_class):
                options["covariates"] = self._students.covariates_of(self._arrival)
            self._client = load.client_class(http, self._id, **options)
            if arrived < closes:
                outcome = self._stay_until_done()
        finally:
            times = arrived, self._finished, self._diagnosed, load.now()
            load.records.sessions.append(
                (self._arrival + 1, self._id, outcome, *times, len(self._answers), self._reconnects)
            )
            self._has_left = True
        self._background.join()
        http.close()

    def _stay_until_done(self) -> str:
        """Take the test through any reconnections and a deadline, and return the outcome."""
        logs_in, absence = True, None
        while True:
            try:
                if absence is not None:
                    self._pause(absence)
                    self._reconnects += 1
                if logs_in:
                    if hasattr(self._client, LOGIN):
                        self._request(LOGIN, self._client.login)
                    self._open_pages(deque(self._platform.pages.start))
                self._resume_test()
                return "completed"
            except _DeadlinePassed:
                self._finished, self._deadline, self._is_out_of_time = self._load.now(), inf, True
                self._items.clear()
                self._pages.clear()
                logs_in, absence = False, None
            except _RequestFailed as failure:
                logs_in, absence = True, self._draw_absence()
                if failure.outcome == "unfinished" or absence is None:
                    return failure.outcome if isnan(self._diagnosed) else "completed"

    def _resume_test(self) -> None:
        self._open_pages(self._pages)
        while isnan(self._diagnosed):
            if self._items:
                self._answer_item()
            elif items := self._request(self._expected_kind(), self._ask_for_items):
                self._show_items(items)
            else:
                self._diagnosed, self._deadline = self._load.now(), inf
                self._pages.extend(self._platform.pages.end)
            self._open_pages(self._pages)

    def _open_pages(self, pages: deque[str | Pause]) -> None:
        """Make a visit's further requests. Each leaves the list only once it is served."""
        while pages:
            if isinstance(page := pages[0], Pause):
                self._pause(self._draw(page.pause))
            elif hasattr(self._client, page):
                self._request(page, partial(getattr(self._client, page), list(self._answers)))
            pages.popleft()

    def _expected_kind(self) -> str:
        if self._is_out_of_time or len(self._answers) == self._load.spec.length:
            return "diagnosis"
        return "next_item" if self._answers else self._load.spec.first_kind

    def _ask_for_items(self) -> list[str]:
        if self._is_out_of_time:
            getattr(self._client, "hand_in", self._client.next)(list(self._answers))
            return []
        items = self._client.next(list(self._answers))
        if isinstance(items, str):
            raise TypeError("`next` must return a list of item ids")
        return [str(item) for item in items or ()]

    def _show_items(self, items: list[str]) -> None:
        records, student = self._load.records, self._student
        if len(self._answers) + len(items) > max(_MAX_ITEMS, self._load.spec.length):
            records.notes.append("The server never ended some tests, which are unfinished.")
            raise _RequestFailed("unfinished")
        student.stand_ins = 0
        responses = student.take(items)
        records.stand_ins += student.stand_ins
        self._items.extend((item, *one) for item, one in zip(items, responses, strict=True))

    def _answer_item(self) -> None:
        item, score, seconds = self._items.popleft()
        self._schedule_background(seconds)
        self._pause(seconds)
        self._answers.append({"item": item, "score": score})
        row = self._arrival + 1, self._id, len(self._answers), item, score
        self._load.records.answers.append(row)
        self._pages.extend(self._platform.pages.answer)

    def _schedule_background(self, seconds: float) -> None:
        """Send a request at each multiple of its interval, in the coming seconds of thinking."""
        now, start = self._load.now(), self._thinking_time
        self._thinking_time = stop = start + seconds
        for kind, interval in self._background_intervals.items():
            for multiple in range(ceil(start / interval) or 1, ceil(stop / interval)):
                due = now + multiple * interval - start
                if hasattr(self._client, kind) and due < self._deadline:
                    self._background.add(self._load.greenlets.spawn(self._send_later, kind, due))

    def _send_later(self, kind: str, due: float) -> None:
        self._load.sleep_until(due)
        with suppress(_RequestFailed):  # Nobody waits for it, so its failure drops nobody.
            self._request(kind, lambda: getattr(self._client, kind)(list(self._answers)))

    def _request(self, kind: str, call: Callable[[], Any]) -> Any:
        """Make a request with all its attempts, record it, and return what `call` returns."""
        load = self._load
        step = len(self._answers) + (kind not in self._platform.pages.answer)
        request = _Request(kind, step, load.now())
        try:
            result = self._make_attempts(request, call)
            if call == self._ask_for_items:
                self._correct_kind(request, is_last=not result)
            return result
        finally:
            times = request.sent, load.now() - request.sent
            counts = max(request.attempts, 1), request.refused, request.timeouts
            row = self._arrival + 1, step, request.kind, request.outcome, *times, *counts
            load.records.requests.append(row)

    def _make_attempts(self, request: _Request, call: Callable[[], Any]) -> Any:
        load, platform, retry = self._load, self._platform, self._platform.retry
        is_awaited = request.kind not in platform.every
        deadline = self._deadline if is_awaited and request.kind != "diagnosis" else inf
        patience = self._draw(platform.patience) if is_awaited and platform.patience else inf
        gives_up = min(request.sent + patience, deadline)
        timeout = platform.timeout or _DEFAULT_TIMEOUT_SECONDS
        while (time_left := gives_up - load.now()) > 0:
            request.attempts += 1
            try:
                with gevent.Timeout(min(timeout, time_left), _AttemptTimedOut):
                    result = call()
            except _AttemptTimedOut:
                if time_left <= timeout:
                    break
                request.timeouts += 1
                load.records.failures.append(f"no reply within {timeout:g} s")
            except Exception as error:
                self._record_failure(request, error)
            else:
                load.note_connection(True)
                request.outcome = "completed"
                return result
            if not retry or request.attempts >= retry.attempts or self._has_left:
                is_rejected = request.refused == request.attempts == 1
                request.outcome = "rejected" if is_rejected else "abandoned"
                raise _RequestFailed(request.outcome)
            pause = retry.pause(request.attempts) * (self._rng.random() if retry.jitter else 1.0)
            load.sleep_until(min(load.now() + pause, gives_up))
        if gives_up == deadline:
            raise _DeadlinePassed
        request.outcome = "abandoned"
        raise _RequestFailed(request.outcome)

    def _correct_kind(self, request: _Request, is_last: bool) -> None:
        """Only the reply shows whether a request for items was the test's last."""
        if is_last:
            request.kind = "diagnosis"
            if not self._is_out_of_time:
                self._finished = request.sent
        elif request.kind == "diagnosis":
            request.kind = "next_item"

    def _record_failure(self, request: _Request, error: Exception) -> None:
        records, code = self._load.records, getattr(error, "errno", None)
        if isinstance(error, BadReply):
            cause = str(error)
            request.refused += error.status in _BUSY_STATUSES
        else:
            cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
            request.refused += code == errno.ECONNREFUSED
        records.failures.append(cause[:_MAX_CAUSE_CHARACTERS])
        if code in _OUT_OF_SOCKETS:
            records.out_of_sockets += 1
        elif code in _NO_SERVER or isinstance(error, _NO_SERVER_ERRORS):
            self._load.note_connection(False)
        elif not isinstance(error, OSError):
            self._load.note_connection(True)

    def _pause(self, seconds: float) -> None:
        moment = self._load.now() + seconds
        self._load.sleep_until(min(moment, self._deadline))
        if moment > self._deadline:
            raise _DeadlinePassed

    def _draw_absence(self) -> float | None:
        """Draw how long a dropped student stays away, or None if they do not come back."""
        reconnect = self._platform.reconnect
        if reconnect is None or self._reconnects >= reconnect.attempts:
            return None
        comes_back = self._reconnects > 0 or self._rng.random() < reconnect.share
        return self._draw(reconnect.after) if comes_back else None

    def _draw(self, distribution: Distribution) -> float:
        return float(sample(distribution, np.array([self._rng.random()]))[0])

    @cached_property
    def _background_intervals(self) -> dict[str, float]:
        """The kinds of background request that this student makes in the simulation too."""
        draws, arrival = self._students.draws, np.array([self._arrival])
        return {
            kind: timer.interval
            for kind, timer in self._platform.every.items()
            if draws.of(f"{kind}: share", arrival).uniform(1)[0, 0] < timer.share
        }

    @cached_property
    def _rng(self) -> np.random.Generator:
        return self._students.draws.generator(f"visit {self._arrival}")

    @cached_property
    def _student(self) -> Student:
        return Student(self._students, self._arrival)
