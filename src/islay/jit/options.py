"""The settings that decide which machine code Numba generates for islay."""

import os

import numba
from llvmlite import binding

FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
"""LLVM may reorder sums so that they vectorise, but NaN and infinity keep their meaning."""

JIT_OPTIONS = {"fastmath": FAST_MATH, "error_model": "numpy"}
"""The options of every compiled function. Under NumPy's error model, a division by zero gives infinity or NaN."""

_TESTED_NUMBA_RELEASES = {"0.68"}
"""Add a release only once the tests, and above all those in tests/jit, pass on it with `private_numba` in use."""

USES_PRIVATE_NUMBA = (
    ".".join(numba.__version__.split(".")[:2]) in _TESTED_NUMBA_RELEASES and os.environ.get("ISLAY_PUBLIC_NUMBA") != "1"
)
"""Whether `private_numba` is imported. It shortens the wait for the first fit, and changes only rounding."""


def _has_avx(extension: str) -> bool:
    """Return whether Numba compiles for an extension of AVX, given the processor and Numba's environment variables."""
    if (features := os.environ.get("NUMBA_CPU_FEATURES")) is not None:
        return f"+{extension}" in features.split(",")
    if os.environ.get("NUMBA_CPU_NAME", "").lower() == "generic" or os.environ.get("NUMBA_ENABLE_AVX") == "0":
        return False
    try:
        return bool(binding.get_host_cpu_features().get(extension))
    except RuntimeError:  # LLVM cannot list the features of every processor
        return False


HAS_AVX2 = _has_avx("avx2")
HAS_AVX512 = _has_avx("avx512bw")  # which comes with the foundation, and adds the operations on 16-bit integers

CACHE_TAG = ("private" if USES_PRIVATE_NUMBA else "public") + ("_avx512" if HAS_AVX512 else "")
"""Numba's cache knows nothing of the choices above, so this goes into the name of each cached function."""
