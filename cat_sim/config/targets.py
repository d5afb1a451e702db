"""The keys that say what a study must achieve, and what a plan may change to get there."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cat_sim.config.scenario import Testing
from cat_sim.data.options import Options
from cat_sim.metrics import BUILT_IN
from cat_sim.serving.units import per_second, seconds


def _number(value: Any) -> Any:
    return per_second(value) if isinstance(value, str) and "/" in value else seconds(value)


Number = Annotated[float, BeforeValidator(_number)]
"""A plain number, a duration or a rate."""


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("give two different values, the smaller first.")
    return ends


Range = Annotated[tuple[Number, Number], AfterValidator(_ascending)]


class Target(Options):
    """Bounds on a metric. Its whole 95% interval must keep them, unless there is a `risk`."""

    min: Number | None = None
    """The least that will do."""
    max: Number | None = None
    """The most that will do."""
    risk: Annotated[float, Field(ge=0.001, lt=1)] | None = None
    """The greatest share of replications that may miss the bounds, shown with 95% confidence."""

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give `max`, `min` or both.")
        if self.min is not None and self.max is not None and self.max < self.min:
            raise ValueError("`max` is below `min`. Swap them.")
        return self


class Search(Options):
    """What `cat-sim plan` searches."""

    parameter: str
    """The dotted key of a number, such as `platform.workers` or `arrivals.rate`."""
    between: Range
    """The least and the greatest value to consider."""
    find: Literal["least", "most"] | None = None
    """Which value that meets the targets is wanted: by default least capacity, or most load."""
    tolerance: float = Field(0.01, ge=0.001, le=0.5)
    """How close, relatively, the answer must be where the parameter is not a whole number."""
    replications: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """How many fresh replications confirm the answer: 60, or fewer for a large scenario."""
    choices: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    """Dotted key -> its values. The parameter is searched for each combination of them."""
    minimize: str | None = None
    """The metric that decides among choices, and among a cold start's strategies. By default it
    is `cost` where there are prices, and else the parameter itself."""


class Targeted(Testing):
    """The keys of a study whose results can be held to targets."""

    targets: dict[str, Target] = Field(default_factory=dict)
    """Metric -> `{max: X}` or `{min: X}`. On a platform every strategy must meet them all. In a
    cold start the strategies are alternatives, and one that meets them all is enough."""
    plan: Search | None = None
    """The search that `cat-sim plan` makes."""

    def check_targets(self) -> None:
        if self.plan and not self.targets:
            raise ValueError("plan: there is nothing to meet. Add `targets`.")
        for metric, target in self.targets.items():
            self._check_target(metric, target)

    def _check_target(self, metric: str, target: Target) -> None:
        least, most = self.limits(metric)
        if any(not least <= bound <= most for bound in (target.min, target.max) if bound):
            within = "a share, from 0 to 1" if most == 1 else "0 or more"
            raise ValueError(f"targets.{metric}: this metric is {within}. Give such a bound.")

    def limits(self, metric: str) -> tuple[float, float]:
        """The values that a metric can take."""
        known = BUILT_IN | {one.name: one for one in self.own_metrics}
        return known[metric].limits
