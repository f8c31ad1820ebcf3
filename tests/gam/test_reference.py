"""Against R: mgcv, the book's package gam, and the smoothing spline by dense algebra."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import islay
from tests.reference import Case, r_table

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
    for wanted, own in zip(case.values["smooths"], model.smooth_table().itertuples(), strict=True):
        assert own.term.replace(", ", ",") == wanted["label"]
        case.check(wanted, edf=own.edf, ref_df=own.ref_df, statistic=own.statistic, p_value=own.p_value)
        case.check(wanted, term=terms[own.term], term_se=terms[f"{own.term}_se"])
        case.check(wanted, knots=model.knots_[own.term.partition(":")[0]])
        if "lambda" in wanted:
            case.check(wanted, **{"lambda": model.smoothing_[own.term]})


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


# From mgcv 1.9-4's gam(method = "REML") with bs = "cr" and conv.tol = 1e-9: the REML score, AIC, and each edf.
@pytest.mark.parametrize(
    ("model", "score", "aic", "edf"),
    [
        (islay.GAMRegressor("medv ~ s(lstat) + s(rm) + chas", family="gamma"), 1470.36373, 2921.830, [4.0218, 4.9657]),
        (islay.GAMRegressor('medv ~ s(nox, bs="cc", k=8) + s(rm)'), 1569.45483, 3126.805, [4.6904, 5.4766]),
        (
            islay.GAMRegressor("medv ~ s(lstat) + s(age) + s(rm)", select=True),
            1476.18049,
            2931.121,
            [5.5398, 0.7411, 5.5637],
        ),
        (islay.GAMRegressor("rad ~ s(lstat) + offset(log(tax))", family="poisson"), 1484.06432, 2956.882, [4.5680]),
        (
            islay.GAMRegressor("medv ~ I(dis > 3) + te(lstat, rm, k=4, by=I(dis > 3))"),
            1415.88294,
            2870.223,
            [8.9087, 3.6173],
        ),
    ],
    ids=["gamma", "cyclic", "select", "offset", "te by"],
)
def test_more_of_mgcv(model, score, aic, edf):
    model.fit(r_table("MASS", "Boston"))
    assert model.summary().to_dict()["smoothing_score"] == pytest.approx(score, abs=1e-4)
    assert model.aic_ == pytest.approx(aic, abs=0.05)
    assert_allclose(model.edf_, edf, atol=3e-3)


def test_anova_has_mgcvs_degrees_of_freedom():
    boston = r_table("MASS", "Boston")
    line = islay.LinearRegression("medv ~ lstat").fit(boston)
    one, two = (islay.GAMRegressor(f"medv ~ s(lstat){more}").fit(boston) for more in ("", " + s(ptratio)"))
    table = islay.anova(two, line, one)
    assert_allclose(table.df_residual, [504, 496.9626, 490.1351], atol=0.01)
    assert_allclose(table.F[1:], [38.1067, 15.2511], rtol=1e-3)
