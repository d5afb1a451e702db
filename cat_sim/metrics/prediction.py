"""How well predicted probabilities fit a student's answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logit

from cat_sim.arrays import Floats, Ints
from cat_sim.jit import kernel
from cat_sim.metrics.metric import BUILT_IN, Metric
from cat_sim.metrics.model_output import Forecast
from cat_sim.metrics.tally import POSITIVE, SHARE, Terms
from cat_sim.metrics.tested import Tested

_BINS = 1 << 16
_BINS_OF_AN_EXPECTATION = 1 << 10


def log_loss(forecast: Forecast) -> Terms:
    return Terms(forecast.sums[0], forecast.scored.counts)


def accuracy(forecast: Forecast) -> Terms:
    return Terms(forecast.sums[1], forecast.scored.counts)


def squared_error(forecast: Forecast) -> Terms:
    return Terms(forecast.sums[2], forecast.scored.counts)


def area_under_curve(forecast: Forecast) -> Terms:
    """Measure the area under the ROC curve. Its interval comes from DeLong's placement values."""
    scored, right, bins = forecast.scored, forecast.truth[:, 1].copy(), _bin_predictions(forecast)
    answers, rights = np.bincount(bins), np.bincount(bins, right)
    filled = np.flatnonzero(answers).astype(np.int32)
    wrongs, rights = (answers - rights)[filled], rights[filled]
    histogram = _Histogram(filled, np.stack([wrongs, rights]))
    if not (wrongs.any() and rights.any()):
        return Terms(np.zeros(len(scored)), 0.0, histogram)
    area, share_right = histogram.value, rights.sum() / len(right)
    if_wrong, gain_if_right = np.zeros((2, len(answers)))
    if_wrong[filled] = (1 - _share_below(rights) - area) / (1 - share_right)
    gain_if_right[filled] = (_share_below(wrongs) - area) / share_right - if_wrong[filled]
    influence = _sum_influence(scored.starts, bins, right, if_wrong, gain_if_right)
    return Terms(influence + area * scored.counts, scored.counts, histogram)


@dataclass(frozen=True, eq=False)
class _Histogram:
    """Counts of answers by predicted probability, which add up over batches and give the AUC."""

    bins: Ints
    """The bins that are not empty, in order."""
    counts: Floats
    """(2, bins): the wrong answers and the right ones."""

    def __add__(self, other: "_Histogram") -> "_Histogram":
        bins = np.union1d(self.bins, other.bins)
        counts = np.zeros((2, len(bins)))
        for one in (self, other):
            counts[:, np.searchsorted(bins, one.bins)] += one.counts
        return _Histogram(bins, counts)

    @property
    def value(self) -> float:
        wrongs, rights = self.counts
        return float(rights @ _share_below(wrongs) / (rights.sum() or np.nan))


def _bin_predictions(forecast: Forecast) -> Ints:
    """Number the predictions in order. Those whose logits agree to three digits tie."""
    predicted = forecast.predicted[:, 1]
    if forecast.expected:  # The curve is smooth, so an even grid follows it.
        return (predicted * _BINS_OF_AN_EXPECTATION).astype(np.intp)
    logits = logit(predicted)
    size = np.abs(logits).astype(np.float16).view(np.uint16).astype(np.intp)
    return _BINS // 2 + np.where(logits < 0, -size, size)


def _share_below(counts: Ints) -> Floats:
    return (np.cumsum(counts) - counts / 2) / (counts.sum() or np.nan)


@kernel
def _sum_influence(
    starts: Ints, bins: Ints, right: Floats, if_wrong: Floats, gain_if_right: Floats
) -> Floats:
    sums = np.empty(len(starts) - 1)
    for student in range(len(sums)):
        total = 0.0
        for at in range(np.uint64(starts[student]), np.uint64(starts[student + 1])):
            total += if_wrong[bins[at]] + right[at] * gain_if_right[bins[at]]
        sums[student] = total
    return sums


def _measure(score: Callable[[Forecast], Terms], of_tracker: bool, tested: Tested) -> Terms:
    return score(tested.tracker_forecast if of_tracker else tested.forecast)


_SCORES = {
    log_loss: Metric("log_loss", "log-loss", "nats", "lower", POSITIVE),
    accuracy: Metric("accuracy", "accuracy", "%", "higher", SHARE),
    area_under_curve: Metric("auc", "AUC", "", "higher", SHARE, ("right_or_wrong",)),
    squared_error: Metric("prediction_rmse", "RMSE of predictions", "", "lower", SHARE, root=True),
}
# Each metric scores the diagnoser where there is one. A `tracker_` twin then scores the tracker.
for _score, _metric in _SCORES.items():
    BUILT_IN[_metric.name] = replace(
        _metric, needs=("predictions", *_metric.needs), measure=partial(_measure, _score, False)
    )
for _score, _metric in _SCORES.items():
    BUILT_IN[f"tracker_{_metric.name}"] = replace(
        _metric,
        name=f"tracker_{_metric.name}",
        label=f"tracker's {_metric.label}",
        needs=("test", "diagnoser", "predictions", *_metric.needs),
        measure=partial(_measure, _score, True),
    )
