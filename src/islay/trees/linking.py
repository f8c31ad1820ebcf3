"""Helpers that are optimised and turned into machine code once, as part of the kernel that calls them.

Numba does both for every helper by itself, and again within each of its callers. The tree kernels have dozens, several
calls deep, and would take twice as long to compile.
"""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.cpu_options import FastMathOptions
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from islay.runtime.jit import FAST_MATH


class _OnlyLinked(JITCodeLibrary):
    """Should Numba rename these steps, it takes them as usual."""

    attributes: tuple[str, ...] = ()

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            for attribute in self.attributes if function.blocks else ():
                function.attributes.add(attribute)
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _lowered(function: Callable[..., Any], operands: tuple[Any, ...], attributes: tuple[str, ...]) -> Any:
    flags, context = compiler.Flags(), cpu_target.target_context
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.nrt = True
    flags.forceinline, flags.error_model, flags.fastmath = not attributes, "numpy", FastMathOptions(FAST_MATH)
    library = _OnlyLinked(context.codegen(), function.__name__)
    library.attributes = attributes
    return compiler.compile_extra(cpu_target.typing_context, context, function, operands, None, flags, {}, library)


def _linked(function: Callable[..., Any], attributes: tuple[str, ...]) -> Any:
    def typed(_: Any, *operands: Any) -> Any:
        # Without this, a helper is compiled again for each constant that it is first seen with.
        lowered = _lowered(function, tuple(map(types.unliteral, operands)), attributes)

        def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.add_linking_libs([lowered.library])
            return context.call_internal_no_propagate(builder, lowered.fndesc, signature, values)[1]

        return lowered.signature.replace(pysig=None), call

    first = inspect.Parameter("_", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    typed.__signature__ = inspect.Signature([first, *inspect.signature(function).parameters.values()])  # type: ignore[attr-defined]
    typed.__name__, typed.__doc__ = function.__name__, function.__doc__
    return intrinsic(typed)


helper: Callable[[Callable[..., Any]], Any] = partial(_linked, attributes=())
"""Decorates a function of pointers and numbers that only kernels call, and that never raises."""
routine: Callable[[Callable[..., Any]], Any] = partial(_linked, attributes=("noinline",))
"""A `helper` that is too long to copy into each of its callers."""
short_looped: Callable[[Callable[..., Any]], Any] = partial(_linked, attributes=("noinline", "optsize"))
"""A `routine` whose loops are not unrolled. They mostly turn a few times, and each exit costs a wrong prediction."""
