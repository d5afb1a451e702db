"""A design: a strategy that has been worked out for a tracker's items."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from cat_sim.arrays import Ints, Mask
from cat_sim.assembly.blueprint import Blueprint, BoundCheck
from cat_sim.assembly.constraints import Constraint, bounds_in_words, read_constraints
from cat_sim.assembly.panel import Routes
from cat_sim.assembly.requirements import Requirement, Variables
from cat_sim.assembly.shadow import ShadowTests
from cat_sim.data.availability import Availability
from cat_sim.data.pool import ItemPool
from cat_sim.engine.balance import Balancer
from cat_sim.engine.content import ContentRules
from cat_sim.engine.exposure import ExposureTable
from cat_sim.engine.state import Purpose, State
from cat_sim.engine.strategy import Strategy
from cat_sim.errors import InputError, listing, note
from cat_sim.protocols import StopRule, View, traits
from cat_sim.tracking import Tracker

_PILOT_STUDENTS = 1000
_SHADOW_PILOT_STUDENTS = 60
"""For each band of ability. The pilot is smaller under a blueprint, where each step is a solve."""


@dataclass(frozen=True, eq=False)
class Design:
    """All that decides which items a student may be asked. A selector chooses among those."""

    tracker: Tracker
    strategy: Strategy
    length: int
    """The most items that a test can have."""
    routes: Routes | None = None
    shadow_tests: ShadowTests | None = None
    """They keep the strategy's `constraints`, and then its `content` and `enemies` too."""
    content: ContentRules | None = None
    """The strategy's `content` and `enemies`, where there are no shadow tests."""
    balance: Balancer | None = None
    exposure: ExposureTable | None = None

    @classmethod
    def of(cls, tracker: Tracker, strategy: Strategy, length: int | None) -> Self:
        """Work a strategy out. `length` serves where the strategy has no limit of its own."""
        pool, longest, routes, shadow_tests = tracker.bank.pool, strategy.longest, None, None
        if strategy.constraints is not None:
            shadow_tests = ShadowTests(_blueprint(strategy, pool, length))
            length = shadow_tests.blueprint.length
        elif strategy.panel is not None:
            try:
                routes = Routes.of(strategy.panel, pool)
            except InputError as error:
                raise error.under("panel") from None
            length = routes.longest if longest is None else min(routes.longest, longest)
        else:
            length = next(one for one in (longest, length, len(pool)) if one is not None)
        design, content = cls(tracker, strategy, length, routes, shadow_tests), None
        if shadow_tests is None and (strategy.content or strategy.enemies):
            content = ContentRules.of(pool, strategy.content, strategy.enemies, design.shortest)
            content.check_length(length)
        balance = Balancer.of(pool, strategy.balance) if strategy.balance else None
        exposure = ExposureTable.initial(strategy.exposure, pool) if strategy.exposure else None
        return replace(design, content=content, balance=balance, exposure=exposure)

    @property
    def blueprint(self) -> Blueprint | None:
        """The constraints that the shadow tests keep."""
        return self.shadow_tests.blueprint if self.shadow_tests else None

    @property
    def constraints(self) -> list[Blueprint | ContentRules | Balancer]:
        """Whichever of the blueprint, the content rules and the balance the design has."""
        return [one for one in (self.blueprint, self.content, self.balance) if one is not None]

    @property
    def bundle(self) -> int:
        """The size of a new student's first stage, or 0 if there is none."""
        if self.strategy.first is None:
            return 0
        size = self.strategy.bundle
        return self.length if size is None else min(size, self.length)

    @property
    def shortest(self) -> int:
        """The fewest items that a test has, unless it runs out of them."""
        least = traits(self.strategy.stop).min_length
        fixed = self.strategy.fixed_length or (self.blueprint and self.blueprint.fixes_length)
        return min(self.length if least is None or fixed else least, len(self.tracker.bank))

    @cached_property
    def stop(self) -> StopRule | None:
        """The stop rule, unless it only fixes the length."""
        return None if self.strategy.fixed_length else self.strategy.stop

    @cached_property
    def form(self) -> Ints:
        """The items of a fixed form as they are listed. It is empty if there is no form."""
        return self.tracker.pool.numbers(self.strategy.form, "first.items")

    @property
    def forced_items(self) -> Mask:
        """The items that the blueprint puts into every test."""
        return self.blueprint.forced if self.blueprint else np.zeros(len(self.tracker.pool), bool)

    @property
    def pilot_students(self) -> int:
        """How many students take each round of the pilot that sets the exposure table."""
        bands = 1 + len(self.strategy.exposure.bands if self.strategy.exposure else ())
        return _SHADOW_PILOT_STUDENTS * bands if self.shadow_tests else _PILOT_STUDENTS

    def audit_constraints(self, items: Ints) -> Iterator[BoundCheck]:
        """Check (B, n) finished tests, padded with -1, against each bound of the constraints."""
        return (check for constraint in self.constraints for check in constraint.audit(items))

    def availability(
        self, state: State, categories: Mask | None = None, cap: bool = True, content: bool = True
    ) -> Availability:
        """Describe which items each student may be asked next, in the form that a search reads.

        `categories` marks the balance's categories that each student's item may come from. `cap`
        and `content` say whether exposure control and the content rules apply.
        """
        availability = Availability()
        if state.askable is not None:
            availability = Availability(state.askable, state.askable_row)
        if cap and (table := self.exposure) is not None:
            keys = state.draws.fork(int(Purpose.ELIGIBILITY)).keys
            availability = availability._replace(
                eligibility=table.eligibility, unit=table.unit, keys=keys
            )
        if content and self.content is not None:
            allowed = self.content.narrow(self.view(state, availability).available, state.asked)
            availability = Availability(np.ascontiguousarray(allowed), np.arange(len(state)))
        if self.balance is not None:
            wanted = self.balance.listed(len(state)) if categories is None else categories
            availability = availability._replace(category=self.balance.category, wanted=wanted)
        return availability

    def available(self, state: State, categories: Mask | None = None, cap: bool = True) -> Mask:
        """Mark the (B, J) items that pass `availability` and have not been asked."""
        return self.view(state, self.availability(state, categories, cap)).available

    def view(self, state: State, availability: Availability | None = None) -> View:
        """Make what a rule sees. With `availability`, only those items are allowed in it."""
        tracker = self.tracker
        allowed = availability and availability.mask(np.arange(len(state)), len(tracker.bank))
        so_far = state.items, state.scores, state.step
        return View(tracker.bank, state.posterior, *so_far, allowed, tracker, self.length)


