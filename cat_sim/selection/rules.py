"""The item rules that pick by information, by uncertainty or at random."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from scipy.special import rel_entr

from cat_sim.arrays import NO_ITEM, Floats, Ints, Keys
from cat_sim.data.availability import Availability
from cat_sim.data.bank import Bank
from cat_sim.draws import StudentDraws
from cat_sim.plugins import register
from cat_sim.protocols import View
from cat_sim.selection.base import Rule, Sharpness, tempered_scores
from cat_sim.selection.gains import KL_NODES, KL_WEIGHTS, TINY, Gain
from cat_sim.selection.search import Criterion, Searchable, random_items
from cat_sim.tracking import IRT, Belief

_NEGLIGIBLE = 1e-9


class _InformationRule(Searchable):
    needs: ClassVar[frozenset[str]] = IRT


@register("rule", "max_info")
@register("rule", "d_rule")
class DRule(_InformationRule):
    """The item that most raises the determinant of the information: maximum information in 1-D.

    An item's gain is w a'Ca, where w is its information weight at the estimate, a its slopes and C
    the student's posterior covariance. This is Segall's Bayesian D-optimality.

    Example:
        >>> bank = cat_sim.Bank.of([0.5, 2.0, 1.0], np.zeros(3), items=["flat", "steep", "usual"])
        >>> strategy = cat_sim.Strategy(then=cat_sim.selection.DRule())
        >>> release = cat_sim.prepare_release(cat_sim.GDM().using(bank), strategy)
        >>> cat_sim.Session(release).next_items()
        ['steep']
    """

    prior: bool = True
    """Count the prior as information. Without it, the first picks are ties and so random."""
    sharpness: Sharpness | None = None
    """Draw an item with probability proportional to its gain to this power, to spread exposure."""
    at: float | None = None
    """Select at this ability, such as a pass mark, and not at the student's estimate."""

    @property
    def deterministic(self) -> bool:
        """Whether the rule uses no random draws."""
        return self.sharpness is None

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        view = self._view(view)
        gains = view.information() * (view.variance() if self.prior else _without_prior(view))
        return gains if self.sharpness is None else tempered_scores(gains, self.sharpness, draws)

    def _view(self, view: View) -> View:
        return at_ability(view, self.at)

    def _criterion(self, bank: Bank) -> Criterion | None:
        if self.sharpness is not None:
            return Criterion(Gain.TEMPERED, self.sharpness) if self.prior else None
        return Criterion(Gain.DETERMINANT) if self.prior or bank.dimensions == 1 else None


@register("rule", "a_rule")
class ARule(_InformationRule):
    """The item that most lowers the sum of the abilities' variances."""

    deterministic: ClassVar[bool] = True

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        covariance, weights = view.belief.covariance, view.information()
        explained = view.bank.logit_variances(covariance @ covariance)
        return weights * explained / (1 + weights * view.variance())

    def _criterion(self, bank: Bank) -> Criterion | None:
        return Criterion(Gain.VARIANCE)


@register("rule", "t_rule")
class TRule(_InformationRule):
    """The item that most raises the trace of the information."""

    deterministic: ClassVar[bool] = True

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        return view.information() * (view.bank.slopes**2).sum(axis=1)

    def _criterion(self, bank: Bank) -> Criterion | None:
        return Criterion(Gain.TRACE)


@register("rule", "kl")
class KullbackLeibler(_InformationRule):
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

    def _criterion(self, bank: Bank) -> Criterion | None:
        return None if bank.polytomous else Criterion(Gain.DIVERGENCE)


@register("rule", "uncertainty")
class UncertaintyRule(Searchable):
    """The item whose chance of a right answer is nearest to one half."""

    deterministic: ClassVar[bool] = True

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        return 1 - np.abs(view.chance() - 0.5)

    def _criterion(self, bank: Bank) -> Criterion | None:
        return Criterion(Gain.UNCERTAINTY)


@register("rule", "random")
class RandomRule(Rule):
    """Any item, each as likely as the next."""

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        return draws.uniform(len(view.bank))

    def search(
        self, view: View, availability: Availability, draws: StudentDraws, ties: Keys
    ) -> tuple[Ints, bool] | None:
        """Pick what `scores` would pick, without a table of scores. Only the engine calls this."""
        if type(self).scores is not RandomRule.scores:
            return None
        return random_items(len(view.bank), view.items, availability, draws.keys), False


def at_ability(view: View, ability: float | None) -> View:
    """Return the view in which every estimate is `ability`, if one is given."""
    if ability is None:
        return view
    posterior = view.posterior
    return replace(view, belief=Belief(np.full_like(posterior.mean, ability), posterior.covariance))


def _without_prior(view: View) -> Floats:
    """Compute a' adj(M) a for each item, up to a factor, where M is the information so far.

    That is the D-rule's gain without a prior, since det(M + w a a') = det(M) + w a' adj(M) a, also
    for a singular M. A gain that should be 0 is exactly 0, so that such items are tied.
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
        _, singular, axes = np.linalg.svd(asked, full_matrices=False)
        rank = (singular > _NEGLIGIBLE * singular[0]).sum()
        if rank == size:
            weighted = np.sqrt(weights[row, given, None]) * asked[:-size]
            _, singular, axes = np.linalg.svd(weighted, full_matrices=False)
            singular = np.maximum(singular, 1e-15 * singular[0])
            gains[row] = ((bank.slopes @ axes.T * (singular[-1] / singular)) ** 2).sum(axis=1)
        elif rank == size - 1:
            unmeasured = np.abs(bank.slopes @ axes[-1])
            gains[row] = np.where(unmeasured > _NEGLIGIBLE * lengths, unmeasured**2, 0)
    return gains
