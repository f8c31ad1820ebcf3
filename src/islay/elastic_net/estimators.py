"""The estimators of the lasso, ridge regression and the elastic net."""

from typing import Any, ClassVar

import numpy as np

from islay.base import options
from islay.base.family_options import FamilyOptions
from islay.base.lazy import row_wise_method
from islay.base.options import Rule
from islay.base.tasks import Regressor, ScoringClassifier, finite_results
from islay.base.view import View
from islay.data.columns import Columns
from islay.design.training import StreamingTraining
from islay.docstrings import fill_docstring
from islay.elastic_net.base import ElasticNetModel
from islay.elastic_net.records import ElasticNetFit
from islay.elastic_net.solver.losses import Loss
from islay.glm.families import REGRESSION_FAMILIES
from islay.reporting.figures import Picture

_fill_docstring = fill_docstring(
    penalty="""
        alpha : float or {"cv", "1se"}, default="cv"
            The penalty, which is glmnet's lambda. "cv" takes the one with the lowest cross-validated deviance, and
            "1se" the largest that is within a standard error of that.
        l1_ratio : float, default=1.0
            The lasso's share of the penalty, which is glmnet's alpha. It is 1 for the lasso and 0 for ridge regression.
        """,
    path="""
        alphas : int or list of float, default=100
            The penalties to try, or how many. So many are evenly spaced in the logarithm, down from the least that
            keeps no column, and end early once the deviance hardly changes.
        alpha_min_ratio : float, default=None
            The ratio of the last of those to the first. By default it is 0.01 with more columns than rows, and
            otherwise 0.0001.
        penalty_factor : dict or list, default=None
            Multipliers of the penalty, by the names of terms or columns, or one for each of ``design_names_``. With 0 a
            column is always in the model. They are scaled to a mean of 1.
        grouped : bool, default=False
            Whether to penalise the norm of each term's part of the fit, so that a factor or a spline enters whole, and
            for all classes at once.
        relax : bool, default=False
            Whether to blend the fit with an unpenalised refit to the columns that it keeps.
        gamma : float or "cv", default="cv"
            With `relax`, the share of the penalised fit in the blend. "cv" chooses among 0, 0.25, 0.5, 0.75 and 1.
        standardize : bool, default=True
            Whether the penalty applies to the coefficients of standardised columns. Either way, coefficients are
            reported in the columns' own units.
        cv : int, list or splitter, default=10
            The folds: their number, each row's fold, or a scikit-learn splitter that holds out each row once.
        n_iter_no_change : int, default=None
            If it is given, the path ends once the cross-validated error is a standard error above its lowest value, and
            at least so many alphas past it.
        tol : float, default=0.0003
            The largest optimality residual along the path. That of the chosen model is a millionth of it.
        """,
    random_state="""
        random_state : int, RandomState or None, default=0
            The seed of the folds.
        """,
    attributes="""
        alpha_ : float
            The penalty of the model, whether given or chosen.
        gamma_ : float
            The share of the penalised fit in a relaxed lasso, and otherwise 1.
        alphas_ : ndarray of shape (n_alphas,)
            The penalties along the path, in decreasing order. The path ends at `alpha` if that is a number.
        null_deviance_ : float
            The deviance of the model that has only the intercept and any offset.
        deviance_ : float
            The deviance on the training rows.
        optimality_residual_ : float
            The largest violation of the optimality conditions by a standardised column, in standard deviations of the
            response.
        converged_ : bool
            Whether those conditions hold to within `tol`, at every alpha and in every fold.
        """,
    references="""
        James, G., Witten, D., Hastie, T. and Tibshirani, R. (2021). An Introduction to Statistical Learning, second
        edition, section 6.2. Springer.

        Friedman, J., Hastie, T. and Tibshirani, R. (2010). Regularization paths for generalized linear models via
        coordinate descent. Journal of Statistical Software 33(1), 1-22.
        """,
)


