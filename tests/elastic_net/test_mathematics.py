"""The optimality conditions, computed here from the objective alone, and routes that must agree."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.base import clone

import islay
from islay.elastic_net import setup

FAMILIES = ["gaussian", "poisson", "binomial", "multinomial"]


def generated(family, n_rows, n_columns, rng, density=1.0):
    X = (rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1)) + 1) * rng.uniform(0.5, 20, n_columns)
    X *= rng.random(X.shape) < density
    signal = X[:, :4] / X[:, :4].std(axis=0) @ [1, -1, 0.5, -0.5]
    if family == "gaussian":
        return X, signal + rng.normal(size=n_rows)
    if family == "poisson":
        return X, rng.poisson(np.exp(np.tanh(signal)))
    noisy = signal + rng.logistic(size=n_rows)
    return X, np.digitize(noisy, np.quantile(noisy, [0.4] if family == "binomial" else [0.3, 0.6]))


def estimator(family, **options):
    if family in ("gaussian", "poisson"):
        return islay.ElasticNetRegressor(family=family, **options)
    return islay.ElasticNetClassifier(**options)


def residuals(family, y, eta):
    """Return y less its mean, as rows by equations."""
    if family == "multinomial":
        return np.eye(3)[y] - special.softmax(eta, axis=1)
    return y[:, None] - {"gaussian": np.asarray, "poisson": np.exp, "binomial": special.expit}[family](eta)


def deviation(values, weights):
    return np.sqrt(weights @ (values - weights @ values) ** 2)


def violation(family, X, y, weights, intercept, coef, alpha, l1_ratio, factors):
    """Return the largest distance of a standardised column's gradient from the penalty's subdifferential."""
    weights, coef = weights / weights.sum(), np.atleast_2d(coef)
    scales = deviation(X, weights)
    scores = weights[:, None] * residuals(family, y, X @ coef.T + intercept)
    slopes, b = scores.T @ (X - weights @ X) / scales, coef * scales
    l1, l2 = alpha * l1_ratio * factors, alpha * (1 - l1_ratio) * factors
    l2 = l2 / deviation(y, weights) if family == "gaussian" else l2
    distances = np.where(b != 0, abs(slopes - l1 * np.sign(b) - l2 * b), abs(slopes) - l1)
    return max(distances.max(), abs(scores.sum(axis=0)).max()) / deviation(y, weights)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("n_rows", "n_columns", "density", "l1_ratio"),
    [(400, 12, 1, 1), (30, 300, 1, 1), (30, 300, 1, 0.4), (30, 300, 1, 0), (150, 400, 0.08, 0.9), (900, 50, 0.05, 1)],
)
def test_the_optimality_conditions_hold_along_the_path(family, n_rows, n_columns, density, l1_ratio, rng):
    X, y = generated(family, n_rows, n_columns, rng, density)
    weights, factors = rng.integers(1, 4, n_rows), rng.uniform(0.5, 2, n_columns)
    factors[1] = 0
    factors /= factors.mean()
    model = estimator(family, l1_ratio=l1_ratio, penalty_factor=factors, alphas=12, alpha_min_ratio=0.02, cv=3)
    model.fit(X if density == 1 else sparse.csr_array(X), y, weights)

    def at(intercept, coef, alpha):
        return violation(family, X, y, weights, intercept, coef, alpha, l1_ratio, factors)

    assert model.converged_
    assert max(at(model.intercept_, model.coef_, model.alpha_), model.optimality_residual_) < 5e-9
    assert max(map(at, model.intercept_path_, model.coef_path_, model.alphas_)) < 2 * model.tol
    if l1_ratio:
        is_kept = abs(model.coef_path_.reshape(len(model.alphas_), -1, n_columns)).max(axis=1) > 1e-9
        assert np.flatnonzero(is_kept[0]).tolist() == [1]
        assert is_kept[1].sum() > 1


def test_the_reported_residual_is_the_true_one(rng):
    X, y = generated("poisson", 300, 40, rng)
    model = estimator("poisson", alpha=0.01, tol=0.5).fit(X, y)
    expected = violation("poisson", X, y, np.ones(300), model.intercept_, model.coef_, 0.01, 1, np.ones(40))
    assert expected > 1e-10
    assert model.optimality_residual_ == pytest.approx(expected, rel=1e-3)


def with_terms(family, rng, n_rows=300):
    X, y = generated(family, n_rows, 4, rng)
    levels = np.digitize(X[:, 1], np.quantile(X[:, 1], [0.2, 0.5, 0.9])).astype(str)
    return pd.DataFrame({"a": X[:, 0], "g": levels, "c": X[:, 2], "noise": rng.choice(list("uvwxy"), n_rows), "y": y})


@pytest.mark.parametrize("family", FAMILIES)
def test_the_grouped_penalty_is_on_each_terms_part_of_the_fit(family, solver, rng):
    table, formula = with_terms(family, rng), "y ~ ns(a, df=3) + g + c + noise"
    alpha = 0.04 if family == "binomial" else 0.07
    model = estimator(family, formula=formula, grouped=True, alpha=alpha).fit(table)
    X, coef = np.asarray(islay.FormulaTransformer(formula).fit_transform(table)), np.atleast_2d(model.coef_).T
    scores = residuals(family, table.y.to_numpy(), X @ coef + model.intercept_) / len(table)
    is_kept = []
    for span in (slice(0, 3), slice(3, 6), slice(6, 7), slice(7, 11)):
        basis, triangle = np.linalg.qr((X - X.mean(axis=0))[:, span] / len(table) ** 0.5)
        slopes, b = basis.T @ scores * len(table) ** 0.5, triangle @ coef[span]
        threshold = alpha * len(b) ** 0.5
        is_kept.append(b.any())
        if b.any():
            assert coef[span].all()
            assert_allclose(slopes, threshold * b / np.linalg.norm(b), atol=1e-8)
        else:
            assert np.linalg.norm(slopes) <= threshold
    assert is_kept[0]
    assert not is_kept[3]


def test_the_grouped_fit_does_not_depend_on_the_baseline(rng):
    table = with_terms("gaussian", rng)
    model = islay.ElasticNetRegressor("y ~ .", grouped=True, alphas=20)
    reordered = table.astype({"g": pd.CategoricalDtype(list("2031"))})
    assert_allclose(clone(model).fit(reordered).predict(table), model.fit(table).predict(table), atol=1e-7)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_without_a_penalty_it_is_the_glm(family, solver, rng):
    X, y = generated(family, 200, 8, rng)
    assert_allclose(estimator(family, alpha=0).fit(X, y).coef_.ravel(), islay.GLM(family=family).fit(X, y).coef_, 1e-5)
    relaxed = estimator(family, alpha=0.03, relax=True, gamma=0).fit(X, y).coef_.ravel()
    assert 0 < np.count_nonzero(relaxed) < 8
    assert_allclose(relaxed[relaxed != 0], islay.GLM(family=family).fit(X[:, relaxed != 0], y).coef_, 1e-5)


def test_successes_and_failures_are_their_rows(solver, rng):
    table = pd.DataFrame(rng.normal(size=(40, 3)), columns=list("abc"))
    table["s"] = rng.binomial(6, special.expit(table.a))
    rows = table.loc[table.index.repeat(6)].assign(y=(np.arange(6) < table.s.to_numpy()[:, None]).ravel())
    counts = islay.ElasticNetRegressor("cbind(s, 6 - s) ~ a + b + c", family="binomial", alpha=0.02).fit(table)
    assert_allclose(counts.coef_, islay.ElasticNetClassifier("y ~ a + b + c", alpha=0.02).fit(rows).coef_[0], atol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
def test_sparse_and_dense_columns_agree(family, solver, rng):
    X, y = generated(family, 200, 60, rng, density=0.08)
    X[:, 5], X[:, 6] = 100 + rng.normal(size=200), 0.3
    model = estimator(family, alphas=8, alpha_min_ratio=0.1, cv=3, tol=1e-8)
    from_sparse = clone(model).fit(sparse.csc_array(X), y)
    assert_allclose(from_sparse.path_table().cv_error, model.fit(X, y).path_table().cv_error, 1e-5)
    assert_allclose(from_sparse.coef_, model.coef_, atol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_dask_frame_gives_the_same_model(family, rng):
    table = with_terms(family, rng).assign(t=rng.uniform(1, 2, 300), w=rng.integers(1, 3, 300))
    formula = "y ~ a + g + c" + (" + offset(log(t))" if family != "multinomial" else "")
    is_regression = family in ("gaussian", "poisson")  # in memory, the folds of classes are stratified
    model = estimator(family, formula=formula, alphas=[0.1, 0.03], alpha="cv" if is_regression else 0.03, tol=1e-3)
    streamed = clone(model).fit(dd.from_pandas(table, npartitions=2), sample_weight="w")
    assert_allclose(streamed.coef_, model.fit(table, sample_weight="w").coef_, atol=1e-6)
    assert_allclose(streamed.path_table(), model.path_table(), 1e-2)


def test_a_wide_fit_does_not_depend_on_the_threads(rng):
    X, y = generated("binomial", 200, 4000, rng)
    one, two = (estimator("binomial", alphas=8, cv=3, n_jobs=count).fit(X, y) for count in (1, 2))
    assert_array_equal(one.coef_path_, two.coef_path_)
    assert_array_equal(one.path_table(), two.path_table())


def test_the_solvers_agree_on_the_error_curve_of_a_square_table(rng, monkeypatch):
    X, y = generated("gaussian", 500, 350, rng)
    model, weights = estimator("gaussian", alphas=5, alpha_min_ratio=0.05, cv=3, tol=1e-7), rng.integers(1, 4, 500)
    by_grams = model.fit(X + 1e4, y, weights).path_table()
    monkeypatch.setattr(setup, "_suits_hessians", lambda *_: False)
    assert_allclose(model.fit(X, y, weights).path_table().cv_error, by_grams.cv_error, 1e-5)
