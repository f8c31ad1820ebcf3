"""GLM against R, its ways of giving the same data, and what it says of data that do not suit it."""

import io
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import islay
from islay import GLM
from islay.errors import ConvergenceWarning, DataError, IslayError, IslayWarning, SeparationWarning
from tests.reference import Case, case_names, r_table

DOSES = pd.DataFrame({"dose": [1, 2, 3, 4, 5], "dead": [1, 4, 9, 13, 18], "n": 20}).eval("share = dead / n")
GROUPED = "cbind(dead, n - dead) ~ dose"


def fitted(case, table):
    values = case.values
    return GLM(values["formula"], **values["options"]).fit(table, sample_weight=values["weights"])


def inference(model):
    table = model.coefficient_table()
    return {"coef": table.estimate, "se": table.std_error}


def assert_same_fit(first, second):
    assert_allclose(*(pd.DataFrame(inference(model)) for model in (first, second)), rtol=1e-6)
    assert_allclose(*([m.deviance_, m.null_deviance_, m.df_residual_, m.aic_] for m in (first, second)), rtol=1e-7)


@pytest.mark.parametrize("name", case_names("family_"))
def test_each_family_and_link_agrees_with_r(name, tmp_path):
    case = Case(name)
    table = case.in_level_order()
    model, wanted = fitted(case, table), case.values["found"]
    residuals = model._diagnostics(table, None, None)
    case.check(
        wanted | {"aic": np.nan if wanted["aic"] is None else wanted["aic"]},
        **inference(model),
        p=model.coefficient_table().p_value,
        deviance=model.deviance_,
        null_deviance=model.null_deviance_,
        df=model.df_residual_,
        dispersion=model.dispersion_,
        aic=model.aic_,
        mean=model.predict(table)[:5],
        link_se=model.predict_interval(table).link_se[:5],
        leverage=residuals.leverage[:5],
        residual=residuals.residual[:5],
    )
    if "theta" in wanted:
        case.check(wanted, theta=model.theta_, theta_se=model.theta_std_error_)
    model.save(tmp_path / "model.islay")
    loaded = islay.load(tmp_path / "model.islay")
    assert loaded.summary().to_dict() == model.summary().to_dict()
    assert_array_equal(loaded.predict(table, scale="link"), model.predict_interval(table).link)


@pytest.mark.parametrize(
    "name", ["binomial labels", "binomial proportion", "binomial offset", "poisson offset", "negative_binomial log"]
)
def test_a_dask_dataframe_gives_the_same_fit(name):
    case = Case(f"family_{name}")
    assert_same_fit(fitted(case, case.table), fitted(case, dd.from_pandas(case.table, npartitions=3)))


def test_the_tweedie_power_maximises_the_profile_likelihood():
    case = Case("power_quine")
    model = GLM("Days ~ Eth + Age", family="tweedie").fit(case.table)
    case.check(power=model.power_, aic=model.aic_)


def test_anova_agrees_with_r_and_warns_of_overdispersion():
    case = Case("anova_quine")

    def compared(family):
        return islay.anova(*(GLM(f"Days ~ {terms}", family=family).fit(case.table) for terms in ("Eth", "Eth + Age")))

    quasi = compared("quasipoisson")
    case.check(ratio=compared("negative_binomial").chi_squared[1], f=quasi.F[1], f_p=quasi.p_value[1])
    with pytest.warns(IslayWarning, match="overdispersed.*negative_binomial"):
        compared("poisson")
    assert "'negative_binomial' or" in str(GLM("Days ~ Eth", family="poisson").fit(case.table).summary())


@pytest.mark.parametrize(
    ("name", "formula", "family", "weight_type"),
    [
        ("sampling_poisson", "rad ~ lstat + nox + offset(log(rm))", "poisson", "sampling"),
        ("sampling_gamma", "medv ~ lstat + nox", "gamma", "sampling"),
        ("precision_glm_gamma", "medv ~ lstat + nox", "gamma", "precision"),
    ],
)
def test_weights_agree_with_r(name, formula, family, weight_type):
    case = Case(name)
    weights = case.table.dis if weight_type == "sampling" else 1 / case.table.dis
    model = GLM(formula, family=family, link="log", weight_type=weight_type)
    case.check(**inference(model.fit(case.table, sample_weight=weights)))


