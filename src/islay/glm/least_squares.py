"""Weighted least squares in one pass over the rows, or two where the columns are nearly dependent.

Let Z = [1, X - center]. The triangular factor of the weighted [Z, y] holds the whole fit (Golub and Van Loan 2013,
section 5.3). It has the form [[R, e], [0, r]]: the coefficients are R^-1 e, their covariance is sigma^2 R^-1 R^-T, and
r^2 is the residual sum of squares. The squares of the effects e are the sums of squares that the columns explain in
turn.
"""

from dataclasses import dataclass

import numpy as np

from islay.design.rows import Rows
from islay.errors import DataError, counted
from islay.glm.predictor import LinearPredictor
from islay.glm.whitening import CENTERING_ROWS, centring_norms, design_factor
from islay.linalg import triangular


@dataclass(frozen=True)
class LeastSquaresSolution:
    """The predictor's covariance is for sigma = 1. The norms are roots of sums of squares, which could overflow."""

    predictor: LinearPredictor
    residual_norm: float
    explained_norm: float


def fit_least_squares(rows: Rows, has_intercept: bool, total_weight: float) -> LeastSquaresSolution:
    center, y_center = rows.on_sample(
        CENTERING_ROWS, lambda block: (triangular.center_for(block.X), float(np.sort(block.y)[len(block.y) // 2]))
    )
    if not has_intercept:
        center, y_center = np.zeros_like(center), 0.0
    full_factor = design_factor(rows, center, has_intercept, y_center)
    n_columns = len(full_factor) - 1
    removed_norms = centring_norms(center, has_intercept, total_weight)
    kept, factor = triangular.drop_aliased(full_factor, removed_norms)
    null_space = np.empty((n_columns, 0))
    if len(kept) < n_columns:
        null_space = triangular.null_space(full_factor, removed_norms)
    if total_weight <= len(kept) < rows.count:
        raise DataError(
            f"The rows' weights add up to {total_weight:.3g}, which leaves no degrees of freedom for "
            f"{counted(len(kept), 'coefficient')}. Unless they count repeated rows, change weight_type."
        )
    covariance_factor = np.zeros((n_columns, len(kept)))
    covariance_factor[kept] = triangular.inverse(factor[:-1, :-1])
    effects = factor[:-1, -1]
    theta = covariance_factor @ effects
    theta[0] += y_center
    aliased, separated = np.delete(np.arange(n_columns), kept), np.empty((n_columns, 0))
    explained_norm = float(triangular.column_norms(effects[has_intercept:]))
    spread = float(explained_norm / total_weight**0.5)
    predictor = LinearPredictor(
        center, has_intercept, theta[None], aliased, null_space, covariance_factor, separated, spread=spread
    )
    return LeastSquaresSolution(predictor, float(abs(factor[-1, -1])), explained_norm)
