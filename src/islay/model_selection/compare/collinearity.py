"""Which predictors are too closely related to others for their partial dependence to be read as an effect.

Partial dependence and permutation importance change one predictor and keep the rest. If the rest all but determine it,
the changed rows are like no real ones, and terms that cancel in real rows show as large and opposite effects (Hooker,
Mentch and Zhou 2021, "Unrestricted permutation forces extrapolation").
"""

import numpy as np

from islay.base.dependence.partial import Dependence
from islay.linalg.triangular import column_norms
from islay.model_selection.compare.directions import described_points

_MAX_VARIANCE_INFLATION = 100
_MAX_EXTRAPOLATION = 0.1  # beyond the real rows' predictions, as a proportion of their range
_MIN_RESIDUAL_DF = 3  # with fewer, a close fit of one predictor by the others may be chance
_RIDGE = 1e-8  # lets exactly collinear predictors' correlations be inverted


def collinear_predictors(effects: list[Dependence], predictions: np.ndarray) -> set[str]:
    """Return the labels of such predictors. `predictions` are those of real rows, with a column for each output."""
    extrapolated = {effect.axes[0].label for effect in effects if _leaves_range(effect, predictions)}
    return extrapolated | _inflated(effects)


def _leaves_range(effect: Dependence, predictions: np.ndarray) -> bool:
    """Look only at values that some row has, since a curve may well turn in a gap between them."""
    (axis,), described = effect.axes, described_points(effect)
    assert axis.points is not None
    curves = effect.means[described[np.isin(axis.grid[described], axis.points)]]
    low, high = predictions.min(axis=0), predictions.max(axis=0)
    margin = _MAX_EXTRAPOLATION * (high - low).max()
    return bool(((curves < low - margin) | (curves > high + margin)).any())


def _inflated(effects: list[Dependence]) -> set[str]:
    """Return the numbers with a high variance inflation factor. Terms that cancel all rank among the first few."""
    axes = [effect.axes[0] for effect in effects]
    numbers = {axis.label: axis.points for axis in axes if not axis.levels and axis.points is not None}
    if len(numbers) < 2:
        return set()
    values = np.column_stack(list(numbers.values()))
    values = values[np.isfinite(values).all(axis=1)]
    residual_df = len(values) - len(numbers)
    if residual_df < _MIN_RESIDUAL_DF:
        return set()
    centred = values - values.mean(axis=0)
    varies = np.ptp(values, axis=0) > 0
    units = centred / np.where(varies, column_norms(centred), np.inf)
    inflation = np.linalg.inv(units.T @ units + _RIDGE * np.eye(len(numbers))).diagonal() * varies
    inflation *= residual_df / (len(values) - 1)  # as from the adjusted R squared
    return {label for label, factor in zip(numbers, inflation, strict=True) if factor > _MAX_VARIANCE_INFLATION}
