"""Compiling hot loops with Numba.

- `decorators` has `compiled`, for a function that Python calls, and `helper`, for the functions that it calls in turn.
- `linking` has the decorators for the trees' helpers, which work on raw pointers.
- `pointers`, `simd`, `bits`, `atomics`, `random_numbers` and `exponential` add operations that Numba lacks.
- `compressed` passes sparse matrices to compiled code, and has the inner products of their rows.
- `background` compiles in a second process what this one will need later.
- `options` holds the compiler's settings, and `codegen` and `simd_types` the shared steps of generating LLVM code.
- `private_numba` is an optional shortcut for compile time, and the only module that uses Numba's compiler directly.
"""
