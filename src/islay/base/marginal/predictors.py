"""The rows that means and effects are taken over, and the levels at which a predictor can be set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from islay.data.columns import Columns, Factor, level_text
from islay.data.table import InputTable, as_table
from islay.data.vectors import Vector
from islay.design.design import Design
from islay.design.terms.factor_terms import factor_calls
from islay.design.terms.smooth_terms import is_covariate_term
from islay.design.terms.variables import Variable
from islay.design.weights import repeats_of
from islay.errors import DataError, OptionError, suggestion

if TYPE_CHECKING:
    from islay.base.likelihood import LikelihoodModel


@dataclass(frozen=True)
class Sample:
    """The usable rows of a table. `weights` are the fit's, and `repeats` count the observations in each row."""

    table: InputTable
    columns: Columns
    weights: np.ndarray
    repeats: np.ndarray

    @classmethod
    def read(cls, model: "LikelihoodModel", X: Any, y: Any, sample_weight: Any) -> "Sample":
        fitted, table = model._fitted, as_table(X)
        response = fitted.design.response
        trials = response.trials_in(table, y)
        if y is None and (response.node is None or not set(response.node.names()) <= set(table.names)):
            y = np.zeros(table.n_rows)  # the response only tells which rows are incomplete, so a table may lack it
        columns, _, weights = model._training_rows(table, y, sample_weight)
        if not len(columns):
            raise DataError("The table has no complete row to average over.")
        case_weights = weights if trials is None else weights / trials[columns.positions]
        return cls(table, columns, weights, repeats_of(case_weights, fitted.counts.weighting))


@dataclass(frozen=True)
class Levels:
    """The values at which a column is set, as `Inputs.typical_rows` takes them, and their labels.

    `codes` has each row's index among them, or -1 if it has none. It is None for values that the user chose.
    """

    labels: Sequence[str | float]
    values: np.ndarray
    codes: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    def index_of(self, label: Any, name: str) -> int:
        texts, text = [level_text(known) for known in self.labels], level_text(label)
        index = int(Factor(np.zeros(1, np.intp), np.array([text], object)).indices_in(texts)[0])
        if index < 0:
            raise OptionError(f"{name!r} has no level {text!r}. {suggestion(text, texts, 'levels')}")
        return index

    def only(self, labels: Sequence[Any], name: str) -> "Levels":
        indices = list(dict.fromkeys(self.index_of(label, name) for label in labels))
        new_codes = np.full(len(self) + 1, -1)
        new_codes[indices] = range(len(indices))
        return Levels([self.labels[index] for index in indices], self.values[indices], new_codes[self.codes])


def grouping_names(design: Design) -> list[str]:
    """Return the columns that only group random effects. Means and effects are for the population, and ignore them."""
    variables = design.encoding.variables if design.encoding else ()
    names = dict.fromkeys(name for variable in variables if variable.is_random for name in variable.names)
    return [name for name in names if all(variable.is_random for variable in variables_reading(design, name))]


def predictor_name(design: Design, name: Any) -> str:
    """Return the column that a user means by its name, by its position, or by a term such as factor(x)."""
    if (column := _column_name(design, name)) in grouping_names(design):
        raise OptionError(f"{column!r} has random effects, which are 0 here. random_effects() gives each group's.")
    return column


def _column_name(design: Design, name: Any) -> str:
    known = design.inputs.all_names
    if isinstance(name, int | np.integer) and 0 <= name < len(known):
        return known[int(name)]
    if isinstance(name, str) and name in known:
        return name
    for variable in design.encoding.variables if design.encoding else ():
        if isinstance(name, str) and variable.node.label == name and variable.levels and len(variable.names) == 1:
            return variable.names[0]
    advice = suggestion(str(name), known, "predictors") if known else "It has none."
    raise OptionError(f"The model has no predictor {name!r}. {advice}")


def as_list(values: Any) -> list[Any]:
    if values is None:
        return []
    return list(values) if np.iterable(values) and not isinstance(values, str) else [values]


def variables_reading(design: Design, name: str) -> list[Variable]:
    variables = design.encoding.variables if design.encoding else ()
    return [variable for variable in variables if name in variable.names and not variable.is_indicator]


def _factor_column(variable: Variable) -> str | None:
    """Return the column whose levels a variable has, at most put in another order, renamed or merged."""
    node = variable.node.operands[0] if is_covariate_term(variable.node) else variable.node
    inner = calls[-1].argument(0, "x") if (calls := factor_calls(node)) else node
    return str(inner.value) if variable.levels and inner is not None and inner.kind == "name" else None


def is_factor(design: Design, name: str) -> bool:
    """Return whether a column's values are levels. A number that is only binned, as in factor(x > 3), has none."""
    return name in design.inputs.factor_names or name in map(_factor_column, variables_reading(design, name))


