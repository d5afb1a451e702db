"""Whether a result meets a target, and whether a measurement agrees with its prediction."""

import math
from bisect import bisect_left
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtrit

Verdict = Literal["met", "missed", "undecided"]

TOLERANCE, COUNT_TOLERANCE = 0.15, 0.05
"""A measurement outside the predicted range still agrees if it is this close, relatively."""
SHARE_TOLERANCE, WIDEST_SHARE_GAP = 0.01, 0.15
"""Two shares always agree within the first of these gaps, and never beyond the second."""

_CONFIDENCE = 0.95
_MAX_NEEDED = 10**8
_LOG_RESOLUTION_SECONDS = 0.001
# A time is a difference of two clock readings, so a constant 30 ms comes out a hair above 30 ms.
_ROUNDING = 1e-9


class TargetResult(NamedTuple):
    """One bound on a metric, and what was found. The fields are columns of targets.csv."""

    bound: str
    """`min` or `max`."""
    limit: float
    mean: float
    low: float = math.nan
    high: float = math.nan
    n: int = 0
    """How many replications the interval is over, or else how many students."""
    missed: float = math.nan
    """How many of a platform's replications miss the target."""
    risk: float = math.nan
    """The share of the replications that may miss it."""

    @property
    def verdict(self) -> Verdict:
        if self.risk > 0:
            missed = int(self.missed)
            if risk_upper_bound(missed, self.n) <= self.risk:
                return "met"
            lower_bound = 1 - risk_upper_bound(self.n - missed, self.n)
            return "missed" if lower_bound >= self.risk - _ROUNDING else "undecided"
        ends = np.fmin(self.mean, self.low), np.fmax(self.mean, self.high)
        within = [is_within(end, self.bound, self.limit) for end in ends]
        if all(within):
            return "met"
        return "undecided" if any(within) and self.missed != self.n else "missed"

    @property
    def needed(self) -> int | None:
        """About what `n` would decide an undecided target, if further results are like these."""
        if self.verdict != "undecided" or not self.n:
            return None
        counts = range(self.n + 1, _MAX_NEEDED)
        at = bisect_left(counts, True, key=lambda n: self._scaled_to(n).verdict != "undecided")
        return counts[at] if at < len(counts) else None

    @property
    def shortfall(self) -> float:
        """How far the interval goes past the limit, as a share of it. Below 0 there is room."""
        if self.bound == "max":
            past = np.fmax(self.mean, self.high) - self.limit
        else:
            past = self.limit - np.fmin(self.mean, self.low)
        return math.inf if math.isnan(past) else float(past / (abs(self.limit) or 1))

    def _scaled_to(self, n: int) -> "TargetResult":
        """Return what a sample of `n` would give, with the same mean, spread and rate of misses."""
        factor = math.sqrt(self.n / n) * stdtrit(n - 1, 0.975) / stdtrit(self.n - 1, 0.975)
        low, high = (self.mean + factor * (end - self.mean) for end in (self.low, self.high))
        return self._replace(low=low, high=high, n=n, missed=np.round(self.missed * n / self.n))


def is_within(value: float, bound: str, limit: float) -> bool:
    """Say whether a value keeps a `min` or a `max`. NaN keeps neither."""
    return bool(value >= limit - _ROUNDING if bound == "min" else value <= limit + _ROUNDING)


def risk_upper_bound(missed: int, replications: int, confidence: float = _CONFIDENCE) -> float:
    """Return Clopper and Pearson's one-sided bound on the share of replications that miss."""
    if missed == replications:
        return 1.0
    return float(betaincinv(missed + 1, replications - missed, confidence))


def replications_needed(risk: float) -> int:
    """Return the fewest replications that rule out a risk, if none of them misses."""
    return math.ceil(math.log(1 - _CONFIDENCE) / math.log(1 - risk))


def misses_allowed(risk: float, replications: int) -> int:
    """Return the most replications that may miss while a risk is still ruled out."""
    counts = range(1, replications + 1)
    return bisect_left(counts, True, key=lambda n: risk_upper_bound(n, replications) > risk)


def agrees(metric: str, measured: float, predicted: float, low: float, high: float) -> bool:
    """Say whether a real system's measurement agrees with the simulation.

    `low` and `high` are the range in which 95% of single runs are expected to fall. A share is
    judged by those who fail. A collapse can end almost anywhere, so two collapses agree only if
    about as many students get through, however wide that range is.
    """
    name, gap = metric.partition(".")[0], abs(predicted - measured)
    if name.endswith("_rate"):
        if gap > WIDEST_SHARE_GAP:
            return False
        failed = 1 - measured if name == "completion_rate" else measured
        margin = max(SHARE_TOLERANCE, TOLERANCE * failed)
    elif name in ("arrivals", "requests"):
        margin = COUNT_TOLERANCE * measured
    else:
        margin = max(TOLERANCE * measured, _LOG_RESOLUTION_SECONDS / 2)
    return bool(gap <= margin or low <= measured <= high)
