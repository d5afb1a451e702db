"""Distributions of time. Each turns keyed uniforms into seconds, a whole array at once."""

from collections.abc import Mapping
from typing import Annotated, Any, Protocol, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import ndtri

from cat_sim.arrays import Floats
from cat_sim.data.options import Options
from cat_sim.errors import InputError
from cat_sim.plugins import component, register
from cat_sim.serving.units import Duration, Period

_MIDPOINTS = (np.arange(100_000) + 0.5) / 100_000
_MAX_SIGMA = 3
Sigma = Annotated[float, Field(ge=0, le=_MAX_SIGMA)]


class Distribution(Protocol):
    """A distribution of time of your own: a service time, a think time or a patience.

    A scenario names it as `module:Class`, or as `{use: "module:Class", OPTION: VALUE}`.

    Example:
        >>> class CacheOrDisk:
        ...     def quantile(self, uniforms):
        ...         return np.where(uniforms < 0.9, 0.002, 0.05)
        >>> CacheOrDisk().quantile(np.array([0.5, 0.95])).tolist()
        [0.002, 0.05]
    """

    def quantile(self, uniforms: Floats) -> Floats:
        """Return the time that each share of the draws falls below.

        It may be tabulated before a run, so it should depend on nothing but its argument.

        Args:
            uniforms: Shares strictly between 0 and 1, in an array of any shape.

        Returns:
            Finite seconds of 0 or more, in the same shape.
        """


@register("distribution", "constant")
class Constant(Options):
    """Always the same time. A bare duration means this."""

    value: Duration
    """The time."""

    def quantile(self, uniforms: Floats) -> Floats:
        return np.full(uniforms.shape, self.value)


@register("distribution", "exponential")
class Exponential(Options):
    """Memoryless times, as in the Erlang formulas."""

    mean: Period
    """The mean time."""

    def quantile(self, uniforms: Floats) -> Floats:
        return -self.mean * np.log1p(-uniforms)


@register("distribution", "lognormal")
class Lognormal(Options):
    """Times whose logarithm is normal: most are near the median, and a few are far longer."""

    median: Period
    """The median time."""
    sigma: Sigma | None = None
    """The standard deviation of the logarithm."""
    p95: Period | None = None
    """In place of `sigma`: the time that 95% of draws stay below."""

    @model_validator(mode="after")
    def _one_spread(self) -> Self:
        if (self.sigma is None) == (self.p95 is None):
            raise ValueError("give either `sigma` or `p95`, to say how widely the times spread.")
        if not 0 <= self.log_sd <= _MAX_SIGMA:
            most = int(np.exp(_MAX_SIGMA * ndtri(0.95)))
            raise ValueError(f"`p95` must be from 1 to {most} times `median`. Check their units.")
        return self

    def quantile(self, uniforms: Floats) -> Floats:
        return self.median * np.exp(self.log_sd * ndtri(uniforms))

    @property
    def log_sd(self) -> float:
        """The standard deviation of the logarithm, from `sigma` or from `p95`."""
        if self.p95 is None:
            return self.sigma or 0.0
        return float(np.log(self.p95 / self.median) / ndtri(0.95))


def sample(distribution: Distribution, uniforms: Floats) -> Floats:
    """Turn uniforms into times, and check them, since the distribution may be a user's own."""
    times = np.asarray(distribution.quantile(uniforms), float)
    if times.shape != uniforms.shape or not (np.isfinite(times) & (times >= 0)).all():
        raise InputError(
            f"{type(distribution).__name__}.quantile must return a finite time of 0 or more for "
            "each uniform, in an array of the same shape."
        )
    return times


def mean_time(times: Distribution) -> float:
    return float(sample(times, _MIDPOINTS).mean())


def bare_duration(value: Any) -> Any:
    """Spell out `30ms` as a constant distribution. A name starts with a letter."""
    named = isinstance(value, str) and (value[:1].isalpha() or value.startswith("_"))
    if named or isinstance(value, Mapping) or not isinstance(value, str | int | float):
        return value
    return {"use": "constant", "value": value}


Times = Annotated[Distribution, component("distribution", "quantile", shorthand=bare_duration)]
