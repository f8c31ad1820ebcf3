"""The support vector machines with kernels (sections 9.3 and 9.4): SVMClassifier and SVMRegressor."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from islay.base import options
from islay.base.estimator import Estimator
from islay.base.options import Rule
from islay.base.tasks import Regressor, weights_with_classes
from islay.data.columns import Columns
from islay.data.table import InputTable
from islay.design.training import Training
from islay.docstrings import fill_docstring
from islay.errors import OptionError
from islay.reporting.figures import Picture
from islay.reporting.summary import Summary
from islay.runtime.job import Job
from islay.svm import cost_path, figures, report
from islay.svm.base import SVMClassifierBase, SVMEstimator
from islay.svm.descriptions import DESCRIPTIONS
from islay.svm.fitting import FittedMachines, SVMTraining, calibrate, fit_classifier, fit_regressor
from islay.svm.kernels.functions import KERNEL_ALIASES, KERNELS, MAX_DEGREE, Kernel
from islay.svm.kernels.matrix import KernelCallable, KernelMatrix
from islay.svm.multiclass import MulticlassScheme
from islay.svm.solvers.problem import DEFAULT_CACHE_MEGABYTES, SolverLimits, default_max_iter

# Up to this many rows, solving to full precision takes about as long as checking the input does.
_MAX_FULL_PRECISION_ROWS = 200
_FULL_PRECISION_TOLERANCE = 1e-11
_MAX_CACHE_MEGABYTES = 2**40  # so that the number of bytes fits in an int64


class _KernelMachine(SVMEstimator[FittedMachines]):
    """The options and the steps that classification and regression with a kernel share."""

    kernel: str | KernelCallable
    C: float
    gamma: float | None
    degree: int
    coef0: float
    tol: float
    cache_size: float
    max_iter: int | None

    _solution_type = FittedMachines
    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | {
        "kernel": Rule(options.one_of(*KERNELS).wanted, options.one_of(*KERNELS, *KERNEL_ALIASES).accepts)
        | options.FUNCTION,
        "C": options.POSITIVE,
        "gamma": options.POSITIVE | options.NONE,
        "degree": options.whole_number(1, MAX_DEGREE),
        "coef0": options.NUMBER,
        "tol": options.FRACTION,
        "standardize": options.BOOLEAN,
        "cache_size": options.POSITIVE,
        "max_iter": options.whole_number(1, 10**18) | options.NONE,
    }

    def _kernel(self) -> Kernel:
        if callable(self.kernel):
            return Kernel("function", function=self.kernel)
        name = KERNEL_ALIASES.get(self.kernel, self.kernel)
        if name == "precomputed" and self.formula is not None:
            raise OptionError("A precomputed kernel takes the matrix itself, so it cannot have a formula.")
        given = Kernel(name, None if self.gamma is None else float(self.gamma), int(self.degree), float(self.coef0))
        return Kernel(name, **given.parameters)  # without the parameters that this kernel ignores

    def _svm_training(self, training: Training) -> SVMTraining:
        n_rows = len(training.y)
        tolerance = float(self.tol)
        is_small = n_rows <= _MAX_FULL_PRECISION_ROWS
        limits = SolverLimits(
            tolerance,
            preferred_tolerance=min(tolerance, _FULL_PRECISION_TOLERANCE) if is_small else tolerance,
            max_iter=default_max_iter(n_rows) if self.max_iter is None else int(self.max_iter),
            cache_bytes=int(min(float(self.cache_size), _MAX_CACHE_MEGABYTES) * 2**20),
        )
        return SVMTraining.of(training, self._kernel(), bool(self.standardize), limits)

    def _default_grid(self, training: Training, width: int, rows: float) -> options.ParamGrid:
        def total_variance() -> float:
            return width * (1 if self.standardize else _mean_variance(training))

        return self._kernel().definition.default_grid(total_variance)

    def _along_cost(self, training: Training, new_rows: InputTable, costs: Sequence[float]) -> list[np.ndarray]:
        """Return the scores or the predictions for some new rows, from a fit at each of the rising costs."""
        with self._job() as job:
            data = self._svm_training(training)
            design = training.design
            columns = replace(
                design.inputs.read(new_rows, type(self).__name__), allows_missing=training.columns.allows_missing
            )
            K_new = data.feature_map.kernel_matrix(design.encode(columns, data.feature_map.is_sparse))
            return self._cost_path(data, K_new, costs, job)

    @abstractmethod
    def _cost_path(self, data: SVMTraining, K_new: KernelMatrix, costs: Sequence[float], job: Job) -> list[np.ndarray]:
        """Return the outputs for the rows of ``K_new`` at each cost."""

    def _report(self) -> Summary:
        return report.kernel_machine_summary(self._fitted, self._coefficients())

    @property
    def gamma_(self) -> float:
        """The gamma that the radial or polynomial kernel used."""
        parameters = self._expansion.feature_map.kernel.parameters
        if "gamma" not in parameters:
            raise AttributeError("Only the radial and polynomial kernels have a gamma.")
        return parameters["gamma"]


def _mean_variance(training: Training) -> float:
    """Return the mean of the predictors' variances, or 1 if none of them varies."""
    numbers = training.columns.numbers
    if sparse.issparse(numbers):
        variances = (numbers * numbers).mean(axis=0) - numbers.mean(axis=0) ** 2
    else:
        variances = np.nanvar(training.columns.matrix, axis=0)
    return float(variances.mean() if variances.size else 0) or 1.0


