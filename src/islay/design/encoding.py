"""Terms to a matrix: numbers as they are, factors in R's treatment coding, interactions as products."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate, pairwise, product

import numpy as np
from scipy import sparse

from islay.data.columns import Columns, Factor, Matrix, Values, level_places, rows_text
from islay.design.basis_terms import bases_in
from islay.design.call import Constants, Scope
from islay.design.expressions import evaluate
from islay.design.smooth_terms import is_carrier
from islay.errors import DataError, listing
from islay.formula import syntax
from islay.formula.grammar import parse_expression
from islay.formula.syntax import Node
from islay.formula.terms import Terms
from islay.results.records import require

MOST_COLUMNS = 100_000
MOST_VALUES = 2_000_000_000
_FEW_DUMMIES = 8  # so that comparing a row with each is quicker than placing its 1


@dataclass(frozen=True)
class Variable:
    """An expression that terms are made of; a factor has levels, the first of which is the baseline."""

    expression: str
    levels: tuple[str, ...] | None
    basis: int | None = None  # how many columns a term such as bs(x) has; 1 for a factor that is kept as codes

    @classmethod
    def of(cls, node: Node, levels: tuple[str, ...] | None, basis: int | None) -> "Variable":
        variable = cls(node.text, levels, basis)
        vars(variable)["node"] = node  # spares parsing it again
        return variable

    @property
    def has_dummies(self) -> bool:
        return self.levels is not None and self.basis is None

    @cached_property
    def node(self) -> Node:
        return parse_expression(self.expression)

    @cached_property
    def names(self) -> list[str]:
        return self.node.names()

    @cached_property
    def _level_places(self) -> dict[str, int]:
        return level_places(self.levels or ())

    @cached_property
    def is_bare_number(self) -> bool:
        inner = self.node.operands[0] if is_carrier(self.node) else self.node
        return inner.kind == "name" and self.levels is None and self.basis is None

    def width(self, all_levels: bool) -> int:
        if self.basis is not None:
            return self.basis
        return 1 if self.levels is None else len(self.levels) - (not all_levels)

    def suffixes(self, all_levels: bool) -> Sequence[str]:
        if self.basis is not None and self.basis != 1:
            return [str(place + 1) for place in range(self.basis)]
        return self.levels[not all_levels :] if self.levels and self.has_dummies else [""]

    def read(self, scope: Scope) -> tuple[np.ndarray, np.ndarray | None]:
        """Numbers, or each row's place among the levels; and the rows where 0 stands in for a missing value."""
        columns, known = scope.columns.where_known(self.names)
        if known is None:
            return self._coded(evaluate(self.node, scope), columns, columns.may_miss), None
        is_basis = self.levels is None and self.basis is not None
        coded = np.zeros((len(known), *[self.basis or 0] * is_basis), np.intp if self.has_dummies else float)
        if len(columns):
            coded[known] = self._coded(evaluate(self.node, Scope(columns, scope.constants)), columns, True)
        return coded, ~known

    def _coded(self, values: Values, columns: Columns, may_miss: bool) -> np.ndarray:
        basis = values.shape[1] if isinstance(values, np.ndarray) and values.ndim > 1 else None
        if isinstance(values, Factor) != (self.levels is not None) or (self.levels is None and basis != self.basis):
            raise DataError(f"{self.node.label!r} is not of the type that it had when the model was fitted.")
        if not isinstance(values, Factor):
            return values
        places = values.places_in(self.levels or (), self._level_places)
        if len(rows := np.flatnonzero(places < 0)) and columns.strangers is not None:
            usual = columns.strangers.stand_in(self.node.label, self.names, self.levels or (), columns.positions[rows])
            return np.where(places < 0, np.nan if may_miss and not self.has_dummies else usual, places)
        if len(rows):
            unseen = dict.fromkeys(np.array(values.levels)[values.codes[rows]])
            raise DataError(
                f"Column {self.node.label!r} has a level that the model has not seen: {listing(unseen)}, "
                f"{rows_text(columns.positions[rows])}. The known levels are {listing(self.levels or ())}. "
                "Correct the value, or fit again on rows that include it."
            )
        return places


@dataclass(frozen=True)
class Term:
    """A product of variables. A factor keeps all its levels where no earlier term covers its baseline."""

    variables: tuple[int, ...]
    all_levels: tuple[bool, ...]


