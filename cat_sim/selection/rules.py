"""Adaptive rules that pick the item with the most information, in one sense or another."""

from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field
from scipy.special import rel_entr

from cat_sim.arrays import NO_ITEM, Floats
from cat_sim.data.bank import Bank
from cat_sim.draws import StudentDraws
from cat_sim.plugins import register
from cat_sim.protocols import View
from cat_sim.selection.bundle import tempered
from cat_sim.selection.gains import KL_NODES, KL_WEIGHTS, TINY, Gain
from cat_sim.selection.search import Criterion, Searchable
from cat_sim.tracking import IRT, Belief

Sharpness = Annotated[float, Field(ge=0, le=1000)]

_NEGLIGIBLE = 1e-9


class InformationRule(Searchable):
    needs: ClassVar[frozenset[str]] = IRT


@register("rule", "max_info")
@register("rule", "d_rule")
class DRule(InformationRule):
    """The item that most raises the determinant of the information: maximum information in 1-D."""

    prior: bool = True
    """Count the prior as information. Without it, the first picks are ties and so random."""
    sharpness: Sharpness | None = None
    """Draw an item with probability proportional to its gain to this power, to spread exposure."""
    at: float | None = None
    """Select at this ability, such as a pass mark, and not at the student's estimate."""

    @property
    def deterministic(self) -> bool:
        return self.sharpness is None

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        view = self.seen(view)
        gains = view.information() * (view.variance() if self.prior else _without_prior(view))
        return gains if self.sharpness is None else tempered(gains, self.sharpness, draws)

    def seen(self, view: View) -> View:
        return at_ability(view, self.at)

    def criterion(self, bank: Bank) -> Criterion | None:
        if self.sharpness is not None:
            return Criterion(Gain.TEMPERED, self.sharpness) if self.prior else None
        return Criterion(Gain.DETERMINANT) if self.prior or bank.dimensions == 1 else None


def at_ability(view: View, ability: float | None) -> View:
    """As if every estimate were this ability."""
    if ability is None:
        return view
    posterior = view.posterior
    return replace(view, belief=Belief(np.full_like(posterior.mean, ability), posterior.covariance))


def _without_prior(view: View) -> Floats:
    """a' adj(M) a up to a factor, with M the information so far, and exactly 0 where it should be.

    det(M + w a a') = det(M) + w a' adj(M) a, also for a singular M.
    """
    bank, size = view.bank, view.bank.dimensions
    gains = np.zeros((len(view), len(bank)))
    if view.items.shape[1] < size - 1:
        return gains
    lengths = np.linalg.norm(bank.slopes, axis=1)
    weights = np.take_along_axis(view.information(), view.items, axis=1)
    for row, items in enumerate(view.items):
        given = items != NO_ITEM
        asked = np.vstack([bank.slopes[items[given]], np.zeros((size, size))])
        # The rank comes from the slopes alone: tiny weights must not pass for a lost dimension.
        _, spans, axes = np.linalg.svd(asked, full_matrices=False)
        rank = (spans > _NEGLIGIBLE * spans[0]).sum()
        if rank == size:
            weighted = np.sqrt(weights[row, given, None]) * asked[:-size]
            _, spans, axes = np.linalg.svd(weighted, full_matrices=False)
            spans = np.maximum(spans, 1e-15 * spans[0])
            gains[row] = ((bank.slopes @ axes.T * (spans[-1] / spans)) ** 2).sum(axis=1)
        elif rank == size - 1:
            unmeasured = np.abs(bank.slopes @ axes[-1])
            gains[row] = np.where(unmeasured > _NEGLIGIBLE * lengths, unmeasured**2, 0)
    return gains


@register("rule", "a_rule")
class ARule(InformationRule):
    """The item that most lowers the sum of the abilities' variances."""

    deterministic: ClassVar[bool] = True

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        covariance, weights = view.belief.covariance, view.information()
        explained = view.bank.logit_variances(covariance @ covariance)
        return weights * explained / (1 + weights * view.variance())

    def criterion(self, bank: Bank) -> Criterion | None:
        return Criterion(Gain.VARIANCE)


@register("rule", "t_rule")
class TRule(InformationRule):
    """The item that most raises the trace of the information."""

    deterministic: ClassVar[bool] = True

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        return view.information() * (view.bank.slopes**2).sum(axis=1)

    def criterion(self, bank: Bank) -> Criterion | None:
        return Criterion(Gain.TRACE)


@register("rule", "kl")
class KullbackLeibler(InformationRule):
    """The item that best tells the estimate from the other abilities that the posterior allows."""

    deterministic: ClassVar[bool] = True

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        bank, logits = view.bank, view.bank.logits(view.belief.mean)
        here, spread = bank.probabilities_at(logits), np.sqrt(view.variance())
        divergence = np.zeros_like(logits)
        for node, weight in zip(KL_NODES, KL_WEIGHTS, strict=True):
            there = np.maximum(bank.probabilities_at(logits + node * spread), TINY)
            divergence += weight * rel_entr(here, there).sum(axis=2)
        return divergence

    def criterion(self, bank: Bank) -> Criterion | None:
        return None if bank.polytomous else Criterion(Gain.DIVERGENCE)
