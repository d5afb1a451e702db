"""One student's visit to a real server. It follows the rules of a simulated visit."""

import errno
import socket
import ssl
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from math import ceil, inf, isnan, nan
from typing import Any, Protocol

import gevent
import numpy as np
from gevent.pool import Group
from locust.event import EventHook

from cat_sim.live.load.client import BadReply, Http, takes_covariates
from cat_sim.live.load.messages import DEFAULT_TIMEOUT_SECONDS, LoadSpec, Records
from cat_sim.live.students import Student
from cat_sim.serving.options import Pause
from cat_sim.serving.records import LOGIN
from cat_sim.serving.workload.distributions import Distribution, sample

_BUSY = (429, 503)
_OUT_OF_SOCKETS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS)
_NO_SERVER = (errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH)
_MAX_CAUSE_CHARACTERS = 200
_MIN_ITEM_LIMIT = 1000


class Load(Protocol):
    """The generator, as a visit sees it."""

    plan: LoadSpec
    client_class: Any
    requests: EventHook
    records: Records
    greenlets: Group

    def now(self) -> float: ...

    def sleep_until(self, moment: float) -> None: ...

    def heard(self, connected: bool) -> None:
        """An attempt has ended, and has or has not reached the server."""


class _TimedOut(BaseException):
    """No Exception, so that neither Locust nor a user's client swallows it."""


class _OutOfTime(Exception):
    pass


class _Failed(Exception):
    def __init__(self, outcome: str) -> None:
        self.outcome = outcome


