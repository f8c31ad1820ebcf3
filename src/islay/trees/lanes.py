"""Four floats that the processor handles as one, with the usual operators.

LLVM vectorises a long loop by itself, but with a slow scalar remainder, and most of a tree's loops are short.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FLOAT, _WORD, _INDEX = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
_FOUR, _FOUR_WORDS, _PAIR = ir.VectorType(_FLOAT, 4), ir.VectorType(_WORD, 4), ir.VectorType(_FLOAT, 2)
_WHOLE = 1.5 * 2**52  # floats near this are one apart, so adding to its bits adds to its value
_WHOLE_BITS = 0x4338 << 48


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FOUR)


_LANES = _Lanes()


def _defined(result: Any, *operands: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes an intrinsic of a function of a builder and LLVM values. An operand's type of None is any type."""

    def define(build: Callable[..., Any]) -> Any:
        def typed(*given: Any) -> Any:
            signature = result(*(wanted or kind for wanted, kind in zip(operands, given, strict=True)))
            return signature, lambda _, builder, __, values: build(builder, *values)

        # Numba reads the number of operands from the signature.
        by_count = (lambda _, a: typed(a), lambda _, a, b: typed(a, b), lambda _, a, b, c: typed(a, b, c))
        return intrinsic(by_count[len(operands) - 1])

    return define


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, 4)(order))


def _repeated(builder: Any, value: Any) -> Any:
    return _shuffled(builder, builder.insert_element(ir.VectorType(value.type, 4)(None), value, _INDEX(0)), [0] * 4)


def _loaded(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=8)


def _store(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=8)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _folded(builder: Any, vector: Any, combine: Callable[..., Any]) -> Any:
    for order in ([2, 3, 0, 1], [1, 0, 3, 2]):
        vector = combine(builder, vector, _shuffled(builder, vector, order))
    return builder.extract_element(vector, _INDEX(0))


def _as_floats(builder: Any, words: Any) -> Any:
    """Exact below 2**51. Few processors convert a vector of 64-bit integers."""
    floats = builder.bitcast(builder.add(words, _FOUR_WORDS([_WHOLE_BITS] * 4)), _FOUR)
    return builder.fsub(floats, _FOUR([_WHOLE] * 4))


lanes = _defined(_LANES, types.float64)(_repeated)
load = _defined(_LANES, None)(lambda builder, pointer: _loaded(builder, pointer, _FOUR))
store = _defined(types.void, None, _LANES)(_store)
larger = _defined(_LANES, _LANES, _LANES)(_larger)
largest = _defined(types.float64, _LANES)(lambda builder, vector: _folded(builder, vector, _larger))
summed = _defined(types.float64, _LANES)(lambda builder, vector: _folded(builder, vector, ir.IRBuilder.fadd))


@_defined(_LANES, _LANES, _LANES, _LANES)
def where_reached(builder: Any, values: Any, floor: Any, result: Any) -> Any:
    """`result` in the lanes where `values` are at least `floor`, and -1 in the others."""
    return builder.select(builder.fcmp_ordered(">=", values, floor), result, _FOUR([-1.0] * 4))


@_defined(types.int64, _LANES, _LANES)
def reached(builder: Any, values: Any, floor: Any) -> Any:
    """A bit for each lane where `values` are at least `floor`."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">=", values, floor), ir.IntType(4)), _WORD)


@_defined(_LANES, None, types.int64)
def load_masked(builder: Any, pointer: Any, mask: Any) -> Any:
    """Four whole numbers with only the bits of `mask`."""
    return _as_floats(builder, builder.and_(_loaded(builder, pointer, _FOUR_WORDS), _repeated(builder, mask)))


@_defined(_LANES, None, types.int64)
def load_shifted(builder: Any, pointer: Any, shift: Any) -> Any:
    """Four whole numbers, shifted right with their signs."""
    return _as_floats(builder, builder.ashr(_loaded(builder, pointer, _FOUR_WORDS), _repeated(builder, shift)))


@_defined(types.void, None, None)
def add_pair(builder: Any, target: Any, source: Any) -> None:
    _store(builder, target, builder.fadd(_loaded(builder, target, _PAIR), _loaded(builder, source, _PAIR)))


@_defined(types.void, None, None)
def copy_pair(builder: Any, target: Any, source: Any) -> None:
    _store(builder, target, _loaded(builder, source, _PAIR))


def _give_operator(symbol: Callable[..., Any], instruction: Callable[..., Any]) -> None:
    type_callable(symbol)(lambda _: lambda a, b: _LANES if a == b == _LANES else None)
    lower_builtin(symbol, _Lanes, _Lanes)(lambda _, builder, __, values: instruction(builder, *values))


_give_operator(operator.add, ir.IRBuilder.fadd)
_give_operator(operator.sub, ir.IRBuilder.fsub)
_give_operator(operator.mul, ir.IRBuilder.fmul)
_give_operator(operator.truediv, ir.IRBuilder.fdiv)
