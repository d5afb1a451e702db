"""The keys of a platform scenario."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from cat_sim.config import platform_metrics
from cat_sim.config.dotted import with_value
from cat_sim.config.scenario import known_metric
from cat_sim.config.targets import Range, Target, Targeted
from cat_sim.config.validation_errors import problems_in
from cat_sim.engine import Strategy
from cat_sim.errors import InputError
from cat_sim.serving.options import DIAGNOSIS_POOL, Platform
from cat_sim.serving.records import KINDS
from cat_sim.serving.units import Duration, Interval, Period
from cat_sim.serving.workload.arrivals import AnyArrivals, end_of_arrivals, is_steady
from cat_sim.serving.workload.think_times import ThinkTime

_MAY_BE_UNCERTAIN = ("arrivals", "think_time", "platform")


class PlatformScenario(Targeted):
    """Serve tests to students who arrive over time."""

    METRICS: ClassVar[tuple[str, ...]] = platform_metrics.METRICS

    study: Literal["platform"]
    """Which study this is."""
    arrivals: AnyArrivals
    """When students arrive."""
    think_time: ThinkTime | None = None
    """The time on each item. By default fitted to the data's `seconds`, or lognormal(30s, 0.6)."""
    platform: Platform
    """The system that serves them."""
    warm_up: Duration = 0.0
    """In a steady run, request and pool metrics cover only the time from here to closing."""
    until: Period | None = None
    """When the run is cut off. By default it goes on until everyone has left."""
    window: Interval = 60.0
    """The length of the windows in which overload and the `worst_` metrics are judged."""
    uncertain: dict[str, Range] = Field(default_factory=dict)
    """Dotted key -> `[low, high]`. Each replication draws its own value, evenly from the range."""

    # Uncertain keys address the blocks as the user wrote them, shorthands and all.
    _written: dict[str, Any] = PrivateAttr(default_factory=dict)
    _context: Any = None

    @classmethod
    def check_metric_name(cls, name: str) -> None:
        """They depend on the platform's routes and pools, so they are checked with it."""

    @model_validator(mode="wrap")
    @classmethod
    def _keeping_what_was_written(
        cls, values: Any, build: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        scenario = build(values)
        if scenario.uncertain and isinstance(values, Mapping):
            scenario._written = {block: values.get(block) for block in _MAY_BE_UNCERTAIN}
            scenario._context = info.context
        return scenario

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        fallback, key = self.platform.fallback, self.platform.routes_key
        known = [*self.all_metrics, *(one.name for one in self.own_metrics)]
        known += [
            f"{name}.{pool}"
            for name in platform_metrics.BY_POOL
            for pool in self.platform.network.pools
        ]
        for name in (one for one in self.metrics or () if isinstance(one, str)):
            try:
                known_metric(name, known)
            except ValueError as error:
                raise InputError(str(error), key="metrics") from None
        for place, strategy in self.strategies_by_key().items():
            if not strategy.ends:
                raise InputError("nothing ends this test. Add `stop: {length: 20}`.", key=place)
            own = fallback and strategy is fallback.strategy and fallback.first_stage
            for kind in self.kinds_of(strategy):
                if not (self.platform.gives(kind) or (own and kind == KINDS[0])):
                    raise InputError(
                        f"missing, and {place} makes such requests. Give their service time, such "
                        "as 50ms.",
                        key=f"platform.{key}.{kind}",
                    )
        if fallback and fallback.strategy.model is not None:
            raise InputError(
                "a fallback shares the model of the strategy that it relieves. Remove this key.",
                key="platform.fallback.strategy.model",
            )
        end = min(end_of_arrivals(self.arrivals), self.until or float("inf"))
        if is_steady(self.arrivals) and self.warm_up >= end:
            problem = f"it leaves nothing of the {end:g} s of arrivals. Shorten it."
            raise InputError(problem, key="warm_up")
        for dotted in self.uncertain:
            if dotted.partition(".")[0] not in _MAY_BE_UNCERTAIN:
                raise InputError(
                    "only a number under `arrivals`, `think_time` or `platform` can differ from "
                    "one replication to the next. Put this key under `sweep`.",
                    key=f"uncertain.{dotted}",
                )
        self.check_targets(known)
        return self

    def _check_aim(self, metric: str) -> None:
        super()._check_aim(metric)
        name, _, kind = metric.partition(".")
        pools = self.platform.network.pools
        if kind and name in platform_metrics.BY_POOL and kind not in pools:
            raise ValueError(f"there is no `diagnosis_pool`. Use `{name}`.")
        if name == "cost" and not self.has_price(kind):
            raise ValueError("nothing has a cost. Give the pool a `price`.")
        if name == "miss_rate":
            raise ValueError(
                "it counts the misses of the targets. Give each of those a `risk`, as in "
                "{max: 2s, risk: 0.05}."
            )
        if not any(self.has(strategy, metric) for strategy in self.strategies.values()):
            raise ValueError("no strategy makes such requests. Remove it.")
        if metric.startswith("tracker_") and self.diagnoser is None:
            raise ValueError("there is no `diagnoser`. Drop the `tracker_`.")

    def with_changes(self, drawn: Mapping[str, float]) -> Self:
        """The scenario of one replication, with values for its `uncertain` keys."""
        written = {block: one for block, one in self._written.items() if one is not None}
        values = {key: getattr(self, key) for key in self.model_fields_set} | written
        for key, value in drawn.items():
            values = with_value(values, key, value)
        try:
            return self.model_validate(values | {"uncertain": {}}, context=self._context)
        except ValidationError as error:
            place, problem = next(iter(problems_in(error, values).items()))
            raise InputError(problem, key=".".join(place)) from None

    def has_price(self, pool: str = "") -> bool:
        """Of one pool, or else of any."""
        pools = self.platform.network.pools
        return any(pools[one].is_priced for one in ([pool] if pool else pools))

    def targets_of(self, name: str) -> dict[str, Target]:
        return {
            key: one for key, one in self.targets.items() if self.has(self.strategies[name], key)
        }

    def strategies_by_key(self) -> dict[str, Strategy]:
        """Every strategy, the fallback included, under its dotted key."""
        placed = {f"strategies.{name}": one for name, one in self.strategies.items()}
        fallback = self.platform.fallback
        return placed | ({"platform.fallback.strategy": fallback.strategy} if fallback else {})

    def kinds_of(self, strategy: Strategy) -> list[str]:
        """The kinds of request that a strategy makes."""
        if strategy.panel is not None:
            return list(KINDS)
        bundled = strategy.first is not None and strategy.bundle != 0
        all_at_once = bundled and (strategy.bundle or 0) >= (strategy.longest or float("inf"))
        goes_on = strategy.then is not None and (self.students.returning or not all_at_once)
        goes_on = goes_on or strategy.panel is not None
        return [kind for kind, made in zip(KINDS, (bundled, goes_on, True), strict=True) if made]

    def has(self, strategy: Strategy, metric: str) -> bool:
        """False for a metric of requests that this strategy never makes."""
        name, _, kind = metric.partition(".")
        return (
            name not in platform_metrics.BY_KIND
            or kind not in KINDS
            or kind in self.kinds_of(strategy)
        )

    @property
    def all_metrics(self) -> tuple[str, ...]:
        pools = self.platform.pools or [DIAGNOSIS_POOL]
        return platform_metrics.metrics_of(self.platform.network.kinds, pools)

    @property
    def wanted_metrics(self) -> tuple[str, ...]:
        listed = super().wanted_metrics if self.metrics else self.all_metrics
        return tuple(dict.fromkeys([*listed, *self.aims]))
