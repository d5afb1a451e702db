"""The decorators that compile with Numba, and keep the machine code on disk.

Python calls a function that is a `kernel`, a `leaf` or `vectorized`. A helper that only compiled
code calls is a `kernel_part` or `inlined`, which is several times quicker to compile.
"""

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
from numba import extending, types
from numba.core import codegen, compiler, event
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.cpython.unsafe.numbers import trailing_zeros

_Function = TypeVar("_Function", bound=Callable[..., Any])

_HAS_KERNELS = re.compile(rb"@kernel|@inlined|@leaf|@vectorized|\(NamedTuple\)")
_IMPORT = re.compile(r"^from (cat_sim[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

_ANNOUNCED = "CAT_SIM_ANNOUNCED_COMPILING"
"""An environment variable, so that worker processes inherit it and do not repeat the notice."""


def kernel(function: _Function) -> _Function:
    """Compile a function on its first use, and cache the machine code."""
    return _compile(function, nogil=True)


def leaf(function: _Function) -> _Function:
    """Make a kernel that allocates no array, and so need not count references to arrays."""
    return _compile(function, nogil=True, _nrt=False, forceinline=True)


def vectorized(function: _Function) -> _Function:
    """Make a `leaf` whose sums may be reordered, so that they use vector instructions."""
    return _compile(function, nogil=True, _nrt=False, fastmath={"reassoc", "contract"})


def kernel_part(function: _Function) -> _Function:
    """Let kernels call a function, which stays plain Python for other callers.

    It must not allocate or return an array, and takes no keyword arguments. Every signed integer
    that it is given becomes an int64, so that it is translated only once.
    """
    return register_part(function)


def inlined(function: _Function) -> _Function:
    """Make a `kernel_part` that is pasted into its callers, so that calling it costs nothing."""
    return register_part(function, forceinline=True)


def register_part(
    function: _Function, pipeline: Any = compiler.Compiler, **options: bool
) -> _Function:
    """Teach Numba to link a function into its callers.

    A function under `numba.njit` would be optimised and assembled on its own, with a wrapper for
    Python, and then again within every caller. That took most of the time of a first run.
    `pipeline` is the compiler's class, and `options` are its flags.
    """

    @cache
    def translate(arguments: tuple[Any, ...]) -> Any:
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _UnassembledLibrary(target.codegen(), function.__name__, "forceinline" in options)
        flags: Any = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        for name, value in {"error_model": "numpy", **options}.items():
            setattr(flags, name, value)
        return pipeline(typing, target, library, arguments, None, flags, {}).compile_extra(function)

    class Typing(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return translate(tuple(map(_widen, arguments))).signature

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        part = translate(signature.args)
        context.add_linking_libs([part.library, *part.library.callees])
        return context.call_internal_no_propagate(builder, part.fndesc, signature, values)[1]

    infer_global(function, types.Function(Typing))
    extending.lower_builtin(function, types.VarArg(types.Any))(call)
    return function


def _compile(function: _Function, **options: Any) -> _Function:
    # Numba names its cache after the function, and misses changes in the files that it calls into.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(**options)(function)
    # This fails if no folder is writable, and under NUMBA_DISABLE_JIT.
    with suppress(RuntimeError, AttributeError):
        compiled.enable_caching()
    return cast(_Function, compiled)


def _widen(kind: Any) -> Any:
    plain: Any = types.unliteral(kind)
    return types.int64 if plain in types.signed_domain else plain


class _UnassembledLibrary(codegen.JITCodeLibrary):
    """Code that is linked, optimised and assembled only as a part of the kernel that calls it."""

    def __init__(self, generator: Any, name: str, inlined: bool) -> None:
        super().__init__(generator, name)
        self.inlined = inlined
        self.callees: dict[Any, None] = {}
        """The libraries that it needs, at any depth. Each comes after one that calls it."""

    def add_linking_library(self, library: Any) -> None:
        self.callees[library] = None

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout
        if self.inlined:  # Without this first pass, a large kernel's loops are not all vectorised.
            super()._optimize_functions(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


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
        is_ours = str(dispatcher.py_func.__module__).startswith("cat_sim.")
        if not is_ours or _ANNOUNCED in os.environ:
            return
        os.environ[_ANNOUNCED] = "1"
        how_often = (
            "This happens once for each part of cat-sim that you use."
            if dispatcher.stats.cache_path
            else "Set NUMBA_CACHE_DIR to a writable folder, or this happens in every run."
        )
        logging.getLogger("cat_sim").warning(
            "Compiling, which can take half a minute. %s", how_often
        )

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompilingNotice())

lowest_bit = cast(Callable[[int], int], trailing_zeros)
"""The position of a number's lowest set bit, for use inside a kernel."""

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    lowest_bit = lambda bits: int(bits & -bits).bit_length() - 1  # noqa: E731
    # Hashes wrap round by design, which NumPy's own scalars would warn about.
    warnings.filterwarnings("ignore", "overflow encountered in scalar", module=r"cat_sim\.draws")
