"""What linear regression, logistic regression and GLMs have in common."""

from typing import TYPE_CHECKING, Any

from islay.base.likelihood import FitT, LikelihoodModel
from islay.design.coding import Coding
from islay.docstrings import fill_docstring

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LinearModel(LikelihoodModel[FitT]):
    _coding = Coding(takes_sparse=True, orders_classes=True)
    _max_columns = 10_000
    _fit_label = "fitted value"  # the linear predictor's name in residual plots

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
