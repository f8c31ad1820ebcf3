"""`islay predict`."""

from typing import Any

from islay.cli.reading import read_for
from islay.design.design import Design
from islay.errors import OptionError


def predict_file(
    estimator: Any, data: str, proba: bool, terms: bool, interval: dict[str, Any] | None, reading: dict[str, Any]
) -> dict[str, Any]:
    """The result's columns by name. `interval` holds the arguments of `predict_interval`."""
    design: Design = estimator._fitted.design
    if proba and not hasattr(estimator, "predict_proba"):
        remedy = " Fit it with --set probability=True." if "probability" in estimator.get_params() else ""
        raise OptionError(f"This {type(estimator).__name__} gives no probabilities.{remedy}")
    if interval is not None and not hasattr(estimator, "predict_interval"):
        raise OptionError(
            f"This {type(estimator).__name__} gives no intervals. "
            "Linear and logistic models, GAMs and regression forests do."
        )
    if interval is not None and "kind" in interval and design.response.classes is not None:
        raise OptionError("--prediction is for a regression. A class has an interval for its probability only.")
    if terms and not hasattr(estimator, "predict_terms"):
        raise OptionError("--terms is for a GAM.")
    table = read_for(design, data, reading)
    columns = {"prediction": estimator.predict(table)}
    if proba and design.response.classes is not None:
        chances, classes = estimator.predict_proba(table), design.response.classes
        columns |= {f"probability_{classes.names[k]}": chances[:, k] for k in classes.display_order}
    if interval is not None:
        bounds = estimator.predict_interval(table, **interval)
        if design.response.classes is None:  # the fit is the prediction, and so is the link unless it is a logarithm
            is_logged = estimator.get_params().get("family", "gaussian") != "gaussian"
            bounds = bounds.drop(columns=["fit"] if is_logged else ["fit", "link"], errors="ignore")
        columns |= {name: values.to_numpy() for name, values in bounds.items()}
    if terms:
        columns |= {f"term_{name}": values.to_numpy() for name, values in estimator.predict_terms(table).items()}
    return columns
