"""A scenario's `platform:` block: the system that serves the tests."""

import inspect
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from cat_sim.data.options import Count, Options, Share
from cat_sim.engine import Strategy
from cat_sim.errors import InputError, suggestion
from cat_sim.plugins import component
from cat_sim.serving.network import (
    MAX_POOLS,
    MAX_ROUTES,
    Autoscale,
    Balance,
    Batching,
    Cores,
    Hop,
    Name,
    Network,
    Outage,
    Places,
    Price,
    Replicas,
    Route,
    Scheduled,
    Slowdown,
    Stall,
    WorkerPool,
    Workers,
    hops_of,
    one_as_list,
)
from cat_sim.serving.records import BUILT_IN_KINDS, LOGIN
from cat_sim.serving.units import LONGEST, Duration, Interval, Period, Rate
from cat_sim.serving.workload.distributions import Constant, Times

MAIN_POOL, DIAGNOSIS_POOL = "main", "diagnosis"
"""The names of the short form's pools."""


def _not_instant(times: Any) -> Any:
    if times == Constant(value=0):
        raise ValueError("nobody would wait at all. Give a longer time, or remove it.")
    return times


Patience = Annotated[Times, AfterValidator(_not_instant)]


class Service(Options):
    """The worker's time that each kind of request takes. Each is needed only if it is asked for."""

    first_stage: Times | None = None
    """To draw a student's first stage of items."""
    next_item: Times | None = None
    """To update the posterior and pick one item."""
    diagnosis: Times
    """To diagnose a student whose test is over."""
    login: Times | None = None
    """To log a student in, before the first item and after each reconnection."""
    autosave: Times | None = None
    """To save a student's work. `every` says how often."""


class Timer(Options):
    """When a kind of background request goes out. A bare duration is its `interval`."""

    interval: Interval
    """The thinking time from one to the next."""
    share: Share = 1.0
    """The share of students who make it at all."""


def _bare_interval(value: Any) -> Any:
    return value if isinstance(value, Mapping | Timer) else {"interval": value}


Every = Annotated[Timer, BeforeValidator(_bare_interval, json_schema_input_type=Timer | Interval)]


class Pause(Options):
    """A student's own time between two requests, such as for reading instructions."""

    pause: Times
    """How long it lasts."""


Page = Annotated[
    Annotated[Name, Tag("a kind")] | Annotated[Pause, Tag("a pause")],
    Discriminator(lambda page: "a pause" if isinstance(page, Mapping | Pause) else "a kind"),
]
Pages = Annotated[tuple[Page, ...], Field(max_length=100), BeforeValidator(one_as_list)]


class Visit(Options):
    """Further requests that a student waits for, in order. `{pause: 5s}` may stand among them."""

    start: Pages = ()
    """The kinds that follow each login."""
    answer: Pages = ()
    """Those that follow each answer. The answer is lost if the student gives up on one."""
    end: Pages = ()
    """Those that follow the diagnosis."""

    @property
    def kinds(self) -> list[str]:
        """The kinds of request that it lists, without its pauses."""
        return [page for page in (*self.start, *self.answer, *self.end) if isinstance(page, str)]


Controller = Annotated[Any, component("controller", "run")]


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
        """Return the seconds to wait before the next attempt, before any jitter."""
        return min(self.backoff * self.factor ** (attempts_made - 1), self.max_backoff)


class Reconnect(Options):
    """A student whose request has failed for good logs in again, and resumes the same test."""

    share: Share = 1.0
    """The share of dropped students who come back."""
    after: Times = Constant(value=30)
    """How long they stay away each time; 30 seconds by default."""
    attempts: int = Field(3, ge=1, le=200)
    """The most times that one student comes back."""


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
        if self.rate is not None and self.rate < 1 / LONGEST:
            raise ValueError("`rate` lets in less than one student a year. It is per second.")
        return self


class Fallback(Options):
    """A cheaper test for students who are let in while the queue is long."""

    strategy: Strategy
    """The cheaper strategy, such as one stage for the whole test."""
    when_queue: Count
    """It is used while at least this many requests wait."""
    first_stage: Times | None = None
    """The service time of its first stage, where that differs. It replaces the first step's."""


