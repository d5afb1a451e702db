"""Selection that needs no information matrix: at random, by uncertainty, or among the best few."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from cat_sim.arrays import Floats, Ints
from cat_sim.data.options import Count, Options
from cat_sim.draws import StudentDraws
from cat_sim.plugins import component, register
from cat_sim.protocols import ItemRule, View
from cat_sim.selection.bundle import Bundle, top
from cat_sim.selection.rules import DRule


@register("rule", "random")
class RandomRule(Options):
    """Any item, each as likely as the next."""

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        return draws.uniform(len(view.bank))


@register("first", "random")
class RandomBundle(Bundle):
    """Any k items, each as likely as the next."""

    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        return top(RandomRule().scores(view, draws), view.available, k)


@register("rule", "uncertainty")
class UncertaintyRule(Options):
    """The item whose chance of a right answer is nearest to one half."""

    deterministic: ClassVar[bool] = True

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        return 1 - np.abs(view.chance() - 0.5)


@register("first", "uncertainty")
class UncertaintyBundle(Bundle):
    """The k items whose chance of a right answer is nearest to one half."""

    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        return top(UncertaintyRule().scores(view, draws), view.available, k, draws)


@register("rule", "among_best")
class AmongBest(Options):
    """An even draw among another rule's n best items, also known as randomesque."""

    n: Count
    """How many items share the draw."""
    rule: Annotated[ItemRule, component("rule", "scores")] = Field(default_factory=DRule)
    """The rule that ranks the items; the D-rule by default."""

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        scores = np.where(view.available, self.rule.scores(view, draws.fork(0)), -np.inf)
        contenders = np.minimum(self.n, view.available.sum(axis=1))
        place = (draws.fork(1).uniform(1) * contenders[:, None]).astype(int)
        drawn = np.take_along_axis(np.sort(scores, axis=1), -1 - place, axis=1)
        return np.where(np.isnan(scores), np.nan, scores == drawn)