@fill_docstring(**DESCRIPTIONS)
class SVMClassifier(SVMClassifierBase[FittedMachines], _KernelMachine):
    """A support vector machine for two or more classes (sections 9.3 and 9.4).

    Each machine minimises ``|w|^2 / 2 + C * sum(max(0, 1 - y f(x)))``, with
    ``f(x) = b + sum(alpha_i K(x, x_i))``. Unlike scikit-learn's, it standardises as R's e1071 does, and its
    polynomial kernel is the book's ``(1 + <x, z>)^degree``.

    Parameters
    ----------
    {formula}
    {kernel_options}
    {kernel_parameters}
    tol : float, default=1e-3
        The largest violation of the optimality conditions to accept, on the scale where the margins are at -1 and 1.
    standardize : bool, default=True
        Whether to give each column mean 0 and standard deviation 1 first.
    multiclass : {"ovo", "ova"}, default="ovo"
        Whether to fit a machine for each pair of classes, or for each class against all the others.
    {probability}
    class_weight : dict or "balanced", default=None
        A factor of `C` for each class's rows. "balanced" gives every class the same total.
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {positive}
    {solver_limits}
    {n_jobs}
    {random_state}

    Attributes
    ----------
    {classes_}
    {classifier_attributes}
    {machine_attributes}
    {gamma_}
    {input_attributes}

    References
    ----------
    {book}

    {cortes_vapnik}

    Fan, R.-E., Chen, P.-H. and Lin, C.-J. (2005). Working set selection using second order information for training
    support vector machines. Journal of Machine Learning Research, 6, 1889-1918.

    Examples
    --------
    >>> import islay
    >>> iris = islay.read_table("example:iris")
    >>> svm = islay.SVMClassifier("species ~ .").fit(iris)
    >>> svm.predict(iris[49:51]).tolist()
    ['setosa', 'versicolor']
    """

    _rules: ClassVar[dict[str, Rule]] = _KernelMachine._rules | {
        "multiclass": options.one_of("ovo", "ova"),
        "probability": options.BOOLEAN,
        "class_weight": options.CLASS_WEIGHT,
        "random_state": options.SEED,
    }

    def __init__(
        self,
        formula: str | None = None,
        *,
        kernel: str | KernelCallable = "radial",
        C: float = 1.0,
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        tol: float = 1e-3,
        standardize: bool = True,
        multiclass: str = "ovo",
        probability: bool = False,
        class_weight: Mapping[Any, float] | str | None = None,
        missing: str = "raise",
        unseen: str = "raise",
        max_levels: int | None = None,
        weight_type: str | None = None,
        positive: Any = None,
        cache_size: float = DEFAULT_CACHE_MEGABYTES,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self._keep_options(locals())

    multiclass: str
    class_weight: Mapping[Any, float] | str | None

    def _multiclass_scheme(self, training: Training) -> MulticlassScheme:
        return MulticlassScheme(len(training.classes), one_versus_one=self.multiclass == "ovo")

    def _solve(self, training: Training, job: Job) -> FittedMachines:
        costs = float(self.C) * weights_with_classes(training, self.class_weight)
        scheme = self._multiclass_scheme(training)
        data = self._svm_training(training)
        machines = fit_classifier(data, costs, scheme, job.part(self._main_fit_fraction))
        if self.probability:
            calibration_job = job.part(1 - self._main_fit_fraction)
            machines = calibrate(machines, data, costs, np.ones(len(scheme)), self.random_state, calibration_job)
        self._warn_unless_converged(machines)
        return machines

    def _cost_path(self, data: SVMTraining, K_new: KernelMatrix, costs: Sequence[float], job: Job) -> list[np.ndarray]:
        weights = weights_with_classes(data.training, self.class_weight)
        return cost_path.class_scores(data, K_new, costs, weights, self._multiclass_scheme(data.training), job)


@fill_docstring(**DESCRIPTIONS)
class SVMRegressor(Regressor[FittedMachines], _KernelMachine):
    """Support vector regression.

    Minimises ``|w|^2 / 2 + C * sum(max(0, |y - f(x)| - epsilon))``. As in R's e1071, `standardize` covers the
    response too, so that `C` and `epsilon` are in its standard deviations.

    Parameters
    ----------
    {formula}
    {kernel_options}
    epsilon : float, default=0.1
        Half the width of the tube within which a residual costs nothing.
    {kernel_parameters}
    tol : float, default=1e-3
        The largest violation of the optimality conditions to accept, always in standard deviations of the response.
    standardize : bool, default=True
        Whether to give each column, and the response, mean 0 and standard deviation 1 first.
    {missing}
    {unseen}
    {max_levels}
    {weight_type}
    {solver_limits}
    {n_jobs}

    Attributes
    ----------
    {machine_attributes}
    {gamma_}
    {input_attributes}

    References
    ----------
    Smola, A. J. and Schölkopf, B. (2004). A tutorial on support vector regression. Statistics and Computing, 14,
    199-222.

    Examples
    --------
    >>> import islay
    >>> diabetes = islay.read_table("example:diabetes")
    >>> round(islay.SVMRegressor("progression ~ .").fit(diabetes).score(diabetes), 2)
    0.65
    """

    _rules: ClassVar[dict[str, Rule]] = _KernelMachine._rules | {"epsilon": options.NOT_NEGATIVE}

    def __init__(
        self,
        formula: str | None = None,
        *,
        kernel: str | KernelCallable = "radial",
        C: float = 1.0,
        epsilon: float = 0.1,
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        tol: float = 1e-3,
        standardize: bool = True,
        missing: str = "raise",
        unseen: str = "raise",
        max_levels: int | None = None,
        weight_type: str | None = None,
        cache_size: float = DEFAULT_CACHE_MEGABYTES,
        max_iter: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())

    epsilon: float

    def _solve(self, training: Training, job: Job) -> FittedMachines:
        data = self._svm_training(training)
        machines = fit_regressor(data, float(self.C), float(self.epsilon), bool(self.standardize), job)
        self._warn_unless_converged(machines)
        return machines

    def _cost_path(self, data: SVMTraining, K_new: KernelMatrix, costs: Sequence[float], job: Job) -> list[np.ndarray]:
        return cost_path.regression_predictions(data, K_new, costs, float(self.epsilon), bool(self.standardize), job)

    def _predict(self, columns: Columns) -> np.ndarray:
        return self._evaluate(columns, lambda values: values[0])

    def _figure(self, X: Any, y: Any, axes: Any) -> Picture:
        with self._job() as job:
            return figures.regression_function(self._view(X, y, axes), self._machines, self._plot_title, job)
