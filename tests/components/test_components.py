import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import islay
from tests.reference import Case, case_names

each_model = pytest.mark.parametrize("estimator", [islay.PCR, islay.PLS])


@pytest.mark.parametrize("name", case_names("components_"))
def test_pls(name):
    case = Case(name)
    values, table = case.values, case.table.dropna()[: case.values["rows"]]
    estimator, count = {"pcr": islay.PCR, "plsr": islay.PLS}[values["model"]], len(values["coef"])
    folds = np.arange(len(table)) % 5
    model = estimator(values["formula"], standardize=values["standardize"], max_components=count, cv=folds).fit(table)
    path = model.path_table()
    case.check(x_shares=np.diff(path.x_variance_explained), r_squared=path.r_squared[1:], cv_error=path.cv_error[1:])
    assert model.n_components_ == np.argmin(values["cv_error"]) + 1
    assert model.design_names_.tolist() == values["names"]

    case.check(coef=[model.set_params(n_components=size + 1).fit(table).coef_ for size in range(count)])
    signs = np.sign((model.x_loadings_ * values["loadings"]).sum(axis=0)) if estimator is islay.PCR else 1
    case.check(fitted=model.predict(table[:5]), x_shares=model.explained_variance_ratio_)
    case.check(scores=signs * model.transform(table[:5]), loadings=signs * model.x_loadings_)


@pytest.fixture(params=[(200, 9), (25, 60)], ids=["long", "wide"])
def arrays(request, rng):
    X = rng.normal(size=request.param).cumsum(axis=1) * rng.uniform(0.1, 10, request.param[1]) + 40
    return X, X[:, 1] - X[:, 5] + rng.normal(size=len(X))


@each_model
def test_the_defining_equations(estimator, arrays, rng):
    """PCR is least squares on the leading singular vectors, and PLS on the Krylov space of Z'Z and Z'y."""
    (X, y), weights = arrays, rng.uniform(0.2, 3, len(arrays[1]))
    model, roots = estimator(n_components=3).fit(X, y, weights), np.sqrt(weights)
    Z = (X - np.average(X, 0, weights)) * roots[:, None]
    norms, target = np.linalg.norm(Z, axis=0), (y - np.average(y, 0, weights)) * roots
    Z /= norms
    basis = np.linalg.svd(Z)[2][:3].T
    if estimator is islay.PLS:
        basis = np.column_stack([np.linalg.matrix_power(Z.T @ Z, power) @ Z.T @ target for power in range(3)])
    assert_allclose(model.coef_, basis @ np.linalg.lstsq(Z @ basis, target)[0] / norms, atol=1e-9)
    assert_allclose(model.predict(X), model.intercept_ + X @ model.coef_)
    assert model.path_table().r_squared[3] == pytest.approx(model.score(X, y, weights))
    scores = np.c_[np.ones(len(X)), model.transform(X)]
    products = scores.T * weights @ scores
    assert_allclose(products, np.diag(products.diagonal()), atol=1e-8)


@each_model
def test_the_error_curve_is_that_of_refitting_without_each_fold(estimator, arrays):
    (X, y), folds = arrays, np.arange(len(arrays[1])) % 5
    X[:, 3] = np.arange(len(X)) == 0  # which is constant without the first fold
    model = estimator(n_components="1se", max_components=4, cv=folds).fit(X, y)
    by_fold = [
        [
            np.square(y - estimator(n_components=size).fit(X[~out], y[~out]).predict(X))[out].mean()
            for size in (1, 2, 3, 4)
        ]
        for out in folds == np.arange(5)[:, None]
    ]
    errors, standard_errors = np.mean(by_fold, axis=0), np.std(by_fold, axis=0, ddof=1) / np.sqrt(5)
    assert_allclose(model.path_table()[["cv_error", "cv_standard_error"]][1:].T, [errors, standard_errors])
    assert model.n_components_ == 1 + np.argmax(errors <= errors.min() + standard_errors[errors.argmin()])


@each_model
def test_all_the_components_are_least_squares(estimator, mixed):
    table, formula = mixed.assign(twice=2 * mixed.a, same=0.1), "z ~ a + b + g + twice + same"
    model = estimator(formula, n_components=6).fit(table)
    assert_allclose(model.predict(table), islay.LinearRegression(formula).fit(table).predict(table))
    assert model.n_components_ == 4
    assert "4 components and not 6" in str(model.summary())


@each_model
def test_partitions_and_sparse_rows_give_the_same_fit(estimator, arrays):
    X, y = arrays
    X = X * (X > 45)
    expected, table = estimator().fit(X, y), pd.DataFrame(X).add_prefix("x").assign(y=y)
    for found in (
        estimator("y ~ .").fit(dd.from_pandas(table, npartitions=3)),
        estimator().fit(sparse.csr_array(X), y),
    ):
        assert_allclose(found.coef_, expected.coef_, atol=1e-8)
        assert_allclose(found.path_table().cv_error[:9], expected.path_table().cv_error[:9], 1e-6)


@each_model
def test_a_column_whose_squares_underflow_is_not_taken_for_a_constant(estimator, arrays):
    X, y = arrays
    units = np.where(np.arange(X.shape[1]) == 1, 1e-170, 1)
    assert_allclose(estimator().fit(X * units, y).predict(X * units), estimator().fit(X, y).predict(X))


@each_model
def test_what_cannot_apply_is_refused(estimator, mixed):
    with pytest.raises(islay.FormulaError, match="keep its intercept"):
        estimator("z ~ 0 + a + b").fit(mixed)
    with pytest.raises(islay.OptionError, match="has 2 columns"):
        estimator("z ~ a + b", n_components=3).fit(mixed)


def test_the_validation_plot(mixed):
    model = islay.PLS("z ~ a + b + g + k").fit(mixed)
    (curve, shares), path = model.plot().axes, model.path_table()
    assert_allclose(curve.lines[0].get_ydata().astype(float), path.cv_error)
    assert_allclose([line.get_ydata() for line in shares.lines[::2]], path[["x_variance_explained", "r_squared"]].T)
    assert len(model.set_params(n_components=2).fit(mixed).plot().axes) == 1
