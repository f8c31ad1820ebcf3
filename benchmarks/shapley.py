"""Shapley values of forests and boosting, against shap's TreeExplainer.

shap is given islay's own trees, with the same rows and the same background, so both compute the same numbers. It works
in single precision, where a value next to a threshold can change sides, so the columns are rounded to their ranks.
Building its explainer is not timed.
"""

import argparse
import time
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import shap
from scipy.stats import rankdata

import islay
from benchmarks import tables


class Workload(NamedTuple):
    name: str
    model: object
    table: object
    train_rows: int  # shap numbers a tree's nodes in 16 bits, which limits a forest's rows
    rows: int
    background: int = 100


def _boosting(task, n_estimators, max_depth=6, max_leaf_nodes=31):
    settings = {"n_estimators": n_estimators, "max_depth": max_depth, "max_leaf_nodes": max_leaf_nodes}
    return getattr(islay, f"Boosting{task}")(**settings, learning_rate=0.1, min_samples_leaf=20, random_state=0)


def _forest(task, n_estimators):
    return getattr(islay, f"RandomForest{task}")(n_estimators=n_estimators, random_state=0)


_FRIEDMAN, _WIDE = partial(tables.friedman, 25_000, 10), partial(tables.clusters, 6_000, 200)
WORKLOADS = [
    Workload("forest-spam7", _forest("Classifier", 100), tables.spam7, 3_000, 300),
    Workload("forest-caravan", _forest("Classifier", 50), tables.caravan, 4_000, 200),
    Workload("forest-diamonds", _forest("Regressor", 30), tables.diamond_price, 20_000, 200),
    Workload("forest-friedman", _forest("Regressor", 30), _FRIEDMAN, 20_000, 200),
    Workload("forest-wide", _forest("Classifier", 30), _WIDE, 5_000, 200),
    Workload("forest-one-row", _forest("Regressor", 200), _FRIEDMAN, 5_000, 1),
    Workload("boosting-spam7", _boosting("Classifier", 300, 3, 8), tables.spam7, 3_000, 500),
    Workload("boosting-caravan", _boosting("Classifier", 100), tables.caravan, 4_000, 500),
    Workload("boosting-diamonds", _boosting("Regressor", 100), tables.diamond_price, 40_000, 100, 1000),
    Workload("boosting-friedman", _boosting("Regressor", 100), _FRIEDMAN, 20_000, 1000),
    Workload("boosting-wide", _boosting("Classifier", 100), _WIDE, 5_000, 300),
    Workload("boosting-one-row", _boosting("Regressor", 500), _FRIEDMAN, 20_000, 1),
]


def trees_for_shap(model):
    """The model's trees, in the form of shap's custom models."""
    score = model._tree_sum(1 if hasattr(model, "classes_") else None)
    trees = []
    for tree in map(score.trees.single, range(len(score.trees))):
        is_leaf = tree.left_children == 0
        left = np.where(is_leaf, -1, tree.left_children)
        trees.append(
            {
                "children_left": left,
                "children_right": np.where(is_leaf, -1, left + 1),
                "children_default": left,
                "features": tree.split_columns,
                # islay's left side is x < s, and shap's is x <= s. The values are whole numbers.
                "thresholds": np.ceil(np.where(is_leaf, 0, tree.thresholds)) - 0.5,
                "values": score.multiplier * np.where(is_leaf, tree.values, 0)[:, None],
                "node_sample_weight": np.ones(len(left)),
            }
        )
    return {"trees": trees}


def best_time(call, clock, seconds=1.0):
    times = []
    while sum(times) < seconds and len(times) < 20:
        start = clock()
        result = call()
        times.append(clock() - start)
    return min(times), result


def measure(workload, n_jobs, clock):
    """Print a row, and return shap's time over islay's."""
    X, y = workload.table()
    order = np.random.default_rng(0).permutation(len(y))
    X, y = rankdata(X, "dense", axis=0).astype(float)[order], np.asarray(y)[order]
    model = workload.model.set_params(n_jobs=n_jobs).fit(X[: workload.train_rows], y[: workload.train_rows])
    rows, background = X[-workload.rows :], X[: workload.background]
    model.explain(rows[:1], background)
    ours, values = best_time(lambda: model.explain(rows, background), clock)
    masker = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.TreeExplainer(trees_for_shap(model), masker, feature_perturbation="interventional")
    theirs, expected = best_time(lambda: explainer.shap_values(rows, check_additivity=False), clock)
    difference = np.abs(values.to_numpy()[:, :-1] - expected).max() / np.abs(expected).max()
    print(
        f"| {workload.name} | {len(rows):,} x {X.shape[1]} | {len(background):,} | {ours:.3f} | {theirs:.3f} "
        f"| {theirs / ours:.1f} | {difference:.0e} |",
        flush=True,
    )
    return theirs / ours


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.shapley", description=__doc__)
    parser.add_argument("--only", nargs="+", metavar="WORKLOAD", help="run just these workloads")
    parser.add_argument("--cpu", action="store_true", help="use one thread, and time the processor and not the clock")
    arguments = parser.parse_args()
    print("| Workload | Rows | Background | islay, s | shap, s | Ratio | Largest relative difference |")
    print("|---|---|--:|--:|--:|--:|--:|")
    timing = (1, time.process_time) if arguments.cpu else (None, time.perf_counter)
    ratios = [measure(own, *timing) for own in WORKLOADS if arguments.only is None or own.name in arguments.only]
    print(f"\n{geometric_mean(ratios):.1f}x shap as a geometric mean, and at least {min(ratios):.1f}x.")


if __name__ == "__main__":
    main()
