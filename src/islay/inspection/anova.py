"""Tests between nested models."""

import warnings
from functools import cmp_to_key
from itertools import pairwise

import numpy as np
import pandas as pd

from islay.base.likelihood import LikelihoodModel
from islay.errors import DataError, InputTypeError, IslayWarning, OptionError, listing
from islay.glm.objective import each_equation
from islay.glm.p_values import chi_squared_p_value, f_p_value
from islay.glm.sandwich import wald_statistic
from islay.inspection.nesting import encoded_random_rows, reads_all, spans
from islay.reporting.frames import ReportFrame

_FINGERPRINT_TOLERANCE = 1e-12
_DEVIANCE_RTOL, _DEVIANCE_ATOL = 1e-6, 1e-9  # by which a larger model may fit worse, since fits stop at a tolerance


def anova(*models: LikelihoodModel) -> pd.DataFrame:
    """Compare nested models that were fitted to the same rows, as R's anova does.

    The models may come in any order; the table runs from the smallest, and each row tests its model against the
    one before. Families with a scale get F tests, which all divide by the largest model's. The others get
    likelihood-ratio tests, as do GLMs that estimate theta or the Tweedie power. Overdispersed counts get a warning.
    A GAM can be compared with a linear or logistic regression or a GLM. Its tests are
    approximate, with mgcv's degrees of freedom, but on at least one. Fits with sampling weights have no likelihood,
    so they get Wald tests from the sandwich, as in survey's regTermTest. So do fits with `covariance` or `cluster`,
    as in lmtest's waldtest: F tests for linear regression, and chi-squared tests for the others.

    Parameters
    ----------
    *models : LinearRegression, LogisticRegression, GLM, GAMRegressor or GAMClassifier
        Two or more fitted models of one family and link.

    Returns
    -------
    DataFrame
        `model`, `df_residual`, `rss`, `deviance` or `log_likelihood`, `df`, `sum_sq` and `F` or `chi_squared`, and
        `p_value`.

    References
    ----------
    James, G., Witten, D., Hastie, T. and Tibshirani, R. (2021). An Introduction to Statistical Learning, second
    edition, section 7.8. Springer.

    Examples
    --------
    >>> import islay, pandas
    >>> table = pandas.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
    >>> fits = [islay.LinearRegression(formula).fit(table) for formula in ("y ~ 1", "y ~ x")]
    >>> islay.anova(*fits).loc[1, ["F", "p_value"]].astype(float).round(4).tolist()
    [4.5, 0.124]
    """
    if len(models) < 2 or not all(isinstance(model, LikelihoodModel) for model in models):
        raise InputTypeError("anova takes two or more fitted models: linear or logistic regressions, GLMs or GAMs.")
    if len(families := dict.fromkeys(model._anova_info.family for model in models)) > 1:
        raise InputTypeError(f"anova takes two or more fitted models of one family, not {listing(families)}.")
    if len(links := dict.fromkeys(model._family.link.name for model in models)) > 1:
        raise InputTypeError(f"Models with the links {listing(links)} are not nested. Compare their aic_.")
    if (
        len({(*model._anova_info.parameters.values(), model._anova_info.log_likelihood is None) for model in models})
        > 1
    ):
        raise InputTypeError("anova needs the same theta or power in every model, or else an estimated one in each.")
    ordered = sorted(models, key=cmp_to_key(_compare_sizes))
    names = [model._fitted.options["formula"] or f"model {models.index(model) + 1}" for model in ordered]
    for (smaller, first), (larger, second) in pairwise(zip(ordered, names, strict=True)):
        _require_comparable(smaller, larger, f"{first!r} and {second!r}")

    if caution := ordered[-1]._overdispersion:
        warnings.warn(caution, IslayWarning, stacklevel=2)

    df_residual, deviance = np.array([[model._anova_info.df_residual, _misfit(model)] for model in ordered]).T
    df = 0.0 - np.diff(df_residual, prepend=np.nan).round(9)
    gain = np.maximum(-np.diff(deviance, prepend=np.nan), 0)
    # A smooth that has shrunk to a line adds next to no df, and a new term may even lower the other smooths' edf.
    # Judged on such df, any gain at all would look real.
    test_df = np.where(df != 0, np.maximum(df, 1), np.nan)
    is_robust = ordered[-1]._predictor.robust is not None
    scale = None if is_robust and ordered[-1]._reference.df is None else ordered[-1]._anova_info.scale
    with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit is refused below
        statistic = gain if scale is None else gain / scale
    if is_robust or ordered[-1]._fitted.counts.needs_sandwich:
        statistic = np.array([np.nan, *(_wald(*pair) for pair in pairwise(ordered))])
    table = {"model": names, "df_residual": df_residual}
    if scale is None:
        p_value = chi_squared_p_value(statistic, test_df)
        fits = (
            {"deviance": deviance}
            if ordered[-1]._anova_info.log_likelihood is None
            else {"log_likelihood": -deviance / 2}
        )
        return ReportFrame(table | fits | {"df": df, "chi_squared": statistic, "p_value": p_value})
    if not ordered[-1]._reference.can_test or df_residual[-1] <= 0:
        raise DataError(f"{names[-1]!r} fits exactly, which leaves no residual variance to test against.")
    ratio = statistic / test_df
    p_value = f_p_value(ratio, test_df, df_residual if is_robust else df_residual[-1])
    deviance_name, gain_name = ("rss", "sum_sq") if "gaussian" in families else ("deviance", "gain")
    return ReportFrame(table | {deviance_name: deviance, "df": df, gain_name: gain, "F": ratio, "p_value": p_value})


