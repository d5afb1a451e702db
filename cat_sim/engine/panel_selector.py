"""Multistage tests: each offer is one module of a panel."""

from dataclasses import dataclass

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask
from cat_sim.assembly.routes import Fork, Routes
from cat_sim.engine.release import Release
from cat_sim.engine.selector import Choice, Selector
from cat_sim.engine.state import Purpose, State, StopReason

_NOT_BEGUN = -1


@dataclass(frozen=True, eq=False)
class ByPanel(Selector):
    """Items that a student cannot be asked are left out of their module.

    A student's memory is their latest module, and the top score of all their modules so far.
    """

    routes: Routes
    route: str

    def memory(self, students: int) -> Ints:
        return np.tile([_NOT_BEGUN, 0], (students, 1))

    def deterministic(self, state: State) -> bool:
        return state.step > 0 or len(self.routes.first) == 1

    def choose(self, release: Release, state: State) -> Choice:
        assert state.memory is not None
        memory, waiting = state.memory.copy(), np.ones(len(state), bool)
        modules, marks = memory.T
        tops = np.array([release.tracker.pool.top_scores[one].sum() for one in self.routes.items])
        items = np.full((len(state), max(map(len, self.routes.items))), NO_ITEM, np.int32)
        while waiting.any():
            module = modules[waiting][0]
            rows = np.flatnonzero(waiting & (modules == module))
            if module != _NOT_BEGUN and not len(self.routes.forks[module].modules):
                items[rows, 0] = StopReason.LENGTH if state.step else StopReason.BANK_EXHAUSTED
            else:
                part = state.take(rows)
                modules[rows] = self._next(release, part, module, marks[rows])
                marks[rows] += tops[modules[rows]]
                available = release.view(part, release.availability(part)).available
                items[rows] = self._offers(modules[rows], available, items.shape[1])
            waiting[rows] = items[rows, 0] == NO_ITEM
        return Choice(items, memory)

    def _next(self, release: Release, state: State, module: int, marks: Ints) -> Ints:
        if module == _NOT_BEGUN:
            uniform = state.draws_for(Purpose.SELECTION).uniform(1)[:, 0]
            return self.routes.first[(uniform * len(self.routes.first)).astype(int)]
        fork = self.routes.forks[module]
        if self.route == "information":
            return self._most_informative(release, state, fork)
        by_score = self.route == "score"
        reached = _score(release, state, marks) if by_score else state.posterior.mean.mean(axis=1)
        return fork.modules[np.searchsorted(fork.cuts, reached, side="right")]

    def _most_informative(self, release: Release, state: State, fork: Fork) -> Ints:
        # With several concepts, information counts by how much is still unknown along it.
        view = release.view(state)
        gains = view.information() * view.variance()
        totals = [gains[:, self.routes.items[module]].sum(axis=1) for module in fork.modules]
        return fork.modules[np.argmax(totals, axis=0)]

    def _offers(self, modules: Ints, available: Mask, width: int) -> Ints:
        offers = np.full((len(modules), width), NO_ITEM, np.int32)
        for module in np.unique(modules):
            rows, items = np.flatnonzero(modules == module), self.routes.items[module]
            kept = available[np.ix_(rows, items)]
            order = np.argsort(~kept, axis=1, kind="stable")
            offers[rows, : len(items)] = np.take_along_axis(
                np.where(kept, items, NO_ITEM), order, 1
            )
        return offers


def _score(release: Release, state: State, marks: Ints) -> Floats:
    """The total score, scaled up to `marks` so that an item left out does not count as wrong."""
    possible = release.tracker.pool.top_scores[state.asked].sum(axis=1)
    return np.where(possible > 0, state.answered.sum(axis=1) * marks / possible.clip(1), marks / 2)