@pytest.mark.parametrize(
    ("formula", "family"),
    [(GROUPED, "binomial"), (GROUPED, "quasibinomial"), ("dead ~ dose", "gamma"), ("dead ~ 1", "negative_binomial")],
)
def test_frequencies_are_repeated_rows(formula, family):
    model, counts = GLM(formula, family=family), [2, 1, 3, 1, 2]
    repeated = GLM(formula, family=family).fit(DOSES.loc[DOSES.index.repeat(counts)])
    assert_same_fit(model.fit(DOSES, sample_weight=counts), repeated)


def test_grouped_data_have_a_lack_of_fit_test_and_ignore_rows_of_no_trials():
    model = GLM(GROUPED, family="binomial").fit(pd.concat([DOSES, DOSES[:1].assign(dead=0, n=0)]))
    assert_allclose([model.intercept_, *model.coef_], [-3.831204, 1.168981], atol=5e-7)
    assert_same_fit(model, GLM("share ~ dose", family="binomial").fit(DOSES, sample_weight="n"))
    assert model.summary().to_dict()["lack_of_fit_p_value"] > 0.9
    assert islay.assess(model, DOSES).metrics["deviance"] == pytest.approx(model.deviance_ / 100)


@pytest.mark.parametrize("name", ["binomial logit", "binomial labels", "binomial proportion", "negative_binomial log"])
def test_cross_validation_measures_the_familys_deviance(name):
    case = Case(f"family_{name}")
    model, weights = fitted(case, case.table), case.values["weights"]
    on_training_rows = islay.assess(model, case.table, sample_weight=weights).metrics["deviance"]
    result = islay.cross_validate(model, case.table, sample_weight=weights, metric="deviance", cv=5)
    assert "binomial deviance" in str(result.summary())
    assert on_training_rows < result.metrics["deviance"] < 2.5 * on_training_rows


def test_positive_chooses_the_success():
    table = r_table("MASS", "Pima.tr")
    usual, other = (GLM("type ~ glu", family="binomial", positive=label).fit(table) for label in (None, "No"))
    assert_allclose(usual.predict(table), 1 - other.predict(table))
    assert_allclose(usual.coef_, islay.LogisticRegression("type ~ glu").fit(table).coef_[0])


def test_the_command_fits_and_predicts_grouped_data(tmp_path):
    DOSES.to_csv(tmp_path / "doses.csv", index=False)

    def run(*arguments):
        return subprocess.check_output([sys.executable, "-m", "islay", *arguments], cwd=tmp_path, text=True)

    assert "Lack-of-fit" in run(
        "fit", "doses.csv", GROUPED, "--model", "glm", "--set", "family=binomial", "-o", "m.islay"
    )
    predicted = pd.read_csv(io.StringIO(run("predict", "m.islay", "doses.csv")))
    assert_allclose(predicted.iloc[:, 0], GLM(GROUPED, family="binomial").fit(DOSES).predict(DOSES))


def test_counts_that_are_not_overdispersed_get_the_poisson_fit():
    model = GLM("dead ~ dose", family="negative_binomial").fit(DOSES)
    assert model.theta_ == np.inf
    assert_allclose(model.coef_, GLM("dead ~ dose", family="poisson").fit(DOSES).coef_)
    assert "not overdispersed" in str(model.summary())


@pytest.mark.parametrize(
    ("response", "family"),
    [("y", "poisson"), ("y", "negative_binomial"), ("y", "tweedie"), ("cbind(y, 30 - y)", "binomial")],
)
def test_a_level_of_zeros_is_named_and_the_other_levels_stand(response, family):
    table = pd.DataFrame({"g": list("aaabbbccc"), "y": [1, 9, 4, 0, 0, 0, 22, 3, 7], "t": [1, 2, 3] * 3})
    model = GLM(f"{response} ~ g + offset(log(t))", family=family)
    with pytest.warns(SeparationWarning, match="no row with 'g' = 'b' has a"):
        found = model.fit(table).coefficient_table()
    assert found.status.tolist() == ["", "separated", ""]
    assert_allclose(found.estimate[[0, 2]], model.fit(table[table.g != "b"]).coefficient_table().estimate, rtol=1e-5)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_complete_separation_is_named(link):
    with pytest.warns(SeparationWarning, match="Complete separation in 'dose'"):
        GLM("I(dead > 5) ~ dose", family="binomial", link=link).fit(DOSES)


