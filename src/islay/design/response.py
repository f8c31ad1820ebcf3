"""The response: reading it from `y` or from the formula's left side, and learning a classifier's classes.

`RawResponse` holds the values of one table. `Response` and `Classes` are what a fitted model keeps.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from islay.data.columns import Columns, Factor, InvalidValues, Values, is_missing, level_text
from islay.data.table import InputTable
from islay.data.vectors import Vector
from islay.design import binomial
from islay.design.handling import MISSING_REMEDY
from islay.design.inputs import require_columns
from islay.design.terms.call import Constants, Scope
from islay.design.terms.expressions import evaluate
from islay.design.terms.factor_terms import is_factor_call
from islay.design.terms.statistics import is_statistic
from islay.errors import DataError, FormulaError, OptionError, listing
from islay.formula.grammar import parse_expression
from islay.formula.syntax import Node
from islay.records import require, stored

MAX_CLASSES = 1_000
_LABEL_DTYPES = {"str": str} | {
    np.dtype(code).name: np.dtype(code) for code in "?O" + np.typecodes["AllInteger"] + "efd"
}


def unseen_class_error(names: Iterable[str]) -> DataError:
    return DataError(f"The response has a class that the model has not seen: {listing(names)}.")


@dataclass(frozen=True)
class Classes:
    """A classifier's classes, which come in three orders.

    `labels` are sorted, as in scikit-learn's `classes_`, and `dtype` names their NumPy type. `display_order` lists
    their indices in the order of a categorical's levels, which summaries follow. `model_order` lists them with the
    baseline of the log odds first. It is empty where that is the sorted order, and for models that have no baseline.
    """

    labels: tuple[str | bool | int | float, ...]
    dtype: str
    display_order: tuple[int, ...]
    model_order: tuple[int, ...] = stored(default=())

    def check(self) -> None:
        require(self.dtype in _LABEL_DTYPES and self.array.tolist() == list(self.labels), "type of label")
        require(2 <= len(set(self.labels)) == len(self) <= MAX_CLASSES, "list of classes")
        require(sorted(self.display_order) == list(range(len(self))), "order of classes")
        require(sorted(self.model_order) in ([], list(range(len(self)))), "order of classes")

    def ordered_as_in_r(self, positive: Any) -> "Classes":
        """Make the first level the baseline or, of two classes, the one that is not positive."""
        order = self.display_order
        if len(self) == 2 and self.positive_index(positive) != order[1]:
            order = order[::-1]
        return self if list(order) == sorted(order) else replace(self, model_order=order)

    @cached_property
    def as_modelled(self) -> "Classes":
        """The same classes, with their labels in the model's order."""
        if not self.model_order:
            return self
        labels = tuple(self.labels[index] for index in self.model_order)
        return Classes(labels, self.dtype, tuple(self.model_codes[list(self.display_order)].tolist()))

    @cached_property
    def model_codes(self) -> np.ndarray:
        """Each class's position in the model's order."""
        return np.argsort(self.model_order or range(len(self)))

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def array(self) -> np.ndarray:
        return np.array(self.labels, dtype=_LABEL_DTYPES[self.dtype])

    @property
    def names(self) -> list[str]:
        """The labels as text."""
        return [level_text(label) for label in self.labels]

    def indices_of(self, observed: Values) -> np.ndarray:
        """Return the index of each row's class, and refuse a class that is not among these."""
        assert isinstance(observed, Factor)
        indices = observed.indices_in(self.names)
        if (indices < 0).any():
            raise unseen_class_error(observed[indices < 0].without_unused().levels)
        return indices

    def positive_index(self, positive: Any) -> int | None:
        """Return the index of the positive class. Two classes have a default: the later in a categorical's order."""
        if positive is None:
            return self.display_order[1] if len(self) == 2 else None
        if (index := int(self.indices_of_keys([positive])[0])) < 0:
            raise OptionError(f"positive must name one of the classes {listing(self.names)}, not {positive!r}.")
        return index

    def indices_of_keys(self, keys: Iterable[Any]) -> np.ndarray:
        """Return the index of the class that each key of an option such as `class_weight` names, or -1."""
        texts = np.array([level_text(key) for key in keys], dtype=object)
        return Factor(np.arange(len(texts)), texts).indices_in(self.names)


