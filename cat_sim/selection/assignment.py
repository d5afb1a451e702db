"""The rules that decide which student gets which new item. Their view's bank is the new items."""

from abc import abstractmethod
from functools import lru_cache
from typing import ClassVar

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.data.bank import Bank
from cat_sim.draws import SEED_ZERO, StudentDraws
from cat_sim.plugins import register
from cat_sim.protocols import Takers, View
from cat_sim.selection.base import Rule, tempered_scores
from cat_sim.tracking import IRT, Belief

_TYPICAL_STUDENTS = 64
_RELIABILITIES = np.linspace(0, 1, 11)
_SINKHORN_ROUNDS = 30
_MASTERY_SCALE = 0.5, 0.25
"""About the mean and the SD of the estimates of a tracker that has no ability scale."""


@register("assign", "random")
class RandomAssignment(Rule):
    """Every new item is equally likely."""

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        return draws.uniform(len(view.bank))


class _ByVolume(Rule):
    """Assigns an item by how much the student would add to what its earlier takers have shown.

    For each item, a student is a vector: a 1, and their abilities on the item's concepts. Their
    gain is what that vector adds to the volume that the earlier takers span. It is divided by a
    typical student's gain, so that every item gets about the same number of students.
    """

    SHARPNESS: ClassVar[float]
    """An item's chance is in proportion to this power of the gain."""
    PRIOR_STUDENTS: ClassVar[float]
    """What is known of an item beforehand is worth so many typical students."""

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        bank, belief = view.bank, view.belief
        mean, sd = (bank.mean, bank.sd) if isinstance(belief, Belief) else _MASTERY_SCALE
        covariance, typical = _calibration_so_far(self, bank, view.takers, (mean, sd))
        own = self._vectors(bank, np.arange(len(bank)), (belief.mean[:, None] - mean) / sd)
        gains = np.einsum("bjp,jpq,bjq->bj", own, covariance, own)
        # Estimates spread less than abilities, so compare with typical ones of equal reliability.
        reliability = np.ones(gains.shape)
        if isinstance(belief, Belief):
            shares = bank.pool.needs / bank.pool.needs.sum(axis=1, keepdims=True)
            reliability -= np.einsum("bd,jd->bj", (belief.error / sd) ** 2, shares)
        nearest = np.rint(reliability.clip(0, 1) * (len(typical) - 1)).astype(int)
        gains /= np.take_along_axis(typical, nearest, axis=0)
        return tempered_scores(gains, self.SHARPNESS, draws)

    def _vectors(self, bank: Bank, items: Ints, abilities: Floats) -> Floats:
        """Make (B, items, parameters) vectors from (B, 1 or items, D) standardised abilities."""
        needs = bank.pool.needs
        concepts = np.argsort(~needs[items], axis=1, kind="stable")[:, : needs.sum(axis=1).max()]
        slopes = np.take_along_axis(bank.slopes[items], concepts, axis=1)
        own = np.take_along_axis(abilities, concepts[None], axis=2) * (slopes != 0)
        logits = np.einsum("bjp,jp->bj", bank.mean + bank.sd * own, slopes) + bank.intercepts[items]
        vectors = np.concatenate([np.ones((*logits.shape, 1)), own], axis=2)
        return vectors * np.sqrt(self._weights(bank, items, logits))[:, :, None]

    @abstractmethod
    def _weights(self, bank: Bank, items: Ints, logits: Floats) -> Floats:
        """Weigh each student's vector for each item."""


@register("assign", "initiald")
class DiverseStudents(_ByVolume):
    """InitialD over students: an item's next taker is drawn by the volume that they add."""

    SHARPNESS: ClassVar[float] = 1.0
    PRIOR_STUDENTS: ClassVar[float] = 1.0

    def _weights(self, bank: Bank, items: Ints, logits: Floats) -> Floats:
        return np.ones(logits.shape)


@register("assign", "d_optimal")
class DOptimal(_ByVolume):
    """The new item that this student's answer would tell most about, beside another student's."""

    needs: ClassVar[frozenset[str]] = IRT
    # This nearly always picks the best item, yet one that is always second best still gets answers.
    SHARPNESS: ClassVar[float] = 10.0
    PRIOR_STUDENTS: ClassVar[float] = 10.0

    def _weights(self, bank: Bank, items: Ints, logits: Floats) -> Floats:
        return bank.take(items).information_at(logits)


@lru_cache(maxsize=8)
def _calibration_so_far(
    rule: _ByVolume, bank: Bank, takers: Takers | None, scale: tuple[float, float]
) -> tuple[Floats, Floats]:
    """Invert each item's information so far, and find a typical gain at each reliability."""
    every, typical = np.arange(len(bank)), _typical_estimates(bank.correlation)
    vectors = np.array([rule._vectors(bank, every, some[:, None]) for some in typical])
    usual = np.einsum("sjp,sjq->jpq", vectors[-1], vectors[-1]) / typical.shape[1]
    students = np.full(len(bank), rule.PRIOR_STUDENTS)
    # The ridge keeps the matrix invertible for an item with fewer concepts than the widest.
    information = rule.PRIOR_STUDENTS * usual + 1e-9 * np.eye(usual.shape[1])
    if takers is not None:
        [taken] = rule._vectors(bank, takers.item, (takers.estimate[None] - scale[0]) / scale[1])
        np.add.at(information, takers.item, taken[:, :, None] * taken[:, None, :])
        students += np.bincount(takers.item, minlength=len(bank))
    covariance = np.linalg.inv(information)
    gains = np.einsum("rsjp,jpq,rsjq->rsj", vectors, covariance, vectors)
    # One more answer tells less about an item that has had more of them.
    return covariance, _equalizing_divisors(gains, rule.SHARPNESS) * students


def _typical_estimates(correlation: Floats) -> Floats:
    """Make (reliabilities, students, D) estimates of typical students.

    At a low reliability they vary only along what the concepts share, which a test learns first.
    """
    variances, axes = np.linalg.eigh(correlation)
    information = np.append(0, np.logspace(-3, 6, 200))[:, None] * variances
    explained = variances * information / (1 + information)
    at = np.abs(explained.mean(axis=1) - _RELIABILITIES[:, None]).argmin(axis=1)
    half = SEED_ZERO.of("typical", np.arange(_TYPICAL_STUDENTS)).normal(len(variances))
    standard = np.vstack([half, -half]) / np.sqrt(np.mean(half**2, axis=0))
    return standard * np.sqrt(explained[at, None]) @ axes.T


def _equalizing_divisors(gains: Floats, sharpness: float) -> Floats:
    """Find the (reliabilities, items) divisors that give all items equal shares, by Sinkhorn."""
    typical = gains.mean(axis=1)
    weights, prices = (gains / typical[:, None]) ** sharpness + 1e-30, np.ones(typical.shape)
    for _ in range(_SINKHORN_ROUNDS):
        totals = np.einsum("rsj,rj->rs", weights, 1 / prices)
        prices = np.einsum("rsj,rs->rj", weights, 1 / totals)
        prices /= np.exp(np.log(prices).mean(axis=1, keepdims=True))
    return typical * prices ** (1 / sharpness)
