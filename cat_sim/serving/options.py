"""A scenario's `platform:` block: the system that serves the tests."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from cat_sim.data.options import Count, Options
from cat_sim.engine import Strategy
from cat_sim.serving.distributions import Constant, Times
from cat_sim.serving.units import Duration, Interval, Period, Rate

Workers = Annotated[int, Field(ge=1, le=1_000_000)]
Places = Annotated[int, Field(ge=0)]


def _not_instant(times: Any) -> Any:
    if times == Constant(value=0):
        raise ValueError("nobody would wait at all. Give a longer time, or remove it.")
    return times


Patience = Annotated[Times, AfterValidator(_not_instant)]


class Service(Options):
    """The worker's time that each kind of request takes. Each is needed only if it is asked for."""

    first_stage: Times | None = None
    """To draw a student's first bundle of items."""
    next_item: Times | None = None
    """To update the belief and pick one item."""
    diagnosis: Times
    """To diagnose a student whose test is over."""


class Retry(Options):
    """What a student's browser does when an attempt times out, is refused or crashes."""

    attempts: int = Field(3, ge=1, le=200)
    """The most attempts at one request, counting the first."""
    backoff: Duration = 1.0
    """The pause before the second attempt."""
    factor: float = Field(2.0, ge=1, le=10)
    """How many times longer each later pause is."""
    max_backoff: Duration = 3600.0
    """The longest pause."""
    jitter: bool = True
    """Whether each pause is drawn uniformly between 0 and its full length."""

    def pause(self, attempts_made: int) -> float:
        return min(self.backoff * self.factor ** (attempts_made - 1), self.max_backoff)


class DiagnosisPool(Options):
    """Workers that only diagnose, and can take several students in one batch."""

    workers: Workers
    """How many there are."""
    queue: Places | None = None
    """The most requests that may wait. More are refused."""
    batch: Count = 1
    """The most students in one batch."""
    linger: Duration = 0.0
    """How long a request waits for its batch to fill, while a worker is free."""
    per_student: Duration = 0.0
    """What each student after the first adds to a batch's `service.diagnosis`."""

    @model_validator(mode="after")
    def _lingering_needs_room(self) -> Self:
        if self.linger and (self.batch == 1 or self.queue == 0):
            raise ValueError("`linger` fills a batch in the queue. Raise `batch` and `queue`.")
        return self


class WaitingRoom(Options):
    """Holds students back before their test starts, and lets them in by order of arrival."""

    seats: Count | None = None
    """The most students who take the test at once."""
    rate: Annotated[Rate, Field(gt=0)] | None = None
    """The most students let in a second, or text such as `600/min`."""
    patience: Patience | None = None
    """How long a student waits here before abandoning."""

    @model_validator(mode="after")
    def _holds_someone_back(self) -> Self:
        if self.seats is None and self.rate is None:
            raise ValueError("give `seats` or `rate`, or the room holds nobody back.")
        return self


class Stall(Options):
    """Every worker freezes, as when a database locks, and then carries on where it was."""

    at: Duration
    """When it starts."""
    duration: Period
    """How long it lasts."""


class Outage(Stall):
    """Workers go down. The attempts that they were serving crash, and the queue is kept."""

    share: float = Field(1.0, gt=0, le=1)
    """The share of `workers` that goes down, rounded up to whole workers."""


class Autoscale(Options):
    """Adds workers to `workers`, and takes them away again, as the load changes."""

    max_workers: Workers
    """The most workers there can be."""
    utilization: float = Field(0.7, gt=0, le=1)
    """The share of their time that workers should be busy."""
    every: Interval = 15.0
    """How often the load is looked at."""
    start_up: Duration = 60.0
    """How long a new worker is paid for before it serves."""
    cool_down: Duration = 300.0
    """How long the load must have been lower before a worker is let go."""


class Fallback(Options):
    """A cheaper test for students who are let in while the queue is long."""

    strategy: Strategy
    """The cheaper strategy, such as one bundle for the whole test."""
    when_queue: Count
    """It is used while at least this many requests wait."""
    first_stage: Times | None = None
    """The service time of its bundle, where that is not `service.first_stage`."""


class Retraining(Options):
    """Refits the models on the answers that were served, and publishes them as a release."""

    every: Interval | None = None
    """Retrain on a schedule, this far apart."""
    after: Count | None = None
    """Retrain whenever this many more newcomers have ended their test."""
    duration: Duration
    """The simulated time that one retraining takes."""
    workers: Annotated[int, Field(ge=0)] = 1
    """How many of `workers` it keeps busy meanwhile. 0 means another machine."""
    tracker: bool = True
    """Whether the tracker is refitted too, or the diagnoser alone."""
    wait: bool = False
    """Whether a newcomer's diagnosis waits for a release that has learnt from their answers."""

    @model_validator(mode="after")
    def _one_trigger(self) -> Self:
        if (self.every is None) == (self.after is None):
            raise ValueError("give either `every` or `after`. Leave `retraining` out for never.")
        return self


class Platform(Options):
    """The workers, their queue, and what happens when they fall behind."""

    workers: Workers
    """How many requests can be served at once."""
    service: Service
    """The service time of each kind of request."""
    queue: Places | None = None
    """The most requests that may wait. More are refused."""
    timeout: Period | None = None
    """How long one attempt at a request may take."""
    cancel: Literal["never", "queued", "running"] = "queued"
    """Drops an attempt that nobody waits for: never, from the queue, or from its worker too."""
    retry: Retry | None = None
    """Further attempts after a failure. Without it there is one attempt."""
    patience: Patience | None = None
    """How long a student waits for any one request, over all its attempts, before abandoning."""
    time_limit: Period | None = None
    """How long the test may last, from admission to the last answer."""
    diagnosis_pool: DiagnosisPool | None = None
    """Separate workers for diagnosis."""
    waiting_room: WaitingRoom | None = None
    """A limit on who is let in."""
    outages: tuple[Outage, ...] = ()
    """Times when workers are down."""
    stalls: tuple[Stall, ...] = ()
    """Times when workers freeze."""
    autoscale: Autoscale | None = None
    """Workers that come and go with the load."""
    fallback: Fallback | None = None
    """A cheaper strategy under load."""
    retraining: Retraining | None = None
    """When the models are refitted. By default, never."""

    @model_validator(mode="after")
    def _enough_workers(self) -> Self:
        if self.autoscale and self.autoscale.max_workers < self.workers:
            raise ValueError(
                f"`autoscale.max_workers` is below `workers`, the least there can be. "
                f"Raise it to {self.workers} or more."
            )
        if self.retraining and self.retraining.workers > self.workers:
            raise ValueError(
                f"`retraining.workers` is more than the {self.workers} `workers` there are. "
                "Lower it, or set it to 0 for another machine."
            )
        return self
