"""Pretest slots: unscored new items between a test's own.

They lie over the test and never enter its `State`, so no rule, constraint or estimate sees them.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np
from pydantic import Field

from cat_sim.arrays import NO_ITEM, Ints, Mask
from cat_sim.data.availability import Availability
from cat_sim.data.bank import Bank
from cat_sim.data.new_items import with_typical_items
from cat_sim.data.options import Options
from cat_sim.draws import StudentDraws
from cat_sim.engine import picking
from cat_sim.engine.state import Purpose, State
from cat_sim.errors import InputError
from cat_sim.plugins import component
from cat_sim.protocols import ItemRule, Takers, View
from cat_sim.tracking import Tracker

if TYPE_CHECKING:
    from cat_sim.engine.release import Release

_WAITING = -2
"""In place of a slot's item, until the test gets there."""

_USUAL_LENGTH = 20
"""A test of unknown length has its slots among so many items, so that few are left to its end."""


class Pretest(Options):
    """Unscored new items, at random places in each test."""

    slots: Annotated[int, Field(ge=0, le=1000)]
    """How many new items each test holds, on top of its length."""
    assign: Annotated[ItemRule, component("assign", "scores")] = Field(
        default="random", validate_default=True
    )
    """Who gets which new item; `random` by default."""

    def check(self, bank: Bank) -> None:
        """Refuse a bank that has too few new items."""
        new = len(bank.new_items or ())
        if self.slots and not new:
            raise InputError(
                "there are no new items to pretest. Add rows without parameters to the bank file, "
                "or say under `new_items` which of the items are to count as new.",
                key="pretest",
            )
        if self.slots > new:
            raise InputError(
                f"a test cannot hold {self.slots} different new items, since there "
                f"{'is' if new == 1 else 'are'} only {new}. Lower it, or add new items.",
                key="pretest.slots",
            )


class Slots(NamedTuple):
    """Tables with a row for each student, and a column for each slot in the order of the test."""

    place: Ints
    """How many scored items come before it."""
    item: Ints
    """Its new item, numbered on from the bank's last. -1 if the student could be asked none."""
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
    one_stage: bool
    bank: Bank
    """The new items, with the best guess at their parameters."""
    takers: Takers | None = None
    wanted: Mask | None = None
    """The new items that still need answers. None is all."""

    @classmethod
    def of(cls, release: "Release") -> "Pretester | None":
        strategy, bank = release.strategy, release.tracker.bank
        if strategy.pretest is None or not strategy.pretest.slots:
            return None
        length = min(release.length, len(bank))
        if one_stage := strategy.then is None and strategy.panel is None:
            length = min(length, len(release.form) or length)
        elif release.stop is not None:
            length = min(length, max(release.shortest, release.bundle + _USUAL_LENGTH))
        # After the first stage a slot has a request of its own, and an estimate to go by.
        item_by_item = isinstance(strategy.then, ItemRule) and release.bundle < length
        places = range(release.bundle * item_by_item, max(length, 1))
        new = with_typical_items(bank).take(slice(len(bank), None))
        return cls(strategy.pretest, release.tracker, places, item_by_item, one_stage, new)

    def empty_slots(self, draws: StudentDraws) -> Slots:
        """Every order of the slots among the scored items is equally likely, but none is last."""
        count, lots = self.pretest.slots, draws.fork(int(Purpose.PRETEST_PLACES))
        turns = np.argsort(lots.uniform(len(self.places) + count - 1), axis=1)[:, :count]
        place = np.sort(turns, axis=1) - np.arange(count) + self.places.start
        return Slots(place, np.full(place.shape, _WAITING, np.int32), np.zeros(place.shape, bool))

    def filled(
        self, slots: Slots, state: State, path: Ints, draws: StudentDraws, askable: Mask | None
    ) -> Slots:
        """With items in the slots of the stage that has just opened, or in all if the test is over.

        Student i stands at row `path[i]` of `state`, and can be asked the new items `askable[i]`.
        """
        ended = state.offered[path, :1] < 0
        steps = state.step + np.arange(state.offered.shape[1])
        breaks, wanted = self._breaks(state)[path], slots.place
        if self.one_stage:  # No later request could bring a slot that lies past its last break.
            wanted = np.minimum(wanted, (breaks * steps).max(axis=1, keepdims=True))
        fits = breaks[:, None, :] & (steps >= wanted[:, :, None])
        due = (slots.item == _WAITING) & (fits.any(axis=2) | ended)
        place = np.where(due, steps[fits.argmax(axis=2)], slots.place)
        alone = np.where(due, ended | self.item_by_item & (place == state.step), slots.alone)
        item, first = slots.item.copy(), len(self.tracker.pool)
        for slot in np.flatnonzero(due.any(axis=0)).tolist():
            rows = np.flatnonzero(due[:, slot])
            shown = np.maximum(item[rows, :slot] - first, NO_ITEM)
            posterior = state.take(path[rows]).informed(self.tracker).posterior
            view = View(self.bank, posterior, shown, np.zeros(shown.shape, np.int8), state.step)
            theirs = draws.take(rows).fork(int(Purpose.PRETEST_ITEMS)).fork(slot)
            chosen = self._assigned(view, None if askable is None else askable[rows], theirs)
            item[rows, slot] = np.where(chosen == NO_ITEM, NO_ITEM, first + chosen)
        return Slots(place, item, alone)

    def _assigned(self, view: View, askable: Mask | None, draws: StudentDraws) -> Ints:
        allowed = np.ones((len(view), len(self.bank)), bool)
        for mask in (askable, self.wanted):
            allowed &= True if mask is None else mask
        view, availability = (
            replace(view, takers=self.takers),
            Availability(allowed, np.arange(len(view))),
        )
        return picking.best_items(self.pretest.assign, view, availability, draws)[0]

    def _breaks(self, state: State) -> Mask:
        """Before which of the items on offer a new one may come: never within a passage."""
        offered = np.maximum(state.offered, NO_ITEM)
        if (passages := self.tracker.pool.passages) is None:
            return offered != NO_ITEM
        last = state.asked[:, -1:] if state.step else np.full((len(state), 1), NO_ITEM)
        passage = np.append(passages.of_item, NO_ITEM)[np.hstack([last, offered])]
        return (offered != NO_ITEM) & ((passage[:, 1:] == NO_ITEM) | (np.diff(passage) != 0))
