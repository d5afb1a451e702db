"""Branch and bound on one warm linear programme.

Successive shadow tests differ little. So the last one is the incumbent, its basis starts the
simplex, and most steps end at the root. HiGHS forgets all else between calls, so that a result
depends on the arguments alone, and never on who was solved before.
"""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
from highspy import HighsBasis

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.assembly.programme import Found, Programme, solved
from cat_sim.assembly.rounding import Rounding

_WHOLE = 1e-7
_BETTER = 1e-7
# Beyond this many nodes, the cuts and heuristics of HiGHS's own search repay their cost.
_MAX_NODES = 300
_SIMPLEX: dict[str, Any] = {
    "presolve": "off",
    "solver": "simplex",
    "simplex_scale_strategy": 0,
    "simplex_dual_edge_weight_strategy": 2,
    "dual_simplex_cost_perturbation_multiplier": 0.0,
}


@dataclass(frozen=True, eq=False)
class Solution:
    chosen: Mask
    basis: HighsBasis | None = None
    """Of the linear relaxation, to start the next solve from."""
    proven: bool = True
    """False once a search for this student's test has run out of effort."""

    def __reduce__(self) -> tuple[Any, ...]:
        statuses = self.basis and (self.basis.col_status, self.basis.row_status)
        return _solution, (self.chosen, statuses, self.proven)


def _solution(chosen: Mask, statuses: tuple[list[Any], list[Any]] | None, proven: bool) -> Solution:
    if statuses is None:
        return Solution(chosen, None, proven)
    basis = HighsBasis()
    basis.col_status, basis.row_status = statuses
    basis.valid, basis.alien = True, False
    return Solution(chosen, basis, proven)


class Solver:
    """Solves one programme again and again. Each thread has its own copy of the model."""

    def __init__(self, programme: Programme, passage: Ints) -> None:
        """`passage` is that of each item, or -1. The passages are the variables after the items."""
        self.programme, self.passage = programme, passage
        self._rounding = Rounding.of(programme, passage)
        self._tight = self._rounding.added_to(programme)
        self._local = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Solver, (self.programme, self.passage)

    def best(
        self,
        gains: Floats,
        low: Mask,
        high: Mask,
        last: Solution | None,
        programme: Programme,
    ) -> Solution | None:
        """The best test that has all of `low` and nothing outside `high`, if one is found.

        `programme` is the solver's own with other bounds on its rows.
        """
        programme = (
            self._tight if programme is self.programme else self._rounding.added_to(programme)
        )
        if not hasattr(self._local, "relaxation"):
            self._local.relaxation = _Relaxation(self._tight)
        relaxation: _Relaxation = self._local.relaxation
        relaxation.restart(programme, gains, last.basis if last else None)
        fits = last is not None and ((low <= last.chosen) & (last.chosen <= high)).all()
        incumbent = last.chosen if last and fits else None
        found, basis = self._search(relaxation, gains, low, high, incumbent)
        # The long search is not tried again for a student on whom it has failed.
        affordable = last is None or last.proven
        if not found.proven and affordable:
            longer, basis = programme.best(gains, low, high), None
            if longer.proven or _total(gains, longer.chosen) > _total(gains, found.chosen):
                found = longer
        if found.chosen is None:
            return None
        return Solution(found.chosen, basis, found.proven and affordable)

    def _search(
        self, relaxation: "_Relaxation", gains: Floats, low: Mask, high: Mask, best: Mask | None
    ) -> tuple[Found, HighsBasis | None]:
        """It gives up where the tree grows too large, or the simplex stalls."""
        record, basis = _total(gains, best), None
        waiting = [(np.inf, low, high)]
        for node in range(_MAX_NODES):
            while waiting and waiting[-1][0] <= record + _BETTER:
                waiting.pop()
            if not waiting:
                return Found(best, True), basis
            _, ones, possible = waiting.pop()
            # The root is solved to the end, for its basis.
            try:
                bound = relaxation.bound(ones, possible, record if node else -np.inf)
            except ArithmeticError:
                break
            if not node and bound > -np.inf:
                basis = relaxation.highs.getBasis()
            if bound <= record + _BETTER:
                continue
            values = np.array(relaxation.highs.getSolution().col_value)
            if (variable := self._fractional(values)) is None:
                best, record = values > 0.5, bound
                continue
            # Depth first, with the variable at 1 before 0: that finds good tests soonest.
            it = np.arange(len(values)) == variable
            waiting += [(bound, ones, possible & ~it), (bound, ones | it, possible)]
        return Found(best, False), basis

    def _fractional(self, values: Floats) -> int | None:
        """The passage, or else the item, that is nearest to 1 without being whole."""
        unsettled = np.where(values < 1 - _WHOLE, values, 0)
        for start in (len(self.passage), 0):
            if unsettled[start:].max(initial=0) > _WHOLE:
                return start + int(unsettled[start:].argmax())
        return None


def _total(gains: Floats, chosen: Mask | None) -> float:
    return -np.inf if chosen is None else float(gains @ chosen)


class _Relaxation:
    """The programme with variables anywhere from 0 to 1. Only what has changed goes to HiGHS."""

    def __init__(self, programme: Programme) -> None:
        self.programme, none = programme, np.zeros(programme.width, bool)
        self.low, self.high = none, ~none
        self.highs: Any = programme.in_highs(np.zeros(programme.width), self.low, self.high, none)
        for option, value in _SIMPLEX.items():
            self.highs.setOptionValue(option, value)

    def restart(self, programme: Programme, gains: Floats, basis: HighsBasis | None) -> None:
        self.highs.clearSolver()
        if programme is not self.programme:
            lower, upper, before = programme.lower, programme.upper, self.programme
            for row in np.flatnonzero((lower != before.lower) | (upper != before.upper)):
                self.highs.changeRowBounds(row, lower[row], upper[row])
            self.programme = programme
        self.highs.changeColsCost(len(gains), np.arange(len(gains), dtype=np.int32), -gains)
        if basis is not None:
            self.highs.setBasis(basis)

    def bound(self, low: Mask, high: Mask, record: float) -> float:
        """The optimum, or minus infinity as soon as it is sure not to reach `record`."""
        changed = np.flatnonzero((low != self.low) | (high != self.high))
        self.highs.changeColsBounds(len(changed), changed, low[changed], high[changed])
        self.low, self.high = low.copy(), high.copy()
        self.highs.setOptionValue("objective_bound", -record)
        return -self.highs.getObjectiveValue() if solved(self.highs) else -np.inf
