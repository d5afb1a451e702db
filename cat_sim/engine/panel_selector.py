"""The selector of a multistage test, which offers one module of a panel at a time."""

from dataclasses import dataclass

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask
from cat_sim.assembly.panel import Routes
from cat_sim.engine.design import Design
from cat_sim.engine.selectors import Choice, Selector
from cat_sim.engine.state import Purpose, State, StopReason

_NOT_BEGUN = -1


@dataclass(frozen=True, eq=False)
class PanelSelector(Selector):
    """Routes each student to their next module, less the items that they cannot be asked.

    A student's memory is their latest module, and the top score of all their modules so far.
    """

    routes: Routes
    route_by: str

    def initial_memory(self, students: int) -> Ints:
        return np.tile([_NOT_BEGUN, 0], (students, 1))

    def deterministic(self, state: State) -> bool:
        return state.step > 0 or len(self.routes.first) == 1

    def choose(self, design: Design, state: State) -> Choice:
        assert state.memory is not None
        memory, waiting = state.memory.copy(), np.ones(len(state), bool)
        modules, full_marks = memory.T
        marks = np.array([design.tracker.pool.top_scores[one].sum() for one in self.routes.items])
        items = np.full((len(state), max(map(len, self.routes.items))), NO_ITEM, np.int32)
        # A student who can be asked nothing of a module keeps waiting, and is routed on from it.
        while waiting.any():
            module = modules[waiting][0]
            rows = np.flatnonzero(waiting & (modules == module))
            if module != _NOT_BEGUN and not len(self.routes.forks[module].modules):
                items[rows, 0] = StopReason.LENGTH if state.step else StopReason.BANK_EXHAUSTED
            else:
                part = state.take(rows)
                modules[rows] = self._next_modules(design, part, module, full_marks[rows])
                full_marks[rows] += marks[modules[rows]]
                items[rows] = self._offers(modules[rows], design.available(part), items.shape[1])
            waiting[rows] = items[rows, 0] == NO_ITEM
        return Choice(items, memory)

    def _next_modules(self, design: Design, state: State, module: int, full_marks: Ints) -> Ints:
        if module == _NOT_BEGUN:
            uniform = state.draws_for(Purpose.SELECTION).uniform(1)[:, 0]
            return self.routes.first[(uniform * len(self.routes.first)).astype(int)]
        modules, cuts = self.routes.forks[module]
        if self.route_by == "information":
            # With several concepts, information counts by how much is still unknown along it.
            view = design.view(state)
            gains = view.information() * view.variance()
            totals = [gains[:, self.routes.items[one]].sum(axis=1) for one in modules]
            return modules[np.argmax(totals, axis=0)]
        if self.route_by == "score":
            return modules[np.searchsorted(cuts, _total_score(design, state, full_marks), "right")]
        return modules[np.searchsorted(cuts, state.posterior.mean.mean(axis=1), "right")]

    def _offers(self, modules: Ints, available: Mask, width: int) -> Ints:
        """List the available items of each student's module in order, padded with -1."""
        offers = np.full((len(modules), width), NO_ITEM, np.int32)
        for module in np.unique(modules):
            rows, items = np.flatnonzero(modules == module), self.routes.items[module]
            kept = available[np.ix_(rows, items)]
            order = np.argsort(~kept, axis=1, kind="stable")
            padded = np.where(kept, items, NO_ITEM)
            offers[rows, : len(items)] = np.take_along_axis(padded, order, axis=1)
        return offers


def _total_score(design: Design, state: State, full_marks: Ints) -> Floats:
    """Scale each total score up to `full_marks`, so that an item left out is not counted wrong."""
    possible = design.tracker.pool.top_scores[state.asked].sum(axis=1)
    scaled = state.answered.sum(axis=1) * full_marks / possible.clip(1)
    return np.where(possible > 0, scaled, full_marks / 2)
