"""Short vectors for kernels, as portable LLVM IR: SIMD registers where the CPU has them.

Operators work lane by lane in the vector's own type: integers wrap, and a scalar operand is converted
and repeated. Comparisons give masks. No result depends on the CPU.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from corevault_engine.kernels.pointers import Emitter, define, primitive

Vector: TypeAlias = Any

_I32 = ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, lane: Any, count: int) -> None:
        self.lane, self.count = types.unliteral(lane), count
        super().__init__(f"{self.lane}x{count}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.lane).get_value_type(), kind.count))


def _first_vector(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _VectorType)), None)


def _mask_for(*kinds: Any) -> Any:
    vector = _first_vector(*kinds)
    return None if vector is None else _VectorType(types.boolean, vector.count)


def _pick(e: Emitter, a: Any, b: Any, lanes: Sequence[int]) -> Any:
    return e.builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes)))


def _coerce(e: Emitter, value: Any, kind: Any, to: _VectorType) -> Any:
    """A scalar repeated, or a vector converted as C would."""
    target = e.ir_type(to)
    if not isinstance(kind, _VectorType):
        first = e.builder.insert_element(target(ir.Undefined), e.cast(value, kind, to.lane), _I32(0))
        return _pick(e, first, first, [0] * to.count)
    if value.type == target:
        return value
    if isinstance(kind.lane, types.Float):
        return e.builder.fptosi(value, target)
    signed = getattr(kind.lane, "signed", False)
    if isinstance(to.lane, types.Float):
        return (e.builder.sitofp if signed else e.builder.uitofp)(value, target)
    if value.type.element.width > target.element.width:
        return e.builder.trunc(value, target)
    return (e.builder.sext if signed else e.builder.zext)(value, target)


def _operands(e: Emitter, a: Any, b: Any) -> tuple[Any, Any, int]:
    """The last two arguments in one type, and whether that is float (0), signed (1) or unsigned (2)."""
    kind = _first_vector(*e.kinds[-2:])
    family = 0 if isinstance(kind.lane, types.Float) else 1 if getattr(kind.lane, "signed", False) else 2
    return _coerce(e, a, e.kinds[-2], kind), _coerce(e, b, e.kinds[-1], kind), family


def _call(e: Emitter, name: str, a: Any, b: Any) -> Any:
    function = cgutils.get_or_insert_function(e.builder.module, ir.FunctionType(a.type, [a.type] * 2), name)
    return e.builder.call(function, [a, b])


def _arithmetic(instructions: str, e: Emitter, a: Any, b: Any) -> Any:
    a, b, family = _operands(e, a, b)
    return getattr(e.builder, instructions.split()[family])(a, b)


def _compare(relation: str, e: Emitter, a: Any, b: Any) -> Any:
    a, b, family = _operands(e, a, b)
    return (e.builder.fcmp_ordered, e.builder.icmp_signed, e.builder.icmp_unsigned)[family](relation, a, b)


def _define_operator(key: Any, result: Callable[..., Any], emit: Callable[..., Any]) -> None:
    define(key, result, emit, _VectorType, types.Any)
    define(key, lambda *_: None, emit, types.Number, _VectorType)


for _name, _instructions in {
    "add": "fadd add add",
    "sub": "fsub sub sub",
    "mul": "fmul mul mul",
    "truediv": "fdiv",
    "and": "- and_ and_",
    "or": "- or_ or_",
    "xor": "- xor xor",
    "lshift": "- shl shl",
    "rshift": "- ashr lshr",
}.items():
    _define_operator(getattr(operator, f"__{_name}__"), _first_vector, partial(_arithmetic, _instructions))
for _key, _relation in {operator.lt: "<", operator.gt: ">", operator.eq: "=="}.items():
    _define_operator(_key, _mask_for, partial(_compare, _relation))


@primitive(lambda mask, a, b: _first_vector(a, b))
def select(e: Emitter, mask: Any, a: Any, b: Any) -> Any:
    return e.builder.select(mask, *_operands(e, a, b)[:2])


@primitive(_first_vector)
def minimum(e: Emitter, a: Any, b: Any) -> Any:
    return select(e, _compare("<", e, a, b), a, b)


@primitive(_first_vector)
def maximum(e: Emitter, a: Any, b: Any) -> Any:
    return select(e, _compare(">", e, a, b), a, b)


@primitive(_first_vector)
def add_saturating(e: Emitter, a: Any, b: Any) -> Any:
    """For unsigned lanes."""
    return _call(e, f"llvm.uadd.sat.v{a.type.count}i{a.type.element.width}", a, b)


@primitive(lambda value, count: _VectorType(value, count.literal_value))
def repeat(e: Emitter, value: Any, count: Any) -> Any:
    return _coerce(e, value, e.kinds[0], e.result)


@primitive(lambda count: _VectorType(types.int32, count.literal_value))
def lane_numbers(e: Emitter, count: Any) -> Any:
    return e.ir_type(e.result)(list(range(e.result.count)))


@primitive(lambda vector, lane: _VectorType(lane.instance_type, vector.count))
def convert(e: Emitter, vector: Any, lane: Any) -> Any:
    """Floats are cut toward zero, and must fit."""
    return _coerce(e, vector, e.kinds[0], e.result)


@primitive(
    lambda v, to: _VectorType(to.instance_type, v.count * v.lane.bitwidth // to.instance_type.bitwidth)
)
def reinterpret(e: Emitter, vector: Any, lane: Any) -> Any:
    return e.builder.bitcast(vector, e.ir_type(e.result))


@primitive(lambda pointer, count: _VectorType(pointer.dtype, count.literal_value))
def load(e: Emitter, pointer: Any, count: Any) -> Any:
    return e.builder.load(e.builder.bitcast(pointer, e.ir_type(e.result).as_pointer()), align=1)


@primitive(lambda pointer, vector: types.none)
def store(e: Emitter, pointer: Any, vector: Any) -> Any:
    """Converts to the pointer's type."""
    vector = _coerce(e, vector, e.kinds[1], _VectorType(e.kinds[0].dtype, e.kinds[1].count))
    e.builder.store(vector, e.builder.bitcast(pointer, vector.type.as_pointer()), align=1)
    return e.context.get_dummy_value()


