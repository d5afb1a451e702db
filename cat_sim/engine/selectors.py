"""A selector chooses each student's next items. These are the ones for a plain pool.

Passages, panels and shadow tests have selectors of their own, in the modules named for them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cat_sim.arrays import NO_ITEM, Ints, Mask, blocks
from cat_sim.engine import picking
from cat_sim.engine.design import Design
from cat_sim.engine.state import Purpose, State, StopReason, fill_rows
from cat_sim.protocols import FirstStage, ItemRule, traits


class Choice(NamedTuple):
    """What a selector chose for B students."""

    items: Ints
    """(B, n) each student's next stage, padded with -1 or with a `StopReason`."""
    memory: NDArray[Any] | None = None
    """The students' new memory, or None if it has not changed."""
    tied: bool = False
    """A random draw broke a tie, so students with equal histories need not get equal items."""


class Selector(ABC):
    """Chooses items. What it must remember of a student travels in the `State`, as `memory`."""

    @abstractmethod
    def choose(self, design: Design, state: State) -> Choice:
        """Choose the next stage for students who have answered all that they were offered."""

    def initial_memory(self, students: int) -> NDArray[Any] | None:
        """Make each student's memory at the start of the test."""
        return None

    def deterministic(self, state: State) -> bool:
        """Whether `choose` draws only to break ties, so that equal histories can share its work."""
        return False

    def must_go_on(self, state: State) -> Mask | bool:
        """Mark the students whose tests a stop rule may not end yet."""
        return False


@dataclass(frozen=True, eq=False)
class RuleSelector(Selector):
    """Chooses a rule's best available item, from the category furthest behind under a balance."""

    rule: ItemRule

    def deterministic(self, state: State) -> bool:
        return self._deterministic

    @cached_property
    def _deterministic(self) -> bool:
        return traits(self.rule).deterministic

    def choose(self, design: Design, state: State) -> Choice:
        if design.balance is None:
            items, tied = self._best(design, state, None)
            return Choice(items[:, None], tied=tied)
        # A category that has nothing left for a student gives way to the next.
        tried = np.zeros((len(state), design.balance.categories), bool)
        items, rows, any_tie = np.full(len(state), NO_ITEM, np.int32), np.arange(len(state)), False
        for _ in design.balance.shares:
            categories = design.balance.furthest_behind(state.asked, tried)
            items[rows], tied = self._best(design, state, categories)
            any_tie |= tied
            if not len(left := np.flatnonzero(items[rows] == NO_ITEM)):
                break
            rows, state, tried = rows[left], state.take(left), (tried | categories)[left]
        return Choice(items[:, None], tied=any_tie)

    def _best(self, design: Design, state: State, categories: Mask | None) -> tuple[Ints, bool]:
        view, availability = design.view(state), design.availability(state, categories)
        draws = state.draws_for(Purpose.SELECTION)
        items, tied = picking.best_items(self.rule, view, availability, draws)
        return _fill_despite_cap(design, state, items, categories), tied


@dataclass(frozen=True, eq=False)
class StageSelector(Selector):
    """Draws several items at once, and then replaces those that would break a constraint."""

    stage: FirstStage
    size: int

    def choose(self, design: Design, state: State) -> Choice:
        size = min(self.size, design.length - state.step)
        items, rows = np.empty((len(state), size), np.int32), np.arange(len(state))
        for block in blocks(len(state), len(design.tracker.bank)):
            items[block] = self._draw(design, state.take(rows[block]), size)
        items[items == NO_ITEM] = StopReason.BANK_EXHAUSTED
        return Choice(items)

    def _draw(self, design: Design, state: State, size: int) -> Ints:
        view = design.view(state, design.availability(state, content=False))
        items = picking.bundles(self.stage, view, size, state.draws_for(Purpose.SELECTION))
        if not design.constraints and (design.exposure is None or (items != NO_ITEM).all()):
            return items
        balance, categories = design.balance, None
        quota = None if balance is None else balance.quota(state.asked, size)
        for column in items.T:
            if balance is not None and quota is not None:
                categories = balance.counts(state.asked) < quota
            column[:] = self._repair(design, state, column, categories)
            if categories is not None and len(rows := np.flatnonzero(column == NO_ITEM)):
                column[rows] = self._repair(design, state.take(rows), column[rows], None)
            state = state.after(column, np.zeros(len(state), np.int8))
        return items

    def _repair(self, design: Design, state: State, drawn: Ints, categories: Mask | None) -> Ints:
        """Replace each student's item by a fresh pick of the stage, if it is not available."""
        view, items = design.view(state, design.availability(state, categories)), drawn.copy()
        rows = np.flatnonzero((items == NO_ITEM) | ~view.available[np.arange(len(items)), items])
        draws = state.draws_for(Purpose.REPAIR).take(rows)
        items[rows] = picking.bundles(self.stage, view.take(rows), 1, draws)[:, 0]
        from_form = self.stage is design.strategy.first and len(design.form) > 0
        return _fill_despite_cap(design, state, items, categories, from_form)


@dataclass(frozen=True, eq=False)
class FirstThen(Selector):
    """One selector for a new student's first stage, and another from there on."""

    first: Selector
    then: Selector

    def initial_memory(self, students: int) -> NDArray[Any] | None:
        return self.then.initial_memory(students)

    def must_go_on(self, state: State) -> Mask | bool:
        return self.then.must_go_on(state)

    def deterministic(self, state: State) -> bool:
        return (self.then if state.step or state.returning else self.first).deterministic(state)

    def choose(self, design: Design, state: State) -> Choice:
        if state.step or state.returning:
            return self.then.choose(design, state)
        choice = self.first.choose(design, state)
        # A first stage that falls short for a student does not end their test: the rule goes on.
        items = choice.items.clip(min=NO_ITEM)
        if len(rows := np.flatnonzero(items[:, 0] == NO_ITEM)) and choice.memory is None:
            items = fill_rows(items, rows, self.then.choose(design, state.take(rows)).items)
        return choice._replace(items=items)


def _fill_despite_cap(
    design: Design, state: State, items: Ints, categories: Mask | None, from_form: bool = False
) -> Ints:
    """Pick a random item for each student whom exposure control left none.

    A random pick spreads the excess exposure evenly. With `from_form` it is one of the fixed form.
    """
    if design.exposure is not None and len(rows := np.flatnonzero(items == NO_ITEM)):
        state, categories = state.take(rows), None if categories is None else categories[rows]
        available = design.available(state, categories, cap=False)
        if from_form:
            available = available & np.isin(np.arange(available.shape[1]), design.form)
        items[rows] = picking.random_items(available, state.draws_for(Purpose.REPAIR))
    return items
