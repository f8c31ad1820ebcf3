"""What `TreeClassifier` and `TreeRegressor` share: the fit, pruning and the fitted attributes."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from islay.base import folds, options
from islay.base.lazy import row_wise_method
from islay.base.options import Rule
from islay.base.tasks import m_estimates
from islay.design.rows import QueryRows
from islay.design.training import Training
from islay.docstrings import fill_docstring
from islay.errors import OptionError
from islay.reporting.summary import Summary
from islay.runtime.job import Job
from islay.trees import report
from islay.trees.base import BlockTransform, TreeModel, normalized_importances
from islay.trees.cart.display import CartDisplay
from islay.trees.cart.pruning import CrossValidatedAlpha, PrunedTree, fit_tree
from islay.trees.cart.tree import CartSettings
from islay.trees.core.sample import in_squared_units
from islay.trees.dependence import LeafSums
from islay.trees.factors.encoding import encoded_queries, source_columns
from islay.trees.shapley import TreeSum

_N_TUNED_ALPHAS = 16
_ALPHAS = Rule("a list of numbers from 0 up", folds.are_non_negative_numbers)


class CartModel(TreeModel[PrunedTree]):
    _solution_type = PrunedTree
    _kind = "tree"
    _rules: ClassVar[dict[str, Rule]] = TreeModel._rules | {
        "criterion": options.one_of("gini", "entropy"),
        "max_leaf_nodes": options.whole_number(2, 10**9) | options.NONE,
        "n_leaves": options.COUNT | options.NONE,
        "ccp_alpha": options.NOT_NEGATIVE | options.one_of("cv", "1se"),
        "cv": folds.CV,
        "prune_by": options.one_of("error", "gini", "entropy"),
        "smoothing": options.NOT_NEGATIVE,
    }
    max_leaf_nodes: int | None
    n_leaves: int | None
    ccp_alpha: float | str
    cv: Any

    def _solve(self, training: Training, job: Job) -> PrunedTree:
        if isinstance(self.ccp_alpha, str):
            training = folds.rows_to_fold(self.cv, training)
        sample = self._training_sample(training, vars(self))
        settings = CartSettings(
            limits=self._size_limits(sample.full_weights.sum(), sample.full_weights.min()),
            max_leaves=None if self.max_leaf_nodes is None else int(self.max_leaf_nodes),
            # A regressor has neither of these options.
            uses_entropy=getattr(self, "criterion", None) == "entropy",
            prune_by=getattr(self, "prune_by", "error"),
        )
        if isinstance(self.ccp_alpha, str):
            masks = folds.fold_masks(self.cv, training, sample.y if sample.n_classes else None, self._seed())
            return fit_tree(sample, settings, CrossValidatedAlpha(masks, 1 if self.ccp_alpha == "1se" else 0), job)
        unpruned = fit_tree(sample, settings, None, job)
        return unpruned.pruned_at(self.ccp_alpha) if self.n_leaves is None else unpruned.pruned_to(self.n_leaves)

    def _default_grid(self, training: Training, width: int, rows: float) -> options.ParamGrid:
        """Try alphas that are fractions of the root's error, as rpart's cp is, down to about half a row's part."""
        if self.n_leaves is not None:  # the size is fixed, and so is the alpha
            return {}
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
        if self.n_leaves is not None and self.ccp_alpha != 0:
            raise OptionError("n_leaves and ccp_alpha both say how far to prune. Give only one of them.")
        return checked | {"cv": folds.recorded_cv(self.cv)}

    def _tree_sum(self, class_index: int | None) -> TreeSum:
        tree = self._solution.tree
        return TreeSum(
            tree.trees, tree.trees.roots, tree.outputs if class_index is None else tree.outputs[:, class_index]
        )

    def _mean_response(self, queries: QueryRows, job: Job, finish: BlockTransform) -> np.ndarray:
        return self._solution.tree.predict(encoded_queries(queries, self._solution.encoding), job, finish)

    def _leaf_sums(self) -> LeafSums:
        tree = self._solution.tree
        outputs = tree.outputs.reshape(len(tree.outputs), -1)
        if smoothing := self._fitted.options.get("smoothing"):
            outputs = m_estimates(outputs, tree.weights, outputs[0], smoothing)
        return LeafSums(tree.trees, 1, False, lambda leaves: outputs[leaves[:, 0].astype(np.intp)])

    def _apply_along_path(self, X: Any, ccp_alphas: Sequence[float]) -> np.ndarray:
        """Return the node that would be each row's leaf at each alpha, of shape (n_alphas, n_samples)."""
        tree = self._solution.tree
        _ALPHAS.enforce("ccp_alphas", ccp_alphas)
        self._require_reachable(min(ccp_alphas))
        alphas = [float(alpha) / tree.unit / tree.unit for alpha in ccp_alphas]
        return self._run_on_tree_rows(X, lambda queries, job: tree.apply_along_path(queries, alphas, job))

    def _run_on_tree_rows(self, X: Any, function: Callable[[QueryRows, Job], np.ndarray]) -> np.ndarray:
        encoding = self._solution.encoding
        return self._run_on_rows(
            self._columns(X), lambda queries, job: function(encoded_queries(queries, encoding), job)
        )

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
        return self._run_on_tree_rows(X, self._solution.tree.apply)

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
        return self._display.rules(max_leaves)

    def prune(self, *, n_leaves: int | None = None, ccp_alpha: float | None = None) -> Self:
        """Return a copy of the fitted tree that is pruned further, to a size or at an alpha.

        It needs no data, and gives the tree that a fit with the same option would. This estimator is not changed.

        Parameters
        ----------
        n_leaves : int, default=None
            Take the subtree of ``pruning_path_`` that has this many leaves. If there is none, take the next larger
            one, as R's ``prune.tree(best=)`` does, or else the whole tree.
        ccp_alpha : float, default=None
            Prune at this alpha instead. It may not be below ``ccp_alpha_``.

        Returns
        -------
        estimator
            A fitted tree of the same class. It keeps the whole ``pruning_path_``, with any cross-validated errors.
        """
        fitted = self._fitted
        if n_leaves is not None and ccp_alpha is None:
            options.COUNT.enforce("n_leaves", n_leaves)
            if n_leaves > self.n_leaves_ and fitted.solution.alpha:
                raise OptionError(
                    f"This tree is already pruned, and n_leaves={n_leaves} is more than the {self.n_leaves_:,} that it "
                    "has left. Fit with that n_leaves instead."
                )
            solution = fitted.solution.pruned_to(n_leaves)
        elif ccp_alpha is not None and n_leaves is None:
            options.NOT_NEGATIVE.enforce("ccp_alpha", ccp_alpha)
            self._require_reachable(ccp_alpha)
            solution = fitted.solution.pruned_at(ccp_alpha)
        else:
            raise OptionError("prune needs either n_leaves or ccp_alpha, and not both.")
        chosen = fitted.options | {"n_leaves": n_leaves, "ccp_alpha": ccp_alpha or 0.0, "n_jobs": self.n_jobs}
        pruned = copy.copy(self).set_params(**chosen)
        pruned._fit_ = replace(fitted, options=chosen, solution=solution)
        return pruned

    def _require_reachable(self, alpha: float) -> None:
        if alpha < self.ccp_alpha_:
            raise OptionError(f"This tree is already pruned at {self.ccp_alpha_:g}. Fit with ccp_alpha=0 to go lower.")

    @property
    def _display(self) -> CartDisplay:
        return CartDisplay.of(self._solution, self._fitted.design)

    def _report(self) -> Summary:
        return report.tree_summary(self._fitted, self._importances)

    def _figure(self, X: Any, y: Any, axes: Any) -> Any:
        if axes is not None:
            return self._dependence_figure(X, y, axes)
        return self._display.diagram("tree")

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
        return self._display.nodes()

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's fraction of the total decrease in impurity."""
        return self._in_input_order(self._importances)

    @property
    def _importances(self) -> np.ndarray:
        tree = self._solution.tree
        columns = source_columns(tree.trees, self._solution.encoding)
        decrease = np.bincount(columns + 1, tree.impurity_decrease, self._fitted.design.width + 1)
        return normalized_importances(decrease[1:])
