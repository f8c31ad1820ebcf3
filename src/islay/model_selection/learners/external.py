"""The learner for any scikit-learn estimator or Pipeline.

Such a model does not say what input it takes: one needs a numeric matrix, and another picks columns of text by name.
So the learner lists the forms that the table can be given in, and takes the first that fits on a sample of the rows.
"""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing  # public, despite its name

from islay.base.protocols import SupervisedEstimator, has_decision_function, has_probabilities, is_native, is_supervised
from islay.base.tasks import column_per_class
from islay.base.transformer import FormulaTransformer
from islay.data.table import without
from islay.design.coding import MODEL_MATRIX
from islay.design.handling import Handling
from islay.design.preparing import choose_predictors, read_predictors
from islay.design.response import Classes
from islay.design.terms.encoding import main_effects
from islay.errors import DataError, InputTypeError, IslayError, OptionError, listing, suggestion
from islay.evaluation.predictions import Predictions
from islay.formula.grammar import parse_formula
from islay.model_selection.dataset import Dataset
from islay.model_selection.fold_data import FoldData
from islay.model_selection.formulas import formula_text
from islay.model_selection.learners.base import Learner, Params, weight_type_params
from islay.model_selection.learners.native import NativeLearner
from islay.runtime.job import Job
from islay.runtime.warning_capture import recorded_warnings

_N_SAMPLE_ROWS = 1000
_N_SAMPLE_ROWS_PER_CLASS = 10


def require_estimator(model: object) -> None:
    if not is_supervised(model):
        given = f"the class {model.__name__}" if isinstance(model, type) else f"a {type(model).__name__}"
        raise InputTypeError(
            "The model must be one of islay's, such as islay.LDA('y ~ .'), or a scikit-learn classifier, regressor or "
            f"Pipeline, not {given}."
        )


def make_learner(model: object) -> Learner:
    """Wrap a copy of a user's model, whether it is islay's or another library's."""
    require_estimator(model)
    return NativeLearner.from_user_model(model) if is_native(model) else ExternalLearner(clone(model))


