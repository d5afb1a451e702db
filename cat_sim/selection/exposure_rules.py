"""Rules that save the most discriminating items for late in a test, to spread exposure."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from cat_sim.arrays import Floats, Ints
from cat_sim.data.bank import Bank
from cat_sim.data.options import Count, Options
from cat_sim.draws import StudentDraws
from cat_sim.plugins import component, register
from cat_sim.protocols import ItemRule, View, traits
from cat_sim.selection.rules import DRule
from cat_sim.tracking import IRT


@register("rule", "a_stratified")
class AStratified(Options):
    """a-stratified selection: items of low discrimination first, matched by difficulty.

    The test has as many equal parts as the bank has strata. Each part asks the items of its stratum
    whose difficulty is nearest to the estimate.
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
        # A stratum that has run out is followed by its neighbours, the higher one first.
        return 1 / (1 + distances) - np.abs(4 * (self._stratum(bank, slopes) - current) - 1)

    def _stratum(self, bank: Bank, slopes: Floats) -> Ints:
        size = len(bank)
        if not self.b_blocking:
            return _ranks(slopes) * self.strata // size
        block = _ranks(-bank.intercepts / slopes) // self.strata
        return _ranks(block * size + _ranks(slopes)) % self.strata


@register("rule", "progressive")
class Progressive(Options):
    """Progressive selection: at random at first, and more by information with every item.

    An item's score is a weighted mean of its gain and a uniform draw up to the best gain. The
    weight of the gain rises from 0 for the first item to 1 for the last.
    """

    acceleration: Annotated[float, Field(ge=-10, le=10)] = 1.0
    """At 0 the weight rises evenly. The higher this is, the longer the choice stays random."""
    rule: Annotated[ItemRule, component("rule", "scores")] = Field(default_factory=DRule)
    """The rule whose scores are the gains; the D-rule by default."""

    @property
    def needs(self) -> frozenset[str]:
        return traits(self.rule).needs

    def check(self, bank: Bank) -> None:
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
