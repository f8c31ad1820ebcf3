"""The estimator of logistic regression. `glm/logistic.py` has its mathematics."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from islay.base import options
from islay.base.estimator import Estimator
from islay.base.lazy import row_wise_method
from islay.base.likelihood import AnovaInfo, Penalty
from islay.base.options import Rule
from islay.base.robust import ROBUST_RULES, RobustOptions, with_covariance
from islay.base.tasks import ScoringClassifier, finite_results, scores_against_first
from islay.design.rows import Block
from islay.design.training import StreamingTraining, Training
from islay.docstrings import fill_docstring
from islay.errors import ConvergenceWarning, OptionError, SeparationWarning
from islay.glm import intervals
from islay.glm.causes import find_causes
from islay.glm.coefficients import ReferenceDistribution
from islay.glm.families import BaselineMultinomial, Binomial, Family
from islay.glm.fitting import fit_logistic
from islay.glm.links import LOGIT
from islay.glm.logit import log_class_probabilities
from islay.glm.predictor import LinearPredictor
from islay.glm.sandwich import SandwichTerms, with_sandwich
from islay.linear import figures, report
from islay.linear.base import LinearModel
from islay.linear.records import LogisticFit
from islay.reporting.figures import Picture
from islay.reporting.summary import Summary
from islay.runtime.job import Job


def _row_terms(predictor: LinearPredictor, block: Block) -> SandwichTerms:
    """Return what the sandwich needs of a block. A class's score is its indicator less its probability."""
    probabilities = np.exp(log_class_probabilities(predictor.values(block.X)))
    residuals = (block.y == np.arange(len(probabilities))[:, None]) - probabilities
    return SandwichTerms(predictor.rows(block.X).full(), residuals[1:], probabilities[0] * probabilities[1])


