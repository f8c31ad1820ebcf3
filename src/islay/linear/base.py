"""What linear regression, logistic regression and GLMs have in common."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from islay.base.likelihood import FitT, LikelihoodModel
from islay.data.columns import Columns, Values
from islay.data.table import as_table
from islay.design.coding import Coding
from islay.design.rows import Rows
from islay.design.weights import repeats_of
from islay.docstrings import fill_docstring
from islay.glm.fitting import GlmSolution, fit_to_rows
from islay.reporting.figures import DiagnosticsPlot

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LinearModel(LikelihoodModel[FitT]):
    _coding = Coding(takes_sparse=True, orders_classes=True)
    _max_columns = 10_000

    @property
    def _n_offsets(self) -> int:
        """How many of the design's last columns are offsets."""
        return 0

    def _refit(self, rows: Rows, has_intercept: bool, n_offsets: int) -> GlmSolution:
        """Fit the same family and link, with no penalty, to other columns. The last `n_offsets` are offsets."""
        return fit_to_rows(rows, self._family, has_intercept, n_offsets)

    @abstractmethod
    def _diagnostics(self, X: Any, y: Any, sample_weight: Any) -> DiagnosticsPlot:
        """Return what `plot_diagnostics` draws, as plain data."""

    @fill_docstring()
    def plot_diagnostics(self, X: Any, y: Any = None, sample_weight: Any = None) -> "Figure":
        """Draw R's four residual plots for the training rows.

        Pass what `fit` was given. Residuals and leverages are weighted. With frequency weights they are those of one of
        a row's repeats.

        Parameters
        ----------
        {X}
        {y}
        {sample_weight}

        Returns
        -------
        matplotlib.figure.Figure
            The residuals against the fit, their normal quantiles, their scale, and the residuals against leverage.
        """
        from islay.plots import draw

        return draw(self._diagnostics(X, y, sample_weight))

    def _diagnosed_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[Columns, Values, np.ndarray]:
        """Return the rows, and the weight of one observation in each."""
        columns, truth, weights = self._training_rows(X, y, sample_weight)
        trials = self._fitted.design.response.trials_in(as_table(X), y)
        own_weights = weights if trials is None else weights / trials[columns.positions]
        return columns, truth, weights / repeats_of(own_weights, self._fitted.counts.weighting)
