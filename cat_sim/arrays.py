"""Array types, and the decorator that compiles a kernel."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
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
    return _compiled(function, nogil=True)


def inlined(function: _Function) -> _Function:
    """A kernel that is pasted into its callers, so that passing arrays to it costs nothing."""
    return _compiled(function, inline="always")


def _compiled(function: _Function, **options: Any) -> _Function:
    # Numba names its cache after the function, and misses changes in the files that it calls into.
    function.__qualname__ += f"_{_kernels_digest()}"
    compiled = numba.njit(error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # No folder is writable, as in a locked-down container.
        compiled.enable_caching()
    return cast(_Function, compiled)


@cache
def _kernels_digest() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    kernels = b"".join(text for text in sources if b"@kernel" in text or b"@inlined" in text)
    return hashlib.sha256(kernels).hexdigest()[:8]


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Slices of `rows` so short that a temporary of `width` columns stays small."""
    size = max(1, _BLOCK_CELLS // max(1, width))
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))
