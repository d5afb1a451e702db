"""Linear algebra on the small matrices of several students at once.

The student is the last axis, or lane, so each innermost loop becomes a few vector instructions.
Every lane gets the same arithmetic, so no result depends on its neighbours.
"""

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.jit import inlined, kernel

LANES = 32


@inlined
def subtract_product(target: Floats, first: Floats, second: Floats) -> None:
    for lane in range(len(target)):
        target[lane] -= first[lane] * second[lane]


@inlined
def _set_product(target: Floats, first: Floats, second: Floats) -> None:
    for lane in range(len(target)):
        target[lane] = first[lane] * second[lane]


@inlined
def fill(target: Floats, value: float) -> None:
    for lane in range(len(target)):
        target[lane] = value


@kernel
def factor(matrices: Floats) -> None:
    """Lower triangles to L D L' in place: L below the diagonal, 1 / D on it, and (L D)' above."""
    size = len(matrices)
    for pivot in range(size):
        inverse = matrices[pivot, pivot]
        for lane in range(len(inverse)):
            inverse[lane] = 1.0 / inverse[lane]
        for row in range(pivot + 1, size):
            below, above = matrices[row, pivot], matrices[pivot, row]
            for lane in range(len(above)):
                above[lane] = below[lane]
                below[lane] *= inverse[lane]
            for column in range(pivot + 1, row + 1):
                subtract_product(matrices[row, column], below, matrices[pivot, column])


@kernel
def solve(factors: Floats, vectors: Floats) -> None:
    size = len(vectors)
    for row in range(size):
        for column in range(row):
            subtract_product(vectors[row], factors[row, column], vectors[column])
    for row in range(size - 1, -1, -1):
        for column in range(row + 1, size):
            subtract_product(vectors[row], factors[row, column], vectors[column])
        for lane in range(vectors.shape[1]):
            vectors[row, lane] *= factors[row, row, lane]


@kernel
def invert(factors: Floats, out: Floats) -> None:
    """Write the inverses of the first lanes to `out`, whose first axis is the student."""
    size = len(factors)
    inverses, total = np.empty_like(factors), np.empty(LANES)
    for row in range(size - 1, -1, -1):
        for column in range(size - 1, row - 1, -1):
            fill(total, 1.0 if column == row else 0.0)
            for inner in range(row + 1, size):
                subtract_product(total, factors[row, inner], inverses[column, inner])
            _set_product(inverses[row, column], total, factors[row, row])
            _set_product(inverses[column, row], total, factors[row, row])
    for lane in range(len(out)):
        for row in range(size):
            for column in range(size):
                out[lane, row, column] = inverses[row, column, lane]
