"""Pretest slots, which show unscored new items between a test's own.

They never enter the test's `State`, so no rule, constraint or estimate sees them.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import NO_ITEM, Ints, Mask
from cat_sim.data.availability import Availability
from cat_sim.data.bank import Bank
from cat_sim.data.new_items import with_typical_items
from cat_sim.draws import StudentDraws
from cat_sim.engine import picking
from cat_sim.engine.design import Design
from cat_sim.engine.state import Purpose, State
from cat_sim.engine.strategy import Pretest
from cat_sim.protocols import ItemRule, Takers, View
from cat_sim.tracking import Tracker

_UNFILLED = -2
"""Stands for a slot's item until the test gets there."""

_USUAL_LENGTH = 20
"""A test of unknown length has its slots among so many items, so that few are left to its end."""


class Slots(NamedTuple):
    """Tables with a row for each student, and a column for each slot in the order of the test."""

    place: Ints
    """How many scored items come before it."""
    item: Ints
    """Its new item, numbered on from the bank's last, or -1 if the student could be asked none."""
    alone: Mask
    """It has a request of its own, and does not come with a bundle or a module."""

    def take(self, rows: Ints) -> "Slots":
        return Slots(self.place[rows], self.item[rows], self.alone[rows])


@dataclass(frozen=True, eq=False)
class Pretester:
    """Fills the slots of one release."""

    pretest: Pretest
    tracker: Tracker
    places: range
    """The numbers of scored items that may come before a slot."""
    item_by_item: bool
    """A rule asks one item at a time after the first stage, so a slot gets its own request."""
    one_stage: bool
    """The whole test is its first stage."""
    bank: Bank
    """The new items, with the best guess at their parameters."""
    takers: Takers | None = None
    wanted: Mask | None = None
    """The new items that still need answers. None stands for all of them."""

    @classmethod
    def of(cls, design: Design) -> "Pretester | None":
        """Make the pretester of a design, or None if it has no slots."""
        strategy, bank = design.strategy, design.tracker.bank
        if strategy.pretest is None or not strategy.pretest.slots:
            return None
        length = min(design.length, len(bank))
        if one_stage := strategy.then is None and strategy.panel is None:
            length = min(length, len(design.form) or length)
        elif design.stop is not None:
            length = min(length, max(design.shortest, design.bundle + _USUAL_LENGTH))
        # Such slots come after the first stage, where there is an estimate to assign them by.
        item_by_item = isinstance(strategy.then, ItemRule) and design.bundle < length
        places = range(design.bundle * item_by_item, max(length, 1))
        new = with_typical_items(bank).take(slice(len(bank), None))
        return cls(strategy.pretest, design.tracker, places, item_by_item, one_stage, new)

    def empty_slots(self, draws: StudentDraws) -> Slots:
        """Place the slots among the scored items, evenly at random, but never after the last."""
        count, draws = self.pretest.slots, draws.fork(int(Purpose.PRETEST_PLACES))
        positions = np.argsort(draws.uniform(len(self.places) + count - 1), axis=1)[:, :count]
        place = np.sort(positions, axis=1) - np.arange(count) + self.places.start
        return Slots(place, np.full(place.shape, _UNFILLED, np.int32), np.zeros(place.shape, bool))

    def fill(
        self, slots: Slots, state: State, path: Ints, draws: StudentDraws, askable: Mask | None
    ) -> Slots:
        """Assign items to the slots of the stage that has just opened, or to all at a test's end.

        Student i is at row `path[i]` of `state`, and can be asked the new items `askable[i]`.
        """
        ended = state.offered[path, :1] < 0
        steps = state.step + np.arange(state.offered.shape[1])
        gaps, earliest = self._gaps(state)[path], slots.place
        if self.one_stage:  # No later request could bring a slot that lies past the last gap.
            earliest = np.minimum(earliest, (gaps * steps).max(axis=1, keepdims=True))
        fits = gaps[:, None, :] & (steps >= earliest[:, :, None])
        due = (slots.item == _UNFILLED) & (fits.any(axis=2) | ended)
        place = np.where(due, steps[fits.argmax(axis=2)], slots.place)
        alone = np.where(due, ended | self.item_by_item & (place == state.step), slots.alone)
        item, first_new = slots.item.copy(), len(self.tracker.pool)
        for slot in np.flatnonzero(due.any(axis=0)).tolist():
            rows = np.flatnonzero(due[:, slot])
            shown = np.maximum(item[rows, :slot] - first_new, NO_ITEM)
            posterior = state.take(path[rows]).update_posterior(self.tracker).posterior
            view = View(self.bank, posterior, shown, np.zeros(shown.shape, np.int8), state.step)
            slot_draws = draws.take(rows).fork(int(Purpose.PRETEST_ITEMS)).fork(slot)
            chosen = self._assign(view, None if askable is None else askable[rows], slot_draws)
            item[rows, slot] = np.where(chosen == NO_ITEM, NO_ITEM, first_new + chosen)
        return Slots(place, item, alone)

    def _assign(self, view: View, askable: Mask | None, draws: StudentDraws) -> Ints:
        allowed = np.ones((len(view), len(self.bank)), bool)
        for mask in (askable, self.wanted):
            allowed &= True if mask is None else mask
        availability = Availability(allowed, np.arange(len(view)))
        view = replace(view, takers=self.takers)
        return picking.best_items(self.pretest.assign, view, availability, draws)[0]

    def _gaps(self, state: State) -> Mask:
        """Mark the offered items before which a new one may come. None comes within a passage."""
        offered = np.maximum(state.offered, NO_ITEM)
        if (passages := self.tracker.pool.passages) is None:
            return offered != NO_ITEM
        last = state.asked[:, -1:] if state.step else np.full((len(state), 1), NO_ITEM)
        passage = np.append(passages.of_item, NO_ITEM)[np.hstack([last, offered])]
        return (offered != NO_ITEM) & ((passage[:, 1:] == NO_ITEM) | (np.diff(passage) != 0))
