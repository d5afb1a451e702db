"""The keys of a platform scenario."""

import math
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

from cat_sim.config.dotted import with_value
from cat_sim.config.targets import Range, Target, TargetScenario
from cat_sim.config.validation_errors import first_problem
from cat_sim.engine import Strategy
from cat_sim.errors import InputError
from cat_sim.metrics.platform import POOL_METRICS, REQUEST_METRICS, platform_metric_names
from cat_sim.serving.options import DIAGNOSIS_POOL, Platform
from cat_sim.serving.records import KINDS
from cat_sim.serving.units import Duration, Interval, Period
from cat_sim.serving.workload.arrivals import AnyArrivals, end_of_arrivals, is_steady
from cat_sim.serving.workload.think_times import ThinkTime

_MAY_BE_UNCERTAIN = ("arrivals", "think_time", "platform")


class PlatformScenario(TargetScenario):
    """Serve tests to students who arrive over time."""

    METRICS: ClassVar[tuple[str, ...]] = platform_metric_names(KINDS, [DIAGNOSIS_POOL])

    study: Literal["platform"]
    """Which study this is."""
    arrivals: AnyArrivals
    """When students arrive."""
    think_time: ThinkTime | None = None
    """The time on each item. By default fitted to the data's `seconds`, or lognormal(30s, 0.6)."""
    platform: Platform
    """The system that serves them."""
    warm_up: Duration = 0.0
    """In a steady run, request and pool metrics cover only the time from here until the arrivals
    end."""
    until: Period | None = None
    """When the run is cut off. By default it goes on until everyone has left."""
    window: Interval = 60.0
    """The length of the windows in which overload and the `worst_` metrics are judged."""
    uncertain: dict[str, Range] = Field(default_factory=dict)
    """Dotted keys, each with `[low, high]`. Each replication draws its own value, evenly from that
    range."""

    # Uncertain keys address the blocks as the user wrote them, shorthands and all.
    _written: dict[str, Any] = PrivateAttr(default_factory=dict)
    _context: Any = None

    @model_validator(mode="wrap")
    @classmethod
    def _keep_written_blocks(
        cls, values: Any, build: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        scenario = build(values)
        if scenario.uncertain and isinstance(values, Mapping):
            blocks = (block for block in _MAY_BE_UNCERTAIN if values.get(block) is not None)
            scenario._written = {block: values[block] for block in blocks}
            scenario._context = info.context
        return scenario

    @model_validator(mode="after")
    def _check_study(self) -> Self:
        platform, fallback = self.platform, self.platform.fallback
        self.check_tests_end()
        for key, strategy in self.strategies_by_key().items():
            has_own_time = fallback and strategy is fallback.strategy and fallback.first_stage
            for kind in self.kinds_of(strategy):
                if not (platform.gives(kind) or (has_own_time and kind == "first_stage")):
                    raise InputError(
                        f"missing, and {key} makes such requests. Give their service time, such "
                        "as 50ms.",
                        key=f"platform.{platform.routes_key}.{kind}",
                    )
        if fallback and fallback.strategy.model is not None:
            raise InputError(
                "a fallback shares the model of the strategy that it relieves. Remove this key.",
                key="platform.fallback.strategy.model",
            )
        end = min(end_of_arrivals(self.arrivals), self.until or math.inf)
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
        return self

    def with_changes(self, drawn: Mapping[str, float]) -> Self:
        """Return the scenario of one replication, with values for its `uncertain` keys."""
        values = {key: getattr(self, key) for key in self.model_fields_set} | self._written
        for key, value in drawn.items():
            values = with_value(values, key, value)
        try:
            return self.model_validate(values | {"uncertain": {}}, context=self._context)
        except ValidationError as error:
            raise first_problem(error, values) from None

    def has_price(self, pool: str = "") -> bool:
        """Say whether this pool has a price or, without a name, whether any has."""
        pools = self.platform.network.pools
        return any(pools[one].is_priced for one in ([pool] if pool else pools))

    def kinds_of(self, strategy: Strategy) -> list[str]:
        """List the kinds of request that a strategy makes."""
        if strategy.panel is not None:
            return list(KINDS)
        bundled = strategy.first is not None and strategy.bundle != 0
        all_at_once = bundled and (strategy.bundle or 0) >= (strategy.longest or math.inf)
        goes_on = strategy.then is not None and (self.students.returning or not all_at_once)
        return [kind for kind, made in zip(KINDS, (bundled, goes_on, True), strict=True) if made]

    def strategies_by_key(self) -> dict[str, Strategy]:
        fallback = self.platform.fallback
        more = {"platform.fallback.strategy": fallback.strategy} if fallback else {}
        return super().strategies_by_key() | more

    def targets_of(self, name: str) -> dict[str, Target]:
        strategy = self.strategies[name]
        return {key: one for key, one in self.targets.items() if self._gives(strategy, key)}

    @property
    def known_metrics(self) -> list[str]:
        network, own = self.platform.network, (one.name for one in self.own_metrics)
        pools = {*network.pools, *(self.platform.pools or [DIAGNOSIS_POOL])}
        return [*platform_metric_names(network.kinds, pools), *own]

    @property
    def wanted_metrics(self) -> tuple[str, ...]:
        if self.metrics:
            return super().wanted_metrics
        pools = self.platform.pools or [DIAGNOSIS_POOL]
        usual = platform_metric_names(self.platform.network.kinds, pools)
        return tuple(dict.fromkeys([*usual, *self.judged_metrics]))

    def _problem_in_judging(self, metric: str) -> str | None:
        name, _, part = metric.partition(".")
        if part and name in POOL_METRICS and part not in self.platform.network.pools:
            return f"there is no `diagnosis_pool`. Use `{name}`."
        if name == "cost" and not self.has_price(part):
            return "nothing has a cost. Give the pool a `price`."
        if name == "miss_rate":
            return (
                "it counts the misses of the targets. Give each of those a `risk`, as in "
                "{max: 2s, risk: 0.05}."
            )
        if not any(self._gives(strategy, metric) for strategy in self.strategies.values()):
            return "no strategy makes such requests. Remove it."
        if metric.startswith("tracker_") and self.diagnoser is None:
            return "there is no `diagnoser`. Drop the `tracker_`."
        return super()._problem_in_judging(metric)

    def _gives(self, strategy: Strategy, metric: str) -> bool:
        """Return False for a metric of requests that this strategy never makes."""
        name, _, kind = metric.partition(".")
        return name not in REQUEST_METRICS or kind not in KINDS or kind in self.kinds_of(strategy)
