"""The public methods that check a GAM's terms, and give the derivatives and differences of its curves."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from islay.base import options
from islay.docstrings import fill_docstring
from islay.gam.checks import curves, tables
from islay.gam.checks.curves import CurveOptions
from islay.gam.checks.frames import CurveFrame

if TYPE_CHECKING:
    from islay.gam.base import AdditiveModel

_NAME = options.TEXT | options.NONE
_RULES = {
    "name": _NAME,
    "at": options.Rule("a dict of values by covariate", lambda value: isinstance(value, Mapping)),
    "n_points": options.whole_number(2, 10_000),
    "level": options.FRACTION,
    "simultaneous": options.BOOLEAN,
}
_DESCRIPTIONS = {
    "curve_name": """
        name : str, default=None
            A covariate such as "age", or a smooth such as "s(age)". By default each is taken in turn.""",
    "curve_options": """
        at : dict, default=None
            For some covariates, the values to use. By default a curve spans its covariate's range, and a surface's
            other covariate is held at its mean.
        n_points : int, default=100
            The number of evenly spaced values along a covariate that is not in `at`.
        level : float, default=0.95
            The confidence level of the intervals.
        simultaneous : bool, default=False
            Whether that level is for all the points of a curve together, and not for each point apart.""",
}


def _curve_options(name: Any, at: Any, n_points: int, level: float, simultaneous: bool) -> CurveOptions:
    given = CurveOptions(name, {} if at is None else at, n_points, level, simultaneous)
    for option, value in given._asdict().items():
        _RULES[option].enforce(option, value)
    return given


class SmoothChecksMixin:
    """What can be asked of a GAM's smooths. Random effects take no part."""

    @fill_docstring()
    def concurvity(
        self, table: Any, y: Any = None, sample_weight: Any = None, *, pairwise: bool = False
    ) -> pd.DataFrame:
        """Measure how much of each term the others could reproduce, from 0 to 1, as mgcv's concurvity does.

        Parameters
        ----------
        table : table, Dask DataFrame or array of shape (n_samples, n_features)
            The training rows, which are read once, a block at a time.
        {y}
        {sample_weight}
        pairwise : bool, default=False
            Whether to measure each term against each other one, and not against all the others together.

        Returns
        -------
        DataFrame
            The columns `term`, with `pairwise` the `other`, and three measures. `worst` is for the function that is
            most nearly reproduced of all that the term could be, `observed` is for the fitted one, and `estimate` is
            an average over its basis.
        """
        options.BOOLEAN.enforce("pairwise", pairwise)
        return tables.concurvity_table(cast("AdditiveModel", self), table, y, sample_weight, pairwise)

    def linearity_tests(self) -> pd.DataFrame:
        """Test whether each smooth is more than a straight line, as in the book's "Anova for Nonparametric Effects".

        A surface is tested against what its penalty leaves free, and a cyclic smooth against a constant.

        Returns
        -------
        DataFrame
            The columns `term`, `nonlinear_edf`, `statistic`, `p_value` and `status`, which says why a test is NaN.
            The statistic averages about 1 if the line is enough.
        """
        return tables.linearity_table(cast("AdditiveModel", self))

    @fill_docstring(**_DESCRIPTIONS)
    def derivatives(
        self,
        name: str | None = None,
        *,
        order: int = 1,
        at: Mapping[str, Any] | None = None,
        n_points: int = 100,
        level: float = 0.95,
        simultaneous: bool = False,
    ) -> CurveFrame:
        """Return the slope of each smooth along its covariate, on the link's scale, with intervals.

        Parameters
        ----------
        {curve_name}
        order : {0, 1, 2}, default=1
            1 gives the slope, 2 the second derivative, and 0 the curve itself.
        {curve_options}

        Returns
        -------
        DataFrame
            The columns `term`, `along`, which names the covariate that varies, one for each covariate, `estimate`,
            `std_error`, `lower`, `upper` and `status`, which says why an estimate is NaN. With more than two classes
            there is a curve for each `class` but the baseline. Its `plot` method draws it.
        """
        options.whole_number(0, 2).enforce("order", order)
        chosen = _curve_options(name, at, n_points, level, simultaneous)
        return curves.derivatives(cast("AdditiveModel", self), order, chosen)

    @fill_docstring(**_DESCRIPTIONS)
    def curve_differences(
        self,
        name: str | None = None,
        by: str | None = None,
        *,
        reference: Any = None,
        means: bool = True,
        at: Mapping[str, Any] | None = None,
        n_points: int = 100,
        level: float = 0.95,
        simultaneous: bool = False,
    ) -> CurveFrame:
        """Return the differences between the levels' curves of ``s(x, by=g)``, on the link's scale, with intervals.

        Parameters
        ----------
        {curve_name}
        by : str, default=None
            The factor, if smooths have several.
        reference : str, number or bool, default=None
            The level that is subtracted from each of the others. By default every pair is compared.
        means : bool, default=True
            Whether to include the levels' means, and so compare their predictions with the other predictors at typical
            values. Otherwise only the centred curves are compared.
        {curve_options}

        Returns
        -------
        DataFrame
            The columns of `derivatives`, and `contrast`, which names the two levels. Its `plot` method draws it.
        """
        _NAME.enforce("by", by)
        options.BOOLEAN.enforce("means", means)
        chosen = _curve_options(name, at, n_points, level, simultaneous)
        return curves.differences(cast("AdditiveModel", self), by, reference, means, chosen)
