"""What missing="impute" learns about numbers: medians, and which columns get an indicator.

A factor's missing values need neither, since they become a level of their own.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from islay.data.columns import Columns
from islay.design.terms.expressions import is_indicator
from islay.design.terms.functions import INDICATOR
from islay.design.terms.smooth_terms import is_covariate_term
from islay.design.terms.variables import Variable
from islay.errors import listing
from islay.formula import syntax
from islay.formula.syntax import Node
from islay.formula.terms import FormulaTerms
from islay.splines.knots import quantiles

_MAX_NAMED_COLUMNS = 20
_MAX_ROWS_TAKEN_AT_ONCE = 2000


@dataclass(frozen=True)
class MissingPattern:
    """The rows in which a column is missing, as their number and a hash of their positions.

    Two columns have equal patterns if they are missing in the same rows. The patterns of partitions merge by `+`. The
    partition's number is part of the hash, so that equal positions in two partitions do not cancel.
    """

    n_missing: int
    digest: int

    @classmethod
    def by_column(cls, columns: Columns, partition: int = 0) -> dict[str, "MissingPattern"]:
        """Return the pattern of each incomplete column."""
        return {
            name: cls(len(rows), int.from_bytes(hashlib.sha256(np.append(rows, partition).tobytes()).digest()))
            for name, rows in columns.missing_rows()
        }

    def __add__(self, other: "MissingPattern") -> "MissingPattern":
        return MissingPattern(self.n_missing + other.n_missing, self.digest ^ other.digest)


def median_of(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted median of the known values, or 0 if there are none."""
    is_known = ~np.isnan(values)
    if not is_known.any():
        return 0.0
    if weights.min() == weights.max():
        return float(np.median(values[is_known]))
    return float(quantiles(values[is_known], weights[is_known], 1)[0])


def medians_of(columns: Columns, weights: np.ndarray) -> np.ndarray:
    """Return the weighted median of each numeric column's known values."""
    numbers, medians = columns.numbers, np.zeros(len(columns.number_names))
    if not sparse.issparse(numbers):
        medians[:] = np.nan
        if len(weights) <= _MAX_ROWS_TAKEN_AT_ONCE and weights.min() == weights.max():
            with np.errstate(invalid="ignore"):
                medians = np.median(numbers[:], axis=0)  # on a wide table a call for each column would take far longer
        for index in np.flatnonzero(np.isnan(medians)):
            medians[index] = median_of(numbers[:, index], weights)
        return medians
    # The median is 0 wherever zeros hold more than half of the weight.
    stored_weight = np.bincount(numbers.indices, np.repeat(weights, np.diff(numbers.indptr)), len(medians))
    for index in np.flatnonzero(2 * stored_weight >= weights.sum()):
        medians[index] = median_of(numbers[:, [index]].toarray()[:, 0], weights)
    return medians


def with_indicators(
    terms: FormulaTerms, variables: dict[Node, Variable], patterns: Mapping[str, MissingPattern], n_rows: int
) -> tuple[FormulaTerms, dict[Node, Variable]]:
    """Add the term is.na(x) for each column x that a numeric variable imputes.

    An indicator that would be collinear is not added: if the column is missing in every row, or if the same rows are
    already marked by another indicator or by a factor's level for missing values.
    """
    added = _indicators(terms, variables, patterns, n_rows) if patterns else {}
    # A GAM finds its smooths' covariates in the last columns.
    ordered = sorted([*terms.terms, *((node,) for node in added)], key=lambda term: is_covariate_term(term[0]))
    return replace(terms, terms=tuple(ordered)), variables | added


def _indicators(
    terms: FormulaTerms, variables: dict[Node, Variable], patterns: Mapping[str, MissingPattern], n_rows: int
) -> dict[Node, Variable]:
    main_effects = (variables[term[0]] for term in terms.terms if len(term) == 1)
    marked = {
        patterns.get(variable.names[0])
        for variable in main_effects
        if (variable.is_indicator or (variable.has_missing_level and variable.has_dummies)) and len(variable.names) == 1
    }
    added = {}
    for name in (
        name for variable in variables.values() if variable.levels is None for name in _imputed_names(variable)
    ):
        if name in patterns and patterns[name] not in marked and patterns[name].n_missing < n_rows:
            marked.add(patterns[name])
            node = syntax.call(INDICATOR, syntax.name(name))
            added[node] = Variable.of(node, None, None)
    return added


def _imputed_names(variable: Variable) -> list[str]:
    """Return a variable's columns, but for those whose gaps it deals with itself, as ifelse(is.na(x), 0, x) does."""
    tested = {part.operands[0].label for part in variable.node.walk() if is_indicator(part)}
    return variable.names if variable.is_indicator else [name for name in variable.names if name not in tested]


def imputation_notes(patterns: Mapping[str, MissingPattern]) -> tuple[str, ...]:
    """Return a note for the summary that names the imputed columns, the emptiest first, if there are any."""
    if not patterns:
        return ()
    names = sorted(patterns, key=lambda name: (-patterns[name].n_missing, name))
    return (
        f"Missing values were imputed in {listing(names, _MAX_NAMED_COLUMNS)}. A number gets its median and an "
        "indicator, and a factor gets a level of its own.",
    )
