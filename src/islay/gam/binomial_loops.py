"""Two classes' likelihood from the log odds, in one sweep."""

import numpy as np

from islay.runtime.jit import AnyLayout, ReadOnly, kernel


@kernel
def terms(eta: ReadOnly, small: ReadOnly, y: AnyLayout, leverage: ReadOnly, out: np.ndarray) -> None:
    """In terms of `small`, exp(-|eta|), so that probabilities near 1 keep their digits too.

    Adds to the first row of `out` the rest of the loss, and fills in the pull, the curvature and any drift.
    """
    loss, pull, curvature, drift = out[0], out[1], out[2], out[3]
    for i in range(len(eta)):
        sign, larger = 2.0 * y[i] - 1, 1 / (1 + small[i])
        loss[i] -= min(sign * eta[i], 0.0)
        pull[i] = sign * larger * (small[i] if sign * eta[i] > 0 else 1.0)
        curvature[i] = small[i] * larger * larger
    for i in range(len(leverage)):
        drift[i] = leverage[i] * curvature[i] * np.copysign((1 - small[i]) / (1 + small[i]), -eta[i])
