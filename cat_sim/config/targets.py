"""The keys that say what a study must achieve, and what a plan may change to get there."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cat_sim.config.scenario import MAX_REPLICATIONS, StrategyScenario, check_metric_name
from cat_sim.data.options import Options
from cat_sim.errors import InputError
from cat_sim.metrics import BUILT_IN, Metric
from cat_sim.metrics.platform import platform_metric
from cat_sim.metrics.tally import ANY
from cat_sim.serving.units import per_second, seconds


def _parse_number(value: Any) -> Any:
    return per_second(value) if isinstance(value, str) and "/" in value else seconds(value)


def _check_ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("give two different values, the smaller first.")
    return ends


Number = Annotated[float, BeforeValidator(_parse_number)]
"""A plain number, a duration or a rate."""
Range = Annotated[tuple[Number, Number], AfterValidator(_check_ascending)]


class Target(Options):
    """Bounds on a metric. Its whole 95% interval must keep them, unless there is a `risk`."""

    min: Number | None = None
    """The lowest acceptable value."""
    max: Number | None = None
    """The highest acceptable value."""
    risk: Annotated[float, Field(ge=0.001, lt=1)] | None = None
    """The greatest share of a platform's replications that may miss the bounds, shown with 95%
    confidence."""

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give `max`, `min` or both.")
        if self.min is not None and self.max is not None and self.max < self.min:
            raise ValueError("`max` is below `min`. Swap them.")
        return self

    @property
    def bounds(self) -> list[tuple[str, float]]:
        given = (("min", self.min), ("max", self.max))
        return [(bound, limit) for bound, limit in given if limit is not None]


class Search(Options):
    """What `cat-sim plan` searches."""

    parameter: str
    """The dotted key of a number, such as `platform.workers` or `strategies.*.stop.length`."""
    between: Range
    """The least and the greatest value to consider."""
    find: Literal["least", "most"] | None = None
    """Which value that meets the targets is wanted: by default the least, or the most of a load."""
    tolerance: float = Field(0.01, ge=0.001, le=0.5)
    """How close, relatively, the answer must be where the parameter is not a whole number."""
    replications: Annotated[int, Field(ge=1, le=MAX_REPLICATIONS)] | None = None
    """How many fresh replications confirm the answer. By default a platform has 60, or fewer if
    it is large, and a cold start has its own `replications`."""
    choices: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    """Other dotted keys, each with its values. The parameter is searched for every combination."""
    minimize: str | None = None
    """The metric that decides among choices, and among a cold start's strategies. By default it
    is `cost` where there are prices, and else the parameter itself."""


class TargetScenario(StrategyScenario):
    """The keys of a study whose results can be held to targets."""

    targets: dict[str, Target] = Field(default_factory=dict)
    """Metrics, each with `{max: X}` or `{min: X}`. On a platform every strategy must meet them
    all. In a cold start the strategies are alternatives, and one that meets them all is enough."""
    plan: Search | None = None
    """The search that `cat-sim plan` makes."""

    @model_validator(mode="after")
    def _check_targets(self) -> Self:
        if self.plan and not self.targets:
            raise InputError("there is nothing to meet. Add `targets`.", key="plan")
        for metric, key in self.judged_metrics.items():
            check_metric_name(metric, self.known_metrics, key)
            if problem := self._problem_in_judging(metric):
                raise InputError(problem, key=key)
        minimized = self._metric(self.plan.minimize or "") if self.plan else None
        if minimized and minimized.better == "higher":
            problem = "more of this metric is better. Give it a `min` under `targets` instead."
            raise InputError(problem, key="plan.minimize")
        return self

    @property
    def judged_metrics(self) -> dict[str, str]:
        plan, keys = self.plan, {metric: f"targets.{metric}" for metric in self.targets}
        if plan and plan.minimize not in (None, plan.parameter):
            keys.setdefault(str(plan.minimize), "plan.minimize")
        return keys

    @property
    def wanted_metrics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*super().wanted_metrics, *self.judged_metrics]))

    def targets_of(self, name: str) -> dict[str, Target]:
        """Return the targets that apply to a strategy."""
        return self.targets

    def limits(self, metric: str) -> tuple[float, float]:
        """Return the least and the greatest value that a metric can take."""
        return known.limits if (known := self._metric(metric)) else ANY

    def _problem_in_judging(self, metric: str) -> str | None:
        least, most = self.limits(metric)
        bounds = self.targets[metric].bounds if metric in self.targets else []
        if any(limit and not least <= limit <= most for _, limit in bounds):
            within = "a share, from 0 to 1" if most == 1 else "0 or more"
            return f"this metric is {within}. Give such a bound."
        return None

    def _metric(self, name: str) -> Metric | None:
        own = (one for one in self.own_metrics if one.name == name)
        return next(own, BUILT_IN.get(name) or platform_metric(name))
