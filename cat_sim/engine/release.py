"""A release: all that a session depends on, besides the student and the seed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cat_sim.arrays import Ints, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.availability import Availability
from cat_sim.engine.balance import Balancer
from cat_sim.engine.constraint import Audited, Constraint
from cat_sim.engine.content import ContentRules
from cat_sim.engine.exposure import ExposureTable
from cat_sim.engine.pretest import Pretester
from cat_sim.engine.selector import Selector
from cat_sim.engine.state import Purpose, State
from cat_sim.engine.strategy import Strategy
from cat_sim.protocols import StopRule, View, traits
from cat_sim.tracking import Tracker


@dataclass(frozen=True, eq=False)
class Release:
    """Made by `prepare_release`."""

    tracker: Tracker
    strategy: Strategy
    length: int
    """The most items that a test can have."""
    selector: Selector
    blueprint: ContentRules | None = None
    balance: Balancer | None = None
    exposure: ExposureTable | None = None
    assembly: Audited | None = None
    """What the shadow tests keep, `content` and `enemies` included."""
    pretester: Pretester | None = None

    @property
    def most_shown(self) -> int:
        """The most items that a student can be shown, new ones included."""
        return self.length + (self.pretester.pretest.slots if self.pretester else 0)

    @property
    def bundle(self) -> int:
        """The size of a newcomer's first stage, or 0."""
        return self.strategy.first_size(self.length)

    @property
    def shortest(self) -> int:
        """The fewest items that a test has, unless it runs out of them."""
        least = traits(self.strategy.stop).min_length
        fixed = self.strategy.fixed_length or (
            self.assembly and self.assembly.assembly.fixes_length
        )
        return min(self.length if least is None or fixed else least, len(self.tracker.pool))

    @cached_property
    def form(self) -> Ints:
        """The items of a fixed form as they are listed, or none."""
        return self.tracker.pool.numbers(self.strategy.form, "first.items")

    @cached_property
    def included(self) -> Mask:
        """The items that a constraint puts into every test."""
        none = np.zeros(len(self.tracker.pool), bool)
        return none if self.assembly is None else self.assembly.forced

    @cached_property
    def stop(self) -> StopRule | None:
        """The stop rule, if it has more to say than `length` does."""
        return None if self.strategy.fixed_length else self.strategy.stop

    @property
    def constraints(self) -> list[Constraint]:
        return [one for one in (self.assembly, self.blueprint, self.balance) if one is not None]

    def refreshed(self, served: Answers) -> "Release":
        """The release whose exposure table has also learnt from these ended sessions."""
        if self.exposure is None:
            return self
        abilities = self.tracker.posterior(served).mean if len(self.exposure.cuts) else None
        return replace(self, exposure=self.exposure.learn(served, abilities))

    def availability(
        self, state: State, wanted: Mask | None = None, bounded: bool = True
    ) -> Availability:
        """What each student may be asked next.

        `wanted` narrows the categories of `balance`. Without `bounded`, `content` and `enemies`
        are left out.
        """
        availability = Availability()
        if state.askable is not None:
            availability = availability._replace(allowed=state.askable, seat=state.seat)
        if (table := self.exposure) is not None:
            keys = state.draws.fork(int(Purpose.ELIGIBILITY)).keys
            availability = availability._replace(
                eligibility=table.eligibility, unit=table.unit, keys=keys
            )
        if self.blueprint is not None and bounded:
            allowed = self.blueprint.narrow(self.view(state, availability).available, state.asked)
            availability = Availability(np.ascontiguousarray(allowed), np.arange(len(state)))
        if self.balance is not None:
            wanted = self.balance.listed(len(state)) if wanted is None else wanted
            availability = availability._replace(category=self.balance.category, wanted=wanted)
        return availability

    def view(self, state: State, availability: Availability | None = None) -> View:
        """What a rule sees, with any `availability` spelt out."""
        tracker = self.tracker
        allowed = availability and availability.mask(np.arange(len(state)), len(tracker.bank))
        so_far = state.items, state.scores, state.step
        return View(tracker.bank, state.posterior, *so_far, allowed, tracker, self.length)
