"""Selection under `constraints`: every item comes from a shadow test that keeps them all."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask, blocks
from cat_sim.assembly.shadow import Shadow, ShadowTests, finite
from cat_sim.data.availability import Availability
from cat_sim.draws import StudentDraws
from cat_sim.engine import picking
from cat_sim.engine.release import Release
from cat_sim.engine.selector import Choice, Selector
from cat_sim.engine.state import Purpose, State, StopReason
from cat_sim.protocols import FirstStage, ItemRule, traits

# A stage that breaks the blueprint is drawn again, so that those which keep it keep their odds.
_STAGE_DRAWS = 20


@dataclass(frozen=True, eq=False)
class Shadowed(Selector):
    """A student's memory is their latest `Shadow`."""

    tests: ShadowTests
    pilot_students: int = field()

    def memory(self, students: int) -> NDArray[Any]:
        return np.full(students, None)

    def owes(self, release: Release, state: State) -> Mask:
        assert state.memory is not None
        pairs = zip(state.memory, state.asked, strict=True)
        return np.array([self.tests.unmet(shadow, asked).any() for shadow, asked in pairs], bool)

    def choose(self, release: Release, state: State) -> Choice:
        rows = np.arange(len(state))
        parts = [
            self._choose(release, state.take(rows[block]))
            for block in blocks(len(state), len(release.tracker.bank))
        ]
        items, memories, drawn = zip(*parts, strict=True)
        return Choice(np.concatenate(items), np.concatenate(memories), any(drawn))

    @abstractmethod
    def _choose(self, release: Release, state: State) -> Choice:
        """`choose`, for so few students that a table of them by items is small."""


@dataclass(frozen=True, eq=False)
class ShadowedRule(Shadowed):
    """The shadow test has the highest total score, and the rule picks among its free items."""

    rule: ItemRule
    deadline: int | None
    """The length from which a stop rule may end the test, so that minimums are due by then."""

    def deterministic(self, state: State) -> bool:
        return traits(self.rule).deterministic

    def _choose(self, release: Release, state: State) -> Choice:
        assert state.memory is not None
        allowed, eligible = _permitted(release, state)
        view = replace(release.view(state), allowed=allowed)
        draws = state.draws_for(Purpose.SELECTION)
        scores = picking.scores_of(traits(self.rule).ranking or self.rule, view, draws)
        shadows, candidates = state.memory.copy(), np.zeros(allowed.shape, bool)
        for row, asked in enumerate(state.asked):
            own, gains = _draws_of(state, row), scores[row]
            if release.exposure is not None and release.exposure.tightened:
                gains = _closed_at_random(gains, eligible[row], own)
            shadows[row] = shadow = self.tests.assemble(
                gains, asked, shadows[row], own, allowed[row], eligible[row]
            )
            next_ones = self.tests.candidates(shadow, asked, scores[row])
            if self.deadline is not None:
                next_ones = self.tests.most_needed(shadow, asked, next_ones, self.deadline)
            candidates[row, next_ones] = True
        availability = Availability(candidates, np.arange(len(state)))
        items, tied = picking.best_items(self.rule, release.view(state), availability, draws)
        return Choice(items[:, None], shadows, tied or any(shadow.drawn for shadow in shadows))


@dataclass(frozen=True, eq=False)
class ShadowedStage(Shadowed):
    """Several items at once, of which the shadow test holds as many as it can."""

    stage: FirstStage
    size: int

    def _choose(self, release: Release, state: State) -> Choice:
        assert state.memory is not None
        size = min(self.size, release.length - state.step)
        allowed, eligible = _permitted(release, state)
        soon = [self.tests.soon(*one, size) for one in zip(state.memory, state.asked, strict=True)]
        drawable, on_form = eligible & soon, np.zeros(allowed.shape[1], bool)
        if self.stage is release.strategy.first and len(release.form):
            on_form[release.form] = True
            allowed = allowed & on_form if release.strategy.then is None else allowed
            eligible = allowed & (eligible | on_form)
        view = replace(release.view(state), allowed=drawable)
        draws = state.draws_for(Purpose.SELECTION)
        items = np.full((len(state), size), StopReason.BANK_EXHAUSTED, np.int32)
        shadows, kept = state.memory.copy(), np.full(len(state), -1)
        rows, assembly = np.arange(len(state)), self.tests.assembly
        # A passage brings its own items along, so a stage of scattered ones can never be kept.
        attempts = 1 if len(assembly.variables.in_passage) else _STAGE_DRAWS
        for attempt in range(attempts):
            anew = (draws.fork(_STAGE_DRAWS + attempt) if attempt else draws).take(rows)
            plans = picking.bundles(self.stage, view.take(rows), size, anew)
            hopeful = ~assembly.plainly_broken(np.column_stack([state.asked[rows], plans]))
            hopeful |= (kept[rows] < 0) & (attempt == attempts - 1)
            for row, plan in zip(rows[hopeful], plans[hopeful], strict=True):
                shadow, stage = self._nearest(
                    state, row, plan, on_form, allowed[row], eligible[row]
                )
                if (count := np.isin(stage, plan).sum()) > kept[row]:
                    shadows[row], items[row, : len(stage)], kept[row] = shadow, stage, count
            if not len(rows := rows[kept[rows] < (plans != NO_ITEM).sum(axis=1)]):
                break
        return Choice(items, shadows)

    def _nearest(
        self, state: State, row: int, plan: Ints, on_form: Mask, allowed: Mask, eligible: Mask
    ) -> tuple[Shadow, Ints]:
        """The shadow test with the most of a plan, then of the form, and its next items."""
        assert state.memory is not None
        draws, asked, planned = _draws_of(state, row), state.asked[row], plan[plan != NO_ITEM]
        scores = draws.uniform(len(allowed))[0] / (2 * self.tests.assembly.length)
        scores[planned] = 1 + scores.max() * np.linspace(1, 0, len(planned))
        scores[on_form] += self.tests.assembly.length
        shadow = self.tests.assemble(scores, asked, state.memory[row], draws, allowed, eligible)
        for _ in plan:
            if len(candidates := self.tests.candidates(shadow, asked, scores)):
                asked = np.append(asked, candidates[scores[candidates].argmax()])
        return shadow, asked[state.step :]


def _permitted(release: Release, state: State) -> tuple[Mask, Mask]:
    """(B, J) items that can be asked, and those that exposure control would let be."""
    uncapped = replace(release, exposure=None)
    allowed = uncapped.view(state, uncapped.availability(state)).available
    if release.exposure is None:
        return allowed, allowed
    return allowed, release.view(state, release.availability(state)).available


def _closed_at_random(scores: Floats, eligible: Mask, draws: StudentDraws) -> Floats:
    """With random scores for the closed items, so that those which a test needs vary."""
    scores = finite(scores)
    least, most = np.nanmin(scores), np.nanmax(scores)
    return np.where(eligible, scores, least + (most - least) * draws.uniform(len(scores))[0])


def _draws_of(state: State, row: int) -> StudentDraws:
    """The same at every step, so that a tie once settled stays so, and costs no new search."""
    return state.draws.take(slice(row, row + 1)).fork(int(Purpose.REPAIR))
