"""Any mix of tables and options gives well-formed trees, whose leaves are those of the fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import islay


def any_table(rng):
    rows = int(rng.choice([2, 3, 9, 65, 300, 1500]))
    kinds = [
        lambda: rng.normal(size=rows),
        lambda: rng.integers(rng.choice([1, 2, 17, 65, 257]), size=rows) * 1.0,
        lambda: rng.exponential(size=rows) * (rng.random(rows) < 0.1),
        lambda: rng.integers(min(rng.choice([2, 3, 13, 64, 200, 700]), rows // 2), size=rows).astype(str),
    ]
    X = pd.DataFrame({f"c{index}": kinds[rng.integers(4)]() for index in range(rng.integers(1, 12))})
    X = X.mask((rng.random(X.shape) < rng.choice([0, 0, 0.05, 0.8], X.shape[1])) & (X.index > 0)[:, None])
    classes = int(min(rng.choice([0, 0, 2, 3, 5, 40]), rows))
    y = rng.permutation(rows) % classes if classes else rng.normal(size=rows).round(rng.integers(3))
    weights = [np.ones(rows), rng.integers(1, 9, rows), 1 + rng.lognormal(0, 3, rows)][rng.integers(3)]
    return X, y, classes, weights


def reloaded(model, tmp_path):
    model.save(tmp_path / "m")
    return islay.load(tmp_path / "m")


def is_cross_fitted(model):
    """The training rows of such a model reached other leaves during the fit than they do as new rows."""
    return any("cross-fitted" in note for note in model.summary().notes)


@pytest.mark.parametrize("seed", range(30))
def test_any_table(seed, tmp_path):
    rng = np.random.default_rng(seed)
    X, y, classes, weights = any_table(rng)
    task, min_leaf = "Classifier" if classes else "Regressor", int(rng.choice([1, 1, 4, 30]))
    Y = np.eye(classes)[y] if classes else y[:, None]

    def outputs(model):
        model = reloaded(model, tmp_path)
        return model.predict_proba(X) if classes else model.predict(X)[:, None]

    tree = getattr(islay, "Tree" + task)(min_samples_leaf=min_leaf, weight_type="frequency").fit(X, y, weights)
    assert tree.n_leaves_ == 1 or tree.nodes_.rows.min() >= min_leaf * (1 - 1e-6)
    whole = {"n_estimators": 1, "replace": False, "max_samples": 1.0, "max_features": 0.5, "min_samples_leaf": min_leaf}
    forest = getattr(islay, "RandomForest" + task)(**whole).fit(X, y, weights.round())
    for model, row_weights in ((tree, weights), (forest, weights.round())):
        if is_cross_fitted(model):
            assert np.isfinite(outputs(model)).all()
            continue
        # The rows that share a prediction have it as their mean.
        found = outputs(model)
        groups = np.unique(found, axis=0, return_inverse=True)[1]
        errors = pd.DataFrame((Y - found) * row_weights[:, None]).groupby(groups).sum()
        assert_allclose(errors.div(np.bincount(groups, row_weights), axis=0), 0, atol=1e-9)

    options = {"max_leaf_nodes": [None, 2, 20][rng.integers(3)], "max_bins": [None, 2, 255][rng.integers(3)]}
    boosted = getattr(islay, "Boosting" + task)(n_estimators=3, min_samples_leaf=min_leaf, **options)
    found = outputs(boosted.set_params(subsample=rng.choice([0.2, 1])).fit(X, y, weights))
    losses = -np.log(found[np.arange(len(y)), y]) if classes else (found[:, 0] - y) ** 2
    assert is_cross_fitted(boosted) or boosted.training_loss_ == pytest.approx(np.average(losses, weights=weights))
