"""The passes of naive Bayes over a block of rows. A factor's column holds its codes, and NaN is skipped."""

import numpy as np

from islay.jit.decorators import AnyLayout, ReadOnly, compiled

N_ROWS, WEIGHT, FIRST, SUM, SQUARES, LOW, HIGH = range(7)
"""What `add_moments` gathers. SUM and SQUARES are of the differences from FIRST, which is the first known value."""

_CHUNK_ROWS = 256


@compiled
def add_moments(
    X: AnyLayout, y: ReadOnly, weights: ReadOnly, columns: ReadOnly, finds_range: bool, sums: np.ndarray
) -> None:
    """Fill `sums`, of shape (n_classes, len(columns), 7), which comes as zeros.

    Without `finds_range`, which costs a third of the time, LOW and HIGH stay at the first value.
    """
    for i in range(len(y)):
        k, weight = np.uint64(y[i]), weights[i]
        for j in range(len(columns)):
            value = X[i, np.uint64(columns[j])]
            if np.isnan(value):
                continue
            if sums[k, j, N_ROWS] == 0:
                sums[k, j, FIRST] = sums[k, j, LOW] = sums[k, j, HIGH] = value
            difference = value - sums[k, j, FIRST]
            sums[k, j, N_ROWS] += 1
            sums[k, j, WEIGHT] += weight
            sums[k, j, SUM] += weight * difference
            sums[k, j, SQUARES] += weight * difference * difference
            if finds_range:
                sums[k, j, LOW], sums[k, j, HIGH] = min(sums[k, j, LOW], value), max(sums[k, j, HIGH], value)


@compiled
def add_level_counts(
    X: AnyLayout, y: ReadOnly, weights: ReadOnly, columns: ReadOnly, starts: ReadOnly, counts: np.ndarray
) -> None:
    """Add to `counts`, of shape (n_classes, n_levels), in which each factor's levels begin at its entry of `starts`."""
    for j in range(len(columns)):
        column, start = columns[j], starts[j]
        for i in range(len(y)):
            code = X[i, column]
            if code >= 0:
                counts[y[i], start + int(code)] += weights[i]


@compiled
def add_binned(
    X: AnyLayout, y: ReadOnly, weights: ReadOnly, columns: ReadOnly, means: ReadOnly, grids: ReadOnly, bins: np.ndarray
) -> None:
    """Split each weight between the two nearest knots of `bins`, of shape (n_classes, len(columns), n_knots).

    `grids` has each first knot, as a difference from the mean, and then the reciprocal of the step.
    """
    last = bins.shape[2] - 1
    for j in range(len(columns)):
        for i in range(len(y)):
            k = y[i]
            position = (X[i, columns[j]] - means[k, j] - grids[k, j, 0]) * grids[k, j, 1]
            if 0 <= position < last:
                knot = int(position)
                bins[k, j, knot] += weights[i] * (knot + 1 - position)
                bins[k, j, knot + 1] += weights[i] * (position - knot)


@compiled
def add_log_densities(
    X: AnyLayout,
    columns: ReadOnly,
    means: ReadOnly,
    stds: ReadOnly,
    log_peaks: ReadOnly,
    log_floors: ReadOnly,
    grids: ReadOnly,
    tables: ReadOnly,
    scores: np.ndarray,
) -> None:
    """Add the numbers' log densities to `scores`, of shape (n_classes, n_samples).

    They are normal, from `log_peaks` at the means down to `log_floors`, except on the `grids` of any `tables`.
    """
    values, last = np.empty(_CHUNK_ROWS), tables.shape[2] - 1
    for start in range(0, len(X), _CHUNK_ROWS):
        count = min(_CHUNK_ROWS, len(X) - start)
        for j in range(len(columns)):
            column = np.uint64(columns[j])
            for i in range(count):
                values[i] = X[np.uint64(start + i), column]
            for k in range(len(means)):
                class_scores, mean, precision = scores[k, start : start + count], means[k, j], 1 / stds[k, j]
                log_peak, log_floor = log_peaks[k, j], log_floors[k, j]
                if last < 0:
                    for i in range(count):
                        z = (values[i] - mean) * precision
                        log_density = log_peak - 0.5 * z * z
                        log_density = log_floor if log_density < log_floor else log_density  # max() would not vectorise
                        class_scores[i] += 0.0 if np.isnan(z) else log_density
                    continue
                for i in range(count):
                    position = (values[i] - mean - grids[k, j, 0]) * grids[k, j, 1]
                    if 0 <= position < last:
                        knot = int(position)
                        class_scores[i] += tables[k, j, knot] + (position - knot) * (
                            tables[k, j, knot + 1] - tables[k, j, knot]
                        )
                    elif not np.isnan(values[i]):
                        class_scores[i] += max(log_peak - 0.5 * ((values[i] - mean) * precision) ** 2, log_floor)


@compiled
def add_log_probabilities(
    X: AnyLayout, columns: ReadOnly, starts: ReadOnly, log_probabilities: ReadOnly, scores: np.ndarray
) -> None:
    """Add the log probabilities of the rows' levels to `scores`, of shape (n_classes, n_samples)."""
    for j in range(len(columns)):
        column, start, n_levels = columns[j], starts[j], starts[j + 1] - starts[j]
        for k in range(len(scores)):
            for i in range(len(X)):
                code = X[i, column]
                if 0 <= code < n_levels:
                    scores[k, i] += log_probabilities[k, np.uint64(start + int(code))]