@dataclass(frozen=True, eq=False)
class ExternalLearner(Learner):
    """Another library's model, with the step that gives it the table in a form that it takes."""

    needs_probabilities: bool = False
    # The comparison's formula, and the options with which it is encoded if the model needs a model matrix.
    input_formula: str | None = None
    max_levels: int | None = None
    unseen: str = "average"
    # The step that selects or encodes the columns, or None if the model gets the table as it is.
    preprocessor: FunctionTransformer | FormulaTransformer | None = None
    extra_columns: tuple[str, ...] = ()  # those that it gets, and that islay's own models do not

    @property
    def _needs_calibration(self) -> bool:
        return self.needs_probabilities and not has_probabilities(self.model) and has_decision_function(self.model)

    @property
    def notes(self) -> list[str]:
        notes = []
        if isinstance(self.preprocessor, FormulaTransformer):
            notes.append(
                "It gets the formula's model matrix, with missing values imputed, and not the table's own columns."
            )
        if self.extra_columns:
            names = listing(self.extra_columns)
            notes.append(f"It could not be fitted without {names}, so it gets these too, and may learn from them.")
        if self._needs_calibration:
            notes.append("It gives no probabilities, so scikit-learn's CalibratedClassifierCV calibrates its scores.")
        return notes

    def with_params(self, params: Params) -> Self:
        return replace(self, model=clone(self.model).set_params(**clone(params, safe=False))) if params else self

    def with_probabilities(self) -> Self:
        return replace(self, needs_probabilities=is_classifier(self.model))

    def for_tuning(self) -> Self:
        return replace(self, needs_probabilities=False)

    def check_param(self, name: str, value: Any) -> None:
        if name not in (known := self.model.get_params()):
            raise OptionError(f"{self.name} has no option {name!r}. {suggestion(name, known, 'options')}")

    def adapted_to(self, dataset: Dataset, job: Job) -> Self:
        """Take the first form of the table that fits. If none does, the folds report the error of the most direct."""
        variants = self._input_variants(dataset)
        if len(variants) > 1:
            for learner in variants:
                with suppress(IslayError), recorded_warnings():
                    learner._fit(dataset, _sample_rows(dataset))
                    return learner
        return variants[0]

    def _input_variants(self, dataset: Dataset) -> list[Self]:
        """Return a learner for each form of the table, in the order in which to try them.

        The forms are the predictors as they are; their model matrix; and the predictors with columns that islay leaves
        out. Those come last because an id, a group or a time may give the response away.
        """
        table = dataset.table
        hidden = without(table.whole.names, table.names)  # the columns of groups, times and weights
        if dataset.has_only_response and self.input_formula is None:
            direct = self._with_columns(dataset, table.names)
            return [direct, self._with_columns(dataset, table.names, hidden)] if hidden else [direct]

        # `all_names` are all the formula's columns, and `usable_names` lack those that `.` leaves out, such as ids.
        formula = None if self.input_formula is None else parse_formula(self.input_formula)
        all_terms, all_names = choose_predictors(formula, table, MODEL_MATRIX)
        terms, usable_names, columns, screening = read_predictors(formula, table, MODEL_MATRIX, Handling("impute"))
        encoder = FormulaTransformer(
            "~ ." if terms is None else formula_text(None, terms),
            missing="impute",
            unseen="average",
            max_levels=self.max_levels,
            weight_type=dataset.weight_type,
        )
        encoded = replace(self, preprocessor=encoder)
        if all_terms is not None and set(all_terms.terms) != set(main_effects(all_names).terms):
            return [encoded]  # only the model matrix has the formula's transformations and interactions

        predictors = all_names if formula is None else usable_names
        variants = [self._with_columns(dataset, predictors)]
        is_numeric = not (columns.factors or columns.dates) and columns.is_complete
        if not is_numeric or len(usable_names) != len(predictors):
            variants.append(encoded)
        left_out = without(all_names, predictors)
        free_text = [name for name in left_out if screening.left_out[name] != "ids"]
        extras = dict.fromkeys(map(tuple, (free_text, left_out, hidden, [*left_out, *hidden])))
        return variants + [self._with_columns(dataset, predictors, extra) for extra in extras if extra]

    def _with_columns(self, dataset: Dataset, predictors: Sequence[str], extra: Sequence[str] = ()) -> Self:
        """Return a learner whose model gets those columns as they are, in the table's order."""
        table = dataset.table.whole
        selector = None
        if len(predictors) + len(extra) != len(table.names):
            unwanted = set(without(table.names, [*predictors, *extra]))
            keys = [
                name if table.has_names else index for index, name in enumerate(table.names) if name not in unwanted
            ]
            selector = FunctionTransformer(_safe_indexing, kw_args={"indices": keys, "axis": 1})
        return replace(self, preprocessor=selector, extra_columns=tuple(extra))

    def _fit(self, dataset: Dataset, rows: np.ndarray) -> SupervisedEstimator:
        model = clone(self.model)
        if dataset.is_weighted:  # islay's own models inside a Pipeline must not infer the weight type again
            model.set_params(**dict.fromkeys(weight_type_params(model), dataset.weight_type))
        if self._needs_calibration:
            model = _with_calibration(model, dataset.is_weighted)
        if self.preprocessor is not None:
            model = Pipeline([("columns", clone(self.preprocessor)), ("model", model)])
        fit_params = {}
        if dataset.is_weighted:
            fit_params[_weight_keyword(model)] = dataset.weights[rows]
            if isinstance(self.preprocessor, FormulaTransformer):
                fit_params["columns__sample_weight"] = dataset.weights[rows]
        y = dataset.y[rows] if dataset.classes is None else dataset.classes.array[dataset.y[rows]]
        with _errors_as_data_errors(self.model):
            return model.fit(_raw_rows(dataset, rows), y, **fit_params)

    def _fit_and_predict(self, fold: FoldData) -> Predictions:
        dataset = fold.dataset
        return predict_external(self._fit(dataset, fold.train), _raw_rows(dataset, fold.test), dataset.classes)

    def fit_to_all(self, dataset: Dataset) -> SupervisedEstimator:
        learner = self
        if isinstance(self.preprocessor, FormulaTransformer):  # the folds always averaged unseen levels
            learner = replace(self, preprocessor=clone(self.preprocessor).set_params(unseen=self.unseen))
        return learner._fit(dataset, np.arange(len(dataset)))


