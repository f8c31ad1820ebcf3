"""The covariate values at which a smooth is evaluated, and the encoded rows that have them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from islay.base.marginal.predictors import as_list
from islay.data.dates import DateType, from_days
from islay.data.table import as_table
from islay.design.design import Design
from islay.errors import DataError, OptionError, suggestion
from islay.gam.inference.contributions import AdditiveTerm
from islay.gam.smooths.call import covariate_columns
from islay.gam.smooths.smooth import Smooth
from islay.gam.smooths.thin_plate import ThinPlateSmooth

_N_PROBES = 5000  # rows from which to find what an expression can be


class Covariate(NamedTuple):
    """What a smooth is a function of. `name` is its column of the table, or None for an expression such as log(x)."""

    label: str
    name: str | None
    column: int  # in an encoded row
    low: float
    high: float
    typical: float
    date_type: DateType | None

    def shown(self, values: np.ndarray) -> np.ndarray:
        """Return encoded values as the user's table has them."""
        if self.date_type is None:
            return values
        return from_days(values) - np.datetime64(0, "ms") if self.date_type.is_duration else from_days(values)

    def read(self, given: Any) -> np.ndarray:
        """Return the sorted, distinct values that the user gave."""
        if not (values := as_list(given)):
            raise OptionError(f"at gives no value for {self.label!r}.")
        dates = {} if self.date_type is None else {self.label: self.date_type}
        numbers = as_table({self.label: values}).read([self.label], [], dates).matrix[:, 0]
        if not np.isfinite(numbers).all():
            raise OptionError(f"at must give finite numbers for {self.label!r}.")
        return np.unique(numbers)


@dataclass(frozen=True)
class Grid:
    """Values `along` one covariate of a smooth. A surface's other covariate is `held` at one value."""

    smooth: Smooth
    along: Covariate
    values: np.ndarray
    held: tuple[tuple[Covariate, float], ...]

    def filled(self, X: np.ndarray, level: int, values: np.ndarray | None = None) -> np.ndarray:
        """Return encoded rows with the smooth's columns set, and the others as in X, which may be a single row."""
        values = self.values if values is None else values
        X = np.array(np.broadcast_to(X, (len(values), X.shape[-1])))
        if self.smooth.multiplier is not None:
            X[:, self.smooth.multiplier] = 1
        if self.smooth.by is not None:
            X[:, self.smooth.by] = level
        X[:, self.along.column] = values
        for covariate, value in self.held:
            X[:, covariate.column] = value
        return X

    def table_values(self) -> dict[str, np.ndarray]:
        """Return its values for the table's columns, which parametric terms may read too."""
        settings = [(self.along, self.values), *((other, np.full(len(self.values), x)) for other, x in self.held)]
        return {covariate.name: values for covariate, values in settings if covariate.name is not None}


def grids_of(
    design: Design, terms: Sequence[AdditiveTerm], name: Any, at: Mapping[str, Any], n_points: int
) -> list[tuple[AdditiveTerm, Grid]]:
    """Return a grid along each covariate of each curve, or only those that `name` picks."""
    smooths = {id(term.curve.smooth): term.curve.smooth for term in terms if term.curve}
    covariates = {key: _covariates_of(design, smooth) for key, smooth in smooths.items()}
    labels = list(dict.fromkeys(covariate.label for found in covariates.values() for covariate in found))
    for label in at.keys() - set(labels):
        raise OptionError(f"at names {label!r}, which is not smoothed. {suggestion(str(label), labels, 'covariates')}")

    def values_of(covariate: Covariate, default: Any) -> np.ndarray:
        return covariate.read(at[covariate.label]) if covariate.label in at else np.array(default)

    grids = []
    for term in terms:
        assert term.curve is not None
        smooth = term.curve.smooth
        for along in covariates[id(smooth)]:
            if name is None or name in (term.label, smooth.label, along.label, *_names_read(design, along.column)):
                values = values_of(along, np.linspace(along.low, along.high, n_points))
                others = [other for other in covariates[id(smooth)] if other is not along]
                for held in product(*(values_of(other, [other.typical]) for other in others)):
                    grids.append((term, Grid(smooth, along, values, tuple(zip(others, held, strict=True)))))
    if not grids:
        known = [*labels, *dict.fromkeys(smooth.label for smooth in smooths.values())]
        raise OptionError(f"There is no such curve for {name!r}. {suggestion(str(name), known, 'choices')}")
    return grids


def observed_levels(design: Design, smooth: Smooth) -> tuple[str, ...]:
    """Return the levels of a smooth's `by`, without any that stands for missing values."""
    assert design.encoding is not None
    node = next(node for node, column in covariate_columns(design).items() if column == smooth.by)
    variable = next(variable for variable in design.encoding.variables if variable.node == node)
    return smooth.levels[: len(smooth.levels) - variable.has_missing_level]


def level_settings(design: Design, smooth: Smooth) -> dict[int, dict[str, float]]:
    """Return, for each level of a smooth's `by` that can be found, values of the table's columns that give it."""
    assert smooth.by is not None
    probes, X = _probe(design, smooth.by)
    codes, firsts = np.unique(X[:, smooth.by], return_index=True)
    return {
        int(code): {name: values[first] for name, values in probes.items()}
        for code, first in zip(codes, firsts, strict=True)
        if np.isfinite(code)
    }


def _names_read(design: Design, column: int) -> list[str]:
    node = next(node for node, index in covariate_columns(design).items() if index == column)
    return [name for name in dict.fromkeys(node.names()) if name in design.inputs.all_names]


def _covariates_of(design: Design, smooth: Smooth) -> list[Covariate]:
    inputs, nodes = design.inputs, {column: node.operands[0] for node, column in covariate_columns(design).items()}
    covariates = []
    for position, column in enumerate(smooth.covariates):
        node = nodes[column]
        if node.kind == "name" and (name := str(node.value)) in inputs.number_names:
            low, high, mean = (part[inputs.number_names.index(name)] for part in (inputs.low, inputs.high, inputs.mean))
            covariates.append(Covariate(name, name, column, low, high, mean, inputs.dates.get(name)))
        else:  # The model keeps no range for an expression.
            knots = smooth.locations.T if isinstance(smooth, ThinPlateSmooth) else smooth.knots
            values = knots[position] if len(knots) else _probe(design, column)[1][:, column]
            covariates.append(Covariate(node.label, None, column, values.min(), values.max(), np.median(values), None))
    return covariates


def _probe(design: Design, column: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return values that span the table's columns behind an encoded one, and the typical rows that have them."""
    inputs, names = design.inputs, _names_read(design, column)
    axes = []
    for name in names:
        if name in inputs.factor_levels:
            axes.append(np.arange(len(inputs.factor_levels[name].levels), dtype=float))
        else:
            index = inputs.number_names.index(name)
            axes.append(np.linspace(inputs.low[index], inputs.high[index], int(_N_PROBES ** (1 / len(names)))))
    probes = {name: values.ravel() for name, values in zip(names, np.meshgrid(*axes), strict=True)}
    return probes, typical_rows(design, probes)


def typical_rows(design: Design, varied: dict[str, np.ndarray]) -> np.ndarray:
    try:
        return np.asarray(design.encode(design.inputs.typical_rows(varied)))
    except DataError:
        raise DataError(
            "The formula is undefined somewhere along the curve when the other predictors are at typical values. Make "
            "the term that fails a column of its own."
        ) from None
