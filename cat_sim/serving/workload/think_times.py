"""How long students think about each item."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from scipy.special import ndtri

from cat_sim.arrays import Floats, Ints
from cat_sim.data.dataset import Dataset
from cat_sim.data.options import Options
from cat_sim.draws import Draws
from cat_sim.errors import InputError
from cat_sim.plugins import component, register
from cat_sim.serving.workload.distributions import (
    Constant,
    Distribution,
    Exponential,
    Lognormal,
    Sigma,
    bare_duration,
    sample,
)

_MIN_TIMES = 20
_ITERATIONS = 60

register("think_time", "constant")(Constant)
register("think_time", "exponential")(Exponential)


@dataclass(frozen=True, eq=False)
class ThinkTimeModel:
    """A think time is a draw from `base`, times a factor for the item and one for the student."""

    base: Distribution
    item_effects: Floats
    """The logarithm of each item's factor."""
    student_sigma: float = 0.0
    """The standard deviation of the logarithm of the students' factors."""

    @classmethod
    def of(cls, given: Any, items: int, logged: Dataset | None, draws: Draws) -> "ThinkTimeModel":
        """Build the model from a scenario's `think_time`, or the default one if that is None."""
        if given is None:
            given = FittedThinking() if _has_times(logged) else Lognormal(median=30, sigma=0.6)
        if hasattr(given, "thinking"):
            return given.thinking(items, logged, draws)
        return cls(given, np.zeros(items))

    def seconds(self, arrivals: Ints, items: Ints, draws: Draws, repeat: int = 0) -> Floats:
        """Draw the think time of each arrival on each item in its row of `items`.

        A student keeps their factor when they `repeat` the test. A pretest item, which is numbered
        after the bank's last, has a factor of 1.
        """
        logarithm = np.append(self.item_effects, 0.0).take(items, mode="clip")
        if self.student_sigma:
            logarithm += self.student_sigma * draws.of("student pace", arrivals).normal(1)
        theirs = draws.of(f"think {repeat}" if repeat else "think", arrivals)
        return sample(self.base, theirs.at(items)) * np.exp(logarithm)


@register("think_time", "lognormal")
class LognormalThinking(Lognormal):
    """Lognormal think times, in which some items, and some students, are slower throughout."""

    item_sigma: Sigma = 0.0
    """The standard deviation of the items' effects on the logarithm."""
    student_sigma: Sigma = 0.0
    """The standard deviation of the students' effects on the logarithm."""

    def thinking(self, items: int, logged: Dataset | None, draws: Draws) -> ThinkTimeModel:
        effects = ndtri(draws.of("item pace", np.arange(items)).uniform(1)[:, 0])
        return ThinkTimeModel(self, self.item_sigma * effects, self.student_sigma)


@register("think_time", "fitted")
class FittedThinking(Options):
    """Lognormal think times with item and student effects, fitted to the data's `seconds`."""

    def thinking(self, items: int, logged: Dataset | None, draws: Draws) -> ThinkTimeModel:
        if logged is None or logged.seconds is None or not _has_times(logged):
            raise InputError(
                f"the data has no `seconds` column with {_MIN_TIMES} times or more "
                "to fit. Give a distribution, such as {use: lognormal, median: 30s, sigma: 0.6}.",
                key="think_time",
            )
        timed = logged.seconds > 0
        groups = logged.answers.item[timed], logged.answers.student[timed]
        sizes = items, len(logged.answers)
        return _fit_crossed_effects(np.log(logged.seconds[timed]), groups, sizes)


def _has_times(logged: Dataset | None) -> bool:
    seconds = None if logged is None else logged.seconds
    return seconds is not None and bool((seconds > 0).sum() >= _MIN_TIMES)


def _fit_crossed_effects(
    logs: Floats, groups: tuple[Ints, Ints], sizes: tuple[int, int]
) -> ThinkTimeModel:
    """Fit log time = mean + item effect + student effect + noise, all normal, by mean-field EM."""
    counts = [np.bincount(group, minlength=size) for group, size in zip(groups, sizes, strict=True)]
    effects = [np.zeros(size) for size in sizes]
    mean = logs.mean()
    residuals = logs - mean
    noise = max(residuals.var(), 1e-12) / 3
    prior_variances = [noise, noise]
    for _ in range(_ITERATIONS):
        effect_variance = 0.0
        for side, (group, count) in enumerate(zip(groups, counts, strict=True)):
            residuals += effects[side][group]
            variance = 1 / (count / noise + 1 / prior_variances[side])
            effects[side] = variance * np.bincount(group, residuals, len(count)) / noise
            residuals -= effects[side][group]
            # The effects' own mean belongs to the overall one.
            shift = effects[side][count > 0].mean()
            effects[side][count > 0] -= shift
            mean += shift
            prior_variances[side] = (effects[side] ** 2 + variance)[count > 0].mean()
            effect_variance += float(count @ variance)
        mean += residuals.mean()
        residuals -= residuals.mean()
        noise = (residuals @ residuals + effect_variance) / len(logs)
    base = Lognormal.model_construct(median=np.exp(mean), sigma=np.sqrt(noise))
    return ThinkTimeModel(base, effects[0], float(np.sqrt(prior_variances[1])))


ThinkTime = Annotated[Any, component("think_time", "quantile", "thinking", shorthand=bare_duration)]
