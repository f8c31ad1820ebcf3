"""Random intercepts and slopes (mgcv's bs="re").

A random effect has a coefficient for each group, and its penalty is their sum of squares. That is the same as taking
them for independent normal draws with the variance scale / lambda, so REML's choice of lambda estimates the variance
component. A slope's coefficients multiply a numeric column.

Reference: Wood (2017), Generalized Additive Models, second edition, sections 3.5.2 and 5.8.
"""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from islay.design.design import Design
from islay.design.terms.smooth_terms import covariates, is_random_effect
from islay.errors import DataError, IslayWarning
from islay.formula.syntax import Node
from islay.gam.smooths.call import SmoothCall
from islay.gam.smooths.smooth import Smooth
from islay.records import Integers, require

_PADDING = 2  # A band of the design is four columns wide, and starts at an even one.


class GroupedRows(NamedTuple):
    """Each row's group, and what multiplies the group's coefficient. That is 0 in a group that the fit did not see."""

    groups: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, kw_only=True)
class RandomEffect(Smooth):
    """`factors` are the indices in an encoded row of one or two factors' codes, and `sizes` their numbers of levels.

    The groups are the levels of one factor, or the pairs of levels of two that occur in the training rows. `pairs`
    then holds those in order, each as first * sizes[1] + second.
    """

    is_random = True

    factors: tuple[int, ...]
    sizes: tuple[int, ...]
    pairs: Integers | None

    @property
    def covariates(self) -> tuple[int, ...]:
        return self.factors

    @property
    def n_coefficients(self) -> int:
        return self.sizes[0] if self.pairs is None else len(self.pairs)

    @property
    def dimension(self) -> int:
        return self.n_coefficients

    @property
    def n_columns(self) -> int:
        return self.n_coefficients + self.n_coefficients % 2 + _PADDING

    @property
    def n_penalties(self) -> int:
        return 1

    @property
    def can_raise_k(self) -> bool:
        return False

    def diagonalise(self, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.eye(self.n_columns, self.n_coefficients), np.ones((1, self.n_coefficients))

    def grouped(self, X: np.ndarray, first_column: int = 0) -> GroupedRows:
        """Read encoded rows, of which X holds the columns from `first_column` on."""
        codes = _combined_codes(X, [column - first_column for column in self.factors], self.sizes)
        is_seen = ~np.isnan(codes)
        groups = np.where(is_seen, codes, 0).astype(np.int64)
        if self.pairs is not None:
            positions = np.minimum(np.searchsorted(self.pairs, groups), len(self.pairs) - 1)
            is_seen &= self.pairs[positions] == groups
            groups = positions
        values = 1.0 if self.multiplier is None else X[:, self.multiplier - first_column]
        return GroupedRows(groups, np.where(is_seen, values, 0.0))

    def group_names(self, design: Design) -> list[str]:
        """Return each group's level, or its two levels joined by a colon."""
        first, *others = (design.column_levels()[column] or () for column in self.factors)
        if self.pairs is None:
            return list(first)
        return [f"{first[a]}:{others[0][b]}" for a, b in zip(*np.divmod(self.pairs, self.sizes[1]), strict=True)]

    def check(self, design: Design, n_parametric: int) -> None:
        super().check(design, n_parametric)
        levels = design.column_levels()
        require(len(self.factors) == 1 + (self.pairs is not None) and self.df is None, "random effect")
        require(self.sizes == tuple(len(levels[column] or ()) for column in self.factors), "random effect")
        require(min(self.sizes) > 0, "random effect")
        if (pairs := self.pairs) is not None:
            require(pairs.ndim == 1 and len(pairs) and (np.diff(pairs) > 0).all(), "random effect")
            require(pairs[0] >= 0 and pairs[-1] < self.sizes[0] * self.sizes[1], "random effect")


def _combined_codes(X: np.ndarray, columns: list[int], sizes: tuple[int, ...]) -> np.ndarray:
    return X[:, columns[0]] if len(columns) == 1 else X[:, columns[0]] * sizes[1] + X[:, columns[1]]


def random_effect(request: SmoothCall) -> RandomEffect:
    """Build the random effect that a call asks for. A numeric argument makes it a slope."""
    call, index = request.call, request.index
    if given := sorted(request.options.keys() - {"bs"}):
        raise call.misuse(f"has a coefficient for each level, and so takes no {given[0]}")
    fields = request.common_fields()
    names = list(map(_label, request.nodes))
    # Beside a trend s(year), the years' random effects keep their factor(), so that the two have different names.
    curves = (other for other in index.training.specials if other.value == "s" and not is_random_effect(other))
    if not any(names == [node.label for node in covariates(curve)] for curve in curves):
        fields["label"] = f"s({', '.join(names)})"
    factors, sizes = [], []
    for node in request.nodes:
        if (levels := index.levels[column := index.column(node)]) is not None:
            if not index.variable(node).is_random:
                raise call.misuse(f"needs factor({node.text}), since {node.label!r} is also the by of a smooth")
            factors.append(column)
            sizes.append(len(levels))
        elif "multiplier" not in fields:
            fields["multiplier"] = column
        elif factors or node != request.nodes[-1]:
            raise call.misuse("can have a slope in only one column")
    if not factors:
        raise call.misuse("needs a factor for its groups. If numbers stand for them, put that column inside factor()")
    if len(factors) < len(request.nodes) and index.levels[index.column(request.nodes[-1])] is None:
        _warn_if_ids(request)
    pairs = None
    if len(factors) == 2:
        rows = index.training.rows(index.job)
        pairs = rows.fold(lambda block: np.unique(_combined_codes(block.X, factors, tuple(sizes))), np.union1d)
        pairs = pairs.astype(np.int64)
    effect = RandomEffect(factors=tuple(factors), sizes=tuple(sizes), pairs=pairs, **fields)
    if effect.n_coefficients < 2:
        raise DataError(f"{call.node.text!r} has only one group, which shows no variance. Leave the term out.")
    return effect


def _warn_if_ids(request: SmoothCall) -> None:
    """mgcv takes a slope's column in either place, but whole numbers in the second may be plots within sites."""
    (group, node), index = request.nodes, request.index
    column = index.column(node)
    rows = index.training.rows(index.job)
    if node.kind == "name" and not rows.fold(lambda block: np.count_nonzero(block.X[:, column] % 1)):
        warnings.warn(
            f"s({_label(group)}, {node.label}) is a random slope in {node.label!r}, which holds whole numbers. If they "
            f"name groups, write factor({node.text}). If a slope is meant, put that column first.",
            IslayWarning,
            stacklevel=2,
        )


def _label(node: Node) -> str:
    """Name a column without the factor() around it, which a random effect implies."""
    is_plain_factor = node.kind == "call" and node.value == "factor" and len(node.operands) == 1
    return (node.operands[0] if is_plain_factor else node).label
