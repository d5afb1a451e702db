"""How near the estimates come to the true abilities, and how often a decision is right."""

from dataclasses import dataclass

import numpy as np

from cat_sim.arrays import Floats, Mask
from cat_sim.metrics.metric import ABILITY_SDS, metric
from cat_sim.metrics.tally import ANY, POSITIVE, SHARE, Z_95, Terms
from cat_sim.metrics.tested import Tested

_ESTIMATES = ("test", "scale")
_ERRORS = (*_ESTIMATES, "ability")
_DECISIONS = (*_ERRORS, "cut")
_PROFILES = ("test", "profiles", "ability")
# Student's interval has no width in a sample without a wrong decision, so decisions use Wilson's.
_WITH_A_CUT = {"default_when": "decisions", "interval": "wilson"}


@metric(
    "distance to the final estimate",
    ABILITY_SDS,
    "lower",
    POSITIVE,
    (*_ESTIMATES, "all_answers"),
    default_when="few_answers",
)
def distance(tested: Tested) -> Floats:
    return np.linalg.norm(tested.estimate - tested.scorer.final_estimate, axis=1)


@metric("RMSE", ABILITY_SDS, "lower", POSITIVE, _ERRORS, root=True)
def rmse(tested: Tested) -> Floats:
    return (tested.estimate - tested.ability) ** 2


@metric("bias", ABILITY_SDS, None, ANY, _ERRORS)
def bias(tested: Tested) -> Floats:
    return tested.estimate - tested.ability


@metric("interval coverage", "%", None, SHARE, _ERRORS)
def coverage(tested: Tested) -> Mask:
    return np.abs(tested.estimate - tested.ability) <= Z_95 * tested.standard_error


@metric("classification accuracy", "%", "higher", SHARE, _DECISIONS)
def classification_accuracy(tested: Tested) -> Mask:
    return tested.passed == (tested.ability >= tested.cut)


@metric("reliability", "", "higher", SHARE, _ERRORS)
def reliability(tested: Tested) -> Terms:
    """Measure the squared correlation of estimate and truth, averaged over the concepts.

    Its interval comes from the correlation's influence function.
    """
    estimate, truth = tested.estimate.T.copy(), tested.ability.T.copy()
    x, y = _standardize(estimate), _standardize(truth)
    r = (x * y).mean(axis=1, keepdims=True)
    influence = 2 * r * (x * y - r * (x**2 + y**2) / 2)
    terms = np.stack([np.ones_like(truth), estimate, truth], axis=1)
    return Terms((r**2 + influence).mean(axis=0), pooled=_Moments(terms @ terms.mT))


@metric("marginal reliability", "", "higher", ANY, _ESTIMATES)
def marginal_reliability(tested: Tested) -> Floats:
    return 1 - (tested.standard_error / tested.tracker.bank.sd) ** 2


@metric("standard error", ABILITY_SDS, "lower", POSITIVE, _ESTIMATES, default_when="breakdown")
def standard_error(tested: Tested) -> Floats:
    return tested.standard_error


@metric(
    "share of precise enough tests",
    "%",
    "higher",
    SHARE,
    ("test", "precision"),
    interval="wilson",
    default_when="precision",
)
def precision_reached(tested: Tested) -> Mask:
    concepts = tested.pool.concepts
    watched = np.isin(concepts, getattr(tested.stop, "concepts", None) or concepts)
    return np.asarray((tested.standard_error[:, watched] <= tested.stop.error).all(axis=1))


@metric("shift caused by the prior", ABILITY_SDS, None, ANY, _ESTIMATES, default_when="breakdown")
def prior_shift(tested: Tested) -> Floats:
    """Subtract the estimate of a student with the same answers and no covariates."""
    if not tested.scorer.uses_covariates:
        return np.zeros(tested.estimate.shape)
    return tested.estimate - tested.scorer.estimate(tested.answers, None)


@metric("pass rate", "%", None, SHARE, (*_ESTIMATES, "cut"), **_WITH_A_CUT)
def pass_rate(tested: Tested) -> Mask:
    return tested.passed


@metric("false passes", "%", "lower", SHARE, _DECISIONS, **_WITH_A_CUT)
def false_pass(tested: Tested) -> Mask:
    return tested.passed & (tested.ability < tested.cut)


@metric("false fails", "%", "lower", SHARE, _DECISIONS, **_WITH_A_CUT)
def false_fail(tested: Tested) -> Mask:
    return ~tested.passed & (tested.ability >= tested.cut)


@metric("decision consistency", "%", "higher", SHARE, (*_ESTIMATES, "cut", "retest"), **_WITH_A_CUT)
def decision_consistency(tested: Tested) -> Floats:
    again = tested.passed_again
    assert again is not None
    agreed = np.full(tested.passed.shape, np.nan)
    agreed[: len(again)] = tested.passed[: len(again)] == again
    return agreed


@metric("attribute accuracy", "%", "higher", SHARE, _PROFILES, default_when="profiles")
def attribute_accuracy(tested: Tested) -> Mask:
    """Compare diagnosed and true mastery. An ability above the population's mean is mastery."""
    mean = tested.scorer.bank.mean
    diagnosed = tested.estimate > (0.5 if "scale" in tested.lacking else mean)
    return diagnosed == (tested.ability > mean)


@metric("pattern accuracy", "%", "higher", SHARE, _PROFILES, default_when="profiles")
def pattern_accuracy(tested: Tested) -> Mask:
    return np.asarray(attribute_accuracy(tested).all(axis=1))


@dataclass(frozen=True, eq=False)
class _Moments:
    """Sums that add up over batches and give the reliability."""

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


def _standardize(values: Floats) -> Floats:
    spread = values.std(axis=1, keepdims=True)
    return (values - values.mean(axis=1, keepdims=True)) / np.where(spread > 1e-12, spread, np.inf)
