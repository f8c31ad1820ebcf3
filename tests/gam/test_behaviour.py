"""Terms, awkward input, plots and messages."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict

import islay


@pytest.fixture
def wavy(rng):
    table = pd.DataFrame({"x": rng.random(300), "z": rng.random(300), "g": rng.choice(list("uvw"), 300)})
    eta = np.sin(6 * table.x) + (table.g == "v")
    return table.assign(y=eta + 0.3 * rng.normal(size=300), c=np.where(rng.random(300) < expit(2 * eta), "hit", "miss"))


def test_a_smooth_is_centred_and_the_terms_add_up(wavy):
    wavy["y"] += 100
    model = islay.GAMRegressor("y ~ s(x) + g + poly(z, 2) + offset(2 * z)").fit(wavy)
    terms = model.predict_terms(wavy)
    assert_allclose(terms[["s(x)", "g", "poly(z, 2)"]].mean(), 0, atol=1e-12)
    assert_allclose(terms.filter(regex="(?<!_se)$").sum(axis=1), model.predict(wavy))
    assert islay.GAMRegressor("y ~ s(x)").fit(wavy).intercept_ == pytest.approx(wavy.y.mean())


def test_many_classes_have_terms_against_the_first(wavy):
    model = islay.GAMClassifier("g ~ s(y) + x").fit(wavy)
    terms, scores = model.predict_terms(wavy), model.decision_function(wavy)
    assert_allclose(terms[["(Constant)_w", "s(y)_w", "x_w"]].sum(axis=1), scores[:, 2])
    assert_allclose(model.predict_interval(wavy)[["fit_u", "fit_v", "fit_w"]], model.predict_proba(wavy))


def test_without_a_smooth_it_is_the_parametric_model(wavy):
    for plain, additive, response in [
        (islay.LinearRegression, islay.GAMRegressor, "y"),
        (islay.LogisticRegression, islay.GAMClassifier, "c"),
    ]:
        one, other = (model(f"{response} ~ x * g + I(2 * x) + z").fit(wavy) for model in (plain, additive))
        pd.testing.assert_frame_equal(other.coefficient_table(), one.coefficient_table(), rtol=1e-3)
        assert other.aic_ == pytest.approx(one.aic_)


def test_columns_of_many_values_are_smooth_unless_named(mixed):
    def parts(formula, *data):
        model = islay.GAMRegressor(formula).fit(*data)
        return model.edf_.index.tolist(), model.design_names_.tolist()

    table = mixed.drop(columns="y")
    assert parts("z ~ .", table) == (["s(a)", "s(b)"], ["k", "gv", "gw", "flagTRUE"])
    assert parts("z ~ . + a - g - flag", table) == (["s(b)"], ["a", "k"])
    assert parts("z ~ s(a, k=4) + offset(log(b)) + . - g", table) == (["s(a)"], ["k", "flagTRUE"])
    assert parts(None, table[["a", "k"]].to_numpy(), table.z) == (["s(x0)"], ["x1"])


def test_a_smooth_goes_on_straight_and_probabilities_stay_finite(wavy):
    model = islay.GAMRegressor("y ~ s(x)").fit(wavy)
    for end, way in [(wavy.x.min(), -1), (wavy.x.max(), 1)]:
        x = end + way * np.array([-1e-6, 0, 1, 50])
        slopes = np.diff(model.predict(x[:, None])) / np.diff(x)
        assert_allclose(slopes, slopes[0], rtol=1e-5)
    rising = islay.GAMClassifier("I(y - 3 * z < -1.3) ~ s(x) + z").fit(wavy.assign(y=wavy.y.values[::-1]))
    assert rising.predict_proba([[0.5, 1000], [0.5, -1000]]).tolist() == [[0, 1], [1, 0]]


def test_a_cyclic_smooth_has_the_given_period(wavy):
    model = islay.GAMRegressor('y ~ s(x, bs="cc", knots=c(0, 1))').fit(wavy)
    x = np.array([[0], [1e-7], [0.3]])
    assert_allclose(model.predict(x + 1), model.predict(x))
    assert_allclose(model.predict(x - 7), model.predict(x))
    before, at, after = model.predict([[1 - 1e-6], [0], [1e-6]])
    assert at - before == pytest.approx(after - at, rel=1e-3)


def test_select_shrinks_a_useless_term_to_nothing(wavy):
    wavy["y"] -= np.polyval(np.polyfit(wavy.z, wavy.y - np.sin(6 * wavy.x) - (wavy.g == "v"), 6), wavy.z)
    kept, shrunk = (islay.GAMRegressor("y ~ s(x) + s(z) + g", select=select).fit(wavy).edf_ for select in (False, True))
    assert (kept["s(z)"], shrunk["s(z)"]) == pytest.approx((1, 0), abs=1e-3)
    assert shrunk["s(x)"] > 4


@pytest.mark.parametrize("values", [2, 5])
def test_a_basis_is_reduced_to_the_distinct_values(rng, values):
    table = pd.DataFrame({"x": np.tile(np.arange(values), 8), "y": rng.normal(size=8 * values)})
    model = islay.GAMRegressor("y ~ s(x)").fit(table)
    assert model.knots_["s(x)"].tolist() == list(range(values))
    assert f"s(x) has {values} knots, reduced from 10" in str(model.summary())


def test_terms_survive_cloning_and_cross_validation(wavy):
    model = clone(islay.GAMClassifier("c ~ s(x, k=6) + g"))
    assert cross_val_predict(model, wavy, wavy.c, method="predict_proba").shape == (300, 2)
    assert set(model.fit(wavy).predict(wavy)) == {"hit", "miss"}
    assert model.smooth_table().max_df.item() == 5


@pytest.mark.parametrize(("shift", "unit", "y_unit"), [(1e9, 1, 1), (0, 1e-9, 1e9), (0, 1e9, 1e-9)])
def test_units_and_the_order_of_rows_do_not_matter(wavy, shift, unit, y_unit):
    wavy[["x", "z"]] = (wavy[["x", "z"]] * 1024).round()
    moved = wavy.assign(x=wavy.x * unit + shift, z=wavy.z * unit + shift, y=wavy.y * y_unit)
    for model in (islay.GAMRegressor("y ~ s(x, by=g) + g + z"), islay.GAMClassifier("c ~ te(x, z)")):
        wanted = model.fit(wavy).predict_interval(wavy) * (y_unit if model.formula[0] == "y" else 1)
        found = model.fit(moved[::-1]).predict_interval(moved)
        assert_allclose(found, wanted, atol=1e-6 * np.abs(wanted.fit).max())


def test_a_linear_part_that_is_already_there_is_left_out(wavy):
    alone, beside = (islay.GAMRegressor(formula).fit(wavy) for formula in ("y ~ s(x)", "y ~ x + s(x)"))
    assert_allclose(beside.predict_interval(wavy), alone.predict_interval(wavy), atol=1e-6)
    assert beside.edf_.item() == pytest.approx(alone.edf_.item() - 1)
    assert "linear part of 's(x)' is left out" in str(beside.summary())


@pytest.mark.parametrize("y", ["0 * x", "0 * x + 7", "1e6 + 3 * x"])
def test_an_exact_fit_is_straight_and_has_no_tests(wavy, y):
    table = wavy.assign(y=wavy.eval(y))
    model = islay.GAMRegressor("y ~ s(x) + s(z)").fit(table)
    assert_allclose(model.predict(table), table.y, atol=1e-8)
    assert model.smooth_table().p_value.isna().all()
    assert "The fit is exact" in str(model.summary())


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (islay.GAMClassifier("I(x > 0.5) ~ s(x) + s(z)"), r"Complete separation in .*'s\(x\)' alone sets"),
        (islay.GAMClassifier("I(abs(x - 0.5) > 0.2) ~ s(x)"), "Complete separation by the smooth"),
        (
            islay.GAMRegressor("I((g != 'w') * (1 + (z > 0.5))) ~ s(x) + g", family="poisson"),
            "'g' = 'w' has a count above 0",
        ),
    ],
)
def test_separation_is_named(wavy, model, words):
    with pytest.warns(islay.SeparationWarning, match=words):
        model.fit(wavy)
    assert model.separated_
    assert model.score(wavy) > (0.5 if "g" in model.formula else 0.999)
    assert np.isinf(model.predict_interval(wavy).link_se).any()


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ s(g)", {}, "needs numbers, but 'g' has levels"),
        ("y ~ s(x, z, bs='cr')", {}, r"go in te\(\)"),
        ("y ~ s(x, 4)", {}, r"write s\(x, df=4\)"),
        ("y ~ s(x, 2 * x)", {}, "lie along a line"),
        ("y ~ te(x, z, bs='tp')", {}, '"ps"'),
        ("y ~ te(x, z, bs='mpi')", {}, "cannot be monotone"),
        ("y ~ s(x, z, bs='re')", {}, "needs a factor for its groups"),
        ("y ~ s(g, bs='re', k=5)", {}, "takes no k"),
        ("y ~ s(x, bs='re')", {}, "a group for each row"),
        ("y ~ s(x, m=2)", {}, r"written s\(x, z, k=, df=, by=, bs=, knots=, winsorize=\)"),
        ("y ~ s(x, k=2)", {}, "k to be a whole number from 3"),
        ("y ~ s(x, k=z)", {}, "in place of 'z'"),
        ("y ~ s(x, k=5, df=8)", {}, "df of 4 at most"),
        ("y ~ s(x, df=0.5)", {}, "df to be a number from 1"),
        ("y ~ s(x, bs='ds')", {}, '"cr"'),
        ("y ~ s(x):g", {}, "by=g"),
        ("y ~ log(s(x))", {}, "term of its own"),
        ("y ~ s(0 * x)", {}, "a column that varies"),
        ("y ~ s(bs(x))", {}, "needs one column"),
        ("y ~ s(x) + s(x, k=5)", {}, "repeats the smooth"),
        ("y ~ te(x, x)", {}, "two different columns"),
        ("y ~ te(x, z, k=200)", {}, "The limit is 4,000"),
        ("y ~ s(x)", {"family": "poisson"}, "from 0 up, but 'y' is -.* in row"),
        ("exp(y) ~ s(x)", {"family": "gamma", "method": "gcv"}, "for the Gaussian family"),
        ("exp(y) ~ s(x) + offset(1e4 * z)", {"family": "poisson"}, r"offset\(log\(t\)\)"),
    ],
)
def test_mistakes_are_named(wavy, formula, options, words):
    with pytest.raises(islay.IslayError, match=words):
        islay.GAMRegressor(formula, **options).fit(wavy)


def test_other_refusals(wavy):
    with pytest.raises(islay.FormulaError, match="only a GAM takes"):
        islay.LinearRegression("y ~ s(x)").fit(wavy)
    with pytest.raises(islay.FormulaError, match="two classes"):
        islay.GAMClassifier("g ~ s(x) + offset(z)").fit(wavy)
    with pytest.raises(islay.DataError, match="no degrees of freedom"):
        islay.GAMRegressor("y ~ s(x)", weight_type="frequency").fit(wavy, sample_weight=np.full(300, 1 / 300))
    with pytest.raises(islay.DataError, match=r"Column 'g' has a level .* 'new'"):
        islay.GAMRegressor("y ~ s(x, by=g)").fit(wavy).predict(wavy.assign(g="new"))


def test_the_plot_shows_each_term(wavy):
    model = islay.GAMRegressor("y ~ s(x) + g + te(z, log(x))").fit(wavy)
    curve, surface, _, levels = model.plot(wavy, residuals=True).axes[:4]
    x, drawn = curve.lines[0].get_data()
    assert_allclose(drawn, model.predict_terms(pd.DataFrame({"x": x, "z": 0.5, "g": "u"}))["s(x)"])
    partial = model.predict_terms(wavy)["s(x)"] + wavy.y - model.predict(wavy)
    assert_allclose(curve.collections[-1].get_offsets(), np.c_[wavy.x, partial])
    assert (surface.get_xlabel(), surface.get_ylabel()) == ("z", "x")
    assert [label.get_text() for label in levels.get_xticklabels()] == list("uvw")


def test_the_plot_on_the_responses_scale_needs_no_rows(wavy):
    model = islay.GAMClassifier("c ~ s(x)").fit(wavy)
    (axes,) = model.plot(scale="response").axes
    x, drawn = axes.lines[0].get_data()
    assert axes.get_ylabel() == "P(c = miss)"
    assert_allclose(drawn, model.predict_proba(x[:, None])[:, 1])
    assert len(islay.GAMClassifier("g ~ s(y, by=c) + x").fit(wavy).plot(wavy, axes="y").axes) == 4


def test_a_factor_stands_in_for_the_intercept_in_any_units(wavy):
    wavy["price"] = 1e6 * np.exp(wavy.y)
    one, other = (islay.GAMRegressor(f"price ~ g + s(x){end}", family="gamma").fit(wavy) for end in ("", " - 1"))
    assert_allclose(other.predict(wavy), one.predict(wavy), rtol=1e-5)


def test_a_wide_table_is_not_interpolated(rng):
    X = rng.normal(size=(1100, 40))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.5 * rng.normal(size=1100)
    model = islay.GAMRegressor().fit(X[:100], y[:100])
    assert model.df_residual_ > 10
    assert model.score(X[100:], y[100:]) > islay.LinearRegression().fit(X[:100], y[:100]).score(X[100:], y[100:]) - 0.1
    assert "held stiffer" in str(model.summary())


def test_separation_by_a_smooth_is_named_on_a_long_table(rng):
    x = rng.random((30_000, 1))
    with pytest.warns(islay.SeparationWarning, match="by the smooth"):
        assert islay.GAMClassifier().fit(x, abs(x[:, 0] - 0.5) > 0.2).smooth_table().p_value.isna().all()


def test_a_separated_level_leaves_the_other_terms_their_bands(wavy):
    table = pd.concat([wavy, wavy[:9].assign(g="z", c="hit")])
    with pytest.warns(islay.SeparationWarning):
        whole = islay.GAMClassifier("c ~ s(x) + g").fit(table)
    rest = islay.GAMClassifier("c ~ s(x) + g").fit(wavy)
    assert_allclose(*(model.predict_terms(wavy)[["g", "g_se"]] for model in (whole, rest)), atol=1e-3)
    assert_allclose(*(model.plot(scale="response").axes[0].lines[0].get_ydata() for model in (whole, rest)), atol=0.02)


def test_each_levels_curve_has_that_levels_mean(wavy):
    model = islay.GAMRegressor("y ~ g + s(x, by=g)").fit(wavy)
    for level, axes in zip("uvw", model.plot(scale="response").axes, strict=False):
        x, drawn = axes.lines[0].get_data()
        assert_allclose(drawn, model.predict(pd.DataFrame({"x": x, "g": level})))


def test_a_level_of_one_row_gets_no_curve(wavy):
    wavy.loc[0, "g"] = "z"
    model = islay.GAMRegressor("y ~ g + s(x, by=g)").fit(wavy)
    assert model.edf_["s(x):gz"] == pytest.approx(0, abs=1e-6)
    assert model.coefficient_table().std_error.max() < 0.5


def test_overdispersion_is_not_blamed_on_k(wavy, rng):
    wavy["count"] = rng.poisson(rng.gamma(2, 3 * np.exp(np.sin(6 * wavy.x))))
    model = islay.GAMRegressor("count ~ s(x)", family="poisson").fit(wavy)
    assert model.check_k(wavy).p_value.item() > 0.01
    assert "vary more than a Poisson" in str(model.summary())
