"""Choosing a working set, and solving it by sequential minimal optimisation.

A row's `up` value is the dual's slope if its alpha rises, and its `down` value minus the slope if it falls.
The dual is at its optimum when no `up` exceeds any `down`; their largest difference is the violation.
"""

from typing import Any

import numpy as np

from islay.runtime.jit import helper, kernel

BLOCKED = 1e30
"""Shifts the value of a move that a bound forbids out of reach."""

_INDEX_BITS = 11
MOST_ROWS = 1 << _INDEX_BITS
_INDEX_MASK = MOST_ROWS - 1
_BINS = 1024


@helper
def _up_shift(alpha: float, high: float, epsilon: float) -> float:
    return -BLOCKED if alpha >= high else -epsilon if alpha >= 0 else epsilon


@helper
def _down_shift(alpha: float, low: float, epsilon: float) -> float:
    return BLOCKED if alpha <= low else -epsilon if alpha > 0 else epsilon


@helper
def _key(value: Any, index: int) -> Any:
    """An integer that sorts as the value does and ends in its index, so that an argmax vectorises."""
    bits = np.float32(value).view(np.int32)
    ordered = np.int32(bits ^ (np.int32(bits >> 31) & 0x7FFFFFFF))
    return np.int32((ordered & ~_INDEX_MASK) | index)


@kernel
def survey(
    alpha: np.ndarray, gradient: np.ndarray, low: np.ndarray, high: np.ndarray, epsilon: float, values: np.ndarray
) -> tuple[float, float, int]:
    """Fill `values` with up and down. Return the highest up, the lowest down, and how many rows lie between."""
    up, down = values[0], values[1]
    top, bottom = -BLOCKED, BLOCKED
    for t in range(len(alpha)):
        up[t] = gradient[t] + _up_shift(alpha[t], high[t], epsilon)
        down[t] = gradient[t] + _down_shift(alpha[t], low[t], epsilon)
    for t in range(len(alpha)):
        top = up[t] if up[t] > top else top
        bottom = down[t] if down[t] < bottom else bottom
    in_play = 0
    for t in range(len(alpha)):
        in_play += (up[t] >= bottom) | (down[t] <= top)
    return top, bottom, in_play


@helper
def _mark_largest(values: np.ndarray, origin: float, scale: float, count: int, chosen: np.ndarray) -> None:
    """Mark about the `count` largest of (values - origin) * scale, which are at most 1, by a histogram."""
    bins = np.empty(len(values), np.uint16)
    histogram = np.zeros(_BINS + 2, np.int64)
    for t in range(len(values)):
        place = (values[t] - origin) * scale * _BINS + 1
        bins[t] = np.int32(place if place > 0 else 0)
    for t in range(len(values)):
        histogram[bins[t]] += 1 - chosen[t]
    cut = _BINS + 1
    while cut > 1 and histogram[cut] < count:
        count -= histogram[cut]
        cut -= 1
    for t in range(len(values)):
        if bins[t] >= cut and not chosen[t] and (bins[t] > cut or count > 0):
            chosen[t] = 1
            count -= bins[t] == cut


@kernel
def choose(values: np.ndarray, top: float, bottom: float, kept: np.ndarray, size: int) -> np.ndarray:
    """The `kept` rows and the worst violators from both ends: at most `size` rows, in order."""
    chosen = np.zeros(values.shape[1], np.uint8)
    for t in kept:
        chosen[t] = 1
    for end in range(2):
        origin, scale = (top, 1 / (bottom - top)) if end else (bottom, 1 / (top - bottom))
        _mark_largest(values[end], origin, scale, (size - len(kept)) // 2, chosen)
    rows = np.empty(size + 1, np.int64)
    count = 0
    for t in range(len(chosen)):
        rows[count] = t
        count += chosen[t]
    return rows[:count]


@kernel
def optimise(
    block: np.ndarray,
    rows: np.ndarray,
    alpha: np.ndarray,
    gradient: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    epsilon: float,
    top: float,
    tolerance: float,
    most_steps: int,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Move pairs of `rows`, chosen by second-order gain (Fan, Chen and Lin 2005), until within tolerance.

    `block` is their kernel matrix. Updates `alpha`; returns the rows that moved, by how much, and the steps.
    """
    real = block.dtype.type
    size = len(rows)
    work = np.empty((4, size), block.dtype)
    slope, up_shift, down_shift, diagonal = work[0], work[1], work[2], work[3]
    change = np.empty(size)
    for t in range(size):
        row = rows[t]
        slope[t] = gradient[row] - top  # centred, so that float32 resolves the violation however small
        up_shift[t] = _up_shift(alpha[row], high[row], epsilon)
        down_shift[t] = _down_shift(alpha[row], low[row], epsilon)
        diagonal[t] = block[t, t]
        change[t] = alpha[row]

    i = j = np.uint64(0)
    steps = 0
    move = level = real(0)
    while steps < most_steps:
        highest = np.int32(-(2**31))
        for t in range(size):
            slope[t] -= move * (block[i, t] - block[j, t])
            highest = max(highest, _key(slope[t] + up_shift[t] - level, t))
        i = np.uint64(highest & _INDEX_MASK)
        level, own = slope[i] + up_shift[i], diagonal[i]
        flat = real(abs(own) * np.finfo(block.dtype).eps + 1e-30)

        widest = best = np.int32(0)
        for t in range(size):
            gap = level - (slope[t] + down_shift[t])
            gap = gap if gap > 0 else real(0)
            curvature = own + diagonal[t] - real(2) * block[i, t]
            gain = gap * gap / (curvature if curvature > flat else flat)
            widest = max(widest, np.int32((np.float32(gap).view(np.int32) & ~_INDEX_MASK) | t))
            best = max(best, np.int32((np.float32(gain).view(np.int32) & ~_INDEX_MASK) | t))
        j = np.uint64(widest & _INDEX_MASK)
        if not level - (slope[j] + down_shift[j]) > tolerance:
            break
        if best > _INDEX_MASK:  # else every gain has underflowed
            j = np.uint64(best & _INDEX_MASK)

        # A step ends at a bound or at zero, where the slope changes in regression.
        first, second = rows[i], rows[j]
        ceiling = high[first] if alpha[first] >= 0 else 0.0
        floor = low[second] if alpha[second] <= 0 else 0.0
        room_up, room_down = ceiling - alpha[first], alpha[second] - floor
        curvature = max(own + diagonal[j] - real(2) * block[i, j], flat)
        step = min(np.float64(level - (slope[j] + down_shift[j])) / curvature, min(room_up, room_down))
        # Snapping keeps rounding from leaving a multiplier a hair inside its bound.
        alpha[first] = ceiling if step >= room_up * (1 - 1e-12) else alpha[first] + step
        alpha[second] = floor if step >= room_down * (1 - 1e-12) else alpha[second] - step
        for place, row in ((i, first), (j, second)):
            up_shift[place] = _up_shift(alpha[row], high[row], epsilon)
            down_shift[place] = _down_shift(alpha[row], low[row], epsilon)
        move = real(step)
        steps += 1

    moved = np.empty(size, np.int64)
    count = 0
    for t in range(size):
        moved[count] = rows[t]
        change[count] = alpha[rows[t]] - change[t]
        count += change[count] != 0
    return moved[:count], change[:count], steps
