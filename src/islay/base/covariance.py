"""`vcov` and `bic_`, for the models that have a linear predictor and a likelihood."""

from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from islay.base.likelihood import LikelihoodModel


class CovarianceMixin:
    """The coefficients' covariance and the BIC of a `LikelihoodModel`."""

    def vcov(self) -> pd.DataFrame:
        """Return the covariance of the coefficients in `coefficient_table`, as R's vcov does.

        It is the sandwich if `covariance`, `cluster` or the type of the weights calls for that.

        Returns
        -------
        DataFrame
            A row and a column for each coefficient, intercept first. With more than two classes they have labels such
            as ``virginica:(Intercept)``. They are NaN for a coefficient that has no standard error, such as one that is
            aliased or separated.
        """
        table = cast("LikelihoodModel", self)._coefficients
        predictor, columns = table.predictor, table.columns(0.95)
        n_equations = len(predictor.theta)
        uncentring = predictor.uncentring[: len(columns["term"]) // n_equations]
        factor = np.vstack([uncentring @ part for part in np.split(predictor.covariance_factor, n_equations)])
        factor *= table.reference.scale
        covariance = factor @ factor.T
        is_unknown = np.isnan(np.asarray(columns["std_error"], float))
        covariance[is_unknown] = covariance[:, is_unknown] = np.nan
        labels = list(columns["term"])
        if table.equations:
            labels = [f"{name}:{term}" for name, term in zip(columns["class"], labels, strict=True)]
        return pd.DataFrame(covariance, labels, labels)

    @property
    def bic_(self) -> float:
        """The Bayesian information criterion, as R's BIC. It is NaN wherever `aic_` is."""
        model = cast("LikelihoodModel", self)
        n_observations = model._fitted.counts.n_observations
        return float(model.aic_ + (np.log(n_observations) - 2) * model._solution.n_likelihood_parameters)
