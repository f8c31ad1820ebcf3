"""SIMD vectors for compiled functions: several numbers, called lanes, on which one instruction works at once.

LLVM vectorises a long loop by itself, but it leaves a slow scalar remainder, and it never joins four lone statements.
With these types a loop says exactly what it wants.

=========  =======================================  ===========
Type       Lanes                                    Operators
=========  =======================================  ===========
``f64x4``  4 float64                                + - * /
``f64xN``  `SIMD_WIDTH` float64                     + - *
``f32xN``  2 * `SIMD_WIDTH` float32
``i32x8``  8 integers of 32 bits, read as unsigned  + - * >>
``i32xN``  2 * `SIMD_WIDTH` int32
=========  =======================================  ===========

The function with a type's name puts one number into every lane. Loads and stores need no alignment, and check no
bounds. The `builder` parameter of the functions below is supplied by `operation`, so callers leave it out.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.extending import intrinsic

from islay.jit.codegen import INT32, INT64, Context, Definition, array_data, call_by_name
from islay.jit.decorators import helper
from islay.jit.options import HAS_AVX2, HAS_AVX512
from islay.jit.simd_types import (
    F32XN,
    F64X4,
    F64XN,
    I32X8,
    I32XN,
    VectorType,
    emit_broadcast,
    emit_load,
    emit_max,
    emit_min,
    emit_reduction,
    emit_shuffle,
    emit_store,
    operation,
)

SIMD_WIDTH = F64XN.n_lanes
"""The number of float64 that fit in the processor's widest vector: 8 with AVX-512, and otherwise 4."""

ROUNDING_OFFSET = 1.5 * 2**52
ROUNDING_OFFSET_BITS = 0x4338 << 48
"""A float, and its bits as an integer. Floats within 2**51 of it are exactly 1 apart, so that adding an integer to its
bits adds the same to its value. That converts between integers and floats by addition, which vectorises everywhere."""

CACHE_LINE_BYTES = 64

_I64X4 = ir.VectorType(INT64, 4)
_F64X2 = ir.VectorType(ir.DoubleType(), 2)

# Making vectors.

f64x4 = operation(F64X4, types.float64)(partial(emit_broadcast, n_lanes=F64X4.n_lanes))
f64xN = operation(F64XN, types.float64)(partial(emit_broadcast, n_lanes=F64XN.n_lanes))
f32xN = operation(F32XN, types.float32)(partial(emit_broadcast, n_lanes=F32XN.n_lanes))
i32xN = operation(I32XN, types.int32)(partial(emit_broadcast, n_lanes=I32XN.n_lanes))


@operation(I32X8, types.int64)
def i32x8(builder: IRBuilder, value: Value) -> Value:
    return emit_broadcast(builder, builder.trunc(value, INT32), I32X8.n_lanes)


@operation(F64X4, types.float64, types.float64)
def alternating(builder: IRBuilder, a: Value, b: Value) -> Value:
    """Return the lanes (a, b, a, b)."""
    return emit_shuffle(builder, builder.insert_element(emit_broadcast(builder, a, 4), b, INT32(1)), [0, 1, 0, 1])


@operation(F64X4, F64X4)
def repeat_even_lanes(builder: IRBuilder, vector: Value) -> Value:
    """Turn the lanes (a, b, c, d) into (a, a, c, c)."""
    return emit_shuffle(builder, vector, [0, 0, 2, 2])


# Loads and stores through a pointer: load(pointer) gives an f64x4, and store(pointer, vector) takes any vector.

load = operation(F64X4, None)(partial(emit_load, llvm_type=F64X4.llvm))
load_i32x8 = operation(I32X8, None)(partial(emit_load, llvm_type=I32X8.llvm))
store = operation(types.void, None, None)(emit_store)


@operation(F64X4, None, types.int64)
def load_masked(builder: IRBuilder, pointer: Value, mask: Value) -> Value:
    """Return ``pointer[:4] & mask`` as floats, for 64-bit integers."""
    return _emit_to_floats(builder, builder.and_(emit_load(builder, pointer, _I64X4), emit_broadcast(builder, mask, 4)))


@operation(F64X4, None, types.int64)
def load_shifted(builder: IRBuilder, pointer: Value, shift: Value) -> Value:
    """Return ``pointer[:4] >> shift`` as floats, for signed 64-bit integers."""
    integers = builder.ashr(emit_load(builder, pointer, _I64X4), emit_broadcast(builder, shift, 4))
    return _emit_to_floats(builder, integers)


def _emit_to_floats(builder: IRBuilder, integers: Value) -> Value:
    """Convert four integers below 2**51 in magnitude. Few processors have an instruction for this."""
    floats = builder.bitcast(builder.add(integers, _I64X4([ROUNDING_OFFSET_BITS] * 4)), F64X4.llvm)
    return builder.fsub(floats, F64X4.llvm([ROUNDING_OFFSET] * 4))


@operation(types.void, None, None)
def add_pair(builder: IRBuilder, target: Value, source: Value) -> None:
    """Do ``target[:2] += source[:2]`` for pointers to float64."""
    emit_store(builder, target, builder.fadd(emit_load(builder, target, _F64X2), emit_load(builder, source, _F64X2)))


@operation(types.void, None, None)
def copy_pair(builder: IRBuilder, target: Value, source: Value) -> None:
    """Do ``target[:2] = source[:2]`` for pointers to float64."""
    emit_store(builder, target, emit_load(builder, source, _F64X2))


# Loads and stores in an array. The index counts elements in memory from the array's first, whatever its shape.


