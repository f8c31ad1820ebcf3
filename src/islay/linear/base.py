"""What linear regression, logistic regression and GLMs have in common."""

from typing import TYPE_CHECKING, Any

from islay.base.likelihood import FitT, LikelihoodModel
from islay.base.training_table import TrainingTable, read_again, require_residuals, residuals_of
from islay.design.coding import Coding
from islay.docstrings import fill_docstring
from islay.linear import figures
from islay.reporting.figures import DiagnosticsPlot

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LinearModel(LikelihoodModel[FitT]):
    _coding = Coding(takes_sparse=True, orders_classes=True)
    _max_columns = 10_000
    _fit_label = "fitted value"  # the linear predictor's name in residual plots

    def _diagnostics(self, X: Any, y: Any, sample_weight: Any) -> DiagnosticsPlot:
        """Return what `plot_diagnostics` draws, as plain data."""
        require_residuals(self)
        rows = read_again(self, TrainingTable(X, y, sample_weight))
        return figures.diagnostics(self._fitted, rows.columns, residuals_of(self, rows), self._fit_label)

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