def listed_items(strategies: Iterable[Strategy], pool: ItemPool) -> Mask:
    """Mark the items that some strategy names in a fixed form, a panel or an `include`."""
    listed, variables = np.zeros(len(pool), bool), Variables(pool)
    for strategy in strategies:
        # A faulty list is refused later, by the strategy's own check and under the right key.
        with suppress(InputError):
            listed[pool.numbers(strategy.form, "first.items")] = True
            if strategy.panel is not None:
                listed[np.concatenate(Routes.of(strategy.panel, pool).items)] = True
            for place, one in _constraints(strategy).items():
                if one.kind == "include":
                    matches = variables.requirement(one, "", place).weights.indices
                    listed[matches[matches < len(pool)]] = True
                    passages = matches[matches >= len(pool)] - len(pool)
                    listed |= np.isin(variables.passage_of, passages)
    return listed


def _blueprint(strategy: Strategy, pool: ItemPool, length: int | None) -> Blueprint:
    stop = None
    if (longest := strategy.longest) is not None:
        stop = min(strategy.earliest_stop(longest), longest), longest
    if length is None and strategy.stop is not None:
        length = len(pool)
    variables = Variables(pool)
    content = list(_content_requirements(strategy, variables))
    try:
        blueprint = Blueprint.of(variables, _constraints(strategy), content, stop, length)
    except InputError as error:
        raise InputError(str(error), key="constraints") from None
    if blueprint.fixes_length and strategy.earliest_stop(blueprint.length) < blueprint.length:
        note(
            f"The constraints allow only tests of {blueprint.length} items, so the stop rule never "
            "ends one sooner. Give the length a range, or leave it to `stop`."
        )
    return blueprint


def _constraints(strategy: Strategy) -> dict[str, Constraint]:
    """List the strategy's constraints, each under the place that messages name."""
    if isinstance(listed := strategy.constraints, Path):
        return read_constraints(listed)
    return {f"constraint {number}": one for number, one in enumerate(listed or (), 1)}


def _content_requirements(strategy: Strategy, variables: Variables) -> Iterator[Requirement]:
    """Turn `content` and `enemies` into further rows for the shadow tests."""
    pool = variables.pool
    for concept, bound in strategy.content.items():
        items = np.flatnonzero(pool.needs[:, pool.concept_number(concept, "content")])
        text = f"{bounds_in_words(bound.min, bound.max)} items that need {concept}"
        yield variables.count(f"content.{concept}", text, items, bound.min, bound.max)
    for number, group in enumerate(strategy.enemies, 1):
        items, text = np.unique(pool.numbers(group, "enemies")), f"at most one of {listing(group)}"
        yield variables.count(f"enemies {number}", text, items, 0, 1)
