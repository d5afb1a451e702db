"""The selectors under a blueprint: every item comes from a shadow test that keeps it."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask, blocks
from cat_sim.assembly.shadow import Shadow, ShadowTests, clip_infinite
from cat_sim.data.availability import Availability
from cat_sim.draws import StudentDraws
from cat_sim.engine import picking
from cat_sim.engine.design import Design
from cat_sim.engine.selectors import Choice, Selector
from cat_sim.engine.state import Purpose, State, StopReason
from cat_sim.protocols import FirstStage, ItemRule, traits

_STAGE_DRAWS = 20
"""A stage that breaks the blueprint is drawn again, so that those which keep it keep their odds."""


@dataclass(frozen=True, eq=False)
class _ShadowSelector(Selector):
    """A selector whose memory of a student is their latest `Shadow`."""

    tests: ShadowTests

    def initial_memory(self, students: int) -> NDArray[Any]:
        return np.full(students, None)

    def must_go_on(self, state: State) -> Mask:
        assert state.memory is not None
        return np.array(list(map(self.tests.unmet, state.memory, state.asked)), bool)

    def choose(self, design: Design, state: State) -> Choice:
        rows, choices = np.arange(len(state)), []
        for block in blocks(len(state), len(design.tracker.bank)):
            part = state.take(rows[block])
            allowed = design.available(part, cap=False)
            eligible = allowed if design.exposure is None else design.available(part)
            choices.append(self._choose_block(design, part, allowed, eligible))
        items, memories, tied = zip(*choices, strict=True)
        return Choice(np.concatenate(items), np.concatenate(memories), any(tied))

    @abstractmethod
    def _choose_block(self, design: Design, state: State, allowed: Mask, eligible: Mask) -> Choice:
        """Choose among the (B, J) `allowed` items. Exposure control prefers the `eligible` ones."""


@dataclass(frozen=True, eq=False)
class ShadowRuleSelector(_ShadowSelector):
    """Assembles the test with the rule's highest total score, and lets the rule pick from it."""

    rule: ItemRule

    def deterministic(self, state: State) -> bool:
        return traits(self.rule).deterministic

    def _choose_block(self, design: Design, state: State, allowed: Mask, eligible: Mask) -> Choice:
        assert state.memory is not None
        view, draws = design.view(state), state.draws_for(Purpose.SELECTION)
        ranking = traits(self.rule).ranking or self.rule
        scores = picking.scores_of(ranking, replace(view, allowed=allowed), draws)
        # Where a stop rule may end the test early, the minimums are due by that length.
        deadline = design.strategy.earliest_stop(design.length)
        may_stop = deadline < design.length and not self.tests.blueprint.fixes_length
        shadows, candidates = state.memory.copy(), np.zeros(allowed.shape, bool)
        for row, asked in enumerate(state.asked):
            tie_draws, gains = _tie_draws(state, row), scores[row]
            if design.exposure is not None and design.exposure.tightened:
                gains = _randomize_ineligible(gains, eligible[row], tie_draws)
            shadows[row] = shadow = self.tests.assemble(
                gains, asked, shadows[row], tie_draws, allowed[row], eligible[row]
            )
            next_items = self.tests.candidates(shadow, asked, scores[row])
            if may_stop:
                next_items = self.tests.most_needed(shadow, asked, next_items, deadline)
            candidates[row, next_items] = True
        availability = Availability(candidates, np.arange(len(state)))
        items, tied = picking.best_items(self.rule, view, availability, draws)
        return Choice(items[:, None], shadows, tied or any(shadow.tied for shadow in shadows))


@dataclass(frozen=True, eq=False)
class ShadowStageSelector(_ShadowSelector):
    """Draws several items at once, and offers as many of them as a shadow test can hold."""

    stage: FirstStage
    size: int

    def _choose_block(self, design: Design, state: State, allowed: Mask, eligible: Mask) -> Choice:
        assert state.memory is not None
        size, blueprint = min(self.size, design.length - state.step), self.tests.blueprint
        histories = zip(state.asked, state.memory, strict=True)
        drawable = eligible & [self.tests.open_within(size, *history) for history in histories]
        on_form = np.zeros(allowed.shape[1], bool)
        if self.stage is design.strategy.first and len(design.form):
            on_form[design.form] = True
            allowed = allowed & on_form if design.strategy.then is None else allowed
            eligible = allowed & (eligible | on_form)
        view = replace(design.view(state), allowed=drawable)
        draws = state.draws_for(Purpose.SELECTION)
        items = np.full((len(state), size), StopReason.BANK_EXHAUSTED, np.int32)
        # `kept` is how many drawn items each student's best attempt has kept, or -1 before any.
        shadows, kept, rows = state.memory.copy(), np.full(len(state), -1), np.arange(len(state))
        # A passage brings its own items along, so a stage of scattered ones can never be kept.
        attempts = 1 if blueprint.variables.has_passages else _STAGE_DRAWS
        for attempt in range(attempts):
            fresh = draws.fork(_STAGE_DRAWS + attempt) if attempt else draws
            drawn = picking.bundles(self.stage, view.take(rows), size, fresh.take(rows))
            worth_solving = ~blueprint.plainly_broken(np.column_stack([state.asked[rows], drawn]))
            worth_solving |= (kept[rows] < 0) & (attempt == attempts - 1)
            for row, wanted in zip(rows[worth_solving], drawn[worth_solving], strict=True):
                shadow, stage = self._fit(state, row, wanted, on_form, allowed[row], eligible[row])
                if (count := np.isin(stage, wanted).sum()) > kept[row]:
                    shadows[row], items[row, : len(stage)], kept[row] = shadow, stage, count
            if not len(rows := rows[kept[rows] < (drawn != NO_ITEM).sum(axis=1)]):
                break
        return Choice(items, shadows)

    def _fit(
        self, state: State, row: int, wanted: Ints, on_form: Mask, allowed: Mask, eligible: Mask
    ) -> tuple[Shadow, Ints]:
        """Assemble the test with the most of the form and then of `wanted`, and list its stage."""
        assert state.memory is not None
        draws, asked, length = _tie_draws(state, row), state.asked[row], self.tests.blueprint.length
        # The random scores of a whole test add up to less than one wanted item's.
        scores = draws.uniform(len(allowed))[0] / (2 * length)
        in_order = wanted[wanted != NO_ITEM]
        scores[in_order] = 1 + scores.max() * np.linspace(1, 0, len(in_order))
        scores[on_form] += length
        shadow = self.tests.assemble(scores, asked, state.memory[row], draws, allowed, eligible)
        for _ in wanted:
            if len(candidates := self.tests.candidates(shadow, asked, scores)):
                asked = np.append(asked, candidates[scores[candidates].argmax()])
        return shadow, asked[state.step :]


def _randomize_ineligible(scores: Floats, eligible: Mask, draws: StudentDraws) -> Floats:
    """Score ineligible items at random, so that tests which need some take different ones."""
    scores = clip_infinite(scores)
    least, most = np.nanmin(scores), np.nanmax(scores)
    return np.where(eligible, scores, least + (most - least) * draws.uniform(len(scores))[0])


def _tie_draws(state: State, row: int) -> StudentDraws:
    """One student's draws. They are the same at every step, so a broken tie costs no new search."""
    return state.draws.take(slice(row, row + 1)).fork(int(Purpose.REPAIR))
