"""What a linear or logistic fit keeps: enough for inference, and none of its rows."""

from dataclasses import dataclass

import numpy as np

from islay.design.design import Design
from islay.design.training import RowCounts
from islay.glm.fitting import GlmSolution
from islay.glm.least_squares import LeastSquaresSolution
from islay.glm.predictor import LinearPredictor
from islay.records import Floats, require

# The residuals are only rounding error if their norm is under such a share of that of the fit, and of its mean.
_EXACT_SHARE_OF_FIT, _EXACT_SHARE_OF_MEAN = 1e-14, 1e-15


class _Fit:
    """`fingerprint` holds the total weight, the response's weighted sum, and two sums that identify the rows."""

    fit: LeastSquaresSolution | GlmSolution
    fingerprint: np.ndarray

    @property
    def predictor(self) -> LinearPredictor:
        return self.fit.predictor

    @property
    def total_weight(self) -> float:
        return float(self.fingerprint[0])


@dataclass(frozen=True)
class LinearFit(_Fit):
    """The solution of `LinearRegression`."""

    fit: LeastSquaresSolution
    fingerprint: Floats

    def check(self, design: Design, counts: RowCounts) -> None:
        self.predictor.check(1, design.width)
        require(self.fingerprint.shape == (4,) and self.total_weight > 0, "count of rows")
        require(min(self.fit.residual_norm, self.fit.explained_norm) >= 0, "sum of squares")

    @property
    def df_residual(self) -> float:
        return max(self.total_weight - self.predictor.rank, 0.0)

    @property
    def deviance(self) -> float:
        return self.fit.residual_norm * self.fit.residual_norm

    @property
    def sigma(self) -> float:
        return self.fit.residual_norm / self.df_residual**0.5 if self.df_residual else np.nan

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding, so that no test means anything."""
        norm_of_mean = abs(self.fingerprint[1]) / self.total_weight**0.5
        rounding = _EXACT_SHARE_OF_FIT * self.fit.explained_norm + _EXACT_SHARE_OF_MEAN * norm_of_mean
        return bool(self.fit.residual_norm <= rounding)

    @property
    def r_squared(self) -> float:
        total_norm = np.hypot(self.fit.explained_norm, self.fit.residual_norm)
        return float(self.fit.explained_norm / total_norm) ** 2 if total_norm else np.nan

    @property
    def n_likelihood_parameters(self) -> float:
        return self.predictor.rank + 1

    @property
    def aic(self) -> float:
        with np.errstate(divide="ignore"):
            log_variance = 2 * np.log(self.fit.residual_norm) - np.log(self.total_weight)
        return float(self.total_weight * (np.log(2 * np.pi) + 1 + log_variance) + 2 * self.n_likelihood_parameters)


@dataclass(frozen=True)
class LogisticFit(_Fit):
    """The solution of `LogisticRegression`. `causes` names the levels and columns that separate the classes."""

    fit: GlmSolution
    fingerprint: Floats
    class_totals: Floats
    causes: tuple[str, ...]

    def check(self, design: Design, counts: RowCounts) -> None:
        classes = len(design.response.classes or ())
        self.predictor.check(classes - 1, design.width)
        require(self.fingerprint.shape == (4,) and self.total_weight > 0, "count of rows")
        require(self.class_totals.shape == (classes,) and (self.class_totals > 0).all(), "list of classes")

    @property
    def is_separated(self) -> bool:
        return self.predictor.separation_directions.size > 0

    @property
    def deviance(self) -> float:
        return self.fit.deviance

    @property
    def df_residual(self) -> float:
        return self.total_weight * len(self.predictor.theta) - self.fit.n_parameters

    @property
    def null_deviance(self) -> float:
        totals = self.class_totals
        shares = totals / totals.sum() if self.predictor.has_intercept else np.full(len(totals), 1 / len(totals))
        return float(-2 * totals @ np.log(shares))

    @property
    def n_likelihood_parameters(self) -> float:
        return self.fit.n_parameters

    @property
    def aic(self) -> float:
        return self.deviance + 2 * self.n_likelihood_parameters
