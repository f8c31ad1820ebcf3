"""`islay predict`."""

from typing import Any

from islay.cli.reading import read_for
from islay.design.design import Design
from islay.errors import OptionError


def predict_file(estimator: Any, data: str, proba: bool, reading: dict[str, Any]) -> dict[str, Any]:
    """The result's columns by name."""
    design: Design = estimator._fitted.design
    if proba and not hasattr(estimator, "predict_proba"):
        remedy = " Fit it with --set probability=True." if "probability" in estimator.get_params() else ""
        raise OptionError(f"This {type(estimator).__name__} gives no probabilities.{remedy}")
    table = read_for(design, data, reading)
    columns = {"prediction": estimator.predict(table)}
    if proba and design.response.classes is not None:
        chances, classes = estimator.predict_proba(table), design.response.classes
        columns |= {f"probability_{classes.names[k]}": chances[:, k] for k in classes.display_order}
    return columns
