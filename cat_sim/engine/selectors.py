"""The plain selectors: one item by a rule, a stage of several, and a first stage before either."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cat_sim.arrays import NO_ITEM, Ints, Mask, blocks
from cat_sim.engine import picking
from cat_sim.engine.release import Release
from cat_sim.engine.selector import Choice, Selector
from cat_sim.engine.state import Purpose, State, StopReason
from cat_sim.engine.strategy import Strategy
from cat_sim.engine.transitions import merged
from cat_sim.protocols import FirstStage, ItemRule, traits


@dataclass(frozen=True, eq=False)
class ByRule(Selector):
    """The best open item. Under `balance`, of the category that is furthest behind."""

    rule: ItemRule

    def deterministic(self, state: State) -> bool:
        return self._deterministic

    @cached_property
    def _deterministic(self) -> bool:
        return traits(self.rule).deterministic

    def choose(self, release: Release, state: State) -> Choice:
        if release.balance is None:
            items, drawn = self._best(release, state, None)
            return Choice(items[:, None], drawn=drawn)
        tried = np.zeros((len(state), release.balance.categories), bool)
        items, rows, drawn = np.full(len(state), NO_ITEM, np.int32), np.arange(len(state)), False
        for _ in release.balance.shares:
            wanted = release.balance.furthest_behind(state.asked, tried)
            found, tied = self._best(release, state, wanted)
            items[rows], drawn = found, drawn or tied
            if not len(left := np.flatnonzero(found == NO_ITEM)):
                break
            rows, state, tried = rows[left], state.take(left), (tried | wanted)[left]
        return Choice(items[:, None], drawn=drawn)

    def _best(self, release: Release, state: State, wanted: Mask | None) -> tuple[Ints, bool]:
        view, availability = release.view(state), release.availability(state, wanted)
        draws = state.draws_for(Purpose.SELECTION)
        items, tied = picking.best_items(self.rule, view, availability, draws)
        return _despite_exposure(release, state, items, wanted), tied


@dataclass(frozen=True, eq=False)
class InStages(Selector):
    """Several items at once, drawn whole and then repaired where they break a constraint."""

    stage: FirstStage
    size: int

    def choose(self, release: Release, state: State) -> Choice:
        size = min(self.size, release.length - state.step)
        items, rows = np.empty((len(state), size), np.int32), np.arange(len(state))
        for block in blocks(len(state), len(release.tracker.bank)):
            items[block] = self._stages(release, state.take(rows[block]), size)
        items[items == NO_ITEM] = StopReason.BANK_EXHAUSTED
        return Choice(items)

    def _stages(self, release: Release, state: State, size: int) -> Ints:
        view = release.view(state, release.availability(state, bounded=False))
        items = picking.bundles(self.stage, view, size, state.draws_for(Purpose.SELECTION))
        if not release.constraints and (release.exposure is None or (items != NO_ITEM).all()):
            return items
        balance, wanted = release.balance, None
        quota = None if balance is None else balance.quota(state.asked, size)
        for planned in items.T:
            if balance is not None and quota is not None:
                wanted = balance.room(state.asked, quota)
            planned[:] = self._repaired(release, state, planned, wanted)
            if wanted is not None and len(rows := np.flatnonzero(planned == NO_ITEM)):
                planned[rows] = self._repaired(release, state.take(rows), planned[rows], None)
            state = state.after(planned, np.zeros(len(state), np.int8))
        return items

    def _repaired(self, release: Release, state: State, planned: Ints, wanted: Mask | None) -> Ints:
        """With the stage's own pick in place of any item that is not open."""
        view, items = release.view(state, release.availability(state, wanted)), planned.copy()
        rows = np.flatnonzero((items == NO_ITEM) | ~view.available[np.arange(len(items)), items])
        draws = state.draws_for(Purpose.REPAIR).take(rows)
        items[rows] = picking.bundles(self.stage, view.take(rows), 1, draws)[:, 0]
        return _despite_exposure(release, state, items, wanted, self.stage)


def _despite_exposure(
    release: Release, state: State, items: Ints, wanted: Mask | None, stage: object = None
) -> Ints:
    """Pick a random item for each student whom exposure control left none.

    That spreads the excess evenly. If `stage` is a fixed form, the item is one of its own.
    """
    if release.exposure is not None and len(rows := np.flatnonzero(items == NO_ITEM)):
        state, uncapped = state.take(rows), replace(release, exposure=None)
        availability = uncapped.availability(state, None if wanted is None else wanted[rows])
        available = release.view(state, availability).available
        if stage is release.strategy.first and len(release.form):
            available = available & np.isin(np.arange(available.shape[1]), release.form)
        items[rows] = picking.any_item(available, state.draws_for(Purpose.REPAIR))
    return items


@dataclass(frozen=True, eq=False)
class FirstThen(Selector):
    """A first stage for newcomers, and another selector from there on. They share a memory."""

    first: Selector
    then: Selector

    @property
    def pilot_students(self) -> int:  # type: ignore[override]
        return self.then.pilot_students

    def memory(self, students: int) -> NDArray[Any] | None:
        return self.then.memory(students)

    def owes(self, release: Release, state: State) -> Mask | None:
        return self.then.owes(release, state)

    def deterministic(self, state: State) -> bool:
        return self._in_charge(state).deterministic(state)

    def choose(self, release: Release, state: State) -> Choice:
        choice = self._in_charge(state).choose(release, state)
        if self._in_charge(state) is self.then:
            return choice
        # A form that a student cannot be asked in full does not end their test.
        items = choice.items.clip(min=NO_ITEM)
        if len(rows := np.flatnonzero(items[:, 0] == NO_ITEM)) and choice.memory is None:
            items = merged(items, rows, self.then.choose(release, state.take(rows)).items)
        return choice._replace(items=items)

    def _in_charge(self, state: State) -> Selector:
        return self.then if state.step or state.returning else self.first


def plain_selector(strategy: Strategy, length: int) -> Selector:
    size = strategy.first_size(length)
    first = None if strategy.first is None else InStages(strategy.first, size)
    if strategy.then is None:
        assert first is not None, "a strategy has one or the other"
        return first
    then: Selector
    if isinstance(strategy.then, ItemRule):
        then = ByRule(strategy.then)
    else:
        then = InStages(strategy.then, strategy.stage or 1)
    return FirstThen(first, then) if first is not None and size else then
