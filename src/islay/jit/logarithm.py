"""A logarithm that vectorises, for compiled functions. Numba's `np.log` calls the C library for each value.

Write v = 2**n * m, where m lies between the roots of 1/2 and 2. Then log v = n log 2 + 2 artanh(s), with
s = (m - 1) / (m + 1). Since |s| is under 0.172, a few terms of the series of artanh give every digit.
"""

import math

import numpy as np

from islay.jit.decorators import helper

_N_FRACTION_BITS = 52
_ROOT_OF_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LOG_2 = math.log(2)
_SERIES = tuple(2 / n for n in range(21, 0, -2))  # the coefficients of 2 artanh(s) / s in s**2, the highest first


@helper
def log_of_ratio(numerator: float, denominator: float, difference: float) -> float:
    """Return log(numerator / denominator) for a finite ratio from 0 up. At 0 it is finite, and about -709.

    `difference` is the numerator less the denominator. With it, a ratio near 1 loses no digits.
    """
    bits = np.float64(numerator / denominator).view(np.int64)
    exponent = (bits - _ROOT_OF_HALF_BITS) >> _N_FRACTION_BITS
    fraction = np.int64(bits - (exponent << _N_FRACTION_BITS)).view(np.float64)
    s = (fraction - 1 if exponent else difference) / (fraction + 1 if exponent else numerator + denominator)
    square = s * s
    series = 0.0
    for coefficient in _SERIES:
        series = series * square + coefficient
    return np.int32(exponent) * _LOG_2 + s * series