class Retraining(Options):
    """Refits the models on the answers that were served, and publishes them as a release."""

    every: Interval | None = None
    """Retrain on a schedule, this far apart."""
    after: Count | None = None
    """Retrain whenever this many more newcomers have ended their test."""
    duration: Duration
    """The simulated time that one retraining takes."""
    workers: Annotated[int, Field(ge=0)] = 1
    """How many workers of the first pool it keeps busy meanwhile. 0 means another machine."""
    tracker: bool = True
    """Whether the tracker is refitted too, or the diagnoser alone."""
    wait: bool = False
    """Whether a newcomer's diagnosis waits for a release that has learnt from their answers."""

    @model_validator(mode="after")
    def _one_trigger(self) -> Self:
        if (self.every is None) == (self.after is None):
            raise ValueError("give either `every` or `after`. Leave `retraining` out for never.")
        return self


def _is_process(run: Any) -> bool:
    try:
        inspect.signature(run).bind("env", "platform")
    except TypeError:
        return False
    return inspect.isgeneratorfunction(run)


class Platform(Options):
    """The system that serves the tests: `pools` and `routes`, or `workers` and `service`."""

    pools: dict[Name, WorkerPool] = Field(default_factory=dict, max_length=MAX_POOLS)
    """The pools of workers, by name. Each has replicas with queues of their own."""
    routes: dict[Name, Route] = Field(default_factory=dict, max_length=MAX_ROUTES)
    """The steps of each kind of request. A step holds its worker while it makes its calls."""
    workers: Workers | None = None
    """The short form of one pool, called `main`: how many requests it can serve at once."""
    service: Service | None = None
    """The short form of routes of one step: the service time of each kind of request."""
    cores: Cores | None = None
    """With `workers`: the CPU cores that they share."""
    slowdown: Slowdown | None = None
    """With `workers`: a factor on their service times; 1 by default."""
    replicas: Replicas | None = None
    """With `workers`: how many replicas the pool has; 1 by default."""
    balance: Balance | None = None
    """With `workers`: how a replica is chosen; `round_robin` by default."""
    price: Price | None = None
    """With `workers`: the price of one replica for an hour."""
    worker_price: Price | None = None
    """With `workers`: the price of one worker for an hour, on top of `price`."""
    schedule: tuple[Scheduled, ...] = ()
    """With `workers`: planned changes in the least number of replicas."""
    queue: Places | None = None
    """With `workers`: the most requests that may wait. More are refused."""
    visit: Visit | None = None
    """Further requests that students wait for, at the start, after each answer and at the end."""
    every: dict[Name, Every] = Field(default_factory=dict)
    """For each kind of background request, the thinking time from one to the next."""
    timeout: Period | None = None
    """How long one attempt at a request may take."""
    cancel: Literal["never", "queued", "running"] = "never"
    """Drops an attempt that nobody waits for: never, from the queue, or from its worker too."""
    retry: Retry | None = None
    """Further attempts after a failure. Without it there is one attempt."""
    reconnect: Reconnect | None = None
    """Students who come back after a request has failed. Without it they are lost."""
    patience: Patience | None = None
    """How long a student waits for any one request, over all its attempts, before abandoning."""
    time_limit: Period | None = None
    """How long the test may last, from admission. A student then hands in what they have."""
    closes: Period | None = None
    """The time at which every test ends, however late it began."""
    diagnosis_pool: DiagnosisPool | None = None
    """With `workers`: separate workers for diagnosis."""
    waiting_room: WaitingRoom | None = None
    """A limit on who is let in."""
    outages: tuple[Outage, ...] = ()
    """With `workers`: times when workers are down."""
    stalls: tuple[Stall, ...] = ()
    """With `workers`: times when workers freeze."""
    autoscale: Autoscale | None = None
    """With `workers`: workers or replicas that come and go with the load."""
    fallback: Fallback | None = None
    """A cheaper strategy under load."""
    retraining: Retraining | None = None
    """When the models are refitted. By default, never."""
    controllers: Annotated[tuple[Controller, ...], BeforeValidator(one_as_list)] = ()
    """Your own SimPy processes, each a `module:Class` with a generator `run(env, platform)`."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.pools:
            for key in self._short_pool():
                raise ValueError(f"with `pools`, `{key}` belongs to one of them. Move it there.")
            if self.service or self.diagnosis_pool or not self.routes:
                raise ValueError(
                    "with `pools`, give each kind of request its steps in `routes`, and no "
                    "`service` or `diagnosis_pool`."
                )
        elif self.workers is None:
            raise ValueError("give `workers` and `service`, or `pools` and `routes`.")
        elif bool(self.service) == bool(self.routes):
            raise ValueError("give either `service` or `routes`, to say how long requests take.")
        elif self.diagnosis_pool and self.routes:
            raise ValueError("`diagnosis_pool` goes with `service`. With `routes`, use `pools`.")
        return self

    @model_validator(mode="after")
    def _can_serve(self) -> Self:
        network = self.network
        network.check()
        if not self.pools:
            network.pools[MAIN_POOL].check_scaling()
        self._check_kinds(network)
        for number, controller in enumerate(self.controllers):
            if not _is_process(controller.run):
                raise InputError(
                    "`run(self, env, platform)` must be a generator with these arguments. "
                    "Let it wait, as in `yield env.timeout(10)`.",
                    key=f"controllers.{number}",
                )
        first = next(iter(network.pools.values()))
        if self.retraining and self.retraining.workers > (there := first.workers * first.replicas):
            raise ValueError(
                f"`retraining.workers` is more than the {there} `workers` there are. "
                "Lower it, or set it to 0 for another machine."
            )
        return self

    def _check_kinds(self, network: Network) -> None:
        """Refuse a kind of request that has no route, that has two roles, or that nobody makes."""
        for kind in self.every:
            if kind in BUILT_IN_KINDS:
                raise ValueError(f"`every.{kind}`: students wait for this request. Remove it.")
            if kind not in network.routes:
                raise ValueError(f"`every.{kind}`: this kind has no route. Add `routes.{kind}`.")
        further = network.routes.keys() - {*BUILT_IN_KINDS, *self.every}
        for part, pages in self.pages:
            for kind in (page for page in pages if isinstance(page, str) and page not in further):
                if kind in BUILT_IN_KINDS:
                    problem = f"every visit makes its {kind} requests already. Remove it."
                elif kind in self.every:
                    problem = f"{kind} is a background request too. Give one of them another name."
                else:
                    advice = suggestion(kind, further) if further else f"Add `routes.{kind}`."
                    problem = f"'{kind}' has no route. {advice}"
                raise InputError(problem, key=f"visit.{part}")
        for kind in further.difference(self.pages.kinds):
            raise ValueError(
                f"`{self.routes_key}.{kind}`: nobody makes this request. List it under `visit`, "
                f"add `every: {{{kind}: 60s}}`, or name one of {', '.join(BUILT_IN_KINDS)}."
            )

    @property
    def pages(self) -> Visit:
        """The `visit`, which may be empty."""
        return self.visit or Visit()

    @property
    def login_pages(self) -> tuple[str | Pause, ...]:
        """What follows each connection: the login if it has a route, and the visit's `start`."""
        return (LOGIN, *self.pages.start) if self.gives(LOGIN) else self.pages.start

    @property
    def routes_key(self) -> str:
        """The key under which this scenario gives its service times."""
        return "service" if self.service else "routes"

    def gives(self, kind: str) -> bool:
        """Return whether the scenario says how long this kind of request takes."""
        return kind in self.routes or getattr(self.service, kind, None) is not None

    @property
    def network(self) -> Network:
        """The pools and routes, whichever form the scenario wrote them in."""
        pools = self.pools or {MAIN_POOL: WorkerPool.model_construct(**self._short_pool())}
        routes = {kind: tuple(hops_of(steps)) for kind, steps in self.routes.items()}
        for kind, times in self.service or ():
            if times is not None:
                pool = DIAGNOSIS_POOL if kind == "diagnosis" and self.diagnosis_pool else MAIN_POOL
                routes[kind] = (Hop(pool, times),)
        if self.fallback and (times := self.fallback.first_stage):
            routes.setdefault("first_stage", (Hop(next(iter(pools)), times),))
        if (diagnosis := self.diagnosis_pool) is None:
            return Network(pools, routes)
        pools[DIAGNOSIS_POOL] = WorkerPool(workers=diagnosis.workers, queue=diagnosis.queue)
        batching = Batching(diagnosis.batch, diagnosis.linger, diagnosis.per_student)
        return Network(pools, routes, {DIAGNOSIS_POOL: batching})

    def _short_pool(self) -> dict[str, Any]:
        """Return the keys of a pool that are given directly under `platform`."""
        given = {key: getattr(self, key) for key in WorkerPool.model_fields}
        return {key: value for key, value in given.items() if value not in (None, ())}