@primitive(lambda pointer, stride: types.UniTuple(_VectorType(pointer.dtype, 8), 8))
def load_rows(e: Emitter, pointer: Any, stride: Any) -> Any:
    """Eight vectors of eight lanes, `stride` elements apart."""
    target = e.ir_type(e.result.dtype).as_pointer()
    rows = [e.builder.gep(pointer, [e.builder.mul(stride, stride.type(i))]) for i in range(8)]
    return cgutils.pack_array(
        e.builder, [e.builder.load(e.builder.bitcast(p, target), align=1) for p in rows]
    )


@primitive(lambda pointer, stride, rows: types.none)
def store_rows(e: Emitter, pointer: Any, stride: Any, rows: Any) -> Any:
    """Vectors of the pointer's type, `stride` elements apart, in order."""
    for i, row in enumerate(cgutils.unpack_tuple(e.builder, rows)):
        start = e.builder.gep(pointer, [e.builder.mul(stride, stride.type(i))])
        e.builder.store(row, e.builder.bitcast(start, row.type.as_pointer()), align=1)
    return e.context.get_dummy_value()


def _by_lane(e: Emitter, indices: Any, fetch: Callable[[Any], Any]) -> Any:
    result = e.ir_type(e.result)(ir.Undefined)
    for lane in map(_I32, range(e.result.count)):
        result = e.builder.insert_element(result, fetch(e.builder.extract_element(indices, lane)), lane)
    return result


@primitive(lambda pointer, indices: _VectorType(pointer.dtype, indices.count))
def gather(e: Emitter, pointer: Any, indices: Any) -> Any:
    build = e.builder
    return _by_lane(e, indices, lambda i: build.load(build.gep(pointer, [build.zext(i, ir.IntType(64))])))


@primitive(lambda outer, inner, indices, shift: _VectorType(outer.dtype, indices.count))
def gather_twice(e: Emitter, outer: Any, inner: Any, indices: Any, shift: Any) -> Any:
    """outer[(i >> shift) * 256 + inner[i]] for each index i, where `inner` holds bytes."""
    build = e.builder

    def fetch(index: Any) -> Any:
        index = build.zext(index, shift.type)
        byte = build.zext(build.load(build.gep(inner, [index])), shift.type)
        row = build.gep(outer, [build.shl(build.lshr(index, shift), shift.type(8))])
        return build.load(build.gep(row, [byte]))

    return _by_lane(e, indices, fetch)


@primitive(_first_vector)
def permute(e: Emitter, vector: Any, indices: Any) -> Any:
    """For eight lanes of 32 bits."""
    if "+avx2" in e.context.codegen().magic_tuple()[2]:  # LLVM does not find this instruction by itself
        return _call(e, "llvm.x86.avx2.permd", vector, indices)
    return _by_lane(e, indices, partial(e.builder.extract_element, vector))


@primitive(lambda mask: types.intp)
def mask_bits(e: Emitter, mask: Any) -> Any:
    """Lane i as bit i."""
    return e.builder.zext(e.builder.bitcast(mask, ir.IntType(mask.type.count)), e.ir_type(types.intp))


@primitive(lambda vector: vector.lane)
def total(e: Emitter, vector: Any) -> Any:
    add = e.builder.fadd if isinstance(e.result, types.Float) else e.builder.add
    while half := vector.type.count // 2:
        vector = add(_pick(e, vector, vector, range(half)), _pick(e, vector, vector, range(half, 2 * half)))
    return e.builder.extract_element(vector, _I32(0))


def shuffler(lanes: Sequence[int]) -> Any:
    """A kernel function that takes these lanes from one vector, or from two laid end to end."""
    return primitive(lambda a, b=None: _VectorType(a.lane, len(lanes)))(
        lambda e, a, b=None: _pick(e, a, a if b is None else b, lanes)
    )


@primitive(lambda rows: rows)
def transpose(e: Emitter, rows: Any) -> Any:
    """Eight vectors of eight lanes: swap each bit of the row's number with that of the lane's."""
    rows = cgutils.unpack_tuple(e.builder, rows)
    for bit in (1, 2, 4):
        low = [8 + lane - bit if lane & bit else lane for lane in range(8)]
        rows = [_pick(e, rows[i & ~bit], rows[i | bit], [lane + (i & bit) for lane in low]) for i in range(8)]
    return cgutils.pack_array(e.builder, rows)
