"""One tree as text, as a drawing and as a table, whether it was fitted alone or is one of a forest's."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from islay.base import options
from islay.design.design import Design
from islay.reporting.summary import number
from islay.reporting.text import printable, shown
from islay.reporting.tree_figures import DiagramNode, TreeDiagram
from islay.trees.cart.best_first import best_first_splits
from islay.trees.cart.pruning import PrunedTree
from islay.trees.cart.rules import RuleLine, RuleWriter, significant_digits
from islay.trees.cart.tree import CartTree
from islay.trees.core.layout import Trees
from islay.trees.core.sample import in_squared_units
from islay.trees.factors.encoding import FactorEncoding, source_columns

_MAX_DRAWN_LEAVES = 16
_MAX_INDENTS = 60  # a deeper line gives its depth as a number
_RULE_DIGITS = 6
_DRAWN_DIGITS = 4


@dataclass(frozen=True)
class TreeDisplay(ABC):
    """Shows a tree. A subclass adds what it knows of the nodes. `RuleWriter` explains the first five fields."""

    trees: Trees
    encoding: FactorEncoding | None
    design: Design
    half_ranges: np.ndarray
    has_missing: np.ndarray
    outputs: np.ndarray  # each node's mean response or class probabilities, or NaN where they are not known

    _splits_shown: ClassVar[str]  # names the splits that have the highest priorities

    @abstractmethod
    def _priorities(self) -> np.ndarray:
        """Return a number for each node. Where not all splits can be shown, those with the highest go first."""

    @abstractmethod
    def _label(self, node: int, n_digits: int) -> str:
        """Return the words for a node whose children are not shown."""

    @abstractmethod
    def _node_columns(self) -> dict[str, np.ndarray]:
        """Return the columns that the subclass adds to the table of nodes."""

    @property
    def n_leaves(self) -> int:
        return (len(self.trees.nodes) + 1) // 2

    def _writer(self, is_brief: bool) -> RuleWriter:
        return RuleWriter(self.trees, self.encoding, self.design, self.half_ranges, self.has_missing, is_brief)

    def lines(self, max_leaves: int | None, is_brief: bool) -> Iterator[RuleLine]:
        """Yield the nodes depth first, as far as `max_leaves` allows."""
        writer = self._writer(is_brief)
        if max_leaves is None:
            return writer.lines()
        return writer.lines(best_first_splits(self.trees.left_children, self._priorities(), max_leaves))

    def rules(self, max_leaves: int | None) -> str:
        (options.COUNT | options.NONE).enforce("max_leaves", max_leaves)
        return "\n".join(printable(self._rule_text(line)) for line in self.lines(max_leaves, is_brief=False))

    def _rule_text(self, line: RuleLine) -> str:
        text = "|   " * min(line.depth, _MAX_INDENTS)
        if line.depth > _MAX_INDENTS:
            text += f"[{line.depth}] "
        text += line.condition
        if not line.is_open:
            text += f": {self._label(line.node, _RULE_DIGITS)}"
            if self.trees.left_children[line.node]:
                text += " ..."
        return text

    def _prediction_text(self, node: int, n_digits: int, *details: str) -> str:
        """Return a node's prediction, followed in parentheses by its probability and any details."""
        output, classes = self.outputs[node], self.design.response.classes
        if classes is None:
            text = significant_digits(output, n_digits)
        else:
            text, details = classes.names[output.argmax()], (f"{output.max():.0%}", *details)
        return f"{text} ({', '.join(details)})" if details else text

    def diagram(self, name: str) -> TreeDiagram:
        """Return the drawing. `name` stands for the tree in its title."""
        branches = [
            DiagramNode(
                depth=line.depth,
                condition=line.condition,
                label=self._label(line.node, _DRAWN_DIGITS),
                shade=self._predictions[line.node],
                is_open=line.is_open,
                is_cut_short=bool(self.trees.left_children[line.node]),
            )
            for line in self.lines(_MAX_DRAWN_LEAVES, is_brief=True)
        ]
        response = self.design.response
        title = f"{response.name}: {name} with {self.n_leaves:,} {'leaf' if self.n_leaves == 1 else 'leaves'}"
        note = ""
        if self.n_leaves > _MAX_DRAWN_LEAVES:
            note = f"The {self._splits_shown} are drawn. Dashed boxes are split further."
        return TreeDiagram(title, note, branches, None if response.classes is None else response.classes.display_order)

    def nodes(self) -> pd.DataFrame:
        """Return a table of the nodes, depth first."""
        trees, design = self.trees, self.design
        predictions = self._predictions
        if (classes := design.response.classes) is not None:
            is_known = ~np.isnan(predictions)
            labels = classes.array[np.nan_to_num(predictions).astype(np.intp)]
            predictions = labels if is_known.all() else np.where(is_known, labels.astype(object), np.array(None))
        # A leaf's column is -1, which picks the last entry of these.
        names = np.array([*design.column_names(), np.nan], object)
        is_number = np.array([*(levels is None for levels in design.column_levels()), False])
        sources = source_columns(trees, self.encoding)
        columns = {
            "parent": trees.parents,
            **self._node_columns(),
            "prediction": predictions,
            "predictor": names[sources],
            "threshold": np.where(is_number[sources], trees.thresholds, np.nan),
        }
        table = pd.DataFrame(list(self.lines(None, is_brief=False))).set_index("node").drop(columns="is_open")
        return table.assign(**{name: values[table.index] for name, values in columns.items()})

    @cached_property
    def _predictions(self) -> np.ndarray:
        """Each node's mean response or the index of its class, or NaN if that is not known."""
        outputs = self.outputs
        return outputs if outputs.ndim == 1 else np.where(np.isnan(outputs[:, 0]), np.nan, outputs.argmax(axis=1))


@dataclass(frozen=True)
class CartDisplay(TreeDisplay):
    """Shows a tree that was fitted alone, and so knows every node's size, prediction and impurity."""

    tree: CartTree

    _splits_shown = "strongest splits"

    @classmethod
    def of(cls, fit: PrunedTree, design: Design) -> "CartDisplay":
        return cls(fit.tree.trees, fit.encoding, design, fit.half_ranges, fit.has_missing, fit.tree.outputs, fit.tree)

    def _priorities(self) -> np.ndarray:
        return self.tree.impurity_decrease

    def _label(self, node: int, n_digits: int) -> str:
        return self._prediction_text(node, n_digits, f"n = {shown(number(self.tree.weights[node], whole=True))}")

    def _node_columns(self) -> dict[str, np.ndarray]:
        return {"rows": self.tree.weights, "deviance": in_squared_units(self.tree.deviances, self.tree.unit)}
