"""What `TreeClassifier` and `TreeRegressor` share: the fit, the rules, the drawing and the fitted attributes."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from islay.base import options
from islay.base.lazy import row_wise_method
from islay.base.options import Rule
from islay.design.rows import QueryRows
from islay.design.training import Training
from islay.docstrings import fill_docstring
from islay.errors import OptionError
from islay.reporting.summary import Summary, number
from islay.reporting.text import printable, shown
from islay.reporting.tree_figures import DiagramNode, TreeDiagram
from islay.runtime.job import Job
from islay.trees import report
from islay.trees.base import BlockTransform, TreeModel, normalized_importances
from islay.trees.cart import folds
from islay.trees.cart.pruning import CrossValidatedAlpha, PrunedTree, fit_tree
from islay.trees.cart.rules import RuleLine, RuleWriter, significant_digits
from islay.trees.core.sample import in_squared_units

_MAX_DRAWN_LEAVES = 16
_MAX_INDENTS = 60  # a deeper line gives its depth as a number
_RULE_DIGITS = 6
_DRAWN_DIGITS = 4
_N_TUNED_ALPHAS = 16
_ALPHAS = Rule("a list of numbers from 0 up", folds.are_non_negative_numbers)


class CartModel(TreeModel[PrunedTree]):
    _solution_type = PrunedTree
    _kind = "tree"
    _rules: ClassVar[dict[str, Rule]] = TreeModel._rules | {
        "ccp_alpha": options.NOT_NEGATIVE | options.one_of("cv", "1se"),
        "cv": options.whole_number(2, 10**9) | folds.FOLD_NUMBERS | folds.SPLITS,
        "prune_by": options.one_of("error", "gini"),
        "smoothing": options.NOT_NEGATIVE,
    }
    ccp_alpha: float | str
    cv: Any

    def _solve(self, training: Training, job: Job) -> PrunedTree:
        sample = self._training_sample(training, vars(self))
        limits = self._size_limits(sample.full_weights.sum(), sample.full_weights.min())
        alpha: float | CrossValidatedAlpha
        if isinstance(self.ccp_alpha, str):
            masks = folds.fold_masks(self.cv, training, sample, self._seed())
            alpha = CrossValidatedAlpha(masks, n_standard_errors=1 if self.ccp_alpha == "1se" else 0)
        else:
            alpha = self.ccp_alpha
        by_error_rate = getattr(self, "prune_by", "error") == "error"  # a regressor has no such option
        return fit_tree(sample, limits, alpha, by_error_rate, job)

    def _default_grid(self, training: Training, width: int, rows: float) -> options.ParamGrid:
        """Try alphas that are fractions of the root's error, as rpart's cp is, down to about half a row's part."""
        y, weights = training.y, training.weights
        if self._classifies:
            root_error = 1 - np.bincount(y, weights).max() / weights.sum()
        else:
            root_error = np.average(np.square(y - np.average(y, weights=weights)), weights=weights)
        fractions = np.geomspace(0.5, 0.5 / max(rows, 10), _N_TUNED_ALPHAS)
        return {"ccp_alpha": [*options.rounded(root_error * fractions), 0.0]}

    def _checked_options(self) -> dict[str, Any]:
        """A model file cannot hold a splitter, so the fit records only how many splits there were."""
        checked = super()._checked_options()
        if folds.SPLITS.accepts(self.cv):
            n_splits = len(self.cv) if isinstance(self.cv, Sequence) else getattr(self.cv, "n_splits", 10)
            checked["cv"] = max(n_splits, 2)
        return checked

    def _mean_response(self, queries: QueryRows, job: Job, finish: BlockTransform) -> np.ndarray:
        return self._solution.tree.predict(queries, job, finish)

    def _apply_along_path(self, X: Any, ccp_alphas: Sequence[float]) -> np.ndarray:
        """Return the node that would be each row's leaf at each alpha, of shape (n_alphas, n_samples)."""
        tree = self._solution.tree
        _ALPHAS.enforce("ccp_alphas", ccp_alphas)
        if min(ccp_alphas) < self.ccp_alpha_:
            raise OptionError(f"This tree is already pruned at {self.ccp_alpha_:g}. Fit with ccp_alpha=0 to go lower.")
        alphas = [float(alpha) / tree.unit / tree.unit for alpha in ccp_alphas]
        return self._run_on_rows(self._columns(X), lambda queries, job: tree.apply_along_path(queries, alphas, job))

    @row_wise_method
    @fill_docstring()
    def apply(self, X: Any) -> np.ndarray:
        """Return the leaf that each row falls in.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_samples,)
            Each row's leaf, as a label of the index of ``nodes_``.
        """
        return self._run_on_rows(self._columns(X), self._solution.tree.apply)

    def rules(self, max_leaves: int | None = None) -> str:
        """Return the tree as indented text.

        Parameters
        ----------
        max_leaves : int, default=None
            Show only the splits that lower the impurity most, up to this many leaves. By default all are shown.

        Returns
        -------
        str
            A line for each node, with the condition that leads to it. A leaf's line ends with its prediction and size,
            and "..." marks a node whose further splits are not shown.
        """
        (options.COUNT | options.NONE).enforce("max_leaves", max_leaves)
        writer = RuleWriter(self._solution, self._fitted.design, is_brief=False)
        return "\n".join(printable(self._rule_text(line)) for line in writer.lines(max_leaves))

    def _rule_text(self, line: RuleLine) -> str:
        text = "|   " * min(line.depth, _MAX_INDENTS)
        if line.depth > _MAX_INDENTS:
            text += f"[{line.depth}] "
        text += line.condition
        if not line.is_open:
            text += f": {self._node_label(line.node, _RULE_DIGITS)}"
            if self._solution.tree.left_children[line.node]:
                text += " ..."
        return text

    def _node_label(self, node: int, n_digits: int) -> str:
        tree, classes = self._solution.tree, self._fitted.design.response.classes
        output = tree.outputs[node]
        size = f"n = {shown(number(tree.weights[node], whole=True))}"
        if classes is None:
            return f"{significant_digits(output, n_digits)} ({size})"
        return f"{classes.names[output.argmax()]} ({output.max():.0%}, {size})"

    def _report(self) -> Summary:
        return report.tree_summary(self._fitted, self._importances)

    def _figure(self, X: Any, y: Any, axes: Any) -> Any:
        if axes is not None:
            return self._dependence_figure(X, y, axes)
        tree, design = self._solution.tree, self._fitted.design
        shades, is_split = tree.predictions, ~tree.is_leaf
        lines = RuleWriter(self._solution, design, is_brief=True).lines(_MAX_DRAWN_LEAVES)
        branches = [
            DiagramNode(depth, condition, self._node_label(node, _DRAWN_DIGITS), shades[node], is_open, is_split[node])
            for node, depth, condition, is_open in lines
        ]
        title = f"{design.response.name}: tree with {tree.n_leaves:,} {'leaf' if tree.n_leaves == 1 else 'leaves'}"
        note = ""
        if tree.n_leaves > _MAX_DRAWN_LEAVES:
            note = "The strongest splits are drawn. Dashed boxes are split further."
        classes = design.response.classes
        return TreeDiagram(title, note, branches, None if classes is None else classes.display_order)

    @property
    def n_leaves_(self) -> int:
        """The number of leaves after pruning."""
        return self._solution.tree.n_leaves

    @property
    def ccp_alpha_(self) -> float:
        """The alpha at which the tree is pruned."""
        return float(in_squared_units(self._solution.alpha, self._solution.tree.unit))

    @property
    def pruning_path_(self) -> pd.DataFrame:
        """The nested subtrees of the unpruned tree, largest first."""
        path, unit = self._solution.path, self._solution.tree.unit
        columns = {
            "alpha": in_squared_units(path.alphas, unit),
            "cp": path.alphas / (path.errors[-1] or 1),
            "leaves": path.n_leaves,
            "error": in_squared_units(path.errors, unit),
        }
        if len(path.cv_errors):
            columns["cv_error"] = in_squared_units(path.cv_errors, unit)
            columns["cv_standard_error"] = in_squared_units(path.cv_standard_errors, unit)
        return pd.DataFrame(columns)

    @property
    def nodes_(self) -> pd.DataFrame:
        """The nodes, depth first."""
        tree, design = self._solution.tree, self._fitted.design
        classes = design.response.classes
        table = pd.DataFrame(list(RuleWriter(self._solution, design, is_brief=False).lines())).set_index("node")
        nodes = table.index.to_numpy()
        predictions = tree.predictions[nodes]
        has_threshold = np.array([*(levels is None for levels in design.column_levels()), False])[
            tree.trees.split_columns
        ]
        return table.drop(columns="is_open").assign(
            parent=tree.parents[nodes],
            rows=tree.weights[nodes],
            deviance=in_squared_units(tree.sums_of_squares[nodes], tree.unit),
            prediction=predictions if classes is None else classes.array[predictions],
            predictor=np.array([*design.column_names(), None])[tree.trees.split_columns[nodes]],  # a leaf's is -1
            threshold=np.where(has_threshold, tree.trees.thresholds, np.nan)[nodes],
        )

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's fraction of the total decrease in impurity."""
        return self._in_input_order(self._importances)

    @property
    def _importances(self) -> np.ndarray:
        tree = self._solution.tree
        decrease = np.bincount(tree.trees.split_columns + 1, tree.impurity_decrease, self._fitted.design.width + 1)
        return normalized_importances(decrease[1:])