def test_a_mean_that_leaves_its_range_is_named():
    table = pd.DataFrame({"x": range(6), "y": [0, 0, 0, 1, 8, 20]})
    with pytest.warns(ConvergenceWarning, match="identity link.*range"):
        assert not GLM("y ~ x", family="poisson", link="identity").fit(table).converged_
    with pytest.warns(IslayWarning, match="leaves the gamma family's range"):
        GLM("dead ~ dose", family="gamma").fit(DOSES).predict({"dose": 50})


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("I(dead - 2) ~ dose", {"family": "poisson"}, "from 0 up.*-1 in row 1"),
        ("I(dead - 1) ~ dose", {"family": "gamma"}, "above 0.*tweedie"),
        ("I(0 * dead) ~ dose", {"family": "poisson"}, "0 in every row"),
        ("cbind(dead, 10 - dead) ~ dose", {"family": "binomial"}, "more successes than trials"),
        ("cbind(dead) ~ dose", {"family": "binomial"}, "two columns"),
        (GROUPED, {"family": "poisson"}, "for the binomial family"),
        ("dead ~ dose", {"family": "binomial"}, "from 0 to 1"),
        ("share ~ dose", {"family": "binomial"}, "numbers of trials"),
        ("factor(dead) ~ dose", {"family": "binomial"}, "needs two classes"),
        ("dead ~ dose", {"family": "poisson", "link": "logit"}, "does not suit"),
        ("dead ~ dose", {"family": "poisson", "theta": 2}, "option of the negative_binomial"),
        ("I(-dead) ~ dose", {"link": "log"}, "needs a mean above 0"),
        ("dead ~ offset(100 * dose)", {"family": "poisson"}, "offset\\(log"),
    ],
)
def test_bad_input_is_named(formula, options, message):
    with pytest.raises(IslayError, match=message):
        GLM(formula, **options).fit(DOSES)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("family", ["gaussian", "quasipoisson", "gamma", "inverse_gaussian"])
def test_the_responses_units_do_not_matter(family, unit):
    table = r_table("datasets", "mtcars")
    plain, scaled = (GLM("mpg ~ wt", family=family).fit(table.assign(mpg=table.mpg * k)) for k in (1, unit))
    assert_allclose(scaled.predict(table), plain.predict(table) * unit, rtol=1e-7)
    assert_allclose(scaled.coefficient_table().statistic[1], plain.coefficient_table().statistic[1], rtol=1e-6)


@pytest.mark.parametrize("terms", ["x + g", "x + I(x + 1e-5 * z)"])  # sparse blocks, and a warm start on whitened ones
def test_a_long_table_with_an_offset_solves_the_score_equations(rng, terms):
    table = pd.DataFrame(rng.normal(size=(30_000, 3)), columns=["x", "z", "t"]).assign(g=rng.integers(80, size=30_000))
    table = table.assign(g=table.g.astype(str), y=rng.poisson(np.exp(table.x / 2 + table.t)))
    model = GLM(f"y ~ {terms} + offset(t)", family="poisson").fit(table)
    residuals = table.y - model.predict(table)
    assert_allclose([residuals.mean(), (residuals * table.x).mean()], 0, atol=1e-8)
    assert model.coef_[:1].sum() + (terms != "x + g") * model.coef_[1] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("cbind(Menarche, Total - Menarche) ~ s(Age)", {"family": "binomial", "link": "probit"}),
        ("cbind(Menarche, Total - Menarche) ~ s(Age)", {"family": "quasibinomial", "link": "probit"}),
        ("stations ~ s(mag)", {"family": "negative_binomial", "theta": 10}),
    ],
)
def test_a_gam_shares_the_families(formula, options, tmp_path):
    case = Case(f"additive_{options['family']}")
    islay.GAMRegressor(formula, **options).fit(case.table).save(tmp_path / "model.islay")
    model = islay.load(tmp_path / "model.islay")
    case.check(mean=model.predict(case.table)[:25], deviance=model.deviance_, df=model.df_residual_, scale=model.scale_)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_a_predictor_that_sums_to_zero_cannot_give_positive_means_without_an_intercept(family):
    with pytest.raises(DataError, match="keep every mean in the range"):
        GLM("s ~ x - 1", family=family, link="identity").fit({"x": [-2, -1, 0, 1, 2], "s": [1, 4, 9, 13, 18]})
