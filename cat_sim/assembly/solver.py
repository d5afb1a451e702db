"""The solver of shadow tests: branch and bound on one linear programme that stays loaded.

Successive shadow tests differ little. So the last one is the incumbent, its basis starts the
simplex, and most steps end at the root. HiGHS forgets all else between calls, so that a result
depends on the arguments alone, and never on which student was solved before.
"""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask
from cat_sim.assembly.programme import TOLERANCE, Programme, SearchResult, run_simplex

_MAX_NODES = 300
"""Beyond this many nodes, the cuts and heuristics of HiGHS's own search repay their cost."""

_SIMPLEX_OPTIONS: dict[str, Any] = {
    "presolve": "off",
    "solver": "simplex",
    "simplex_scale_strategy": 0,
    "simplex_dual_edge_weight_strategy": 2,
    "dual_simplex_cost_perturbation_multiplier": 0.0,
}


@dataclass(frozen=True, eq=False)
class Solution:
    """A shadow test, as the variables that are 1."""

    chosen: Mask
    basis: Any = None
    """The `HighsBasis` of the linear relaxation, from which the next solve starts."""
    proven: bool = True
    """False once a search for this student's test has reached its limit."""

    def __reduce__(self) -> tuple[Any, ...]:
        statuses = self.basis and (self.basis.col_status, self.basis.row_status)
        return _unpickle_solution, (self.chosen, statuses, self.proven)


class Solver:
    """Solves one programme again and again. Each thread has its own copy of the model."""

    def __init__(self, programme: Programme, passage_of: Ints) -> None:
        """`passage_of` has each item's passage, or -1. The passages are the last variables."""
        self.programme, self.passage_of = programme, passage_of
        self._cuts = _PassageCuts(programme, passage_of)
        self._with_cuts = self._cuts.add_to(programme)
        self._local = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Solver, (self.programme, self.passage_of)

    def best(
        self,
        gains: Floats,
        required: Mask,
        allowed: Mask,
        last: Solution | None,
        programme: Programme,
    ) -> Solution | None:
        """Find the best test that has every `required` variable and only `allowed` ones.

        `programme` is the solver's own, or the same with other bounds on its rows.
        """
        programme = self._with_cuts if programme is self.programme else self._cuts.add_to(programme)
        if not hasattr(self._local, "relaxation"):
            self._local.relaxation = _Relaxation(self._with_cuts)
        relaxation: _Relaxation = self._local.relaxation
        relaxation.restart(programme, gains, last.basis if last else None)
        incumbent = last.chosen if last and fits(last.chosen, required, allowed) else None
        found, basis = self._branch_and_bound(relaxation, gains, required, allowed, incumbent)
        # HiGHS's own search is long, and is not tried again for a student on whom it has failed.
        proven_so_far = last is None or last.proven
        if not found.proven and proven_so_far:
            longer, basis = programme.best(gains, required, allowed), None
            if longer.proven or _total(gains, longer.chosen) > _total(gains, found.chosen):
                found = longer
        if found.chosen is None:
            return None
        return Solution(found.chosen, basis, found.proven and proven_so_far)

    def _branch_and_bound(
        self,
        relaxation: "_Relaxation",
        gains: Floats,
        required: Mask,
        allowed: Mask,
        incumbent: Mask | None,
    ) -> tuple[SearchResult, Any]:
        """Return the result and the root's basis. It gives up if the tree or a simplex runs on."""
        best_total, basis = _total(gains, incumbent), None
        nodes = [(np.inf, required, allowed)]
        for number in range(_MAX_NODES):
            while nodes and nodes[-1][0] <= best_total + TOLERANCE:
                nodes.pop()
            if not nodes:
                return SearchResult(incumbent, proven=True), basis
            _, required, allowed = nodes.pop()
            try:
                # The root is solved to the end, for the sake of its basis.
                bound = relaxation.solve(required, allowed, best_total if number else -np.inf)
            except ArithmeticError:
                break
            if not number and bound > -np.inf:
                basis = relaxation.highs.getBasis()
            if bound <= best_total + TOLERANCE:
                continue
            values = np.array(relaxation.highs.getSolution().col_value)
            if (variable := self._branching_variable(values)) is None:
                incumbent, best_total = values > 0.5, bound
                continue
            # Going depth first, with the variable at 1 before 0, finds good tests soonest.
            branch = np.arange(len(values)) == variable
            nodes += [(bound, required, allowed & ~branch), (bound, required | branch, allowed)]
        return SearchResult(incumbent, proven=False), basis

    def _branching_variable(self, values: Floats) -> int | None:
        """Pick the fractional passage that is nearest to 1, or else such an item."""
        fractions = np.where(values < 1 - TOLERANCE, values, 0)
        for start in (len(self.passage_of), 0):
            if fractions[start:].max(initial=0) > TOLERANCE:
                return start + int(fractions[start:].argmax())
        return None


def fits(chosen: Mask, required: Mask, allowed: Mask) -> bool:
    """Whether a test has every required variable, and only allowed ones."""
    return bool(((required <= chosen) & (chosen <= allowed)).all())


