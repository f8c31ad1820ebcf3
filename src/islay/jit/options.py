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


def _processor_features() -> str:
    """Return the features that Numba compiles for, which depend on the processor and on its environment variables."""
    if (features := os.environ.get("NUMBA_CPU_FEATURES")) is not None:
        return features
    if os.environ.get("NUMBA_CPU_NAME", "").lower() == "generic":
        return ""
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list the features of every processor
        return ""
    return features.replace("+avx", "-avx") if os.environ.get("NUMBA_ENABLE_AVX") == "0" else features


_PROCESSOR = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
_FEATURES = _processor_features()

HAS_AVX2 = "+avx2" in _FEATURES
HAS_AVX512 = "+avx512bw" in _FEATURES  # which adds the operations on 16-bit integers to AVX-512's foundation

TARGET = f"{numba.__version__} {USES_PRIVATE_NUMBA} {_PROCESSOR} {_FEATURES}"
"""All that a function's machine code depends on, besides its source and its signature."""
