"""The keys of a platform scenario."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from cat_sim.config.platform import names
from cat_sim.config.scenario import known_metric
from cat_sim.config.targets import Range, Target, Targeted
from cat_sim.engine import Strategy
from cat_sim.serving.arrivals import Load, closing_time, is_steady
from cat_sim.serving.history import KINDS
from cat_sim.serving.options import DIAGNOSIS_POOL, Platform
from cat_sim.serving.think import ThinkTime
from cat_sim.serving.units import Duration, Interval, Period


class PlatformScenario(Targeted):
    """Serve tests to students who arrive over time."""

    METRICS: ClassVar[tuple[str, ...]] = names.METRICS

    study: Literal["platform"]
    """Which study this is."""
    arrivals: Load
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

    @classmethod
    def check_metric_name(cls, name: str) -> None:
        """They depend on the platform's routes and pools, so they are checked with it."""

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        fallback, key = self.platform.fallback, self.platform.routes_key
        named = [("metrics", name) for name in self.metrics or () if isinstance(name, str)]
        known = [*self.all_metrics, *(one.name for one in self.own_metrics)]
        known += [
            f"{name}.{pool}" for name in names.BY_POOL for pool in self.platform.network.pools
        ]
        for place, name in (*named, *((f"targets.{name}", name) for name in self.targets)):
            try:
                known_metric(name, known)
            except ValueError as error:
                raise ValueError(f"{place}: {error}") from None
        for place, strategy in self.placed_strategies().items():
            if not strategy.ends:
                raise ValueError(f"{place}: nothing ends this test. Add `stop: {{length: 20}}`.")
            own = fallback and strategy is fallback.strategy and fallback.first_stage
            for kind in self.kinds_of(strategy):
                if not (self.platform.gives(kind) or (own and kind == KINDS[0])):
                    raise ValueError(
                        f"platform.{key}.{kind}: missing, and {place} makes such requests. "
                        "Give their service time, such as 50ms."
                    )
        if fallback and fallback.strategy.model is not None:
            raise ValueError(
                "platform.fallback.strategy.model: a fallback shares the model of the strategy "
                "that it relieves. Remove this key."
            )
        end = min(closing_time(self.arrivals), self.until or float("inf"))
        if is_steady(self.arrivals) and self.warm_up >= end:
            raise ValueError(
                f"warm_up: it leaves nothing of the {end:g} s of arrivals. Shorten it."
            )
        self.check_targets()
        return self

    def _check_target(self, metric: str, target: Target) -> None:
        super()._check_target(metric, target)
        name, _, kind = metric.partition(".")
        pools = self.platform.network.pools
        if kind and name in names.BY_POOL and kind not in pools:
            raise ValueError(f"targets.{metric}: there is no `diagnosis_pool`. Use `{name}`.")
        if name == "cost" and all(pools[one].price is None for one in ([kind] if kind else pools)):
            raise ValueError(f"targets.{metric}: nothing has a cost. Give the pool a `price`.")
        if name == "miss_rate":
            raise ValueError(
                "targets.miss_rate: it counts the misses of the other targets. Give each of those "
                "a `risk`, as in {max: 2s, risk: 0.05}."
            )
        if not any(self.has(strategy, metric) for strategy in self.strategies.values()):
            raise ValueError(f"targets.{metric}: no strategy makes such requests. Remove it.")
        if metric.startswith("tracker_") and self.diagnoser is None:
            raise ValueError(f"targets.{metric}: there is no `diagnoser`. Drop the `tracker_`.")

    def limits(self, metric: str) -> tuple[float, float]:
        own = (one.limits for one in self.own_metrics if one.name == metric)
        return next(own, names.limits(metric))

    def placed_strategies(self) -> dict[str, Strategy]:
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
        return name not in names.BY_KIND or kind not in KINDS or kind in self.kinds_of(strategy)

    @property
    def all_metrics(self) -> tuple[str, ...]:
        pools = self.platform.pools or [DIAGNOSIS_POOL]
        return names.metrics_of(self.platform.network.kinds, pools)

    @property
    def wanted_metrics(self) -> tuple[str, ...]:
        listed = super().wanted_metrics if self.metrics else self.all_metrics
        return tuple(dict.fromkeys([*listed, *self.targets]))
