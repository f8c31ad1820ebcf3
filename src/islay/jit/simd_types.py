"""The Numba types of SIMD vectors, their arithmetic operators, and the LLVM steps from which `simd` is built."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from islay.jit.codegen import INT32, INT64, Definition
from islay.jit.options import HAS_AVX512

Emitter = Callable[..., Any]
"""A function that takes an LLVM builder and LLVM values, emits instructions, and returns their result."""


class VectorType(types.Type):
    """The Numba type of a vector of `n_lanes` numbers, each of the LLVM type `element`."""

    def __init__(self, name: str, element: ir.Type, n_lanes: int) -> None:
        super().__init__(name)
        self.element = element
        self.n_lanes = n_lanes

    @property
    def llvm(self) -> ir.VectorType:
        return ir.VectorType(self.element, self.n_lanes)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, vector_type: VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.llvm)


F64X4 = VectorType("f64x4", ir.DoubleType(), 4)
F64XN = VectorType("f64xN", ir.DoubleType(), 8 if HAS_AVX512 else 4)
F32XN = VectorType("f32xN", ir.FloatType(), 2 * F64XN.n_lanes)
I32X8 = VectorType("i32x8", INT32, 8)
I32XN = VectorType("i32xN", INT32, F32XN.n_lanes)


def operation(return_type: types.Type | None, *operand_types: types.Type | None) -> Callable[[Emitter], Any]:
    """Return a decorator that makes an intrinsic of an emitter with one to three operands.

    An operand type of None accepts any type. A return type of None stands for the type of the first operand.
    """

    def decorate(emit: Emitter) -> Any:
        def define(*given_types: types.Type) -> Definition:
            chosen = [wanted or given for wanted, given in zip(operand_types, given_types, strict=True)]
            return (return_type or chosen[0])(*chosen), lambda _, builder, __, values: emit(builder, *values)

        # Numba reads the number of operands from the Python signature.
        by_arity = (lambda _, a: define(a), lambda _, a, b: define(a, b), lambda _, a, b, c: define(a, b, c))
        return intrinsic(by_arity[len(operand_types) - 1])

    return decorate


def emit_shuffle(builder: ir.IRBuilder, vector: ir.Value, lanes: Sequence[int]) -> ir.Value:
    """Emit ``vector[lanes]``."""
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(lanes))(lanes))


def emit_broadcast(builder: ir.IRBuilder, value: ir.Value, n_lanes: int) -> ir.Value:
    in_first_lane = builder.insert_element(ir.VectorType(value.type, n_lanes)(None), value, INT32(0))
    return emit_shuffle(builder, in_first_lane, [0] * n_lanes)


def emit_load(builder: ir.IRBuilder, pointer: ir.Value, llvm_type: ir.VectorType) -> ir.Value:
    return builder.load(builder.bitcast(pointer, llvm_type.as_pointer()), align=1)


def emit_store(builder: ir.IRBuilder, pointer: ir.Value, vector: ir.Value) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


def emit_max(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(_emit_comparison(builder, ">", a, b), a, b)


def emit_min(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(_emit_comparison(builder, "<", a, b), a, b)


def _emit_comparison(builder: ir.IRBuilder, symbol: str, a: ir.Value, b: ir.Value) -> ir.Value:
    compare = builder.icmp_unsigned if isinstance(a.type.element, ir.IntType) else builder.fcmp_ordered
    return compare(symbol, a, b)


def emit_reduction(builder: ir.IRBuilder, vector: ir.Value, combine: Emitter) -> ir.Value:
    """Combine all the lanes into one number, by combining one half of them with the other until one is left."""
    n_lanes = vector.type.count
    distance = n_lanes // 2
    while distance:
        partners = emit_shuffle(builder, vector, [lane ^ distance for lane in range(n_lanes)])
        vector = combine(builder, vector, partners)
        distance //= 2
    result = builder.extract_element(vector, INT32(0))
    return builder.zext(result, INT64) if result.type == INT32 else result


def _define_operator(python_operator: Callable[..., Any], emitters: dict[VectorType, Emitter]) -> None:
    """Define a binary operator on two vectors of one type, for each type that has an emitter."""
    type_callable(python_operator)(lambda _: lambda a, b: a if a == b and a in emitters else None)
    lower_builtin(python_operator, VectorType, VectorType)(
        lambda _, builder, signature, values: emitters[signature.return_type](builder, *values)
    )


_define_operator(operator.add, {F64X4: ir.IRBuilder.fadd, F64XN: ir.IRBuilder.fadd, I32X8: ir.IRBuilder.add})
_define_operator(operator.sub, {F64X4: ir.IRBuilder.fsub, F64XN: ir.IRBuilder.fsub, I32X8: ir.IRBuilder.sub})
_define_operator(operator.mul, {F64X4: ir.IRBuilder.fmul, F64XN: ir.IRBuilder.fmul, I32X8: ir.IRBuilder.mul})
_define_operator(operator.truediv, {F64X4: ir.IRBuilder.fdiv})
_define_operator(operator.rshift, {I32X8: ir.IRBuilder.lshr})