@dataclass(frozen=True)
class Response:
    """What a model keeps of its response, so that it can read the same response from another table.

    `expression` is the formula's left side, or None if the response was passed as `y`. `constants` are what calls in it
    have learned. `classes` is None for a regression. A binomial response that had labels keeps them as `outcomes`, and
    is 1 for the later in the model's order.
    """

    name: str
    expression: str | None
    constants: Constants
    classes: Classes | None
    is_binomial: bool = stored(default=False)
    outcomes: Classes | None = stored(default=None)

    def check(self) -> None:
        for node in () if self.node is None else self.node.walk():
            if node.kind == "call" and node.value == "scale":  # which learns a centre and a multiplier
                require(len(self.constants.get(node.text, ())) == 2, "response")
            elif is_statistic(node):
                learned = self.constants.get(node.text, ())
                require(learned and all(isinstance(value, float) for value in learned), "response")
        if self.classes is not None:
            self.classes.check()
        if self.outcomes is not None:
            self.outcomes.check()
            require(self.is_binomial and len(self.outcomes) == 2, "response")

    @cached_property
    def node(self) -> Node | None:
        return None if self.expression is None else parse_expression(self.expression)

    def read(self, table: InputTable, y: Any) -> "RawResponse":
        """Read the same response from another table."""
        has_labels = self.outcomes is not None and (y is None or binomial.has_labels(None, table, y))
        return RawResponse(self.node, table, y, self.classes is not None or has_labels, self.is_binomial)

    def as_modelled(self, values: Values) -> Values:
        """Turn the labels of a binomial response into 0 and 1, and return any other values as they are."""
        if self.outcomes is None or not isinstance(values, Factor):
            return values
        return self.outcomes.as_modelled.indices_of(values).astype(float)

    def trials_in(self, table: InputTable, y: Any) -> np.ndarray | None:
        """Return the trials of each of a table's rows, if the response is cbind(successes, failures)."""
        return self.read(table, y).trials if binomial.is_cbind(self.node) else None