class _Relaxation:
    """The programme with variables anywhere from 0 to 1. Only what has changed goes to HiGHS."""

    def __init__(self, programme: Programme) -> None:
        self.programme, none = programme, np.zeros(programme.width, bool)
        self.low, self.high = none, ~none
        self.highs = programme.to_highs(np.zeros(programme.width), self.low, self.high, none)
        for option, value in _SIMPLEX_OPTIONS.items():
            self.highs.setOptionValue(option, value)

    def restart(self, programme: Programme, gains: Floats, basis: Any) -> None:
        self.highs.clearSolver()
        if programme is not self.programme:
            lower, upper, before = programme.lower, programme.upper, self.programme
            for row in np.flatnonzero((lower != before.lower) | (upper != before.upper)):
                self.highs.changeRowBounds(row, lower[row], upper[row])
            self.programme = programme
        self.highs.changeColsCost(len(gains), np.arange(len(gains), dtype=np.int32), -gains)
        if basis is not None:
            self.highs.setBasis(basis)

    def solve(self, low: Mask, high: Mask, cutoff: float) -> float:
        """Return the optimum, or minus infinity as soon as it is sure to be below `cutoff`."""
        changed = np.flatnonzero((low != self.low) | (high != self.high))
        self.highs.changeColsBounds(len(changed), changed, low[changed], high[changed])
        self.low, self.high = low.copy(), high.copy()
        self.highs.setOptionValue("objective_bound", -cutoff)
        return -self.highs.getObjectiveValue() if run_simplex(self.highs) else -np.inf


class _PassageCuts:
    """Chvatal-Gomory cuts: the bounds on the number of passages that a count of items implies.

    Fifteen items on fiction, from passages of four to six, take exactly three passages. The linear
    relaxation would settle for 2.5 or 3.75, so these rows spare most of the branching.
    """

    def __init__(self, programme: Programme, passage_of: Ints) -> None:
        items, matrix = len(passage_of), programme.matrix
        sizes = np.bincount(passage_of + 1, minlength=programme.width - items + 1)[1:]
        least, most = _passage_size_limits(programme, sizes, items)
        is_count = (matrix[:, :items] == 1).sum(axis=1) == np.diff(matrix.indptr)
        parts, sources, divisors, none = [programme], [], [], np.zeros(items, bool)
        for row in np.flatnonzero(is_count & sizes.any()):
            counted = matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]
            within = np.bincount(passage_of[counted] + 1, minlength=len(sizes) + 1)[1:]
            # A chosen passage can add so many items to this count, and must add so many.
            can, must = np.minimum(within, most), least - (sizes - within)
            alone = np.isin(np.arange(items), counted) & (passage_of == NO_ITEM)
            for sign, bound, size, cut in (
                (1, programme.lower[row], can.max(), np.append(alone, can > 0)),
                (-1, programme.upper[row], must.max(), np.append(none, must == must.max())),
            ):
                if 1 < size < bound < np.inf and bound % size:
                    parts.append(Programme.of(csr_array(cut[None] * 1.0), 0, 0))
                    sources.append(row)
                    divisors.append(sign * size)
        self._matrix = Programme.stack(parts).matrix
        self._sources = np.array(sources, int)
        """The row that each cut comes from."""
        self._divisors = np.array(divisors, float)
        """What that row's minimum is divided by or, where this is negative, its maximum."""

    def add_to(self, programme: Programme) -> Programme:
        """Append the cuts to a programme that has their source rows, with any bounds."""
        of_minimum, size = self._divisors > 0, np.abs(self._divisors)
        least = np.ceil(programme.lower[self._sources] / size - TOLERANCE)
        most = np.floor(programme.upper[self._sources] / size + TOLERANCE)
        lower = np.append(programme.lower, np.where(of_minimum, least, 0))
        upper = np.append(programme.upper, np.where(of_minimum, np.inf, most))
        return Programme(self._matrix, lower, upper)


def _passage_size_limits(programme: Programme, sizes: Ints, items: int) -> tuple[Floats, Floats]:
    """Find the fewest and the most items that the programme lets each chosen passage give."""
    least, most = np.ones(len(sizes)), sizes.astype(float)
    of_items, of_passages = programme.matrix[:, :items], programme.matrix[:, items:].tocoo()
    used, ones = np.diff(of_items.indptr), (of_items == 1).sum(axis=1)
    for row, passage, size in zip(of_passages.row, of_passages.col, -of_passages.data, strict=True):
        if used[row] == ones[row] == sizes[passage] > 0:
            if programme.lower[row] == 0:
                least[passage] = max(least[passage], size)
            if programme.upper[row] == 0:
                most[passage] = min(most[passage], size)
    return least, most


def _total(gains: Floats, chosen: Mask | None) -> float:
    return -np.inf if chosen is None else float(gains @ chosen)


def _unpickle_solution(chosen: Mask, statuses: Any, proven: bool) -> Solution:
    import highspy

    if statuses is None:
        return Solution(chosen, None, proven)
    basis = highspy.HighsBasis()
    basis.col_status, basis.row_status = statuses
    basis.valid, basis.alien = True, False
    return Solution(chosen, basis, proven)
