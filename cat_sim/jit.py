"""The decorators that compile a kernel with Numba."""

import hashlib
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.cpython.unsafe.numbers import trailing_zeros

_COMPILES = re.compile(rb"@kernel|@inlined|@leaf|@summing|\(NamedTuple\)")


_IMPORT = re.compile(r"^from (cat_sim[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile with Numba on first use, and cache the machine code on disk."""
    return _compiled(function, nogil=True)


def inlined(function: _Function) -> _Function:
    """A kernel that is pasted into its callers, so that passing arrays to it costs nothing."""
    return _compiled(function, inline="always")


def leaf(function: _Function) -> _Function:
    """A kernel that makes no array, and so need not count references to those that it is given."""
    return _compiled(function, nogil=True, _nrt=False, forceinline=True)


def vectorized(function: _Function) -> _Function:
    """A `leaf` whose sums may be taken in another order, so that they use vector instructions."""
    return _compiled(function, nogil=True, _nrt=False, fastmath={"reassoc", "contract"})


def _compiled(function: _Function, **options: Any) -> _Function:
    # Numba names its cache after the function, and misses changes in the files that it calls into.
    function.__qualname__ += f"_{_kernels_digest(function.__module__)}"
    compiled = numba.njit(error_model="numpy", **options)(function)
    # No folder may be writable, and under NUMBA_DISABLE_JIT there is nothing to cache.
    with suppress(RuntimeError, AttributeError):
        compiled.enable_caching()
    return cast(_Function, compiled)


@cache
def _kernels_digest(module: str) -> str:
    """Of a module's source, and that of every module with kernels that it imports, at any depth."""
    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        if (name := waiting.pop()) not in sources and (text := _kernel_source(name)):
            sources[name] = text
            for package, names in _IMPORT.findall(text.decode()):
                waiting += [package, *(f"{package}.{one}" for one in re.findall(r"\w+", names))]
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:8]


@cache
def _kernel_source(module: str) -> bytes:
    stem = Path(__file__).parents[1].joinpath(*module.split("."))
    files = [file for file in (stem.with_suffix(".py"), stem / "__init__.py") if file.is_file()]
    text = b"".join(file.read_bytes() for file in files)
    return text if _COMPILES.search(text) else b""


def _lowest_bit(bits: int) -> int:
    return int(bits & -bits).bit_length() - 1


lowest_bit: Callable[[int], int] = _lowest_bit if numba.config.DISABLE_JIT else trailing_zeros  # type: ignore[attr-defined,assignment]
"""The position of a number's lowest set bit, for use inside a kernel."""


if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    # Hashes wrap round by design, which NumPy's own scalars would warn about.
    warnings.filterwarnings("ignore", "overflow encountered in scalar", module=r"cat_sim\.draws")
