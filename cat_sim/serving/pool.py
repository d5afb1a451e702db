"""Workers behind a first-come, first-served queue.

A job costs one SimPy event. Nothing is ever searched for or removed: a job that is given up stays
where it lies, without an owner, and is skipped when its turn or its event comes.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any, Protocol

from simpy import Environment, Event, Timeout
from simpy.events import NORMAL

from cat_sim.serving.events import Reusable


class Owner(Protocol):
    def served(self, job: "Job", now: float) -> None: ...

    def crashed(self, job: "Job", now: float) -> None: ...


class Job(Reusable):
    """One attempt at some work. `started` and `ends` are infinite while it is in the queue."""

    __slots__ = ("dropped", "ends", "owner", "sent", "service", "started")

    def __init__(self, owner: Owner, service: float, sent: float) -> None:
        self.owner: Owner | None = owner
        self.service = service
        self.sent = sent
        self.started = self.ends = math.inf
        self.dropped = False


class Pool:
    """`size` workers, of whom `capacity` are up and `busy` are at work."""

    def __init__(
        self,
        env: Environment,
        size: int,
        limit: int | None = None,
        stalls: Sequence[tuple[float, float]] = (),
    ) -> None:
        self.env = env
        self.size = self.capacity = size
        self.starting = 0
        self.busy = self.waiting = self.longest = 0
        self.wasted = 0.0
        """Worker-seconds spent on jobs whose answer nobody got."""
        self._limit = math.inf if limit is None else limit
        self._stalls = sorted(stalls)
        self._up = 1.0
        self._started = 0
        self._on_finish: list[Any] = [self._finish]
        self._queue: deque[Job] = deque()
        self._running: dict[Job, None] = {}
        # The area under a level is (times it fell - times it rose) + level * now.
        self._worked = self._waited = self._supplied = self._paid = 0.0

    def areas(self) -> tuple[float, float, float, float]:
        """Seconds so far: of jobs waiting, and of workers busy, up and paid for."""
        now = self.env.now
        return (
            self._waited + self.waiting * now,
            self._worked + self.busy * now,
            self._supplied + self.capacity * now,
            self._paid + (self.size + self.starting) * now,
        )

    def backlog(self) -> float:
        """The worker-seconds that the queue holds, going by the jobs done so far."""
        return self.waiting * self.areas()[1] / max(1, self._started)

    def submit(self, job: Job) -> bool:
        """Start the job or queue it. False means that the queue is full."""
        if self.busy < self.capacity and not self.waiting:
            self._start(job, job.sent)
            return True
        return self._join(job)

    def submit_first(self, job: Job) -> None:
        """Put a job at the head of the queue, however long that is."""
        self._queue.appendleft(job)
        self.waiting += 1
        self._waited -= job.sent
        self._dispatch(job.sent)

    def give_up(self, job: Job, cancel: str) -> None:
        """Nobody waits for this job any more. `cancel` says whether its work is still done."""
        job.owner = None
        now = self.env.now
        if job.started == math.inf:
            if cancel != "never":
                job.dropped = True
                self.waiting -= 1
                self._waited += now
        elif cancel == "running" and job in self._running:
            self._interrupt(job, now)
            self._dispatch(now)

    def resize(self, size: int, starting: int) -> None:
        """Have `size` workers, and pay for `starting` more that cannot serve yet."""
        self._paid -= (size + starting - self.size - self.starting) * self.env.now
        self.size, self.starting = size, starting
        self._recount()

    def set_up(self, share: float) -> None:
        """Leave only a share of the workers up. The jobs of those who go down crash."""
        now, before = self.env.now, self.capacity
        self._up = share
        self._recount()
        if self.capacity < before:
            spared = self.busy * self.capacity // before
            lost = list(self._running)[spared:]
            for job in lost:
                self._interrupt(job, now)
            self._dispatch(now)
            for job in lost:
                if job.owner is not None:
                    job.owner.crashed(job, now)

    def _recount(self) -> None:
        capacity = math.floor(self.size * self._up + 1e-9)
        self._supplied -= (capacity - self.capacity) * self.env.now
        self.capacity = capacity
        self._dispatch(self.env.now)

    def _join(self, job: Job) -> bool:
        if self.waiting >= self._limit:
            return False
        self._queue.append(job)
        self.waiting += 1
        self._waited -= job.sent
        if self.waiting > self.longest:
            self.longest = self.waiting
        return True

    def _next(self, now: float) -> Job:
        job = self._queue.popleft()
        while job.dropped:
            job = self._queue.popleft()
        self.waiting -= 1
        self._waited += now
        return job

    def _dispatch(self, now: float) -> None:
        while self.waiting and self.busy < self.capacity:
            self._start(self._next(now), now)

    def _start(self, job: Job, now: float) -> None:
        service = self._with_stalls(now, job.service) if self._stalls else job.service
        job.started = now
        job.ends = now + service
        self.busy += 1
        self._started += 1
        self._worked -= now
        self._running[job] = None
        job.callbacks = self._on_finish
        self.env.schedule(job, NORMAL, service)

    def _with_stalls(self, now: float, service: float) -> float:
        frozen_until = now
        for start, end in self._stalls:
            if start <= now + service and end > frozen_until:
                service += end - max(start, frozen_until)
                frozen_until = end
        return service

    def _finish(self, job: Job) -> None:
        if job.dropped:
            return
        now = job.ends
        del self._running[job]
        self.busy -= 1
        self._worked += now
        if self.waiting:
            self._dispatch(now)
        if job.owner is None:
            self.wasted += now - job.started
        else:
            job.owner.served(job, now)

    def _interrupt(self, job: Job, now: float) -> None:
        job.dropped = True
        del self._running[job]
        self.busy -= 1
        self._worked += now
        self.wasted += now - job.started


class _Batch:
    def __init__(self, members: list[Job]) -> None:
        self._members = members

    def served(self, job: Job, now: float) -> None:
        for member in self._members:
            if member.owner is not None:
                member.owner.served(member, now)

    def crashed(self, job: Job, now: float) -> None:
        for member in self._members:
            if member.owner is not None:
                member.owner.crashed(member, now)


class BatchPool(Pool):
    """A worker takes up to `batch` jobs at once, when that many wait or one has waited `linger`."""

    def __init__(
        self, env: Environment, size: int, limit: int | None, batch: int, linger: float, each: float
    ) -> None:
        super().__init__(env, size, limit)
        self._batch, self._linger, self._each = batch, linger, each
        self._ripe = -math.inf

    def submit(self, job: Job) -> bool:
        if self._batch == 1 or self._linger == 0:
            return super().submit(job)
        if not self._join(job):
            return False
        Timeout(self.env, self._linger, job.sent).callbacks.append(self._ripen)
        self._dispatch(job.sent)
        return True

    def _ripen(self, event: Event) -> None:
        sent: Any = event.value
        self._ripe = sent
        self._dispatch(self.env.now)

    def _dispatch(self, now: float) -> None:
        while self.waiting and self.busy < self.capacity:
            while self._queue[0].dropped:
                self._queue.popleft()
            if self._linger and self.waiting < self._batch and self._queue[0].sent > self._ripe:
                return
            members = [self._next(now) for _ in range(min(self.waiting, self._batch))]
            for member in members:
                member.started = now
            service = members[0].service + self._each * (len(members) - 1)
            self._start(Job(_Batch(members), service, now), now)