def predict_external(fitted: SupervisedEstimator, X: Any, classes: Classes | None) -> Predictions:
    """Predict with another library's model, and put its labels and scores in the order of `classes`."""
    with _errors_as_data_errors(fitted):
        values = np.asarray(fitted.predict(X)).ravel()
        if classes is None:
            return Predictions(values.astype(float))
        labels, label_of_row = np.unique(values, return_inverse=True)
        indices = classes.indices_of_keys(labels.tolist())[label_of_row]
        if has_probabilities(fitted):
            model_scores, model_classes = fitted.predict_proba(X), fitted.classes_
        elif has_decision_function(fitted):
            model_scores, model_classes = column_per_class(fitted.decision_function(X)), fitted.classes_
        else:
            return Predictions(indices)
        are_probabilities = has_probabilities(fitted)
        scores = np.full((len(values), len(classes)), 0.0 if are_probabilities else -np.inf)
        scores[:, classes.indices_of_keys(np.asarray(model_classes).tolist())] = model_scores
        return Predictions(indices, scores, are_probabilities)


@contextmanager
def _errors_as_data_errors(model: SupervisedEstimator) -> Iterator[None]:
    """Turn any error of another library into a DataError, so that a comparison leaves the model out and says why."""
    try:
        yield
    except Exception as error:
        cause = str(error).strip()
        if "Traceback (most recent call last)" in cause:  # scikit-learn's searches quote one, with the cause last
            cause = cause.splitlines()[-1]
        raise DataError(f"{type(model).__name__} failed with {type(error).__name__}: {cause}") from error


def _with_calibration(model: SupervisedEstimator, is_weighted: bool) -> SupervisedEstimator:
    """Wrap a model in CalibratedClassifierCV. That passes no weights into a Pipeline, so it may wrap the last step."""
    if is_weighted and isinstance(model, Pipeline):
        name, last_step = model.steps[-1]
        return model.set_params(**{name: _with_calibration(last_step, is_weighted)})
    return CalibratedClassifierCV(model, ensemble=False)


def _raw_rows(dataset: Dataset, rows: np.ndarray) -> Any:
    """Return some rows of the user's `X`, in its own type."""
    X = dataset.arguments.X
    return _safe_indexing(X.tocsr() if sparse.issparse(X) else X, dataset.training.positions[rows])


def _sample_rows(dataset: Dataset) -> np.ndarray:
    """Return a random sample, with a missing value of each incomplete column and some rows of each class."""
    parts = [np.random.default_rng(0).permutation(len(dataset))[:_N_SAMPLE_ROWS]]
    parts += [rows[:1] for _, rows in dataset.training.columns.missing_rows()]
    for index in range(len(dataset.classes or ())):
        parts.append(np.flatnonzero(dataset.y == index)[:_N_SAMPLE_ROWS_PER_CLASS])
    return np.unique(np.concatenate(parts))


def _weight_keyword(model: SupervisedEstimator) -> str:
    """Return the keyword of `fit` that takes the weights to the final estimator."""
    if isinstance(model, Pipeline):
        name, last_step = model.steps[-1]
        return f"{name}__{_weight_keyword(last_step)}"
    if isinstance(model, GridSearchCV | RandomizedSearchCV):
        return _weight_keyword(model.estimator)
    parameters = inspect.signature(model.fit).parameters.values()
    if not any(
        parameter.name == "sample_weight" or parameter.kind is parameter.VAR_KEYWORD for parameter in parameters
    ):
        raise OptionError(f"{type(model).__name__} takes no sample_weight, and the rows are weighted.")
    return "sample_weight"