@dataclass(frozen=True)
class Encoding:
    variables: tuple[Variable, ...]
    terms: tuple[Term, ...]
    intercept: bool
    constants: Constants

    def check(self, input_names: Sequence[str], trial: Columns) -> None:
        """Evaluating a row finds an unknown function, or constants that do not fit theirs."""
        known = set(input_names)
        for variable in self.variables:
            require(known.issuperset(variable.node.names()) and variable.levels != (), "formula")
            require(variable.basis in (None, 1) or (variable.levels is None and (variable.basis or 0) >= 0), "formula")
            with suppress(DataError):  # the row is only typical, and a term may be undefined there
                evaluate(variable.node, Scope(trial, self.constants))
        for term in self.terms:
            require(0 < len(term.variables) == len(term.all_levels), "list of terms")
            require(all(0 <= place < len(self.variables) for place in term.variables), "list of terms")
        require(self.width <= MOST_COLUMNS + len(known), "list of terms")

    def _parts(self, term: Term) -> list[tuple[Variable, bool]]:
        return [(self.variables[place], every) for place, every in zip(term.variables, term.all_levels, strict=True)]

    @cached_property
    def term_widths(self) -> list[int]:
        return [math.prod(variable.width(every) for variable, every in self._parts(term)) for term in self.terms]

    @cached_property
    def _edges(self) -> list[int]:
        return list(accumulate(self.term_widths, initial=0))

    @property
    def width(self) -> int:
        return self._edges[-1]

    @cached_property
    def filled(self) -> int:
        """The most values of a row that are not 0."""
        return sum(
            math.prod(1 if variable.has_dummies else variable.width(True) for variable, _ in self._parts(term))
            for term, width in zip(self.terms, self.term_widths, strict=True)
            if width
        )

    def column_names(self) -> list[str]:
        """As R names them, with a term's first variable varying fastest."""
        names = []
        for term in self.terms:
            parts = [[v.node.label + suffix for suffix in v.suffixes(every)] for v, every in self._parts(term)]
            names += [":".join(reversed(combination)) for combination in product(*reversed(parts))]
        return names

    def term_columns(self) -> list[tuple[str, slice, tuple[str, ...] | None]]:
        """Each term's label and columns, and its levels if it is one factor."""
        return [
            (
                self._label(term),
                slice(*edge),
                self.variables[term.variables[0]].levels if len(term.variables) == 1 else None,
            )
            for term, edge in zip(self.terms, pairwise(self._edges), strict=True)
        ]

    def column_levels(self) -> list[tuple[str, ...] | None]:
        """For each column, the levels that its values are places among, or None for numbers."""
        firsts = (self.variables[term.variables[0]] for term in self.terms)
        levels = (None if variable.has_dummies else variable.levels for variable in firsts)
        return [own for own, width in zip(levels, self.term_widths, strict=True) for _ in range(width)]

    def knots(self, name: str) -> np.ndarray:
        """The knots and cuts of the terms in a column."""
        calls = [call for variable in self.variables for call, basis in bases_in(variable.node) if basis.has_knots]
        own = [call for call in calls if call.operands[:1] == (syntax.name(name),)]
        return np.unique([knot for node in own for knot in self.constants[node.text][2:]])

    def matrix(self, columns: Columns) -> Matrix:
        if len(columns) * self.width > MOST_VALUES:
            raise self._too_large(f"{len(columns):,} rows of {self.width:,} columns", f"{MOST_VALUES:,} values")
        scope = Scope(columns, self.constants)
        read = cache(lambda place: self.variables[place].read(scope))
        matrix = np.zeros((len(columns), self.width), order="F")
        for term, (start, stop) in zip(self.terms, pairwise(self._edges), strict=True):
            first = self.variables[term.variables[0]]
            if len(term.variables) == 1 and first.is_bare_number and first.names[0] not in columns.factors:
                matrix[:, start] = np.asarray(columns[first.names[0]])
                continue
            coded, gaps = zip(*map(read, term.variables), strict=True)
            self._fill(matrix[:, start:stop], term, coded)
            for rows in gaps:
                if rows is not None:
                    matrix[rows, start:stop] = np.nan
        return matrix

    def _fill(self, block: np.ndarray, term: Term, coded: Sequence[np.ndarray]) -> None:
        """`block` comes as zeros, by columns."""
        (count, width), is_single = block.shape, len(coded) == 1
        if is_single and not self.variables[term.variables[0]].has_dummies:
            block[:] = coded[0].reshape(count, -1)
        elif is_single and min(count, width) <= _FEW_DUMMIES:
            block.T[:] = np.arange(width)[:, None] + (not term.all_levels[0]) == coded[0]
        elif width:
            values, places = self._entries(term, coded)
            if values.shape[1] == width:
                block[:] = values
            else:
                block.T.reshape(-1)[places * count + np.arange(count)[:, None]] = values

    def sparse_matrix(self, columns: Columns) -> Matrix:
        """`matrix`, of rows with no missing value. Each has `filled` entries, though some may be 0."""
        scope, count = Scope(columns, self.constants), len(columns)
        coded = [variable.read(scope)[0] for variable in self.variables]
        values, places = np.zeros((self.filled, count)), np.zeros((self.filled, count), np.int32)
        start = used = 0
        for term, width in zip(self.terms, self.term_widths, strict=True):
            if width:
                own, own_places = self._entries(term, [coded[place] for place in term.variables])
                span = slice(used, used + own.shape[1])
                values[span], places[span] = own.T, start + own_places.T
                start, used = start + width, span.stop
        parts = values.T.ravel(), places.T.ravel(), used * np.arange(count + 1, dtype=np.int32)
        return sparse.csr_array(parts, (count, self.width))

    def _entries(self, term: Term, coded: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Each row's products of its numbers, or 0 at a baseline, and the term's columns in which they stand."""
        values, places, stride = np.ones((1, 1)), np.zeros((1, 1), np.intp), 1
        is_coded: np.ndarray | None = None  # whether a row is off every baseline
        for column, (variable, all_levels) in zip(coded, self._parts(term), strict=True):
            if not variable.has_dummies:
                own = column.reshape(len(column), -1)
                with np.errstate(over="ignore", invalid="ignore"):
                    values = _crossed(np.multiply, own, values)
                places = _crossed(np.add, stride * np.arange(own.shape[1])[None], places)
            else:
                level = column - (not all_levels)
                places = places + stride * np.maximum(level, 0)[:, None]
                is_coded = level >= 0 if is_coded is None else is_coded & (level >= 0)
            stride *= variable.width(all_levels)
        if not np.isfinite(values).all():
            raise DataError(f"The product {self._label(term)!r} is too large for a number. Use larger units.")
        return values if is_coded is None else np.where(is_coded[:, None], values, 0), places

    def _label(self, term: Term) -> str:
        return ":".join(variable.node.label for variable, _ in self._parts(term))

    def _too_large(self, size: str, limit: str) -> DataError:
        widest = self.terms[self.term_widths.index(max(self.term_widths))]
        return DataError(
            f"The formula expands to {size}, and the limit is {limit}. "
            f"Its widest term is {self._label(widest)!r}: leave it out, or merge its levels."
        )


def _crossed(combine: np.ufunc, slow: np.ndarray, fast: np.ndarray) -> np.ndarray:
    """Every pair of columns, row by row."""
    pairs = combine(slow[:, :, None], fast[:, None, :])
    return pairs.reshape(len(pairs), -1)


def learn_encoding(terms: Terms, columns: Columns, weights: np.ndarray, levels_as_codes: bool) -> Encoding:
    scope = Scope(columns, {}, weights)
    nodes = dict.fromkeys(node for term in terms.terms for node in term)
    crossed = {node for term in terms.terms if len(term) > 1 for node in term}
    variables = {
        node: _learn_variable(node, scope, is_carrier(node) or (levels_as_codes and node not in crossed))
        for node in nodes
    }
    return assemble(terms, variables, scope.constants, len(columns.number_names))


def assemble(terms: Terms, variables: dict[Node, Variable], constants: Constants, own_columns: int) -> Encoding:
    places, ordered = {node: place for place, node in enumerate(variables)}, tuple(variables.values())
    coded = _code_factors([tuple(places[node] for node in term) for term in terms.terms], ordered, terms.intercept)
    encoding = Encoding(ordered, coded, terms.intercept, constants)
    if encoding.width > MOST_COLUMNS + own_columns:
        raise encoding._too_large(f"{encoding.width:,} columns", f"{MOST_COLUMNS:,} beyond the table's own")
    return encoding


def _learn_variable(node: Node, scope: Scope, as_codes: bool) -> Variable:
    columns, known = scope.columns.where_known(node.names())
    if known is not None and scope.weights is not None:
        if not known.any() and (node.kind != "name" or node.label in columns.factors):
            raise DataError(f"{node.label!r} is missing in every row. Leave it out.")
        scope = Scope(columns, scope.constants, scope.weights[known])
    return variable_of(node, evaluate(node, scope), as_codes)


def variable_of(node: Node, values: Values, as_codes: bool) -> Variable:
    if not isinstance(values, Factor):
        return Variable.of(node, None, values.shape[1] if values.ndim > 1 else None)
    # As in R, truth has both its levels even where the rows show only one.
    levels = ("FALSE", "TRUE") if values.labels.dtype == bool else values.without_unused().levels
    return Variable.of(node, levels, 1 if as_codes else None)


def _code_factors(terms: list[tuple[int, ...]], variables: tuple[Variable, ...], intercept: bool) -> tuple[Term, ...]:
    """R's rule: a factor drops its baseline if the term without it lies within an earlier term."""
    earlier_terms_with: dict[int, set[int]] = defaultdict(set)
    constant_is_covered = intercept
    coded = []
    for number, term in enumerate(terms):
        all_levels = []
        for place in term:
            others = [earlier_terms_with[other] for other in term if other != place]
            is_factor = variables[place].has_dummies
            covered = not is_factor or (constant_is_covered and (not others or set.intersection(*others)))
            all_levels.append(not covered)
            constant_is_covered |= is_factor
        for place in term:
            earlier_terms_with[place].add(number)
        coded.append(Term(term, tuple(all_levels)))
    return tuple(coded)


def main_effects(names: Sequence[str]) -> Terms:
    return Terms(tuple((syntax.name(name),) for name in names), intercept=True)
