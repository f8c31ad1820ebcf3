"""Adjusted means, contrasts and marginal effects."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import islay
from islay.errors import DataError, OptionError, SeparationWarning
from islay.glm.multiplicity import studentized_range_tail
from tests.reference import Case, case_names, r_table

NUMBERS = ["estimate", "std_error", "lower", "upper"]


def fitted(case):
    values, table = case.values, case.with_categoricals()
    formula, family = values["formula"], values["family"].lower()
    if " s(" in formula:
        model = islay.GAMRegressor(formula, family=family)
    else:
        model = islay.LinearRegression(formula) if family == "gaussian" else islay.GLM(formula, family=family)
    return model.fit(table, sample_weight=values["weights"]), table


def check(case, wanted, found):
    wanted = {key: np.array(values, float) for key, values in wanted.items()}
    case.check(wanted, **{key: found[key.removeprefix("tukey_")] for key in wanted})


@pytest.fixture
def births():
    return r_table("MASS", "birthwt")


@pytest.mark.parametrize("name", case_names("means_"))
def test_means_and_contrasts_are_those_of_emmeans(name):
    case = Case(name)
    (model, table), values = fitted(case), case.values
    options = dict(values["options"], name=values["factor"])
    means = model.marginal_means(table, **options)
    assert means[values["factor"]].tolist() == values["levels"]
    assert (means["status"] == "aliased").tolist() == means["estimate"].isna().tolist()
    check(case, values["means"], means)
    contrasts = model.contrasts(table, reference=values["reference"], adjust=values["adjust"], **options)
    check(case, values["contrasts"], contrasts)


@pytest.mark.parametrize("name", case_names("effect_"))
def test_effects_match_a_numerical_delta_method(name):
    case = Case(name)
    model, table = fitted(case)
    effects = model.marginal_effects(table, case.values["name"])
    case.check(estimate=effects["estimate"], std_error=effects["std_error"])


@pytest.mark.parametrize("df", [1, 4, 50, 5000, None])
def test_the_studentized_range(df):
    for q, n_means in [(0.5, 3), (4, 6), (6, 100)]:
        wanted = stats.studentized_range.sf(q, n_means, df or np.inf)
        assert_allclose(studentized_range_tail(q, n_means, df), wanted, 1e-7)
    two_means = 2 * (stats.t(df) if df else stats.norm).sf(12)
    assert_allclose(studentized_range_tail(12 * 2**0.5, 2, df), two_means, 1e-8)


def test_effects_have_their_closed_forms(births):
    linear = islay.LinearRegression("bwt ~ age + lwt + relevel(factor(race), '3')").fit(births)
    effects = linear.marginal_effects(births).set_index("term").loc[["age", "lwt", "race"]]
    assert effects["contrast"].tolist() == ["slope", "slope", "1 - 3", "2 - 3"]
    assert_allclose(effects[NUMBERS], linear.coefficient_table()[NUMBERS][1:], 1e-7)

    X = births[["age", "lwt"]].to_numpy()
    logistic = islay.LogisticRegression().fit(X, births["low"])
    variance = logistic.predict_proba(X).prod(axis=1).mean()
    assert_allclose(logistic.marginal_effects(X)["estimate"], variance * logistic.coef_[0], 1e-7)


def test_effects_by_group_are_those_of_its_rows(births):
    model = islay.LogisticRegression("low ~ age * smoke").fit(births)
    grouped = model.marginal_effects(births, "age", by="race")
    assert_allclose(grouped[NUMBERS][1:2], model.marginal_effects(births[births["race"] == 2], "age")[NUMBERS])


def test_effects_on_three_classes(births):
    model = islay.LogisticRegression("factor(race) ~ lwt").fit(births)
    effects = model.marginal_effects(births, "lwt")
    up, down = (model.predict_proba(births.assign(lwt=births["lwt"] + h)).mean(axis=0) for h in (0.01, -0.01))
    assert_allclose(effects["estimate"], (up - down) / 0.02, 1e-6)
    # A saturated model's differences are those of independent proportions.
    births["smoke"] = births["smoke"] == 1
    saturated = islay.LogisticRegression("factor(race) ~ smoke").fit(births)
    p, n = pd.crosstab(births["race"], births["smoke"], normalize="columns"), births["smoke"].value_counts()
    assert_allclose(saturated.marginal_effects(births)["std_error"], (p * (1 - p) / n).sum(axis=1) ** 0.5, 1e-6)


def test_means_and_odds_ratios_of_three_classes():
    case = Case("classes_means")
    table = case.with_categoricals()
    model = islay.LogisticRegression("Sat ~ Infl").fit(table, sample_weight="Freq")
    means = model.marginal_means(table, "Infl")
    assert means["class"].tolist() == np.repeat(["Low", "Medium", "High"], 3).tolist()
    case.check(estimate=means["estimate"], std_error=means["std_error"])

    model = islay.LogisticRegression("Sat ~ Infl + Type").fit(table, sample_weight="Freq")
    ratios = model.contrasts(table, "Infl", reference="Low", adjust="none")
    wanted = model.coefficient_table().query("term.str.startswith('Infl')")
    assert ratios["class"].tolist() == wanted["class"].tolist()
    assert_allclose(np.log(ratios[["estimate", "lower", "upper"]]), wanted[["estimate", "lower", "upper"]])
    assert model.marginal_means(table, "Infl", scale="link")["class"].tolist() == ["Medium"] * 3 + ["High"] * 3


def test_frequencies_are_repeated_rows_in_a_loaded_model(births, tmp_path):
    births["n"] = births["ftv"] + 1
    repeated = births.loc[births.index.repeat(births["n"])]
    formula = "low ~ factor(race) + age + smoke"
    islay.LogisticRegression(formula).fit(births, sample_weight="n").save(tmp_path / "m.islay")
    weighted, plain = islay.load(tmp_path / "m.islay"), islay.LogisticRegression(formula).fit(repeated)
    for method in ("marginal_means", "contrasts", "marginal_effects"):
        found, wanted = getattr(weighted, method)(births, "race"), getattr(plain, method)(repeated, "race")
        assert_allclose(found[NUMBERS], wanted[NUMBERS], 1e-6)


def test_a_smooth_by_a_factor_is_averaged_over_its_levels(births):
    births["g"] = births["smoke"].map({0: "no", 1: "yes"})
    model = islay.GAMRegressor("bwt ~ factor(race) + g + s(lwt, by=g)").fit(births)
    grid = pd.DataFrame({"race": np.repeat([1, 2, 3], 2), "g": ["no", "yes"] * 3, "lwt": births["lwt"].mean()})
    assert_allclose(model.marginal_means(births, "race")["estimate"], model.predict(grid).reshape(3, 2).mean(axis=1))


def test_ten_factors_need_no_full_grid():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(list("abcdefghij"), (2000, 10)), columns=[f"g{i}" for i in range(10)])
    model = islay.LinearRegression().fit(table, rng.normal(size=2000))
    wanted = model.intercept_ + model.coef_[9:].sum() / 10 + np.r_[0, model.coef_[:9]]
    assert_allclose(model.marginal_means(table, "g0")["estimate"], wanted)


def test_separation_leaves_what_can_be_estimated(births):
    births.loc[births["race"] == 2, "low"] = 0
    with pytest.warns(SeparationWarning):
        model = islay.LogisticRegression("low ~ factor(race) + age").fit(births)
    assert model.marginal_means(births, "race")["status"].tolist() == ["", "separated", ""]
    assert model.contrasts(births, "race")["status"].tolist() == ["separated", "", "separated"]
    others = births[births["race"] != 2]
    wanted = islay.LogisticRegression(model.formula).fit(others).marginal_effects(others, "age")[NUMBERS]
    assert_allclose(model.marginal_effects(births, "age")[NUMBERS], wanted * len(others) / len(births), 1e-5)
    assert model.marginal_effects(births, "race")["status"].tolist() == ["separated", ""]


@pytest.mark.parametrize(
    ("terms", "status"),
    [
        ("cut(ftv, 2)", "not differentiable"),
        ("sqrt(ftv)", "not differentiable"),
        ("I(ftv * (ftv > 1))", "not differentiable"),
        ("ftv + twice", "aliased"),
    ],
)
def test_a_slope_that_does_not_exist_is_nan(births, terms, status):
    births["twice"] = 2 * births["ftv"]
    effects = islay.LogisticRegression(f"low ~ age + {terms}").fit(births).marginal_effects(births).set_index("term")
    assert effects.loc[["age", "ftv"], "status"].tolist() == ["", status]
    assert effects.loc["ftv", NUMBERS].isna().all()


def test_blanks_and_pooled_levels():
    table = r_table("MASS", "survey")
    model = islay.LinearRegression("Pulse ~ Height + Smoke + Sex", missing="impute", max_levels=3).fit(table)
    assert model.marginal_means(table, "Smoke")["Smoke"].tolist() == ["Never", "Occas", "(other)"]
    slope = model.coefficient_table().set_index("term").loc[["Height"], NUMBERS]
    assert_allclose(model.marginal_effects(table, "Height")[NUMBERS], slope, 1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "rase"}, "Did you mean 'race'"),
        ({"name": "age"}, "is a number"),
        ({"name": "race", "by": "race"}, "different predictors"),
        ({"name": "race", "reference": 7}, "no level '7'"),
        ({"name": "race", "reference": 1, "adjust": "tukey"}, "for all pairs"),
        ({"name": "race", "at": {"age": -1}}, "undefined"),
    ],
)
def test_mistakes_are_named(births, options, message):
    with pytest.raises((OptionError, DataError), match=message):
        islay.LinearRegression("bwt ~ factor(race) + log(age)").fit(births).contrasts(births, **options)


def test_a_figure_keeps_the_users_text(births):
    births["status"] = births["race"].map({1: "$a$", 2: "b", 3: "c"})
    means = islay.LinearRegression("bwt ~ status + smoke").fit(births).marginal_means(births, "status", by="smoke")
    figure = means.plot()
    assert means.columns[0] == "status_level"
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["$a$", "b", "c"]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["0", "1"]


def test_the_commands_give_the_librarys_answers(run, births):
    births.to_csv("t.csv", index=False)
    run("fit t.csv 'low ~ factor(race) * smoke + age' --model logistic -o m.islay")
    model = islay.load("m.islay")
    for command, wanted in [
        ("means m.islay t.csv race --at age=30", model.marginal_means(births, "race", "smoke", at={"age": 30})),
        ("contrasts m.islay t.csv race --reference 1", model.contrasts(births, "race", "smoke", reference=1)),
        ("effects m.islay t.csv --plot e.svg", model.marginal_effects(births, by="smoke")),
    ]:
        rows = json.loads(run(f"{command} --by smoke --format json").out)["tables"]["estimates"]
        assert_allclose(pd.DataFrame(rows)[NUMBERS], wanted[NUMBERS])


@pytest.mark.parametrize("term", ["cut(lwt, c(0, 110, 140, 300))", "ifelse(lwt > 140, 'heavy', 'light')"])
def test_the_bins_of_a_number_are_levels(term):
    births = r_table("MASS", "birthwt")
    births["bins"] = np.digitize(births.lwt, [110, 140] if "cut" in term else [140], right=True).astype(str)
    binned, plain = (islay.LogisticRegression(f"low ~ age + factor(race) + {x}").fit(births) for x in (term, "bins"))
    for weights in ("equal", "proportional"):
        means = [model.marginal_means(births, "race", weights=weights).estimate for model in (binned, plain)]
        assert_allclose(*means)
    assert_allclose(binned.contrasts(births, "lwt").p_value, plain.contrasts(births, "bins").p_value)


def test_a_printed_table_has_its_scale_and_any_caution_and_exports_by_itself():
    quine = r_table("MASS", "quine")
    model = islay.GLM("Days ~ Eth + Age", family="poisson").fit(quine)
    contrasts = model.contrasts(quine, "Age")
    assert all(words in repr(contrasts) for words in ("ratio of the", "Tukey", "overdispersed"))
    assert "overdispersed" in repr(model.term_tests(quine))
    assert (contrasts.to_markdown(digits=2), contrasts.to_latex()) == (
        islay.to_markdown(contrasts, digits=2),
        islay.to_latex(contrasts),
    )
    assert "p_value" in contrasts.to_latex(index=False)
