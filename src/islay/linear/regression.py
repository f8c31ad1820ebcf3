"""The estimator of linear regression. `glm/least_squares.py` has its mathematics."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from islay.base import options
from islay.base.estimator import Estimator
from islay.base.lazy import row_wise_method
from islay.base.likelihood import AnovaInfo
from islay.base.options import Rule
from islay.base.robust import ROBUST_RULES, RobustOptions, with_covariance
from islay.base.tasks import Regressor, finite_results
from islay.data.columns import Columns
from islay.design.rows import Block
from islay.design.training import StreamingTraining
from islay.docstrings import fill_docstring
from islay.glm import intervals
from islay.glm.coefficients import ReferenceDistribution
from islay.glm.families import Family, Gaussian
from islay.glm.least_squares import fit_least_squares
from islay.glm.links import IDENTITY
from islay.glm.predictor import LinearPredictor
from islay.glm.sandwich import SandwichTerms, with_sandwich
from islay.linear import figures, report
from islay.linear.base import LinearModel
from islay.linear.records import LinearFit
from islay.reporting.figures import Picture
from islay.reporting.summary import Summary
from islay.runtime.job import Job


def _row_terms(predictor: LinearPredictor, sigma: float, block: Block) -> SandwichTerms:
    """Return what the sandwich needs of a block. The Gaussian score is the residual."""
    return SandwichTerms(predictor.rows(block.X).full(), (block.y - predictor.values(block.X)) / sigma, 1.0)


@fill_docstring()
class LinearRegression(RobustOptions, Regressor[LinearFit], LinearModel[LinearFit]):
    """Linear regression by least squares, with the inference of R's lm.

    It minimises ``sum(weight * (y - b0 - x . b)^2)``. Steps and splines come through the formula. A column that earlier
    ones explain is aliased: its coefficient is NaN, and it takes no part in predictions.

    Parameters
    ----------
    {formula}
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {covariance}
    {cluster}
    {n_jobs}

    Attributes
    ----------
    coef_ : ndarray of shape (n_columns,)
        The slopes, in the order of ``design_names_``.
    intercept_ : float
        The intercept, or 0 if the formula has none.
    sigma_ : float
        The residual standard error. With precisions, it is that of a row of the mean weight.
    r_squared_ : float
        The share of the response's variance that the fit explains.
    deviance_ : float
        The residual sum of squares.
    df_residual_ : float
        The residual degrees of freedom.
    aic_ : float
        Akaike's information criterion, or NaN with sampling weights.
    bic_ : float
        The Bayesian information criterion, or NaN where ``aic_`` is.
    {input_attributes}

    References
    ----------
    James, G., Witten, D., Hastie, T. and Tibshirani, R. (2021). An Introduction to Statistical Learning, second
    edition, sections 3.2, 7.2 and 7.4. Springer.

    Examples
    --------
    >>> import islay
    >>> line = islay.LinearRegression().fit([[1], [2], [3], [4], [5]], [2, 4, 5, 4, 5])
    >>> round(line.intercept_, 6), line.coef_.round(6).tolist(), round(line.r_squared_, 6)
    (2.2, [0.6], 0.6)
    """

    _solution_type = LinearFit
    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | ROBUST_RULES

    def __init__(
        self,
        formula: str | None = None,
        *,
        missing: str = "raise",
        unseen: str = "raise",
        max_levels: int | None = None,
        weight_type: str | None = None,
        covariance: str | None = None,
        cluster: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())

    def _solve(self, training: StreamingTraining, job: Job) -> LinearFit:
        rows, fingerprint = training.rows(job), training.fingerprint
        fit = fit_least_squares(rows, training.design.has_intercept, fingerprint[0])
        solution = LinearFit(fit, fingerprint)
        sandwich = self._sandwich(training.counts, type_for_clusters="HC1")
        if sandwich is None or solution.is_exact or not solution.df_residual:
            return solution
        terms_of = partial(_row_terms, fit.predictor, solution.sigma)
        predictor = with_sandwich(fit.predictor, rows, terms_of, sandwich, fit.predictor.rank)
        return LinearFit(replace(fit, predictor=predictor), fingerprint)

    def _predict(self, columns: Columns) -> np.ndarray:
        return self._by_block(columns, lambda X: finite_results(self._predictor.values(X)[0]), takes_sparse=True)

    @row_wise_method
    @fill_docstring()
    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "confidence") -> pd.DataFrame:
        """Predict each row with a confidence interval or a prediction interval.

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
        critical_value = self._critical_value(level)
        values = self._by_block(self._columns(X), lambda rows: self._interval(rows, critical_value, kind))
        return pd.DataFrame(values, columns=intervals.COLUMNS)

    def _interval(
        self, X: np.ndarray, critical_value: float, kind: str = "confidence", predictor: LinearPredictor | None = None
    ) -> np.ndarray:
        predictor, sigma = predictor or self._predictor, self._solution.sigma
        Z, eta = predictor.rows(X).full(), finite_results(predictor.values(X))
        return intervals.wald_intervals(predictor, IDENTITY, Z, eta, critical_value, sigma, kind == "prediction")

    @property
    def _family(self) -> Family:
        return Gaussian()

    @property
    def _reference(self) -> ReferenceDistribution:
        fit = self._solution
        return ReferenceDistribution(fit.sigma, fit.df_residual, can_test=not fit.is_exact)

    @property
    def _anova_info(self) -> AnovaInfo:
        return AnovaInfo("gaussian", self.df_residual_, self.sigma_**2)

    def _report(self) -> Summary:
        return with_covariance(report.linear_summary(self._fitted, self._coefficients), self._fitted)

    def _figure(self, X: Any, y: Any, axes: Any) -> Picture:
        def fitted(rows: np.ndarray) -> np.ndarray:
            return self._predictor.values(rows).T

        view, critical_value = replace(self._view(X, y, axes), fitted=fitted), self._critical_value(0.95)
        if len(view.chosen or ()) < 2 or view.pair_by_level():
            interval = partial(self._interval, critical_value=critical_value, predictor=self._drawn_predictor)
            return figures.curves(view, interval, "least squares")
        return view.plane(fitted).picture("least squares")

    @property
    def sigma_(self) -> float:
        """The residual standard error. With precisions, it is that of a row of the mean weight."""
        return self._solution.sigma

    @property
    def r_squared_(self) -> float:
        """The share of the response's variance that the fit explains."""
        return self._solution.r_squared
