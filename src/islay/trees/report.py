"""The summaries of single trees, forests and boosting."""

from collections.abc import Mapping, Sequence

import numpy as np

from islay.base.fitted import Fitted
from islay.design.design import Design
from islay.errors import counted, listing
from islay.reporting.summary import Summary, SummaryTable, number
from islay.reporting.text import Cell
from islay.trees.base import normalized_importances
from islay.trees.cart.display import CartDisplay
from islay.trees.cart.pruning import PrunedTree
from islay.trees.core.sample import in_squared_units
from islay.trees.factors.encoding import FactorEncoding
from islay.trees.forest.forest import Forest
from islay.trees.forest.out_of_bag import TOO_FEW_OUT_OF_BAG

_MAX_LISTED_LEAVES = 20
_MAX_LISTED_SUBTREES = 20
_MAX_LISTED_FACTORS = 20
IMPURITY_CAVEAT = "Impurity importance favours predictors with many values."


def error_name(design: Design) -> str:
    return "mean squared error" if design.response.classes is None else "error rate"


def importance_table(
    names: Sequence[str], columns: Mapping[str, np.ndarray], impurity_label: str = "Impurity decrease"
) -> SummaryTable:
    """List the predictors in descending order of the first column."""
    order = np.argsort(-next(iter(columns.values())), kind="stable")
    rows = [(names[int(index)], *(number(values[index]) for values in columns.values())) for index in order]
    labels = {"impurity": impurity_label, "standard_error": "Std. error"}
    return SummaryTable("importance", ("predictor", *columns), rows, labels=labels)


def factor_notes(design: Design, encoding: FactorEncoding | None, n_offsets: int = 0) -> list[str]:
    """Say which factors the fit left out, and which had their rare levels pooled or encoded."""
    if encoding is None:
        return []
    names = design.column_names()
    varying = {column: table for column, table in encoding.lookups.items() if (table != table[0]).any()}
    used = {
        encoding.sources[column]
        for column in range(len(encoding.sources))
        if column in varying or column not in encoding.lookups
    }
    by_means = {encoding.sources[column] for column in varying if not encoding.n_levels[column]}
    sentences = {
        "Left out, since their many levels differ no more than noise would": set(range(design.width - n_offsets))
        - used,
        "Rare levels are split by their cross-fitted mean responses in": by_means,
        "Rare levels are pooled in": {encoding.sources[column] for column in varying} - by_means,
    }
    return [
        f"{words}: {listing([names[column] for column in sorted(columns)], _MAX_LISTED_FACTORS)}."
        for words, columns in sentences.items()
        if columns
    ]


def tree_summary(fitted: Fitted[PrunedTree], importances: np.ndarray) -> Summary:
    fit, design, options = fitted.solution, fitted.design, fitted.options
    tree, path = fit.tree, fit.path
    facts: dict[str, Cell] = {
        "criterion": "entropy" if tree.uses_entropy else None,
        "leaves": tree.n_leaves,
        "alpha": float(in_squared_units(fit.alpha, tree.unit)),
        "training_error": float(in_squared_units(tree.training_error("error"), tree.unit)),
    }
    tables = [_splits_table(fit, design)]
    notes = [f"The training error is the {error_name(design)}."]
    if tree.n_leaves > _MAX_LISTED_LEAVES:
        notes.append(f"The {_MAX_LISTED_LEAVES - 1} strongest splits are shown; rules() gives them all.")
    if len(path.cv_errors):
        chosen = max(int(np.searchsorted(path.alphas, fit.alpha, side="right")) - 1, 0)
        facts["cross_validated_error"] = float(in_squared_units(path.cv_errors[chosen], tree.unit))
        tables.append(_pruning_table(fit, chosen))
    if isinstance(options["ccp_alpha"], str):
        notes.append("Alpha was chosen by the cross-validated error, so that figure is a little optimistic.")
    elif options["n_leaves"] not in (None, tree.n_leaves):
        taken = "the next larger one" if tree.n_leaves > options["n_leaves"] else "the whole tree"
        notes.append(f"No subtree of the pruning path has {options['n_leaves']:,} leaves, so this is {taken}.")
    elif not any(options[name] for name in ("ccp_alpha", "n_leaves", "max_depth", "max_leaf_nodes")):
        notes.append("The tree is not pruned, so it fits noise. ccp_alpha='cv' prunes it by cross-validation.")
    tables.append(importance_table(design.column_names(), {"impurity": normalized_importances(importances)}))
    notes += factor_notes(design, fit.encoding)
    title = "Classification tree" if tree.classifies else "Regression tree"
    return Summary(title, facts, tuple(tables), tuple(notes), labels={"cross_validated_error": "Cross-validated error"})


