"""Encoding a formula's terms as a design matrix, as R's model.matrix does, but with no column for the intercept.

A term is a product of variables, and has a column for each combination of their columns, with the first variable
varying fastest. A numeric variable has one column, and a basis such as ns(x, 4) has several. A factor has treatment
coding: a dummy for each level but the first, or for every level where the model would otherwise lack that baseline.
A factor with another contrast, such as C(g, sum), is a basis whose rows are looked up by the level.

Dummies are never formed one variable at a time. A factor's code says which of the term's columns are not 0, so a row's
few products are computed and then put in their columns, whether the matrix is dense or sparse.

Chambers and Hastie (1992), "Statistical Models in S", chapter 2, gives the rules.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate, pairwise, product

import numpy as np
from scipy import sparse

from islay.data.columns import Columns, Matrix
from islay.design.terms.basis_terms import bases_in
from islay.design.terms.call import Constants, Scope
from islay.design.terms.expressions import evaluate
from islay.design.terms.variables import AVERAGE, Variable
from islay.errors import DataError, FormulaError
from islay.formula import syntax
from islay.formula.syntax import Node
from islay.formula.terms import FormulaTerms
from islay.records import require
from islay.runtime import memory

MAX_COLUMNS = 100_000  # that a formula may add to the table's numeric columns
MAX_MATRIX_VALUES = 2_000_000_000
_BYTES_PER_VALUE = 8
_MIN_CHECKED_BYTES = 1e8  # for less, it is not worth asking how much memory is free
_MAX_COMPARED_DUMMIES = 8  # with so few columns or rows, comparing each code with each level is quicker than indexing


@dataclass(frozen=True)
class Term:
    """A product of variables, which are given by their indices in `Encoding.variables`.

    `all_levels` says for each variable whether it is a factor that has a dummy for its baseline too.
    """

    variables: tuple[int, ...]
    all_levels: tuple[bool, ...]


@dataclass(frozen=True)
class Encoding:
    """A formula's terms, with all that they learned from the training rows."""

    variables: tuple[Variable, ...]
    terms: tuple[Term, ...]
    intercept: bool
    constants: Constants

    def check(self, input_names: Sequence[str], typical_row: Columns) -> None:
        """Check a loaded encoding. Evaluating one row finds an unknown function, or constants that do not suit one."""
        known = set(input_names)
        for variable in self.variables:
            require(known.issuperset(variable.node.names()), "formula")
            variable.check()
            with suppress(DataError):  # the row is only typical, and a term may be undefined there
                evaluate(variable.node, Scope(typical_row, self.constants))
        for term in self.terms:
            require(0 < len(term.variables) == len(term.all_levels), "list of terms")
            require(all(0 <= index < len(self.variables) for index in term.variables), "list of terms")
        require(self.width <= MAX_COLUMNS + len(known), "list of terms")

    def _variables_of(self, term: Term) -> list[tuple[Variable, bool]]:
        """Return each variable of a term, and whether it has all its levels there."""
        pairs = zip(term.variables, term.all_levels, strict=True)
        return [(self.variables[index], all_levels) for index, all_levels in pairs]

    @cached_property
    def term_widths(self) -> list[int]:
        """The number of columns of each term."""
        return [
            math.prod(variable.width(all_levels) for variable, all_levels in self._variables_of(term))
            for term in self.terms
        ]

    @cached_property
    def _term_starts(self) -> list[int]:
        """The first column of each term, followed by the number of columns."""
        return list(accumulate(self.term_widths, initial=0))

    @property
    def width(self) -> int:
        return self._term_starts[-1]

    @cached_property
    def nonzeros_per_row(self) -> int:
        """The largest number of non-zeros in a row. Of a factor's dummies, at most one is not 0."""
        return sum(
            math.prod(
                1 if variable.is_one_hot(all_levels) else variable.width(all_levels)
                for variable, all_levels in self._variables_of(term)
            )
            for term, width in zip(self.terms, self.term_widths, strict=True)
            if width
        )

    def column_names(self) -> list[str]:
        """Return the columns' names as R gives them."""
        names = []
        for term in self.terms:
            by_variable = [
                [variable.node.label + suffix for suffix in variable.suffixes(all_levels)]
                for variable, all_levels in self._variables_of(term)
            ]
            names += [":".join(reversed(combination)) for combination in product(*reversed(by_variable))]
        return names

    def term_columns(self) -> list[tuple[str, slice, tuple[str, ...] | None]]:
        """Return each term's label, its slice of the columns, and its levels if it is one factor with no contrast."""

        def levels(term: Term) -> tuple[str, ...] | None:
            (variable, all_levels), *others = self._variables_of(term)
            return None if others or (variable.contrast and not all_levels) else variable.levels

        spans = pairwise(self._term_starts)
        return [(self._label(term), slice(*span), levels(term)) for term, span in zip(self.terms, spans, strict=True)]

    def column_levels(self) -> list[tuple[str, ...] | None]:
        """Return, for each column, the levels if it holds a factor's codes, and otherwise None."""
        firsts = (self.variables[term.variables[0]] for term in self.terms)
        by_term = (None if variable.has_dummies else variable.levels for variable in firsts)
        return [levels for levels, width in zip(by_term, self.term_widths, strict=True) for _ in range(width)]

    def column_sources(self) -> list[list[str]]:
        """Return, for each column, the names of the table's columns that it is made from."""
        by_term = (
            list(dict.fromkeys(name for variable, _ in self._variables_of(term) for name in variable.names))
            for term in self.terms
        )
        return [names for names, width in zip(by_term, self.term_widths, strict=True) for _ in range(width)]

    def knots(self, name: str) -> np.ndarray:
        """Return the inner knots and cuts of all the bases of a column."""
        calls = [call for variable in self.variables for call, basis in bases_in(variable.node) if basis.has_knots]
        of_column = [call for call in calls if call.operands[:1] == (syntax.name(name),)]
        return np.unique([float(knot) for call in of_column for knot in self.constants[call.text][2:]])

    def imputed_columns(self) -> np.ndarray:
        """Return whether each column marks missing values, as an indicator or as a factor's level for them."""
        is_marker = np.zeros(self.width, bool)
        for term, (start, stop) in zip(self.terms, pairwise(self._term_starts), strict=True):
            variables = [variable for variable, _ in self._variables_of(term)]
            if any(variable.is_indicator or variable.has_missing_level for variable in variables):
                # The missing level is a main effect's last column. An interaction is marked as a whole.
                is_marker[max(start, stop - 1) if len(variables) == 1 else start : stop] = True
        return is_marker

    def has_average_rows(self, columns: Columns, imputed: Columns | None) -> bool:
        """Return whether some row counts as the average level, which fills all of a factor's columns."""
        factors = (variable for variable in self.variables if variable.has_dummies and variable.shares is not None)
        return any((variable.read(columns, self.constants, imputed)[0] == AVERAGE).any() for variable in factors)

    def matrix(self, columns: Columns, imputed: Columns | None) -> Matrix:
        """Return the dense design matrix, in column-major order.

        `imputed` are the same rows with their missing values filled in, or None if the model does not impute.
        """
        n_rows = len(columns)
        if n_rows * self.width > MAX_MATRIX_VALUES:
            raise self._too_large(f"{n_rows:,} rows of {self.width:,} columns", f"{MAX_MATRIX_VALUES:,} values")
        # The models that take dummies for every row at once, KNN and SVMs, keep a scaled copy of them too.
        self.require_memory(n_rows, n_rows * (2 * self.width - self.nonzeros_per_row))
        read = cache(lambda index: self.variables[index].read(columns, self.constants, imputed))
        matrix = np.zeros((n_rows, self.width), order="F")
        for term, (start, stop) in zip(self.terms, pairwise(self._term_starts), strict=True):
            first = self.variables[term.variables[0]]
            if len(term.variables) == 1 and first.is_bare_number and first.names[0] not in columns.factors:
                matrix[:, start] = np.asarray((columns if imputed is None else imputed)[first.names[0]])
                continue
            coded, missing_masks = zip(*map(read, term.variables), strict=True)
            self._fill(matrix[:, start:stop], term, coded)
            self._fill_averages(matrix[:, start:stop], term, coded)
            for is_missing in missing_masks:
                if is_missing is not None:
                    matrix[is_missing, start:stop] = np.nan
        return matrix

    def _fill(self, block: np.ndarray, term: Term, coded: Sequence[np.ndarray]) -> None:
        """Write a term's columns into a column-major `block` of zeros. `coded` has each variable's numbers or codes."""
        n_rows, width = block.shape
        is_main_effect = len(coded) == 1
        first = self.variables[term.variables[0]]
        if is_main_effect and not first.has_dummies:
            block[:] = coded[0].reshape(n_rows, -1)
        elif is_main_effect and first.is_one_hot(term.all_levels[0]) and min(n_rows, width) <= _MAX_COMPARED_DUMMIES:
            first_code = 0 if term.all_levels[0] else 1
            block.T[:] = np.arange(width)[:, None] + first_code == coded[0]
        elif width:
            values, indices = self._nonzeros(term, coded)
            if values.shape[1] == width:
                block[:] = values
            else:
                block.T.reshape(-1)[indices * n_rows + np.arange(n_rows)[:, None]] = values

    def _fill_averages(self, block: np.ndarray, term: Term, coded: Sequence[np.ndarray]) -> None:
        """Overwrite the rows in which a factor has the average level, with each level's share in place of its dummy."""
        parts = list(zip(coded, self._variables_of(term), strict=True))
        is_average = [
            codes == AVERAGE for codes, (variable, _) in parts if variable.has_dummies and variable.shares is not None
        ]
        if not (is_average and len(rows := np.flatnonzero(np.any(is_average, axis=0)))):
            return
        products = np.ones((1, 1))
        for column, (variable, all_levels) in parts:
            values = column[rows].reshape(len(rows), -1)
            if variable.has_dummies and variable.shares is not None:
                dummies = values == np.arange(len(variable.shares))
                values = np.where(values == AVERAGE, variable.shares, dummies)
                if not all_levels:
                    values = values[:, 1:] if variable.contrast is None else values @ variable.contrast_matrix
            products = _row_wise_outer(np.multiply, values, products)
        block[rows] = products

    def sparse_matrix(self, columns: Columns, imputed: Columns | None) -> Matrix:
        """Return the design matrix in CSR form, for rows with no NaN and no average level.

        Every row stores exactly `nonzeros_per_row` entries, term by term. Those of a factor at its baseline are 0.
        """
        n_rows = len(columns)
        coded = [variable.read(columns, self.constants, imputed)[0] for variable in self.variables]
        values = np.empty((n_rows, self.nonzeros_per_row))
        indices = np.empty(values.shape, np.int32)
        first_column = n_stored = 0
        for term, width in zip(self.terms, self.term_widths, strict=True):
            if width:
                term_values, term_indices = self._nonzeros(term, [coded[index] for index in term.variables])
                entries = slice(n_stored, n_stored + term_values.shape[1])
                values[:, entries] = term_values
                indices[:, entries] = first_column + term_indices
                first_column += width
                n_stored = entries.stop
        row_starts = n_stored * np.arange(n_rows + 1, dtype=np.int32)
        return sparse.csr_array((values.ravel(), indices.ravel(), row_starts), (n_rows, self.width))

    def _nonzeros(self, term: Term, coded: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return the entries of each row of a term that may be non-zero, and their columns within the term.

        Both broadcast to shape (n_rows, m), where m is the product of the numeric variables' widths. An entry's column
        is the sum, over the variables, of its index among that variable's columns times the variable's `stride`, which
        is the product of the earlier variables' widths. A numeric variable multiplies the entries, and a factor only
        moves them. A row at a baseline that has no dummy is 0 throughout; it borrows the first dummy's columns.
        """
        first = self.variables[term.variables[0]]
        if len(coded) == 1 and first.is_one_hot(term.all_levels[0]):
            dummy = coded[0][:, None] - (0 if term.all_levels[0] else 1)
            return dummy >= 0, np.maximum(dummy, 0)
        if len(coded) == 1 and first.is_bare_number:
            return coded[0][:, None], np.zeros((1, 1), np.intp)
        values = np.ones((1, 1))
        indices = np.zeros((1, 1), np.intp)
        stride = 1
        has_dummy: np.ndarray | None = None  # whether the row's level has a column in every factor so far
        for column, (variable, all_levels) in zip(coded, self._variables_of(term), strict=True):
            if variable.is_one_hot(all_levels):
                dummy = column - (0 if all_levels else 1)
                indices = indices + stride * np.maximum(dummy, 0)[:, None]
                has_dummy = dummy >= 0 if has_dummy is None else has_dummy & (dummy >= 0)
            else:
                numbers = variable.contrast_matrix[column] if variable.has_dummies else column.reshape(len(column), -1)
                with np.errstate(over="ignore", invalid="ignore"):
                    values = _row_wise_outer(np.multiply, numbers, values)
                indices = _row_wise_outer(np.add, stride * np.arange(numbers.shape[1])[None], indices)
            stride *= variable.width(all_levels)
        if not np.isfinite(values).all():
            raise DataError(f"The product {self._label(term)!r} is too large for a number. Use larger units.")
        return values if has_dummy is None else np.where(has_dummy[:, None], values, 0), indices

    def _label(self, term: Term) -> str:
        return ":".join(variable.node.label for variable, _ in self._variables_of(term))

    def require_memory(self, n_rows: int, n_values: float) -> None:
        """Refuse work on so many rows that needs `n_values` numbers at once, unless there is room for them."""
        needed = _BYTES_PER_VALUE * n_values
        if needed > _MIN_CHECKED_BYTES and needed > (free := memory.free_bytes()):
            raise DataError(
                f"The predictors expand to {n_rows:,} rows of {self.width:,} columns, which need at least "
                f"{memory.size_text(needed)} of memory, and there is room for {memory.size_text(free)}. "
                f"{self.widest_term_advice()}"
            )

    def widest_term_advice(self) -> str:
        """Name the term with the most columns, and say how to do with fewer."""
        width = max(self.term_widths)
        widest = self.terms[self.term_widths.index(width)]
        if width == 1:
            return "Leave some columns out, or use fewer rows."
        has_levels = any(variable.has_dummies for variable, _ in self._variables_of(widest))
        remedy = "Pool its rare levels with max_levels= (--max-levels)" if has_levels else "Make it smaller"
        return f"The widest term is {self._label(widest)!r}, with {width:,} columns. {remedy}, or leave it out."

    def _too_large(self, size: str, limit: str) -> DataError:
        return DataError(f"The formula expands to {size}, and the limit is {limit}. {self.widest_term_advice()}")


def _row_wise_outer(combine: np.ufunc, slow: np.ndarray, fast: np.ndarray) -> np.ndarray:
    """Combine every column of `slow` with every column of `fast`, whose index varies fastest in the result."""
    pairs = combine(slow[:, :, None], fast[:, None, :])
    return pairs.reshape(len(pairs), slow.shape[1] * fast.shape[1])


def assemble(
    terms: FormulaTerms, variables: dict[Node, Variable], constants: Constants, n_numeric_columns: int
) -> Encoding:
    """Make the encoding of some terms from their learned variables, and refuse one that is too wide."""
    _refuse_ratios(terms, variables)
    indices = {node: index for index, node in enumerate(variables)}
    ordered = tuple(variables.values())
    coded = _code_factors([tuple(indices[node] for node in term) for term in terms.terms], ordered, terms.intercept)
    encoding = Encoding(ordered, coded, terms.intercept, constants)
    if encoding.width > MAX_COLUMNS + n_numeric_columns:
        raise encoding._too_large(f"{encoding.width:,} columns", f"{MAX_COLUMNS:,} beyond the table's own")
    return encoding


def _refuse_ratios(terms: FormulaTerms, variables: dict[Node, Variable]) -> None:
    """Refuse a / b where no side is a factor. R nests one number in the other, which is hardly ever what is meant."""
    for text, nodes in terms.nestings.items():
        if all(node in variables and variables[node].levels is None for node in nodes):
            raise FormulaError(
                f"In a formula {text!r} nests one term in another, but both are numbers. "
                f"For a ratio put it inside I(), as in I({text}). For nesting write a + a:b."
            )


def _code_factors(terms: list[tuple[int, ...]], variables: tuple[Variable, ...], intercept: bool) -> tuple[Term, ...]:
    """Decide for each factor of each term whether it has a dummy for its baseline, by R's rule.

    A factor's dummies add up to 1, so with all of them a term would span its margin, which is the term without that
    factor. The baseline is therefore dropped if an earlier term contains the margin. The margin of a main effect is the
    constant. Without an intercept, the first factor keeps all its levels, and so spans the constant for the others.
    """
    earlier_terms_with: dict[int, set[int]] = defaultdict(set)  # by variable
    spans_constant = intercept
    coded = []
    for term_index, term in enumerate(terms):
        all_levels = []
        for index in term:
            is_factor = variables[index].has_dummies
            margin = [earlier_terms_with[other] for other in term if other != index]
            all_levels.append(is_factor and not (spans_constant and (not margin or set.intersection(*margin))))
            spans_constant |= is_factor
        for index in term:
            earlier_terms_with[index].add(term_index)
        coded.append(Term(term, tuple(all_levels)))
    return tuple(coded)


def main_effects(names: Sequence[str]) -> FormulaTerms:
    """Return the terms of a model with an intercept and each named column as it is."""
    return FormulaTerms(tuple((syntax.name(name),) for name in names), intercept=True)
