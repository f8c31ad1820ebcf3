"""The single trees of a fitted forest, as `estimators_` gives them."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pandas as pd

from islay.docstrings import fill_docstring
from islay.errors import counted
from islay.trees.base import TreeModel
from islay.trees.forest.display import ForestTreeDisplay
from islay.trees.forest.forest import Forest

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ForestTree:
    """One tree of a fitted forest or of bagging.

    A forest keeps only the splits and the leaves' values, so nodes have no sizes, and only leaves have predictions.
    Nor does it list the predictors that had missing values, so a condition says "or missing" only if the forest shows
    that there were some. Shallow trees may not show it, but ``takes_missing`` in ``nodes_`` always holds.

    Attributes
    ----------
    n_leaves_ : int
        The number of leaves.
    nodes_ : DataFrame
        The nodes, depth first. Each has its ``depth``, the ``condition`` that leads to it, its ``parent``, and whether
        it ``takes_missing`` values of its parent's predictor. A leaf has its ``prediction``. A split has its
        ``predictor``, and its ``threshold`` if that is a number.
    """

    def __init__(self, forest: TreeModel[Forest], index: int) -> None:
        self._forest = forest
        self._index = index

    def __repr__(self) -> str:
        return f"<tree {self._index} of a {type(self._forest).__name__}, n_leaves_={self.n_leaves_}>"

    @cached_property
    def _display(self) -> ForestTreeDisplay:
        return ForestTreeDisplay.of(self._forest._solution, self._index, self._forest._fitted.design)

    @cached_property
    def _alone(self) -> Any:
        """The forest with only this tree and no smoothing, which reads new rows just as the whole forest does."""
        fitted, alone = self._forest._fitted, copy.copy(self._forest)
        solution = replace(fitted.solution, trees=fitted.solution.trees.single(self._index))
        alone._fit_ = replace(fitted, options=fitted.options | {"smoothing": 0.0}, solution=solution)
        return alone

    @property
    def n_leaves_(self) -> int:
        """The number of leaves."""
        return int(self._forest._solution.trees.single(self._index).mean_leaves)

    @property
    def nodes_(self) -> pd.DataFrame:
        """The nodes, depth first."""
        return self._display.nodes()

    def rules(self, max_leaves: int | None = None) -> str:
        """Return the tree as indented text.

        Parameters
        ----------
        max_leaves : int, default=None
            Show only the splits nearest the root, up to this many leaves. By default all are shown.

        Returns
        -------
        str
            A line for each node, with the condition that leads to it. A leaf's line ends with its prediction, and "..."
            marks a node whose further splits are not shown.
        """
        return self._display.rules(max_leaves)

    @fill_docstring()
    def plot(self, *, ax: Any = None) -> "Figure":
        """Draw the tree, or the top of a large one.

        Parameters
        ----------
        {ax}

        Returns
        -------
        matplotlib.figure.Figure
            The figure, to be saved or shown.
        """
        from islay.plots import draw

        return draw(self._display.diagram(f"{self._forest._kind}, tree {self._index}"), ax)

    @fill_docstring()
    def predict(self, X: Any) -> np.ndarray:
        """Return this tree's prediction for each row.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted responses, whose mean over the trees is the forest's, or the predicted labels.
        """
        return self._alone.predict(X)


class ForestClassificationTree(ForestTree):
    """A `ForestTree` that predicts classes, and so also has ``classes_`` and probabilities."""

    @property
    def classes_(self) -> np.ndarray:
        """The forest's labels, sorted."""
        return self._alone.classes_

    @fill_docstring()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the class proportions of each row's leaf.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The proportions, in the order of ``classes_``. Their mean over the trees is the forest's probability,
            before any smoothing.
        """
        return self._alone.predict_proba(X)


class ForestTrees(Sequence[ForestTree]):
    """A fitted forest's trees. Each is made when it is asked for, and shares the forest's arrays."""

    def __init__(self, forest: TreeModel[Forest]) -> None:
        self._forest = copy.copy(forest)  # so that a later fit of the estimator does not change these trees
        self._indices = range(len(forest._solution.trees))

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'tree')} of a {type(self._forest).__name__}>"

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> ForestTree: ...

    @overload
    def __getitem__(self, index: slice) -> list[ForestTree]: ...

    def __getitem__(self, index: int | slice) -> ForestTree | list[ForestTree]:
        if isinstance(index, slice):
            return [self[position] for position in self._indices[index]]
        try:
            position = self._indices[index]
        except IndexError:
            raise IndexError(f"There is no tree {index}. They are numbered from 0 to {len(self) - 1:,}.") from None
        return (ForestClassificationTree if self._forest._classifies else ForestTree)(self._forest, position)
