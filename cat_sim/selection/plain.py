"""Selection that needs no information matrix: at random, by uncertainty, or among the best few."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from cat_sim.arrays import Floats, Ints, Keys
from cat_sim.data.availability import Availability
from cat_sim.data.bank import Bank
from cat_sim.data.options import Count, Options
from cat_sim.draws import StudentDraws
from cat_sim.plugins import component, register
from cat_sim.protocols import TIE, ItemRule, View, traits
from cat_sim.selection.bundle import Bundle, top
from cat_sim.selection.gains import Gain
from cat_sim.selection.rules import DRule, at_ability
from cat_sim.selection.search import Criterion, Searchable, random_items
from cat_sim.tracking import IRT


@register("rule", "random")
class RandomRule(Options):
    """Any item, each as likely as the next."""

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        return draws.uniform(len(view.bank))

    def search(
        self, view: View, availability: Availability, draws: StudentDraws, ties: Keys
    ) -> tuple[Ints, bool] | None:
        if type(self).scores is not RandomRule.scores:
            return None
        return random_items(len(view.bank), view.items, availability, draws.keys), False


@register("first", "random")
class RandomBundle(Bundle):
    """Any k items, each as likely as the next."""

    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        return top(RandomRule().scores(view, draws), view.available, k)


@register("rule", "uncertainty")
class UncertaintyRule(Searchable):
    """The item whose chance of a right answer is nearest to one half."""

    deterministic: ClassVar[bool] = True

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        return 1 - np.abs(view.chance() - 0.5)

    def criterion(self, bank: Bank) -> Criterion | None:
        return Criterion(Gain.UNCERTAINTY)


@register("first", "uncertainty")
class UncertaintyBundle(Bundle):
    """The k items whose chance of a right answer is nearest to one half."""

    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        return top(UncertaintyRule().scores(view, draws), view.available, k, draws)


@dataclass(frozen=True)
class _AtAbility:
    rule: ItemRule
    ability: float | None

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        return self.rule.scores(at_ability(view, self.ability), draws)


@register("rule", "randomesque")
@register("rule", "among_best")
class AmongBest(Options):
    """Randomesque selection: an even draw among another rule's n best items."""

    n: Count
    """How many items share the draw."""
    rule: Annotated[ItemRule, component("rule", "scores")] = Field(default_factory=DRule)
    """The rule that ranks the items; the D-rule by default."""
    at: float | None = None
    """Rank the items at this ability, such as a pass mark, and not at the student's estimate."""

    @property
    def needs(self) -> frozenset[str]:
        return traits(self.rule).needs | (frozenset() if self.at is None else IRT)

    @property
    def ranking(self) -> ItemRule:
        return _AtAbility(self.rule, self.at)

    def check(self, bank: Bank) -> None:
        if check := traits(self.rule).check:
            check(bank)

    def search(
        self, view: View, availability: Availability, draws: StudentDraws, ties: Keys
    ) -> tuple[Ints, bool] | None:
        if not isinstance(self.rule, Searchable) or type(self).scores is not AmongBest.scores:
            return None
        places = draws.fork(1).uniform(1)[:, 0]
        return self.rule.search(
            at_ability(view, self.at), availability, draws.fork(0), ties, self.n, places
        )

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        scores = np.where(view.available, self.ranking.scores(view, draws.fork(0)), -np.inf)
        contenders = np.minimum(self.n, view.available.sum(axis=1))
        place = (draws.fork(1).uniform(1) * contenders[:, None]).astype(int)
        drawn = np.take_along_axis(np.sort(scores, axis=1), -1 - place, axis=1)
        return np.where(np.isnan(scores), np.nan, np.isclose(scores, drawn, rtol=TIE, atol=0))
