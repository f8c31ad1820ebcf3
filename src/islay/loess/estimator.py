"""The estimator of local regression."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from islay.base import options
from islay.base.estimator import Estimator
from islay.base.lazy import row_wise_method
from islay.base.options import Rule
from islay.base.tasks import Regressor, finite_results
from islay.data.columns import Columns
from islay.design.design import Design
from islay.design.rows import QueryRows
from islay.design.training import RowCounts, Training
from islay.docstrings import fill_docstring
from islay.errors import DataError, IslayWarning, counted
from islay.glm import intervals
from islay.glm.links import IDENTITY
from islay.loess.fitting import Settings, Smoother, fit_loess
from islay.loess.predictors import Predictors, learn_predictors, require_few_predictors
from islay.records import Integers, are_indices, require
from islay.reporting.figures import CurvePlot, PanelPlot, Picture
from islay.reporting.summary import Summary, number
from islay.reporting.text import Cell
from islay.runtime.job import Job

_SPANS = (0.1, 0.15, 0.2, 0.3, 0.4, 0.55, 0.75, 1.0, 2.0)
_MIN_ROWS_PER_TERM = 3  # in the smallest neighbourhood of the default grid
_OVERSHOOTS = (
    "The interpolated surface fits the rows worse than their mean does. That happens where skewed or correlated "
    "predictors leave vertices of the k-d tree far from any row. Use surface='direct' (--set surface=direct)."
)


@dataclass(frozen=True)
class LoessFit:
    """What a loess model saves. `order` has the index of each of the smoother's rows among those that were used."""

    predictors: Predictors
    smoother: Smoother
    order: Integers

    def check(self, design: Design, counts: RowCounts) -> None:
        self.predictors.check(design.width)
        self.smoother.check()
        regression = self.smoother.surface.regression
        require(regression.points.shape == (len(self.predictors.columns), counts.used), "rows")
        require(regression.n_dims == self.predictors.n_dims, "number of predictors")
        require(are_indices(self.order, counts.used) and len(self.order) == counts.used, "rows")


