"""Loess against R, and against its definition."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import PolynomialFeatures

import islay
from islay.loess.statistics import median, trimmed_std
from tests.reference import Case, case_names

SURFACES = ["interpolate", "direct"]


@pytest.mark.parametrize("name", case_names("local_regression_"))
def test_fits_and_standard_errors_are_rs(name):
    case = Case(name)
    model = islay.Loess(case.values["formula"], missing="drop", **dict(case.values["options"]))
    model.fit(case.table, sample_weight=case.values["weights"])
    found = model.predict_interval(case.table.iloc[case.values["at"]])
    case.check(fit=found.fit, relative_se=found.link_se / model.sigma_, robustness=model.robustness_weights_[:30])
    case.check(trace=model.edf_, sigma=model.sigma_, df=model.df_residual_, enp=model.equivalent_parameters_)
    case.check(lower=found.lower)


@pytest.mark.parametrize(("name", "surface"), [("loess_default", "interpolate"), ("loess_direct", "direct")])
def test_the_books_fits_to_wages(name, surface):
    case = Case(name)
    for expected in case.values["fits"][-2:]:
        model = islay.Loess("wage ~ age", span=expected["span"], degree=expected["degree"], surface=surface)
        assert_allclose(model.fit(case.table).predict({"age": case.values["age"]}), expected["fit"], rtol=1e-8)


def test_beyond_the_rows_it_is_rs_direct_surface():
    case = Case("extrapolated_loess")
    model = islay.Loess("dist ~ speed").fit(case.table)
    found = model.predict_interval(pd.DataFrame({"speed": [1, 15, 30]}))[::2]
    case.check(fit=found.fit, relative_se=found.link_se / model.sigma_)


@pytest.mark.parametrize(("n_dims", "degree"), [(1, 0), (2, 1), (3, 2), (4, 2)])
def test_the_direct_surface_is_weighted_least_squares(rng, n_dims, degree):
    X, y, weights = rng.normal(size=(300, n_dims)), rng.normal(size=300), rng.uniform(1, 3, 300)
    model = islay.Loess(span=0.4, degree=degree, surface="direct", normalize=False).fit(X, y, weights)
    for query in rng.normal(size=(3, n_dims)):
        distances = np.linalg.norm(X - query, axis=1)
        roots = np.sqrt(weights * np.maximum(1 - (distances / np.sort(distances)[119]) ** 3, 0) ** 3)
        terms = PolynomialFeatures(degree).fit_transform(X - query)
        assert_allclose(model.predict([query]), np.linalg.lstsq(roots[:, None] * terms, roots * y)[0][0])


@pytest.mark.parametrize("surface", SURFACES)
@pytest.mark.parametrize("weight_type", ["precision", "sampling"])
def test_the_trace_and_the_errors_follow_from_the_smoother_matrix(mixed, surface, weight_type):
    table = mixed[:50]
    model = islay.Loess("~ a + b + g", surface=surface, weight_type=weight_type)
    weights = (table.b / table.b.mean()).to_numpy()
    # Adding a unit vector to the response gives a column of the matrix.
    base = model.fit(table, table.z, weights).predict(table)
    smoother = np.array([clone(model).fit(table, table.z + y, weights).predict(table) - base for y in np.eye(50)]).T
    assert model.edf_ == pytest.approx(np.trace(smoother))
    squares = np.square(table.z - base)
    variances = 1 / weights if weight_type == "precision" else squares / np.mean(weights * squares)
    assert_allclose(model.predict_interval(table).link_se, model.sigma_ * np.sqrt(smoother**2 @ variances))


@pytest.mark.parametrize("n_dims", [1, 2, 3, 4])
def test_a_sum_of_squares_and_the_shifts_of_a_factor_are_reproduced(rng, n_dims):
    table = pd.DataFrame(rng.uniform(size=(400, n_dims))).add_prefix("x")
    y = (table**2).sum(axis=1) + 5 * (levels := rng.integers(0, 3, 400))
    table["g"] = pd.Categorical(levels)
    assert_allclose(islay.Loess().fit(table[:300], y[:300]).predict(table[300:]), y[300:], atol=1e-8)


@pytest.mark.parametrize("surface", SURFACES)
def test_frequencies_are_repeated_rows(mixed, surface):
    model = islay.Loess("z ~ a + b", span=0.5, robust=True, surface=surface)
    expected = clone(model).fit(mixed.loc[mixed.index.repeat(mixed.k)]).predict_interval(mixed, kind="prediction")
    assert_allclose(model.fit(mixed, sample_weight="k").predict_interval(mixed, kind="prediction"), expected, rtol=1e-7)


def test_order_statistics_count_repeats(rng):
    for size in (1, 2, 11, 500):
        values, counts = rng.lognormal(0, 4, size).round(1), rng.integers(1, 4, size)
        repeated = np.sort(values.repeat(counts))
        assert median(values, counts) == pytest.approx(np.median(repeated))
    n_trimmed = -(-len(repeated) // 10)
    assert trimmed_std(values, counts) == pytest.approx(repeated[n_trimmed:-n_trimmed].std(ddof=1))


def test_the_robust_fit_ignores_outliers(rng):
    x = np.linspace(0, 6, 300)
    y = np.sin(x) + rng.normal(0, 0.1, 300) + 30 * (np.arange(300) % 20 == 7)
    model = islay.Loess(span=0.3, robust=True).fit(x[:, None], y)
    assert_allclose(model.predict(x[:, None]), np.sin(x), atol=0.12)
    assert not model.robustness_weights_[7::20].any()


@pytest.mark.parametrize("surface", SURFACES)
def test_few_distinct_values_get_their_means_and_a_note(mixed, surface):
    model = islay.Loess("I(z + 1000) ~ k", span=0.2, surface=surface).fit(mixed)
    assert_allclose(model.predict(mixed), mixed.groupby("k").z.transform("mean") + 1000, atol=1e-3)
    assert "too few distinct values" in model.summary().notes[0]


def test_rows_at_one_distance_share_the_weight_and_can_be_saved(tmp_path):
    islay.Loess().fit(np.ones((4, 2)), [1, 2, 3, 6]).save(tmp_path / "m")
    assert_allclose(islay.load(tmp_path / "m").predict([[1, 1], [9, 0]]), 3)


def test_indicators_do_not_count_against_the_four_predictors(rng):
    X = rng.uniform(size=(500, 4))
    y = X.sum(axis=1)
    X[rng.random(X.shape) < 0.05] = np.nan
    assert islay.Loess(missing="impute").fit(X, y).score(X, y) > 0.9


def test_a_sparse_matrix_is_read_as_dense(mixed):
    X = mixed[["a", "b"]].to_numpy()
    expected = islay.Loess().fit(X, mixed.z).predict(X)
    assert_allclose(islay.Loess().fit(sparse.csr_array(X), mixed.z).predict(sparse.csr_array(X)), expected)


def test_a_surface_that_overshoots_gets_a_warning(rng):
    X = rng.lognormal(0, 2, (100, 1)) + rng.normal(0, 0.01, (100, 3))
    y = rng.normal(size=100)
    with pytest.warns(islay.IslayWarning, match="surface='direct'"):
        islay.Loess().fit(X, y)
    assert islay.Loess(surface="direct").fit(X, y).score(X, y) > 0


def test_what_cannot_be_fitted_is_refused(mixed, rng):
    with pytest.raises(islay.DataError, match="at most 4 numeric predictors, and there are 5"):
        islay.Loess().fit(rng.normal(size=(50, 5)), np.arange(50))
    with pytest.raises(islay.DataError, match="needs a numeric predictor"):
        islay.Loess("z ~ g").fit(mixed)
    with pytest.raises(islay.DataError, match="100,001 local fits"):
        islay.Loess(surface="direct").fit(rng.normal(size=(100_001, 1)), np.arange(100_001))
    with pytest.raises(islay.DataError, match="no residual degrees of freedom"):
        islay.Loess("z ~ a", span=0.02, surface="direct").fit(mixed).predict_interval(mixed)


def test_tuning_finds_a_narrow_span_for_a_wiggly_curve(rng):
    x = rng.uniform(0, 20, (300, 1))
    assert islay.tune(islay.Loess(), x, np.sin(x[:, 0]) + rng.normal(0, 0.2, 300), cv=3).best.span <= 0.3


def test_the_plot_has_the_band(mixed):
    model = islay.Loess("z ~ a").fit(mixed)
    (axes,) = model.plot(mixed).axes
    expected = model.predict_interval(pd.DataFrame({"a": axes.lines[0].get_xdata()}))
    assert_allclose(axes.lines[0].get_ydata(), expected.fit)
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(expected.upper.max())


def test_the_command_fits_and_gives_intervals(run, mixed):
    assert "Local regression" in run("fit data.csv 'z ~ a + b' --model loess --set span=0.5 -o m.islay").out
    run("predict m.islay data.csv --interval --level 0.9 -o out.csv")
    expected = islay.Loess("z ~ a + b", span=0.5).fit(mixed).predict_interval(mixed, 0.9)
    assert_allclose(pd.read_csv("out.csv").upper, expected.upper)
