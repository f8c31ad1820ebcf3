"""`assess`: predicting a table with a fitted model, whether it is islay's or another library's."""

from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from islay.base.protocols import NativeEstimator, ProbabilisticClassifier, SupervisedEstimator, is_native
from islay.data.columns import Values
from islay.data.subsets import TableSubset
from islay.data.table import as_table, dicts_to_frame
from islay.data.vectors import Vector
from islay.design.preparing import response_name
from islay.design.response import Classes, RawResponse, learn_classes
from islay.design.weights import read_weights
from islay.errors import OptionError
from islay.evaluation.metrics import available_metrics
from islay.evaluation.predictions import Predictions
from islay.model_selection.assessment import Assessment
from islay.model_selection.descriptions import fill_selection_docstring
from islay.model_selection.learners.base import deviance_family
from islay.model_selection.learners.external import predict_external, require_estimator
from islay.model_selection.learners.native import class_scores


@fill_selection_docstring
def assess(
    model: SupervisedEstimator, X: Any, y: Any = None, sample_weight: Any = None, *, positive: Any = None
) -> Assessment:
    """Measure a fitted model's predictions on a table.

    On the model's own training rows the results are optimistic. Use other rows, or `cross_validate`.

    Parameters
    ----------
    model : estimator
        A fitted islay estimator, or any fitted scikit-learn classifier, regressor or Pipeline.
    {X}
    {y}
    {sample_weight}
    {positive}

    Returns
    -------
    Assessment
        The metrics and, for classification, the confusion matrix, the curves and the thresholds.

    References
    ----------
    James, Witten, Hastie and Tibshirani (2013). An Introduction to Statistical Learning, section 4.4.3.

    Examples
    --------
    >>> import islay
    >>> iris = islay.read_table("example:iris")[50:]
    >>> assessment = islay.assess(islay.LDA("species ~ petal_width").fit(iris), iris)
    >>> assessment.confusion(threshold=0.1).to_numpy().tolist()
    [[35, 15], [1, 49]]
    """
    require_estimator(model)
    if is_native(model):
        rows = _predict_native_rows(model, X, y, sample_weight)
        if positive is None and rows.classes is not None:
            positive = model._fitted.options["positive"]
    else:
        rows = _predict_external_rows(model, X, y, sample_weight)
    metrics = available_metrics(rows.classes, positive, deviance_family([model]), rows.truth)
    truth = np.asarray(rows.truth) if rows.classes is None else rows.classes.indices_of(rows.truth)
    return Assessment(rows.response_name, rows.classes, truth, rows.predictions, rows.weights, metrics)


class _PredictedRows(NamedTuple):
    response_name: str
    classes: Classes | None
    truth: Values
    predictions: Predictions
    weights: np.ndarray


def _predict_native_rows(model: NativeEstimator, X: Any, y: Any, sample_weight: Any) -> _PredictedRows:
    table = as_table(X)
    columns, truth, weights = model._weighted(table, y, sample_weight)
    response = model._fitted.design.response
    values = model._predict(columns)
    if response.classes is None:
        predictions = Predictions(values.astype(float))
    else:
        predictions = Predictions(
            values.astype(np.intp), *class_scores(model, TableSubset(table).of(columns.positions))
        )
    return _PredictedRows(response.name, response.classes, truth, predictions, weights)


def _predict_external_rows(model: SupervisedEstimator, X: Any, y: Any, sample_weight: Any) -> _PredictedRows:
    check_is_fitted(model)
    name = response_name(None, y)
    if y is None:
        raise OptionError(f"{type(model).__name__} has no formula to give the response. Pass y.")
    classes = None
    if is_classifier(model):
        # The classes are the model's. A categorical `y` that has them all gives their order, and so the positive one.
        labels = np.asarray(cast(ProbabilisticClassifier, model).classes_)
        order = Vector.of("y", y).categories
        vector = Vector("classes_", labels, order if set(labels.tolist()) <= set(order or ()) else None)
        classes = learn_classes(vector.factor(), name, is_declared=True)[0]
    predictions = predict_external(model, dicts_to_frame(X), classes)
    # `X` may be something that islay cannot read, so it is read only if it holds the weights.
    table = as_table(X if isinstance(sample_weight, str) else np.zeros((len(predictions.values), 1)))
    weights = read_weights(sample_weight, table)
    is_used = weights > 0
    truth = RawResponse(None, table, y, classes is not None).take(is_used, "Leave those rows out.", {})
    return _PredictedRows(name, classes, truth, predictions.take(is_used), weights[is_used])
