"""Array types, and the decorator that compiles a kernel."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Keys = NDArray[np.uint64]
Mask = NDArray[np.bool_]
Labels = NDArray[np.object_]
Rows = Ints | slice
Index = int | np.integer[Any]

NO_ITEM = -1
"""Pads a table of items where a student has none."""

_BLOCK_CELLS = 1 << 21

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile with Numba on first use, and cache the machine code on disk."""
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: _Function) -> _Function:
    """A kernel that is pasted into its callers, so that passing arrays to it costs nothing."""
    return cast(_Function, numba.njit(cache=True, inline="always", error_model="numpy")(function))


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Slices of `rows` so short that a temporary of `width` columns stays small."""
    size = max(1, _BLOCK_CELLS // max(1, width))
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))
