"""islay runs on Numba's public interfaces, and the private shortcut changes only rounding and the time to compile."""

import ast
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import islay
from islay.jit.options import USES_PRIVATE_NUMBA
from tests.trees.obvious import awkward_table

PRIVATE_MODULE = "islay.jit.private_numba"
DOCUMENTED = ("numba.types", "numba.extending", "numba.core.event", "numba.core.cgutils")


def imported_names(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_only_one_module_imports_undocumented_parts_of_numba():
    importers = {
        file.name
        for file in Path(islay.__file__).parent.rglob("*.py")
        for name in imported_names(file)
        if name.startswith("numba.") and not name.startswith(DOCUMENTED)
    }
    assert importers == {"private_numba.py"}


@pytest.mark.parametrize(
    ("version", "variable", "is_imported"), [("0.68.3", "0", True), ("0.68.3", "1", False), ("0.680.0", "0", False)]
)
def test_the_shortcut_is_imported_only_on_a_tested_release_and_if_allowed(version, variable, is_imported):
    if is_imported and not USES_PRIVATE_NUMBA:
        pytest.skip("The shortcut may not import on this release of Numba.")
    code = f"import sys, numba; numba.__version__ = {version!r}; import islay.jit.linking; print(*sys.modules)"
    environment = os.environ | {"ISLAY_PUBLIC_NUMBA": variable}
    modules = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split()
    assert (PRIVATE_MODULE in modules) == is_imported


def tree_results():
    """Fit every kind of tree model on tables that between them reach each branch of the compiled code."""
    results = {}

    def record(name, model, X, y, weights=None):
        model.fit(X, y, weights)
        predict = getattr(model, "predict_proba", model.predict)
        trees = model._solution.tree.trees if name.startswith("tree") else model._solution.trees
        is_split = trees.nodes[:, 1] != 0
        results[name] = {
            "shape and split columns": trees.nodes[:, 1],
            "thresholds": trees.nodes[is_split, 0],
            "sets of levels": trees.sets,
            "leaves": trees.nodes[~is_split, 0].view(np.float64),
            "many rows": predict(X),
            "few rows": predict(X[:20]),
            "importances": model.feature_importances_,
        }

    for n_classes in (0, 2, 4):
        X, y, weights = awkward_table(0, 2500, 20, n_classes)
        task = "Classifier" if n_classes else "Regressor"
        tree, forest, boosting = (getattr(islay, kind + task) for kind in ("Tree", "RandomForest", "Boosting"))
        record(f"tree {n_classes}", tree(ccp_alpha=1e-3), X, y, weights)
        record(f"forest {n_classes}", forest(n_estimators=8, importance=True), X, y, weights)
        record(f"exact boosting {n_classes}", boosting(n_estimators=50, max_leaf_nodes=6), X, y, weights / 1.7)
        record(f"binned boosting {n_classes}", boosting(n_estimators=50, max_bins=30, subsample=0.6), X, y)

    rng = np.random.default_rng(0)
    X = rng.normal(size=(70_000, 2))  # These bins take four bytes.
    y = X[:, 0] + rng.normal(size=len(X))
    record("tree, tall", islay.TreeRegressor(max_depth=4), X, y)
    record("boosting, tall", islay.BoostingRegressor(n_estimators=3, max_bins=None, loss="absolute_error"), X, y)
    X = sparse.csr_array(rng.normal(size=(2000, 60)) * (rng.random((2000, 60)) < 0.04))
    y = X.sum(axis=1)
    record("forest, sparse", islay.RandomForestRegressor(n_estimators=3, importance=True), X, y)
    record("boosting, sparse", islay.BoostingRegressor(n_estimators=5), X, y)
    return results


@pytest.mark.skipif(not USES_PRIVATE_NUMBA, reason="Only the public route is in use.")
def test_both_routes_give_identical_splits_in_trees_forests_and_boosting(tmp_path, pytestconfig):
    code = f"""
import pickle, sys
from tests.jit.test_public_numba import tree_results
with open(sys.argv[1], "wb") as file:
    pickle.dump(tree_results(), file)
assert {PRIVATE_MODULE!r} not in sys.modules
"""
    file = tmp_path / "public.pickle"
    # These are the settings of `make test-bounds`, which then has no need to compile the trees again.
    cache = f"{os.environ.get('NUMBA_CACHE_DIR', 'build')}/bounds"
    environment = os.environ | {"ISLAY_PUBLIC_NUMBA": "1", "NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": cache}
    subprocess.run([sys.executable, "-c", code, file], env=environment, cwd=pytestconfig.rootpath, check=True)
    public = pickle.loads(file.read_bytes())
    for model, arrays in tree_results().items():
        for name, private in arrays.items():
            # LLVM is free to order each route's sums differently, and a threshold on an encoded factor comes from sums.
            if name == "thresholds":
                is_other = public[model][name] != private
                assert_allclose(public[model][name][is_other].view(float), private[is_other].view(float), rtol=1e-13)
            elif private.dtype.kind == "f":
                assert_allclose(public[model][name], private, rtol=0, atol=1e-13, err_msg=f"{model}: {name}")
            else:
                assert_array_equal(public[model][name], private, err_msg=f"{model}: {name}")
