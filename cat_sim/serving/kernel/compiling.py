"""How the many short `@kernel_part` functions become one piece of machine code.

Numba would optimise and assemble each of them again for every caller, which takes a minute. It
would also pass their state, a tuple of arrays, as some two hundred arguments in every call.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, compiler
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Tuple = TypeVar("_Tuple")


def kernel_part(function: _Function) -> _Function:
    """A function that kernels may call. It makes no array, and stays plain Python elsewhere.

    Every signed integer that it is given becomes an int64, so that it is translated only once.
    """

    @cache
    def translated(arguments: tuple[Any, ...]) -> Any:
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _Unassembled(target.codegen(), function.__name__)
        flags: Any = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.error_model = "numpy"
        return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library)

    class Typing(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return translated(tuple(map(_widened, arguments))).signature

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        part = translated(signature.args)
        context.add_linking_libs([part.library])
        return context.call_internal_no_propagate(builder, part.fndesc, signature, values)[1]

    infer_global(function, types.Function(Typing))
    extending.lower_builtin(function, types.VarArg(types.Any))(call)
    return function


def _widened(kind: Any) -> Any:
    plain: Any = types.unliteral(kind)
    return types.int64 if plain in types.signed_domain else plain


class _Unassembled(codegen.JITCodeLibrary):
    """Code that is optimised and assembled only as a part of the kernel that calls it."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def specialised(kernel: _Function, *arguments: Any) -> _Function:
    """A kernel for arguments of just these types. Finding them takes longer than most calls do."""
    compile_for = getattr(kernel, "compile", None)
    return compile_for(tuple(map(numba.typeof, arguments))) if compile_for else kernel


def packed(members: Any) -> Any:
    """A named tuple for `by_reference`. A lone record goes as an array, which is far quicker."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return members
    return members._make(m if isinstance(m, np.ndarray) else m.base.reshape(()) for m in members)


def by_reference(members: _Tuple) -> _Tuple:
    """In a kernel, a pointer to a `packed` tuple, whose members are read as the tuple's are."""
    return members


def prefetch(table: Any, row: int) -> None:
    """In a kernel, start to fetch a row into the processor's cache. Any row number is harmless."""


def _prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    table = context.make_array(signature.args[0])(context, builder, values[0])
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    address = builder.bitcast(builder.gep(table.data, [row]), cgutils.voidptr_t)
    for_reading, to_keep, of_data = map(cgutils.int32_t, (0, 3, 1))
    kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
    fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    # A row may lie across two lines of the cache.
    for start in (address, builder.gep(address, [cgutils.int32_t(60)])):
        builder.call(fetch, [start, for_reading, to_keep, of_data])
    return context.get_dummy_value()


class _Reference(types.Type):
    def __init__(self, members: Any) -> None:
        self.members = members
        super().__init__(name=f"{members.instance_class.__name__}Reference")

    @property
    def key(self) -> Any:
        return self.members


@extending.register_model(_Reference)
class _Pointer(extending.models.PrimitiveModel):
    def __init__(self, models: Any, reference: _Reference) -> None:
        pointer = models.lookup(reference.members).get_value_type().as_pointer()
        super().__init__(models, reference, pointer)


@extending.infer_getattr
class _MemberType(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:  # type: ignore[override]
        member = reference.members[reference.members.fields.index(name)]
        return member if member.ndim else member.dtype


def _member(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    place = reference.members.fields.index(name)
    kind, array = (
        reference.members[place],
        builder.load(cgutils.gep_inbounds(builder, pointer, 0, place)),
    )
    return array if kind.ndim else context.make_array(kind)(context, builder, array).data


def _on_stack(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return cgutils.alloca_once_value(builder, arguments[0])


extending.type_callable(prefetch)(lambda context: lambda table, row: types.none)
extending.lower_builtin(prefetch, types.Array, types.Integer)(_prefetch)
extending.lower_getattr_generic(_Reference)(_member)
extending.type_callable(by_reference)(lambda context: lambda members: _Reference(members))
extending.lower_builtin(by_reference, types.BaseNamedTuple)(_on_stack)
