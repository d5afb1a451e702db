"""Passages without a blueprint: whoever is given one item is given its whole passage."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask, blocks
from cat_sim.data.pool import Passages
from cat_sim.draws import StudentDraws
from cat_sim.engine import picking
from cat_sim.engine.design import Design
from cat_sim.engine.selectors import Choice, RuleSelector, Selector, StageSelector
from cat_sim.engine.state import State
from cat_sim.protocols import ItemRule, View, traits


def keep_passages_together(
    selector: RuleSelector | StageSelector, passages: Passages | None
) -> Selector:
    """Make a selector ask the items of a passage together, if the pool has passages."""
    form_order = traits(selector.stage).form_order if isinstance(selector, StageSelector) else None
    if passages is None or form_order == "listed":
        return selector
    own_numbers = len(passages.ids) + np.arange(len(passages.of_item))
    numbers = np.where(passages.of_item < 0, own_numbers, passages.of_item)
    passage_of = np.unique(numbers, return_inverse=True)[1]
    if isinstance(selector, RuleSelector) and traits(selector.rule).deterministic:
        selector = RuleSelector(_PassageMean(selector.rule, passage_of))
    return PassageSelector(selector, passage_of, whole=form_order is None)


@dataclass(frozen=True, eq=False)
class PassageSelector(Selector):
    """Offers the passages of the items that another selector picks, until it has as many items."""

    inner: Selector
    passage_of: Ints
    """Each item's passage. An item that stands alone counts as a passage of its own."""
    whole: bool
    """False for a fixed form, which has only the items that were listed."""

    def deterministic(self, state: State) -> bool:
        return self.inner.deterministic(state)

    def choose(self, design: Design, state: State) -> Choice:
        rows, offers, any_tie = np.arange(len(state)), [], False
        for block in blocks(len(state), len(self.passage_of)):
            part = self._close_past_passages(state.take(rows[block]))
            picks, _, tied = self.inner.choose(design, part)
            offers.append(self._expand(design, part, picks))
            any_tie |= tied
        return Choice(np.concatenate(offers), tied=any_tie)

    def _close_past_passages(self, state: State) -> State:
        met = np.zeros((len(state), self.passage_of.max() + 1), bool)
        np.put_along_axis(met, self.passage_of[state.asked], True, axis=1)
        askable = np.ascontiguousarray(~met[:, self.passage_of])
        if state.askable is not None:
            askable &= state.askable[state.askable_row]
        return replace(state, askable=askable, askable_row=np.arange(len(state)))

    def _expand(self, design: Design, state: State, picks: Ints) -> Ints:
        """List the picks' passages item by item, since the content rules may close some items."""
        rows, positions = np.arange(len(state)), self._positions(picks)
        wanted, largest = (picks >= 0).sum(axis=1), np.bincount(self.passage_of).max()
        width = min(picks.shape[1] + largest - 1, design.length - state.step)
        offers = np.full((len(state), width), NO_ITEM, np.int32)
        going: Mask = np.ones(len(state), bool)
        for column in range(width):
            waiting = np.where(design.available(state, cap=False), positions, np.inf)
            items = waiting.argmin(axis=1)
            same_passage = self.passage_of[items] == self.passage_of[offers[:, column - 1]]
            going &= np.isfinite(waiting[rows, items]) & ((column < wanted) | same_passage)
            if not going.any():
                break
            offers[going, column] = items[going]
            positions[positions <= positions[rows, items, None]] = np.inf
            state = state.after(offers[:, column], np.zeros(len(state), np.int8))
        return offers

    def _positions(self, picks: Ints) -> Floats:
        """Order the (B, J) items by their passage's first pick, and then as the pool has them.

        An item that is not to be offered gets infinity.
        """
        size = len(self.passage_of)
        rows, columns = np.nonzero(picks >= 0)
        first_pick = np.full((len(picks), self.passage_of.max() + 1), np.inf)
        np.minimum.at(first_pick, (rows, self.passage_of[picks[rows, columns]]), columns)
        positions = first_pick[:, self.passage_of] * size + np.arange(size)
        if not self.whole:
            picked = np.zeros(positions.shape, bool)
            picked[rows, picks[rows, columns]] = True
            positions[~picked] = np.inf
        return positions


@dataclass(frozen=True, eq=False)
class _PassageMean:
    """A rule that scores only the first available item of a passage, by the mean over them all."""

    rule: ItemRule
    passage_of: Ints
    deterministic = True

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        passage_of, size, available = self.passage_of, len(self.passage_of), view.available
        members = csr_array((np.ones(size), (np.arange(size), passage_of)))
        scores = np.where(available, picking.checked_scores(self.rule, view, draws), 0)
        means = (scores @ members) / (available @ members).clip(min=1)
        rows, items = np.nonzero(available)
        first = np.full(means.shape, size)
        np.minimum.at(first, (rows, passage_of[items]), items)
        return np.where(first[:, passage_of] == np.arange(size), means[:, passage_of], -np.inf)
