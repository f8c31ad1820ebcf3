"""GAMRegressor and GAMClassifier."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from islay.base import options
from islay.base.family_options import FAMILY_RULES, FamilyParameters
from islay.base.lazy import row_wise_method
from islay.base.options import Rule
from islay.base.tasks import Regressor, ScoringClassifier, finite_results, scores_against_first
from islay.base.view import View
from islay.data.columns import Columns
from islay.design.training import StreamingTraining
from islay.docstrings import fill_docstring
from islay.errors import OptionError
from islay.gam.base import AdditiveModel
from islay.gam.records import AdditiveFit
from islay.glm import intervals
from islay.glm.families import family_for
from islay.reporting.figures import Picture
from islay.runtime.job import Job

_LEVEL = """
    level : float, default=0.95
        The probability that the interval covers, on average along the curves."""
_RANDOM_EFFECTS = """
    random_effects : bool, default=True
        Whether each row gets its group's random effects. If not, or if the group is new, they are 0."""
_fill_gam_docstring = fill_docstring(
    select="""
        select : bool, default=False
            Whether to penalise each smooth's null space (its linear part) too, so that the smooth can shrink to 0.""",
    gam_attributes="""
        edf_ : Series
            Each smooth's effective degrees of freedom, by name. A straight line has 1.
        smoothing_ : Series
            Each lambda, for its covariate in its own units. A tensor product has two, and `select` adds one.
        knots_ : dict
            Each smooth's knots, by name. A tensor product has a pair of arrays.
        deviance_ : float
            The residual deviance.
        null_deviance_ : float
            The deviance of the model that has only the intercept and any offset.
        deviance_explained_ : float
            The fraction of the null deviance that the model explains.
        df_residual_ : float
            The residual degrees of freedom, which allow for the model's total edf.
        aic_ : float
            The AIC, corrected for the choice of smoothing as in mgcv. It is NaN under sampling weights.
        bic_ : float
            The Bayesian information criterion, on the same degrees of freedom as ``aic_``.
        separated_ : bool
            Whether some coefficients have no finite estimate. The summary names them.
        converged_ : bool
            Whether the coefficients and the smoothing parameters converged.""",
    references="""
        Hastie, T. and Tibshirani, R. (1990). Generalized Additive Models. Chapman and Hall.

        Wood, S. N. (2011). Fast stable restricted maximum likelihood and marginal likelihood estimation of
        semiparametric generalized linear models. Journal of the Royal Statistical Society B, 73, 3-36.

        Wood, S. N. (2017). Generalized Additive Models: An Introduction with R, second edition. CRC Press.""",
)


