"""How well predicted probabilities fit a student's answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logit

from cat_sim.arrays import Floats, Ints
from cat_sim.jit import kernel
from cat_sim.metrics.forecast import Forecast
from cat_sim.metrics.metric import BUILT_IN, Metric
from cat_sim.metrics.tally import POSITIVE, SHARE, Terms
from cat_sim.metrics.tested import Tested

_LEVELS = 1 << 16
_LEVELS_OF_AN_EXPECTATION = 1 << 10


@dataclass(frozen=True, eq=False)
class _Counts:
    levels: Ints
    """The levels of predicted probability that occur, in order."""
    counts: Floats
    """A row of wrong answers and a row of right ones, at those levels."""

    def __add__(self, other: "_Counts") -> "_Counts":
        levels = np.union1d(self.levels, other.levels)
        counts = np.zeros((2, len(levels)))
        for one in (self, other):
            counts[:, np.searchsorted(levels, one.levels)] += one.counts
        return _Counts(levels, counts)

    @property
    def value(self) -> float:
        wrongs, rights = self.counts
        return float(rights @ _share_below(wrongs) / (rights.sum() or np.nan))


def area_under_curve(forecast: Forecast) -> Terms:
    """Shared out among students by DeLong's placements."""
    scored, right, level = forecast.scored, forecast.truth[:, 1].copy(), _levels(forecast)
    answers, rights = np.bincount(level), np.bincount(level, right)
    occurring = np.flatnonzero(answers).astype(np.int32)
    wrongs, rights = (answers - rights)[occurring], rights[occurring]
    counts = _Counts(occurring, np.stack([wrongs, rights]))
    if not (wrongs.any() and rights.any()):
        return Terms(np.zeros(len(scored)), 0.0, counts)
    area, share_right = counts.value, rights.sum() / len(right)
    if_wrong, gain_if_right = np.zeros((2, len(answers)))
    if_wrong[occurring] = (1 - _share_below(rights) - area) / (1 - share_right)
    gain_if_right[occurring] = (_share_below(wrongs) - area) / share_right - if_wrong[occurring]
    influence = _by_student(scored.starts, level, right, if_wrong, gain_if_right)
    return Terms(influence + area * scored.counts, scored.counts, counts)


def _levels(forecast: Forecast) -> Ints:
    """Predictions numbered in order. Those that agree to three digits tie."""
    predicted = forecast.predicted[:, 1]
    if forecast.expected:  # The curve is smooth, so an even grid follows it.
        return (predicted * _LEVELS_OF_AN_EXPECTATION).astype(np.intp)
    logits = logit(predicted)
    size = np.abs(logits).astype(np.float16).view(np.uint16).astype(np.intp)
    return _LEVELS // 2 + np.where(logits < 0, -size, size)


@kernel
def _by_student(
    starts: Ints, levels: Ints, right: Floats, if_wrong: Floats, gain_if_right: Floats
) -> Floats:
    sums = np.empty(len(starts) - 1)
    for student in range(len(sums)):
        total = 0.0
        for at in range(np.uint64(starts[student]), np.uint64(starts[student + 1])):
            total += if_wrong[levels[at]] + right[at] * gain_if_right[levels[at]]
        sums[student] = total
    return sums


def _share_below(counts: Ints) -> Floats:
    return (np.cumsum(counts) - counts / 2) / (counts.sum() or np.nan)


def log_loss(forecast: Forecast) -> Terms:
    return Terms(forecast.sums[0], forecast.scored.counts)


def accuracy(forecast: Forecast) -> Terms:
    return Terms(forecast.sums[1], forecast.scored.counts)


def squared_error(forecast: Forecast) -> Terms:
    return Terms(forecast.sums[2], forecast.scored.counts)


def _measured(score: Callable[[Forecast], Terms], by_tracker: bool, tested: Tested) -> Terms:
    return score(tested.trackers_forecast if by_tracker else tested.forecast)


def _register(scores: dict[Metric, Callable[[Forecast], Terms]]) -> None:
    """Each scores the diagnoser where there is one, and then has a twin for the tracker."""
    for one, score in scores.items():
        needs = ("predictions", *one.needs)
        BUILT_IN[one.name] = replace(one, needs=needs, measure=partial(_measured, score, False))
    for one, score in scores.items():
        BUILT_IN[f"tracker_{one.name}"] = replace(
            one,
            name=f"tracker_{one.name}",
            label=f"tracker's {one.label}",
            needs=("test", "diagnoser", "predictions", *one.needs),
            measure=partial(_measured, score, True),
        )


_register(
    {
        Metric("log_loss", "log-loss", "nats", "lower", POSITIVE): log_loss,
        Metric("accuracy", "accuracy", "%", "higher", SHARE): accuracy,
        Metric("auc", "AUC", "", "higher", SHARE, ("right_or_wrong",)): area_under_curve,
        Metric(
            "prediction_rmse", "RMSE of predictions", "", "lower", SHARE, root=True
        ): squared_error,
    }
)
