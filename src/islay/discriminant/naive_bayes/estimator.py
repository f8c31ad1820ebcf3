"""The estimator of naive Bayes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from islay.base import options
from islay.base.estimator import Estimator
from islay.base.options import Rule
from islay.base.shapley.structure import Additivity
from islay.base.tasks import GenerativeClassifier
from islay.design.coding import Coding
from islay.design.design import Design
from islay.design.training import StreamingTraining, Training
from islay.discriminant.naive_bayes import report
from islay.discriminant.naive_bayes.distributions import IndependentClasses
from islay.discriminant.naive_bayes.fitting import fit_distributions
from islay.discriminant.naive_bayes.kernel_density import with_kernel_densities
from islay.discriminant.priors import PRIORS, PRIORS_DESCRIPTION, given_priors
from islay.docstrings import fill_docstring
from islay.reporting.summary import Summary
from islay.runtime.job import Job

_MAX_TUNED_DENSITIES = 500  # on a wider table, kernel densities would take much time for little gain


@fill_docstring(priors=PRIORS_DESCRIPTION)
class NaiveBayes(GenerativeClassifier[IndependentClasses]):
    """Naive Bayes, which takes the predictors to be independent within each class, as e1071's naiveBayes.

    A class's posterior is in proportion to ``prior * f1(x1) * ... * fp(xp)``. A number has a density in each class, and
    a factor has the proportions of its levels. A missing value is left out of the estimates and of the product.
    Standard deviations have divisor n - 1; scikit-learn's GaussianNB divides by n.

    Parameters
    ----------
    {formula}
    laplace : float, default=0
        What is added to the count of each level in each class. A probability that is still 0 counts as 0.001.
    {priors}
    density : {"normal", "kernel"}, default="normal"
        The densities of the numbers. Kernel densities suit skewed and many-peaked ones, and have R's default bandwidth.
    missing : {"raise", "impute", "drop"}, default="raise"
        What to do with missing values. Missing predictors need no imputing, so "raise" refuses only a missing response,
        and "impute" leaves out its row. "drop" leaves out every incomplete row.
    unseen : {"raise", "average"}, default="raise"
        What `predict` does with a level that the fit did not see. With "average" it favours no class.
    {max_levels}
    {weight_type}
    {positive}
    {n_jobs}

    Attributes
    ----------
    {classes_}
    priors_ : ndarray of shape (n_classes,)
        The prior probabilities.
    tables_ : dict of DataFrame
        A table for each predictor that plays a part, with a row for each class. A factor's has the probability of each
        level. A number's has the `mean`, the `std`, and any kernel's `bandwidth`.
    {input_attributes}

    References
    ----------
    James, G., Witten, D., Hastie, T. and Tibshirani, R. (2021). An Introduction to Statistical Learning, second
    edition, section 4.4.4. Springer.

    Examples
    --------
    >>> import islay
    >>> iris = islay.read_table("example:iris")
    >>> islay.NaiveBayes("species ~ .").fit(iris).score(iris)
    0.96
    """

    _solution_type = IndependentClasses
    _coding = Coding(levels_as_codes=True, allows_missing=True)
    _streams = True
    _n_square_matrices = 0
    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | {
        "laplace": Rule("a number from 0 to 1e12", lambda value: options.NOT_NEGATIVE.accepts(value) and value <= 1e12),
        "priors": PRIORS,
        "density": options.one_of("normal", "kernel"),
    }
    laplace: float
    priors: Sequence[float] | Mapping[Any, float] | None
    density: str

    def __init__(
        self,
        formula: str | None = None,
        *,
        laplace: float = 0,
        priors: Sequence[float] | Mapping[Any, float] | None = None,
        density: str = "normal",
        missing: str = "raise",
        unseen: str = "raise",
        max_levels: int | None = None,
        weight_type: str | None = None,
        positive: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_options(locals())

    def _solve(self, training: StreamingTraining, job: Job) -> IndependentClasses:
        class_totals, has_frequencies = training.class_totals, training.counts.has_frequencies
        priors = class_totals if self.priors is None else given_priors(self.priors, training.classes)
        rows, n_levels = training.rows(job), [len(levels or ()) for levels in training.design.column_levels()]
        is_kernel = self.density == "kernel"
        numbers, factors, moments = fit_distributions(
            rows, len(priors), n_levels, float(self.laplace), has_frequencies, finds_range=is_kernel
        )
        if is_kernel and len(numbers.columns):
            numbers = with_kernel_densities(numbers, moments, rows, has_frequencies)
        return IndependentClasses(class_totals, priors / priors.sum(), numbers, factors)

    def _design_for(self, design: Design, solution: IndependentClasses) -> Design:
        """Let an unseen level always count as missing, which says nothing here, although it may to a tree."""
        if design.encoding is None:
            return design
        variables = tuple(
            variable if variable.fallback_code is None else replace(variable, fallback_code=None)
            for variable in design.encoding.variables
        )
        return replace(design, encoding=replace(design.encoding, variables=variables))

    def _default_grid(self, training: Training, width: int, rows: float) -> options.ParamGrid:
        levels = training.design.column_levels()
        grid: options.ParamGrid = {"laplace": [0.1, 1.0]} if any(levels) else {}
        if 0 < levels.count(None) * len(training.classes) <= _MAX_TUNED_DENSITIES:
            grid["density"] = ["normal", "kernel"]
        return grid

    @property
    def _additivity(self) -> Additivity:
        return Additivity(is_linear=False)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        return self._solution.scores(X)

    def _report(self) -> Summary:
        return report.summary(self._fitted)

    def _figure(self, X: Any, y: Any, axes: Any) -> Any:
        view = self._view(X, y, axes)
        return report.distributions(view, self._solution) if view.chosen is None else self._regions(view, "naive Bayes")

    @property
    def priors_(self) -> np.ndarray:
        """The prior probabilities."""
        return self._solution.priors.copy()

    @property
    def tables_(self) -> dict[str, pd.DataFrame]:
        """Each predictor's distribution, with a row for each class."""
        design, numbers, factors = self._fitted.design, self._solution.numbers, self._solution.factors
        terms, levels, classes = design.column_names(), design.column_levels(), self.classes_
        parameters = {"mean": numbers.means, "std": numbers.stds}
        parameters |= {} if numbers.kernels is None else {"bandwidth": numbers.kernels.bandwidths}
        tables = {
            column: pd.DataFrame({name: values[:, index] for name, values in parameters.items()}, classes)
            for index, column in enumerate(numbers.columns)
        }
        for index, column in enumerate(factors.columns):
            tables[column] = pd.DataFrame(factors.table(index), classes, levels[column], copy=True)
        return {terms[column]: tables[column] for column in sorted(tables)}
