"""Typed pointers for kernels.

Numba's arrays bring shapes, strides and negative indices into every loop, which slows both the loop
and its compilation. Kernels see NumPy records through pointers instead, and no index is checked.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

Pointer: TypeAlias = Any  # `pointer[i]` is an element; `pointer + i` points to it
Struct: TypeAlias = Any  # a record: scalar fields are values, array fields are pointers to their start

# Casts. Inside a kernel their results are plain numbers of that width.
f32 = cast(Callable[[Any], float], np.float32)
i64 = cast(Callable[[Any], int], np.int64)


class Emitter:
    """What a primitive writes its LLVM IR with. `kinds` are the Numba types of its arguments."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context, self.builder, self.kinds = context, builder, signature.args
        self.result = signature.return_type
        self.cast = partial(context.cast, builder)
        self.ir_type = context.get_value_type


def define(key: Any, result: Callable[..., Any], emit: Callable[..., Any], *patterns: Any) -> None:
    """Teach Numba a function or operator. `result` maps argument types to a type, or None to decline."""

    def generic(self: Any, arguments: Any, keywords: Any) -> Any:
        kind = result(*arguments)
        return None if kind is None else kind(*arguments)

    template = type("Template", (AbstractTemplate,), {"key": key, "generic": generic, "prefer_literal": True})
    infer_global(key, types.Function(template))

    @lower_builtin(key, *(patterns or [types.VarArg(types.Any)]))  # type: ignore[untyped-decorator]
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(Emitter(context, builder, signature), *arguments)


def primitive(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Turn an emitter of LLVM IR into a function that kernels call with the emitter's other arguments."""

    def decorate(emit: Callable[..., Any]) -> Any:
        define(emit, result, emit)
        return emit

    return decorate


class _StructType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, layout: np.dtype[np.void]) -> None:
        self.layout = layout
        super().__init__(name)

    def field(self, name: str) -> Any:
        kind = self.layout[name]
        if kind.names:
            return _StructType(f"{self.name}.{'.'.join(kind.names)}", kind)
        return types.CPointer(from_dtype(kind.base)) if kind.shape else from_dtype(kind)

    def address(self, context: Any, builder: Any, start: Any, name: str) -> Any:
        kind = self.field(name)
        offset = dict(self.layout.fields or {})[name][1]
        target = context.get_value_type(types.CPointer(kind) if isinstance(kind, types.Number) else kind)
        return builder.bitcast(builder.gep(start, [ir.IntType(64)(offset)], inbounds=True), target)


register_model(_StructType)(models.OpaqueModel)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:
        return struct.field(name)


@lower_getattr_generic(_StructType)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, struct: _StructType, start: Any, name: str) -> Any:
    address = struct.address(context, builder, start, name)
    return builder.load(address) if isinstance(struct.field(name), types.Number) else address


@lower_setattr_generic(_StructType)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (struct, kind), (start, value) = signature.args, arguments
    value = context.cast(builder, value, kind, struct.field(name))
    builder.store(value, struct.address(context, builder, start, name))


def viewer(name: str, layout: np.dtype[Any]) -> Any:
    """A kernel function from an address to the record there or, for a plain type, to a pointer."""
    kind = _StructType(name, layout) if layout.names else types.CPointer(from_dtype(layout))
    return primitive(lambda address: kind)(lambda e, address: e.builder.inttoptr(address, e.ir_type(kind)))


bytes_at = viewer("bytes", np.dtype(np.uint8))

define(
    operator.add,
    lambda pointer, count: pointer if isinstance(pointer, types.CPointer) else None,
    lambda e, pointer, count: e.builder.gep(pointer, [e.cast(count, e.kinds[1], types.intp)]),
    types.CPointer,
    types.Integer,
)


@primitive(lambda *_: types.none)
def copy(e: Emitter, target: Any, source: Any, size: Any) -> Any:
    """Copy `size` bytes between regions that do not overlap."""
    target, source = (e.builder.bitcast(pointer, cgutils.voidptr_t) for pointer in (target, source))
    cgutils.raw_memcpy(e.builder, target, source, e.cast(size, e.kinds[2], types.intp), 1)
    return e.context.get_dummy_value()


@primitive(lambda *_: types.none)
def clear(e: Emitter, target: Any, size: Any) -> Any:
    """Zero `size` bytes."""
    cgutils.memset(e.builder, target, e.cast(size, e.kinds[1], types.intp), 0)
    return e.context.get_dummy_value()