def factor_levels(design: Design, columns: Columns, name: str) -> Levels:
    """Return a factor's levels as the formula has them, with the baseline first and none for missing values."""
    inputs, values = design.inputs, columns[name]
    known = inputs.factor_levels[name].levels
    codes = (values if isinstance(values, Factor) else Vector(name, values).factor()).indices_in(known)
    levels = Levels(inputs.shown_levels(name), np.arange(len(known)), codes)
    variables = variables_reading(design, name)
    if design.encoding is None or not variables or any(_factor_column(variable) != name for variable in variables):
        return levels
    variable = max(variables, key=lambda variable: variable.n_kept_levels)
    rows = inputs.typical_rows({name: levels.values})
    in_variable = variable.read(rows, design.encoding.constants, None)[0].astype(np.intp)
    used, firsts, new_codes = np.unique(in_variable, return_index=True, return_inverse=True)
    return Levels([(variable.levels or ())[code] for code in used], firsts, np.append(new_codes, -1)[codes])


def reference_levels(design: Design, sample: Sample, at: Mapping[str, Any]) -> dict[str, Levels]:
    """Return each column's values in the reference grid, for a number its bins, its only two, or its mean."""
    found, groupings = {}, grouping_names(design)
    for name in design.inputs.all_names:
        if name in groupings and name in design.inputs.factor_levels:
            found[name] = Levels(["a new group"], np.zeros(1, np.intp))
            continue
        if name in at and not as_list(at[name]):
            raise OptionError(f"at gives no value for {name!r}.")
        if name in design.inputs.factor_levels:
            levels = factor_levels(design, sample.columns, name)
            found[name] = levels.only(as_list(at[name]), name) if name in at else levels
        elif name in at:
            found[name] = _chosen_numbers(design, name, as_list(at[name]))
        elif bins := _bins(design, sample.columns, name):
            found[name] = bins
        else:
            found[name] = _typical_numbers(np.asarray(sample.columns[name], float), sample.repeats, name)
        if name in design.inputs.dates and name not in design.inputs.factor_levels:
            found[name] = replace(found[name], labels=design.inputs.dates[name].labels(found[name].values))
    return found


def _bins(design: Design, columns: Columns, name: str) -> Levels | None:
    """Return the levels of a number that the formula uses only as one factor, such as cut(x, 3) or I(x > 0).

    Its mean would fall in a single bin. Each level is stood for by the first row that has it.
    """
    variables = variables_reading(design, name)
    if design.encoding is None or len(variables) != 1 or not variables[0].levels or variables[0].names != [name]:
        return None
    variable, x = variables[0], np.asarray(columns[name], float)
    known = np.flatnonzero(~np.isnan(x))
    if not len(known):
        return None
    in_variable = variable.read(columns.window(known), design.encoding.constants, None)[0].astype(np.intp)
    used, firsts, known_codes = np.unique(in_variable, return_index=True, return_inverse=True)
    codes = np.full(len(x), -1)
    codes[known] = known_codes
    return Levels([(variable.levels or ())[code] for code in used], x[known[firsts]], codes)


def _chosen_numbers(design: Design, name: str, given: list[Any]) -> Levels:
    dates = design.inputs.dates
    values = as_table({name: given}).read([name], [], {name: dates[name]} if name in dates else {}).matrix[:, 0]
    if not np.isfinite(values).all():
        raise OptionError(f"at must give finite numbers for {name!r}.")
    values = np.array(list(dict.fromkeys(values)), float)
    return Levels(values.tolist(), values)


def _typical_numbers(x: np.ndarray, repeats: np.ndarray, name: str) -> Levels:
    is_known = ~np.isnan(x)
    if not is_known.any():
        raise DataError(f"Column {name!r} is missing in every row, so it has no mean. Give its value in at.")
    low, high = float(np.nanmin(x)), float(np.nanmax(x))
    if low < high and ((x == low) | (x == high) | ~is_known).all():
        return Levels([low, high], np.array([low, high]), np.where(is_known, x == high, -1))
    mean = float(np.average(x[is_known], weights=repeats[is_known]))
    return Levels([mean], np.array([mean]))


def with_column(design: Design, rows: Columns, name: str, values: np.ndarray) -> Columns:
    """Return the rows with one column replaced by numbers, or for a factor by indices of its levels."""
    if name in design.inputs.factor_levels:
        known = design.inputs.factor_levels[name].levels
        if name in rows.factors:
            return replace(rows, factors=rows.factors | {name: Factor(values, np.array(known, object))})
        values = np.array(known, float)[values]
    numbers = np.array(rows.numbers, float)
    numbers[:, rows.number_indices[name]] = values
    return replace(rows, numbers=numbers)
