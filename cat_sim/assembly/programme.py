"""A 0/1 programme, and HiGHS for the few times that one is solved from nothing."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from threading import Event
from typing import Any, NamedTuple

import numpy as np
from highspy import (
    Highs,
    HighsModelStatus,
    HighsStatus,
    MatrixFormat,
    ObjSense,
    kSolutionStatusFeasible,
)
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, diags_array, hstack, vstack

from cat_sim.arrays import Floats, Mask

SLACK = 1e-7
"""How far rounding may carry a row past its bound."""

MAX_NODES = 1_000
"""The effort of one search. Unlike a time limit, it gives the same test on any machine."""

_OPTIONS: dict[str, Any] = {
    "output_flag": False,
    "threads": 1,
    "mip_max_nodes": MAX_NODES,
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 0.0,
    "mip_feasibility_tolerance": 1e-9,
}
_HOPELESS = (
    HighsModelStatus.kInfeasible,
    HighsModelStatus.kUnboundedOrInfeasible,
    HighsModelStatus.kObjectiveBound,
)


class Found(NamedTuple):
    """The best solution that a search found, if any."""

    chosen: Mask | None
    proven: bool
    """The search ended within its effort, so there is no better solution."""

    @property
    def impossible(self) -> bool:
        return self.chosen is None and self.proven


@dataclass(frozen=True, eq=False)
class Programme:
    """`lower <= matrix @ chosen <= upper`, for a `chosen` of zeros and ones."""

    matrix: csr_array
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, matrix: csr_array, lower: Floats | float, upper: Floats | float) -> "Programme":
        rows = matrix.shape[0]
        return cls(csr_array(matrix), np.full(rows, lower, float), np.full(rows, upper, float))

    @classmethod
    def joined(cls, parts: Sequence["Programme"]) -> "Programme":
        return cls(
            vstack([part.matrix for part in parts], format="csr"),
            np.concatenate([part.lower for part in parts]),
            np.concatenate([part.upper for part in parts]),
        )

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    def kept(self, chosen: Mask) -> Mask:
        """Which rows hold: (rows,) for one test, and (B, rows) for B of them."""
        totals = (self.matrix @ chosen.T.astype(float)).T
        return (totals >= self.lower - SLACK) & (totals <= self.upper + SLACK)

    def in_highs(self, gains: Floats, low: ArrayLike, high: ArrayLike, whole: Mask) -> Highs:
        """The model whose costs are minus the gains. Only the variables `whole` are integers."""
        highs, columns = Highs(), self.matrix.tocsc()
        for option, value in _OPTIONS.items():
            highs.setOptionValue(option, value)
        model: tuple[Any, ...] = (
            *(self.width, len(self.lower), columns.nnz),
            *(int(MatrixFormat.kColwise), int(ObjSense.kMinimize), 0.0),
            *(-gains, low, high, self.lower, self.upper),
            *(columns.indptr, columns.indices, columns.data, whole),
        )
        highs.passModel(*model)
        return highs

    def best(self, gains: Floats, low: Mask | None = None, high: Mask | None = None) -> Found:
        """Search for the optimum that has all of `low` and nothing outside `high`."""
        every = np.ones(self.width, bool)
        bounds = (~every if low is None else low), (every if high is None else high)
        return _searched(self.in_highs(gains, *bounds, every))

    def loosened(self, low: Mask, high: Mask) -> tuple["Programme", Mask]:
        """Lower the minimums as little as can be for a test within `low` and `high`. Give both."""
        demands = np.sign(self.lower.clip(min=0) + self.upper.clip(max=0))
        slacks = csr_array(diags_array(demands))
        elastic = replace(self, matrix=hstack([self.matrix, slacks], format="csr"))
        free, none = np.full(len(demands), np.inf), np.zeros(len(demands))
        highs = elastic.in_highs(
            np.append(np.zeros(self.width), none - 1),
            np.append(low, none),
            np.append(high, free),
            np.arange(elastic.width) < self.width,
        )
        chosen = _searched(highs).chosen
        # What was asked so far is part of a test that kept the maximums.
        assert chosen is not None
        totals = self.matrix @ chosen[: self.width].astype(float)
        lower, upper = np.minimum(self.lower, totals), np.maximum(self.upper, totals)
        return replace(self, lower=lower, upper=upper), chosen[: self.width]


def _searched(highs: Any) -> Found:
    """HiGHS searches in another thread, since Python hears Ctrl-C only while it is not in HiGHS."""
    abandoned = Event()
    highs.cbMipInterrupt.subscribe(lambda event: event.interrupt(abandoned.is_set()))
    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(highs.run).result()
        finally:
            abandoned.set()
    status, solution = highs.getModelStatus(), highs.getSolution()
    if status in _HOPELESS:
        return Found(None, True)
    feasible = highs.getInfo().primal_solution_status == kSolutionStatusFeasible
    chosen = np.array(solution.col_value) > 0.5 if feasible else None
    return Found(chosen, status == HighsModelStatus.kOptimal)


def solved(highs: Highs) -> bool:
    """Run the simplex. True at an optimum, and False where no solution is good enough."""
    if highs.run() == HighsStatus.kError:
        # HiGHS refuses a number of threads once the caller's own models have settled on another.
        highs.setOptionValue("threads", 0)
        highs.run()
    status = highs.getModelStatus()
    if status == HighsModelStatus.kOptimal:
        return True
    if status in _HOPELESS:
        return False
    raise ArithmeticError(f"HiGHS could not assemble a test: {highs.modelStatusToString(status)}.")
