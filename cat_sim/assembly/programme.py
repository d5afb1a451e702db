"""A 0/1 linear programme, and the calls to HiGHS that solve one from scratch.

`highspy` is imported on first use, since most strategies need no solver.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from threading import Event
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, diags_array, hstack, vstack

from cat_sim.arrays import Floats, Mask

TOLERANCE = 1e-7
"""How far rounding may carry a row past its bound."""

MAX_NODES = 1_000
"""The limit on one search. Unlike a time limit, it gives the same test on any machine."""

_OPTIONS: dict[str, Any] = {
    "output_flag": False,
    "threads": 1,
    "mip_max_nodes": MAX_NODES,
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 0.0,
    "mip_feasibility_tolerance": 1e-9,
}
_NO_SOLUTION = "kInfeasible", "kUnboundedOrInfeasible", "kObjectiveBound"


class SearchResult(NamedTuple):
    """The best solution that a search found, if any."""

    chosen: Mask | None
    proven: bool
    """The search ended within its limit, so there is no better solution."""


@dataclass(frozen=True, eq=False)
class Programme:
    """The rows `lower <= matrix @ chosen <= upper`, for a vector `chosen` of zeros and ones."""

    matrix: csr_array
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, matrix: csr_array, lower: Floats | float, upper: Floats | float) -> "Programme":
        rows = matrix.shape[0]
        return cls(csr_array(matrix), np.full(rows, lower, float), np.full(rows, upper, float))

    @classmethod
    def stack(cls, parts: Sequence["Programme"]) -> "Programme":
        return cls(
            vstack([part.matrix for part in parts], format="csr"),
            np.concatenate([part.lower for part in parts]),
            np.concatenate([part.upper for part in parts]),
        )

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    def totals(self, chosen: Mask) -> Floats:
        """Add up each row: (rows,) totals for one test, or (B, rows) for B of them."""
        return (self.matrix @ chosen.T.astype(float)).T

    def kept(self, chosen: Mask) -> Mask:
        """Mark the rows whose `totals` are within their bounds."""
        totals = self.totals(chosen)
        return (totals >= self.lower - TOLERANCE) & (totals <= self.upper + TOLERANCE)

    def best(
        self, gains: Floats, required: Mask | None = None, allowed: Mask | None = None
    ) -> SearchResult:
        """Maximise the total gain, with every `required` variable and only `allowed` ones."""
        every = np.ones(self.width, bool)
        low, high = ~every if required is None else required, every if allowed is None else allowed
        return _run_search(self.to_highs(gains, low, high, integer=every))

    def best_relaxed(self, gains: Floats) -> Floats | None:
        """Maximise the total gain with variables anywhere from 0 to 1, if the rows can be kept."""
        none = np.zeros(self.width, bool)
        highs = self.to_highs(gains, none, ~none, integer=none)
        return np.array(highs.getSolution().col_value) if run_simplex(highs) else None

    def loosen(self, required: Mask, allowed: Mask) -> tuple["Programme", Mask]:
        """Lower the minimums by the least that lets a test be made, and return such a test too."""
        # Each row that an empty test breaks gets a slack variable, whose sum is minimised.
        signs = np.sign(self.lower.clip(min=0) + self.upper.clip(max=0))
        slacks, zeros = csr_array(diags_array(signs)), np.zeros(len(signs))
        elastic = replace(self, matrix=hstack([self.matrix, slacks], format="csr"))
        highs = elastic.to_highs(
            gains=np.append(np.zeros(self.width), zeros - 1),
            low=np.append(required, zeros),
            high=np.append(allowed, zeros + np.inf),
            integer=np.arange(elastic.width) < self.width,
        )
        chosen = _run_search(highs).chosen
        assert chosen is not None, "the items asked so far are part of a test within the maximums"
        totals = self.totals(chosen[: self.width])
        lower, upper = np.minimum(self.lower, totals), np.maximum(self.upper, totals)
        return replace(self, lower=lower, upper=upper), chosen[: self.width]

    def to_highs(self, gains: Floats, low: ArrayLike, high: ArrayLike, integer: Mask) -> Any:
        """Build the HiGHS model. It minimises, so its costs are minus the gains."""
        import highspy

        highs: Any = highspy.Highs()
        for option, value in _OPTIONS.items():
            highs.setOptionValue(option, value)
        columns = self.matrix.tocsc()
        highs.passModel(
            *(self.width, len(self.lower), columns.nnz),
            *(int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMinimize), 0.0),
            *(-gains, low, high, self.lower, self.upper),
            *(columns.indptr, columns.indices, columns.data, integer),
        )
        return highs


def run_simplex(highs: Any) -> bool:
    """Solve a linear model. Returns False if it has no solution that meets its objective bound."""
    if highs.run().name == "kError":
        # HiGHS refuses a number of threads once the caller's own models have settled on another.
        highs.setOptionValue("threads", 0)
        highs.run()
    status = highs.getModelStatus()
    if (name := status.name) == "kOptimal" or name in _NO_SOLUTION:
        return name == "kOptimal"
    raise ArithmeticError(f"HiGHS could not assemble a test: {highs.modelStatusToString(status)}.")


def _run_search(highs: Any) -> SearchResult:
    """Solve an integer model in another thread, since Python cannot see Ctrl-C inside HiGHS."""
    import highspy

    abandoned = Event()
    highs.cbMipInterrupt.subscribe(lambda event: event.interrupt(abandoned.is_set()))
    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(highs.run).result()
        finally:
            abandoned.set()
    if (status := highs.getModelStatus().name) in _NO_SOLUTION:
        return SearchResult(None, proven=True)
    feasible = highs.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible
    chosen = np.array(highs.getSolution().col_value) > 0.5 if feasible else None
    return SearchResult(chosen, proven=status == "kOptimal")