def _splits_table(fit: PrunedTree, design: Design) -> SummaryTable:
    tree, classes = fit.tree, design.response.classes
    rows: list[tuple[Cell, ...]] = []
    for line in CartDisplay.of(fit, design).lines(_MAX_LISTED_LEAVES, is_brief=True):
        output = tree.outputs[line.node]
        prediction = (float(output),) if classes is None else (classes.names[output.argmax()], float(output.max()))
        end = "" if line.is_open else "..." if tree.left_children[line.node] else "leaf"
        rows.append(("| " * line.depth + line.condition, number(tree.weights[line.node], whole=True), *prediction, end))
    prediction_columns = ("prediction",) if classes is None else ("prediction", "share")
    return SummaryTable(
        "splits", ("condition", "rows", *prediction_columns, "end"), rows, labels={"share": "Proportion"}
    )


def _pruning_table(fit: PrunedTree, chosen: int) -> SummaryTable:
    """List the chosen subtree and some others, smallest first. Small subtrees differ most, so more are listed."""
    path = fit.path
    n_subtrees = len(path.alphas)
    figures = in_squared_units([path.alphas, path.errors, path.cv_errors, path.cv_standard_errors], fit.tree.unit)
    listed = np.union1d(n_subtrees - np.geomspace(1, n_subtrees, _MAX_LISTED_SUBTREES).round().astype(int), [chosen])
    rows = [(int(path.n_leaves[index]), *figures[:, index].tolist()) for index in listed[::-1]]
    columns = ("leaves", "alpha", "training_error", "cv_error", "standard_error")
    return SummaryTable("pruning", columns, rows, labels={"cv_error": "CV error", "standard_error": "Std. error"})


def forest_summary(fitted: Fitted[Forest], title: str) -> Summary:
    forest, design = fitted.solution, fitted.design
    out_of_bag = forest.out_of_bag
    facts: dict[str, Cell] = {
        "trees": len(forest.trees),
        "predictors_tried_at_each_split": forest.max_features,
        "mean_leaves": forest.trees.mean_leaves,
        "out_of_bag_error": number(float(in_squared_units(out_of_bag.error, forest.unit))),
        "out_of_bag_r_squared": None if len(forest.class_totals) else number(out_of_bag.score),
        "correlation_between_trees": number(out_of_bag.correlation),
    }
    labels = {"out_of_bag_error": "Out-of-bag error", "out_of_bag_r_squared": "Out-of-bag R squared"}
    notes = [f"The error is the {error_name(design)}. The correlation is that of two trees' out-of-bag predictions."]
    if not len(out_of_bag.curve_errors):
        notes = [f"There is no out-of-bag error. {TOO_FEW_OUT_OF_BAG}"]
    elif n_always_in_bag := int(np.count_nonzero(out_of_bag.n_trees == 0)):
        notes.append(f"The error leaves out {counted(n_always_in_bag, 'row')} that every tree was grown on.")
    columns = {"impurity": normalized_importances(forest.impurity_decrease)}
    if forest.permutation_importance.size:
        means, standard_errors = in_squared_units(forest.permutation_importance, forest.unit)
        columns = {"permutation": means, "standard_error": standard_errors} | columns
        notes.append(
            "Permutation importance is the increase in a tree's out-of-bag error when a predictor is shuffled."
        )
    else:
        notes.append(f"{IMPURITY_CAVEAT} importance=True adds permutation importance, which does not.")
    notes += factor_notes(design, forest.encoding)
    return Summary(title, facts, (importance_table(design.column_names(), columns),), tuple(notes), labels=labels)
