"""An elastic net's summary, tables and figure, as plain data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from islay.base.fitted import Fitted
from islay.elastic_net.records import ElasticNetFit
from islay.reporting.penalty_path import CoefficientLines, PathErrors, PenaltyPathPlot
from islay.reporting.summary import Summary, SummaryTable, number
from islay.reporting.text import Cell

UNCONVERGED = (
    "The optimality conditions were not met to within tol at every alpha. Columns without a penalty may separate the "
    "classes or be nearly collinear. Raise alpha, alpha_min_ratio or tol."
)
_LINKS = {"gaussian": "identity", "poisson": "log", "binomial": "logit"}
_CHOSEN_BY = {"cv": "lowest cross-validated error", "1se": "one-standard-error rule"}
_MAX_LINES = 300  # in a plot


def method_name(options: Mapping[str, Any]) -> str:
    name = {0: "ridge regression", 1: "lasso"}.get(options["l1_ratio"], "elastic net")
    is_grouped = options["grouped"] and options["l1_ratio"] > 0
    return " ".join([*["relaxed"] * bool(options["relax"]), *["group"] * bool(is_grouped), name])


def _error_name(fit: ElasticNetFit) -> str:
    return "MSE" if fit.family == "gaussian" else "mean deviance"


def _sign(fitted: Fitted[ElasticNetFit]) -> int:
    """Return -1 if the positive one of two classes is the first, since tables give the log odds of that class."""
    classes = fitted.design.response.classes
    return -1 if classes and len(classes) == 2 and classes.positive_index(fitted.options["positive"]) == 0 else 1


def _equations(fitted: Fitted[ElasticNetFit]) -> list[tuple[int, str | None]]:
    """Return each row of coefficients in the order of display, with its class if there are several."""
    classes = fitted.design.response.classes
    if classes is None or len(classes) == 2:
        return [(0, None)]
    return [(index, classes.names[index]) for index in classes.display_order]


def coefficient_table(fitted: Fitted[ElasticNetFit]) -> pd.DataFrame:
    fit, design = fitted.solution, fitted.design
    names = ["(Intercept)", *list(design.column_names())[: len(fit.deviations)]]
    parts = []
    for index, name in _equations(fitted):
        estimates = _sign(fitted) * fit.coefficients[index] + 0.0
        part = {"term": names, "estimate": estimates, "standardized": estimates * np.append(np.nan, fit.deviations)}
        parts.append(pd.DataFrame(({} if name is None else {"class": name}) | part)[0 if design.has_intercept else 1 :])
    return pd.concat(parts, ignore_index=True)


def path_table(fit: ElasticNetFit) -> pd.DataFrame:
    columns = {"alpha": fit.alphas, "nonzero": fit.n_nonzero, "deviance_ratio": fit.deviance_ratios}
    if (curve := fit.error_curve) is not None:
        columns |= {"cv_error": curve[0], "std_error": curve[1]}
    return pd.DataFrame(columns)


def _lowest_and_bound(errors: np.ndarray, standard_errors: np.ndarray) -> tuple[int, float]:
    lowest = int(errors.argmin())
    return lowest, float(errors[lowest] + standard_errors[lowest])


def _class_facts(fitted: Fitted[ElasticNetFit]) -> dict[str, Cell]:
    response = fitted.design.response
    if response.outcomes is not None:
        baseline, modelled = response.outcomes.as_modelled.names
    elif response.classes is not None and len(response.classes) == 2:
        baseline, modelled = response.classes.names[:: _sign(fitted)]
    else:
        return {}
    return {"modelled_class": modelled, "baseline_class": baseline}


def summary(fitted: Fitted[ElasticNetFit]) -> Summary:
    fit, options = fitted.solution, fitted.options
    curve, is_gaussian = fit.error_curve, fit.family == "gaussian"
    facts: dict[str, Cell] = {
        "family": fit.family,
        **({"link": _LINKS[fit.family]} if fit.family in _LINKS and not is_gaussian else {}),
        **_class_facts(fitted),
        "l1_ratio": number(float(options["l1_ratio"]), whole=True),
        "alpha": float(fit.alphas[fit.chosen]),
        "chosen_by": _CHOSEN_BY.get(options["alpha"]),
        "gamma": fit.gamma if options["relax"] else None,
        "folds": fit.validation.n_folds if fit.validation else None,
        "cv_error": curve and float(curve[0][fit.chosen]),
        "cv_std_error": curve and float(curve[1][fit.chosen]),
        "nonzero_columns": int(fit.coefficients[:, 1:].any(axis=0).sum()),
        "deviance_ratio": 1 - fit.deviance / fit.null_deviance if fit.null_deviance else None,
        "optimality_residual": fit.optimality_residual,
        "converged": fit.converged,
    }
    labels = {
        "cv_error": f"Cross-validated {_error_name(fit)}",
        "cv_std_error": "Its standard error",
        "nonzero_columns": "Columns kept",
        "deviance_ratio": "R squared" if is_gaussian else "Share of deviance explained",
        "l1_ratio": "L1 ratio",
    }
    table = coefficient_table(fitted)
    kept = table[(table.estimate != 0) | table.standardized.isna()]
    rows = [(*row[:-1], number(row[-1])) for row in kept.itertuples(index=False)]
    coefficients = SummaryTable("coefficients", tuple(table.columns), rows)
    title = method_name(options)
    return Summary(title[0].upper() + title[1:], facts, (coefficients,), _notes(fitted), labels)


def _notes(fitted: Fitted[ElasticNetFit]) -> tuple[str, ...]:
    fit, is_chosen = fitted.solution, isinstance(fitted.options["alpha"], str)
    notes = ["The penalty biases the estimates, so they have no standard errors or p-values."]
    if not fit.coefficients[:, 1:].all():
        notes[0] += " Those that are 0 are not listed."
    is_last = is_chosen and 0 < fit.chosen == len(fit.alphas) - 1
    if is_last:
        notes.append(
            "The chosen alpha is the smallest that was tried, so a smaller penalty may do as well or better. "
            "alphas= takes the values to try."
        )
    return (*notes, *([] if fit.converged else [UNCONVERGED]))


def figure(fitted: Fitted[ElasticNetFit]) -> PenaltyPathPlot:
    """Return the standardised coefficients along the path, and the error curve if there is one."""
    fit, equations = fitted.solution, _equations(fitted)
    names, lines = fitted.design.column_names(), []
    path = fit.path[:, 1:].multiply(_sign(fitted) * fit.deviations).tocsr()
    chosen = np.abs(fit.coefficients[:, 1:] * fit.deviations)
    for index, name in equations:
        own = path[index :: len(equations)]
        peaks = abs(own).max(axis=0).toarray().ravel()
        columns = np.lexsort([-peaks, -chosen[index]])[: min(np.count_nonzero(peaks), _MAX_LINES)]
        labels = [names[column] for column in columns.tolist()]
        lines.append(CoefficientLines(name, labels, own[:, columns].toarray(), int(np.count_nonzero(peaks))))
    errors = None
    if (curve := fit.error_curve) is not None:
        errors = PathErrors(f"Cross-validated {_error_name(fit)}", *curve, _lowest_and_bound(*curve)[1])
    title = f"{fitted.design.response.name}: {method_name(fitted.options)}"
    return PenaltyPathPlot(title, fit.alphas, fit.n_nonzero, fit.chosen, lines, errors)
