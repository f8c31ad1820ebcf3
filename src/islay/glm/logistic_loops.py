"""The likelihood of two classes in one sweep, while each row is in the nearest cache."""

import numpy as np

from islay.runtime.jit import AnyLayout, ReadOnly, kernel

_ROWS = 32


@kernel
def binary_sums(
    X: ReadOnly,
    center: AnyLayout,
    intercept: float,
    slopes: np.ndarray,
    y: AnyLayout,
    weights: AnyLayout,
    score: np.ndarray,
    variances: np.ndarray,
) -> tuple[float, float]:
    """Returns minus the log likelihood, and the intercept's score. `weights` may be empty.

    Adds the slopes' score to `score`, and fills in each row's weight times p (1 - p).
    """
    loss = total = 0.0
    columns, residuals, origin = X.shape[1], np.empty(_ROWS + 3), np.empty(X.shape[1])
    for k in range(columns):
        origin[k] = center[k]
    for start in range(0, len(X), _ROWS):
        last = (_ROWS if start + _ROWS < len(X) else len(X) - start) - 1
        # Four rows at a time share their loads. Past the end the last row stands in, and counts for nothing.
        for i in range(0, last + 1, 4):
            a, b, c, d = (
                X[start + i],
                X[start + min(i + 1, last)],
                X[start + min(i + 2, last)],
                X[start + min(i + 3, last)],
            )
            ea = eb = ec = ed = 0.0
            for k in range(columns):
                ea, eb = ea + (a[k] - origin[k]) * slopes[k], eb + (b[k] - origin[k]) * slopes[k]
                ec, ed = ec + (c[k] - origin[k]) * slopes[k], ed + (d[k] - origin[k]) * slopes[k]
            residuals[i], residuals[i + 1], residuals[i + 2], residuals[i + 3] = ea, eb, ec, ed
        product = 1.0
        for i in range(last + 1):
            # In terms of exp(-|eta|), so that probabilities near 1 keep their digits too.
            sign, weight = 2.0 * y[start + i] - 1, weights[start + i] if len(weights) else 1.0
            agreement = sign * (residuals[i] + intercept)
            small = np.exp(-abs(agreement))
            larger = 1 / (1 + small)
            if weight == 1:
                product *= 1 + small  # one logarithm then serves many rows
            else:
                loss += weight * np.log1p(small)
            loss += weight * (abs(agreement) - agreement) / 2
            residuals[i] = weight * sign * larger * (small if agreement > 0 else 1.0)
            variances[start + i] = weight * small * larger * larger
            total += residuals[i]
        loss += np.log(product)
        residuals[last + 1] = residuals[last + 2] = residuals[last + 3] = 0
        for i in range(0, last + 1, 4):
            a, b, c, d = (
                X[start + i],
                X[start + min(i + 1, last)],
                X[start + min(i + 2, last)],
                X[start + min(i + 3, last)],
            )
            ra, rb, rc, rd = residuals[i], residuals[i + 1], residuals[i + 2], residuals[i + 3]
            for k in range(columns):
                own = origin[k]
                score[k] += ra * (a[k] - own) + rb * (b[k] - own) + rc * (c[k] - own) + rd * (d[k] - own)
    return loss, total
