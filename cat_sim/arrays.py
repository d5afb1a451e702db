"""Array types, and small helpers for arrays."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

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

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def cached_per_object(function: Callable[[_Key], _Value]) -> Callable[[_Key], _Value]:
    """Cache a function's result for as long as its argument lives.

    Unlike `cached_property`, this keeps the result out of the argument's pickle.
    """
    results: WeakKeyDictionary[_Key, _Value] = WeakKeyDictionary()

    @wraps(function)
    def cached(key: _Key) -> _Value:
        if key not in results:
            results[key] = function(key)
        return results[key]

    return cached


def append_column(table: Ints, column: Ints) -> Ints:
    """Return a copy of a table with one more column."""
    longer = np.empty((len(table), table.shape[1] + 1), table.dtype)
    longer[:, :-1], longer[:, -1] = table, column
    return longer


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Cut `rows` into slices, each so short that a temporary of `width` columns stays small."""
    size = max(1, _BLOCK_CELLS // max(1, width))
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))
