"""Variables: the expressions that terms are made of, each with what it learned from the training rows.

In ``y ~ log(x) * g`` the variables are log(x) and g, and the terms are log(x), g and log(x):g. A variable's values are
numbers, a basis of several columns such as ns(x, 4), or a factor. This module learns a factor's levels, and decides
what stands for a value that is missing or a level that is unseen. `design.terms.encoding` multiplies variables into
the columns of the design matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from islay.data.columns import LOGICAL_LEVELS, Columns, Factor, Values, level_indices
from islay.design.coding import Coding
from islay.design.handling import Handling
from islay.design.terms.basis_terms import BASES
from islay.design.terms.call import Constants, Scope
from islay.design.terms.contrasts import CONTRASTS
from islay.design.terms.expressions import evaluate, is_indicator
from islay.design.terms.factor_terms import contrast_of, is_factor_call
from islay.design.terms.functions import CALENDAR_PARTS
from islay.design.terms.known_rows import is_imputed_by_mean, known_rows
from islay.design.terms.smooth_terms import is_covariate_term
from islay.errors import DataError, counted
from islay.formula.grammar import parse_expression
from islay.formula.syntax import Node
from islay.records import Floats, require, stored

POOLED_LEVEL = "(other)"
MISSING_LEVEL = "(missing)"
AVERAGE = -1
"""The code of a row that has no level, and counts as the weighted average of all levels."""
NO_LEVELS = Factor(np.empty(0, np.intp), np.empty(0, object))
_MIN_UNPOOLED_ROWS = 5  # once a factor is pooled, a level with fewer rows is pooled too


@dataclass(frozen=True)
class Variable:
    """An expression that terms are made of. `levels` and `basis` say what its values are:

    ==========  =========  ==============================================
    `levels`    `basis`    Values
    ==========  =========  ==============================================
    None        None       numbers
    None        k          a basis of k columns, such as bs(x)
    a tuple     None       a factor, encoded as dummy variables
    a tuple     1          a factor, kept as one column of codes
    ==========  =========  ==============================================

    A factor's first level is the baseline. The levels that were kept from the data may be followed by one for all the
    `pooled` ones, and then by one for missing values.

    `shares` are the levels' shares of the training weight, which define the average level that an unseen level counts
    as. A tree has no average level, and treats an unseen level as missing. But if its training rows had missing values,
    then being missing is informative, and it takes the level at `fallback_code`, the most frequent, instead. If the
    fit has pooled or encoded the factor's rare levels, that code is `AVERAGE`, and an unseen level is one of those.

    `is_ordered` says that a tree splits the factor by the order of its levels, or that a smooth's `by` has a first
    level to compare the others with. Dummies ignore an order, so it is not recorded for them.

    `is_random` says that the factor only groups random effects. An unseen level then has the code NaN, and no effect.

    `contrast` names the entry of `CONTRASTS` that takes the place of treatment coding. It compares the kept levels
    only, and the levels for pooled and for missing values each keep a dummy.

    A numeric variable such as end - start is imputed by its `mean`, for the reasons that `is_imputed_by_mean` gives.
    """

    expression: str
    levels: tuple[str, ...] | None
    basis: int | None = None
    shares: Floats | None = stored(default=None)
    pooled: tuple[str, ...] = stored(default=())
    has_missing_level: bool = stored(default=False)
    fallback_code: int | None = stored("stand_in", default=None)
    mean: Floats | None = stored(default=None)
    is_ordered: bool = stored(default=False)
    contrast: str | None = stored(default=None)
    is_random: bool = stored(default=False)

    @classmethod
    def of(cls, node: Node, levels: tuple[str, ...] | None, basis: int | None, is_ordered: bool = False) -> "Variable":
        variable = cls(node.text, levels, basis, is_ordered=is_ordered)
        vars(variable)["node"] = node  # fills the cached property, which spares parsing the text again
        return variable

    def check(self) -> None:
        n_levels = len(self.levels or ())
        require(self.levels != () and self.n_kept_levels >= 0, "list of levels")
        require(self.basis in (None, 1) or (self.levels is None and (self.basis or 0) >= 0), "formula")
        require(
            self.shares is None or (self.shares.shape == (n_levels,) and (self.shares >= 0).all()), "list of levels"
        )
        require(self.fallback_code is None or AVERAGE <= self.fallback_code < n_levels, "list of levels")
        require(not self.is_ordered or (self.levels and self.basis == 1 and not self.pooled), "list of levels")
        require(not self.is_random or (self.levels and self.basis == 1), "list of levels")
        require(self.mean is None or (self.levels is None and self.mean.shape == (self.width(True),)), "formula")
        if self.contrast is not None:
            require(self.contrast in CONTRASTS and self.has_dummies, "contrast")
            require(2 <= self.n_kept_levels <= CONTRASTS[self.contrast].max_levels, "contrast")

    @property
    def n_kept_levels(self) -> int:
        """The number of levels, without those for pooled and for missing values."""
        return len(self.levels or ()) - bool(self.pooled) - self.has_missing_level

    @property
    def has_dummies(self) -> bool:
        return self.levels is not None and self.basis is None

    def is_one_hot(self, all_levels: bool) -> bool:
        """Return whether its columns are dummies. As in R, a contrast does not apply where a term needs all levels."""
        return self.has_dummies and (all_levels or self.contrast is None)

    @cached_property
    def contrast_matrix(self) -> np.ndarray:
        """The encoded columns of each level under the `contrast`, of shape (n_levels, n_levels - 1)."""
        assert self.contrast is not None
        n_kept = self.n_kept_levels
        return block_diag(CONTRASTS[self.contrast].matrix(n_kept), np.eye(self.width(True) - n_kept))

    @cached_property
    def node(self) -> Node:
        return parse_expression(self.expression)

    @cached_property
    def _inner(self) -> Node:
        """The expression without the parentheses that mark a smooth's covariate."""
        return self.node.operands[0] if is_covariate_term(self.node) else self.node

    @cached_property
    def names(self) -> list[str]:
        """The columns that the variable reads."""
        return self.node.names()

    @cached_property
    def is_indicator(self) -> bool:
        """Whether it is is.na() of a column."""
        return is_indicator(self._inner)

    @property
    def is_calendar_factor(self) -> bool:
        """Whether it is a term such as factor(month(day))."""
        if not (self.node.kind == "call" and self.node.value == "factor" and len(self.node.operands) == 1):
            return False
        part = self.node.operands[0]
        return part.kind == "call" and part.value in CALENDAR_PARTS and part.operands[0].kind == "name"

    @cached_property
    def is_bare_number(self) -> bool:
        """Whether it is a numeric column as it stands, which needs no evaluation."""
        return self._inner.kind == "name" and self.levels is None and self.basis is None

    @cached_property
    def may_have_unseen_levels(self) -> bool:
        """Whether new rows can bring a new level. Bins cover every number, and a comparison has no third result."""
        if self.levels is None or self._inner.kind == "name":
            return self.levels is not None
        return self._inner.value == "factor" or not (self._inner.value in BASES or self.levels[:2] == LOGICAL_LEVELS)

    @cached_property
    def kept_levels(self) -> tuple[str, ...]:
        return (self.levels or ())[: self.n_kept_levels]

    @cached_property
    def _level_codes(self) -> dict[str, int]:
        """The code of each level that the fit saw. The pooled ones share the code after the kept levels."""
        return dict.fromkeys(level_indices(self.pooled), self.n_kept_levels) | level_indices(self.kept_levels)

    def codes_of(self, values: Factor) -> np.ndarray:
        """Return each row's index among the levels, or -1 if it is unseen or missing."""
        if values.levels == self.kept_levels:  # as in the training rows, for which no spellings need be matched
            return values.codes
        return values.indices_in(self.kept_levels, self._level_codes)

    def width(self, all_levels: bool) -> int:
        """Return the number of encoded columns. A factor's baseline has one only with `all_levels`."""
        if self.basis is not None:
            return self.basis
        if self.levels is None:
            return 1
        return len(self.levels) if all_levels else len(self.levels) - 1

    def suffixes(self, all_levels: bool) -> Sequence[str]:
        """Return what R appends to the variable's label to name each of its columns."""
        if self.basis is not None and self.basis != 1:
            return [str(index + 1) for index in range(self.basis)]
        if self.levels and self.contrast is not None and not all_levels:
            numbers = range(1, self.n_kept_levels)
            return [*map(CONTRASTS[self.contrast].suffix, numbers), *self.levels[self.n_kept_levels :]]
        if self.levels and self.has_dummies:
            return self.levels if all_levels else self.levels[1:]
        return [""]

    def read(
        self, columns: Columns, constants: Constants, imputed: Columns | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Evaluate the variable on some rows, and return its numbers or codes and a mask of the missing ones.

        `imputed` are the same rows with their missing values filled in, or None if the model does not impute. The mask
        is None unless values stay missing, as they do for trees. The values under it mean nothing.
        """
        if self.is_indicator:
            return self._coded(evaluate(self.node, Scope(columns, constants))), None
        takes_medians = self.levels is None and self.mean is None
        source = imputed if imputed is not None and takes_medians else columns
        known, is_known = known_rows(self.node, Scope(source, constants))
        if is_known is None:
            return self._coded(evaluate(self.node, known)), None

        n_rows = len(is_known)
        shape = (n_rows, self.basis) if self.levels is None and self.basis is not None else (n_rows,)
        coded = np.zeros(shape, np.intp if self.has_dummies else float)
        if len(known.columns):
            coded[is_known] = self._coded(evaluate(self.node, known))
        if imputed is None:
            return coded, ~is_known
        if self.mean is not None:
            coded[~is_known] = self.mean
        elif self.has_missing_level:
            coded[~is_known] = len(self.levels or ()) - 1
        else:  # no training row was missing
            coded[~is_known] = self._unseen_code
        return coded, None

    @property
    def _unseen_code(self) -> float:
        if self.is_random:
            return np.nan
        if self.shares is None:
            raise DataError(f"{self.node.label!r} has a level that the model has not seen.")
        if self.has_dummies:
            return AVERAGE
        return np.nan if self.fallback_code is None else self.fallback_code

    def _coded(self, values: Values) -> np.ndarray:
        """Check that the values have the type of the fit, and replace a factor by its codes."""
        basis = values.shape[1] if isinstance(values, np.ndarray) and values.ndim > 1 else None
        if isinstance(values, Factor) != (self.levels is not None) or (self.levels is None and basis != self.basis):
            raise DataError(f"{self.node.label!r} is not of the type that it had when the model was fitted.")
        if not isinstance(values, Factor):
            return values
        codes = self.codes_of(values)
        return np.where(codes < 0, self._unseen_code, codes) if codes.min(initial=0) < 0 else codes


class WeightedValues(NamedTuple):
    """A variable's values on the training rows where it is known, or on a few rows that summarise those."""

    values: Values
    weights: np.ndarray
    missing_weight: float  # the total weight of the other rows


def learn_variable(node: Node, known: WeightedValues, as_codes: bool, handling: Handling, coding: Coding) -> Variable:
    """Learn a variable from its training values. With `as_codes`, a factor is one column of codes and not dummies."""
    values = known.values
    if not isinstance(values, Factor):
        variable = Variable.of(node, None, values.shape[1] if values.ndim > 1 else None)
        if is_imputed_by_mean(node) and handling.imputes_for(coding):
            return replace(variable, mean=np.atleast_1d(known.weights @ values / known.weights.sum()))
        return variable
    # As in R, a logical variable has both its levels even where the rows show only one.
    levels = LOGICAL_LEVELS if values.labels.dtype == bool else values.without_unused().levels
    is_ordered = values.is_ordered and as_codes
    variable = Variable.of(node, levels, 1 if as_codes else None, is_ordered)
    if handling.needs_level_totals:
        totals = np.bincount(variable.codes_of(values), known.weights, len(levels))
        variable = _with_level_totals(variable, totals, known.missing_weight, handling, coding)
    # A tree splits on levels, so contrasts mean nothing to it.
    return variable if as_codes or coding.levels_as_codes else _with_contrast(variable)


def _with_contrast(variable: Variable) -> Variable:
    """Record the contrast that C() asks for. A single level has nothing to be compared with."""
    name, label = contrast_of(variable.node), variable.node.label
    if name not in CONTRASTS or variable.n_kept_levels < 2:
        return variable
    if variable.n_kept_levels > (limit := CONTRASTS[name].max_levels):
        raise DataError(f"{label!r} has {variable.n_kept_levels:,} levels, and this contrast takes at most {limit:,}.")
    if name == "poly" and variable.pooled:
        raise DataError(f"{label!r} needs all its levels in their order, but some are pooled. Raise max_levels.")
    return replace(variable, contrast=name)


def _with_level_totals(
    variable: Variable, totals: np.ndarray, missing_weight: float, handling: Handling, coding: Coding
) -> Variable:
    """Pool a factor's rare levels, add a level for its missing values, and record the levels' shares of the weight."""
    levels = variable.levels or ()
    pooled: tuple[str, ...] = ()
    if handling.max_levels is not None and len(levels) > handling.max_levels:
        is_kept = np.zeros(len(levels), bool)
        is_kept[np.argsort(-totals, kind="stable")[: handling.max_levels - 1]] = True
        is_kept &= totals >= min(_MIN_UNPOOLED_ROWS, totals.max())
        pooled = tuple(compress(levels, ~is_kept))
        levels = (*compress(levels, is_kept), POOLED_LEVEL)
        totals = np.append(totals[is_kept], totals[~is_kept].sum())
    # A tree needs no level for missing values, unless the factor would otherwise have no level at all.
    has_missing_level = bool(missing_weight) and not (coding.allows_missing and levels)
    if has_missing_level:
        levels = (*levels, MISSING_LEVEL)
        totals = np.append(totals, missing_weight)
    learned = replace(
        variable,
        levels=levels,
        shares=totals / totals.sum(),
        pooled=pooled,
        has_missing_level=has_missing_level,
        fallback_code=int(totals.argmax()) if missing_weight and coding.allows_missing else None,
        is_ordered=variable.is_ordered and not pooled,  # the level for the pooled ones has no place in the order
    )
    vars(learned)["node"] = variable.node
    return learned


def no_values(node: Node, is_factor_column: bool, handling: Handling) -> Values:
    """Return empty values for a variable that is missing in every training row, as can happen in a fold.

    A plain column becomes a constant. Other expressions are refused, since they would have nothing to learn from.
    """
    inner = node.operands[0] if is_covariate_term(node) else node
    if handling.missing == "impute" and (is_factor_column or is_factor_call(inner)):
        return NO_LEVELS
    if inner.kind != "name" or is_factor_column:
        raise DataError(f"{node.label!r} is missing in every row. Leave it out.")
    return np.empty(0)


def pooling_notes(variables: Sequence[Variable]) -> tuple[str, ...]:
    """Return a note for the summary that names the factors whose rare levels were pooled, if there are any."""
    pooled = {
        variable.node.label: f"{variable.node.label!r} keeps {variable.n_kept_levels:,} of its "
        + counted(variable.n_kept_levels + len(variable.pooled), "level")
        for variable in variables
        if variable.pooled
    }
    return (f"Rare levels are pooled as {POOLED_LEVEL!r}: {', '.join(pooled.values())}.",) if pooled else ()
