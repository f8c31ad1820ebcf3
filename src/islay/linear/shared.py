"""What linear and logistic regression show alike."""

from abc import abstractmethod
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import stats

from islay.base import options
from islay.base.estimator import Estimator
from islay.design.coding import Coding
from islay.glm.predictor import Predictor
from islay.linear import report
from islay.linear.records import LinearFit, LogisticFit
from islay.results.figures import Diagnostics

Fit = TypeVar("Fit", LinearFit, LogisticFit)


class LinearModel(Estimator[Fit]):
    _fits_a_constant = True
    _coding = Coding(notices_gaps=True)
    _most_columns = 10_000

    @property
    def _predictor(self) -> Predictor:
        return self._solution.predictor

    @property
    @abstractmethod
    def _reference(self) -> report.Reference: ...

    @abstractmethod
    def _diagnostics(self, X: Any, y: Any) -> Diagnostics: ...

    def _estimates(self) -> tuple[np.ndarray, np.ndarray]:
        """Slopes of shape (equations, columns), and intercepts."""
        estimates, has_intercept = self._predictor.coefficients()[0], self._predictor.has_intercept
        return estimates[:, has_intercept:], estimates[:, 0] if has_intercept else np.zeros(len(estimates))

    def _reach(self, level: float) -> float:
        """Half an interval's width, in standard errors."""
        options.FRACTION.enforce("level", level)
        df = self._reference.df
        return float((stats.norm if df is None else stats.t(df or np.nan)).isf((1 - level) / 2))

    def coefficient_table(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's estimate, standard error, test statistic, p-value and Wald interval.

        What cannot be estimated is NaN, and `status` says why: "aliased" or "separated".
        """
        return pd.DataFrame(report.coefficient_columns(self._fitted, self._reference, self._reach(level)))

    def plot_diagnostics(self, X: Any, y: Any = None) -> Any:
        """R's four residual plots for the training rows, as a matplotlib Figure."""
        from islay.plots import draw

        return draw(self._diagnostics(X, y))

    @property
    def deviance_(self) -> float:
        """For least squares, the residual sum of squares."""
        return self._solution.deviance

    @property
    def df_residual_(self) -> float:
        return self._solution.df_residual

    @property
    def aic_(self) -> float:
        return self._solution.aic