def _array_loader(vector_type: VectorType) -> Any:
    def define(_: Context, array: types.Type, index: types.Type) -> Definition:
        def generate(context: Context, builder: IRBuilder, _: object, values: Sequence[Value]) -> Value:
            pointer = builder.gep(array_data(context, builder, array, values[0]), [values[1]])
            return emit_load(builder, pointer, vector_type.llvm)

        return vector_type(array, types.intp), generate

    return intrinsic(define)


load_f64x4 = _array_loader(F64X4)
load_f64xN = _array_loader(F64XN)
load_f32xN = _array_loader(F32XN)
load_i32xN = _array_loader(I32XN)


@intrinsic
def store_at(_: Context, array: types.Type, index: types.Type, vector: types.Type) -> Definition:
    def generate(context: Context, builder: IRBuilder, _: object, values: Sequence[Value]) -> None:
        emit_store(builder, builder.gep(array_data(context, builder, array, values[0]), [values[1]]), values[2])

    return types.void(array, types.intp, vector), generate


@helper
def empty_aligned(size: int) -> np.ndarray:
    """Return ``np.empty(size)`` at the start of a cache line. A vector that straddles two lines loads half as fast."""
    padded = np.empty(size + CACHE_LINE_BYTES // 8)
    first = -np.int64(padded.ctypes.data) % CACHE_LINE_BYTES // 8
    return padded[first : first + size]


# Arithmetic on two or three vectors, lane by lane.

lanewise_max = operation(None, None, None)(emit_max)
lanewise_min = operation(None, None, None)(emit_min)


@operation(None, None, None, None)
def multiply_add(builder: IRBuilder, a: Value, b: Value, c: Value) -> Value:
    """Return ``a * b + c``, in one fused instruction where the processor has one."""
    element = "f64" if a.type.element == ir.DoubleType() else "f32"
    return call_by_name(builder, f"llvm.fmuladd.v{a.type.count}{element}", a.type, [a, b, c])


@operation(I32XN, I32XN, I32XN, I32XN)
def multiply_add_pairs(builder: IRBuilder, a: Value, b: Value, c: Value) -> Value:
    """Read each lane of `a` and of `b` as two int16, and add the inner product of those pairs to the lane of `c`.

    On x86 the inner products take one instruction, which does twice the multiplications of one on float32. It has to be
    named, since LLVM does not recognise it in the portable code.
    """
    n_halves = 2 * I32XN.n_lanes
    a, b = (builder.bitcast(vector, ir.VectorType(ir.IntType(16), n_halves)) for vector in (a, b))
    if HAS_AVX512 or HAS_AVX2:
        name = "llvm.x86.avx512.pmaddw.d.512" if HAS_AVX512 else "llvm.x86.avx2.pmadd.wd"
        return builder.add(call_by_name(builder, name, I32XN.llvm, [a, b]), c)

    def products(first: int) -> Value:
        halves = (emit_shuffle(builder, vector, list(range(first, n_halves, 2))) for vector in (a, b))
        return builder.mul(*(builder.sext(half, I32XN.llvm) for half in halves))

    return builder.add(builder.add(products(0), products(1)), c)


# Reductions of one vector to a number.

sum_of_lanes = operation(types.float64, None)(partial(emit_reduction, combine=IRBuilder.fadd))
max_of_lanes = operation(types.float64, F64X4)(partial(emit_reduction, combine=emit_max))
max_of_i32x8 = operation(types.int64, I32X8)(partial(emit_reduction, combine=emit_max))
min_of_i32x8 = operation(types.int64, I32X8)(partial(emit_reduction, combine=emit_min))

# Comparisons. A mask is an integer whose bit i stands for lane i.


@operation(types.int64, F64X4, F64X4)
def mask_at_least(builder: IRBuilder, values: Value, bounds: Value) -> Value:
    """Return the mask of the lanes where ``values >= bounds``."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">=", values, bounds), ir.IntType(F64X4.n_lanes)), INT64)


@operation(types.uint64, I32XN, I32XN)
def mask_above(builder: IRBuilder, values: Value, bounds: Value) -> Value:
    """Return the mask of the lanes where ``values > bounds``."""
    return builder.zext(builder.bitcast(builder.icmp_signed(">", values, bounds), ir.IntType(I32XN.n_lanes)), INT64)


@operation(F64X4, F64X4, F64X4, F64X4)
def where_at_least(builder: IRBuilder, values: Value, bounds: Value, result: Value) -> Value:
    """Return ``np.where(values >= bounds, result, -1)``."""
    return builder.select(builder.fcmp_ordered(">=", values, bounds), result, F64X4.llvm([-1.0] * 4))


# A set of integers modulo 64, gathered in a vector that starts as i32x8(0) and is treated as four 64-bit words.


@operation(I32X8, I32X8, I32X8)
def set_lane_bits(builder: IRBuilder, bit_set: Value, indices: Value) -> Value:
    """Return `bit_set` with the eight `indices`, modulo 64, added to it."""
    indices = builder.and_(indices, I32X8.llvm([63] * 8))
    words = builder.bitcast(bit_set, _I64X4)
    for half in ([0, 1, 2, 3], [4, 5, 6, 7]):
        shifts = builder.zext(emit_shuffle(builder, indices, half), _I64X4)
        words = builder.or_(words, builder.shl(_I64X4([1] * 4), shifts))
    return builder.bitcast(words, I32X8.llvm)


@operation(types.int64, I32X8)
def union_of_lane_bits(builder: IRBuilder, bit_set: Value) -> Value:
    """Return the set as one integer, whose bit i is 1 if the index i was added."""
    return emit_reduction(builder, builder.bitcast(bit_set, _I64X4), IRBuilder.or_)