def _misfit(model: LikelihoodModel) -> float:
    """Return the deviance, or minus twice the log likelihood where each fit has its own theta or power."""
    log_likelihood = model._anova_info.log_likelihood
    return model.deviance_ if log_likelihood is None else -2 * log_likelihood


def _compare_sizes(first: LikelihoodModel, second: LikelihoodModel) -> int:
    """Order two models by their terms if they are penalised, since edf need not grow with them, and else by df."""
    if first._anova_info.is_smoothed or second._anova_info.is_smoothed:
        for names_of in (lambda model: set(model._fitted.design.inputs.all_names), _term_names):
            if names_of(first) < names_of(second) and _has_smooths_of(second, first):
                return -1
            if names_of(second) < names_of(first) and _has_smooths_of(first, second):
                return 1
    return int(np.sign(second._anova_info.df_residual - first._anova_info.df_residual))


def _has_smooths_of(larger: LikelihoodModel, smaller: LikelihoodModel) -> bool:
    """Return whether the larger model smooths each column that the smaller one does, and at least as flexibly."""
    return all(larger._anova_info.smooth_df.get(name, 0) >= df for name, df in smaller._anova_info.smooth_df.items())


def _term_names(model: LikelihoodModel) -> set[str]:
    return {*model.design_names_, *getattr(model, "edf_", {}).keys()}


def _wald(smaller: LikelihoodModel, larger: LikelihoodModel) -> float:
    """Return the Wald statistic for the larger model's predictor lying within the smaller model's columns."""
    designs = larger._fitted.design, smaller._fitted.design
    if (drawn := encoded_random_rows(*designs)) is None or not spans(*designs):
        raise OptionError(
            "With sampling weights, covariance or cluster, anova needs fits to a table whose formulas are nested."
        )
    predictor = larger._predictor
    wide, narrow = (
        np.delete(model._predictor.rows(X).full(), model._predictor.aliased, axis=1)
        for model, X in zip((larger, smaller), drawn, strict=True)
    )
    n_constraints = wide.shape[1] - narrow.shape[1]
    if n_constraints <= 0 or predictor.separation_directions.size:
        return np.nan
    wide_basis, narrow_basis = np.linalg.qr(wide)[0], np.linalg.qr(narrow)[0]
    beyond = np.linalg.svd(wide_basis - narrow_basis @ (narrow_basis.T @ wide_basis), full_matrices=False)[0]
    contrasts = beyond[:, :n_constraints].T @ predictor.rows(drawn[0]).full()
    estimates = (predictor.theta @ contrasts.T).ravel() / larger._reference.scale
    return wald_statistic(estimates, each_equation(contrasts, predictor.covariance_factor, len(predictor.theta)))


def _require_comparable(smaller: LikelihoodModel, larger: LikelihoodModel, both: str) -> None:
    """Refuse two models that were fitted to different data or cannot be nested. `both` names them in a message."""
    counts = [model._fitted.counts for model in (smaller, larger)]
    if len({(count.has_frequencies, count.needs_sandwich) for count in counts}) > 1:
        raise DataError(f"{both} take their weights in different ways. Give both one weight_type.")
    if (
        len({(model._fitted.options["covariance"], model._fitted.options["cluster"]) for model in (smaller, larger)})
        > 1
    ):
        raise OptionError(f"{both} have different covariances. Give both the same covariance and cluster.")
    has_sandwich = counts[0].needs_sandwich or larger._predictor.has_sandwich
    if has_sandwich and (smaller._anova_info.is_smoothed or larger._anova_info.is_smoothed):
        raise OptionError(
            "With sampling weights, covariance or cluster, anova cannot compare GAMs. The tests of smooth_table allow "
            "for them."
        )
    # Where no row was left out, their order does not matter.
    compared = slice(2 if all(count.used == count.given for count in counts) else None)
    first, second = (model._solution.fingerprint[compared] for model in (smaller, larger))
    noise = _FINGERPRINT_TOLERANCE * np.sqrt(first[0] * smaller.deviance_)  # of a sum that cancels
    if counts[0].used != counts[1].used or not np.allclose(first, second, _FINGERPRINT_TOLERANCE, noise):
        raise DataError(
            f"{both} were fitted to different rows ({counts[0].used:,} and {counts[1].used:,}), weights or responses. "
            "Drop the incomplete rows first, and fit both to the same table."
        )
    if changed := smaller._fitted.design.inputs.differing_columns(larger._fitted.design.inputs, counts[0].used):
        raise DataError(f"{both} were fitted to different rows or values of {listing(changed)}. Fit both to one table.")
    if smaller._anova_info.is_smoothed or larger._anova_info.is_smoothed:
        # A penalised fit may be a little worse with more terms, and its columns do not show what it can span.
        if not (reads_all(larger._fitted.design, smaller._fitted.design) and _has_smooths_of(larger, smaller)):
            warnings.warn(_not_nested(both), IslayWarning, stacklevel=3)
        return
    tolerance = _DEVIANCE_RTOL * abs(_misfit(smaller)) + _DEVIANCE_ATOL * (larger._anova_info.scale is None)
    if _misfit(larger) > _misfit(smaller) + tolerance:
        raise DataError(f"{both} are not nested: the larger fits worse than the smaller. Compare their aic_.")
    if not spans(larger._fitted.design, smaller._fitted.design):
        # Only the rows could tell: one column may be made from others, as when levels are merged.
        warnings.warn(_not_nested(both), IslayWarning, stacklevel=3)


def _not_nested(both: str) -> str:
    return f"{both} are not nested by their terms. The test holds only if they are nested in the data."
