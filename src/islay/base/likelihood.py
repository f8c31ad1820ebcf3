"""The base class of the models with a linear predictor and a likelihood: linear regression, GLMs and GAMs."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import pandas as pd

from islay.base import options
from islay.base.covariance import CovarianceMixin
from islay.base.estimator import Estimator, Solution
from islay.base.marginal.methods import MarginalMixin
from islay.glm.coefficients import Coefficients, ReferenceDistribution
from islay.glm.families import Family
from islay.glm.predictor import LinearPredictor
from islay.reporting.labels import LABELS_ATTR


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
    scale, and `log_likelihood` is compared instead. `caution` says why the tests may mislead.
    """

    family: str
    df_residual: float
    scale: float | None
    is_smoothed: bool = False
    smooth_df: Mapping[str, float] = MappingProxyType({})
    parameters: Mapping[str, float] = MappingProxyType({})
    log_likelihood: float | None = None
    caution: str | None = None


class LikelihoodModel(CovarianceMixin, MarginalMixin, Estimator[FitT]):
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

    def _eta(self, X: np.ndarray) -> np.ndarray:
        """Return the linear predictor of encoded rows with any offset, of the shape (n_equations, n_samples)."""
        return self._predictor.values(X)

    def _model_matrix(self, X: np.ndarray) -> np.ndarray:
        """Return the columns of encoded rows that the predictor's theta and covariance are for."""
        return self._predictor.rows(X).full()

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

    def coefficient_table(self, level: float = 0.95) -> pd.DataFrame:
        """Return the estimate, standard error, test and Wald interval of each unpenalised coefficient.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level of the intervals.

        Returns
        -------
        DataFrame
            The columns `term`, `estimate`, `std_error`, `statistic`, `p_value`, `lower`, `upper` and `status`, and with
            more than two classes `class`. What cannot be estimated is NaN, and `status` says why: "aliased" or
            "separated".
        """
        options.FRACTION.enforce("level", level)
        frame = pd.DataFrame(self._coefficients.columns(level))
        frame.attrs[LABELS_ATTR] = self._coefficients.labels(level)
        return frame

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
        """NaN where the errors come from the sandwich, since such a fit has no likelihood."""
        return self._fitted.counts.weighted_aic(self._solution.aic)