class Visit:
    def __init__(self, load: Load, arrival: int) -> None:
        self._load, self._arrival, self._options = load, arrival, load.plan.platform
        self._id = load.plan.students.ids[arrival]
        self._answers: list[dict[str, Any]] = []
        self._background, self._left = Group(), False
        self._thought, self._finished, self._deadline, self._reconnects = 0.0, nan, inf, 0
        self._diagnosed, self._handing_in = nan, False
        self._items: deque[tuple[str, int, float]] = deque()
        """Those on the screen, each with its score and its seconds."""
        self._pages: deque[str | Pause] = deque()
        """What is still to follow the last answer, or the diagnosis."""

    def __call__(self) -> None:
        load, outcome = self._load, "unfinished"
        arrived = load.now()
        limit, closes = self._options.time_limit or inf, self._options.closes or inf
        self._deadline = min(arrived + limit, closes)
        http = Http(load.plan.url, load.requests)
        try:
            known = {}
            if takes_covariates(load.client_class):
                known["covariates"] = load.plan.students.covariates_of(self._arrival)
            self._client = load.client_class(http, self._id, **known)
            outcome = self._sit() if arrived < closes else outcome
        finally:
            times = arrived, self._finished, self._diagnosed, load.now()
            load.records.sessions.append(
                (self._arrival + 1, self._id, outcome, *times, len(self._answers), self._reconnects)
            )
            self._left = True
        self._background.join()
        http.close()

    def _sit(self) -> str:
        connects, away = True, None
        while True:
            try:
                if away is not None:
                    self._pause(away)
                    self._reconnects += 1
                if connects:
                    if hasattr(self._client, LOGIN):
                        self._request(LOGIN, self._client.login)
                    self._follow(deque(self._options.pages.start))
                self._take_test()
                return "completed"
            except _OutOfTime:
                self._finished, self._deadline, self._handing_in = self._load.now(), inf, True
                self._items.clear()
                self._pages.clear()
                connects, away = False, None
            except _Failed as failed:
                connects, away = True, self._absence()
                if failed.outcome == "unfinished" or away is None:
                    return failed.outcome if isnan(self._diagnosed) else "completed"

    def _take_test(self) -> None:
        """Go on from wherever the student was."""
        self._follow(self._pages)
        while isnan(self._diagnosed):
            if self._items:
                self._answer()
            elif items := self._request(self._expected_kind(), self._next):
                self._read(items)
            else:
                self._diagnosed, self._deadline = self._load.now(), inf
                self._pages.extend(self._options.pages.end)
            self._follow(self._pages)

    def _follow(self, pages: deque[str | Pause]) -> None:
        """Make a visit's further requests. Each is taken off once it is served."""
        while pages:
            if isinstance(page := pages[0], Pause):
                self._pause(self._drawn(page.pause))
            elif hasattr(self._client, page):
                self._request(page, partial(getattr(self._client, page), list(self._answers)))
            pages.popleft()

    def _absence(self) -> float | None:
        """How long a dropped student stays away. None if they do not come back."""
        reconnect = self._options.reconnect
        if reconnect is None or self._reconnects >= reconnect.attempts:
            return None
        comes_back = self._reconnects > 0 or self._rng.random() < reconnect.share
        return self._drawn(reconnect.after) if comes_back else None

    def _expected_kind(self) -> str:
        if self._handing_in or len(self._answers) == self._load.plan.length:
            return "diagnosis"
        return "next_item" if self._answers else self._load.plan.first_kind

    def _next(self) -> list[str]:
        if self._handing_in:
            getattr(self._client, "hand_in", self._client.next)(list(self._answers))
            return []
        items = self._client.next(list(self._answers))
        if isinstance(items, str):
            raise TypeError("`next` must return a list of item ids")
        return [str(item) for item in items or ()]

    def _read(self, items: list[str]) -> None:
        load, student = self._load, self._student
        if len(self._answers) + len(items) > max(_MIN_ITEM_LIMIT, load.plan.length):
            load.records.notes.append("The server never ended some tests, which are unfinished.")
            raise _Failed("unfinished")
        student.stand_ins = 0
        taken = student.take(items)
        load.records.stand_ins += student.stand_ins
        self._items.extend((item, *own) for item, own in zip(items, taken, strict=True))

    def _answer(self) -> None:
        item, score, seconds = self._items.popleft()
        self._schedule_background(self._load.now(), seconds)
        self._pause(seconds)
        self._answers.append({"item": item, "score": score})
        row = self._arrival + 1, self._id, len(self._answers), item, score
        self._load.records.answers.append(row)
        self._pages.extend(self._options.pages.answer)

    def _schedule_background(self, now: float, seconds: float) -> None:
        """A request goes out at each multiple of its interval, on the clock of thinking time."""
        start, self._thought = self._thought, self._thought + seconds
        for kind, every in self._intervals.items():
            for number in range(ceil(start / every) or 1, ceil(self._thought / every)):
                due = now + number * every - start
                if hasattr(self._client, kind) and due < self._deadline:
                    self._background.add(self._load.greenlets.spawn(self._send_later, kind, due))

    def _send_later(self, kind: str, due: float) -> None:
        self._load.sleep_until(due)
        with suppress(_Failed):  # Nobody waits for it, so its failure drops nobody.
            self._request(kind, lambda: getattr(self._client, kind)(list(self._answers)))

    def _request(self, kind: str, call: Callable[[], Any]) -> Any:
        """What `call` returns, after as many attempts as the scenario allows."""
        load, options, in_background = self._load, self._options, kind in self._options.every
        sent, step = load.now(), len(self._answers) + (kind not in options.pages.answer)
        deadline = inf if in_background or kind == "diagnosis" else self._deadline
        patience = inf if in_background or not options.patience else self._drawn(options.patience)
        gives_up, timeout = (
            min(sent + patience, deadline),
            options.timeout or DEFAULT_TIMEOUT_SECONDS,
        )
        attempts = refused = timeouts = 0
        outcome = "unfinished"
        try:
            while (left := gives_up - load.now()) > 0:
                attempts += 1
                try:
                    with gevent.Timeout(min(timeout, left), _TimedOut):
                        result = call()
                except _TimedOut:
                    if left <= timeout:
                        break
                    timeouts += 1
                    load.records.failures.append(f"no reply within {timeout:g} s")
                except Exception as error:
                    refused += self._note_failure(error)
                else:
                    load.heard(True)
                    outcome = "completed"
                    if call == self._next:
                        kind = self._real_kind(kind, result, sent)
                    return result
                if not options.retry or attempts >= options.retry.attempts or self._left:
                    outcome = "rejected" if refused == attempts == 1 else "abandoned"
                    raise _Failed(outcome)
                share = self._rng.random() if options.retry.jitter else 1.0
                load.sleep_until(min(load.now() + share * options.retry.pause(attempts), gives_up))
            if gives_up == deadline:
                raise _OutOfTime
            outcome = "abandoned"
            raise _Failed(outcome)
        finally:
            counts = max(attempts, 1), refused, timeouts
            row = self._arrival + 1, step, kind, outcome, sent, load.now() - sent, *counts
            load.records.requests.append(row)

    def _real_kind(self, expected: str, items: list[str], sent: float) -> str:
        """Only the reply shows whether a request was the test's last."""
        if not items:
            self._finished = min(sent, self._finished) if self._handing_in else sent
            return "diagnosis"
        return "next_item" if expected == "diagnosis" else expected

    def _note_failure(self, error: Exception) -> bool:
        """Whether the server turned the attempt away."""
        records, code = self._load.records, getattr(error, "errno", None)
        if isinstance(error, BadReply):
            cause = str(error)
        else:
            cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        records.failures.append(cause[:_MAX_CAUSE_CHARACTERS])
        if code in _OUT_OF_SOCKETS:
            records.own_failures += 1
        elif code in _NO_SERVER or isinstance(
            error, socket.gaierror | ssl.SSLCertVerificationError
        ):
            self._load.heard(False)
        elif not isinstance(error, OSError):
            self._load.heard(True)
        return code == errno.ECONNREFUSED or (isinstance(error, BadReply) and error.status in _BUSY)

    def _pause(self, seconds: float) -> None:
        moment = self._load.now() + seconds
        self._load.sleep_until(min(moment, self._deadline))
        if moment > self._deadline:
            raise _OutOfTime

    def _drawn(self, distribution: Distribution) -> float:
        return float(sample(distribution, np.array([self._rng.random()]))[0])

    @cached_property
    def _intervals(self) -> dict[str, float]:
        """Of the background requests that this student makes, as in the simulation."""
        draws, own = self._load.plan.students.draws, np.array([self._arrival])
        return {
            kind: timer.interval
            for kind, timer in self._options.every.items()
            if draws.of(f"{kind}: share", own).uniform(1)[0, 0] < timer.share
        }

    @cached_property
    def _rng(self) -> np.random.Generator:
        return self._load.plan.students.draws.generator(f"visit {self._arrival}")

    @cached_property
    def _student(self) -> Student:
        return Student(self._load.plan.students, self._arrival)
