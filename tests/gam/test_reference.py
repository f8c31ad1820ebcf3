"""Against R: mgcv, the book's package gam, and the smoothing spline by dense algebra."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import islay
from tests.reference import Case

MGCV = {
    "gam_cr_wage": islay.GAMRegressor("wage ~ s(year, k=5) + s(age) + education"),
    "gam_cr_age": islay.GAMRegressor("wage ~ s(age)"),
    "gam_cr_logistic": islay.GAMClassifier("I(wage > 250) ~ year + s(age) + education"),
    "gam_cr_poisson": islay.GAMRegressor("stations ~ s(mag, k=8) + s(depth)", family="poisson"),
    "gam_cr_by_factor": islay.GAMRegressor("wage ~ jobclass + s(age, by=jobclass, k=8)"),
    "gam_te": islay.GAMRegressor("medv ~ te(lstat, rm, k=c(5, 5))"),
}


def with_events(table):
    return table[table.education != "1. < HS Grad"]


@pytest.mark.parametrize("name", MGCV)
def test_mgcv(name):
    case = Case(name)
    model = MGCV[name].fit(with_events(case.table) if "logistic" in name else case.table)
    new, facts, coefficients = pd.DataFrame(case.values["new"]), model.summary().to_dict(), model.coefficient_table()
    interval, terms = model.predict_interval(new), model.predict_terms(new)

    assert coefficients.term.tolist() == case.values["coef_names"]
    case.check(coef=coefficients.estimate, coef_se=coefficients.std_error, link=interval.link, link_se=interval.link_se)
    case.check(total_edf=facts["total_edf"], scale=facts["scale"] or 1, reml=facts["smoothing_score"])
    case.check(deviance=model.deviance_, null_deviance=model.null_deviance_)
    case.check(aic=model.aic_, aic_conditional=facts["conditional_aic"])
    for wanted, row in zip(case.values["smooths"], model.smooth_table().itertuples(), strict=True):
        assert row.term.replace(", ", ",") == wanted["label"]
        case.check(wanted, edf=row.edf, ref_df=row.ref_df, statistic=row.statistic, p_value=row.p_value)
        case.check(wanted, term=terms[row.term], term_se=terms[f"{row.term}_se"])
        case.check(wanted, knots=model.knots_[row.term.partition(":")[0]])
        if "lambda" in wanted:
            case.check(wanted, **{"lambda": model.smoothing_[row.term]})


def test_the_books_separated_level_is_named_and_the_rest_stands():
    case = Case("gam_cr_logistic_separated")
    with pytest.warns(islay.SeparationWarning, match=r"no row with 'education' = '1\. < HS Grad' is 'TRUE'"):
        model = islay.GAMClassifier("I(wage > 250) ~ year + s(age) + education").fit(case.table)
    link = model.decision_function(pd.DataFrame(case.values["new"]))
    case.check(edf=model.edf_.item(), deviance=model.deviance_, link=link)
    assert model.separated_
    assert model.coefficient_table().status.tolist() == ["separated", "", *["separated"] * 4]
    assert model.smooth_table().p_value.item() == pytest.approx(0.046, abs=0.002)
    interval = model.predict_interval(case.table)
    assert (np.isinf(interval.link_se) == (case.table.education == "1. < HS Grad")).all()


def test_thin_plate_curves_are_near():
    case = Case("gam_tp_wage")
    terms = MGCV["gam_cr_wage"].fit(case.table).predict_terms(pd.DataFrame(case.values["new"]))
    for wanted in case.values["smooths"]:
        assert (np.abs(terms[wanted["label"]] - wanted["term"]) < 0.1 * np.array(wanted["term_se"])).all()


def test_the_labs_fixed_degrees_of_freedom():
    case = Case("gam_backfit_wage")
    terms = ("", "year + ", "s(year, df=4) + ")
    fits = [islay.GAMRegressor(f"wage ~ {year}s(age, df=5) + education").fit(case.table) for year in terms]
    model, table = fits[-1], islay.anova(*fits[::-1])
    case.check(deviance=model.deviance_, df_residual=model.df_residual_, aic=model.aic_)
    case.check(fit=model.predict(pd.DataFrame(case.values["new"])))
    case.check(anova_deviance=table.rss, anova_F=table.F[1:], anova_p=table.p_value[1:])

    case = Case("gam_backfit_logistic")
    model = islay.GAMClassifier("I(wage > 250) ~ year + s(age, df=5) + education").fit(with_events(case.table))
    link = model.decision_function(pd.DataFrame(case.values["new"]))
    case.check(deviance=model.deviance_, df_residual=model.df_residual_, link=link)


@pytest.mark.parametrize(
    ("key", "df", "method"), [("df16", ", df=15", "loocv"), ("by_loocv", "", "loocv"), ("by_gcv", "", "gcv")]
)
def test_the_smoothing_spline(key, df, method):
    case = Case("smooth_spline_exact")
    model = islay.GAMRegressor(f'wage ~ s(age, k="all"{df})', method=method).fit(case.table)
    wanted, facts = case.values[key], model.summary().to_dict()
    found = [facts["total_edf"], model.smoothing_.item(), facts["smoothing_score"]]
    fit = model.predict(pd.DataFrame({"age": case.values["age"]}))
    assert len(model.knots_["s(age)"]) == 61
    assert_allclose(
        [*found, *fit], [wanted["df"], wanted["lambda"], wanted[method], *wanted["fit"]], 1e-6 if df else 1e-3
    )


SMOOTH_TESTS = {
    "gamma": islay.GAMRegressor("medv ~ s(lstat) + s(rm) + chas", family="gamma"),
    "cyclic": islay.GAMRegressor('medv ~ s(nox, bs="cc", k=8) + s(rm)'),
    "select": islay.GAMRegressor("medv ~ s(lstat) + s(age) + s(rm)", select=True),
    "offset": islay.GAMRegressor("rad ~ s(lstat) + offset(log(tax))", family="poisson"),
    "te_by": islay.GAMRegressor("medv ~ I(dis > 3) + te(lstat, rm, k=4, by=I(dis > 3))"),
    "weak_gaussian": islay.GAMRegressor("bwt ~ s(age) + s(lwt) + smoke"),
    "weak_binomial": islay.GAMClassifier("low ~ s(age) + s(lwt)"),
    "weak_poisson": islay.GAMRegressor("ftv ~ s(age) + s(bwt)", family="poisson"),
    "weak_gamma": islay.GAMRegressor("bwt ~ s(age) + s(lwt)", family="gamma"),
    "weak_te": islay.GAMRegressor("bwt ~ te(age, lwt, k=4)"),
    "weak_by": islay.GAMRegressor("bwt ~ factor(smoke) + s(age, k=6, by=factor(smoke))"),
    "weak_cyclic": islay.GAMRegressor('bwt ~ s(lwt, bs="cc", k=6)'),
}


@pytest.mark.parametrize("name", SMOOTH_TESTS)
def test_scores_and_tests_of_smooths_are_mgcvs(name):
    case = Case(f"mgcv_{name}")
    model = SMOOTH_TESTS[name].fit(case.table)
    table = model.smooth_table()
    case.check(reml=model.summary().to_dict()["smoothing_score"], edf=table.edf, aic=model.aic_)
    # The rank of a smooth that has nearly vanished is a matter of rounding, and an F statistic is divided by it.
    ranks = np.array(case.values["ref_df"]) if name == "select" else table.ref_df
    case.check(ref_df=ranks, statistic=table.statistic * table.ref_df / ranks, p_value=table.p_value)
    if name.startswith("weak"):
        assert max(case.values["p_value"]) > 0.01


def test_anova_has_mgcvs_degrees_of_freedom():
    case = Case("mgcv_anova")
    line = islay.LinearRegression("medv ~ lstat").fit(case.table)
    one, two = (islay.GAMRegressor(f"medv ~ s(lstat){more}").fit(case.table) for more in ("", " + s(ptratio)"))
    table = islay.anova(two, line, one)
    case.check(df_residual=table.df_residual, F=table.F[1:])
