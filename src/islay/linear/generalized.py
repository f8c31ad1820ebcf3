"""The estimator of generalized linear models. The package `glm` has its mathematics."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from islay.base import options
from islay.base.estimator import Estimator
from islay.base.family_options import FAMILY_RULES, FamilyParameters
from islay.base.lazy import row_wise_method
from islay.base.likelihood import AnovaInfo
from islay.base.options import Rule
from islay.base.robust import ROBUST_RULES, RobustOptions, with_covariance
from islay.base.tasks import Regressor, finite_results
from islay.data.columns import Columns, rows_text
from islay.design.coding import Coding
from islay.design.offsets import offset_names
from islay.design.training import StreamingTraining
from islay.docstrings import fill_docstring
from islay.errors import ConvergenceWarning, DataError, IslayWarning, OptionError, SeparationWarning
from islay.glm import intervals
from islay.glm.coefficients import ReferenceDistribution
from islay.glm.families import UnivariateFamily
from islay.glm.predictor import LinearPredictor
from islay.linear import figures, generalized_report
from islay.linear.base import LinearModel
from islay.linear.generalized_fit import GeneralizedFit, fit_generalized
from islay.reporting.figures import Picture
from islay.reporting.summary import Summary
from islay.runtime.job import Job


@fill_docstring()
class GLM(FamilyParameters, RobustOptions, Regressor[GeneralizedFit], LinearModel[GeneralizedFit]):
    """A generalized linear model, with the fit and inference of R's glm and MASS's glm.nb.

    It minimises the deviance of ``link(mean) = b0 + x . b + offset``, where the response's variance is
    ``dispersion * V(mean)`` and the family gives V. Unlike scikit-learn's GLMs, it has no penalty. Separation and
    levels whose counts are all 0 are detected, and a warning names them.

    Parameters
    ----------
    formula : str, default=None
        Such as ``"claims ~ age + offset(log(holders))"``. A binomial response may be 0 and 1, two labels,
        ``cbind(successes, failures)``, or a proportion with its trials as `sample_weight`.
    family : str, default="gaussian"
        One of "gaussian", "binomial", "quasibinomial", "poisson", "quasipoisson", "negative_binomial", "gamma",
        "inverse_gaussian" and "tweedie".
    link : str, default=None
        One of "identity", "log", "logit", "probit", "cloglog", "cauchit", "inverse", "sqrt" and "1/mu^2". By default
        it is R's: the canonical link, or the log for the negative binomial and the Tweedie.
    theta : float, default=None
        The negative binomial's V is ``mean + mean^2 / theta``. By default theta is estimated by maximum likelihood.
    power : float, default=None
        The Tweedie's V is ``mean^power``, for a power between 1 and 2. By default it is estimated by profile
        likelihood.
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {covariance}
    {cluster}
    positive : str, default=None
        The label that counts as a success, if a binomial response has two. By default it is the later level.
    {n_jobs}

    Attributes
    ----------
    coef_ : ndarray of shape (n_columns,)
        The slopes on the link's scale, in the order of ``design_names_``.
    intercept_ : float
        The intercept, or 0 if the formula has none.
    link_ : str
        The name of the link.
    dispersion_ : float
        Pearson's statistic over the residual degrees of freedom, or 1 if the family fixes it.
    theta_ : float
        The negative binomial's theta. It is infinite if the counts are not overdispersed.
    theta_std_error_ : float
        The standard error of an estimated theta.
    power_ : float
        The Tweedie's power.
    null_deviance_ : float
        The deviance of the model that has only the intercept and any offset.
    deviance_ : float
        The residual deviance.
    df_residual_ : float
        The residual degrees of freedom.
    aic_ : float
        Akaike's information criterion. It is NaN for a quasi family, a given Tweedie power, or sampling weights.
    bic_ : float
        The Bayesian information criterion, or NaN where ``aic_`` is.
    separated_ : bool
        Whether some coefficients have no finite estimate. The summary names them.
    converged_ : bool
        Whether the fit reached a maximum inside the range of the mean.
    {input_attributes}

    References
    ----------
    McCullagh, P. and Nelder, J. A. (1989). Generalized Linear Models, second edition. Chapman and Hall.

    Dunn, P. K. and Smyth, G. K. (2005). Series evaluation of Tweedie exponential dispersion model densities. Statistics
    and Computing 15, 267-280.

    Examples
    --------
    >>> import islay, pandas
    >>> doses = pandas.DataFrame({"dose": [1, 2, 3, 4, 5], "dead": [1, 4, 9, 13, 18]})
    >>> model = islay.GLM("cbind(dead, 20 - dead) ~ dose", family="binomial").fit(doses)
    >>> round(model.intercept_, 6), model.coef_.round(6).tolist()
    (-3.831204, [1.168981])
    """

    _solution_type = GeneralizedFit
    _fit_label = "linear predictor"
    _coding = Coding(takes_sparse=True, takes_offsets=True)
    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | FAMILY_RULES | ROBUST_RULES

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: str = "gaussian",
        link: str | None = None,
        theta: float | None = None,
        power: float | None = None,
        missing: str = "raise",
        unseen: str = "raise",
        max_levels: int | None = None,
        weight_type: str | None = None,
        covariance: str | None = None,
        cluster: str | None = None,
        positive: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())

    @property
    def _chosen_family(self) -> UnivariateFamily:
        family = super()._chosen_family
        return replace(family, link=family.canonical_link or family.link) if self.link is None else family

    def _solve(self, training: StreamingTraining, job: Job) -> GeneralizedFit:
        family = self._chosen_family
        self._require_suitable_response(training, family)
        fit = fit_generalized(training, family, bool(self._estimated_parameters), self._sandwich(training.counts), job)
        if fit.separation:
            warnings.warn(fit.separation, SeparationWarning, stacklevel=5)
        if not fit.converged:
            warnings.warn(generalized_report.unconverged_note(fit), ConvergenceWarning, stacklevel=5)
        return fit

    @property
    def _family(self) -> UnivariateFamily:
        return self._solution.family

    @property
    def _n_offsets(self) -> int:
        return len(offset_names(self._fitted.design))

    @property
    def _coefficient_names(self) -> Sequence[str]:
        names = self._fitted.design.column_names()
        return list(names)[: -self._n_offsets] if self._n_offsets else names

    @property
    def _link_name(self) -> str:
        return self._family.link.name

    def _link_values(self, columns: Columns) -> np.ndarray:
        return self._by_block(columns, lambda X: finite_results(self._eta(X)[0]), takes_sparse=True)

    def _predict(self, columns: Columns) -> np.ndarray:
        eta = self._link_values(columns)
        with np.errstate(over="ignore"):
            means = self._family.mean(eta)
        self._screen_means(columns, eta, means)
        return finite_results(means)

    def _screen_means(self, columns: Columns, eta: np.ndarray, means: np.ndarray) -> None:
        """Warn of means that the family cannot have, and refuse rows for which the link gives none."""
        family = self._family
        if not family.has_bounded_link or (is_in_range := family.is_in_range(eta, means)).all():
            return
        message = (
            f"Under the {family.link.name} link the mean leaves the {family.name} family's range "
            f"{rows_text(columns.positions[~is_in_range])}. A fit with link={family.link_names[0]!r} cannot leave it."
        )
        if np.isnan(means).any():
            raise DataError(message)
        warnings.warn(message, IslayWarning, stacklevel=5)

    @row_wise_method
    @fill_docstring()
    def predict(self, X: Any, *, scale: str = "response") -> np.ndarray:
        """Predict the mean response of each row.

        Parameters
        ----------
        {X}
        scale : {"response", "link"}, default="response"
            Whether to return the mean, or the linear predictor with any offset.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions. A binomial mean is the probability of a success.
        """
        options.one_of("response", "link").enforce("scale", scale)
        return (self._link_values if scale == "link" else self._predict)(self._columns(X))

    @row_wise_method
    @fill_docstring()
    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "confidence") -> pd.DataFrame:
        """Predict the mean response, with an interval that is made on the link's scale.

        Parameters
        ----------
        {X}
        level : float, default=0.95
            The interval's coverage.
        kind : {"confidence", "prediction"}, default="confidence"
            Whether the interval is for the mean or, in the Gaussian family with the identity link, for a new response.

        Returns
        -------
        DataFrame
            The columns `fit`, `lower` and `upper`, with the linear predictor `link` and its standard error `link_se`.
        """
        options.one_of("confidence", "prediction").enforce("kind", kind)
        if kind == "prediction" and not self._family.is_least_squares:
            raise OptionError("kind='prediction' is for the Gaussian family. The others have intervals for the mean.")
        interval = partial(self._interval, critical_value=self._critical_value(level), is_new=kind == "prediction")
        values = self._by_block(columns := self._columns(X), interval)
        self._screen_means(columns, values[:, 3], values[:, 0])
        return pd.DataFrame(values, columns=intervals.COLUMNS)

    def _interval(
        self, X: np.ndarray, critical_value: float, is_new: bool = False, predictor: LinearPredictor | None = None
    ) -> np.ndarray:
        fit, family, eta = self._solution, self._family, finite_results(self._eta(X))
        sigma = fit.dispersion**0.5 if fit.converged else np.nan
        with np.errstate(over="ignore", invalid="ignore"):
            values = intervals.wald_intervals(
                predictor or fit.predictor, family.link, self._model_matrix(X), eta, critical_value, sigma, is_new
            )
        values[:, 1:3] = np.clip(values[:, 1:3], *family.mean_range)
        return values

    @property
    def _reference(self) -> ReferenceDistribution:
        fit = self._solution
        has_t_tests = fit.family.has_scale and fit.predictor.robust is None  # as in lmtest's coeftest
        return ReferenceDistribution(fit.dispersion**0.5, fit.df_residual if has_t_tests else None, fit.can_test)

    @property
    def _anova_info(self) -> AnovaInfo:
        fit, name = self._solution, self._fitted.options["family"]
        if not fit.converged:
            raise DataError(generalized_report.unconverged_note(fit))
        scale = fit.dispersion if fit.family.has_scale else None
        info = AnovaInfo(name, fit.df_residual, scale)
        if not fit.has_estimated_parameter:
            return info._replace(parameters=fit.family_parameters)
        if self._fitted.counts.needs_sandwich:
            return info
        if np.isnan(self.aic_):
            raise DataError("anova needs the likelihood of this fit, which has none. Give theta or the power.")
        return info._replace(scale=None, log_likelihood=fit.n_likelihood_parameters - self.aic_ / 2)

    @property
    def _overdispersion(self) -> str | None:
        return generalized_report.overdispersion(self._fitted)

    def _report(self) -> Summary:
        return with_covariance(generalized_report.summary(self._fitted, self._coefficients), self._fitted)

    def _figure(self, X: Any, y: Any, axes: Any) -> Picture:
        view, critical_value, family = self._view(X, y, axes), self._critical_value(0.95), self._family
        kind = f"{self._fitted.options['family'].replace('_', ' ')} GLM, {family.link.name} link"

        def drawn(rows: np.ndarray) -> np.ndarray:
            values = self._interval(rows, critical_value, predictor=self._drawn_predictor)
            return np.where(family.is_in_range(values[:, 3], values[:, 0])[:, None], values, np.nan)

        def fitted(rows: np.ndarray) -> np.ndarray:
            eta = finite_results(self._eta(rows))[0]
            with np.errstate(over="ignore", invalid="ignore"):
                means = family.mean(eta)
            return np.where(family.is_in_range(eta, means), means, np.nan)[:, None]

        view = replace(view.for_link(family.link.name), fitted=fitted)
        if len(view.chosen or ()) == 2 and not view.pair_by_level():
            return view.plane(fitted).picture(kind)
        response, label = view.design.response, None
        if response.outcomes is not None:
            label = f"P({response.name} = {response.outcomes.as_modelled.names[1]})"
        elif response.is_binomial:
            label = "proportion of successes"
        return figures.curves(view, drawn, kind, label)

    @property
    def link_(self) -> str:
        """The name of the link."""
        return self._solution.link_name

    @property
    def dispersion_(self) -> float:
        """Pearson's statistic over the residual degrees of freedom, or 1 if the family fixes it."""
        return self._solution.dispersion

    @property
    def theta_std_error_(self) -> float:
        """The standard error of theta. It is NaN if theta was given or is infinite, and beside a sandwich."""
        self._require_family("negative_binomial", "theta_std_error_")
        return self._solution.theta_error or np.nan

    @property
    def null_deviance_(self) -> float:
        """The deviance of the model that has only the intercept and any offset."""
        null_deviance = self._solution.statistics.null_deviance
        return np.nan if null_deviance is None else null_deviance

    @property
    def separated_(self) -> bool:
        """Whether some coefficients have no finite estimate; the summary names them."""
        return self._solution.separation is not None

    @property
    def converged_(self) -> bool:
        """Whether the fit reached a maximum inside the range of the mean."""
        return self._solution.converged
