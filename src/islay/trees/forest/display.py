"""Showing one of a forest's trees, which holds only its splits and the values of its leaves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from islay.design.design import Design
from islay.design.terms.variables import AVERAGE
from islay.trees.cart.display import TreeDisplay
from islay.trees.core.layout import Trees, columns_where
from islay.trees.core.node_loops import ANY_SET
from islay.trees.core.votes import class_probabilities
from islay.trees.factors.encoding import FactorEncoding, by_source, source_columns
from islay.trees.forest.forest import Forest


@dataclass(frozen=True)
class ForestTreeDisplay(TreeDisplay):
    """The strength of a split is not known, so a large tree is shown from the top down, a level at a time."""

    _splits_shown = "top splits"

    @classmethod
    def of(cls, forest: Forest, index: int, design: Design) -> "ForestTreeDisplay":
        tree = forest.trees.single(index)
        return cls(
            tree,
            forest.encoding,
            design,
            _half_ranges(tree, forest.encoding, design),
            _has_missing(forest, design),
            _outputs(tree, forest),
        )

    def _priorities(self) -> np.ndarray:
        depths = [0]
        for parent in self.trees.parents[1:].tolist():
            depths.append(depths[parent] + 1)
        return -np.array(depths)

    def _label(self, node: int, n_digits: int) -> str:
        if self.trees.left_children[node]:
            return f"{self._n_leaves_below[node]:,} leaves"
        return self._prediction_text(node, n_digits)

    def _node_columns(self) -> dict[str, np.ndarray]:
        trees = self.trees
        takes_missing = np.zeros(len(trees.nodes), bool)
        splits = np.flatnonzero(trees.left_children)
        takes_missing[trees.left_children[splits] + self._writer(is_brief=False).missing_sides(splits)] = True
        takes_missing[0] = True
        return {"takes_missing": takes_missing}

    @cached_property
    def _n_leaves_below(self) -> list[int]:
        counts = (self.trees.left_children == 0).astype(int).tolist()
        for node, parent in reversed(list(enumerate(self.trees.parents.tolist()))[1:]):
            counts[parent] += counts[node]
        return counts


def _has_missing(forest: Forest, design: Design) -> np.ndarray:
    """Return the columns that are known to have had missing values. A forest keeps no list of them, only traces."""
    is_set_apart = by_source(forest.trees.sets_missing_apart, forest.encoding, design.width) > 0
    return is_set_apart | columns_where(design, lambda variable: variable.fallback_code not in (None, AVERAGE))


def _outputs(tree: Trees, forest: Forest) -> np.ndarray:
    """Return each leaf's mean response or class probabilities, and NaN for a split. `Trees` says how they are held."""
    is_leaf, n_classes = tree.left_children == 0, len(forest.class_totals)
    values = tree.values[is_leaf]
    if not n_classes:
        at_leaves = values * forest.unit
    else:
        votes = values[:, None] if n_classes == 2 else _proportions(values, tree.leaf_proportions, n_classes)
        at_leaves = class_probabilities(votes, forest.class_totals)
    outputs = np.full((len(is_leaf), *at_leaves.shape[1:]), np.nan)
    outputs[is_leaf] = at_leaves
    return outputs


def _proportions(values: np.ndarray, leaf_proportions: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the leaves' proportions of three classes or more. Each turn reads one class of every mixed leaf."""
    proportions = (values[:, None] == np.arange(n_classes)).astype(float)
    leaves = np.flatnonzero(values < 0)
    rows = (-1 - values[leaves]).astype(np.intp)
    while len(leaves):
        labels = leaf_proportions[rows, 0].astype(np.intp)
        has_more = labels >= 0
        proportions[leaves, np.where(has_more, labels, -1 - labels)] = leaf_proportions[rows, 1]
        leaves, rows = leaves[has_more], rows[has_more] + 1
    return proportions


def _half_ranges(tree: Trees, encoding: FactorEncoding | None, design: Design) -> np.ndarray:
    """Return half of each column's range. That of a term such as log(x) is not kept, so its thresholds stand in."""
    half_ranges = np.zeros(design.width)
    is_numeric = (tree.tests > 0) & (tree.tests & ANY_SET == 0) & np.isfinite(tree.thresholds)
    np.maximum.at(half_ranges, source_columns(tree, encoding)[is_numeric], np.abs(tree.thresholds[is_numeric]))
    inputs = design.inputs
    by_name = dict(zip(inputs.number_names, inputs.high / 2 - inputs.low / 2, strict=True))
    return np.array([by_name.get(name, other) for name, other in zip(design.column_names(), half_ranges, strict=True)])
