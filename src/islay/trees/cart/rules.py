"""A tree's splits in words, such as "x < 2.5", "size <= medium" or "g in {a, b} or missing"."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from islay.data.dates import date_labels
from islay.design.design import Design
from islay.trees.core.layout import Trees, ordered_columns
from islay.trees.core.node_loops import ANY_SET, DEFAULT_RIGHT, LISTED_SET
from islay.trees.factors.encoding import MISSING, FactorEncoding, source_columns

_MAX_BRIEF_LEVELS = 4
_MIN_DAYS_TO_ROUND = 30  # the half range above which a brief rule drops the time of day
_MIN_DIGITS = 4
_MAX_DIGITS = 15
_DIGITS_OF_RANGE = 5  # a brief threshold has enough digits to give about this many within its column's range
_LEFT, _RIGHT = 0, 1

_KeysByColumn = dict[int, list[int]]
"""For each factor that is split above a node, the keys that can reach it: a level's index plus 1, or 0 for missing."""


class RuleLine(NamedTuple):
    node: int
    depth: int
    condition: str  # what leads to the node from its parent
    is_open: bool  # whether its children are listed too


@dataclass(frozen=True)
class RuleWriter:
    """Writes the condition of each node. Brief rules round thresholds, and name only a few of many levels."""

    trees: Trees  # one tree
    encoding: FactorEncoding | None  # A split on an encoded factor is written as the levels that it sends each way.
    design: Design
    half_ranges: np.ndarray  # for each column; it sets the digits of a brief threshold
    has_missing: np.ndarray  # for each column: whether its conditions say where missing values go
    is_brief: bool

    @cached_property
    def _names(self) -> Sequence[str]:
        return self.design.column_names()

    @cached_property
    def _levels(self) -> list[tuple[str, ...] | None]:
        return self.design.column_levels()

    @cached_property
    def _is_ordered(self) -> np.ndarray:
        return ordered_columns(self.design)

    @cached_property
    def _columns(self) -> np.ndarray:
        return source_columns(self.trees, self.encoding)

    @cached_property
    def _lookups(self) -> list[np.ndarray | None]:
        """The lookup table of each node's column, if it has one."""
        lookups = {} if self.encoding is None else self.encoding.lookups
        return [lookups.get(column) for column in self.trees.split_columns.tolist()]

    @cached_property
    def _thresholds(self) -> np.ndarray:
        return self.trees.thresholds

    def lines(self, is_opened: np.ndarray | None = None) -> Iterator[RuleLine]:
        """Yield the nodes depth first. With a mask, the children of only the marked splits are listed."""
        left_children = self.trees.left_children
        stack: list[tuple[int, int, str, _KeysByColumn]] = [(0, 0, "all rows", {})]
        while stack:
            node, depth, condition, reachable = stack.pop()
            left = int(left_children[node])
            is_open = left > 0 and (is_opened is None or bool(is_opened[node]))
            yield RuleLine(node, depth, condition, is_open)
            if is_open:
                for side in (_RIGHT, _LEFT):
                    stack.append((left + side, depth + 1, *self._condition(node, side, reachable)))

    def missing_sides(self, splits: np.ndarray) -> np.ndarray:
        """Return the side to which each of those splits sends a missing value."""
        return np.array([self._sides(node, np.zeros(1, np.int64))[0] for node in splits], np.intp)

    def _condition(self, node: int, side: int, reachable: _KeysByColumn) -> tuple[str, _KeysByColumn]:
        """Return the condition for one side of a split, and the keys that can reach that child."""
        column = int(self._columns[node])
        name, levels = self._names[column], self._levels[column]
        has_missing = bool(self.has_missing[column])
        if levels is None:
            takes_missing = has_missing and side == self.trees.tests[node] & DEFAULT_RIGHT
            return self._comparison(column, float(self._thresholds[node]), side, takes_missing), reachable
        keys = reachable.get(column, list(range(0 if has_missing else 1, len(levels) + 1)))
        keys = np.compress(self._sides(node, np.array(keys, np.int64)) == side, keys).tolist()
        side_levels = [levels[key - 1] for key in keys if key]
        if not self._is_ordered[column] or len(side_levels) < 2:
            condition = self._membership(name, side_levels, 0 in keys)
        elif math.isfinite(self._thresholds[node]):
            condition = f"{name} >= {side_levels[0]}" if side == _RIGHT else f"{name} <= {side_levels[-1]}"
            condition += " or missing" if 0 in keys else ""
        else:
            condition = f"{name} is not missing"
        return condition, reachable | {column: keys}

    def _sides(self, node: int, keys: np.ndarray) -> np.ndarray:
        """Return the side to which a split sends each of a factor's keys, as the compiled `side_of_set` does."""
        trees = self.trees
        set_start, test = int(trees.nodes[node, 0]), int(trees.tests[node])
        default_side = test & DEFAULT_RIGHT
        table = self._lookups[node]
        values = np.where(keys > 0, keys - 1, np.nan) if table is None else table[keys + MISSING]
        if not test & ANY_SET:  # a factor that is ordered, has two levels or is encoded by means is split as a number
            return np.where(np.isnan(values), default_side, values >= self._thresholds[node])
        keys = np.nan_to_num(values + 1).astype(np.int64)
        if test & LISTED_SET:
            is_member = np.isin(keys, trees.sets[set_start + 1 :][: trees.sets[set_start]])
        else:
            is_member = (trees.sets[set_start + (keys >> 6)] >> (keys & 63)) & 1
        return is_member ^ default_side

    def _comparison(self, column: int, threshold: float, side: int, takes_missing: bool) -> str:
        name = self._names[column]
        if not math.isfinite(threshold):
            return f"{name} is {'missing' if takes_missing else 'not missing'}"
        condition = f"{name} {'>=' if side == _RIGHT else '<'} {self._threshold_text(column, threshold)}"
        return f"{condition} or missing" if takes_missing else condition

    def _threshold_text(self, column: int, threshold: float) -> str:
        half_range = self.half_ranges[column]
        if self.design.inputs.is_date(self._names[column]):
            if self.is_brief and half_range > _MIN_DAYS_TO_ROUND:
                threshold = math.ceil(threshold)  # a whole day is before noon of day d if it is before day d + 1
            return date_labels(np.array([threshold]), "s")[0]
        n_digits = _MAX_DIGITS
        if self.is_brief and half_range > 0 and threshold:
            needed = _DIGITS_OF_RANGE + math.log10(abs(threshold)) - math.log10(half_range)
            n_digits = int(np.clip(needed, _MIN_DIGITS, _MAX_DIGITS))
        return significant_digits(threshold, n_digits)

    def _membership(self, name: str, levels: list[str], takes_missing: bool) -> str:
        if not levels:
            return f"{name} is missing" if takes_missing else f"{name} is a new level"
        if self.is_brief and len(levels) > _MAX_BRIEF_LEVELS:
            n_named = _MAX_BRIEF_LEVELS - 1
            levels = [*levels[:n_named], f"{len(levels) - n_named:,} more"]
        condition = f"{name} = {levels[0]}" if len(levels) == 1 else f"{name} in {{{', '.join(levels)}}}"
        return f"{condition} or missing" if takes_missing else condition


def significant_digits(value: float, n_digits: int) -> str:
    """Write a number rounded to so many digits, with an exponent only if it is very large or very small."""
    rounded = float(f"{value:.{n_digits}g}")
    return f"{rounded:.{_MAX_DIGITS}g}"
