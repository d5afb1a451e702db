"""How near the estimates come to the true abilities."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.metrics.tally import ANY, POSITIVE, SHARE, Z_95, Tally
from cat_sim.protocols import Belief

ABILITY_METRICS = ("rmse", "bias", "coverage", "classification_accuracy", "reliability")

_EDGES = (-2, -1, 0, 1, 2)
BANDS = (
    f"below {_EDGES[0]}",
    *(f"from {low} to {high}" for low, high in pairwise(_EDGES)),
    f"above {_EDGES[-1]}",
)


def ability_tallies(
    students: Ints, belief: Belief, truth: Floats, cut: float, wanted: Collection[str]
) -> dict[str, Tally]:
    """Each wanted metric, pooled over students and concepts."""
    tallies = _errors(students, belief, truth, np.ones(truth.shape, bool), wanted)
    if "classification_accuracy" in wanted:
        agreed = ((belief.mean > cut) == (truth > cut)).mean(axis=1)
        tallies["classification_accuracy"] = Tally.of(students, agreed, limits=SHARE)
    if "reliability" in wanted:
        tallies["reliability"] = _squared_correlation(students, belief.mean, truth)
    return tallies


def tallies_by_band(
    students: Ints, belief: Belief, truth: Floats, wanted: Collection[str]
) -> dict[str, dict[str, Tally]]:
    """Band of true ability -> RMSE, bias and coverage. Each concept of a student has its band."""
    band = np.digitize(truth, _EDGES)
    return {
        name: _errors(students, belief, truth, band == number, wanted)
        for number, name in enumerate(BANDS)
    }


def _errors(
    students: Ints, belief: Belief, truth: Floats, counted: Mask, wanted: Collection[str]
) -> dict[str, Tally]:
    errors, counts = belief.mean - truth, counted.sum(axis=1)

    def tally(values: Floats | Mask, limits: tuple[float, float], root: bool = False) -> Tally:
        return Tally.of(students, (values * counted).sum(axis=1), counts, limits, root)

    makers = {
        "rmse": lambda: tally(errors**2, POSITIVE, root=True),
        "bias": lambda: tally(errors, ANY),
        "coverage": lambda: tally(np.abs(errors) <= Z_95 * belief.error, SHARE),
    }
    return {name: make() for name, make in makers.items() if name in wanted}


@dataclass(frozen=True, eq=False)
class _Moments:
    sums: Floats
    """(concepts, 3, 3): the summed products of 1, the estimate and the truth."""

    def __add__(self, other: "_Moments") -> "_Moments":
        return _Moments(self.sums + other.sums)

    @property
    def value(self) -> float:
        moments = self.sums / self.sums[:, :1, :1]
        covariance = moments[:, 1:, 1:] - moments[:, 1:, :1] * moments[:, :1, 1:]
        spreads = covariance[:, 0, 0] * covariance[:, 1, 1]
        return float((covariance[:, 0, 1] ** 2 / np.where(spreads > 1e-12, spreads, np.inf)).mean())


def _squared_correlation(students: Ints, estimates: Floats, truth: Floats) -> Tally:
    """Averaged over concepts, and shared out among students by its influence function."""
    x, y = _standardised(estimates), _standardised(truth)
    r = (x * y).mean(axis=0)
    influence = 2 * r * (x * y - r * (x**2 + y**2) / 2)
    terms = np.stack([np.ones_like(truth), estimates, truth])
    moments = _Moments(np.einsum("ibd,jbd->dij", terms, terms))
    return Tally.of(students, (r**2 + influence).mean(axis=1), limits=SHARE, pooled=moments)


def _standardised(values: Floats) -> Floats:
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 1e-12, spread, np.inf)