@fill_docstring()
class LogisticRegression(RobustOptions, ScoringClassifier[LogisticFit], LinearModel[LogisticFit]):
    """Binary and multinomial logistic regression, with the inference of R's glm and multinom.

    It maximises the likelihood of ``log(p_k / p_0) = b0_k + x . b_k``, where class 0 is the baseline. As in R, that is
    a categorical's first level, or of two classes the one that is not `positive`. Tables and plots follow that order,
    while ``coef_`` and `predict_proba` follow ``classes_``. Unlike scikit-learn's, it has no penalty unless one is
    asked for. Separation is detected, and a warning names its cause.

    Parameters
    ----------
    {formula}
    alpha : float, default=0.0
        The ridge penalty, which subtracts ``alpha * |b|^2 / 2`` from the log likelihood. It is scikit-learn's 1 / C,
        and acts on the columns as they are given.
    firth : bool or "auto", default=False
        Whether to add half the log determinant of the information, which keeps every estimate finite. "auto" does so
        only if the classes are separated, or nearly so.
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {covariance}
    {cluster}
    {positive}
    {n_jobs}

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_columns) or (n_classes, n_columns)
        The slopes of the log odds against ``classes_[0]``, in the order of ``design_names_``. With more than two
        classes the first row is 0.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts that go with ``coef_``.
    null_deviance_ : float
        The deviance of the model with no predictors.
    deviance_ : float
        Minus twice the log likelihood.
    df_residual_ : float
        The residual degrees of freedom.
    aic_ : float
        Akaike's information criterion, or NaN with sampling weights.
    bic_ : float
        The Bayesian information criterion, or NaN where ``aic_`` is.
    separated_ : bool
        Whether some coefficients have no finite estimate. The summary names them.
    converged_ : bool
        Whether Newton's method reached its tolerance.
    {classes_}
    {input_attributes}

    References
    ----------
    James, G., Witten, D., Hastie, T. and Tibshirani, R. (2021). An Introduction to Statistical Learning, second
    edition, section 4.3. Springer.

    Firth, D. (1993). Bias reduction of maximum likelihood estimates. Biometrika 80, 27-38.

    Examples
    --------
    >>> import islay
    >>> model = islay.LogisticRegression().fit([[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1])
    >>> model.coef_.round(4).tolist(), model.predict_proba([[1]]).round(4).tolist()
    ([[2.1972]], [[0.25, 0.75]])
    """

    _solution_type = LogisticFit
    _fit_label = "fitted log odds"
    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | {
        **ROBUST_RULES,
        "alpha": options.NOT_NEGATIVE,
        "firth": options.BOOLEAN | options.one_of("auto"),
    }
    alpha: float
    firth: bool | str

    def __init__(
        self,
        formula: str | None = None,
        *,
        alpha: float = 0.0,
        firth: bool | str = False,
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
    def _firth(self) -> bool | str:
        return self.firth if isinstance(self.firth, str) else bool(self.firth)

    def _solve(self, training: StreamingTraining, job: Job) -> LogisticFit:
        if self.alpha and self._firth is True:
            raise OptionError("Give alpha or firth, not both: each is a remedy for separation by itself.")
        rows, design = training.rows(job), training.design
        totals = training.class_totals
        fit = fit_logistic(rows, design.has_intercept, totals, float(self.alpha), self._firth)
        if sandwich := self._sandwich(training.counts):
            terms_of = partial(_row_terms, fit.predictor)
            fit = replace(fit, predictor=with_sandwich(fit.predictor, rows, terms_of, sandwich, fit.n_parameters))
        causes: tuple[str, ...] = ()
        if fit.predictor.separation_directions.size:
            causes = find_causes(
                rows, design.term_columns(), design.column_names(), training.classes.names, totals, fit.predictor
            )
        solution = LogisticFit(fit, training.fingerprint, totals, causes)
        if solution.is_separated:
            warnings.warn(report.separation_message(design, solution), SeparationWarning, stacklevel=4)
        if not fit.converged:
            warnings.warn(report.UNCONVERGED, ConvergenceWarning, stacklevel=4)
        return solution

    def _default_grid(self, training: Training, width: int, rows: float) -> options.ParamGrid:
        return {} if self._firth is True else {"alpha": [0.0, 0.01, 0.1, 1.0, 10.0, 100.0]}

    def _scores(self, X: np.ndarray) -> np.ndarray:
        return scores_against_first(self._predictor.values(X), self._classes)

    @row_wise_method
    @fill_docstring()
    def predict_interval(self, X: Any, level: float = 0.95) -> pd.DataFrame:
        """Estimate the probability of the modelled class with a confidence interval.

        The interval is made on the log odds. Where separation leaves a probability undetermined, its standard error is
        infinite and the interval runs from 0 to 1.

        Parameters
        ----------
        {X}
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        DataFrame
            The columns `fit`, `lower` and `upper`, then the log odds `link` and their standard error `link_se`. With
            more than two classes each class has these columns, as in `fit_setosa`.
        """
        critical_value, names = self._critical_value(level), self._classes.as_modelled.names
        values = self._by_block(
            self._columns(X), lambda rows: self._interval(rows, critical_value), self._predictor.theta.size
        )
        return pd.DataFrame(values, columns=intervals.class_columns(names))

    def _interval(self, X: np.ndarray, critical_value: float, predictor: LinearPredictor | None = None) -> np.ndarray:
        predictor = predictor or self._predictor
        return intervals.wald_intervals(
            predictor, LOGIT, predictor.rows(X).full(), finite_results(predictor.values(X)), critical_value
        )

    @property
    def _family(self) -> Family:
        return Binomial() if len(self._classes) == 2 else BaselineMultinomial(n_equations=len(self._classes) - 1)

    @property
    def _reference(self) -> ReferenceDistribution:
        # A ridge biases the estimates, so the usual tests would mean nothing.
        return ReferenceDistribution(1.0, None, can_test=self.converged_ and not self._fitted.options["alpha"])

    @property
    def _anova_info(self) -> AnovaInfo:
        if self._fitted.options["alpha"] or report.uses_firth(self._fitted):
            raise OptionError("anova's tests hold for plain likelihood fits only. Fit again without alpha or firth.")
        return AnovaInfo("binomial" if len(self._classes) == 2 else "multinomial", self.df_residual_, None)

    def _report(self) -> Summary:
        return with_covariance(report.logistic_summary(self._fitted, self._coefficients), self._fitted)

    def _figure(self, X: Any, y: Any, axes: Any) -> Picture:
        view, critical_value = self._view(X, y, axes), self._critical_value(0.95)
        interval = partial(self._interval, critical_value=critical_value, predictor=self._drawn_predictor)
        if len(self._classes) > 2 or len(view.chosen or ()) == 2 or view.pair_by_level():
            return self._regions(view, "logistic regression", interval)
        return figures.curves(view, interval, "logistic regression", *view.probability_labels().values())

    @property
    def _penalty(self) -> Penalty | None:
        if self._fitted.options["alpha"]:
            return "ridge"
        return "firth" if report.uses_firth(self._fitted) else None

    @property
    def null_deviance_(self) -> float:
        """The deviance of the model with no predictors."""
        return self._solution.null_deviance

    @property
    def separated_(self) -> bool:
        """Whether some coefficients have no finite estimate; the summary names them."""
        return self._solution.is_separated

    @property
    def converged_(self) -> bool:
        """Whether Newton's method reached its tolerance."""
        return self._solution.fit.converged