class RawResponse:
    """The response in every row of one table, before any row is left out.

    If it is `y` or a plain column, `vector` is that column and `values` are its numbers or its factor. If it is an
    expression such as log(price), `vector` is None and `columns` are those that it reads. The expression is evaluated
    only in `take`, since it may be undefined in rows that are left out.
    """

    def __init__(self, node: Node | None, table: InputTable, y: Any, classify: bool, is_binomial: bool = False) -> None:
        self.classify = classify
        self.is_binomial = is_binomial
        self.node = node if y is None else None
        if binomial.is_cbind(self.node) and not is_binomial:
            raise FormulaError(
                "cbind(successes, failures) is a response for the binomial family. Use GLM(family='binomial') "
                "(--model glm --set family=binomial)."
            )
        self.vector: Vector | None = None
        self.values: Values
        if isinstance(y, Factor):  # a fold of classes that are already known
            self.vector, self.values = Vector("y", y.codes, list(y.labels)), y
            return
        if y is not None:
            self.vector = Vector.of("y", y)
            if len(self.vector) != table.n_rows:
                raise DataError(f"X has {table.n_rows:,} rows, but y has {len(self.vector):,}. They must match.")
        else:
            node = self.require(node, table)
            if node.kind == "name":
                self.vector = table.vector(node.label)
        if self.vector is not None:
            self.values = self.vector.factor() if classify else self._numbers(self.vector)
        elif node is not None:
            self.columns = table.read_as_typed(node.names())

    @staticmethod
    def require(node: Node | None, table: InputTable) -> Node:
        """Return the formula's left side, which must exist and be in the table if there is no `y`."""
        if node is None:
            raise DataError(
                "This model requires y to be passed, but the target y is None. "
                "Pass y, or give a formula with the response on its left, as in 'y ~ .'."
            )
        require_columns(node.names(), table, FormulaError, "The response uses")
        return node

    @staticmethod
    def _numbers(vector: Vector) -> np.ndarray:
        try:
            date_type = vector.date_type() if vector.is_date else None
            return vector.days(date_type) if date_type and date_type.is_duration else vector.numbers()
        except DataError as error:
            raise DataError(f"{error} A regression needs a numeric response; classes need a classifier.") from None

    @property
    def declares_classes(self) -> bool:
        """Whether the response is a categorical or a call to factor(), so that even fractions are classes."""
        if self.vector is not None:
            return self.vector.categories is not None
        return self.node is not None and is_factor_call(self.node)

    @cached_property
    def trials(self) -> np.ndarray | None:
        """Each row's trials if the response is cbind(successes, failures). They are 1 in a row that lacks a count."""
        if self.node is None or not binomial.is_cbind(self.node):
            return None
        is_complete = self.complete_rows()
        trials = np.ones(len(is_complete))
        trials[is_complete] = binomial.successes_and_trials(self.node, self.columns.take(is_complete))[1]
        return trials

    def has_proportions(self, keep: np.ndarray) -> bool:
        """Return whether this is a binomial proportion whose trials only the weights can give."""
        if not self.is_binomial or self.classify or self.trials is not None:
            return False
        return binomial.has_fractions(self.take(keep, MISSING_REMEDY, {}, np.ones(np.count_nonzero(keep))))

    def complete_rows(self) -> np.ndarray:
        return self.columns.complete_rows() if self.vector is None else ~is_missing(self.values)

    def invalid_values(self, keep: np.ndarray) -> InvalidValues:
        """Find the missing and infinite values among the kept rows."""
        if self.vector is None:
            return self.columns.take(keep).invalid_values()
        subject = self.vector.subject

        def located(is_invalid: np.ndarray) -> dict[str, np.ndarray]:
            if is_invalid.any() and len(rows := np.flatnonzero(is_invalid & keep)):
                return {subject: rows}
            return {}

        values = self.values
        numbers = values.labels if isinstance(values, Factor) else values
        infinite = {}
        if numbers.dtype.kind == "f" and (is_infinite := np.isinf(numbers)).any():
            # A factor's missing rows have the code -1, which picks the appended False.
            infinite = located(
                np.append(is_infinite, False)[values.codes] if isinstance(values, Factor) else is_infinite
            )
        return InvalidValues(located(is_missing(values)), infinite)

    def take(self, keep: np.ndarray, remedy: str, constants: Constants, weights: np.ndarray | None = None) -> Values:
        """Return the response on the kept rows, or refuse it with the `remedy` for missing values.

        `weights` are given if these are the training rows. A call such as scale(y) then learns its `constants`.
        """
        self.invalid_values(keep).refuse(remedy)
        if self.vector is None:
            values = self._evaluated(self.columns.take(keep), constants, weights)
        else:
            values = self.values if keep.all() else self.values[keep]
        if self.is_binomial and isinstance(values, np.ndarray):
            binomial.require_proportions(values, keep)
        return values

    def _evaluated(self, columns: Columns, constants: Constants, weights: np.ndarray | None) -> Values:
        """Evaluate the expression, as a factor for a classifier or as numbers for a regressor."""
        assert self.node is not None
        if binomial.is_cbind(self.node):
            return np.divide(*binomial.successes_and_trials(self.node, columns))
        values = evaluate(self.node, Scope(columns, constants, weights))
        if isinstance(values, np.ndarray) and values.ndim > 1:
            raise FormulaError(f"The response {self.node.text!r} has several columns. It must have one.")
        if isinstance(values, Factor) == self.classify:
            return values
        if isinstance(values, Factor):
            return self._numbers(Vector(repr(self.node.text), values.labels[values.codes]))
        return Vector(repr(self.node.text), values).factor()


def learn_classes(factor: Factor, name: str, is_declared: bool) -> tuple[Classes, np.ndarray]:
    """Return the classes and each row's index among them. Fractions are classes only if declared to be."""
    factor = factor.without_unused()
    labels = factor.labels
    if labels.dtype.kind == "f" and (labels % 1 != 0).any() and not is_declared:
        raise DataError(
            f"Unknown label type: {name!r} is continuous, with values such as {labels[labels % 1 != 0][0]:g}. "
            "Use a regressor, or wrap the response in factor() if the values are classes."
        )
    if len(labels) == 1:
        raise DataError(
            f"The response {name!r} has one class only, {listing(factor.levels)}, in the rows used. "
            "A classifier needs rows of at least two classes."
        )
    if len(labels) > MAX_CLASSES:
        raise DataError(
            f"The response {name!r} has {len(labels):,} classes, and the limit is {MAX_CLASSES:,}. "
            "If it is a quantity, use a regressor."
        )
    order = np.argsort(labels)
    sorted_codes = np.argsort(order)
    dtype = "str" if labels.dtype.kind in "UT" else labels.dtype.name
    values = (label.item() if isinstance(label, np.generic) else label for label in labels[order])
    return Classes(tuple(values), dtype, tuple(sorted_codes.tolist())), factor.recoded(sorted_codes)
