"""The estimators LDA and QDA (ISL section 4.4), which differ in whether the classes share one covariance."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.base import TransformerMixin

from islay.base import options
from islay.base.estimator import Estimator
from islay.base.lazy import row_wise_method
from islay.base.options import Rule
from islay.base.shapley.structure import LINEAR, Additivity
from islay.base.tasks import GenerativeClassifier, finite_results
from islay.data.table import as_table
from islay.design.coding import Coding
from islay.design.training import StreamingTraining, Training
from islay.discriminant import figures, report
from islay.discriminant.covariance import fit_gaussians
from islay.discriminant.gaussians import GaussianClasses
from islay.discriminant.leave_one_out import leave_one_out_posteriors
from islay.discriminant.moments import ClassMoments, class_moments
from islay.discriminant.priors import PRIORS, PRIORS_DESCRIPTION, given_priors
from islay.docstrings import fill_docstring
from islay.errors import DataError
from islay.reporting.figures import Picture
from islay.reporting.summary import Summary
from islay.runtime.job import Job

_MAX_COVARIANCE_VALUES = 200_000_000
_MATRICES_PER_CLASS = 3  # matrices of columns by columns that QDA holds at once, at least

_fill_discriminant_docstring = fill_docstring(
    priors=PRIORS_DESCRIPTION,
    shrinkage="""
        shrinkage : float or "auto", default=None
            How far, from 0 to 1, to move a covariance towards its diagonal, which keeps it usable where there are
            about as many columns as rows, or more. "auto" chooses it for each covariance from the data.""",
    class_attributes="""
        priors_ : ndarray of shape (n_classes,)
            The prior probabilities.
        means_ : ndarray of shape (n_classes, n_columns)
            The class means.""",
    references="""
        James, Witten, Hastie and Tibshirani (2013), An Introduction to Statistical Learning, section 4.4.

        Chen, Wiesel, Eldar and Hero (2010), "Shrinkage algorithms for MMSE covariance estimation", IEEE Transactions
        on Signal Processing 58(10).""",
)


class _DiscriminantAnalysis(GenerativeClassifier[GaussianClasses]):
    _solution_type = GaussianClasses
    _is_pooled: ClassVar[bool]
    _coding = Coding(takes_sparse=True)
    _streams = True
    _max_columns = 10_000
    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | {
        "priors": PRIORS,
        "shrinkage": Rule("a number from 0 to 1", lambda value: options.NOT_NEGATIVE.accepts(value) and value <= 1)
        | options.one_of("auto")
        | options.NONE,
    }
    priors: Sequence[float] | Mapping[Any, float] | None
    shrinkage: float | str | None

    def __init__(
        self,
        formula: str | None = None,
        *,
        priors: Sequence[float] | Mapping[Any, float] | None = None,
        shrinkage: float | str | None = None,
        missing: str = "raise",
        unseen: str = "raise",
        max_levels: int | None = None,
        weight_type: str | None = None,
        positive: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())

    def _solve(self, training: StreamingTraining, job: Job) -> GaussianClasses:
        design = training.design
        class_totals = training.class_totals
        if not self._is_pooled and len(class_totals) * design.width**2 > _MAX_COVARIANCE_VALUES:
            raise DataError(
                f"QDA's covariances would hold over {_MAX_COVARIANCE_VALUES:,} values. Use LDA, or fewer columns."
            )
        if not self._is_pooled and design.encoding is not None:
            design.encoding.require_memory(
                training.counts.used, _MATRICES_PER_CLASS * len(class_totals) * design.width**2
            )
        priors = given_priors(self.priors, training.classes) if self.priors is not None else class_totals
        shrinkage = None if isinstance(self.shrinkage, str) else float(self.shrinkage or 0)
        rows = training.rows(job)
        moments = class_moments(rows, class_totals, self._is_pooled)
        if not (self._is_pooled or training.counts.has_frequencies):
            # Each class has a covariance of its own, so its weights are scaled to a mean of 1 within it.
            n_rows = rows.as_sparse().fold(lambda block: np.bincount(block.y, minlength=len(priors))).astype(float)
            factors = list(map(np.multiply, moments.scatter_factors, np.sqrt(n_rows / class_totals)))
            moments = ClassMoments(moments.means, factors)
            class_totals = n_rows
        names = training.classes.names, design.column_names()
        return fit_gaussians(moments, class_totals, priors / priors.sum(), shrinkage, *names, design.imputed_columns())

    def _default_grid(self, training: Training, width: int, rows: float) -> options.ParamGrid:
        return {"shrinkage": [0.0, 0.01, 0.1, 0.3, 0.7]}

    @property
    def _additivity(self) -> Additivity | None:
        return LINEAR if self._is_pooled else None

    def _scores(self, X: np.ndarray) -> np.ndarray:
        return self._solution.scores(X)

    @property
    def _scratch(self) -> int:
        return len(self._classes) * (1 if self._is_pooled else self._fitted.design.width)

    @row_wise_method
    @fill_docstring()
    def discriminant_scores(self, X: Any) -> np.ndarray:
        """Compute the discriminant functions, which the book calls delta_k(x).

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each class, even if there are only two.
        """
        return self._by_block(
            self._columns(X), lambda rows: finite_results(self._solution.discriminant_functions(rows)), self._scratch
        )

    @fill_docstring()
    def leave_one_out_proba(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Compute each training row's posteriors under the fit without that row.

        The result is exact, and needs no refitting. Pass what `fit` was given. As in MASS the priors stay as they are,
        and so do the amount and the target of shrinkage. A row of frequency w leaves out one of its w repeats, and any
        other row is left out whole.

        Parameters
        ----------
        {X}
        {y}
        {sample_weight}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The posteriors, in the order of ``classes_``. A row that the fit did not use gets NaN.
        """
        fitted = self._fitted
        classes = self._classes
        table = as_table(X)
        columns, response, weights = self._training_rows(table, y, sample_weight)
        rows = fitted.design.encode(columns.window(slice(None)))
        labels = classes.indices_of(response)
        posteriors = np.full((table.n_rows, len(classes)), np.nan)
        with self._job() as job:
            posteriors[columns.positions] = leave_one_out_posteriors(
                fitted.solution, rows, labels, weights, fitted.counts.has_frequencies, classes.names, job
            )
        return posteriors

    def _report(self) -> Summary:
        return report.summary(self._fitted)

    def _figure(self, X: Any, y: Any, axes: Any) -> Picture:
        view = self._view(X, y, axes)
        model_name = type(self).__name__
        return (
            figures.class_picture(view, self._solution, model_name)
            if view.chosen is None
            else self._regions(view, model_name)
        )

    @property
    def priors_(self) -> np.ndarray:
        return self._solution.priors.copy()

    @property
    def means_(self) -> np.ndarray:
        """The class means, with a row for each class."""
        return self._in_input_order(self._solution.means.copy())

    @property
    def covariance_(self) -> np.ndarray:
        """The covariance after any shrinkage. QDA has one for each class."""
        covariances = self._in_input_order(self._in_input_order(self._solution.covariances), axis=-2)
        return covariances[0] if self._is_pooled else covariances

    @property
    def shrinkage_(self) -> float | np.ndarray:
        """The shrinkage that was used. QDA has one for each class."""
        shrinkages = self._solution.shrinkages
        return float(shrinkages[0]) if self._is_pooled else shrinkages.copy()


