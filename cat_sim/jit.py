"""The decorators that compile a kernel with Numba, and keep its machine code on disk."""

import hashlib
import logging
import os
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.cpython.unsafe.numbers import trailing_zeros

_Function = TypeVar("_Function", bound=Callable[..., Any])

_HAS_KERNELS = re.compile(rb"@kernel|@inlined|@leaf|@vectorized|\(NamedTuple\)")
_IMPORT = re.compile(r"^from (cat_sim[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

_ANNOUNCED = "CAT_SIM_ANNOUNCED_COMPILING"
"""An environment variable, so that worker processes inherit it and do not repeat the notice."""


def kernel(function: _Function) -> _Function:
    """Compile a function on its first use, and cache the machine code."""
    return _compile(function, nogil=True)


def inlined(function: _Function) -> _Function:
    """Make a kernel that is pasted into its callers, so that passing arrays to it costs nothing."""
    return _compile(function, inline="always")


def leaf(function: _Function) -> _Function:
    """Make a kernel that allocates no array, and so need not count references to arrays."""
    return _compile(function, nogil=True, _nrt=False, forceinline=True)


def vectorized(function: _Function) -> _Function:
    """Make a `leaf` whose sums may be reordered, so that they use vector instructions."""
    return _compile(function, nogil=True, _nrt=False, fastmath={"reassoc", "contract"})


def _compile(function: _Function, **options: Any) -> _Function:
    # Numba names its cache after the function, and misses changes in the files that it calls into.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    compiled = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    # This fails if no folder is writable, and under NUMBA_DISABLE_JIT.
    with suppress(RuntimeError, AttributeError):
        compiled.enable_caching()
    return cast(_Function, compiled)


@cache
def _source_digest(module: str) -> str:
    """Hash a module, and every module with kernels that it imports, at any depth."""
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
    """Return a module's source, or nothing if it has no kernels."""
    stem = Path(__file__).parents[1].joinpath(*module.split("."))
    files = [file for file in (stem.with_suffix(".py"), stem / "__init__.py") if file.is_file()]
    text = b"".join(file.read_bytes() for file in files)
    return text if _HAS_KERNELS.search(text) else b""


class _CompilingNotice(event.Listener):
    """Tells the user why they wait, when one of our kernels is not in the cache."""

    def on_start(self, event: Any) -> None:
        dispatcher = event.data["dispatcher"]
        if _ANNOUNCED in os.environ or not dispatcher.py_func.__module__.startswith("cat_sim."):
            return
        os.environ[_ANNOUNCED] = "1"
        how_often = (
            "This happens once, and later runs start sooner."
            if dispatcher.stats.cache_path
            else "Set NUMBA_CACHE_DIR to a writable folder, or this happens in every run."
        )
        logging.getLogger("cat_sim").warning(
            "Compiling the code that this needs, which can take half a minute. %s", how_often
        )

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompilingNotice())

lowest_bit: Callable[[int], int] = trailing_zeros
"""The position of a number's lowest set bit, for use inside a kernel."""

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    lowest_bit = lambda bits: int(bits & -bits).bit_length() - 1  # noqa: E731
    # Hashes wrap round by design, which NumPy's own scalars would warn about.
    warnings.filterwarnings("ignore", "overflow encountered in scalar", module=r"cat_sim\.draws")
