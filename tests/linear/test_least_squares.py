"""Linear regression against R's lm, and on the designs where others go wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

import islay
from tests.reference import Case, case_names, r_table

R5 = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
TERMS = {
    "lm_poly4": ["poly(age, 4)"],
    "lm_step_cut4": ["cut(age, c(17.938, 33.5, 49, 64.5, 80.062))", "cut(age, 4)"],
    "lm_step_left_closed": [
        "cut(age, c(-Inf, 33.5, 49, 64.5, Inf), right = FALSE)",
        "step(age, bins=4)",
        "step(age, cuts=[33.5, 49, 64.5])",
    ],
    "lm_bs_knots": ["bs(age, knots = c(25, 40, 60))"],
    "lm_bs_df6": ["bs(age, df = 6)"],
    "lm_ns_df4": ["ns(age, df = 4)"],
    "lm_linear_spline": ["age + pmax(age - 50, 0)", "piecewise(age, knots=50, degree=1)"],
    "lm_piecewise_cubic_free": [
        "piecewise(age, knots=50, continuity=-1)",
        "poly(age - 50, 3, raw = TRUE) * I(age >= 50)",
    ],
    "lm_piecewise_cubic_continuous": ["piecewise(age, knots=50, continuity=0)"],
    "lm_piecewise_cubic_spline": ["piecewise(age, knots=[50])"],
}


@pytest.mark.parametrize("name", [name for name in case_names("lm_") if name != "lm_additive_ns"])
def test_wage_on_age(name):
    case = Case(name)
    for term in TERMS[name]:
        model = islay.LinearRegression(f"wage ~ {term}").fit(case.table)
        band, table = model.predict_interval(pd.DataFrame({"age": case.values["age"]})), model.coefficient_table()
        case.check(n_coef=len(table), rss=model.deviance_, sigma=model.sigma_, df_residual=model.df_residual_)
        case.check(r_squared=model.r_squared_, fit=band.fit, se=band.link_se, lower95=band.lower, upper95=band.upper)
        if "coef" in case.values and term == TERMS[name][0]:
            case.check(coef=table.estimate, coef_se=table.std_error)
            assert table.term.tolist() == case.values["coef_names"]


def test_additive_natural_splines():
    case = Case("lm_additive_ns")
    model = islay.LinearRegression("wage ~ ns(year, 4) + ns(age, 5) + education").fit(case.table)
    band = model.predict_interval(pd.DataFrame(case.values["new"]))
    case.check(rss=model.deviance_, fit=band.fit, se=band.link_se)


def test_anova_of_polynomials():
    case = Case("anova_poly")
    table = islay.anova(*(islay.LinearRegression(f"wage ~ poly(age, {d})").fit(case.table) for d in range(1, 6)))
    case.check(df_residual=table.df_residual, rss=table.rss, F=table.F[1:], p_value=table.p_value[1:])


def test_the_summary_of_a_line():
    """By hand: the residuals' squares add up to 2.4 and the response's to 6."""
    model = islay.LinearRegression("y ~ x").fit(R5)
    summary = model.summary().to_dict()
    assert [summary[key] for key in ("r_squared", "adjusted_r_squared", "f", "f_p_value", "deviance", "aic")] == (
        pytest.approx([0.6, 1.4 / 3, 4.5, 0.124027, 2.4, 5 * np.log(2 * np.pi * 2.4 / 5) + 11], rel=1e-5)
    )
    slope = summary["tables"]["coefficients"][1]
    half = 3.182446 * 0.08**0.5
    assert [slope[key] for key in ("estimate", "std_error", "p_value", "lower", "upper")] == pytest.approx(
        [0.6, 0.08**0.5, 0.124027, 0.6 - half, 0.6 + half], rel=1e-5
    )
    new = model.predict_interval(pd.DataFrame({"x": [3]}), kind="prediction").iloc[0]
    assert new.upper - new.fit == pytest.approx(3.182446 * (0.8 * 1.2) ** 0.5, rel=1e-6)


def test_without_an_intercept():
    model = islay.LinearRegression("y ~ x - 1").fit(R5)
    assert (model.intercept_, model.coef_[0], model.r_squared_) == pytest.approx((0, 66 / 55, 66**2 / 55 / 86))


def test_rank_does_not_depend_on_units():
    b = np.array([0, 1, 1, 0, 0, 1, 1, 0])
    model = islay.LinearRegression().fit(np.c_[1e7 * np.arange(1, 9), b], 5 * b)
    assert_allclose([*model.coef_ * [1e7, 1], model.r_squared_], [0, 5, 1], atol=1e-12)
    assert model.coefficient_table().p_value.isna().all()

    case = Case("lm_poly4")
    raw = islay.LinearRegression("wage ~ poly(age, 4, raw = TRUE)").fit(case.table)
    case.check(raw_coef=[raw.intercept_, *raw.coef_], rss=raw.deviance_)


def test_a_raw_cubic_in_year_keeps_its_digits():
    wage = r_table("ISLR", "Wage")
    raw, orthogonal = (
        islay.LinearRegression(f"wage ~ {terms}").fit(wage)
        for terms in ("year + I(year^2) + I(year^3)", "poly(year, 3)")
    )
    assert_allclose(raw.predict_interval(wage[:9]), orthogonal.predict_interval(wage[:9]), rtol=1e-6)


@pytest.mark.parametrize(("unit", "shift"), [(1e-9, 0), (1e9, 0), (1e-170, 0), (1e170, 0), (1, 1e9)])
def test_tests_do_not_depend_on_units(mixed, unit, shift):
    table = mixed.assign(a=(64 * mixed.a).round(), z=(64 * mixed.z).round())
    expected = islay.LinearRegression("z ~ a + b + g").fit(table).coefficient_table().statistic[1:]
    for column in "az":
        changed = table.assign(**{column: table[column] * unit + shift})
        assert_allclose(
            islay.LinearRegression("z ~ a + b + g").fit(changed).coefficient_table().statistic[1:], expected
        )


def test_aliased_columns_are_reported_as_r_does():
    model = islay.LinearRegression("y ~ x + z + one + I(x^2)").fit(R5.assign(z=2 * R5.x, one=0.1))
    plain = islay.LinearRegression("y ~ x + I(x^2)").fit(R5).coefficient_table()
    table = model.coefficient_table()
    assert table.status.tolist() == ["", "", "aliased", "aliased", ""]
    assert_allclose(table.dropna().iloc[:, 1:-1], plain.iloc[:, 1:-1])
    assert "2 coefficients not defined because of singularities" in str(model.summary())
    line = islay.LinearRegression("y ~ x + z").fit(R5.assign(z=2 * R5.x))
    assert_allclose([line.intercept_, *line.coef_], [2.2, 0.6, np.nan])


def test_more_columns_than_rows(rng):
    X, y = rng.normal(size=(6, 9)), rng.normal(size=6)
    model = islay.LinearRegression().fit(X, y)
    assert_allclose(model.predict(X), y)
    assert (np.isnan(model.coef_).sum(), model.df_residual_) == (4, 0)
    assert "no residual variation" in str(model.summary())


def test_weights_that_leave_no_degrees_of_freedom():
    with pytest.raises(islay.DataError, match="add up to 1, which leaves no degrees of freedom"):
        islay.LinearRegression("y ~ x", weight_type="frequency").fit(R5, sample_weight=[0.2] * 5)


@pytest.mark.parametrize("is_aliased", [False, True])
def test_many_blocks_agree_with_one_solve(rng, is_aliased):
    X, weights = rng.normal(size=(150_000, 30)) + np.arange(30), rng.integers(1, 4, 150_000)
    y = X @ rng.normal(size=30) + rng.normal(size=len(X))
    roots = np.sqrt(weights)[:, None]
    expected = np.linalg.lstsq(np.c_[np.ones(len(X)), X] * roots, y * roots[:, 0])[0]
    table = pd.DataFrame(np.c_[X, X[:, 0] - X[:, 1]] if is_aliased else X).add_prefix("x").assign(y=y)
    one, two = (islay.LinearRegression("y ~ .", n_jobs=jobs).fit(table, sample_weight=weights) for jobs in (1, 2))
    assert_allclose([one.intercept_, *one.coef_[:30]], expected, rtol=1e-8, atol=1e-9)
    assert_array_equal(one.coef_, two.coef_)


def test_anova_takes_any_order_and_refuses_other_rows():
    def fit(formula, table=R5, **options):
        return islay.LinearRegression(formula, **options).fit(table)

    for models in ([fit("y ~ 1"), fit("y ~ x")], [fit("y ~ x"), fit("y ~ 1")]):
        assert_allclose(islay.anova(*models).loc[1, ["F", "p_value"]].astype(float), [4.5, 0.124027], rtol=1e-5)
    gap = R5.assign(w=[1, np.nan, 0, 3, 1], v=[1, 0, 3, np.nan, 7])
    for other in (fit("y ~ x + w", gap, missing="drop"), fit("log(y) ~ poly(x, 2)")):
        with pytest.raises(islay.DataError, match="different rows"):
            islay.anova(fit("y ~ x"), other)
    with pytest.raises(islay.DataError, match=r"different rows \(4 and 4\)"):
        islay.anova(fit("y ~ w", gap, missing="drop"), fit("y ~ x + v", gap, missing="drop"))


def test_anova_refuses_models_that_are_not_nested(mixed):
    def fit(terms):
        return islay.LinearRegression(f"z ~ {terms}").fit(mixed)

    assert len(islay.anova(fit("a + k"), fit("poly(a, 2) + factor(k)"), fit("bs(a, df=6) + factor(k) * g"))) == 3
    with pytest.raises(islay.DataError, match="not nested"):
        islay.anova(fit("a"), fit("k + flag"))
    for smaller, larger in [("b", "log(b) + a + g"), ("k", "a + b + I(2 * a)")]:
        with pytest.warns(islay.IslayWarning, match="not nested by their terms"):
            islay.anova(fit(smaller), fit(larger))


def test_anova_knows_the_table_in_any_order(mixed):
    small = islay.LinearRegression("z ~ a").fit(mixed)
    assert islay.anova(small, islay.LinearRegression("z ~ a + b").fit(mixed[::-1])).df[1] == 1
    with pytest.raises(islay.DataError, match="values of 'a'"):
        islay.anova(small, islay.LinearRegression("z ~ a + b").fit(mixed.assign(a=mixed.a + mixed.z)))


def test_a_cell_without_data_gets_no_finite_interval():
    table = pd.DataFrame({"g": list("aabbaa"), "h": list("uuuuvv"), "y": [1, 2, 3, 4, 7, 9]})
    band = islay.LinearRegression("y ~ g * h").fit(table).predict_interval(pd.DataFrame({"g": ["a", "b"], "h": "v"}))
    assert np.isfinite(band.upper).tolist() == [True, False]


@pytest.mark.parametrize("term", ["bs(x, df=5)", "ns(x, df=4)", "piecewise(x, knots=5, continuity=0)", "poly(x, 3)"])
def test_splines_go_on_outside_the_data(term):
    table = pd.DataFrame({"x": np.arange(11), "y": 2 * np.arange(11)})
    model = islay.LinearRegression(f"y ~ {term}")
    assert_allclose(model.fit(table).predict(pd.DataFrame({"x": [10.5, 15]})), [21, 30])
    assert_allclose(cross_val_score(model, table, table.y, cv=11, scoring="neg_mean_absolute_error"), 0, atol=1e-9)


def test_diagnostics_follow_the_hat_matrix(mixed):
    figure = islay.LinearRegression("z ~ a + b").fit(mixed).plot_diagnostics(mixed)
    Z = np.c_[np.ones(len(mixed)), mixed.a, mixed.b]
    hat = Z @ np.linalg.pinv(Z)
    residual = mixed.z - hat @ mixed.z
    standardised = residual / np.sqrt(residual @ residual / 117 * (1 - hat.diagonal()))
    assert_allclose(figure.axes[3].collections[0].get_offsets(), np.c_[hat.diagonal(), standardised])


def test_the_plot_has_the_data_the_fit_the_band_and_the_knots(mixed):
    model = islay.LinearRegression("z ~ bs(b, knots=c(3, 6))").fit(mixed)
    axes = model.plot(mixed).axes[0]
    (x, fit), *knots = (line.get_data() for line in axes.lines)
    expected = model.predict_interval(pd.DataFrame({"b": x}))
    assert_allclose(fit, expected.fit)
    assert [knot[0][0] for knot in knots] == [3, 6]
    band, points = axes.collections
    assert_allclose(np.unique(band.get_paths()[0].vertices[:, 1]), np.unique([expected.lower, expected.upper]))
    assert len(points.get_offsets()) == len(mixed)
    assert len(islay.LinearRegression("z ~ a + b + g").fit(mixed).plot().axes) == 3


@pytest.mark.parametrize(("unexplained", "status"), [(0, "aliased"), (1e-9, "aliased"), (1e-6, "")])
def test_an_exact_combination_is_told_from_a_near_one(rng, unexplained, status):
    a, b, c, noise, y = rng.normal(size=(5, 500))
    data = np.c_[a, b, a - 2 * b + unexplained * noise, c]
    model = islay.LinearRegression().fit(data, y)
    assert model.coefficient_table().status.tolist() == ["", "", "", status, ""]
    Z = np.c_[np.ones(500), a, b, c] if status else np.c_[np.ones(500), a, b, c, noise]
    assert_allclose(model.predict(data), Z @ np.linalg.lstsq(Z, y)[0], atol=1e-8)