@fill_docstring()
class Loess(Regressor[LoessFit]):
    """Local regression in up to four numeric predictors, as R's loess.

    The value at a point is that of a polynomial, fitted by least squares to the nearest rows with the tricube weights
    ``(1 - (distance / radius)^3)^3``. Unlike R's, it also predicts outside the range of the training rows, and takes
    factors, whose levels shift each local polynomial. The model keeps its training rows.

    Parameters
    ----------
    {formula}
    span : float, default=0.75
        The share of the rows in each neighbourhood. Above 1 it has every row, and the radius grows by its square root.
    degree : {0, 1, 2}, default=2
        The degree of the local polynomials.
    robust : bool, default=False
        Whether to refit three times with bisquare weights, which discount outliers. It is R's ``family="symmetric"``.
    surface : {"interpolate", "direct"}, default="interpolate"
        Whether to interpolate between local fits at the vertices of a k-d tree, or to fit at every point.
    normalize : bool, default=True
        Whether to divide each predictor by its 10% trimmed standard deviation. Turn it off for map coordinates.
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {n_jobs}

    Attributes
    ----------
    sigma_ : float
        The residual standard error. With precisions, it is that of a row of the mean weight.
    df_residual_ : float
        The degrees of freedom of the intervals' t distribution.
    edf_ : float
        The effective degrees of freedom, which are the trace of the smoother matrix.
    equivalent_parameters_ : float
        The equivalent number of parameters, which R calls enp.
    robustness_weights_ : ndarray of shape (n_samples,)
        The bisquare weight of each row that the fit used. They are all 1 without `robust`.
    {input_attributes}

    References
    ----------
    James, G., Witten, D., Hastie, T. and Tibshirani, R. (2021). An Introduction to Statistical Learning, second
    edition, section 7.6. Springer.

    Examples
    --------
    >>> import islay
    >>> squares = islay.Loess().fit([[x] for x in range(20)], [x**2 for x in range(20)])
    >>> squares.predict([[2.5], [21]]).round(6).tolist()
    [6.25, 441.0]
    """

    _solution_type = LoessFit
    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | {
        "span": Rule("a number above 0, up to 1e6", lambda value: options.POSITIVE.accepts(value) and value <= 1e6),
        "degree": options.whole_number(0, 2),
        "robust": options.BOOLEAN,
        "surface": options.one_of("interpolate", "direct"),
        "normalize": options.BOOLEAN,
    }
    span: float
    degree: int
    robust: bool
    surface: str
    normalize: bool

    def __init__(
        self,
        formula: str | None = None,
        *,
        span: float = 0.75,
        degree: int = 2,
        robust: bool = False,
        surface: str = "interpolate",
        normalize: bool = True,
        missing: str = "raise",
        unseen: str = "raise",
        max_levels: int | None = None,
        weight_type: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())

    def _prepare(self, X: Any, y: Any, sample_weight: Any, job: Job) -> Training:
        training = super()._prepare(X, y, sample_weight, job)
        require_few_predictors(training.design)
        return training

    def _solve(self, training: Training, job: Job) -> LoessFit:
        X, counts = QueryRows.of(training.X).read(slice(None)), np.ascontiguousarray(training.repeats)
        predictors = learn_predictors(training.design, X, counts, self.normalize)
        interpolates, needs_sandwich = self.surface == "interpolate", training.counts.needs_sandwich
        settings = Settings(float(self.span), int(self.degree), bool(self.robust), interpolates, needs_sandwich)
        points = predictors.points(X)
        smoother, order = fit_loess(points, predictors.n_dims, training.y, training.weights, counts, settings, job)
        if smoother.statistics.overshoots:
            warnings.warn(_OVERSHOOTS, IslayWarning, stacklevel=5)
        return LoessFit(predictors, smoother, order)

    def _default_grid(self, training: Training, width: int, rows: float) -> options.ParamGrid:
        n_terms = 1 + width + (self.degree == 2) * min(width, 4) * (min(width, 4) + 1) // 2
        return {"span": [span for span in _SPANS if span >= 1 or span * rows >= _MIN_ROWS_PER_TERM * n_terms]}

    def _points(self, columns: Columns) -> np.ndarray:
        return self._by_block(columns, lambda X: self._solution.predictors.points(X).T).T

    def _predict(self, columns: Columns) -> np.ndarray:
        return self._values(self._points(columns))

    def _values(self, points: np.ndarray) -> np.ndarray:
        with self._job() as job:
            return finite_results(self._solution.smoother.values(points, job))

    @row_wise_method
    @fill_docstring()
    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "confidence") -> pd.DataFrame:
        """Predict each row with its standard error, and a confidence interval or a prediction interval.

        The intervals are pointwise, and do not allow for the bias of smoothing.

        Parameters
        ----------
        {X}
        level : float, default=0.95
            The interval's coverage.
        kind : {"confidence", "prediction"}, default="confidence"
            Whether the interval is for the mean response or for a new response.

        Returns
        -------
        DataFrame
            The columns `fit`, `lower` and `upper`, then `link`, which is the fit again, and its standard error
            `link_se`.
        """
        options.one_of("confidence", "prediction").enforce("kind", kind)
        options.FRACTION.enforce("level", level)
        if not self.df_residual_:
            raise DataError("The fit leaves no residual degrees of freedom. Use a larger span or a lower degree.")
        values = self._interval(self._points(self._columns(X)), level, kind == "prediction")
        return pd.DataFrame(values, columns=intervals.COLUMNS)

    def _interval(self, points: np.ndarray, level: float = 0.95, is_new: bool = False) -> np.ndarray:
        with self._job() as job:
            errors = self._solution.smoother.standard_errors(points, job)
        half_width = stdtrit(self.df_residual_, (1 + level) / 2) * np.hypot(errors, self.sigma_ * is_new)
        return intervals.interval_columns(IDENTITY, self._values(points), errors, half_width)

    def _report(self) -> Summary:
        chosen, fit = self._fitted.options, self._solution
        statistics, vertex_fits = fit.smoother.statistics, fit.smoother.surface.vertex_fits
        facts: dict[str, Cell] = {
            "span": float(chosen["span"]),
            "degree": int(chosen["degree"]),
            "method": "robust" if chosen["robust"] else "least squares",
            "vertices": None if vertex_fits is None else len(vertex_fits.radii),
            "edf": self.edf_,
            "equivalent_parameters": self.equivalent_parameters_,
            "residual_standard_error": number(self.sigma_),
            "df_residual": self.df_residual_,
            "outliers": int((self.robustness_weights_ == 0).sum()) if chosen["robust"] else None,
        }
        notes = [_OVERSHOOTS] if statistics.overshoots else []
        if statistics.n_singular:
            notes.append(
                f"In {counted(statistics.n_singular, 'neighbourhood')} the rows have too few distinct values for the "
                "whole polynomial, so some terms are left out there. A larger span or a lower degree avoids that."
            )
        if len(fit.predictors.columns) > fit.predictors.n_dims:
            notes.append("Factors and indicators shift each local polynomial, and play no part in the distances.")
        if self._fitted.counts.needs_sandwich:
            notes.append("The standard errors are from the sandwich, since the weights are sampling weights.")
        return Summary("Local regression", facts, (), tuple(notes), {"outliers": "Rows of robustness weight 0"})

    def _figure(self, X: Any, y: Any, axes: Any) -> Picture:
        # Beyond the rows each point of the grid would need a local fit of its own.
        view, predictors = replace(self._view(X, y, axes), padding=0), self._solution.predictors
        view = replace(view, fitted=lambda rows: self._values(predictors.points(rows))[:, None])
        if len(view.chosen or ()) == 2 or (view.chosen is None and self.n_features_in_ == predictors.n_dims == 2):
            return view.plane(lambda rows: self._values(predictors.points(rows))[:, None]).picture("loess")
        curves = tuple(
            CurvePlot(line.frame("loess"), line.values[:, 0], band=line.values[:, 1:3])
            for line in view.lines(lambda rows: self._interval(predictors.points(rows)))
        )
        return curves[0] if len(curves) == 1 else PanelPlot(curves)

    @property
    def sigma_(self) -> float:
        """The residual standard error. With precisions, it is that of a row of the mean weight."""
        return self._solution.smoother.statistics.sigma

    @property
    def df_residual_(self) -> float:
        """The degrees of freedom of the intervals' t distribution."""
        return self._solution.smoother.statistics.df_residual

    @property
    def edf_(self) -> float:
        """The trace of the smoother matrix."""
        return self._solution.smoother.statistics.trace

    @property
    def equivalent_parameters_(self) -> float:
        """The equivalent number of parameters, which R calls enp."""
        return self._solution.smoother.statistics.equivalent_parameters

    @property
    def robustness_weights_(self) -> np.ndarray:
        """The bisquare weight of each row that the fit used."""
        smoother, weights = self._solution.smoother, np.zeros(len(self._solution.order))
        weights[self._solution.order] = (smoother.surface.weights / smoother.weights).round(15)
        return weights
