"""What keeps the kernel's hundred short `@kernel_helper` functions quick to compile and to call.

Numba would pass their state, a tuple of some forty arrays, as two hundred arguments in every call.
Here it is a single pointer, to the addresses of the tables.
"""

import hashlib
import operator
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, compiler
from numba.core.typing.templates import AttributeTemplate

from cat_sim.jit import register_part

_Function = TypeVar("_Function", bound=Callable[..., Any])

_SKIPPED_PASSES = ("with_lifting", "inline_closure_likes", "inline_overloads", "strip_phis")


def kernel_helper(function: _Function) -> _Function:
    """Make a `kernel_part` that works only on numbers and on the tables of `by_address`.

    Numba's slower passes are skipped, which has two costs. A field must be read as `row.kind`, and
    not as `row["kind"]`. A variable that is set to a named constant, such as `NONE`, cannot be set
    again.
    """
    return register_part(function, _ShortPipeline, no_rewrites=True, enable_ssa=False)


def by_address(tables: Any) -> Any:
    """Wrap a named tuple of flat arrays and single records, as a kernel's argument.

    The kernel sees each array as a bare pointer, which has no length and no negative indices.
    Wrap the tuple again whenever one of its arrays is replaced or resized.
    """
    return tables if numba.config.DISABLE_JIT else _Addresses(tables)  # type: ignore[attr-defined]


def prefetch(table: Any, row: int) -> None:
    """In a kernel, start to load a row into the processor's cache. Any row number is harmless."""


class _ShortPipeline(compiler.CompilerBase):
    """Numba's compiler, without the passes for closures and other things that no part has."""

    def define_pipelines(self) -> list[Any]:
        pipeline: Any = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [one for one in pipeline.passes if one[0].name() not in _SKIPPED_PASSES]
        pipeline.finalize()
        return [pipeline]


class _Addresses:
    """The address of each table, in an array of their own. It keeps the tables alive."""

    def __init__(self, tables: Any) -> None:
        arrays = [table if table.ndim else table.base for table in tables]
        self._tables, self._addresses = tables, np.array([a.ctypes.data for a in arrays], np.uintp)
        self.address = self._addresses.ctypes.data
        self._numba_type_ = _tables_type(tables._fields, *((t.dtype, t.ndim) for t in tables))


class _TablesType(types.Type):
    """Numba's type for `_Addresses`. Its name has the tables' layout, so no cache goes stale."""

    def __init__(self, members: dict[str, Any]) -> None:
        self.members = members
        super().__init__(f"Tables_{hashlib.sha256(repr(members).encode()).hexdigest()[:8]}")


class _RowsType(types.CPointer):
    """Numba's type for a table of records: a pointer to its first row."""


@cache
def _tables_type(names: tuple[str, ...], *layouts: tuple[np.dtype[Any], int]) -> _TablesType:
    members = {}
    for name, (dtype, dimensions) in zip(names, layouts, strict=True):
        row, pointer = numba.from_dtype(dtype), _RowsType if dtype.names else types.CPointer
        members[name] = pointer(row) if dimensions else row
    return _TablesType(members)


@extending.infer_getattr
class _MemberTyping(AttributeTemplate):
    key = _TablesType

    def generic_resolve(self, tables: _TablesType, name: str) -> Any:  # type: ignore[override]
        return tables.members[name]


def _unbox_addresses(tables: _TablesType, wrapper: Any, context: Any) -> Any:
    address = context.pyapi.object_getattr_string(wrapper, "address")
    pointer = context.pyapi.long_as_voidptr(address)
    context.pyapi.decref(address)
    return extending.NativeValue(pointer)


def _load_member(context: Any, builder: Any, tables: _TablesType, pointer: Any, name: str) -> Any:
    addresses = builder.bitcast(pointer, context.get_value_type(tables.members[name]).as_pointer())
    member = builder.load(cgutils.gep_inbounds(builder, addresses, [*tables.members].index(name)))
    # No table moves while the kernel runs, so its address need not be loaded again after a store.
    member.set_metadata("invariant.load", builder.module.add_metadata([]))
    return member


def _address_of_row(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(values[0], [values[1]])


def _prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = builder.bitcast(builder.gep(values[0], [values[1]]), cgutils.voidptr_t)
    for_reading, to_keep, of_data = map(cgutils.int32_t, (0, 3, 1))
    prototype = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
    fetch = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
    # A row may lie across two lines of the cache.
    for start in (address, builder.gep(address, [cgutils.int32_t(60)])):
        builder.call(fetch, [start, for_reading, to_keep, of_data])
    return context.get_dummy_value()


extending.register_model(_TablesType)(extending.models.OpaqueModel)
extending.unbox(_TablesType)(_unbox_addresses)
extending.lower_getattr_generic(_TablesType)(_load_member)
extending.register_model(_RowsType)(extending.models.PointerModel)
extending.lower_builtin(operator.getitem, _RowsType, types.Integer)(_address_of_row)
extending.type_callable(prefetch)(lambda context: lambda table, row: types.none)
extending.lower_builtin(prefetch, _RowsType, types.Integer)(_prefetch)
