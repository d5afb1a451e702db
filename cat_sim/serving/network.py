"""A platform as a network: named pools of workers, and a route through them for each request."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cat_sim.arrays import Floats
from cat_sim.data.options import Options, Share
from cat_sim.errors import suggestion
from cat_sim.serving.records import KINDS, LOGIN
from cat_sim.serving.units import Duration, Interval, Period
from cat_sim.serving.workload.distributions import Distribution, Times

MAX_POOLS = 32
MAX_ROUTES = 32
MAX_REPLICAS = 10_000
MAX_WORKERS = 1_000_000

Workers = Annotated[int, Field(ge=1, le=MAX_WORKERS)]
Replicas = Annotated[int, Field(ge=1, le=MAX_REPLICAS)]
Places = Annotated[int, Field(ge=0)]
Price = Annotated[float, Field(ge=0, le=1e12)]
Cores = Annotated[float, Field(ge=0.001, le=1_000_000)]
Slowdown = Annotated[float, Field(ge=0.001, le=1000)]
Balance = Literal["round_robin", "random", "least_busy", "sticky"]


def _one_word(name: str) -> str:
    if not re.fullmatch(r"[\w-]{1,60}", name):
        raise ValueError("a name ends up in a metric's name. Use letters, digits, _ and - only.")
    return name


Name = Annotated[str, AfterValidator(_one_word)]


class Stall(Options):
    """Every worker freezes, as when a database locks, and then carries on where it was."""

    at: Duration
    """When it starts."""
    duration: Period
    """How long it lasts."""

    @property
    def end(self) -> float:
        return self.at + self.duration


class Outage(Stall):
    """Workers go down. The attempts that they were serving crash, and the queue is kept."""

    share: float = Field(1.0, gt=0, le=1)
    """The share that goes down, rounded up to whole replicas, or to workers if there is one."""


class Scheduled(Options):
    """A planned change in the number of replicas."""

    at: Duration
    """When it takes effect."""
    replicas: Replicas
    """The least number of replicas that serve from then on."""


class Autoscale(Options):
    """Adds replicas or workers to a pool, and takes them away again, as the load changes."""

    use: Literal["hpa"] | None = None
    """`hpa` follows Kubernetes' Horizontal Pod Autoscaler. By default the queue counts too."""
    max_replicas: Replicas | None = None
    """The most replicas there can be."""
    max_workers: Workers | None = None
    """In place of `max_replicas`: the most workers behind the pool's one queue."""
    utilization: float = Field(0.7, gt=0)
    """The share of their time that workers should be busy, or cores where the pool has them."""
    cpu_request: Cores | None = None
    """With `hpa`: the cores that a replica requests, which `utilization` is a share of."""
    every: Interval = 15.0
    """How often the load is looked at."""
    start_up: Duration = 60.0
    """How long a new replica or worker is paid for before it serves."""
    cool_down: Duration = 300.0
    """How long the load must have been lower before a replica or worker is let go."""

    @model_validator(mode="after")
    def _one_limit(self) -> Self:
        if self.use == "hpa" and self.max_workers is not None:
            raise ValueError("`hpa` adds whole replicas. Give `max_replicas`, not `max_workers`.")
        if (self.max_replicas is None) == (self.max_workers is None):
            raise ValueError("give either `max_replicas` or `max_workers`.")
        return self


class WorkerPool(Options):
    """Replicas of one service, such as pods or a database. Each has its own workers and queue."""

    workers: Workers
    """How many requests one replica can serve at once."""
    cores: Cores | None = None
    """The CPU cores of one replica. Its busy workers share them, so `service` is CPU time."""
    slowdown: Slowdown = 1.0
    """A factor on every service time in the pool."""
    replicas: Replicas = 1
    """How many replicas there are at the start, and at least, until a `schedule` says otherwise."""
    balance: Balance = "round_robin"
    """How the load balancer chooses a replica."""
    queue: Places | None = None
    """The most requests that may wait at one replica. More are refused."""
    price: Price | None = None
    """The price of one replica for an hour."""
    worker_price: Price | None = None
    """The price of one worker for an hour, on top of `price`."""
    schedule: tuple[Scheduled, ...] = ()
    """Planned changes in the least number of replicas."""
    autoscale: Autoscale | None = None
    """Replicas that come and go with the load."""
    outages: tuple[Outage, ...] = ()
    """Times when replicas or workers are down."""
    stalls: tuple[Stall, ...] = ()
    """Times when workers freeze."""

    @model_validator(mode="after")
    def _can_scale(self) -> Self:
        self.check_scaling()
        return self

    def check_scaling(self) -> None:
        """Refuse a schedule or an autoscaling rule that this pool cannot follow."""
        if any(one.at >= later.at for one, later in pairwise(self.schedule)):
            raise ValueError("`schedule` goes back in time. List each `at` once, earliest first.")
        if (scale := self.autoscale) is None:
            return
        least = max([self.replicas, *(change.replicas for change in self.schedule)])
        if scale.max_workers and self.is_replicated:
            raise ValueError(
                "`autoscale.max_workers` adds workers to one queue, and this pool has replicas. "
                "Give `max_replicas`."
            )
        if scale.max_workers and scale.max_workers < self.workers:
            raise ValueError(
                f"`autoscale.max_workers` is below `workers`, the least there can be. "
                f"Raise it to {self.workers} or more."
            )
        if scale.max_replicas and scale.max_replicas < least:
            raise ValueError(
                f"`autoscale.max_replicas` is below the {least} replicas that are asked for. "
                f"Raise it to {least} or more."
            )
        most = 1.0
        if scale.cpu_request:
            if not scale.use or not self.cores or scale.cpu_request > self.cores:
                raise ValueError(
                    "`autoscale.cpu_request` is a part of the pool's `cores`, for `use: hpa`. "
                    "Give both, with at least as many cores, or remove it."
                )
            most = self.cores / scale.cpu_request
        if scale.utilization > most:
            raise ValueError(
                f"`autoscale.utilization` can never be reached. Give a share up to {most:g}, "
                "such as 0.7."
            )

    @property
    def is_priced(self) -> bool:
        return self.price is not None or self.worker_price is not None

    @property
    def stall_spans(self) -> Floats:
        """(n, 2) the starts and ends of its stalls, in order, with overlapping ones joined."""
        spans: list[list[float]] = []
        for start, end in sorted((stall.at, stall.end) for stall in self.stalls):
            if spans and start <= spans[-1][1]:
                spans[-1][1] = max(spans[-1][1], end)
            else:
                spans.append([start, end])
        return np.array(spans, float).reshape(-1, 2)

    @property
    def is_replicated(self) -> bool:
        """Whether it can ever have more than one queue."""
        scales = self.autoscale is not None and self.autoscale.max_replicas is not None
        return self.replicas > 1 or bool(self.schedule) or scales


