"""The item rules that spread exposure over the pool, without a cap."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from cat_sim.arrays import Floats, Ints, Keys
from cat_sim.data.availability import Availability
from cat_sim.data.bank import Bank
from cat_sim.data.options import Count
from cat_sim.draws import StudentDraws
from cat_sim.plugins import component, register
from cat_sim.protocols import TIE, ItemRule, View, traits
from cat_sim.selection.base import Rule
from cat_sim.selection.rules import DRule, at_ability
from cat_sim.selection.search import Searchable
from cat_sim.tracking import IRT


@register("rule", "randomesque")
@register("rule", "among_best")
class AmongBest(Rule):
    """Randomesque selection: an even draw among another rule's n best items.

    This is the method of Kingsbury and Zara.
    """

    n: Count
    """How many items share the draw."""
    rule: Annotated[ItemRule, component("rule", "scores")] = Field(default_factory=DRule)
    """The rule that ranks the items; the D-rule by default."""
    at: float | None = None
    """Rank the items at this ability, such as a pass mark, and not at the student's estimate."""

    @property
    def needs(self) -> frozenset[str]:
        """What the tracker must offer."""
        return traits(self.rule).needs | (frozenset() if self.at is None else IRT)

    @property
    def ranking(self) -> ItemRule:
        """The rule that says what each item is worth, which a shadow test maximises."""
        return _AtAbility(self.rule, self.at)

    def check(self, bank: Bank) -> None:
        """Raise an error if the inner rule cannot work with `bank`."""
        if check := traits(self.rule).check:
            check(bank)

    def search(
        self, view: View, availability: Availability, draws: StudentDraws, ties: Keys
    ) -> tuple[Ints, bool] | None:
        """Pick what `scores` would pick, without a table of scores. Only the engine calls this."""
        if not isinstance(self.rule, Searchable) or type(self).scores is not AmongBest.scores:
            return None
        view, uniforms = at_ability(view, self.at), draws.fork(1).uniform(1)[:, 0]
        return self.rule.search(view, availability, draws.fork(0), ties, self.n, uniforms)

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        scores = np.where(view.available, self.ranking.scores(view, draws.fork(0)), -np.inf)
        contenders = np.minimum(self.n, view.available.sum(axis=1))
        place = (draws.fork(1).uniform(1) * contenders[:, None]).astype(int)
        drawn = np.take_along_axis(np.sort(scores, axis=1), -1 - place, axis=1)
        # The drawn item and those tied with it score 1. NaN is passed on for the engine to report.
        return np.where(np.isnan(scores), np.nan, np.isclose(scores, drawn, rtol=TIE, atol=0))


@register("rule", "a_stratified")
class AStratified(Rule):
    """a-stratified selection: items of low discrimination first, matched by difficulty.

    The test has as many equal parts as the bank has strata. Each part asks the items of its stratum
    whose difficulty is nearest to the estimate. This is the method of Chang and Ying.
    """

    deterministic: ClassVar[bool] = True
    needs: ClassVar[frozenset[str]] = IRT

    strata: Count = 4
    """How many strata of equal size the bank is cut into."""
    b_blocking: bool = False
    """Stratify among items of like difficulty, so that every stratum covers the whole scale."""

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        bank = view.bank
        slopes = np.linalg.norm(bank.slopes, axis=1).clip(min=1e-12)
        distances = np.abs(bank.logits(view.posterior.mean)) / slopes
        current = min(view.step * self.strata // _length(view), self.strata - 1)
        # The second term ranks the strata: the current one, the next, the previous, and so on.
        return 1 / (1 + distances) - np.abs(4 * (self._stratum(bank, slopes) - current) - 1)

    def _stratum(self, bank: Bank, slopes: Floats) -> Ints:
        size = len(bank)
        if not self.b_blocking:
            return _ranks(slopes) * self.strata // size
        block = _ranks(-bank.intercepts / slopes) // self.strata
        return _ranks(block * size + _ranks(slopes)) % self.strata


@register("rule", "progressive")
class Progressive(Rule):
    """Progressive selection: at random at first, and more by information with every item.

    An item's score is a weighted mean of its gain and a uniform draw up to the best gain. The
    weight of the gain rises from 0 for the first item to 1 for the last. This is the method of
    Revuelta and Ponsoda.
    """

    acceleration: Annotated[float, Field(ge=-10, le=10)] = 1.0
    """At 0 the weight rises evenly. The higher this is, the longer the choice stays random."""
    rule: Annotated[ItemRule, component("rule", "scores")] = Field(default_factory=DRule)
    """The rule whose scores are the gains; the D-rule by default."""

    @property
    def needs(self) -> frozenset[str]:
        """What the tracker must offer."""
        return traits(self.rule).needs

    def check(self, bank: Bank) -> None:
        """Raise an error if the inner rule cannot work with `bank`."""
        if check := traits(self.rule).check:
            check(bank)

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        gains = np.where(view.available, self.rule.scores(view, draws.fork(0)), 0.0)
        gains -= gains.min(axis=1, keepdims=True)
        steps = np.arange(1.0, _length(view)) ** self.acceleration
        weight = steps[: view.step].sum() / steps.sum() if view.step else 0.0
        noise = draws.fork(1).uniform(len(view.bank)) * gains.max(axis=1, keepdims=True)
        return weight * gains + (1 - weight) * noise


def _length(view: View) -> int:
    return max(view.length or len(view.bank), view.step + 1)


def _ranks(values: Floats | Ints) -> Ints:
    return np.argsort(np.argsort(values, kind="stable"))


@dataclass(frozen=True)
class _AtAbility:
    rule: ItemRule
    ability: float | None

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        return self.rule.scores(at_ability(view, self.ability), draws)
