"""The tables that a paper needs of a likelihood model: coefficients, tests of terms, residuals and VIFs.

These functions stand behind the methods of `LikelihoodModel`. They read the user's table and refuse what cannot apply,
and leave the mathematics to `glm`.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from islay.base import options
from islay.base.terms import forest_rows, unpenalised_terms
from islay.base.training_table import TrainingTable, as_fitted, row_family
from islay.errors import DataError, OptionError
from islay.glm import hypotheses
from islay.glm.hypotheses import ChiSquared, Indices, TermColumns
from islay.glm.p_values import chi_squared_p_value, f_p_value
from islay.glm.profile import ProfileLikelihood
from islay.glm.ratios import ratio_name
from islay.reporting.forest import ForestPlot
from islay.reporting.frames import NOTES_ATTR, ReportFrame
from islay.reporting.labels import LABELS_ATTR
from islay.runtime.job import start_job

if TYPE_CHECKING:
    from islay.base.likelihood import LikelihoodModel

_MAX_DRAWN_COEFFICIENTS = 300


def _frame(columns: Mapping[str, Any], labels: Mapping[str, str]) -> ReportFrame:
    frame = ReportFrame(columns)
    frame.attrs[LABELS_ATTR] = dict(labels)
    return frame


def _require_errors(model: "LikelihoodModel", wanted: str) -> None:
    if model._penalty == "ridge":
        raise OptionError(f"A ridge biases the estimates, so there are no {wanted}. Fit again without alpha.")
    if not (model._reference.can_test and model._reference.scale > 0):
        raise DataError(f"The fit is exact or did not converge, so there are no {wanted}.")


def _has_sandwich(model: "LikelihoodModel") -> bool:
    return model._predictor.model_covariance_factor is not None


def _terms(model: "LikelihoodModel") -> list[TermColumns]:
    return unpenalised_terms(model._fitted.design, len(model._coefficient_names))


def _n_unpenalised(model: "LikelihoodModel") -> int:
    return model._predictor.has_intercept + len(model._coefficient_names)


@contextmanager
def _likelihood(model: "LikelihoodModel", given: TrainingTable) -> Iterator[ProfileLikelihood]:
    """Give the likelihood of a model that has no smooths, with threads for its passes over the rows."""
    training = as_fitted(model, given)
    with start_job("Refitting", model.n_jobs) as job:
        yield ProfileLikelihood(
            training.rows(job),
            row_family(model),
            model._predictor,
            n_offsets=training.design.width - len(model._coefficient_names),
            total_weight=float(training.weights.sum()),
            dispersion=model._reference.scale**2,
            uses_firth=model._penalty == "firth",
        )


def coefficient_table(
    model: "LikelihoodModel", level: float, exponentiate: bool, method: str, given: TrainingTable
) -> ReportFrame:
    options.FRACTION.enforce("level", level)
    options.BOOLEAN.enforce("exponentiate", exponentiate)
    options.one_of("wald", "profile").enforce("method", method)
    columns: dict[str, Any] = dict(model._coefficients.columns(level))
    labels = model._coefficients.labels(level)
    if exponentiate:
        labels |= {"estimate": ratio_name(model._family, model._fitted.design.response), "std_error": "SE of log"}
    if method == "profile":
        _require_profile(model)
    if method == "profile" and not model._family.is_least_squares:
        columns |= _profile_columns(model, level, given, columns["status"])
    elif given.is_given:
        as_fitted(model, given)
    if exponentiate:
        with np.errstate(over="ignore"):
            columns |= {key: np.exp(columns[key]) for key in ("estimate", "lower", "upper")}
    return _frame(columns, labels)


def _require_profile(model: "LikelihoodModel") -> None:
    if model._penalty == "smooths":
        raise OptionError(
            "A GAM's smooths are penalised, so it has no profile likelihood. Use the Wald intervals, or fit a GLM with "
            "splines such as ns(x, 4)."
        )
    if _has_sandwich(model):
        raise OptionError(
            "The standard errors come from the sandwich, which a profile likelihood would ignore. Use the Wald "
            "intervals, which allow for it."
        )
    _require_errors(model, "profile intervals")


def _profile_columns(model: "LikelihoodModel", level: float, given: TrainingTable, status: list[str]) -> dict[str, Any]:
    if not given.is_given:
        raise OptionError("Profile intervals refit the model, so they need its training rows. Give table= (DATA).")
    critical_value = float(-special.ndtri((1 - level) / 2))  # as in R, even where a dispersion is estimated
    with _likelihood(model, given) as likelihood:
        limits = np.array(
            [
                (np.nan, np.nan) if reason == "aliased" else likelihood.limits(index, critical_value)
                for index, reason in enumerate(status)
            ]
        ).reshape(-1, 2)
    has_failed = np.isnan(limits).any(axis=1)
    status = [
        reason or ("limit not found" if failed else "") for reason, failed in zip(status, has_failed, strict=True)
    ]
    return {"lower": limits[:, 0], "upper": limits[:, 1], "status": status}


def forest_plot(
    model: "LikelihoodModel", table: pd.DataFrame, level: float, are_ratios: bool, method: str
) -> ForestPlot:
    """Arrange a table of coefficients for drawing."""
    if not len(model._coefficient_names):
        raise OptionError("The model has no coefficients to draw, besides any intercept and smooths.")
    if len(table) > _MAX_DRAWN_COEFFICIENTS:
        raise OptionError(
            f"The model has {len(table):,} coefficients, and a forest plot holds at most {_MAX_DRAWN_COEFFICIENTS}. "
            "Use coefficient_table, or pool rare levels with max_levels= (--max-levels)."
        )
    design, records, size = model._fitted.design, table.to_dict("records"), _n_unpenalised(model)
    titles = [design.response.name]
    if (classes := design.response.classes or design.response.outcomes) is not None:
        baseline, *others = classes.as_modelled.names
        titles = [f"{design.response.name}: {name} against {baseline}" for name in others]
    return ForestPlot(
        {title: list(forest_rows(design, records[i * size : (i + 1) * size])) for i, title in enumerate(titles)},
        table.attrs[LABELS_ATTR].get("estimate", "Coefficient"),
        f"{100 * level:g}% {'profile' if method == 'profile' else 'Wald'} interval",
        are_ratios,
    )


def term_tests(model: "LikelihoodModel", given: TrainingTable) -> ReportFrame:
    _require_errors(model, "tests")
    terms, reference, predictor = _terms(model), model._reference, model._predictor
    is_exact = model._family.is_least_squares and not (_has_sandwich(model) or model._penalty)
    if given.is_given and not (is_exact or _has_sandwich(model) or model._penalty == "smooths"):
        kind = "Penalised LR " if model._penalty == "firth" else "LR "
        with _likelihood(model, given) as likelihood:
            tests = list(hypotheses.type_ii_tests(terms, _likelihood_ratio_test(model, likelihood)))
    else:
        if given.is_given:
            as_fitted(model, given)
        kind = "" if is_exact else "Wald "  # for least squares the two tests are the same
        wald_test = partial(hypotheses.wald_test, predictor, _n_unpenalised(model), reference.scale)
        tests = list(hypotheses.type_ii_tests(terms, wald_test))

    statistic, df = np.array([test.statistic for test in tests], float), np.array([test.df for test in tests], int)
    if reference.df is None:
        name, p_value = f"{kind}chi-squared", chi_squared_p_value(statistic, df)
    else:
        statistic = statistic / np.maximum(df, 1)
        name, p_value = f"{kind}F", f_p_value(statistic, df, reference.df)
    columns: dict[str, Any] = {
        "term": [term.label for term in terms],
        "df": df,
        "statistic": statistic,
        "p_value": p_value,
        "status": [test.status for test in tests],
    }
    if (smooths := model._smooth_tests) is not None:
        status = np.where(np.isnan(np.asarray(smooths["p_value"], float)), "separated", "").tolist()
        more: dict[str, Any] = {**smooths, "df": smooths["ref_df"], "status": status}
        columns = {key: [*values, *more[key]] for key, values in columns.items()}
    frame = _frame(columns, {"statistic": name})
    frame.attrs |= {"test": name, "df_residual": reference.df, NOTES_ATTR: [*filter(None, [model._overdispersion])]}
    return frame


def _likelihood_ratio_test(model: "LikelihoodModel", likelihood: ProfileLikelihood) -> Callable[[Indices], ChiSquared]:
    """Return the test of the model against the one that lacks some columns."""
    predictor = model._predictor

    def test(columns: Indices) -> ChiSquared:
        contrasts = hypotheses.estimable_contrasts(predictor, _n_unpenalised(model), columns)
        if not len(contrasts):
            return ChiSquared(0.0, 0)
        if likelihood.uses_firth:  # a smaller model would have another penalty, so the coefficients are held at 0
            gain = likelihood.rise_in_deviance(columns, contrasts)
        else:
            deviance = hypotheses.deviance_without(
                likelihood.rows, likelihood.family, predictor.has_intercept, likelihood.n_offsets, columns
            )
            gain = (deviance - model.deviance_) / likelihood.dispersion
        return ChiSquared(gain, len(contrasts), "refit failed" if np.isnan(gain) else "")

    return test


def vif(model: "LikelihoodModel") -> ReportFrame:
    if model._penalty == "ridge":
        raise OptionError("A ridge hides the collinearity that VIFs measure. Fit again without alpha.")
    terms = _terms(model)
    found = list(hypotheses.variance_inflation(model._predictor.model_based, _n_unpenalised(model), terms))
    gvif, df = np.array([value for value, _, _ in found], float), np.array([df for _, df, _ in found], int)
    columns = {
        "term": [term.label for term in terms],
        "gvif": gvif,
        "df": df,
        "adjusted_gvif": gvif ** (1 / (2 * df)),
        "status": [status for _, _, status in found],
    }
    return _frame(columns, {"gvif": "GVIF", "adjusted_gvif": "GVIF^(1/(2 df))"})
