"""The methods for adjusted means, contrasts and marginal effects that every `LikelihoodModel` has."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from islay.base import options
from islay.base.marginal.effects import AverageEffects
from islay.base.marginal.means import AdjustedMeans
from islay.base.marginal.predictors import Sample
from islay.base.marginal.tables import EstimateFrame
from islay.errors import OptionError
from islay.glm.multiplicity import ADJUSTMENTS

if TYPE_CHECKING:
    from islay.base.likelihood import LikelihoodModel

_RULES = {
    "weights": options.one_of("equal", "proportional"),
    "scale": options.one_of("response", "link"),
    "adjust": options.one_of(*ADJUSTMENTS) | options.NONE,
    "level": options.FRACTION,
}


def _enforce(**given: Any) -> None:
    for name, value in given.items():
        _RULES[name].enforce(name, value)


class MarginalMixin:
    """What a model says of one predictor, with the others held fixed or averaged over."""

    def marginal_means(
        self,
        table: Any,
        name: str | int,
        by: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
        weights: str = "equal",
        scale: str = "response",
        level: float = 0.95,
        y: Any = None,
        sample_weight: Any = None,
    ) -> EstimateFrame:
        """Return the adjusted mean of each level of a factor, as R's emmeans does.

        Numeric predictors are held at their means. The other factors, and numbers that have only two values, are
        averaged over on the link's scale.

        Parameters
        ----------
        table : table or array of shape (n_samples, n_features)
            The rows that give the covariates' means and the levels' proportions, usually those of the fit.
        name : str or int
            The factor's column. A numeric column needs its values in `at`, unless it has only two.
        by : str or list of str, default=None
            Other predictors, within each of whose levels the results are given.
        at : dict, default=None
            For some predictors, the value or the list of values to use in place of the mean or of all the levels.
        weights : {"equal", "proportional"}, default="equal"
            How the other factors' combinations are averaged: alike, or by their shares of the table.
        scale : {"response", "link"}, default="response"
            On the response's scale, errors come from the delta method and intervals are back-transformed.
        level : float, default=0.95
            The confidence level of the intervals.
        y : array-like of shape (n_samples,), default=None
            The response, if `fit` was given it apart. It only serves to leave out the rows in which it is missing.
        sample_weight : array-like of shape (n_samples,) or str, default=None
            The weights, as in `fit`. The name of a column is remembered, and need not be given again.

        Returns
        -------
        DataFrame
            A column for the factor and for each of `by`, then `estimate`, `std_error`, `df` if the model has t tests,
            `lower`, `upper` and `status`, which says why a mean is NaN. With more than two classes there is a row
            for each `class`. Its `plot` method draws it.
        """
        _enforce(weights=weights, scale=scale, level=level)
        model = cast("LikelihoodModel", self)
        sample = Sample.read(model, table, y, sample_weight)
        return AdjustedMeans.of(model, sample, name, by, at, weights).table(scale, level)

    def contrasts(
        self,
        table: Any,
        name: str | int,
        by: Any = None,
        *,
        reference: Any = None,
        adjust: str | None = None,
        at: Mapping[str, Any] | None = None,
        weights: str = "equal",
        scale: str = "response",
        level: float = 0.95,
        y: Any = None,
        sample_weight: Any = None,
    ) -> EstimateFrame:
        """Compare the adjusted means of a factor's levels, in all pairs or with a reference.

        Parameters
        ----------
        table : table or array of shape (n_samples, n_features)
            The rows that give the covariates' means and the levels' proportions, usually those of the fit.
        name : str or int
            The factor's column. A numeric column needs its values in `at`, unless it has only two.
        by : str or list of str, default=None
            Other predictors, within each of whose levels the results are given.
        reference : str, number or bool, default=None
            The level with which each of the others is compared. By default every pair is compared.
        adjust : {"tukey", "holm", "bonferroni", "none"}, default=None
            The adjustment of p-values and intervals within each level of `by`. By default it is Tukey's for all pairs,
            and Holm's with a `reference`. Holm's method has Bonferroni's intervals.
        at : dict, default=None
            For some predictors, the value or the list of values to use in place of the mean or of all the levels.
        weights : {"equal", "proportional"}, default="equal"
            How the other factors' combinations are averaged: alike, or by their shares of the table.
        scale : {"response", "link"}, default="response"
            "response" gives ratios under a log or logit link. All other contrasts are differences on the link's scale.
        level : float, default=0.95
            The confidence level of the intervals.
        y : array-like of shape (n_samples,), default=None
            The response, if `fit` was given it apart. It only serves to leave out the rows in which it is missing.
        sample_weight : array-like of shape (n_samples,) or str, default=None
            The weights, as in `fit`. The name of a column is remembered, and need not be given again.

        Returns
        -------
        DataFrame
            The columns `contrast`, those of `by`, `estimate`, `std_error`, `df` if the model has t tests, `statistic`,
            `p_value`, `lower`, `upper` and `status`, which says why a contrast is NaN. With more than two classes,
            the odds are those of each `class` against the baseline. Its `plot` method draws it.
        """
        _enforce(adjust=adjust, weights=weights, scale=scale, level=level)
        if adjust == "tukey" and reference is not None:
            raise OptionError("Tukey's adjustment is for all pairs. With a reference use 'holm' or 'bonferroni'.")
        model = cast("LikelihoodModel", self)
        means = AdjustedMeans.of(model, Sample.read(model, table, y, sample_weight), name, by, at, weights)
        return means.contrasts(reference, adjust or ("tukey" if reference is None else "holm"), scale, level)

    def marginal_effects(
        self,
        table: Any,
        name: str | int | None = None,
        by: Any = None,
        *,
        level: float = 0.95,
        y: Any = None,
        sample_weight: Any = None,
    ) -> EstimateFrame:
        """Return a number's average slope, or each level's average difference from the baseline.

        Effects are on the response's scale, and go through every term that uses the predictor. They are averaged over
        the table's rows with the weights of the fit, and their errors come from the delta method.

        Parameters
        ----------
        table : table or array of shape (n_samples, n_features)
            The rows to average over. Those in which the predictor is missing are left out.
        name : str or int, default=None
            The predictor's column. By default each predictor is taken in turn.
        by : str or list of str, default=None
            Columns of the table, within each of whose values the rows are averaged.
        level : float, default=0.95
            The confidence level of the intervals.
        y : array-like of shape (n_samples,), default=None
            The response, if `fit` was given it apart. It only serves to leave out the rows in which it is missing.
        sample_weight : array-like of shape (n_samples,) or str, default=None
            The weights, as in `fit`. The name of a column is remembered, and need not be given again.

        Returns
        -------
        DataFrame
            The columns `term`, `contrast`, those of `by`, `estimate`, `std_error`, `df` if the model has t tests,
            `statistic`, `p_value`, `lower`, `upper` and `status`, which says why an effect is NaN. With more than two
            classes there is a row for each `class`. Its `plot` method draws it.
        """
        _enforce(level=level)
        model = cast("LikelihoodModel", self)
        return AverageEffects.of(model, Sample.read(model, table, y, sample_weight), by).table(name, level)
