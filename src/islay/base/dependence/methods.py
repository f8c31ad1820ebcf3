"""The methods for permutation importance and partial dependence that every model has."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from islay.base import options
from islay.base.dependence.figures import dependence_picture
from islay.base.dependence.importance import MAX_PREDICTORS, ImportanceFrame, permutation_importance
from islay.base.dependence.partial import Dependence, grid_axis, partial_dependence
from islay.base.dependence.sample import Sample
from islay.base.dependence.variations import Variations
from islay.base.folds import seed_of
from islay.base.marginal.predictors import as_list
from islay.base.view import _axis_names
from islay.data.columns import Columns
from islay.docstrings import fill_docstring
from islay.errors import DataError, OptionError
from islay.runtime.job import Job

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from islay.base.estimator import Estimator

_RULES = {
    "points": options.whole_number(2, 10_000),
    "max_rows": options.COUNT | options.NONE,
    "individual": options.BOOLEAN,
    "centered": options.BOOLEAN,
    "level": options.FRACTION | options.NONE,
    "n_repeats": options.whole_number(1, 1000),
    "random_state": options.SEED,
}
_DESCRIPTIONS = {
    "grid": """
        axes : str, int, or a list of one or two of them
            The names or positions of the predictors to vary.
        points : int, default=50
            About how many values a numeric predictor takes. A factor takes every level.
        max_rows : int or None, default=1000
            A longer table is represented by a fixed random sample of this many rows.
        level : float or None, default=0.95
            The confidence level of the bands, which linear and logistic regression, GLMs and GAMs have. None leaves
            them out.""",
    "sample_weight": """
        sample_weight : array-like of shape (n_samples,) or str, default=None
            The rows' weights, or the name of their column. If `fit` was given a name and the table has that column, it
            is the default.""",
}


def _enforce(**given: Any) -> None:
    for name, value in given.items():
        _RULES[name].enforce(name, value)


class DependenceMixin:
    """What a model's predictions owe to each predictor, which is a column of the user's table."""

    def _outputs(self, columns: Columns) -> np.ndarray:
        """Return the mean response as one column, or each class's probability or, failing that, its score."""
        raise NotImplementedError

    def _variations(self, rows: Columns, job: Job) -> Variations:
        """Return the way to predict these rows with other values. A family may have a quicker one than this."""
        return Variations(cast("Estimator", self)._fitted.design, rows, self._outputs, job)

    def _dependence_bands(
        self, variations: Variations, names: Sequence[str], points: Columns, shares: np.ndarray, level: float
    ) -> np.ndarray | None:
        """Return the limits of the partial dependence at some points, or None if the model has no covariance."""
        return None

    @fill_docstring(**_DESCRIPTIONS)
    def permutation_importance(
        self,
        table: Any,
        y: Any = None,
        *,
        metric: str | None = None,
        n_repeats: int = 5,
        predictors: Any = None,
        max_rows: int | None = None,
        sample_weight: Any = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> ImportanceFrame:
        """Return how much the error on some rows rises when each predictor is shuffled among them.

        A predictor is a column of the table, so a factor's dummies, a spline's basis and their interactions all change
        together. Rows that the model was not fitted to tell what it needs in order to predict new ones.

        Parameters
        ----------
        table : table, array or sparse matrix of shape (n_samples, n_features)
            The rows, best held out from the fit.
        {y}
        metric : str, default=None
            The error, by any name that `cross_validate` takes. By default it is "rmse" for a quantity, and for classes
            "log_loss", or "error" if the model has no probabilities.
        n_repeats : int, default=5
            The number of shuffles.
        predictors : str, int or a list of them, default=None
            The names or positions of the predictors to shuffle, one at a time. By default they all are.
        max_rows : int, default=None
            A longer table is represented by a fixed random sample of this many rows.
        {sample_weight}
        random_state : int, RandomState or None, default=0
            The seed of the shuffles.

        Returns
        -------
        DataFrame
            A row for each predictor, the most important first, with its `importance` and the `std_error` of that mean
            over the shuffles. ``attrs["error"]`` is the error before any shuffle. Its `plot` method draws it.
        """
        _enforce(n_repeats=n_repeats, max_rows=max_rows, random_state=random_state)
        model = cast("Estimator", self)
        design = model._fitted.design
        names = design.inputs.all_names
        if predictors is not None:
            names = list(dict.fromkeys(_axis_names(design, [name])[0] for name in as_list(predictors)))
        if not names:
            raise OptionError("There is no predictor to shuffle.")
        if len(names) > MAX_PREDICTORS:
            raise DataError(
                f"There are {len(names):,} predictors to shuffle, and the limit is {MAX_PREDICTORS:,}. Name some of "
                "them in predictors (--predictor)."
            )
        with model._job() as job:
            sample = Sample.with_response(model, table, y, sample_weight, job).at_most(max_rows)
            return permutation_importance(model, sample, list(names), metric, n_repeats, seed_of(random_state), job)

    @fill_docstring(**_DESCRIPTIONS)
    def partial_dependence(
        self,
        X: Any,
        axes: Any,
        *,
        points: int = 50,
        max_rows: int | None = 1000,
        level: float | None = 0.95,
        individual: bool = False,
        sample_weight: Any = None,
    ) -> pd.DataFrame:
        """Return the mean prediction over the rows of `X`, as one or two predictors are set to each value of a grid.

        Parameters
        ----------
        {X}
        {grid}
        individual : bool, default=False
            Whether to return each row's own predictions, in place of their mean.
        {sample_weight}

        Returns
        -------
        DataFrame
            Its index is the grid. It has the column ``prediction``, or a column for each class's probability, or for
            its score if the model has no probabilities. A band adds ``lower`` and ``upper``, or for a class such as
            "Yes" ``Yes_lower`` and ``Yes_upper``. With `individual` there is no band, and the index starts with the
            level ``row``, which has a pandas table's own index.
        """
        _enforce(level=level)
        dependence = self._dependence(
            X, axes, points, max_rows, None if individual else level, individual, sample_weight
        )
        return dependence.table(X.index if isinstance(X, pd.DataFrame) else None)

    @fill_docstring(**_DESCRIPTIONS)
    def plot_partial_dependence(
        self,
        X: Any,
        axes: Any,
        *,
        points: int = 50,
        max_rows: int | None = 1000,
        level: float | None = 0.95,
        individual: bool = False,
        centered: bool = False,
        sample_weight: Any = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw `partial_dependence`.

        Parameters
        ----------
        {X}
        {grid}
        individual : bool, default=False
            Whether to draw the curves of up to 100 rows behind their mean. It takes one predictor.
        centered : bool, default=False
            Whether to draw each curve's change from the first point of the grid. There is then no band.
        {sample_weight}
        ax : matplotlib.axes.Axes or array of them, default=None
            Where to draw, with axes for each panel. By default a new figure is made.

        Returns
        -------
        matplotlib.figure.Figure
            A curve for a number, dots for a factor, a line for each level for a number and a factor, and otherwise a
            map. With more than two classes, two predictors or individual curves take a panel for each class.
        """
        from islay.plots import draw

        _enforce(centered=centered, level=level)
        model = cast("Estimator", self)
        if (individual or centered) and len(as_list(axes)) > 1:
            raise OptionError("Individual and centered curves are drawn against one predictor, and axes names more.")
        dependence = self._dependence(X, axes, points, max_rows, None if centered else level, individual, sample_weight)
        return draw(dependence_picture(model, dependence, centered), ax)

    def _dependence(
        self,
        X: Any,
        axes: Any,
        points: int,
        max_rows: int | None,
        level: float | None,
        individual: bool,
        sample_weight: Any,
    ) -> Dependence:
        _enforce(points=points, max_rows=max_rows, individual=individual)
        model = cast("Estimator", self)
        design = model._fitted.design
        names = _axis_names(design, [] if axes is None else axes)
        with model._job() as job:
            sample = Sample.without_response(model, X, sample_weight, job)
            grids = [grid_axis(design, sample.rows, name, points) for name in names]
            return partial_dependence(model, sample.at_most(max_rows), grids, job, level, individual)