@_fill_docstring
class ElasticNetRegressor(FamilyOptions, Regressor[ElasticNetFit], ElasticNetModel):
    """The lasso, ridge regression or the elastic net for a quantity, as R's glmnet and cv.glmnet fit them.

    It minimises ``deviance / (2 n) + alpha * (l1_ratio * |b|_1 + (1 - l1_ratio) * |b|_2^2 / 2)``, where b are the
    coefficients of the standardised columns and n is the total weight. As in glmnet, and unlike in scikit-learn, a
    Gaussian fit divides the squared part by the response's standard deviation, so that its units do not matter.

    Parameters
    ----------
    {formula}
    {penalty}
    family : {"gaussian", "poisson", "binomial"}, default="gaussian"
        The distribution of the response, with its canonical link. A binomial response may be
        ``cbind(successes, failures)``, or a proportion with its trials as `sample_weight`.
    {path}
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    positive : str, default=None
        The label that counts as a success, if a binomial response has two. By default it is the later level.
    {random_state}
    {n_jobs}

    Attributes
    ----------
    coef_ : ndarray of shape (n_columns,)
        The slopes in the columns' own units, in the order of ``design_names_``.
    intercept_ : float
        The intercept, or 0 if the formula has none.
    coef_path_ : ndarray of shape (n_alphas, n_columns)
        The penalised slopes at each of ``alphas_``.
    intercept_path_ : ndarray of shape (n_alphas,)
        The intercept at each of ``alphas_``.
    {attributes}
    {input_attributes}

    References
    ----------
    {references}

    Examples
    --------
    >>> import islay
    >>> model = islay.ElasticNetRegressor("progression ~ .", alpha=20).fit(islay.read_table("example:diabetes"))
    >>> model.design_names_[model.coef_ != 0].tolist()
    ['bmi', 'bp', 's5']
    """

    _rules: ClassVar[dict[str, Rule]] = ElasticNetModel._rules | {
        "family": options.one_of("gaussian", "poisson", "binomial")
    }
    link = theta = power = None

    def __init__(
        self,
        formula: str | None = None,
        *,
        alpha: float | str = "cv",
        l1_ratio: float = 1.0,
        family: str = "gaussian",
        alphas: Any = 100,
        alpha_min_ratio: float | None = None,
        penalty_factor: Any = None,
        grouped: bool = False,
        relax: bool = False,
        gamma: float | str = "cv",
        standardize: bool = True,
        cv: Any = 10,
        n_iter_no_change: int | None = None,
        tol: float = 3e-4,
        missing: str = "raise",
        unseen: str = "raise",
        max_levels: int | None = None,
        weight_type: str | None = None,
        positive: Any = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())

    def _loss(self, training: StreamingTraining) -> Loss:
        self._require_suitable_response(training, self._chosen_family)
        return Loss(self.family)

    def _means(self, eta: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return REGRESSION_FAMILIES[self._solution.family].mean(eta)

    def _link_values(self, columns: Columns) -> np.ndarray:
        return self._by_block(columns, lambda X: finite_results(self._eta(X)[:, 0]), takes_sparse=True)

    def _predict(self, columns: Columns) -> np.ndarray:
        return finite_results(self._means(self._link_values(columns)))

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
            The predictions at ``alpha_``.
        """
        options.one_of("response", "link").enforce("scale", scale)
        return (self._link_values if scale == "link" else self._predict)(self._columns(X))

    def _against_predictors(self, view: View, kind: str) -> Picture:
        return view.plane(lambda X: self._means(self._eta(X))).picture(kind)


@_fill_docstring
class ElasticNetClassifier(ScoringClassifier[ElasticNetFit], ElasticNetModel):
    """Logistic regression with a lasso, ridge or elastic net penalty, as R's glmnet and cv.glmnet fit it.

    It minimises ``deviance / (2 n) + alpha * (l1_ratio * |b|_1 + (1 - l1_ratio) * |b|_2^2 / 2)``, where b are the
    coefficients of the standardised columns and n is the total weight. With more than two classes the model is
    multinomial, and every class has its own coefficients, so that none is a baseline.

    Parameters
    ----------
    {formula}
    {penalty}
    {path}
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {positive}
    {random_state}
    {n_jobs}

    Attributes
    ----------
    {classes_}
    coef_ : ndarray of shape (1, n_columns) or (n_classes, n_columns)
        The slopes in the columns' own units. With two classes they are for the log odds of ``classes_[1]``.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts. Those of more than two classes add up to 0.
    coef_path_ : ndarray of shape (n_alphas, 1, n_columns) or (n_alphas, n_classes, n_columns)
        The penalised slopes at each of ``alphas_``.
    intercept_path_ : ndarray of shape (n_alphas, 1) or (n_alphas, n_classes)
        The intercepts at each of ``alphas_``.
    {attributes}
    {input_attributes}

    References
    ----------
    {references}

    Examples
    --------
    >>> import islay
    >>> model = islay.ElasticNetClassifier("species ~ .", alpha=0.25).fit(islay.read_table("example:iris"))
    >>> (model.coef_ != 0).sum(axis=1).tolist()
    [1, 0, 1]
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        alpha: float | str = "cv",
        l1_ratio: float = 1.0,
        alphas: Any = 100,
        alpha_min_ratio: float | None = None,
        penalty_factor: Any = None,
        grouped: bool = False,
        relax: bool = False,
        gamma: float | str = "cv",
        standardize: bool = True,
        cv: Any = 10,
        n_iter_no_change: int | None = None,
        tol: float = 3e-4,
        missing: str = "raise",
        unseen: str = "raise",
        max_levels: int | None = None,
        weight_type: str | None = None,
        positive: Any = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())

    def _loss(self, training: StreamingTraining) -> Loss:
        n_classes = len(training.classes)
        return Loss("binomial") if n_classes == 2 else Loss("multinomial", n_classes)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        eta = self._eta(X)
        return eta if eta.shape[1] > 1 else eta[:, 0]

    def _against_predictors(self, view: View, kind: str) -> Picture:
        return self._regions(view, kind)
