"""Passages without a blueprint: whoever is given one item is given its whole passage."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask, blocks
from cat_sim.data.pool import Passages
from cat_sim.draws import StudentDraws
from cat_sim.engine import picking
from cat_sim.engine.release import Release
from cat_sim.engine.selector import Choice, Selector
from cat_sim.engine.selectors import ByRule, FirstThen, InStages
from cat_sim.engine.state import State
from cat_sim.protocols import ItemRule, View, traits


def by_passage(selector: Selector, passages: Passages) -> Selector:
    """A plain selector, made to ask the items of a passage together."""
    alone = len(passages.ids) + np.arange(len(passages.of_item))
    unit = np.unique(np.where(passages.of_item < 0, alone, passages.of_item), return_inverse=True)[
        1
    ]
    if isinstance(selector, FirstThen):
        return FirstThen(by_passage(selector.first, passages), by_passage(selector.then, passages))
    if isinstance(selector, ByRule) and traits(selector.rule).deterministic:
        selector = ByRule(_PassageMean(selector.rule, unit))
    # A fixed form has the items that were listed, and no others.
    is_form = isinstance(selector, InStages) and traits(selector.stage).form_order is not None
    if isinstance(selector, InStages) and traits(selector.stage).form_order == "listed":
        return selector
    return ByPassage(selector, unit, whole=not is_form)


@dataclass(frozen=True, eq=False)
class ByPassage(Selector):
    """Offers the passages of the items that `leader` chooses, until it has as many items."""

    leader: Selector
    unit: Ints
    """Each item's passage. An item that stands alone has a number of its own."""
    whole: bool

    def deterministic(self, state: State) -> bool:
        return self.leader.deterministic(state)

    def choose(self, release: Release, state: State) -> Choice:
        rows, offers, drawn = np.arange(len(state)), [], False
        for block in blocks(len(state), len(self.unit)):
            part = self._without_past_passages(state.take(rows[block]))
            leads, _, tied = self.leader.choose(release, part)
            offers.append(self._passages(release, part, leads))
            drawn |= tied
        return Choice(np.concatenate(offers), drawn=drawn)

    def _without_past_passages(self, state: State) -> State:
        met = np.zeros((len(state), self.unit.max() + 1), bool)
        np.put_along_axis(met, self.unit[state.asked], True, axis=1)
        askable = np.ascontiguousarray(~met[:, self.unit])
        if state.askable is not None:
            askable &= state.askable[state.seat]
        return replace(state, askable=askable, seat=np.arange(len(state)))

    def _passages(self, release: Release, state: State, leads: Ints) -> Ints:
        """Item by item, since `content` and `enemies` may close some on the way."""
        rows, turn = np.arange(len(state)), self._turns(leads)
        wanted, uncapped = (leads >= 0).sum(axis=1), replace(release, exposure=None)
        width = min(leads.shape[1] + np.bincount(self.unit).max() - 1, release.length - state.step)
        offers = np.full((len(state), width), NO_ITEM, np.int32)
        going: Mask = np.ones(len(state), bool)
        for column in range(width):
            available = uncapped.view(state, uncapped.availability(state)).available
            waiting = np.where(available, turn, np.inf)
            items = waiting.argmin(axis=1)
            goes_on = self.unit[items] == self.unit[offers[:, column - 1]]
            going &= np.isfinite(waiting[rows, items]) & ((column < wanted) | goes_on)
            if not going.any():
                break
            offers[going, column] = items[going]
            turn[turn <= turn[rows, items, None]] = np.inf
            state = state.after(offers[:, column], np.zeros(len(state), np.int8))
        return offers

    def _turns(self, leads: Ints) -> Floats:
        """(B, J) when each item is due: by its passage's first lead, then by the pool's order."""
        size = len(self.unit)
        rows, columns = np.nonzero(leads >= 0)
        first = np.full((len(leads), self.unit.max() + 1), np.inf)
        np.minimum.at(first, (rows, self.unit[leads[rows, columns]]), columns)
        turns = first[:, self.unit] * size + np.arange(size)
        if not self.whole:
            chosen = np.zeros(turns.shape, bool)
            chosen[rows, leads[rows, columns]] = True
            turns[~chosen] = np.inf
        return turns


@dataclass(frozen=True, eq=False)
class _PassageMean:
    """The mean score of a passage's available items, given to the first of them alone."""

    rule: ItemRule
    unit: Ints
    deterministic = True

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        size, available = len(self.unit), view.available
        members = csr_array((np.ones(size), (np.arange(size), self.unit)))
        scores = np.where(available, picking.checked_scores(self.rule, view, draws), 0)
        means = (scores @ members) / (available @ members).clip(min=1)
        rows, items = np.nonzero(available)
        first = np.full(means.shape, size)
        np.minimum.at(first, (rows, self.unit[items]), items)
        return np.where(first[:, self.unit] == np.arange(size), means[:, self.unit], -np.inf)