def one_as_list(value: Any) -> Any:
    """Let a scenario leave out the brackets round a list of one."""
    return [value] if isinstance(value, Mapping | str) else value


class RouteStep(Options):
    """A piece of a request's work on one pool, or a delay."""

    pool: Name | None = None
    """The pool that does it."""
    service: Times | None = None
    """The worker's own time, without that of the calls."""
    calls: Annotated[tuple["RouteStep", ...], BeforeValidator(one_as_list)] = ()
    """Steps that follow one another after `service`, while this step's worker stays held."""
    delay: Times | None = None
    """In place of the above: time that takes no worker of its own. A caller stays held."""
    chance: Share = 1.0
    """The probability that the step, with its calls, is made at all."""

    @model_validator(mode="after")
    def _work_or_delay(self) -> Self:
        if self.delay is None:
            for key in ("pool", "service"):
                if getattr(self, key) is None:
                    raise ValueError(f"`{key}` is missing. Give `pool` and `service`, or `delay`.")
        elif self.pool or self.service or self.calls:
            raise ValueError(
                "a `delay` takes no worker, so it has no `pool`, `service` or `calls`. "
                "Make it a step of its own."
            )
        return self


Route = Annotated[tuple[RouteStep, ...], Field(min_length=1), BeforeValidator(one_as_list)]


class Hop(NamedTuple):
    """A step of a route whose calls are flattened, in the order in which the steps start."""

    pool: str | None
    """None for a delay."""
    service: Distribution
    callers: tuple[str, ...] = ()
    """The pools whose workers are held meanwhile, outermost first."""
    calls: int = 0
    """How many of the following hops are its calls, or theirs."""
    chance: float = 1.0
    """The probability that it is made, given that its caller is."""
    overall_chance: float = 1.0
    """The share of all attempts that make it."""


def hops_of(
    steps: Sequence[RouteStep], callers: tuple[str, ...] = (), caller_chance: float = 1.0
) -> Iterator[Hop]:
    """Flatten a route's steps and their calls."""
    for step in steps:
        overall, times = caller_chance * step.chance, step.service or step.delay
        assert times is not None
        calls = list(hops_of(step.calls, (*callers, step.pool), overall)) if step.pool else []
        yield Hop(step.pool, times, callers, len(calls), step.chance, overall)
        yield from calls


class Batching(NamedTuple):
    """How a pool serves several requests at once."""

    size: int
    linger: float
    per_member: float
    """What each request after the first adds to a batch's service time."""


@dataclass(frozen=True, eq=False)
class Network:
    """The one normal form that both the short and the long form of `platform` become."""

    pools: Mapping[str, WorkerPool]
    routes: Mapping[str, tuple[Hop, ...]]
    batching: Mapping[str, Batching] = field(default_factory=dict)

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of request. A kind's place here is its number in the records."""
        logins = [LOGIN] if LOGIN in self.routes else []
        return tuple(dict.fromkeys([*KINDS, *logins, *self.routes]))

    def check(self) -> None:
        """Refuse a route that leads nowhere, or that could deadlock."""
        waits_for: dict[str, set[str]] = {name: set() for name in self.pools}
        for kind, hops in self.routes.items():
            for hop in hops:
                if hop.pool is None:
                    continue
                if hop.pool not in self.pools:
                    advice = suggestion(hop.pool, self.pools)
                    raise ValueError(f"`routes.{kind}`: there is no pool '{hop.pool}'. {advice}")
                for caller in hop.callers:
                    waits_for[caller].add(hop.pool)
        try:
            TopologicalSorter(waits_for).prepare()
        except CycleError as error:
            circle = " calls ".join(reversed(error.args[1]))
            raise ValueError(
                f"`routes` could deadlock, since {circle}: every worker could be held while it "
                "waits for another. Make one of these calls a later step, or give it its own pool."
            ) from None
