"""The base class of the models with a linear predictor and a likelihood: linear regression, GLMs and GAMs."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
import pandas as pd

from islay.base import inference, options
from islay.base.covariance import CovarianceMixin
from islay.base.dependence.likelihood import LikelihoodDependence
from islay.base.diagnostics import DiagnosticsMixin
from islay.base.estimator import Estimator
from islay.base.fitted import Solution
from islay.base.marginal.methods import MarginalMixin
from islay.base.training_table import TrainingTable
from islay.docstrings import fill_docstring
from islay.glm.coefficients import Coefficients, ReferenceDistribution, TableColumns
from islay.glm.families import Family
from islay.glm.predictor import LinearPredictor

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Penalty = Literal["ridge", "firth", "smooths"]

_DESCRIPTIONS = {
    "interval_options": """
        level : float, default=0.95
            The confidence level of the intervals.
        exponentiate : bool, default=False
            Whether to give ratios, such as odds or rate ratios. That takes a logit, log or cloglog link, or a linear
            model of log(y).
        method : {"wald", "profile"}, default="wald"
            How the intervals are made. "profile" inverts the likelihood-ratio test, as R's confint does.
        table : table or array of shape (n_samples, n_features), default=None
            The training rows, which "profile" needs unless the fit is by least squares."""
}


class LikelihoodFit(Solution, Protocol):
    """What the solution of such a model has. `fingerprint` holds sums that tell which rows were fitted."""

    @property
    def predictor(self) -> LinearPredictor: ...
    @property
    def fingerprint(self) -> np.ndarray: ...
    @property
    def deviance(self) -> float: ...
    @property
    def df_residual(self) -> float: ...
    @property
    def aic(self) -> float: ...


FitT = TypeVar("FitT", bound=LikelihoodFit)


class AnovaInfo(NamedTuple):
    """What anova needs of a model. `scale` is None where the family fixes it.

    `smooth_df` holds, for each column that is smoothed, the most degrees of freedom that one of its smooths can have.
    `parameters` are those of the family that were given. If one was estimated, the deviances of two fits are not on one
    scale, and `log_likelihood` is compared instead.
    """

    family: str
    df_residual: float
    scale: float | None
    is_smoothed: bool = False
    smooth_df: Mapping[str, float] = MappingProxyType({})
    parameters: Mapping[str, float] = MappingProxyType({})
    log_likelihood: float | None = None


class LikelihoodModel(CovarianceMixin, DiagnosticsMixin, MarginalMixin, LikelihoodDependence, Estimator[FitT]):
    """A model with coefficients, standard errors, a deviance and an AIC."""

    _fits_a_constant = _streams = True

    @property
    @abstractmethod
    def _reference(self) -> ReferenceDistribution:
        """The scale and the null distribution of the coefficients' tests."""

    @property
    @abstractmethod
    def _anova_info(self) -> AnovaInfo:
        """What `anova` needs to know of the fit."""

    @property
    @abstractmethod
    def _family(self) -> Family:
        """The fitted family, with its link and its parameters."""

    @property
    def _penalty(self) -> Penalty | None:
        """What the fit adds to the likelihood, if anything."""
        return None

    @property
    def _smooth_tests(self) -> TableColumns | None:
        """The columns of `smooth_table`, if the model has smooths."""
        return None

    @property
    def _overdispersion(self) -> str | None:
        """A caution, if the counts vary so much more than the family allows that its tests mislead."""
        return None

    def _eta(self, X: np.ndarray) -> np.ndarray:
        """Return the linear predictor of encoded rows with any offset, of the shape (n_equations, n_samples)."""
        return self._predictor.values(X)

    def _model_matrix(self, X: np.ndarray) -> np.ndarray:
        """Return the columns of encoded rows that the predictor's theta and covariance are for."""
        return self._predictor.rows(X).full()

    def _eta_errors(self, X: np.ndarray) -> np.ndarray:
        """Return the model-based standard errors of eta for a scale of 1, in a model of one equation."""
        return self._predictor.model_based.errors(self._model_matrix(X))

    def _at_population(self, X: np.ndarray) -> np.ndarray:
        """Return the encoded rows with any random effects at 0."""
        return X

    @property
    def _predictor(self) -> LinearPredictor:
        return self._solution.predictor

    @property
    def _drawn_predictor(self) -> LinearPredictor:
        """The predictor for plots, in which only aliased interactions make an interval infinite.

        A plot varies one column alone, which breaks any relation that aliases a main effect. Such a column is taken to
        follow the others. An empty cell of an interaction really has no estimate, and keeps its infinite interval.
        """
        predictor, design = self._predictor, self._fitted.design
        widths = design.encoding.term_widths if design.encoding else []
        is_crossed = np.repeat(
            [len(term.variables) > 1 for term in (design.encoding.terms if design.encoding else ())], widths
        )
        is_empty_cell = np.isin(predictor.aliased - predictor.has_intercept, np.flatnonzero(is_crossed))
        return replace(
            predictor, aliased=predictor.aliased[is_empty_cell], null_space=predictor.null_space[:, is_empty_cell]
        )

    @property
    def _coefficient_names(self) -> Sequence[str]:
        return self._fitted.design.column_names()

    @property
    def _coefficients(self) -> Coefficients:
        classes = self._fitted.design.response.classes
        equations = classes.as_modelled.names[1:] if classes and len(classes) > 2 else []
        return Coefficients(self._predictor, self._coefficient_names, equations, self._reference)

    def _critical_value(self, level: float) -> float:
        options.FRACTION.enforce("level", level)
        return self._reference.critical_value(level)

    def _estimates(self) -> tuple[np.ndarray, np.ndarray | float]:
        """Return the slopes and the intercepts, in the shapes that scikit-learn gives them."""
        estimates, first = self._predictor.coefficients()[0], self._predictor.has_intercept
        if (classes := self._fitted.design.response.classes) is not None:  # against the first class in sorted order
            estimates = np.vstack([np.zeros(estimates.shape[1]), estimates])[classes.model_codes]
            estimates = np.vstack([np.zeros(estimates.shape[1]), estimates[1:] - estimates[0]])[len(classes) == 2 :]
        slopes = estimates[:, first : first + len(self._coefficient_names)]
        intercepts = estimates[:, 0] if first else np.zeros(len(estimates))
        return (slopes, intercepts) if self._classifies else (slopes[0], float(intercepts[0]))

    @fill_docstring(**_DESCRIPTIONS)
    def coefficient_table(
        self,
        level: float = 0.95,
        exponentiate: bool = False,
        method: str = "wald",
        table: Any = None,
        *,
        y: Any = None,
        sample_weight: Any = None,
    ) -> pd.DataFrame:
        """Return the estimate, standard error, Wald test and interval of each unpenalised coefficient.

        Parameters
        ----------
        {interval_options}
        {y}
        {sample_weight}

        Returns
        -------
        DataFrame
            The columns `term`, `estimate`, `std_error`, `statistic`, `p_value`, `lower`, `upper` and `status`, and with
            more than two classes `class`. What cannot be estimated is NaN, and `status` says why: "aliased",
            "separated" or "limit not found". Beside a ratio, `std_error` is that of its logarithm.
        """
        return inference.coefficient_table(self, level, exponentiate, method, TrainingTable(table, y, sample_weight))

    @fill_docstring(**_DESCRIPTIONS)
    def plot_coefficients(
        self,
        level: float = 0.95,
        exponentiate: bool = False,
        method: str = "wald",
        table: Any = None,
        *,
        y: Any = None,
        sample_weight: Any = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw a forest plot of `coefficient_table`, without the intercept and with each factor's reference level.

        Parameters
        ----------
        {interval_options}
        {y}
        {sample_weight}
        {ax}

        Returns
        -------
        matplotlib.figure.Figure
            A row for each coefficient, and with more than two classes a panel for each. Ratios have a log axis.
        """
        from islay.plots import draw

        coefficients = self.coefficient_table(level, exponentiate, method, table, y=y, sample_weight=sample_weight)
        return draw(inference.forest_plot(self, coefficients, level, exponentiate, method), ax)

    @fill_docstring()
    def term_tests(self, table: Any = None, *, y: Any = None, sample_weight: Any = None) -> pd.DataFrame:
        """Test each term after all the others that do not contain it: the type II tests of car's Anova.

        The statistic is F if the family has a dispersion to estimate, and chi-squared otherwise. A GAM's smooths follow
        its other terms, with the tests of `smooth_table`.

        Parameters
        ----------
        table : table or array of shape (n_samples, n_features), default=None
            The training rows. With them the tests are likelihood ratios, and without them Wald tests. A fit with
            smooths or a sandwich covariance always has Wald tests.
        {y}
        {sample_weight}

        Returns
        -------
        DataFrame
            The columns `term`, `df`, `statistic` and `p_value`, and `status`, which says why a test is NaN.
            ``attrs["test"]`` names the test, and ``attrs["df_residual"]`` is the denominator's df for an F test.
        """
        return inference.term_tests(self, TrainingTable(table, y, sample_weight))

    def vif(self) -> pd.DataFrame:
        """Return the generalised variance inflation factor of each unpenalised term, as car's vif does.

        Returns
        -------
        DataFrame
            The columns `term`, `gvif`, `df`, `adjusted_gvif` and `status`. With one column, `gvif` is the usual
            VIF. `adjusted_gvif` is gvif^(1 / (2 df)), the factor by which collinearity widens an interval.
        """
        return inference.vif(self)

    @property
    def coef_(self) -> np.ndarray:
        """In the order of `design_names_`. Two classes have one row; more have a row each, and the first is 0."""
        return self._in_input_order(self._estimates()[0])

    @property
    def intercept_(self) -> np.ndarray | float:
        """A number in regression, and for classes an entry for each row of `coef_`."""
        return self._estimates()[1]

    @property
    def design_names_(self) -> np.ndarray:
        """The unpenalised columns after encoding, as R names them."""
        return self._in_input_order(np.array(list(self._coefficient_names), dtype=object))

    @property
    def deviance_(self) -> float:
        """For least squares, the residual sum of squares."""
        return self._solution.deviance

    @property
    def df_residual_(self) -> float:
        """The residual degrees of freedom."""
        return self._solution.df_residual

    @property
    def aic_(self) -> float:
        """NaN with sampling weights, since such a fit has no likelihood."""
        return self._fitted.counts.weighted_aic(self._solution.aic)
