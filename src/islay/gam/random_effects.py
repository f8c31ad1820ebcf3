"""`variance_components` and `random_effects`, for the two GAM estimators."""

from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from islay.base import options
from islay.errors import OptionError
from islay.gam import report
from islay.gam.inference.random_effects import predicted_effects
from islay.reporting.frames import ReportFrame

if TYPE_CHECKING:
    from islay.gam.base import AdditiveModel

_PRIOR_RTOL = 1e-10


class RandomEffectsMixin:
    """The results of an `AdditiveModel` that has terms with bs="re"."""

    def _with_random_effects(self) -> "AdditiveModel":
        model = cast("AdditiveModel", self)
        if not model._solution.structure.random_effects:
            raise OptionError('The model has no random effect. Add a term such as s(site, bs="re") to its formula.')
        return model

    def variance_components(self, level: float = 0.95) -> pd.DataFrame:
        """Return the variance of each random effect on the link's scale, as mgcv's gam.vcomp does.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level of the intervals.

        Returns
        -------
        DataFrame
            The columns `term`, `variance` and `std_dev`, and `lower` and `upper` for the standard deviation. A Gaussian
            fit has a last row for the residual. Where a variance is estimated as 0, its interval says nothing.
        """
        options.FRACTION.enforce("level", level)
        return ReportFrame(report.variance_columns(self._with_random_effects()._solution, level))

    def random_effects(self) -> pd.DataFrame:
        """Return the predicted effect of each group on the link's scale, with its standard error.

        Returns
        -------
        DataFrame
            The columns `term`, `group`, `estimate` and `std_error`, and with more than two classes `class`.
        """
        model = self._with_random_effects()
        design, classes, parts = model._fitted.design, model._coefficients.equations, []
        for curve, effect, rho, estimates, errors in predicted_effects(model._solution):
            groups = effect.group_names(design)
            columns = {"class": np.repeat(classes, len(groups))} if classes else {}
            columns |= {"term": np.full(estimates.size, curve.label), "group": np.tile(groups, len(estimates))}
            columns |= {"estimate": estimates.ravel(), "std_error": model._error_unit * errors.ravel()}
            part = pd.DataFrame(columns)
            if effect.by is not None:  # A group that has no row in this level keeps its prior, and is no result.
                is_prior = np.isclose(errors**2 * np.exp(rho), 1, rtol=_PRIOR_RTOL, atol=0) & (
                    np.abs(estimates) <= _PRIOR_RTOL * np.abs(estimates).max()
                )
                part = part[~is_prior.ravel()]
            parts.append(part)
        return ReportFrame(pd.concat(parts, ignore_index=True))