@_fill_discriminant_docstring
class LDA(TransformerMixin, _DiscriminantAnalysis):
    """Linear discriminant analysis, which models the classes as normal with one covariance.

    The covariance is pooled with divisor n - K, as in the book and MASS; scikit-learn divides by n.

    Parameters
    ----------
    {formula}
    {priors}
    {shrinkage}
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {positive}
    {n_jobs}

    Attributes
    ----------
    {classes_}
    {class_attributes}
    covariance_ : ndarray of shape (n_columns, n_columns)
        The pooled covariance, after any shrinkage.
    shrinkage_ : float
        The shrinkage that was used.
    coef_ : ndarray of shape (1, n_columns) or (n_classes, n_columns)
        The slopes of the log odds for two classes, and otherwise of each class's discriminant function.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts that go with those slopes.
    scalings_ : ndarray of shape (n_columns, n_directions)
        The linear discriminants. Each has within-class variance 1, and the last class on its positive side.
    explained_variance_ratio_ : ndarray of shape (n_directions,)
        Each discriminant's proportion of the between-class variance, which MASS calls the proportion of trace.
    {input_attributes}

    References
    ----------
    {references}

    Examples
    --------
    >>> import islay
    >>> iris = islay.read_table("example:iris")
    >>> lda = islay.LDA("species ~ .").fit(iris)
    >>> lda.score(iris), lda.explained_variance_ratio_.round(4).tolist()
    (0.98, [0.9912, 0.0088])
    """

    _is_pooled = True

    @row_wise_method
    @fill_docstring()
    def transform(self, X: Any) -> np.ndarray:
        """Project rows onto the linear discriminants.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_directions)
            The coordinates, measured from the mean of the class means weighted by the priors.
        """
        fit = self._solution
        return self._by_block(
            self._columns(X), lambda rows: finite_results((rows - fit.center) @ fit.directions.scalings)
        )

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns that `transform` returns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Ignored. It is accepted because scikit-learn passes it.

        Returns
        -------
        ndarray of shape (n_directions,)
            The names "LD1", "LD2" and so on.
        """
        return np.array(report.direction_names(self._solution), dtype=object)

    @property
    def scalings_(self) -> np.ndarray:
        """The coefficients of the linear discriminants, with a column for each."""
        return self._in_input_order(self._solution.directions.scalings.copy(), axis=0)

    @property
    def explained_variance_ratio_(self) -> np.ndarray:
        """Each direction's proportion of the between-class variance."""
        return self._solution.directions.proportion_of_trace.copy()

    @property
    def coef_(self) -> np.ndarray:
        """The slopes of the log odds for two classes, and else of each class's delta_k."""
        fit = self._solution
        if len(fit.means) == 2:
            return self._in_input_order(fit.log_odds_coefficients()[0][None].copy())
        return self._in_input_order(fit.discriminant_coefficients()[0])

    @property
    def intercept_(self) -> np.ndarray:
        fit = self._solution
        return np.array([fit.log_odds_coefficients()[1]]) if len(fit.means) == 2 else fit.discriminant_coefficients()[1]


@_fill_discriminant_docstring
class QDA(_DiscriminantAnalysis):
    """Quadratic discriminant analysis, which models each class as normal with its own covariance.

    Each covariance has divisor n_k - 1, as in the book and MASS; scikit-learn divides by n_k.

    Parameters
    ----------
    {formula}
    {priors}
    {shrinkage}
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {positive}
    {n_jobs}

    Attributes
    ----------
    {classes_}
    {class_attributes}
    covariance_ : ndarray of shape (n_classes, n_columns, n_columns)
        Each class's covariance, after any shrinkage.
    shrinkage_ : ndarray of shape (n_classes,)
        The shrinkage that was used for each class.
    {input_attributes}

    References
    ----------
    {references}

    Examples
    --------
    >>> import islay
    >>> qda = islay.QDA().fit([[0], [2], [4], [5], [7]], [0, 0, 0, 1, 1])
    >>> qda.predict_proba([[5]]).round(4).tolist()
    [[0.3066, 0.6934]]
    """

    _is_pooled = False