@_fill_gam_docstring
class GAMRegressor(FamilyParameters, Regressor[AdditiveFit], AdditiveModel):
    """A generalized additive model (section 7.7.1), with the fit and inference of mgcv's gam by REML.

    Minimises ``deviance + sum_j lambda_j * integral of f_j''(x)^2`` for ``link(mean) = b0 + sum_j f_j(x_j)``. Each
    f_j is a centred cubic regression spline, mgcv's ``bs="cr"``, and is straight outside the data.

    Parameters
    ----------
    formula : str, default=None
        Such as ``"wage ~ s(year, k=5) + s(age) + education"``. Without one, or for ``.``, each numeric column with
        ten or more different values is smooth.
    family : str, default="gaussian"
        The distribution of the response: any family of `GLM`, with its forms of a binomial response.
    link : str, default=None
        Any link of `GLM`. The default is the same too, except that the gamma's is the log.
    theta : float, default=None
        The negative binomial's variance is ``mean + mean^2 / theta``. By default REML estimates it.
    power : float, default=None
        The Tweedie's variance is in proportion to ``mean^power``, between 1 and 2. By default REML estimates it.
    method : {"reml", "gcv", "loocv"}, default="reml"
        How the lambdas are chosen. The last two are for the Gaussian family.
    {select}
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
        The coefficients of the parametric columns, which ``design_names_`` names.
    intercept_ : float
        The intercept, or 0 if the formula has none.
    scale_ : float
        The residual variance, or the gamma family's squared coefficient of variation. For counts it is 1.
    theta_ : float
        The negative binomial's theta. It is infinite if the counts are not overdispersed.
    power_ : float
        The Tweedie's power.
    {gam_attributes}
    {input_attributes}

    References
    ----------
    {references}

    Examples
    --------
    >>> import islay
    >>> diabetes = islay.read_table("example:diabetes")
    >>> islay.GAMRegressor("progression ~ s(bmi) + s(s5)").fit(diabetes).edf_.round().to_dict()
    {'s(bmi)': 2.0, 's(s5)': 3.0}
    """

    _rules: ClassVar[dict[str, Rule]] = (
        AdditiveModel._rules | FAMILY_RULES | {"method": options.one_of("reml", "gcv", "loocv")}
    )
    method: str

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: str = "gaussian",
        link: str | None = None,
        theta: float | None = None,
        power: float | None = None,
        method: str = "reml",
        select: bool = False,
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

    def _solve(self, training: StreamingTraining, job: Job) -> AdditiveFit:
        family = self._chosen_family
        if not family.is_least_squares and self.method != "reml":
            raise OptionError(f"method={self.method!r} is for the Gaussian family. Use 'reml' with {self.family!r}.")
        self._require_suitable_response(training, family)
        return self._fit_family(training, family, job, self.method, bool(self._estimated_parameters))

    def _means(self, X: np.ndarray) -> np.ndarray:
        fit = self._solution
        return fit.family.mean(finite_results(fit.eta(X)[0]))

    def _predict(self, columns: Columns) -> np.ndarray:
        return self._by_block(columns, lambda X: finite_results(self._means(X)))

    @row_wise_method
    @fill_docstring(level=_LEVEL, random_effects=_RANDOM_EFFECTS)
    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "confidence", *, random_effects: bool = True
    ) -> pd.DataFrame:
        """Predict the mean response, with an interval from the coefficients' Bayesian covariance.

        Parameters
        ----------
        {X}
        {level}
        kind : {"confidence", "prediction"}, default="confidence"
            Whether the interval is for the mean or, in the Gaussian family only, for a new response. That of
            a new group includes the variance of its random effects.
        {random_effects}

        Returns
        -------
        DataFrame
            The columns `fit`, `lower` and `upper`, with the linear predictor `link` and its standard error `link_se`.
        """
        options.one_of("confidence", "prediction").enforce("kind", kind)
        if kind == "prediction" and not self._solution.family.is_least_squares:
            raise OptionError("kind='prediction' is for the Gaussian family. The others have intervals for the mean.")
        values = self._interval_rows(X, level, random_effects, is_new=kind == "prediction")
        return pd.DataFrame(values, columns=intervals.COLUMNS)

    def _plane_figure(self, view: View) -> Picture:
        return view.plane(lambda rows: self._means(rows)[:, None]).picture("additive model")

    @property
    def scale_(self) -> float:
        """The residual variance, or the gamma's squared coefficient of variation. For counts it is 1."""
        return self._solution.scale


@_fill_gam_docstring
class GAMClassifier(ScoringClassifier[AdditiveFit], AdditiveModel):
    """A logistic additive model (section 7.7.2), with the fit and inference of mgcv's gam by REML.

    Minimises ``deviance + sum_j lambda_j * integral of f_j''(x)^2`` for ``log(p / (1 - p)) = b0 + sum_j f_j(x_j)``.
    The modelled class and the baseline are as for `LogisticRegression`.
    With more classes a smooth has one lambda, and its penalty treats every class alike. A warning names the
    cause of any separation.

    Parameters
    ----------
    formula : str, default=None
        Such as ``"I(wage > 250) ~ year + s(age) + education"``. Without one, or for ``.``, each numeric column with
        ten or more different values is smooth.
    {select}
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
    {classes_}
    coef_ : ndarray of shape (1, n_columns) or (n_classes, n_columns)
        The coefficients of the parametric columns, as log odds against the first class.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts, likewise.
    {gam_attributes}
    {input_attributes}

    References
    ----------
    {references}

    Examples
    --------
    >>> import islay
    >>> iris = islay.read_table("example:iris")
    >>> model = islay.GAMClassifier("I(species == 'versicolor') ~ s(sepal_length)").fit(iris)
    >>> bool(model.edf_["s(sepal_length)"] > 2)
    True
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        select: bool = False,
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

    def _solve(self, training: StreamingTraining, job: Job) -> AdditiveFit:
        return self._fit_family(training, family_for(None, len(training.classes)), job)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        return scores_against_first(self._solution.eta(X), self._classes)

    @row_wise_method
    @fill_docstring(level=_LEVEL, random_effects=_RANDOM_EFFECTS)
    def predict_interval(self, X: Any, level: float = 0.95, *, random_effects: bool = True) -> pd.DataFrame:
        """Predict the probability of the modelled class, with a confidence interval.

        Where separation leaves a probability undetermined, its standard error is infinite and it may be from 0 to 1.

        Parameters
        ----------
        {X}
        {level}
        {random_effects}

        Returns
        -------
        DataFrame
            The columns `fit`, `lower` and `upper`, with the log odds `link` and its standard error `link_se`. With more
            than two classes, each class has those columns, as in `fit_setosa`.
        """
        return pd.DataFrame(
            self._interval_rows(X, level, random_effects),
            columns=intervals.class_columns(self._classes.as_modelled.names),
        )

    def _plane_figure(self, view: View) -> Picture:
        return self._regions(view, "additive model")
