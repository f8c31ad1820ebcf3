"""Gaussian kernel densities for each class and number, from binned counts, so that no row need be kept.

The counts are convolved with the kernel by the fast Fourier transform, as in Silverman (1982), "Kernel density
estimation using the fast Fourier transform", Applied Statistics 31(1).
"""

from dataclasses import replace

import numpy as np

from islay.design.rows import Block, Rows
from islay.discriminant.naive_bayes import loops
from islay.discriminant.naive_bayes.distributions import FLOOR, KernelDensities, Numbers
from islay.discriminant.naive_bayes.fitting import Moments, loop_arguments
from islay.errors import DataError

_N_KNOTS = 1024
_MAX_DENSITIES = 20_000
_N_BANDWIDTHS = 5  # by which a grid exceeds the class's range on each side
_NORMAL_IQR = 1.34  # in standard deviations
_MIN_IQR_STEPS = 2  # binning spreads equal values over one step, so a smaller range counts as 0
_ROUNDING = 1e-9  # relative to the peak; below it, the transform's rounding error could show


def with_kernel_densities(numbers: Numbers, moments: Moments, rows: Rows, has_frequencies: bool) -> Numbers:
    """Estimate the densities in one more pass. The bandwidths are Silverman's rule of thumb, which is R's bw.nrd0.

    A density never falls below `FLOOR` times the class's normal one, since its own tails would let one outlier decide
    the class. Where a standard deviation was adjusted, the density is that normal one.
    """
    if numbers.means.size > _MAX_DENSITIES:
        raise DataError(
            f"This needs {numbers.means.size:,} kernel densities, one for each class and number, and the limit is "
            f"{_MAX_DENSITIES:,}. Use density='normal', or fewer columns."
        )
    means, stds, is_adjusted = numbers.means, numbers.stds, numbers.is_adjusted > 0
    sizes = np.maximum(moments.weights if has_frequencies else moments.n_rows, 1)
    rule = 0.9 * sizes**-0.2
    margins = _N_BANDWIDTHS * stds * np.where(is_adjusted, 1, rule)
    firsts = np.minimum(moments.low - means, 0) - margins
    steps = (np.maximum(moments.high - means, 0) + margins - firsts) / (_N_KNOTS - 1)
    grids = np.stack([firsts, 1 / steps], axis=-1)

    def binned(block: Block) -> np.ndarray:
        bins = np.zeros((*means.shape, _N_KNOTS))
        loops.add_binned(*loop_arguments(block), numbers.columns, means, grids, bins)
        return bins

    shares = rows.fold(binned, scale=4) / np.where(moments.weights > 0, moments.weights, 1)[..., None]
    ranges = _quantiles(shares, sizes, 0.75) - _quantiles(shares, sizes, 0.25)
    spreads = np.where(ranges < _MIN_IQR_STEPS, stds, np.minimum(stds, ranges * steps / _NORMAL_IQR))
    bandwidths = np.maximum(rule * spreads, steps)

    knots = np.arange(_N_KNOTS)
    kernels = np.exp(-0.5 * np.square(np.minimum(knots, _N_KNOTS - knots) * (steps / bandwidths)[..., None]))
    kernels /= kernels.sum(axis=-1, keepdims=True)
    smoothed = np.fft.irfft(np.fft.rfft(shares) * np.fft.rfft(kernels))
    smoothed[smoothed <= _ROUNDING * smoothed.max(axis=-1, keepdims=True)] = 0
    z = (firsts[..., None] + steps[..., None] * knots) / stds[..., None]
    normal = numbers.log_peaks[..., None] - 0.5 * z * z
    with np.errstate(divide="ignore"):
        tables = np.maximum(np.log(smoothed) - np.log(steps)[..., None], normal + np.log(FLOOR))
    tables[is_adjusted] = np.maximum(normal, numbers.log_floors[..., None])[is_adjusted]
    return replace(numbers, kernels=KernelDensities(np.where(is_adjusted, stds, bandwidths), grids, tables))


def _quantiles(shares: np.ndarray, sizes: np.ndarray, probability: float) -> np.ndarray:
    """Return R's default quantile of binned values, in steps from the first knot.

    Of n values, it is the mean of the quantile function over a stretch of length 1 / n. Linear binning keeps each
    value's mean, so that is exact unless several values share a knot.
    """
    start = (probability * (1 - 1 / sizes))[..., None]
    taken = np.clip(shares.cumsum(axis=-1), start, start + 1 / sizes[..., None])
    return np.diff(taken, prepend=start) @ np.arange(_N_KNOTS) * sizes
